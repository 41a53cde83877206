"""Runs of empty lines, and blanks within names and cells."""

import pytest

import tightfit as tf
from tightfit.tables.source import Request, read
from tightfit.tables.splitting import split_rows


def test_a_run_of_empty_lines_is_one_row():
    rows = split_rows("1,2\n" + "\n" * 5000 + "3,4\n", 1, ",")
    assert [(row.line, row.repeats) for row in rows[:-1]] == [(1, 1), (2, 5000), (5002, 1)]


def test_each_empty_line_keeps_its_number(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("x,y\n1,2\n" + "\n" * 600_000 + "3,4\n")
    assert read(path, Request(["x", "y"])).frame.index.tolist() == [2, 600_003]
    path.write_text("y\n1\n\n\n\n3\n")
    gaps = read(path, Request(["y"], blank_rows="gap", lenient=True)).frame["y"].isna()
    assert gaps.to_dict() == {2: False, 3: True, 4: True, 5: True, 6: False}


def spaced(tmp_path, header, form):
    path = tmp_path / "a.txt"
    path.write_text("\n".join([header, *(form.format(x=k, y=2 * k + 1.5) for k in range(4))]) + "\n")
    return read(path, Request(["x", "y"])).frame.to_dict("list")


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Probe   x   y   Bath temp", "PRT 1   {x}   {y}   20"),
        ("# Probe   x   y   Bath temp", "PRT 1   {x}   {y}   20"),
        ("Probe \tx  y\tBath temp", "PRT 1 \t{x}  {y}\t20"),
        ("Time   x   y   Bath temp", "2026-01-01 10:00:00   {x}   {y}   20"),
        ("Set point   x   y   Note", "10   {x}   {y}   7 ok"),
        ("Date Time  x  y", "2026-01-01 10:00:00  {x}  {y}"),
        ("run step  x    y", "  1    7  {x}  {y}"),
        ("x  y  run step", "{x} {y} 1 7"),
        ("run  x  y", "-1.000 {x}  {y}"),
    ],
)
def test_a_blank_in_a_name_or_a_cell_shifts_no_column(header, form, tmp_path):
    assert spaced(tmp_path, header, form) == {"x": [0, 1, 2, 3], "y": [1.5, 3.5, 5.5, 7.5]}


@pytest.mark.parametrize(
    ("header", "form"),
    [("Set point  x  y", "10  {x}  {y}  0.5"), ("Probe   x   y   Bath temp", "PRT 1   {x}   {y} 20")],
)
def test_blanks_that_can_be_read_two_ways_are_refused(header, form, tmp_path):
    with pytest.raises(tf.InputError, match=r"unclear which cell of line 2 is 'x'.*--columns"):
        spaced(tmp_path, header, form)
