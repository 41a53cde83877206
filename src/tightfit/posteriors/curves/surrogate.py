"""A polynomial that stands in for a costly model around its best fit, such as a function that solves an ODE.

A posterior takes some 10⁵ values of the model, nearly all within a few standard errors of the best fit. A few hundred
calls give a polynomial there, which fresh calls then test. Farther out the model itself is called.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.observations.forward import Forward
from tightfit.posteriors.curves.local_fits import LocalFits
from tightfit.posteriors.curves.solution import LeastSquaresSolution

#: The distances, in standard errors, up to which a polynomial is tried.
REACHES = (48.0, 20.0, 8.0)
#: It has the highest degree, up to the first of these, that needs no more terms than the second.
HIGHEST_DEGREE = 10
MOST_TERMS = 220
#: The calls that fit it, for each term, and those that test it.
CALLS_PER_TERM = 3
TEST_CALLS = 100
#: No test may miss by more than this share of its distance from the best fit, which counts as at least so many standard
#: errors. A limit then moves by at most about that share of its half-width.
TOLERANCE = 0.01
LEAST_DISTANCE = 2.0


@dataclass(frozen=True)
class Surrogate(Forward):
    """A `model`, for which a polynomial in frame @ (params − center) stands wherever that is no longer than 1.

    Attributes:
        powers: those of the coordinates in each term.
        coefficients: a row for each term, and a column for each reading.
    """

    model: Forward
    center: Floats
    frame: Floats
    powers: Ints
    coefficients: Floats

    @property
    def inputs(self) -> Floats:  # type: ignore[override]
        return self.model.inputs

    @property
    def is_costly(self) -> bool:
        return True

    @property
    def is_pointwise(self) -> bool:
        return self.model.is_pointwise

    def of_rows(self, rows: Ints | slice) -> Self:
        return replace(self, model=self.model.of_rows(rows), coefficients=self.coefficients[:, rows])

    def slopes(self, params: Floats, by: tuple[int, ...]) -> list[Floats]:
        found = np.empty((1 + len(by), len(params), len(self.inputs)))
        coordinates = (params - self.center) @ self.frame.T
        is_near = np.hypot.reduce(coordinates, axis=1) <= 1
        if not is_near.all():
            found[:, ~is_near] = self.model.slopes(params[~is_near], by)
        near = coordinates[is_near]
        found[0, is_near] = _monomials(near, self.powers) @ self.coefficients
        if by:
            units = np.eye(len(self.frame), dtype=int)
            gradients = [_monomials(near, (self.powers - unit).clip(0)) * (self.powers @ unit) for unit in units]
            found[1:, is_near] = np.tensordot(self.frame[:, by].T, gradients, 1) @ self.coefficients
        return list(found)


def _monomials(coordinates: Floats, powers: Ints) -> Floats:
    """A row for each point, and a column for each term."""
    each = [np.vander(column, powers.max() + 1, increasing=True) for column in coordinates.T]
    return np.prod([table[:, own] for table, own in zip(each, powers.T, strict=True)], axis=0)


def with_surrogate(solution: LeastSquaresSolution) -> LeastSquaresSolution:
    """The same solution, with a polynomial in the place of a costly model if one passes its test."""
    fits = solution.fits
    measurement = fits.measurement
    if not measurement.model.is_costly or not fits.size:
        return solution
    squares = solution.squares()
    if squares.rank < fits.size:
        return solution
    for reach in REACHES:
        if model := _tested_surrogate(solution, solution.error_size * squares.root, reach):
            cheap = measurement.with_readings(replace(measurement.readings, model=model))
            return replace(solution, fits=LocalFits(cheap, fits.rows, fits.linear))
    return solution


def _tested_surrogate(solution: LeastSquaresSolution, root: Floats, reach: float) -> Surrogate | None:
    """For up to `reach` standard errors from the best fit, whose covariance has this `root`."""
    axes = reach * root
    measurement = solution.fits.measurement
    parameters = measurement.parameters
    size = len(axes)
    degree = max(n for n in range(HIGHEST_DEGREE + 1) if math.comb(size + n, n) <= MOST_TERMS)
    factors = combinations_with_replacement(range(size + 1), degree)
    powers = np.array([np.bincount(np.array(term, int), minlength=size + 1)[1:] for term in factors])

    # As Chebyshev's nodes do, the points crowd towards the edge, where a polynomial strays the most.
    rng = np.random.default_rng(0)
    directions = rng.standard_normal((TEST_CALLS + CALLS_PER_TERM * len(powers), size))
    lengths = np.sin(np.pi / 2 * rng.random(len(directions))) / np.linalg.norm(directions, axis=1)
    points = (solution.point + (lengths[:, None] * directions) @ axes.T).clip(*parameters.limits)
    params = parameters.filled(points)
    values = measurement.model.values(params)
    if not np.isfinite(values).all():
        return None

    center = parameters.filled(solution.point)
    frame = np.zeros((size, len(center)))
    frame[:, parameters.free] = np.linalg.inv(axes)
    coordinates = (params - center) @ frame.T
    distances = np.maximum(reach * np.linalg.norm(coordinates, axis=1, keepdims=True), LEAST_DISTANCE)
    terms = _monomials(coordinates, powers)
    coefficients = np.linalg.lstsq((terms / distances)[TEST_CALLS:], (values / distances)[TEST_CALLS:])[0]
    misses = measurement.standardised(terms @ coefficients) - measurement.standardised(values)
    if np.linalg.norm(misses / distances, axis=1).max() > TOLERANCE * solution.error_size:
        return None
    return Surrogate(measurement.model, center, frame, powers, coefficients)
