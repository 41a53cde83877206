"""Decisions and acceptance limits, against closed forms and by the rate of false acceptance."""

import json

import numpy as np
import pytest
from scipy import stats

import tightfit as tf

READINGS = {"y": [9.9, 10.1, 10.0, 10.0]}
#: The mean of those readings has this distribution when their standard deviation is 0.1.
MEAN = stats.norm(10, 0.05)
X = np.linspace(0, 2, 12)
LINE = {"x": X, "y": 1 + 2 * X + np.random.default_rng(3).uniform(-0.1, 0.1, 12)}


@pytest.fixture(scope="module")
def normal():
    return tf.fit("y ~ 1", READINGS, noise=tf.Gaussian(sd=0.1))


@pytest.mark.parametrize(
    ("within", "decision"), [(0.951, "pass"), (0.949, "inconclusive"), (0.051, "inconclusive"), (0.049, "fail")]
)
def test_the_decision_turns_at_the_risk(normal, within, decision):
    found = normal.conformity("Intercept", upper=MEAN.ppf(within))
    assert found.decision == decision
    assert repr(found).startswith(decision.capitalize())
    assert "95 %" in found.rule
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["decision"] == decision


def test_one_sided_guard_band_is_the_normal_quantile(normal):
    limits = normal.conformity("Intercept", upper=11).acceptance.iloc[0]
    assert limits["accept_lower"] == -np.inf
    assert 0 <= (11 - 1.6448536 * 0.05) - limits["accept_upper"] < 1e-4


def test_a_narrow_tolerance_counts_both_tails(normal):
    limits = normal.conformity("Intercept", lower=9.9, upper=10.1).acceptance.iloc[0]
    for value in limits[["accept_lower", "accept_upper"]]:
        assert 0.95 <= np.diff(stats.norm(value, 0.05).cdf([9.9, 10.1]))[0] < 0.9501
    too_narrow = normal.conformity("Intercept", lower=9.91, upper=10.09)
    assert too_narrow.decision == "inconclusive"
    assert too_narrow.acceptance[["accept_lower", "accept_upper"]].isna().all(axis=None)


def test_without_a_distribution_only_the_guarantee_decides():
    fit = tf.fit("y ~ 1", READINGS, noise=tf.Bounded(bound=0.15))  # the level is from 9.95 to 10.05
    decisions = [fit.conformity("Intercept", upper=upper).decision for upper in (10.06, 10.04, 9.94)]
    assert decisions == ["pass", "inconclusive", "fail"]
    limits = fit.conformity("Intercept", lower=9, upper=11).acceptance.iloc[0]
    assert limits[["accept_lower", "accept_upper"]].tolist() == pytest.approx([9.05, 10.95])


@pytest.mark.parametrize("kind", ["formula", "curve"])
def test_a_value_passes_just_when_it_is_within_its_acceptance_limits(kind):
    if kind == "formula":
        fit = tf.fit("y ~ x", LINE, noise=tf.Uniform(bound=0.1))
    else:
        fit = tf.curve_fit("a + b**2 * x", LINE, "y", noise=tf.Gaussian(), bounds={"a": (0, 3), "b": (0, 3)})
    at = {"x": [1.5]}
    limits = fit.predict(at).iloc[0]
    seen = set()
    for upper in np.linspace(limits["value"], 2 * limits["upper"] - limits["value"], 9):
        found = fit.conformity(at, lower=3, upper=upper)
        accepted = found.acceptance.iloc[0]
        assert (found.decision == "pass") == (accepted["accept_lower"] <= limits["value"] <= accepted["accept_upper"])
        seen.add(found.decision)
    assert seen == {"pass", "inconclusive"}
    together = fit.conformity({"x": [0.0, 1.5]}, lower=[0, 3], upper=[2, upper]).acceptance
    assert together.iloc[1].tolist() == pytest.approx(accepted.tolist(), abs=1e-5)


def test_several_parameters_by_name():
    fit = tf.fit("y ~ x", LINE, noise=tf.Uniform(bound=0.1))
    assert fit.conformity(["x", "Intercept"], lower=[1.5, 0.5], upper=[2.5, 1.5]).decision == "pass"
    assert fit.conformity(["x", "Intercept"], lower=[1.5, 1.4], upper=[2.5, 1.5]).decision == "fail"
    with pytest.raises(tf.InputError, match="no parameter 'gain'"):
        fit.conformity(["x", "gain"], upper=1)


def test_units_just_out_of_tolerance_pass_no_more_often_than_the_risk():
    rng = np.random.default_rng(1)
    fits = [tf.fit("y ~ 1", {"y": 1 + rng.normal(0, 0.1, 4)}, noise=tf.Gaussian(), risk=0.2) for _ in range(150)]
    guarded = sum(fit.conformity("Intercept", upper=1 - 1e-9).decision == "pass" for fit in fits)
    unguarded = sum(fit.params.item() < 1 for fit in fits)
    assert guarded <= stats.binom(150, 0.2).ppf(0.99) < unguarded
