"""A stated error stays whole.

A shared error adds L s to the readings, for a size L in each row and one draw s. If the model cannot follow L exactly,
the residuals seem to measure s, and Bayes' rule would shrink it to nothing. That is right only if L is the error's
exact shape, which no certificate says. So L is split into the part that the model can follow and the rest, and each
gets a draw of its own. The residuals measure only the second. The first moves the parameters by its whole stated size,
as in the GUM. The two draws may be equal, so a guarantee only grows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

import numpy as np

from tightfit._utils.arrays import EPS, SMALLEST_SCALE, Bools, Floats, safe_lengths
from tightfit.likelihoods.convolution import Summand
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.noise.source import Source
from tightfit.posteriors.annealing import annealed, generous
from tightfit.posteriors.best_fit import BestFit, Influence
from tightfit.posteriors.density import Groups, ParameterDensity
from tightfit.posteriors.derived import DerivedDensity, Displacement, MovedDensity, MovedDraws, merged_root
from tightfit.posteriors.measurement import Measurement
from tightfit.sampling.draws import CHAINS, Draws, Sampler
from tightfit.sampling.spherical import Elliptical
from tightfit.sampling.student_mixture import StudentMixture
from tightfit.solvers.strips import Strips

#: The rest of an error is left out if it is under this share of each row's own error over the number of rows, which
#: is about the width of a set of bounded errors. That only saves work: the answer is the same either way.
NEGLIGIBLE = 0.01
#: Or if it is within these shares of the error, and of the terms that follow it, which is only their rounding.
DERIVATIVE_ROUNDING = 1e-9
PRODUCT_ROUNDING = 1000 * EPS
#: With this many more draws than parameters, an error's moves add up to a normal one, which is drawn instead.
MANY_DRAWS = 12
#: Draws are made by rejection if the prior limits keep this share of some trial ones. Otherwise chains are quicker.
LEAST_KEPT = 0.02
TRIAL_DRAWS = 4000
#: Rejection leaves each chain at least about so many draws, so that none is empty.
LEAST_IN_CHAIN = 24
#: Prior limits that keep this share change neither the centre nor the spread.
NEARLY_ALL = 0.995
#: In chains, a Student distribution with these tails stands for the density of the readings' own errors.
CHAIN_FREEDOM = 8.0


@dataclass(frozen=True)
class Split:
    """A shared error of a stated size, as its columns = jacobian @ moves + the rest.

    Attributes:
        factors: those of its columns. A gain on the readings acts on their true values.
        is_followed: whether the rest is negligible.
    """

    source: Source
    jacobian: Floats
    factors: Floats
    moves: Floats
    is_followed: bool

    @property
    def error(self) -> SharedLikelihood:
        """Its likelihood."""
        return cast(SharedLikelihood, self.source.shared)

    @property
    def is_split(self) -> bool:
        """Whether both parts matter, each with a draw of its own."""
        return self.source.stays_whole and not self.is_followed

    @property
    def bulk(self) -> tuple[float, float]:
        """The limits of a standardised draw, or where it has none, those of nearly all draws."""
        return Summand(self.error.distribution.cdf, *self.error.standard_limits).bulk

    def rest(self, factors: Floats) -> Floats:
        """The columns that the residuals may measure, for these factors."""
        columns = self.error.columns(factors)
        return columns - self.jacobian @ self.moves if self.is_split else columns

    @property
    def step(self) -> Displacement:
        """What the part that the model follows adds to the parameters."""
        step = Displacement(-self.moves, self.error.distribution)
        if self.error.draws > len(self.moves) + MANY_DRAWS and step.has_variance:
            return Displacement(merged_root([step.moves * step.spread]))
        return step


def splits(fit: BestFit, chosen: Sequence[Source], sized: Callable[[Source], Source] | None = None) -> list[Split]:
    """Split some errors, under the weights that the others give the rows. `sized` gives any that were not stated."""
    weighting = [(sized or fit.roughly_sized)(source) for source in fit.sources if not source.stays_whole]
    influence = Influence(fit.jacobian, weighting, fit.wild)
    negligible = NEGLIGIBLE * influence.covariance.own_sd[:, None] / len(fit.residuals)
    found = []
    for source in chosen:
        error = cast(SharedLikelihood, source.shared)
        factors = fit.without_errors(error.factors) if error.draws == 1 else error.factors
        moves = influence.moves(error, factors)
        is_followed = error.draws <= len(moves)
        if is_followed:
            rest = np.abs(error.columns(factors) - fit.jacobian @ moves)
            rounding = DERIVATIVE_ROUNDING * np.abs(factors).max() + PRODUCT_ROUNDING * np.abs(fit.jacobian) @ np.abs(
                moves
            )
            is_followed = bool((rest <= negligible + rounding)[fit.kept].all())
        found.append(Split(source, fit.jacobian, factors, moves, is_followed))
    return found


def with_bounded_draws(measurement: Measurement, errors: Sequence[Split]) -> Measurement:
    """For the guarantee: with a further parameter for each draw of these errors, and for a split one, two."""
    parts = [(error, error.rest(error.error.factors)) for error in errors]
    parts += [(error, error.jacobian @ error.moves) for error in errors if error.is_split]
    whole = with_draws(measurement, [(error, columns, error.error.standard_limits) for error, columns in parts])
    # The two parts add up to the error only to within rounding.
    sizes = [np.abs(columns).sum(axis=1) * np.abs(error.error.standard_limits).max() for error, columns in parts]
    if any(error.is_split for error in errors):
        return whole.with_readings(whole.readings.blurred(2 * EPS * np.sum(sizes, axis=0)))
    return whole


def with_draws(measurement: Measurement, parts: Sequence[tuple[Split, Floats, tuple[float, float]]]) -> Measurement:
    """Without some errors, and with a further parameter for each of their columns, within these limits."""
    without = measurement.without(list(dict.fromkeys(error.source for error, _, _ in parts)))
    names = [error.source.name for error, columns, _ in parts for _ in columns.T]
    bounds = np.transpose([limits for _, columns, limits in parts for _ in columns.T])
    return without.with_readings(without.readings.plus_linear(np.hstack([part[1] for part in parts]), names, bounds))


def with_room_for(measurement: Measurement, errors: Sequence[Split]) -> Measurement:
    """With prior limits for the parameters before these errors move them. A Python function keeps its own."""
    if not errors or not len(measurement.readings.prior) or not measurement.model.is_pointwise:
        return measurement
    reach = np.hstack([error.moves * np.abs(error.bulk).max() for error in errors])
    return measurement.with_readings(replace(measurement.readings, parameters=measurement.parameters.loosened(reach)))


@dataclass(frozen=True)
class DensityWithDraws(MovedDensity):
    """The first parameters of an inner density, whose others are the draws of some shared `errors`."""

    errors: Sequence[Split] = ()

    def draws(self, sampler: Sampler, points: Floats) -> list[Floats]:
        """The standardised draws of each of the errors at the points."""
        inner, inner_points = self.inner_draws(sampler, points)
        ends = np.cumsum([len(sampler.origin), *(split.error.draws for split in self.errors)])
        return np.split(inner.parameters(inner_points), ends[:-1], axis=1)[1:]

    def shared_draws(
        self, wanted: Groups, sampler: Sampler, points: Floats, rng: np.random.Generator
    ) -> dict[str, Floats]:
        found = {}
        for split, draws in zip(self.errors, self.draws(sampler, points), strict=True):
            if split.error.name in wanted:
                groups = split.error.groups_of(wanted[split.error.name])
                found[split.error.name] = np.where(groups >= 0, draws[:, groups], np.nan)
        others = {name: labels for name, labels in wanted.items() if name not in found}
        return found | super().shared_draws(others, sampler, points, rng) if others else found


@dataclass(frozen=True)
class SharedDensity(DensityWithDraws):
    """The inner density's parameters, moved by the part of each of the `errors` that the model follows.

    Attributes:
        steps: one for each of the errors.
        prior: the limits that the parameters must keep once they have been moved.
    """

    prior: Strips = field(default_factory=partial(Strips.none, 0))

    @property
    def stays_in_set(self) -> bool:
        return self.inner.stays_in_set and not len(self.prior)

    @property
    def elliptical(self) -> Elliptical | None:
        return None if len(self.prior) or not self.unlinearised.has_straight_moves else super().elliptical

    def sampler(self, rng: np.random.Generator) -> MovedDraws:
        moved = super().sampler(rng)
        curve = self.unlinearised
        sampler = moved if curve.has_straight_moves else _AlongCurve(moved, curve.moved)
        if not len(self.prior):
            return sampler
        trial = sampler.draw(TRIAL_DRAWS).points
        share = float(self.prior.hold(sampler.parameters(trial)).mean())
        if share >= LEAST_KEPT:
            return _Rejection(sampler, self.prior.hold, share)
        return _Chained(moved, moved.split(trial)[0], self.prior, rng)

    def typical(self, sampler: Sampler, points: Floats) -> Floats:
        """Where a large error cancels, the chance in the mean of its draws would exceed the limits that are left."""
        if isinstance(sampler, _Chained) or (isinstance(sampler, _Rejection) and sampler.share < NEARLY_ALL):
            return self.unlinearised.typical_of(sampler.parameters(points))
        return super().typical(sampler, points)

    def draws(self, sampler: Sampler, points: Floats) -> list[Floats]:
        return cast(MovedDraws, sampler).split(points)[1]

    def without_shared(self) -> tuple[ParameterDensity, Sequence[str]]:
        return self.inner, [error.source.name for error in self.errors]


def shared_moves(density: ParameterDensity) -> list[Split]:
    """The errors that `without_shared` takes out of a density, with what they move its parameters by in the end."""
    if isinstance(density, SharedDensity):
        return list(density.errors)
    found = shared_moves(density.inner) if isinstance(density, DerivedDensity) else []
    if isinstance(density, MovedDensity):
        return [replace(split, moves=density.linear(split.moves)) for split in found]
    return found


class _Redrawn(MovedDraws):
    """Draws that are made from those of a `source`. Each point begins as one of the source's does."""

    def __init__(self, source: MovedDraws) -> None:
        vars(self).update(vars(source))
        self._source = source
        self.confinable = False


class _AlongCurve(_Redrawn):
    """A curve's parameters may lie on a thin, bent ridge, which a straight step would leave. `move` keeps to it."""

    def __init__(self, source: MovedDraws, move: Callable[[Floats, Floats], Floats]) -> None:
        super().__init__(source)
        self._move = move
        self._units = safe_lengths(source.basis) + SMALLEST_SCALE
        # A sum of coordinates would lose the small values of a parameter that ranges over decades.
        self._frame: Floats = np.eye(len(self._units))[:, source.basis.any(axis=1)]
        if source.is_standardised:
            self._frame = merged_root([source.basis / self._units[:, None]])
        self.basis = np.hstack([np.zeros(source.basis.shape), self._units[:, None] * self._frame])

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        drawn = self._source.draw(count, thinned=thinned)
        inner, draws = self.split(drawn.points)
        steps = np.sum([z @ step.moves.T for step, z in zip(self.steps, draws, strict=True)], axis=0)
        params = self._move(self.inner.parameters(inner), steps)
        coordinates = (params - self.origin) / self._units @ np.linalg.pinv(self._frame).T
        return Draws(np.hstack([drawn.points, coordinates]), drawn.chain)


class _Rejection(_Redrawn):
    """The draws that the prior limits allow, which are about this `share` of them."""

    def __init__(self, source: MovedDraws, allows: Callable[[Floats], Bools], share: float) -> None:
        super().__init__(source)
        self._allows = allows
        self.share = share
        self.is_standardised = source.is_standardised and share >= NEARLY_ALL

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        wanted = max(count, LEAST_IN_CHAIN * CHAINS)
        batches = [self._allowed(wanted, thinned) for _ in range(round(1 / self.share))]
        chain = np.concatenate([batch.chain for batch in batches])
        order = np.argsort(chain, kind="stable")
        return Draws(np.concatenate([batch.points for batch in batches])[order], chain[order])

    def _allowed(self, wanted: int, thinned: bool) -> Draws:
        drawn = self._source.draw(int(wanted / self.share / round(1 / self.share)), thinned=thinned)
        kept = self._allows(self.parameters(drawn.points))
        return Draws(drawn.points[kept], drawn.chain[kept])


class _Chained(_Redrawn):
    """Markov chains within prior limits that few draws keep. Some `trial` points show the inner density's spread."""

    def __init__(self, source: MovedDraws, trial: Floats, prior: Strips, rng: np.random.Generator) -> None:
        super().__init__(source)
        size = source.basis.shape[1]
        mean = trial.mean(axis=0, dtype=float)
        root = merged_root([(trial - mean).T / np.sqrt(len(trial))])
        self._inner_density = StudentMixture(np.ones(1), mean[None], root[None], CHAIN_FREEDOM)

        on_points = Strips(prior.rows @ source.basis, prior.y - prior.rows @ source.origin, prior.low, prior.high)
        ends = [np.divide(step.distribution.standard_limits, step.spread) for step in self.steps for _ in step.moves.T]
        limits = Strips.between(np.eye(size)[len(mean) :], *np.transpose(ends))
        allowed = on_points + limits[limits.limited]
        rows = np.eye(size)
        start = generous(rows, np.zeros(size), 1.0, allowed)
        self._chains = annealed(rows, np.zeros(size), self._log_density, allowed, start, rng)
        self.independent = False
        self.is_standardised = False
        self.effort = self._chains.effort

    def _log_density(self, residuals: Floats) -> Floats:
        inner, draws = self.split(-residuals)
        logs = [step.distribution.log_pdf(z).sum(axis=1) for step, z in zip(self.steps, draws, strict=True)]
        return self._inner_density.log_density(inner) + np.sum(logs, axis=0)

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        drawn = self._chains.draw(count, thinned=thinned)
        return Draws(self._chains.parameters(drawn.points), drawn.chain)
