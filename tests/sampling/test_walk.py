"""The billiard walk is uniform, against distributions that are known exactly."""

import numpy as np
import pytest
from references.sampling import polytope_draws, simulated
from scipy import stats

from tightfit.sampling.billiard_table import BilliardTable
from tightfit.sampling.walk import Walk, uniform_on
from tightfit.sets.polytope import Polytope
from tightfit.solvers.strips import Strips


def walk_on(strips):
    return uniform_on(Polytope(strips).body, np.random.default_rng(0))


def simplex(size):
    return Strips.between(np.r_[np.eye(size), np.ones((1, size))], np.zeros(size + 1), np.ones(size + 1))


@pytest.mark.parametrize("size", [1, 3, 17, 40])
def test_a_simplex_has_beta_marginals(size):
    walk = walk_on(simplex(size))
    x = walk.parameters(walk.draw(48_000, thinned=True).points[::6])  # the tests need independent draws
    assert stats.kstest(x[:, -1], stats.beta(1, size).cdf).pvalue > 1e-3
    assert stats.kstest(x.sum(axis=1), stats.beta(size, 1).cdf).pvalue > 1e-3
    assert stats.kstest(x.sum(axis=1), stats.beta(1.1 * size, 1).cdf).pvalue < 1e-3


def test_close_draws_have_the_right_tail():
    walk = walk_on(simplex(5))
    x = walk.parameters(walk.draw(400_000).points)
    assert (x > 0.6).mean() == pytest.approx(0.4**5, rel=0.05)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_close_draws_are_uniform_and_seldom_crowd(size):
    walk = walk_on(simplex(size))
    points = walk.draw(200_000).points
    assert stats.kstest(walk.parameters(points[::37])[:, 0], stats.beta(1, size).cdf).pvalue > 1e-3
    # A slow ball would stay within one deviation over eight draws.
    stretches = points[: len(points) // 8 * 8].reshape(-1, 8, size)
    assert (np.ptp(stretches, axis=1).max(axis=1) < 1).mean() < 1e-3


def test_draws_keep_to_the_half_spaces_that_are_not_bounced_on():
    X, y, _ = simulated(3, 400, 0)
    walk = walk_on(Strips(X, y, np.full(400, -0.5), np.full(400, 0.5)))
    x = walk.parameters(walk.draw(6000, thinned=True).points)
    assert np.abs(y - x @ X.T).max() < 0.5 + 1e-6
    for ours, theirs in zip(x.T, polytope_draws(X, y, 0.5, 6000).T, strict=True):
        assert stats.ks_2samp(ours, theirs).pvalue > 1e-3


def test_a_disc_of_many_nearly_equal_facets_is_uniform():
    angles = np.linspace(0, np.pi, 1500, endpoint=False)
    walk = walk_on(Strips.between(np.c_[np.cos(angles), np.sin(angles)], -np.ones(1500), np.ones(1500)))
    squares = (walk.parameters(walk.draw(20_000, thinned=True).points) ** 2).sum(axis=1)
    assert squares.max() < 1 + 1e-5
    assert stats.kstest(squares, "uniform").pvalue > 1e-3


def test_chains_beyond_a_level_are_uniform_on_the_cap():
    walk = walk_on(simplex(4))
    normal, level = walk.basis[0], 0.5 - walk.origin[0]
    points = walk.draw(5000).points
    cap = walk.beyond(normal, level, points[points @ normal > level])
    x = walk.parameters(cap.parameters(cap.draw(5000, thinned=True).points))
    assert stats.kstest(x[:, 0], stats.beta(1, 4, 0.5, 0.5).cdf).pvalue > 1e-3


def test_a_gap_that_the_pilots_missed_is_closed(monkeypatch):
    def bounce_on_one_side(walk, hits, flights):
        walk._near = walk._near[:1]

    monkeypatch.setattr(Walk, "_forget_rare_facets", bounce_on_one_side)
    walk = walk_on(simplex(3))
    x = walk.parameters(walk.draw(12_000, thinned=True).points[::2])
    assert len(x) > 5900
    assert stats.kstest(x[:, 0], stats.beta(1, 3).cdf).pvalue > 1e-3


def test_a_long_run_in_several_calls_keeps_each_chain_together(monkeypatch):
    whole = walk_on(simplex(2)).draw(2048)
    monkeypatch.setattr(BilliardTable, "most_steps", lambda table, per_flight: 2 * per_flight)
    in_parts = walk_on(simplex(2)).draw(2048)
    assert in_parts.chain.tolist() == whole.chain.tolist()
    assert in_parts.points[:16].tolist() == whole.points[:16].tolist()
    assert np.abs(in_parts.points.std(axis=0) - whole.points.std(axis=0)).max() < 0.1


def test_scouts_in_many_dimensions_leave_a_cube_uniform():
    size = 100
    doubled = np.r_[np.eye(size), np.eye(size)]
    walk = walk_on(Strips.between(doubled, np.repeat([0.0, -0.1], size), np.repeat([1.1, 1.0], size)))
    x = walk.parameters(walk.draw(256, thinned=True).points[::4])
    assert len(walk.near_facets()[1]) == 2 * size
    assert stats.kstest(x.ravel(), "uniform").pvalue > 1e-3
