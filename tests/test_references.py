"""The references that the other tests rest on are independent of the product, and can fail."""

import ast
from pathlib import Path

import numpy as np
import pytest
from references.coverage import covers_at_rate, covers_sequentially, poorly_covered

REFERENCES = sorted((Path(__file__).parent / "references").rglob("*.py"))


def imported(source):
    """The top-level packages that a module imports, at any depth of its code."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.split(".")[0]


@pytest.mark.parametrize("path", REFERENCES, ids=lambda path: path.name)
def test_a_reference_imports_nothing_from_the_product(path):
    assert "tightfit" not in imported(path.read_text("utf-8"))


def test_an_import_inside_a_function_is_seen():
    assert "tightfit" in imported("def f():\n    from tightfit.noise import Uniform")


@pytest.mark.parametrize(("records", "risk"), [(400, 0.05), (200, 0.1), (80, 0.2)])
def test_the_coverage_test_tells_the_risk_from_twice_the_risk(records, risk):
    chances = np.random.default_rng(0).random((200, records))
    assert np.mean([covers_at_rate(row < risk, risk) for row in chances]) > 0.96
    assert np.mean([covers_at_rate(row < 2 * risk, risk) for row in chances]) < 0.14


@pytest.mark.parametrize("risk", [0.05, 0.2])
def test_the_sequential_test_tells_the_risk_from_twice_the_risk(risk):
    rng = np.random.default_rng(0)

    def share_passed(rate):
        return np.mean([covers_sequentially(lambda _: rng.random() < rate, risk) for _ in range(1000)])

    assert share_passed(risk) > 0.995
    assert share_passed(2 * risk) < 0.12


def test_cases_that_cover_well_do_not_hide_one_that_does_not():
    def misses(rate, seed):
        return np.random.default_rng([seed, round(1000 * rate)]).random() < rate

    assert poorly_covered(misses, [*np.linspace(0, 0.02, 19), 0.6], 0.05, 0.2) == [0.6]
    assert poorly_covered(misses, np.linspace(0.12, 0.14, 20), 0.05, 0.9) == ["together"]


def test_too_few_records_are_refused():
    with pytest.raises(AssertionError, match="43 records"):
        covers_at_rate([False] * 43)
