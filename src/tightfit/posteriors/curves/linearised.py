"""Where a curve is straight across its posterior, the routes for linear models serve on its linearisation.

What that leaves out is judged at draws of the linear posterior, as the curvatures of Bates and Watts (1980) are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tightfit._utils.arrays import EPS, TINY, Floats, safe_lengths
from tightfit.errors import InconsistentDataError, NoiseModelError
from tightfit.observations.forward import Matrix
from tightfit.observations.parameters import Parameters
from tightfit.observations.readings import Readings
from tightfit.posteriors.density import FittedDensity, ParameterDensity
from tightfit.posteriors.derived import DerivedDensity, MovedDensity
from tightfit.posteriors.feasible.curve import CurveSet
from tightfit.posteriors.measurement import Measurement
from tightfit.posteriors.posterior import Posterior
from tightfit.sampling.spherical import Normal, Spherical, Student
from tightfit.solvers.squares import Squares
from tightfit.solvers.strips import Strips

PILOT_DRAWS = 32
#: A limit moves by about three times the curvature, as a share of its half-width, and by once the residuals' pull.
PULL_WEIGHT = 1 / 3
#: The tolerated curvature is for limits down to this risk. Further out its effect grows with the distance.
JUDGED_RISK = 0.01
#: A prior limit is left out if it is so many standard errors away. That can only widen the result, and hardly does.
OUT_OF_REACH = 12.0
#: With n uniform errors, the posterior's spread is about that of least squares times this over √n.
UNIFORM_SPREAD = 3.0
#: A curve is linearised afresh about the middle of the draws, unless that multiplies the sum of squares by this.
POOR_MIDDLE = 2.0


@dataclass(frozen=True)
class LinearisedDensity(DerivedDensity):
    """The density of a curve's linearisation.

    Attributes:
        curved: the posterior that it stands in for.
        least_risk: under this risk the limits would reach to where the curve is no longer straight.
    """

    curved: Posterior
    least_risk: float

    @property
    def is_log_concave(self) -> bool:
        return self.inner.is_log_concave

    @property
    def unlinearised(self) -> FittedDensity:
        return self.curved.density.unlinearised

    def for_risk(self, risk: float) -> ParameterDensity:
        return self.curved.density.for_risk(risk) if risk < self.least_risk else super().for_risk(risk)


def straight_density(
    curved: Posterior, region: CurveSet, plan: Callable[[Measurement], ParameterDensity]
) -> ParameterDensity | None:
    """What `plan` makes of the curve's linearisation, if the curve is straight across that. `region` is its set."""
    measurement = curved.stated
    is_searched = measurement.parameters.fit is None
    if is_searched and not _is_promising(region):
        return None
    params = region.central_fit
    if params is None:
        return None

    tolerated = measurement.model.tolerated_curvature
    rng = np.random.default_rng(0)
    tangent = TangentPlane(measurement, params)
    density, draws = tangent.drawn(plan, rng)
    curvature = tangent.curvature(draws)
    if curvature > tolerated:
        middle = draws.mean(axis=0)
        at_first, at_middle = np.square(measurement.residuals(np.array([params, middle]))).sum(axis=1)
        if is_searched or not at_middle < POOR_MIDDLE * at_first:
            return None
        tangent = TangentPlane(measurement, middle)
        try:
            density, draws = tangent.drawn(plan, rng)
        except (InconsistentDataError, NoiseModelError):  # as a linearisation beside a curved ridge may be
            return None
        if tangent.curvature(draws) > tolerated:
            return None
    if not is_searched:
        return LinearisedDensity(density, curved, 0.0)
    errors = _error_distribution(measurement)
    straight_to = errors.level(JUDGED_RISK / 2) * tolerated / max(curvature, EPS)
    return LinearisedDensity(density, curved, 2 * float(errors.tail(straight_to)))


def _error_distribution(measurement: Measurement) -> Spherical:
    """About that of a parameter's error, in standard errors."""
    if measurement.likelihood.is_stated:
        return Normal()
    return Student(len(measurement.y) - len(measurement.parameters.free))


def _is_promising(region: CurveSet) -> bool:
    """Whether a search found one regular fit, the curve is straight around that, and a linear route would be quick."""
    measurement = region.measurement
    likelihood = measurement.likelihood
    has_quick_route = likelihood.is_flat or likelihood.is_normal or likelihood.learns_shape
    if measurement.outliers or measurement.readings.is_implicit or not has_quick_route:
        return False
    solution = region.solution
    modes = solution.modes
    has_scatter = solution.fits.count > solution.fits.size and modes.misfits[0] > modes.floor
    if len(modes.points) > 1 or not (likelihood.is_stated or has_scatter):
        return False

    parameters = measurement.parameters
    tangent = TangentPlane(measurement, parameters.filled(solution.point))
    if tangent.squares.rank < solution.fits.size:
        return False
    spread = solution.error_size
    if likelihood.is_flat and likelihood.radius is None:
        spread *= min(UNIFORM_SPREAD / solution.fits.count**0.5, 1.0)
    elif len(tangent.linear.readings.prior):
        return False
    steps = spread * np.random.default_rng(0).standard_normal((PILOT_DRAWS, solution.fits.size))
    draws = parameters.filled(solution.point + steps @ tangent.squares.root.T)
    return tangent.curvature(draws) <= measurement.model.tolerated_curvature


class TangentPlane:
    """A curve as a linear model of its free parameters, which agrees with it at these `params`."""

    def __init__(self, curve: Measurement, params: Floats) -> None:
        self._curve = curve
        self._free = free = curve.parameters.free
        self.point = params[free]
        with np.errstate(all="ignore"):
            values, *slopes = curve.model.slopes(params[None], tuple(free.tolist()))
            self._X = np.empty((len(curve.y), len(free)))
            for column, slope in zip(self._X.T, slopes, strict=True):
                column[:] = slope
            if not np.isfinite(self._X).all():
                self._X[:] = 0.0
            self._y = curve.y - np.ravel(values) + self._X @ self.point

    @cached_property
    def _standardised(self) -> tuple[Floats, Floats]:
        return self._curve.likelihood.standardised(self._X, self._y)

    @cached_property
    def squares(self) -> Squares:
        """Least squares on the standardised rows."""
        return Squares.lenient(*self._standardised)

    @cached_property
    def _rounding(self) -> Floats:
        """How far each of the linear model's readings may be from the number that it stands for."""
        readings = self._curve.readings
        terms = np.abs(readings.y) + np.abs(self._X) @ np.abs(self.point)
        return (len(self._free) + 2) * EPS * terms + (0.0 if readings.y_rounding is None else readings.y_rounding)

    @cached_property
    def linear(self) -> Measurement:
        """With the same errors, and those of the prior limits that matter."""
        readings = self._curve.readings
        whole = readings.parameters
        bounds = whole.limits
        constraints = whole.constraints_on_points
        if len(whole.prior) and not self._curve.likelihood.is_flat and self.squares.rank == len(self._free):
            each_bound = Strips.between(np.eye(len(self._free)), *bounds)
            bounds = np.where(self._is_within_reach(each_bound), bounds, [[-np.inf], [np.inf]])
            constraints = constraints[self._is_within_reach(constraints)]
        parameters = Parameters.within(tuple(whole.names[j] for j in self._free), bounds, constraints)
        plane = Readings(
            Matrix(self._X), self._y, parameters, readings.labels, self._rounding, None, readings, readings.sides
        )
        return self._curve.with_readings(plane)

    def _is_within_reach(self, limits: Strips) -> np.ndarray:
        squares = self.squares
        scatter = squares.length / max(len(self._y) - squares.rank, 1) ** 0.5
        sd = max(scatter, 1.0) if self._curve.likelihood.is_stated else scatter
        return limits.around(squares.center).slack < OUT_OF_REACH * sd * safe_lengths(limits.rows @ squares.root)

    def drawn(
        self, plan: Callable[[Measurement], ParameterDensity], rng: np.random.Generator
    ) -> tuple[ParameterDensity, Floats]:
        """The linear model's density, as one of all the parameters, and a few of its draws."""
        parameters = self._curve.parameters
        density = plan(self.linear)
        if len(self._free) < len(parameters.names):
            placing = np.eye(len(parameters.names))[:, self._free]
            fixed = parameters.filled(np.zeros(len(self._free)))
            density = MovedDensity(density, partial(np.matmul, placing), image=fixed)
        sampler = density.sampler(rng)
        return density, sampler.parameters(rng.permutation(sampler.draw(PILOT_DRAWS).points)[:PILOT_DRAWS])

    @np.errstate(all="ignore")
    def curvature(self, draws: Floats) -> float:
        """What the plane leaves out at these parameters, beside the spread of what it keeps.

        Residuals that lie along what it leaves out change the posterior's width, so their pull counts too.
        """
        draws = draws.clip(*self._curve.parameters.bounds)
        X, y = self._standardised
        residuals = y - X @ self.point
        steps = draws[:, self._free] - self.point
        left_out = self._curve.residuals(draws)
        left_out -= residuals
        moves = steps @ X.T
        left_out += moves

        moves -= X @ steps.mean(axis=0)
        rounding = np.linalg.norm(self._rounding / self._curve.likelihood.divisor)
        spread = np.linalg.norm(moves) + rounding * len(draws) ** 0.5 + TINY
        of_least_squares = len(self._free) * np.mean(residuals**2)
        pull = np.sqrt(np.mean((left_out @ residuals) ** 2)) / max(spread**2 / len(draws), of_least_squares)
        return float(np.nan_to_num(np.max([np.linalg.norm(left_out) / spread, PULL_WEIGHT * pull]), nan=np.inf))
