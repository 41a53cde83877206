"""The talk's randomised method: count the ball's points that lie in the set, and climb by SPSA (Spall, 1992)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tightfit._utils import progress
from tightfit._utils.arrays import Bools, Floats
from tightfit._utils.threads import slices
from tightfit.estimation.cloud import MAX_KEPT_NUMBERS, Center, Cloud
from tightfit.estimation.job import Job
from tightfit.estimation.methods.base import DrawingMethod, require_count
from tightfit.sampling.walk import Walk

#: Each is a hundred times its default or more, which no longer changes the centre.
MOST_STEPS = 100_000
MOST_POINTS = 1_000_000
#: The points that are tested against every facet at once.
BLOCK = 2**14
#: The radius is worked out afresh after this many steps.
STEPS_PER_RADIUS = 20
#: The first gain is this share of radius² / risk, and the first perturbation that share of the radius.
FIRST_GAIN = 0.1
FIRST_PERTURBATION = 0.1
#: The gain falls as 1 / (1 + step / DECAY_STEPS), and the perturbation as this power of that. A power under one half
#: makes Σ (gain / perturbation)² finite, which convergence needs.
DECAY_STEPS = 10
PERTURBATION_POWER = 0.45
#: Fewer points than this in both balls together say nothing about the slope.
FEWEST_HITS = 20

Membership = Callable[[Floats], Bools]


@dataclass(frozen=True, kw_only=True)
class SPSA(DrawingMethod):
    """Simultaneous perturbation on a randomised volume oracle. For a uniform density, and a square target.

    The oracle sees little of a set that fills little of the ball, and the centre then stays near the mean.

    Args:
        steps: how many pairs of volumes are estimated, up to 100,000.
        points: how many points of the ball each estimate counts, up to a million.

    >>> import tightfit as tf
    >>> method = tf.SPSA(steps=20, points=500)
    >>> tf.estimate([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5), method=method).method
    'spsa'
    """

    steps: int = 400
    points: int = 10_000
    name = "spsa"

    def __post_init__(self) -> None:
        require_count(self.steps, "steps", 1, MOST_STEPS)
        require_count(self.points, "points", 1, MOST_POINTS)

    def unmet(self, job: Job) -> str:
        if not job.posterior.density.is_uniform:
            return "Uniform, Rounded or UniformBall errors with no outliers"
        count, size = job.question.target.shape
        if not count == size == np.linalg.matrix_rank(job.question.target):
            return "a target that keeps every parameter"
        if self.points * size > MAX_KEPT_NUMBERS:
            return "at most 2²⁵ numbers in its points"
        return ""

    def propose(self, cloud: Cloud, job: Job) -> Center:
        origin, M = cloud.centers(cloud.mean)
        if cloud.matrix.shape[1] < len(origin):  # a flat set has no volume to count
            return Center(origin)
        visited = self._climb(cloud, job, origin, M)
        # The mean of the later steps is steadier than the last one (Polyak and Juditsky, 1992).
        average = np.mean(visited[len(visited) // 2 :], axis=0)
        return min(Center(average), Center(origin), key=lambda center: cloud.radius(center, job.risk))

    def _climb(self, cloud: Cloud, job: Job, center: Floats, M: Floats) -> list[Floats]:
        """Every centre on the way, along the columns of M."""
        inside = _membership(cloud, job)
        visited = [center]
        with progress.task("Climbing", self.steps) as advance:
            for step in range(self.steps):
                if step % STEPS_PER_RADIUS == 0:
                    radius = cloud.radius(Center(center), job.risk)
                    gain = FIRST_GAIN * radius**2 / job.risk
                decay = 1 + step / DECAY_STEPS
                direction = M @ job.rng.choice([-1.0, 1.0], M.shape[1])
                reach = FIRST_PERTURBATION * radius / decay**PERTURBATION_POWER
                slope = self._slope(inside, job, center, radius, direction, reach)
                center = center + np.clip(gain * slope / decay, -reach, reach) * direction
                visited.append(center)
                advance()
        return visited

    def _slope(
        self, inside: Membership, job: Job, center: Floats, radius: float, direction: Floats, reach: float
    ) -> float:
        """The relative slope of the n-th root of the volume, which is concave, between center ± reach · direction."""
        norm = job.question.norm
        # Both sides count the same points, from a ball that holds them both, so that most of their noise cancels.
        around = radius + reach * np.linalg.norm(direction, norm)
        points = around * _in_unit_ball(self.points, len(center), norm, job.rng)
        points = points[np.concatenate([inside(center + points[part]) for part in slices(len(points), BLOCK)])]
        ahead = int((np.linalg.norm(points - reach * direction, norm, axis=1) <= radius).sum())
        behind = int((np.linalg.norm(points + reach * direction, norm, axis=1) <= radius).sum())
        if ahead + behind < FEWEST_HITS:
            return 0.0
        root = 1 / len(center)
        return (ahead**root - behind**root) / ((ahead + behind) / 2) ** root / (2 * reach)


def _in_unit_ball(count: int, size: int, norm: float, rng: np.random.Generator) -> Floats:
    """Uniform points, one a row (Calafiore, Dabbene and Tempo, 1998)."""
    if norm == np.inf:
        return rng.uniform(-1, 1, (count, size))
    points = rng.laplace(size=(count, size)) if norm == 1 else rng.standard_normal((count, size))
    radii = rng.random(count) ** (1 / size)
    return points * (radii / np.linalg.norm(points, norm, axis=1))[:, None]


def _membership(cloud: Cloud, job: Job) -> Membership:
    """Which z, in rows, are in the set."""
    inverse = np.linalg.inv(cloud.matrix)
    if not isinstance(cloud.sampler, Walk):
        return lambda z: job.posterior.set.holds(cloud.sampler.parameters(z @ inverse.T))
    normals, offsets = cloud.sampler.near_facets()
    return lambda z: np.asarray((normals @ inverse @ z.T <= offsets[:, None]).all(axis=0))
