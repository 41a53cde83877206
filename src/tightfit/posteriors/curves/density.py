"""The posterior density of a nonlinear model, in coordinates that straighten its ridges.

The default prior is that of Jeffreys (1946), √det(JᵀJ). It measures volume among the model's predictions, so it is
flat for a linear model and does not depend on how a model is written.

A *position* has the linear parameters first, each as its distance in standard errors from the value that fits best for
the nonlinear ones, and then those. For a * exp(b * year), whose a changes by decades along a thin curve,
the density of positions is nearly normal. If the nonlinear ones have a bent ridge of their own, a shear straightens it.
"""

from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.base import Likelihood
from tightfit.posteriors.curves.local_fits import without_poles
from tightfit.posteriors.curves.solution import LeastSquaresSolution
from tightfit.posteriors.measurement import UNDEFINED, finite
from tightfit.sampling.curved_proposals import Shear
from tightfit.solvers.levenberg import solved, triangles

#: Where the readings would not notice a change of this many times the width of a parameter's bounds, its prior is
#: uniform. Jeffreys' is 0 there, and would be 0 everywhere for a parameter that only the bounds limit.
UNNOTICED_WIDTHS = 1e3
#: A linear parameter is measured from a value that is drawn towards its bounds, as by a reading of their middle
#: with this share of their width as its error. Positions then lie near 0 even if only the bounds limit it.
BOUND_SHARE = 0.5
#: A log density this low comes from residuals that have overflowed.
IMPOSSIBLE = -1e90
#: A ridge is traced by so many points, whose spreads run from one standard error to so many, in at most so many steps
#: of Gauss and Newton. One has arrived once its step is under this share of its spread, and this share of them must.
TRACED_POINTS = 192
WIDEST_TRACE = 6.0
TRACING_STEPS = 6
ARRIVED = 0.2
LEAST_ARRIVED = 0.5


def log_likelihood(likelihood: Likelihood, residuals: Floats) -> Floats:
    """Of each row of standardised residuals. It is −inf where the model is undefined."""
    with np.errstate(over="ignore", invalid="ignore"):
        logs = likelihood.log_density(residuals)
    if not likelihood.outliers:
        logs = np.where(np.abs(residuals).max(axis=1) < UNDEFINED, logs, -np.inf)
    return np.where(logs > IMPOSSIBLE, logs, -np.inf)


class PositionDensity:
    """The posterior for a `likelihood` that has learned all that it needs."""

    def __init__(self, solution: LeastSquaresSolution, likelihood: Likelihood) -> None:
        self.fits = fits = solution.fits
        self.likelihood = likelihood
        #: That of a standardised error.
        self.size = size = solution.error_size
        self.parameters = fits.measurement.parameters
        count = len(fits.linear)
        self._limits = solution.jumps.limits
        #: Those of the prior's limits.
        self.widths = self._limits[1] - self._limits[0]
        widths = self.widths[fits.order]
        #: Rows to put under [J r] of the linear parameters, and under J of all of them.
        self._pull = np.zeros((count + 1, count))
        self._pull[:count] = np.diag(size / (BOUND_SHARE * widths[:count]))
        lower, upper = np.nan_to_num(self.parameters.limits[:, fits.linear], posinf=0.0, neginf=0.0)
        self._pull[count] = self._pull[:count] @ ((lower + upper) / 2 - self._base())
        self._least_slopes = np.vstack([np.diag(size / (UNNOTICED_WIDTHS * widths)), np.zeros(len(widths))])
        self._solution = solution

    @cached_property
    def _shear(self) -> Shear | None:
        return _ridge_shear(self._solution)

    def _base(self) -> Floats:
        return np.zeros(len(self.fits.linear)).clip(*self.parameters.limits[:, self.fits.linear])

    def _linear_part(self, nonlinear: Floats) -> tuple[Floats, Floats]:
        """Points whose linear coordinates are yet to be added to, and the triangles that give those."""
        points = self.fits.bare(nonlinear)
        return points, self.fits.triangles(points, self.fits.linear, self._pull)

    def positions(self, points: Floats) -> Floats:
        """The position of each mode. A shear leaves that where it is."""
        count = len(self.fits.linear)
        positions = points[:, self.fits.order]
        if count:
            bare, triangle = self._linear_part(positions[:, count:])
            linear = (points - bare)[:, self.fits.linear]
            positions[:, :count] = np.einsum("ijk,ik->ij", triangle[:, :-1, :-1], linear) - triangle[:, :-1, -1]
            positions[:, :count] /= self.size
        return positions

    def placed(self, positions: Floats) -> tuple[Floats, Floats]:
        """The point at each position, and the log of the volume of points for a volume of positions."""
        return self._with_linear_part(self._bent(positions))

    def _bent(self, positions: Floats) -> Floats:
        """With the nonlinear parameters as they are."""
        if self._shear is None:
            return positions
        count = len(self.fits.linear)
        return np.hstack([positions[:, :count], self._shear(positions[:, count:])])

    def _with_linear_part(self, positions: Floats) -> tuple[Floats, Floats]:
        count = len(self.fits.linear)
        if not count:
            return positions, np.zeros(len(positions))
        points, triangle = self._linear_part(positions[:, count:])
        with np.errstate(all="ignore"):
            points[:, self.fits.linear] += solved(triangle, triangle[:, :-1, -1] + self.size * positions[:, :count])
            return points, -_log_determinants(triangle)

    def evaluate(self, positions: Floats) -> tuple[Floats, Floats]:
        """The log density at each position, up to a constant, and the point there."""
        positions = self._bent(positions)
        logs = np.full(len(positions), -np.inf)
        points = np.zeros(positions.shape)
        lower, upper = self._limits[:, self.fits.nonlinear]
        nonlinear = positions[:, len(self.fits.linear) :]
        inside = np.flatnonzero(((lower <= nonlinear) & (nonlinear <= upper)).all(axis=1))
        points[inside], logs[inside] = self._with_linear_part(positions[inside])

        is_possible = np.isfinite(logs) & self.parameters.allows(points)
        logs[~is_possible] = -np.inf
        possible = np.flatnonzero(is_possible)
        for block in self.fits.measurement.model.blocks(len(possible)) if len(possible) else []:
            logs[possible[block]] += self._log_posterior(points[possible[block]])
        return logs, points

    def log_density(self, positions: Floats) -> Floats:
        """The first of those alone."""
        return self.evaluate(positions)[0]

    def log_prior(self, points: Floats) -> Floats:
        """At points, up to a constant."""
        if self.parameters.is_uniform:
            return np.zeros(len(points))
        return _log_determinants(self.fits.triangles(points, self.fits.order, self._least_slopes))

    def _log_posterior(self, points: Floats) -> Floats:
        fits = self.fits
        is_flat = self.parameters.is_uniform or not len(fits.nonlinear)
        columns = fits.measurement.columns(points, fits.order[:0] if is_flat else fits.order)
        logs = log_likelihood(self.likelihood, finite(columns[-1]))
        if is_flat:
            return logs
        kept = columns if fits.count == len(fits.measurement.y) else columns[:, :, fits.rows]
        prior = _log_determinants(triangles(without_poles(kept), self._least_slopes))
        return np.where(prior < np.inf, logs + prior, -np.inf)


@np.errstate(all="ignore")
def _ridge_shear(solution: LeastSquaresSolution) -> Shear | None:
    """The shear that takes the linearisation's draws to the points whose curves are nearest to their values.

    That removes the curvature which comes of how the model is written (Bates and Watts, 1980).
    """
    fits = solution.fits
    if len(fits.nonlinear) < 2 or len(solution.modes.points) > 1:
        return None
    squares = solution.squares()
    if squares.rank < fits.size:
        return None
    spreads = solution.error_size * np.geomspace(1, WIDEST_TRACE, TRACED_POINTS)
    steps = spreads[:, None] * np.random.default_rng(0).standard_normal((TRACED_POINTS, fits.size)) @ squares.root.T
    points = solution.point + steps
    has_arrived = np.zeros(TRACED_POINTS, bool)
    for _ in range(TRACING_STEPS):
        going = np.flatnonzero(~has_arrived)
        for block in fits.measurement.model.blocks(len(going)) if len(going) else []:
            some = going[block]
            starts = points[some].clip(*fits.measurement.parameters.limits)
            columns = fits.columns(starts, np.arange(fits.size))
            columns[-1] -= squares.y - steps[some] @ squares.X.T
            triangle = triangles(without_poles(columns))
            points[some] = np.nan_to_num(starts + solved(triangle, triangle[:, :-1, -1]))
            has_arrived[some] = np.linalg.norm(triangle[:, :-1, -1], axis=1) < ARRIVED * spreads[some]
    if has_arrived.mean() < LEAST_ARRIVED:
        return None
    straight, bent = (each[has_arrived][:, fits.nonlinear] for each in (steps, points - solution.point))
    return Shear.fitted(solution.point[fits.nonlinear], straight, bent)


def _log_determinants(triangle: Floats) -> Floats:
    """Of the part of each triangle that comes from J."""
    with np.errstate(divide="ignore"):
        return np.log(np.einsum("ijj->ij", triangle)[:, :-1]).sum(axis=1)
