"""The usual route: choose the centre on one batch of draws, and certify the radius on another."""

from dataclasses import dataclass

from tightfit.estimation.center import best_center, first_count
from tightfit.estimation.certify import tails
from tightfit.estimation.cloud import Center, Cloud
from tightfit.estimation.job import Job
from tightfit.estimation.methods.base import DrawingMethod


@dataclass(frozen=True)
class Sampling(DrawingMethod):
    """The centre that needs the smallest radius on a first batch of draws. It takes any question."""

    name = "sampling"

    def propose(self, cloud: Cloud, job: Job) -> Center:
        if job.risk < tails.BELOW:
            cloud.enlarge(first_count(job.risk))
        return best_center(cloud, job.risk)
