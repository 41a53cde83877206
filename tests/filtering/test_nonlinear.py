"""Nonlinear models, against machines that are simulated without the product."""

import numpy as np
import pytest
from filters import filter_for, filter_of, held
from references.machines import MACHINES, wrapped
from references.systems import MANUAL

import tightfit as tf

#: The steps in which the unicycle goes once round its circle.
LAP = 190
RANGES = MACHINES["unicycle, ranges"]
BEARINGS = MACHINES["unicycle, bearings"]


def on_the_turn_of(track, x):
    """The states, with the heading on the same turn as the track's."""
    x = x.copy()
    middle = (track.worst_lower[:, 2] + track.worst_upper[:, 2]) / 2
    x[:, 2] = middle + wrapped(x[:, 2] - middle)
    return x


@pytest.mark.parametrize("name", MACHINES)
def test_the_guaranteed_box_holds_and_does_not_grow(name):
    machine = MACHINES[name]
    for extreme, steps in ((True, 100), (False, 2 * LAP + 20)):
        x, u, y = machine.record(steps, 1, extreme=extreme)
        track = filter_of(machine, risk=None).run(y, u)
        assert held(track, x, "worst_").all()
    widths = track.upper - track.lower
    assert (widths[-LAP:].mean(axis=0) < 1.3 * widths[20:-LAP].mean(axis=0)).all()
    assert (widths[-LAP:].mean(axis=0) < 0.7 * np.ptp(machine.initial, axis=0)).all()


def test_the_probable_box_against_rejection():
    machine = MACHINES["pendulum"]
    _, u, y = machine.record(4, 2)
    rng = np.random.default_rng(0)
    paths = rng.uniform(*machine.initial, (400_000, 2)).T[None]
    for k in range(4):
        paths = paths[:, :, np.abs(np.sin(paths[-1, 0]) - y[k]) <= machine.v[0]]
        pushes = np.array(machine.w)[:, None] * rng.uniform(-1, 1, paths.shape[1:])
        paths = np.r_[paths, [machine.move(paths[-1], u[k]) + pushes]]
    tracker = filter_of(machine)
    for track, k, most in ((tracker.smooth(y, u), 1, 0.998), (tracker.run(y, u), 3, 0.98)):
        states = paths[k].T
        assert 0.945 < ((track.lower[k] <= states) & (states <= track.upper[k])).all(axis=1).mean() < most
        assert ((track.worst_lower[k] <= states) & (states <= track.worst_upper[k])).all()


def test_a_linear_model_gives_the_same_limits_as_expressions():
    _, u, y = MANUAL.record(40, 3)
    written = {"transition": ["x0 + x1 + a", "x1 + b"], "measurement": ["x0"], "inputs": ["a", "b"]}
    track = filter_for(MANUAL, A=None, B=None, C=None, **written, risk=None).run(y, u)
    assert track.upper == pytest.approx(filter_for(MANUAL, risk=None).run(y, u).upper, abs=1e-8)


@pytest.mark.parametrize("machine", [RANGES, BEARINGS])
@pytest.mark.parametrize("heading", [0.0, 3.14])
def test_an_unknown_heading_is_found(machine, heading):
    start = [2.0, 1.0, heading]
    x, u, y = machine.record(50, 4, initial=(start, start))
    tracker = filter_of(machine, initial=([-3, -3, -np.pi], [3, 3, np.pi]), risk=None)
    for track in (tracker.smooth(y, u), tracker.run(y, u)):
        assert held(track, on_the_turn_of(track, x), "worst_").all()
        assert (track.upper - track.lower)[-1, 2] < 0.8


@pytest.mark.parametrize(
    ("transition", "measurement", "unit"),
    [
        ("heading + 0.3", "heading", 1),
        ("arctan2(sin(heading + 0.3), cos(heading + 0.3))", "heading", 1),
        ("(heading + 0.3 + pi) % (2 * pi) - pi", "arctan2(sin(heading), cos(heading))", 1),
        ("heading + 0.3", "degrees(heading) % 360", 180 / np.pi),
    ],
)
def test_a_compass_wraps(transition, measurement, unit):
    heading = 0.3 * np.arange(30)
    track = tf.Filter(
        transition=[transition, "0.5 * drift + sin(heading)"],
        measurement=[measurement],
        names=["heading", "drift"],
        process_noise=tf.Uniform(bound=0.01),
        measurement_noise=tf.Uniform(bound=0.05 * unit),
        initial=(-0.5, 0.5),
    ).run(wrapped(heading) * unit)
    assert track.value[:, 0] == pytest.approx(heading, abs=0.02)
    assert (track.worst_upper - track.worst_lower)[:, 0] == pytest.approx(0.1)


def test_bounds_of_one_turn_do_not_stop_an_angle():
    x, u, y = BEARINGS.record(70, 3)
    assert x[-1, 2] > np.pi
    assert held(filter_of(BEARINGS, bounds={"heading": (-np.pi, np.pi)}, risk=None).run(y, u), x, "worst_").all()
    wrapping = [*BEARINGS.expressions["transition"][:2], "(heading + 0.1 * turn) % (2 * pi)"]
    with pytest.raises(tf.InputError, match="must not wrap"):
        filter_of(BEARINGS, transition=wrapping, bounds={"heading": (0, 3)})


def test_a_stuck_sensor_of_a_nonlinear_model():
    x, u, y = RANGES.record(80, 7)
    y[20:, 1] = y[20, 1]
    track = filter_of(RANGES).run(y, u, skip=True)
    assert list(track.suspect_sensors) == ["y1"]
    assert held(track, x, "worst_")[40:].all()
    assert held(track, x)[40:].mean() > 0.8


def test_outliers_and_skipping_in_a_nonlinear_model():
    x, u, y = BEARINGS.record(40, 5)
    y[[12, 30], [1, 2]] += 2.0
    for options, skip in (({"outliers": (1, 5)}, False), ({}, True)):
        track = filter_of(BEARINGS, **options).run(y, u, skip=skip)
        assert track.suspects == ((12, "y1"), (30, "y2"))
        assert held(track, x, "worst_").all()


@pytest.mark.parametrize(
    ("transition", "measurement", "move", "read"),
    [
        ("0.9 * x - 0.05 * sign(x)", "abs(x)", lambda x: 0.9 * x - 0.05 * np.sign(x), np.abs),
        ("clip(1.5 * x, -1, 1)", "floor(4 * x)", lambda x: np.clip(1.5 * x, -1, 1), lambda x: np.floor(4 * x)),
        ("0.5 * x + 1", "sqrt(x)", lambda x: 0.5 * x + 1, np.sqrt),
        ("0.5 * x + 1", "1 / x", lambda x: 0.5 * x + 1, np.reciprocal),
    ],
)
def test_jumps_kinks_and_gaps_keep_the_guarantee(transition, measurement, move, read):
    w, v = np.random.default_rng(6).uniform(-0.05, 0.05, (2, 25))
    x = [0.7]
    for push in w[:-1]:
        x.append(move(x[-1]) + push)
    noise = tf.Uniform(bound=0.05)
    model = {"transition": transition, "measurement": measurement, "names": ["x"], "initial": (-2, 2)}
    track = tf.Filter(**model, process_noise=noise, measurement_noise=noise).run(read(np.array(x)) + v)
    assert held(track, np.array(x)[:, None], "worst_").all()
    assert (track.worst_upper - track.worst_lower)[-1, 0] < 0.5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"inputs": ["speed"]}, "uses turn"),
        ({"measurement": None}, "both transition and measurement"),
        ({"A": np.eye(3)}, "no matrix but G"),
        ({"names": ["east", "north"]}, "list of 3 names"),
        ({"inputs": ["speed", "turn", "east"]}, "both a state and an input"),
        ({"measurement": ["__import__('os')"] * 3}, "measurement"),
        ({"transition": [np.sin] * 3}, "list of texts"),
        ({"transition": ["east"] * 100_000}, "30 states"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(tf.InputError, match=words):
        filter_of(RANGES, **options)
