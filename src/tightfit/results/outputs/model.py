"""Several outputs of one table, as they were stated and when they have met their data.

Their readings follow one another in one measurement. Each output is also a model of its own, on the posterior of all.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, FEW_ROUNDINGS, TINY, Floats, Ints, blocks_of
from tightfit._utils.fields import Since
from tightfit._utils.labels import naming, phrase, printable
from tightfit.errors import InputError
from tightfit.estimation.bands.limits import Bands
from tightfit.estimation.bands.quantities import Limits, Quantities
from tightfit.noise import Gaussian, Noise, checked_noise
from tightfit.noise.further import Further, NewReadings
from tightfit.noise.outputs import ByOutput, one_model_for
from tightfit.noise.source import Source, sources_of, total_covariance
from tightfit.observations.forward import Forward
from tightfit.observations.parameters import Parameters
from tightfit.observations.patterns import residual_flags
from tightfit.observations.readings import Readings
from tightfit.posteriors.best_fit import BestFit, Influence
from tightfit.posteriors.measurement import Measurement
from tightfit.posteriors.outputs import OutputDensity
from tightfit.posteriors.posterior import Posterior
from tightfit.problem import Problem
from tightfit.results.linearised import LinearisedFit, Sensitivity, jacobian, sized
from tightfit.results.model import Model
from tightfit.results.points import Points
from tightfit.results.recipe import Recipe
from tightfit.results.solution import Solution
from tightfit.results.storage.tables import table_to_plain
from tightfit.results.table_fit import TableFit
from tightfit.results.table_model import TableModel
from tightfit.tables.censoring import CENSORED
from tightfit.tables.source import Request, Table, read

#: Each output multiplies the work on a curve's rows, and adds a row and a column to the correlations.
MAX_OUTPUTS = 12
OneNoise = TypeVar("OneNoise", Noise, Noise | None)


def noise_by_output(
    noise: Noise | Mapping[str, Noise], names: Sequence[str], default: OneNoise
) -> list[Noise | OneNoise]:
    """From one noise model for all the outputs, or from one for each of some."""
    if isinstance(noise, Mapping):
        if unknown := [repr(name) for name in noise if name not in names]:
            raise InputError(f"noise names {checks.listed(unknown)}; the outputs are {checks.listed(names)}.")
        return [checked_noise(noise[name], f"The noise of {name}") if name in noise else default for name in names]
    for part in checked_noise(noise).parts:
        if part.is_shared and part.is_stated and not part.id and len(names) > 1:
            raise InputError(
                f"Is {part} the same error in every output? If it is, give it an id, as in Shared(..., id='PRT-3'). If "
                f"not, give each output its own, as in noise={{{names[0]!r}: ...}}. Either guess could be too tight."
            )
    return [noise] * len(names)


def require_outputs(names: Sequence[str], input_noise: Any, quantities: Any) -> None:
    """Refuse what a fit of several outputs cannot take. `quantities` are its columns that are a `Quantity`."""
    if not 1 <= len(names) <= MAX_OUTPUTS or len(set(names)) < len(names):
        raise InputError(f"A fit takes from 1 to {MAX_OUTPUTS} outputs, each once, and not {list(names)}.")
    if input_noise or quantities:
        raise InputError(
            "Several outputs cannot have input_noise or a column that is a Quantity, since one error of an input would "
            "reach them all. Leave the scatter to learned sizes, and state a common error with Shared(..., id=...)."
        )


@dataclass(frozen=True, kw_only=True)
class OutputsRecipe(Recipe):
    """A front end subclasses it, and says how the models of its `parts` make one. `noise` is that of the first."""

    parts: Mapping[str, Any]

    kind: ClassVar[str]
    problem_class: ClassVar[type[Problem]]
    output_class: ClassVar[type[TableFit]]

    @classmethod
    def of(cls, parts: Mapping[str, Recipe], **others: Any) -> Self:
        """From a recipe for each output, by its name."""
        first = next(iter(parts.values()))
        recipe = cls(parts=parts, noise=first.noise, input_noise=None, outliers=first.outliers, **others)
        readings = [name for part in recipe.parts.values() for name in part.request(None).readings]
        if both := [name for name in parts if name in readings and name in recipe.inputs]:
            raise InputError(
                f"{checks.listed(both)} is both an output and an input, whose errors the fit would take for exact. "
                "Put its own model in its place."
            )
        return recipe

    @abstractmethod
    def output(self, part: Any, own: Table, table: Table, rows: Ints) -> "OneOutput":
        """The model of one part at its `own` table, which is some `rows` of the whole."""

    @abstractmethod
    def stacked(self, outputs: Sequence[Any], table: Table, places: Sequence[Ints]) -> tuple[Forward, Parameters]:
        """The model of each output's rows in turn, which have these places in the table."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in self.parts.values() for name in part.inputs))

    @property
    def noises(self) -> list[Noise]:
        return [part.noise for part in self.parts.values()]

    def request(self, where: str | None) -> Request:
        """What a fit needs of a table. All but the inputs may be blank, where an output was not read."""
        requests = [part.request(where) for part in self.parts.values()]
        names = {
            kind: list(dict.fromkeys(name for request in requests for name in getattr(request, kind)))
            for kind in ("columns", "numbers", "labels", "printed", "glanced", "readings")
        }
        request = Request(**names, where=where, marks_rows=any(one.marks_rows for one in requests))  # type: ignore[arg-type]
        return replace(request, gaps=[name for name in request.kinds() if name not in self.inputs])

    def require_matching_units(self, table: Table) -> None:
        for part in self.parts.values():
            part.require_matching_units(table)

    def for_data(self, data: Any) -> Self:
        return replace(self, parts={name: part.for_data(data) for name, part in self.parts.items()})

    def for_table(self, table: Table) -> Self:
        return replace(self, parts={name: part.for_table(table) for name, part in self.parts.items()})

    def of_rows(self, rows: Ints, count: int) -> Self:
        return replace(self, parts={name: part.of_rows(rows, count) for name, part in self.parts.items()})

    def to_plain(self) -> dict[str, Any]:
        return {"outputs": Since(2, [part.to_plain() for part in self.parts.values()])}

    def model(self, table: Table) -> "OutputsModel":  # type: ignore[override]
        return OutputsModel(self, table)

    def own_tables(self, table: Table) -> Iterator[tuple[Table, Ints]]:
        """For each output, its columns in the rows in which it was read, and the positions of those."""
        for output, part in self.parts.items():
            request = part.request(None)
            frame = table.frame[list(request.kinds())]
            for name in (name for name in request.readings if CENSORED + name in table.frame):
                if name != request.censorable:
                    raise InputError(f"{name!r} has censored readings, which {output} cannot take.")
                frame = frame.assign(**{CENSORED: table.frame[CENSORED + name]})
            rows = np.flatnonzero(frame[list(request.readings)].notna().all(axis=1))
            steps = {name: steps for name, steps in table.steps.items() if name in request.readings}
            own = replace(table, frame=frame, steps=steps).of_rows(rows)
            for name, is_blank in own.frame.isna().items():
                if is_blank.any():
                    where = phrase(own.frame.index, np.flatnonzero(is_blank))
                    raise InputError(f"{name!r} is blank in {where}, where {output} needs it.")
            yield own, rows


class OneOutput(TableModel):
    """A front end's model, which is built for one output alone and then joins the `whole`."""

    problem: Problem
    whole: "OutputsModel"

    def join(self, whole: "OutputsModel", position: int) -> None:
        """From now on its problem is that of all the outputs, but with its own errors for further readings."""
        self.whole = whole
        self.title = whole.title
        self.alone = self.problem.measurement
        self.first_row = whole.blocks[position].start
        posterior = whole.problem.posterior
        self.problem = copy(whole.problem)
        if posterior.has_distribution:
            self.problem.posterior = replace(posterior, plan=partial(_with_own_errors, posterior, position, self.alone))

    def solution(self, whole: Solution) -> Solution:
        """That of all the outputs, with the same draws."""
        bands = Bands(self.problem.posterior, whole.bands.risk, whole.bands.confidence, whole.bands.seed)
        if whole.risk:
            bands.drawn = whole.bands.drawn
        return replace(whole, bands=bands)

    @property
    def column_names(self) -> list[str]:
        return self.whole.column_names

    def notes(self, params: Floats) -> list[str]:
        return self.whole.notes(params)

    def reading_count(self, fitted: Points) -> int:
        return len(self.y)

    def to_plain(self) -> dict[str, Any]:
        return self.whole.to_plain() | {"output": self.response}

    def linearised(self, solution: Solution) -> list[LinearisedFit]:
        """Its own comes first."""
        return sorted(self.whole.linearised(solution), key=lambda fit: fit.y is not self.y)

    def further_noise(self, asked: NewReadings, sought: str | None = None) -> Further:
        _require_new_draws(asked)
        return super().further_noise(asked, sought)

    def further_limits(
        self, solution: Solution, new: Any, asked: NewReadings, *, readings: bool = False
    ) -> tuple[Points, pd.DataFrame]:
        _require_new_draws(asked)
        return super().further_limits(solution, new, asked, readings=readings)

    def remarks(self) -> list[str]:
        """What a summary says of how its model was read."""
        return []


def _with_own_errors(whole: Posterior, position: int, alone: Measurement, _: Posterior) -> OutputDensity:
    return OutputDensity(whole.density, position, alone)


def _require_new_draws(asked: NewReadings) -> None:
    if asked.shared:
        raise InputError("With several outputs, later readings draw their shared errors anew. Leave out shared=.")


class _Stack(Quantities):
    """The quantities of each output in turn."""

    def __init__(self, posterior: Posterior, parts: Sequence[Quantities]) -> None:
        self.posterior = posterior
        self._parts = parts

    def at(self, params: Floats) -> Floats:
        return np.concatenate([part.at(params) for part in self._parts], axis=-1)

    def guaranteed(self) -> Limits:
        lower, upper = np.hstack([part.guaranteed() for part in self._parts])
        return lower, upper


def stacked_labels(indexes: Mapping[str, pd.Index], level: str = "output") -> pd.Index:
    """By the names of the outputs, and then by each one's labels."""
    return pd.concat({name: pd.Series(0, index) for name, index in indexes.items()}, names=[level]).index


class OutputsModel(Model):
    """The `outputs` of a recipe, by name. Each has its rows at some `places` of the table, and in `blocks`."""

    problem: Problem

    def __init__(self, recipe: OutputsRecipe, data: Table) -> None:
        self.recipe = recipe
        self.data = data
        self.kind = recipe.kind  # type: ignore[misc]
        self.title = recipe.title
        self.response = ", ".join(recipe.parts)
        self.outputs: dict[str, OneOutput] = {}
        self.places: list[Ints] = []
        for (name, part), (own, rows) in zip(recipe.parts.items(), recipe.own_tables(data), strict=True):
            with naming(name):
                if not len(rows):
                    raise InputError("Every reading is blank.")
                self.outputs[name] = recipe.output(part.of_rows(rows, len(data.frame)), own, data, rows)
            self.places.append(rows)
        outputs = list(self.outputs.values())
        self.blocks = blocks_of([len(rows) for rows in self.places])
        self.noise = tuple(output.noise for output in outputs)
        self.y = np.concatenate([output.y for output in outputs])

        alone = [output.problem.measurement for output in outputs]
        rounding, sides = (
            _in_turn([getattr(one.readings, name) for one in alone], self.places) for name in ("y_rounding", "sides")
        )
        model, parameters = recipe.stacked(outputs, data, self.places)
        labels = stacked_labels({name: output.data.frame.index for name, output in self.outputs.items()})
        readings = Readings(model, self.y, parameters, labels, rounding, sides=sides)
        # A row that is wrong may be so in every output.
        measurement = Measurement.of_sources(readings, self._sources(alone), recipe.outliers * len(outputs))
        measurement = replace(measurement, budget=alone[0].budget)
        self._whole_noise = ByOutput(self._names, self.noise, list(map(len, self.places)), [1.0] * len(outputs))
        self.problem = recipe.problem_class.from_measurement(measurement, self._whole_noise, self._whole_noise)
        for position, output in enumerate(outputs):
            output.join(self, position)

    @property
    def _names(self) -> list[str]:
        return list(map(printable, self.outputs))

    def _sources(self, alone: Sequence[Measurement]) -> list[Source]:
        """Those of each output's own errors, as one if they are alike; and then the shared errors of a stated size."""
        kinds = [one.likelihood for one in alone]
        if not all(one.has_distribution for one in kinds) and not all(np.isfinite(one.reach()).any() for one in kinds):
            raise InputError(
                "The errors of one output have no distribution and those of another no bound, which gives no limits "
                "of either kind. Use Uniform in place of Bounded, or give every output a bound."
            )
        counts = list(map(len, self.places))
        own = []
        shared: dict[object, dict[int, Noise]] = {}
        for position, output in enumerate(self.outputs.values()):
            parts = output.noise.parts
            apart = [part for part in parts if part.is_shared and part.is_stated]
            first, *others = (part for part in parts if part not in apart)
            own.append(sum(others, first))
            for part in apart:
                shared.setdefault(part.id or (position, part.source_name), {})[position] = part

        is_stated = [all(source.is_stated for source in one.sources) for one in alone]
        noise = (
            one_model_for(own, counts) if all(is_stated) and all(one.readings.sides is None for one in alone) else None
        )
        if noise is None:
            scales = [1.0 if stated else _scatter(one) for one, stated in zip(alone, is_stated, strict=True)]
            places = [None if stated else rows for rows, stated in zip(self.places, is_stated, strict=True)]
            noise = ByOutput(self._names, own, counts, scales, places)
        return [*sources_of(noise, len(self.y)), *(self._shared_source(parts, counts) for parts in shared.values())]

    def _shared_source(self, parts: Mapping[int, Noise], counts: Sequence[int]) -> Source:
        """One error, as the outputs at some positions have it. It has no effect on the others."""
        position, first = next(iter(parts.items()))
        runs = [
            _as_multiple(parts[k], first, count)
            if k in parts
            else first.of_rows(np.zeros(count, int), counts[position])
            for k, count in enumerate(counts)
        ]
        prefix = "" if first.id else f"{self._names[position]}: "
        noise = replace(first.joined(runs, counts), name=prefix + first.source_name)  # type: ignore[type-var]
        slopes = np.repeat([float(k in parts) for k in range(len(counts))], counts)
        return Source(prefix + first.budget_name, noise, len(slopes), slopes=slopes)

    @property
    def stated_noise(self) -> tuple[Noise, ...]:
        return tuple(self.recipe.noises)

    @property
    def units(self) -> dict[str, str]:
        return self.data.units

    @property
    def column_names(self) -> list[str]:
        return list(dict.fromkeys([*self.outputs, *self.data.frame.columns]))

    def to_plain(self) -> dict[str, Any]:
        return self.recipe.to_plain() | {"data": table_to_plain(self.data)}

    def read_inputs(self, new: Any, noise: None) -> Table:
        """Those of all the outputs, in new data."""
        labels = [name for output in self.outputs.values() for name in output.input_request().labels]
        return read(new, Request(self.recipe.inputs, (), labels, units=self.units))

    def points(self, new: Any, params: Floats, *, errors: bool = False, readings: bool = False) -> Points:
        if new is not None:
            raise InputError(f"Say which output this is about, as in fit[{next(iter(self.outputs))!r}].")
        parts = [output.points(None, params) for output in self.outputs.values()]
        quantities = _Stack(self.problem.posterior, [part.quantities for part in parts])
        read = np.concatenate([part.observed()[0] for part in parts])
        frame = pd.concat([output.data.frame for output in self.outputs.values()]).reset_index(drop=True)
        return Points(quantities, self.problem.readings.labels, self._whole_noise, read, frame)

    def fitted_residuals(self, params: Floats) -> Floats:
        """They have no unit in common, so a report gives no figure for them all."""
        return np.full(len(self.y), np.nan)

    def notes(self, params: Floats) -> list[str]:
        notes = [*self.data.notes, *(note for output in self.outputs.values() for note in output.remarks())]
        for name, output in zip(self._names, self.outputs.values(), strict=True):
            if len(output.y) < len(self.data.frame):
                notes.append(f"{name} was read in {len(output.y):,} of the {len(self.data.frame):,} rows.")
        notes += self.problem.posterior.notes()
        for name, output in zip(self._names, self.outputs.values(), strict=True):
            if not output.is_censored:
                fitted = output.at(output.data.frame, params).at(params)
                notes += [f"{name}: {flag}" for flag in residual_flags(output.y, fitted, output.noise)]
        if self.problem.posterior.has_distribution and any(noise.template().is_stated for noise in self.recipe.noises):
            notes.append("Errors of a stated size are taken to be independent of those of the other outputs.")
        return list(dict.fromkeys(notes))

    def linearised(self, solution: Solution) -> list[LinearisedFit]:
        """An error of one output may reach every parameter, so each comes with its sensitivities."""
        posterior = self.problem.posterior
        wild = np.union1d(posterior.suspects(), posterior.censored_rows).astype(int)
        fits = []
        for output, places, block in zip(self.outputs.values(), self.places, self.blocks, strict=True):
            fitted = output.at(output.data.frame, solution.params)
            own_solution = output.solution(solution)
            sources = [sized(source, fitted, own_solution) for source in output.alone.sources]
            residuals = output.y - output.alone.likelihood.center - fitted.at(solution.params)
            own_wild = places[np.isin(np.arange(block.start, block.stop), wild)]
            fits.append(LinearisedFit(places, jacobian(fitted, solution), output.y, residuals, sources, own_wild))

        sd = np.concatenate([total_covariance(fit.sources).own_sd for fit in fits])
        influence = Influence(np.vstack([fit.jacobian for fit in fits]), sources_of(Gaussian(sd=sd), len(sd)), wild)
        moves = influence.covariance.weights(influence.basis) @ influence.root.T
        lists = []
        for name, fit, rows in zip(self._names, fits, self.blocks, strict=True):
            own = [source for source in fit.sources if not (source.shared and source.is_stated)]
            lists.append([Sensitivity(replace(one, name=f"{name}: {one.name}"), moves[rows]) for one in own])
        lists[-1] += [Sensitivity(source, moves) for source in posterior.sources if source.shared]
        return [replace(fit, sensitivities=own) for fit, own in zip(fits, lists, strict=True)]


def _as_multiple(error: Any, first: Any, count: int) -> Noise:
    """A shared error as a multiple of the first that has its id, since each output states it in its own unit."""
    if error is first:
        return first
    is_alike = error.drawn.is_like(first.drawn) and (error.by is None) == (first.by is None)
    if is_alike and (error.drawn.by_row or first.drawn.by_row):
        return error
    if is_alike:
        own, other = error.drawn.likelihood(1), first.drawn.likelihood(1)
        ratio = own.size[0] / other.divisor[0]
        if np.allclose(own.center, ratio * other.center, rtol=FEW_ROUNDINGS, atol=0):
            return replace(error, noise=first.drawn, times=ratio * error.multipliers(count))
    raise InputError(f"The error with id={first.id!r} must be stated alike in each output, apart from its size.")


def _in_turn(columns: Sequence[Floats | None], places: Sequence[Ints]) -> Floats | None:
    """Each output's values, with 0 for one that has none; or None if none has any."""
    if all(column is None for column in columns):
        return None
    return np.concatenate(
        [np.zeros(len(rows)) if one is None else one for one, rows in zip(columns, places, strict=True)]
    )


def _scatter(alone: Measurement) -> float:
    """About the size of one output's standardised errors, from a fit of it alone."""
    rows = alone.readings.uncensored
    sizes = alone.likelihood.divisor[rows]
    fit = BestFit.of(replace(alone.of_rows(rows).with_noise(Gaussian(times=sizes)), outliers=alone.outliers))
    freedom = max(len(fit.kept) - int(fit.jacobian.any(axis=0).sum()), 1)
    scatter = np.linalg.norm((fit.residuals / sizes)[fit.kept]) / freedom**0.5
    return float(scatter + EPS * np.abs(alone.y[rows] / sizes).max() + TINY)
