"""Files as instruments and loggers write them. Each holds the same readings, in a layout of its own."""

import bz2
import gc
import gzip
import os
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import tightfit as tf
from tightfit.tables import text
from tightfit.tables.options import with_options
from tightfit.tables.source import Request, read

X = [0.25, 0.75, 1.5, 2.25, 3.5]
Y = [-1.31, 0.04, 2.17, 4.12, 7.66]


def body(form):
    return "".join(form.format(x=x, y=y, k=k) + "\n" for k, (x, y) in enumerate(zip(X, Y, strict=True)))


PLAIN = body("{x},{y}")
BY_NAME = {
    "four rows of heading": '"LOG9","mast"\n"n","x","y"\n"RN","s","m"\n"","","Avg"\n' + body("{k},{x},{y}"),
    "settings in the row of units": "x,y,Start,Step,\nVolt,Volt,-2.0e-03,1.0e-06\n" + body("{x},{y},"),
    "units with powers": "x,y\n1/s,10^3 Pa\n" + PLAIN,
    "dashes for units": "n,m,x,y\n,,-,-\n" + body("{k},a,{x},{y}"),
    "a labelled header": "Model: y = b*x\nData:  1 response (y)\n\nData:   y     x\n" + body("   {y}   {x}"),
    "a commented header": "% x y\n" + body("{x} {y}"),
    "units after commas": '"#","X, s (port 2)","Y, °C (port 2)"\n' + body("{k},{x},{y}"),
    "a cell of three lines": 'x,y,note\n0.25,-1.31,"one, two,\n# ""three"", four,\n\nfive, six"\n' + PLAIN[11:],
    "a stray quotation mark in the title": 'Pipe 2", run 4\n"open\nx,y\n' + PLAIN,
    "timestamps among blanks": "when x y\n" + body("2025-06-0{k} 10:00:00 {x} {y}"),
    "numbered samples": "sample,x,y\n" + body("#{k},{x},{y}"),
    "two runs": "x,y\ns,V\n" + PLAIN[:21] + "x,y\ns,V\n" + PLAIN[21:],
    "a long preamble": "".join(f"Setting {k},{k}\n" for k in range(300)) + "x,y\n" + PLAIN,
}
BY_POSITION = {
    "no header": ("x,y", body("  {x}  {y}")),
    "no header and decimal commas": ("x,y", body("{x};{y}").replace(".", ",")),
    "tabs and decimal commas": ("x,y", body("{x}\t{y}").replace(".", ",")),
    "one name twice": (",,x,y", "t\tA\tt\tB\n" + body("9\t{k}\t{x}\t{y}")),
    "more columns than names": ("x,y", body("{x},{y},{k},ok")),
    "settings at the left": (
        ",,,x,y",
        body(",,,{x},{y},").replace(",,,", "Length,5,,", 1).replace(",,,", "Gain,2,,", 1),
    ),
    "settings at the right": ("x,y", PLAIN.replace("\n", ",,Gain,2\n", 1)),
    "settings above": ("x,y", "".join(f"Setting,{k}\n" for k in range(9)) + "TIME,CH1\n" + PLAIN),
    "numbered channels": (",x,y", "axis,1,2\nsecond,Volt,Volt\n" + body("{k},{x},{y}")),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def table(data, names=("x", "y"), **options):
    return read(with_options(data, **options), Request(names))


def assert_readings(found):
    assert found.frame.to_numpy().T.tolist() == [X, Y]


@pytest.mark.parametrize("form", BY_NAME)
def test_by_name(form, saved):
    assert_readings(table(saved(BY_NAME[form])))


@pytest.mark.parametrize("form", BY_POSITION)
def test_by_position(form, saved):
    columns, content = BY_POSITION[form]
    assert_readings(table(saved(content), columns=columns))


@pytest.mark.parametrize("header", ["axis,1,2\nsecond,Volt,Volt\n", "0,1,2\n", "axis,1,2\n"])
def test_numbers_as_names(header, saved):
    assert_readings(table(saved(header + body("{k},{x},{y}")), ["1", "2"]))


@pytest.mark.parametrize("names", [("x", "y"), ("0.25", "-1.31")])
def test_a_row_of_readings_is_never_offered_as_the_header(names, saved):
    with pytest.raises(tf.InputError, match=r"(?s)no line names.*1 \| Length,5,,0.25,-1.31.*--columns ,,,NAME,NAME"):
        table(saved(BY_POSITION["settings at the left"][1]), names)


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("x,y\n0.1,OVER\n" + PLAIN, {}, "line 2: it holds 'OVER'"),
        ("lot,x,y\nA,?,?\n" + body("A,{x},{y}"), {}, "line 2: it holds '\\?'"),
        ("0.1,OVER\n" + PLAIN, {"columns": "x,y"}, "line 1: it holds 'OVER'"),
        (PLAIN + "5,00,4,5\n", {"columns": "x,y"}, "Line 6 has 4 cells"),
        (PLAIN, {"columns": ",,x,y"}, "No line has numbers"),
        ("x,y\n" + PLAIN + "4,9.9E+37\n", {}, "line 7: it holds '9.9E"),
        ('x,y,note\n1,2,"\n3,4,"\n5,6,\n', {}, "Line 2 cannot be read: a quotation mark"),
        ('x,y,note\n1,2,"ab\n3,4,\n5,6,\n', {}, "Line 2 cannot be read: a quotation mark"),
        ("x,y\n" + PLAIN + "y,x\n1,2\n", {"skip_bad_rows": True}, "lines 7 to 8, from 'y x'"),
        ("x,y\n" + PLAIN + "x,z\n1,2\n", {"skip_bad_rows": True}, "lines 7 to 8, from 'x z'"),
        ("x (V),y\n" + PLAIN + "x (mV),w\n1,2\n", {"skip_bad_rows": True}, "several tables"),
        ("x,y,n\n" + PLAIN + "x,z\n1,2\n", {"skip_bad_rows": True}, "several tables"),
        ("x,y\ns,V\n" + PLAIN + "x,y\nms,mV\n1,2\n", {"skip_bad_rows": True}, "--lines 8:10"),
        ("1000,5\nx,y\n" + PLAIN, {"columns": "x,y"}, "--lines 2:7"),
        ("n,x,y\nMin,0.25,-1.31\nMax,3.5,7.66\n" + 3 * body("{k},{x},{y}"), {}, "Line 2 says 'Min'"),
        (bz2.compress(PLAIN.encode()), {}, "compressed with bzip2"),
        (b"\x89HDF\r\n\x1a\n\0\0", {}, "in HDF5"),
        (("путь,y\n" + PLAIN).encode("cp1251"), {}, "(?s)no column 'x'.*--encoding"),
        ("x,y\n" + PLAIN, {"sheet": 1}, "not a workbook"),
        ("x,y\n" + PLAIN, {"encoding": "zip"}, "not a known encoding"),
        ("x,y\n" + PLAIN, {"columns": "x,x"}, "one name to two"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], {}, "Cannot read"),
    ],
)
def test_refusals_name_the_cause(content, options, words, saved):
    with pytest.raises(tf.InputError, match=words):
        table(saved(content), **options)


def test_one_column_of_decimal_commas_is_not_taken_for_two(saved):
    with pytest.raises(tf.InputError, match="one number or two"):
        table(saved("1,5\n2,5\n"), ["y"], columns="y")
    assert table(saved("1,5\n2,5\n"), ["y"], columns="y,").frame["y"].tolist() == [1, 2]


def test_bad_rows_are_skipped_only_on_request_and_then_listed(saved):
    log = saved("x,y\n" + PLAIN[:21] + "ZERO SET\n1.0,OVER\n1.1,\n1,2,3,4\n" + PLAIN[21:] + "Total,12.68\n")
    with pytest.raises(tf.InputError, match="--skip-bad-rows"):
        table(log)
    found = table(log, skip_bad_rows=True)
    assert_readings(found)
    assert found.notes == ["Skipped as messages: line 4.", "Skipped as blank or unreadable: lines 5, 6, 7 and 11."]


def test_in_a_record_a_skipped_reading_stays_a_step(saved):
    log = with_options(saved("x,y\n1,2\nZERO SET\n2,OVER\n3,4\n"), skip_bad_rows=True)
    found = read(log, Request(numbers=["x", "y"], blank_rows="refuse"))
    np.testing.assert_equal(found.frame.to_numpy(), [[1, 2], [2, np.nan], [3, 4]])


def test_odd_rows_are_found_in_every_piece_of_a_long_file(saved, monkeypatch):
    monkeypatch.setattr(text, "PIECE", 200)
    monkeypatch.setattr(text, "BLOCK", 3000)
    odd = ["# 1,2,3", "", ",,", "x,y,note", "s,V,", "ZERO"]
    lines = ["x,y,note", "s,V,"]
    expected = {}
    for k in range(900):
        expected[len(lines) + 1] = k
        lines += [f'{k},1,"a,', '# b"'] if k % 97 == 96 else [f"{k},1,"]
        if k % 41 == 40:
            lines.append(odd[k % len(odd)])
    assert table(saved("\n".join(lines)), skip_bad_rows=True).frame["x"].to_dict() == expected


def test_compressed_and_matlab_files(saved, tmp_path):
    assert_readings(table(saved(gzip.compress(f"x,y\n{PLAIN}".encode()), "a.csv.gz")))
    path = tmp_path / "a.mat"
    for variables, options in [
        ({"x": np.c_[X], "y": Y, "rate": 5.0, "note": "run 2"}, {}),
        ({"run": {"x": X, "y": Y}}, {}),
        ({"data": np.c_[Y, X]}, {"columns": "y,x"}),
        ({"first": np.eye(2), "second": np.c_[X, Y]}, {"columns": "x,y", "sheet": "second"}),
    ]:
        savemat(path, variables)
        assert_readings(table(path, **options))
    with pytest.raises(tf.InputError, match="--sheet"):
        table(path, columns="x,y")
    with pytest.raises(tf.InputError, match="cannot be read"):
        table(saved(path.read_bytes()[:200], "b.mat"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_text, args=(f"x,y\n{PLAIN}",), daemon=True)
    writer.start()
    assert_readings(table(tmp_path / "pipe"))


def test_the_options_reach_every_front_end(saved):
    path = saved(PLAIN + "ZERO\n")
    options = {"columns": "x,y", "skip_bad_rows": True}
    line = tf.fit("y ~ x", path, noise=tf.Gaussian(), **options)
    expected = np.polyfit(X, Y, 1)
    np.testing.assert_allclose(line.params, expected[::-1])
    np.testing.assert_allclose(line.predict(path, **options)["value"], np.polyval(expected, X))
    assert len(line.check(path, **options).table) == len(X)
    with pytest.raises(tf.InputError, match="up to 100,000 rows, and there are 100,001"):
        tf.curve_fit("a * x", saved("1,2\n" * 100_001 + "ZERO\n"), "y", bounds={"a": (0, 5)}, **options)
    frame = pd.DataFrame({"a": [*X, 4], "b": [*Y, np.nan]})
    assert_readings(table(frame, **options))


def test_a_header_among_the_rows_of_a_frame_is_never_skipped():
    with pytest.raises(tf.InputError, match="Another table seems to start in row 1"):
        table({"x": ["1", "x", "2"], "y": ["3", "y (mW)", "4"]}, skip_bad_rows=True)


def test_a_label_that_is_like_a_name_is_no_header(saved):
    found = table(saved("a,x,y\n" + body("B,{x},{y}") + "A,OVER,\n"), ["x", "y", "a"], skip_bad_rows=True)
    assert found.frame["y"].tolist() == Y


@pytest.mark.parametrize(
    ("form", "ending"),
    [("{x},{y}", "4.0,9."), ("{x},{y}", "4.0,9"), ("{x},{y:.3e}", "4.0,9.140e-0"), ("{x},{k},ok", "4.0,1")],
)
def test_a_last_line_that_was_cut_short_is_no_reading(form, ending, saved):
    header = "x,y,status\n" if form.endswith("ok") else "x,y\n"
    log = header + 8 * body(form) + ending
    with pytest.raises(tf.InputError, match=r"Line 42 ends the file .* cut short"):
        table(saved(log))
    assert len(table(saved(log), skip_bad_rows=True).frame) == 40
    assert len(table(saved(log + "\n")).frame) == 41
    # A few rows may have the same number of decimals by chance, so they only raise a doubt.
    assert "cut short" in table(saved(header + body(form) + ending)).notes[0]


def test_a_whole_last_line_needs_no_line_ending(saved):
    for content in (8 * PLAIN, 8 * body("{y},{x}")):
        found = table(saved("x,y\n" + content.rstrip()))
        assert len(found.frame) == 40
        assert not found.notes


def test_no_file_is_left_for_the_garbage_collector_to_close(saved):
    gc.collect()
    with warnings.catch_warnings(record=True, action="always", category=ResourceWarning) as caught:
        table(saved("x,y\n" + PLAIN))
        gc.collect()
    assert not caught


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("header", ["unit,x,y\n", ""])
@pytest.mark.parametrize("labels", ["#1 A2 #3 A4 #5b", "#1 #2 #3 #4 spare", "#1 #2 #3 #4 #5"])
def test_numbered_labels_are_no_comments(saved, labels, header, separator):
    rows = [f"{label},{x},{y}\n" for label, x, y in zip(labels.split(), X, Y, strict=True)]
    rows.insert(2, "# paused,9,9\n")
    path = saved((header + "".join(rows)).replace(",", separator))
    assert_readings(table(path) if header else table(path, columns="unit,x,y"))


def test_a_numbered_row_keeps_its_quoted_and_unreadable_cells(saved):
    log = saved('unit,note,y\nA,,1\n#2,"a, b",2\n#3,,OVLD\n#4 was swapped\n')
    found = read(log, Request(numbers=["y"], every_row=True))
    assert found.own.to_numpy().tolist() == [["A", "", "1"], ["#2", "a, b", "2"], ["#3", "", "OVLD"]]


@pytest.mark.parametrize("first", ["{k}", "-{k}.5", "{k}A", "2026-01-0{k}T10:00:00"])
def test_a_reading_that_was_commented_out_stays_out(saved, first):
    assert_readings(table(saved("n,x,y\n" + body(first + ",{x},{y}").replace("-00T", "-09T") + "#7,9,9\n")))
