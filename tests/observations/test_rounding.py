"""The guarantee allows for the last place of the type that was given, and rounding alone must repeat."""

import numpy as np
import pandas as pd
import pytest

import tightfit as tf

TRUTH = np.array([300.00037, 0.8123457])
HALF_STEP = tf.Bounded(bound=0.0005)


def record(count, seed):
    x = np.random.default_rng(seed).uniform(50, 90, count)
    X = np.column_stack([np.ones(count), x])
    return X, (X @ TRUTH).round(3)


def holds(box, truth=TRUTH):
    return bool(((box.lower <= truth) & (truth <= box.upper)).all())


@pytest.mark.parametrize(("x_type", "y_type"), [("f8", "f4"), ("f4", "f8"), ("f4", "f4"), ("f2", "f2")])
def test_narrow_types_never_lose_the_truth(x_type, y_type):
    for seed in range(10):
        X, y = record(2000, seed)
        assert holds(tf.Problem(X.astype(x_type), y.astype(y_type), noise=HALF_STEP).worst_case())


def test_the_same_numbers_as_doubles_do_conflict():
    X, y = record(2000, 0)
    with pytest.raises(tf.InconsistentDataError):
        tf.Problem(X, y.astype("f4").astype(float), noise=HALF_STEP).worst_case()


def test_frames_further_rows_outliers_and_balls():
    X, y = record(30_000, 1)
    frame = pd.DataFrame({"one": X[:, 0], "x": X[:, 1].astype("f4")})
    assert holds(tf.estimate(frame[:2000], pd.Series(y[:2000], dtype="f4"), noise=tf.Rounded(step=0.001)).worst_case)
    longer = tf.Problem(X[:9], y[:9], noise=HALF_STEP).extended(X[9:].astype("f4"), y[9:].astype("f4"))
    assert len(longer.readings.y) < 15_000
    assert holds(longer.worst_case())
    wild = np.r_[1e30, y[1:300]].astype("f4")
    box = tf.Problem(X[:300].astype("f4"), wild, noise=HALF_STEP, outliers=1).worst_case()
    assert holds(box)
    assert box.radius < 0.01
    exact = (X[:50] @ TRUTH).astype("f4")
    assert holds(tf.Problem(X[:50].astype("f4"), exact, noise=tf.UniformBall(radius=1e-7)).worst_case())


def test_a_mapped_file_is_allowed_for_block_by_block(tmp_path, monkeypatch):
    monkeypatch.setattr("tightfit.observations.gathering.BLOCK", 30_000)
    X, y = record(50_000, 2)
    np.save(tmp_path / "X.npy", X.astype("f4"))
    problem = tf.Problem(np.load(tmp_path / "X.npy", mmap_mode="r"), y.astype("f4"), noise=HALF_STEP)
    assert problem.readings.dropped is not None
    assert holds(problem.worst_case())


def test_integers_past_what_a_double_holds():
    y = 2**60 + 37 + np.array([-10, 3, 10])
    box = tf.Problem(np.ones(3), y, noise=tf.Bounded(bound=10)).worst_case()
    assert int(box.lower[0]) <= 2**60 + 37 <= int(box.upper[0])


def test_a_bound_in_a_narrow_type_is_no_smaller_than_the_decimal():
    assert float(np.float32(0.7)) < 0.7 <= tf.Bounded(bound=np.float32(0.7)).bound < 0.7000001
    assert tf.Bounded(low=np.float32(-0.7), high=np.float32(0.7)).low <= -0.7


def test_inputs_too_coarse_to_guarantee_anything_are_refused():
    t = 1e7 + np.linspace(0.1, 0.9, 12)
    with pytest.raises(tf.InputError, match="too few digits"):
        tf.Problem(np.column_stack([np.ones(12), t]).astype("f4"), t - 1e7, noise=tf.Bounded(bound=1))


def test_repeats_differ_only_if_no_true_value_gives_both():
    X = [1, 1, 2]
    assert tf.Problem(X, [1.2, 1.23, 2.46], noise=tf.Rounded(step=[0.1, 0.01, 0.01])).worst_case().radius < 0.005
    for y in ([1.2, 1.3, 2.5], [1.2, 1.5, 2.5], np.array([300.1, 300.2, 600.3], "f4")):
        with pytest.raises(tf.NoiseModelError, match="different readings in rows 0 and 1"):
            tf.Problem(X, y, noise=tf.Rounded(step=0.1))
    wild = tf.Problem([1, 1, 1, 2], [1.2, 1.2, 7.0, 2.4], noise=tf.Rounded(step=0.1), outliers=1)
    assert holds(wild.worst_case(), 1.21)
