"""Errors that rows have in common, such as those of a reference."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tightfit._utils.arrays import FEW_ROUNDINGS, LARGEST_EXACT_INTEGER, Floats, Ints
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

    More readings do not average it away, and the residuals do not reduce it.

    Args:
        noise: the distribution of the draw, or its limits. `Gaussian()` has a size that is learned from the groups.
            A `Datasheet` is a limit on each row, and for probabilities a gain on the reading plus an offset.
        by: the name of a column, or one label a row. Rows with the same label share a draw.
        times: a column, an expression or one number a row, that the draw is multiplied by. That makes it a gain.
        name: what summaries and budgets call this error. In a sum, a name that has been used gets a number.
            "reference", "reference offset" and "reference gain" mark the errors of a calibration's reference, which
            the readings of the instrument in use do not have.
        id: such as a certificate's number. Every fit and quantity that gives this id has the very same error.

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
    id: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        inner = checked_noise(self.noise, "What is shared")
        if len(inner.parts) > 1 or isinstance(inner, Shared):
            raise InputError("Shared takes one error. For a sum, share each part: Shared(a) + Shared(b).")
        if "times" in inner.given():
            raise InputError("Give times= to Shared itself, as in Shared(Gaussian(), times=...).")
        for argument, text in (("name", self.name), ("id", self.id)):
            if text is not None and not (isinstance(text, str) and text.strip()):
                raise InputError(f"{argument} must be some text, not {text!r}.")
        if self.id is not None and not inner.is_stated:
            raise InputError(f"An error with an id needs a stated size, as in Gaussian(sd=...), and not {inner}.")
        if self.times is not None:
            self._keep("times", checked_size(self.times, "times"))
        if self.by is not None and not isinstance(self.by, str):
            self._keep("by", _checked_labels(self.by))

    @property
    def source_name(self) -> str:
        return repr(self) if self.name is None else printable(self.name)

    @property
    def drawn(self) -> Noise:
        return self.noise

    @property
    def size_texts(self) -> list[str]:
        own = [self.times] if isinstance(self.times, str) else []
        return [*self.noise.size_texts, *own]

    @property
    def label_columns(self) -> list[str]:
        return [self.by] if isinstance(self.by, str) else []

    @property
    def datasheets(self) -> list[Datasheet]:
        return self.noise.datasheets

    @property
    def is_stated(self) -> bool:
        return self.noise.is_stated

    @property
    def is_shared(self) -> bool:
        return True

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

    def resolved(self, readings: Floats, table: Mapping[str, Any] | None = None, steps: Floats | None = None) -> Noise:
        whole = self.looked_up(readings, table, steps)
        terms = [term for sheet in self.datasheets for term in datasheet_terms(sheet, readings, steps, whole)]
        return sum(terms[1:], terms[0]) if terms else whole

    def looked_up(self, readings: Floats, table: Mapping[str, Any] | None, steps: Floats | None) -> Self:
        """`resolved`, with a datasheet's limit kept in one piece. That suits a reading that is taken on its own."""
        changes: dict[str, Any] = {"noise": self.noise.resolved(readings, table, steps)}
        if isinstance(self.by, str):
            changes["by"] = self._column(self.by, table)
        if isinstance(self.times, str):
            changes["times"] = self._size(self.times, table, "times")
        return self._with_sizes(changes)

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

    def with_gain_on(self, columns: Iterable[tuple[Floats, Floats]]) -> Self:
        for old, new in columns:
            if isinstance(self.times, np.ndarray) and np.array_equal(self.times, old):
                return self._with({"times": new})
        return self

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

    def likelihood(self, count: int, **limits: bool) -> Likelihood:
        labels = None if self.by is None else per_row(self.by, "by", count)
        each = self.noise.likelihood(count)
        return SharedLikelihood(self.source_name, each, self.multipliers(count), labels, has_id=bool(self.id), **limits)

    def __repr__(self) -> str:
        if self.name is not None and self.name.startswith("Shared("):
            return printable(self.name)
        arguments = super().__repr__().removeprefix(f"{type(self).__name__}(noise=")
        return f"Shared({arguments}"


@dataclass(frozen=True, eq=False, repr=False)
class DatasheetTerm(Shared):
    """An instrument's gain or offset error. A datasheet gives no shape, so it limits each row alone.

    Attributes:
        part_of: the name of the shared error that it comes from. Without one it comes from `Learned(bound=...)`,
            whose limit on each reading includes it.
    """

    part_of: str | None = None

    @property
    def budget_name(self) -> str:
        return self.part_of or self.source_name

    def likelihood(self, count: int, **limits: bool) -> Likelihood:
        return super().likelihood(count, each_row=True, within_limits=self.part_of is None)

    def __repr__(self) -> str:
        name = printable(self.source_name)
        return name if name.startswith("Shared(") else f"Shared({name})"


def datasheet_terms(
    sheet: Datasheet, readings: Floats, steps: Floats | None, whole: Shared | None = None
) -> list[Noise]:
    """The systematic errors that a datasheet allows for these readings: a gain on each, and an offset.

    They are uniform within their limits, or else of the kind and with the groups of the `whole` that they replace.
    """
    kind: Any = Uniform if whole is None else type(whole.noise)
    name = "datasheet" if whole is None else whole.source_name
    part_of = None if whole is None else name
    by = None if whole is None else whole.by
    times = None if whole is None else whole.times
    gain_id, offset_id = (f"{whole.id} {term}" if whole and whole.id else None for term in ("gain", "offset"))

    terms: list[Noise] = []
    if sheet.share_of_reading:
        gain = kind(bound=sheet.share_of_reading * (1 + FEW_ROUNDINGS))
        multipliers = readings if whole is None else readings * whole.multipliers(len(readings))
        terms.append(DatasheetTerm(gain, by, multipliers, f"{name} gain", part_of, id=gain_id))
    offsets = sheet.bound(np.zeros(len(readings)), steps)
    if offsets.any():
        offset = kind(bound=offsets if np.ptp(offsets) else offsets[0])
        terms.append(DatasheetTerm(offset, by, times, f"{name} offset", part_of, id=offset_id))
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
