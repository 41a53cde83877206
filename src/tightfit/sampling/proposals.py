"""A Student distribution fitted to a cloud of points, and a move that keeps it. Chains use it as their proposal."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import Floats
from tightfit.sets.vertices import unit_halfspaces
from tightfit.solvers.frames import triangle_of

#: The normals and the offsets of normals @ u <= offsets.
HalfSpaces = tuple[Floats, Floats]

#: Degrees of freedom. Tails this heavy keep a walker from sticking far out, and still fit a Gaussian well.
FREEDOM = 8.0
#: The scale matrix over the points' covariance. It lies between a match of the variances (0.75) and of the peaks (1).
SHRINKAGE = 0.9

# A cloud of no thickness still needs an inverse. It is given these shares of its spread and of its mean.
_LEAST_SHARE_OF_SPREAD = 1e-12
_LEAST_SHARE_OF_MEAN = 1e-15
_LEAST_THICKNESS = 1e-150  # whose square does not underflow

# Each move scales the angle by exp(_LONGEST_LOG_ANGLE − _LOG_ANGLE_SPREAD · an exponential variate).
# The short moves free the walkers in corners, where long ones fail.
_LONGEST_LOG_ANGLE = 0.3
_LOG_ANGLE_SPREAD = 0.7
_FARTHEST_FACET = 1e100  # the kernel squares the offsets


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
class Proposal:
    """The distribution of mean + root @ w, where w is a standard multivariate Student variate.

    >>> import numpy as np
    >>> from tightfit.sampling.proposals import Proposal
    >>> proposal = Proposal.fitted(np.array([[0.0], [2.0]]))
    >>> proposal.placed(proposal.standard(np.array([[5.0]]))).round(9).tolist()
    [[5.0]]
    """

    mean: Floats
    root: Floats
    inverse: Floats

    @classmethod
    def fitted(cls, points: Floats) -> Self:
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

    def log_density(self, points: Floats) -> Floats:
        """The log density, up to a constant that all proposals of this dimension share."""
        w = self.standard(points)
        power = -(FREEDOM + w.shape[1]) / 2
        log_determinant = np.log(np.abs(self.root.diagonal())).sum()
        return power * np.log1p(squared_lengths(w) / FREEDOM) - log_determinant

    def turned(self, points: Floats, angle: float, facets: HalfSpaces | None, rng: np.random.Generator) -> Floats:
        """Make a reversible move that keeps this distribution.

        Given its scale, a Student variate is Gaussian. So the scale is drawn, and the point turns towards a fresh
        Gaussian (as in Nishihara, Murray and Adams, 2014).

        Args:
            points: where the walkers are.
            angle: the typical turn. At a right angle a walker nearly forgets its start.
            facets: half-spaces to bounce on, which the points are within.
            rng: the source of randomness.

        Returns:
            The moved points.
        """
        w = self.standard(points)
        count, size = w.shape
        scales = np.sqrt((FREEDOM + squared_lengths(w)) / rng.chisquare(FREEDOM + size, count))
        velocities = rng.standard_normal(w.shape) * scales[:, None]
        factors = np.exp(_LONGEST_LOG_ANGLE - _LOG_ANGLE_SPREAD * rng.exponential(size=count))
        angles = np.minimum(angle * factors, np.pi / 2)
        if facets is None or not len(facets[1]):
            return self.placed(w * np.cos(angles)[:, None] + velocities * np.sin(angles)[:, None])

        from tightfit._kernels.orbit import orbit

        normals, offsets = facets
        normals, offsets, _ = unit_halfspaces(normals @ self.root, offsets - normals @ self.mean)
        orbit(normals, offsets.clip(max=_FARTHEST_FACET), w, velocities, angles)
        return self.placed(w)
