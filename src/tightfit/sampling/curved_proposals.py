"""A guide for thin, curved clouds: each axis is measured from a polynomial in the longer ones.

That shear keeps volumes, so the guide's density and moves are those of a straight one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.sampling.proposals import Proposal


def _terms(w: Floats) -> Floats:
    """Of the axes so far, in rows: themselves, and low powers and products of the first few."""
    if not len(w):
        return w
    a, near = w[0].clip(-4, 4), w[1:4].clip(-4, 4)
    square = a * a
    return np.vstack(
        [w, a**0, square, square * a, square * square, square * square * a, near * a, near * square, near * near[:1]]
    )


@dataclass(frozen=True)
class CurvedProposal(Proposal):
    """`root` is diagonal. `axes` are orthonormal rows, longest first, and `curves` the coefficients for each."""

    axes: Floats
    curves: list[Floats]

    @classmethod
    def fitted(cls, points: Floats) -> Proposal | Self:  # type: ignore[override]
        """Or a straight guide, if bending gains little or there are too few points to judge by."""
        straight, n = Proposal.fitted(points), points.shape[1]
        if n < 2 or len(points) < 100 + 10 * n:
            return straight
        axes = np.linalg.svd(straight.root)[0].T
        along, sizes, curves = axes @ (points - straight.mean).T, np.empty(n), []
        for k in range(n):
            terms = _terms(along[:k])
            gram = terms @ terms.T
            curves.append(np.linalg.solve(gram + 1e-9 * len(points) * np.eye(len(gram)), terms @ along[k]))
            along[k] -= curves[k] @ terms
            sizes[k] = along[k].std() + 1e-15
            along[k] /= sizes[k]
        if np.log(np.abs(straight.root.diagonal()) / sizes).sum() < 0.1 + 20 * n / len(points):
            return straight
        return cls(straight.mean, np.diag(sizes), np.diag(1 / sizes), axes, curves)

    def standard(self, points: Floats) -> Floats:
        w = self.axes @ (points - self.mean).T
        for k, curve in enumerate(self.curves):
            w[k] = (w[k] - curve @ _terms(w[:k])) / self.root[k, k]
        return w.T

    def placed(self, w: Floats) -> Floats:
        w = np.ascontiguousarray(w.T)
        along = [w[k] * self.root[k, k] + curve @ _terms(w[:k]) for k, curve in enumerate(self.curves)]
        return self.mean + np.transpose(along) @ self.axes
