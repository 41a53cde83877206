"""The probabilistic estimate on polytopes, against exact draws, closed forms and repeated experiments."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from references.coverage import covers_sequentially
from references.sampling import covers, distances, holds, optimal_radius, polytope_draws, simulated
from scipy import stats

import tightfit as tf

ONE, HALF = tf.Rounded(step=2), tf.Uniform(bound=0.5)
HEXAGON = np.array([[1, 0], [0, 1], [1, 1]])


@pytest.mark.parametrize(("n", "m"), [(1, 10), (2, 30), (3, 13), (4, 100), (5, 60)])
def test_against_exact_draws(n, m):
    X, y, _ = simulated(n, m, n)
    problem, draws = tf.Problem(X, y, noise=HALF), polytope_draws(X, y, 0.5, 150_000)
    for risk in (0.2, 0.05, 0.01):
        found = problem.estimate(risk)
        best = optimal_radius(draws, risk, found.center)
        assert holds(found, draws)
        assert not holds(replace(found, radius=0.97 * found.radius), draws)
        assert found.certificate.radius_floor <= best * 1.003
        assert found.radius <= best * 1.02
        assert found.certificate.risk_bound <= risk
        assert covers(found.worst_case, found.lower)
        assert covers(found.worst_case, found.upper)


def test_target_and_scale():
    X, y, _ = simulated(4, 40, 7)
    target, draws = np.array([[1, 1, 0, 0], [0, 100, 0, -300]]), polytope_draws(X, y, 0.5, 100_000)
    for scale in (None, [1, 50], "auto"):
        found = tf.estimate(X, y, noise=HALF, target=target, scale=scale)
        assert holds(found, draws @ target.T)
        assert found.radius <= 1.02 * optimal_radius(draws @ target.T, 0.05, found.center, scale=found.scale)


def test_a_change_of_units_changes_nothing_under_auto_scale():
    X, y, _ = simulated(3, 50, 1)
    units = np.array([1e-9, 1, 1e7])
    first, second = (tf.estimate(X * unit, y, noise=HALF, scale="auto") for unit in (1, units))
    assert np.abs(second.upper * units - first.upper).max() < 0.03 * (first.upper - first.lower).min()


def test_a_coordinate_that_does_not_limit_the_ball_is_centred_on_its_mean_and_tightened():
    found = tf.estimate([[1, 0], [0, 100], [1, 100]], [1, 1, 0], noise=ONE)
    assert found.center[1] == pytest.approx(1 / 300, rel=0.05)
    assert [found.lower[1], found.upper[1]] == pytest.approx([0, 0.01], abs=1e-4)


@pytest.mark.parametrize(("n", "m"), [(3, 60), (10, 200), (30, 400)])
def test_the_truth_is_covered_at_the_stated_rate(n, m):
    @cache
    def estimated(seed):
        X, y, truth = simulated(n, m, 1000 + seed)
        found = tf.estimate(X, y, noise=tf.Rounded(step=1), rng=seed)
        assert covers(found.worst_case, truth)
        return found, truth

    def misses_if_narrower(seed):
        found, truth = estimated(seed)
        return np.abs(truth - found.center).max() > 0.85 * found.radius

    assert covers_sequentially(lambda seed: not covers(*estimated(seed)), 0.05)
    assert not covers_sequentially(misses_if_narrower, 0.05)


@pytest.mark.parametrize(("bound", "units"), [(1, [1, 1]), (1e-12, [1, 1]), (1, [1e-6, 1e6])])
def test_draws_from_the_hexagon(bound, units):
    problem = tf.Problem(HEXAGON * units, [0, 0, 0], noise=tf.Rounded(step=2 * bound))
    draws = problem.sample(40_000)
    assert problem.set.contains(draws).all()
    assert np.mean(draws[:, 0] * units[0] > bound / 2) == pytest.approx(5 / 24, abs=0.008)


def test_draws_from_a_simplex_have_its_marginals():
    draws = tf.Problem([*np.eye(12), np.ones(12)], [1] * 12 + [0], noise=ONE).sample(100_000)[::10]
    assert stats.kstest(draws[:, 3], stats.beta(1, 12).cdf).pvalue > 1e-3
    assert stats.kstest(draws.sum(axis=1), stats.beta(12, 1).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("X", "y", "radius"),
    [
        ([1, 1, 1], [0, 0.5, 1], 0.475),
        ([[1, 1], [1, 1], [1, -1]], [-1, 1, 0], 0.475),
        ([[1, 1], [1e6, -1e6]], [0, 0], 0.475),
        (HEXAGON, [1, 1, 0], 0.4209430585),
    ],
    ids=["interval", "segment", "sliver", "triangle"],
)
def test_known_radii(X, y, radius):
    found = tf.estimate(X, y, noise=tf.Uniform(bound=1))
    assert found.certificate.radius_floor <= radius <= found.radius <= 1.02 * radius


def test_a_single_point_gets_an_answer():
    X, y = [[3, 1], [1, 3], [1, 1], [1, -1]], [4e9 + 0.5, 4e9 + 0.5, 2e9 - 0.5, 0]
    for scale in (None, "auto"):
        found = tf.estimate(X, y, noise=tf.Rounded(step=1), scale=scale)
        assert covers(found, [1e9, 1e9])
        assert (found.upper - found.lower).max() < 1e-4


def test_the_tradeoff_curve_and_the_risk_of_a_ball():
    problem = tf.Problem([1, 1, 1], [0, 0.5, 1], noise=ONE)
    curve = problem.tradeoff()
    for risk in (0.33, 0.05, 0.004):
        assert (1 - risk) / 2 <= curve.radius_at(risk) <= 1.02 * (1 - risk) / 2
    assert 0.2 <= curve.risk_at(0.4) <= 0.22
    assert curve.radius_at(0) == pytest.approx(0.5)
    assert curve.risk_at(0.6) == 0
    assert problem.risk_of([0.1], 0.3) == pytest.approx(0.6, abs=0.015)
    assert problem.risk_of([0.5], 0.6) == 0


def test_risk_of_agrees_with_exact_draws():
    X, y, _ = simulated(3, 30, 3)
    draws = polytope_draws(X, y, 0.5, 200_000)
    center, radius = draws.mean(axis=0), 2 * draws.std(axis=0).max()
    expected = np.mean(distances(draws, center) > radius)
    assert tf.Problem(X, y, noise=HALF).risk_of(center, radius) == pytest.approx(expected, rel=0.06)


def test_smaller_risks_take_more_draws():
    problem = tf.Problem(*simulated(3, 50, 0)[:2], noise=HALF)
    assert problem.estimate(0.0003).certificate.draws > 4 * problem.estimate(0.1).certificate.draws


def test_chains_that_never_agree_raise(monkeypatch):
    from tightfit.sampling.walk import Walk

    draw = Walk.draw

    def stuck(self, count, thinned=False):
        draws = draw(self, min(count, 5000), thinned=thinned)
        return replace(draws, points=draws.points * 0.01 + draws.chain[:, None].astype("f4") / 100)

    monkeypatch.setattr(Walk, "draw", stuck)
    with pytest.raises(tf.ConvergenceError, match="disagree"):
        tf.estimate(HEXAGON, [0, 0, 0], noise=ONE)


@pytest.mark.parametrize("errors", [stats.arcsine(-0.5), stats.triang(0.5, -0.5), stats.uniform(-1 / 3, 2 / 3)])
def test_other_distributions_refute_uniform_but_keep_the_worst_case(errors):
    X, _, truth = simulated(3, 400, 0)
    problem = tf.Problem(X, X @ truth + errors.rvs(400, random_state=0), noise=HALF)
    with pytest.raises(tf.NoiseModelError, match=r"Learned\(bound"):
        problem.estimate()
    assert covers(problem.worst_case(), truth)


def test_the_number_of_threads_changes_nothing(monkeypatch):
    X, y, _ = simulated(20, 1000, 0)
    answers = []
    for threads in "13":
        monkeypatch.setenv("TIGHTFIT_THREADS", threads)
        found = tf.estimate(X, y, noise=HALF, rng=4)
        answers.append([found.lower, found.upper, found.worst_case.lower])
    assert np.array_equal(*answers)
