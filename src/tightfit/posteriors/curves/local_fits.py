"""Local least-squares fits of a nonlinear model, with its linear parameters solved for at every step.

That is variable projection (Golub and Pereyra, 1973), with Kaufman's (1975) approximation to the Jacobian.
"""

from functools import cached_property

import numpy as np

from tightfit._utils.arrays import SMALLEST_SCALE, Bools, Floats, Ints
from tightfit.posteriors.measurement import Measurement
from tightfit.solvers.levenberg import LevenbergMarquardt, misfits, solved, triangles

#: A search needs χ² to about this much. The sum of squares is about as many times the variance as there are rows.
ROUGH_CHI_SQUARE = 1e-3
ROUGH_STEPS = 100
#: The fit that is reported is taken to the limits of double precision.
FINE_TOLERANCE = 1e-18
FINE_STEPS = 200
#: A parameter is linear if its derivative changes by less than this share, which allows for difference quotients.
LINEAR_TOLERANCE = 1e-7
#: Linearity is tried at so many points near the first guess, each moved by up to this share of its size.
PROBES = 4
PROBE_REACH = 0.5
#: Breaking a constraint by the size of its terms costs this many times the readings' own norm. A fit then breaks it by
#: about the inverse square of that, so it aims this far inside.
CONSTRAINT_WEIGHT = 1e6
CONSTRAINT_MARGIN = 1e-9
#: With more parameters than this, scattered points and fitted proposals no longer serve. Only groups make so many.
MANY_PARAMETERS = 20


class LocalFits:
    """Fits to some `rows`. Without those, each point is judged without its own worst `outliers` rows."""

    def __init__(self, measurement: Measurement, rows: Ints | None = None, linear: Ints | None = None) -> None:
        self.measurement = measurement
        self.rows = rows
        self.size = len(measurement.parameters.free)
        self.count = len(measurement.y) - measurement.outliers if rows is None else len(rows)
        #: The coordinates in which the model is linear, for any values of the others.
        self.linear = np.empty(0, int) if linear is None else linear
        self.nonlinear = np.setdiff1d(np.arange(self.size), self.linear)

    @cached_property
    def order(self) -> Ints:
        """The coordinates, with the linear ones first."""
        return np.concatenate([self.linear, self.nonlinear])

    @property
    def work(self) -> int:
        """The numbers in [J r] at one point."""
        return self.count * (self.size + 1)

    def columns(self, points: Floats, by: Ints) -> Floats:
        """`Measurement.columns`, for the rows that are fitted."""
        columns = self.measurement.columns(points, by)
        if self.rows is None or len(self.rows) == len(self.measurement.y):
            return columns
        return columns[:, :, self.rows]

    def triangles(self, points: Floats, by: Ints, extra: Floats | None = None, *, trim: bool = False) -> Floats:
        """The triangle of [J r] at each point, with the `extra` rows of `levenberg.triangles`."""
        found = []
        for block in self.measurement.model.blocks(len(points)):
            columns = self.columns(points[block], by)
            if trim and self.rows is None and self.measurement.outliers:
                worst = np.argpartition(-np.abs(columns[-1]), self.measurement.outliers - 1, axis=1)[
                    :, : self.measurement.outliers
                ]
                columns[:, np.arange(len(worst))[:, None], worst] = 0.0
            found.append(triangles(self._by_cells(without_poles(columns)), extra))
        return np.concatenate(found)

    def _by_cells(self, columns: Floats) -> Floats:
        """Fewer rows with the same triangle: that of each cell, in the few columns that it has."""
        cells = self.measurement.model.cell_of_row
        if cells is None or len(columns) <= MANY_PARAMETERS:
            return columns
        cells = cells if self.rows is None else cells[self.rows]
        parts = []
        for cell in np.unique(cells):
            part = columns[:, :, cells == cell]
            used = np.flatnonzero(part.any(axis=(1, 2)))
            if 0 < len(used) < part.shape[2]:
                triangle = triangles(part[used])
                part = np.zeros((*part.shape[:2], len(used)))
                part[used] = triangle.transpose(2, 0, 1)
            parts.append(part)
        return np.concatenate(parts, axis=2)

    def misfits(self, points: Floats) -> Floats:
        """The norm of the residuals at each point."""
        return misfits(self.triangles(points, np.empty(0, int), trim=True))

    def bare(self, nonlinear: Floats) -> Floats:
        """Points with these nonlinear coordinates, and linear ones as near to 0 as the bounds allow."""
        points = np.zeros((len(nonlinear), self.size)).clip(*self.measurement.parameters.limits)
        points[:, self.nonlinear] = nonlinear
        return points

    def completed(self, nonlinear: Floats) -> tuple[Floats, Floats]:
        """Points with the linear coordinates that fit best, whatever their bounds, and the misfit of each."""
        points = self.bare(nonlinear)
        triangle = self.triangles(points, self.linear)
        points[:, self.linear] += solved(triangle, triangle[:, :-1, -1])
        return points, misfits(triangle[:, -1:])

    def fitted(
        self, starts: Floats, *, pinned: Bools | None = None, rival: float = np.inf, fine: bool = False
    ) -> tuple[Floats, Floats]:
        """The local fit from each start, within the bounds, and its misfit.

        Args:
            starts: points within the bounds.
            pinned: for each start, nonlinear coordinates that must not move.
            rival: a start is given up if it cannot come within this factor of the best misfit.
            fine: whether every digit is wanted.
        """
        parameters = self.measurement.parameters
        pinned = np.zeros(starts.shape, bool) if pinned is None else pinned
        typical = parameters.typical[parameters.free]
        typical[self.linear] = np.inf
        effort = (FINE_TOLERANCE, FINE_STEPS) if fine else (ROUGH_CHI_SQUARE / self.count, ROUGH_STEPS)
        plain = LevenbergMarquardt(self._whole, parameters.limits, typical, *effort, rival)
        if not len(self.linear):
            return self._allowed(*plain.run(starts, pinned))

        nonlinear = starts[:, self.nonlinear]
        if len(self.nonlinear):
            projected = LevenbergMarquardt(
                self._projected, parameters.limits[:, self.nonlinear], typical[self.nonlinear], *effort, rival
            )
            nonlinear, _ = projected.run(nonlinear, pinned[:, self.nonlinear])
        points, misfit = self.completed(nonlinear)

        # Projection knows neither of outliers nor of prior limits on the linear parameters.
        is_trimmed = self.rows is None and self.measurement.outliers > 0
        again = np.flatnonzero(~parameters.allows(points) | is_trimmed)
        if len(again):
            both = np.concatenate([points[again].clip(*parameters.limits), starts[again]])
            found, misfit_of_both = plain.run(both, np.tile(pinned[again], (2, 1)))
            chosen = np.arange(len(again)) + len(again) * misfit_of_both.reshape(2, -1).argmin(axis=0)
            points[again] = found[chosen]
            misfit[again] = misfit_of_both[chosen]
        return self._allowed(points, misfit)

    def _allowed(self, points: Floats, misfit: Floats) -> tuple[Floats, Floats]:
        """A point that could not be brought within the constraints does not fit at all."""
        return points, np.where(self.measurement.parameters.allows(points), misfit, np.inf)

    def _whole(self, points: Floats) -> Floats:
        triangle = self.triangles(points, np.arange(self.size), trim=True)
        if not len(self.measurement.parameters.constraints):
            return triangle
        return triangles(np.concatenate([triangle, self._penalties(points)], axis=1).transpose(2, 0, 1))

    def _penalties(self, points: Floats) -> Floats:
        """For each point, a row of [J r] for each constraint, which is 0 unless it is broken."""
        parameters = self.measurement.parameters
        G = parameters.constraints.rows
        scales = np.abs(G) @ parameters.typical + SMALLEST_SCALE
        room = -parameters.constraints.low - CONSTRAINT_MARGIN * scales - parameters.filled(points) @ G.T
        rows = np.concatenate([np.tile(G[:, parameters.free], (len(points), 1, 1)), room[:, :, None]], axis=2)
        return rows * ((room < 0) * self._penalty / scales)[:, :, None]

    @cached_property
    def _penalty(self) -> float:
        readings = self.measurement.standardised(np.zeros((1, len(self.measurement.y))))
        return CONSTRAINT_WEIGHT * (float(np.linalg.norm(readings)) or 1.0)

    def _projected(self, nonlinear: Floats) -> Floats:
        count = len(self.linear)
        return self.triangles(self.completed(nonlinear)[0], self.order)[:, count:, count:]


def without_poles(columns: Floats) -> Floats:
    """[J r], with 0 for any derivative that is not finite, as that of sqrt is at the edge of its domain."""
    if not np.isfinite(columns[:-1]).all():
        columns[:-1][~np.isfinite(columns[:-1])] = 0.0
    return columns


def linear_coordinates(measurement: Measurement, around: Floats) -> Ints:
    """Coordinates in which the model is jointly linear, as far as some points near this one show.

    Fits and draws are quicker for knowing them, and a mistake here makes neither wrong.
    """
    parameters = measurement.parameters
    if measurement.model.is_costly:
        return np.empty(0, int)
    everything = np.arange(len(around))
    sizes = np.minimum(np.abs(around) + parameters.typical[parameters.free], parameters.widths)
    shifts = np.random.default_rng(0).uniform(-PROBE_REACH, PROBE_REACH, (PROBES, len(around))) * sizes
    tolerance = LINEAR_TOLERANCE + measurement.model.slope_error
    linear: list[int] = []
    for candidate in range(len(around)):
        chosen = [*linear, candidate]
        points = np.tile(around, (PROBES + 2, 1))
        points[2:, chosen] += shifts[:, chosen]
        points[1, chosen] = 0.0
        slopes = measurement.columns(points.clip(*parameters.limits), everything)[chosen]
        with np.errstate(invalid="ignore"):
            changes = np.abs(slopes - slopes[:, :1]).max(axis=(1, 2))
            if (changes < tolerance * np.abs(slopes).max(axis=(1, 2))).all():
                linear = chosen
    return np.array(linear, int)
