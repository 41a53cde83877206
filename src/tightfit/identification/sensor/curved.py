"""Markov chains on the output-error model itself, for a posterior that is too curved to be linearised.

A flat prior favours plants that respond little to their parameters, such as those with fast poles, since more
parameters then fit. Jeffreys' prior √det(JᵀJ) does not, but it gives no weight to a pole that cancels a zero, as one
does if the orders are too high. So the prior here is the sum of the two, with half of the posterior's mass in each.
"""

import copy
from functools import cached_property

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats
from tightfit._utils.threads import slices
from tightfit.errors import ConvergenceError
from tightfit.identification.descent import inverse_triangle
from tightfit.identification.sensor.linearised import Linearised
from tightfit.sampling.chains import Chains, settled_chains, walker_count
from tightfit.sampling.draws import Sampler
from tightfit.solvers.frames import triangle_of

#: Chains are given up after simulating this many outputs, which takes about ten seconds.
MOST_SIMULATED = 2e9
#: Simulations are made for this many numbers at a time, which stay in the cache.
BLOCK = 2**17
MOST_HALVINGS = 30
#: Jeffreys' prior costs a Jacobian, so it is found at this many walkers, and a quadratic through those stands for it.
PRIOR_POINTS = 256
#: The quadratic is in at most this many of the longest axes, and is held level beyond so many standard deviations.
PRIOR_AXES = 10
TRUSTED_REACH = 4.0
#: Jeffreys' prior counts for at most this many nats above its mean, so that one odd walker cannot take all the weight.
HIGHEST_PRIOR = 3.5
#: The prior's level is its mean over the draws, cut off at this quantile so that a few of them cannot set it.
LEVEL_QUANTILE = 0.99
#: However long the record is, this many plants are simulated at once.
FEWEST_IN_BLOCK = 8


class _Prior:
    """The log of the flat prior plus Jeffreys', from the logs of the latter at draws of the flat prior's posterior."""

    def __init__(self, params: Floats, logs: Floats) -> None:
        self._middle = params.mean(axis=0)
        _, lengths, axes = np.linalg.svd(params - self._middle, full_matrices=False)
        kept = np.flatnonzero(lengths > np.finfo(float).eps * len(params) * lengths[0])[:PRIOR_AXES]
        self._whitening = axes[kept].T / lengths[kept] * len(params) ** 0.5
        self._weights = np.linalg.lstsq(self._terms(params), logs)[0]
        fitted = self._terms(params) @ self._weights
        self._level = special.logsumexp(np.minimum(fitted, np.quantile(fitted, LEVEL_QUANTILE))) - np.log(len(fitted))

    def _terms(self, params: Floats) -> Floats:
        standard = ((params - self._middle) @ self._whitening).clip(-TRUSTED_REACH, TRUSTED_REACH)
        lifted = np.c_[np.ones(len(params)), standard]
        first, second = np.triu_indices(lifted.shape[1])
        return lifted[:, first] * lifted[:, second]

    def __call__(self, params: Floats) -> Floats:
        return np.logaddexp(0.0, np.minimum(self._terms(params) @ self._weights - self._level, HIGHEST_PRIOR))


class Curved:
    """Settled chains on the unknowns less the linearisation's origin.

    Raises:
        ConvergenceError: they do not settle.
        NoiseModelError: the residuals at their draws refute the noise model.
    """

    def __init__(self, linear: Linearised, rng: np.random.Generator) -> None:
        self._linear = linear
        self._rng = rng
        self._prior: _Prior | None = None
        self._budget = MOST_SIMULATED
        points = self._settled(self._starts()).points
        self._prior = self._prior_from(points[:PRIOR_POINTS])
        weights = np.exp(self._prior(self._params(points)))
        self._chains = self._settled(rng.choice(points, len(points), p=weights / weights.sum()))
        self._budget = np.inf
        draws = self._chains.parameters(self._chains.draw(1).points)
        for group in linear.groups:
            group.posterior.density.fitted.require_fit(draws, rng)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        """The walkers go on from where they stand, with the caller's random numbers in place of their own."""
        return copy.deepcopy(self._chains, {id(self._rng): rng, id(self): self})

    @cached_property
    def _frame(self) -> Floats:
        """Axes in which the posterior of least squares is round. Fixed parameters have none."""
        linear = self._linear
        model = linear.model
        free = np.r_[model.lower < model.upper, np.ones(len(linear.unknowns) - len(model.lower), bool)]
        sizes = model.at_readings(model.sizes)
        frame = np.zeros((len(free), free.sum()))
        frame[free] = inverse_triangle(linear.X[:, free] / sizes[:, None])
        return frame * (model.cost(linear.unknowns) / np.isfinite(sizes).sum()) ** 0.5

    def _unknowns(self, points: Floats) -> Floats:
        return self._linear.unknowns + points @ self._frame.T

    def _params(self, points: Floats) -> Floats:
        return self._unknowns(points)[:, : len(self._linear.model.lower)]

    def _starts(self) -> Floats:
        """Each walker is moved towards the fit until it fits about as well, since a straight line leaves a valley."""
        size = self._frame.shape[1]
        points = self._rng.standard_normal((walker_count(size), size))
        least = self._log_density(np.zeros((1, size)))[0] - 2 * size
        for _ in range(MOST_HALVINGS):
            poor = ~(self._log_density(points) >= least)
            if not poor.any():
                break
            points[poor] /= 2
        return points

    def _settled(self, points: Floats) -> Chains:
        center = self._linear.unknowns - self._linear.origin
        return settled_chains(self._log_density, points, self._rng, frame=(center, self._frame), is_curved=True)

    @np.errstate(all="ignore")
    def _prior_from(self, points: Floats) -> _Prior:
        model = self._linear.model
        weights = 1 / model.at_readings(model.sizes)[:, None]
        jacobians = (model.jacobian(unknowns) * weights @ self._frame for unknowns in self._unknowns(points))
        logs = np.array([np.log(np.abs(triangle_of(one).diagonal())).sum() for one in jacobians])
        is_finite = np.isfinite(logs)
        return _Prior(self._params(points), np.where(is_finite, logs, logs[is_finite].min(initial=0.0)))

    @np.errstate(all="ignore")
    def _log_density(self, points: Floats) -> Floats:
        linear = self._linear
        unknowns = self._unknowns(points)
        self._budget -= len(points) * len(linear.X)
        if self._budget < 0:
            raise ConvergenceError("The Markov chains did not settle.")
        logs = np.zeros(len(points)) if self._prior is None else self._prior(self._params(points))
        for block in slices(len(points), max(FEWEST_IN_BLOCK, BLOCK // len(linear.X))):
            residuals = linear.model.many_residuals(unknowns[block])
            for group in linear.groups:
                standardised = group.posterior.stated.likelihood.standardise(residuals[:, group.rows] / group.units)
                logs[block] += group.posterior.density.fitted.learned.log_density(np.ascontiguousarray(standardised))
        within_prior = linear.groups[0].posterior.stated.readings.prior.hold(unknowns - linear.origin)
        return np.where(within_prior & np.isfinite(logs), logs, -np.inf)
