"""A proposal for thin, curved clouds: each axis is measured from a polynomial in the longer ones.

That shear is a triangular transport map (Parno and Marzouk, 2018). It keeps volumes, so the proposal's density
and moves are those of a straight one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import SMALLEST_SCALE, Floats
from tightfit.sampling.student_mixture import StudentMixture

_TRUSTED_REACH = 4  # standard deviations, beyond which no points held the polynomials and they are kept level
_CURVED_AXES = 4  # the longest axes, which alone enter in powers and products
_FEWEST_POINTS = 100  # to fit the polynomials, and as many again for every ten axes
_POINTS_PER_AXIS = 10
_RIDGE = 1e-9  # for terms that repeat each other
_LEAST_THICKNESS = 1e-15
# The curves must shrink the log volume by this much, beyond what their terms gain by chance.
_LEAST_GAIN = 0.1
_TERMS_PER_AXIS = 20
# An axis is sheared if points move along it by this share of their spread, and its polynomial leaves at most the next.
_LEAST_MOVE = 0.15
_MOST_LEFT = 0.6
_REWEIGHTINGS = 4


def _terms(earlier: Floats) -> Floats:
    """The regressors for an axis, in rows: the earlier axes, and low powers and products of the longest few."""
    if not len(earlier):
        return earlier
    first = earlier[0].clip(-_TRUSTED_REACH, _TRUSTED_REACH)
    others = earlier[1:_CURVED_AXES].clip(-_TRUSTED_REACH, _TRUSTED_REACH)
    square = first * first
    powers = [np.ones_like(first), square, square * first, square * square, square * square * first]
    products = [others * first, others * square, others * others[:1]]
    return np.vstack([earlier, *powers, *products])


@dataclass(frozen=True)
class CurvedMixture(StudentMixture):
    """Components that follow curved ridges: w is sheared before a root acts on it.

    Attributes:
        curves: for each component and each of its axes, longest first, the coefficients of its polynomial in the
            earlier ones. A straight component has none.
    """

    curves: Sequence[list[Floats]] = ()

    def whitened(self, points: Floats) -> Floats:
        whitened = super().whitened(points)
        for w, curves in zip(whitened, self.curves, strict=True):
            for axis, curve in enumerate(curves):
                w[axis] -= curve @ _terms(w[:axis])
        return whitened

    def placed(self, component: int, w: Floats) -> Floats:
        straight = np.ascontiguousarray(w.T)
        sheared = straight.copy()
        for axis, curve in enumerate(self.curves[component]):
            sheared[axis] += curve @ _terms(straight[:axis])
        return super().placed(component, sheared.T)


@dataclass(frozen=True)
class Shear:
    """A map of points that keeps volumes. It moves each of its `frame`'s axes by a polynomial in the longer ones."""

    frame: CurvedMixture

    @classmethod
    def fitted(cls, center: Floats, straight: Floats, bent: Floats) -> Self | None:
        """The one that best takes some steps from a centre to others. None if they hardly move, or do so otherwise."""
        units = np.abs(straight).max(axis=0, initial=SMALLEST_SCALE)
        _, lengths, directions = np.linalg.svd(straight / units, full_matrices=False)
        spreads = lengths / len(straight) ** 0.5 + _LEAST_THICKNESS
        before, after = (directions @ (steps / units).T / spreads[:, None] for steps in (straight, bent))
        moves = after - before
        if not np.isfinite(moves**2).all():
            return None
        curves = []
        for axis, move in enumerate(moves):
            terms = _terms(after[:axis])
            curves.append(_curve_through(terms, move))
            after[axis] -= curves[-1] @ terms
        if not np.concatenate(curves).any():
            return None
        root = units[:, None] * directions.T * spreads
        return cls(CurvedMixture(np.ones(1), center[None], root[None], np.inf, [curves]))

    def __call__(self, points: Floats) -> Floats:
        return self.frame.placed(0, StudentMixture.whitened(self.frame, points)[0].T)


def _curve_through(terms: Floats, moves: Floats) -> Floats:
    """The coefficients of a robust fit to the moves, which a few vast ones cannot sway.

    They are 0 if the moves are small, or if much of them is left.
    """
    left = moves
    for _ in range(_REWEIGHTINGS):
        weights = 1 / np.hypot(_LEAST_MOVE, left)
        curve = np.linalg.lstsq((weights * terms).T, weights * moves)[0]
        left = moves - curve @ terms
    is_worthwhile = moves.std() > _LEAST_MOVE and np.median(np.abs(left)) < _MOST_LEFT * np.median(np.abs(moves))
    return curve * is_worthwhile


def curved(straight: StudentMixture, clouds: list[Floats]) -> CurvedMixture:
    """A mixture whose components are each bent to follow a cloud of points."""
    roots, curves = zip(*map(_ridge, clouds, straight.centers, straight.roots), strict=True)
    return CurvedMixture(straight.weights, straight.centers, np.array(roots), straight.freedom, curves)


def _ridge(points: Floats, center: Floats, root: Floats) -> tuple[Floats, list[Floats]]:
    """A component's root and curves. It stays straight if they gain little, or if there are too few points to tell."""
    count, size = points.shape
    if size < 2 or count < _FEWEST_POINTS + _POINTS_PER_AXIS * size:
        return root, []

    axes = np.linalg.svd(root)[0].T
    along = axes @ (points - center).T
    spreads = np.empty(size)
    curves = []
    for axis in range(size):
        terms = _terms(along[:axis])
        gram = terms @ terms.T + _RIDGE * count * np.eye(len(terms))
        curve = np.linalg.solve(gram, terms @ along[axis])
        along[axis] -= curve @ terms
        spreads[axis] = along[axis].std() + _LEAST_THICKNESS
        along[axis] /= spreads[axis]
        curves.append(curve / spreads[axis])

    gain = np.log(np.abs(root.diagonal()) / spreads).sum()
    if gain < _LEAST_GAIN + _TERMS_PER_AXIS * size / count:
        return root, []
    return axes.T * spreads, curves
