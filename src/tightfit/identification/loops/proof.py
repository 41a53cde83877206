"""The proof that a loop is stable for every plant of the set, and guaranteed limits on its margins.

Cells cover all the angles from 0 to π. If in each the characteristic polynomial P stays regular on the way from the
nominal plant to any other, no pole crosses the unit circle (zero exclusion; Barmish, 1994). The nominal loop's own
unstable poles are counted on the same cells, by the argument principle. A model error then needs a small gain.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats
from tightfit.estimation.bands.quantities import Limits
from tightfit.identification.loops import margins
from tightfit.identification.loops.controller import Controller
from tightfit.identification.loops.margins import GAIN_CROSSOVER, PHASE_CROSSOVER, Crossover
from tightfit.identification.loops.plants import PlantSet
from tightfit.identification.loops.polynomials import norms, scaled
from tightfit.identification.loops.regions import Denominator, Polygons, neumann_series

#: A cell that proves nothing is halved, so many times at most, and while there are no more of them than this.
MOST_HALVINGS = 12
MOST_UNPROVED = 1000
#: Then, so many times, each margin has its worst few cells halved.
SHARPENINGS = 5
WORST_CELLS = 4


@dataclass(frozen=True)
class CellCover:
    """Polygons that hold a matrix, on cells of the angles.

    Attributes:
        cells: the two ends (down) of each.
        polygons: by cell, row and column.
        is_proved: by cell, whether the polygons hold.
        phase_change: by cell, that of the nominal denominator.
    """

    cells: Floats
    polygons: Polygons
    is_proved: Bools
    phase_change: Floats

    def halved(self, chosen: Bools, enclose: "Enclose") -> Self:
        """With two cells in place of each chosen one, in order."""
        left, right = self.cells[:, chosen]
        middle = (left + right) / 2
        halves = enclose(np.array([np.r_[left, middle], np.r_[middle, right]]))
        order = np.argsort(np.r_[self.cells[0, ~chosen], halves.cells[0]])

        def joined(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            return np.concatenate([old[~chosen], new])[order]

        return type(self)(
            joined(self.cells.T, halves.cells.T).T,
            Polygons(
                joined(self.polygons.center, halves.polygons.center), joined(self.polygons.reach, halves.polygons.reach)
            ),
            joined(self.is_proved, halves.is_proved),
            joined(self.phase_change, halves.phase_change),
        )


Enclose = Callable[[Floats], CellCover]


def proved_cover(enclose: Enclose, angles: Floats) -> CellCover | None:
    """One that is proved in every cell, starting from the cells between these angles. None if none is found."""
    cover = enclose(np.array([angles[:-1], angles[1:]]))
    for _ in range(MOST_HALVINGS):
        unproved = ~cover.is_proved
        if not unproved.any():
            return cover
        middles = cover.cells[:, unproved].mean(axis=0)
        if len(middles) > MOST_UNPROVED or not enclose(np.array([middles, middles])).is_proved.all():
            break  # where a single angle fails, so does every cell that holds it
        cover = cover.halved(unproved, enclose)
    return None


def proves_stable(plants: PlantSet | None) -> bool:
    """Whether every plant is stable by itself. A model error is stable, so only A matters."""
    if plants is None:
        return False

    def enclose(cells: Floats) -> CellCover:
        denominator = Denominator(plants, plants.A, cells)
        nothing = Polygons(np.zeros(cells.shape[1], complex), np.zeros((cells.shape[1], 0)))
        return CellCover(cells, nothing, denominator.is_regular, denominator.phase_change)

    return _stable_cover(enclose, plants.A[0]) is not None


def _stable_cover(enclose: Enclose, nominal: Floats) -> CellCover | None:
    """A proved cover, if the nominal denominator is stable too. Each unstable pole adds π to its change of phase."""
    cover = proved_cover(enclose, margins.loop_angles(nominal))
    return cover if cover and abs(cover.phase_change.sum()) <= np.pi / 2 else None


def sensitivity_cover(plants: PlantSet, controller: Controller) -> CellCover | None:
    """Polygons that hold the sensitivity at all angles, if every plant's loop is proved stable."""
    P = controller.characteristic(plants.A, plants.B)

    def enclose(cells: Floats) -> CellCover:
        denominator = Denominator(plants, P, cells)

        def rows_times(factors: Floats) -> Polygons:
            """P⁻¹ A, with each row times one of these polynomials (across)."""
            rows = [denominator.ratio(scaled(plants.A, factor))[:, j] for j, factor in enumerate(factors.T)]
            return Polygons(np.stack([row.center for row in rows], 1), np.stack([row.reach for row in rows], 1))

        S = rows_times(controller.D.diagonal(0, 1, 2))
        if not plants.model_error.any():
            return CellCover(cells, S, denominator.is_regular, denominator.phase_change)
        # With the controller K, a model error Δ turns S into S (I + Δ K S)⁻¹.
        KS = np.stack([rows_times(row).largest.sum(axis=1) for row in controller.N.swapaxes(0, 1)], axis=1)
        series, is_small = neumann_series(plants.model_error @ KS)
        return CellCover(
            cells, S.widened(S.largest @ series), denominator.is_regular & is_small, denominator.phase_change
        )

    cover = _stable_cover(enclose, P[0])
    if cover is None:
        return None
    for _ in range(SHARPENINGS):
        badness = _worst_by_cell(cover) * np.array([[1], [-1], [-1], [-1]])
        worst = np.argsort(badness, axis=1)[:, -WORST_CELLS:]
        deciding = worst[np.isfinite(np.take_along_axis(badness, worst, axis=1))]
        finer = cover.halved(np.isin(np.arange(badness.shape[1]), deciding), enclose)
        if not finer.is_proved.all():
            break
        cover = finer
    return cover


def guaranteed_margins(cover: CellCover | None) -> Limits:
    """Lower and upper limits, in the order of `margins.NAMES`. The delay margin is in steps."""
    if cover is None:
        return np.zeros(len(margins.NAMES)), np.full(len(margins.NAMES), np.inf)
    peaks, *others = _worst_by_cell(cover)
    S = cover.polygons
    least_peak = max(S.smallest.max(), (norms(S.center) - norms(S.radius)).max())
    return np.array([least_peak, *np.min(others, axis=1)]), np.array([peaks.max(), *_largest_margins(cover)])


def single_loops(cover: CellCover) -> Polygons:
    """The diagonal of the sensitivity, by cell and output."""
    outputs = np.arange(cover.polygons.center.shape[1])
    return cover.polygons[:, outputs, outputs]


def _worst_by_cell(cover: CellCover) -> Floats:
    """The largest peak and the least margins (down) that each cell allows."""
    S = cover.polygons
    loops = single_loops(cover)
    peak = np.minimum(norms(S.largest), norms(S.center) + norms(S.radius))

    low, high = _chord(loops, PHASE_CROSSOVER)
    gain = np.where(low <= high, np.minimum(margins.gain_margin(low), margins.gain_margin(high)), np.inf)

    low, high = _chord(loops, GAIN_CROSSOVER)
    phase = np.where(low <= high, margins.phase_margin(np.maximum(-low, high)), np.inf)
    delay = np.where(low <= high, margins.critical_lag(high) / cover.cells[1, :, None], np.inf)
    if loops.vertices[-1].real.min() <= GAIN_CROSSOVER.origin:  # |L| may never fall under 1
        delay[-1] = 0.0
    return np.array([peak, gain.min(axis=1), phase.min(axis=1), delay.min(axis=1)])


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _chord(polygons: Polygons, line: Crossover) -> Limits:
    """The part of the line that lies in each polygon. Where there is none, its low end is above its high one."""
    normals = polygons.normals.conj()
    room = polygons.reach + ((polygons.center[..., None] - line.origin) * normals).real
    slope = (line.direction * normals).real
    low = np.where(slope < 0, room / slope, -np.inf).max(axis=-1)
    high = np.where(slope > 0, room / slope, np.inf).min(axis=-1)
    return np.where(((slope == 0) & (room < 0)).any(axis=-1), np.inf, low), high


@np.errstate(divide="ignore")
def _largest_margins(cover: CellCover) -> Floats:
    """Upper limits on the three margins, from the crossings that every plant must make."""
    gain = phase = delay = np.inf
    loops = single_loops(cover)
    for output in range(loops.center.shape[1]):
        for low, high, _ in _sure_crossings(loops[:, output], PHASE_CROSSOVER):
            if low > 1 or high < 0:
                gain = min(gain, margins.gain_margin(np.array([low, high])).max())
        for low, high, first in _sure_crossings(loops[:, output], GAIN_CROSSOVER):
            phase = min(phase, float(margins.phase_margin(np.clip(0.0, low, high))))
            delay = min(delay, margins.critical_lag(np.array(low)) / cover.cells[0, first])
    return np.array([gain, phase, delay])


def _sure_crossings(polygons: Polygons, line: Crossover) -> list[tuple[float, float, int]]:
    """The runs of cells that lead from one side of the line to the other: the part of it they meet, and their first."""
    low, high = _chord(polygons, line)
    is_above = line.coordinates(polygons.center).imag > 0
    edges = np.flatnonzero(np.diff(low <= high, prepend=False, append=False))
    crossings = []
    for first, stop in edges.reshape(-1, 2):
        is_at_end = first == 0 or stop == len(low)  # where S is real
        is_sure = line is PHASE_CROSSOVER if is_at_end else is_above[first - 1] != is_above[stop]
        if is_sure:
            crossings.append((low[first:stop].min(), high[first:stop].max(), first))
    return crossings
