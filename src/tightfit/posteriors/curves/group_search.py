"""Finding the modes of a curve with a parameter for each group.

Scattered points would never suit every group at once. So a few searches of the expression's own few parameters give
starts for all, and then each cell is searched by itself, with the parameters that it has in common with others held.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.noise import Gaussian, Noise
from tightfit.observations.grouped import GroupCell, GroupedCurve
from tightfit.observations.parameters import Parameters
from tightfit.observations.readings import Readings
from tightfit.posteriors.curves.local_fits import LocalFits
from tightfit.posteriors.curves.search import Modes, Multistart, error_size
from tightfit.posteriors.measurement import Measurement

#: Starts come from the rows of all the cells together, and of so many of the largest alone. Each gives at most so many.
LEADING_CELLS = 2
MODES_OF_EACH = 2
#: The cells are searched in turn at most so often. Once is enough unless that improves χ² by more than this.
MOST_SWEEPS = 4
NOTABLE_GAIN = 1.0
#: So many of the cells' other modes are kept as rivals. One is enough to show that the fit is ambiguous.
MOST_RIVALS = 4


class GroupSearch(Multistart):
    """`modes_of` finds the modes of a measurement that has no groups."""

    def __init__(self, measurement: Measurement, hints: Floats, modes_of: Callable[[Measurement], Modes]) -> None:
        self.measurement = measurement
        self.parameters = measurement.parameters
        self.hints = hints
        self._model = cast(GroupedCurve, measurement.model)
        self._modes_of = modes_of

    def modes(self) -> Modes:
        starts, linear = self._starts()
        self.fits = LocalFits(self.measurement, linear=linear)
        found = self._from(starts, None)
        for _ in range(0 if self._model.is_linear_in_groups else MOST_SWEEPS):
            size = error_size(self.fits, found.misfits[0], found.floor)
            swept = self._swept(self.parameters.filled(found.points[0]), size)
            gain = (found.misfits[0] ** 2 - self.fits.misfits(swept[:1, self.parameters.free])[0] ** 2) / size**2
            found = self._from(swept, found)
            if not gain > NOTABLE_GAIN:
                break
        return found

    def _from(self, params: Floats, earlier: Modes | None) -> Modes:
        starts = params[:, self.parameters.free].clip(*self.parameters.limits)
        return self._distinct(*self.fits.fitted(starts, rival=self._rival), earlier)

    def _starts(self) -> tuple[Floats, Ints]:
        """Parameters that are the same in all the groups, and the coordinates in which the model is linear."""
        model = self._model
        whole = self.parameters
        roles = np.zeros(len(whole.names), int)
        roles[model.positions] = np.arange(model.positions.shape[1])
        # The cell with the fewest fixed parameters stands for all.
        freest = max(model.cells, key=lambda cell: np.isin(cell.positions, whole.free).sum())
        starts = [whole.first_guess[None], whole.filled(self.hints[:MODES_OF_EACH])]
        linear = np.empty(0, int)
        for cell in [*model.cells[:LEADING_CELLS], GroupCell(np.arange(len(model.inputs)), freest.positions)]:
            parameters = cell.parameters(whole)
            if len(parameters.free):
                modes = self._modes_of(self._part(cell.rows, parameters, Gaussian()))
                starts.append(parameters.filled(modes.points[:MODES_OF_EACH])[:, roles])
                linear = parameters.free[modes.linear]
        return np.concatenate(starts), np.flatnonzero(np.isin(roles[whole.free], linear))

    def _swept(self, best: Floats, size: float) -> Floats:
        """The parameters with each cell's best mode, and after them, some with another mode in one cell."""
        improved = best.copy()
        rivals = []
        for cell in self._model.cells:
            parameters = cell.parameters(self.parameters)
            here = best[cell.positions]
            is_common = np.isin(cell.positions, self._model.common)
            parameters = replace(parameters, bounds=np.where(is_common, here, parameters.bounds), guesses=here[None])
            parameters = replace(parameters, start=parameters.start.clip(*parameters.bounds))
            if len(parameters.free):
                noise = Gaussian(sd=size * self.measurement.likelihood.divisor[cell.rows])
                first, *others = parameters.filled(self._modes_of(self._part(cell.rows, parameters, noise)).points)
                improved[cell.positions] = first
                rivals += [(cell.positions, other) for other in others[:1]]
        swept = np.tile(improved, (1 + min(len(rivals), MOST_RIVALS), 1))
        for params, (positions, other) in zip(swept[1:], rivals, strict=False):
            params[positions] = other
        return swept

    def _part(self, rows: Ints, parameters: Parameters, noise: Noise) -> Measurement:
        """Some rows as a curve without groups."""
        whole = self.measurement
        y = whole.y[rows] - whole.likelihood.center[rows]
        labels = whole.readings.of_rows(rows).labels
        readings = Readings(self._model.curve.of_rows(rows), y, parameters, labels)
        return Measurement.of(readings, noise, int(np.clip(len(rows) - len(parameters.free) - 1, 0, whole.outliers)))
