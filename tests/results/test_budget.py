"""Uncertainty budgets, against the GUM's own example and the law of propagation worked by hand."""

import json
import re
from decimal import Decimal

import numpy as np
import pytest

import tightfit as tf
from tightfit.results.budget.table import PrintedResult

#: JCGM 100:2008, table H.6: a thermometer's readings and their corrections, in °C.
THERMOMETER = {
    "t": [21.521, 22.012, 22.512, 23.003, 23.507, 23.999, 24.513, 25.002, 25.503, 26.010, 26.511],
    "b": [-0.171, -0.169, -0.166, -0.159, -0.164, -0.165, -0.156, -0.157, -0.159, -0.161, -0.160],
}
X = np.linspace(0, 10, 40)
LINE = {"x": X, "y": np.round(1 + 2 * X + np.random.default_rng(1).normal(0, 0.003, 40), 2), "day": np.arange(40) // 8}
REFERENCE = tf.Shared(tf.Uniform(bound=0.05), name="offset") + tf.Shared(tf.Uniform(bound=4e-3), times="x", name="gain")


def sizes(budget):
    return budget["standard_uncertainty"]


def test_the_thermometer_of_the_gum():
    fit = tf.fit("b ~ I(t - 20)", THERMOMETER, noise=tf.Gaussian())
    assert sizes(fit.budget("Intercept"))["combined"] == pytest.approx(0.0029, abs=5e-5)
    assert sizes(fit.budget("I(t - 20)"))["combined"] == pytest.approx(0.00067, abs=5e-6)
    budget = fit.budget({"t": 30})
    assert budget.attrs["value"] == pytest.approx(-0.1494, abs=5e-5)
    assert sizes(budget)["combined"] == pytest.approx(0.0041, abs=5e-5)
    assert budget.loc["combined", "coverage_factor"] == pytest.approx(2.262, abs=1e-3)  # Student, 9 degrees
    assert sizes(fit.budget({"t": 30}, new_reading=True))["new reading: repeatability"] == pytest.approx(
        0.0035, abs=5e-5
    )


@pytest.mark.parametrize(
    "own",
    [tf.Learned(), tf.Gaussian(), tf.Rounded(step=0.03), tf.Rounded(step=0.01) + tf.Gaussian(sd=0.003)],
    ids=repr,
)
def test_a_reference_keeps_its_stated_uncertainty_and_the_rest_is_the_fit_without_it(own):
    fit = tf.fit("y ~ x", LINE, noise=own + REFERENCE)
    budget = fit.budget({"x": [5.0]})
    assert list(budget.index[-3:]) == ["offset", "gain", "combined"]
    assert sizes(budget)[["offset", "gain"]].tolist() == pytest.approx(np.array([0.05, 0.02]) / 3**0.5)
    assert budget["share"].iloc[:-1].sum() == pytest.approx(1)
    weights = np.array([1, 5])
    alone = tf.fit("y ~ x", LINE, noise=own).covariance().to_numpy()
    assert (sizes(budget).iloc[:-3] ** 2).sum() == pytest.approx(weights @ alone @ weights, rel=0.1)
    row = fit.predict({"x": [5.0]}).iloc[0]
    assert budget.loc["combined", "expanded_uncertainty"] == pytest.approx((row["upper"] - row["lower"]) / 2, rel=0.03)
    assert sizes(fit.budget("x"))["offset"] == 0


def test_groups_against_generalised_least_squares_by_hand():
    noise = tf.Gaussian(sd=0.004) + tf.Shared(tf.Gaussian(sd=0.003), by="day", name="day")
    fit = tf.fit("y ~ x", LINE, noise=noise)
    design = np.column_stack([np.ones(40), X])
    parts = [0.004**2 * np.eye(40), 0.003**2 * (LINE["day"][:, None] == LINE["day"])]
    precision = np.linalg.inv(sum(parts))
    weights = [1, 7] @ np.linalg.solve(design.T @ precision @ design, design.T @ precision)
    assert sizes(fit.budget({"x": 7})).iloc[:2].tolist() == pytest.approx(
        [(weights @ V @ weights) ** 0.5 for V in parts]
    )

    same_day = fit.budget({"x": 7, "day": 3}, shared=True).loc["combined"]
    drawn = fit.new_reading({"x": [7], "day": [3]}, shared=True).iloc[0]
    assert 2 * 1.96 * same_day["standard_uncertainty"] == pytest.approx(drawn["upper"] - drawn["lower"], rel=0.04)
    assert same_day["standard_uncertainty"] < 0.9 * sizes(fit.budget({"x": 7}, new_reading=True))["combined"]


def test_an_inverse_reading_is_in_the_unit_of_the_input_and_a_repeated_error_cancels():
    fit = tf.fit("y ~ x", LINE, noise=tf.Gaussian(sd=0.004) + REFERENCE)
    later = sizes(fit.budget(inverse=11.0, noise=tf.Gaussian(sd=0.02), mean_of=4))
    assert later["offset"] == pytest.approx(0.05 / 3**0.5 / 2, rel=1e-3)
    assert later["new reading: repeatability"] == pytest.approx(0.02 / 2 / 2, rel=1e-3)
    assert sizes(fit.budget(inverse=11.0, shared=True))["offset"] == 0
    assert not any("new reading" in name for name in fit.budget(inverse=11.0, exact=True).index)


def test_limits_alone_give_the_guaranteed_limit():
    noise = tf.Bounded(bound=0.1) + tf.Shared(tf.Bounded(bound=1), name="offset")
    budget = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [0, 2, 4]}, noise=noise).budget("Intercept")
    assert (sizes(budget).iloc[:2] * 3**0.5).tolist() == pytest.approx([0.1, 1])
    assert budget.loc["combined", "guaranteed_limit"] == pytest.approx(1.1, rel=0.02)
    assert "No probability is claimed" in repr(budget)


def test_a_curve_has_the_budget_of_the_same_formula():
    noise = tf.Gaussian(sd=0.004) + tf.Shared(tf.Gaussian(sd=0.002), name="offset")
    curve = tf.curve_fit("a + exp(b) * x", LINE, "y", bounds={"a": (0, 2), "b": (0, 2)}, noise=noise)
    line = tf.fit("y ~ x", LINE, noise=noise)
    assert sizes(curve.budget({"x": 9})).tolist() == pytest.approx(sizes(line.budget({"x": 9})).tolist(), rel=0.05)


def test_it_goes_into_the_report_and_into_json(tmp_path):
    fit = tf.fit("y ~ x", LINE, noise=tf.Gaussian(sd=0.004) + tf.Shared(tf.Uniform(bound=0.05), name="<b>ref</b>"))
    budget = fit.budget(inverse=11.0)
    fit.report(tmp_path / "page.html", budget=budget, units={"x": "K"})
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Uncertainty budget for x at y = 11" in page
    assert "<b>ref</b>" not in page
    assert json.loads(json.dumps(budget.record(), allow_nan=False))["guaranteed_limit"] is None
    assert len(budget.plot().patches) == len(budget) - 1
    with pytest.raises(tf.InputError, match="budget must be"):
        fit.report(tmp_path / "page.html", budget=fit.table())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "needs one of"),
        ({"quantity": "x", "inverse": 3}, "needs one of"),
        ({"quantity": {"x": [1, 2]}}, "one quantity"),
        ({"quantity": {"x": 2}, "inverse": 3}, "depend on: none"),
        ({"quantity": 5.0}, "Say what 5.0 is"),
        ({"quantity": "slope"}, "no parameter"),
        ({"quantity": "x", "mean_of": 3}, "needs its inputs"),
        ({"quantity": "x", "exact": True}, "inverse="),
        ({"inverse": 500}, "off the curve"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(tf.InputError, match=cause):
        tf.fit("y ~ x", LINE, noise=tf.Gaussian()).budget(**arguments)


@pytest.mark.parametrize("name", [None, "meter"])
def test_shared_errors_of_one_name_stay_apart(name, tmp_path):
    offset = tf.Shared(tf.Gaussian(sd=1), name=name)
    tf.fit("y ~ x", LINE, noise=tf.Gaussian() + offset + offset).save(tmp_path / "fit.json")
    both_cancel = tf.load(tmp_path / "fit.json").budget(inverse=3, shared=True).loc["combined"]
    without = tf.fit("y ~ x", LINE, noise=tf.Gaussian()).budget(inverse=3).loc["combined"]
    assert both_cancel["expanded_uncertainty"] == pytest.approx(without["expanded_uncertainty"], rel=0.05)


def test_a_reading_of_a_fit_whose_reference_alone_has_no_distribution():
    fit = tf.fit("y ~ x", LINE, noise=tf.Uniform(bound=1) + tf.Shared(tf.Bounded(bound=2), name="reference"))
    budget = fit.budget({"x": 2}, new_reading=True)
    assert budget.loc["new reading: reference", "standard_uncertainty"] == pytest.approx(2 / 3**0.5)


def test_an_inverse_reading_takes_its_columns():
    data = {**LINE, "u": np.full(40, 0.004)}
    fit = tf.fit("y ~ x", data, noise=tf.Gaussian(sd="u") + tf.Shared(tf.Gaussian(sd=0.2), by="day"))
    budget = fit.budget({"u": 0.3, "day": 1}, inverse=3, shared=True)
    assert budget.loc["new reading: repeatability", "standard_uncertainty"] == pytest.approx(0.3 / fit.params["x"])
    row = fit.apply({"y": [3], "u": [0.3], "day": [1]}, inverse="y", shared=True).iloc[0]
    expanded = budget.loc["combined", "expanded_uncertainty"]
    assert expanded == pytest.approx(max(row["upper"] - row["value"], row["value"] - row["lower"]))


def test_another_meters_datasheet_counts_in_full():
    fit = tf.fit("y ~ x", LINE, noise=tf.Gaussian())
    meter = tf.Learned(bound=tf.Datasheet("2 counts", step=0.5))
    curve = fit.predict({"x": [2]})
    reading = fit.new_reading({"x": [2]}, noise=meter, mean_of=9)
    assert (reading["upper"] - curve["upper"]).item() == pytest.approx(1, abs=0.01)
    assert fit.budget(inverse=3, noise=meter)["share"].iloc[1] > 0.9


def test_it_says_when_it_is_outside_the_calibrated_range():
    fit = tf.fit("y ~ x", LINE, noise=tf.Gaussian())
    assert "outside the calibrated" not in str(fit.budget({"x": 2}))
    assert "outside the calibrated" in str(fit.budget({"x": 100}))
    assert "outside the calibrated" in str(fit.budget(inverse=200, within=(0, 1000)))


@pytest.mark.parametrize("own", [tf.Gaussian(), tf.Gaussian(sd=0.005), tf.Uniform(bound=0.01)])
def test_a_large_reference_error_leaves_the_value_where_it_is(own):
    data = {"x": X, "y": 1 + 2 * X + np.random.default_rng(0).uniform(-0.01, 0.01, 40)}
    fit = tf.fit("y ~ x", data, noise=own + tf.Shared(tf.Uniform(low=-9, high=11)))
    assert fit.params["Intercept"] + 1 == pytest.approx(tf.fit("y ~ x", data, noise=own).params["Intercept"], abs=1e-4)


def test_the_columns_of_the_thermometer_of_the_gum():
    budget = tf.fit("b ~ I(t - 20)", THERMOMETER, noise=tf.Gaussian()).budget({"t": 30}, new_reading=True)
    assert budget["source_uncertainty"].iloc[:2].tolist() == pytest.approx([0.0035, 0.0035], abs=5e-5)
    assert budget["degrees_of_freedom"].tolist() == pytest.approx([9, 9, 9])
    t = np.array(THERMOMETER["t"])
    leverage = 1 / 11 + (30 - t.mean()) ** 2 / (11 * t.var())
    assert budget["sensitivity"].iloc[:2].tolist() == pytest.approx([leverage**0.5, 1])
    assert budget.loc["combined", "estimate"] == pytest.approx(-0.1494, abs=5e-5)


def test_each_source_has_a_plain_name_its_shape_and_its_own_size():
    noise = (
        tf.Rounded(step=0.01)
        + tf.Gaussian()
        + tf.Shared(tf.Gaussian(), by="day")
        + tf.Shared(tf.Uniform(low=0, high=0.06))
        + tf.Shared(tf.Gaussian(sd=4e-3), times="x")
    )
    budget = tf.fit("y ~ x", LINE, noise=noise).budget({"x": 5}).iloc[:-1]
    names = ["resolution", "repeatability", "systematic error of each day", "systematic error", "gain error"]
    assert budget.index.tolist() == names
    assert budget["distribution"].tolist() == ["rectangular", "normal", "normal", "rectangular", "normal"]
    assert budget["degrees_of_freedom"].tolist() == [np.inf, 34, 4, np.inf, np.inf]
    assert budget["estimate"].tolist() == pytest.approx([0, 0, 0, 0.03, 0])
    assert budget["source_uncertainty"].iloc[[0, 3, 4]].tolist() == pytest.approx(
        [0.01 / 12**0.5, 0.06 / 12**0.5, 4e-3]
    )
    assert budget.loc["gain error", "sensitivity"] == pytest.approx(5)
    assert (budget["sensitivity"] * budget["source_uncertainty"]).tolist() == pytest.approx(sizes(budget).tolist())


@pytest.mark.parametrize("smallest", [tf.Gaussian(sd=1e-6), tf.Uniform(bound=3**0.5 * 1e-6)], ids=repr)
def test_stated_sizes_are_printed_as_stated(smallest):
    noise = smallest + tf.Shared(tf.Gaussian(sd=25), name="a") + tf.Shared(tf.Gaussian(sd=0.05), name="b")
    budget = tf.fit("y ~ 1", {"y": [50.0]}, noise=noise).budget("Intercept")
    _, *rows = budget.summary().rows
    assert [row[6] for row in rows] == ["1.00e-6", "25.0", "0.0500", "25.0"]
    expanded, factor = re.search(r"uncertainty of (\S+) \(k = ([\d.]+)", budget.summary().sentences[0]).groups()
    assert round(float(factor) * 25.0) == float(expanded)


def test_a_printed_result_is_consistent_and_never_tighter():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        standard = 10 ** rng.uniform(-6, 3)
        value = standard * rng.normal(0, 100)
        expanded = standard * rng.uniform(1.6, 4)
        shown, half, factor, combined = map(Decimal, PrintedResult.of(value, expanded, standard))
        assert len(half.as_tuple().digits) == 2
        assert not shown or shown.as_tuple().exponent == half.as_tuple().exponent
        assert (factor * combined).quantize(half) == half
        assert abs(float(shown) - value) + expanded <= float(half) * (1 + 1e-7) < 1.16 * expanded


@pytest.mark.parametrize("where", ["input_noise", "noise"])
def test_the_reference_enters_an_inverse_once(where):
    t = np.linspace(0, 100, 200)
    data = {"t": t, "shown": t + np.random.default_rng(0).normal(0, 0.005, 200)}
    own = tf.Gaussian(sd=0.005)
    reference = tf.Shared(tf.Gaussian(sd=0.05), name="reference")
    stated = {"noise": own + reference} if where == "noise" else {"noise": own, "input_noise": {"t": reference}}
    fit = tf.fit("shown ~ t", data, **stated)
    once = np.hypot(0.05, 0.005)
    for shared in (False, True) if where == "noise" else (False,):
        assert sizes(fit.budget(inverse=60, shared=shared))["combined"] == pytest.approx(once, rel=0.002)
        for table in (fit.inverse([60], shared=shared), fit.apply({"shown": [60]}, inverse="shown", shared=shared)):
            assert 1.95 * once < (table["upper"] - table["lower"]).item() / 2 < 2.05 * once
    judged = fit.conformity({"t": [60]}, upper=61).table
    assert 1.95 * once < (judged["upper"] - judged["lower"]).item() / 2 < 2.05 * once


def test_another_shared_error_is_drawn_again_for_an_inverse():
    junction = tf.Shared(tf.Gaussian(sd=0.1), name="reference junction")
    fit = tf.fit("y ~ x", LINE, noise=tf.Gaussian(sd=0.004) + junction)
    assert sizes(fit.budget(inverse=11))["combined"] == pytest.approx(0.1 * 2**0.5 / 2, rel=0.01)


def test_an_inverse_budget_solves_for_the_input_that_is_named():
    load, T = np.tile([0.0, 5, 10], 3), np.repeat([10.0, 20, 30], 3)
    mV = 2 * load + 0.1 * T + 0.03 * np.array([1, -1, 0, -1, 0, 1, 0, 1, -1])
    fit = tf.fit("mV ~ load + T", {"load": load, "T": T, "mV": mV}, noise=tf.Gaussian(sd=0.03))
    budget = fit.budget({"T": 20}, inverse=12.0, solve_for="load")
    # At the centre of the design, the curve has the variance of the mean of nine readings.
    assert budget.loc["combined", "contribution"] == pytest.approx(0.03 * np.sqrt(1 + 1 / 9) / 2, rel=1e-3)
    with pytest.raises(tf.InputError, match="cannot be given too"):
        fit.budget({"T": 20}, inverse=12.0, solve_for="T")
    with pytest.raises(tf.InputError, match="Give it with inverse="):
        fit.budget("load", solve_for="load")
