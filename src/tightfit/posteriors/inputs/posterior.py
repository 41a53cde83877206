"""The posterior of a model whose inputs have errors: one ordinary fit for the density, and others for the set."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import InconsistentDataError, InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.goodness import FitTest
from tightfit.noise import Gaussian, Noise
from tightfit.noise.base import Sum
from tightfit.noise.carried import carried
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.feasible.union import UnionSet
from tightfit.posteriors.inputs.adjustment import Adjustment
from tightfit.posteriors.inputs.model import NoGuarantee, NoisyInputs
from tightfit.posteriors.inputs.sandwich import Sandwich
from tightfit.posteriors.inputs.steady import steady_root
from tightfit.posteriors.inputs.tangent import Tangent
from tightfit.posteriors.joined import JoinedPosterior
from tightfit.posteriors.retraction import retract
from tightfit.sampling.draws import Sampler
from tightfit.sampling.moved import MovedDraws
from tightfit.sampling.spherical import Elliptical

#: Linearising can empty a set that is very small. The inputs' errors are then widened by these factors in turn.
WIDENINGS = (1.0, 1.02, 1.1, 1.5)


class InputPosterior(Posterior):
    """For any model and any noise on its readings."""

    def __init__(self, model: NoisyInputs) -> None:
        self.model = model
        ones = np.ones(model.count)
        parts = [carried(error.noise, ones, error.name) for error in model.errors]
        self.has_distribution = Sum((model.noise, *parts)).likelihood(model.count).has_distribution
        self._why_no_guarantee = ""
        self._cases = self._guarantee()
        self.set = self._cases[0].set if len(self._cases) == 1 else UnionSet([case.set for case in self._cases])
        self.cheap_limits = self._cases[0].cheap_limits

    def _guarantee(self) -> list[Posterior]:
        model = self.model
        limits = model.noise.likelihood(model.count).reach()
        if np.isfinite(limits).any() and all(source.is_bounded for source in model.sources):
            try:
                return model.cases()
            except NoGuarantee as reason:
                self._why_no_guarantee = f"There are no guaranteed limits, because {reason}."
        if not self.has_distribution:
            why = self._why_no_guarantee or "Errors in an input need both their limits."
            raise InputError(f"{why} For probable limits, give every error a distribution, such as Uniform.")
        # Errors with no bound leave only the prior limits.
        return [model.posterior(model.frame, np.arange(model.count), None, Gaussian(sd=1.0))]

    @cached_property
    def adjustment(self) -> Adjustment:
        """The estimate by least squares, with the inputs that it takes to be the true ones."""
        return Adjustment.of(self.model)

    @cached_property
    def _sandwich(self) -> Sandwich:
        return Sandwich(self.adjustment)

    @cached_property
    def density(self) -> Posterior:
        """The ordinary fit at the adjusted inputs, whose readings also have the errors of those.

        Adjusting would hide the readings' grid and the shape of their errors from the default noise. So where the
        inputs' errors are minor, the rows stay as they were read.
        """
        model = self.model
        if self._sandwich.is_minor:
            return model.posterior(model.frame, np.arange(model.count), np.zeros(model.count), self._noise_as_read())
        for widening in WIDENINGS[:-1]:
            posterior = self._ordinary(widening)
            try:
                posterior.require_determined(np.eye(1, self.set.size))
            except InconsistentDataError:
                continue
            return posterior
        return self._ordinary(WIDENINGS[-1])

    def _noise_as_read(self) -> Noise:
        """That of the readings, and the errors of the inputs that no residual can show."""
        as_read = replace(
            self.adjustment, tangent=Tangent.at(self.model, self.model.inputs, self.adjustment.tangent.params)
        )
        pairs = zip(as_read.input_parts(), self.model.sources, strict=True)
        return sum((part for part, source in pairs if source.couples_rows), self.model.noise)

    def _ordinary(self, widening: float) -> Posterior:
        model = self.model
        adjusted, shifts = self.adjustment.stand_in
        parts = [*adjusted.reading_parts, *adjusted.input_parts(widening)]
        noise = sum(parts[1:], parts[0])
        return model.posterior(model.frame_at(adjusted.tangent.inputs), np.arange(model.count), shifts, noise)

    def _with_density(self, density: Posterior) -> Self:
        other = copy.copy(self)
        other.density = density
        return other

    def _stretched(self, steps: Floats) -> Floats:
        """Columns of steps of the parameters, as the errors that are left in the inputs lengthen them."""
        outward, inward = self._sandwich.stretch
        return steps + outward @ (inward @ steps)

    @cached_property
    def _steady(self) -> Floats:
        return steady_root(self._sandwich)

    def _moved(self, params: Floats) -> Floats:
        center = self.adjustment.tangent.params
        return center + self._stretched((params - center).T).T

    def for_risk(self, risk: float) -> Self:
        if not self.has_distribution:
            return self
        density = self.density.for_risk(risk)
        return self if density is self.density else self._with_density(density)

    def without(self, names: Sequence[str]) -> Self | None:
        density = self.density.without(names)
        return None if density is None else self._with_density(density)

    @property
    def elliptical(self) -> Elliptical | None:
        plain = self.density.elliptical if self.has_distribution else None
        if plain is None:
            return None
        root = self._stretched(plain.root)
        if self._steady.size:
            root = np.transpose(np.linalg.qr(np.hstack([root, self._steady]).T, mode="r"))
        return replace(plain, center=self._moved(plain.center), root=root)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        plain = self.density.sampler(rng)
        return MovedDraws(plain, self._moved(plain.origin), self._stretched(plain.basis), self._steady, rng)

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        lower, upper = np.stack([case.limits(target) for case in self._cases], axis=1)
        return lower.min(axis=0), upper.max(axis=0)

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats]:
        """The set may hold a little more than can fit, so nothing is claimed of how far that reaches."""
        return np.zeros(len(target)), np.zeros(len(target))

    def inner_point(self) -> Floats:
        return self._cases[0].inner_point()

    def within_set(self, params: Floats) -> Floats:
        points = np.atleast_2d(params).clip(*self.model.bounds)
        has_shared = any(part.likelihood(self.model.count).is_shared for part in self.model.noise.parts)
        if has_shared and len(points) > 1:  # each point would take a linear programme
            return points
        retract(points, self.set.holds, self.inner_point)
        return points.reshape(params.shape)

    def exact_draws(self, sampler: Sampler, points: Floats) -> Floats:
        return self.within_set(sampler.parameters(points))

    def representative(self, sampler: Sampler, points: Floats) -> Floats:
        return self.within_set(self._moved(self.density.representative(*cast(MovedDraws, sampler).unmoved(points))))

    def rounding_bound(self, target: Floats) -> Floats:
        return self.density.rounding_bound(target)

    def source_errors(self, source: Likelihood, params: Floats, rng: np.random.Generator) -> Floats:
        return self.density.source_errors(source, params, rng)

    @property
    def repeats_are_independent(self) -> bool:
        return self.density.repeats_are_independent

    def shared_draws(
        self, wanted: Mapping[str, Sequence[str]], sampler: Sampler, points: Floats, rng: np.random.Generator
    ) -> dict[str, Floats]:
        return self.density.shared_draws(wanted, *cast(MovedDraws, sampler).unmoved(points), rng)

    def relative_sizes(self, values: Floats, inputs: Floats | None) -> Floats:
        return self.density.relative_sizes(values, inputs)

    def classical(self) -> tuple[Floats, Floats, int]:
        center, root, freedom = self.density.classical()
        return self._moved(center), self._stretched(root), freedom

    def fit_tests(self) -> list[FitTest]:
        """The tests of the noise, on the errors of the readings and the inputs together."""
        return cast(JoinedPosterior, self.density).fit_tests() if self.has_distribution else []

    def notes(self) -> list[str]:
        listed = "; ".join(error.name for error in self.model.errors)
        notes = [f"The fit allows for errors in its inputs ({listed}). The inputs of any new rows are taken as exact."]
        if self.has_distribution:
            notes += cast(JoinedPosterior, self.density).assumptions()
        else:
            notes.append("Some errors have limits but no distribution, so all the limits are the guaranteed ones.")
        if self.has_distribution and self._steady.size:
            notes.append("Rounded values that repeat may have one error in common, and the limits allow for that.")
        return [*notes, self._why_no_guarantee] if self._why_no_guarantee else notes
