"""The route for a mixture of Student distributions, which is what `Learned` gives. Its tails are known exactly."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from tightfit._utils.arrays import TINY, Floats, safe_lengths
from tightfit.estimation.certify import budget
from tightfit.estimation.certify.floor import radius_floor
from tightfit.estimation.certify.strips import ROUGH, SIGNS, CubeFaces, Plan, TailDraws, certified
from tightfit.estimation.estimate import Certificate
from tightfit.estimation.finish import finished
from tightfit.estimation.job import Job
from tightfit.estimation.methods.base import Method, SolvedJob
from tightfit.estimation.roots import least_enough
from tightfit.estimation.scaling import Ball, Scaling, rounding_of
from tightfit.sampling.mixture_draws import MixtureDraws
from tightfit.sampling.spherical import Student

#: The draws start at a radius that leaves this many times the risk outside, so that they also show what a cube
#: would miss if it were shifted a little. So many plain draws show that for larger shifts.
REACH = 1.4
PLAIN_DRAWS = 1500
#: If fewer of those would lie outside than this, the draws start where they show any shift by themselves.
FEWEST_PLAIN_EVENTS = 30
WHOLE_REACH = 4.0
#: They never start inside this share of the radius that the union bound gives.
LOWEST_START = 1e-6
#: For a greater risk the tails are most of the mass, and plain draws do as well.
LARGEST_RISK = 0.5
#: The allowance for chance should cost this share of the radius. It is under that of plain draws, as these are cheap.
MARGIN = 0.75 * budget.MARGIN
#: The centre moves by at most this share of a coordinate's spread in one step, in at most so many steps.
CENTER_STEP = 0.25
MOST_CENTER_STEPS = 8


@dataclass(frozen=True)
class MixtureTails(Method):
    """For a cube with a free centre. Draws are needed only to measure how much the tails overlap."""

    name = "importance sampling"

    def reaches(self, job: Job) -> bool:
        question = job.question
        if question.norm < np.inf or question.subspace is not None or job.risk > LARGEST_RISK:
            return False
        sampler = job.sampler
        return isinstance(sampler, MixtureDraws) and sampler.unconfined is not None and bool(question.target.any())

    def solve(self, job: Job) -> SolvedJob:
        sampler = job.sampler
        assert isinstance(sampler, MixtureDraws)
        assert sampler.unconfined is not None
        target = job.question.target
        matrix = target @ sampler.basis
        spread = safe_lengths(matrix)
        rounding_bound = job.posterior.set.rounding_bound(target) + rounding_of(target, sampler.origin)
        scaling = Scaling(job.question, target @ sampler.origin, spread, rounding_bound)

        matrix = matrix / scaling.step[:, None]
        mixture = sampler.unconfined.mapped(np.zeros(len(target)), matrix)
        strips = CubeFaces(Student(mixture.freedom), mixture.weights, mixture.centers, mixture.roots)
        points = sampler.draw(PLAIN_DRAWS).points
        ball = _ball(strips, spread / scaling.step, matrix @ points.T, job)
        params = job.posterior.representative(sampler, points)
        return SolvedJob(finished(job, scaling, ball, scaling.anchor, self.name), params)


def _ball(strips: CubeFaces, spread: Floats, plain: Floats, job: Job) -> Ball:
    guess = least_enough(strips.total, job.risk, float(-special.ndtri(job.risk / 2 / len(spread))), 10 * ROUGH)
    center = _best_center(strips, spread, guess)
    strips = replace(strips, centers=strips.centers - center)

    score = max(float(special.ndtri(job.confidence)), 0.0)
    reach = REACH if job.risk * PLAIN_DRAWS >= FEWEST_PLAIN_EVENTS else WHOLE_REACH
    # Where the tails overlap little, a pilot from here is the only batch that is needed.
    start = least_enough(strips.total, reach * job.risk, guess, ROUGH)
    batch, radius = certified(strips, job.risk, score, Plan(MARGIN, reach, start, LOWEST_START * guess), job.rng)
    count = batch.z[0].size
    floor = _floor(batch, plain - center[:, None], radius, job.risk, score)
    return Ball(center, radius, Certificate("independent draws", job.risk, job.confidence, floor, count, count))


def _best_center(strips: CubeFaces, spread: Floats, radius: float) -> Floats:
    """For each coordinate, the place at which its two tails are least: Newton's method on three places."""
    center = np.zeros(len(spread))
    step = CENTER_STEP * spread

    for _ in range(MOST_CENTER_STEPS):
        places = np.array([center - step, center, center + step])[:, None, None]
        tails = strips.distribution.tail((radius - SIGNS * (strips.centers - places)) / strips.lengths)
        below, middle, above = np.log((strips.weights @ tails).sum(axis=1) + TINY)
        curvature = np.maximum(below - 2 * middle + above, TINY**0.5)
        moves = ((below - above) / 2 / curvature).clip(-1, 1)
        center += moves * step
        if np.abs(moves).max() < 1:
            break
    return center


def _floor(batch: TailDraws, plain: Floats, radius: float, risk: float, score: float) -> float:
    """The draws are weighted so that those outside the certified cube have the least mass that they may have."""
    outer = batch.z.reshape(len(plain), -1)
    shares = batch.shares(batch.start).ravel()
    outside = shares @ (np.abs(outer).max(axis=0) > radius)
    if not outside:
        return 0.0
    inner = plain.compress(np.abs(plain).max(axis=0) <= batch.start, axis=1)
    z = np.concatenate([outer, inner], axis=1, dtype=np.float32)
    weights = np.append(shares * (batch.mass(-score, radius) / outside), np.full(inner.shape[1], 1 / plain.shape[1]))
    return radius_floor(z, np.zeros(len(z)), risk, radius, weights)
