"""The coordinates that a ball is worked out in, and a ball in them."""

from dataclasses import dataclass

import numpy as np

from tightfit._utils.arrays import EPS, Bools, Floats
from tightfit.estimation.estimate import Certificate
from tightfit.estimation.question import Question
from tightfit.solvers.enclosing import Flat, flat

#: A coordinate that is fixed to within rounding gets a scale of so many rounding errors, at which it hardly counts.
FIXED_SCALE = 1e3
#: A rounding-error bound under this is too near underflow to divide by.
NEGLIGIBLE = 1e-290


def rounding_of(target: Floats, origin: Floats) -> Floats:
    """A bound on the rounding error of target @ origin (Higham, 2002, section 3.1)."""
    return EPS * (target.shape[1] + 2) * (np.abs(target) @ np.abs(origin))


class Scaling:
    """The coordinates z = (target @ x − anchor) / step, in which the posterior has a size of about one.

    Attributes:
        anchor: a value of the target near the middle of the posterior.
        scale: the question's scale, or else each coordinate's own spread.
        unit: a radius of 1 in z, as a radius in units of `scale`.
        step: scale times unit.
        rounding_bound: how far rounding may have moved each coordinate, in the target's own units.
    """

    def __init__(self, question: Question, anchor: Floats, spread: Floats, rounding_bound: Floats) -> None:
        self.question = question
        self.norm = question.norm
        self.anchor = anchor
        self.rounding_bound = rounding_bound
        self.scale = _own_scale(spread, rounding_bound) if question.scale is None else question.scale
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


def _own_scale(spread: Floats, rounding_bound: Floats) -> Floats:
    fixed_scale = np.where(rounding_bound > NEGLIGIBLE, FIXED_SCALE * rounding_bound, 1.0)
    return np.where(spread > rounding_bound, spread, fixed_scale)


@dataclass(frozen=True)
class Ball:
    """A certified ball in some `Scaling`.

    Attributes:
        touched: the lower (row 0) and upper (row 1) faces of its box that the set is known to touch, if any are known.
    """

    center: Floats
    radius: float
    certificate: Certificate
    touched: Bools | None = None

    @property
    def reached(self) -> Bools:
        """`touched`, with False wherever nothing is known."""
        return np.zeros((2, len(self.center)), bool) if self.touched is None else self.touched
