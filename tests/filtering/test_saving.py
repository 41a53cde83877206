"""A filter that is saved in mid-run goes on with the same answers."""

import hashlib
import json

import numpy as np
import pytest
from filters import filter_for, filter_of
from references.machines import MACHINES
from references.systems import MANUAL, System
from scipy import signal, stats

import tightfit as tf

TWO_SENSORS = System(MANUAL.A, MANUAL.G, [[1, 0], [1, 0]], 0.05, 0.5)
STEPS = 24


def linear(**options):
    _, u, y = TWO_SENSORS.record(STEPS, 1)
    return filter_for(TWO_SENSORS, **options), y, u, {}


def stuck():
    tracker, y, u, _ = linear()
    y[8:, 1] = 40.0
    return tracker, y, u, {"skip": True}


def glitches():
    tracker, y, u, _ = linear(outliers=(2, 8), window=15)
    y[[9, 11], 0] += [9, 1.1]
    return tracker, y, u, {}


def lost_robot():
    machine = MACHINES["unicycle, ranges"]
    _, u, y = machine.record(STEPS)
    y[1:11] = np.nan  # so that the heading is still being sought when the filter is saved
    return filter_of(machine, initial=([2, -1, -4], [4, 1, 4])), y, u, {}


def continuous(times):
    noise = tf.Uniform(bound=0.1)
    options = {"disturbance": 1, "process_noise": noise, "measurement_noise": noise, "initial": (-1, 1)}
    tracker = tf.Filter.from_control(signal.StateSpace(-1, 1, 1, 0), **options)
    return tracker, np.zeros(STEPS), np.zeros(STEPS), {"times": times}


SQUARES = np.arange(STEPS) ** 2
BY_STEP = [tf.Uniform(bound=np.linspace(0.5, 1, STEPS)), tf.Uniform(bound=tf.Datasheet("1 % of reading + 0.5"))]
CASES = {
    "limits on the state": lambda: linear(bounds=(-99, None), constraints=([[1, 1]], [999]), risk=0.2, rng=7),
    "guaranteed": lambda: linear(risk=None, D=np.zeros((2, 2)), A=np.tile(MANUAL.A, (STEPS, 1, 1))),
    "uncertain": lambda: linear(A_bound=0.001, B_bound=0.01),
    "by step": lambda: linear(measurement_noise=BY_STEP),
    "no guarantee": lambda: linear(measurement_noise=[tf.Density(stats.t(4, 0, 0.3)), tf.Gaussian(sd=0.3)]),
    "sum": lambda: linear(measurement_noise=tf.Uniform(bound=0.5) + tf.Uniform(bound=0.1)),
    "stuck": stuck,
    "glitches": glitches,
    "lost robot": lost_robot,
    "seconds": lambda: continuous(SQUARES / 100),
    "dates": lambda: continuous(np.datetime64("2030-01-01") + SQUARES.astype("timedelta64[ms]")),
}


@pytest.mark.parametrize("name", CASES)
def test_the_same_answers_after_loading(name, tmp_path):
    tracker, y, u, options = CASES[name]()

    def follow(made, steps):
        own = {key: value[steps] if key == "times" else value for key, value in options.items()}
        return made.run(y[steps], u[steps], **own).to_dict()

    follow(tracker, slice(0, 12))
    tracker.save(tmp_path / "filter.json")
    loaded = tf.load(tmp_path / "filter.json")
    assert follow(loaded, slice(12, None)) == follow(tracker, slice(12, None))


def test_before_any_reading_and_with_a_move_of_its_own(tmp_path):
    tracker = filter_for(MANUAL)
    for _ in range(2):
        tracker.save(tmp_path / "filter.json")
        assert tf.load(tmp_path / "filter.json").update(0.3).to_dict() == tracker.update(0.3).to_dict()
        tracker.predict([0, 0], A=[[1, 0.5], [0, 1]], noise=tf.Uniform(bound=0.3))


def rewrite(path, part, name, value):
    """Change one field of the saved state, and make the checksum fit."""
    document = json.loads(path.read_text("utf-8"))
    state = document["content"]["state"]
    (state[part] if part else state)[name] = value
    document["sha256"] = hashlib.sha256(json.dumps(document["content"], separators=(",", ":")).encode()).hexdigest()
    path.write_text(json.dumps(document))


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("window", "A", [[[1.0]]]),
        ("window", "steps", []),
        ("window", "wrong", [[0, 0]] * 9),
        ("window", "wrong", [[0, 5]]),
        (None, "particles", [[0.0], [0.0]]),
        (None, "window", 3),
        ("move", "u", [1.0]),
        ("progress", "tests", {"sums": [0.0]}),
    ],
)
def test_a_file_with_the_wrong_shapes_is_refused(part, name, value, tmp_path):
    tracker, y, u, _ = linear()
    tracker.run(y[:3], u[:3])
    path = tmp_path / "filter.json"
    tracker.save(path)
    rewrite(path, part, name, value)
    with pytest.raises(tf.InputError, match=f"damaged.*{name}"):
        tf.load(path)


def test_the_window_and_the_particles_are_enough_to_go_on(tmp_path):
    tracker, y, u, _ = linear()
    tracker.run(y[:12], u[:12])
    tracker.save(tmp_path / "filter.json")
    rewrite(tmp_path / "filter.json", None, "progress", {"method": 0})
    found = tf.load(tmp_path / "filter.json").run(y[12:], u[12:])
    expected = tracker.run(y[12:], u[12:])
    assert found.worst_upper == pytest.approx(expected.worst_upper, abs=0.01)
    assert found.upper == pytest.approx(expected.upper, abs=0.05)
