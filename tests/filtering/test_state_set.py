"""Handing the state on: targets, the set, samples and forecasts."""

import numpy as np
import pytest
from filters import filter_for
from references.systems import MANUAL

import tightfit as tf

H = np.array([[1.0, -4.0], [0.5, 2.0]])
X, U, Y = MANUAL.record(12, 1)


@pytest.fixture
def tracker():
    """Just after the reading of step 8."""
    made = filter_for(MANUAL)
    made.run(Y[:8], U[:8])
    made.update(Y[8])
    return made


def test_a_target_has_the_limits_of_the_set_and_not_of_the_box(tracker):
    found = tracker.limits(target=H)
    exact = MANUAL.batch_box(U, Y[:9], 8, H)
    assert np.array([found.worst_lower, found.worst_upper]) == pytest.approx(exact, abs=1e-6)
    assert tracker.set.support(H) == pytest.approx(exact[1], abs=1e-6)
    box = tracker.limits()
    assert np.ptp(exact[:, 0]) < 0.7 * np.abs(H[0]) @ (box.worst_upper - box.worst_lower)
    values = tracker.sample(4000) @ H.T
    assert 0.94 < ((found.lower <= values) & (values <= found.upper)).all(axis=1).mean() < 0.98
    assert filter_for(MANUAL).run(Y[:9], U[:9], target=H).upper[8].tolist() == found.upper.tolist()
    smoothed = filter_for(MANUAL).smooth(Y, U, target=H)
    assert smoothed.worst_upper[8] == pytest.approx(MANUAL.batch_box(U, Y, 8, H)[1], abs=1e-6)


def test_the_set_and_its_polytope(tracker):
    region = tracker.set
    box = tracker.limits()
    tracker.predict(U[8])
    points = np.random.default_rng(0).uniform(box.worst_lower, box.worst_upper, (400, 2))
    inside = region.contains(points)
    normals, limits = region.halfspaces()
    in_polytope = (points @ normals.T <= limits).all(axis=1)
    assert region.contains(X[8])
    assert 0.2 < inside.mean() < 0.7
    assert in_polytope[inside].all()
    assert in_polytope.mean() < inside.mean() + 0.03
    assert region.volume() / np.prod(box.worst_upper - box.worst_lower) == pytest.approx(inside.mean(), abs=0.07)
    assert region.vertices().max(axis=0) == pytest.approx(box.worst_upper)
    assert len(region.halfspaces(irredundant=True)[1]) < len(limits)
    assert region.halfspaces(H)[1] == pytest.approx(region.support(H))


@pytest.mark.parametrize("options", [{}, {"risk": None}, {"risk": None, "outliers": (1, 5)}, {"A_bound": 0.001}])
def test_samples_lie_in_the_set(options):
    tracker = filter_for(MANUAL, **options)
    tracker.run(Y, U)
    draws = tracker.sample(50, rng=1)
    assert len(np.unique(draws, axis=0)) == 50
    assert tracker.set.contains(draws).all()
    assert (draws == tracker.sample(50, rng=1)).all()


def test_a_forecast_is_what_predicting_would_give_and_moves_nothing(tracker):
    before = tracker.limits().upper
    ahead = tracker.forecast(3, u=U[8:11])
    assert (tracker.limits().upper == before).all()
    unread = np.r_[Y[:9], np.full((3, 1), np.nan)]
    assert ahead.worst_upper[2] == pytest.approx(MANUAL.batch_box(U, unread, 11)[1], abs=1e-6)
    tube = tracker.forecast(3, u=U[8:11], target=H)
    assert tube.worst_lower[2] == pytest.approx(MANUAL.batch_box(U, unread, 11, H)[0], abs=1e-6)
    for k in range(3):
        assert (tracker.predict(U[8 + k]).upper == ahead.upper[k]).all()


def test_refusals(tracker):
    for call, words in [
        (lambda: tracker.forecast(3), "needs u"),
        (lambda: tracker.forecast(3, u=U[:2]), "2 steps"),
        (lambda: tracker.forecast(10**9), "limited"),
        (lambda: tracker.limits(target=[1, 2, 3]), "target has shape"),
        (lambda: tracker.sample(10**12), "limited"),
        (lambda: filter_for(MANUAL, measurement_noise=tf.Gaussian(sd=1)).set, "no guaranteed set"),
    ]:
        with pytest.raises(tf.InputError, match=words):
            call()
