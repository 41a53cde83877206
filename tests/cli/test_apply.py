"""`tightfit apply`, `--save` and `--tolerance`."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from references.tables import line

import tightfit as tf
from tightfit.cli import applying
from tightfit.tables import text

FIVE = ["value", "lower", "upper", "worst_lower", "worst_upper"]


@pytest.fixture
def saved(run):
    """A saved calibration of y = 2 + x / 2 for x from 0 to 48.75, whose data file is gone."""
    Path("cal.csv").write_text("\n".join(line()))
    assert run("fit", "cal.csv", "y ~ x", "--noise", "uniform:0.1", "--save", "cal.json")[0] == 0
    Path("cal.csv").unlink()
    return "cal.json"


@pytest.fixture
def apply(run):
    def applied(saved, content, *arguments):
        Path("in.csv").write_text(content, "utf-8")
        code, out, error = run("apply", saved, "in.csv", "--output", "out.csv", *arguments)
        assert code == 0, error
        return pd.read_csv("out.csv", converters=dict.fromkeys(FIVE, lambda cell: float(cell or "nan"))), out

    return applied


def test_inverse_keeps_every_row_and_its_own_cells(saved, apply):
    content = "Bench 2\nid;y\n007;7,00\nb;\nc;OVER\nTARE\nd;900\ne;1,9\nf;1;2\ng;12.5\nh;12,00\n"
    table, out = apply(saved, content, "--inverse", "y")
    assert list(table) == ["id", "y", *FIVE, "status"]
    assert table["id"].tolist() == ["007", "b", "c", "TARE", "d", "e", "f", "g", "h"]
    assert table["y"].fillna("").tolist() == ["7,00", "", "OVER", "", "900", "1,9", "1;2", "12.5", "12,00"]
    expected = "ok, blank, unreadable, blank, off the curve, outside range, unreadable, unreadable, ok"
    assert ", ".join(table["status"]) == expected
    good = table.dropna(subset="value")
    np.testing.assert_array_equal(good[FIVE], tf.load(saved).inverse([7, 1.9, 12])[FIVE])
    assert ((good["worst_lower"] < [10, -0.2, 20]) & (good["worst_upper"] > [10, -0.2, 20])).all()
    assert "9 rows to out.csv: 2 ok, 1 outside range, 2 blank, 3 unreadable, 1 off the curve" in out
    assert "Unreadable: lines 5, 9 and 10." in out


def test_forwards_in_many_blocks(saved, apply, monkeypatch):
    monkeypatch.setattr(text, "PIECE", 300)
    monkeypatch.setattr(text, "BLOCK", 1000)
    monkeypatch.setattr(applying, "ROWS_AT_ONCE", 100)
    x = np.random.default_rng(1).uniform(0, 48, 500).round(2)
    cells = ["ERR" if row % 50 == 0 else "" if row % 70 == 0 else str(value) for row, value in enumerate(x)]
    table, _ = apply(saved, "\n".join(["x", *cells]))
    assert table["status"].tolist() == [{"ERR": "unreadable", "": "blank"}.get(cell, "ok") for cell in cells]
    good = table["status"] == "ok"
    np.testing.assert_allclose(table.loc[good, FIVE], tf.load(saved).predict({"x": x[good]})[FIVE], atol=2e-3)


def test_the_output_is_safe_in_a_spreadsheet(saved, apply):
    apply(saved, 'x,=note,value\n-0.5,"=HYPERLINK(""a"")",@b\n+1,"-2+3, or\nso",é\n')
    with open("out.csv", newline="", encoding="utf-8") as file:
        assert [row[:3] for row in csv.reader(file)] == [
            ["x", "'=note", "value_"],
            ["-0.5", '\'=HYPERLINK("a")', "'@b"],
            ["+1", "'-2+3, or\nso", "é"],
        ]


def test_other_formats_and_columns_by_position(saved, run):
    frame = pd.DataFrame({"t": pd.to_datetime(["2025-01-02", None]), "n": [2**62 + 1, 2], "raw": [7.0, np.nan]})
    frame.to_parquet("in.parquet")
    assert run("apply", saved, "in.parquet", "--columns", ",,y", "--inverse", "y", "--output", "out.csv")[0] == 0
    table = pd.read_csv("out.csv")
    assert (table["n"].tolist(), table["status"].tolist()) == ([2**62 + 1, 2], ["ok", "blank"])
    assert pd.to_datetime(table["t"]).tolist() == frame["t"].tolist()


def test_sizes_of_errors_come_from_the_readings_too(run, apply):
    Path("cal.csv").write_text("x,y,u\n0,2.000,0.01\n10,7.000,0.01\n20,12.000,0.02\n")
    run("fit", "cal.csv", "y ~ x", "--noise", "bounded:u", "--save", "u.json")
    table, _ = apply("u.json", "y,u\n7,0.5\n7,0.1\n7,\n7,-1\n", "--inverse", "y")
    assert table["status"].tolist() == ["ok", "ok", "blank", "undefined"]
    np.testing.assert_allclose(table["worst_upper"][:2], [11.02, 10.22], atol=0.01)
    for arguments, upper in ((["--exact"], 10.02), (["--noise", "bounded:0.25"], 10.52)):
        table, _ = apply("u.json", "y\n7\n", "--inverse", "y", *arguments)
        np.testing.assert_allclose(table["worst_upper"], upper, atol=0.01)


def test_readings_with_fewer_digits_than_the_calibration_get_wider_limits(run, apply):
    Path("cal.csv").write_text("x,y\n0,2.000\n10,7.000\n20,12.000\n")
    run("fit", "cal.csv", "y ~ x", "--noise", "rounded", "--save", "r.json")
    for readings, upper in (("7.0\n8.1", 10.1), ("7\n8.125", 10.002), ("7\n8.123456", 10.002)):
        table, _ = apply("r.json", f"y\n{readings}\n", "--inverse", "y")
        np.testing.assert_allclose(table["worst_upper"][0], upper, atol=0.0015)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["cal.json", "in.csv", "--output", "in.csv"], "would overwrite"),
        (["cal.json", "in.csv", "--output", "cal.json"], "would overwrite"),
        (["in.csv", "in.csv", "--output", "out.csv"], "in.csv"),
        (["cal.json", "in.csv", "--output", "out.csv", "--inverse", "z"], "no column 'z'"),
        (["cal.json", "in.csv", "--output", "out.csv", "--exact"], "--inverse"),
        (["cal.json", "in.csv", "--output", "out.csv", "--encoding", "utf-8"], "not all in utf-8"),
    ],
)
def test_a_failure_leaves_every_file_as_it_was(arguments, words, saved, run, monkeypatch):
    monkeypatch.setattr(text, "PIECE", 5000)
    monkeypatch.setattr(text, "BLOCK", 5000)
    Path("in.csv").write_bytes(b"x,note\n" + (b"1," + b"a" * 200 + b"\n") * 100 + b"2,\xe9\n")
    Path("out.csv").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, _, error = run("apply", *arguments)
    assert code == 2
    assert words in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("tolerances", "code", "decision"),
    [(["x=0.49,0.51", "Intercept=1.8,"], 0, "pass"), (["x=0.6,0.7"], 3, "fail"), (["x=0.5,0.6"], 3, "inconclusive")],
)
def test_tolerances_decide_the_exit_code(tolerances, code, decision, run):
    Path("a.csv").write_text("\n".join(line()))
    command = ["fit", "a.csv", "y ~ x", "--noise", "bounded:0.1", *(f"--tolerance={each}" for each in tolerances)]
    found = run(*command, "--json")
    assert (found[0], json.loads(found[1])["conformity"]["decision"]) == (code, decision)
    assert f"Conformity: {decision.capitalize()}." in run(*command)[1]


def test_a_run_of_units_is_judged_saved_and_applied(run, apply):
    rows = [f"{unit},{x},{offset + x}" for unit, offset in (("07", 0), ("B", 0.5)) for x in range(4)]
    Path("run.csv").write_text("\n".join(["unit,x,y", *rows]))
    arguments = ["--by", "unit", "--noise", "bounded:0.01", "--tolerance", "Intercept=-0.1,0.1", "--save", "run.json"]
    code, out, _ = run("fit", "run.csv", "y ~ x", *arguments, "--output", "decisions.csv")
    assert (code, pd.read_csv("decisions.csv")["decision"].tolist()) == (3, ["pass", "fail"])
    assert "1 pass, 1 fail, 0 inconclusive" in out
    table, _ = apply("run.json", "unit,y\nB,2\n07,2\n7,2\nB,OVER\n,2\n", "--inverse", "y")
    assert table["status"].tolist() == ["ok", "ok", "no fit", "unreadable", "blank"]
    np.testing.assert_allclose(table["value"][:2], [1.5, 2], atol=0.01)
