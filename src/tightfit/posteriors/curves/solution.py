"""The least-squares solution of a nonlinear model, and the other modes that rival it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._utils.arrays import EPS, Bools, Floats, Ints
from tightfit.likelihoods.base import Linearisation
from tightfit.posteriors.curves.group_search import GroupSearch
from tightfit.posteriors.curves.local_fits import MANY_PARAMETERS, LocalFits
from tightfit.posteriors.curves.search import Modes, Multistart, error_size
from tightfit.posteriors.measurement import Measurement
from tightfit.solvers.squares import Squares
from tightfit.solvers.trimming import standing_out

#: A fit is clearly better if it is so many standard errors away.
CLEAR_GAIN = 3.0
#: A jump's span is looked for at these multiples of its size from the best fit, from near its last digit up.
DISTANCES = 2.0 ** np.arange(-44, 21)
#: The derivative must be 0 at every so many of those. One that has only underflowed at the best fit is not.
SLOPE_STRIDE = 4


@dataclass(frozen=True)
class Jumps:
    """The parameters without finite bounds that move a model only in jumps, as b does in `t > b`.

    They have no derivative, so Jeffreys' prior says nothing of them. Theirs is uniform over the span in which they move
    the model at all.

    Attributes:
        chosen: which of a point's coordinates they are.
        limits: the bounds of points, with those coordinates kept to their spans.
    """

    chosen: Bools
    limits: Floats

    @classmethod
    def found(cls, fits: LocalFits, best: Floats) -> Self:
        """By moving each coordinate that has no derivative at the best fit."""
        parameters = fits.measurement.parameters
        sizes = np.abs(best) + parameters.typical[parameters.free]
        chosen = np.zeros(fits.size, bool)
        limits = parameters.limits.copy()
        has_slope = fits.columns(best[None], np.arange(fits.size))[:-1, 0].any(axis=1)
        for axis in np.flatnonzero(~has_slope & np.isinf(parameters.widths)):
            points = np.tile(best, (2, len(DISTANCES), 1))
            points[:, :, axis] += sizes[axis] * np.outer([-1, 1], DISTANCES)
            points = points.clip(*parameters.limits)
            probes = points[:, ::SLOPE_STRIDE].reshape(-1, fits.size)
            if fits.triangles(probes, np.array([axis]))[:, 0, 0].any():
                continue
            misfits = np.array([fits.misfits(side) for side in points])
            chosen[axis] = misfits.min() < misfits.max()
            if chosen[axis]:
                limits[:, axis] = [points[side, _settled(misfits[side]), axis] for side in range(2)]
        return cls(chosen, limits)


def _searched_modes(measurement: Measurement, hints: Floats) -> Modes:
    if measurement.model.cell_of_row is not None:
        modes = GroupSearch(measurement, hints, _modes_of_part).modes()
        if len(measurement.parameters.free) > MANY_PARAMETERS:
            return modes
        hints = np.concatenate([modes.points, hints])
    return Multistart(measurement, hints).modes()


def _modes_of_part(part: Measurement) -> Modes:
    parameters = part.parameters
    guesses = parameters.first_guess[None] if parameters.guesses is None else parameters.guesses
    return LeastSquaresSolution.searched(part, guesses[:, parameters.free]).modes


def _settled(misfits: Floats) -> int:
    """The position from which the misfits no longer change."""
    return int(np.flatnonzero(misfits != misfits[-1]).max(initial=-1)) + 1


@dataclass(frozen=True)
class LeastSquaresSolution:
    """What the search found.

    Attributes:
        fits: local fits to the rows that were kept, which are all but the censored and those that stand out.
        modes: the first is the best fit, to every digit.
        passed_over: points that give the same curve as that one, and are farther from the start.
    """

    fits: LocalFits
    modes: Modes
    passed_over: Floats

    @classmethod
    def searched(cls, measurement: Measurement, hints: Floats) -> Self:
        """`hints` are further points that are worth trying."""
        if measurement.readings.sides is not None:
            read = measurement.readings.uncensored
            found = cls.searched(replace(measurement.of_rows(read), outliers=measurement.outliers), hints)
            return replace(found, fits=LocalFits(measurement, read[found.kept], found.fits.linear))
        is_searched = measurement.parameters.fit is None
        modes = _searched_modes(measurement, hints) if is_searched else Modes.given(measurement)
        passed_over = modes.points[:0]
        if not measurement.parameters.is_boxed:
            modes, passed_over = modes.nearest_to_start(measurement.parameters)

        kept = np.arange(len(measurement.y))
        if measurement.outliers:
            jacobian, residuals = measurement.linearised(modes.points[0])
            kept = np.delete(kept, standing_out(jacobian, residuals, measurement.outliers))
        fits = LocalFits(measurement, kept, modes.linear)
        points = modes.points.copy()
        if measurement.outliers:
            points, _ = fits.fitted(points)
        points[:1], _ = fits.fitted(points[:1], fine=is_searched)
        return cls(fits, replace(modes, points=points, misfits=fits.misfits(points)), passed_over)

    @property
    def point(self) -> Floats:
        """The best fit."""
        return self.modes.points[0]

    @property
    def kept(self) -> Ints:
        """The rows that it fits."""
        assert self.fits.rows is not None
        return self.fits.rows

    @property
    def error_size(self) -> float:
        """About the standard deviation of a standardised error."""
        return error_size(self.fits, self.modes.misfits[0], self.modes.floor)

    @cached_property
    def jumps(self) -> Jumps:
        """The parameters without finite bounds that move the model only in jumps."""
        return Jumps.found(self.fits, self.point)

    def held_by_bounds(self) -> Bools:
        """The coordinates that lie on a bound, where the linearisation promises a clearly better fit beyond it."""
        is_on_bound = np.asarray((self.point == self.fits.measurement.parameters.limits).any(axis=0))
        if not is_on_bound.any():
            return is_on_bound
        triangle = self.fits.triangles(self.point[None], np.arange(self.fits.size))[0]
        # The fit is already the best along the other coordinates, so any gain comes from these.
        gain = np.linalg.norm(triangle[:-1, -1])
        return is_on_bound & (gain > CLEAR_GAIN * self.error_size)

    def squares(self) -> Squares:
        """Least squares on the Jacobian at the best fit."""
        jacobian, residuals = self.fits.measurement.linearised(self.point)
        return Squares.lenient(jacobian[self.kept], residuals[self.kept])

    def classical(self) -> tuple[Floats, Floats, int]:
        """The best fit, a root of the usual covariance of all the parameters, and its degrees of freedom."""
        parameters = self.fits.measurement.parameters
        squares = self.squares()
        _, root, freedom = replace(squares, residuals=squares.y).classical(len(self.kept))
        full = np.zeros((len(parameters.names), root.shape[1]))
        full[parameters.free] = root
        return parameters.filled(self.point), full, freedom

    def linearisation(self) -> Linearisation:
        """For a likelihood to learn from."""
        measurement = self.fits.measurement
        kept = self.kept
        squares = self.squares()
        if not squares.X.any():
            # A model that only jumps has no derivative to learn along. A shift of all its values stands in for one.
            squares = Squares.of(np.ones((len(kept), 1)), squares.y)
        readings = measurement.standardised(np.zeros((1, len(measurement.y))))
        y = measurement.y[kept]
        fitted = measurement.model.values(measurement.parameters.filled(self.point))[kept]
        if not np.ptp(y) and np.ptp(fitted) and self.modes.misfits[0] > self.modes.floor:
            # One number for every row, as the 0 of a circle's equation, is no reading whose digits could show a step.
            y, fitted = y - fitted, np.zeros(len(kept))
        return Linearisation(
            squares,
            squares.y,
            len(kept),
            np.nan_to_num(measurement.model.inputs[kept], posinf=0.0, neginf=0.0),
            y,
            fitted,
            rounding=2 * EPS * float(np.linalg.norm(readings)),
            floor=self.modes.floor,
            is_curve=len(self.fits.nonlinear) > 0,
        )
