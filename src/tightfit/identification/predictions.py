"""Values that are linear in the parameters, but for errors of their own, such as those of measured past outputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tightfit._utils.arrays import Floats, Ints, down, up
from tightfit.estimation.bands.quantities import Evaluator, Limits, Linear, Quantities
from tightfit.identification.responses import SUM_ALLOWANCE
from tightfit.sampling.draws import Sampler


class Addend(NamedTuple):
    """A random term: for each row, its weight times the standardised error that `draws` gives for its step."""

    draws: Callable[[Ints, int], Floats]
    steps: Ints
    weights: Floats


@dataclass(eq=False)
class Predictions(Quantities):
    """linear + shift + the addends. No guarantee rests on the addends: `radius` bounds their sum.

    Attributes:
        limits: guaranteed limits that were found in another way, and stand in place of the `radius`.
    """

    linear: Linear
    shift: Floats
    radius: Floats
    addends: tuple[Addend, ...] = ()
    limits: Limits | None = None

    def __post_init__(self) -> None:
        self.posterior = self.linear.posterior

    def at(self, params: Floats) -> Floats:
        return self.linear.at(params) + self.shift

    def guaranteed(self) -> Limits:
        if self.limits is not None:
            return self.limits
        lower, upper = self.linear.guaranteed()
        reach = self.radius * SUM_ALLOWANCE
        return down(down(lower + self.shift) - reach), up(up(upper + self.shift) + reach)

    def evaluator(self, sampler: Sampler) -> Evaluator:
        linear = self.linear.evaluator(sampler)
        size = linear.size + sum(np.abs(addend.weights) for addend in self.addends)

        def offsets(points: Floats, part: slice) -> Floats:
            values = linear.offsets(points, part) * (linear.size / size)[part, None].astype(np.float32)
            for draws, steps, weights in self.addends:
                if weights[part].any():
                    values += draws(steps[part], len(points)) * (weights / size)[part, None].astype(np.float32)
            return values

        return Evaluator(linear.level + self.shift, size, linear.rounding_bound, offsets)

    def part(self, rows: slice | Ints) -> "Predictions":
        """Some of the rows."""
        linear = Linear(self.posterior, self.linear.target[rows])
        addends = tuple(Addend(draws, steps[rows], weights[rows]) for draws, steps, weights in self.addends)
        return Predictions(linear, self.shift[rows], self.radius[rows], addends)

    def plus(self, shift: Floats, radius: Floats, addends: list[Addend]) -> "Predictions":
        """With a further error."""
        return replace(self, shift=self.shift + shift, radius=self.radius + radius, addends=(*self.addends, *addends))
