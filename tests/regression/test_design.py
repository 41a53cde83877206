"""X and y from a formula: what each term means, what is refused, and what is kept for later rows."""

import builtins
import pickle
import tracemalloc
from contextlib import suppress

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tightfit as tf
from tightfit._utils.fields import Fields
from tightfit.regression.design import Design
from tightfit.regression.grammar import Grammar
from tightfit.tables.source import Request, read

RNG = np.random.default_rng(0)
ROW = np.arange(48)
FRAME = pd.DataFrame(
    {
        "y": RNG.random(48),
        "x": RNG.uniform(1, 4, 48),
        "z": RNG.uniform(1, 4, 48),
        "k": ROW % 3,
        "g": np.where(ROW % 2, "on", "off"),
        "h": np.array(list("pqrs"))[ROW // 12],
        "load cell": RNG.random(48),
    }
)
TIGHT = tf.Bounded(bound=1e-6)


def built(formula, frame=FRAME):
    design = Design.of(Grammar.of(formula), frame)
    return design, design.regressors(frame).values


def guaranteed(formula, data, noise=TIGHT, **options):
    return tf.fit(formula, data, noise=noise, **options).table()[["worst_lower", "worst_upper"]]


def holds(limits, truth, width=1e-3):
    lower, upper = limits.to_numpy().T
    return ((lower <= truth) & (truth <= upper) & (upper - lower < width)).all()


LEARNING = [
    "center(x) + scale(z) + I(center(x)**2) + standardize(log(x))",
    "poly(x, 3, raw=False) + scale(z, ddof=0):g",
    "bs(x, df=5) + cr(z, df=4, constraints='center')",
    "bs(x, knots=[2, 3], degree=1, include_intercept=True) + cc(z, df=3):g",
    "C(k, Treatment(1)) + C(h, contr.sum) * C(g, levels=['on', 'off'])",
    "C(h, contr.helmert(scale=True)):x + C(k, contr.poly) + C(h, contr.diff)",
    "C(k, contr.custom({'ramp': [1, 2, 4]})) + C(x > 2) + C(h, contr.SAS)",
]


@pytest.mark.parametrize(
    "right", [*LEARNING, "`load cell` + np.log(x):Q('load cell') + {z + 1} + I((x > 2) & (z < 3))"]
)
def test_names_and_columns_are_formulaics(right):
    expected = formulaic.model_matrix(right, FRAME)
    design, X = built(f"y ~ {right}")
    assert design.names == tuple(expected.columns)
    assert pytest.approx(expected.to_numpy(float), rel=1e-12, abs=1e-13) == X


@settings(max_examples=60)
@given(
    st.lists(
        st.lists(st.sampled_from(["x", "z", "g", "h", "C(k)"]), min_size=1, max_size=4, unique=True),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from([":", "*"]),
    st.sampled_from(["", " - 1", " + 0"]),
)
def test_interactions_are_coded_as_formulaic_codes_them(terms, operator, intercept):
    right = " + ".join(operator.join(term) for term in terms) + intercept
    expected = formulaic.model_matrix(right, FRAME)
    design, X = built(f"y ~ {right}")
    assert design.names == tuple(expected.columns)
    assert np.allclose(X, expected.to_numpy(float), 1e-14)


@pytest.mark.parametrize("right", LEARNING)
def test_a_row_is_the_same_alone_and_after_saving(right):
    design, X = built(f"y ~ {right}")
    for copy in (Design.from_plain(Fields(design.to_plain(), "design")), pickle.loads(pickle.dumps(design))):
        assert copy.names == design.names
        assert copy.regressors(FRAME[7:8]).values == pytest.approx(X[7:8], rel=1e-13, abs=1e-15)


def test_a_fit_with_splines_and_groups_is_saved(tmp_path):
    fit = tf.fit("y ~ cr(x, df=3, constraints='center') + poly(z, 2, raw=False) + g", FRAME, noise=tf.Bounded(bound=1))
    fit.save(tmp_path / "fit.json")
    assert tf.load(tmp_path / "fit.json").predict(FRAME[:3]).equals(fit.predict(FRAME[:3]))


def test_nothing_is_run_as_python(monkeypatch):
    built("y ~ " + " + ".join(LEARNING))  # imports use exec, so they come first
    for name in ("eval", "exec"):
        monkeypatch.setattr(builtins, name, lambda *_: pytest.fail("text was run"))
    assert built("I(y - np.sin(z)) ~ " + " + ".join(LEARNING))[1].shape[0] == 48


X_ = FRAME["x"].to_numpy()


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("exp10(x)", 10**X_),
        ("I(x^2 + 1)", X_**2 + 1),
        ("I((x > 2) + (x > 3))", (X_ > 2) * 1 + (X_ > 3)),
        ("I(-(x > 2))", -1.0 * (X_ > 2)),
        ("I(2 < x <= 3)", (X_ > 2) & (X_ <= 3)),
        ("np.maximum(x - 2, 0)", np.maximum(X_ - 2, 0)),
        ("np.where(x > 2, sqrt(x - 2), 0)", np.sqrt(np.maximum(X_ - 2, 0))),
        ("I(x if g == 'on' else 0)", X_ * (ROW % 2)),
        ("I(h in ['p', 's'])", (ROW < 12) | (ROW >= 36)),
        ("I((k + 3000)**6)", (ROW % 3 + 3000.0) ** 6),
        ("I((k + 1)**-1)", 1 / (ROW % 3 + 1)),
        ("I((-1)**k + k // 2 + k % 2)", (-1.0) ** (ROW % 3) + (ROW % 3) // 2 + ROW % 3 % 2),
        ("np.sin(2 * np.pi * np.deg2rad(x))", np.sin(2 * np.pi * np.deg2rad(X_))),
    ],
)
def test_terms_mean_what_they_say(term, expected):
    assert built(f"y ~ {term} - 1")[1][:, 0] == pytest.approx(expected * 1.0, rel=1e-13)


def test_awkward_names_of_columns():
    data = {"U+": FRAME["x"], "U-": FRAME["z"] + 9, "I": FRAME["x"], "1": FRAME["x"], "lambda": FRAME["x"]}
    data |= {"µ": FRAME["x"], "2": 1 + 3 * FRAME["x"], "y": 2 * FRAME["x"] ** 2}
    X = built("y ~ center(`U+`) + center(`U-`) - 1", pd.DataFrame(data))[1]
    assert np.abs(X.mean(axis=0)).max() < 1e-14
    assert holds(guaranteed("`2` ~ `1`", data), [1, 3])
    assert holds(guaranteed("y ~ I + I(I**2)", data), [0, 0, 2])
    assert holds(guaranteed("y ~ I(lambda * µ)", data), [0, 2])


def test_the_column_that_names_units_can_be_a_number_too(tmp_path):
    pd.DataFrame({"k": 3000, "x": ROW, "y": ROW * 729.0}).to_csv(tmp_path / "run.csv", index=False)
    table = tf.fit("y ~ I(x * k**6) - 1", tmp_path / "run.csv", noise=TIGHT, by="k").table()
    assert table["value"].iloc[0] == pytest.approx(1e-18, rel=1e-6, abs=0)


def test_new_rows_find_their_groups(tmp_path):
    FRAME.assign(y=FRAME["k"] * 2.0).to_csv(tmp_path / "a.csv", index=False)
    fit = tf.fit("y ~ C(k, Treatment(2))", tmp_path / "a.csv", noise=TIGHT)
    assert fit.predict({"k": [1, 2]})["value"].tolist() == pytest.approx([2, 4], abs=1e-5)
    with pytest.raises(tf.InputError, match="'5' is not one of its groups"):
        fit.predict({"k": [5]})


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ I(x / x.max())", "depend on the other rows"),
        ("y ~ I(x - np.mean(x))", "depend on the other rows"),
        ("y ~ I(x - min(x))", "depend on the other rows"),
        ("y ~ I(x - x[0])", "depend on the other rows"),
        ("y ~ lag(x)", "depend on the other rows"),
        ("y ~ x.cumsum()", "depend on the other rows"),
        ("y - 1 ~ x", "left side"),
        ("2:y ~ x", "left side"),
        ("-y ~ x", "left side"),
        ("C(k) ~ x", "left side"),
        ("y ~ 2:x", "number 2"),
        ("y ~ x*0.5", "number 0.5"),
        ("y ~ x + 2", "number 2"),
        ("y ~ (x - 1):z", "number 1"),
        ("y ~ x:-z", "sign"),
        ("y ~ x + z - x:z", "not there"),
        ("y ~ C(sqrt(x - 2) > 1)", "not a finite number in rows"),
        ("y ~ C(floor(log(x - 2)))", "not a finite number in rows"),
        ("y ~ C(g, levels=['on'])", "'off' is not one of its groups"),
        ("y ~ I(x > 1 & x < 3)", "condition is needed"),
        ("y ~ I(g * 2)", "used as a number"),
        ("y ~ log(x, 2)", "arguments of log is 1"),
        ("y ~ I(x, z)", "Its form is"),
        ("y ~ bs(x, df=z)", "written out"),
        ("y ~ bs(x, df=1)", "cannot be made"),
        ("y ~ open('made', 'w')", "cannot use"),
        ("y ~ I(x / np.max(x, 0))", "is an axis"),
        ("y ~ x + C(x > 99, levels=[True])", "The right side is not a finite number"),
        ("y ~ x +", "cannot be read"),
        ("y ~ I(x", "never closed"),
    ],
)
def test_what_would_be_misread_is_refused(formula, words):
    with pytest.raises(tf.InputError, match=words):
        built(formula)


def test_a_reading_that_is_used_twice_is_transformed():
    with pytest.raises(tf.InputError, match="transforms it"):
        tf.fit("I(y + y) ~ x", FRAME, noise=tf.Rounded(step=0.1))


@pytest.mark.parametrize(
    "right",
    [
        "C(a):C(b)",
        "C(a) + C(b)",
        "C(t*2)",
        "poly(t, 10**6, raw=True)",
        "poly(t, 9**9**9, raw=False)",
        "poly(t, 400, raw=True):poly(a, 400, raw=True)",
        "bs(t, df=100000)",
        "bs(t, degree=100000)",
        "cr(t, df=100000)",
        "bs(t, df=400):bs(a, df=400)",
        "cr(t, df=300) + poly(a, 300, raw=False)",
        "*".join(f"x{k}" for k in range(22)),
        ":".join(f"C(t > -{k})" for k in range(1, 22)),
        "+".join(f"x{k}" for k in range(5000)),
        "I(" + "+".join(["t"] * 600) + ")",
        "(" * 5000 + "t" + ")" * 5000,
        "I(" + "-" * 9000 + "t)",
    ],
    ids=lambda right: right[:30],
)
def test_limits_come_before_anything_is_built(right):
    t = np.arange(100_000)
    frame = pd.DataFrame({"y": 0.0, "t": t, "a": t % 400, "b": t // 250})
    tracemalloc.start()
    with pytest.raises(tf.InputError, match=r"limit|500|finite"):
        built(f"y ~ {right}", frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_as_many_terms_as_there_can_be_parameters():
    frame = pd.DataFrame(np.eye(500)).add_prefix("x")
    assert (built("x0 ~ " + " + ".join(frame) + " - 1", frame)[1] == np.eye(500)).all()


PIECES = [
    *("x", "z", "k", "g", "y", "`load cell`", "w", "0", "1", "2", "0.5", "1e9", "'on'", "None", "True", "pi"),
    *("I(", "C(", "Q(", "poly(", "bs(", "cr(", "cc(", "center(", "scale(", "log(", "np.", "max(", "contr.", "sum"),
    *(
        "Treatment",
        "raw=True",
        "raw=False",
        "df=",
        "knots=",
        "levels=",
        "degree=",
        "(",
        ")",
        ")",
        ")",
        "[",
        "]",
        "{",
        "}",
    ),
    *(
        "+",
        "+",
        "-",
        "*",
        ":",
        "/",
        "**",
        "^",
        ",",
        ",",
        ">",
        "==",
        "&",
        "~",
        "|",
        "%",
        ".",
        "`",
        "'",
        " in ",
        " ",
        "\n",
    ),
]
OPTION = st.sampled_from(
    [
        "0",
        "1",
        "3",
        "-1",
        "2.5",
        "True",
        "None",
        "'center'",
        "'clip'",
        "[]",
        "[2, 3]",
        "[9, 9]",
        "[[1], [2]]",
        "['a']",
        "{}",
        "contr.sum",
        "contr.poly([1])",
        "Treatment([1])",
        "contr.helmert(3, 4, 5)",
        "contr.custom",
        "contr.mro",
        "{'a': 1}",
    ]
)
KEYWORD = st.sampled_from(
    [
        "",
        "",
        "df=",
        "knots=",
        "levels=",
        "degree=",
        "raw=",
        "constraints=",
        "extrapolation=",
        "lower_bound=",
        "ddof=",
        "include_intercept=",
        "center=",
    ]
)
CALLS = st.builds(
    "{}({}, {})".format,
    st.sampled_from(["C", "poly", "bs", "cr", "cc", "scale"]),
    st.sampled_from(["x", "k", "g", "1", "log(-x)"]),
    st.lists(st.builds("{}{}".format, KEYWORD, OPTION), max_size=3).map(", ".join),
)


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join) | CALLS | st.text(max_size=8))
def test_any_text_gives_a_design_or_a_clear_error(right):
    with suppress(tf.InputError):
        grammar = Grammar.of(f"y ~ {right}")
        frame = read(FRAME, Request([*grammar.outputs, *grammar.inputs])).frame
        design, X = built(grammar.text, frame)
        assert X.shape == (48, len(design.names))
        assert np.allclose(design.regressors(frame[40:]).values, X[40:], 1e-12, 1e-13)


def test_new_rows_of_groups_need_not_look_like_groups():
    run = {"lane": ["1A", "1B", "2A", "3A"] * 2, "y": [1.0, 2.0, 3.0, 4.0] * 2}
    fit = tf.fit("y ~ lane", run, noise=TIGHT)
    assert fit.predict({"lane": ["1A", "2A", "3A"]})["value"].tolist() == pytest.approx([1, 3, 4], abs=1e-3)
    fits = tf.fit("y ~ lane", run | {"unit": ["P"] * 4 + ["Q"] * 4}, noise=TIGHT, by="unit")
    new = {"lane": ["1A", "2A", "3A"]}
    assert fits.predict(new)["value"].tolist() == pytest.approx([1, 3, 4] * 2, abs=1e-3)
    assert fits.apply(new | {"unit": ["Q"] * 3})["value"].tolist() == pytest.approx([1, 3, 4], abs=1e-3)


def test_a_number_of_thousands_of_digits():
    fit = tf.fit(f"y ~ I(x * 0.5{'0' * 5000}1)", {"x": [0, 2, 4], "y": [0, 3, 6]}, noise=TIGHT)
    assert fit.params.iloc[1] == pytest.approx(3)
