"""`tf.fit`: thermocouple tables, formulas that would be misread, and errors as users state them."""

import json
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from references.sampling import covers
from references.tables import RANGES, thermocouple

import tightfit as tf

X = np.arange(30)
DATA = {"x": X, "z": X % 7, "y": 1 + 0.5 * X + 0.09 * np.sin(X * X)}
TENTH = tf.Bounded(bound=0.1)


@pytest.mark.parametrize("name", RANGES)
def test_a_thermocouple_table_gives_back_its_polynomial(name):
    table, formula, truth = thermocouple(name)
    fit = tf.fit(formula, table, noise=tf.Rounded(step=0.001))
    assert covers(fit.estimate, truth)
    assert covers(fit.estimate.worst_case, truth)
    printed = [line.split() for line in fit.summary().splitlines()[4 : 4 + len(truth)]]
    for values in ([row[1] for row in printed], fit.params):
        for t, emf in zip(table["t"].tolist(), table["emf"], strict=True):
            exact = sum(Fraction(value) * t**k for k, value in enumerate(values))
            assert abs(exact - Fraction(f"{emf:.3f}")) <= Fraction(1, 2000)
    limits = np.array([row[2:] for row in printed], float)
    assert ((limits - fit.table().to_numpy()[:, 1:]) * [-1, 1, -1, 1] >= 0).all()


def test_units_do_not_change_the_answer():
    volts = {"x": X * 1e3, "y": DATA["y"] * 1e-3}
    first, second = (tf.fit("y ~ x", d, noise=tf.Rounded(step=s)).table() for d, s in ((DATA, 0.2), (volts, 2e-4)))
    change = (first - second.mul([1e3, 1e6], axis=0)).abs().max(axis=1)
    assert (change < 0.02 * (first["upper"] - first["lower"])).all()


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x + x^2", "not powers"),
        ("y ~ x + x**2", "not powers"),
        ("y ~ x*x", "would mean just x"),
        ("y ~ poly(x, 2)", "raw=True"),
        ("y ~ x - z", "not there"),
        ("y ~ x / z", "not supported"),
        ("y + z ~ x", "left side"),
        ("y ~ w", "no column 'w'"),
        ("y ~ log(x)", "not a finite number in row 0"),
        ("y ~ poly(x, 600, raw=True)", "500"),
        ("y ~ I(x - x.mean())", "depend on the other rows"),
        ("x", "one ~"),
    ],
)
def test_formulas_that_would_be_misread_are_refused(formula, words):
    with pytest.raises(tf.InputError, match=words):
        tf.fit(formula, DATA, noise=TENTH)


def test_integer_columns_do_not_overflow():
    k = np.arange(100, 400, 10)
    fit = tf.fit("y ~ I(k**9) - 1", {"k": k, "y": (k / 100.0) ** 9}, noise=TENTH)
    assert covers(fit.estimate, [1e-18])


@pytest.mark.parametrize(
    ("cell", "words"), [(np.nan, "blank or NaN in row 3"), ("high", "not a finite number in row 3")]
)
def test_no_row_is_dropped_or_retyped(cell, words):
    frame = pd.DataFrame(DATA).astype({"x": object})
    frame.loc[3, "x"] = cell
    with pytest.raises(tf.InputError, match=words):
        tf.fit("y ~ x", frame, noise=TENTH)


def test_every_way_to_state_the_errors_and_the_data():
    size = 0.05 + 0.01 * np.abs(DATA["y"]) + 0.02
    data = DATA | {"u": size, "minus": -size}
    expected = tf.Problem(np.c_[X**0, X], DATA["y"], noise=tf.Bounded(bound=size)).worst_case()
    sheet = tf.Datasheet("±(1 % of reading + 0.5 % of range + 2 counts)", range=10, step=0.01)
    noises = [tf.Bounded(bound="u"), tf.Bounded(low="minus", high="u"), tf.Bounded(bound=sheet), tf.Bounded(bound=size)]
    for noise, frame in zip(noises, (dict, pd.DataFrame, pl.DataFrame, dict), strict=True):
        found = tf.fit("y ~ x", frame(data), noise=noise).estimate
        assert np.r_[found.lower, found.upper] == pytest.approx(np.r_[expected.lower, expected.upper], rel=1e-12)


def test_rounded_takes_each_step_from_the_printed_digits(tmp_path):
    (tmp_path / "a.csv").write_text("y\n1.2\n1.24\n12e-1\n1.240\n")
    found = tf.fit("y ~ 1", tmp_path / "a.csv", noise=tf.Rounded()).estimate.worst_case
    assert (found.lower[0], found.upper[0]) == pytest.approx((1.2395, 1.2405))
    with pytest.raises(tf.InputError, match="step="):
        tf.fit("y ~ 1", DATA, noise=tf.Rounded())


def test_where_groups_and_times():
    when = pd.Timestamp("2026-03-01") + pd.to_timedelta(X, "min")
    data = DATA | {"when": when, "unit": np.where(X % 2, "a", "b")}
    fit = tf.fit("y ~ when + unit", data, noise=TENTH, where="x < 20 and z != 3")
    assert len(fit.residuals) == 17
    assert covers(fit.estimate, [1, 0.5 / 60, 0])
    assert "counts seconds from 2026-03-01" in fit.summary()
    with pytest.raises(tf.InputError):
        fit.predict({"when": when[:1], "unit": ["c"]})


def test_results_pickle_and_make_strict_json():
    fit = tf.fit("y ~ x", DATA)
    assert pickle.loads(pickle.dumps(fit)).predict({"x": [3]}).equals(fit.predict({"x": [3]}))
    first = json.loads(json.dumps(fit.to_dict(), allow_nan=False))["parameters"][0]
    assert list(first) == ["name", "value", "lower", "upper", "worst_lower", "worst_upper"]
    assert first["worst_upper"] is None


def test_the_regressor_follows_scikit_learn():
    from sklearn.utils.estimator_checks import check_estimator

    check_estimator(tf.Regressor(), on_skip=None)
    limits = tf.Regressor(noise=TENTH).fit(X[:, None], DATA["y"]).predict_limits([[40]])
    assert limits["worst_lower"][0] < 21 < limits["worst_upper"][0] < 21.2
