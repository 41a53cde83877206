"""Shrinking a cell until it is all but the exact set, or will shrink no further."""

from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.identification.guarantee.cells import Cell, Programme, bridged, remainder_in
from tightfit.identification.guarantee.evidence import Evidence
from tightfit.identification.guarantee.filtered import FilteredEquations
from tightfit.identification.guarantee.start import prefiltered
from tightfit.solvers.frames import triangle_of

#: The rounds end when one leaves more than this share of the cell's width and of the outputs' intervals.
STALLED = 0.85
#: Where division cannot take over, or has not begun, smaller gains are still worth having.
STALLED_FOR_GOOD = 0.97
MOST_ROUNDS = 60
#: At this `Programme.looseness` the box was within about a tenth of the linearised set's on the benchmark records.
TIGHT = 0.02
#: The variance of a uniform error of half-width 1.
UNIFORM_VARIANCE = 1 / 3


@dataclass(frozen=True)
class Contracted:
    """A cell, the programme that it came from, and how many programmes it took."""

    cell: Cell
    programme: Programme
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


def _best_filter(cell: Cell, evidence: Evidence) -> Programme:
    """The centre's own filter if that leaves a small remainder, and otherwise the most informative one."""
    candidates: list[tuple[FilteredEquations, Floats]] = []
    for equations in prefiltered(evidence, cell.outputs, cell.zonotope.center):
        remainder = remainder_in(cell, equations)
        if np.median(remainder - equations.radius) < 0 and not candidates:
            return Programme(cell, equations, remainder)
        candidates.append((equations, remainder))
    return Programme(cell, *max(candidates, key=lambda candidate: _information(cell, *candidate)))


def _information(cell: Cell, equations: FilteredEquations, remainder: Floats) -> float:
    """Roughly the negative log volume that these equations would leave of the cell, with no programme solved."""
    size = len(equations.nominal)
    typical_rows = equations.X / (equations.radius + remainder)[:, None] / (UNIFORM_VARIANCE * len(remainder)) ** 0.5
    own_rows = np.c_[cell.zonotope.directions, np.zeros((size, equations.X.shape[1] - size))]
    # With the initial states first, the end of the triangle describes the parameters when those are unknown.
    triangle = triangle_of(np.r_[typical_rows, own_rows][:, ::-1])
    return float(np.nan_to_num(np.log(np.abs(triangle.diagonal()[-size:])).sum(), nan=-np.inf))


def _every_filter(cell: Cell, evidence: Evidence) -> Programme:
    """A disturbance grows in a filter, so no one filter is best in every direction. Each adds its facets in turn."""
    cuts = cell.cuts
    for equations in prefiltered(evidence, cell.outputs, cell.zonotope.center):
        programme = Programme(replace(cell, cuts=cuts), equations, remainder_in(cell, equations))
        cuts += programme.facets()
    return programme
