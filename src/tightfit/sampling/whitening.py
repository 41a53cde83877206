"""The coordinates in which a cloud of points is round."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import Floats
from tightfit.solvers.frames import triangle_of

#: root @ root.T over the points' covariance. As the scale matrix of the chains' Student distribution, that lies
#: between a match of the variances (0.75) and of the peaks (1).
SHRINKAGE = 0.9

# A cloud of no thickness still needs an inverse. It is given these shares of its spread and of its mean.
_LEAST_SHARE_OF_SPREAD = 1e-12
_LEAST_SHARE_OF_MEAN = 1e-15
_LEAST_THICKNESS = 1e-150  # whose square does not underflow


def squared_lengths(points: Floats) -> Floats:
    """The sum of squares of each row."""
    return np.einsum("ij,ij->i", points, points)


def kurtosis_axes(standard: Floats) -> Floats:
    """Directions, as columns, from the least kurtosis of standardised points to the most.

    The gap between two clusters shows along one of the two extremes (Peña, Prieto and Viladomat, 2010).
    """
    weighted = standard * squared_lengths(standard)[:, None]
    return np.linalg.eigh(weighted.T @ standard)[1]


@dataclass(frozen=True)
class WhiteningMap:
    """The coordinates w, for x = mean + root @ w.

    >>> import numpy as np
    >>> from tightfit.sampling.whitening import WhiteningMap
    >>> whitening = WhiteningMap.of(np.array([[0.0], [2.0]]))
    >>> whitening.placed(whitening.standard(np.array([[5.0]]))).round(9).tolist()
    [[5.0]]
    """

    mean: Floats
    root: Floats
    inverse: Floats

    @classmethod
    def of(cls, points: Floats) -> Self:
        """Match the mean and the covariance of the points. QR keeps thin directions that a covariance would lose."""
        count, size = points.shape
        mean = points.mean(axis=0)
        deviations = (points - mean) * (SHRINKAGE / count) ** 0.5
        thickness = _LEAST_SHARE_OF_SPREAD * points.std(axis=0) + _LEAST_SHARE_OF_MEAN * np.abs(mean)
        root = triangle_of(np.concatenate([deviations, np.diag(thickness + _LEAST_THICKNESS)])).T
        inverse = solve_triangular(root, np.eye(size), lower=True, check_finite=False)
        return cls(mean, root, inverse)

    def standard(self, points: Floats) -> Floats:
        """The w of each point."""
        return (points - self.mean) @ self.inverse.T

    def placed(self, w: Floats) -> Floats:
        """The point of each w."""
        return self.mean + w @ self.root.T
