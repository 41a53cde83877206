"""Spherical distributions, against SciPy's chi-square, F and beta."""

import numpy as np
import pytest
from scipy import stats

from tightfit.sampling.chi_squares import chi_squares_tail
from tightfit.sampling.spherical import Elliptical, EllipticalDraws, InBall, Normal, Student

SQUARED_LENGTHS = [(Normal(), stats.chi2(3)), (Student(7), stats.f(3, 7, scale=3)), (InBall(5), stats.beta(1.5, 2))]


@pytest.mark.parametrize(("spherical", "square"), SQUARED_LENGTHS)
@pytest.mark.parametrize("tail", [0.5, 1e-3, 1e-9])
def test_the_mass_outside_a_ball(spherical, square, tail):
    assert spherical.outside(np.full(3, 2.0), 2 * square.isf(tail) ** 0.5) == pytest.approx(tail, rel=1e-6)


@pytest.mark.parametrize(("spherical", "square"), SQUARED_LENGTHS)
def test_draws_have_the_right_lengths(spherical, square):
    sampler = EllipticalDraws(Elliptical(np.zeros(3), np.eye(3), spherical), np.random.default_rng(0))
    x = sampler.parameters(sampler.draw(10_000).points)
    assert stats.kstest((x**2).sum(axis=1), square.cdf).pvalue > 1e-3


@pytest.mark.parametrize("level", [0.5, 10.0, 300.0])
def test_unequal_weights_match_a_sum_of_exponentials(level):
    exact = (3 * np.exp(-level / 6) - np.exp(-level / 2)) / 2
    assert chi_squares_tail(np.array([3.0, 1.0]), np.array([2.0, 2.0]), level) == pytest.approx(exact, rel=1e-8)
