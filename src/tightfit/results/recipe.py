"""A model of a table's columns as the user stated it, before it meets any rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

from tightfit._utils.arrays import Ints, Seed
from tightfit._utils.fields import Since
from tightfit.noise import Noise
from tightfit.problem import Inference
from tightfit.results.input_noise import InputNoise
from tightfit.results.stated_sizes import of_kept_rows, require_sizes_in
from tightfit.results.table_model import TableModel
from tightfit.tables.options import FileKeywords
from tightfit.tables.source import Table, has_column


class FitKeywords(FileKeywords, total=False):
    """The keywords that `fit` and `curve_fit` share, apart from `by`, for their overloads."""

    noise: Noise | Mapping[str, Noise]
    input_noise: Mapping[str, Noise] | None
    risk: float
    where: str | None
    bounds: Any
    constraints: Any
    outliers: int
    scale: Any
    method: Any
    confidence: float
    rng: Seed


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """A front end subclasses it, and says how to build its model. `Fits` does the rest for a production run.

    Attributes:
        noise, input_noise, outliers: the errors, as they were stated.
        run_kind: the name of a production run in a saved file, as `Model.kind` is that of one fit.
        seconds: about what one fit takes, which decides whether other processes are worth starting for many.
    """

    noise: Noise
    input_noise: InputNoise | None
    outliers: int

    run_kind: ClassVar[str | Since]
    seconds: ClassVar[float]

    @property
    @abstractmethod
    def title(self) -> str:
        """The model as the user would write it."""

    @property
    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """The columns that the model reads."""

    @abstractmethod
    def require_matching_units(self, table: Table) -> None:
        """Refuse columns whose units would have to be converted to give the model and the noise their meaning."""

    @abstractmethod
    def model(self, table: Table) -> TableModel:
        """The model at the rows of a table. Any sizes by row must be for those rows."""

    @abstractmethod
    def to_plain(self) -> dict[str, Any]:
        """The fields of a saved run's `model`, apart from its rows and units."""

    def problems(self, table: Table, units: Iterable[Ints]) -> Iterator[Callable[[], Inference]]:
        """For each unit's rows, what builds their problem. It may be called in another process."""
        for rows in units:
            yield partial(_problem, self.of_rows(rows, len(table.frame)), table.of_rows(rows))

    @property
    def noises(self) -> list[Noise]:
        """That of the readings, and then those of the inputs."""
        return [self.noise, *(self.input_noise.stated.values() if self.input_noise else ())]

    def for_data(self, data: Any) -> Self:
        """Before the data are read: a size that names one of their columns is that, and no expression."""
        return self._with_noises(lambda noise: noise.preferring_columns(partial(has_column, data)))

    def for_table(self, table: Table) -> Self:
        """For a table as it was read: its units are checked, and sizes by row lose the rows that were left out."""
        self.require_matching_units(table)
        for name, noise in self.input_noise.stated.items() if self.input_noise else ():
            require_sizes_in(table.units.get(name), noise, table.units)
        return self._with_noises(lambda noise: of_kept_rows(noise, table))

    def of_rows(self, rows: Ints, count: int) -> Self:
        """For some of its `count` rows."""
        return self._with_noises(lambda noise: noise.of_rows(rows, count))

    def settled(self, table: Table, reading: str | None) -> tuple[Self, Table]:
        """With the steps that the inputs' digits show; and the table with only those of the `reading`."""
        if self.input_noise is None:
            return self, table
        input_noise, table = self.input_noise.settled(table, reading)
        return replace(self, input_noise=input_noise), table

    def _with_noises(self, change: Callable[[Noise], Noise]) -> Self:
        inputs = self.input_noise
        if inputs is not None:
            inputs = InputNoise({name: change(noise) for name, noise in inputs.stated.items()})
        return replace(self, noise=change(self.noise), input_noise=inputs)


def _problem(recipe: Recipe, table: Table) -> Inference:
    return recipe.model(table).problem
