"""Several outputs from the command line."""

import json
from pathlib import Path

import pandas as pd
import pytest

ROWS = "u,v,a,b\n0,0,0.00,0\n1,0,2.00,-1000\n0,1,1.00,\n1,1,3.00,1000\n2,1,5.00,0\n"


def test_formulas_are_fitted_solved_and_applied(run):
    Path("cal.csv").write_text(ROWS)
    options = ["--noise", "a=rounded", "--noise", "b=uniform:5", "--inverse", "1.5", "--inverse", "500"]
    code, printed, *_ = run("fit", "cal.csv", "a ~ u + v", "b ~ u + v", *options, "--save", "cal.json", "--json")
    assert code == 0
    assert [row["value"] for row in json.loads(printed)["inverse"]] == pytest.approx([0.5, 0.5], abs=0.01)
    assert run("apply", "cal.json", "cal.csv", "--inverse", "a,b", "--output", "out.csv")[0] == 0
    table = pd.read_csv("out.csv").dropna()
    assert table.index.tolist() == [0, 1, 3, 4]
    assert ((table.u_worst_lower <= table.u) & (table.u <= table.u_worst_upper)).all()


def test_curves_share_a_parameter(run):
    Path("cal.csv").write_text(ROWS)
    models = ["a = k * u + v", "b ~ 1000 * (k * v - u)"]
    code, printed, *_ = run("curve", "cal.csv", *models, "--bounds", "k=0,9", "--noise", "bounded:0.1", "--json")
    assert code == 0
    assert [row["worst_upper"] for row in json.loads(printed)["parameters"]] == pytest.approx([2.0001], abs=1e-5)
