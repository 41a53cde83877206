"""Draws that are copied from weighted proposals, against densities whose tails are known."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from tightfit.estimation.certify.evidence import RiskBound
from tightfit.sampling.draws import CHAINS
from tightfit.sampling.importance import CopiedDraws, ImportanceSampler, weighted
from tightfit.sampling.student_mixture import StudentMixture

NO_FRAME = (np.zeros(2), np.eye(2))
#: The first coordinate is at least −1.
FACET = (np.array([[-1.0, 0.0]]), np.array([1.0]))


def normal(points):
    return -(points**2).sum(axis=1) / 2


def copied(width, rng):
    """A standard normal variate, from a proposal of this width."""
    proposal = StudentMixture.single(np.zeros(1), np.full((1, 1), width), 5.0)
    propose = partial(weighted, lambda points: (normal(points), points), proposal, rng=rng)
    return CopiedDraws(propose, propose(2000), rng)


@pytest.mark.parametrize("width", [0.25, 1.0])
def test_the_chains_measure_what_the_copies_are_worth(width):
    """A narrow proposal repeats its few draws in the tail many times, and those must not pass for independent."""
    source = copied(width, np.random.default_rng(0))
    understated = []
    for _ in range(150):
        draws = source(4000, False)
        is_outside = draws.points[:, 0] > stats.norm.isf(0.05)
        events = np.bincount(draws.chain[is_outside], minlength=CHAINS)
        evidence = RiskBound.of_chains(events, np.bincount(draws.chain), 0.9), RiskBound(4000, 4000, 0.9)
        understated.append([each.upper_rate(is_outside.mean()) < 0.05 for each in evidence])
    as_chains, as_independent = np.mean(understated, axis=0)
    assert as_chains < 0.17
    assert as_independent > 0.25 or width == 1


def test_copies_stay_in_one_chain_and_thinned_draws_have_few():
    source = copied(1.0, np.random.default_rng(1))
    draws = source(4000, False)
    different = len(np.unique(draws.points))
    assert different < 3000
    assert len(set(zip(draws.points[:, 0], draws.chain, strict=True))) == different
    assert len(np.unique(source(4000, True).points)) > 3950


def test_a_density_is_drawn_within_its_facets_and_followed_into_a_tail():
    sampler = ImportanceSampler.tried(normal, NO_FRAME, FACET, np.random.default_rng(2))
    points = sampler.draw(4000, thinned=True).points
    x = sampler.parameters(points)[:, 0]
    assert stats.kstest(x, stats.truncnorm(-1, np.inf).cdf).pvalue > 1e-3

    part = sampler.beyond(-sampler.basis[0], sampler.origin[0], points[x < 0])
    x = sampler.parameters(part.parameters(part.draw(4000, thinned=True).points))[:, 0]
    assert stats.kstest(x, stats.truncnorm(-1, 0).cdf).pvalue > 1e-3


def test_a_density_that_no_proposal_follows_is_left_to_chains():
    def endless(points):
        return normal(points[:, 1:])

    assert ImportanceSampler.tried(endless, NO_FRAME, FACET, np.random.default_rng(3)) is None
