"""Each allowance of the default, on records whose truth lies outside the limits once that allowance is switched off.

Some of them buy a point or two of coverage, which a quick simulation cannot tell from chance. These records can.
"""

import numpy as np
import pytest
from scipy import stats

import tightfit as tf
from benchmarks.studies.learned import DESIGNS, SHAPES, TABLES, Case, cycled, gaussian, ramp, scattered, uniform

CASES = {case.name: case for table in TABLES.values() for case in table} | {
    f"{case.name}; {design}": case for case, design in zip(SHAPES, list(DESIGNS) * len(SHAPES), strict=False)
}
CASES["a group of three rows"] = Case("", np.c_[scattered(300, 2), np.arange(300) < 3], uniform)
CASES["repeats on a grid"] = Case("", cycled(4, 3), lambda rng, m: 0.6 * gaussian(rng, m), 1.0)
CASES["three counts"] = Case("", ramp(300, 2), lambda rng, m: 1.1 * uniform(rng, m), 1.0, 0.4)
CASES["larger at both ends"] = Case(
    "", ramp(300, 2), lambda rng, m: gaussian(rng, m) * (0.1 + np.linspace(-1, 1, m) ** 4)
)

GROWING = "uniform, 300 rows, growing 1.2-fold"
SKEWED = "exponential, 300 rows, growing 1.5-fold"
SOFT_EDGED = "uniform + 4 % Gaussian; 3 × 300"
SLOW_RAMP = "a slow ramp with 0.15 step of drift, noise of 0.05 step"
RECORDS = {
    "the sandwich covariance": ("larger at both ends", 29),
    "the sandwich covariance of a shape": (GROWING, 88),
    "the Gaussian allowances on a shape": (GROWING, 269),
    "the spread between shapes": (GROWING, 130),
    "the few rows that a shape rests on": (SOFT_EDGED, 151),
    "the error of a shape's variance": (SOFT_EDGED, 206),
    "the variance for skew": ("exponential; mean, 30", 169),
    "lone rows": ("a group of three rows", 120),
    "GROWTH_SHARE": (SKEWED, 22),
    "MISLED_BY_GROWTH": (SKEWED, 137),
    "MISLED_ODDS": (GROWING, 297),
    "GROWTH_KNEE": ("Gaussian; line, 10", 5),
    "no error under its rounding": ("repeats on a grid", 93),
    "SET_POINT_KNEE": ("8 set-points × 10, their errors 1 times the noise", 38),
    "no edge sharper than the grid": ("three counts", 37),
    "shapes against white noise alone": ("8 set-points × 10, their errors 10 times the noise", 38),
    "a smooth drift": ("Gaussian plus 0.3 of a drift (AR 0.995), 1,000 rows", 36),
    "TAIL_ALLOWANCE": (SLOW_RAMP, 47),
    "a drift on a grid": (SLOW_RAMP, 1),
    "SET_POINT_ERROR_ODDS": ("5 set-points × 20 with errors of 0.3 step, noise of 0.1 step", 93),
}


def least_tail(case, seed):
    """The posterior probability beyond the truth, over what Bonferroni's 95 % box leaves at a face. No draws enter."""
    y, truth = case.record(seed)
    steps = tf.Problem(case.X, y).posterior.density.steps
    mixture = steps.mixture.mapped(*steps.frame(np.zeros(len(truth)), np.eye(len(truth))))
    below = mixture.weights @ stats.t.cdf(
        truth, mixture.freedom, mixture.centers, np.linalg.norm(mixture.roots, axis=2)
    )
    return np.minimum(below, 1 - below).min() / (0.025 / len(truth))


@pytest.mark.parametrize("allowance", RECORDS)
def test_a_record_that_needs_it_is_covered(allowance):
    name, seed = RECORDS[allowance]
    assert least_tail(CASES[name], seed) > 1
