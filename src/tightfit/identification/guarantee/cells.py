"""A region that holds every possible plant, or every one in a part of the search, and the step that shrinks it."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import EPS, Floats
from tightfit.identification.guarantee.evidence import OUTWARD, Evidence, Intervals
from tightfit.identification.guarantee.filtered import FilteredEquations
from tightfit.identification.guarantee.zonotope import Zonotope, strips_about
from tightfit.identification.recursion import for_each_output
from tightfit.sets.polytope import Polytope
from tightfit.sets.screening import screened
from tightfit.solvers.frames import triangle_of
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.proof import sum_error
from tightfit.solvers.strips import Strips

#: A flat polytope gets axes in every direction from a thickness of this share of its box, plus the change of each
#: parameter that moves the outputs by this share of their errors.
LEAST_THICKNESS = 1e-11
NEGLIGIBLE_EFFECT = 1e-12
#: Gaps in the outputs are bridged for this many steps at a time, while the intervals stay under this many times the
#: widest reading's. Wider ones would add more to the remainder than a second initial state costs.
BRIDGED_STEPS = 12
WIDEST_BRIDGE = 50
#: Up to this many parameters, the outer set also has facets between each pair of axes.
MOST_PAIRED = 12


@dataclass(frozen=True)
class Cell:
    """What has been proved of the plants that agree with the evidence and lie within the `cuts`.

    Attributes:
        zonotope: holds their parameters.
        cuts: the prior limits, any assumption, and the divisions of the search.
        outputs: holds their true outputs.
    """

    zonotope: Zonotope
    cuts: Strips
    outputs: Intervals

    def halves(self) -> list["Cell"]:
        """Divided across the first generator, which adds most to the remainder."""
        halves = self.zonotope.halves(0)
        return [Cell(half, self.cuts + half.strips(half.directions[:1]), self.outputs) for half in halves]


class CellPolytope:
    """The polytope that some filtered equations leave of a cell. Raises EmptySet if they leave nothing."""

    def __init__(self, cell: Cell, equations: FilteredEquations, remainder: Floats) -> None:
        self._cell = cell
        self._equations = equations
        self._remainder = remainder
        allowed = (equations.radius + remainder) * OUTWARD
        self._rows = Strips(equations.X, -equations.level, -allowed, allowed)
        zonotope = cell.zonotope
        box = strips_about(zonotope.center, np.eye(len(zonotope.center)), -zonotope.extent, zonotope.extent)
        limits = zonotope.strips(zonotope.directions) + box + cell.cuts
        polytope = polytope_of(self._rows, as_deviations(limits, equations))
        self._polytope = polytope
        self._zonotope = zonotope_around(polytope, equations)

    def cell(self) -> Cell:
        """The smaller cell."""
        equations = self._equations
        zonotope = self._zonotope.leading(len(equations.nominal)).moved(equations.nominal)
        return Cell(zonotope, self._cell.cuts, self._outputs())

    def _outputs(self) -> Intervals:
        """The true outputs are what the possible plants give, to within the remainder."""
        equations = self._equations
        zonotope = self._zonotope
        place = (equations.steps, equations.outputs)
        known = self._cell.outputs
        shift = equations.level + equations.X @ zonotope.center
        terms = np.abs(equations.level) + np.abs(equations.X) @ np.abs(zonotope.center)
        reach = (zonotope.reach(equations.X) + self._remainder + sum_error(len(zonotope.center)) * terms) * OUTWARD
        lower = np.maximum(shift - reach, -equations.radius)
        upper = np.minimum(shift + reach, equations.radius)
        if (lower > upper + 4 * EPS * (np.abs(shift) + reach)).any():
            raise EmptySet
        center = known.center.copy()
        radius = known.radius.copy()
        center[place] = known.center[place] + (lower + upper) / 2
        radius[place] = np.abs(upper - lower) / 2 + 4 * EPS * (np.abs(known.center[place]) + equations.radius)
        return Intervals(center, radius)

    @property
    def looseness(self) -> float:
        """The remainder beside the spread of the possible outputs. Near 0, the polytope is all but the exact set."""
        return float(
            (self._remainder - self._equations.lasting).mean() / self._zonotope.reach(self._equations.X).mean()
        )

    def limits(self, rows: Floats) -> tuple[Floats, Floats]:
        """Proved limits on rows @ parameters."""
        nominal = self._equations.nominal
        lower, upper = self._polytope.limits(_padded(rows, self._equations.X.shape[1]))
        level = rows @ nominal
        rounding = sum_error(len(nominal)) * (np.abs(rows) @ np.abs(nominal) + np.maximum(-lower, upper))
        return level + lower - rounding, level + upper + rounding

    def facets(self) -> Strips:
        """A polytope of a few facets around the possible parameters."""
        directions = facet_directions(self._zonotope.leading(len(self._equations.nominal)).directions)
        return Strips.between(directions, *self.limits(directions))

    def outer_strips(self) -> Strips:
        """Strips on the parameters alone: the rows that may be facets, with the initial states at their worst."""
        equations = self._equations
        size = len(equations.nominal)
        zonotope = self._zonotope
        near = np.abs(equations.level + equations.X @ zonotope.center) + zonotope.reach(equations.X) > self._rows.high
        rows = self._rows[near & equations.X[:, :size].any(axis=1)]
        initial = np.c_[np.zeros((len(rows), size)), rows.rows[:, size:]]
        level = rows.y - initial @ zonotope.center
        terms = np.abs(rows.y) + np.abs(initial) @ np.abs(zonotope.center)
        allowed = (rows.high + zonotope.reach(initial) + sum_error(len(zonotope.center)) * terms) * OUTWARD
        own = strips_about(equations.nominal, rows.rows[:, :size], level - allowed, level + allowed)
        return own + self.facets()


def facet_directions(axes: Floats) -> Floats:
    """The normals of an outer set: the parameters, the rows that measure its `axes`, and their diagonals."""
    directions = [*np.eye(len(axes)), *axes]
    if len(axes) <= MOST_PAIRED:
        for first, second in combinations(axes, 2):
            directions += [first + second, first - second]
    return np.array(directions)


def _padded(rows: Floats, width: int) -> Floats:
    return np.c_[rows, np.zeros((len(rows), width - rows.shape[1]))]


def as_deviations(strips: Strips, equations: FilteredEquations) -> Strips:
    """Strips on the parameters, as strips on the z of these equations."""
    offsets = strips.around(equations.nominal)
    return Strips.between(_padded(strips.rows, equations.X.shape[1]), offsets.low, offsets.high)


def polytope_of(rows: Strips, others: Strips) -> Polytope:
    """The intersection, without those of the many `rows` that cannot matter."""
    return Polytope(rows[screened(rows, others)] + others)


def zonotope_around(polytope: Polytope, equations: FilteredEquations) -> Zonotope:
    """One whose first generators alone move the a's, and whose last ones move only the initial states.

    The first are turned to the principal axes of their effect on the remainder, which keeps its bound small.
    """
    size = equations.X.shape[1]
    lower, upper = polytope.limits(np.eye(size))
    effects = np.abs(equations.X / (equations.radius + equations.fixed)[:, None]).max(axis=0)
    thickness = LEAST_THICKNESS * (upper - lower) + NEGLIGIBLE_EFFECT / np.where(effects > 0, effects, 1.0)
    feedback = equations.structure.feedback_parameters
    order = np.r_[feedback, np.setdiff1d(np.arange(size), feedback)]
    triangle = triangle_of(np.c_[polytope.body.basis, np.diag(thickness)][order].T).T
    axes = triangle[np.argsort(order)]
    directions = solve_triangular(triangle, np.eye(size), lower=True)[:, np.argsort(order)]

    first = slice(len(feedback))
    responses = equations.responses(axes[:, first])
    turn = np.linalg.eigh(responses @ responses.T)[1][:, ::-1]
    axes[:, first] = axes[:, first] @ turn
    directions[first] = turn.T @ directions[first]
    return Zonotope.around(polytope, axes, directions)


def remainder_in(cell: Cell, equations: FilteredEquations) -> Floats:
    """The whole bound for each row. The equations' nominal parameters must be the cell's centre."""
    extent = equations.extent_with_initial_state(cell.zonotope.extent)
    return (equations.fixed + equations.mismatch(cell.zonotope) + equations.rounding(extent)) * OUTWARD


def bridged(cell: Cell, evidence: Evidence) -> Cell:
    """With intervals for missing outputs from their own equations, so that a gap need not end a segment."""
    structure = evidence.structure
    zonotope = cell.zonotope
    params = structure.by_output(zonotope.center)
    largest = np.abs(params) + structure.by_output(zonotope.extent)
    widest = WIDEST_BRIDGE * np.fmax.reduce(evidence.outputs.radius, axis=0)
    known = cell.outputs
    for _ in range(BRIDGED_STEPS):
        gaps = np.flatnonzero(np.isnan(known.center).any(axis=1))
        if not len(gaps):
            break
        X = evidence.regressors(known)[gaps]
        disturbance = evidence.disturbance.center[gaps]
        center = X @ params + disturbance
        radius = (
            structure.regressor_radii(evidence.record, known.radius)[gaps] @ largest + evidence.disturbance.radius[gaps]
        )
        radius += zonotope.reach(for_each_output(X, len(structure.outputs)))
        radius += 2 * sum_error(len(params)) * (np.abs(X) @ largest + np.abs(disturbance))
        filled = np.isnan(known.center[gaps]) & (radius <= widest)
        if not filled.any():
            break
        known = Intervals(known.center.copy(), known.radius.copy())
        known.center[gaps] = np.where(filled, center, known.center[gaps])
        known.radius[gaps] = np.where(filled, radius * OUTWARD, known.radius[gaps])
    return replace(cell, outputs=known)
