"""Errors that rows have in common, such as those of a reference."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from tightfit._utils.arrays import LARGEST_EXACT_INTEGER, Floats, Ints
from tightfit._utils.labels import printable
from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.noise.base import Noise, checked_noise
from tightfit.noise.bounded import Uniform
from tightfit.noise.datasheet import Datasheet
from tightfit.noise.sizes import Size, checked_size, per_row


@dataclass(frozen=True, eq=False, repr=False)
class Shared(Noise):
    """A systematic error: one draw for all the rows, or one for each group. Add it to the error of each reading.

    More readings do not average it away.

    Args:
        noise: the distribution of the draw, or its limits. `Gaussian()` has a size that is learned from the groups.
        by: the name of a column, or one label a row. Rows with the same label share a draw.
        times: the name of a column, or one number a row, that the draw is multiplied by. That makes it a gain.
        name: what summaries and budgets call this error. In a sum, a name that has been used gets a number.

    Example:
        >>> import tightfit as tf
        >>> noise = tf.Bounded(bound=0.1) + tf.Shared(tf.Bounded(bound=1), name="reference offset")
        >>> fit = tf.fit("y ~ x", {"x": [0, 1, 2], "y": [0, 2, 4]}, noise=noise)
        >>> fit.table()["worst_upper"].round(6).tolist()
        [1.1, 2.1]
    """

    noise: Noise
    by: ArrayLike | str | None = None
    times: Size | None = None
    name: str | None = None

    #: Whether the limits of the other errors already allow for this one.
    within_limits: ClassVar[bool] = False

    def __post_init__(self) -> None:
        inner = checked_noise(self.noise, "What is shared")
        if len(inner.parts) > 1 or isinstance(inner, Shared):
            raise InputError("Shared takes one error. For a sum, share each part: Shared(a) + Shared(b).")
        if self.name is not None and not (isinstance(self.name, str) and self.name.strip()):
            raise InputError(f"name must be some text, not {self.name!r}.")
        if self.times is not None:
            self._keep("times", checked_size(self.times, "times"))
        if self.by is not None and not isinstance(self.by, str):
            self._keep("by", _checked_labels(self.by))

    @property
    def source_name(self) -> str:
        return repr(self) if self.name is None else printable(self.name)

    @property
    def columns(self) -> list[str]:
        own = [self.times] if isinstance(self.times, str) else []
        return [*self.noise.columns, *own]

    @property
    def label_columns(self) -> list[str]:
        return [self.by] if isinstance(self.by, str) else []

    @property
    def datasheets(self) -> list[Datasheet]:
        return self.noise.datasheets

    @property
    def needs_digits(self) -> bool:
        return self.noise.needs_digits

    @property
    def describes_reading(self) -> bool:
        return self.noise.describes_reading

    @property
    def by_row(self) -> bool:
        return self.noise.by_row or super().by_row

    @property
    def stated_rows(self) -> int:
        return max(self.noise.stated_rows, super().stated_rows)

    def resolved(self, readings: Floats, table: Mapping[str, Any] | None = None, steps: Floats | None = None) -> Self:
        changes: dict[str, Any] = {"noise": self.noise.resolved(readings, table, steps)}
        for argument in ("by", "times"):
            column = getattr(self, argument)
            if isinstance(column, str):
                changes[argument] = self._column(column, table)
        return self._with(changes)

    def of_rows(self, rows: Ints | slice, count: int) -> Self:
        changes: dict[str, Any] = {"noise": self.noise.of_rows(rows, count)}
        for argument in ("by", "times"):
            if isinstance(values := getattr(self, argument), np.ndarray):
                changes[argument] = per_row(values, argument, count)[rows]
        return self._with(changes)

    def joined(self, runs: Sequence[Noise], counts: Sequence[int]) -> Self:
        alike = [run for run in runs if isinstance(run, Shared) and (run.by is None) == (self.by is None)]
        if len(alike) < len(runs):
            raise InputError(f"The noise of the new rows must be stated in the same way as {self}.")
        changes: dict[str, Any] = {"noise": self.noise.joined([run.noise for run in alike], counts)}
        sized = list(zip(alike, counts, strict=True))
        if self.by is not None:
            changes["by"] = np.concatenate([per_row(run.by, "by", count) for run, count in sized])
        if any(run.times is not None for run in alike):
            changes["times"] = np.concatenate([run.multipliers(count) for run, count in sized])
        return self._with(changes)

    def ungrouped(self) -> Self:
        return self if self.by is None else self._with({"by": None})

    def named_apart(self, taken: Collection[str]) -> Self:
        name = self.source_name
        number = 1
        while name in taken:
            number += 1
            name = f"{self.source_name} ({number})"
        return self if number == 1 else self._with({"name": name})

    def _with(self, changes: Mapping[str, Any]) -> Self:
        """Once columns have become numbers, only the name says which error this is, so it is fixed first."""
        return super()._with({"name": self.name or repr(self), **changes})

    def multipliers(self, count: int) -> Floats:
        """What the draw is multiplied by in each of `count` rows."""
        return per_row(1.0 if self.times is None else self.times, "times", count)

    def likelihood(self, count: int) -> Likelihood:
        labels = None if self.by is None else per_row(self.by, "by", count)
        each = self.noise.likelihood(count)
        return SharedLikelihood(
            self.source_name, each, self.multipliers(count), labels, within_limits=self.within_limits
        )

    def __repr__(self) -> str:
        if self.name is not None and self.name.startswith("Shared("):
            return printable(self.name)
        arguments = super().__repr__().removeprefix(f"{type(self).__name__}(noise=")
        return f"Shared({arguments}"


class DatasheetTerm(Shared):
    """An instrument's gain or offset error. The datasheet's limit on each reading already includes it."""

    within_limits = True

    def __repr__(self) -> str:
        return f"Shared({self.name})"


def datasheet_terms(sheet: Datasheet, readings: Floats, steps: Floats | None) -> list[Noise]:
    """The systematic errors that a datasheet allows for these readings, each uniform within its limit."""
    terms: list[Noise] = []
    if sheet.share_of_reading:
        terms.append(DatasheetTerm(Uniform(bound=sheet.share_of_reading), times=readings, name="datasheet gain"))
    offsets = sheet.bound(np.zeros(len(readings)), steps)
    if offsets.any():
        bound = offsets if np.ptp(offsets) else offsets[0]
        terms.append(DatasheetTerm(Uniform(bound=bound), name="datasheet offset"))
    return terms


def _checked_labels(values: Any) -> np.ndarray:
    """Labels as text, which is how they are compared and saved."""
    from pandas import isna

    labels = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    if labels.ndim != 1 or not len(labels):
        raise InputError(f"by must be the name of a column or one label for each row, not of shape {labels.shape}.")
    if labels.dtype == object and any(isinstance(label, list | tuple | np.ndarray) for label in labels):
        raise InputError("by holds lists, but needs one label for each row.")
    missing = np.flatnonzero(isna(labels))
    if len(missing):
        raise InputError(f"by[{missing[0]}] is missing. Give every row the label of its group.")
    if labels.dtype.kind == "f" and (labels == labels.round()).all() and np.abs(labels).max() < LARGEST_EXACT_INTEGER:
        labels = labels.astype(np.int64)  # so that 1.0 is the group 1
    texts = labels.astype(str)
    texts.flags.writeable = False
    return texts
