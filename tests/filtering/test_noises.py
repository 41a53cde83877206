"""Noise as sensors have it, against the Kalman filter and quadrature."""

import numpy as np
import pytest
from filters import filter_for, held
from references.systems import MANUAL, kalman
from scipy import stats

import tightfit as tf

STILL = {"A": 1, "process_noise": tf.Uniform(bound=0), "initial": (-2, 2)}


@pytest.mark.parametrize("sd", [0.3, 1e-4])
def test_normal_noise_gives_the_limits_of_the_kalman_filter_and_smoother(sd):
    C = np.array([[1.0, 0.0], [1.0, 1.0]])
    Q = np.array([[0.01, 0.004], [0.004, 0.0025]])
    R = sd**2 * np.array([[1.0, 0.8], [0.8, 1.0]])
    rng = np.random.default_rng(0)
    x = np.zeros((40, 2))
    for k in range(39):
        x[k + 1] = MANUAL.A @ x[k] + rng.multivariate_normal([0, 0], Q)
    y = x @ C.T + rng.multivariate_normal([0, 0], R, 40)
    y[20:23, 1] = np.nan
    noises = {"process_noise": tf.Gaussian(cov=Q), "measurement_noise": tf.Gaussian(cov=R)}
    tracker = tf.Filter(A=MANUAL.A, C=C, **noises, initial=(-3, 3))
    filtered, smoothed = kalman(MANUAL.A, C, Q, R, y)
    for track, (means, covariances) in ((tracker.smooth(y), smoothed), (tracker.run(y), filtered)):
        assert np.isinf(track.worst_upper).all()
        shares = []
        for k in range(10, 40):
            states = rng.multivariate_normal(means[k], covariances[k], 2000)
            shares.append(((track.lower[k] <= states) & (states <= track.upper[k])).all(axis=1).mean())
        assert 0.945 < np.mean(shares) < 0.985
        assert min(shares) > 0.93  # each step on its own, less four standard errors of 2,000 states
    assert track.to_dict()["worst_upper"][0] == [None, None]
    assert "guaranteed" not in track.summary()


def test_a_model_for_each_sensor_and_sums_against_quadrature():
    noises = [
        tf.Rounded(step=0.5) + tf.Gaussian(sd=0.1),
        tf.Density(stats.triang(0.2, -0.3, 1.0)),
        tf.Uniform(bound=0.3) + tf.Uniform(bound=0.1),
    ]
    track = tf.Filter(**STILL, C=np.ones((3, 1)), measurement_noise=noises).update([0.5, 0.6, 0.4])
    x = np.linspace(-1, 2, 30_001)
    density = stats.norm.cdf(0.75 - x, 0, 0.1) - stats.norm.cdf(0.25 - x, 0, 0.1)
    density *= stats.triang.pdf(0.6 - x, 0.2, -0.3, 1.0) * np.clip(0.4 - np.abs(0.4 - x), 0, 0.2)
    assert 0.945 < density[(track.lower <= x) & (x <= track.upper)].sum() / density.sum() < 0.975
    assert track.value == pytest.approx(np.average(x, weights=density), abs=0.01)
    assert (track.worst_lower, track.worst_upper) == (pytest.approx([0.0], abs=1e-9), pytest.approx([0.8]))


def test_in_the_worst_case_a_shared_error_adds_its_limits():
    noise = tf.Bounded(bound=0.5) + tf.Shared(tf.Uniform(bound=0.25))
    assert tf.Filter(**STILL, C=1, measurement_noise=noise).update(0.0).upper == pytest.approx([0.75])


def test_a_datasheet_follows_the_reading():
    noise = tf.Uniform(bound=tf.Datasheet("1 % of reading + 0.01"))
    tracker = tf.Filter(A=1, C=1, process_noise=tf.Uniform(bound=100), measurement_noise=noise, initial=(-99, 99))
    track = tracker.run([1.0, np.nan, 50.0])
    assert (track.worst_upper - track.worst_lower)[[0, 2], 0] == pytest.approx([0.04, 1.02])


def test_bounds_by_step_in_every_form():
    errors = np.array([0.5, 0.1, 0.9, 0.3])
    pushes = np.array([1.0, 2.0, 3.0, 4.0])
    y = [0, np.nan, np.nan, 0]
    widths = [1.0, 3.0, 7.0, 0.6]
    model = {"A": 1, "C": 1, "initial": (-9, 9)}
    for wrap in (list, lambda models: models[0]):
        noises = {
            "process_noise": wrap([tf.Uniform(bound=pushes)]),
            "measurement_noise": wrap([tf.Uniform(bound=errors)]),
        }
        tracker = tf.Filter(**model, **noises)
        track = tracker.run(y)
        assert (track.worst_upper - track.worst_lower)[:, 0] == pytest.approx(widths)
    with pytest.raises(tf.InputError, match="given for 4 steps"):
        tracker.update(0.0)
    stepped = tf.Filter(**model, process_noise=tf.Uniform(bound=9), measurement_noise=tf.Uniform(bound=9))
    for k in range(4):
        assert stepped.update(y[k], noise=tf.Uniform(bound=errors[k])).upper == pytest.approx(track.upper[k], rel=0.05)
        stepped.predict(noise=tf.Uniform(bound=pushes[k]))


def test_a_normal_sensor_adds_to_the_probable_box_and_not_to_the_guarantee():
    x, u, y = MANUAL.record(60, 1)
    both = np.c_[y, x[:, 0] + np.random.default_rng(2).normal(0, 0.05, 60)]
    noises = [tf.Uniform(bound=MANUAL.v), tf.Gaussian(sd=0.05)]
    track = filter_for(MANUAL, C=[[1, 0], [1, 0]], measurement_noise=noises).run(both, u)
    alone = filter_for(MANUAL).run(y, u)
    assert track.worst_upper == pytest.approx(alone.worst_upper)
    assert (track.upper - track.lower)[:, 0].mean() < 0.4 * (alone.upper - alone.lower)[:, 0].mean()
    assert held(track, x).mean() > 0.85


def test_the_probable_box_goes_on_when_the_sensors_with_limits_are_not_enough():
    noises = {"process_noise": tf.Uniform(bound=0.1), "measurement_noise": [tf.Uniform(bound=1), tf.Gaussian(sd=1e-6)]}
    tracker = tf.Filter(A=np.diag([0.5, 1e5]), C=np.eye(2), **noises, initial=(-1, 1))
    for track in (tracker.smooth(np.zeros((35, 2))), tracker.run(np.zeros((35, 2)))):
        assert np.isinf(track.worst_upper[-1]).all()
        assert 0 < track.upper[-1, 1] < 1e-5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"measurement_noise": tf.Learned(bound=1)}, "cannot learn"),
        ({"measurement_noise": tf.UniformBall(radius=1)}, "afresh"),
        ({"measurement_noise": tf.Gaussian(sd=1) + tf.Shared(tf.Gaussian())}, "cannot learn"),
        ({"measurement_noise": tf.Uniform(bound=1) + tf.Shared(tf.Uniform(bound=1), by="day")}, "labels themselves"),
        ({"measurement_noise": tf.Bounded(bound=1) + tf.Shared(tf.Gaussian(sd=1))}, "no limits at all"),
        ({"measurement_noise": tf.Shared(tf.Uniform(bound=1), by=np.arange(29))}, "counting each draw"),
        ({"measurement_noise": tf.Rounded(step=1) + tf.Gaussian()}, "cannot learn"),
        ({"measurement_noise": [tf.Uniform(bound=1)] * 2}, "2 models"),
        ({"measurement_noise": [0.5]}, "noise model"),
        ({"measurement_noise": tf.Rounded()}, "needs numbers"),
        ({"measurement_noise": tf.Uniform(bound=np.ones((9, 3)))}, "shape"),
        ({"process_noise": tf.Uniform(bound=tf.Datasheet("1 % of reading"))}, "describes a reading"),
        ({"measurement_noise": tf.Gaussian(sd=1), "risk": None}, "no guaranteed box"),
        ({"process_noise": tf.Gaussian(sd=1), "measurement_noise": tf.Bounded(bound=1)}, "no limits at all"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(tf.InputError, match=words):
        filter_for(MANUAL, **options)
