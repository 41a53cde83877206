"""Uncertain matrices, feedthrough, and systems in continuous time."""

from fractions import Fraction

import numpy as np
import pytest
from filters import filter_for, held
from references.systems import SYSTEMS
from scipy import linalg, signal

import tightfit as tf

STABLE = SYSTEMS["stable, 2"]
SMALL = tf.Bounded(bound=0.01)
NONE = tf.Bounded(bound=0)
OSCILLATOR = (np.array([[0, 1], [-4, -0.3]]), np.array([[0], [1.0]]), np.array([[1.0, 0]]), np.array([[0.5]]))


@pytest.mark.parametrize("varying", [False, True])
def test_any_matrices_within_their_bounds_keep_the_guarantee(varying):
    rng = np.random.default_rng(0)
    u = 3 * rng.choice([-1.0, 1.0], (100, 2))
    signs = rng.choice([-1.0, 1.0], (100 if varying else 1, 2, 2, 2))
    x = [np.array([2.0, -1.0])]
    for k in range(99):
        of_A, of_B = signs[k % len(signs)]
        x.append((STABLE.A + 0.02 * of_A) @ x[-1] + (np.eye(2) + 0.05 * of_B) @ u[k])
    y = np.array(x) @ STABLE.C.T
    tracker = filter_for(STABLE, A_bound=0.02, B_bound=np.full((2, 2), 0.05))
    for track in (tracker.smooth(y, u), tracker.run(y, u)):
        assert track.risk == 0
        assert held(track, x, "worst_").all()
        assert (track.upper - track.lower)[20:].mean() < 2.5
    with pytest.raises(tf.InconsistentDataError):
        filter_for(STABLE, risk=None).run(y, u)


def test_the_limits_of_an_uncertain_gain_are_exact():
    model = {"A": 0.5, "B": 2, "C": 1, "A_bound": 0.1, "B_bound": 0.25, "initial": (1, 2)}
    assert tf.Filter(**model, process_noise=NONE, measurement_noise=SMALL).predict(4).upper == pytest.approx([10.2])


def test_feedthrough_is_taken_off_the_readings():
    u = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    y = signal.dlsim((STABLE.A, np.eye(2), STABLE.C, np.zeros((1, 2)), 1), u)[1]
    D = np.array([[3.0, -1.0]])
    plain = filter_for(STABLE).run(y, u)
    assert filter_for(STABLE, D=D).run(y + u @ D.T, u).worst_upper == pytest.approx(plain.worst_upper)
    assert filter_for(STABLE, D=D).update(y[0] + D @ u[0], u[0]).worst_upper == pytest.approx(plain.worst_upper[0])
    with pytest.raises(tf.InputError, match="needs u"):
        filter_for(STABLE, D=D).update(0.0)


def test_the_guarantee_holds_in_exact_arithmetic_far_from_the_origin():
    rng = np.random.default_rng(1)
    A = np.array([[1, 0.1], [0, 1]])
    exact = np.vectorize(Fraction)
    x = [exact([1e9 + 0.1, 1e3 / 3])]
    u = rng.uniform(-1, 1, (60, 2))
    for push in u[:-1]:
        x.append(exact(A) @ x[-1] + exact(push) + exact(1e-7 * rng.choice([-1.0, 1.0], 2)))
    y = np.array([float(state[0]) for state in x])
    noises = {"process_noise": tf.Bounded(bound=1e-7), "measurement_noise": tf.Bounded(bound=2.0**-24)}
    track = tf.Filter(A=A, B=np.eye(2), C=[1, 0], **noises, initial=(0, 2e9)).run(y, u)
    assert ((exact(track.lower) <= x) & (x <= exact(track.upper))).all()
    assert (track.upper - track.lower)[-1, 0] < 1e-12 * y[-1]


def test_a_discrete_system_of_python_control():
    control = pytest.importorskip("control")
    system = control.c2d(control.ss(*OSCILLATOR, states=["height", "speed"]), 0.1)
    options = {"process_noise": SMALL, "measurement_noise": SMALL, "initial": (-1, 1)}
    u = np.sin(np.arange(30))
    y = control.forced_response(system, U=u).outputs
    track = tf.Filter.from_control(system, **options).run(y, u)
    assert track.names == ("height", "speed")
    assert track.upper == pytest.approx(
        tf.Filter(A=system.A, B=system.B, C=system.C, D=system.D, **options).run(y, u).upper
    )
    sampled = tf.Filter.from_control(control.ss(*OSCILLATOR), dt=0.1, **options).run(y, u)
    assert sampled.upper == pytest.approx(track.upper)
    with pytest.raises(tf.InputError, match="discrete time"):
        tf.Filter.from_control(system, dt=0.2, **options)


def oscillations(times, u, disturbance, parts=20):
    """The states at the time stamps. `disturbance(time left)` acts on the speed."""
    A, B, _, _ = OSCILLATOR
    x = [np.array([0.5, 0.0])]
    for interval, held_input in zip(np.diff(times), u, strict=False):
        step = linalg.expm(np.block([[A, B], [np.zeros((1, 3))]]) * interval / parts)[:2]
        state = x[-1]
        for part in range(parts):
            state = step @ np.r_[state, held_input + disturbance(interval * (1 - (part + 0.5) / parts))]
        x.append(state)
    return np.array(x)


def test_irregular_time_stamps_in_every_form():
    rng = np.random.default_rng(2)
    times = np.cumsum(rng.integers(10, 500, 20)) / 1000
    u = rng.uniform(-1, 1, 20)
    x = oscillations(times, u, lambda left: 0.0)
    y = x[:, 0] + 0.5 * u

    def tracker(**options):
        noises = {"process_noise": tf.Bounded(bound=1e-9), "measurement_noise": SMALL}
        return tf.Filter.from_control(signal.StateSpace(*OSCILLATOR), **noises, initial=(-1, 1), **options)

    track = tracker().run(y, u, times=times)
    assert held(track, x).all()
    assert (track.upper - track.lower)[-1, 0] < 2 * 0.01
    dates = np.datetime64("2030-01-01") + np.rint(1000 * times).astype("timedelta64[ms]")
    in_two_calls = tracker()
    in_two_calls.run(y[:8], u[:8], times=dates[:8])
    stepped = tracker()
    for k in range(19):
        stepped.update(y[k], u[k])
        stepped.predict(u[k], dt=times[k + 1] - times[k])
    assert tracker(dt=np.diff(times)).run(y, u).upper == pytest.approx(track.upper)
    assert in_two_calls.run(y[8:], u[8:], times=dates[8:]).upper == pytest.approx(track.upper[8:])
    assert stepped.update(y[19], u[19]).upper == pytest.approx(track.upper[19])
    with pytest.raises(tf.InputError, match="backwards"):
        tracker().run(y, u, times=times[::-1])
    with pytest.raises(tf.InputError, match="is not known"):
        tracker().run(y, u)


def test_a_disturbance_may_vary_within_a_step():
    # Over one whole swing, a force that is held does almost nothing, and one that keeps time with the swing a lot.
    times = [0, np.pi]
    pushed = oscillations(times, [0], lambda left: np.sign(np.sin(2 * left)), 200)[1, 0]
    steady = oscillations(times, [0], lambda left: 1.0)[1, 0]
    options = {"process_noise": tf.Bounded(bound=1), "measurement_noise": SMALL, "initial": ([0.5, 0], [0.5, 0])}
    tracker = tf.Filter.from_control(signal.StateSpace(*OSCILLATOR), disturbance=[0, 1], **options)
    assert steady + 0.5 < pushed < tracker.predict(0, dt=np.pi).upper[0] < 2.5 * pushed


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"A": np.ones(100_000)}, "30 states"),
        ({"C": np.ones((100_000, 2))}, "30 outputs"),
        ({"G": np.ones((2, 100_000))}, "30 disturbances"),
        ({"B": np.ones((2, 100_000))}, "100 inputs"),
        ({"A": None}, "needs the matrices"),
        ({"A_bound": -0.1}, "negative"),
        ({"B": None, "B_bound": 0.1}, "has no B"),
        ({"D": [1, 2, 3]}, "D has shape"),
        ({"dt": 0.1}, "continuous-time"),
        ({"outliers": 2}, "pair"),
        ({"outliers": (5, 5)}, "every reading"),
        ({"outliers": (100, 1000)}, "up to 30"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(tf.InputError, match=words):
        filter_for(STABLE, **options)


@pytest.mark.parametrize("rate", [1.0, 100.0, 1000.0])
def test_a_quick_system_is_bounded_by_its_disturbance(rate):
    """With dx/dt = −a x + a w and |w| ≤ 1, a state that starts within ±1 can reach either end, and no further."""
    noises = {"process_noise": tf.Bounded(bound=1), "measurement_noise": tf.Bounded(bound=1e6)}
    made = tf.Filter(A=-rate, C=1, continuous=True, dt=1, disturbance=rate, initial=(-1, 1), **noises)
    limits = made.run(np.zeros(3)).table().iloc[-1]
    assert 1 <= limits["worst_upper"] < 1.15
    assert -1.15 < limits["worst_lower"] <= -1
