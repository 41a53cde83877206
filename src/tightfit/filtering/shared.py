"""Errors that the steps share. Each draw of one is a further state, which stays constant.

A draw that adds the same amount wherever it acts is *steady*, and the readings may teach its value. Any other has a
shape that no certificate vouches for. The guarantee then only limits each row, and the probable limits keep the
whole stated error, whatever the readings seem to say of it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import FEW_ROUNDINGS, Bools, Floats
from tightfit.errors import InputError
from tightfit.filtering.dynamics import limited
from tightfit.filtering.maps import OUTWARD, AugmentedMap, LinearMap, Map, magnitudes
from tightfit.filtering.noises import Sizes, StatedNoise, StepNoise
from tightfit.filtering.steps import SUM_ROUNDING, Move
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.noise import Shared


@dataclass(frozen=True)
class SharedTerm:
    """How a draw enters one component of a noise. `during` marks the steps of its group, if it has one."""

    source: Shared
    component: int
    during: Bools | None = None
    from_datasheet: bool = False
    is_gain: bool = False

    def at(self, owner: StatedNoise, step: int, y: Floats | None, sizes: Sizes) -> tuple[Likelihood, float]:
        """The error that is shared at a step, and what it is multiplied by."""
        steps = self.source.stated_rows
        source = cast(Shared, owner.of_step(self.source, step, steps if steps > 1 else 0, sizes))
        times = 1.0 if source.times is None else float(np.ravel(source.times)[0])
        if self.is_gain and y is not None:
            times *= y[self.component]
        return source.noise.likelihood(1), times if self.during is None or self.during[step] else 0.0


class SharedState:
    """One draw, and the terms by which it enters the noise `owner`.

    Attributes:
        is_sized: whether the error that is drawn has one size. If not, the state is in units of its size.
        is_held: whether the guaranteed window has this state.
        center, size, limits: those of the state.
    """

    def __init__(self, name: str, owner: StatedNoise, terms: Sequence[SharedTerm], may_be_held: bool) -> None:
        self.name = name
        self.owner = owner
        self.terms = terms
        sources = [term.source for term in terms]
        each = [source.noise.template() for source in sources]
        if len({(one.has_distribution, one.is_flat, one.is_normal) for one in each}) > 1:
            raise InputError(f"{name} is one draw, so it needs one kind of distribution. Name the others apart.")
        self.distribution = cast(IndependentLikelihood, each[0])
        sizes = {(one.low[0], one.high[0], one.center[0], one.size[0]) for one in each}
        self.is_sized = len(sizes) == 1 and not any(s.noise.columns or s.noise.stated_rows > 1 for s in sources)
        factors = [np.ravel(1.0 if source.times is None else source.times) for source in sources]
        has_one_factor = not any(source.columns for source in sources) and not np.ptp(np.concatenate(factors))
        self.is_steady = self.is_sized and has_one_factor and not terms[0].from_datasheet
        self.is_held = may_be_held and self.is_steady and each[0].is_bounded
        low, high, self.center, self.size = sizes.pop()
        if not self.is_sized:
            low, high = self.distribution.standard_limits if each[0].has_distribution else (-1.0, 1.0)
            self.center, self.size = 0.0, 1.0
        self.limits = low, high


@dataclass(frozen=True)
class SharedEffect:
    """What the shared errors add to the components of a noise at one step: loads @ their states + offset.

    Attributes:
        limits: the least and the most that is added by those which the window does not hold.
        held_reach: the largest size of what the others add.
    """

    loads: Floats
    offset: Floats
    limits: Floats
    held_reach: Floats

    def beside(self, noise: StepNoise) -> StepNoise:
        """The errors that are drawn afresh, with limits that allow for the shared ones."""
        return StepNoise(noise.parts, noise.count, self.limits, self.held_reach)

    def measurement(self, function: Map, states: int) -> AugmentedMap:
        """A measurement of the user's states, with the shared errors added."""
        return AugmentedMap(function, states, LinearMap(self.loads, self.offset, np.zeros(len(self.offset))))

    def move(self, move: Move, held: int) -> Move:
        """A move of the user's states, with the shared errors added. Their own states stay where they are."""
        count = self.loads.shape[1]
        G = np.vstack([move.G, np.zeros((count, move.G.shape[1]))])
        matrix = np.vstack([move.G @ self.loads, np.eye(count)])
        added = LinearMap(matrix, G @ self.offset, SUM_ROUNDING * np.abs(G) @ self.held_reach)
        variation = None if move.variation is None else np.append(move.variation, np.zeros(held))
        return Move(AugmentedMap(move.function, len(move.G), added), G, move.noise, variation)


class SharedErrors:
    """The states of all the shared errors of a model. The first `held` of them are in the guaranteed window.

    `components` has the names of each noise's components. Arrays of draws have the states down.
    """

    def __init__(self, components: Mapping[StatedNoise, Sequence[str]], may_be_held: bool) -> None:
        self._components = components
        states = [
            SharedState(name, owner, terms, may_be_held)
            for owner in components
            for (name, _), terms in _terms_by_draw(owner).items()
        ]
        self.states = sorted(states, key=lambda state: not state.is_held)
        self.held = sum(state.is_held for state in states)
        self.limits = np.array([state.limits for state in self.states]).reshape(-1, 2).T
        self.has_distribution = all(state.distribution.has_distribution for state in states)
        self.is_flat = all(state.is_held and state.distribution.is_flat for state in states)
        #: The positions of the states whose values the readings may not teach.
        self.whole = np.flatnonzero([not state.is_steady for state in self.states])

    def __len__(self) -> int:
        return len(self.states)

    def _places(self, state: SharedState) -> str:
        """The components that a state acts on, and its group of steps if it has one."""
        places = [self._components[state.owner][term.component] for term in state.terms]
        first = state.terms[0]
        group = "" if first.during is None else f" in group {np.asarray(first.source.by)[first.during][0]}"
        return checks.listed(places) + group

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A name for each state: that of its error, and if that has several draws, where this one acts."""
        uses = Counter(state.name for state in self.states)
        return tuple(s.name if uses[s.name] == 1 else f"{s.name}[{self._places(s)}]" for s in self.states)

    def sentences(self) -> list[str]:
        """What is assumed of each."""
        whole = ", and the readings do not narrow it"
        return [
            f"The shared error {state.name} is one draw for {self._places(state)}{'' if state.is_steady else whole}."
            for state in self.states
        ]

    def bounded(self, owner: StatedNoise) -> Bools:
        """Whether what they add to each component of a noise has limits."""
        unlimited = [state for state in self.states if state.owner is owner and not state.distribution.is_bounded]
        return ~np.isin(np.arange(owner.count), [term.component for state in unlimited for term in state.terms])

    def at(self, owner: StatedNoise, step: int, y: Floats | None, sizes: Sizes) -> SharedEffect:
        """What they add to a noise at a step. For sensors, `y` is what they show."""
        loads = np.zeros((owner.count, len(self)))
        offset = np.zeros(owner.count)
        limits = np.zeros((2, owner.count))
        for j, state in enumerate(self.states):
            for term in state.terms if state.owner is owner else ():
                row = term.component
                if y is not None and np.isnan(y[row]):
                    continue
                error, times = term.at(owner, step, y, sizes)
                loads[row, j] = times if state.is_sized else times * error.size[0]
                offset[row] += 0.0 if state.is_sized else times * error.center[0]
                if times and not state.is_held:
                    ends = np.sort(times * np.array([error.low[0], error.high[0]]))
                    limits[:, row] += ends + OUTWARD[:, 0] * FEW_ROUNDINGS * (np.abs(ends) + np.abs(limits[:, row]))
        held_reach = np.abs(loads[:, : self.held]) @ magnitudes(self.limits[:, : self.held])
        return SharedEffect(loads, offset, limits, held_reach)

    @cached_property
    def sd(self) -> Floats:
        """The stated standard deviation of each state, or 1 for one that is known exactly."""
        return np.array([state.size * state.distribution.standard_sd or 1.0 for state in self.states])

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws from the stated distributions."""
        draws = [state.center + state.size * state.distribution.draw((count,), rng) for state in self.states]
        return np.reshape(draws, (len(self), count))

    def log_density(self, draws: Floats) -> Floats:
        """That of the stated distributions at each draw, up to a constant."""
        logs = np.zeros(draws.shape[1])
        for state, values in zip(self.states, draws, strict=True):
            logs += state.distribution.log_pdf((values - state.center) / (state.size or 1.0))
        return logs


def _terms_by_draw(owner: StatedNoise) -> dict[tuple[str, int | str], list[SharedTerm]]:
    """A noise's shared errors by their draws. Components have one in common if they give it one name and label."""
    draws: dict[tuple[str, int | str], list[SharedTerm]] = {}
    for source, component in owner.shared:
        groups: dict[int | str, Bools | None] = {component: None}
        if source.by is not None:
            labels = np.asarray(source.by)
            distinct = list(dict.fromkeys(labels.tolist()))
            limited(len(distinct), "groups of a shared error")
            groups = {label: labels == label if len(distinct) > 1 else None for label in distinct}
        for label, during in groups.items():
            for suffix, term in _terms(SharedTerm(source, component, during)).items():
                draws.setdefault((source.source_name + suffix, label), []).append(term)
    return draws


def _terms(term: SharedTerm) -> dict[str, SharedTerm]:
    """The term itself; or for a datasheet, a gain on the signed reading and an offset. The keys end their names."""
    if not term.source.datasheets:
        return {"": term}
    (sheet,) = term.source.datasheets
    terms = {}
    for kind, bound in {"gain": sheet.share_of_reading, "offset": sheet.bound(np.zeros(1))[0]}.items():
        if bound:
            noise = replace(term.source.noise, bound=bound * (1 + FEW_ROUNDINGS))  # type: ignore[type-var]
            source = replace(term.source, noise=noise)
            terms[f" ({kind})"] = replace(term, source=source, from_datasheet=True, is_gain=kind == "gain")
    return terms
