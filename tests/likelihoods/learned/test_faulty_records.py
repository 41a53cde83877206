"""The default on records that no noise model of ours describes, with least squares as the referee."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references.coverage import covers_sequentially
from scipy import optimize, signal

import tightfit as tf
from tightfit.likelihoods.learned.components import Components
from tightfit.likelihoods.learned.errors import as_mixture

SEEDS = st.integers(0, 9999)
#: What the model lacks, on inputs from 0 to 1.
MISFITS = {
    "a missing term": lambda x, rng: np.exp(rng.uniform(2, 6) * (x - 1)),
    "a ripple": lambda x, rng: np.sin(rng.uniform(6, 40) * x + rng.uniform(0, 7)),
    "plateaus": lambda x, rng: rng.standard_normal(7)[(6 * x).astype(int)],
    "a rounded input": lambda x, rng: 10 * (x - np.round(25 * x) / 25) + np.sin(8 * x + rng.uniform(0, 7)),
}


def text_of(fit):
    return " ".join(fit.summary().split())


def holds(table, values):
    return bool(((table["lower"] <= values) & (values <= table["upper"])).all())


def half_widths(table):
    return (table["upper"] - table["lower"]).to_numpy() / 2


def line(x, y):
    return np.polyfit(x, y, 1)[::-1]


def check_in_proportion(fit, data, squares, least_residuals):
    """The value fits as least squares does, the summary says how well, and no limit is far beyond the residuals."""
    predicted = fit.predict(data)
    residuals = data["y"] - predicted["value"].to_numpy()
    assert np.linalg.norm(residuals) < 1.3 * np.linalg.norm(least_residuals)
    assert holds(fit.table(), squares)
    assert half_widths(predicted).max() < 5 * np.abs(residuals).max()
    reported = float(re.search(r"deviation of about (\S+)\. ", text_of(fit))[1])
    assert reported == pytest.approx(np.linalg.norm(residuals) / np.sqrt(len(residuals) - len(squares)), rel=0.05)


@pytest.mark.parametrize("misfit", MISFITS)
@settings(max_examples=10)
@given(SEEDS, st.sampled_from([40, 200, 900]), st.integers(1, 3), st.sampled_from([1e-6, 1e-3]))
def test_a_polynomial_that_is_not_quite_right_stays_in_proportion(misfit, seed, rows, degree, noise):
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, rows)
    data = {"x": x, "y": 5 + 30 * x + MISFITS[misfit](x, rng) + noise * rng.standard_normal(rows)}
    fit = tf.fit("y ~ " + " + ".join(f"I(x**{power + 1})" for power in range(degree)), data)
    squares = np.polyfit(x, data["y"], degree)
    check_in_proportion(fit, data, squares[::-1], data["y"] - np.polyval(squares, x))


def decay(x, c, a, k):
    return c + a * np.exp(-k * x)


def fitted_decay(x, y):
    return tf.curve_fit("c + a * exp(-k * x)", {"x": x, "y": y}, "y", start={"c": 1, "a": 5, "k": 2})


@pytest.mark.parametrize("misfit", MISFITS)
def test_so_does_a_curve(misfit):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 150)
    y = decay(x, 3, 10, 4) + 0.05 * MISFITS[misfit](x, rng) + 1e-4 * rng.standard_normal(150)
    squares = optimize.curve_fit(decay, x, y, (3, 10, 4))[0]
    check_in_proportion(fitted_decay(x, y), {"x": x, "y": y}, squares, y - decay(x, *squares))


def test_a_rounded_input_beside_a_ripple_keeps_its_slope():
    x = np.linspace(20, 90, 900)
    slope = tf.fit("y ~ x", {"x": x.round(), "y": 5 + 0.04 * x + 0.05 * np.sin(x / 9)}).table().loc["x"]
    assert 0.035 < slope["lower"] < 0.04 < slope["upper"] < 0.045


def test_a_heater_with_two_lags_is_fitted_well_with_one_and_a_dead_time():
    t = np.arange(500.0)
    heat = 50 * signal.step(([1], np.polymul([130, 1], [15, 1])), T=t)[1]
    y = 0.32 * np.round((295 + heat + 0.1 * np.random.default_rng(0).standard_normal(500)) / 0.32)
    start = {"c": 300, "K": 30, "L": 5, "tau": 100}
    fit = tf.curve_fit("c + K * (1 - exp(-max(t - L, 0) / tau))", {"t": t, "y": y}, "y", start=start)

    def lag(t, c, K, L, tau):
        return c + K * (1 - np.exp(-np.maximum(t - L, 0) / tau))

    squares = optimize.curve_fit(lag, t, y, list(start.values()))[0]
    check_in_proportion(fit, {"t": t, "y": y}, squares, y - lag(t, *squares))
    assert half_widths(fit.table())[-1] < 30


@pytest.mark.parametrize(
    ("model", "start", "true"),
    [
        ("a / w * exp(-((x - m) / w)**2 / 2)", {"a": 1, "w": 1, "m": 5}, lambda x: 1 / np.cosh(1.2 * (x - 5.2)) ** 2),
        ("(a + b*x + c*x**2) / (1 + d*x**2)", dict.fromkeys("abcd", 0.1), lambda x: 9 * np.tanh(x / 6) ** 2),
        ("a + b*x + c*x**2", dict.fromkeys("abc", 0.1), lambda x: np.logaddexp(0, 4 * (x - 1.2))),
    ],
    ids=["a peak", "a ratio", "a knee near one end"],
)
def test_an_empirical_curve_through_precise_readings_stays_in_proportion(model, start, true):
    x = np.linspace(0, 10, 60)
    data = {"x": x, "y": true(x) + 1e-4 * np.random.default_rng(0).standard_normal(60)}
    fit, squares = (tf.curve_fit(model, data, "y", start=start, noise=noise) for noise in (tf.Learned(), tf.Gaussian()))
    check_in_proportion(fit, data, squares.params, data["y"] - squares.predict(data)["value"])


@settings(max_examples=15)
@given(SEEDS, st.sampled_from([40, 200]), st.sampled_from(["rising", "in pairs", "shuffled"]))
def test_channels_with_opposite_slopes_are_not_decided_by_one_of_them(seed, rows, order):
    rng, x, channel = np.random.default_rng(seed), np.linspace(0, 10, rows), np.arange(rows) % 2
    x = {"rising": x, "in pairs": np.repeat(x[::2], 2), "shuffled": rng.permutation(x)}[order]
    y = (2 - 4 * channel) * x + 0.1 * rng.standard_normal(rows)
    squares = np.linalg.lstsq(np.c_[x**0, x, channel], y, rcond=None)[0]
    assert holds(tf.fit("y ~ x + channel", {"x": x, "channel": channel, "y": y}).table(), squares)


@settings(max_examples=30)
@given(SEEDS, st.sampled_from([20, 100, 1500]), st.integers(1, 3), st.sampled_from("xy"), st.sampled_from([-50, 9999]))
def test_wild_rows_are_named_and_do_not_decide(seed, rows, count, column, marker):
    rng, x = np.random.default_rng(seed), np.linspace(1, 10, rows)
    data = {"x": x, "y": 20 + 2 * x + 0.1 * rng.standard_normal(rows)}
    wild = np.sort(rng.choice(rows, count, replace=False))
    without = line(np.delete(x, wild), np.delete(data["y"], wild))
    data[column][wild] = marker
    fit = tf.fit("y ~ x", data)
    assert holds(fit.table(), line(data["x"], data["y"]))
    assert fit.params.to_numpy() == pytest.approx(without, abs=0.2)
    assert re.findall(r"\d+", re.search(r"Far out[^.]*", text_of(fit))[0]) == [str(row) for row in wild]
    assert f"outliers={count}" in text_of(fit)


def test_markers_in_both_columns_of_a_slow_record_do_not_turn_its_slope():
    rng, x = np.random.default_rng(0), np.linspace(25, 120, 1500)
    y = 19 - 0.012 * x + 0.02 * np.sin(x / 11) + 0.003 * rng.standard_normal(1500)
    x[[0, 1000, 1499]], y[[0, 1000, 1499]] = (1, 2, 25), 0
    fit = tf.fit("y ~ x", {"x": x, "y": y})
    assert holds(fit.table(), line(x, y))
    assert holds(fit.table(), line(x[y > 0], y[y > 0]))
    assert half_widths(fit.table())[1] < 0.015
    assert "rows 0, 1000 and 1499" in text_of(fit)


@pytest.mark.parametrize(
    ("column", "wild", "marker"), [("y", [0, 30, 59], 0), ("y", [0], 999), ("y", [20], 7.5), ("x", [3], 100)]
)
def test_wild_rows_do_not_decide_a_curve(column, wild, marker):
    x = np.linspace(0, 1, 60)
    data = {"x": x, "y": decay(x, 3, 10, 4) + 0.05 * np.random.default_rng(1).standard_normal(60)}
    without = optimize.curve_fit(decay, np.delete(x, wild), np.delete(data["y"], wild), (3, 10, 4))[0]
    data[column][wild] = marker
    with_all = optimize.curve_fit(decay, data["x"], data["y"], (3, 10, 4))[0]
    fit = fitted_decay(**data)
    assert fit.params.to_numpy() == pytest.approx(without, rel=0.01)
    assert holds(fit.table(), with_all)
    band, pulled = fit.predict({"x": [0.1, 0.5]}), decay(np.array([0.1, 0.5]), *with_all)
    assert pulled.clip(*band[["lower", "upper"]].to_numpy().T) == pytest.approx(pulled, rel=1e-4)
    assert f"outliers={len(wild)}" in text_of(fit)


def check_wild_rows(data, wild):
    fit = tf.fit("y ~ x", data)
    assert fit.params.to_numpy() == pytest.approx(line(*(np.delete(data[name], wild) for name in "xy")), abs=0.1)
    assert holds(fit.table(), line(data["x"], data["y"]))
    assert f"outliers={len(wild)} " in text_of(fit)


@pytest.mark.parametrize("spikes", [(9999, 20), (9999, 50), (9999, 100), (9999, 40, 600)], ids=str)
def test_wild_inputs_of_different_sizes_do_not_hide_each_other(spikes):
    x = np.linspace(0, 10, 60)
    y = 1 + 2 * x + np.random.default_rng(0).normal(0, 0.1, 60)
    wild = [7, 30, 33][: len(spikes)]
    x[wild] = spikes
    check_wild_rows({"x": x, "y": y}, wild)


@pytest.mark.parametrize("column", "xy")
@pytest.mark.parametrize(("rows", "count"), [(8, 2), (1000, 21), (1000, 200)])
def test_a_share_of_the_rows_may_be_wild(rows, count, column):
    rng, x = np.random.default_rng(0), np.linspace(0, 10, rows)
    data = {"x": x, "y": 1 + 2 * x + rng.normal(0, 0.1, rows)}
    wild = rng.choice(rows, count, replace=False)
    data[column][wild] = 9999
    check_wild_rows(data, wild)


@pytest.mark.parametrize("marker", [-999, -600, -9])
def test_a_wild_input_that_a_curve_bends_to_is_found(marker):
    x = np.linspace(0, 5, 50)
    y = decay(x, 0.5, 2, 0.7) + np.random.default_rng(0).normal(0, 0.02, 50)
    x[10] = marker
    fit = tf.curve_fit("c + a * exp(-k * x)", {"x": x, "y": y}, "y", start={"c": 0, "a": 1, "k": 1})
    assert fit.params.to_numpy() == pytest.approx([0.5, 2, 0.7], abs=0.05)
    assert holds(fit.table(), [0.5, 2, 0.7])
    assert "other rows: row 10." in text_of(fit)


def test_a_far_standard_of_a_curve_is_not_wild():
    x = np.array([1, 2, 3, 5, 7, 10, 15, 20, 30, 300.0])
    y = 2 * x**0.8 * (1 + 0.02 * np.random.default_rng(0).standard_normal(10))
    assert "Far out" not in text_of(tf.curve_fit("a * x**b", {"x": x, "y": y}, "y", start={"a": 1, "b": 1}))


def test_a_narrow_peak_and_a_flicker_are_not_wild():
    x = np.arange(40.0)
    y = 50 * np.exp(-((x - 20.5) ** 2)) + 0.05 * np.random.default_rng(0).standard_normal(40)
    peak = tf.curve_fit("a * exp(-(x - m)**2)", {"x": x, "y": y}, "y", start={"a": 40, "m": 20})
    assert "Far out" not in text_of(peak)
    assert "Far out" not in text_of(tf.fit("y ~ 1", {"y": [7.3] * 49 + [7.4]}))


def test_further_readings_may_be_wild_as_often_as_the_fitted_ones():
    y = np.random.default_rng(0).standard_normal(100) + 50 * (np.arange(100) % 11 == 5)
    fit = tf.fit("y ~ x", {"x": np.arange(100.0), "y": y})
    assert "outliers=9" in text_of(fit)
    assert fit.new_reading({"x": [50]})["upper"].item() > 50


@pytest.mark.parametrize(
    "standards", [[1, 2, 5, 10, 50, 100, 500, 1000], np.geomspace(1, 1000, 6), [1, 2, 5, 10, 20, 50, 100]], ids=str
)
def test_few_standards_over_decades_are_covered_at_both_ends(standards):
    x = np.array(standards, float)
    ends = np.array([1.2, 0.8 * x[-1]])

    def misses(seed):
        shown = 2 * np.r_[x, ends] * (1 + 0.03 * np.random.default_rng(seed).standard_normal(len(x) + 2))
        found = tf.fit("y ~ x", {"x": x, "y": shown[:-2]}).inverse(shown[-2:])
        return not holds(found, ends)

    assert covers_sequentially(misses, 0.1, 0.25)


def test_standards_whose_errors_happen_to_line_up_are_still_taken_to_be_proportional():
    x = np.array([1, 3, 6, 12, 40, 120, 400, 1000])
    y = 5 * x * (1 + np.array([-0.05, 0.04, 0.03, -0.04, 0.02, -0.027, -0.025, -0.029]))
    assert holds(tf.fit("y ~ x", {"x": x, "y": y.round(1)}).inverse([4000]), 800)


def test_one_standard_in_each_decade_is_fitted():
    x = np.array([1, 10, 100, 1e3, 1e4])
    y = 1 + 2 * x + 0.02 * x * np.random.default_rng(8).normal(size=5)
    fit = tf.fit("y ~ x", {"x": x, "y": y})
    assert holds(fit.table(), [1, 2])
    assert half_widths(fit.inverse([3.4]))[0] < 20  # about 70 if the lowest three count as one set-point


def test_a_covariance_too_thin_for_doubles_still_has_a_root():
    thin = Components.single(0.0, np.zeros(2), 1e9 * np.ones((2, 2)) - 1e-7 * np.eye(2))
    root = as_mixture(thin, 3).roots[0]
    assert root @ root.T == pytest.approx(thin.covariances[0], rel=1e-12)


def at_baths(rng, baths, reading_of):
    """A line at steady set-points, whose input is measured less finely than the readings."""
    true = np.repeat(np.linspace(10, 90, baths) + rng.uniform(-0.1, 0.1, baths), 15)
    y = 0.2 + 1.01 * true + rng.uniform(-0.01, 0.01, len(true))
    return {"x": reading_of(true, rng), "y": y, "bath": np.repeat(np.arange(baths), 15)}


def scattered(true, rng):
    return true + rng.normal(0, 0.03, len(true))


def rounded(true, rng):
    return true.round(1)


@pytest.mark.parametrize("baths", [4, 8])
@pytest.mark.parametrize(
    ("reading_of", "options"),
    [
        (scattered, {}),
        (scattered, {"noise": tf.Learned() + tf.Gaussian(sd=0.003)}),
        (scattered, {"noise": tf.Gaussian() + tf.Shared(tf.Gaussian(), by="bath")}),
        (rounded, {"input_noise": {"x": tf.Gaussian(sd=0.03)}}),
    ],
)
def test_the_error_of_an_input_within_a_set_point_does_not_decide_the_slope(baths, reading_of, options):
    table = tf.fit("y ~ x", at_baths(np.random.default_rng(baths), baths, reading_of), **options).table()
    assert holds(table, [0.2, 1.01])
    assert half_widths(table)[1] < 0.005


def test_set_points_with_a_measured_input_are_covered():
    def misses(seed):
        return not holds(tf.fit("y ~ x", at_baths(np.random.default_rng(seed), 5, scattered)).table(), [0.2, 1.01])

    assert covers_sequentially(misses)


def test_readings_with_all_the_digits_of_a_double_lie_on_no_grid(tmp_path):
    x = np.linspace(0, 1, 12)
    y = 1 + x + np.random.default_rng(0).normal(0, 0.3, 12)
    np.savetxt(tmp_path / "run.csv", np.c_[x, y], delimiter=",", header="x,y", comments="")
    tf.fit("y ~ x", tmp_path / "run.csv").save(tmp_path / "fit.json")
    fit = tf.load(tmp_path / "fit.json")
    assert "step" not in fit.summary()
    assert half_widths(fit.table()) == pytest.approx(half_widths(tf.fit("y ~ x", {"x": x, "y": y}).table()))
