"""Polygons that hold a ratio P⁻¹ U for every plant of the set, and at every angle of a cell.

P and U are polynomials that are affine in the parameters. With Q and C the nominal P⁻¹ and P⁻¹ U in the cell's middle,

    P⁻¹ U − C = (I + Δ)⁻¹ E,  where  E = Q (U − P C)  and  Δ = Q P − I.

E and Δ are affine too, so linear programmes bound them at the cell's two ends. Between those, a function is within
width² / 8 times its largest second derivative from its chord. That closes the gaps between the angles.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import factorial
from typing import Any, Self

import numpy as np

from tightfit._utils.arrays import FEW_ROUNDINGS, Bools, Floats
from tightfit.identification.loops.plants import PlantSet
from tightfit.identification.loops.polynomials import Complexes, values

#: The sides of the polygons around E, and around Δ, which is only in the term of second order.
SIDES = 16
MISMATCH_SIDES = 8
#: Near z = 1 the terms of a polynomial nearly cancel. So its derivatives under this order are evaluated, and only this
#: one is bounded by the sizes of its terms.
TAYLOR_ORDER = 8
#: The operations that a value takes beside those for each lag.
FIXED_OPERATIONS = 8
#: I + Δ must stay this far from singular. Then its inverse, and all the geometry after it, are rounded by less than
#: GEOMETRY_ROUNDING of a polygon's size.
CLEARANCE = 1e-4
GEOMETRY_ROUNDING = 1e-9


@dataclass(frozen=True)
class Polygons:
    """Convex polygons in the complex plane, by cell and by any further axes.

    Attributes:
        center: a point of each.
        reach: along a last axis, how far each side is from the centre. The sides face evenly all round, and the first
            faces away from zero.
    """

    center: Complexes
    reach: Floats

    def __getitem__(self, index: Any) -> "Polygons":
        return Polygons(self.center[index], self.reach[index])

    @property
    def normals(self) -> Complexes:
        """The direction in which each side faces."""
        return _normals(self.center, self.reach.shape[-1])

    @property
    def corners(self) -> Complexes:
        """Where each side meets the next, from the centre."""
        turn = 2 * np.pi / self.reach.shape[-1]
        sideways = (np.roll(self.reach, -1, axis=-1) - self.reach * np.cos(turn)) / np.sin(turn)
        return self.normals * (self.reach + 1j * sideways)

    @property
    def vertices(self) -> Complexes:
        """The same from zero."""
        return self.center[..., None] + self.corners

    @property
    def radius(self) -> Floats:
        """The farthest that a point is from the centre."""
        return np.abs(self.corners).max(axis=-1)

    @property
    def largest(self) -> Floats:
        """An upper limit on the modulus."""
        return np.abs(self.vertices).max(axis=-1)

    @property
    def smallest(self) -> Floats:
        """A lower limit on the modulus."""
        return (np.abs(self.center) - self.reach[..., self.reach.shape[-1] // 2]).clip(0)

    def widened(self, radius: Floats) -> Self:
        """By a disc, and by the rounding of whatever is worked out from them."""
        reach = self.reach + radius[..., None]
        size = np.abs(self.center) + np.abs(reach).max(axis=-1)
        return replace(self, reach=reach + GEOMETRY_ROUNDING * size[..., None])


def _normals(center: Complexes, sides: int) -> Complexes:
    return np.exp(1j * (np.angle(center)[..., None] + 2 * np.pi * np.arange(sides) / sides))


def neumann_series(moduli: Floats) -> tuple[Floats, Bools]:
    """A bound on each entry of (I + Δ)⁻¹ − I, from one on each entry of Δ; and whether there is any."""
    converges = np.abs(np.linalg.eigvals(moduli)).max(axis=-1) < 1 - CLEARANCE
    moduli = moduli * converges[..., None, None]
    return np.linalg.solve(np.eye(moduli.shape[-1]) - moduli, moduli).clip(0), converges


class Denominator:
    """An affine polynomial P on some cells, which are given by their two ends (down)."""

    def __init__(self, plants: PlantSet, P: Floats, cells: Floats) -> None:
        self._plants = plants
        self._cells = cells
        self._middles = cells.mean(axis=0)
        self._inverse = np.linalg.pinv(values(P[0], self._middles), rcond=0)
        self._ends = self._at_ends(P)
        self._slack = self._off_chord(P)

    def _at_ends(self, affine: Floats) -> Complexes:
        """Q times an affine polynomial, with the end and the cell in place of the lag."""
        return self._inverse @ np.stack([values(affine, angles) for angles in self._cells], axis=1)

    def _off_chord(self, affine: Floats) -> Floats:
        """By cell, how far that can be from the chord between its computed ends."""
        lags = np.arange(affine.shape[1], dtype=float)[:, None, None]
        half = (self._cells[1] - self._cells[0])[:, None, None] / 2
        sizes = self._plants.term_sizes(affine)
        derivatives = [
            self._plants.largest(values(affine * lags**order, self._middles)) for order in range(2, TAYLOR_ORDER)
        ]
        derivatives.append((sizes * lags**TAYLOR_ORDER).sum(axis=0))
        curvature = sum(size * half**power / factorial(power) for power, size in enumerate(derivatives))
        rounding = FEW_ROUNDINGS * (len(lags) + affine.shape[2] + FIXED_OPERATIONS) * sizes.sum(axis=0)
        return np.abs(self._inverse) @ (half**2 / 2 * curvature + rounding)

    def _reach(self, ends: Complexes, slack: Floats, normals: Complexes) -> Floats:
        """How far an affine array goes in each direction, anywhere in the cell. Opposite sides share their rows."""
        half = normals[..., : normals.shape[-1] // 2]
        lower, upper = self._plants.limits((ends[..., None] * half.conj()).real)
        return np.concatenate([upper, -lower], axis=-1).max(axis=0) + slack[..., None]

    @cached_property
    def _correction(self) -> tuple[Floats, Floats, Bools]:
        """By cell: a number c, a bound on each entry of (I + Δ)⁻¹ − c I, and whether there is one."""
        identity = np.eye(self._inverse.shape[-1])
        ends = self._ends.copy()
        ends[0] -= identity
        zeros = np.zeros_like(self._inverse)
        mismatch = Polygons(zeros, self._reach(ends, self._slack, _normals(zeros, MISMATCH_SIDES)))
        if len(identity) > 1:
            return np.ones(len(zeros)), *neumann_series(mismatch.radius)
        center, radius, is_regular = _reciprocal(1 + mismatch.corners[:, 0, 0])
        return center, radius[:, None, None], is_regular

    @property
    def is_regular(self) -> Bools:
        """By cell, whether P is proved never to be singular. Elsewhere `ratio` means nothing."""
        return self._correction[2]

    @property
    def phase_change(self) -> Floats:
        """That of the nominal determinant across each regular cell, where no eigenvalue of I + Δ goes round zero."""
        start, stop = np.angle(np.linalg.eigvals(self._ends[0])).sum(axis=-1)
        return stop - start

    def ratio(self, U: Floats) -> Polygons:
        """Those that hold P⁻¹ U, by cell, row and column."""
        center = self._inverse @ values(U[0], self._middles)
        ends = self._at_ends(U) - self._ends @ center
        slack = self._off_chord(U) + self._slack @ np.abs(center)
        E = Polygons(center, self._reach(ends, slack, _normals(center, SIDES)))
        factor, remainder, _ = self._correction
        # An entry's own share of the remainder is in proportion to it, so its reach is farthest at some corner.
        own = remainder.diagonal(0, 1, 2)[:, :, None, None, None]
        corners = E.corners[..., None]
        along = (corners * E.normals[..., None, :].conj()).real
        reach = (factor[:, None, None, None, None] * along + own * np.abs(corners)).max(axis=-2)
        return Polygons(center, reach).widened((remainder * (1 - np.eye(remainder.shape[-1]))) @ E.radius)


def _reciprocal(vertices: Complexes) -> tuple[Floats, Floats, Bools]:
    """The real centre and the radius of a disc that holds 1 / x over each polygon, if that is to the right of zero.

    It is the image of a disc around the polygon, or of the half-plane that holds it, whichever is smaller.
    """
    nearest = vertices.real.min(axis=-1)
    middle = (nearest + vertices.real.max(axis=-1)) / 2
    radius = np.abs(vertices - middle[:, None]).max(axis=-1)
    is_regular = nearest > CLEARANCE * (middle + radius)
    of_half_plane = 1 / np.where(is_regular, 2 * nearest, 1.0)
    power = middle**2 - radius**2
    is_smaller = radius < of_half_plane * power
    of_disc = np.array([middle, radius]) / np.where(is_smaller, power, 1.0)
    center, radius = np.where(is_smaller, of_disc, of_half_plane)
    return center, radius, is_regular
