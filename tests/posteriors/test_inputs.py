"""Errors in the inputs, against published answers, GTC, exact sets and simulation."""

from pathlib import Path

import numpy as np
import pytest
from references.coverage import covers_sequentially
from references.inputs import fitting, gridded_limits, line_limits
from references.sampling import covers
from scipy import optimize, stats

import tightfit as tf
from benchmarks.studies.inputs import KINDS, MODELS, fitted

#: Pearson's points (1901) with York's weights (1966).
PEARSON = {
    "x": [0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4],
    "y": [5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5],
    "ux": np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5,
    "uy": np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5,
}
#: The straight line of ISO/TS 28037:2010, clause 7.
ISO = {
    "x": [1.2, 1.9, 2.9, 4.0, 4.7, 5.9],
    "y": [3.4, 4.4, 7.2, 8.5, 10.8, 13.5],
    "ux": [0.2] * 6,
    "uy": [0.2, 0.2, 0.2, 0.4, 0.4, 0.4],
}
BY_COLUMNS = {"noise": tf.Gaussian(sd="uy"), "input_noise": {"x": tf.Gaussian(sd="ux")}}


def bars(dx, dy, kind=tf.Bounded):
    return {"noise": kind(bound=dy), "input_noise": {"x": kind(bound=dx)}}


def record(model, true_x, dx, dy, seed):
    rng = np.random.default_rng(seed)
    return {
        "x": true_x + dx * rng.uniform(-1, 1, len(true_x)),
        "y": model(true_x) + dy * rng.uniform(-1, 1, len(true_x)),
    }


def guaranteed(fit):
    return fit.table()[["worst_lower", "worst_upper"]].to_numpy().T


def assert_holds_within(limits, reference, share):
    slack = np.array([reference[0] - limits[0], limits[1] - reference[1]]) / (reference[1] - reference[0])
    assert slack.min() > -1e-7
    assert slack.sum(axis=0).max() < share


def test_pearsons_points():
    fit = tf.fit("y ~ x", PEARSON, **BY_COLUMNS)
    assert fit.params.tolist() == pytest.approx([5.4799, -0.48053], rel=2e-5)
    excess = np.diag(fit.covariance()) ** 0.5 / [0.29497, 0.057985]
    assert 1 <= excess.min() <= excess.max() < 1.01
    assert "χ² = 11.9" in fit.summary()
    assert list(fit.budget("x").index) == ["repeatability", "input x: repeatability", "combined"]


def test_the_line_of_iso_28037_and_gtc():
    fit = tf.fit("y ~ x", ISO, **BY_COLUMNS)
    assert fit.params.tolist() == pytest.approx([0.5788, 2.1597], abs=1e-4)
    gtc = pytest.importorskip("GTC").type_a.line_fit_wtls(ISO["x"], ISO["y"], ISO["ux"], ISO["uy"]).a_b
    assert fit.params.tolist() == pytest.approx([number.x for number in gtc], rel=1e-4)
    assert np.diag(fit.covariance()) ** 0.5 == pytest.approx([number.u for number in gtc], rel=0.015)


def test_a_curve_gives_the_same_line():
    fit = tf.curve_fit("a + b * x", PEARSON, "y", start={"a": 5, "b": -1}, **BY_COLUMNS)
    assert fit.params.tolist() == pytest.approx([5.4799, -0.48053], rel=1e-4)
    assert np.diag(fit.covariance()) ** 0.5 == pytest.approx([0.297, 0.0585], rel=0.03)


@pytest.mark.parametrize(("slope", "dx"), [(2, 0.25), (-0.7, 0.05), (0, 1), (0.02, 2), (1, 3.5)])
def test_a_line_is_exact_whichever_way_it_may_slope(slope, dx):
    data = record(lambda x: 1 + slope * x, np.linspace(0, 10, 25), dx, 0.5, seed=1)
    assert_holds_within(guaranteed(tf.fit("y ~ x", data, **bars(dx, 0.5))), line_limits(*data.values(), dx, 0.5), 1e-6)


@pytest.mark.parametrize(
    ("formula", "model", "start", "share"),
    [
        ("y ~ log(x)", lambda x, a, b: a + b * np.log(x), 1, 0.01),
        (
            "y ~ I(x**2)",
            lambda x, a, b: a + b * x**2,
            -3,
            0.3,
        ),  # it turns, and the row at its lowest point sets a limit
        ("y ~ I(x > 2)", lambda x, a, b: a + b * (x > 2), 0, 1.0),  # it jumps
        ("a * exp(-x / b)", lambda x, a, b: a * np.exp(-x / b), 0, 0.015),
        ("a * x / (b + x)", lambda x, a, b: a * x / (b + x), 0.5, 0.015),
        ("a * sin(b * x)", lambda x, a, b: a * np.sin(b * x), 0, 0.1),
    ],
)
def test_curves_against_a_grid(formula, model, start, share):
    """The grid itself falls short by up to 0.5 %."""
    data = record(lambda x: model(x, 3, 1.5), start + np.linspace(0, 5, 21), 0.1, 0.1, seed=2)
    if "~" in formula:
        fit = tf.fit(formula, data, **bars(0.1, 0.1))
    else:
        fit = tf.curve_fit(formula, data, "y", bounds={"a": (-10, 10), "b": (0.2, 5)}, **bars(0.1, 0.1))
    assert_holds_within(guaranteed(fit), gridded_limits(model, *guaranteed(fit), *data.values(), 0.1, 0.1), share)
    assert len(fitting(model, fit.params.to_numpy()[None], *data.values(), 0.1, 0.1))


@pytest.mark.parametrize("seed", range(6))
def test_the_truth_is_in_the_set_with_errors_at_their_limits(seed):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-2, 2, (2, 30))
    group = rng.integers(2, size=30)
    truth = rng.normal(size=5)
    y = truth @ [np.ones(30), group, x, x**2, x * z] + 0.05 * rng.choice([-1, 1], 30) + 0.2
    data = {"x": x + 0.03 * rng.choice([-1, 1], 30), "z": z + rng.choice([0, 0.04], 30), "g": group, "y": y}
    inputs = {"x": tf.Bounded(bound=0.03), "z": tf.Bounded(low=0, high=0.04)}
    noise = tf.Bounded(bound=0.05) + tf.Shared(tf.Bounded(bound=0.2))
    fit = tf.fit("y ~ C(g) + x + I(x**2) + x:z", data, noise=noise, input_noise=inputs)
    lower, upper = guaranteed(fit)
    assert ((lower <= truth) & (truth <= upper)).all()
    assert (upper - lower).max() < 1


def test_steinhart_hart_with_a_rounded_resistance_and_temperature(tmp_path):
    truth = np.array([1.1e-3, 2.4e-4, 9e-8])
    kelvins = np.linspace(270, 370, 23)
    logs = [optimize.brentq(lambda log, T=T: truth @ [1, log, log**3] - 1 / T, 0, 20) for T in kelvins]
    path = Path(tmp_path / "ntc.csv")
    path.write_text("T,R\n" + "\n".join(f"{T:.2f},{np.exp(log):.0f}" for T, log in zip(kelvins, logs, strict=True)))
    inputs = {"R": tf.Rounded(), "T": tf.Rounded()}
    fit = tf.fit("I(1/T) ~ log(R) + I(log(R)**3)", path, noise=tf.Uniform(bound=0), input_noise=inputs)
    lower, upper = guaranteed(fit)
    assert ((lower <= truth) & (truth <= upper)).all()
    assert ((upper - lower) / truth).max() < 0.05
    fit.save(tmp_path / "ntc.json")
    assert tf.load(tmp_path / "ntc.json").predict({"R": [5000]}).equals(fit.predict({"R": [5000]}))
    with pytest.raises(tf.InputError, match="errors in T are not carried over"):
        fit.new_reading({"R": [5000]})


@pytest.mark.parametrize("noise", [tf.Gaussian(sd=0.1), tf.Learned()], ids=repr)
def test_many_rows_show_no_bias_where_least_squares_does(noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 2, 20_000)
    data = {"x": x + rng.normal(0, 0.08, len(x)), "y": 1 + x + x**2 / 2 + rng.normal(0, 0.1, len(x))}

    def misses(**options):
        table = tf.fit("y ~ x + I(x**2)", data, risk=0.002, **options).table()
        return ((table["lower"] > [1, 1, 0.5]) | (table["upper"] < [1, 1, 0.5])).any()

    assert not misses(noise=noise, input_noise={"x": tf.Gaussian(sd=0.08)})
    assert misses(noise=tf.Gaussian())


@pytest.mark.parametrize(("name", "rows"), [("Line, large errors", 30), ("Decay, normal", 12)])
def test_the_box_covers_and_would_not_if_the_inputs_were_taken_as_exact(name, rows):
    _, truth = MODELS[KINDS[name][0]]

    def misses(seed, **changes):
        try:
            fit = fitted(KINDS[name], rows, np.random.default_rng(seed), **changes)
        except tf.NoiseModelError:  # one true record in a thousand is refused, which counts against the limits
            return True
        return not covers(fit.estimate, truth)

    assert covers_sequentially(misses, 0.05)
    assert not covers_sequentially(lambda seed: misses(seed, noise=tf.Gaussian(), input_noise=None), 0.05)


def test_the_slopes_standard_uncertainty_with_large_errors_in_the_input():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, 40)
    options = {"noise": tf.Gaussian(sd=1.5), "input_noise": {"x": tf.Gaussian(sd=1.5)}}
    misses = 0
    for _ in range(240):
        fit = tf.fit("y ~ x", {"x": x + rng.normal(0, 1.5, 40), "y": x + rng.normal(0, 1.5, 40)}, **options)
        misses += abs(fit.params["x"] - 1) > 1.96 * fit.covariance().loc["x", "x"] ** 0.5
    assert 4 <= misses <= 18  # a true 90 % would give about 24


def test_the_default_still_sees_the_grid_of_steady_readings():
    x = np.repeat([0.0, 1, 2, 3, 4], 20)
    data = {"x": x + np.random.default_rng(0).normal(0, 1e-3, 100), "y": (0.33 + 0.21 * x).round(1)}
    table = tf.fit("y ~ x", data, input_noise={"x": tf.Gaussian(sd=1e-3)}).table()
    assert ((table["lower"] < [0.33, 0.21]) & (table["upper"] > [0.33, 0.21])).all()
    with pytest.raises(tf.InputError, match="neither their noise nor their step"):
        tf.fit("y ~ x", {"x": x, "y": np.full(100, 1.1)}, input_noise={"x": tf.Gaussian(sd=1e-3)})


@pytest.mark.parametrize("noise", [tf.Learned(), tf.Rounded(step=0.1)], ids=repr)
def test_repeats_do_not_average_a_steady_rounding_away(noise):
    x = np.repeat([0.0, 1, 2, 3, 4], 60)
    data = {"x": x + np.random.default_rng(0).normal(0, 0.1, len(x)), "y": (0.33 + 0.21 * x).round(1)}
    fit = tf.fit("y ~ x", data, noise=noise, input_noise={"x": tf.Gaussian(sd=0.1)})
    assert (
        fit.covariance().loc["x", "x"] ** 0.5 > 0.6 * 0.1 / 12**0.5 / 10**0.5
    )  # that of five rows, but for the errors' hard limits


def test_a_rising_polynomial_of_high_degree_is_exact():
    data = record(lambda x: 1 + 2 * x + np.sin(x / 3), np.linspace(0, 10, 30), 0.1, 0.1, seed=5)
    lowest, highest = (np.vander(data["x"] + side, 6, increasing=True) for side in (-0.1, 0.1))
    rows = np.vstack([lowest, -highest])
    limits = np.r_[data["y"] + 0.1, 0.1 - data["y"]]
    exact = [
        [side * optimize.linprog(side * goal, rows, limits, bounds=(None, None)).fun for goal in np.eye(6)]
        for side in (1, -1)
    ]
    assert_holds_within(guaranteed(tf.fit("y ~ poly(x, 5, raw=True)", data, **bars(0.1, 0.1))), np.array(exact), 0.01)


def test_a_gain_on_an_input_with_errors_keeps_its_size():
    data = record(lambda x: 2 * x, np.linspace(0, 10, 200), 0.2, 0.05, seed=3)
    gain = tf.Shared(tf.Gaussian(sd=0.02), times="x", name="gain")
    fit = tf.fit("y ~ x", data, noise=tf.Uniform(bound=0.05), input_noise={"x": tf.Uniform(bound=0.2) + gain})
    assert fit.budget("x").loc["input x: gain", "standard_uncertainty"] == pytest.approx(0.04, rel=0.01)
    assert fit.covariance().loc["x", "x"] ** 0.5 == pytest.approx(0.04, rel=0.03)


def test_a_skewed_density_keeps_its_direction_on_a_falling_line():
    rng = np.random.default_rng(4)
    x = np.linspace(0, 10, 60)
    data = {"x": x + rng.gamma(2, 0.1, 60), "y": 5 - 2 * x + rng.normal(0, 0.05, 60)}
    fit = tf.fit("y ~ x", data, noise=tf.Gaussian(sd=0.05), input_noise={"x": tf.Density(stats.gamma(2, scale=0.1))})
    table = fit.table()
    assert ((table["lower"] < [5, -2]) & (table["upper"] > [5, -2])).all()
    assert table.loc["Intercept", "upper"] < 5.2  # the errors' mean alone would put it at 5.4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"input_noise": tf.Gaussian(sd=1)}, "must name each"),
        ({"input_noise": {"z": tf.Gaussian(sd=1)}}, "columns of numbers are"),
        ({"input_noise": {"x": 0.1}}, "must be a noise model"),
        ({"input_noise": {"x": tf.Gaussian()}}, "stated size"),
        ({"input_noise": {"x": tf.Gaussian(sd="u")}}, "no column"),
        ({"input_noise": {"x": tf.Bounded(bound=0.1)}}, "no limits of either kind"),
        ({"input_noise": {"x": tf.Bounded(low=0)}, "noise": tf.Bounded(bound=1)}, "both their limits"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(tf.InputError, match=cause):
        tf.fit("y ~ x", PEARSON, **options)


def test_inputs_that_are_mostly_error_get_no_probability():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(0, 1.1, 200), "y": rng.normal(0, 1, 200)}
    with pytest.raises(tf.InputError, match="too large beside their spread"):
        tf.fit("y ~ x", data, noise=tf.Gaussian(sd=1), input_noise={"x": tf.Gaussian(sd=1)})


def test_a_conflict_names_its_rows():
    with pytest.raises(tf.InconsistentDataError, match="errors in x") as caught:
        tf.fit("y ~ x", {"x": [0, 1, 2], "y": [0, 3, 2]}, **bars(0.1, 0.1))
    assert sorted(caught.value.rows) == [0, 1, 2]
