"""A proposal for thin, curved clouds: each axis is measured from a polynomial in the longer ones.

That shear is a triangular transport map (Parno and Marzouk, 2018). It keeps volumes, so the proposal's density
and moves are those of a straight one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.sampling.proposals import Proposal

_TRUSTED_REACH = 4  # standard deviations, beyond which no points held the polynomials and they are kept level
_CURVED_AXES = 4  # the longest axes, which alone enter in powers and products
_FEWEST_POINTS = 100  # to fit the polynomials, and as many again for every ten axes
_POINTS_PER_AXIS = 10
_RIDGE = 1e-9  # for terms that repeat each other
_LEAST_THICKNESS = 1e-15
# The curves must shrink the log volume by this much, beyond what their terms gain by chance.
_LEAST_GAIN = 0.1
_TERMS_PER_AXIS = 20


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
class CurvedProposal(Proposal):
    """A proposal that follows a curved ridge. Its `root` is diagonal.

    Attributes:
        axes: orthonormal rows, longest first.
        curves: for each axis, the coefficients of its polynomial in the earlier ones.
    """

    axes: Floats
    curves: list[Floats]

    @classmethod
    def fitted(cls, points: Floats) -> Proposal | Self:  # type: ignore[override]
        """Fit the curves. The result is straight if they gain little, or if there are too few points to tell."""
        count, size = points.shape
        straight = Proposal.fitted(points)
        if size < 2 or count < _FEWEST_POINTS + _POINTS_PER_AXIS * size:
            return straight

        axes = np.linalg.svd(straight.root)[0].T
        along = axes @ (points - straight.mean).T
        spreads = np.empty(size)
        curves = []
        for axis in range(size):
            terms = _terms(along[:axis])
            gram = terms @ terms.T + _RIDGE * count * np.eye(len(terms))
            curve = np.linalg.solve(gram, terms @ along[axis])
            curves.append(curve)
            along[axis] -= curve @ terms
            spreads[axis] = along[axis].std() + _LEAST_THICKNESS
            along[axis] /= spreads[axis]

        gain = np.log(np.abs(straight.root.diagonal()) / spreads).sum()
        if gain < _LEAST_GAIN + _TERMS_PER_AXIS * size / count:
            return straight
        return cls(straight.mean, np.diag(spreads), np.diag(1 / spreads), axes, curves)

    def standard(self, points: Floats) -> Floats:
        w = self.axes @ (points - self.mean).T
        for axis, curve in enumerate(self.curves):
            w[axis] = (w[axis] - curve @ _terms(w[:axis])) / self.root[axis, axis]
        return w.T

    def placed(self, w: Floats) -> Floats:
        w = np.ascontiguousarray(w.T)
        along = [w[axis] * self.root[axis, axis] + curve @ _terms(w[:axis]) for axis, curve in enumerate(self.curves)]
        return self.mean + np.transpose(along) @ self.axes
