"""Markov chains from one known fit, under a prior that is partly flat and partly Jeffreys'.

A plant whose orders are too high has a long, bent ridge and no modes to speak of, and its Jacobian costs many times its
values. So walkers explore the flat prior's posterior first, and Jeffreys' prior is found at only a few of them.
"""

import copy
from functools import cached_property

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats
from tightfit.errors import ConvergenceError
from tightfit.observations.parameters import Parameters
from tightfit.posteriors.curves.density import PositionDensity
from tightfit.posteriors.curves.posterior import CurveDensity
from tightfit.sampling.chains import Chains, settled_chains, walker_count
from tightfit.sampling.draws import Sampler
from tightfit.solvers.frames import inverse_triangle

#: Chains are given up after this many values of the model, which takes about ten seconds.
MOST_VALUES = 2e9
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


class _MixedPrior:
    """The log of the flat prior plus Jeffreys', from the logs of the latter at draws of the flat prior's posterior.

    It hardly depends on the nuisance parameters, which could fill all its axes, so they are left out.
    """

    def __init__(self, params: Floats, logs: Floats, parameters: Parameters) -> None:
        flat_share = parameters.flat_share
        is_own = np.arange(params.shape[1]) < params.shape[1] - parameters.nuisance
        self._middle = params.mean(axis=0)
        _, lengths, axes = np.linalg.svd((params - self._middle) * is_own, full_matrices=False)
        kept = np.flatnonzero(lengths > np.finfo(float).eps * len(params) * lengths[0])[:PRIOR_AXES]
        self._whitening = axes[kept].T / lengths[kept] * len(params) ** 0.5
        self._weights = np.linalg.lstsq(self._terms(params), logs)[0]
        fitted = self._terms(params) @ self._weights
        self._level = special.logsumexp(np.minimum(fitted, np.quantile(fitted, LEVEL_QUANTILE))) - np.log(len(fitted))
        self._odds = np.log((1 - flat_share) / flat_share)

    def _terms(self, params: Floats) -> Floats:
        standard = ((params - self._middle) @ self._whitening).clip(-TRUSTED_REACH, TRUSTED_REACH)
        lifted = np.c_[np.ones(len(params)), standard]
        first, second = np.triu_indices(lifted.shape[1])
        return lifted[:, first] * lifted[:, second]

    def __call__(self, params: Floats) -> Floats:
        invariant = np.minimum(self._terms(params) @ self._weights - self._level, HIGHEST_PRIOR)
        return np.logaddexp(0.0, invariant + self._odds)


class RidgeDensity(CurveDensity):
    """Its chains settle when it is first drawn from, or raise ConvergenceError."""

    @cached_property
    def _walkers(self) -> "_Walkers":
        return _Walkers(self)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        """The walkers go on from where they stand, with the caller's random numbers in place of their own."""
        walkers = self._walkers
        return copy.deepcopy(walkers.chains, {id(walkers.rng): rng, id(walkers): walkers})

    def pilot(self) -> Floats:
        return self._walkers.draws


class _Walkers:
    """Settled `chains`, and some of their `draws`. Their coordinates are those in which least squares is round."""

    def __init__(self, density: RidgeDensity) -> None:
        self._density = density
        self._parameters = parameters = density.parameters
        self.rng = rng = np.random.default_rng(0)
        self._prior: _MixedPrior | None = None
        self._budget = MOST_VALUES

        solution = density.solution
        jacobian, residuals = (part[solution.kept] for part in density.measurement.linearised(solution.point))
        center = density.set.central_fit
        self._center = parameters.filled(solution.point) if center is None else center
        self._frame = np.zeros((len(parameters.names), len(parameters.free)))
        self._frame[parameters.free] = inverse_triangle(jacobian) * np.sqrt(np.mean(residuals**2))

        points = self._settled(self._starts()).points
        self._prior = self._prior_from(self._params(points[:PRIOR_POINTS]))
        weights = np.exp(self._prior(self._params(points)))
        self.chains = self._settled(rng.choice(points, len(points), p=weights / weights.sum()))
        self._budget = np.inf
        self.draws = self.chains.parameters(self.chains.draw(1).points)
        if density.likelihood.is_tested:
            density.require_fit(self.draws, rng)

    def _params(self, points: Floats) -> Floats:
        return self._center + points @ self._frame.T

    def _starts(self) -> Floats:
        """Each walker is moved towards the fit until it fits about as well, since a straight line leaves a valley."""
        size = self._frame.shape[1]
        points = self.rng.standard_normal((walker_count(size), size))
        least = self._log_density(np.zeros((1, size)))[0] - 2 * size
        for _ in range(MOST_HALVINGS):
            poor = ~(self._log_density(points) >= least)
            if not poor.any():
                break
            points[poor] /= 2
        return points

    def _settled(self, points: Floats) -> Chains:
        return settled_chains(self._log_density, points, self.rng, frame=(self._center, self._frame), is_curved=True)

    def _prior_from(self, params: Floats) -> _MixedPrior:
        density = self._density
        logs = PositionDensity(density.solution, density.learned).log_prior(params[:, self._parameters.free])
        is_finite = np.isfinite(logs)
        logs = np.where(is_finite, logs, logs[is_finite].min(initial=0.0))
        return _MixedPrior(params, logs, self._parameters)

    def _log_density(self, points: Floats) -> Floats:
        self._budget -= len(points) * self._density.likelihood.count
        if self._budget < 0:
            raise ConvergenceError("The Markov chains did not settle.")
        params = self._params(points)
        logs = self._density.log_likelihood(params) + (0.0 if self._prior is None else self._prior(params))
        return np.where(self._parameters.allows(params[:, self._parameters.free]), logs, -np.inf)
