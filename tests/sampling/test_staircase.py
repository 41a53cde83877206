"""Exact draws with outliers, against the sum over every choice of them on a fine grid."""

from math import comb

import numpy as np
import pytest
from references.sampling import simulated
from scipy import stats

import tightfit as tf
from tightfit.sampling.staircase import Staircase


def weights_on(points, X, y, outliers):
    broken = (np.abs(y - points @ X.T) > 0.5).sum(axis=1)
    ways = [sum(comb(len(y) - known, more) for more in range(outliers - known + 1)) for known in range(len(y) + 1)]
    return np.array(ways, float)[broken]


def sampler_and_grid(X, y, outliers, steps, **prior):
    problem = tf.Problem(X, y, noise=tf.Rounded(step=1), outliers=outliers, **prior)
    sampler = problem.posterior.density.sampler(np.random.default_rng(0))
    assert isinstance(sampler, Staircase)
    box = problem.worst_case()
    axes = box.lower + (np.arange(steps)[:, None] + 0.5) / steps * (box.upper - box.lower)
    grid = np.stack(np.meshgrid(*axes.T), axis=-1).reshape(-1, X.shape[1])
    return sampler, grid, weights_on(grid, X, y, outliers)


@pytest.mark.parametrize(("shift", "bounded"), [(0.0, False), (0.7, False), (9.0, False), (0.0, True)])
def test_draws_follow_the_mixture_over_the_choices_of_outliers(shift, bounded):
    X, y, truth = simulated(2, 10, 3)
    y[0] += shift
    prior = {"bounds": ([truth[0], -np.inf], np.inf)} if bounded else {}
    sampler, grid, weights = sampler_and_grid(X, y, 2, 500, **prior)
    x = sampler.parameters(sampler.draw(40_000).points)
    assert np.abs(x.mean(axis=0) - weights @ grid / weights.sum()).max() < 0.02 * x.std(axis=0).max()
    ours = weights_on(x, X, y, 2)
    assert ours.min() > 0
    for level in np.unique(ours):
        share = weights[weights == level].sum() / weights.sum()
        assert (ours[:20_000] == level).mean() == pytest.approx(share, abs=0.002 + 4 * (share / 20_000) ** 0.5)


def test_separate_pieces_get_their_masses_and_caps_keep_the_density():
    X = np.linspace(1, 1.01, 4)[:, None]
    y = np.array([0.0, 0.25, 5.0, 5.75])
    sampler, grid, weights = sampler_and_grid(X, y, 2, 50_000)
    points = sampler.draw(20_000).points
    x = sampler.parameters(points)[:, 0]
    assert stats.kstest(x, lambda at: np.interp(at, grid[:, 0], weights.cumsum() / weights.sum())).pvalue > 1e-3

    cap = sampler.beyond(sampler.basis[0], 0.25 - sampler.origin[0], points[x > 0.25])
    beyond = sampler.parameters(cap.parameters(cap.draw(4000, thinned=True).points))[:, 0]
    assert beyond.min() > 0.25 - 1e-6
    assert (beyond > 2).mean() == pytest.approx((x[x > 0.25] > 2).mean(), abs=0.04)
