"""Mixtures of Student distributions against SciPy's, as posteriors and as proposals."""

import numpy as np
import pytest
from scipy import stats

from tightfit.sampling.importance import WIDE_SHARE, WIDENING, defensive_draws, defensive_log_density
from tightfit.sampling.proposals import clusters, moved, proposal_for, within
from tightfit.sampling.student_mixture import StudentMixture, fitted_mixture

CENTERS = np.array([[0.0, 0.0], [4.0, 1.0]])
ROOTS = np.array([[[1.0, 0.0], [0.5, 0.2]], [[0.3, -0.4], [0.6, 2.0]]])
MIXTURE = StudentMixture(np.array([0.7, 0.3]), CENTERS, ROOTS, 5.0)


def reference_pdf(points, freedom=5.0, scale=1.0):
    parts = zip(MIXTURE.weights, CENTERS, scale * ROOTS, strict=True)
    return sum(weight * stats.multivariate_t(c, root @ root.T, freedom).pdf(points) for weight, c, root in parts)


def first_cdf(x, freedom=5.0, scale=1.0):
    spreads = scale * np.linalg.norm(ROOTS[:, 0], axis=1)
    return stats.t.cdf(x[:, None], freedom, CENTERS[:, 0], spreads) @ MIXTURE.weights


def test_a_weight_that_is_rounded_up_past_one_can_be_drawn_from():
    single = StudentMixture.single(CENTERS[0], ROOTS[0], 5.0)
    rounded_up = single.with_total(np.nextafter(1.0, 2.0))
    assert np.array_equal(*(mixture.draws(10, np.random.default_rng(0)) for mixture in (single, rounded_up)))


def test_the_density_and_the_draws_are_those_of_the_mixture():
    points = MIXTURE.draws(20_000, np.random.default_rng(0)).astype(float)
    assert np.ptp(MIXTURE.log_density(points) - np.log(reference_pdf(points))) < 1e-9
    assert stats.kstest(points[:, 0], first_cdf).pvalue > 1e-3


def test_defensive_draws_have_their_stated_density():
    points, components = defensive_draws(MIXTURE, 20_000, np.random.default_rng(0))
    pdf = (1 - WIDE_SHARE) * reference_pdf(points) + WIDE_SHARE * reference_pdf(points, 1.0, WIDENING)
    assert np.ptp(defensive_log_density(MIXTURE, points) - np.log(pdf)) < 1e-9

    def cdf(x):
        return (1 - WIDE_SHARE) * first_cdf(x) + WIDE_SHARE * first_cdf(x, 1.0, WIDENING)

    assert stats.kstest(points[:, 0], cdf).pvalue > 1e-3
    assert stats.kstest(points[:, 0], first_cdf).pvalue < 1e-3
    assert np.median(points[components == 1], axis=0) == pytest.approx(CENTERS[1], abs=0.15)


def test_the_fit_recovers_a_mixture_from_weighted_points():
    points = np.random.default_rng(0).uniform(-10, 10, (40_000, 2))
    shares = reference_pdf(points) / reference_pdf(points).sum()
    fit = fitted_mixture(points, shares, (points[:, 0] > 2).astype(int), 5.0)
    assert fit.weights == pytest.approx(MIXTURE.weights, abs=0.06)
    assert fit.centers == pytest.approx(CENTERS, abs=0.2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("size", "share", "distance"), [(6, 0.1, 7), (3, 0.03, 1e4)])
def test_a_small_cluster_is_found_near_or_far(seed, size, share, distance):
    rng = np.random.default_rng(seed)
    is_apart = rng.random(2000) < share
    points = rng.standard_normal((2000, size)) + is_apart[:, None] * distance / size**0.5
    groups = clusters(points, 4, rng)
    assert ((groups == np.median(groups[is_apart])) == is_apart).mean() > 0.99


@pytest.mark.parametrize("is_curved", [False, True])
def test_moves_keep_a_proposal_of_two_components(is_curved):
    rng = np.random.default_rng(0)
    cloud = rng.standard_normal((1000, 2)) * [1, 0.1]
    groups = (np.arange(1000) < 300).astype(int)
    cloud[:, 1] += 0.3 * cloud[:, 0] ** 2 + 2 * groups
    proposal = proposal_for(cloud, groups, is_curved=is_curved)
    facets = None if is_curved else (np.array([[1.0, 1.0]]), np.array([2.5]))

    def draws():
        points = proposal.draws(10_000, rng).astype(float)
        return points if is_curved else points[within(facets, points)]

    points = start = draws()
    for _ in range(5):
        offered, log_ratio = moved(proposal, points, 1.0, facets, rng)
        points = np.where(np.isfinite(log_ratio)[:, None], offered, points)
    assert (points != start).any(axis=1).mean() > 0.99
    assert (stats.ks_2samp(points, draws()).pvalue > 1e-3).all()
