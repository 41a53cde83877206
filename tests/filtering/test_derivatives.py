"""A filter whose model is differential equations."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import StateSpace

import tightfit as tf

TANK = {"derivatives": {"level": "inflow - 0.3 * sqrt(level)"}, "measurement": ["level"], "inputs": ["inflow"]}
NOISES = {"process_noise": tf.Uniform(bound=0.01), "measurement_noise": tf.Uniform(bound=0.1)}


def simulated(rates, read, state, inputs, times, seed):
    """The states and the readings, with every error at its bound."""
    rng = np.random.default_rng(seed)
    states = [np.array(state, float)]
    for u, span in zip(inputs, np.diff(times), strict=False):
        moved = solve_ivp(lambda _, x, u=u: rates(x, u), (0, span), states[-1], "DOP853", rtol=1e-12, atol=1e-14).y[
            :, -1
        ]
        states.append(moved + 0.01 * (1 - 1e-8) * rng.choice([-1, 1], len(state)))
    states = np.array(states)
    return states, read(states) + 0.1 * (1 - 1e-8) * rng.choice([-1, 1], len(states))


def escapes(track, states):
    return int(((states < track.worst_lower) | (states > track.worst_upper)).sum())


def test_a_tank_stays_within_both_boxes_and_goes_on_from_a_file(tmp_path):
    inflow = np.repeat([0.6, 0.1], 8)
    states, y = simulated(lambda x, u: u - 0.3 * np.sqrt(x), lambda x: x[:, 0], [1], inflow, np.arange(16) / 2, 0)
    tracker = tf.Filter(**TANK, **NOISES, dt=0.5, initial=(0, 10))
    assert escapes(tracker.run(y, inflow), states) == 0
    tracker.save(tmp_path / "tank.json")
    np.testing.assert_allclose(
        tf.load(tmp_path / "tank.json").predict(0.2).worst_upper, tracker.predict(0.2).worst_upper
    )
    wrong = tf.Filter(**TANK, **NOISES, dt=0.25, initial=(0, 10), risk=None)
    with pytest.raises(tf.InconsistentDataError):
        wrong.run(y, inflow)


@pytest.mark.parametrize("seed", range(2))
def test_a_pendulum_at_uneven_times_does_not_escape(seed):
    times = np.cumsum(np.random.default_rng(seed).uniform(0.1, 0.5, 25))
    states, y = simulated(lambda x, _: [x[1], -4 * np.sin(x[0])], lambda x: x[:, 0], [1, 0], times, times, seed)
    swinging = {"speed": "-4 * sin(angle)", "angle": "speed"}
    tracker = tf.Filter(derivatives=swinging, measurement="angle", **NOISES, initial=(-2, 2), risk=None)
    track = tracker.run(y, times=times)
    assert escapes(track, states[:, ::-1]) == 0
    assert (track.worst_upper[-1] - track.worst_lower[-1] < 0.5).all()


def test_a_battery_is_read_through_its_table():
    knots, volts = [0, 0.2, 0.8, 1], [30, 35, 39, 42]
    current = np.full(20, 0.03)
    states, y = simulated(
        lambda _, u: [-u], lambda x: np.interp(x[:, 0], knots, volts), [0.9], current, np.arange(20), 0
    )
    stated = {"derivatives": {"charge": "-current"}, "measurement": f"interp(charge, {knots}, {volts})"}
    track = tf.Filter(**stated, **NOISES, inputs=["current"], dt=1, initial=(0, 1), risk=None).run(y, current)
    assert escapes(track, states) == 0
    assert (track.worst_upper - track.worst_lower).max() < 0.035


def test_linear_equations_give_the_box_of_the_linear_filter():
    u = np.sin(np.arange(12))
    _, y = simulated(lambda x, u: [x[1], u - x[0] - x[1] / 2], lambda x: x[:, 0], [1, 0], u, np.arange(12) / 2, 1)
    options = NOISES | {"dt": 0.5, "initial": (-2, 2), "risk": None}
    ours = tf.Filter(derivatives={"x": "v", "v": "u - x - v / 2"}, measurement="x", inputs="u", **options).run(y, u)
    linear = tf.Filter.from_control(StateSpace([[0, 1], [-1, -0.5]], [[0], [1]], [[1, 0]], 0), **options).run(y, u)
    np.testing.assert_allclose([ours.lower, ours.upper], [linear.lower, linear.upper], atol=3e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"derivatives": {"level": "-k * level"}}, "derivative '-k \\* level' uses k"),
        ({"names": ["height"]}, "names the states already"),
        ({"transition": ["level"]}, "with no transition"),
        ({"dt": None}, "is not known"),
    ],
)
def test_bad_models_are_refused(change, message):
    with pytest.raises(tf.InputError, match=message):
        tf.Filter(**TANK | NOISES | {"dt": 1, "initial": (1, 2), "risk": None} | change).predict(0.1)
