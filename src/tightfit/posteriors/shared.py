"""A linear model with errors that rows share.

For the guarantee, each bounded draw is a further parameter, so the set stays a polytope. For the density, each error
takes the cheapest way that is exact. One that the model's terms can follow is drawn on its own and moves the
parameters. Uniform ones are further parameters. Any that are left stay in the likelihood, which averages over them.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from tightfit._utils.arrays import Floats, Ints, column_means
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.shared import SharedLikelihood, shared_sources
from tightfit.noise import Noise
from tightfit.noise.base import Sum
from tightfit.observations.augmentation import augmented, centred
from tightfit.observations.readings import Readings
from tightfit.posteriors.feasible.linear import LinearSet
from tightfit.posteriors.feasible.projection import ProjectedSet, padded
from tightfit.posteriors.linear import LinearPosterior
from tightfit.posteriors.shared_draws import Absorbed, SharedDraws
from tightfit.sampling.draws import Sampler
from tightfit.sets.polytope import Polytope

#: Makes the posterior for readings, a noise model and a number of outliers, with no care for shared errors.
Maker = Callable[[Readings, Noise, int], LinearPosterior]

#: The most draws that are further parameters in the guarantee. Past it, each row gets the sum of all the limits.
MAX_BOUNDED_DRAWS = 150
#: The most that are further parameters of a walk on a polytope, and of chains on a density.
MAX_WALKED_DRAWS = 60
MAX_CHAINED_DRAWS = 12
#: The model follows an error if it leaves less than this share of its columns, which is only rounding.
FOLLOWED = 1e-9
#: Each step towards the middle of the set keeps this share of the distance, and after so many the middle is taken.
RETRACTION = 0.7
MAX_RETRACTIONS = 12


class SharedPosterior(LinearPosterior):
    """For a noise model with shared parts. `make` gives the posteriors that it is built from."""

    def __init__(self, readings: Readings, noise: Noise, outliers: int, make: Maker) -> None:
        super().__init__(readings, noise, outliers)
        self._make = make
        self._shared = shared_sources(self.likelihood)
        limited = [source for source in self._shared if not source.within_limits]
        self._too_many = sum(source.draws for source in limited) > MAX_BOUNDED_DRAWS
        if self.closed and not self._too_many:
            self._guarantee = make(augmented(readings, limited), self._noise_with([]), outliers)
        else:
            self._guarantee = make(readings, noise, outliers)
        self._whole_size = self._guarantee.readings.size
        self.set = self._guarantee.set
        if self._whole_size > readings.size:
            self.set = ProjectedSet(cast(LinearSet, self.set), readings.size, outliers)
        self.cheap_limits = self._guarantee.cheap_limits

    def _noise_with(self, shared: Sequence[SharedLikelihood]) -> Noise:
        """The errors of each reading, and these shared ones."""
        pairs = zip(self.noise.parts, self.likelihood.sources, strict=True)
        parts = [part for part, source in pairs if not source.is_shared or source in shared]
        return parts[0] if len(parts) == 1 else Sum(tuple(parts))

    @cached_property
    def _own(self) -> Likelihood:
        return self._noise_with([]).likelihood(self.likelihood.count)

    @cached_property
    def _true_factors(self) -> dict[SharedLikelihood, Floats]:
        fit = self.linearisation()
        return {source: source.true_factors(fit, self.likelihood.size) for source in self._shared}

    def _can_be_parameters(self, shared: Sequence[SharedLikelihood]) -> bool:
        """Whether these errors are few and uniform, so that they are parameters with prior limits and no more."""
        most = MAX_WALKED_DRAWS if self._own.is_flat else MAX_CHAINED_DRAWS
        if not self._own.is_stated or sum(source.draws for source in shared) > most:
            return False
        return all(source.each.is_flat and self._true_factors[source] is source.factors for source in shared)

    @cached_property
    def _is_flat(self) -> bool:
        """Whether the density is uniform on the set of the guarantee."""
        return self.closed and self._own.is_flat and self._can_be_parameters(self._shared)

    @cached_property
    def _absorbed(self) -> list[Absorbed]:
        return [] if self._is_flat else self._followed

    @cached_property
    def _followed(self) -> list[Absorbed]:
        """The errors that the model's terms can follow exactly."""
        # Prior limits on the parameters would say something of an error that moves them.
        if len(self.readings.prior):
            return []
        squares = self.squares
        basis = squares.X @ squares.root
        absorbed = []
        for source in self._shared:
            if source.is_stated and source.draws <= squares.rank:
                columns = source.columns(self._true_factors[source]) / self.likelihood.size[:, None]
                steps = np.linalg.lstsq(basis, columns, rcond=None)[0]
                left = np.linalg.norm(columns - basis @ steps, axis=0)
                tolerance = FOLLOWED + 100 * squares.rounding / (np.linalg.norm(squares.y) + squares.rounding)
                if (left <= tolerance * np.linalg.norm(columns, axis=0)).all():
                    absorbed.append(Absorbed(source, squares.root @ steps))
        return absorbed

    @cached_property
    def _inner(self) -> LinearPosterior:
        """The posterior without the absorbed errors."""
        if not self.has_distribution or self._is_flat:
            return self._guarantee
        absorbed = [error.source for error in self._absorbed]
        readings = centred(self.readings, absorbed)
        others = [source for source in self._shared if source not in absorbed]
        if self._can_be_parameters(others):
            return self._make(augmented(readings, others), self._noise_with([]), self.outliers)
        return self._make(readings, self._noise_with(others), self.outliers)

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return self._inner.convex and all(error.source.each.is_log_concave for error in self._absorbed)

    @property
    def learned(self) -> Likelihood:  # type: ignore[override]
        return self._inner.learned

    @property
    def polytope(self) -> Polytope | None:
        return self._guarantee.polytope if self._whole_size == self.readings.size else None

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        self.require_determined(target)
        return self._guarantee.limits(padded(target, self._whole_size))

    def require_determined(self, target: Floats) -> None:
        moving = self.reduction.moves(target).any(axis=0)
        if moving.any():
            raise self.readings.undetermined(self.reduction.directions[moving])

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats] | None:
        if self.closed and self._too_many:
            return np.zeros(len(target)), np.zeros(len(target))
        return self._guarantee.inner_limits(padded(target, self._whole_size))

    def inner_point(self) -> Floats:
        return self._guarantee.inner_point()[: self.readings.size]

    def rounding_bound(self, target: Floats) -> Floats:
        return self._inner.rounding_bound(padded(target, self._inner.readings.size))

    def sampler(self, rng: np.random.Generator) -> Sampler:
        if self.closed:
            self.limits(np.zeros((1, self.readings.size)))  # a conflict is best told in the terms of the whole sum
        return SharedDraws(self._inner.sampler(rng), self.readings.size, self._absorbed, rng)

    def without(self, names: Sequence[str]) -> LinearPosterior | None:
        if len(self.readings.prior):
            return None
        kept = [source for source in self._shared if source.name not in names]
        readings = centred(self.readings, [source for source in self._shared if source not in kept])
        if kept:
            return SharedPosterior(readings, self._noise_with(kept), self.outliers, self._make)
        return self._make(readings, self._noise_with([]), self.outliers)

    def exact_draws(self, sampler: Sampler, points: Floats) -> Floats:
        assert isinstance(sampler, SharedDraws)
        size = self.readings.size
        if not self._absorbed:
            return self._inner.exact_draws(sampler.inner, points)[:, :size]
        inner = sampler.inner.parameters(sampler.inner_points(points))
        params = sampler.parameters(points) + (self._inner.within_set(inner) - inner)[:, :size]
        return self._guarantee.within_set(params) if self._whole_size == size else params

    def representative(self, sampler: Sampler, points: Floats) -> Floats:
        # Where a large shared error cancels, the chance in the mean of its draws would exceed the limits that are left.
        if not isinstance(sampler, SharedDraws):
            return super().representative(sampler, points)
        if not (self._is_flat and self.convex):
            return super().representative(sampler, sampler.centred(points))
        middle = column_means(points)
        params = sampler.parameters(middle)
        draws = self._parameter_draws(sampler, middle[None])
        for error in self._followed:
            if error.source.name in draws:
                params = params + error.moves @ draws[error.source.name][0]
        return self.within_set(params)

    def _parameter_draws(self, sampler: SharedDraws, points: Floats) -> dict[str, Floats]:
        """For each error that is a further parameter, by name, its standardised draws at these points."""
        params = sampler.inner.parameters(sampler.inner_points(points))[:, self.readings.size :]
        names = np.array(self._inner.readings.names[self.readings.size :])
        return {name: params[:, names == name] for name in set(names)}

    def within_set(self, params: Floats) -> Floats:
        if self._whole_size == self.readings.size:
            return self._guarantee.within_set(params)
        if self._inner.likelihood.is_stated or params.ndim > 1:
            return params
        middle = self.inner_point()
        for _ in range(MAX_RETRACTIONS):
            if self.set.contains(params):
                return params
            params = middle + RETRACTION * (params - middle)
        return middle

    def learned_errors(self, params: Floats, rng: np.random.Generator) -> Floats:
        # The parameters have been moved by the absorbed errors, which would show as a poor fit, so they are drawn anew.
        inner = self._inner
        if inner.likelihood.is_normal and not inner.likelihood.is_stated:
            sampler = inner.sampler(rng)
            params = rng.permutation(np.resize(sampler.parameters(sampler.draw(len(params)).points), params.shape))
        return inner.learned_errors(params, rng)

    def shared_draws(
        self, wanted: Mapping[str, Sequence[str]], sampler: Sampler, points: Floats, rng: np.random.Generator
    ) -> dict[str, Floats]:
        assert isinstance(sampler, SharedDraws)
        drawn = sampler.absorbed_draws(points) | self._parameter_draws(sampler, points)
        inner_points = sampler.inner_points(points)
        found = {}
        for source in self._shared:
            if source.name in wanted and source.name in drawn:
                groups = source.groups_of(wanted[source.name])
                found[source.name] = np.where(groups >= 0, drawn[source.name][:, groups], np.nan)
        others = {name: labels for name, labels in wanted.items() if name not in found}
        return found | self._inner.shared_draws(others, sampler.inner, inner_points, rng) if others else found

    def deciding(self) -> Ints:
        return self._guarantee.deciding()

    def suspects(self) -> Ints:
        return self._inner.suspects()

    def assumptions(self) -> list[str]:
        notes = [*self._inner.assumptions()] if self.has_distribution else self.likelihood.notes()
        notes += [note for source in self._shared for note in source.notes() if note not in notes]
        if self.closed and self._too_many:
            notes.append(
                f"With over {MAX_BOUNDED_DRAWS} shared draws, the guaranteed limits give each row the sum of all the "
                "limits, and so are wider than need be."
            )
        return notes
