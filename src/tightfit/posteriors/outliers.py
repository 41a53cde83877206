"""Up to k rows may be wrong by any amount."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import ConvergenceError
from tightfit.likelihoods.base import Likelihood
from tightfit.noise import Noise
from tightfit.observations.readings import Readings
from tightfit.posteriors.annealing import annealed, around_bulk, facets_in_frame
from tightfit.posteriors.feasible.outliers import OutlierSet
from tightfit.posteriors.feasible.polytope import ConsistencySet
from tightfit.posteriors.joined import require_spare_outliers
from tightfit.posteriors.linear import LinearPosterior
from tightfit.sampling.draws import Sampler
from tightfit.sampling.spherical import Elliptical
from tightfit.sampling.staircase import Staircase, Steps
from tightfit.sampling.walk import uniform_on
from tightfit.sets.polytope import Polytope
from tightfit.solvers.programmes import finite_sides
from tightfit.solvers.strips import accurate_residuals
from tightfit.solvers.trimming import standing_out

#: A standardised residual that stays this far inside ±1 is sure to keep its limits, despite rounding.
SAFELY_INSIDE = 1e-6
#: With more parameters a polytope fills too little of its box for rejection sampling.
MOST_FOR_REJECTION = 6
#: Suspects are judged at this many draws, or at fewer if their residuals would be more numbers than this.
SUSPECT_DRAWS = 500
SUSPECT_NUMBERS = 2**22


class OutlierPosterior(LinearPosterior):
    """The set, which is all that there is for errors with no distribution."""

    def __init__(self, readings: Readings, noise: Noise, outliers: int) -> None:
        needed = 0 if len(readings.prior) else readings.size
        require_spare_outliers(outliers, len(readings.y) - needed)
        super().__init__(readings, noise, outliers)
        self.cheap_limits = not self.closed
        self.union = OutlierSet(readings, self.record, outliers)
        if self.closed or self.record.limited.any():
            self.set = self.union

    @property
    def polytope(self) -> Polytope | None:
        return self.union.single if self.closed else None

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        if self.closed:
            return self.union.limits(target)
        self.require_determined(target)
        # One-sided limits with outliers guarantee nothing that is worth a search, so only the prior's remain.
        endless = np.full(len(self.record), np.inf)
        return ConsistencySet(self.readings, replace(self.record, low=-endless, high=endless)).open_limits(target)

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats] | None:
        if not self.closed or self.union.is_exact:
            return None
        try:
            return self.union.piece.polytope.limits(target)
        except ConvergenceError:
            return np.zeros(len(target)), np.zeros(len(target))

    def inner_point(self) -> Floats:
        return self.union.piece.polytope.body.origin.clip(self.readings.lower, self.readings.upper)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        raise NotImplementedError

    def suspects(self) -> Ints:
        return self.union.piece.dropped

    def notes(self) -> list[str]:
        notes = super().notes()
        if self.closed and not self.union.is_exact:
            notes.append("The exact guaranteed limits cost too much, so these are wider ones.")
        return notes


class MixturePosterior(OutlierPosterior):
    """For a stated distribution: a mixture over every choice of the outliers."""

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return self.tested(self._untested(rng), rng)

    def _untested(self, rng: np.random.Generator) -> Sampler:
        likelihood = self.likelihood
        if likelihood.is_flat and self.polytope is not None:
            return uniform_on(self.polytope.body, rng)
        X, y = self.readings.standardised(likelihood)
        prior = self.readings.prior
        if likelihood.is_flat and self.closed and self.readings.size <= MOST_FOR_REJECTION:
            exact = self._by_rejection(X, y, rng)
            if exact is not None:
                return exact
        start = self._start(X, y)
        if likelihood.is_flat:
            near = self._may_break(X, y, *start.limits(np.eye(X.shape[1])))
            X = X[near]
            y = y[near]
        return annealed(X, y, likelihood.log_density, prior, start, rng, confined=self.closed, multimodal=True)

    def _by_rejection(self, X: Floats, y: Floats, rng: np.random.Generator) -> Sampler | None:
        """Independent draws, if they are quick. A flat density falls by a step with each row that is broken."""
        boxes = self.union.nested_boxes()
        if boxes is None:
            return None
        residuals, _ = accurate_residuals(X, y, boxes.origin)
        rows = X @ boxes.basis
        near = self._may_break(rows, residuals, boxes.lower[-1], boxes.upper[-1])
        normals, offsets, _ = finite_sides(rows[near], residuals[near] - 1, residuals[near] + 1)
        broken = 2 * np.tri(self.outliers + 1, k=-1)  # residuals of which none, one, two and so on are outside ±1
        prior = facets_in_frame(self.readings.prior, boxes.origin, boxes.basis)
        sampler = Staircase(boxes, Steps(self.likelihood.log_density(broken), (normals, offsets), prior), rng)
        return sampler if sampler.is_quick else None

    def _start(self, X: Floats, y: Floats) -> Polytope:
        """A polytope that holds the whole set, or if that has no end, the bulk of the posterior."""
        if self.closed:
            return self.polytope or self.union.hull()
        return around_bulk(X, y, self.outliers, self.readings.prior)

    def _may_break(self, X: Floats, y: Floats, lower: Floats, upper: Floats) -> Bools:
        """The standardised rows that some point of a box breaks. Of the others only the number matters."""
        farthest = np.abs(y - X @ (lower + upper) / 2) + np.abs(X) @ (upper - lower) / 2
        near = farthest > 1 - SAFELY_INSIDE
        near[: self.outliers + 1] = True
        return near

    @cached_property
    def _suspects(self) -> Ints:
        sampler = self.sampler(np.random.default_rng(0))
        params = sampler.parameters(sampler.draw(SUSPECT_DRAWS, thinned=True).points)
        stride = 1 + len(params) * len(self.record) // SUSPECT_NUMBERS
        return self.likelihood.suspects(self.residuals(params[::stride]))

    def suspects(self) -> Ints:
        return self._suspects


class TrimmedPosterior(OutlierPosterior):
    """With no stated size, an outlier can only be told by standing out. One that does not is learned as an error.

    The rows that are left get a posterior of the given `kind`.
    """

    def __init__(self, readings: Readings, noise: Noise, outliers: int, kind: type[LinearPosterior]) -> None:
        super().__init__(readings, noise, outliers)
        self._kind = kind

    @cached_property
    def _standing_out(self) -> Ints:
        return standing_out(*self.readings.standardised(self.likelihood), self.outliers)

    def suspects(self) -> Ints:
        if self.closed:
            return np.union1d(self._standing_out, super().suspects())
        return self._standing_out

    @cached_property
    def _rest(self) -> LinearPosterior:
        count = len(self.readings.y)
        kept = np.delete(np.arange(count), self.suspects())
        return self._kind(self.readings.of_rows(kept), self.noise.of_rows(kept, count))

    @property
    def elliptical(self) -> Elliptical | None:
        return self._rest.elliptical

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return self._rest.sampler(rng)

    def within_set(self, params: Floats) -> Floats:
        if not self.closed:
            return params
        inside = self.union.holds(np.atleast_2d(params)).reshape(*params.shape[:-1], 1)
        return np.where(inside, params, self.union.piece.polytope.retracted(params))

    @property
    def learned(self) -> Likelihood:  # type: ignore[override]
        return self._rest.learned

    def learned_errors(self, params: Floats, rng: np.random.Generator) -> Floats:
        return self._rest.learned_errors(params, rng)

    def shared_draws(
        self, wanted: Mapping[str, Sequence[str]], sampler: Sampler, points: Floats, rng: np.random.Generator
    ) -> dict[str, Floats]:
        return self._rest.shared_draws(wanted, sampler, points, rng)

    def relative_sizes(self, values: Floats, inputs: Floats | None) -> Floats:
        return self._rest.relative_sizes(values, inputs)

    def for_risk(self, risk: float) -> Self:
        same = copy.copy(self)
        vars(same)["_rest"] = self._rest.for_risk(risk)
        return same

    def assumptions(self) -> list[str]:
        return self._rest.assumptions()
