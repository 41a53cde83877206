"""Inverse readings of real sensors: further inputs, deviations, dates, far values and the ends of curves."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import tightfit as tf
from tightfit.cli import main

COLUMNS = ["value", "lower", "upper", "worst_lower", "worst_upper"]
BOUND = 0.01
BOUNDED = tf.Bounded(bound=BOUND)
LOAD, T = (grid.ravel() for grid in np.meshgrid(np.linspace(0, 10, 6), [0.0, 20.0, 40.0]))
ERRORS = np.random.default_rng(0).uniform(-BOUND, BOUND, len(LOAD))


def cell(load, T):
    return 0.1 + 2 * load + 0.01 * T + 0.002 * load * T


@pytest.fixture(scope="module")
def compensated():
    return tf.fit("mV ~ load * T", {"load": LOAD, "T": T, "mV": cell(LOAD, T) + ERRORS}, noise=BOUNDED)


def test_further_inputs_against_linear_programmes(compensated):
    X = np.column_stack([LOAD**0, LOAD, T, LOAD * T])
    y = cell(LOAD, T) + ERRORS

    def gap(load, way, reading, T):
        goal = way * np.array([1, load, T, load * T])
        least = optimize.linprog(goal, np.vstack([X, -X]), np.r_[y, -y] + BOUND, bounds=(None, None)).fun
        return least - BOUND - way * reading

    readings, temperatures = [3.0, 15.0], [5.0, 33.0]
    found = compensated.inverse(readings, given={"T": temperatures})
    for row, *given in zip(found.itertuples(), readings, temperatures, strict=True):
        lower, upper = (optimize.brentq(gap, 0, 10, (way, *given), xtol=1e-10) for way in (-1, 1))
        assert lower - 1e-4 * (upper - lower) < row.worst_lower <= lower + 1e-9
        assert upper - 1e-9 <= row.worst_upper < upper + 1e-4 * (upper - lower)


def test_a_log_gives_the_further_inputs_and_a_bad_one_loses_only_its_row(compensated):
    log = {"shown": [9.0, 9.0, 9.0, 9.0, 9.0, 900.0], "T": ["21.5", "", "ERR", "55", "1e200", "20"]}
    found = compensated.apply(log, inverse="shown", solve_for="load")
    assert found["status"].tolist() == ["ok", "blank", "unreadable", "outside range", "undefined", "off the curve"]
    alone = compensated.inverse(9.0, solve_for="load", given={"T": 21.5})
    np.testing.assert_allclose(found[COLUMNS].iloc[:1], alone[COLUMNS], rtol=1e-9)
    assert compensated.inverse([], given={"T": 1}).shape == (0, 6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "solve_for"),
        ({"solve_for": "load"}, "depends on T"),
        ({"solve_for": "mV"}, "one of the numeric inputs"),
        ({"solve_for": "T", "given": {"T": 1, "load": 1}}, "cannot be given too"),
        ({"given": {"T": [1, 2, 3]}}, "one for each of 2 readings"),
        ({"given": {"T": 1, "humidity": 1}}, "no use for humidity"),
        ({"given": 21.5}, "must name each"),
    ],
)
def test_what_is_missing_is_named(compensated, options, cause):
    with pytest.raises(tf.InputError, match=cause):
        compensated.inverse([3.0, 4.0], **options)


def test_a_direction_and_a_production_run():
    way = np.tile(["up", "down"], 9)
    data = pd.DataFrame({"p": LOAD, "way": way, "shown": LOAD + 0.3 * (way == "down") + ERRORS})
    run = pd.concat([data.assign(unit="A"), data.assign(unit="B", shown=data["shown"] + 1)])
    fits = tf.fit("shown ~ p + way", run, by="unit", noise=BOUNDED)
    log = {"unit": list("BAAA"), "way": ["up", "down", "up", "sideways"], "shown": [5.0] * 4}
    found = fits.apply(log, inverse="shown", solve_for="p")
    assert found["status"].tolist() == ["ok", "ok", "ok", "undefined"]
    assert ((found["lower"][:3] < [4, 4.7, 5]) & (found["upper"][:3] > [4, 4.7, 5])).all()


def test_the_budget_of_a_compensated_reading():
    fit = tf.fit("mV ~ load * T", {"load": LOAD, "T": T, "mV": cell(LOAD, T) + ERRORS}, noise=tf.Gaussian(sd=BOUND))
    X, at = np.column_stack([LOAD**0, LOAD, T, LOAD * T]), np.array([1, 4, 30, 120])
    expected = BOUND * np.sqrt(1 + at @ np.linalg.solve(X.T @ X, at)) / 2.06
    budget = fit.budget({"T": 30}, inverse=cell(4, 30))
    assert budget["standard_uncertainty"]["combined"] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("left", "scale"),
    [("reading - reference", 1), ("reference - reading", 1), ("-(2 * (reading - reference) / 4)", 0.5)],
)
def test_a_deviation_is_inverted_as_the_reading_itself_is(left, scale):
    data = {"reference": LOAD, "reading": 0.13 + 1.002 * LOAD + ERRORS}
    plain = tf.fit("reading ~ reference", data, noise=BOUNDED).inverse([0.2, 7.0])
    fit = tf.fit(f"I({left}) ~ reference", data, noise=tf.Bounded(bound=BOUND * scale))
    found = fit.apply({"reading": [0.2, 7.0]}, inverse="reading")
    assert found["value"][0] == pytest.approx(0.07, abs=0.005)
    np.testing.assert_allclose(found[COLUMNS], plain[COLUMNS], atol=1e-4)
    np.testing.assert_allclose(fit.inverse([0.2, 7.0])[COLUMNS], found[COLUMNS], atol=1e-5)


def test_a_datasheet_on_a_deviation_is_for_the_reading():
    data = {"reference": 1 + LOAD, "reading": 1.1 + LOAD + ERRORS}
    noise = tf.Bounded(bound=tf.Datasheet("1 % of reading"))
    plain = tf.fit("reading ~ reference", data, noise=noise).inverse(8.0)
    found = tf.fit("I(reading - reference) ~ reference", data, noise=noise).inverse(8.0)
    np.testing.assert_allclose(found[COLUMNS], plain[COLUMNS], atol=1e-4)


def test_a_relative_error_and_a_logarithm_on_the_left():
    x = 1 + LOAD
    fit = tf.fit("I(y / x - 1) ~ x", {"x": x, "y": x * (1.1 + ERRORS)}, noise=BOUNDED)
    row = fit.inverse(5.5).iloc[0]
    assert 5.5 / 1.13 < row["worst_lower"] < 5.5 / 1.11 < 5.5 / 1.09 < row["worst_upper"] < 5.5 / 1.07

    fit = tf.fit("log(y) ~ x", {"x": x, "y": np.exp(0.3 * x + ERRORS)}, noise=BOUNDED)
    found = fit.apply({"y": [3.0, -1.0]}, inverse="y")
    np.testing.assert_allclose(found[COLUMNS][:1], fit.inverse(np.log(3))[COLUMNS], rtol=1e-5)
    assert found["status"].tolist() == ["ok", "undefined"]
    with pytest.raises(tf.InputError, match="cannot be solved for a reading"):
        tf.fit("log(y / x) ~ x", {"x": x, "y": x}, noise=BOUNDED).inverse(1.0)


def test_standard_additions_give_fiellers_limits():
    added, signal = np.arange(5.0), 0.5 * (np.arange(5.0) + 7) + ERRORS[:5]
    fit = tf.fit("signal ~ added", {"added": added, "signal": signal}, noise=tf.Gaussian())
    line = stats.linregress(added, signal)

    def gap(x):
        spread = line.stderr * np.sqrt(added.var() + (x - added.mean()) ** 2)
        return abs(line.intercept + line.slope * x) - stats.t.ppf(0.975, 3) * spread

    row = fit.inverse(0, exact=True).iloc[0]
    ends = [optimize.brentq(gap, row["value"], far) for far in (-20, 0)]
    assert [row["lower"], row["upper"]] == pytest.approx(ends, abs=1e-3 * (ends[1] - ends[0]))
    assert row["lower"] <= ends[0] < ends[1] <= row["upper"]
    with pytest.raises(tf.InputError, match="within="):
        fit.budget(inverse=-50)
    assert fit.inverse(-50, within=(-200, 0))["status"].item() == "outside range"


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_the_date_at_which_a_drift_reaches_its_tolerance(zone):
    dates = pd.date_range("2020-01-01", periods=5, freq="365D", tz=zone)
    error = 0.1 * np.arange(5) + ERRORS[:5]
    fit = tf.fit("error ~ date", {"date": dates, "error": error}, noise=BOUNDED)
    seconds = tf.fit("error ~ s", {"s": (dates - dates[0]).total_seconds(), "error": error}, noise=BOUNDED)
    found = fit.inverse([0.7, 99], exact=True)
    expected = seconds.inverse(0.7, exact=True)[COLUMNS].iloc[0].tolist()
    assert [(time - dates[0]).total_seconds() for time in found[COLUMNS].iloc[0]] == pytest.approx(expected, abs=1e-5)
    assert found["status"].tolist() == ["outside range", "off the curve"]
    assert found["value"].isna().tolist() == [False, True]
    far = fit.apply({"error": [None, 5.0]}, inverse="error", within=("2060-01-01", "2080-01-01"))
    assert 2067 < far["value"][1].year < 2072


def test_the_command_gives_a_date_in_every_form(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "drift.csv").write_text("date,e\n2022-03-01,0.01\n2023-03-01,0.02\n2024-03-01,0.03\n")
    command = "fit drift.csv e~date --noise gaussian:0.001 --inverse 0.055 --report drift.html --output table.csv"
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--json"])
    row = json.loads(capsys.readouterr().out)["inverse"][0]
    assert row["value"].startswith("2026-0")
    assert row["worst_lower"] is None
    assert all(row["value"][:10] in (tmp_path / name).read_text("utf-8") for name in ("drift.html", "table.csv"))


@pytest.mark.parametrize("noise", [BOUNDED, tf.Uniform(bound=BOUND), tf.Gaussian(sd=BOUND)])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_reading_just_beyond_a_blank_has_a_limit_on_one_side(noise, sign):
    fit = tf.fit("y ~ sqrt(x)", {"x": LOAD, "y": sign * (1 + np.sqrt(LOAD) + ERRORS)}, noise=noise)
    found = fit.inverse(fit.params["Intercept"] - sign * np.array([0.005, 0.1]))
    assert found["status"].tolist() == ["outside range", "off the curve"]
    row = found.iloc[0]
    assert row["lower"] == -np.inf
    assert 0 == row["value"] < row["upper"] < 1e-3
    band = fit.new_reading({"x": row["upper"] * np.array([0.95, 1.05])})["lower" if sign > 0 else "upper"]
    assert (sign * (band - row.name) > 0).tolist() == [False, True]


def test_guaranteed_limits_hold_the_truth_on_random_curves_up_to_their_ends():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        a, b, c = rng.uniform(0.5, 2, 3) * rng.choice([-1, 1])
        x, truth = np.linspace(0, 1, 15), np.r_[0, 1e-7, 1, rng.uniform(0, 1, 40)]
        y, readings = (a + b * np.sqrt(t) + c * t + rng.choice([-BOUND, BOUND], len(t)) * 0.999 for t in (x, truth))
        fit = tf.fit("y ~ sqrt(x) + x", {"x": x, "y": y}, noise=BOUNDED)
        found = fit.inverse(readings)
        assert ((found["worst_lower"] <= truth) & (truth <= found["worst_upper"])).all()
        exact = fit.inverse(readings, exact=True)
        assert not ((exact["worst_lower"] <= truth) & (truth <= exact["worst_upper"])).all()


def test_what_a_fit_keeps_changes_no_answer():
    def fresh():
        return tf.fit("y ~ x + I(x**2)", {"x": LOAD, "y": LOAD + ERRORS}, noise=tf.Uniform(bound=BOUND))

    questions = [{}, {"noise": tf.Uniform(bound=0.1)}, {"mean_of": 4}, {"exact": True}, {"within": (2, 8)}, {}]
    fit = fresh()
    for question in questions:
        np.testing.assert_allclose(fit.inverse(5, **question)[COLUMNS], fresh().inverse(5, **question)[COLUMNS], 1e-6)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).inverse(5)[COLUMNS], fit.inverse(5)[COLUMNS], 1e-6)
