"""The errors of further readings, as draws that go with a batch of draws of the parameters."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from tightfit._utils.arrays import Floats, robust_sd
from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.noise import Noise
from tightfit.noise.source import Source, sources_of
from tightfit.posteriors.density import ParameterDensity
from tightfit.sampling.draws import Sampler

#: The mean of more readings than this has the shape of the mean of this many.
MOST_AVERAGED = 32
#: A learned size counts at this share when it is to spread the rounding, as too large a one would narrow the limits.
CAUTIOUS_SHARE = 0.6


def steady_share(rounding: Likelihood, spreading: Floats | float) -> Floats:
    """The share of the rounding's variance that repeated readings have in common, under noise of this variance."""
    return np.exp(-(np.pi**2) * spreading / rounding.size**2)


def spreading_variance(error: Likelihood, sd: Floats) -> Floats:
    """What an error with this standard deviation counts for in making repeated readings differ."""
    share = 1.0 if error.is_normal and error.is_stated else CAUTIOUS_SHARE
    return (share * sd) ** 2


def may_be_steady(error: Likelihood, density: ParameterDensity) -> bool:
    """Whether a fit has learned this error in a form that repeated readings may have in common, such as a drift."""
    return not (error.is_stated or error.is_normal or density.fitted.learned.repeats_are_independent)


@dataclass
class ErrorTerms:
    """Each row's error is center + Σ scales[k] · draws[k], and then anything from `low` to `high`."""

    center: Floats
    low: Floats
    high: Floats
    scales: list[Floats] = field(default_factory=list)
    draws: list[Floats] = field(default_factory=list)

    def add(self, factors: Floats, draws: Floats) -> None:
        """One more variable. No scale may be negative, so factors of both signs take two."""
        for sign in (1, -1):
            scales = np.maximum(sign * factors, 0.0)
            if scales.any():
                self.scales.append(scales)
                self.draws.append(sign * draws)


class FurtherErrors:
    """For some `points` of a density's sampler."""

    def __init__(self, density: ParameterDensity, sampler: Sampler, points: Floats, seed: int) -> None:
        self._density = density
        self._sampler = sampler
        self._points = points
        self._seed = seed
        self._kept: dict[object, Floats] = {}
        self._kept_shared: dict[object, dict[str, Floats]] = {}

    def sized(self, source: Source, growth: Callable[[], Floats | float] = lambda: 1.0) -> Source:
        """A source with the size that the fit learned, if none was stated. `growth` is as for `terms`."""
        if source.is_stated:
            return source
        size = robust_sd(self._single(source.error, 0))
        return replace(source, learned_size=size if source.shared else size * growth())

    def growth(self, values: Floats, inputs: Floats | None) -> Floats:
        """The factor on a learned error at rows where the model has these values, and these inputs if known."""
        return self._density.fitted.learned.relative_sizes(values, inputs)

    def terms(self, noise: Noise, count: int, growth: Callable[[], Floats]) -> ErrorTerms:
        """For `count` readings with this noise. `growth` gives each one's factor on a learned error."""
        named = sources_of(noise, count)
        repeated = [source for source in named if source.shared and source.name in noise.same_draws]
        missing = set(noise.same_draws) - {source.name for source in repeated}
        if missing:
            raise InputError(f"The readings are to share the {min(missing)}, but their noise= has no such part.")
        sources = [source.error for source in named]
        terms = ErrorTerms(np.zeros(count), np.zeros(count), np.zeros(count))
        spreading = np.zeros(count)
        for k, source in enumerate(sources):
            if not source.has_distribution:
                terms.low += source.low
                terms.high += source.high
                continue
            terms.center += source.center
            if (shared := named[k].shared) and named[k] not in repeated:
                terms.add(shared.factors, self._single(shared, k))
            if not (source.is_shared or source.has_rounding):
                sizes = source.size if source.is_stated else source.size * growth()
                terms.add(sizes, self._mean(source, k, noise.mean_of))
                if noise.mean_of > 1:
                    spreading += spreading_variance(source, sizes * robust_sd(self._single(source, k)))
        for k, source in enumerate(sources):
            if source.has_rounding:
                self._add_rounding(terms, source, k, noise.mean_of, spreading)
        self._add_same_draws(terms, sources, [one.shared for one in repeated if one.shared])
        return terms

    def standard_mean(self, error: Likelihood, count: int) -> Floats:
        """For each draw, the standardised error of the mean of `count` readings that have only this error."""
        return self._mean(error, 0, count)

    def _rng(self, position: int, *purpose: int) -> np.random.Generator:
        """The same numbers each time, so that limits can be compared and kept."""
        return np.random.default_rng([self._seed, 1 + position, *purpose])

    def _single(self, source: Likelihood, position: int) -> Floats:
        """The standardised error of one reading, for each draw."""
        if source.is_stated:
            return source.new_errors(len(self._points), self._rng(position), _no_residuals)
        key = source.learns_shape, source.is_bounded, source.name if source.is_shared else None
        if key not in self._kept:
            params = self._density.fitted_draws(self._sampler, self._points)
            self._kept[key] = self._density.fitted.new_errors(source, params, self._rng(position))
        return self._kept[key]

    def _mean(self, source: Likelihood, position: int, count: int) -> Floats:
        """The same for the mean of `count` readings."""
        single = self._single(source, position)
        if count == 1:
            return single
        if source.is_normal:
            return single / count**0.5
        if may_be_steady(source, self._density):
            raise InputError(
                f"{source.name} allows for errors that repeated readings have in common, such as a drift or a steady "
                "rounding, which no mean reduces. For mean_of=, state the readings' errors with noise=, or fit with "
                "Gaussian() or Rounded(...) + Gaussian()."
            )
        rng = self._rng(position, count)
        averaged = min(count, MOST_AVERAGED)
        mean = np.mean([rng.permutation(single) for _ in range(averaged)], axis=0)
        has_variance = not source.is_stated or np.isfinite(source.sd).all()
        return mean * (averaged / count) ** 0.5 if has_variance else mean

    def _add_rounding(
        self, terms: ErrorTerms, source: Likelihood, position: int, count: int, spreading: Floats
    ) -> None:
        """A mean reduces rounding only as far as noise, of the variance `spreading`, makes the readings differ."""
        if count == 1:
            terms.add(source.size, self._single(source, position))
            return
        common = steady_share(source, spreading)
        terms.add(source.size * np.sqrt(common), self._single(source, position))
        terms.add(source.size * np.sqrt(1 - common), self._mean(source, position, count))

    def _add_same_draws(self, terms: ErrorTerms, sources: list[Likelihood], repeated: list[SharedLikelihood]) -> None:
        """The errors that the readings share with the fit. A group that the fit did not have gets a new draw."""
        shared = {error.name: error for error in repeated if error.has_distribution}
        wanted = {name: tuple(error.labels) for name, error in shared.items()}
        if not wanted:
            return
        key = tuple(wanted.items())
        if key not in self._kept_shared:
            rng = self._rng(len(sources))
            self._kept_shared = {key: self._density.shared_draws(wanted, self._sampler, self._points, rng)}
        for name, draws in self._kept_shared[key].items():
            source = shared[name]
            for group, own in enumerate(draws.T):
                if np.isnan(own[0]):
                    own = self._single(source, sources.index(source))
                terms.add(np.where(source.groups == group, source.factors, 0.0), own)


def _no_residuals(function: object) -> Floats:
    raise AssertionError("an error that is stated in full needs no residuals")
