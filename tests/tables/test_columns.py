"""Numbers and times keep their types and their meaning."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import tightfit as tf
from tightfit.tables.options import with_options
from tightfit.tables.source import Request, read

TICKS = [1_750_000_000_000_000_011, 1_750_000_000_000_000_052]


def column(cells):
    return read({"t": cells}, Request(["t"])).frame["t"]


def test_integers_stay_exact(tmp_path):
    (tmp_path / "a.csv").write_text(f"t,y\n{TICKS[0]},1\n,2\n+{TICKS[1]},3\n")
    parquet.write_table(pa.table({"t": [TICKS[0], None, TICKS[1]]}), tmp_path / "a.parquet")
    masked = {"t": pd.array([TICKS[0], None, TICKS[1]], "Int64")}
    for data in (tmp_path / "a.csv", tmp_path / "a.parquet", masked, {"t": TICKS}, {"t": np.array(TICKS, object)}):
        found = read(with_options(data, skip_bad_rows=True), Request(numbers=["t"])).frame["t"]
        assert (found.dtype, found.tolist()) == (np.int64, TICKS)
    assert column([str(2**64 - 1), "0"]).tolist() == [2**64 - 1, 0]
    assert column(np.array([100, 127], np.int8)).dtype == np.int64


def test_narrow_floats_keep_their_type(tmp_path):
    import polars as pl

    values = np.array([0.2, 300.001], np.float32)
    parquet.write_table(pa.table({"t": values}), tmp_path / "a.parquet")
    forms = [values, pd.array(values, "Float32"), pd.array(values, "float[pyarrow]"), np.array(list(values), object)]
    for data in (tmp_path / "a.parquet", pl.DataFrame({"t": values}), *({"t": form} for form in forms)):
        found = read(data, Request(numbers=["t"])).frame["t"]
        assert (found.dtype, found.tolist()) == (np.float32, values.tolist())


@pytest.mark.parametrize(
    "cells",
    [
        np.array([1.5, 2.25], object),
        ["1.50", 2.25],
        [Decimal("1.500000"), Decimal("2.250000")],
        pd.array([Decimal("1.5"), Decimal("2.25")], pd.ArrowDtype(pa.decimal128(18, 6))),
        ["1.3", "2.3000000000000003"],
        ["1.300000000000000044e+00"],
    ],
)
def test_stored_digits_are_not_printed_ones(cells):
    with pytest.raises(tf.InputError, match="Give step="):
        read({"y": cells}, Request(printed=["y"]))


@pytest.mark.parametrize("number", [float, np.float64, Decimal])
def test_a_number_among_text_is_never_parsed(number):
    assert column([number("1.234"), number("2.345"), "3,5", 4]).tolist() == [1.234, 2.345, 3.5, 4]


def test_printed_digits():
    cells = ["1.250", "-20", "1.25e3", "0.000000000000000012", "1 200.5", str(TICKS[0])]
    np.testing.assert_allclose(read({"y": cells}, Request(printed=["y"])).steps["y"], [1e-3, 1, 10, 1e-18, 0.1, 1])


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%dT%H:%M:%S,000+0000",
        "%Y-%m-%d %H:%M:%S UTC",
        "%d.%m.%y %H:%M",
        "%d.%m.%Y %H:%M:%S.%f",
        "%d/%m/%y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%y %H:%M",
        "%d-%b-%Y %H:%M:%S",
        "%d %B %Y %H:%M",
        "%a, %b %d, %Y %I:%M%p",
        "%a %b %d %H:%M:%S %Y",
        "%Y%m%dT%H%M%SZ",
        "%Y-%m-%d %H:%M:%S:000",
    ],
)
def test_the_usual_dates(form):
    times = pd.to_datetime(["2025-05-03 00:10", "2025-05-30 12:40", "2025-06-04 17:05"], utc=True)
    assert column(times.strftime(form)).tolist() == times.tolist()


def test_midnight_may_end_the_day():
    assert column(["2025-01-31 23:00:00", "2025-01-31 24:00:00"]).diff().iloc[1] == pd.Timedelta(hours=1)


def test_numbers_with_units_are_not_groups_in_silence():
    assert read({"t": ["1.5 V", "3 V"]}, Request(["t"])).notes == [
        "'t' holds text such as '1.5 V', so it names groups."
    ]


def test_zones_and_nanoseconds():
    found = column(["2025-03-30T01:59:59.000000001+01:00", "2025-03-30T03:00:00.000000038+02:00"])
    assert found.diff().iloc[1] == pd.Timedelta(1_000_000_037)
    assert column(["2025-03-30T03:00+02:00", "2025-03-30T02:00"]).dt.hour.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["23:59:59", "24:00:00,5", "100:00:00"], [86399, 86400.5, 360000]),
        (["-0:00:01.25", "1 day, 2:00:00", "2 days 00:00:01"], [-1.25, 93600, 172801]),
        (["12:30 AM", "12:00:01 PM", "1:00 pm"], [1800, 43201, 46800]),
        ([datetime.time(1, 0), datetime.time(1, 0, 2)], [3600, 3602]),
    ],
)
def test_durations(cells, seconds):
    assert column(cells).dt.total_seconds().tolist() == seconds


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["2025-01-01", "2025-01-02", "now"], "holds 'now'"),
        (["13/01/2025", "14/01/2025", "today"], "holds 'today'"),
        (["2025-01-01", "2025-02-30"], "holds '2025-02-30'"),
        (["13/01/2025", "01/14/2025"], "like the others|day or the month"),
        (["25/06/13", "25/06/14"], "day or the year first"),
        (["2025-01-01 10:00:00 CET", "2025-01-01 11:00:00 CET"], "not a date or time"),
        (["10:30", "10:45"], "hours and minutes"),
        (["23:59:58", "00:00:01"], "midnight"),
        (["12:59:30", "01:00:00"], "AM and PM"),
        (["0:00:01", "0:61:00"], "holds '0:61:00'"),
        (["1.5ms", "2.5ms", "3.5ms", "1.5ms"], "not a finite number"),
        (["1 Okt 2025", "2 Nov 2025", "3 Dez 2025"], "not a finite number"),
        (["1.5", "2,5"], "mixes decimal points and commas"),
    ],
)
def test_doubtful_cells_are_refused(cells, words):
    with pytest.raises(tf.InputError, match=words):
        column(cells)


@pytest.mark.filterwarnings("ignore::pint.UnitStrippedWarning")
def test_arrays_of_xarray_and_pint():
    import pint
    import xarray

    x = np.array([0.0, 1, 2, 3])
    y = np.array([1.1, 2.9, 5.2, 6.9])
    expected = np.polyfit(x, y, 1)[::-1]
    dataset = xarray.Dataset({"y": ("x", y)}, {"x": x})
    for data in (dataset, {"x": dataset["x"], "y": dataset["y"]}, {"x": pint.Quantity(x, "s"), "y": y}):
        np.testing.assert_allclose(tf.fit("y ~ x", data, noise=tf.Gaussian()).params, expected)
    X = np.c_[np.ones(4), x]
    for wrapped in (xarray.DataArray, lambda values: pint.Quantity(values, "V")):
        np.testing.assert_allclose(tf.estimate(wrapped(X), wrapped(y), noise=tf.Gaussian()).center, expected)


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"t": pd.date_range("2025-05-01", periods=3, freq="min"), "y": [1.0, 7.0, 13.0]})
    fit = tf.fit("y ~ t", frame.set_index("t"), noise=tf.Bounded(bound=0.01))
    assert fit.params["t"] == pytest.approx(0.1)
    assert column(frame.set_index("y", drop=False)["t"]).tolist() == frame["t"].tolist()


def test_an_open_file_is_refused_as_such():
    with pytest.raises(tf.InputError, match="not an open file"):
        read(io.StringIO("t\n1\n"), Request(["t"]))


def with_semicolons(tmp_path, cells):
    path = tmp_path / "a.txt"
    path.write_text("x;y\n" + "".join(f"{k};{cell}\n" for k, cell in enumerate(cells.split())))
    return read(path, Request(["x", "y"])).frame["y"].tolist()


@pytest.mark.parametrize("cells", ["400 800 1.200 1.600", "-812 -1.213 -1.618", "400 800 1,200", "500 1.000 250.000"])
def test_hundreds_among_three_decimals_may_be_thousands(cells, tmp_path):
    with pytest.raises(tf.InputError, match="decimal mark or a thousands separator"):
        with_semicolons(tmp_path, cells)


@pytest.mark.parametrize(
    "cells", ["1.200 1.600 400.000", "0 1.250 2", "99.875 100 100.125", "400 1.200 0.800", "1,200 1,600", "400 800"]
)
def test_three_decimals_are_ordinarily_decimals(cells, tmp_path):
    assert with_semicolons(tmp_path, cells) == [float(cell.replace(",", ".")) for cell in cells.split()]
