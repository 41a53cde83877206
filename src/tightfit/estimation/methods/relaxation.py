"""The talk's convex relaxation: the largest ellipsoid in both the set and the cube stands in for their volume."""

from dataclasses import dataclass

from tightfit.estimation.cloud import Center, Cloud
from tightfit.estimation.job import Job
from tightfit.estimation.methods.base import DrawingMethod, require_count, unmet_polytope
from tightfit.sampling.walk import Walk
from tightfit.solvers.inscribed import inscribed

#: The semidefinite programme grows as about the sixth power of the number of parameters.
MOST_PARAMETERS = 20
#: The radius and the ellipsoid agree within a few rounds.
MOST_ROUNDS = 100


@dataclass(frozen=True, kw_only=True)
class InscribedEllipsoid(DrawingMethod):
    """The cube is centred on the inscribed ellipsoid. For polytopes of up to 20 parameters, in the ∞-norm.

    Args:
        rounds: how many times the radius and the ellipsoid are fitted to each other, up to 100.

    >>> import tightfit as tf
    >>> method = tf.InscribedEllipsoid(rounds=1)
    >>> tf.estimate([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5), method=method).method
    'ellipsoid'
    """

    rounds: int = 2
    name = "ellipsoid"

    def __post_init__(self) -> None:
        require_count(self.rounds, "rounds", 1, MOST_ROUNDS)

    def unmet(self, job: Job) -> str:
        return unmet_polytope(job, MOST_PARAMETERS)

    def propose(self, cloud: Cloud, job: Job) -> Center:
        within = cloud.centers(cloud.mean)
        center = within[0]
        walk = cloud.sampler
        if not isinstance(walk, Walk):  # the set is a point
            return Center(center)
        for _ in range(self.rounds):
            radius = cloud.radius(Center(center), job.risk)
            found = inscribed(walk.normals, walk.offsets, cloud.matrix, radius, within)
            if found is not None:
                ellipsoid_center, cube_center = found
                center = cloud.matrix @ ellipsoid_center if job.question.subspace is None else cube_center
        return Center(center)
