"""The ways in which the errors of A y = B u can be correlated. Each is a moving average, or filters to one.

`weights` gives that average by lag, output and independent source, for A by lag and a size for each output. The
arguments may be complex, so nothing here takes a modulus. `poles` gives, for each output, the d for which that average
is q[k] − d q[k − 1], or None if it is the error q itself.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from tightfit._utils.arrays import Floats, Ints


@cache
def _below_diagonal(size: int) -> tuple[Ints, Ints]:
    return np.tril_indices(size, -1)


def _mixing(correlations: np.ndarray, outputs: int) -> np.ndarray:
    """A unit triangular matrix, through which one disturbance can enter several equations."""
    mixing = np.eye(outputs, dtype=correlations.dtype)
    mixing[_below_diagonal(outputs)] = correlations
    return mixing


@dataclass(frozen=True)
class TwoSources:
    """w + A e, for a white disturbance w and a white sensor error e.

    Its shape is the logarithm of the ratio of e to w for each output, and then the disturbances' correlations.
    """

    outputs: int

    def white(self) -> Floats:
        """A shape with next to no sensor error."""
        return np.r_[
            np.full(self.outputs, np.log(np.finfo(float).eps)), np.zeros(self.outputs * (self.outputs - 1) // 2)
        ]

    def deviations(self, shape: np.ndarray, sizes: Floats) -> tuple[np.ndarray, np.ndarray]:
        """The matrix that makes w from independent standard sources, and the standard deviation of each e."""
        ratios = np.exp(shape[: self.outputs])
        disturbances = sizes / np.sqrt(1 + ratios**2)
        return disturbances[:, None] * _mixing(shape[self.outputs :], self.outputs), disturbances * ratios

    def weights(self, A: np.ndarray, shape: np.ndarray, sizes: Floats) -> np.ndarray:
        disturbance, sensor = self.deviations(shape, sizes)
        weights = np.concatenate([np.zeros(A.shape), A * sensor], axis=2)
        weights[0, :, : self.outputs] = disturbance
        return weights

    def poles(self, shape: np.ndarray) -> None:
        return None


@dataclass(frozen=True)
class AnyAverage:
    """C ε for any C of order `memory`, which is the ARMAX model.

    Its shape is the running sums C₁, C₁ + C₂ and so on, and then the correlations of ε. So each output's steady gain
    C(1), which sets how much noise it has at low frequencies, is one more than a single entry.
    """

    outputs: int
    memory: int

    def white(self) -> Floats:
        """The shape of white errors."""
        return np.zeros(self.memory * self.outputs**2 + self.outputs * (self.outputs - 1) // 2)

    @property
    def places(self) -> Ints:
        """Where each output's own running sums are in the shape, by lag and output."""
        return np.arange(self.memory * self.outputs**2).reshape(self.memory, self.outputs, -1).diagonal(0, 1, 2)

    def weights(self, A: np.ndarray, shape: np.ndarray, sizes: Floats) -> np.ndarray:
        count = self.memory * self.outputs**2
        sums = shape[:count].reshape(self.memory, self.outputs, -1)
        first = _mixing(shape[count:], self.outputs)
        return sizes[:, None] * np.concatenate([first[None], sums[:1], sums[1:] - sums[:-1]])

    def from_weights(self, weights: Floats) -> tuple[Floats, Floats]:
        """The shape and the sizes that give these weights, of which the first are lower triangular."""
        diagonal = weights[0].diagonal()
        sizes = np.abs(diagonal)
        first, *lagged = weights * np.sign(diagonal) / sizes[:, None]
        return np.r_[np.cumsum(lagged, axis=0).ravel(), first[_below_diagonal(self.outputs)]], sizes

    def poles(self, shape: np.ndarray) -> None:
        return None


@dataclass(frozen=True)
class Drifting:
    """C ε / (1 − d z⁻¹), which is the ARARMAX model. A drifting load gives it, wherever that acts on the plant.

    Its shape is that of the `average` C, and then the inverse hyperbolic tangent of d for each output.
    """

    average: AnyAverage

    def weights(self, A: np.ndarray, shape: np.ndarray, sizes: Floats) -> np.ndarray:
        return self.average.weights(A, shape[: -len(sizes)], sizes)

    def poles(self, shape: np.ndarray) -> np.ndarray:
        return np.tanh(shape[-self.average.outputs :])


Colour = TwoSources | AnyAverage | Drifting
