"""The talk's convex relaxation: the largest ellipsoid in both the set and the cube stands in for their volume."""

from dataclasses import dataclass

import numpy as np

from tightfit._utils import checks
from tightfit.estimation.cloud import Center, Cloud
from tightfit.estimation.methods.base import Method, unmet_polytope
from tightfit.estimation.question import Question
from tightfit.posteriors.base import Posterior
from tightfit.sampling.walk import Walk
from tightfit.solvers.inscribed import inscribed

MOST_PARAMETERS = 20


@dataclass(frozen=True, kw_only=True)
class InscribedEllipsoid(Method):
    """The cube is centred on the inscribed ellipsoid. For polytopes of up to 20 parameters, in the ∞-norm.

    Attributes:
        rounds: how many times the radius and the ellipsoid are fitted to each other.
    """

    rounds: int = 2
    name = "ellipsoid"

    def __post_init__(self) -> None:
        checks.whole(self.rounds, "rounds", 1)

    def unmet(self, posterior: Posterior, question: Question, risk: float) -> str:
        return unmet_polytope(posterior, question, MOST_PARAMETERS)

    def propose(self, cloud: Cloud, risk: float, confidence: float, rng: np.random.Generator) -> Center:
        within, walk = cloud.centers(cloud.mean), cloud.sampler
        center = within[0]
        for _ in range(self.rounds if isinstance(walk, Walk) else 0):
            assert isinstance(walk, Walk)
            found = inscribed(walk.normals, walk.offsets, cloud.matrix, cloud.radius(Center(center), risk), within)
            if found is not None:
                center = cloud.matrix @ found[0] if cloud.question.subspace is None else found[1]
        return Center(center)
