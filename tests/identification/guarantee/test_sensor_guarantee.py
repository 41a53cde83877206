"""The guaranteed box of `oe`, against plants that are known to fit and against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from references.plants import PLANTS, Plant, extreme_plants, output_jacobian, with_state
from scipy import signal

import tightfit as tf
from tightfit.identification.guarantee.prefilter import Prefilter
from tightfit.identification.segments import Segments

SLOW = PLANTS["second, slow"]
INTEGRATOR = Plant(np.array([-1.6, 0.6]), np.array([1.0, -0.2]))
NEARLY_CANCELLING = Plant(np.poly([0.8 + 0.4j, 0.8 - 0.4j, 0.45]).real[1:], 0.5 * np.poly([0.38, -0.6]))


def holds(fit, params):
    box = fit.estimate.worst_case
    return bool(((box.lower <= params) & (params <= box.upper)).all() and np.all(fit.problem.set.contains(params)))


def widths(fit):
    return fit.estimate.worst_case.upper - fit.estimate.worst_case.lower


@pytest.mark.parametrize("name", ["second, slow", "second, fast", "third, slow"])
def test_the_box_holds_the_farthest_plants_that_fit_and_little_more(name):
    plant = PLANTS[name]
    u, x = plant.run(250, np.random.default_rng(0))
    step = np.ptp(x) / 100
    y = np.round(x / step) * step
    y[[30, 31, 170]] = np.nan
    fit = tf.oe(u=u, y=y, **plant.orders, noise=tf.Bounded(bound=step / 2))
    extremes, linearised = extreme_plants(plant, u, x, y, step / 2, rounds=2)
    assert holds(fit, extremes)
    assert (np.ptp(extremes, axis=0) > 0.7 * widths(fit)).all()
    assert (widths(fit) < 1.3 * linearised).all()
    assert "assume nothing of the plant's stability" in fit.summary()


def adversarial_signs(plant, u, x, kind):
    """Each error at an end of its limits."""
    if kind == "biasing":  # the signs that move the least-squares a1 farthest
        return np.sign(np.linalg.pinv(output_jacobian(with_state(plant, u, x), len(plant.a), u))[0])
    if kind == "resonant":  # those that the remainder's filter magnifies most
        return np.sign(signal.lfilter([1], np.r_[1, plant.a], np.eye(1, len(x))[0])[::-1])
    return {"constant": np.ones(len(x)), "alternating": (-1.0) ** np.arange(len(x)), "opposing": -np.sign(x)}[kind]


@pytest.mark.parametrize("kind", ["biasing", "resonant", "constant", "alternating", "opposing"])
@pytest.mark.parametrize("plant", [SLOW, PLANTS["third, fast"], INTEGRATOR], ids=["slow", "fast", "integrator"])
def test_errors_at_the_corners_of_their_limits(plant, kind):
    u, x = plant.run(200, np.random.default_rng(1))
    bound = 0.005 * x.std()
    fit = tf.oe(u=u, y=x + bound * adversarial_signs(plant, u, x, kind), **plant.orders, noise=tf.Bounded(bound=bound))
    assert holds(fit, plant.params)
    assert np.isfinite(widths(fit)).all()


@pytest.mark.parametrize("seed", range(12))
def test_random_plants_scales_offsets_and_gaps(seed):
    rng = np.random.default_rng(seed)
    pole = rng.uniform(0.3, 0.99) * np.exp(1j * rng.uniform(0.1, 2.5))
    plant = Plant(np.poly([pole, pole.conjugate()]).real[1:], rng.uniform(0.5, 1, 2) * 10 ** rng.uniform(-9, 9))
    runs = [plant.run(steps, rng) for steps in (120, 40, 8)]
    bound = runs[0][1].std() * 10 ** rng.uniform(-6, -1.5)
    level = 1e4 * runs[0][1].std()
    y = [x + level + bound * rng.uniform(-0.5, 1, len(x)) for _, x in runs]
    u = [inputs for inputs, _ in runs]
    y[0][rng.integers(120, size=6)] = np.nan
    u[0][rng.integers(120)] = np.nan
    fit = tf.oe(u=u, y=y, na=2, nb=2, offset=True, noise=tf.Bounded(low=-bound / 2, high=bound))
    assert holds(fit, np.r_[plant.params, 0, 0, level * (1 + plant.a.sum())])
    assert widths(fit)[0] < 0.1


def test_a_pole_that_nearly_cancels_a_zero_needs_stability_and_is_still_tight():
    u, x = NEARLY_CANCELLING.run(800, np.random.default_rng(2))
    fit = tf.oe(u=u, y=np.round(x * 8) / 8, na=3, nb=3, noise=tf.Bounded(bound=1 / 16))
    assert holds(fit, NEARLY_CANCELLING.params)
    assert widths(fit).max() < 0.5
    assert "no pole outside the unit circle" in " ".join(fit.notes())


def test_orders_that_are_too_high_give_a_wide_box_that_holds_every_common_factor(monkeypatch):
    monkeypatch.setattr("tightfit.identification.guarantee.search.MOST_PROGRAMMES", 20)
    u = np.random.default_rng(3).uniform(-1, 1, 150)
    fit = tf.oe(u=u, y=signal.lfilter([0, 1], [1, -0.6], u).round(1), na=2, nb=2, noise=tf.Bounded(bound=0.05))
    for root in np.linspace(-1, 1, 9):
        assert holds(fit, np.r_[np.poly([0.6, root])[1:], 1, -root])
    assert "much wider than need be" in " ".join(fit.notes())


def test_readings_with_no_error_leave_a_box_of_rounding_size():
    u, x = SLOW.run(100, np.random.default_rng(4))
    fit = tf.oe(u=u, y=x, na=2, nb=2, noise=tf.Bounded(bound=0))
    assert holds(fit, SLOW.params)
    assert widths(fit).max() < 1e-11


def test_a_record_that_proves_nothing_says_so():
    u, x = SLOW.run(200, np.random.default_rng(5))
    y = np.where(np.arange(200) % 2, np.nan, x.round(1))
    fit = tf.oe(u=u, y=y, na=2, nb=2, noise=tf.Rounded(step=0.1), risk=0.001)
    assert np.isinf(widths(fit)).all()
    assert "No guaranteed limits could be proved" in fit.summary()
    assert fit.params.to_numpy() == pytest.approx(SLOW.params, abs=0.02)


@pytest.mark.parametrize("wrong", [[], [50], [50, 51, 290]])
def test_outliers(wrong):
    u, x = SLOW.run(400, np.random.default_rng(6))
    y = x.round(1)
    y[wrong] += np.array([1e3, -0.3, 2])[: len(wrong)]
    fit = tf.oe(u=u, y=y, na=2, nb=2, noise=tf.Bounded(bound=0.05), outliers=3)
    assert holds(fit, SLOW.params)
    assert widths(fit).max() < 0.05


@pytest.mark.parametrize("function", [tf.oe, tf.arx, tf.fir])
def test_single_precision_gets_an_allowance(function):
    """Near 3,000 its last place is a quarter of the bound, and the errors are at the ends of their limits."""
    rng = np.random.default_rng(7)
    u = rng.uniform(999, 1001, 120)
    errors = rng.choice([-1e-3, 1e-3], 120)
    if function is tf.fir:
        truth, orders, y = [2, 1], {"taps": 2}, signal.lfilter([2, 1], 1, u) + errors
    else:
        at_sensor = function is tf.oe
        forcing = np.r_[0, 1.5 * u[:-1]] + (0 if at_sensor else errors)
        truth, orders = [-0.5, 1.5], {"na": 1, "nb": 1}
        y = signal.lfilter([1], [1, -0.5], forcing, zi=[3000])[0] + (errors if at_sensor else 0)
    narrow = {"u": u.astype(np.float32), "y": y.astype(np.float32)}
    assert holds(function(**narrow, **orders, noise=tf.Bounded(bound=1e-3)), truth)
    with pytest.raises(tf.InconsistentDataError):
        function(**{name: one.astype(float) for name, one in narrow.items()}, **orders, noise=tf.Bounded(bound=1e-3))


def exactly_filtered(a, forcing):
    x = []
    for value in forcing:
        x.append(Fraction(value) - sum(Fraction(weight) * past for weight, past in zip(a, x[::-1], strict=False)))
    return x


@pytest.mark.parametrize("poles", [[0.99] * 4, [1.0, 0.5], [0.3]], ids=str)
def test_a_prefilter_bounds_its_own_rounding_and_its_gain(poles):
    a = np.poly(poles)[1:]
    forcing = np.random.default_rng(8).normal(size=60)
    prefilter = Prefilter(np.r_[0, -a][:, None, None], Segments.of(np.ones(60, bool), 0))
    computed, bound = prefilter.filtered(forcing[:, None, None])
    errors = [
        abs(Fraction(one) - exact) for one, exact in zip(computed.flat, exactly_filtered(a, forcing), strict=True)
    ]
    assert 0 < max(errors) <= bound.item() < 1e-6 * np.abs(computed).max()
    sums = np.cumsum([abs(value) for value in exactly_filtered(a, np.eye(1, 60)[0])])
    assert sums[-1] <= prefilter.gain.item() < 1.001 * sums[-1]
    assert (sums <= prefilter.carried(np.ones((60, 1)))[:, 0]).all()


@pytest.mark.parametrize("seed", range(6))
def test_coupled_states_with_a_disturbance_and_a_sensor_at_their_corners(seed):
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-4, 4, 2)
    A = rng.uniform(0.5, 1.02) * np.linalg.qr(rng.normal(size=(2, 2)))[0]
    B = rng.normal(size=(2, 2))
    u = rng.uniform(-1, 1, (80, 2))
    disturbance = seed % 2 * 10 ** rng.uniform(-4, -1)
    sensor = 10 ** rng.uniform(-4, -1.5)
    pushes = np.c_[u, disturbance * rng.choice([0.0, 1.0], (80, 2))]
    x = signal.dlsim((A, np.c_[B, np.eye(2)], np.eye(2), np.zeros((2, 4)), 1), pushes, x0=[2, -1])[1]
    y = (x + sensor * rng.choice([-1.0, 1.0], x.shape)) * units
    y[rng.integers(80), 0] = np.nan
    noise = [tf.Bounded(low=0, high=disturbance * unit) for unit in units] if disturbance else tf.Learned()
    fit = tf.state_space(states=y, u=u, noise=noise, sensor_bound=sensor * units)
    assert holds(fit, (units[:, None] * np.c_[A / units, B]).ravel())
    assert widths(fit)[0] < 0.5
    assert fit.check({"states": y[:30], "u": u[:30]}).passed
