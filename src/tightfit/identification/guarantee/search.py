"""From the evidence to a polytope that holds every possible plant: bound, contract, and if need be divide."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.identification.guarantee.cells import Cell, facet_directions
from tightfit.identification.guarantee.contraction import STALLED, Contracted, contracted
from tightfit.identification.guarantee.evidence import Evidence
from tightfit.identification.guarantee.start import cell_within, first_cell, stability_limits
from tightfit.identification.recursion import spectral_radius
from tightfit.solvers.frames import triangle_of
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.strips import Strips

#: A cell whose `Programme.looseness` is above this is divided.
WORTH_DIVIDING = 0.15
#: The division stops after this many programmes, or this much work (rows × parameters²): a few seconds either way.
MOST_PROGRAMMES = 400
MOST_WORK = 4e7
#: With more a's than this, halving would need more cells than there is time for.
MOST_DIVIDED = 6
#: Stability is assumed only if the best fit has no pole beyond this, which lets an integrator's estimate pass.
LARGEST_STABLE_POLE = 1.005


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
