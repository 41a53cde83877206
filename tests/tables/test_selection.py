"""`where`: which rows a condition chooses."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tightfit as tf
from tightfit.tables.selection import Selection
from tightfit.tables.source import Request, read

FRAME = pd.DataFrame(
    {
        "x": [0.1, 0.2, np.nan, 0.7],
        "narrow": np.float32([0.1, 0.2, 0.3, 0.7]),
        "k": [3, -1, 4, 0],
        "ns": 1_800_000_000_000_000_000 + np.arange(4),
        "site": ["é", "a`b", None, "x^2"],
        "grade": pd.Categorical(["low", "high", "mid", "low"], ["low", "mid", "high"], ordered=True),
        "when": pd.to_datetime(["2026-03-01 00:30", "2026-03-01 12:00", None, "2026-03-02 00:00"]).tz_localize("CET"),
        "took": pd.to_timedelta([1, 90, 300, 4000], "s"),
    },
    index=[2, 3, 4, 5],
)


def chosen(text):
    return np.flatnonzero(Selection(text).chosen(FRAME)).tolist()


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("narrow <= 0.2", [0, 1]),
        ("narrow > 0.2", [2, 3]),
        ("narrow in [0.1, 0.7]", [0, 3]),
        ("2 * narrow <= 0.4 and narrow == x", [0, 1]),
        ("floor(10 * narrow) == 7", [3]),
        ("x == x", [0, 1, 3]),
        ("x != 0.2", [0, 2, 3]),
        ("ns > 1800000000000000001", [2, 3]),
        ("ns - 1.8e18 == 1", [1]),
        ("site == 'e\u0301' or site == 'a`b' or site == 'x^2'", [0, 1, 3]),
        ("site != 'é'", [1, 2, 3]),
        ("grade >= 'mid'", [1, 2]),
        ("when < '2026-03-01 01:00'", [0]),
        ("when >= '2026-03-01T11:00Z'", [1, 3]),
        ("when + took > '2026-03-02 01:00'", [3]),
        ("'00:01:30' <= took < 3600", [1, 2]),
        ("line not in (2, 5) and k % 2 == 0", [2]),
        ("(k > 0) & ~(log10(x) < -0.9)", [2]),
        (" or ".join(f"k == {value}" for value in range(4, 600)), [2]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_conditions_choose_what_they_say(text, rows):
    assert chosen(text) == rows


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("k", "not true or false"),
        ("1 < 2", "not true or false"),
        ("k > 1 & k < 4", "condition is needed"),
        ("x > x.mean()", "other rows"),
        ("k = 3", "write =="),
        ("k > 0 AND k < 3", "in lower case"),
        ("k > 0 && k < 3", "with and, or and not"),
        ("k <> 3", "and !="),
        ("took > 5s", "takes no unit"),
        ("site == 'A AND B' and", r"syntax\.$"),
        ("when > 5", "Compare a timestamp"),
        ("when > 'now'", "not a time"),
        ("when > '01/02/2026'", "not a time"),
        ("k == 'A'", "cannot be compared"),
        ("site > 3", "used as a number"),
        ("+".join(["k"] * 900) + " > 0", "limit of 100 levels"),
        ("k > 0 or " * 2000 + "k > 0", "limit of 10,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_other_conditions_are_refused(text, words):
    with pytest.raises(tf.InputError, match=words):
        chosen(text)


SUMS = st.recursive(
    st.sampled_from(["x", "k", "2", "0.5", "-1"]),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner) | inner.map("abs({})".format),
    max_leaves=3,
)
CONDITIONS = st.recursive(
    st.builds("k + {} {} {}".format, SUMS, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), SUMS),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or", "and not"]), inner),
    max_leaves=3,
)


@settings(max_examples=150)
@given(CONDITIONS)
def test_conditions_agree_with_python_row_by_row(text):
    rows = FRAME[["x", "k"]].to_dict("records")
    assert chosen(text) == [k for k, row in enumerate(rows) if eval(text, row)]


OPERANDS = st.sampled_from(
    [*FRAME, "line", "0", "1e150", "'a'", "'7'", "'2026-13'", "'2026-03-01'", "'1h'", "[1, 'a']"]
)
SYMBOLS = st.sampled_from([*"+-*/%<>&|~(),.", "**", "//", "==", "!=", "in", "and", "not", "is", "< max(", "=="])


@settings(max_examples=500)
@given(st.lists(st.builds("{} {}".format, OPERANDS, SYMBOLS), max_size=3), OPERANDS | st.text(max_size=5))
def test_any_text_gives_rows_or_a_clear_error(start, end):
    with suppress(tf.InputError):
        selection = Selection(" ".join([*start, end]))
        if set(selection.columns) <= set(FRAME):
            assert selection.chosen(FRAME).shape == (4,)


@pytest.fixture
def rows_where(tmp_path):
    (tmp_path / "a.csv").write_text("day,site,y\n28.02.2025,North,1\n01.03.2025,North,2\n02.03.2025,South,3\n")
    return lambda condition: read(tmp_path / "a.csv", Request(["y"], where=condition))


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("day != '2025-03-01'", [1, 3]),
        ("day in ['2025-03-01 00:00']", [2]),
        ("day > '2025-02-28' and day != '2025-03-02'", [2]),
        ("day != '01.03.2025'", [1, 3]),
    ],
)
def test_dates_are_equal_however_the_file_writes_them(condition, kept, rows_where):
    assert rows_where(condition).frame["y"].tolist() == kept


@pytest.mark.parametrize("condition", ["site != 'north'", "site not in ['North ']", "site in ['South', 'NORTH']"])
def test_a_misspelt_label_is_refused(condition, rows_where):
    with pytest.raises(tf.InputError, match="spells it 'North'"):
        rows_where(condition)


def test_labels_and_lines_that_no_row_has_are_named(rows_where):
    assert rows_where("site != 'East' and line not in [2, 40]").notes[:-1] == [
        "The condition compares site with 'East', which no row has.",
        "The condition compares line with 40, which no row has.",
    ]
    assert len(rows_where("site != 'South' and line != 2").notes) == 1


@pytest.mark.parametrize(("condition", "count"), [("month >= '2025-02'", 14), ("lot == '2025-01-15-B'", 1)])
def test_labels_that_start_like_dates_stay_labels(condition, count):
    data = {"month": ["2025-01", "2025-02", "2025-03"] * 7, "lot": [f"2025-01-{day}-B" for day in range(10, 31)]}
    assert len(read(data | {"y": range(21)}, Request(["y"], where=condition)).frame) == count
