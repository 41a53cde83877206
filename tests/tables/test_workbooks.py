"""Workbooks: what they store, what they show and what they hide."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import tightfit as tf
from tightfit.tables.options import with_options
from tightfit.tables.source import Request, read

ROWS = [["x", "y"], [1, 0.35], [2, 0.71], [3, 1.02]]


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    return book


@pytest.fixture
def table(tmp_path):
    def read_book(book, request=Request(["x", "y"]), **options):  # noqa: B008
        book.save(tmp_path / "a.xlsx")
        return read(with_options(tmp_path / "a.xlsx", **options), request)

    return read_book


def rewrite(path, part, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, change(content) if name.endswith(part) else content)


def test_xls_and_ods(tmp_path):
    import xlwt

    old = xlwt.Workbook()
    sheet = old.add_sheet("data")
    for line, row in enumerate(ROWS, 2):
        for position, value in enumerate(row, 1):
            sheet.write(line, position, value)
    old.save(str(tmp_path / "a.xls"))
    pd.DataFrame(ROWS[1:], columns=ROWS[0]).to_excel(
        tmp_path / "a.ods", engine="odf", startrow=2, startcol=1, index=False
    )
    for name in ("a.xls", "a.ods"):
        frame = read(tmp_path / name, Request(["x", "y"])).frame
        assert (frame.index.tolist(), frame.to_numpy().tolist()) == ([4, 5, 6], ROWS[1:])
        with pytest.raises(tf.InputError, match="Give step="):
            read(tmp_path / name, Request(printed=["y"]))


def test_what_an_ods_sheet_hides(tmp_path):
    path = tmp_path / "a.ods"
    pd.DataFrame(ROWS[1:], columns=ROWS[0]).to_excel(path, engine="odf", index=False)
    hidden = b'<table:table-row table:visibility="collapse">'
    rewrite(path, "content.xml", lambda xml: hidden.join(xml.rsplit(b"<table:table-row>", 1)))
    assert read(path, Request(["x", "y"])).notes == ["Hidden or filtered out in the sheet, but used: line 4."]
    formula = b'<table:table-row><table:table-cell table:formula="of:=1+3"/></table:table-row></table:table>'
    rewrite(path, "content.xml", lambda xml: xml.replace(b"</table:table>", formula))
    with pytest.raises(tf.InputError, match="line 5, 'x' is a formula"):
        read(path, Request(["x", "y"]))


def test_choosing_a_sheet(book, table):
    copy = book.copy_worksheet(book.active)
    copy.title = "Second"
    copy["B2"] = 9
    with pytest.raises(tf.InputError, match=r"'Sheet' and 'Second' all have.*--sheet"):
        table(book)
    assert [table(book, sheet=sheet).frame["y"].iloc[0] for sheet in ("second", 2, "2", 1)] == [9, 9, 9, 0.35]
    with pytest.raises(tf.InputError, match="no sheet 0"):
        table(book, sheet=0)
    copy.sheet_state = "veryHidden"
    assert table(book).frame["y"].iloc[0] == 0.35


def test_hidden_rows_are_mentioned(book, table):
    book.active.row_dimensions[3].hidden = True
    found = table(book)
    assert (len(found.frame), found.notes) == (3, ["Hidden or filtered out in the sheet, but used: line 3."])


def test_formulas_with_no_value_are_refused(book, table):
    book.active["C2"] = "=A2"
    assert len(table(book).frame) == 3
    book.active.append(["=A4+1", "=B4+0.35"])
    with pytest.raises(tf.InputError, match="line 5, 'x' is a formula whose value was never calculated"):
        table(book, skip_bad_rows=True)


@pytest.mark.parametrize("stored", [(0, 0), (0, 0.5)])
def test_formulas_stored_as_zero(stored, tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "y"])
        for line, value in enumerate(stored, 1):
            sheet.write(line, 0, line)
            sheet.write_formula(line, 1, f"=(A{line + 1}-1)/2", None, value)
    if any(stored):
        assert read(tmp_path / "a.xlsx", Request(["y"])).frame["y"].tolist() == [0, 0.5]
    else:
        with pytest.raises(tf.InputError, match="never calculated"):
            read(tmp_path / "a.xlsx", Request(["y"]))


@pytest.mark.parametrize("number_format", ["[h]:mm:ss", "h:mm:ss"])
def test_elapsed_times_of_more_than_a_day(number_format, book, table):
    for line, days in enumerate([0.5, 1.25, 70], 2):
        book.active.cell(line, 1, days).number_format = number_format
    assert table(book).frame["x"].dt.total_seconds().tolist() == [43_200, 108_000, 6_048_000]


def test_dates(book, table):
    times = [datetime.datetime(2025, 3, 4), datetime.datetime(2025, 3, 4, 5, 6, 7), datetime.datetime(2025, 4, 3)]
    for line, time in enumerate(times, 2):
        book.active.cell(line, 1, time)
    assert table(book).frame["x"].tolist() == pd.to_datetime(times, utc=True).tolist()


@pytest.mark.parametrize(
    ("stored", "number_format", "step"),
    [
        ("30.0", "General", 1),
        ("2.3000000000000003", "General", 0.1),
        ("2.3", "0.000", 0.001),
        ("2.34567", '#,##0.00" V";[Red]-0.00', 0.01),
        ("2.34567", "0", 1),
        ("2.3", "0.0##", 0.1),
        ("0.23", "0.0%", 0.001),
        ("2345.67", "0.00E+00", 10),
        ("2.299999952316284", "General", None),
        ("2.5", "# ?/?", None),
    ],
)
def test_the_step_is_never_finer_than_the_sheet_shows(stored, number_format, step, book, tmp_path):
    book.active["B2"].number_format = number_format
    book.active["B3"] = "0.710"
    book.save(tmp_path / "a.xlsx")
    rewrite(tmp_path / "a.xlsx", "sheet1.xml", lambda xml: xml.replace(b">0.35<", f">{stored}<".encode()))
    if step is None:
        with pytest.raises(tf.InputError, match=r"line 2.*Give step="):
            read(tmp_path / "a.xlsx", Request(printed=["y"]))
    else:
        found = read(tmp_path / "a.xlsx", Request(printed=["y"]))
        np.testing.assert_allclose(found.steps["y"], [step, 0.001, 0.01])
        assert found.frame["y"].iloc[0] == float(stored)


def test_remarks_in_the_last_column_are_no_part_of_the_table(book, table):
    for line in range(1, 201):
        book.active.cell(line, 16384, "checked")
    assert table(book).frame.to_numpy().tolist() == ROWS[1:]


@pytest.mark.parametrize("part", ["sheet1.xml", "workbook.xml", "styles.xml"])
def test_a_damaged_workbook(part, book, tmp_path):
    book.save(tmp_path / "a.xlsx")
    rewrite(tmp_path / "a.xlsx", part, lambda xml: xml[:-150])
    with pytest.raises(tf.InputError, match="damaged"):
        read(tmp_path / "a.xlsx", Request(["x", "y"]))


def test_a_stray_cell_far_under_the_table_keeps_its_line(book, table):
    book.active["B50000"] = "checked"
    with pytest.raises(tf.InputError, match="line 50000: it holds 'checked'"):
        table(book)


def test_another_archive_is_named_as_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "x,y\n1,2\n")
    with pytest.raises(tf.InputError, match="Unpack it"):
        read(tmp_path / "a.zip", Request(["x", "y"]))


@pytest.mark.parametrize("beside", [["Total"], [None, "mean:"]])
def test_a_summary_that_is_labelled_beside_the_table_is_no_reading(book, table, beside):
    book.active.append([6, 2.08, *beside])
    with pytest.raises(tf.InputError, match=r"Line 5 says .* summary"):
        table(book)
    assert table(book, skip_bad_rows=True).frame["x"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("place", ["E3", "D4"])
def test_a_figure_with_its_label_beside_the_table_costs_no_reading(book, table, place):
    book.active["D3"] = "Mean"
    book.active[place] = 0.69
    assert table(book).frame["x"].tolist() == [1, 2, 3]
