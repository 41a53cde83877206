"""Uniform draws from a polytope: billiard chains on its near walls, in a frame where it is round."""

from typing import Self

import numpy as np

from tightfit._kernels import randomness
from tightfit._kernels.billiard import TOGETHER, WALL_BLOCK, billiard
from tightfit._kernels.lanes import WIDTH
from tightfit._utils.arrays import Bools, Floats, Ints, row_lengths
from tightfit._utils.threads import in_parallel, slices
from tightfit.errors import ConvergenceError
from tightfit.sampling.draws import CHAINS, Draws, Sampler
from tightfit.sets.region import Body

f32 = np.float32
_FLIGHT = 5.0  # the least, in standard deviations along each axis
_SPACING = 1.25  # between draws that need not be independent
_DRAWS_PER_FLIGHT = 8
_SLICE = 0.1  # seconds that a kernel may keep Ctrl-C waiting


class _Table:
    """The walls that the chains bounce on, laid out for the kernel, and the rest, nearest first.

    Draws are uniform on the larger body of the near walls, so those that break no other are uniform on the set.
    """

    def __init__(self, normals: Floats, offsets: Floats, near: Bools) -> None:
        count, n = int(near.sum()), normals.shape[1]
        self.normals = np.zeros((-(-count // WALL_BLOCK) * WALL_BLOCK, -(-n // WIDTH) * WIDTH), f32)
        self.normals[:count, :n] = normals[near]
        self.columns = np.ascontiguousarray(self.normals[:, :n].T)
        self.gram = self.normals @ self.normals.T
        self.offsets = np.ones(len(self.normals), f32)
        self.offsets[:count] = np.minimum(offsets[near], 1e30)
        far = np.flatnonzero(~near)
        self.far = far[np.argsort(offsets[far], kind="stable")]
        self.far_normals, self.far_offsets = np.zeros((len(far), self.normals.shape[1]), f32), offsets[self.far]
        self.far_normals[:, :n] = normals[self.far]

    def check(self, points: Floats) -> tuple[Bools, Ints]:
        """Which points, padded as the normals are, break no far wall, and the walls that some point breaks."""
        inside, broken = np.ones(len(points), bool), [self.far[:0]]
        if len(self.far):
            lengths = np.sqrt(np.square(points) @ np.ones(points.shape[1], f32))
            start, stop = 0, int(np.searchsorted(self.far_offsets, lengths.max()))
            while start < stop:
                # A wall can be broken only by a point that is farther out than the wall.
                chosen = np.flatnonzero(lengths > self.far_offsets[start])
                walls = slice(start, min(stop, start + max(32, 2**17 // len(chosen))))
                heights = self.far_normals[walls] @ points.take(chosen, axis=0).T
                beyond = heights > self.far_offsets[walls, None].astype(f32)
                if beyond.any():
                    inside[chosen[beyond.any(axis=0)]] = False
                    broken.append(self.far[walls][beyond.any(axis=1)])
                start = walls.stop
        return inside, np.concatenate(broken)


class Walk(Sampler):
    """Chains that are uniform on normals @ u <= offsets, for x = origin + basis @ u."""

    confinable = True

    def __init__(
        self,
        origin: Floats,
        basis: Floats,
        normals: Floats,
        offsets: Floats,
        near: Bools,
        points: Floats,
        rng: np.random.Generator,
    ) -> None:
        self.origin, self.basis, self.normals, self.offsets = origin, basis, normals, offsets
        self._near, self._points, self._rng = near, points, rng
        self._states = randomness.seeds(rng, CHAINS)

    @classmethod
    def on(cls, body: Body, rng: np.random.Generator) -> Self:
        """Chains on a body, rounded and past their burn-in."""
        normals, offsets, source = body.slabs.halfspaces()
        n = normals.shape[1]
        near = (offsets <= np.sort(offsets)[: 8 * n + 16][-1]) & (np.argsort(np.argsort(offsets)) < 16 * n + 32)
        touched = np.flatnonzero(np.isin(source, body.deciding))
        reach = (normals[touched] @ body.corners.T).max(axis=1, initial=-np.inf)
        near[touched[reach > offsets[touched] * (1 - 1e-6)]] = True
        walk = cls(body.origin, body.basis, normals, offsets, near, np.zeros((CHAINS, n)), rng)
        walk.settle()
        return walk

    def settle(self) -> None:
        """Pilot runs make the body round and find the walls that matter. They leave the chains warm."""
        n = self.normals.shape[1]
        flights = 5 + n // 3
        for attempt in range(60):
            table = _Table(self.normals, self.offsets, self._near)
            draws, inside, broken, hits = self._fly(table, 2 * flights + 2, 2)
            kept = draws[:, 2:, :n][inside[:, 2:]].astype(float)
            self._near[broken] = True
            if len(kept) < 4 * n + 20:
                self._points = np.zeros_like(self._points)
                continue
            lost = ~inside[:, -1]
            self._points[lost] = kept[self._rng.integers(len(kept), size=lost.sum())]
            variances = self._round(kept)
            if attempt and variances.min() > 0.2 and variances.max() < 4 and inside.mean() > 0.9:
                if not len(broken) or inside.mean() > 0.97:
                    self._near[broken] = False
                    self._forget_rare_walls(hits, CHAINS * (flights + 1))
                self._table = _Table(self.normals, self.offsets, self._near)
                return
        raise ConvergenceError("The set is too thin to sample. The guaranteed limits are still available.")

    def _round(self, points: Floats) -> Floats:
        """Change to coordinates in which these points are round. Returns their variances before."""
        shift = points.mean(axis=0)
        variances, axes = np.linalg.eigh((points - shift).T @ (points - shift) / len(points))
        variances = np.maximum(variances, 1e-6 * variances.max())
        stretch = (axes * np.sqrt(variances)) @ axes.T
        self.origin, self.basis = self.origin + self.basis @ shift, self.basis @ stretch
        normals = self.normals @ stretch
        lengths = row_lengths(normals)
        self.normals, self.offsets = (
            normals / lengths[:, None],
            (self.offsets - self.normals @ shift) / lengths,
        )
        self._points = np.linalg.solve(stretch, (self._points - shift).T).T
        return variances

    def _forget_rare_walls(self, hits: Ints, flights: int) -> None:
        """Leave to the check those walls that are hit so rarely that few draws will break them."""
        walls = np.flatnonzero(self._near)
        order = np.lexsort((-self.offsets[walls], hits[: len(walls)]))
        rare = int((np.cumsum(hits[order]) <= 0.1 * flights).sum())
        kept = -(-(len(walls) - rare) // WALL_BLOCK) * WALL_BLOCK
        self._near[walls[order[: max(0, len(walls) - kept)]]] = False

    def _fly(self, table: _Table, steps: int, per_flight: int) -> tuple[Floats, Bools, Ints, Ints]:
        """Padded draws by chain and step, which are in the set, the far walls broken, and each wall's hits."""
        (n, walls), width = table.columns.shape, table.normals.shape[1]
        points = np.zeros((CHAINS, width), f32)
        points[:, :n] = self._points
        duration = max(_FLIGHT, _SPACING * per_flight)
        seconds = (n + 8) * (walls + 64) * 5e-11 * duration / per_flight  # for one draw
        total = seconds * steps * CHAINS
        group = CHAINS if total < 1e-3 else CHAINS // 2 if total < 2e-2 else TOGETHER
        parts, broken, hits = [], [], np.zeros(walls, np.int64)
        for time in slices(steps, per_flight * max(1, int(_SLICE / (seconds * per_flight * TOGETHER)))):
            shape = (CHAINS, time.stop - time.start)
            parts.append((np.empty((*shape, width), f32), np.empty(shape, bool)))

            def fly(chains: slice) -> tuple[Ints, Ints]:
                (padded, inside), bounces = parts[-1], np.zeros(walls, np.int64)
                arrays = (table.normals, table.columns, table.gram, table.offsets)
                billiard(*arrays, points[chains], self._states[chains], duration, per_flight, padded[chains], bounces)
                valid, crossed = table.check(padded[chains].reshape(-1, width))
                inside[chains] = valid.reshape(group, -1)
                return crossed, bounces

            for crossed, bounces in in_parallel(fly, slices(CHAINS, group), seconds=total):
                broken.append(crossed)
                hits += bounces
        draws, inside = (
            parts[0] if len(parts) == 1 else (np.concatenate(each, axis=1) for each in zip(*parts, strict=True))
        )
        self._points = points[:, :n].astype(float)
        return draws, inside, np.concatenate(broken), hits

    def beyond(self, normal: Floats, level: float, starts: Floats) -> "Walk":
        n, length, starts = len(normal), np.linalg.norm(normal), starts.astype(float)
        normals, offsets = np.vstack([self.normals, -normal / length]), np.append(self.offsets, -level / length)
        points = starts[self._rng.choice(len(starts), CHAINS, replace=False)]
        part = Walk(np.zeros(n), np.eye(n), normals, offsets, np.append(self._near, True), points, self._rng)
        part._round(starts)
        part._points *= 1 - 1e-4  # single precision may have left a start just outside
        part._near[np.argsort(part.offsets)[: 4 * n + 8]] = True
        part.settle()
        return part

    def near_facets(self) -> tuple[Floats, Floats]:
        """The half-spaces that nearly make up the set."""
        return self.normals[self._near], self.offsets[self._near]

    def well_inside(self, points: Floats) -> Bools:
        """Which draws are farther from the near walls than single precision could have moved them."""
        normals, offsets = self._table.columns, self._table.offsets * f32(1 - 1e-6)
        return np.concatenate([(points[part] @ normals < offsets).all(axis=1) for part in slices(len(points), 1024)])

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        per_flight = 1 if thinned else _DRAWS_PER_FLIGHT
        steps = per_flight * -(-count // (CHAINS * per_flight))
        draws, inside, _, _ = self._fly(self._table, steps, per_flight)
        points, chain = draws.reshape(CHAINS * steps, -1), np.repeat(np.arange(CHAINS), inside.sum(axis=1))
        points = points if len(chain) == len(points) else points.compress(inside.ravel(), axis=0)
        return Draws(points[:, : self.normals.shape[1]], chain)


class Point(Sampler):
    """The draws of a set that is a single point."""

    independent = True

    def __init__(self, origin: Floats) -> None:
        self.origin, self.basis = origin, np.zeros((len(origin), 0))

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        return Draws(np.zeros((count, 0), f32), np.arange(count) * self.chains // count)


def uniform_on(body: Body, rng: np.random.Generator) -> Sampler:
    """Uniform draws on a body, which may be a single point."""
    return Walk.on(body, rng) if body.basis.size else Point(body.origin)
