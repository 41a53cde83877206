"""The coordinates that a ball is worked out in, and a ball in them."""

from dataclasses import dataclass

import numpy as np

from tightfit._utils.arrays import EPS, Bools, Floats
from tightfit.estimation.estimate import Certificate
from tightfit.estimation.question import Question
from tightfit.solvers.enclosing import Flat, flat


def rounding_of(target: Floats, origin: Floats) -> Floats:
    """A bound on the rounding error of target @ origin."""
    return EPS * (target.shape[1] + 2) * (np.abs(target) @ np.abs(origin))


class Scaling:
    """z = (target @ x − anchor) / step, where step is the scale times a unit that makes z about one.

    `rounding_bound` is how far rounding may have moved each coordinate, in the target's own units.
    """

    def __init__(self, question: Question, anchor: Floats, spread: Floats, rounding_bound: Floats) -> None:
        self.question, self.norm, self.anchor, self.rounding_bound = question, question.norm, anchor, rounding_bound
        # A coordinate that is fixed to within rounding gets a scale at which it hardly counts.
        own = np.where(spread > rounding_bound, spread, np.where(rounding_bound > 1e-290, 1e3 * rounding_bound, 1.0))
        self.scale = own if question.scale is None else question.scale
        self.unit = float((spread / self.scale).max()) or 1.0
        self.step = self.scale * self.unit

    def inward(self, values: Floats) -> Floats:
        """Values of the target, as z."""
        with np.errstate(over="ignore"):
            return (values - self.anchor) / self.step

    def outward(self, z: Floats) -> Floats:
        """z, as values of the target."""
        return self.anchor + z * self.step

    def centers(self, near: Floats) -> Flat:
        """The flat on which the centre must lie, from its point nearest to `near`."""
        if self.question.subspace is None:
            return near, np.eye(len(near))
        origin, M = self.question.subspace
        return flat(self.inward(origin), M / self.step[:, None], near)


@dataclass(frozen=True)
class Ball:
    """A ball in some `Scaling`. `reached` marks the lower and upper faces that the set is known to touch."""

    center: Floats
    radius: float
    certificate: Certificate
    reached: Bools
