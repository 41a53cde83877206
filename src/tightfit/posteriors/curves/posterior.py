"""What the readings say about the parameters of a nonlinear model. The prior is uniform within the bounds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import EPS, Floats, Ints
from tightfit.likelihoods.base import ALL_ROWS, Likelihood, Linearisation, Rows
from tightfit.noise import Bounded
from tightfit.observations.curve_setup import Setup
from tightfit.observations.repeats import require_repeatable
from tightfit.posteriors.curves import sampling
from tightfit.posteriors.feasible.curve import CurveSet
from tightfit.posteriors.joined import JoinedPosterior, require_spare_outliers
from tightfit.reporting import digits
from tightfit.sampling.chains import Chains
from tightfit.sampling.draws import Sampler
from tightfit.sets.paving import TOLERANCE
from tightfit.solvers.squares import Squares, require_spare_rows
from tightfit.solvers.trimming import standing_out

#: A parameter within this share of its range from a bound is held there, and spends no degree of freedom.
AT_BOUND = 1e-9
#: A standardised residual this large comes from a model that is undefined or has overflowed.
UNDEFINED = 1e75


@dataclass(frozen=True)
class _Solution:
    """Least squares on the `kept` rows, its linearisation, and walkers around every good fit."""

    v: Floats
    kept: Ints
    residuals: Floats
    squares: Squares
    floor: float
    points: Floats


class CurvePosterior(JoinedPosterior):
    """For every noise model."""

    cheap_limits = False
    set: CurveSet

    def __init__(self, setup: Setup) -> None:
        require_spare_outliers(setup.outliers, len(setup.y) - 1)
        super().__init__(setup.noise, setup.labels, setup.outliers)
        require_repeatable(setup.model.inputs, setup.y, setup.y_rounding, self.likelihood, setup.labels)
        self.setup = setup
        self.set = CurveSet(setup)

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        lower, upper = self.set.limits(target)
        return lower, upper

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats]:
        paving = self.set.paving
        # The paving of a ball is that of the box around it, whose points need not fit.
        if paving is None or self.likelihood.radius is not None or np.isnan(paving.found).any():
            return np.zeros(len(target)), np.zeros(len(target))
        values = paving.found.reshape(-1, target.shape[1]) @ target.T
        return values.min(axis=0), values.max(axis=0)

    def residuals(self, params: Floats, rows: Rows = ALL_ROWS) -> Floats:
        return self.setup.model.reduced(params, self.setup.standardised)[:, rows]

    @property
    def fitted_rows(self) -> Rows:
        return ALL_ROWS if self.likelihood.is_stated else self.solution.kept

    @cached_property
    def learned(self) -> Likelihood:
        if self.likelihood.is_stated:
            return self.likelihood
        kept = self.solution.kept
        return self.noise.of_rows(kept, len(self.setup.y)).likelihood(len(kept)).learned(self.linearisation())

    def linearisation(self) -> Linearisation:
        setup = self.setup
        found = self.solution
        kept = found.kept
        return Linearisation(
            found.squares,
            found.residuals,
            len(kept),
            setup.model.inputs[kept],
            setup.y[kept],
            setup.model.values(setup.parameters(found.v))[kept],
            rounding=2 * EPS * float(np.linalg.norm(setup.standardised(np.zeros((1, len(setup.y)))))),
            floor=found.floor,
        )

    def chi_square(self, params: Floats) -> tuple[float, int]:
        setup = self.setup
        best = params[(self.residuals(params) ** 2).sum(axis=1).argmin()]
        v = setup.best_fit(setup.shares(best[None]))
        free = (v > AT_BOUND) & (v < 1 - AT_BOUND)
        rank = Squares.of(setup.jacobian(v)[:, free], setup.y).rank if free.any() else 0
        return float((setup.residuals(v[None]) ** 2).sum()), len(setup.y) - rank

    @cached_property
    def solution(self) -> _Solution:
        """The global fit, by annealing on the sum of squares without the worst rows."""
        setup, rng, count = self.setup, np.random.default_rng(0), len(self.setup.y) - self.setup.outliers
        require_spare_rows(count, setup.basis.shape[1])
        floor = 1e-11 * float(np.linalg.norm(setup.standardised(np.zeros((1, len(setup.y)))))) + 1e-100

        def likelihood(values: Floats) -> Floats:
            squares = setup.standardised(values) ** 2
            total = (np.partition(squares, count - 1, axis=1)[:, :count] if setup.outliers else squares).sum(axis=1)
            return np.where(total < 1e150, -count / 2 * np.log(total + floor**2), -np.inf)

        walkers = self._annealed(likelihood, rng)
        best = walkers.points[np.argsort(-sampling.density_of(setup, likelihood)(walkers.points))[:3]]
        residuals = setup.residuals(best[:1])[0].clip(-1e60, 1e60)
        kept = np.delete(np.arange(len(setup.y)), standing_out(setup.jacobian(best[0]), residuals, setup.outliers))
        v = setup.best_fit(best if setup.outliers else np.r_[best, setup.scattered[:3]], kept)
        residuals = setup.residuals(v[None])[0, kept]
        if np.sum(residuals**2) < np.sum(setup.residuals(best[:1])[0, kept] ** 2) * (1 - 20 / (count + 20)) - floor**2:
            # Annealing missed the best basin, so the walkers start again from it.
            near = (v + 1e-7 * rng.standard_normal(walkers.points.shape)).clip(0, 1)
            walkers = sampling.chains(setup, sampling.density_of(setup, likelihood), near, rng)
        return _Solution(v, kept, residuals, Squares.of(setup.jacobian(v)[kept], residuals), floor, walkers.points)

    def _annealed(self, likelihood: Callable[[Floats], Floats], rng: np.random.Generator) -> Chains:
        setup, paving, count = self.setup, self.set.paving, sampling.walkers(self.setup)
        points = (
            rng.random((count, setup.scattered.shape[1]))
            if paving is None
            else setup.shares(paving.refined.uniform(count, rng))
        )
        walkers = sampling.chains(setup, sampling.density_of(setup, likelihood), points, rng)
        walkers.anneal()
        return walkers

    def _likelihood(self, values: Floats) -> Floats:
        """The log likelihood of each row of the model's values."""
        residuals = self.setup.standardised(values)[:, self.fitted_rows]
        logs = self.learned.log_density(residuals)
        if self.likelihood.is_stated:
            return logs
        return np.where(np.abs(residuals).max(axis=1) < UNDEFINED, logs, -np.inf)

    def inside(self, rng: np.random.Generator) -> Chains:
        """Annealed walkers, which have reached the set."""
        walkers = self._annealed(self._likelihood, rng)
        if not self.set.holds(self.setup.parameters(walkers.points[:256])).any():
            raise sampling.none_found()
        return walkers

    def _sampler(self, rng: np.random.Generator) -> Sampler:
        setup, paving = self.setup, self.set.paving
        if not self.likelihood.is_stated:
            return sampling.chains(
                setup, sampling.density_of(setup, self._likelihood), self.solution.points, rng
            ).settle()
        if paving is not None and self.likelihood.is_flat and not setup.outliers:
            pilot = paving.refined.uniform(tried := 8000, rng)
            pilot = pilot[self.set.holds(pilot)]
            if len(pilot) >= sampling.LEAST_ACCEPTED * tried:
                return sampling.Rejection(setup, paving.refined, self.set.holds, pilot, tried, rng)
        return self.inside(rng).settle()

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return self.tested(self._sampler(rng), rng)

    @cached_property
    def _inner(self) -> Floats:
        paving = self.set.paving
        points = (
            np.empty((0, len(self.setup.names))) if paving is None else paving.found.reshape(-1, len(self.setup.names))
        )
        points = np.r_[points, paving.uniform(2000, np.random.default_rng(0))] if paving else points
        points = points[self.set.holds(points)]
        if not len(points):
            other = self
            if self.likelihood.learns_shape:
                limits = Bounded(low=self.likelihood.low, high=self.likelihood.high)
                other = CurvePosterior(replace(self.setup, noise=limits))
            points = self.setup.parameters(other.inside(np.random.default_rng(0)).points)
            points = points[self.set.holds(points)]
        return self.middling(points)

    def middling(self, params: Floats) -> Floats:
        """The mean if it is in the set and fits as well as most of these do; otherwise the nearest to it that does."""
        candidates = np.r_[[params.mean(axis=0).clip(*self.setup.prior)], params]
        logs = self.setup.model.reduced(candidates, self._likelihood)
        distances = np.linalg.norm((candidates - candidates[0]) / (params.std(axis=0) + 1e-300), axis=1)
        return candidates[np.lexsort((distances, logs < np.median(logs[1:]), ~self.set.holds(candidates)))[0]]

    def inner_point(self) -> Floats:
        return self._inner

    def representative(self, sampler: Sampler, points: Floats) -> Floats:
        if self.likelihood.is_normal and not self.setup.outliers:
            return self.setup.parameters(
                self.setup.best_fit(self.setup.shares(self.middling(sampler.parameters(points[::8]))[None]))
            )
        return self.within_set(
            self.middling(sampler.parameters(points[:: 1 + len(points) // 4000]).clip(*self.setup.prior))
        )

    def within_set(self, params: Floats) -> Floats:
        points = np.atleast_2d(params).clip(*self.setup.prior)
        if self.likelihood.learns_shape and self.likelihood.is_bounded:
            outside = np.flatnonzero(~self.set.holds(points))
            for share in (*[0.8] * 20, 0.0) if len(outside) else ():
                points[outside] = self._inner + share * (points[outside] - self._inner)
                outside = outside[~self.set.holds(points[outside])]
        return points.reshape(params.shape)

    def exact_draws(self, sampler: Sampler, points: Floats) -> Floats:
        return self.within_set(sampler.parameters(points))

    def classical(self) -> tuple[Floats, Floats, int]:
        _, root, freedom = self.solution.squares.classical(len(self.solution.kept))
        return self.setup.parameters(self.solution.v), self.setup.basis @ root, freedom

    @cached_property
    def _suspects(self) -> Ints:
        if not self.has_distribution:
            return self.likelihood.suspects(self.residuals(self._inner[None]))
        if not self.likelihood.is_stated:
            return np.setdiff1d(np.arange(len(self.setup.y)), self.solution.kept)
        sampler = self._sampler(np.random.default_rng(0))
        return self.likelihood.suspects(self.residuals(sampler.parameters(sampler.draw(1).points[::4])))

    def suspects(self) -> Ints:
        return self._suspects if self.setup.outliers else super().suspects()

    def notes(self) -> list[str]:
        notes = super().notes()
        if (paving := self.set.paving) is None:
            why = "A Python function cannot be bounded" if self.setup.model.tape is None else "The errors have no bound"
            return [*notes, f"{why}, so the guaranteed limits are the prior's."]
        widths, inner = paving.hull[1] - paving.hull[0], self.inner_limits(np.eye(len(self.setup.names)))
        reached = float(np.divide(inner[1] - inner[0], widths, out=np.ones(len(widths)), where=widths > 0).min())
        if reached > 1 - 5 * TOLERANCE:
            gap = digits.at_least(100 * (1 - reached) + 1e-3, 1)
            return [*notes, f"The guaranteed limits are within {gap} % of points that fit."]
        return [
            *notes,
            f"The guaranteed limits may be wider than need be: the points found to fit span {int(100 * reached)} % "
            "or more of each. A larger budget may narrow them.",
        ]
