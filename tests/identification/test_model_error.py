"""Dynamics that the model lacks: learned for the probable limits, and stated for the guarantee."""

import re

import numpy as np
import pytest
from references.plants import IN_CLASS, OUT_OF_CLASS, Case, holds, lags, sampled
from scipy import signal

import tightfit as tf
from tightfit.identification.model_error.basis import OrthonormalFilters

ANGLES = np.geomspace(0.003, 3, 15)
STEPS = 40
#: A first-order plant, and an echo whose impulse response sums to 0.03 in magnitude.
MODEL = ([0, 0.2], [1, -0.8])
ECHO = np.array([0, 0, 0.01, 0, 0, 0.02])


def echoed(u):
    return signal.lfilter(*MODEL, u) + signal.lfilter(ECHO, 1, u)


def echoed_record(noise, seed=0, steps=200, size=1.0):
    rng = np.random.default_rng(seed)
    u = size * rng.choice([-1.0, 1.0], steps)
    return {"u": u, "y": echoed(u) + rng.uniform(-noise, noise, steps)}


@pytest.mark.parametrize(
    ("name", "noise"),
    [("four lags", {}), ("a slow tail", {"pole": 0.8, "closed_loop": True})],
)
def test_the_envelopes_hold_a_plant_outside_the_class(name, noise):
    case = OUT_OF_CLASS[name]
    record = case.record(np.random.default_rng(1), **noise)
    fit = tf.arx(**record, **case.orders)
    assert case.is_within(fit.bode(ANGLES))
    assert holds(fit.step(STEPS).table, case.plant.response(np.ones(STEPS)))
    assert holds(fit.dc_gain(), 1.0)
    assert not case.is_within(tf.arx(**record, **case.orders, model_error=0).bode(ANGLES))


@pytest.mark.parametrize(("seed", "nk"), [(50, 3), (52, 2)])
def test_the_envelope_holds_what_the_chosen_orders_leave_hidden_in_the_noise(seed, nk):
    """These are the orders that `orders` picks. The first record needs the kinks, and the second the unseen size."""
    case = OUT_OF_CLASS["four lags"]
    fit = tf.arx(**case.record(np.random.default_rng(seed)), na=2, nb=3, nk=nk)
    assert case.is_within(fit.bode(np.r_[ANGLES[:9], 0.18, ANGLES[9:]]))


@pytest.mark.parametrize("seed", [3, 4, 7])
def test_a_tail_far_slower_than_the_model_is_not_lost_in_a_drift(seed):
    rng = np.random.default_rng(seed)
    plant = sampled(np.polyadd(0.7 * lags(80), 0.3 * lags(4, 1)), lags(80, 4, 1))
    u = np.repeat(rng.choice([-1.0, 1.0], 75), 8)
    fit = tf.arx(u=u, y=plant.response(u) + rng.normal(0, 0.02, 600), na=2, nb=2)
    gain = fit.dc_gain()
    assert gain["value"].item() < 0.8
    assert holds(gain, 1.0)
    assert gain["upper"].item() < 1.4
    assert holds(fit.step(400).table.iloc[-1:], plant.response(np.ones(400))[-1])


def test_the_learned_error_does_not_turn_on_rounding_errors():
    """Two short experiments, on which a search can diverge. Another processor changes the last digits like this."""
    record = echoed_record(0.05, steps=80)
    u, y = np.split(record["u"], 2), record["y"] + np.repeat([20, 23], 40)
    gains = [
        tf.oe(u=u, y=np.split(y * (1 + change), 2), na=1, nb=1, noise=tf.Gaussian()).dc_gain()[["lower", "upper"]]
        for change in (0, 1e-13, 2e-13, 3e-13)
    ]
    assert np.allclose(gains, gains[0], rtol=0.002)


@pytest.mark.parametrize("noise", [{}, {"pole": 0.8, "closed_loop": True}])
def test_higher_orders_are_advised_only_where_they_would_help(noise):
    three_lags = Case(sampled([1], lags(20, 10, 5)), {"na": 1, "nb": 1})
    for case, is_advised in [(three_lags, True), (IN_CLASS["one lag"], False)]:
        fit = tf.arx(**case.record(np.random.default_rng(0), **noise), **case.orders)
        assert ("Try higher orders" in str(fit)) == is_advised


def test_a_plant_in_the_class_pays_little_where_the_input_had_power():
    case = IN_CLASS["one lag"]
    record = case.record(np.random.default_rng(0))
    fits = [tf.oe(**record, **case.orders, noise=tf.Gaussian(), model_error=stated) for stated in (0, None)]
    right, learned = (fit.bode(ANGLES).magnitude.table.eval("upper - lower") for fit in fits)
    assert fits[0].table().equals(fits[1].table())
    assert ((learned / right)[:0.05].between(1, 3)).all()
    assert (learned / right).iloc[-1] > 10
    band = fits[1].bode(ANGLES).magnitude.plot().collections[0].get_paths()[-1]
    assert band.vertices[:, 0].max() == ANGLES[-1]


@pytest.mark.parametrize("is_direct", [False, True])
def test_the_filters_are_orthonormal_and_agree_in_every_form(is_direct):
    filters = OrthonormalFilters.of(2, np.array([1.0, 3.0, 9.0]), is_direct=is_direct)
    responses = filters.impulse_responses(400)
    assert np.allclose(responses.T @ responses, np.eye(len(filters)))
    assert np.allclose(filters.at_angles(ANGLES), np.exp(-1j * np.outer(ANGLES, np.arange(400))) @ responses)
    assert np.allclose(signal.dimpulse((*filters.matrices(), 1), n=400)[1][0], responses)


def test_scenarios_are_the_plants_of_the_envelopes_with_several_signals_and_gaps():
    rng = np.random.default_rng(0)
    u = rng.choice([-1.0, 1.0], (300, 2))
    y = np.c_[echoed(u[:, 0]), echoed(u[:, 0] - 3 * u[:, 1])] + rng.normal(0, 0.01, (300, 2))
    y[rng.choice(300, 15), 0] = u[150, 1] = np.nan
    fit = tf.oe(u=u, y=y, na=1, nb=2, nk=0, noise=tf.Gaussian())
    steps = [np.array(signal.dstep((*one, 1), n=12)[1]) for one in zip(*fit.scenarios(100), strict=True)]
    drawn = np.transpose(steps, (0, 2, 3, 1)).reshape(100, -1)
    table = fit.step(12).table
    width = table.eval("upper - lower").to_numpy()
    assert np.mean([holds(table, one) for one in drawn]) > 0.85
    assert (np.ptp(drawn, axis=0) >= width / 4 - 1e-9).all()
    gains = np.outer(echoed(np.ones(12)), [1, 0, 1, -3]).ravel()
    assert holds(table.assign(lower=table["lower"] - 1e-9, upper=table["upper"] + 1e-9), gains)


def test_a_simulation_about_an_operating_point_and_its_budget():
    record = echoed_record(0.01, steps=400)
    fit = tf.oe(u=record["u"] + 50, y=record["y"] + 20, na=1, nb=1, noise=tf.Gaussian())
    settled = fit.simulate(np.r_[50, np.full(99, 51.0)], initial=[20]).table.iloc[-1:]
    assert holds(settled, 21.03)
    assert settled.eval("upper - lower").item() < 0.1
    budget = fit.budget("dc_gain")
    assert budget.loc["model error", "share"] > 0.5
    assert 1 < budget.loc["combined", "coverage_factor"] < 4


@pytest.mark.parametrize(
    "fitted",
    [
        lambda **given: tf.oe(**given, na=1, nb=1, noise=tf.Uniform(bound=0.005)),
        lambda **given: tf.arx(**given, na=1, nb=1, noise=tf.Bounded(bound=1e-4), sensor_bound=0.005),
        lambda **given: tf.fir(**given, taps=35, noise=tf.Bounded(bound=0.006)),
    ],
)
def test_a_stated_bound_is_guaranteed(fitted):
    fit = fitted(**echoed_record(0.005), model_error=0.03)
    truth = signal.freqz(*MODEL, ANGLES)[1] + signal.freqz(ECHO, 1, ANGLES)[1]
    assert holds(fit.bode(ANGLES).magnitude.table, 20 * np.log10(abs(truth)), "worst_")
    assert holds(fit.dc_gain(), 1.03, "worst_")
    assert holds(fit.step(STEPS).table, echoed(np.ones(STEPS)), "worst_")
    larger = echoed_record(0.005, seed=1, steps=80, size=30.0)
    assert holds(fit.simulate(larger["u"]).table, echoed(larger["u"]), "worst_")
    predicted = fit.predict(larger)
    assert holds(predicted, echoed(larger["u"])[predicted.index], "worst_")
    assert fit.check(larger).passed


@pytest.mark.parametrize(
    "fitted", [lambda **given: tf.oe(**given, na=1, nb=1), lambda **given: tf.fir(**given, taps=5)]
)
@pytest.mark.parametrize(("stated", "input_noise"), [(None, None), (0.002, None), (0.002, tf.Bounded(bound=0.002))])
def test_a_conflict_names_the_smallest_model_error(fitted, stated, input_noise):
    given = echoed_record(0.005, steps=100) | {"noise": tf.Bounded(bound=0.005), "input_noise": input_noise}
    with pytest.raises(tf.InconsistentDataError) as conflict:
        fitted(**given, model_error=stated)
    smallest = float(re.search(r"smallest model_error that fits is (\S+\d)", str(conflict.value))[1])
    fitted(**given, model_error=smallest)
    with pytest.raises(tf.InconsistentDataError):
        fitted(**given, model_error=0.85 * smallest)


def test_a_stated_noise_is_refuted_by_missing_dynamics_that_hide_in_its_size():
    rng = np.random.default_rng(0)
    u = rng.choice([-1.0, 1.0], 1000)
    noise = rng.normal(0, 0.07, 1000)
    given = {"u": u, "na": 1, "nb": 1, "noise": tf.Gaussian(sd=0.072)}
    with pytest.raises(tf.NoiseModelError, match="dynamics that the model lacks"):
        tf.oe(y=echoed(u) + noise, **given)
    tf.oe(y=echoed(u) + noise, **given, model_error=0)
    tf.oe(y=signal.lfilter(*MODEL, u) + noise, **given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model_error": -1}, "at least 0"),
        ({"model_error": np.nan}, "model_error"),
        ({"model_error": 0.1}, "every error needs limits"),
        ({"model_error": 0.1, "noise": tf.Gaussian(sd=1)}, "every error needs limits"),
    ],
)
def test_bad_bounds_are_refused(given, message):
    with pytest.raises(tf.InputError, match=message):
        tf.oe(**echoed_record(0.01), na=1, nb=1, **given)


def true_peak(plant_response, controller):
    angles = np.geomspace(1e-4, np.pi, 5000)
    return np.abs(1 / (1 + plant_response(angles) * signal.freqz(*controller, angles)[1])).max()


def test_the_margins_hold_a_plant_outside_the_class():
    case = OUT_OF_CLASS["a small resonance"]
    record = case.record(np.random.default_rng(2))
    controller = ([2.1, -2.0], [1, -1])
    peak = true_peak(case.response, controller)
    learned, right = (
        tf.oe(**record, **case.orders, noise=tf.Gaussian(), model_error=stated).feedback(controller)
        for stated in (None, 0)
    )
    assert holds(learned.table().loc[["sensitivity_peak"]], peak)
    assert not holds(right.table().loc[["sensitivity_peak"]], peak)
    forward = np.convolve(np.r_[0, case.plant.b], controller[0])
    closed = signal.lfilter(forward, np.convolve(np.r_[1, case.plant.a], controller[1]) + forward, np.ones(20))
    step = learned.step(20).table
    assert holds(step.iloc[1:], closed[1:])
    assert holds(step, step["value"])
    assert holds(learned.table(), learned.table()["value"])


def test_a_proved_margin_allows_for_the_stated_bound():
    fit = tf.oe(**echoed_record(0.005), na=1, nb=1, noise=tf.Bounded(bound=0.005), model_error=0.03)
    controller = ([2.0, -1.6], [1, -1])
    loop = fit.feedback(controller)
    assert loop.proved_stable
    # The record's own echo, and the worst one for this controller that the bound allows beside the fitted model.
    a1, b1 = fit.params
    for model, echo in [(MODEL, ECHO), (([0, b1], [1, a1]), [0, 0, 0.03])]:
        peak = true_peak(lambda at, m=model, e=echo: signal.freqz(*m, at)[1] + signal.freqz(e, 1, at)[1], controller)
        assert holds(loop.table().loc[["sensitivity_peak"]], peak, "worst_")


def test_guaranteed_limits_say_whether_stability_is_proved():
    assert tf.arx(y=0.5 ** np.arange(6), na=1, noise=tf.Bounded(bound=0.1)).probability_stable() == 1
    for pole in (0.95, 1.5):
        with pytest.raises(tf.InputError, match="not proved"):
            tf.arx(y=pole ** np.arange(6), na=1, noise=tf.Bounded(bound=0.1)).probability_stable()


def test_a_shared_datasheet_with_a_gain_and_an_offset_is_a_stated_error():
    record = echoed_record(0.05, steps=100) | {"na": 1, "nb": 1}
    sheet = tf.Shared(tf.Uniform(bound=tf.Datasheet("1 % of reading + 0.01")))
    stated = tf.oe(**record, noise=tf.Gaussian(sd=0.04) + sheet)
    assert stated.dc_gain().equals(tf.oe(**record, noise=tf.Gaussian(sd=0.04) + sheet, model_error=0).dc_gain())
    assert "dynamics that the model lacks" not in str(stated)
    assert "dynamics that the model lacks" in str(tf.oe(**record, noise=tf.Gaussian() + sheet))
