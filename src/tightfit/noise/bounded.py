"""Errors within limits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.noise.base import Noise, is_deferred, per_row, size


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Limited(Noise):
    bound: Any = None
    low: Any = None
    high: Any = None

    _may_be_infinite: ClassVar[bool]

    def __post_init__(self) -> None:
        kind, infinite = type(self).__name__, self._may_be_infinite
        sides = [name for name in ("low", "high") if getattr(self, name) is not None]
        if bool(sides) == (self.bound is not None) or (len(sides) == 1 and not infinite):
            raise InputError(f"{kind} takes either bound=, or low= and high=.")
        for name in sides or ["bound"]:
            value = size(getattr(self, name), name, least=-np.inf if sides else 0, infinite=True)
            if not infinite and not is_deferred(value) and np.isinf(value).any():
                raise InputError(f"{kind} needs a finite {name}. For a missing limit use Bounded.")
            self._keep(name, value)
        if any(map(is_deferred, self._given().values())):
            return
        low, high = self.limits(max(np.size(value) for value in (self.bound, self.low, self.high)))
        wrong = (low > high) | (low == np.inf) | (high == -np.inf)
        if wrong.any():
            k = wrong.argmax()
            raise InputError(f"No error lies between low={low[k]:g} and high={high[k]:g}.")

    def limits(self, count: int) -> tuple[Floats, Floats]:
        if self.bound is not None:
            return per_row(-self.bound, "bound", count), per_row(self.bound, "bound", count)
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return per_row(low, "low", count), per_row(high, "high", count)


class Bounded(_Limited):
    """Errors within ±`bound`, or from `low` to `high`, and nothing else known: the worst case only.

    A limit may be infinite or left out.
    """

    _may_be_infinite = True


class Uniform(_Limited):
    """Errors that are independent and uniform within ±`bound`, or from `low` to `high`.

    The residuals are tested against this law before a probability is stated.
    """

    _may_be_infinite = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rounded(Noise):
    """Each reading is the true value rounded to the nearest `step`, with no other error.

    Without a step, each row's is the last digit printed in its file.
    """

    step: Any = None

    def __post_init__(self) -> None:
        if self.step is not None:
            self._keep("step", size(self.step, "step", least=0, exclusive=True))

    @property
    def needs_digits(self) -> bool:
        return self.step is None

    def resolved(self, readings: Floats, table: Mapping[str, Any] | None = None, steps: Floats | None = None) -> Self:
        if self.step is None and steps is None:
            raise InputError("Rounded() takes its steps from the digits printed in a file. Here, give step=.")
        if self.step is None and steps is not None:
            return replace(self, step=steps if np.ptp(steps) else steps[0])
        return super().resolved(readings, table, steps)

    def limits(self, count: int) -> tuple[Floats, Floats]:
        return per_row(-self.step / 2, "step", count), per_row(self.step / 2, "step", count)
