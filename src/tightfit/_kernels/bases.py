"""The basis of the simplex: n rows, the explicit inverse of their matrix, and the vertex where they meet."""

from typing import NamedTuple

import numpy as np

from tightfit._kernels.dense import combine, dot
from tightfit._kernels.jit import in_place_helper
from tightfit._utils.arrays import Floats, Ints

_VACANT = -1


class Basis(NamedTuple):
    """The state of the simplex.

    Attributes:
        members: the rows.
        inverse: of their matrix.
        sides: 1 for a row at its upper limit, and −1 for one at its lower.
        levels: those limits, which may be artificial.
        vertex: where the rows have those levels.
        duals: the multipliers, with goal = duals @ rows[members].
        rates: room for a row in terms of the members.
        residual: room for what rounding left of an equation.
    """

    members: Ints
    inverse: Floats
    sides: Floats
    levels: Floats
    vertex: Floats
    duals: Floats
    rates: Floats
    residual: Floats


def empty_basis(size: int) -> Basis:
    """Room for a basis of `size` rows."""
    vectors = np.empty((len(Basis._fields) - 2, size))
    return Basis(np.empty(size, np.int64), np.empty((size, size)), *vectors)


@in_place_helper
def exchange(inverse: Floats, rates: Floats, place: int) -> None:
    """Update the inverse for a row that takes this place, where rates = row @ inverse (Gauss–Jordan)."""
    scale = 1 / rates[place]
    for i in range(len(rates)):
        factor = inverse[i, place] * scale
        for j in range(len(rates)):
            inverse[i, j] -= factor * rates[j]
        inverse[i, place] = factor


@in_place_helper
def invert(rows: Floats, wanted: Ints, least_pivot: float, basis: Basis) -> None:
    """Make a basis of the wanted rows, with partial pivoting.

    A coordinate row stands in for any that adds less than `least_pivot` to those before it.
    """
    size = len(wanted)
    members = basis.members
    for i in range(size):
        members[i] = _VACANT
        for j in range(size):
            basis.inverse[i, j] = 1.0 if i == j else 0.0
    for row in wanted:
        if row < size:
            members[row] = row

    for row in wanted:
        if row < size:
            continue
        combine(basis.inverse, rows[row], basis.rates)
        place = int(np.int64(_VACANT))  # a plain literal would compile the callees twice
        largest = least_pivot
        for j in range(size):
            if members[j] == _VACANT and abs(basis.rates[j]) > largest:
                place = j
                largest = abs(basis.rates[j])
        if place != _VACANT:
            exchange(basis.inverse, basis.rates, place)
            members[place] = row

    for j in range(size):
        if members[j] == _VACANT:
            members[j] = j


@in_place_helper
def refine(rows: Floats, basis: Basis, goal: Floats) -> None:
    """One step of iterative refinement of the vertex and of the multipliers."""
    size = len(goal)
    residual = basis.residual
    for j in range(size):
        residual[j] = basis.levels[j] - dot(rows[basis.members[j]], basis.vertex)
    for i in range(size):
        basis.vertex[i] += dot(basis.inverse[i], residual)

    for i in range(size):
        residual[i] = goal[i]
    for j in range(size):
        row = rows[basis.members[j]]
        weight = basis.duals[j]
        for i in range(size):
            residual[i] -= weight * row[i]
    combine(basis.inverse, residual, basis.rates)
    for j in range(size):
        basis.duals[j] += basis.rates[j]
