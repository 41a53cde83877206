"""`--budget-for`, `tightfit budget` and `tightfit compare`."""

import json
from pathlib import Path

import pytest
from references.tables import line

NOISE = "uniform:0.1 + shared:uniform:0.3:name=reference"


@pytest.fixture(autouse=True)
def table(run):
    """y = 2 + x / 2, with errors within 0.1."""
    Path("cal.csv").write_text("\n".join(line()))


def test_a_budget_with_the_fit_and_from_the_saved_file(run):
    code, out, _ = run("fit", "cal.csv", "y ~ x", "--noise", NOISE, "--budget-for", "x=5", "--json", "--save", "c.json")
    assert code == 0
    (budget,) = json.loads(out)["budgets"]
    assert budget["sources"][1]["name"] == "reference"
    assert budget["sources"][1]["standard_uncertainty"] == pytest.approx(0.3 / 3**0.5)
    assert json.loads(run("budget", "c.json", "x=5", "--json")[1]) == budget
    assert "Uncertainty budget for x at y = 7" in run("budget", "c.json", "y=7", "--noise", "gaussian:0.01")[1]
    for wrong, cause in (("x=five", "must be a number"), ("slope", "no parameter"), ("z=1", "no column")):
        code, _, error = run("budget", "c.json", wrong)
        assert code == 2
        assert cause in error


def test_compare_keeps_the_row_of_a_refuted_formula(run):
    code, out, _ = run("compare", "cal.csv", "y ~ 1", "y ~ x", "y ~ x + I(x**2)", "--noise", "bounded:0.1", "--json")
    assert code == 0
    rows = json.loads(out)
    assert [row["preferred"] for row in rows] == [False, True, False]
    assert rows[0]["band_width"] is None
    code, _, error = run("compare", "cal.csv", "y ~ 1", "y ~ x", "--noise", "bounded:0.001")
    assert code == 1
    assert "refute every formula. For y ~ x:" in error


def test_an_inverse_budget_takes_the_columns_of_its_errors(run):
    Path("u.csv").write_text("x,y,u\n0,1,0.5\n3,7,0.5\n6,13,0.5\n")
    run("fit", "u.csv", "y ~ x", "--noise", "gaussian:u", "--save", "u.json")
    budget = json.loads(run("budget", "u.json", "y=7,u=0.2", "--json")[1])
    assert budget["sources"][-1]["standard_uncertainty"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    "model", [["fit", "y ~ x"], ["curve", "a + b * x", "--bounds", "a=-9,9", "--bounds", "b=-9,9"]]
)
def test_errors_in_an_input(run, model):
    Path("bars.csv").write_text("x,y,dx\n0,1,0.5\n3,7,0.5\n6,13,0.5\n")
    command = [model[0], "bars.csv", *model[1:], "--noise", "bounded:1", "--json", "--input-noise"]
    slope = json.loads(run(*command, "x=bounded:dx")[1])["parameters"][1]
    assert [slope["worst_lower"], slope["worst_upper"]] == pytest.approx([10 / 7, 14 / 5], rel=0.005)
    assert "NAME=KIND:SIZE" in run(*command, "bounded:dx")[2]
