"""Runs of empty lines."""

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
