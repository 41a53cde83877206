"""What every noise model can say about itself, and the sum of several."""

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.likelihoods.addition import added
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.sums import summed_limits
from tightfit.noise.datasheet import Datasheet
from tightfit.noise.sizes import columns_in, computed, expression_in, is_deferred, per_row, table_refused

#: The most parts of a sum. Each costs a convolution or a parameter, and no budget is longer.
MAX_TERMS = 50
#: The sizes that may be steps × components. A covariance or a weight with two axes is something else.
_TABULAR = ("bound", "low", "high", "sd", "step")


class Noise(ABC):
    """The base of the noise models. Each is a frozen dataclass of sizes, and defines `likelihood`.

    A size may be a column's name, an expression of columns or a datasheet. `resolved` turns those into numbers.
    """

    #: Of a further reading: how many it is the mean of, and the shared errors that it has in common with a fit.
    mean_of: int = 1
    same_draws: tuple[str, ...] = ()
    #: Of a shared error: what makes it the same error in other fits and quantities.
    id: str | None = None
    #: The arguments that scale the errors' distribution. In those, the reading's name stands for its true value.
    _scales: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def likelihood(self, count: int) -> Likelihood:
        """What the model says about the errors of `count` rows. Its sizes must be numbers."""

    def __add__(self, other: "Noise") -> "Sum":
        """The sum of two errors that are independent of each other."""
        return Sum((*self.parts, *_any_model(other, "What is added to a noise model").parts))

    def __radd__(self, other: Any) -> "Noise":
        """Lets the built-in `sum`, which starts from 0, add up a list of models."""
        if isinstance(other, int) and other == 0:
            return self
        return _any_model(other, "What is added to a noise model") + self

    @property
    def parts(self) -> tuple["Noise", ...]:
        """The separate sources of error: the terms of a sum, or else the model itself."""
        return (self,)

    @property
    def source_name(self) -> str:
        """What a summary or a budget calls this error."""
        return repr(self)

    @property
    def budget_name(self) -> str:
        """The line of a budget that it belongs to. A shared datasheet's gain and offset have one between them."""
        return self.source_name

    @property
    def drawn(self) -> "Noise":
        """The model of one draw: for a shared error that of what is shared, and otherwise this one."""
        return self

    @property
    def degrees_of_freedom(self) -> float:
        """Those of Student's distribution, if that is what was stated."""
        return np.inf

    def given(self) -> dict[str, Any]:
        """The arguments that the model was given, by name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        return {name: value for name, value in values.items() if value is not None and value is not False}

    @property
    def size_texts(self) -> list[str]:
        """The sizes that are a column's name or an expression."""
        return [value for value in self.given().values() if isinstance(value, str)]

    @property
    def columns(self) -> list[str]:
        """The columns of a table that the sizes are to come from."""
        return list(dict.fromkeys(name for text in self.size_texts for name in columns_in(text)))

    def preferring_columns(self, is_column: Callable[[str], bool]) -> Self:
        """With backticks round each size that reads as an expression but names a column, as "u/mV" may."""
        changes: dict[str, Any] = {}
        for name, value in self.given().items():
            if isinstance(value, Noise):
                changed: Any = value.preferring_columns(is_column)
            elif isinstance(value, str) and value in self.size_texts and expression_in(value) and is_column(value):
                changed = f"`{value}`"
            else:
                continue
            if changed is not value:
                changes[name] = changed
        return self._with(changes) if changes else self

    def grows_with(self, reading: str | None) -> bool:
        """Whether the errors' distribution is scaled by a function of the true value of this column."""
        return bool(self._scales_with(reading))

    def _scales_with(self, reading: str | None) -> dict[str, str]:
        texts = {name: text for name in self._scales if isinstance(text := getattr(self, name), str)}
        return {name: text for name, text in texts.items() if reading in columns_in(text)}

    def scales_at(self, reading: str, values: Floats, table: Mapping[str, Any] | None) -> dict[str, Floats]:
        """Each scale that is a function of the reading, at these true `values`. It is NaN where it is undefined."""
        columns = ChainMap({reading: values}, {} if table is None else dict(table.items()))
        return {name: self._size(text, columns, name) for name, text in self._scales_with(reading).items()}

    def at_true_values(self, reading: str, values: Floats, table: Mapping[str, Any] | None) -> Self:
        """The same model with numbers for those scales."""
        return self._with_sizes(self.scales_at(reading, values, table))

    @property
    def label_columns(self) -> list[str]:
        """The columns of a table that are to name groups of rows."""
        return []

    def labels_beside(self, others: Sequence[str]) -> list[str]:
        """Those to read as labels. A column that is also among the `others`, or holds sizes, keeps its numbers."""
        return [name for name in self.label_columns if name not in others and name not in self.columns]

    @property
    def describes_whole_record(self) -> bool:
        """Whether the model is for one fixed set of rows, to which no others can be joined."""
        return False

    @property
    def datasheets(self) -> list[Datasheet]:
        """The datasheets that the sizes are to come from."""
        return [value for value in self.given().values() if isinstance(value, Datasheet)]

    @property
    def is_stated(self) -> bool:
        """Whether nothing of it has to be learned from the readings."""
        return self.template().is_stated

    @property
    def is_shared(self) -> bool:
        """Whether it is a single error of which rows have the same draw."""
        return False

    @property
    def needs_digits(self) -> bool:
        """Whether a size is to come from the printed digits of the readings."""
        return any(sheet.needs_digits for sheet in self.datasheets)

    @property
    def uses_digits(self) -> bool:
        """Whether the printed digits of the readings would help, although the model can do without them."""
        return False

    @property
    def is_relative(self) -> bool:
        """Whether a size is to come from a datasheet and the readings."""
        return bool(self.datasheets)

    @property
    def describes_reading(self) -> bool:
        """Whether the model is about what an instrument shows, and so cannot serve for a function of that."""
        return self.is_relative

    @property
    def by_row(self) -> bool:
        """Whether some size is given row by row."""
        return any(isinstance(value, np.ndarray) for value in self.given().values())

    @property
    def tables(self) -> list[tuple[str, Floats]]:
        """The sizes that are given as steps × components, with their names. Only a filter takes those."""
        return [(name, value) for name, value in self.given().items() if name in _TABULAR and np.ndim(value) == 2]

    def of_component(self, component: int) -> Self:
        """The model for one column of its `tables`."""
        return self._with({name: value[:, component] for name, value in self.tables})

    @property
    def family(self) -> Hashable:
        """Models of one class that agree in this differ only in where their errors lie and how large they are."""
        return bool(self.given())

    def is_like(self, other: "Noise") -> bool:
        """Whether another model differs from this one only in where its errors lie and how large they are."""
        return type(other) is type(self) and other.family == self.family

    @property
    def stated_rows(self) -> int:
        """How many rows the sizes were given for; 1 if they suit any number."""
        return max((len(value) for value in self.given().values() if isinstance(value, np.ndarray)), default=1)

    def template(self) -> Likelihood:
        """A likelihood for asking about traits, such as `has_distribution`, before there are any data."""
        count = self.stated_rows
        stand_ins = {name: np.ones(count) for name in (*self.size_texts, *self.label_columns)}
        return self.resolved(np.ones(count), stand_ins, np.ones(count)).likelihood(count)

    def resolved(
        self, readings: Floats, table: Mapping[str, Any] | None = None, steps: Floats | None = None
    ) -> "Noise":
        """The same model with numbers for every size. `steps` are the readings' last printed digits."""
        sizes = {}
        for name, value in self.given().items():
            if isinstance(value, Datasheet):
                sizes[name] = value.bound(readings, steps)
            elif is_deferred(value):
                sizes[name] = self._size(value, table, name)
        return self._with_sizes(sizes)

    def _size(self, text: str, table: Mapping[str, Any] | None, name: str) -> Any:
        """The numbers for the argument `name`, which is this text."""
        expression = expression_in(text)
        if expression is None or (table is not None and text in table):
            return self._column(text, table)
        return computed(expression, {column: self._column(column, table) for column in expression.names}, name)

    def _with_sizes(self, sizes: Mapping[str, Any]) -> Self:
        try:
            return self._with(sizes)
        except InputError as error:
            if not any(map(expression_in, self.size_texts)):
                raise
            raise InputError(f"In {self}, {error}") from None

    def _column(self, name: str, table: Mapping[str, Any] | None) -> Any:
        if table is None:
            raise InputError(f"{self} names a column, but there is no table here. Give numbers, or use tf.fit.")
        if name not in table:
            raise InputError(f"{self} names the column {name!r}, which is not among those that were read here.")
        return np.asarray(table[name])

    def of_rows(self, rows: Ints | slice, count: int) -> Self:
        """The model for some of its `count` rows."""
        sizes = {}
        for name, value in self.given().items():
            if isinstance(value, np.ndarray):
                sizes[name] = value[rows][:, rows] if value.ndim == 2 else per_row(value, name, count)[rows]
        return self._with(sizes)

    def of_row(self, row: int, count: int) -> Self:
        """The model for one of its `count` rows, with single numbers for its sizes."""
        one = self.of_rows(np.array([row]), count)
        sizes = {name: size for name, size in one.given().items() if isinstance(size, np.ndarray) and size.ndim == 1}
        return replace(one, **{name: size.item() for name, size in sizes.items() if size.dtype.kind == "f"})  # type: ignore[type-var]

    def joined(self, runs: Sequence["Noise"], counts: Sequence[int]) -> Self:
        """One model for several runs of rows, the first of which is this one's."""
        first = self.given()
        if any(type(run) is not type(self) or set(run.given()) != set(first) for run in runs):
            raise InputError(f"The noise of the new rows must be stated in the same way as {self}.")
        sizes = {}
        for name in first:
            values = [run.given()[name] for run in runs]
            if any(np.ndim(value) for value in values) or any(value != values[0] for value in values):
                pieces = [per_row(value, name, count) for value, count in zip(values, counts, strict=True)]
                sizes[name] = np.concatenate(pieces)
        return self._with(sizes)

    def limits(self, count: int) -> tuple[Floats, Floats]:
        """The least and the greatest error of each of `count` rows; infinite where there is none."""
        likelihood = self.likelihood(count)
        return likelihood.low, likelihood.high

    def ungrouped(self) -> "Noise":
        """The model for rows that are each considered on their own, so that their groups do not matter."""
        return self

    def beside_others(self, count: int) -> "Noise":
        """The model for `count` rows that have other errors too, or of which some may be left out."""
        return self

    def with_gain_on(self, columns: Iterable[tuple[Floats, Floats]]) -> "Noise":
        """If this is a gain on the first column of one of these pairs, the same gain on the second."""
        return self

    def named_apart(self, taken: Collection[str]) -> "Noise":
        """The model under a name that is not `taken`, if it is one that is looked up by its name."""
        return self

    def _with(self, changes: Mapping[str, Any]) -> Self:
        return replace(self, **changes) if changes else self  # type: ignore[type-var]

    def _keep(self, name: str, value: Any) -> None:
        """Store a checked value, although the dataclass is frozen."""
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        shown = [f"{name}={_shown(value)}" for name, value in self.given().items()]
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Noise):
    """Errors that add up, and are independent of each other. The operator + makes it."""

    terms: tuple[Noise, ...]

    def __post_init__(self) -> None:
        given = [part for term in self.terms for part in _any_model(term, "noise").parts]
        if not 1 <= len(given) <= MAX_TERMS:
            raise InputError(f"A sum of errors takes from 1 to {MAX_TERMS} parts, not {len(given)}.")
        parts: list[Noise] = []
        names: set[str] = set()
        for part in given:
            parts.append(part.named_apart(names))
            names.add(parts[-1].source_name)
        self._keep("terms", tuple(parts))

    @property
    def parts(self) -> tuple[Noise, ...]:
        return self.terms

    @property
    def is_stated(self) -> bool:
        return all(part.is_stated for part in self.parts)

    @property
    def size_texts(self) -> list[str]:
        return [text for part in self.parts for text in part.size_texts]

    def preferring_columns(self, is_column: Callable[[str], bool]) -> Self:
        if not self.size_texts:
            return self
        return replace(self, terms=tuple(part.preferring_columns(is_column) for part in self.parts))

    def grows_with(self, reading: str | None) -> bool:
        return any(part.grows_with(reading) for part in self.parts)

    def at_true_values(self, reading: str, values: Floats, table: Mapping[str, Any] | None) -> Self:
        if not self.grows_with(reading):
            return self
        return replace(self, terms=tuple(part.at_true_values(reading, values, table) for part in self.parts))

    @property
    def label_columns(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.label_columns))

    @property
    def describes_whole_record(self) -> bool:
        return any(part.describes_whole_record for part in self.parts)

    @property
    def datasheets(self) -> list[Datasheet]:
        return [sheet for part in self.parts for sheet in part.datasheets]

    @property
    def needs_digits(self) -> bool:
        return any(part.needs_digits for part in self.parts)

    @property
    def describes_reading(self) -> bool:
        return any(part.describes_reading for part in self.parts)

    @property
    def by_row(self) -> bool:
        return any(part.by_row for part in self.parts)

    @property
    def tables(self) -> list[tuple[str, Floats]]:
        return [table for part in self.parts for table in part.tables]

    def of_component(self, component: int) -> Self:
        return replace(self, terms=tuple(part.of_component(component) for part in self.parts))

    @property
    def stated_rows(self) -> int:
        return max(part.stated_rows for part in self.parts)

    def resolved(self, readings: Floats, table: Mapping[str, Any] | None = None, steps: Floats | None = None) -> Self:
        return replace(self, terms=tuple(part.resolved(readings, table, steps) for part in self.parts))

    def of_rows(self, rows: Ints | slice, count: int) -> Self:
        return replace(self, terms=tuple(part.of_rows(rows, count) for part in self.parts))

    def joined(self, runs: Sequence[Noise], counts: Sequence[int]) -> "Sum":
        if any(len(run.parts) != len(self.parts) for run in runs):
            raise InputError(f"The noise of the new rows must be stated in the same way as {self}.")
        each = zip(*(run.parts for run in runs), strict=True)
        return Sum(tuple(alike[0].joined(alike, counts) for alike in each))

    @property
    def family(self) -> Hashable:
        return tuple((type(part), part.family) for part in self.parts)

    def limits(self, count: int) -> tuple[Floats, Floats]:
        if len(self.parts) == 1:
            return self.parts[0].limits(count)
        return summed_limits([part.likelihood(count).reach() for part in self.parts])

    def likelihood(self, count: int) -> Likelihood:
        if len(self.parts) == 1:
            return self.parts[0].likelihood(count)
        return added(repr(self), [part.beside_others(count).likelihood(count) for part in self.parts])

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))


def checked_noise(noise: Any, name: str = "noise") -> Noise:
    """Refuse anything but a noise model for one series of rows."""
    model = _any_model(noise, name)
    if model.tables:
        raise table_refused(*model.tables[0])
    return model


def _shown(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return repr(value)
    if value.size == 1 and value.dtype.kind == "f":
        return f"{value.item():g}"
    return f"<{checks.counted(value.size, 'value')}>"


def _any_model(noise: Any, name: str) -> Noise:
    if not isinstance(noise, Noise):
        raise InputError(f"{name} must be a noise model such as tf.Uniform(bound=0.5), not {noise!r}.")
    return noise
