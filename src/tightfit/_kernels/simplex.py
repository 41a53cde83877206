"""A dense dual simplex for low <= rows @ x <= high (Lemke, 1954). It proposes; its callers check.

Any n independent rows are a dual-feasible basis, each taken on the side that its multiplier's sign
asks for, so there is no first phase. A side that is missing, or far from a guess at the optimum, stands at
an artificial distance from that guess, which grows until it no longer matters.
"""

import math
from typing import NamedTuple

import numpy as np

from tightfit._kernels.bases import Basis, exchange, invert, refine
from tightfit._kernels.dense import combine, dot
from tightfit._kernels.jit import in_place, in_place_helper
from tightfit._utils.arrays import Bools, Floats, Ints

#: A row may be broken by this share of the vertex's length.
FEASIBLE = 1e-11
_LEAST_PIVOT = 1e-10  # a smaller one would leave the inverse under six digits
_ZERO_DUAL = 1e-14  # rounding, for a goal of length one
_SIGNIFICANT_DUAL = 1e-12
_ALIKE = 0.5  # the cosine between two goals above which one's optimum is a good start for the other
_FEW_CHANGES = 0.1  # of the sides; between unrelated goals half of them change

# A solution takes a few pivots for each unknown. Far more means that the simplex is cycling.
_SPARE_PIVOTS = 200
_PIVOTS_PER_UNKNOWN = 60

_REACH_GROWTH = 30
_MOST_REACH_GROWTH = 1e40  # past this the set is taken to be unbounded

_FEWEST_UNKNOWNS_TO_LIST = 24  # with fewer, a full pass over the rows costs little more than a pivot


class Start(NamedTuple):
    """How near the runs start to their optima, and the partial pricing that suits that.

    A full pass over the rows finds the worst excess, and lists some rows that are then tried first.

    Attributes:
        reach: about how far an optimum may be from its guess.
        least_pivot: a row of a given basis is left out if it adds less than this to the others.
        listed_share: of the worst excess, above which a row is listed. Under zero, nearly broken ones are too.
        broken_share: of the worst excess, by which a listed row must be broken to put off the next full pass.
    """

    reach: float
    least_pivot: float
    listed_share: float
    broken_share: float


class Programme(NamedTuple):
    """low <= rows @ x <= high, with rows of unit length of which the first n are the identity. `columns` is rows.T."""

    rows: Floats
    columns: Floats
    low: Floats
    high: Floats


@in_place_helper
def _choose_sides(programme: Programme, basis: Basis, goal: Floats, guess: Floats) -> None:
    """Find the multipliers, and take each row on the side that they ask for, or else on that nearer to the guess."""
    combine(basis.inverse, goal, basis.duals)
    for j, row in enumerate(basis.members):
        upper = basis.duals[j] > 0
        if abs(basis.duals[j]) <= _SIGNIFICANT_DUAL:
            value = dot(programme.rows[row], guess)
            upper = programme.high[row] - value < value - programme.low[row]
        basis.sides[j] = 1.0 if upper else -1.0


@in_place_helper
def _place_vertex(programme: Programme, basis: Basis, guess: Floats, reach: float) -> None:
    """Put the vertex where the sides meet, with none farther than `reach` beyond its other side or the guess."""
    for j, row in enumerate(basis.members):
        low = programme.low[row]
        high = programme.high[row]
        value = dot(programme.rows[row], guess)
        if basis.sides[j] > 0:
            basis.levels[j] = min(high, max(low, value) + reach)
        else:
            basis.levels[j] = max(low, min(high, value) - reach)
    for i in range(len(basis.vertex)):
        basis.vertex[i] = dot(basis.inverse[i], basis.levels)


@in_place_helper
def _nearly_optimal(basis: Basis, goal: Floats) -> bool:
    """Whether few rows of the last optimum must change sides for this goal, as when each parameter has its own rows."""
    combine(basis.inverse, goal, basis.rates)
    changes = 0
    for j in range(len(goal)):
        changes += basis.sides[j] * basis.rates[j] < -_SIGNIFICANT_DUAL
    return changes <= _FEW_CHANGES * len(goal)


@in_place_helper
def _rests_on_artificial_side(programme: Programme, basis: Basis, feasible: bool) -> bool:
    """Whether an artificial side limits the goal, or may be what keeps the vertex from the set."""
    for j, row in enumerate(basis.members):
        real = programme.high[row] if basis.sides[j] > 0 else programme.low[row]
        if basis.levels[j] != real and (not feasible or abs(basis.duals[j]) > _SIGNIFICANT_DUAL):
            return True
    return False


@in_place_helper
def _worst_listed(programme: Programme, vertex: Floats, listed: Ints, values: Floats, bar: float) -> tuple[int, float]:
    """The listed row that is broken most, and by how much. −1 if none is broken by more than `bar`."""
    worst_row = -1
    worst = bar
    for row in listed:
        values[row] = dot(programme.rows[row], vertex)
        excess = max(values[row] - programme.high[row], programme.low[row] - values[row])
        if excess > worst:
            worst_row = row
            worst = excess
    return worst_row, worst


@in_place_helper
def _worst_of_all(
    programme: Programme, vertex: Floats, shortlist: Ints, values: Floats, bar: float, listed_share: float
) -> tuple[int, float, int]:
    """The same among all the rows, and the length of a new shortlist."""
    combine(programme.columns, vertex, values)
    worst_row = -1
    worst = bar
    for row in range(len(values)):
        excess = max(values[row] - programme.high[row], programme.low[row] - values[row])
        if excess > worst:
            worst_row = row
            worst = excess
    listed = 0
    if worst_row >= 0 and len(vertex) >= _FEWEST_UNKNOWNS_TO_LIST:
        for row in range(len(values)):
            excess = max(values[row] - programme.high[row], programme.low[row] - values[row])
            shortlist[listed] = row
            # The rows of the basis have no excess. A branch here would often be mispredicted.
            listed += (excess > listed_share * worst) & (abs(excess) > bar)
    return worst_row, worst, listed


@in_place_helper
def _leaving(basis: Basis, side: float) -> int:
    """The ratio test of Harris (1973): of the multipliers that reach zero about first, the largest pivot's."""
    step = np.inf
    for j in range(len(basis.rates)):
        rate = side * basis.sides[j] * basis.rates[j]
        room = max(basis.sides[j] * basis.duals[j], 0.0) + _ZERO_DUAL
        step = min(step, room / rate if rate > _LEAST_PIVOT else np.inf)
    leaving = -1
    largest = _LEAST_PIVOT
    for j in range(len(basis.rates)):
        rate = side * basis.sides[j] * basis.rates[j]
        if rate > largest and basis.sides[j] * basis.duals[j] <= step * rate:
            leaving = j
            largest = rate
    return leaving


@in_place_helper
def _pivot(programme: Programme, basis: Basis, row: int, value: float, excess: float) -> bool:
    """Bring a broken row into the basis. False if no row can leave for it."""
    side = 1.0 if value > programme.high[row] else -1.0
    combine(basis.inverse, programme.rows[row], basis.rates)
    place = _leaving(basis, side)
    if place < 0:
        return False
    step = max(basis.sides[place] * basis.duals[place], 0.0) / abs(basis.rates[place]) * side
    exchange(basis.inverse, basis.rates, place)
    for j in range(len(basis.duals)):
        basis.duals[j] -= step * basis.rates[j]
        basis.vertex[j] -= side * excess * basis.inverse[j, place]
    basis.members[place] = row
    basis.sides[place] = side
    basis.levels[place] = programme.high[row] if side > 0 else programme.low[row]
    basis.duals[place] = step
    return True


@in_place_helper
def _climb(
    programme: Programme, basis: Basis, goal: Floats, guess: Floats, start: Start, values: Floats, shortlist: Ints
) -> bool:
    """Pivot from a basis whose inverse is known until no row is broken. False if that fails."""
    reach = start.reach
    farthest = reach * _MOST_REACH_GROWTH
    _choose_sides(programme, basis, goal, guess)
    _place_vertex(programme, basis, guess, reach)
    listed = 0
    bar = 0.0
    refined = False
    for _ in range(_SPARE_PIVOTS + _PIVOTS_PER_UNKNOWN * len(goal)):
        tolerance = FEASIBLE * math.sqrt(dot(basis.vertex, basis.vertex))
        row, excess = _worst_listed(programme, basis.vertex, shortlist[:listed], values, max(bar, tolerance))
        if row < 0:
            row, excess, listed = _worst_of_all(
                programme, basis.vertex, shortlist, values, tolerance, start.listed_share
            )
            bar = start.broken_share * excess

        feasible = row < 0
        if not feasible and _pivot(programme, basis, row, values[row], excess):
            refined = False
        elif not refined:
            refine(programme.rows, basis, goal)
            refined = True
        elif not _rests_on_artificial_side(programme, basis, feasible):
            return feasible
        elif reach > farthest:
            return False
        else:
            reach *= _REACH_GROWTH
            _place_vertex(programme, basis, guess, reach)
            refined = False
    return False


@in_place
def maximise_each(
    programme: Programme,
    goals: Floats,
    start: Start,
    bases: Ints,
    vertices: Floats,
    duals: Floats,
    solved: Bools,
    basis: Basis,
    inverted: bool,
    values: Floats,
    shortlist: Ints,
) -> None:
    """Maximise goal @ x for each goal, and fill its row of `bases`, `vertices`, `duals` and `solved`.

    Args:
        programme: the set.
        goals: of unit length.
        start: how good the guesses are.
        bases: the rows to start from. Where they are −1, the start is the coordinate rows. The last goal's optimum
            is taken instead if it suits.
        vertices: a guess at each optimum, and afterwards the optimum.
        duals: the multipliers of the rows in `bases`.
        solved: whether there is an optimum.
        basis: room to work in.
        inverted: whether `basis` holds the first goal's rows and their inverse already.
        values: room for a number for each row.
        shortlist: room for one more index than there are rows.
    """
    size = goals.shape[1]
    for k in range(len(goals)):
        goal = goals[k]
        given = bases[k, 0] >= 0
        warm = False
        if k > 0 and solved[k - 1]:
            warm = (not given and dot(goal, goals[k - 1]) > _ALIKE) or _nearly_optimal(basis, goal)
        if not warm and not (inverted and k == 0):
            for j in range(size):
                bases[k, j] = bases[k, j] if given else j
            invert(programme.rows, bases[k], start.least_pivot, basis)
        guess = vertices[k - 1 if warm else k]
        solved[k] = _climb(programme, basis, goal, guess, start, values, shortlist)
        for j in range(size):
            bases[k, j] = basis.members[j]
            vertices[k, j] = basis.vertex[j]
            duals[k, j] = basis.duals[j]
