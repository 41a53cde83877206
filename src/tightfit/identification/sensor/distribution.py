"""The posterior of an output-error model's unknowns: that of its linearisation if it is straight, else chains."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit._utils.labels import phrase
from tightfit._utils.threads import slices
from tightfit.errors import ConvergenceError, InconsistentDataError, NoiseModelError
from tightfit.identification.descent import inverse_triangle
from tightfit.identification.sensor.linearised import Linearised
from tightfit.observations.patterns import residual_flags
from tightfit.posteriors.base import Posterior
from tightfit.sampling.chains import Chains, walker_count
from tightfit.sampling.curved_proposals import CurvedProposal
from tightfit.sampling.draws import Sampler
from tightfit.sampling.spherical import Elliptical

#: The linearisation serves while what it leaves out is under this share of the posterior's own spread. That adds
#: about its square, 2 %, to the variance.
STRAIGHT = 0.15
PILOT_DRAWS = 32
#: Chains are given up after simulating this many outputs, which takes about ten seconds.
MOST_SIMULATED = 1.5e9
#: Simulations are made for this many numbers at a time, which stay in the cache.
BLOCK = 2**17
MOST_HALVINGS = 30
#: New errors are drawn at this many posterior draws, over and over.
DRAWS_FOR_ERRORS = 256


class Distribution:
    """The posterior of the parameters and the initial values, less `origin`.

    Args:
        linearise: gives the linear model near any unknowns, without any readings that are named.
        unknowns: a good fit.

    Raises:
        ConvergenceError: the posterior is curved, and chains do not settle on it.
    """

    def __init__(self, linearise: Callable[..., Linearised], unknowns: Floats) -> None:
        self.linear = linearise(unknowns)
        self._straight: Posterior = self.linear.groups[0].posterior
        self._chains: Chains | None = None
        self._dropped = np.empty(0, int)
        self._simulated = 0.0
        self._rng = rng = np.random.default_rng(0)
        if len(self.linear.groups) == 1:
            pilot = _draws(self.linear, rng)
            if self.linear.curvature(pilot) <= STRAIGHT or self._recentre(linearise, pilot.mean(axis=0), rng):
                return
        if any(group.posterior.outliers for group in self.linear.groups):
            self._dropped = np.concatenate([group.rows[group.posterior.suspects()] for group in self.linear.groups])
            self.linear = linearise(unknowns, self._dropped)
        self._chains = self._settled_chains(rng)
        self._simulated = -np.inf

    def _recentre(self, linearise: Callable[..., Linearised], middle: Floats, rng: np.random.Generator) -> bool:
        """Move to the linearisation about the middle of the posterior if that is straight, and say whether it is."""
        if not self.linear.model.cost(middle) < 2 * self.linear.model.cost(self.linear.unknowns):
            return False
        moved = linearise(middle)
        try:
            is_straight = moved.curvature(_draws(moved, rng)) <= STRAIGHT
        except (InconsistentDataError, NoiseModelError):  # as a linearisation beside a curved ridge may be
            return False
        if is_straight:
            self.linear = moved
            self._straight = moved.groups[0].posterior
        return is_straight

    @property
    def origin(self) -> Floats:
        """What must be added to a draw to give the unknowns."""
        return self.linear.origin

    @property
    def is_straight(self) -> bool:
        """Whether the linear model serves."""
        return self._chains is None

    @property
    def is_convex(self) -> bool:
        """Whether the density is log-concave."""
        return self.is_straight and self._straight.convex

    @property
    def elliptical(self) -> Elliptical | None:
        """The closed form, if there is one."""
        return self._straight.elliptical if self.is_straight else None

    def for_risk(self, risk: float) -> Self:
        """As `Posterior.for_risk`."""
        same = copy.copy(self)
        if self.is_straight:
            vars(same)["_straight"] = self._straight.for_risk(risk)
        return same

    def sampler(self, rng: np.random.Generator) -> Sampler:
        """A source of draws."""
        if self._chains is None:
            return self._straight.sampler(rng)
        # The settled walkers go on from where they stand, with the caller's random numbers in place of their own.
        return copy.deepcopy(self._chains, {id(self._rng): rng, id(self): self})

    def typical(self, draws: Floats) -> Floats:
        """Of a curved posterior, whose mean may lie beside its ridge: the most central of the draws that fit well.

        The best fit stands for it if that is among them. `draws` and the result are less `origin`.
        """
        best = self.linear.unknowns - self.origin
        if (np.abs(best - draws.mean(axis=0)) <= draws.std(axis=0)).all():
            return best
        costs = np.array([self.linear.model.cost(self.origin + draw) for draw in draws])
        good = draws[costs <= np.median(costs)]
        distances = np.abs(good - draws.mean(axis=0)) / (draws.std(axis=0) + np.finfo(float).tiny)
        return good[distances.max(axis=1).argmin()]

    def new_errors(self, count: int, rng: np.random.Generator) -> Floats:
        """`count` standardised errors of further readings, a row for each output."""
        rows = []
        for group in self.linear.groups:
            posterior = group.posterior
            if self.is_straight:
                draws = _draws(self.linear, rng, DRAWS_FOR_ERRORS) - self.origin
            else:
                draws = (self.linear.unknowns - self.origin)[None]
            for unit in group.output_units:
                if posterior.likelihood.radius is None:
                    rows.append(unit * posterior.new_errors(np.resize(draws, (count, draws.shape[1])), rng))
                else:  # a ball says nothing of one further error, so the residuals stand in
                    rows.append(rng.choice(posterior.residuals(draws[:1])[0], count))
        return np.array(rows)

    def notes(self, outputs: list[str]) -> list[str]:
        """What was assumed, checked or learned about the errors."""
        linear = self.linear
        notes = []
        for name, group in zip(outputs, linear.groups, strict=False):
            posterior = group.posterior
            fitted = posterior.readings.X @ (linear.unknowns - self.origin)
            own = [*posterior.assumptions(), *residual_flags(posterior.readings.y, fitted, posterior.noise)]
            if posterior.outliers and len(suspects := posterior.suspects()):
                own.append(f"The suspected outliers are {phrase(posterior.labels, suspects)}.")
            notes += [f"{name}: {note}" if len(linear.groups) > 1 else note for note in own]
            if (group.output_units != 1).any():
                units = ", ".join(
                    f"{unit:.3g} for {one}" for one, unit in zip(outputs, group.output_units, strict=True)
                )
                notes.append(f"The size of the errors is in units of {units}.")
        if len(self._dropped):
            labels = linear.model.record.labels(*linear.model.places)
            notes.append(f"The suspected outliers are {phrase(labels, self._dropped)}.")
        return notes

    @cached_property
    def _frame(self) -> Floats:
        """Axes in which the posterior of least squares is round. Fixed parameters have none."""
        model = self.linear.model
        free = np.r_[model.lower < model.upper, np.ones(len(self.linear.unknowns) - len(model.lower), bool)]
        sizes = model.at_readings(model.sizes)
        frame = np.zeros((len(free), free.sum()))
        frame[free] = inverse_triangle(self.linear.X[:, free] / sizes[:, None])
        return frame * (model.cost(self.linear.unknowns) / np.isfinite(sizes).sum()) ** 0.5

    def _settled_chains(self, rng: np.random.Generator) -> Chains:
        count = walker_count(self._frame.shape[1])
        points = rng.standard_normal((count, self._frame.shape[1]))
        # Each walker starts nearer to the fit until it fits about as well, since a straight line leaves a valley.
        least = self._log_density(points[:1] * 0)[0] - 2 * points.shape[1]
        for _ in range(MOST_HALVINGS):
            poor = ~(self._log_density(points) >= least)
            if not poor.any():
                break
            points[poor] /= 2
        center = self.linear.unknowns - self.origin
        chains = Chains(center, self._frame, self._log_density, None, points, rng, 1, CurvedProposal).settle()
        chains.confinable = False
        draws = chains.parameters(chains.draw(1).points)
        for group in self.linear.groups:
            group.posterior.require_fit(draws, rng)
        return chains

    @np.errstate(all="ignore")
    def _log_density(self, points: Floats) -> Floats:
        unknowns = self.linear.unknowns + points @ self._frame.T
        self._simulated += len(points) * len(self.linear.X)
        if self._simulated > MOST_SIMULATED:
            raise ConvergenceError("The Markov chains did not settle.")
        logs = np.zeros(len(points))
        for block in slices(len(points), max(8, BLOCK // len(self.linear.X))):
            residuals = self.linear.model.many_residuals(unknowns[block])
            for group in self.linear.groups:
                standardised = group.posterior.likelihood.standardise(residuals[:, group.rows] / group.units)
                logs[block] += group.posterior.learned.log_density(np.ascontiguousarray(standardised))
        within_prior = self.linear.groups[0].posterior.readings.prior.hold(unknowns - self.linear.origin)
        return np.where(within_prior & np.isfinite(logs), logs, -np.inf)


def _draws(linear: Linearised, rng: np.random.Generator, count: int = PILOT_DRAWS) -> Floats:
    """Unknowns drawn from a linear model's posterior."""
    sampler = linear.groups[0].posterior.sampler(rng)
    return linear.origin + sampler.parameters(rng.permutation(sampler.draw(count).points)[:count])
