"""Limits against exact ranges and plain simulation, identity, chains and bad input."""

import itertools
import json
import pickle

import numpy as np
import pytest
from scipy import optimize, stats

import tightfit as tf

T = np.linspace(0, 100, 11)


def bounded(value, bound=1.0, name=None):
    return tf.Quantity(value, noise=tf.Bounded(bound=bound), name=name)


def worst(quantity):
    return quantity.table()[["worst_lower", "worst_upper"]].to_numpy()[0]


def probable(quantity):
    return quantity.table()[["lower", "upper"]].to_numpy()[0]


def assert_range(quantity, lower, upper):
    found = worst(quantity)
    assert found[0] <= lower
    assert found[1] >= upper
    assert np.ptp(found) <= 1.01 * (upper - lower) + 1e-12


def probe(seed, reference, own=None, formula="mV ~ t", bend=0.0):
    y = 1 + 0.4 * T + bend * T**2 + np.random.default_rng(seed).uniform(-0.002, 0.002, len(T))
    noise = own or tf.Uniform(bound=0.002)
    return tf.fit(formula, {"t": T, "mV": y}, noise=noise if reference is None else noise + reference)


def reference(bound=0.05, **names):
    return tf.Shared(tf.Uniform(bound=bound), **{"name": "reference"} | names)


EQUATIONS = [
    lambda x, y, z: x - x + y,
    lambda x, y, z: x * (1 - x) + y * z,
    lambda x, y, z: (x + y) / (4 + x - z),
    lambda x, y, z: np.sin(3 * x) * np.exp(y) - x * z,
    lambda x, y, z: np.hypot(x, y) - abs(z - x),
]


@pytest.mark.parametrize("equation", EQUATIONS)
def test_guaranteed_limits_are_within_a_percent_of_the_range(equation):
    centers = np.random.default_rng(1).uniform(-0.5, 0.5, (3, 2))
    found = equation(*map(bounded, centers)).table()
    for row, center in enumerate(centers.T):
        values = equation(*np.meshgrid(*(np.linspace(c - 1, c + 1, 81) for c in center), sparse=True))
        lower, upper = found.loc[row, ["worst_lower", "worst_upper"]]
        assert lower <= values.min()
        assert upper >= values.max()
        assert upper - lower <= 1.01 * np.ptp(values)


@pytest.mark.parametrize("text", ["Intercept * x", "Intercept / x", "Intercept**2 + 3 * x**2"])
def test_the_range_is_over_a_fits_set_and_not_its_box(text):
    fit = tf.fit("y ~ x", {"x": [1, 2, 3], "y": [3.0, 5.2, 6.9]}, noise=tf.Bounded(bound=0.5))
    corners = fit.problem.set.vertices()
    steps = np.linspace(0, 1, 200)[:, None]
    points = np.vstack([a + steps * (b - a) for a, b in itertools.combinations(corners, 2)])
    values = eval(text, {"Intercept": points[:, 0], "x": points[:, 1]})
    assert_range(fit.quantity(text), values.min(), values.max())


def test_limits_alone_widen_the_probable_ones_by_their_whole_range():
    noisy = tf.Quantity(10, noise=tf.Gaussian(sd=1))
    gain = bounded(2, 0.5)
    assert probable(noisy + gain) == pytest.approx(probable(noisy) + np.array([1.5, 2.5]))
    assert probable(noisy * gain) == pytest.approx(probable(noisy) * [1.5, 2.5])
    assert probable(noisy + gain - gain) == pytest.approx(probable(noisy))
    assert probable(noisy + (gain - 2) ** 2)[1] == pytest.approx(probable(noisy)[1] + 0.25)


def test_the_limits_leave_out_no_more_than_the_risk():
    ratio = np.exp(tf.Quantity(0, noise=tf.Gaussian(sd=0.5)))
    tables = [ratio.table(risk=0.2, rng=seed).iloc[0] for seed in range(20)]
    masses = np.array([np.diff(stats.lognorm(0.5).cdf([one["lower"], one["upper"]]))[0] for one in tables])
    assert (masses < 0.8).sum() <= 1
    assert masses.max() < 0.815


def test_a_mean_reduces_only_the_errors_that_are_not_shared():
    noise = tf.Gaussian(sd=0.2) + tf.Shared(tf.Gaussian(sd=0.1), by=["a", "a", "b", "b"])
    values = tf.Quantity([1, 2, 3, 4], noise=noise)
    expected = 0.04 * np.eye(4) + 0.01 * np.kron(np.eye(2), np.ones((2, 2)))
    assert tf.covariance(values).to_numpy() == pytest.approx(expected)
    assert np.cov(values.sample(40_000).T) == pytest.approx(expected, abs=0.002)
    assert np.mean(values).standard_uncertainty == pytest.approx(np.sqrt(expected.mean()))
    assert (values - values[0]).standard_uncertainty == pytest.approx(np.sqrt([0, 0.08, 0.1, 0.1]))
    assert np.diff((values - values[0]).table()[["lower", "upper"]]).ravel() == pytest.approx(
        3.92 * np.sqrt([0, 0.08, 0.1, 0.1]), rel=0.02, abs=1e-12
    )


def test_the_true_value_is_the_reading_less_its_error():
    assert_range(tf.Quantity(5, noise=tf.Uniform(low=0, high=1)), 4, 5)


def test_the_budget_has_signed_sensitivities_and_the_higher_orders():
    volts = tf.Quantity(5, noise=tf.Density(stats.t(9, scale=0.1)), name="U")
    budget = (volts / tf.Quantity(2, noise=tf.Uniform(bound=0.5), name="R")).budget()
    assert budget.loc["R", ["estimate", "distribution", "sensitivity"]].tolist() == [2, "rectangular", -1.25]
    assert budget.loc["U", ["sensitivity", "degrees_of_freedom"]].tolist() == pytest.approx([0.5, 9])
    exact = np.sqrt((25 + 0.01 * 9 / 7) / (1.5 * 2.5) - (5 * np.log(2.5 / 1.5)) ** 2)
    assert budget.loc["combined", "contribution"] == pytest.approx(exact, rel=0.003)
    flattened = np.sin(tf.Quantity(0, noise=tf.Gaussian(sd=0.5))).budget()
    assert flattened.loc["combined", "contribution"] == pytest.approx(np.sqrt((1 - np.exp(-0.5)) / 2), rel=0.005)
    assert flattened["share"].iloc[:-1].sum() == pytest.approx(1)


@pytest.mark.parametrize("own", [tf.Uniform(bound=0.002), tf.Gaussian(), tf.Learned(), tf.Bounded(bound=0.002)])
@pytest.mark.parametrize("formula", ["mV ~ t", "mV ~ t + I(t**2)"])
def test_a_quantity_agrees_with_its_fit(own, formula):
    fit = probe(0, None, own, formula, bend=1e-3 * ("I" in formula))
    pairs = [
        (fit.quantity({"t": [30.0]}), fit.predict({"t": [30.0]})),
        (fit.quantity({"t": [30.0]}, new_reading=True), fit.new_reading({"t": [30.0]})),
        (fit.quantity(inverse=[20.0]), fit.inverse([20.0])),
    ]
    for quantity, table in pairs:
        expected = table.iloc[0, :5].to_numpy(float)
        assert quantity.table().to_numpy()[0] == pytest.approx(expected, abs=0.04 * (expected[2] - expected[1]))
    size = fit.budget(inverse=20.0).loc["combined", "contribution"]
    assert fit.apply({"mV": [20.0]}, inverse="mV", uncertainty=True)["standard_uncertainty"][0] == pytest.approx(
        size, 0.15
    )


def test_equal_readings_have_errors_of_their_own():
    first, second = probe(0, None, formula="mV ~ t + I(t**2)").quantity(inverse=[20.0, 20.0])
    assert worst(second - first) == pytest.approx([-0.01, 0.01], rel=0.01)


def test_a_half_life_and_a_curves_inverse():
    t = np.arange(8.0)
    y = 10 * np.exp(-0.3 * t) + np.random.default_rng(0).uniform(-0.05, 0.05, 8)
    bounds = {"a": (5, 15), "k": (0.1, 1)}
    fit = tf.curve_fit("a * exp(-k * t)", {"t": t}, y, bounds=bounds, noise=tf.Uniform(bound=0.05))
    assert_range(fit.quantity("log(2) / k"), *np.log(2) / fit.table().loc["k", ["worst_upper", "worst_lower"]])
    expected = fit.inverse([4.0]).iloc[0, :5].to_numpy(float)
    assert fit.quantity(inverse=4.0).table().to_numpy()[0] == pytest.approx(expected, abs=0.003)


def test_a_reference_with_an_id_cancels_through_saved_files(tmp_path):
    readings = []
    for seed in (0, 1):
        probe(seed, reference(id="PRT-3")).save(tmp_path / f"{seed}.json")
        readings.append(tf.load(tmp_path / f"{seed}.json").quantity(inverse=20.0))
    assert json.loads((tmp_path / "0.json").read_text())["version"] == 2
    alone = [probe(seed, None).quantity(inverse=20.0) for seed in (0, 1)]
    difference = readings[0] - readings[1]
    assert np.ptp(probable(difference)) == pytest.approx(np.ptp(probable(alone[0] - alone[1])), rel=0.03)
    assert np.ptp(worst(difference)) == pytest.approx(np.ptp(worst(alone[0] - alone[1])), rel=0.02)
    assert (readings[0] + readings[1]).budget().loc["reference", "contribution"] == pytest.approx(0.25 / 3**0.5, 1e-3)
    apart = readings[0] - probe(1, reference(id="PRT-4")).quantity(inverse=20.0)
    assert np.ptp(worst(apart)) > 0.5
    stated = tf.Quantity(20.0, noise=reference(id="PRT-3"))
    assert (stated - tf.load(tmp_path / "0.json").quantity({"t": 47.5})).standard_uncertainty < 0.001


def test_the_same_saved_fit_is_one_calibration(tmp_path):
    fit = probe(0, reference())
    fit.save(tmp_path / "fit.json")
    reading = fit.quantity(inverse=20.0) * bounded(2, 0.1)
    reading.save(tmp_path / "reading.json")
    for zero in (
        fit.quantity("t") - tf.load(tmp_path / "fit.json").quantity("t"),
        reading - tf.load(tmp_path / "reading.json"),
        reading - pickle.loads(pickle.dumps(reading)),
    ):
        assert zero.standard_uncertainty == 0


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (reference(), reference(), "Is it the same error"),
        (reference(), reference(id="A"), "Is it the same error"),
        (reference(id="A"), reference(0.06, id="A"), "One error has one size"),
        (reference(id="A"), tf.Shared(tf.Gaussian(sd=0.05), id="A"), "One error has one size"),
    ],
)
def test_doubtful_identities_are_refused(first, second, message):
    with pytest.raises(tf.InputError, match=message):
        probe(0, first).quantity("Intercept") - probe(1, second).quantity("Intercept")


def test_a_second_calibration_keeps_the_first_ones_reference_and_guarantee(tmp_path):
    rng = np.random.default_rng(3)
    first = tf.fit(
        "mV ~ t",
        {"t": T, "mV": 1.04 + 0.4 * T + rng.uniform(-0.002, 0.002, 11)},
        noise=tf.Uniform(bound=0.002) + reference(),
    )
    t = np.linspace(10, 90, 9)
    column = first.quantity(inverse=1 + 0.4 * t + rng.uniform(-0.002, 0.002, 9))
    shown = 0.3 + 1.01 * t + rng.uniform(-0.02, 0.02, 9)
    tf.fit("shown ~ t", {"t": column, "shown": shown}, noise=tf.Uniform(bound=0.02)).save(tmp_path / "second.json")
    second = tf.load(tmp_path / "second.json")
    assert second.budget({"t": 50}).loc["input t: reference", "contribution"] == pytest.approx(0.126 / 3**0.5, 0.02)
    lower, upper = worst(second.quantity({"t": 50}))
    assert 50.8 - 0.4 < lower < 50.8 < upper < 50.8 + 0.4
    assert (second.quantity(inverse=50.8) - first.quantity(inverse=21.0)).standard_uncertainty < 0.02


@pytest.mark.parametrize("equation", [lambda x: 1 / x, np.log, lambda x: x**-1.0])
def test_a_pole_or_an_edge_within_the_errors_gives_infinite_limits(equation):
    quantity = equation(tf.Quantity(0.5, noise=tf.Uniform(bound=1)))
    assert np.isinf(worst(quantity)).any()
    assert not quantity.table().isna().any(axis=None)
    assert quantity.standard_uncertainty == np.inf
    with pytest.raises(tf.InputError, match="no standard uncertainty"):
        quantity.budget()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: (1 / bounded([1, 0])).table(), "undefined or infinite"),
        (lambda: np.log(bounded(-3)).value, "undefined or infinite"),
        (lambda: bounded([1, 2]) + bounded([1, 2, 3]), "same length"),
        (lambda: bounded([1, 2]) * np.ones((2, 2)), "shape"),
        (lambda: bounded(1) + np.nan, "combined with"),
        (lambda: tf.Quantity(1, noise=tf.Gaussian()), "stated size"),
        (lambda: tf.Shared(tf.Gaussian(), id="A"), "stated size"),
        (lambda: tf.fit("y ~ x", dict.fromkeys("xy", bounded([0, 5, 9]))), "in common"),
        (lambda: tf.fit("y ~ x", dict.fromkeys("xy", probe(0, None).quantity({"t": T}))), "enters this fit twice"),
        (lambda: probe(0, reference(id="A") + reference(id="A")), "enters this fit twice"),
        (lambda: tf.fit("y ~ 1", {"y": tf.Quantity(T, noise=reference())}, noise=reference()), "Is it the same"),
        (lambda: bounded([1, 2]).budget(), "one value"),
        (lambda: bounded(1).sample(), "no distribution"),
        (lambda: np.max(bounded([1, 2])), "np.max"),
        (lambda: np.asarray(bounded([1, 2])), "drop its errors"),
        (lambda: bounded(np.zeros(3000)).sum(), "2,000"),
        (lambda: probe(0, None).quantity("1 / k"), "no parameter 'k'"),
        (lambda: probe(0, None).quantity(inverse=[5, 999]), "off the curve"),
        (lambda: tf.fit("y ~ 1", {"y": tf.Quantity([0, 0, 0], noise=tf.Gaussian(sd=1)) ** 2}), "far from linear"),
    ],
)
def test_bad_input_is_refused(ask, message):
    with pytest.raises(tf.InputError, match=message):
        ask()


def test_conformity_and_the_report(tmp_path):
    value = tf.Quantity(10, noise=tf.Gaussian(sd=1), name="<b>")
    found = value.conformity(upper=12)
    assert found.probability <= stats.norm.cdf(2) <= found.probability_at_most < 0.98
    assert found.acceptance["accept_upper"].item() == pytest.approx(12 - 1.645, abs=0.04)
    assert (value + bounded(0)).conformity(upper=12).decision == "inconclusive"
    value.report(tmp_path / "page.html", conformity=found)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Uncertainty budget" in page
    assert "<b>" not in page


def test_an_error_of_one_fit_counts_in_full_while_a_common_one_cancels():
    own = tf.Uniform(bound=0.002) + tf.Shared(tf.Uniform(bound=0.5), name="meter")
    first, second = probe(0, reference(id="A"), own), probe(1, reference(id="A"))
    difference = first.quantity("Intercept") - second.quantity("Intercept")
    lower, upper = worst(difference)
    assert 1 < upper - lower < 1.01
    assert_range(np.exp(difference), np.exp(lower + 1e-9), np.exp(upper - 1e-9))


def test_a_size_that_depends_on_the_input_keeps_the_guarantee_of_the_inverse():
    fit = tf.fit("y ~ 0 + x", {"x": [1, 2, 4], "y": [1.0, 2.0, 4.0]}, noise=tf.Uniform(bound="0.1 * x"))
    expected = fit.inverse(2.0).iloc[0]
    assert_range(fit.quantity(inverse=2.0), expected["worst_lower"] + 1e-9, expected["worst_upper"] - 1e-9)


CELL = {"T": np.repeat([10.0, 20, 30], 6), "load": np.tile(np.linspace(1, 11, 6), 3)}
CELL["mV"] = (2 + 0.03 * CELL["T"]) * CELL["load"] + 0.02 * CELL["load"] ** 2
CELL["mV"] += np.random.default_rng(5).uniform(-0.3, 0.3, 18)


@pytest.mark.parametrize(
    "formula",
    [
        "mV ~ T * load",
        "mV ~ T * load + I(load**2)",
        "I(mV - load) ~ T * load + I(load**2)",
        "I(mV / load - 1) ~ T + load",
        "I(load - mV) ~ load",
    ],
)
def test_an_inverse_reading_with_further_inputs_or_of_a_deviation(formula, tmp_path):
    scatter = tf.fit(formula, CELL, noise=tf.Gaussian()).residuals.std()
    fit = tf.fit(formula, CELL, noise=tf.Gaussian(sd=scatter))
    readings = [9.0, 22.0]
    given = {"T": [12.0, 27.0]} if "T" in formula else {}
    found = fit.quantity(given or None, inverse=readings, solve_for="load")
    table, expected = found.table(), fit.inverse(readings, given=given)
    width = (expected["upper"] - expected["lower"]).to_numpy()
    assert table["value"].to_numpy() == pytest.approx(expected["value"].to_numpy())
    for side in ("lower", "upper"):
        assert (np.abs(table[side].to_numpy() - expected[side].to_numpy()) < 0.04 * width).all()

    # A row with no answer must not shift the further inputs of the others.
    log = {"mV": [1e6, *readings]} | {name: [20.0, *values] for name, values in given.items()}
    applied = fit.apply(log, inverse="mV", solve_for="load", uncertainty=True)["standard_uncertainty"]
    for row, reading in enumerate(readings):
        budget = fit.budget({name: values[row] for name, values in given.items()} or None, inverse=reading)
        assert applied[row + 1] == pytest.approx(budget.loc["combined", "contribution"], rel=1e-3)

    found[1].save(tmp_path / "load.json")
    assert probable(tf.load(tmp_path / "load.json")) == pytest.approx(probable(found[1]), abs=0.02 * width[1])


@pytest.mark.parametrize("left", ["mV", "I(mV - load)"])
def test_the_guarantee_on_a_difference_of_loads_at_two_temperatures_holds_at_the_extremes(left):
    fit = tf.fit(f"{left} ~ T * load + I(load**2)", CELL, noise=tf.Bounded(bound=0.35))
    first, second = fit.quantity({"T": [19.0, 21.0]}, inverse=[15.0, 17.0], exact=True)
    lower, upper = worst(second - first)

    def terms(T, load):
        return np.stack([np.ones_like(load), T + 0 * load, load, load**2, T * load], axis=-1)

    X = terms(CELL["T"], CELL["load"])
    rows, limits = np.vstack([X, -X]), np.r_[CELL["mV"] + 0.35, 0.35 - CELL["mV"]]
    direction = terms(21.0, np.array(6.2)) - terms(19.0, np.array(5.6))
    for sign in (1, -1):
        params = optimize.linprog(sign * direction, rows, limits, bounds=(None, None)).x
        loads = np.linspace(1, 11, 2001)
        low, high = (np.interp(mV, terms(T, loads) @ params, loads) for T, mV in ((19.0, 15.0), (21.0, 17.0)))
        assert lower <= high - low <= upper
    assert upper - lower < np.ptp(worst(first))  # most of the curve's error cancels


def test_an_inverse_reading_of_a_model_with_groups_is_no_quantity():
    fit = tf.fit("mV ~ C(T) + load", CELL, noise=tf.Gaussian())
    with pytest.raises(tf.InputError, match="ask for its budget"):
        fit.quantity({"T": 20.0}, inverse=15.0)


@pytest.mark.parametrize("scatter", [0, 0.02, 0.1])
def test_a_mean_keeps_the_rounding_that_mean_of_keeps(scatter, tmp_path):
    noise = tf.Rounded(step=0.1) + tf.Gaussian(sd=scatter) if scatter else tf.Rounded(step=0.1)
    x = np.linspace(0, 10, 41) * 1.0137
    fit = tf.fit("y ~ x", {"x": x, "y": (x + np.random.default_rng(0).normal(0, scatter, 41)).round(1)}, noise=noise)
    mean = fit.quantity(inverse=[5.0] * 20).mean()
    expected = np.ptp(fit.inverse(5.0, mean_of=20)[["lower", "upper"]].to_numpy())
    assert np.ptp(probable(mean)) == pytest.approx(expected, rel=0.06)
    size = fit.budget(inverse=5.0, mean_of=20).loc["combined", "contribution"]
    assert mean.standard_uncertainty == pytest.approx(size, rel=0.03)
    mean.save(tmp_path / "mean.json")
    assert tf.load(tmp_path / "mean.json").standard_uncertainty == pytest.approx(size, rel=0.03)


def test_the_rounding_of_equal_readings_adds_up_and_never_cancels():
    one = 0.1 / 12**0.5
    equal, different = (tf.Quantity(values, noise=tf.Rounded(step=0.1)) for values in ([5.0] * 4, [1, 2, 3, 4]))
    assert probable(equal.mean()) == pytest.approx([4.9525, 5.0475], abs=0.001)
    assert sum(equal).standard_uncertainty == pytest.approx(4 * one)
    assert different.sum().standard_uncertainty == pytest.approx(2 * one)
    assert (equal - equal[0]).standard_uncertainty == pytest.approx(one * np.sqrt([0, 2, 2, 2]))
    assert (equal + equal[0]).standard_uncertainty == pytest.approx(2 * one)


def test_a_mean_keeps_a_learned_error_whole_where_mean_of_is_refused():
    x = np.linspace(0, 10, 40) * 1.0137
    fit = tf.fit("y ~ x", {"x": x, "y": x.round(1)})
    with pytest.raises(tf.InputError, match="no mean reduces"):
        fit.inverse(5.0, mean_of=3)
    single = np.ptp(probable(fit.quantity(inverse=5.0)))
    assert np.ptp(probable(fit.quantity(inverse=[4.9, 5.0, 5.1]).mean())) == pytest.approx(single, rel=0.05)
    apart = (fit.quantity(inverse=5.0) + fit.quantity(inverse=5.0)) / 2
    assert np.ptp(probable(apart)) == pytest.approx(single, rel=0.05)


def test_a_bounded_reference_in_the_input_counts_once():
    shared = {"t": tf.Shared(tf.Bounded(bound=0.05), name="reference", id="R")}
    first, second = (
        tf.fit("a ~ t", {"t": T, "a": T + 0.004 * wave(T)}, noise=tf.Uniform(bound=0.005), input_noise=shared)
        for wave in (np.sin, np.cos)
    )
    hot, cold = first.quantity(inverse=60.0), second.quantity(inverse=40.0)
    assert hot.standard_uncertainty == pytest.approx(np.hypot(0.05, 0.005) / 3**0.5, rel=0.01)
    assert 0.005 * (2 / 3) ** 0.5 < (hot - cold).standard_uncertainty < 0.005


@pytest.mark.parametrize(("count", "scatter"), [(5, 0.03), (5, 0.05), (4, 0.01), (3, 0.01)])
def test_students_tails_do_not_decide_the_uncertainty_of_an_inverse_reading(count, scatter):
    x = np.arange(float(count))
    fit = tf.fit("y ~ x", {"x": x, "y": x + scatter * (-1) ** x}, noise=tf.Gaussian())
    s = np.sqrt(np.sum(np.square(fit.residuals)) / (count - 2))
    slope, intercept = np.polyfit(x, x + scatter * (-1) ** x, 1)
    distance = (1.5 - intercept) / slope - x.mean()
    expected = s / slope * np.sqrt(1 + 1 / count + distance**2 / (count * x.var()))
    reading = fit.quantity(inverse=1.5)
    assert [reading.budget(rng=seed).loc["combined", "contribution"] for seed in (0, 1)] == pytest.approx(
        [expected] * 2, rel=0.01
    )
    assert tf.covariance([reading]).iloc[0, 0] == pytest.approx(expected**2, rel=0.02)
    assert fit.budget(inverse=1.5).loc["combined", "contribution"] == pytest.approx(expected, rel=0.01)
    applied = fit.apply({"y": [1.5]}, inverse="y", uncertainty=True)
    assert applied["standard_uncertainty"][0] == pytest.approx(expected, rel=0.01)


POLES = [lambda z: 1 / z**2, lambda z: 1 / (z * z), lambda z: 1 / abs(z), lambda z: np.tan(z + 1.45)]


@pytest.mark.parametrize("equation", [*POLES, lambda z: (z**2) ** np.array([-1.0])])
@pytest.mark.parametrize("noise", [tf.Uniform(bound=0.1), tf.Gaussian(sd=0.05)])
def test_a_pole_at_which_no_divisor_changes_sign_leaves_no_uncertainty(equation, noise):
    assert equation(tf.Quantity(0.05, noise=noise)).standard_uncertainty == np.inf
    assert np.isfinite(equation(tf.Quantity(0.5, noise=noise)).standard_uncertainty)


def test_a_pole_that_only_the_guarantee_shows_leaves_no_budget():
    z = tf.Quantity([0.05, 0.5], noise=tf.Uniform(bound=0.1))
    quantity = 1 / (1 - np.cos(z))
    assert np.isinf(quantity.standard_uncertainty).tolist() == [True, False]
    with pytest.raises(tf.InputError, match="no standard uncertainty"):
        quantity[0].budget()


def test_no_coverage_factor_is_printed_if_all_errors_cancel():
    mass = tf.Quantity(1, noise=tf.Uniform(bound=0.1))
    assert "k =" in str(mass.budget())
    assert "nan" not in str((mass - mass).budget())


@pytest.mark.parametrize("other", [0, tf.Quantity(0, noise=tf.Gaussian(sd=0.1))], ids=["alone", "with noise"])
def test_a_value_with_limits_alone_is_drawn_on_its_own_axis(other):
    figure = pytest.importorskip("matplotlib.figure")
    quantity = (bounded(5) + other).named("y")
    ax = quantity.plot(figure.Figure().subplots())
    assert ax.get_xlabel() == "y"
    (lines,) = ax.collections
    assert [segment[0, 0] for segment in lines.get_segments()] == pytest.approx(probable(quantity))


def test_a_column_of_equal_rounded_values_does_not_average_their_rounding():
    t = np.repeat([10.04, 36.66, 63.34, 89.96], 15)
    shown = 0.2 + 1.01 * t + np.random.default_rng(0).normal(0, 0.005, len(t))
    rounding, own = tf.Rounded(step=0.1), tf.Gaussian(sd=0.005)
    column = tf.fit("shown ~ t", {"t": tf.Quantity(t.round(1), noise=rounding), "shown": shown}, noise=own).table()
    stated = tf.fit("shown ~ t", {"t": t.round(1), "shown": shown}, noise=own, input_noise={"t": rounding}).table()
    assert (column["upper"] - column["lower"]).tolist() == pytest.approx(stated["upper"] - stated["lower"], rel=0.05)
    assert ((column["lower"] < [0.2, 1.01]) & (column["upper"] > [0.2, 1.01])).all()
