"""Coordinates in which given rows are orthonormal, so that a thin or badly scaled set looks round."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from tightfit._utils.arrays import Floats, Ints

#: A frame whose conditioning is not above this has lost a direction to rounding.
SINGULAR = 1e-15
#: Of columns of about unit length, singular values under this share of the largest are rounding errors.
RANK_TOLERANCE = 1e-13

# Cholesky's method is quicker than QR, but it squares the condition number and the sizes of the columns.
_CONDITIONING_FOR_CHOLESKY = 1e-4
_LARGEST_FOR_CHOLESKY = 1e100
LAPACK_BLOCK = 64  # columns of workspace, without which LAPACK takes its slow, unblocked path


def column_sizes(rows: Floats) -> Floats:
    """The largest magnitude in each column, or 1 for a column of zeros."""
    sizes = np.abs(rows).max(axis=0, initial=0.0)
    return np.where(sizes > 0, sizes, 1.0)


def triangle_of(rows: Floats) -> Floats:
    """R of rows = Q R: as few rows as can have the same sums of squares."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def inverse_triangle(X: Floats) -> Floats:
    """A square root of the inverse of XᵀX, upper triangular. It is huge where X determines nothing."""
    lengths = np.linalg.norm(X, axis=0)
    lengths = np.where(lengths > 0, lengths, 1.0)
    triangle = triangle_of(np.r_[X / lengths, RANK_TOLERANCE * np.eye(len(lengths))])
    return solve_triangular(triangle, np.eye(len(lengths))) / lengths[:, None]


def pivoted_triangle(rows: Floats) -> tuple[Floats, Ints]:
    """The square R of rows[:, order] = Q R, and the order that makes its diagonal fall."""
    count, size = rows.shape
    if count < size:
        rows = np.vstack([rows, np.zeros((size - count, size))])
    # Householder's method keeps small rows accurate only if the large ones come first (Cox and Higham, 1998).
    large_first = rows[np.argsort(-np.abs(rows).max(axis=1), kind="stable")]
    packed, order, *_ = lapack.dgeqp3(large_first, lwork=2 * size + (size + 1) * LAPACK_BLOCK)
    return np.triu(packed[:size]), order - 1


@dataclass(frozen=True)
class Frame:
    """The coordinates u = triangle @ (scale * x)[order].

    >>> import numpy as np
    >>> from tightfit.solvers.frames import Frame
    >>> rows = np.array([[3.0, 0.0], [0.0, 1e-9]])
    >>> Frame.whitening(rows).rows(rows).round(9).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """

    triangle: Floats
    order: Ints
    scale: Floats

    @classmethod
    def whitening(cls, rows: Floats) -> Self:
        """The frame in which ‖rows @ x‖ = ‖u‖."""
        with np.errstate(all="ignore"):
            gram = rows.T @ rows
            scale = np.sqrt(gram.diagonal())
            if scale.min() > 1 / _LARGEST_FOR_CHOLESKY and scale.max() < _LARGEST_FOR_CHOLESKY:
                triangle, failed = lapack.dpotrf(gram / scale / scale[:, None])
                frame = cls(triangle, np.arange(len(scale)), scale)
                if not failed and frame.conditioning > _CONDITIONING_FOR_CHOLESKY:
                    return frame
        scale = column_sizes(rows)
        triangle, order = pivoted_triangle(rows / scale)
        return cls(np.asfortranarray(triangle), order, scale)

    @property
    def conditioning(self) -> float:
        """The reciprocal of the condition number, with the columns scaled alike."""
        return float(lapack.dtrcon(self.triangle)[0])

    def rows(self, rows: Floats) -> Floats:
        """The rows that act on u as `rows` act on x.

        Substitution, unlike a product with the inverse, is exact for rows within rounding of those given.
        """
        scaled = rows.take(self.order, axis=1).astype(float, copy=False)
        scaled /= self.scale[self.order]
        return blas.dtrsm(1.0, self.triangle, scaled.T, trans_a=1, overwrite_b=1).T

    def vectors(self, u: Floats) -> Floats:
        """The x for a vector u, or for each column of a matrix."""
        x = np.empty(u.shape)
        x[self.order] = blas.dtrsm(1.0, self.triangle, u.reshape(len(u), -1)).reshape(u.shape)
        return (x.T / self.scale).T
