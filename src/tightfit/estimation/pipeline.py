"""The driver: what is done for each of the questions in `problem.py`."""

import math

import numpy as np

from tightfit._utils import progress
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.certify import holdout, spherical, tails
from tightfit.estimation.cloud import FEWEST_DRAWS, Center, Cloud, agreed_draws
from tightfit.estimation.estimate import Estimate
from tightfit.estimation.job import Job
from tightfit.estimation.methods import closed_form
from tightfit.estimation.methods.base import Method, SolvedJob
from tightfit.estimation.methods.routes import routes_for
from tightfit.estimation.question import Question
from tightfit.estimation.tradeoff import USUAL_RISK
from tightfit.estimation.worst_case import worst_case
from tightfit.posteriors.posterior import Posterior

#: Under this risk the tails of a set are thinner than the single precision of its draws can resolve.
SMALLEST_RISK = 1e-12
#: A ball whose centre is this close to that of an elliptical distribution, in units of its spread, counts as central.
CENTRAL = 1e-6
#: From this many times its spread away, the posterior is a point: single precision could not tell its draws apart.
#: No draw lies beyond the square of it.
FAR = 1e15
#: A mass that rests on fewer draws than this is uncertain by over 10 %, so the tails are followed instead.
FEWEST_EVENTS = 100
#: The draws on which chains must agree before any are handed out.
BURN_IN = 2000
#: A few draws are dropped for lying just outside the set, so a share more and a few more are asked for.
SPARE_FACTOR = 1.04
SPARE_DRAWS = 32


def guaranteed(posterior: Posterior, question: Question) -> Estimate:
    """The worst-case estimate."""
    with progress.task("Finding the guaranteed limits"):
        lower, upper = posterior.set.limits(question.target)
        middle = np.zeros(len(lower)).clip(lower, upper)
        return worst_case(posterior, question, lower, upper, question.scale, middle)


def probable(job: Job, method: str | Method = "auto") -> SolvedJob:
    """The estimate at a risk, by the first route that reaches it."""
    routes = routes_for(method)
    if job.risk < SMALLEST_RISK:
        raise InputError(f"The smallest risk is {SMALLEST_RISK:g}. For less, use worst_case().")
    for route in routes:
        route.require(job)
    with progress.task("Estimating"):
        # An empty or unbounded set is reported as such, before a route can stumble on it.
        _ = job.limits
        return next(route for route in routes if route.reaches(job)).solve(job)


def mass_outside(
    posterior: Posterior, question: Question, center: Floats, radius: float, rng: np.random.Generator
) -> float:
    """The probability that the target lies outside a given ball."""
    density = posterior.density
    limits = posterior.set.limits(question.target)
    elliptical = density.elliptical
    if elliptical is not None and closed_form.takes(question):
        scaling, matrix = closed_form.framed(elliptical, question)
        if np.abs(scaling.inward(center)).max() < CENTRAL:
            return spherical.mass_outside(elliptical.spherical, matrix, question.norm, radius / scaling.unit, rng)

    cloud = Cloud(posterior, question, limits, density.sampler(rng), FEWEST_DRAWS)
    center = cloud.inward(center)
    radius = radius / cloud.unit
    farthest_corner = np.maximum(cloud.upper - center, center - cloud.lower)
    if _length(farthest_corner, question.norm) <= radius:
        return 0.0
    if (distance := _length(center, question.norm)) > FAR:
        return float(distance > radius)
    if radius > FAR**2:
        return 0.0
    share, events = holdout.mass_outside(cloud, Center(center), radius)
    if events < FEWEST_EVENTS and tails.can_follow(cloud.sampler, question):
        return tails.mass_outside(cloud, center, radius)
    return share


def _length(vector: Floats, norm: float) -> float:
    """The norm of a vector whose squares may overflow."""
    return math.hypot(*vector) if norm == 2 else float(np.linalg.norm(vector, norm))


def sample(posterior: Posterior, size: int, count: int, rng: np.random.Generator) -> Floats:
    """`count` nearly independent draws of the `size` parameters, one a row."""
    density = posterior.density
    posterior.set.require_determined(np.eye(size))
    sampler = density.sampler(rng)
    posterior.beyond_draws(sampler, agreed_draws(sampler, BURN_IN).points, USUAL_RISK).require_none()
    draws = np.empty((0, size))
    while len(draws) < count:
        wanted = int(SPARE_FACTOR * (count - len(draws))) + SPARE_DRAWS
        points = rng.permutation(sampler.draw(wanted, thinned=True).points)
        draws = np.concatenate([draws, posterior.exact_draws(sampler, points)])
    return draws[:count]
