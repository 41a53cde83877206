"""Draws from any density: many Metropolis–Hastings walkers at once, with proposals fitted to them beforehand."""

import copy
import math
from collections.abc import Callable
from typing import Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats
from tightfit.errors import ConvergenceError
from tightfit.sampling.draws import CHAINS, Draws, Sampler
from tightfit.sampling.proposals import HalfSpaces, clusters, moved, proposal_for
from tightfit.sampling.student_mixture import StudentMixture
from tightfit.sampling.tempering import next_temperature, resampled
from tightfit.sampling.whitening import SHRINKAGE, WhiteningMap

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
DRAWS_IN_TIME = 3  # closer draws add little information

# A run is stationary if it changed the walkers by less than these many standard errors, 1 / √walkers.
# The errors are of a difference between two runs, and the largest over all coordinates is taken.
_STANDARD_ERRORS = 5
_MEAN_DRIFT = 1.4
_SPREAD_DRIFT = 2
_DENSITY_DRIFT = 1.5
_HARMLESS_DENSITY_DRIFT = 0.3  # in the median log density, which jumps where the density has steps
_STATIONARY_RUNS = 2
#: The spread of the walkers' log densities is the distance between these quantiles, which stragglers do not move.
_SPREAD_QUANTILES = (0.8, 0.2)


def walker_count(dimension: int) -> int:
    """How many walkers suit a density in this many dimensions.

    >>> from tightfit.sampling.chains import walker_count
    >>> walker_count(3)
    512
    """
    return CHAINS * min(max(_FEWEST_WALKERS, dimension), _MOST_WALKERS)


def settled_chains(
    log_density: LogDensity,
    starts: Floats,
    rng: np.random.Generator,
    *,
    frame: tuple[Floats, Floats] | None = None,
    facets: HalfSpaces | None = None,
    modes: int = 1,
    is_curved: bool = False,
    drawn_from: LogDensity | None = None,
    uniform_in: HalfSpaces | None = None,
) -> "Chains":
    """Chains on a density of v that are ready to draw.

    If the distribution of the starts is given, by `drawn_from` or `uniform_in`, the walkers are annealed from it, which
    gives each mode its weight. Otherwise the starts must be about where the density's mass is.

    Args:
        log_density: of v.
        starts: the walkers' first places, a multiple of `CHAINS` of them.
        rng: the source of randomness.
        frame: the origin and the basis, for the parameters x = origin + basis @ v. Without one, x is v.
        facets: half-spaces that the walkers bounce on.
        modes: the most components that the proposal may have.
        is_curved: whether those follow curved ridges. They cannot then bounce on facets.
        drawn_from: the log density of the starts.
        uniform_in: half-spaces, with the facets among them, within which the starts are uniform.

    Raises:
        ConvergenceError: the chains do not settle.

    >>> import numpy as np
    >>> from tightfit.sampling.chains import settled_chains, walker_count
    >>> rng = np.random.default_rng(0)
    >>> chains = settled_chains(lambda v: -np.abs(v[:, 0] - 3), rng.standard_normal((walker_count(1), 1)), rng)
    >>> round(float(chains.parameters(chains.draw(5000).points).mean()))
    3
    """
    size = starts.shape[1]
    chains = Chains(log_density, uniform_in or facets, rng, modes, is_curved=is_curved)
    origin, basis = frame or (np.zeros(size), np.eye(size))
    chains.restart(origin, basis, starts, starts)
    if drawn_from or uniform_in:
        chains.anneal(drawn_from)
    chains.facets = facets
    return chains.settle()


def chains_beyond(
    log_density: LogDensity,
    facets: HalfSpaces | None,
    normal: Floats,
    level: float,
    starts: Floats,
    rng: np.random.Generator,
    modes: int = 1,
) -> "Chains":
    """`Sampler.beyond`, for a sampler that knows the density of its points and the facets that they are within."""
    points = starts[rng.permutation(walker_count(len(normal))) % len(starts)].astype(float)
    return settled_chains(log_density, points, rng, facets=_with_facet(facets, -normal, -level), modes=modes)


def _with_facet(facets: HalfSpaces | None, normal: Floats, offset: float) -> HalfSpaces:
    normals, offsets = facets or (np.empty((0, len(normal))), np.empty(0))
    return np.vstack([normals, normal]), np.append(offsets, offset)


class Chains(Sampler):
    """Walkers on a density. `settled_chains` starts them, and describes the arguments.

    The proposal stays fixed once `settle` has run, so from then on the walkers are independent.
    """

    def __init__(
        self,
        log_density: LogDensity,
        facets: HalfSpaces | None,
        rng: np.random.Generator,
        modes: int,
        *,
        is_curved: bool,
    ) -> None:
        self.facets = facets
        self.confinable = not is_curved
        self._log_density = log_density
        self._rng = rng
        self._modes = modes
        self._is_curved = is_curved
        self._inverse_temperature = 1.0
        self._reference: LogDensity | None = None
        self._angle = 1.0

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
        stationary_runs = 0
        slow_runs = 0
        for _ in range(_MOST_RUNS):
            before = WhiteningMap.of(self.points)
            median_before = float(np.median(self._log_densities))
            visited, time = self._tune(int(min(2 + _TIMES_IN_RUN * time, _LONGEST_TIME)))
            self._fit_proposal(visited)
            stationary_runs = stationary_runs + 1 if self._is_stationary(before, median_before) else 0
            if time >= _LONGEST_TIME:
                slow_runs += 1
            elif stationary_runs >= _STATIONARY_RUNS and np.isfinite(self._log_densities).all():
                self._fix_coordinates(visited, time)
                return self
            if slow_runs == _MOST_SLOW_RUNS:
                break
        raise _not_settled()

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        walkers, size = self.points.shape
        spacing = math.ceil(2 * self._time) if thinned else self.effort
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
        chosen = self._rng.permutation(len(self.points)) % len(starts)

        part = copy.copy(self)
        part.facets = _with_facet(self.facets, cut, float(cut @ whitening.mean) - level)
        origin = -whitening.inverse @ whitening.mean
        part.restart(origin, whitening.inverse, whitening.placed(starts[chosen]), whitening.placed(starts))
        return part.settle()

    def _fit_proposal(self, points: Floats, *, recluster: bool = True) -> None:
        """Fit one component, or several if they fit markedly better."""
        best = proposal_for(points, np.zeros(len(points), int), is_curved=self._is_curved)
        if self._modes > 1:
            some = points[:: max(1, len(points) // _POINTS_TO_CLUSTER)]
            rough = proposal_for(some, clusters(some, self._modes, self._rng)) if recluster else self._proposal
            if len(rough.weights) > 1:
                several = proposal_for(points, rough.likeliest(points), is_curved=self._is_curved)
                price = _GAIN_PER_COMPONENT * len(several.weights)
                if several.log_density(some).mean() > best.log_density(some).mean() + price:
                    best = several
        self._proposal: StudentMixture = best

    def _step(self) -> Bools:
        """Offer each walker one move, and say which took it."""
        offered, log_hastings = moved(self._proposal, self.points, self._angle, self.facets, self._rng)
        log_densities = self._log_density(offered)
        with np.errstate(invalid="ignore"):  # a move between two impossible points gives NaN, and is refused
            log_odds = self._inverse_temperature * (log_densities - self._log_densities) + log_hastings
            if self._reference is not None and self._inverse_temperature < 1:
                log_odds += (1 - self._inverse_temperature) * (self._reference(offered) - self._reference(self.points))
            accepted = log_odds > -self._rng.exponential(size=len(offered))
        self.points = np.where(accepted[:, None], offered, self.points)
        self._log_densities = np.where(accepted, log_densities, self._log_densities)
        return accepted

    def _tune(self, steps: int) -> tuple[Floats, float]:
        """Run while adapting the length of a move. Returns some visited points, and the autocorrelation time."""
        whitening = WhiteningMap.of(self.points)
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

    def _is_stationary(self, before: WhiteningMap, median_before: float) -> bool:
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
        self._whitening = WhiteningMap.of(visited)
        self.effort = math.ceil(time / DRAWS_IN_TIME)
        origin, basis = self._frame
        self.origin = origin + basis @ self._whitening.mean
        self.basis = basis @ self._whitening.root


def _not_settled() -> ConvergenceError:
    return ConvergenceError(
        "The Markov chains did not settle, so no probability is stated. Tighter prior limits or fewer parameters "
        "may help; guaranteed limits do not depend on draws."
    )
