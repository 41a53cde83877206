"""What is known of the parameters when the share of the noise that enters at the sensor is not.

A test would fail in the middle ground, where a little of the other kind of noise already moves the parameters and
does not yet show. So the fits for all the shares are averaged, each weighted by its marginal likelihood.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import Bools, Floats
from tightfit.identification.diagnosis.prediction_error import Candidate
from tightfit.solvers.frames import inverse_triangle, triangle_of

#: The log ratios that are averaged lie at most this far apart, and at most one of their own standard errors.
WIDEST_SPACING = 0.8
#: They go on until the weight has fallen by this many nats, to under a hundredth.
NEGLIGIBLE_WEIGHT = 5.0
MOST_NODES = 30
STEPS_AT_A_NODE = 4
GAIN_AT_A_NODE = 0.03
#: The prior is flat in the log ratio. Each pure kind of noise has as much weight again as a range this long: equation
#: error about half of the whole, and sensor error less, since weight there would narrow the limits.
EQUATION_END = 10.0
SENSOR_END = 2.0
#: With more outputs than this, their ratios are taken as further parameters of one normal approximation instead.
MOST_AVERAGED_OUTPUTS = 3


@dataclass(frozen=True)
class Spread:
    """Parameters about `mean`, with the covariance root @ root.T. Only the free parameters are counted."""

    mean: Floats
    root: Floats

    @classmethod
    def of(cls, candidate: Candidate, free_shape: Bools) -> Self:
        """The normal approximation about a maximum of the likelihood, with the free parts of the shape unknown."""
        params = candidate.params[candidate.equations.free]
        return cls(params, inverse_triangle(candidate.jacobian(free_shape))[: len(params)])

    def square_root(self) -> Floats:
        """A square, triangular root of the same covariance."""
        return triangle_of(self.root.T).T


def averaged(best: Candidate, ratio_limits: tuple[float, float], center: Floats | None = None) -> Spread:
    """The mean and the covariance over the ratios of each output in turn; or the second moments about a `center`."""
    outputs = len(best.sizes)
    correlations = np.arange(len(best.shape)) >= outputs
    if outputs > MOST_AVERAGED_OUTPUTS:
        joint = Spread.of(best, correlations | (best.shape > ratio_limits[0]) | (center is None))
        if center is None:
            return joint
        return Spread(center, np.c_[joint.root, joint.mean - center])
    own = Spread.of(best, correlations)
    frame = own.square_root()
    shift = np.zeros(len(frame))
    covariance = np.eye(len(frame))
    for output in range(outputs):
        nodes, weights = _nodes(best, output, ratio_limits)
        offsets = solve_triangular(frame, np.array([node.mean - own.mean for node in nodes]).T, lower=True)
        roots = [solve_triangular(frame, node.root, lower=True) for node in nodes]
        mean = offsets @ weights
        total = sum(weight * root @ root.T for weight, root in zip(weights, roots, strict=True))
        total += ((offsets - mean[:, None]) * weights) @ (offsets - mean[:, None]).T
        shift += mean
        widening = at_least_one(total)
        covariance += widening @ widening.T - np.eye(len(frame))
    root = frame @ np.linalg.cholesky(covariance)
    mean = own.mean + frame @ shift
    if center is None:
        return Spread(mean, root)
    return Spread(center, np.c_[root, mean - center])


def at_least_one(covariance: Floats) -> Floats:
    """The symmetric root of a covariance, raised to the identity in every direction where it is smaller."""
    values, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(np.maximum(values, 1.0))) @ axes.T


def long_run_widening(scores: Floats, window: int) -> Floats:
    """`at_least_one` for the sum of some standardised scores, which may be correlated within a window of steps."""
    # The mean square of moving sums is the estimate with Bartlett's weights.
    totals = np.cumsum(np.pad(scores, ((window, window), (0, 0))), axis=0)
    sums = totals[window:] - totals[:-window]
    return at_least_one(sums.T @ sums / window)


def _nodes(best: Candidate, output: int, ratio_limits: tuple[float, float]) -> tuple[list[Spread], Floats]:
    """The fits at log ratios to either side of the best one's, and their weights."""
    correlations = np.arange(len(best.shape)) >= len(best.sizes)
    own = np.arange(len(best.shape)) == output
    standard_error = np.linalg.norm(inverse_triangle(best.jacobian(own))[-1])
    spacing = min(WIDEST_SPACING, float(standard_error))
    spreads = []
    logs = []

    def add(node: Candidate) -> None:
        spread = Spread.of(node, correlations)
        length = spacing + EQUATION_END * (node.shape[output] <= ratio_limits[0])
        length += SENSOR_END * (node.shape[output] >= ratio_limits[1])
        spreads.append(spread)
        logs.append(np.log(length) - node.cost + np.log(np.abs(spread.square_root().diagonal())).sum())

    add(best)
    for end in ratio_limits:
        node = best
        for _ in range(MOST_NODES):
            if node.shape[output] == end:
                break
            ratio = float(np.clip(end, node.shape[output] - spacing, node.shape[output] + spacing))
            node = replace(node, shape=np.where(own, ratio, node.shape))
            node = node.refined(correlations, STEPS_AT_A_NODE, smallest_gain=GAIN_AT_A_NODE)
            if node.cost == np.inf:
                break
            add(node)
            if logs[-1] < max(logs) - NEGLIGIBLE_WEIGHT:
                break
    weights = np.exp(np.array(logs) - max(logs))
    return spreads, weights / weights.sum()
