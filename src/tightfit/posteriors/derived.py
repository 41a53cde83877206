"""Densities that are made from another: without some rows, or with its draws moved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.likelihoods.gaussian import GaussianLikelihood
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.posteriors.density import FittedDensity, Groups, ParameterDensity
from tightfit.sampling.draws import Draws, Sampler
from tightfit.sampling.spherical import Elliptical, Normal

STANDARD_NORMAL = GaussianLikelihood("a normal step", 1)


@dataclass(frozen=True)
class DerivedDensity(ParameterDensity):
    """By itself, the same as the `inner` density. What that has learned of the errors holds for this one too."""

    inner: ParameterDensity

    def inner_draws(self, sampler: Sampler, points: Floats) -> tuple[Sampler, Floats]:
        """The inner density's sampler, and its part of the points."""
        return sampler, points

    def placed(self, params: Floats) -> Floats:
        """What the inner density's parameters, or each row of them, stand for here."""
        return params

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return self.inner.sampler(rng)

    @property
    def elliptical(self) -> Elliptical | None:
        return self.inner.elliptical

    def for_risk(self, risk: float) -> ParameterDensity:
        inner = self.inner.for_risk(risk)
        return self if inner is self.inner else replace(self, inner=inner)

    def for_box(self) -> ParameterDensity:
        inner = self.inner.for_box()
        return self if inner is self.inner else replace(self, inner=inner)

    def typical(self, sampler: Sampler, points: Floats) -> Floats:
        return self.placed(self.inner.typical(*self.inner_draws(sampler, points)))

    def far_fits(self, sampler: Sampler, points: Floats, risk: float) -> Floats:
        return self.placed(self.inner.far_fits(*self.inner_draws(sampler, points), risk))

    def widened(self, box: Floats, params: Floats, risk: float) -> Floats:
        return self.inner.widened(box, params, risk)

    def moment_weights(self, sampler: Sampler, points: Floats) -> Floats | None:
        return self.inner.moment_weights(*self.inner_draws(sampler, points))

    def classical(self) -> tuple[Floats, Floats, int]:
        return self.inner.classical()

    @property
    def fitted(self) -> FittedDensity:
        return self.inner.fitted

    @property
    def unlinearised(self) -> FittedDensity:
        return self.inner.unlinearised

    def fitted_draws(self, sampler: Sampler, points: Floats) -> Floats:
        return self.inner.fitted_draws(*self.inner_draws(sampler, points))

    def shared_draws(
        self, wanted: Groups, sampler: Sampler, points: Floats, rng: np.random.Generator
    ) -> dict[str, Floats]:
        return self.inner.shared_draws(wanted, *self.inner_draws(sampler, points), rng)

    def without_shared(self) -> tuple[ParameterDensity, Sequence[str]]:
        inner, names = self.inner.without_shared()
        return replace(self, inner=inner) if names else self, names

    def suspects(self) -> Ints:
        return self.inner.suspects()

    def notes(self) -> list[str]:
        return self.inner.notes()


@dataclass(frozen=True)
class TrimmedDensity(DerivedDensity):
    """The density of the rows that are `kept`, when the `wild` ones have been left out as outliers."""

    kept: Ints
    wild: Ints

    def suspects(self) -> Ints:
        return np.union1d(self.wild, self.kept[self.inner.suspects()])


@dataclass(frozen=True)
class Displacement:
    """moves @ z is added to the parameters, for a vector z of independent, standardised draws of a `distribution`."""

    moves: Floats
    distribution: IndependentLikelihood = STANDARD_NORMAL

    @property
    def has_variance(self) -> bool:
        """Whether the distribution has one."""
        return bool(np.isfinite(self.distribution.standard_sd))

    @property
    def spread(self) -> float:
        """What z is divided by in a sampler's points."""
        return self.distribution.standard_sd if self.has_variance else 1.0


class MovedDraws(Sampler):
    """The points of an `inner` sampler, standing for other parameters, and then a coordinate for each step's draws."""

    def __init__(
        self, inner: Sampler, origin: Floats, basis: Floats, steps: Sequence[Displacement], rng: np.random.Generator
    ) -> None:
        self.inner = inner
        self.steps = steps
        self.origin = origin
        self.basis = np.hstack([basis, *(step.moves * step.spread for step in steps)])
        self.chains = inner.chains
        self.independent = inner.independent
        self.effort = inner.effort
        self.affordable = inner.affordable
        self.is_standardised = inner.is_standardised or not all(step.has_variance for step in steps)
        self.confinable = inner.confinable and not steps
        self._rng = rng

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        drawn = self.inner.draw(count, thinned=thinned)
        columns = [drawn.points]
        for step in self.steps:
            values = step.distribution.draw((len(drawn.points), step.moves.shape[1]), self._rng)
            columns.append((values / step.spread).astype(drawn.points.dtype))
        return Draws(np.hstack(columns), drawn.chain)

    def beyond(self, normal: Floats, level: float, starts: Floats) -> Sampler:
        return self.inner.beyond(normal, level, starts)

    def split(self, points: Floats) -> tuple[Floats, list[Floats]]:
        """The inner sampler's part of the points, and each step's z there."""
        ends = np.cumsum([self.inner.basis.shape[1], *(step.moves.shape[1] for step in self.steps)])
        inner, *own = np.split(points, ends, axis=1)
        return inner, [step.spread * draws.astype(float) for step, draws in zip(self.steps, own, strict=False)]


def unchanged(values: Floats) -> Floats:
    """The linear map that does nothing."""
    return values


@dataclass(frozen=True)
class MovedDensity(DerivedDensity):
    """That of image + linear(x − anchor) + the `steps`, for the inner density's x.

    Attributes:
        linear: a linear map of a vector, or of each column of a matrix.
        remarks: sentences for a summary.
    """

    linear: Callable[[Floats], Floats] = unchanged
    anchor: Floats | float = 0.0
    image: Floats | float = 0.0
    steps: Sequence[Displacement] = ()
    remarks: Sequence[str] = field(default_factory=list)

    def inner_draws(self, sampler: Sampler, points: Floats) -> tuple[Sampler, Floats]:
        moved = cast(MovedDraws, sampler)
        return moved.inner, moved.split(points)[0]

    def placed(self, params: Floats) -> Floats:
        return self.image + self.linear((params - self.anchor).T).T

    def sampler(self, rng: np.random.Generator) -> MovedDraws:
        inner = self.inner.sampler(rng)
        return MovedDraws(inner, self.placed(inner.origin), self.linear(inner.basis), self.steps, rng)

    @property
    def is_log_concave(self) -> bool:
        return self.inner.is_log_concave and all(step.distribution.is_log_concave for step in self.steps)

    @property
    def elliptical(self) -> Elliptical | None:
        inner = self.inner.elliptical
        if inner is None or not all(step.distribution.is_normal for step in self.steps):
            return None
        root = self.linear(inner.root)
        if self.steps:
            if not isinstance(inner.spherical, Normal):
                return None
            root = merged_root([root, *(step.moves for step in self.steps)])
        return replace(inner, center=self.placed(inner.center), root=root)

    def moment_weights(self, sampler: Sampler, points: Floats) -> Floats | None:
        return super().moment_weights(sampler, points) if all(step.has_variance for step in self.steps) else None

    def classical(self) -> tuple[Floats, Floats, int]:
        center, root, freedom = self.inner.classical()
        return self.placed(center), self.linear(root), freedom

    def notes(self) -> list[str]:
        return [*self.inner.notes(), *self.remarks]


def merged_root(roots: Sequence[Floats]) -> Floats:
    """A root of the sum of some covariances, from a root of each. It has no more columns than rows."""
    return np.transpose(np.linalg.qr(np.hstack(roots).T, mode="r"))
