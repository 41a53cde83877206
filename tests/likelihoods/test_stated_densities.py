"""Densities from SciPy."""

import numpy as np
import pytest
from references.sampling import holds, simulated
from scipy import stats

import tightfit as tf


@pytest.mark.parametrize(
    "distribution",
    [stats.triang(0.3, -1, 2), stats.t(3, scale=0.3), stats.expon(-1), stats.dweibull(3), stats.cauchy(scale=0.2)],
    ids=lambda distribution: distribution.dist.name,
)
def test_a_density_against_its_posterior_on_a_grid(distribution):
    rng, x = np.random.default_rng(3), np.linspace(-1, 1, 20)
    X, y = np.c_[x**0, x], distribution.rvs(20, random_state=rng)
    points = rng.uniform(-1.5, 1.5, (600_000, 2))
    weights = np.exp(distribution.logpdf(y - points @ X.T).sum(axis=1))
    found = tf.estimate(X, y, noise=tf.Density(distribution))
    assert holds(found, points[rng.random(len(points)) < weights / weights.max()])
    assert np.average(np.abs(points - found.center).max(axis=1) > found.radius, weights=weights) > 0.035
    assert np.isfinite(found.worst_case.radius) == (distribution.dist.name == "triang")


def test_a_density_with_a_scale_for_each_row_and_one_that_is_refuted():
    X, uniform_y, truth = simulated(2, 300, 3)
    sd = np.linspace(0.2, 0.4, 300)
    y = X @ truth + np.random.default_rng(3).normal(0, sd)
    ours, exact = (tf.estimate(X, y, noise=noise) for noise in (tf.Density(stats.norm(0, sd)), tf.Gaussian(sd=sd)))
    assert ours.radius == pytest.approx(exact.radius, rel=0.025)
    for refuted in (tf.Density(stats.laplace(scale=0.1)), tf.Gaussian(sd=sd)):
        with pytest.raises(tf.NoiseModelError):
            tf.estimate(X, uniform_y, noise=refuted)
    with pytest.raises(tf.InputError, match="frozen continuous"):
        tf.Density(stats.poisson(3))
