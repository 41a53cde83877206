"""Metropolis chains on densities that are known exactly."""

import numpy as np
import pytest
from scipy import stats

from tightfit.errors import ConvergenceError
from tightfit.sampling.chains import settled_chains, walker_count
from tightfit.sampling.pieces import pieces


def annealed(log_density, lower, upper, *, components=1, is_curved=False):
    rng = np.random.default_rng(0)
    size = len(lower)
    starts = rng.uniform(lower, upper, (2 * walker_count(size), size))
    box = (np.r_[np.eye(size), -np.eye(size)], np.r_[upper, np.negative(lower)].astype(float))
    if is_curved:
        return settled_chains(log_density, starts, rng, is_curved=True, drawn_from=lambda v: np.zeros(len(v)))
    return settled_chains(log_density, starts, rng, facets=box, modes=components, uniform_in=box)


def draws(chains, count=4000):
    return chains.parameters(chains.draw(count, thinned=True).points)


def test_bounces_keep_a_truncated_normal():
    x = draws(annealed(lambda v: -0.5 * (v**2).sum(axis=1), [1, -9], [9, 0.5]))
    assert stats.kstest(x[:, 0], stats.truncnorm(1, 9).cdf).pvalue > 1e-3
    assert stats.kstest(x[:, 1], stats.truncnorm(-9, 0.5).cdf).pvalue > 1e-3


def test_separate_modes_get_their_weights():
    def log_density(v):
        return np.logaddexp(
            np.log(0.2) + stats.norm.logpdf(v[:, 0], -5, 0.05), np.log(0.8) + stats.norm.logpdf(v[:, 0], 5, 0.3)
        )

    x = draws(annealed(log_density, [-9], [9], components=4))
    assert (x < 0).mean() == pytest.approx(0.2, abs=0.025)
    assert [len(members) for members in pieces(x)] == [(x > 0).sum(), (x < 0).sum()]


def test_a_curved_proposal_follows_a_thin_parabola():
    def log_density(v):
        return -0.5 * v[:, 0] ** 2 - 0.5 * ((v[:, 1] - 0.1 * v[:, 0] ** 2) / 0.003) ** 2

    x = draws(annealed(log_density, [-5, -1], [5, 3], is_curved=True))
    assert stats.kstest(x[:, 0], "norm").pvalue > 1e-3
    assert stats.kstest((x[:, 1] - 0.1 * x[:, 0] ** 2) / 0.003, "norm").pvalue > 1e-3


def test_a_density_that_is_zero_everywhere_is_refused():
    with pytest.raises(ConvergenceError, match="did not settle"):
        annealed(lambda v: np.full(len(v), -np.inf), [0], [1])
