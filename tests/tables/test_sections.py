"""One table is one table: files with several, with footers, and what the messages about them suggest."""

import json
import random
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

import tightfit as tf
from tightfit.tables import decoding, text
from tightfit.tables.options import with_options
from tightfit.tables.source import Request, read

FIRST, SECOND = (1.0, 0.5), (30.0, -2.0)  # each table's intercept and slope


def rows(line, form="{t},{y}", start=0, count=6):
    """Readings whose errors of 0.001 alternate in sign."""
    values = {t: line[0] + line[1] * t + 0.001 * (-1) ** t for t in range(start, start + count)}
    return "".join(form.format(t=t, y=f"{y:.3f}") + "\n" for t, y in values.items())


def tabbed(content):
    return content.replace(",", "\t")


ONE = "t,y\n" + rows(FIRST)
#: A file, the names to give its columns by position, and the line through each table that could be meant.
SEVERAL = {
    "the same header": (ONE + "\nt,y\n" + rows(SECOND), "t,y"),
    "titles": ("Raw\n" + ONE + "Blanked\nt,y\n" + rows(SECOND, start=9), "t,y"),
    "other units": ("t,y\ns,mg\n" + rows(FIRST) + "t,y\ns,mW\n" + rows(SECOND), "t,y"),
    "other units in the names": ("t,y (mg)\n" + rows(FIRST) + "t,y (mW)\n" + rows(SECOND, start=6), "t,y"),
    "settings between": ("Run,1\n" + ONE + "\nRun,2\nGain,5\nt,y\n" + rows(SECOND), "t,y"),
    "commented headers": ("# t,y (mg)\n" + rows(FIRST) + "\n# t,y (mW)\n" + rows(SECOND), "t,y"),
    "a wider one under it": (ONE + "\nt,y,z\n" + rows(SECOND, "{t},{y},7", count=30), "t,y"),
    "a narrower one under it": ("t,y,z\n" + rows(FIRST, "{t},{y},7") + "\nt,y\n" + rows(SECOND, count=30), "t,y"),
    "an empty column": (tabbed("t,T,y\n" + rows(FIRST, "{t},,{y}") + "\nNet\n\nt,y\n" + rows(SECOND)), None),
    "another order": (ONE + "y,t\n" + rows(SECOND, "{y},{t}"), None),
    "further right": (ONE + "\n,,,t,y\n" + rows(SECOND, ",,,{t},{y}"), None),
    "blanks": (
        "Curve:\n n t y\n  [s] [mg]\n"
        + rows(FIRST, " 9 {t} {y}")
        + "\nCurve:\n n t y\n  [s] [mW]\n"
        + rows(SECOND, " 9 {t} {y}"),
        ",t,y",
    ),
}
WITHOUT_SECOND_HEADER = {
    "a title set off": ONE + "\nSecond run\n" + rows(SECOND, start=9),
    "a title, and time starts again": ONE + "Sample B\n" + rows(SECOND),
    "a title with a number": "Sensor,1\n" + ONE + "Sensor,2\n" + rows(SECOND),
    "another width": "t,y,z\n" + rows(FIRST, "{t},{y},7") + "\n" + rows(SECOND),
    "other names": ONE + "a,b\n" + rows(SECOND),
}
FOOTER = "\nCALIBRATION\nStandard,Expected,Measured\nfirst,150.0,158.1\nsecond,350.0,355.2\nVersion,1.0\n"
#: Files with one table that could be meant, whose line is FIRST.
SINGLE = {
    "a footer in the same columns": tabbed("Run: a\n,t,y\n" + rows(FIRST, ",{t},{y}") + FOOTER),
    "a footer in other columns": ONE + FOOTER,
    "figures right under the readings": "n,t,y\n" + rows(FIRST, "{t},{t},{y}") + "Peak,150,158\n",
    "figures set off": "n,t,y\n" + rows(FIRST, "{t},{t},{y}") + "\nOnset,3,9\nPeak,150,158\n",
    "a leading tab and a message": tabbed(
        ",Time,Net,Base\n" + rows(FIRST, ",{t},{y},0.2") + "2) Ramp up now\n" + rows(FIRST, ",{t},{y},0.2", 6)
    ),
    "settings at the left": rows(FIRST, ",,,{t},{y},", count=12)
    .replace(",,,", "Length,30,,", 1)
    .replace(",,,", "Source,A,,", 1)
    .replace(",,,", "Scale,2,,", 1),
    "a message among blanks": (ONE + "pump on again\n" + rows(FIRST, start=6)).replace(",", " "),
    "status words": ONE + "OVER,OVER\n7,open\n" + rows(FIRST, start=8),
    "results under an empty column": tabbed(
        "Time,T,A1\n" + rows(FIRST, "{t},,{y}") + "\nResults\n,1,2\n" + "A,2.9,0.4,rate\n,0.8,0.7,fit\n" * 9
    ),
    "decimal commas and no header": rows(FIRST, "{t};{y}").replace(".", ","),
}


def saved(tmp_path, content, kind="txt"):
    path = tmp_path / f"a.{kind}"
    if kind == "txt":
        path.write_text(content)
        return path
    book = openpyxl.Workbook()
    for line in content.splitlines():
        cells = re.split("[,\t]", line)
        book.active.append([float(cell) if re.fullmatch(r"-?[\d.]+", cell) else cell or None for cell in cells])
    book.save(path)
    return path


def table(path, names=("t", "y"), **options):
    return read(with_options(path, **options), Request(names))


def line_through(frame):
    return pytest.approx(tuple(np.polyfit(frame["t"], frame["y"], 1)[::-1]), abs=0.002)


def lines_reached(path, **options):
    """The line that each chain of suggested options leads to. Every message must suggest something."""
    try:
        return [line_through(table(path, **options).frame)]
    except tf.InputError as error:
        message = str(error)
    suggested = [{"lines": lines} for lines in re.findall(r"--lines (\d+:\d+)", message)]
    suggested += [{"skip_bad_rows": True}] * ("--skip-bad-rows" in message)
    for form in re.findall(r"--columns (\S*NAME\S*)", message):
        suggested.append({"columns": form.replace("NAME", "t", 1).replace("NAME", "y")})
    assert suggested, message
    assert not any(option.items() <= options.items() for option in suggested), message
    return [line for option in suggested for line in lines_reached(path, **options | option)]


@pytest.mark.parametrize("skips", [False, True])
@pytest.mark.parametrize("form", SEVERAL)
def test_each_table_is_listed_and_its_lines_give_its_own_numbers(form, skips, tmp_path):
    content, columns = SEVERAL[form]
    for kind in ["txt"] if form == "blanks" else ["txt", "xlsx"]:
        path = saved(tmp_path, content, kind)
        for by in {None, columns}:
            assert lines_reached(path, columns=by, skip_bad_rows=skips) == [FIRST, SECOND], (kind, by)


@pytest.mark.parametrize("kind", ["txt", "xlsx"])
@pytest.mark.parametrize("form", WITHOUT_SECOND_HEADER)
def test_skipping_bad_rows_never_joins_tables(form, kind, tmp_path):
    path = saved(tmp_path, WITHOUT_SECOND_HEADER[form], kind)
    assert lines_reached(path, skip_bad_rows=True) == [FIRST]
    assert lines_reached(path, skip_bad_rows=True, columns="t,y") == [FIRST, SECOND]


@pytest.mark.parametrize("skips", [False, True])
@pytest.mark.parametrize("form", SINGLE)
def test_every_suggested_option_gives_the_right_line(form, skips, tmp_path):
    assert lines_reached(saved(tmp_path, SINGLE[form]), skip_bad_rows=skips) == [FIRST]


def test_a_table_that_cannot_be_meant_is_passed_over_and_named(tmp_path):
    path = saved(tmp_path, SINGLE["results under an empty column"])
    found = table(path, columns="t,,y", skip_bad_rows=True)
    assert found.frame.index.tolist() == [2, 3, 4, 5, 6, 7]
    assert found.notes[-1].startswith("Skipped as another table or a footer: lines 9, 10,")


def test_numbers_beside_settings_are_not_offered_as_names(tmp_path):
    with pytest.raises(tf.InputError, match="no line names the columns"):
        table(saved(tmp_path, SINGLE["settings at the left"]))


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("mark", ["#", "!", ";", "%", "//", "*", "--", "'", "REM"])
def test_comments_with_numbers_in_them(mark, separator, tmp_path):
    content = f"{mark} probe\nn,t,y\n" + rows(FIRST, f"{{t}},{{t}},{{y}}\n{mark} port,50,0")
    assert line_through(table(saved(tmp_path, content.replace(",", separator))).frame) == FIRST


def test_a_header_in_a_comment_of_touchstone(tmp_path):
    content = tabbed("! probe\n# GHz S RI R 50\n!t,y,im\n" + rows(FIRST, "{t},{y},0\n! port,50,0"))
    assert line_through(table(saved(tmp_path, content)).frame) == FIRST


def test_tables_are_found_wherever_the_pieces_end(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "PIECE", 150)
    monkeypatch.setattr(text, "BLOCK", 700)
    monkeypatch.setattr(decoding, "PIECE_BYTES", 90)
    for seed in range(12):
        rng = random.Random(seed)
        counts = [rng.randint(3, 120) for _ in range(3)]
        headings = ["t,y\n", *(rng.choice(["\nt,y\n", "t (s),y (V)\n", "Next\nt,y\n"]) for _ in range(2))]
        path = saved(tmp_path, "".join(headings[k] + rows((k, 1), count=count) for k, count in enumerate(counts)))
        with pytest.raises(tf.InputError, match="several tables") as refusal:
            table(path, skip_bad_rows=True)
        frames = [table(path, lines=lines).frame for lines in re.findall(r"--lines (\d+:\d+)", str(refusal.value))]
        assert [(len(frame), round(frame["y"].iloc[0])) for frame in frames] == list(zip(counts, range(3), strict=True))


def test_a_great_many_tables_are_refused_without_listing_them_all(tmp_path):
    with pytest.raises(tf.InputError, match="and more") as refusal:
        table(saved(tmp_path, (ONE + "\n") * 500))
    assert len(str(refusal.value).splitlines()) < 20


@pytest.mark.parametrize("kind", ["txt", "xlsx"])
@pytest.mark.parametrize(
    ("lines", "expected"), [((3, 5), [3, 4, 5]), ("6:", [6, 7]), (":3", [2, 3]), ((7, None), [7]), ((6, 99), [6, 7])]
)
def test_lines_are_counted_as_in_the_whole_file(lines, expected, kind, tmp_path):
    found = table(saved(tmp_path, ONE, kind), ["line", "t"], lines=lines, columns="t,y").frame
    assert found.index.tolist() == found["line"].tolist() == (found["t"] + 2).tolist() == expected


def test_lines_that_make_no_sense(tmp_path):
    path = saved(tmp_path, ONE)
    for lines in ["5:2", "0:4", "7", "a:b", (1.5, 4), (1, 2, 3), 5, (True, 4)]:
        with pytest.raises(tf.InputError, match="lines must be a first and a last"):
            table(path, lines=lines)
    with pytest.raises(tf.InputError, match="nothing on those lines"):
        table(path, lines=(50, 60))
    pd.read_csv(path).to_parquet(tmp_path / "a.parquet")
    for data in (pd.read_csv(path), tmp_path / "a.parquet"):
        with pytest.raises(tf.InputError, match=r"apply to a file|Only text and workbooks"):
            table(data, lines=(1, 4))


def test_a_column_that_is_named_line_comes_before_the_numbers_of_the_lines(tmp_path):
    assert table(saved(tmp_path, "Line,y\n7,1\n9,2\n"), ["line", "y"]).frame["line"].tolist() == [7, 9]


def test_lines_reach_every_front_end(tmp_path, run):
    path = saved(tmp_path, SEVERAL["the same header"][0])
    fit = tf.fit("y ~ t", path, noise=tf.Gaussian(), lines=(9, 15))
    assert tuple(fit.params) == pytest.approx(SECOND, abs=0.002)
    assert fit.predict(path, lines=(1, 3)).index.tolist() == [2, 3]
    curve = tf.curve_fit("a + b * line", path, "y", start={"a": 1, "b": 1}, noise=tf.Gaussian(), lines=(1, 7))
    assert tuple(curve.params) == pytest.approx((0, 0.5), abs=0.002)
    _, _, message = run("fit", path, "y ~ t")
    for option, line in zip(re.findall(r"--lines \d+:\d+", message), [FIRST, SECOND], strict=True):
        _, output, _ = run("fit", path, "y ~ t", "--noise", "gaussian", "--json", *option.split())
        assert tuple(each["value"] for each in json.loads(output)["parameters"]) == pytest.approx(line, abs=0.002)


@pytest.mark.parametrize("skips", [False, True])
@pytest.mark.parametrize("repeats", [1, 2])
def test_a_numbered_title_parts_two_tables(repeats, skips, tmp_path):
    form = "\n".join(["{t},{y}"] * repeats)
    path = tmp_path / "a.csv"
    path.write_text("Sensor,1\nt,y\n" + rows(FIRST, form) + "Sensor,2\n" + rows(SECOND, form))
    end = 2 + 6 * repeats
    with pytest.raises(tf.InputError, match=rf"(?s)lines 2 to {end},.*lines {end + 1} to {2 * end - 1},"):
        read(with_options(path, skip_bad_rows=skips), Request(["t", "y"]))


@pytest.mark.parametrize(("start", "noted"), [(0, 1), (6, 0)])
def test_readings_that_start_again_after_a_comment_are_joined_with_a_note(start, noted, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(ONE + "\n\n# Sensor B\n" + rows(SECOND, start=start))
    table = read(path, Request(["t", "y"]))
    assert len(table.frame) == 12
    assert sum("--lines" in note and note.endswith("starts again: line 11.") for note in table.notes) == noted
