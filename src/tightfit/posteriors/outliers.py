"""Up to k rows may be wrong by any amount."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import ConvergenceError, InputError
from tightfit.likelihoods.stated import StatedLaw, is_stated
from tightfit.noise import Bounded, Density, Gaussian, Learned, Noise
from tightfit.observations.readings import Readings
from tightfit.posteriors.annealing import annealed
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.elliptical import GaussianPosterior
from tightfit.posteriors.feasible.outliers import OutlierSet
from tightfit.posteriors.feasible.polytope import ConsistencySet
from tightfit.posteriors.learned import LearnedPosterior
from tightfit.posteriors.linear import LinearPosterior
from tightfit.posteriors.stated import StatedPosterior
from tightfit.sampling.draws import Sampler
from tightfit.sampling.spherical import Elliptical
from tightfit.sampling.walk import uniform_on
from tightfit.sets.polytope import Polytope
from tightfit.solvers.trimming import standing_out


def require_outlier_law(noise: Noise, outliers: int, spare: int) -> None:
    """Refuse outliers among errors that are not independent, and more of them than the `spare` rows."""
    if not (is_stated(noise) or isinstance(noise, Bounded | Learned) or getattr(noise, "known", True) is False):
        raise InputError(f"outliers needs independent errors, and {noise} ties them together. Use Gaussian(sd=...).")
    if outliers > spare:
        raise InputError(f"outliers={outliers} would leave fewer rows than parameters. The most is {max(spare, 0)}.")


def outlier_posterior(readings: Readings, noise: Noise, outliers: int) -> Posterior:
    """The mixture for a stated law; for one that comes from the data, the law of the rows that do not stand out."""
    require_outlier_law(noise, outliers, len(readings.y) - (0 if len(readings.prior) else readings.size))
    kind = _Mixed if is_stated(noise) else _Trimmed if isinstance(noise, Learned | Gaussian) else _WithOutliers
    return kind(readings, noise, outliers)


class _WithOutliers(LinearPosterior):
    """The set, which is all that there is for `Bounded`."""

    set: Any

    def __init__(self, readings: Readings, noise: Noise, outliers: int) -> None:
        LinearPosterior.__init__(self, readings, noise)
        self.outliers, self.has_distribution = outliers, not isinstance(noise, Bounded)
        self.closed = not self.has_distribution or bool(self.record.two_sided.all())
        self.cheap_limits = not self.closed
        if self.closed or np.isfinite([self.record.low, self.record.high]).any():
            self.set = OutlierSet(readings, self.record, outliers)

    @property
    def polytope(self) -> Polytope | None:
        return self.set._single if self.closed else None

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        if self.closed:
            return super().limits(target)
        self.require_determined(target)
        endless = np.full(len(self.record), np.inf)  # a one-sided law with outliers guarantees nothing worth a search
        return ConsistencySet(self.readings, replace(self.record, low=-endless, high=endless))._open_limits(target)

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats] | None:
        if not self.closed or self.polytope is not None or self.set._box[2]:
            return None
        try:
            return self.set._piece[0].limits(target)
        except ConvergenceError:
            return np.zeros(len(target)), np.zeros(len(target))

    def inner_point(self) -> Floats:
        return self.set._piece[0].body.origin.clip(self.readings.lower, self.readings.upper)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        raise NotImplementedError

    def suspects(self) -> Ints:
        return self.set._piece[1]

    def _assumed(self) -> list[str]:
        return ["The errors have limits but no law, so all the limits are the guaranteed ones."]

    def notes(self) -> list[str]:
        suspects = self.suspects()
        found = f"The suspects are {self.readings.phrase(suspects)}." if len(suspects) else "No row stands out."
        notes = [*self._assumed(), f"Up to {self.outliers} of the rows may be wrong by any amount. {found}"]
        if self.closed and self.polytope is None and not self.set._box[2]:
            notes.append("The exact guaranteed limits cost too much, so these are wider ones.")
        return notes


class _Mixed(_WithOutliers, StatedPosterior):
    def __init__(self, readings: Readings, noise: Noise, outliers: int) -> None:
        _WithOutliers.__init__(self, readings, noise, outliers)
        self.law = StatedLaw(noise, len(readings.y), outliers)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        (X, y), flat, prior, law = (
            self._rows,
            not isinstance(self.noise, Density | Gaussian),
            self.readings.prior,
            self.law,
        )
        if flat and self.polytope is not None:
            sampler = uniform_on(self.polytope.body, rng)
        elif self.closed:
            hull, near = self.set._hull() if self.polytope is None else self.polytope, np.ones(len(y), bool)
            if flat:  # rows that the whole hull keeps are alike, and only their number matters
                lower, upper = hull.limits(np.eye(X.shape[1]))
                near = np.abs(y - X @ (lower + upper) / 2) + np.abs(X) @ (upper - lower) / 2 > 1 - 1e-6
                near[: self.outliers + 1] = True
            sampler = annealed(X[near], y[near], law.likelihood, prior, hull, rng, confined=True, pieces=law.pieces)
        else:
            sampler = annealed(X, y, law.likelihood, prior, self._bulk(self.outliers), rng, pieces=law.pieces)
        return self._tested(sampler, rng)

    @cached_property
    def _suspects(self) -> Ints:
        (X, y), sampler = self._rows, self.sampler(np.random.default_rng(0))
        params = sampler.parameters(sampler.draw(500, thinned=True).points)
        return self.law.suspects(y - params[:: 1 + len(params) * len(y) // 2**22] @ X.T)

    def suspects(self) -> Ints:
        return self._suspects

    def _assumed(self) -> list[str]:
        return [self.law.note()]


class _Trimmed(_WithOutliers):
    """With no stated size, an outlier can only be told by standing out. One that does not is learned as an error."""

    @cached_property
    def _suspects(self) -> Ints:
        return standing_out(*self.readings.standardised(self.noise), self.outliers)

    @cached_property
    def _rest(self) -> LinearPosterior:
        readings, count = self.readings, len(self.readings.y)
        kept = np.delete(np.arange(count), self.suspects())
        rest = replace(readings, X=readings.X[kept], y=readings.y[kept], labels=readings.labelled(kept))
        noise = self.noise.of_rows(kept, count)
        return GaussianPosterior(rest, noise) if isinstance(noise, Gaussian) else LearnedPosterior(rest, noise)

    def suspects(self) -> Ints:
        return np.union1d(self._suspects, super().suspects() if self.closed else self._suspects)

    @property
    def elliptical(self) -> Elliptical | None:
        return self._rest.elliptical

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return self._rest.sampler(rng)

    def within_set(self, params: Floats) -> Floats:
        if not self.closed:
            return params
        inside = self.set.holds(np.atleast_2d(params)).reshape(*params.shape[:-1], 1)
        return np.where(inside, params, self.set._piece[0].retracted(params))

    def new_errors(self, params: Floats, rng: np.random.Generator) -> Floats:
        return self._rest.new_errors(params, rng)

    def _assumed(self) -> list[str]:
        return self._rest.notes()
