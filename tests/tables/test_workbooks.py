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
    np.testing.assert_allclose(read(tmp_path / "a.xls", Request(printed=["y"])).steps["y"], 0.01)
    with pytest.raises(tf.InputError, match="Give step="):
        read(tmp_path / "a.ods", Request(printed=["y"]))


def column_in(path, values, number_format="General"):
    """A workbook of the kind that `path` names, with these values under the header "y"."""
    import xlsxwriter
    import xlwt

    if path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path) as book:
            book.add_worksheet().write_column(0, 0, ["y", *values], book.add_format({"num_format": number_format}))
    elif path.suffix == ".xls":
        book = xlwt.Workbook()
        sheet = book.add_sheet("data")
        for line, value in enumerate(["y", *values]):
            sheet.write(line, 0, value, xlwt.easyxf(num_format_str=number_format))
        book.save(str(path))
    else:
        pd.DataFrame({"y": values}).to_excel(path, engine="odf", index=False)
    return path


def ods_with(path, cells):
    """An ods file whose column "y" has the number 5, and then these pairs of attributes and displayed text."""
    form = "<table:table-row><table:table-cell {}><text:p>{}</text:p></table:table-cell></table:table-row>"
    rows = "".join(form.format(*cell) for cell in cells).encode()
    rewrite(column_in(path, [5]), "content.xml", lambda xml: xml.replace(b"</table:table>", rows + b"</table:table>"))
    return path


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_a_stored_number_is_never_parsed_as_text(kind, tmp_path):
    path = column_in(tmp_path / f"a.{kind}", [1.234, 2.345, "3,5", 4.567])
    assert read(path, Request(["y"])).frame["y"].tolist() == [1.234, 2.345, 3.5, 4.567]


def test_text_in_another_column_does_not_change_a_stored_number(book, table):
    for line, (x, y) in enumerate([("0,5", 1.234), ("1,5", 2.345), ("2,5", 3.456)], 2):
        book.active.cell(line, 1, x)
        book.active.cell(line, 2, y)
    assert table(book).frame.to_numpy().tolist() == [[0.5, 1.234], [1.5, 2.345], [2.5, 3.456]]


@pytest.mark.parametrize("kind", ["xlsx", "xls"])
@pytest.mark.parametrize(
    ("number_format", "steps"),
    [
        ("[<10]0.00;[<100]0.0;0", {1.23: 0.01, 12.3: 0.1, 123: 1, -50.25: 0.01}),
        ("0.000;-0.0", {1.234: 0.001, -1.2: 0.1, 0: 0.001}),
        ('0.00;[Red](0.0);0;"no "@', {1.23: 0.01, -1.2: 0.1, 0: 1}),
        ("[Blue][>=1E3]#,##0;0.000", {1234: 1, 2.345: 0.001, -2.345: 0.001}),
        ('0.0" a;b";@', {1.2: 0.1, -1.2: 0.1}),
        ("##0.0E+0", {1200: 100, 12_300: 100, 123_400: 100, 1_200_000: 100_000}),
        ('General" mV"', {1.25: 0.01}),
        ('[>=1000]0.0," k";0.0', {1200: None}),
        ("0.00;;", {-1.23: None}),
    ],
)
def test_the_step_is_that_of_the_section_that_applies(number_format, steps, kind, tmp_path):
    path = column_in(tmp_path / f"a.{kind}", list(steps), number_format)
    if None in steps.values():
        with pytest.raises(tf.InputError, match="Give step="):
            read(path, Request(printed=["y"]))
    else:
        np.testing.assert_allclose(read(path, Request(printed=["y"])).steps["y"], list(steps.values()))


@pytest.mark.parametrize("kind", ["xlsx", "xls"])
@pytest.mark.parametrize("number_format", ["d hh:mm:ss", "[h]:mm:ss.000", "hh:mm:ss", "mm:ss.0", "[s]"])
def test_durations_are_the_stored_ones(number_format, kind, tmp_path):
    seconds = [0, 0.0104, 0.000025, -90, *(86_400 * days for days in (1, 59.5, 60, 60.5, 61.25, 400))]
    path = column_in(tmp_path / f"a.{kind}", [each / 86_400 for each in seconds], number_format)
    assert read(path, Request(["y"])).frame["y"].tolist() == pd.to_timedelta(seconds, unit="s").tolist()


@pytest.mark.parametrize("kind", ["xlsx", "xls"])
def test_dates_keep_their_fractions_of_a_millisecond(kind, tmp_path):
    path = column_in(tmp_path / f"a.{kind}", [45_000.5, 45_000.5 + 0.0104 / 86_400], "yyyy-mm-dd hh:mm:ss.000")
    expected = pd.to_datetime(["2023-03-15 12:00:00.0", "2023-03-15 12:00:00.0104"], utc=True)
    assert read(path, Request(["y"])).frame["y"].tolist() == expected.tolist()


def test_durations_in_ods(tmp_path):
    seconds = {"PT00H00M00.0104S": 0.0104, "PT24H00M00S": 86_400, "P2DT1H": 176_400, "-PT100H30M00S": -361_800}
    cells = [(f'office:value-type="time" office:time-value="{stored}"', "") for stored in seconds]
    cells.append(('office:value-type="date" office:date-value="1900-02-28T12:00:00"', "28 12:00:00"))
    found = read(with_options(ods_with(tmp_path / "a.ods", cells), lines="3:", columns="y"), Request(["y"]))
    assert found.frame["y"].dt.total_seconds().tolist() == pytest.approx([*seconds.values(), 60.5 * 86_400], abs=1e-9)


@pytest.mark.parametrize("shown", ["#DIV/0!", "#WERT!", "Err:502"])
def test_an_error_that_ods_stores_as_zero_is_unreadable(shown, tmp_path):
    path = ods_with(tmp_path / "a.ods", [('table:formula="of:=1/0" office:value-type="float" office:value="0"', shown)])
    with pytest.raises(tf.InputError, match=f"line 3: it holds '{shown}'"):
        read(path, Request(["y"]))
    assert read(with_options(path, skip_bad_rows=True), Request(["y"])).frame["y"].tolist() == [5]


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
