"""Decisions and acceptance limits, against closed forms and by the rate of false acceptance."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tightfit as tf
from tightfit.reporting import page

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
@pytest.mark.parametrize("of", ["reading", "curve"])
def test_a_value_passes_just_when_it_is_within_its_acceptance_limits(kind, of):
    if kind == "formula":
        fit = tf.fit("y ~ x", LINE, noise=tf.Uniform(bound=0.1))
    else:
        fit = tf.curve_fit("a + b**2 * x", LINE, "y", noise=tf.Gaussian(), bounds={"a": (0, 3), "b": (0, 3)})
    at = {"x": [1.5]}
    limits = (fit.predict if of == "curve" else fit.new_reading)(at).iloc[0]
    seen = set()
    for upper in np.linspace(limits["value"], 2 * limits["upper"] - limits["value"], 9):
        found = fit.conformity(at, lower=3, upper=upper, of=of)
        accepted = found.acceptance.iloc[0]
        assert (found.decision == "pass") == (accepted["accept_lower"] <= limits["value"] <= accepted["accept_upper"])
        seen.add(found.decision)
    assert seen == {"pass", "inconclusive"}
    together = fit.conformity({"x": [0.0, 1.5]}, lower=[0, 3], upper=[2, upper], of=of).acceptance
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


BAR = np.arange(11.0)


def gauge(hysteresis, jitter=0.0):
    """Two rising and two falling series. The hysteresis is greatest in the middle of the range."""
    rng = np.random.default_rng(0)
    nominal = np.tile(BAR, 4)
    bar = nominal + rng.normal(0, jitter, 44)
    lag = hysteresis * np.repeat([-1, 1, -1, 1], 11) * np.sin(np.pi * nominal / 10)
    return pd.DataFrame({"bar": bar, "shown": (bar + lag + rng.normal(0, 0.003, 44)).round(3)})


@pytest.mark.parametrize("noise", [tf.Learned(), tf.Gaussian(), tf.Bounded(bound=0.08)], ids=repr)
def test_a_gauge_whose_hysteresis_breaks_the_tolerance_does_not_pass(noise):
    data = gauge(0.06, jitter=0.01)
    fit = tf.fit("shown ~ bar", data, noise=noise)
    tolerance = {"lower": BAR - 0.05, "upper": BAR + 0.05}
    found = fit.conformity({"bar": BAR}, **tolerance)
    broken = data.index[(data["shown"] - data["bar"]).abs() > 0.05]
    assert found.decision != "pass"
    assert found.seen_outside.index.tolist() == broken.tolist()
    assert f"{len(broken)} readings" in repr(found)
    assert len(json.loads(json.dumps(found.to_dict(), allow_nan=False))["seen_outside"]) == len(broken)
    assert fit.conformity({"bar": BAR}, lower=BAR - 0.8, upper=BAR + 0.8).decision == "pass"
    assert fit.conformity({"bar": BAR}, **tolerance, of="curve").seen_outside.empty


def test_the_chance_that_readings_conform_is_that_of_the_closed_form(normal):
    one = normal.conformity({"row": [1]}, upper=10.2)
    exact = stats.norm(10, np.hypot(0.05, 0.1)).cdf(10.2)
    assert exact - 0.01 < one.probability < exact < one.probability_at_most < exact + 0.01

    fit = tf.fit("y ~ x", LINE, noise=tf.Gaussian(sd=0.06))
    design = np.column_stack([np.ones(3), [0.1, 1.0, 1.9]])
    spread = design @ fit.covariance().to_numpy() @ design.T + 0.06**2 * np.eye(3)
    exact = stats.multivariate_normal(np.zeros(3), spread).cdf(np.full(3, 0.12))
    three = fit.conformity({"x": design[:, 1]}, upper=design @ fit.params + 0.12)
    assert exact - 0.015 < three.probability < exact < three.probability_at_most


def test_an_error_with_only_limits_counts_in_full(normal):
    found = normal.conformity({"row": [1]}, upper=10.3, noise=tf.Bounded(bound=0.25))
    assert found.probability == pytest.approx(MEAN.cdf(10.05), abs=0.01)
    assert found.acceptance["accept_upper"].item() == pytest.approx(10.05 - 1.645 * 0.05, abs=0.003)


def test_one_reading_that_was_seen_outside_rules_out_a_pass():
    data = gauge(0.0, jitter=0.01)
    data.loc[5, "shown"] += 0.1
    fit = tf.fit("shown ~ bar", data, noise=tf.Gaussian(), outliers=1)

    def judged(at):
        return fit.conformity({"bar": at}, lower=np.array(at) - 0.08, upper=np.array(at) + 0.08)

    for at in ([5], [0, 4, 10]):  # at its nominal point, and under a tolerance that is a straight line
        assert judged(at).probability > 0.99
        assert judged(at).decision == "inconclusive"
        assert judged(at).seen_outside.index.tolist() == [5]
    assert judged([0, 2, 4]).decision == "pass"


def test_a_reading_on_the_limit_is_not_outside():
    fit = tf.fit("y ~ x", {"x": [0.7, 1.7, 2.7], "y": [0.8, 1.7, 2.7]}, noise=tf.Gaussian(sd=0.1))
    assert fit.conformity({"x": [0.7]}, upper=0.7 + 0.1).seen_outside.empty


def test_a_run_is_judged_by_its_readings():
    run = pd.concat([gauge(0.01).assign(unit="good"), gauge(0.06).assign(unit="slack")])
    fits = tf.fit("I(shown - bar) ~ bar", run, by="unit", noise=tf.Gaussian())
    table = fits.conformity({"bar": BAR}, lower=-0.05, upper=0.05)
    assert (table["decision"] == "pass").tolist() == [True, False]
    assert table["seen_outside"].tolist() == [0, ((run["shown"] - run["bar"]).abs() > 0.05 + 1e-9).sum()]
    assert set(fits.conformity({"bar": BAR}, lower=-0.05, upper=0.05, of="curve")["decision"]) == {"pass"}


def test_wrong_options_are_named(normal):
    with pytest.raises(tf.InputError, match="of must be"):
        normal.conformity("Intercept", upper=1, of="mean")
    with pytest.raises(tf.InputError, match="noise describes readings"):
        normal.conformity("Intercept", upper=1, noise=tf.Gaussian(sd=1))


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(page, "_images", lambda draw: ["", ""])


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize(
    ("half_width", "reason"), [(1.5, "not every value is within"), (2.1, "their risks add up"), (4, None)]
)
def test_a_report_and_the_command_line_say_why_a_decision_is_inconclusive(half_width, reason, tmp_path, run):
    # Two independent parameters of 0 ± 1. Within ±2.1 each lies with a probability of 0.964, and both with 0.930.
    (tmp_path / "a.csv").write_text("x,y\n-1,0\n-1,0\n1,0\n1,0\n")
    fit = tf.fit("y ~ x", tmp_path / "a.csv", noise=tf.Gaussian(sd=2))
    fit.report(tmp_path / "a.html", conformity=fit.conformity(["Intercept", "x"], lower=-half_width, upper=half_width))
    tolerances = [f"--tolerance={name}={-half_width},{half_width}" for name in ("Intercept", "x")]
    _, printed, _ = run("fit", tmp_path / "a.csv", "y ~ x", "--noise", "gaussian:2", *tolerances)
    for text in ((tmp_path / "a.html").read_text("utf-8"), " ".join(printed.split())):
        assert reason in text if reason else "inconclusive because" not in text


@pytest.mark.usefixtures("no_figures")
def test_a_reading_outside_the_tolerance_is_given_as_the_reason(tmp_path):
    y = [0.28, *np.linspace(-0.17, 0.15, 23)]
    fit = tf.fit("y ~ x", {"x": [0, 1, 2] * 8, "y": y}, noise=tf.Gaussian(sd=0.1))
    found = fit.conformity({"x": [0]}, lower=-0.27, upper=0.27)
    fit.report(tmp_path / "a.html", conformity=found)
    assert "because a reading of the calibration was outside" in (tmp_path / "a.html").read_text("utf-8")
