"""The sweep flags cliffs, and a comparison of commits runs each on its own source. No test here reads a clock."""

import pytest

from benchmarks import against, sweep

CASES = """
import tightfit
from benchmarks.harness import Case, Measured

def cases():
    is_old = tightfit.__version__ == "old"
    yield Case("both", 1.0 if is_old else 2.0)
    yield Case("both", 9.0, "another peer")
    yield Case("new", Measured(lambda: float(len(tightfit.__all__) > 0)))
    yield Case("after", 3.0 if is_old else 1.0)
    yield Case("eager", float(len(tightfit.__all__) > 0))
"""


def test_a_flat_or_linear_series_has_no_flags():
    assert sweep.flags({1: 0.003, 3: 0.001, 10: 0.002, 1000: 0.1, 3000: 0.4}) == []


def test_a_cliff_and_steep_growth_are_flagged():
    assert sweep.flags({100: 0.3, 300: 0.9, 1000: 0.3}) == ["300 takes 3.0 times as long as 1,000"]
    assert sweep.flags({100: 0.1, 300: 0.9}) == ["from 100 to 300 the time grows 9 times"]


def test_each_source_is_timed_and_what_one_cannot_run_is_shown(tmp_path, monkeypatch):
    package = tmp_path / "old" / "src" / "tightfit"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text('__version__ = "old"')
    (tmp_path / "made_up_cases.py").write_text(CASES)
    monkeypatch.syspath_prepend(tmp_path)
    with against.source_of(str(tmp_path / "old")) as source:
        rows = list(against.compared("made_up_cases", source))
    assert rows[0] == ("both", "2 s", "1 s", "0.5×", "**slower**")
    assert rows[2] == ("after", "1 s", "3 s", "3×", "")
    for row, work in ((rows[1], "new"), (rows[3], "eager")):
        assert row[:4] == (work, "1 s", "cannot run", "")
        assert "AttributeError" in row[4]


def test_an_unknown_commit_is_refused():
    with pytest.raises((SystemExit, FileNotFoundError), match=r"neither a commit|git"), against.source_of("no-such"):
        pass
