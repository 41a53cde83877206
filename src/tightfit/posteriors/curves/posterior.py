"""What the readings say about the parameters of a nonlinear model. The prior is uniform within the bounds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import phrase
from tightfit.likelihoods.goodness import chance_of, require_law
from tightfit.likelihoods.learned.shape import Shape
from tightfit.likelihoods.stated import StatedLaw, is_stated
from tightfit.noise import Bounded, Gaussian, Learned, Rounded, Uniform, UniformBall
from tightfit.observations.curve_setup import Setup
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.curves import sampling
from tightfit.posteriors.feasible.curve import CurveSet
from tightfit.reporting import digits
from tightfit.sampling.chains import HARD_EDGE_SLOPE, Chains
from tightfit.sampling.draws import Sampler
from tightfit.sets.paving import TOLERANCE
from tightfit.solvers.squares import Squares, require_spare_rows
from tightfit.solvers.trimming import standing_out


@dataclass(frozen=True)
class _Solution:
    """Least squares on the `kept` rows, its linearisation, and walkers around every good fit."""

    v: Floats
    kept: Ints
    residuals: Floats
    squares: Squares
    floor: float
    points: Floats


class CurvePosterior(Posterior):
    """For every noise model."""

    cheap_limits = False
    set: CurveSet

    def __init__(self, setup: Setup) -> None:
        self.setup, self.noise, self.set = setup, setup.noise, CurveSet(setup)
        self.has_distribution = not isinstance(setup.noise, Bounded)
        self.law = StatedLaw(setup.noise, len(setup.y), setup.outliers) if is_stated(setup.noise) else None
        self.sized = self.law is not None or isinstance(self.noise, UniformBall) or getattr(self.noise, "known", False)

    def limits(self, target: Floats) -> tuple[Floats, Floats]:
        lower, upper = self.set._linear(target)
        return lower, upper

    def inner_limits(self, target: Floats) -> tuple[Floats, Floats]:
        paving = self.set._paving
        known = paving is not None and not isinstance(self.noise, UniformBall) and not np.isnan(paving.found).any()
        values = (
            paving.found.reshape(-1, target.shape[1]) @ target.T if paving and known else np.zeros((1, len(target)))
        )
        return values.min(axis=0), values.max(axis=0)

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

    @cached_property
    def shape(self) -> Shape:
        """What the residuals of the fit teach about the errors."""
        found, setup = self.solution, self.setup
        fitted = setup.model.values(setup.parameters(found.v))[found.kept]
        return Shape.learned(found.squares.X @ found.squares.root, found.residuals, fitted, found.floor)

    def _annealed(self, likelihood: Callable[[Floats], Floats], rng: np.random.Generator) -> Chains:
        setup, paving, count = self.setup, self.set._paving, sampling.walkers(self.setup)
        points = (
            rng.random((count, setup.scattered.shape[1]))
            if paving is None
            else setup.shares(paving.refined.uniform(count, rng))
        )
        walkers = sampling.chains(setup, sampling.density_of(setup, likelihood), points, rng)
        walkers.anneal()
        return walkers

    def _likelihood(self, values: Floats) -> Floats:
        setup = self.setup
        if self.law is not None or not self.has_distribution:
            errors = setup.errors(values)
            if self.law is not None:
                return self.law.likelihood(self.law.standardised(errors))
            low, high = self.noise.limits(len(setup.y))
            return (
                -HARD_EDGE_SLOPE
                * np.sort(np.maximum(low - errors, errors - high).clip(0), axis=1)[:, -1 - setup.outliers]
                / (np.abs(setup.y).max() or 1.0)
            )
        residuals = setup.standardised(values)
        if self.sized:
            squares = np.einsum("ij,ij->i", residuals, residuals)
            return (
                -HARD_EDGE_SLOPE * (squares / self.noise.radius**2 - 1).clip(0)
                if isinstance(self.noise, UniformBall)
                else -squares / 2
            )
        residuals, found = residuals[:, self.solution.kept], self.solution
        squares = np.einsum("ij,ij->i", residuals, residuals)
        if isinstance(self.noise, Gaussian):
            logs = -len(found.kept) / 2 * np.log(squares + found.floor**2)
        else:
            logs = self.shape.likelihood((residuals / self.shape.unit).clip(-1e9, 1e9))
        return np.where(squares < 1e150, logs, -np.inf)

    def _inside(self, rng: np.random.Generator) -> Chains:
        """Annealed walkers, which have reached the set."""
        walkers = self._annealed(self._likelihood, rng)
        if not self.set.holds(self.setup.parameters(walkers.points[:256])).any():
            raise sampling.none_found()
        return walkers

    def _sampler(self, rng: np.random.Generator) -> Sampler:
        setup, paving = self.setup, self.set._paving
        if not self.sized:
            return sampling.chains(
                setup, sampling.density_of(setup, self._likelihood), self.solution.points, rng
            ).settle()
        if paving is not None and isinstance(self.noise, Uniform | Rounded | UniformBall) and not setup.outliers:
            pilot = paving.refined.uniform(tried := 8000, rng)
            pilot = pilot[self.set.holds(pilot)]
            if len(pilot) >= sampling.LEAST_ACCEPTED * tried:
                return sampling.Rejection(setup, paving.refined, self.set.holds, pilot, tried, rng)
        return self._inside(rng).settle()

    def sampler(self, rng: np.random.Generator) -> Sampler:
        sampler = self._sampler(rng)
        values = self.setup.model.values(sampler.parameters(sampler.draw(1).points[:1]))
        if self.law is not None:
            self.law.test(self.law.standardised(self.setup.errors(values[0])))
        if isinstance(self.noise, Gaussian) and self.noise.known and not self.setup.outliers:
            chance = chance_of(float(np.linalg.norm(self.setup.standardised(values))), len(self.setup.y))
            require_law(
                2 * chance, f"{self.noise}", "They are larger than stated. Learned() takes their size from the data."
            )
        return sampler

    @cached_property
    def _inner(self) -> Floats:
        paving = self.set._paving
        points = (
            np.empty((0, len(self.setup.names))) if paving is None else paving.found.reshape(-1, len(self.setup.names))
        )
        points = np.r_[points, paving.uniform(2000, np.random.default_rng(0))] if paving else points
        points = points[self.set.holds(points)]
        if not len(points):
            other = self
            if isinstance(self.noise, Learned):
                other = CurvePosterior(replace(self.setup, noise=Bounded(bound=self.noise.bound)))
            points = self.setup.parameters(other._inside(np.random.default_rng(0)).points)
            points = points[self.set.holds(points)]
        return self._middling(points)

    def _middling(self, params: Floats) -> Floats:
        """The mean if it is in the set and fits as well as most of these do; otherwise the nearest to it that does."""
        candidates = np.r_[[params.mean(axis=0).clip(*self.setup.prior)], params]
        logs = self.setup.model.reduced(candidates, self._likelihood)
        distances = np.linalg.norm((candidates - candidates[0]) / (params.std(axis=0) + 1e-300), axis=1)
        return candidates[np.lexsort((distances, logs < np.median(logs[1:]), ~self.set.holds(candidates)))[0]]

    def inner_point(self) -> Floats:
        return self._inner

    def representative(self, sampler: Sampler, points: Floats) -> Floats:
        if isinstance(self.noise, Gaussian) and not self.setup.outliers:
            return self.setup.parameters(
                self.setup.best_fit(self.setup.shares(self._middling(sampler.parameters(points[::8]))[None]))
            )
        return self.within_set(
            self._middling(sampler.parameters(points[:: 1 + len(points) // 4000]).clip(*self.setup.prior))
        )

    def within_set(self, params: Floats) -> Floats:
        points = np.atleast_2d(params).clip(*self.setup.prior)
        if isinstance(self.noise, Learned) and self.noise.bound is not None:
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

    def new_errors(self, params: Floats, rng: np.random.Generator) -> Floats:
        if self.law is not None:
            return self.law.standard.draw(len(params), rng)
        if isinstance(self.noise, Learned):
            return self.shape.new_errors(len(params), rng)
        if self.sized:
            return super().new_errors(params, rng)
        kept = self.solution.kept
        squares = self.setup.model.reduced(
            params, lambda values: (self.setup.standardised(values)[:, kept] ** 2).sum(axis=1)
        )
        return np.sqrt(squares / rng.chisquare(len(kept), len(params))) * rng.standard_normal(len(params))

    @cached_property
    def _suspects(self) -> Ints:
        setup, rng = self.setup, np.random.default_rng(0)
        if self.law is not None:
            sampler = self._sampler(rng)
            values = setup.model.values(sampler.parameters(sampler.draw(1).points[::4]))
            return self.law.suspects(self.law.standardised(setup.errors(values)))
        if self.has_distribution:
            return np.setdiff1d(np.arange(len(setup.y)), self.solution.kept)
        values = setup.model.values(self._inner)
        return np.flatnonzero(~((self.set._limits[0] <= values) & (values <= self.set._limits[1])))

    def suspects(self) -> Ints:
        return self._suspects if self.setup.outliers else super().suspects()

    def notes(self) -> list[str]:
        notes = [self.law.note()] if self.law else [self.shape.words] if isinstance(self.noise, Learned) else []
        notes += [f"The errors are taken to be {self.noise}."] * (not notes)
        if self.setup.outliers:
            found = f"The suspects are {phrase(self.setup.labels, self.suspects())}." if len(self.suspects()) else ""
            notes.append(f"Up to {self.setup.outliers} of the rows may be wrong by any amount. {found}".strip())
        if (paving := self.set._paving) is None:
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
