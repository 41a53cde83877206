"""Coverage and width of the default, on every case of its study."""

import math

import numpy as np
import pytest
from references.coverage import covers_at_rate

import tightfit as tf
from benchmarks.studies.learned import DISTRIBUTIONS, TABLES, Case, cycled, gaussian, ramp, scattered

#: So many misses are expected, which is enough to tell a risk from twice that risk.
MISSES = 21


def pooled(cases, risk, misses=Case.misses):
    """Whether each record misses, with the cases taking turns."""
    seeds = range(math.ceil(MISSES / risk / len(cases)))
    return [misses(case, seed) for case in cases for seed in seeds]


@pytest.mark.parametrize(("table", "risk"), [("shapes", 0.05), ("structures", 0.05), ("grids", 0.05), ("drifts", 0.15)])
def test_coverage_on_a_slice_of_the_study(table, risk):
    assert covers_at_rate(pooled(TABLES[table], risk), risk)


@pytest.mark.parametrize(("table", "risk"), [("structures", 0.05), ("grids", 0.05), ("drifts", 0.15)])
def test_least_squares_would_not_cover(table, risk):
    assert not covers_at_rate(pooled(TABLES[table], risk, Case.squares_miss), risk)


def test_slightly_lopsided_errors_are_covered_unless_symmetry_is_assumed():
    case = Case("", scattered(300, 3), DISTRIBUTIONS["beta(1, 1.1)"])
    assert covers_at_rate(pooled([case], 0.05), 0.05)
    assert np.mean([case.misses(seed, tf.Learned(symmetric=True)) for seed in range(30)]) > 0.3


@pytest.mark.parametrize(
    ("X", "most"),
    [(ramp(10, 2), 1.25), (ramp(30, 2), 1.25), (cycled(8, 10), 1.25), (scattered(100, 3), 1.15), (ramp(1000, 2), 1.15)],
)
def test_little_is_lost_on_white_noise(X, most):
    assert np.median([Case("", X, gaussian).widths(seed).mean() for seed in range(40)]) < most


@pytest.mark.parametrize(("name", "most"), [("uniform", 0.45), ("uniform + 4 % Gaussian", 0.7), ("exponential", 0.6)])
def test_the_slopes_gain_from_the_shape(name, most):
    case = Case("", scattered(300, 3), DISTRIBUTIONS[name])
    assert np.median([case.widths(seed)[1:].mean() for seed in range(200)]) < most
