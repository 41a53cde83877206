"""What is known of the parameters when the colour of the noise is not.

Two things about it move their limits too much for its likeliest value to serve. So the fits for all its values are
averaged, each weighted by its marginal likelihood.

One is the share that enters at the sensor, where a little of the other kind of noise already moves the parameters and
does not yet show. The other is how much there is at low frequencies. The fit absorbs the few slow swings that a record
holds, so the likeliest moving average often has a root at exactly 1 (Sargan and Bhargava, 1983). That would mean no
noise at all there, and a steady gain that is known many times too well.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import Bools, Floats
from tightfit.identification.diagnosis.colour import AnyAverage
from tightfit.identification.diagnosis.prediction_error import UNLIMITED, Candidate
from tightfit.solvers.frames import inverse_triangle, triangle_of

#: The values that are averaged lie at most one standard error apart, and log ratios at most this far.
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
#: A root of a moving average that is within this over the number of steps of 1 cannot be told from 1.
UNRESOLVED_ROOT = 5.0
#: A steady gain that is known to this share adds its square to a variance, which is not worth the fits.
WELL_KNOWN = 0.1
#: With more outputs than this, their colours are taken as further parameters of one normal approximation instead.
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

    def about(self, center: Floats) -> "Spread":
        """With the second moments about another point."""
        return Spread(center, np.c_[self.root, self.mean - center])

    def allowing_for(self, rival: "Spread", weight: float) -> "Spread":
        """Widened to the second moments about this mean, if the rival has that share of the probability.

        A rival narrows nothing, since its own spread may be a normal approximation that is too tight.
        """
        mixed = np.c_[(1 - weight) ** 0.5 * self.root, weight**0.5 * rival.about(self.mean).root]
        frame = self.square_root()
        relative = solve_triangular(frame, mixed, lower=True)
        return Spread(self.mean, frame @ at_least_one(relative @ relative.T))


class ShapeRange(NamedTuple):
    """The values of one entry of the shape. The prior is flat, and each end has the weight of a further length."""

    place: int
    spacing: float
    ends: tuple[float, float]
    end_lengths: tuple[float, float]


def over_ratios(best: Candidate, limits: tuple[float, float], *, is_white: bool) -> Spread:
    """Averaged over each output's log ratio of the sensor's noise to the equation's."""
    outputs = len(best.sizes)
    places = np.arange(len(best.shape))
    if outputs > MOST_AVERAGED_OUTPUTS:
        return Spread.of(best, (places >= outputs) | (best.shape > limits[0]) | (not is_white))
    errors = [np.linalg.norm(inverse_triangle(best.jacobian(places == output))[-1]) for output in range(outputs)]
    ranges = [
        ShapeRange(output, min(WIDEST_SPACING, float(error)), limits, (EQUATION_END, SENSOR_END))
        for output, error in enumerate(errors)
    ]
    return _averaged(best, ranges, UNLIMITED)


def over_steady_gains(best: Candidate, average: AnyAverage, shape_limits: tuple[Floats, Floats]) -> Spread:
    """Averaged over the steady gain C(1) of each output's moving `average`."""
    unknown = np.ones(len(best.shape), bool)
    if average.outputs > MOST_AVERAGED_OUTPUTS:
        return Spread.of(best, unknown)
    errors = np.linalg.norm(inverse_triangle(best.jacobian(unknown))[-len(unknown) :], axis=1)
    ranges = []
    for places in average.places.T:
        place = int(places[-1])
        gain = 1 + best.shape[place]
        if errors[place] > WELL_KNOWN * abs(gain):
            # At a root of 1 the likelihood is flat, so the standard error is no guide to the spacing.
            slope = np.sum(best.shape[place] - np.r_[0.0, best.shape[places[:-1]]])
            widest = abs(gain) / 2 + abs(slope) * UNRESOLVED_ROOT / len(best.innovations)
            # Past a gain of zero lie the same colours again, with the root mirrored in the unit circle.
            ends = (-1.0, np.inf) if gain >= 0 else (-np.inf, -1.0)
            ranges.append(ShapeRange(place, min(widest, errors[place]), ends, (0.0, 0.0)))
    return _averaged(best, ranges, shape_limits)


def _averaged(best: Candidate, ranges: Sequence[ShapeRange], shape_limits: tuple[Floats, Floats]) -> Spread:
    """The mean and the covariance over each range in turn, with the rest of the shape fitted at each value."""
    others = ~np.isin(np.arange(len(best.shape)), [one.place for one in ranges])
    own = Spread.of(best, others)
    frame = own.square_root()
    shift = np.zeros(len(frame))
    covariance = np.eye(len(frame))
    for one in ranges:
        nodes, weights = _nodes(best, one, others, shape_limits)
        offsets = solve_triangular(frame, np.array([node.mean - own.mean for node in nodes]).T, lower=True)
        roots = [solve_triangular(frame, node.root, lower=True) for node in nodes]
        mean = offsets @ weights
        total = sum(weight * root @ root.T for weight, root in zip(weights, roots, strict=True))
        total += ((offsets - mean[:, None]) * weights) @ (offsets - mean[:, None]).T
        shift += mean
        widening = at_least_one(total)
        covariance += widening @ widening.T - np.eye(len(frame))
    return Spread(own.mean + frame @ shift, frame @ np.linalg.cholesky(covariance))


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


def _nodes(
    best: Candidate, along: ShapeRange, others: Bools, shape_limits: tuple[Floats, Floats]
) -> tuple[list[Spread], Floats]:
    """The fits at values to either side of the best one's, and their weights."""
    place, spacing, ends, end_lengths = along
    own = np.arange(len(best.shape)) == place
    spreads = []
    logs = []

    def add(node: Candidate) -> None:
        spread = Spread.of(node, others)
        value = node.shape[place]
        length = spacing + end_lengths[0] * (value <= ends[0]) + end_lengths[1] * (value >= ends[1])
        spreads.append(spread)
        logs.append(np.log(length) - node.cost + np.log(np.abs(spread.square_root().diagonal())).sum())

    add(best)
    for end in ends:
        node = best
        for _ in range(MOST_NODES):
            if node.shape[place] == end:
                break
            value = float(np.clip(end, node.shape[place] - spacing, node.shape[place] + spacing))
            node = replace(node, shape=np.where(own, value, node.shape))
            node = node.refined(others, STEPS_AT_A_NODE, shape_limits, GAIN_AT_A_NODE)
            if node.cost == np.inf:
                break
            add(node)
            if logs[-1] < max(logs) - NEGLIGIBLE_WEIGHT:
                break
    weights = np.exp(np.array(logs) - max(logs))
    return spreads, weights / weights.sum()
