"""The filter and the smoother, against batch programmes, rejection sampling and simulated coverage."""

import pickle

import numpy as np
import pytest
from filters import filter_for, held
from hypothesis import given
from hypothesis import strategies as st
from references.systems import SYSTEMS, System, rotation

import tightfit as tf

STABLE, TRACKER = SYSTEMS["stable, 2"], SYSTEMS["tracker, 2"]


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_guaranteed_box_holds_the_state_and_is_nearly_exact(name):
    system = SYSTEMS[name]
    for extreme in (True, False):
        x, u, y = system.record(1000, extreme=extreme)
        track = filter_for(system, risk=None).run(y, u)
        assert held(track, x, "worst_").all()
    exact = {k: system.batch_box(u, y[: k + 1], k) for k in (5, 100, 150, 200)}
    for k, (lower, upper) in exact.items():
        assert (track.worst_lower[k] <= lower + 1e-6).all()
        assert (track.worst_upper[k] >= upper - 1e-6).all()
    assert np.mean([(track.upper - track.lower)[k] / (box[1] - box[0]) for k, box in exact.items()]) < 1.02


@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([0.0, 1e-6, 1.0]), st.sampled_from([0.0, 1e-6, 1.0]))
def test_any_system_keeps_its_guarantee(seed, n, w, v):
    rng = np.random.default_rng(seed)
    system = System(
        rng.standard_normal((n, n)) / n**0.5, rng.standard_normal((n, 2)), rng.standard_normal((2, n)), w, v
    )
    x, u, y = system.record(40, seed, extreme=seed % 2)
    y[rng.random(y.shape) < 0.2] = np.nan
    track = filter_for(system, risk=None, window=2 + seed % 9).run(y, u)
    assert held(track, x, "worst_").all()


@pytest.mark.parametrize("name", ["stable, 2", "unstable, 3"])
def test_the_probable_box_covers_and_lies_inside(name):
    x, u, y = SYSTEMS[name].record(2000, 1)
    track = filter_for(SYSTEMS[name], risk=0.1).run(y, u)
    assert 0.88 < held(track, x).mean() < 0.94
    assert ((track.worst_lower <= track.lower) & (track.upper <= track.worst_upper)).all()


def test_the_probable_box_and_the_smoother_against_rejection():
    (x, u, y), rng = TRACKER.record(5, 2), np.random.default_rng(0)
    paths = rng.uniform(-3, 3, (1, 2_000_000, 2))
    for k in range(5):
        paths = paths[:, np.abs(paths[-1, :, 0] - y[k]) <= 0.5]
        paths = np.r_[paths, [paths[-1] @ TRACKER.A.T + u[k] + rng.uniform(-1, 1, (paths.shape[1], 1)) @ TRACKER.G.T]]
    filtered, smoothed = filter_for(TRACKER).run(y, u), filter_for(TRACKER).smooth(y, u)
    for track, k in ((filtered, 4), (smoothed, 1)):
        assert 0.945 < ((track.lower[k] <= paths[k]) & (paths[k] <= track.upper[k])).all(axis=1).mean() < 0.975
    assert np.array([smoothed.worst_lower[1], smoothed.worst_upper[1]]) == pytest.approx(TRACKER.batch_box(u, y, 1))
    assert held(smoothed, x, "worst_").all()


def test_an_impossible_reading_changes_nothing_and_a_surprising_one_collapses_nothing():
    _, u, y = STABLE.record(30, 3)
    first, second = filter_for(STABLE), filter_for(STABLE)
    first.run(y, u), second.run(y, u)
    with pytest.raises(tf.InconsistentDataError, match="step 30"):
        first.update(50)
    with pytest.raises(tf.InconsistentDataError):
        first.run([0, 50], u[:2])
    assert first.update(0.1).upper.tolist() == pickle.loads(pickle.dumps(second)).update(0.1).upper.tolist()
    assert second.run([np.nan, 50, 0], u[:3], skip=True).skipped == (31,)

    walk = tf.Filter(
        A=1, C=1, process_noise=tf.Uniform(bound=1), measurement_noise=tf.Rounded(step=0.2), initial=(0, 0)
    )
    found = walk.run([*[np.nan] * 10, 9.9])
    assert 9.79 < found.lower[-1, 0] < found.value[-1, 0] < 9.84 < found.upper[-1, 0] < 10
    assert 1.8 < np.ptp(walk.update(np.nan).table().to_numpy()[0, 1:3]) < 2.1


def test_steps_one_by_one_matrices_by_step_and_limits_on_the_state():
    turns = np.array([rotation(0.1 * k) for k in range(20)])
    options = {
        "C": [1, 0],
        "process_noise": tf.Bounded(bound=[0.1, 0.2]),
        "measurement_noise": tf.Bounded(low=0, high=1),
        "initial": (-1, 1),
        "bounds": (None, [9, 0.5]),
    }
    track, stepped = tf.Filter(A=turns, **options).run(np.full(20, 0.5)), tf.Filter(A=np.eye(2), **options)
    for k in range(20):
        assert stepped.update(0.5).upper.tolist() == track.upper[k].tolist()
        stepped.predict(A=turns[k])
    assert (track.risk, track.upper[:, 1].max()) == (0, 0.5)
    assert track.plot("x1").get_ylabel() == "x1"


def test_a_vague_start_and_no_disturbance():
    system = System(rotation(np.pi / 4), np.eye(2), [[1, 0]], 0.0, 0.1)
    x, u, y = system.record(300, 4)
    track = filter_for(system, initial=(-1e9, 1e9)).run(y, u)
    assert held(track, x, "worst_").all()
    assert 1e-5 < (track.upper - track.lower)[-1].min() < (track.worst_upper - track.worst_lower)[-1].max() < 0.03


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"C": [1, 0, 0]}, "C has shape"),
        ({"initial": (-np.inf, 0)}, "finite"),
        ({"process_noise": tf.Gaussian()}, "cannot learn"),
        ({"measurement_noise": tf.Uniform(bound=[1, 2])}, "1 components"),
        ({"risk": 1e-9}, "smallest risk"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(tf.InputError, match=words):
        filter_for(STABLE, **options)
