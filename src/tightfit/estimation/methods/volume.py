"""The talk's exact method: volumes and face areas, and cutting planes on a concave function of them.

By the Brunn–Minkowski inequality, the n-th root of the mass in a cube is concave in the cube's centre and radius. So
each tangent plane rules out cubes, and the planes together put a floor under the radius (Kelley, 1960). The next cube
to try comes from a level method (Lemaréchal, Nemirovskii and Nesterov, 1995).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils import progress
from tightfit._utils.arrays import TINY, Floats
from tightfit.errors import InputError
from tightfit.estimation.center import best_center
from tightfit.estimation.cloud import Center, Cloud
from tightfit.estimation.estimate import Certificate
from tightfit.estimation.job import Job
from tightfit.estimation.methods.base import DrawingMethod, SolvedJob, unmet_polytope
from tightfit.estimation.scaling import Ball
from tightfit.sampling.walk import Walk
from tightfit.sets.vertices import TooManyVertices, skeleton, unit_halfspaces
from tightfit.solvers.conic import shortest
from tightfit.solvers.programmes import Slabs

#: The vertices of a polytope grow about fivefold with each parameter.
MOST_PARAMETERS = 6
#: A bound on the rounding error of a ratio of volumes. It is a thousandth of the smallest risk.
ROUNDING = 1e-10
SMALLEST_RISK = 1e-7
SMALLEST_TOLERANCE = 1e-6
#: The draws that give the search its start.
STARTING_DRAWS = 20_000
#: The first cube is this much larger than the draws suggest, so that it is likely to hold enough.
FIRST_INFLATION = 1.02
MOST_PLANES = 400
#: A face that is farther than this from the set, whose size is about 1, is brought in to here.
FAR_FACE = 1e6
#: The centre is sought within this many times the distance from its start to a corner of the guaranteed box.
SEARCH_RANGE = 4
#: Planes alone would near the level only from outside. So a cube whose radius is short by between these shares of
#: the gap, and which is under the best by the next share, is just enlarged by the last.
NEARLY_ENOUGH = (-0.01, 0.1)
WORTH_ENLARGING = 0.4
ENLARGEMENT = 0.2


@dataclass(frozen=True, kw_only=True)
class Volume(DrawingMethod):
    """Exact volumes: no draws enter the certificate. For polytopes of up to 6 parameters, in the ∞-norm.

    The answer is the same for every `rng`.

    Args:
        tolerance: stop once the radius is within this share of its floor.

    >>> import tightfit as tf
    >>> box = tf.estimate([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5), method=tf.Volume(tolerance=1e-4))
    >>> round(box.radius, 3), box.certificate.kind
    (0.19, 'exact')
    """

    tolerance: float = 1e-3
    name = "volume"

    def __post_init__(self) -> None:
        if not (isinstance(self.tolerance, float) and SMALLEST_TOLERANCE <= self.tolerance < 1):
            raise InputError(f"tolerance must be from 1e-6 to 1, not {self.tolerance!r}.")

    def unmet(self, job: Job) -> str:
        if job.risk < SMALLEST_RISK:
            return f"a risk of at least {SMALLEST_RISK:g}"
        return unmet_polytope(job, MOST_PARAMETERS)

    def reaches(self, job: Job) -> bool:
        return True

    def first_draws(self, risk: float) -> int:
        return STARTING_DRAWS

    def solve(self, job: Job) -> SolvedJob:
        return super().solve(replace(job, rng=np.random.default_rng(0)))

    def propose(self, cloud: Cloud, job: Job) -> Center:
        return best_center(cloud, job.risk)

    def ball(self, cloud: Cloud, job: Job) -> Ball:
        if not isinstance(cloud.sampler, Walk):  # the set is a point
            return super().ball(cloud, job)
        guess = self.propose(cloud, job)
        radius = cloud.radius(guess, job.risk)
        try:
            with progress.task("Computing volumes") as advance:
                search = _CuttingPlanes(_Mass(cloud.sampler, cloud.matrix), cloud, guess.at(radius), job.risk)
                search.run(FIRST_INFLATION * radius, self.tolerance, advance)
        except TooManyVertices:
            raise InputError('The set has too many vertices for exact volumes. Use method="auto".') from None

        center = search.center_of(search.best)
        radius = float(search.best[-1])
        if job.question.subspace is None:
            # A coordinate that fits whole in the cube is centred as near its mean as that allows.
            ends = np.sort([cloud.upper - radius, cloud.lower + radius], axis=0)
            center = np.where(cloud.upper - cloud.lower < 2 * radius, cloud.mean.clip(*ends), center)
        return Ball(center, radius, Certificate("exact", job.risk, 1.0, min(search.floor, radius)))


class _Mass:
    """The share of a polytope that lies in a cube about matrix @ u."""

    def __init__(self, walk: Walk, matrix: Floats) -> None:
        whole = skeleton(walk.normals, walk.offsets)
        assert whole is not None
        facets = np.unique(whole.bases)
        self.normals = walk.normals[facets]
        self.offsets = walk.offsets[facets]
        self.matrix = matrix
        self.volume = whole.measures[0]

    def __call__(self, center: Floats, radius: float) -> tuple[float, Floats]:
        """The share, and its gradient in the centre and the radius: each face's area is its rate of change."""
        faces = np.concatenate([self.matrix, -self.matrix])
        normals, offsets, lengths = unit_halfspaces(faces, np.concatenate([center + radius, radius - center]))
        offsets = offsets.clip(-FAR_FACE, FAR_FACE)
        part = skeleton(np.concatenate([self.normals, normals]), np.concatenate([self.offsets, offsets]))
        if part is None:
            return 0.0, np.zeros(len(center) + 1)
        volume, areas = part.measures
        upper, lower = (areas[len(self.offsets) :] / lengths / self.volume).reshape(2, -1)
        return volume / self.volume, np.append(upper - lower, (upper + lower).sum())


class _CuttingPlanes:
    """The cutting planes. A cube is the vector (t, radius), with its centre at origin + M @ t.

    Attributes:
        best: the smallest cube so far that holds enough.
        floor: the smallest radius that no plane rules out.
    """

    def __init__(self, mass: _Mass, cloud: Cloud, start: Floats, risk: float) -> None:
        self.mass = mass
        self.risk = risk
        self.origin, self.M = cloud.centers(start)
        self.free = self.M.shape[1]
        widest = float(np.maximum(cloud.upper - self.origin, self.origin - cloud.lower).max())
        self.best = np.append(np.zeros(self.free), widest)
        self.floor = 0.0
        # Every cube that is not ruled out has rows @ cube >= levels. The first rows limit the search.
        self.rows = list(np.eye(self.free + 1))
        self.levels = [-SEARCH_RANGE * widest * len(self.origin) ** 0.5] * self.free + [0.0]

    def center_of(self, cube: Floats) -> Floats:
        return self.origin + self.M @ cube[:-1]

    def run(self, radius: float, tolerance: float, advance: Callable[[], None]) -> None:
        """From a cube of this radius about the origin, until the best is within the tolerance of the floor."""
        cube = np.append(np.zeros(self.free), min(radius, self.best[-1]))
        for _ in range(MOST_PLANES):
            share, gradient = self.mass(self.center_of(cube), cube[-1])
            advance()
            if share >= 1 - self.risk + ROUNDING and cube[-1] < self.best[-1]:
                self.best = cube
            if share > 0:
                self._cut(cube, share, gradient)
            if self.best[-1] <= self.floor * (1 + tolerance):
                return
            cube = self._next(cube, share, gradient)

    def _cut(self, cube: Floats, share: float, gradient: Floats) -> None:
        """Add the tangent plane at a cube, and raise the floor."""
        n = self.mass.matrix.shape[1]
        row = np.append(gradient[:-1] @ self.M, gradient[-1])
        self.rows.append(row)
        self.levels.append(row @ cube + n * share * (((1 - self.risk) / share) ** (1 / n) - 1))
        lowest = self._planes().maximise(-np.eye(1, self.free + 1, self.free))
        if lowest.solved[0]:
            self.floor = max(self.floor, float(lowest.vertices[0, -1]))

    def _planes(self) -> Slabs:
        planes = Slabs.of(np.array(self.rows), np.array(self.levels), np.full(len(self.rows), np.inf))
        planes.high[: self.free] = -planes.low[: self.free]
        return planes

    def _next(self, cube: Floats, share: float, gradient: Floats) -> Floats:
        gap = self.best[-1] - self.floor
        shortfall = (1 - self.risk - share) / max(gradient[-1], TINY)
        nearly_enough = NEARLY_ENOUGH[0] * gap < shortfall < NEARLY_ENOUGH[1] * gap
        if nearly_enough and cube[-1] < self.best[-1] - WORTH_ENLARGING * gap:
            return np.append(cube[:-1], cube[-1] + ENLARGEMENT * gap)
        if share == 0:
            return (cube + self.best) / 2
        return self._nearest(self.floor + gap / 2)

    def _nearest(self, radius: float) -> Floats:
        """The cube of this radius that no plane rules out and that is nearest to the best so far."""
        normals, offsets, _ = self._planes().halfspaces()
        found = shortest(normals[:, :-1], offsets - normals @ np.append(self.best[:-1], radius))
        step = 0.0 if found is None else found[1]
        return np.append(self.best[:-1] + step, radius)
