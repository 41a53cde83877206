"""The talk's exact method: volumes and face areas, and cutting planes on a concave function of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tightfit._utils import progress
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.center import best_center
from tightfit.estimation.cloud import Center, Cloud
from tightfit.estimation.estimate import Certificate
from tightfit.estimation.methods.base import Method, unmet_polytope
from tightfit.estimation.question import Question
from tightfit.estimation.scaling import Ball
from tightfit.posteriors.base import Posterior
from tightfit.sampling.walk import Walk
from tightfit.sets.vertices import TooManyVertices, skeleton, unit_halfspaces
from tightfit.solvers.conic import shortest
from tightfit.solvers.programmes import Slabs

MOST_PARAMETERS = 6
_SMALLEST_RISK = 1e-7
_ROUNDING = 1e-10  # of a ratio of volumes


class _Mass:
    """The share of a polytope that lies in a cube about matrix @ u."""

    def __init__(self, walk: Walk, matrix: Floats) -> None:
        whole = skeleton(walk.normals, walk.offsets)
        assert whole is not None
        walls = np.unique(whole.bases)
        self.normals, self.offsets, self.matrix = walk.normals[walls], walk.offsets[walls], matrix
        self.volume = whole.measures[0]

    def __call__(self, center: Floats, radius: float) -> tuple[float, Floats]:
        """The share, and its gradient in the centre and the radius: each face's area is its rate of change."""
        faces = np.concatenate([self.matrix, -self.matrix])
        normals, offsets, lengths = unit_halfspaces(faces, np.r_[center + radius, radius - center])
        part = skeleton(np.concatenate([self.normals, normals]), np.r_[self.offsets, offsets.clip(-1e6, 1e6)])
        if part is None:
            return 0.0, np.zeros(len(center) + 1)
        volume, areas = part.measures
        upper, lower = (areas[len(self.offsets) :] / lengths / self.volume).reshape(2, -1)
        return volume / self.volume, np.append(upper - lower, (upper + lower).sum())


@dataclass(frozen=True, kw_only=True)
class Volume(Method):
    """Exact volumes: no draws enter the certificate. For polytopes of up to 6 parameters, in the ∞-norm.

    Attributes:
        tolerance: stop once the radius is within this share of its floor.
    """

    tolerance: float = 1e-3
    name = "volume"
    deterministic = True

    def __post_init__(self) -> None:
        if not (isinstance(self.tolerance, float) and 1e-6 <= self.tolerance < 1):
            raise InputError(f"tolerance must be from 1e-6 to 1, not {self.tolerance!r}.")

    def unmet(self, posterior: Posterior, question: Question, risk: float) -> str:
        if need := unmet_polytope(posterior, question, MOST_PARAMETERS):
            return need
        return f"a risk of at least {_SMALLEST_RISK:g}" if risk < _SMALLEST_RISK else ""

    def first_draws(self, risk: float) -> int:
        return 20_000

    def propose(self, cloud: Cloud, risk: float, confidence: float, rng: np.random.Generator) -> Center:
        return best_center(cloud, risk)

    def ball(self, cloud: Cloud, risk: float, confidence: float, rng: np.random.Generator) -> Ball:
        if not isinstance(cloud.sampler, Walk):  # the set is a point
            return super().ball(cloud, risk, confidence, rng)
        guess = self.propose(cloud, risk, confidence, rng)
        radius = cloud.radius(guess, risk)
        try:
            with progress.task("Computing volumes") as advance:
                center, radius, floor = self._search(cloud, guess.at(radius), radius, risk, advance)
        except TooManyVertices:
            raise InputError('The set has too many vertices for exact volumes. Use method="auto".') from None
        if cloud.question.subspace is None:
            ends = np.sort([cloud.upper - radius, cloud.lower + radius], axis=0)
            center = np.where(cloud.upper - cloud.lower < 2 * radius, cloud.mean.clip(*ends), center)
        return Ball(center, radius, Certificate("exact", risk, 1.0, floor), np.zeros((2, len(center)), bool))

    def _search(
        self, cloud: Cloud, start: Floats, radius: float, risk: float, advance: Any
    ) -> tuple[Floats, float, float]:
        """The n-th root of the mass is concave, so each tangent plane rules out cubes, and they all give a floor."""
        assert isinstance(cloud.sampler, Walk)
        mass, (origin, M), n = _Mass(cloud.sampler, cloud.matrix), cloud.centers(start), cloud.matrix.shape[1]
        k, widest = M.shape[1], float(np.maximum(cloud.upper - origin, origin - cloud.lower).max())
        best, floor, point = np.append(np.zeros(k), widest), 0.0, np.append(np.zeros(k), min(1.02 * radius, widest))
        rows, levels = list(np.eye(k + 1)), [-4 * widest * len(origin) ** 0.5] * k + [0.0]
        for _ in range(400):
            center = origin + M @ point[:k]
            share, gradient = mass(center, point[k])
            advance()
            if share >= 1 - risk + _ROUNDING and point[k] < best[k]:
                best = point
            if share > 0:
                rows.append(np.append(gradient[:-1] @ M, gradient[-1]))
                levels.append(rows[-1] @ point + n * share * (((1 - risk) / share) ** (1 / n) - 1))
                planes = Slabs.of(np.array(rows), np.array(levels), np.full(len(rows), np.inf))
                planes.high[:k] = -planes.low[:k]
                lowest = planes.maximise(-np.eye(1, k + 1, k))
                floor = max(floor, float(lowest.vertices[0, k])) if lowest.solved[0] else floor
            if best[k] <= floor * (1 + self.tolerance):
                break
            gap, short = best[k] - floor, (1 - risk - share) / max(gradient[-1], 1e-300)
            if -0.01 * gap < short < 0.1 * gap and point[k] < best[k] - 0.4 * gap and best is not point:
                point = point + 0.2 * gap * np.eye(k + 1)[k]  # planes alone would near the level only from outside
            else:
                point = _nearest(planes, best, floor + gap / 2) if share > 0 else (point + best) / 2
        return origin + M @ best[:k], float(best[k]), min(floor, float(best[k]))


def _nearest(planes: Slabs, best: Floats, radius: float) -> Floats:
    """The cube of this radius that no plane rules out and that is nearest to the best so far: a level method."""
    k = len(best) - 1
    normals, offsets, _ = planes.halfspaces()
    found = shortest(normals[:, :k], offsets - normals @ np.append(best[:k], radius))
    return np.append(best[:k] + (0.0 if found is None else found[1]), radius)
