"""From the evidence to a polytope that holds every possible plant: bound, contract, and if need be divide."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.identification.guarantee.cells import Cell, CellPolytope, bridged, facet_directions, remainder_in
from tightfit.identification.guarantee.evidence import Evidence
from tightfit.identification.guarantee.filtered import FilteredEquations
from tightfit.identification.guarantee.start import cell_within, first_cell, prefiltered, stability_limits
from tightfit.identification.recursion import spectral_radius
from tightfit.solvers.frames import triangle_of
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.strips import Strips

#: A cell whose `CellPolytope.looseness` is above this is divided.
WORTH_DIVIDING = 0.15
#: The division stops after this many programmes, or this much work (rows × parameters²): a few seconds either way.
MOST_PROGRAMMES = 400
MOST_WORK = 4e7
#: With more a's than this, halving would need more cells than there is time for.
MOST_DIVIDED = 6
#: Stability is assumed only if the best fit has no pole beyond this, which lets an integrator's estimate pass.
LARGEST_STABLE_POLE = 1.005
#: The rounds end when one leaves more than this share of the cell's width and of the outputs' intervals.
STALLED = 0.85
#: Where division cannot take over, or has not begun, smaller gains are still worth having.
STALLED_FOR_GOOD = 0.97
MOST_ROUNDS = 60
#: At this `CellPolytope.looseness` the box was within about a tenth of the linearised set's on the benchmark records.
TIGHT = 0.02
#: The variance of a uniform error of half-width 1.
UNIFORM_VARIANCE = 1 / 3
#: A suspect is tested on the readings this many times the model's order to either side of it.
WINDOW_ORDERS = 6


@dataclass(frozen=True)
class Contracted:
    """A cell, the programme that it came from, and how many programmes it took."""

    cell: Cell
    programme: CellPolytope
    cost: int


def contracted(cell: Cell, evidence: Evidence, stalled: float = STALLED_FOR_GOOD) -> Contracted:
    """Raises EmptySet if no plant in the cell agrees with the evidence."""
    one_round = _every_filter if evidence.is_disturbed else _best_filter
    for rounds in range(1, MOST_ROUNDS + 1):
        before = bridged(cell, evidence)
        programme = one_round(before, evidence)
        cell = replace(programme.cell(), cuts=before.cuts)
        result = Contracted(cell, programme, rounds)
        if programme.looseness < TIGHT or _share_left(before, cell) > stalled:
            break
    return result


def _share_left(before: Cell, after: Cell) -> float:
    """Of the cell's mean width, or of the outputs' intervals, whichever has shrunk more."""
    log_volumes = [np.linalg.slogdet(cell.zonotope.generators)[1] for cell in (before, after)]
    width = np.exp((log_volumes[1] - log_volumes[0]) / len(after.zonotope.center))
    return float(min(width, np.nanmean(after.outputs.radius / before.outputs.radius.clip(np.finfo(float).tiny))))


def _best_filter(cell: Cell, evidence: Evidence) -> CellPolytope:
    """The centre's own filter if that leaves a small remainder, and otherwise the most informative one."""
    candidates: list[tuple[FilteredEquations, Floats]] = []
    for equations in prefiltered(evidence, cell.outputs, cell.zonotope.center):
        remainder = remainder_in(cell, equations)
        if np.median(remainder - equations.radius) < 0 and not candidates:
            return CellPolytope(cell, equations, remainder)
        candidates.append((equations, remainder))
    return CellPolytope(cell, *max(candidates, key=lambda candidate: _information(cell, *candidate)))


def _information(cell: Cell, equations: FilteredEquations, remainder: Floats) -> float:
    """Roughly the negative log volume that these equations would leave of the cell, with no programme solved."""
    size = len(equations.nominal)
    typical_rows = equations.X / (equations.radius + remainder)[:, None] / (UNIFORM_VARIANCE * len(remainder)) ** 0.5
    own_rows = np.c_[cell.zonotope.directions, np.zeros((size, equations.X.shape[1] - size))]
    # With the initial states first, the end of the triangle describes the parameters when those are unknown.
    triangle = triangle_of(np.r_[typical_rows, own_rows][:, ::-1])
    return float(np.nan_to_num(np.log(np.abs(triangle.diagonal()[-size:])).sum(), nan=-np.inf))


def _every_filter(cell: Cell, evidence: Evidence) -> CellPolytope:
    """A disturbance grows in a filter, so no one filter is best in every direction. Each adds its facets in turn."""
    cuts = cell.cuts
    for equations in prefiltered(evidence, cell.outputs, cell.zonotope.center):
        programme = CellPolytope(replace(cell, cuts=cuts), equations, remainder_in(cell, equations))
        cuts += programme.facets()
    return programme


@dataclass(frozen=True)
class Enclosure:
    """Cells that together hold every plant that agrees with the evidence. None at all means that nothing is proved.

    Attributes:
        assumes_stability: whether they hold only those plants that have no pole outside the unit circle.
    """

    parts: list[Contracted]
    assumes_stability: bool = False

    @property
    def is_tight(self) -> bool:
        """Whether the cells are known to be little larger than the exact set."""
        return bool(self.parts) and all(part.programme.looseness <= WORTH_DIVIDING for part in self.parts)

    def strips(self) -> Strips:
        """One polytope around all the cells."""
        if len(self.parts) == 1:
            return self.parts[0].programme.outer_strips()
        zonotopes = [part.cell.zonotope for part in self.parts]
        centers = np.array([zonotope.center for zonotope in zonotopes])
        spread = np.vstack([centers - centers.mean(axis=0), *(zonotope.generators.T for zonotope in zonotopes)])
        rows = facet_directions(np.linalg.inv(triangle_of(spread)).T)
        lower, upper = zip(*(part.programme.limits(rows) for part in self.parts), strict=True)
        return Strips.between(rows, np.min(lower, axis=0), np.max(upper, axis=0))


def enclosure(evidence: Evidence, nominal: Floats, *, divide: bool = True) -> Enclosure:
    """Enclose the possible plants, given a good fit to start from. A poor one costs tightness, and never validity.

    Raises EmptySet if there are none. Without `divide`, nothing is assumed and little time is spent.
    """
    cell = first_cell(evidence, nominal) or cell_within(evidence, nominal, evidence.prior)
    if cell is not None:
        whole = contracted(cell, evidence)
        if Enclosure([whole]).is_tight or evidence.is_disturbed or not divide:
            return Enclosure([whole])
        cell = whole.cell
    if not divide:
        return Enclosure([])

    # Where a pole and a zero can cancel, both can wander out of the unit circle, and no filter can follow them.
    stable = stability_limits(evidence.structure)
    if spectral_radius(evidence.structure.recursion(nominal)) > LARGEST_STABLE_POLE:
        return Enclosure([] if cell is None else [whole])
    if stable is None:
        return Enclosure([] if cell is None else _divided(cell, evidence))
    cuts = evidence.prior + stable
    cell = cell_within(evidence, nominal, cuts) if cell is None else replace(cell, cuts=cuts)
    if cell is None:
        return Enclosure([])
    return Enclosure(_divided(cell, evidence), assumes_stability=True)


def _divided(cell: Cell, evidence: Evidence) -> list[Contracted]:
    """Branch and prune, widest cells first. Each half gets a filter of its own, and so a smaller remainder."""
    work = evidence.outputs.center.size * len(cell.zonotope.center) ** 2
    can_divide = not evidence.is_disturbed and len(evidence.structure.feedback_parameters) <= MOST_DIVIDED
    budget = min(MOST_PROGRAMMES, MOST_WORK / work) if can_divide else 0
    waiting = deque([contracted(cell, evidence)])
    finished = []
    while waiting:
        part = waiting.popleft()
        if part.programme.looseness <= WORTH_DIVIDING or budget <= 0:
            finished.append(part)
            continue
        for half in part.cell.halves():
            budget -= 1
            with suppress(EmptySet):
                waiting.append(contracted(half, evidence, STALLED))
                budget -= waiting[-1].cost - 1
    if not finished:
        raise EmptySet
    return finished


def enclosure_with_outliers(evidence: Evidence, nominal: Floats, outliers: int, suspects: Ints) -> Enclosure:
    """As `enclosure`. The `suspects` are steps whose readings look wrong; they only make it tighter.

    Up to k readings may be wrong by any amount, so of k + 1 separate stretches, one has none.
    A stretch about a suspect that no possible plant explains holds one of the outliers, which leaves fewer for the
    rest of the record.
    """
    kept = np.ones(len(evidence.record.ages), bool)
    rough = _union_of_stretches(evidence, nominal, kept, outliers + 1)
    if not rough.parts:
        return rough
    evidence = replace(evidence, prior=evidence.prior + rough.strips())
    reach = WINDOW_ORDERS * evidence.structure.order
    left = outliers
    for step in suspects[:outliers]:
        window = kept & (np.abs(np.arange(len(kept)) - step) <= reach)
        if kept[step] and _is_refuted(evidence.only(window), nominal):
            kept &= ~window
            left -= 1
    closer = _union_of_stretches(evidence, nominal, kept, left + 1) if left < outliers else rough
    if not closer.parts:
        return rough
    return replace(closer, assumes_stability=rough.assumes_stability or closer.assumes_stability)


def _is_refuted(evidence: Evidence, nominal: Floats) -> bool:
    try:
        enclosure(evidence, nominal, divide=False)
    except EmptySet:
        return True
    return False


def _union_of_stretches(evidence: Evidence, nominal: Floats, kept: Bools, count: int) -> Enclosure:
    """The plants that agree with at least one of `count` equal stretches of the steps that are kept."""
    read = np.flatnonzero(kept & ~np.isnan(evidence.outputs.center).all(axis=1))
    if count > len(read):
        return Enclosure([])
    found = []
    for steps in np.array_split(read, count):
        with suppress(EmptySet):
            found.append(enclosure(evidence.only(np.isin(np.arange(len(kept)), steps)), nominal))
            if not found[-1].parts:
                return Enclosure([])
    if not found:
        raise EmptySet
    return Enclosure([part for one in found for part in one.parts], any(one.assumes_stability for one in found))
