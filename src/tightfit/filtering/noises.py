"""The disturbances, or the sensors' errors: as the user states them, and as they are at one step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import InputError
from tightfit.filtering.maps import half_widths, middle
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.likelihoods.sums import summed_limits
from tightfit.noise import Noise, Shared, Uniform, checked_noise

#: One model for all the components, or one for each.
Noises = Noise | Sequence[Noise]
#: One step's number in each column that a size comes from.
Sizes = Mapping[str, Any]


@dataclass(frozen=True)
class StepNoise:
    """The errors of `count` components at one step. Each of the `parts` is a likelihood and the components that it has.

    Arrays of errors have the components down and the draws across.

    Attributes:
        shared_limits, held_reach: the `limits` and the `held_reach` of a `SharedEffect`, if errors are shared.
    """

    parts: tuple[tuple[Likelihood, Ints], ...]
    count: int
    shared_limits: Floats | None = None
    held_reach: Floats | float = 0.0

    @cached_property
    def limits(self) -> Floats:
        """The least and the greatest error of each component that the guarantee must allow for."""
        if self.shared_limits is None:
            return self.own_limits
        return np.array(summed_limits([tuple(self.own_limits), tuple(self.shared_limits)]))

    @cached_property
    def own_limits(self) -> Floats:
        """The same for the errors that are drawn afresh."""
        limits = np.empty((2, self.count))
        for likelihood, components in self.parts:
            limits[:, components] = likelihood.low, likelihood.high
        return limits

    @cached_property
    def middle(self) -> Floats:
        """The middle of each component's limits."""
        return middle(self.limits)

    @cached_property
    def half(self) -> Floats:
        """Half the distance between each component's limits."""
        return half_widths(self.limits)

    @cached_property
    def bounded(self) -> Bools:
        """Whether each component has limits on both sides."""
        return np.isfinite(self.limits[0]) & np.isfinite(self.limits[1])

    @cached_property
    def has_distribution(self) -> bool:
        """Whether every component has one."""
        return all(likelihood.has_distribution for likelihood, _ in self.parts)

    @cached_property
    def is_flat(self) -> bool:
        """Whether no value within the limits is likelier than another."""
        return all(likelihood.is_flat for likelihood, _ in self.parts)

    @cached_property
    def distributions(self) -> list[tuple[IndependentLikelihood, Ints]]:
        """The parts, if `has_distribution`. Standardised, their components are independent."""
        return cast(list[tuple[IndependentLikelihood, Ints]], list(self.parts))

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """`count` draws of all the components."""
        draws = np.empty((self.count, count))
        for likelihood, components in self.distributions:
            if likelihood.couples_rows:
                draws[components] = likelihood.sample(count, rng).T
                continue
            # This is `sample` with its axes exchanged, which is several times as fast for a few components.
            own = likelihood.draw((len(components), count), rng)
            own *= likelihood.size[:, None]
            own += likelihood.center[:, None]
            if len(self.parts) == 1:
                return own
            draws[components] = own
        return draws


class StatedNoise:
    """A checked `process_noise` or `measurement_noise`.

    A model's sizes are one for each component. In a list, or if there is only one component, they are one for each
    step. A size may also be steps × components, or the name of a column of the record.

    Args:
        replaces: the filter's own noise, if this one is for a single step. Only its shared errors have states.

    Attributes:
        shared: the shared errors, each as it is for one component, with that component. `at` leaves them out.
        columns, shared_columns: the columns of a record that the sizes of the other errors, and of these, come from.
    """

    def __init__(self, given: Any, name: str, count: int, states: int, replaces: "StatedNoise | None" = None) -> None:
        self.name = name
        self.count = count
        self.shared: list[tuple[Shared, int]] = []
        if isinstance(given, Noise) and given.tables:
            given = by_component(given, name, count)
        if isinstance(given, list | tuple):
            if len(given) != count:
                raise InputError(f"{name} has {len(given)} models, but needs one for each of its {count} components.")
            self.given: Noises = tuple(checked_noise(model, f"Each of {name}") for model in given)
            self._models = [self._own_part(model, np.array([j]), replaces) for j, model in enumerate(self.given)]
            self._steps = [model.template().count if model.by_row else 0 for model, _ in self._models]
        else:
            self.given = checked_noise(given, name)
            self._models = [self._own_part(self.given, np.arange(count), replaces)]
            self._steps = [self._steps_of_one_model(self._models[0][0], states)]
            for part in self.given.parts:
                if part.is_shared:
                    self._steps_of_one_model(cast(Shared, part).noise, states)
        for model, _ in self._models:
            self._check_afresh(model)
        self.columns = _columns([model for model, _ in self._models])
        self.shared_columns = _columns([source for source, _ in self.shared])
        self._varies = any(self._steps) or any(model.is_relative for model, _ in self._models)
        #: The noise at the first step, which has the same traits as at any other.
        self.typical = self._made(0, np.ones(count), dict.fromkeys(self.columns, 1.0))
        self._varies |= name == "measurement_noise" and any(part.couples_rows for part, _ in self.typical.parts)

    def _own_part(self, model: Noise, components: Ints, replaces: "StatedNoise | None") -> tuple[Noise, Ints]:
        """A model without the shared errors that have states, which go into `shared`; and its components."""
        own = []
        for part in model.parts:
            self._check(part)
            if part.is_shared:
                _require_stated_draws(cast(Shared, part), model, len(components))
                terms = list(zip(_shared_by_component(part, len(components)), components.tolist(), strict=True))
                if replaces is None or {*map(_identity, terms)} <= {*map(_identity, replaces.shared)}:
                    self.shared += terms
                    continue
            own.append(part)
        if len(own) < len(model.parts):
            model = sum(own[1:], own[0]) if own else Uniform(bound=0)
        return model, components

    def _steps_of_one_model(self, model: Noise, states: int) -> int:
        """How many steps the sizes are for; 0 if they serve for all."""
        sizes = model.template().count
        if not model.by_row or sizes == self.count:
            return 0
        if self.count == 1 and sizes != states:  # as many sizes as states are more likely a mistake than a record
            return sizes
        raise InputError(
            f"{self.name} needs one size, or one for each of its {self.count} components, and has {sizes}. "
            "For sizes that change by step, give an array of steps × components."
        )

    def _check(self, model: Noise) -> None:
        if model.needs_digits:
            raise InputError(f"{self.name} needs numbers, and {model} takes its sizes from printed digits.")
        if model.is_relative and self.name != "measurement_noise":
            raise InputError(f"A datasheet describes a reading, so it cannot be the {self.name}.")
        if model.label_columns:
            raise InputError(
                f"A filter keeps a state for each group of {model}, so it must know them at its start. Give the "
                "labels themselves as by=, with one for each step."
            )
        if not model.is_stated:
            raise InputError(
                f"A filter cannot learn its {self.name}, which {model} leaves open. State it in full, as in "
                "Uniform(bound=0.5) or Gaussian(sd=0.2)."
            )

    def _check_afresh(self, model: Noise) -> None:
        likelihood = model.template()
        if likelihood.radius is not None:
            raise InputError(f"{self.name} must be drawn afresh for each step and component, and {model} is not.")
        # A shared error with no state would be taken for one that is drawn afresh. Only a worst case is the same.
        if likelihood.has_distribution and any(part.is_shared for part in model.parts):
            raise InputError(f"{model} has a shared error that the filter lacks. State it in its {self.name}.")

    def at(self, step: int, readings: Floats | None = None, sizes: Sizes | None = None) -> StepNoise:
        """The noise at a step. For sensors, `readings` are what they show, with NaN for a missing one."""
        if self._varies or self.columns:
            return self._made(step, readings, sizes or {})
        return self.typical

    def _made(self, step: int, readings: Floats | None, sizes: Sizes) -> StepNoise:
        parts = []
        for (model, components), steps in zip(self._models, self._steps, strict=True):
            present = np.ones(len(components), bool)
            shown = np.ones(len(components))
            if readings is not None:
                present = ~np.isnan(readings[components])
                shown[present] = readings[components][present]
            # The size of a missing reading is never used, so it may be blank too.
            own = sizes if present.any() else dict.fromkeys(model.columns, 1.0)
            model = self.of_step(model, step, steps, own, shown)
            parts += _likelihoods(model, components, present)
        return StepNoise(tuple(parts), self.count)

    def of_step(self, model: Noise, step: int, steps: int, sizes: Sizes, shown: Floats | None = None) -> Noise:
        """A model whose sizes are for so many `steps`, or with 0 for all, as it is at one of them."""
        if 0 < steps <= step:
            raise InputError(
                f"{self.name} was given for {steps} steps, and this is one more. For a filter that goes on, state "
                "each size as one number or as a column's name."
            )
        model = model.of_rows(slice(step, step + 1), steps) if steps else model
        return model.resolved(np.ones(1) if shown is None else shown, self.sizes_in(model.columns, step, sizes))

    def sizes_in(self, columns: Sequence[str], step: int, sizes: Sizes) -> Sizes:
        """A step's numbers in some columns, which it must have."""
        for name in columns:
            if name not in sizes:
                raise InputError(
                    f"{self.name} takes a size from the column {name!r}. Give the record as a table that has it, or "
                    "give noise= for a single step."
                )
            if np.isnan(sizes[name]):
                raise InputError(f"The size {name!r} of the {self.name} is blank at step {step}.")
        return {name: sizes[name] for name in columns}

    def sized(self, step: int, sizes: Sizes) -> "StatedNoise | None":
        """The disturbances of a single step, with numbers for their columns. None if they name no column."""
        if not self.columns:
            return None
        stated = zip(self._models, self._steps, strict=True)
        models = [self.of_step(model, step, steps, sizes) for (model, _), steps in stated]
        return self.replaced(models[0] if len(models) == 1 else models)

    def replaced(self, given: Any) -> "StatedNoise":
        """Other noise for the same components, for a single step. The shared errors stay."""
        other = StatedNoise(given, self.name, self.count, 0, replaces=self)
        if max(other._steps) > 1 or other.columns:
            raise InputError(
                f"noise= needs one size, or one for each of its {checks.counted(self.count, 'component')}. "
                f"Sizes that change by step belong in the filter's {self.name}."
            )
        if not other.typical.has_distribution and self.typical.has_distribution:
            raise InputError(f"The noise of this step has no distribution, but the filter's {self.name} has one.")
        if (self.typical.bounded & ~other.typical.bounded).any():
            raise InputError(f"The noise of this step has no limits, but the filter's {self.name} has them.")
        return other

    def __str__(self) -> str:
        return ", ".join(map(str, self.given if isinstance(self.given, tuple) else [self.given]))


def _columns(models: Sequence[Noise]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for model in models for name in model.columns))


def _identity(term: tuple[Shared, int]) -> tuple[str, bytes, int]:
    """What tells one component's shared error from another. Its text does not show arrays."""
    source, component = term
    return repr(source), source.template().size.tobytes(), component


def _require_stated_draws(source: Shared, whole: Noise, count: int) -> None:
    """Refuse to guess whether `count` components have one draw between them, where a probability would rest on it."""
    if count > 1 and source.by is None and source.noise.stated_rows == 1 and whole.template().has_distribution:
        raise InputError(
            f"{source} does not say whether its {count} components have a draw each or one between them, and either "
            "guess could make a limit too tight. For a draw each, give a size or a model for each. For one draw, give "
            'it one label, as in by=["all"].'
        )


def _shared_by_component(part: Noise, count: int) -> list[Shared]:
    """A shared error as a list would state it. Limits that hold for a draw each also hold for a common one."""
    source = cast(Shared, part)
    if count == 1:
        return [source]
    if source.stated_rows != count:
        return [source] * count
    return [source.of_rows(slice(j, j + 1), count) for j in range(count)]


def by_component(model: Noise, name: str, count: int) -> list[Noise]:
    """A model for each component, from one whose other sizes are single numbers or steps × components."""
    columns: list[Sequence[Noise]] = []
    for part in model.parts:
        if part.is_shared:
            columns.append(_shared_by_component(part, count))
            continue
        for size in part.given().values() if model.tables else ():
            # A plain vector beside a table could be by step or by component.
            if isinstance(size, np.ndarray) and (size.shape != (len(model.tables[0][1]), count) or not part.tables):
                raise InputError(
                    f"{name} has sizes of shape {size.shape}. With steps × components, each size must be one "
                    f"number, or have a row for each step and a column for each of the {count} components."
                )
        columns.append([part.of_component(j) for j in range(count)])
    models = [sum(parts[1:], parts[0]) for parts in zip(*columns, strict=True)]
    for part in model.parts:
        if part.is_shared:
            _require_stated_draws(cast(Shared, part), models[0], count)
    return models


def _likelihoods(model: Noise, components: Ints, present: Bools) -> list[tuple[Likelihood, Ints]]:
    """A model's likelihood, in parts that each have one standardised distribution and can be used on their own."""
    count = len(components)
    whole = model.likelihood(count)
    if whole.couples_rows and not present.all():
        groups = [np.flatnonzero(present), np.flatnonzero(~present)]
    elif whole.is_flat or whole.is_normal or count == 1:
        return [(whole, components)]
    else:
        groups = list(np.arange(count)[:, None])
    return [(model.of_rows(rows, count).likelihood(len(rows)), components[rows]) for rows in groups if len(rows)]
