"""A bad row gets a status and loses no other's result; a row outside the calibrated range is flagged."""

import numpy as np
import pandas as pd
import pytest

import tightfit as tf

COLUMNS = ["value", "lower", "upper", "worst_lower", "worst_upper"]
X = np.linspace(1, 9, 30)
DATA = {"x": X, "y": (2 + 3 * np.log(X)).round(2)}
ROUNDED = tf.Rounded(step=0.01)


@pytest.fixture(scope="module", params=["formula", "curve"])
def fit(request):
    if request.param == "formula":
        return tf.fit("y ~ log(x)", DATA, noise=ROUNDED)
    return tf.curve_fit("a + b * log(x)", DATA, "y", noise=tf.Gaussian(), bounds={"a": (0, 5), "b": (0, 5)})


def test_bad_readings_leave_the_others_as_they_are(fit):
    found = fit.inverse([4.0, None, "OVLD", np.nan, 1e9, "6.5", np.inf, " ", 8.7])
    assert found["status"].tolist()[:6] == ["ok", "blank", "unreadable", "blank", "off the curve", "ok"]
    assert found["status"].tolist()[6:] == ["unreadable", "blank", "outside range"]
    np.testing.assert_allclose(found[COLUMNS].iloc[[0, 5, 8]], fit.inverse([4.0, 6.5, 8.7])[COLUMNS], rtol=1e-9)
    assert found[COLUMNS].iloc[[1, 2, 3, 4, 6, 7]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ([], []),
        (np.nan, ["blank"]),
        ([-np.inf, 1e300], ["off the curve"] * 2),
        (np.ma.array([4.0, 5.0], mask=[True, False]), ["blank", "ok"]),
        (pd.Series([pd.NA, 5.0], dtype="Float64"), ["blank", "ok"]),
        (pd.DataFrame({"y": [4, 5]}), ["ok", "ok"]),
    ],
)
def test_readings_in_any_form(fit, readings, expected):
    assert fit.inverse(readings)["status"].tolist() == expected


@pytest.mark.parametrize("readings", [None, "readings.csv", {"y": [4]}, [[4, 5], [6, 7]], [[4], [5, 6]], [4j]])
def test_what_is_no_column_of_readings_is_refused(fit, readings):
    with pytest.raises(tf.InputError, match="readings"):
        fit.inverse(readings)


def test_sizes_given_row_by_row_stay_with_their_readings():
    fit = tf.fit("y ~ log(x)", DATA, noise=tf.Bounded(bound=0.005))
    found = fit.inverse([np.nan, 5.0], noise=tf.Bounded(bound=[9.0, 0.3])).iloc[1]
    assert found["worst_upper"] == pytest.approx(np.exp(3.3 / 3), rel=2e-3)


def test_a_short_type_widens_the_limits_by_its_last_place():
    fit = tf.fit("y ~ x - 1", {"x": [1.0, 400.0], "y": [1.0, 400.0]}, noise=tf.Bounded(bound=1e-9))
    truth = np.random.default_rng(0).uniform(200, 400, 50)
    found = fit.inverse(truth.astype(np.float32))
    assert ((found["worst_lower"] <= truth) & (truth <= found["worst_upper"])).all()


def test_a_reading_at_the_end_of_the_models_domain():
    t = np.linspace(0, 1, 21)
    fit = tf.fit("y ~ sqrt(1 - t) - 1", {"t": t, "y": (2 * np.sqrt(1 - t)).round(2)}, noise=ROUNDED)
    found = fit.inverse(0.0).iloc[0]
    assert found["worst_lower"] <= 1 <= found["worst_upper"]


def test_every_question_flags_inputs_outside_the_range(fit):
    assert fit.calibrated_range == {"x": (1.0, 9.0)}
    for ask in (fit.predict, fit.band, fit.new_reading, fit.apply):
        assert ask({"x": [0.99, 1, 9, 9.01]})["status"].tolist() == ["outside range", "ok", "ok", "outside range"]


def test_apply_answers_what_it_can(fit):
    found = fit.apply(pd.DataFrame({"x": ["2", "", "ERR", "-1", "3"]}, index=list("abcde")))
    assert found["status"].to_dict() == {"a": "ok", "b": "blank", "c": "unreadable", "d": "undefined", "e": "ok"}
    np.testing.assert_allclose(found.loc[["a", "e"], COLUMNS], fit.predict({"x": [2, 3]})[COLUMNS], rtol=1e-9)
    assert fit.apply({"x": [None, -1]})[COLUMNS].isna().all(axis=None)


def test_apply_with_a_group_that_was_not_fitted():
    fit = tf.fit("y ~ log(x) + C(site)", DATA | {"site": ["a", "b"] * 15}, noise=ROUNDED)
    found = fit.apply({"x": [2, 2, 20, 2], "site": ["a", "z", "b", None]})
    assert found["status"].tolist() == ["ok", "undefined", "outside range", "blank"]


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_times_may_be_asked_as_text_or_in_another_zone(zone):
    when = pd.date_range("2026-03-01", periods=30, freq="h", tz=zone)
    fit = tf.fit("y ~ when", {"when": when, "y": X.round(2)}, noise=ROUNDED)
    texts = ["2026-03-01 12:00", "2026-03-05 00:00"]
    for ask in (fit.predict, fit.band, fit.new_reading, fit.apply):
        found = ask({"when": texts})
        assert found["status"].tolist() == ["ok", "outside range"]
        assert found["value"].tolist() == ask({"when": pd.to_datetime(texts)})["value"].tolist()
    assert fit.predict({"when": [3600, -1]})["status"].tolist() == ["ok", "outside range"]
