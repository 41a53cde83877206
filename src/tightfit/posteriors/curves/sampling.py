"""Draws for a nonlinear model.

Usually a proposal that is fitted to the modes serves as it is. Where the density is too awkward for that, walkers are
annealed from the proposal. A flat likelihood on a set whose boxes follow it closely is drawn from by rejection.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from tightfit._utils.arrays import SMALLEST_SCALE, Bools, Floats
from tightfit.observations.parameters import Parameters
from tightfit.posteriors.curves.density import PositionDensity
from tightfit.sampling.chains import Chains, settled_chains
from tightfit.sampling.draws import CHAINS, WINSORISED, Draws, Sampler, by_rejection
from tightfit.sampling.importance import (
    LEAST_EFFICIENCY,
    CopiedDraws,
    WeightedDraws,
    adapted,
    defensive_draws,
    defensive_log_density,
    weighted,
)
from tightfit.sampling.student_mixture import StudentMixture
from tightfit.sampling.whitening import SHRINKAGE, WhiteningMap
from tightfit.sets.paving import Paving

#: Makes about so many points, close to independent if asked.
Source = Callable[[int, bool], Draws]

#: One draw costs about as much as so many evaluations of a linear model's density, or with a costly function, so many.
DRAW_COST = 20
COSTLY_DRAW_COST = 60
#: Annealing has many walkers, so that every piece of the set keeps some, and a component for each of so many pieces.
WALKERS = 64 * CHAINS
COSTLY_WALKERS = 12 * CHAINS
PIECES = 12
#: The share of annealing's first points that come from the proposal as it was before adapting.
UNADAPTED_SHARE = 0.3
#: The evaluations of a row or of a derivative there that are worth spending on a closer limit, and the fewest and the
#: most draws that this may come to. With the fewest, the allowance for chance widens a 95 % limit by about 2 %.
AFFORDABLE_WORK = 2e6
AFFORDABLE_DRAWS = (8000, 30_000)
#: Rejection is used if at least this share of so many points of the boxes fit.
LEAST_ACCEPTED = 0.03
TRIAL_POINTS = 8000
_LARGEST_BATCH = 2**18
#: A draw that is so many spreads out shows heavy tails.
HEAVY_SPREADS = 12
#: A parameter that is this small beside its spread, in a share of the draws, ranges over decades.
TINY_SHARE = 1e-6
DECADES_SHARE = 0.005
#: Draws are cut off at so many spreads, which single precision can still square.
FARTHEST = 1e15


class CurveSampler(Sampler):
    """The draws of a `source`, in the coordinates that some `pilot` draws suggest."""

    def __init__(
        self, source: Source, pilot: Floats, parameters: Parameters, effort: int, affordable: float = np.inf
    ) -> None:
        self.affordable = affordable
        self._source = source
        self.pilot = pilot
        self.effort = effort
        self.independent = not effort
        self._bounds = parameters.bounds

        tamed = pilot.clip(*np.quantile(pilot, [WINSORISED, 1 - WINSORISED], axis=0))
        self._units = np.abs(tamed).max(axis=0, initial=SMALLEST_SCALE)
        view = WhiteningMap.of(tamed / self._units)
        spreads = np.linalg.norm(view.root, axis=1)
        spans_decades = (np.abs(pilot) < TINY_SHARE * spreads * self._units).mean(axis=0) > DECADES_SHARE
        #: Whether `origin` and `basis` are the draws' mean and spread.
        self.is_whitened = not spans_decades.any()
        self.has_heavy_tails = bool((np.abs(pilot / self._units - view.mean) > HEAVY_SPREADS * spreads).any())
        if self.is_whitened:
            view = WhiteningMap(view.mean, view.root / SHRINKAGE**0.5, view.inverse * SHRINKAGE**0.5)
        else:  # any sum would lose such a parameter's small values
            view = WhiteningMap(np.where(spans_decades, 0.0, view.mean), np.diag(spreads), np.diag(1 / spreads))
        self._view = view
        self.origin = parameters.filled(view.mean * self._units)
        self.basis = np.zeros((len(parameters.names), len(spreads)))
        self.basis[parameters.free] = view.root * self._units[:, None]

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        draws = self._source(max(count, CHAINS), thinned)
        with np.errstate(over="ignore"):
            scaled = (draws.points / self._units).clip(-FARTHEST, FARTHEST)
        return Draws(self._view.standard(scaled).clip(-FARTHEST, FARTHEST), draws.chain)

    def parameters(self, points: Floats) -> Floats:
        return super().parameters(points).clip(*self._bounds)


def _affordable(work: float) -> int:
    """The draws that one step can afford, if each takes so many evaluations of a row or of a derivative there."""
    return int(np.clip(AFFORDABLE_WORK / work, *AFFORDABLE_DRAWS))


class BoxProposal:
    """Makes samplers for a flat likelihood: the points of some boxes that fit, each weighted by the prior.

    The boxes are proved to cover the set, so no corner of it is missed.
    """

    def __init__(self, density: PositionDensity, paving: Paving, holds: Callable[[Floats], Bools]) -> None:
        self.density = density
        self._paving = paving
        self._holds = holds
        self._trial = self._fitting(TRIAL_POINTS, np.random.default_rng(0))
        self._rate = len(self._trial) / TRIAL_POINTS

    @cached_property
    def pilot(self) -> WeightedDraws:
        """The first points that fit."""
        return self._with_weights(self._trial)

    @property
    def serves(self) -> bool:
        """Whether enough of the points fit, and the prior is even enough among those."""
        return self._rate >= LEAST_ACCEPTED and self.pilot.is_good

    def sampler(self, rng: np.random.Generator) -> CurveSampler:
        """Under a uniform prior its draws are independent."""
        parameters = self.density.parameters
        if parameters.is_uniform:
            return CurveSampler(partial(self._rejection, rng), self._trial, parameters, effort=0)
        # The weights are nearly even, so further copies would add nothing.
        source = CopiedDraws(partial(self._proposed, rng), self.pilot, rng, copies=1.0)
        fits = self.density.fits
        affordable = _affordable(fits.work + fits.count / self._rate)
        return CurveSampler(source, self.pilot.results[self.pilot.picked(rng)], parameters, DRAW_COST, affordable)

    def understated(self, share: float) -> Floats:
        """No points, since no weight is truncated."""
        return self._trial[:0]

    def _fitting(self, tries: int, rng: np.random.Generator) -> Floats:
        params = self._paving.uniform(tries, rng)
        return params[self._holds(params)][:, self.density.parameters.free]

    def _rejection(self, rng: np.random.Generator, count: int, _: bool) -> Draws:
        return by_rejection(partial(self._fitting, rng=rng), count, self._rate, _LARGEST_BATCH)

    def _proposed(self, rng: np.random.Generator, count: int) -> WeightedDraws:
        return self._with_weights(self._rejection(rng, count, False).points)

    def _with_weights(self, points: Floats) -> WeightedDraws:
        logs = self.density.log_prior(points)
        return WeightedDraws(points, np.where(logs < np.inf, logs, -np.inf))


class AdaptedProposal:
    """Makes samplers for any density, given a first proposal."""

    def __init__(self, density: PositionDensity, first: list[StudentMixture]) -> None:
        self.density = density
        self.first = StudentMixture.joined(first)
        #: The draws that one step of the work can afford.
        self.affordable = _affordable(density.fits.work)
        self.proposal, self.pilot = adapted(density.evaluate, first, self.affordable // 3, np.random.default_rng(0))
        self.is_direct = self.pilot.efficiency >= LEAST_EFFICIENCY and not density.likelihood.is_multimodal

    def sampler(self, rng: np.random.Generator) -> CurveSampler:
        """Copies of the proposal's draws if it serves, and otherwise walkers that are annealed from it."""
        density = self.density
        is_costly = density.fits.measurement.model.is_costly
        cost = COSTLY_DRAW_COST if is_costly else DRAW_COST
        if self.is_direct:
            copied = CopiedDraws(partial(weighted, density.evaluate, self.proposal, rng=rng), self.pilot, rng)
            pilot = self.pilot.results[self.pilot.picked(rng)]
            return CurveSampler(copied, pilot, density.parameters, cost, self.affordable)

        reference = self.proposal.beside(self.first, UNADAPTED_SHARE)
        starts, _ = defensive_draws(reference, COSTLY_WALKERS if is_costly else WALKERS, rng)
        drawn_from = partial(defensive_log_density, reference)
        walkers = settled_chains(density.log_density, starts, rng, modes=PIECES, is_curved=True, drawn_from=drawn_from)
        source = partial(_walked, density, walkers)
        return CurveSampler(
            source, source(WALKERS, False).points, density.parameters, cost * walkers.effort, self.affordable
        )

    def understated(self, share: float) -> Floats:
        """Points in the parts of the density that the samplers understate, leaving out at most this share of it."""
        points, excess = self._excess
        return points[excess[::-1].cumsum()[::-1] > share]

    @cached_property
    def _excess(self) -> tuple[Floats, Floats]:
        """The draws whose weights are truncated, heaviest first, and the share of the density that each loses."""
        is_needless = not self.is_direct or self.pilot.is_good
        if is_needless or self.density.fits.measurement.model.is_costly:
            return self.pilot.results[:0], np.empty(0)
        found = weighted(self.density.evaluate, self.proposal, 2 * self.affordable, np.random.default_rng(1))
        excess = found.excess(self.pilot.log_cap)
        heavy = np.argsort(-excess)[: np.count_nonzero(excess)]
        return found.results[heavy], excess[heavy]


def _walked(density: PositionDensity, walkers: Chains, count: int, thinned: bool) -> Draws:
    draws = walkers.draw(count, thinned=thinned)
    return Draws(density.placed(walkers.parameters(draws.points))[0], draws.chain)
