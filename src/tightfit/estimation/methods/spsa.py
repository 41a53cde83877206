"""The talk's randomised method: count the ball's points that lie in the set, and climb by SPSA."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats
from tightfit.estimation.cloud import Center, Cloud
from tightfit.estimation.methods.base import Method
from tightfit.estimation.question import Question
from tightfit.posteriors.base import Posterior
from tightfit.sampling.walk import Walk


def _in_unit_ball(count: int, size: int, norm: float, rng: np.random.Generator) -> Floats:
    if norm == np.inf:
        return rng.uniform(-1, 1, (count, size))
    points = rng.laplace(size=(count, size)) if norm == 1 else rng.standard_normal((count, size))
    return points * (rng.random(count) ** (1 / size) / np.linalg.norm(points, norm, axis=1))[:, None]


def _membership(cloud: Cloud) -> Callable[[Floats], Bools]:
    """Which z, in rows, are in the set."""
    inverse = np.linalg.inv(cloud.matrix)
    if not isinstance(cloud.sampler, Walk):
        return lambda z: cloud.posterior.set.holds(cloud.sampler.parameters(z @ inverse.T))
    normals, offsets = cloud.sampler.near_facets()
    return lambda z: np.asarray((normals @ inverse @ z.T <= offsets[:, None]).all(axis=0))


@dataclass(frozen=True, kw_only=True)
class SPSA(Method):
    """Simultaneous perturbation on a randomised volume oracle. For a uniform density, and a square target.

    The oracle sees little of a set that fills little of the ball, and the centre then stays near the mean.

    Attributes:
        steps: how many pairs of volumes are estimated.
        points: how many points of the ball each estimate counts.
    """

    steps: int = 400
    points: int = 10_000
    name = "spsa"

    def __post_init__(self) -> None:
        checks.whole(self.steps, "steps", 1)
        checks.whole(self.points, "points", 1)

    def unmet(self, posterior: Posterior, question: Question, risk: float) -> str:
        if not posterior.uniform:
            return "Uniform, Rounded or UniformBall errors with no outliers"
        count, size = question.target.shape
        return (
            "a target that keeps every parameter" if not count == size == np.linalg.matrix_rank(question.target) else ""
        )

    def propose(self, cloud: Cloud, risk: float, confidence: float, rng: np.random.Generator) -> Center:
        (origin, M), size = cloud.centers(cloud.mean), len(cloud.mean)
        if cloud.matrix.shape[1] < size:  # a flat set has no volume to count
            return Center(origin)
        inside, center, visited = _membership(cloud), origin, [origin]
        for k in range(self.steps):
            if k % 20 == 0:
                radius = cloud.radius(Center(center), risk)
                gain = 0.1 * radius**2 / risk
            direction, reach = M @ rng.choice([-1.0, 1.0], M.shape[1]), 0.1 * radius / (1 + k / 10) ** 0.45
            # Both sides count the same points, from a ball that holds them both, so that most of their noise cancels.
            around = radius + reach * np.linalg.norm(direction, cloud.norm)
            points = around * _in_unit_ball(self.points, size, cloud.norm, rng)
            points = points[inside(center + points)]
            ahead, behind = (
                int((np.linalg.norm(points - sign * reach * direction, cloud.norm, axis=1) <= radius).sum())
                for sign in (1, -1)
            )
            if ahead + behind >= 20:
                slope = (
                    (ahead ** (1 / size) - behind ** (1 / size)) / ((ahead + behind) / 2) ** (1 / size) / (2 * reach)
                )
                center = center + np.clip(gain * slope / (1 + k / 10), -reach, reach) * direction
            visited.append(center)
        average = np.mean(visited[len(visited) // 2 :], axis=0)
        return Center(min((average, origin), key=lambda point: cloud.radius(Center(point), risk)))
