"""Draws from any density: many Metropolis–Hastings walkers at once, with proposals fitted to them beforehand."""

import copy
import math
from collections.abc import Callable
from typing import Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats
from tightfit.errors import ConvergenceError
from tightfit.sampling.draws import CHAINS, Draws, Sampler
from tightfit.sampling.mixtures import Mixture, clusters
from tightfit.sampling.proposals import SHRINKAGE, HalfSpaces, Proposal
from tightfit.sampling.tempering import next_temperature, resampled

#: The log density, up to a constant, at points in rows.
LogDensity = Callable[[Floats], Floats]
#: A hard edge is stated as a slope of this steepness, which annealing can follow from outside.
HARD_EDGE_SLOPE = 1e12

# Walkers for each chain: enough to fit a covariance and to spread Python's cost for a step, within memory.
_FEWEST_WALKERS = 16
_MOST_WALKERS = 128

# Fitting the proposal
_POINTS_TO_CLUSTER = 2000  # more would find the same clusters, slowly
_GAIN_PER_COMPONENT = 0.08  # in mean log density, which pays for a component's share of each step
_SNAPSHOTS = 12  # of the walkers in a run; two thirds of them are kept to fit the next proposal

# Tuning the length of a move
_TARGET_ACCEPTANCE = 0.35  # between the best rates in one dimension (0.44) and in many (0.23)
_LARGEST_ANGLE = 6.0  # where nearly every move is already cut to a right angle
_LEAST_JUMP = 1e-9  # keeps the time finite for walkers that never moved

# Budgets. A time is an autocorrelation time: the steps that one independent draw takes.
_LONGEST_TIME = 400
_MOST_STAGES = 2000
_MOST_STEPS_IN_STAGE = 60
_STAGES_BETWEEN_CLUSTERINGS = 3
_MOST_RUNS = 40
_MOST_SLOW_RUNS = 4
_FIRST_ANNEALING_TIME = 4.0
_FIRST_SETTLING_TIME = 3.0
_TIMES_IN_RUN = 1.5
_DRAWS_IN_TIME = 3  # closer draws add little information

# A run is steady if it changed the walkers by less than these many standard errors, 1 / √walkers.
# The errors are of a difference between two runs, and the largest over all coordinates is taken.
_STANDARD_ERRORS = 5
_MEAN_DRIFT = 1.4
_SPREAD_DRIFT = 2
_DENSITY_DRIFT = 1.5
_HARMLESS_DENSITY_DRIFT = 0.3  # in the median log density, which jumps where the density has steps
_STEADY_RUNS = 2
#: The spread of the walkers' log densities is the distance between these quantiles, which stragglers do not move.
_SPREAD_QUANTILES = (0.8, 0.2)


def walker_count(dimension: int) -> int:
    """How many walkers suit a density in this many dimensions.

    >>> from tightfit.sampling.chains import walker_count
    >>> walker_count(3)
    512
    """
    return CHAINS * min(max(_FEWEST_WALKERS, dimension), _MOST_WALKERS)


class Chains(Sampler):
    """Walkers on a density of v, for x = origin + basis @ v. Call `settle` before drawing.

    The proposal stays fixed once `settle` has run, so from then on the walkers are independent.

    Args:
        origin: the parameters at v = 0.
        basis: their change along each coordinate of v, as columns.
        log_density: of v.
        facets: half-spaces that the walkers bounce on. A curved `kind` cannot have any.
        points: the walkers' starts, a multiple of `CHAINS` of them.
        rng: the source of randomness.
        pieces: the most components that the proposal may have. One suits a density with one mode.
        kind: the class of those components.

    >>> import numpy as np
    >>> from tightfit.sampling.chains import Chains, walker_count
    >>> rng = np.random.default_rng(0)
    >>> starts = rng.standard_normal((walker_count(1), 1))
    >>> chains = Chains(np.zeros(1), np.eye(1), lambda v: -np.abs(v[:, 0] - 3), None, starts, rng).settle()
    >>> round(float(chains.parameters(chains.draw(5000).points).mean()))
    3
    """

    confinable = True

    #: How many times the usual cost the density takes to evaluate.
    cost = 1

    def __init__(
        self,
        origin: Floats,
        basis: Floats,
        log_density: LogDensity,
        facets: HalfSpaces | None,
        points: Floats,
        rng: np.random.Generator,
        pieces: int = 1,
        kind: type[Proposal] = Proposal,
    ) -> None:
        self.facets = facets
        self._log_density = log_density
        self._rng = rng
        self._pieces = pieces
        self._kind = kind
        self._inverse_temperature = 1.0
        self._reference: LogDensity | None = None
        self._angle = 1.0
        self.restart(origin, basis, points, points)

    def restart(self, origin: Floats, basis: Floats, points: Floats, examples: Floats) -> None:
        """Put the walkers at `points`, for x = origin + basis @ v, and fit the proposal to `examples`."""
        self._frame = (origin, basis)
        self.points = points
        self._log_densities = self._log_density(points)
        self._fit_proposal(examples)

    def anneal(self, reference: LogDensity | None = None) -> None:
        """Raise the density to a power that climbs to one, while that of the `reference` falls from one to zero.

        The points must be draws from the reference, or without one, uniform within the half-spaces.
        """
        self._reference = reference
        self._inverse_temperature = 0.0
        time = _FIRST_ANNEALING_TIME
        for stage in range(1, _MOST_STAGES + 1):
            if not np.isfinite(self._log_densities).any():
                break
            log_ratios = self._log_densities - (reference(self.points) if reference else 0.0)
            self._inverse_temperature, log_weights = next_temperature(self._inverse_temperature, log_ratios)
            chosen = resampled(log_weights, self._rng)
            self.points = self.points[chosen]
            self._log_densities = self._log_densities[chosen]
            self._fit_proposal(self.points, recluster=stage % _STAGES_BETWEEN_CLUSTERINGS == 0)
            _, time = self._tune(int(min(2 + time, _MOST_STEPS_IN_STAGE)))
            if self._inverse_temperature == 1:
                return
        raise _not_settled()

    def settle(self) -> Self:
        """Refit the proposal until the walkers' mean, spread and density have stopped drifting."""
        time = _FIRST_SETTLING_TIME
        steady_runs = 0
        slow_runs = 0
        for _ in range(_MOST_RUNS):
            before = Proposal.fitted(self.points)
            median_before = float(np.median(self._log_densities))
            visited, time = self._tune(int(min(2 + _TIMES_IN_RUN * time, _LONGEST_TIME)))
            self._fit_proposal(visited)
            steady_runs = steady_runs + 1 if self._is_steady(before, median_before) else 0
            if time >= _LONGEST_TIME:
                slow_runs += 1
            elif steady_runs >= _STEADY_RUNS and np.isfinite(self._log_densities).all():
                self._fix_coordinates(visited, time)
                return self
            if slow_runs == _MOST_SLOW_RUNS:
                break
        raise _not_settled()

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        walkers, size = self.points.shape
        spacing = math.ceil(2 * self._time) if thinned else self.effort // self.cost
        each = math.ceil(count / walkers)
        points = np.empty((walkers, each, size))
        for index in range(each):
            for _ in range(spacing):
                self._step()
            points[:, index] = self._whitening.standard(self.points)
        return Draws(points.reshape(-1, size), np.repeat(np.arange(CHAINS), walkers * each // CHAINS))

    def beyond(self, normal: Floats, level: float, starts: Floats) -> "Chains":
        whitening = self._whitening
        cut = -(normal @ whitening.inverse)
        normals, offsets = self.facets or (np.empty((0, len(cut))), np.empty(0))
        chosen = self._rng.permutation(len(self.points)) % len(starts)

        part = copy.copy(self)
        part.facets = (np.vstack([normals, cut]), np.append(offsets, cut @ whitening.mean - level))
        origin = -whitening.inverse @ whitening.mean
        part.restart(origin, whitening.inverse, whitening.placed(starts[chosen]), whitening.placed(starts))
        return part.settle()

    def _fit_proposal(self, points: Floats, *, recluster: bool = True) -> None:
        """Fit one component, or several if they fit markedly better."""
        best = Mixture.fitted(points, np.zeros(len(points), int), self._kind)
        if self._pieces > 1:
            some = points[:: max(1, len(points) // _POINTS_TO_CLUSTER)]
            rough = Mixture.fitted(some, clusters(some, self._pieces, self._rng)) if recluster else self._proposal
            if len(rough.components) > 1:
                several = Mixture.fitted(points, rough.log_terms(points).argmax(axis=1), self._kind)
                price = _GAIN_PER_COMPONENT * len(several.components)
                if several.mean_log_density(some) > best.mean_log_density(some) + price:
                    best = several
        self._proposal: Mixture = best

    def _step(self) -> Bools:
        """Offer each walker one move, and say which took it."""
        moved, log_hastings = self._proposal.moved(self.points, self._angle, self.facets, self._rng)
        log_densities = self._log_density(moved)
        with np.errstate(invalid="ignore"):  # a move between two impossible points gives NaN, and is refused
            log_odds = self._inverse_temperature * (log_densities - self._log_densities) + log_hastings
            if self._reference is not None and self._inverse_temperature < 1:
                log_odds += (1 - self._inverse_temperature) * (self._reference(moved) - self._reference(self.points))
            accepted = log_odds > -self._rng.exponential(size=len(moved))
        self.points = np.where(accepted[:, None], moved, self.points)
        self._log_densities = np.where(accepted, log_densities, self._log_densities)
        return accepted

    def _tune(self, steps: int) -> tuple[Floats, float]:
        """Run while adapting the length of a move. Returns some visited points, and the autocorrelation time."""
        whitening = Proposal.fitted(self.points)
        squared_jumps = np.zeros(self.points.shape[1])
        stride = max(1, steps // _SNAPSHOTS)
        visited = []
        for step in range(steps):
            before = self.points
            acceptance = self._step().mean()
            self._angle = min(self._angle * math.exp(acceptance - _TARGET_ACCEPTANCE), _LARGEST_ANGLE)
            squared_jumps += (((self.points - before) @ whitening.inverse.T) ** 2).mean(axis=0) * SHRINKAGE
            past_first_third = 3 * step >= steps - 1
            if past_first_third and (steps - 1 - step) % stride == 0:
                visited.append(self.points)
        # With a correlation ρ between steps, the mean squared jump is 2 (1 − ρ) and the time (1 + ρ) / (1 − ρ).
        slowest = max(float(squared_jumps.min()), _LEAST_JUMP)
        return np.concatenate(visited), max(4 * steps / slowest - 1, 1.0)

    def _is_steady(self, before: Proposal, median_before: float) -> bool:
        """Whether the walkers differ from those before the last run by no more than chance."""
        w = before.standard(self.points) * SHRINKAGE**0.5
        chance = _STANDARD_ERRORS / len(w) ** 0.5
        upper, lower = np.quantile(self._log_densities, _SPREAD_QUANTILES)
        density_drift = abs(np.median(self._log_densities) - median_before)
        return bool(
            np.abs(w.mean(axis=0)).max() < _MEAN_DRIFT * chance
            and np.abs(np.log(w.std(axis=0))).max() < _SPREAD_DRIFT * chance
            and density_drift < _DENSITY_DRIFT * chance * (upper - lower) + _HARMLESS_DENSITY_DRIFT
        )

    def _fix_coordinates(self, visited: Floats, time: float) -> None:
        """Choose the coordinates and the spacing of the draws."""
        self._time = time
        self._whitening = Proposal.fitted(visited)
        self.effort = math.ceil(time / _DRAWS_IN_TIME) * self.cost
        origin, basis = self._frame
        self.origin = origin + basis @ self._whitening.mean
        self.basis = basis @ self._whitening.root


def _not_settled() -> ConvergenceError:
    return ConvergenceError(
        "The Markov chains did not settle, so no probability is stated. Tighter prior limits or fewer parameters "
        "may help; guaranteed limits do not depend on draws."
    )
