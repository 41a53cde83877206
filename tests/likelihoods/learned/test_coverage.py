"""Coverage and width of the default, on every case of its study."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from references.coverage import covers_sequentially, poorly_covered

import tightfit as tf
from benchmarks.studies.learned import DESIGNS, DISTRIBUTIONS, TABLES, Case, cycled, gaussian, ramp, scattered


@pytest.mark.parametrize(
    ("table", "risk", "poor_risk"), [("structures", 0.05, 0.2), ("grids", 0.05, 0.2), ("drifts", 0.15, 0.4)]
)
def test_each_case_is_covered_and_would_not_be_by_least_squares(table, risk, poor_risk):
    cases = {case.name: case for case in TABLES[table]}
    assert len(cases) == len(TABLES[table])
    assert poorly_covered(lambda name, seed: cases[name].misses(seed), cases, risk, poor_risk) == []
    assert not covers_sequentially(lambda seed: [case.squares_miss(seed) for case in TABLES[table]], risk)


def test_each_shape_of_error_is_covered_on_each_design():
    """The cells are too many to hold each to a fine test, so each row and each column of them takes one too."""
    cells = list(product(DISTRIBUTIONS, DESIGNS))

    @cache
    def misses(cell, seed):
        shape, design = cell
        return Case(shape, DESIGNS[design], DISTRIBUTIONS[shape]).misses(seed)

    def is_covered(heading):
        return covers_sequentially(lambda seed: [misses(cell, seed) for cell in cells if heading in cell], 0.05, 0.15)

    assert poorly_covered(misses, cells, 0.05, 0.5) == []
    assert [heading for heading in [*DISTRIBUTIONS, *DESIGNS] if not is_covered(heading)] == []


def test_slightly_lopsided_errors_are_covered_unless_symmetry_is_assumed():
    case = Case("", scattered(300, 3), DISTRIBUTIONS["beta(1, 1.1)"])
    assert covers_sequentially(case.misses, 0.05)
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
