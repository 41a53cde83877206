"""The tests of the stated distributions: they widen the probable box when they must, and seldom otherwise."""

import numpy as np
import pytest
from filters import filter_for, held
from references.systems import MANUAL, correlated_uniform

import tightfit as tf
from tightfit.filtering import monitor

STEPS = 400


def with_errors(kind):
    """The manual's tracker, with disturbances and errors that are within their bounds but not uniform."""
    rng = np.random.default_rng(1)
    w, v = rng.uniform(-1, 1, (2, STEPS, 1))
    changes = {
        "steady load": (0.5 + w / 2, v),
        "varying load": (np.sin(np.arange(STEPS) / 30)[:, None] / 2 + w / 2, v),
        "correlated": (w, correlated_uniform(rng, (STEPS, 1), 0.9)),
        "corners": (w, np.sign(v)),
    }
    return MANUAL.driven_by(*changes[kind])


@pytest.mark.parametrize(
    ("kind", "findings"),
    [
        ("steady load", {"too high"}),
        ("varying load", {"too high", "too low", "correlated", "too scattered"}),
        ("correlated", {"correlated", "too high", "too low"}),
        ("corners", {"too scattered"}),
    ],
)
def test_refuted_distributions_widen_the_box_and_are_named(kind, findings):
    x, u, y = with_errors(kind)
    track = filter_for(MANUAL, outputs=["range"]).run(y, u)
    assert held(track, x).mean() >= 0.9
    longest = max(track.refuted, key=lambda run: run.last - run.first)
    assert sum(run.last - run.first for run in track.refuted) > STEPS / 2
    assert longest.sensor == "range"
    assert longest.finding in findings
    assert f"steps {longest.first} to {longest.last} (range was {longest.finding})" in " ".join(track.summary().split())


def test_without_the_tests_a_steady_load_would_be_missed(monkeypatch):
    monkeypatch.setattr(monitor.Monitor, "alarm", 0.0)
    x, u, y = with_errors("steady load")
    assert held(filter_for(MANUAL).run(y, u), x).mean() < 0.8


def test_true_distributions_lose_little_width(monkeypatch):
    _, u, y = MANUAL.record(600, 2)
    tested = filter_for(MANUAL).run(y, u)
    monkeypatch.setattr(monitor.Monitor, "alarm", 0.0)
    untested = filter_for(MANUAL).run(y, u)
    assert np.mean((tested.upper - tested.lower) / (untested.upper - untested.lower)) < 1.02


@pytest.mark.parametrize("noise", [tf.Rounded(step=0.5), tf.Rounded(step=0.5) + tf.Gaussian(sd=0.02)])
def test_rounded_readings_of_a_slow_state_refute_nothing(noise):
    rng = np.random.default_rng(5)
    x = 0.1 + np.cumsum(rng.uniform(-0.03, 0.03, 250))
    y = np.round(2 * (x + (len(noise.parts) - 1) * rng.normal(0, 0.02, 250))) / 2
    track = tf.Filter(A=1, C=1, process_noise=tf.Uniform(bound=0.03), measurement_noise=noise, initial=(-1, 1)).run(y)
    assert not track.refuted


def test_the_box_narrows_again_when_the_load_has_gone():
    w, v = np.random.default_rng(3).uniform(-1, 1, (2, STEPS, 1))
    w[:100] = 0.5 + w[:100] / 2
    _, u, y = MANUAL.driven_by(w, v)
    runs = filter_for(MANUAL).run(y, u).refuted
    assert runs[0].first < 60
    assert 100 < runs[-1].last < 300


def test_without_a_guarantee_the_box_is_stretched_and_the_smoother_follows():
    w, v = np.random.default_rng(4).standard_normal((2, 300, 1))
    x, u, y = MANUAL.driven_by(w + 1, v)
    noises = {"process_noise": tf.Gaussian(sd=MANUAL.w), "measurement_noise": tf.Gaussian(sd=MANUAL.v)}
    tracker = filter_for(MANUAL, **noises)
    for track in (tracker.smooth(y, u), tracker.run(y, u)):
        assert track.refuted
        assert held(track, x).mean() >= 0.9
        assert np.isfinite(track.upper).all()
