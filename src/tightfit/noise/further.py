"""The errors of readings that were not fitted."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeGuard

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import SMALLEST_SCALE, Floats
from tightfit.errors import InputError
from tightfit.noise.base import Noise, Sum, checked_noise
from tightfit.noise.bounded import Bounded
from tightfit.noise.learned import Learned
from tightfit.noise.shared import Shared

#: The names that say whose error a `Shared` one is. A longer one, such as "reference junction", may be the sensor's.
_OF_REFERENCE = re.compile(r"reference( offset| gain)?( \(\d+\))?")


@dataclass(frozen=True)
class NewReadings:
    """What a user says of further readings: the arguments `noise`, `mean_of` and `shared` of `Fit.new_reading`."""

    noise: Noise | None = None
    mean_of: int = 1
    shared: bool | str | Sequence[str] = False

    def __post_init__(self) -> None:
        if self.noise is not None:
            checked_noise(self.noise)
        checks.whole(self.mean_of, "mean_of", 1)
        names = self.shared if isinstance(self.shared, list | tuple) else []
        if not isinstance(self.shared, bool | str | list | tuple) or not all(isinstance(name, str) for name in names):
            raise InputError(f"shared must be True, False or the names of shared errors, not {self.shared!r}.")

    @property
    def is_plain(self) -> bool:
        """Whether each is one reading that shares no error with the fit."""
        return self.mean_of == 1 and not self.shared

    def same_draws(self, fitted: Noise) -> tuple[str, ...]:
        """The names of the errors that the readings share with a fit that has this noise."""
        known = tuple(dict.fromkeys(part.budget_name for part in fitted.parts if isinstance(part, Shared)))
        if self.shared and not known:
            raise InputError(f"The fit has no shared errors for new readings to share: its noise is {fitted}.")
        if isinstance(self.shared, bool):
            return known if self.shared else ()
        names = (self.shared,) if isinstance(self.shared, str) else tuple(self.shared)
        unknown = [name for name in names if name not in known]
        if unknown:
            raise InputError(f"shared names {checks.listed(unknown)}; the fit's are {checks.listed(known)}.")
        return names


@dataclass(frozen=True, eq=False, repr=False)
class Further(Sum):
    """A noise model as it applies to further readings, each of which is considered on its own.

    Attributes:
        mean_of: each reading is the mean of so many.
        same_draws: the shared errors that have the values which they had in the fit. Any others are drawn anew.
        response: a column that is not to be looked up, as it holds the readings themselves.
        sought: a column that cannot be looked up yet, as it is the input of an inverse reading.
    """

    mean_of: int = 1
    same_draws: tuple[str, ...] = ()
    response: str | None = None
    sought: str | None = None

    @classmethod
    def of(cls, asked: NewReadings, stated: Noise, fitted: Noise, response: str, sought: str | None = None) -> Self:
        """For a fit whose noise the user `stated` so, and which became `fitted` when it met the data."""
        same_draws = asked.same_draws(fitted)
        parts = list((stated if asked.noise is None else asked.noise).parts)
        _require_like_proportions(parts, stated)
        if not any(map(_is_learned_within_bound, fitted.parts)):
            # The fit cannot tell how another instrument's errors lie within its limit, so that counts in full.
            parts = [Bounded(bound=part.bound) if _is_learned_within_bound(part) else part for part in parts]
        given = {part.budget_name for part in parts}
        parts += [part for part in stated.parts if part.budget_name in set(same_draws) - given]
        # Groups matter only where a draw is to be the fit's own.
        parts = [part if part.budget_name in same_draws else part.ungrouped() for part in parts]
        further = cls(tuple(parts), asked.mean_of, same_draws, response, sought)
        return further if sought is None else further.in_use(asked)

    def in_use(self, asked: NewReadings) -> Self:
        """For readings that are taken without the reference. Its error is in the curve, and is not theirs as well.

        It stays only if the user `asked` for it by name.
        """
        named = set() if asked.noise is None else {part.budget_name for part in asked.noise.parts}
        if not isinstance(asked.shared, bool):
            named |= set(self.same_draws)
        absent = {part.budget_name for part in self.parts if _OF_REFERENCE.fullmatch(part.budget_name)} - named
        parts = tuple(part for part in self.parts if part.budget_name not in absent)
        return replace(self, terms=parts, same_draws=tuple(name for name in self.same_draws if name not in absent))

    @property
    def columns(self) -> list[str]:
        return [name for name in super().columns if name not in (self.response, self.sought)]

    @property
    def depends_on_reading(self) -> bool:
        """Whether some size grows with the reading."""
        return self.is_relative or self.response in super().columns

    @property
    def varies(self) -> bool:
        """Whether some size depends on the reading, or on the input that is sought."""
        return self.depends_on_reading or self.sought in super().columns or self.grows_with(self.response)

    def resolved(self, readings: Floats, table: Mapping[str, Any] | None = None, steps: Floats | None = None) -> Self:
        columns: dict[Any, Any] = {self.response: readings}
        for name in (*self.columns, *self.label_columns):
            columns[name] = self._column(name, table)
        return replace(self, terms=tuple(self._looked_up(part, readings, columns, steps) for part in self.parts))

    def _looked_up(self, part: Noise, readings: Floats, columns: Mapping[str, Any], steps: Floats | None) -> Noise:
        if self.sought in part.columns or part.grows_with(self.response):
            return part
        if isinstance(part, Shared) and part.budget_name not in self.same_draws:
            return part.looked_up(readings, columns, steps)
        return part.resolved(readings, columns, steps)

    def at_inputs(self, inputs: Floats, readings: Floats, values: Floats | None = None) -> Self:
        """With these trials of the sought input. The curve has these `values` there, or else about the readings."""
        if self.sought not in super().columns and not self.grows_with(self.response):
            return self
        known = {str(self.sought): inputs, str(self.response): readings if values is None else values}
        parts = tuple(_at_trials(part, known) for part in self.parts)
        return replace(self, terms=parts, sought=None).resolved(readings, known)


def _at_trials(part: Noise, known: Mapping[str, Floats]) -> Noise:
    """A search may try inputs at which a scale is undefined or 0. No reading with an error comes from there."""
    scales = {name: scale for column in known for name, scale in part.scales_at(column, known[column], known).items()}
    sizes = {
        name: np.fmax(np.abs(np.where(np.isinf(scale), np.nan, scale)), SMALLEST_SCALE)
        for name, scale in scales.items()
    }
    return replace(part, **sizes) if sizes else part  # type: ignore[type-var]


def _require_like_proportions(parts: Sequence[Noise], stated: Noise) -> None:
    """A size that the fit learned with `times` is in another unit than one that it learned without."""
    is_weighted = any("times" in part.given() and not part.is_shared for part in stated.parts)
    for part in parts:
        is_unsized = not part.is_shared and (isinstance(part, Learned) or set(part.given()) <= {"mean", "times"})
        if is_unsized and not part.needs_digits and ("times" in part.given()) != is_weighted:
            raise InputError(
                f"{part} takes its size from the fit, whose noise is {stated}. Give times= to both or to neither, or "
                "state the size."
            )


def _is_learned_within_bound(part: Noise) -> TypeGuard[Learned]:
    return isinstance(part, Learned) and part.bound is not None
