"""The last few stages of a filter, and the linear programmes that give proved limits from them.

Any start for a window keeps the guarantee, and so do any multipliers. A longer window, or a programme that is solved
to the end, only makes the limits tighter. So the work of each programme can be capped.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tightfit._kernels.window import Stages, lifted, term_sizes
from tightfit._kernels.window_limits import DOUBTFUL, DROPPED, TRUSTED, upper_limits
from tightfit._utils.arrays import EPS, SCALE_FLOOR, TINY, Bools, Floats, Ints
from tightfit._utils.threads import slices
from tightfit.filtering.maps import half_widths, image, magnitudes, middle, overlap
from tightfit.sampling.walk import uniform_on
from tightfit.sets.region import Region
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.strips import Strips

#: A programme may use this many multiplications, and more for each pair of states. At 2 states a step's programmes
#: then take no longer than the rest of it, and at 30 they take about a tenth of a second.
_BUDGET = 300_000
_BUDGET_PER_PAIR = 8_000
#: With outliers, the programmes of all the limits of a box, and of any one limit.
#: With 64, five outliers still get two groups.
_PROGRAMMES_PER_BOX = 256
_PROGRAMMES_PER_LIMIT = 64
#: Rows that only touch are widened by this share of their reach before they are sampled.
_SAMPLING_ROOM = 1e-10
_DRAWS_AT_ONCE = 2**15
#: The most rows of one conflict that are tried, each with a programme of its own, as its single cause.
_MOST_TRIALS = 6


def joined(windows: Sequence[Stages]) -> Stages:
    """One after the other, in new arrays."""
    return Stages._make(map(np.concatenate, zip(*windows, strict=True)))


def part(stages: Stages, start: int, stop: int | None = None) -> Stages:
    """Some consecutive stages."""
    return Stages._make(array[start:stop] for array in stages)


def blank(count: int, like: Stages) -> Stages:
    """So many stages of zeros, with the shapes of `like`."""
    return Stages._make(np.zeros((count, *array.shape[1:]), array.dtype) for array in like)


def anywhere_in(box: Floats, like: Stages) -> Stages:
    """A stage that owes nothing to those before it: its state is anywhere in a box. It has the shapes of `like`."""
    stage = blank(1, like)
    n, columns = stage.G.shape[1:]
    stage.offset[0] = middle(box)
    stage.slack[0] = 4 * EPS * magnitudes(box)
    if columns >= n:
        stage.G[0, :, columns - n :] = np.diag(half_widths(box))
    else:
        stage.slack[0] += half_widths(box)
    stage.box[0] = box
    stage.limits[0, 0] = -np.inf
    stage.limits[0, 1] = np.inf
    return stage


@lru_cache
def _axes(n: int) -> Floats:
    return np.concatenate([-np.eye(n), np.eye(n)])


class ProvedLimits(NamedTuple):
    """Proved limits, and what they say about the window's length.

    Attributes:
        box: the lower and the upper limits.
        reliance: the largest share of any width that rests on the window's first box.
        effort: the share of their budget that the programmes used, on average.
    """

    box: Floats
    reliance: float
    effort: float


class WindowProgramme:
    """A window, ready for questions about the states of its stages from `start` to `stop`.

    Args:
        wrong: how many of its doubtful rows may be wrong.
        patience: how many times the usual budget each programme gets.

    A *row* is a position among the programme's own rows, which leave out those that cannot bind.
    """

    def __init__(self, stages: Stages, start: int, stop: int, wrong: int = 0, patience: float = 1.0) -> None:
        self.stages = stages
        self.wrong = wrong
        self._start = start
        self._lifted = lifted(stages, start, stop)
        self._sizes = term_sizes(stages)
        self._status = np.where(stages.doubtful.ravel()[self._lifted.sources], DOUBTFUL, TRUSTED)
        self._duals = np.zeros(len(self._status))
        n = stages.A.shape[1]
        self._budget = float(patience * (_BUDGET + _BUDGET_PER_PAIR * n * n))
        self._programmes = min(_PROGRAMMES_PER_LIMIT, _PROGRAMMES_PER_BOX // (2 * n))

    def _upper_limits(self, stage: int, goals: Floats, status: Ints, wrong: int) -> Floats:
        lifted_goals = goals @ self._lifted.maps[stage - self._start]
        window = (self.stages, self._sizes, self._lifted, status)
        return upper_limits(*window, stage, goals, lifted_goals, wrong, self._programmes, self._budget, self._duals)

    def limits(self, stage: int, target: Floats | None = None) -> ProvedLimits:
        """Limits on a stage's state, or on target @ state. Raises EmptySet if it proves that the stages conflict."""
        known = self.stages.box[stage]
        if target is None:
            goals = _axes(known.shape[1])
        else:
            goals = np.concatenate([-target, target])
            known = image(known, target)
        limits, reliance, work = self._upper_limits(stage, goals, self._status, self.wrong).reshape(3, 2, -1)
        limits[0] *= -1
        box = overlap(limits, known)
        widths = box[1] - box[0]
        if widths.min() < 0:
            raise EmptySet
        with np.errstate(over="ignore"):
            share = ((reliance[0] + reliance[1]) / (widths + TINY)).max()
        return ProvedLimits(box, float(share), float(work.sum()) / work.size / self._budget)

    def _is_empty(self, status: Ints, wrong: int) -> bool:
        # Any goal would do. One in which every state counts keeps the pivots from being degenerate.
        stage = self._start + len(self._lifted.maps) - 1
        goal = 1 / (half_widths(self.stages.box[stage]) + _SAMPLING_ROOM * self._sizes[0, stage] + SCALE_FLOOR)
        return bool(self._upper_limits(stage, goal[None], status, wrong)[0, 0] == -np.inf)

    def conflict(self, without: Sequence[int] = ()) -> Ints | None:
        """Rows that are proved not to hold together, even if those `without` are left out. None if none are found."""
        status = self._status.copy()
        status[list(without)] = DROPPED
        return np.flatnonzero(self._duals) if self._is_empty(status, 0) else None

    def is_wrong(self, row: int) -> bool:
        """Whether a doubtful row is proved to be one of the wrong ones."""
        status = self._status.copy()
        status[row] = TRUSTED
        return self._is_empty(status, self.wrong)

    def is_empty(self) -> bool:
        """Whether the stages are proved to conflict, whichever rows are the wrong ones."""
        return self._is_empty(self._status, self.wrong)

    def drop(self, row: int) -> None:
        """Leave out a row that is wrong, here and in the stages. One fewer of the others may then be."""
        stage, own_row = self.place(row)
        self.stages.limits[stage, :, own_row] = -np.inf, np.inf
        self.stages.doubtful[stage, own_row] = False
        self._status[row] = DROPPED
        self.wrong -= 1

    def place(self, row: int) -> tuple[int, int]:
        """The stage of a row, and its position among that stage's rows."""
        return divmod(int(self._lifted.sources[row]), self.stages.C.shape[1])

    @property
    def variables(self) -> int:
        """The dimension of the programme."""
        return self._lifted.rows.shape[1]

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws (stage, state, draw) for a first state and disturbances that are uniform, given all the rows."""
        rows, low, high, _, _, centers, maps = self._lifted
        moving = maps.any(axis=(0, 1)) | rows.any(axis=0)
        if not moving.any():
            return np.repeat(centers[:, :, None], count, axis=2)
        maps = maps[:, :, moving]
        rows = rows[:, moving]
        reach = np.abs(rows).sum(axis=1)
        low = low - _SAMPLING_ROOM * reach
        high = high + _SAMPLING_ROOM * reach
        cuts = ((low > -reach) | (high < reach)) & (reach > 0) & (self._status != DROPPED)
        ones = np.ones(rows.shape[1])
        cube = Strips.between(np.eye(len(ones)), -ones, ones)
        region = Region(cube + Strips.between(rows[cuts], low[cuts], high[cuts]))
        sampler = uniform_on(region.body if region.flat else region.plain_body, rng)
        to_states = maps @ sampler.basis
        batches = [sampler.draw(batch.stop - batch.start, thinned=True) for batch in slices(count, _DRAWS_AT_ONCE)]
        offsets = np.concatenate([to_states @ batch.points.T for batch in batches], axis=2)
        return (centers + maps @ sampler.origin)[:, :, None] + offsets


class Fault(NamedTuple):
    """A reading, by its step and the position of its sensor."""

    step: int
    sensor: int


def _misfit(programme: WindowProgramme, row: int) -> float:
    """How far a row's limits are from the middle of its stage's box, in their own half-widths."""
    stage, own_row = programme.place(row)
    limits = programme.stages.limits[stage, :, own_row]
    level = programme.stages.C[stage, own_row] @ middle(programme.stages.box[stage])
    beyond = max(limits[0] - level, level - limits[1])
    return float(np.clip(beyond / max(half_widths(limits), abs(beyond) * TINY, TINY), -1.0, None))


def _by_misfit(programme: WindowProgramme, rows: Sequence[int]) -> list[int]:
    return sorted(rows, key=lambda row: -_misfit(programme, row))[:_MOST_TRIALS]


def likeliest_outliers(programme: WindowProgramme, steps: Sequence[int]) -> tuple[tuple[Fault, ...], tuple[Fault, ...]]:
    """The doubtful readings that best explain a window's conflict: those proved wrong, and the rest.

    The proved ones are dropped from the programme. `steps` are those of its stages.
    """
    culprits: list[int] = []
    while len(culprits) < programme.wrong and (conflict := programme.conflict(culprits)) is not None:
        rows = _by_misfit(programme, [row for row in conflict if programme.stages.doubtful[programme.place(row)]])
        if not rows:
            break
        resolving = (row for row in rows if programme.conflict([*culprits, row]) is None)
        culprits.append(next(resolving, rows[0]))
    proved = []
    suspects = []
    for row in culprits:
        stage, sensor = programme.place(row)
        if programme.is_wrong(row):
            programme.drop(row)
            proved.append(Fault(steps[stage], sensor))
        else:
            suspects.append(Fault(steps[stage], sensor))
    return tuple(proved), tuple(suspects)


def conflicting_sensors(programme: WindowProgramme, distrusted: Bools) -> Bools:
    """The sensors whose readings at a window's last stage must go to end its conflict.

    Where any one of several would do, a `distrusted` one goes. If there is none, they all go, as keeping the wrong
    one would void the guarantee.
    """
    last = len(programme.stages.A) - 1
    blamed = np.zeros(len(distrusted), bool)
    culprits: list[int] = []
    while (conflict := programme.conflict(culprits)) is not None:
        places = {int(row): programme.place(row) for row in conflict}
        sensors = {row: sensor for row, (stage, sensor) in places.items() if stage == last and sensor < len(blamed)}
        if not sensors:
            break
        rows = _by_misfit(programme, list(sensors))
        if len(rows) > 1:
            rows = [row for row in rows if programme.conflict([*culprits, row]) is None] or rows[:1]
        rows = [row for row in rows if distrusted[sensors[row]]] or rows
        culprits += rows
        blamed[[sensors[row] for row in rows]] = True
    return blamed
