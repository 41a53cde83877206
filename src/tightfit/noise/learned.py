"""The default: errors whose size and shape are learned from the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from tightfit._utils.arrays import TINY, Floats
from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.learned.grid import hides_step
from tightfit.likelihoods.learned.likelihood import LearnedLikelihood
from tightfit.noise.base import Noise
from tightfit.noise.shared import datasheet_terms
from tightfit.noise.sizes import Bound, Size, checked_size, positive_size, proportions, within_bound

#: Readings that take no more values than this are steady, or flicker, or are those of a zero and a span.
STEADY_VALUES = 2


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Learned(Noise):
    """Errors with zero mean, of which all the rest is learned from the data. The default.

    The limits are an average over the errors' size and shape, a grid that the readings are rounded to, a drift, an
    error for each repeated set-point, and sizes that grow with the reading.

    Args:
        bound: a limit on each error, which adds guaranteed limits. If it differs from row to row, the errors are
            taken to grow with it. Of a `Datasheet`, the gain and the offset are also taken to be shared by the rows.
        times: in place of `bound`, what the errors' unknown size is multiplied by in each row, as for `Gaussian`.
        symmetric: the errors are known to be symmetric about zero. Their shape then narrows the limits of the level,
            such as an intercept, and not only those of the slopes.
        independent: there is known to be no drift, and no error that the repeats of a set-point share.

    Example:
        >>> import tightfit as tf
        >>> tf.Learned(bound=0.5, independent=True)
        Learned(bound=0.5, independent=True)
    """

    bound: Bound | None = None
    times: Size | None = None
    symmetric: bool = False
    independent: bool = False
    #: The instrument's step, if the values that are fitted hide it. It is filled in from the data.
    hidden_step: float | None = None

    _scales = ("times",)

    def __post_init__(self) -> None:
        if self.times is not None:
            if self.bound is not None:
                raise InputError('Learned takes bound= or times=, not both. A bound may grow too, as "0.1 * x" does.')
            self._keep("times", checked_size(self.times, "times"))
        if self.bound is not None:
            self._keep("bound", positive_size(self.bound, "bound"))
        for name in ("symmetric", "independent"):
            value = getattr(self, name)
            if not isinstance(value, bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {value!r}.")
            self._keep(name, bool(value))

    @property
    def uses_digits(self) -> bool:
        return True

    def resolved(self, readings: Floats, table: Mapping[str, Any] | None = None, steps: Floats | None = None) -> Noise:
        """A datasheet's limits are mostly systematic, and no scatter shows those, so they become shared errors."""
        own = super().resolved(readings, table, steps)
        if steps is not None and len(steps) and (step := _hidden_step(readings, table, float(steps.min()))):
            own = replace(cast(Learned, own), hidden_step=step)
        systematic = [term for sheet in self.datasheets for term in datasheet_terms(sheet, readings, steps)]
        return sum(systematic, own)

    def joined(self, parts: Sequence[Noise], counts: Sequence[int]) -> Self:
        # Further rows may show other digits, so the values themselves must then show the step.
        plain = [replace(part, hidden_step=None) if isinstance(part, Learned) else part for part in parts]
        return super(Learned, replace(self, hidden_step=None)).joined(plain, counts)

    def likelihood(self, count: int) -> Likelihood:
        limits = None if self.bound is None else within_bound(self.bound, "bound", count)
        return LearnedLikelihood(
            repr(self),
            count,
            limits,
            size=None if self.times is None else proportions(self.times, count),
            symmetric=self.symmetric,
            independent=self.independent,
            hidden_step=self.hidden_step,
        )


def _hidden_step(readings: Floats, table: Mapping[str, Any] | None, step: float) -> float | None:
    """The instrument's step, if the readings do not show it. `step` is that of their column in the table."""
    if step <= TINY:  # the cells have all the digits of a double
        return None
    is_hidden = hides_step(readings, step)
    is_steady = len(np.unique(np.round(readings / step))) <= STEADY_VALUES
    columns = [] if table is None else [np.asarray(table[name]) for name in table]
    # The readings are a column, perhaps less a constant, or else a deviation whose instrument has shown its own step.
    if any(one.dtype.kind in "fiu" and np.ptp(one - readings) < step / 2 for one in columns):
        # A last digit that is always 0 may count in fives, and the digits of steady readings show nothing.
        return 5 * step if is_hidden and not is_steady else None
    return step if is_hidden or is_steady else None
