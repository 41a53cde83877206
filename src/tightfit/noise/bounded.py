"""Errors within limits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.bounded import BoundedLikelihood
from tightfit.likelihoods.uniform import RoundedLikelihood, UniformLikelihood
from tightfit.noise.base import Noise
from tightfit.noise.sizes import Bound, Size, checked_size, is_deferred, per_row, positive_size, within_bound


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Limited(Noise):
    """A model that takes either a bound, or a low and a high limit."""

    bound: Bound | None = None
    low: Size | None = None
    high: Size | None = None

    _may_be_infinite: ClassVar[bool]

    def __post_init__(self) -> None:
        kind = type(self).__name__
        forms = [{"bound"}, {"low", "high"}]
        if self._may_be_infinite:
            forms += [{"low"}, {"high"}]
        if set(self.given()) not in forms:
            raise InputError(f"{kind} takes either bound=, or low= and high=.")
        for name, value in self.given().items():
            size = checked_size(value, name, least=0 if name == "bound" else -np.inf, infinite=True, table=True)
            if not self._may_be_infinite and not is_deferred(size) and np.isinf(size).any():
                raise InputError(f"{kind} needs a finite {name}. For a missing limit use Bounded.")
            self._keep(name, size)
        if not self.tables and not any(map(is_deferred, self.given().values())):
            self._require_room()

    def _require_room(self) -> None:
        low, high = self._limits(max(map(np.size, self.given().values())))
        wrong = (low > high) | (low == np.inf) | (high == -np.inf)
        if wrong.any():
            row = wrong.argmax()
            raise InputError(f"No error lies between low={low[row]:g} and high={high[row]:g}.")

    def _limits(self, count: int) -> tuple[Floats, Floats]:
        if self.bound is not None:
            return within_bound(self.bound, "bound", count)
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        return per_row(low, "low", count), per_row(high, "high", count)


class Bounded(_Limited):
    """Errors within limits, and nothing else known. They may be biased or correlated. There is only the worst case.

    Args:
        bound: each error lies within ± this. A number, one value a row, a column's name or a `Datasheet`.
        low, high: in place of `bound`. Either may be infinite or left out.

    Example:
        >>> import tightfit as tf
        >>> box = tf.Problem([1, 1], [4.9, 5.1], noise=tf.Bounded(bound=0.5)).worst_case()
        >>> print(box.lower.round(6), box.upper.round(6))
        [4.6] [5.4]
    """

    _may_be_infinite = True

    def likelihood(self, count: int) -> Likelihood:
        return BoundedLikelihood(repr(self), count, limits=self._limits(count))


class Uniform(_Limited):
    """Errors that are independent and spread evenly between their limits: the GUM's rectangular distribution.

    The residuals are tested against this distribution before a probability is stated.

    Args:
        bound: each error lies within ± this. A number, one value a row, a column's name or a `Datasheet`.
        low, high: in place of `bound`.

    Example:
        >>> import tightfit as tf
        >>> tf.Uniform(low=0, high=0.1)
        Uniform(low=0.0, high=0.1)
    """

    _may_be_infinite = False

    def likelihood(self, count: int) -> Likelihood:
        return UniformLikelihood(repr(self), count, limits=self._limits(count))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rounded(Noise):
    """Each reading is a value that was rounded to the nearest step.

    On its own it says that there is no other error, as in a table that was computed and then printed.

    Args:
        step: a number, one value a row or a column's name. By default, each row's last digit printed in its file.

    Example:
        >>> import tightfit as tf
        >>> box = tf.Problem([1, 2], [0.3, 0.7], noise=tf.Rounded(step=0.1)).worst_case()
        >>> print(box.lower.round(6), box.upper.round(6))
        [0.325] [0.35]
    """

    step: Size | None = None

    def __post_init__(self) -> None:
        if self.step is not None:
            self._keep("step", positive_size(self.step, "step", table=True))

    @property
    def needs_digits(self) -> bool:
        return self.step is None

    @property
    def describes_reading(self) -> bool:
        return True

    def resolved(self, readings: Floats, table: Mapping[str, Any] | None = None, steps: Floats | None = None) -> Noise:
        if self.step is not None:
            return super().resolved(readings, table, steps)
        if steps is None:
            raise InputError("Rounded() takes its steps from the digits printed in a file. Here, give step=.")
        return replace(self, step=steps if np.ptp(steps) else steps[0])

    def likelihood(self, count: int) -> Likelihood:
        per_row(self.step, "step", count)  # refuses a step that is not yet numbers
        return RoundedLikelihood(repr(self), count, limits=within_bound(np.asarray(self.step) / 2, "step", count))
