"""From a certified ball to an `Estimate`: leave the scaling, allow for rounding, and cut the box down to the set."""

from dataclasses import replace

import numpy as np

from tightfit._utils.arrays import EPS, Floats, down, up
from tightfit.estimation.estimate import Estimate
from tightfit.estimation.job import Job
from tightfit.estimation.scaling import Ball, Scaling
from tightfit.estimation.worst_case import worst_case


def finished(job: Job, scaling: Scaling, ball: Ball, mean: Floats, method: str) -> Estimate:
    """The estimate for a ball, or the guaranteed one if that is no larger.

    Args:
        job: what was asked.
        scaling: the coordinates that the ball is in.
        ball: the certified ball.
        mean: that of the target, which centres the worst case along any coordinate that has no limit.
        method: the name of the route that was taken.
    """
    question = job.question
    worst = worst_case(job.posterior, question, *job.limits, scaling.scale, mean)
    center = scaling.outward(ball.center)
    rounding = (scaling.rounding_bound + EPS * np.abs(center)) / scaling.scale
    radius = float(ball.radius * scaling.unit + np.linalg.norm(rounding, question.norm))
    risk_bound = min(ball.certificate.risk_bound, job.risk)

    reach = up(radius * scaling.scale)
    lower = np.maximum(down(center - reach), worst.lower)
    upper = np.minimum(up(center + reach), worst.upper)
    if radius < worst.radius and (lower <= upper).all():
        lower, upper = job.posterior.set.tightened(question.target, lower, upper, ball.reached)
    if radius >= worst.radius or (lower > upper).any():
        center = worst.center
        radius = worst.radius
        lower, upper = worst.lower, worst.upper
        risk_bound = 0.0

    floor = min(ball.certificate.radius_floor * scaling.unit, radius)
    certificate = replace(ball.certificate, risk_bound=risk_bound, radius_floor=floor)
    return Estimate(
        center, radius, lower, upper, question.names, job.risk, scaling.scale, question.norm, method, certificate, worst
    )
