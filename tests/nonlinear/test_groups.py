"""A parameter for each group, against the same models written out, SciPy's least squares and a scan of the set."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import tightfit as tf

DECAY = "a[run] * exp(-k * t)"
START = {"a": 1, "k": 1}
BOUNDS = {"a": (0, 10), "k": (0, 5)}


def decays(groups, rows, size, seed=0, rates=0.7, errors="normal"):
    rng = np.random.default_rng(seed)
    run = np.repeat(np.arange(groups), rows)
    t = np.tile(np.linspace(0, 5, rows), groups)
    a = rng.uniform(1, 3, groups)
    noise = rng.normal(size=len(t)) if errors == "normal" else rng.choice([-1, 1, 0.3, -0.6], len(t))
    y = a[run] * np.exp(-np.broadcast_to(rates, groups)[run] * t) + size * noise
    return pd.DataFrame({"run": run + 1, "t": t, "y": y}), a


def scanned(data, bound):
    """The hull of the set: at each rate, every amplitude is confined to an interval."""
    rates = np.linspace(0.6, 0.8, 20_001)
    decay = np.exp(-rates[:, None] * data["t"].to_numpy())
    ends = [
        ((data["y"].to_numpy() + side * bound) / decay).reshape(len(rates), data["run"].nunique(), -1)
        for side in (-1, 1)
    ]
    low, high = np.c_[ends[0].max(axis=2), rates], np.c_[ends[1].min(axis=2), rates]
    fits = (low <= high).all(axis=1)
    return low[fits].min(axis=0), high[fits].max(axis=0)


def test_it_is_the_model_written_out():
    data, _ = decays(2, 12, 0.05)
    noise = tf.Gaussian() + tf.Shared(tf.Uniform(bound=0.02))
    grouped = tf.curve_fit(DECAY, data, "y", start=START, noise=noise)
    written = "(a1 * (run == 1) + a2 * (run == 2)) * exp(-k * t)"
    plain = tf.curve_fit(written, data, "y", start={"a1": 1, "a2": 1, "k": 1}, noise=noise)
    assert list(grouped.params.index) == ["a[1]", "a[2]", "k"]
    at = {"run": [2], "t": [1.5]}
    for ask in (lambda fit: fit.table(), lambda fit: fit.new_reading(at)):
        ours, theirs = (ask(fit)[["value", "lower", "upper"]].to_numpy() for fit in (grouped, plain))
        assert (np.abs(ours - theirs) < 0.05 * np.ptp(theirs, axis=1, keepdims=True)).all()
    ours, theirs = (fit.budget(at)["standard_uncertainty"].to_numpy() for fit in (grouped, plain))
    assert ours == pytest.approx(theirs, rel=0.05)


def test_an_inverse_is_within_a_group():
    data, a = decays(2, 12, 0.01, errors="at the bounds")
    fit = tf.curve_fit(DECAY, data, "y", bounds=BOUNDS, noise=tf.Bounded(bound=0.0101))
    (found,) = fit.inverse([a[1] * np.exp(-0.7)], solve_for="t", given={"run": 2}).itertuples()
    assert 0.95 < found.worst_lower < 1 < found.worst_upper < 1.05


def test_the_guarantee_is_the_hull_of_the_set():
    data, a = decays(24, 8, 0.049, errors="at the bounds")
    fit = tf.curve_fit(DECAY, data, "y", bounds=BOUNDS, noise=tf.Bounded(bound=0.05))
    low, high = scanned(data, 0.05)
    table = fit.table()
    assert (table["worst_lower"] <= low).all()
    assert (table["worst_upper"] >= high).all()
    assert (table["worst_upper"] - table["worst_lower"] < 1.1 * (high - low)).all()
    at = fit.predict({"run": [3, 24], "t": 0.0 + np.array([0, 2])})
    true = a[[2, 23]] * np.exp([0, -1.4])
    assert ((at["worst_lower"] <= true) & (true <= at["worst_upper"])).all()
    assert (at["worst_upper"] - at["worst_lower"] < 0.1).all()
    ratio = fit.quantity("`a[3]` / k").table().iloc[0]
    assert ratio["worst_lower"] < a[2] / 0.7 < ratio["worst_upper"] < ratio["worst_lower"] + 0.1
    with pytest.raises(tf.InconsistentDataError):
        tf.curve_fit(DECAY, data, "y", bounds=BOUNDS, noise=tf.Bounded(bound=0.03))


@pytest.mark.parametrize("seed", range(3))
def test_crossed_groups_with_an_outlier_and_a_constraint_keep_the_truth(seed):
    rng = np.random.default_rng(seed)
    run, probe, t = (axis.ravel() for axis in np.meshgrid([0, 1], [0, 1], np.linspace(0, 4, 7)))
    a, k = rng.uniform(1, 3, 2), rng.uniform(0.5, 1, 2)
    y = a[run] * np.exp(-k[probe] * t) + rng.choice([-0.02, 0.02], 28) + (np.arange(28) == 9)
    data = {"run": run, "probe": probe, "t": t, "y": y}
    options = {"bounds": BOUNDS, "constraints": ([[0, 1]], [k.max()]), "outliers": 1, "budget": 0.3}
    table = tf.curve_fit("a[run] * exp(-k[probe] * t)", data, "y", noise=tf.Bounded(bound=0.0201), **options).table()
    assert ((table["worst_lower"] <= np.r_[a, k]) & (np.r_[a, k] <= table["worst_upper"])).all()
    assert (table["worst_upper"] - table["worst_lower"] < 0.5).all()
    assert table["worst_upper"].iloc[2:].max() < k.max() + 1e-6


def test_draws_of_many_parameters_have_the_skew_of_the_exact_posterior():
    data, _ = decays(12, 8, 0.06, rates=np.linspace(0.6, 1.2, 12))
    fit = tf.curve_fit("a[run] * exp(-k[run] * t)", data, "y", start=START, noise=tf.Gaussian(sd=0.06))
    t, y = data.query("run == 12")[["t", "y"]].to_numpy().T
    (a, k), covariance = optimize.curve_fit(
        lambda t, a, k: a * np.exp(-k * t), t, y, sigma=0.06 + 0 * t, absolute_sigma=True
    )
    assert fit.params[["a[12]", "k[12]"]].tolist() == pytest.approx([a, k], rel=1e-5)

    # Under Jeffreys' prior the amplitude integrates out in closed form.
    sd = covariance[1, 1] ** 0.5
    rates = k + sd * np.linspace(-7, 9, 4001)
    decay = np.exp(-rates[:, None] * t)
    s0, s1, s2 = (decay**2 @ t**power for power in range(3))
    logs = (decay @ y) ** 2 / s0 / (2 * 0.06**2)
    weights = np.exp(logs - logs.max()) * (decay @ y) / s0 * np.sqrt((s0 * s2 - s1**2) / s0)
    exact = np.interp([0.01, 0.99], weights.cumsum() / weights.sum(), rates)
    drawn = np.quantile(np.asarray(fit.problem.sample(20_000))[:, -1], [0.01, 0.99])
    assert np.abs(drawn - exact).max() < 0.1 * sd
    assert np.abs(k + np.array([-2.326, 2.326]) * sd - exact).max() > 0.2 * sd


def test_each_group_is_searched_by_itself():
    rng = np.random.default_rng(0)
    run, x = np.repeat(np.arange(21), 40), np.tile(np.linspace(0, 10, 40), 21)
    places = rng.uniform(1, 9, 21)
    data = {"run": run, "x": x, "y": np.exp(-(((x - places[run]) / 0.5) ** 2)) + rng.normal(0, 0.01, len(x))}
    bounds = {"m": (0, 10), "w": (0.1, 3)}
    fit = tf.curve_fit("exp(-((x - m[run]) / w)**2)", data, "y", bounds=bounds, noise=tf.Gaussian())
    assert fit.params.tolist() == pytest.approx([*places, 0.5], abs=0.02)


def test_a_group_that_says_nothing_of_its_rate_is_named():
    data, _ = decays(21, 8, 0.01)
    data.loc[data["run"] == 5, "y"] = [2, 0.01, 0, 0.01, 0, -0.01, 0, 0]
    with pytest.raises(tf.ConvergenceError, match=r"k\[5\]"):
        tf.curve_fit("a[run] * exp(-k[run] * t)", data, "y", start=START, noise=tf.Gaussian())


def test_labels_from_a_file_are_in_order_and_match_numbers(tmp_path):
    data, _ = decays(3, 6, 0.001)
    data.assign(run=data["run"].map({1: "10", 2: "02", 3: "9"})).to_csv(tmp_path / "runs.csv", index=False)
    fit = tf.curve_fit(DECAY, tmp_path / "runs.csv", "y", start=START, noise=tf.Gaussian())
    assert list(fit.params.index) == ["a[02]", "a[9]", "a[10]", "k"]
    assert fit.predict({"run": [10.0, 2], "t": [0, 0]})["value"].tolist() == fit.params.iloc[[2, 0]].tolist()
    with pytest.raises(tf.InputError, match="'4' is not one of the groups of 'run'"):
        fit.predict({"run": [4], "t": [0]})


@pytest.mark.parametrize(
    ("model", "start", "message"),
    [
        ("a[run] * exp(-k * t) + a", START, r"both a\[run\] and a\."),
        ("a * exp(-k * t[run])", START, "t must be a parameter"),
        ("a[k] * exp(-k * t)", START, "k must be a column"),
        (DECAY, START | {"a[999]": 1}, "no row is in that group"),
        ("a[y] * exp(-k * t)", START, "401 parameters, past the limit of 300"),
    ],
)
def test_refusals(model, start, message):
    with pytest.raises(tf.InputError, match=message):
        tf.curve_fit(model, decays(4, 100, 0.1)[0], "y", start=start)
