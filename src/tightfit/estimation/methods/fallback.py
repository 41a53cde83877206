"""The last route: a safe, larger ball for a risk that no draws can reach for this question."""

from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.center import first_count
from tightfit.estimation.estimate import Estimate
from tightfit.estimation.job import Job
from tightfit.estimation.methods.base import BULK_RISK, SMALLEST_PLAIN_RISK, Method, SolvedJob
from tightfit.estimation.methods.closed_form import ClosedForm
from tightfit.estimation.methods.sampling import Splitting
from tightfit.estimation.worst_case import worst_case

NOTE = "Draws cannot reach this risk for this question, so the ball is larger than need be: {}."


@dataclass(frozen=True)
class Fallback(Method):
    """The ball around the smallest cube at that risk, or the guaranteed ball if that is smaller."""

    name = "fallback"

    def reaches(self, job: Job) -> bool:
        return True

    def solve(self, job: Job) -> SolvedJob:
        cloud = job.cloud(first_count(BULK_RISK))
        params = job.posterior.representative(cloud.sampler, cloud.points)
        question = job.question.scaled(cloud.scale)
        mean = cloud.outward(cloud.mean)
        worst = worst_case(job.posterior, question, *job.limits, cloud.scale, mean)

        best = worst
        certificate = replace(worst.certificate, radius_floor=0.0, note=NOTE.format("the guaranteed one"))
        if (cube := _smallest_cube(job, cloud.scale)) is not None:
            around = worst_case(None, question, cube.lower, cube.upper, cloud.scale, mean)
            if around.radius < worst.radius:
                best = around
                certificate = replace(cube.certificate, note=NOTE.format("one around the smallest box at that risk"))
            # Every ball lies in the cube of its radius, so the cube's floor holds for the ball too.
            certificate = replace(certificate, radius_floor=min(cube.certificate.radius_floor, best.radius))
        if best.radius == np.inf:
            raise InputError(f"For this model the smallest risk is {SMALLEST_PLAIN_RISK:g}, as there is no worst case.")
        estimate = replace(best, risk=job.risk, method=self.name, certificate=certificate, _worst_case=worst)
        return SolvedJob(estimate, params)


def _smallest_cube(job: Job, scale: Floats) -> Estimate | None:
    """The estimate in the ∞-norm with a free centre, if a route reaches that."""
    if not job.sampler.confinable and job.posterior.density.elliptical is None:
        return None
    route = Splitting() if job.posterior.density.elliptical is None else ClosedForm()
    question = replace(job.question, norm=np.inf, scale=scale, subspace=None)
    return route.solve(replace(job, question=question)).estimate
