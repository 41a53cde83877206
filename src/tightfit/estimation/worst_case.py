"""The guaranteed estimate: the smallest ball around the whole set. Its radius is measured from proved limits."""

import numpy as np

from tightfit._utils.arrays import EPS, Floats, up
from tightfit.estimation.estimate import Certificate, Estimate
from tightfit.estimation.outer_balls import smallest_ball
from tightfit.estimation.question import Question
from tightfit.estimation.scaling import Scaling
from tightfit.posteriors.posterior import Posterior

#: A bound on the relative rounding error of a radius that was summed over up to 2,000 coordinates.
RADIUS_ROUNDING = 1e-12
#: A radius that is more than this many times its floor is called an outer one.
NEARLY_EXACT = 1.001
OUTER_NOTE = "The exact radius costs too much, so this is an outer one."


def worst_case(
    posterior: Posterior | None, question: Question, lower: Floats, upper: Floats, scale: Floats | None, middle: Floats
) -> Estimate:
    """The guaranteed estimate.

    Args:
        posterior: whose set the ball must hold. Without one, the ball holds the box of the limits.
        question: what is asked.
        lower, upper: the guaranteed limits of its target.
        scale: what each coordinate is divided by; None for its half-width.
        middle: the centre along any coordinate that lacks a limit.
    """
    closed = np.isfinite(lower) & np.isfinite(upper)
    center = middle.copy()
    center[closed] = lower[closed] / 2 + upper[closed] / 2
    half = up(np.maximum(upper - center, center - lower))
    if scale is None:
        scale = np.where(closed & (upper > lower), half, 1.0)
    radius = float(up(half / scale).max())
    floor = _half_width(lower, upper, scale)
    note = ""

    if question.norm < np.inf or question.subspace is not None:
        scaling = Scaling(question.scaled(scale), center, np.where(closed, half, 0.0), np.zeros(len(half)))
        if closed.all():
            center, radius, ball_floor = _around_set(posterior, scaling, half)
            floor = max(floor, ball_floor)
            if radius > NEARLY_EXACT * floor:
                note = OUTER_NOTE
        else:
            center = scaling.outward(scaling.centers(np.zeros(len(half)))[0])
    if posterior is not None and (inner := posterior.set.inner_limits(question.target)) is not None:
        floor = _half_width(*inner, scale)
    certificate = Certificate("exact", 0.0, 1.0, min(max(floor, 0.0), radius), note=note)
    return Estimate(center, radius, lower, upper, question.names, 0.0, scale, question.norm, "worst case", certificate)


def _half_width(lower: Floats, upper: Floats, scale: Floats) -> float:
    return float(((upper - lower) / 2 / scale).max())


def _around_set(posterior: Posterior | None, scaling: Scaling, half: Floats) -> tuple[Floats, float, float]:
    """The centre, the radius and its floor, in the question's own units and with rounding allowed for."""
    ball = smallest_ball(posterior, scaling, half / scaling.step)
    center = scaling.outward(ball.center)
    rounding = np.linalg.norm(4 * EPS * (np.abs(center) + np.abs(scaling.anchor)) / scaling.scale, scaling.norm)
    radius = float(ball.radius * scaling.unit * (1 + RADIUS_ROUNDING) + rounding)
    return center, radius, ball.floor * scaling.unit
