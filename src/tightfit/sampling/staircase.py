"""Independent draws from a density that falls by a step with each half-space that is broken.

They come by rejection from nested boxes (Devroye, 1986, section II.3). That is exact however many pieces the density
has, and in few dimensions it costs far less than Markov chains.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats, Ints
from tightfit.sampling.chains import Chains, chains_beyond
from tightfit.sampling.draws import Draws, Sampler, by_rejection
from tightfit.sampling.proposals import HalfSpaces
from tightfit.sampling.whitening import WhiteningMap

f32 = np.float32

_PILOT_TRIES = 20_000
_LEAST_ACCEPTED = 0.01  # under this, chains are about as quick; the pilot still leaves 200 draws to scale by
_TRIES_AT_ONCE = 2**15  # enough to spread Python's cost, and few enough to stay in the processor's cache
_COMPONENTS_IN_CAP = 4  # a cap may hold parts of several steps


@dataclass(frozen=True)
class NestedBoxes:
    """Boxes lower[j] <= v <= upper[j], each within the next, for x = origin + basis @ v. The first may be empty."""

    origin: Floats
    basis: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class StepDensity:
    """A density of v: exp(levels[j]) where j of the `soft` half-spaces are broken and no `hard` one, and else zero."""

    levels: Floats
    soft: HalfSpaces
    hard: HalfSpaces

    def log_density(self, points: Floats) -> Floats:
        """At points in rows."""
        broken = _count_broken(self.soft, points.T) + len(self.levels) * _count_broken(self.hard, points.T)
        return np.append(self.levels, -np.inf).take(broken, mode="clip")


def _count_broken(halfspaces: HalfSpaces, points: Floats) -> Ints:
    """For points in columns."""
    normals, offsets = halfspaces
    return np.add.reduce(normals @ points > offsets[:, None], axis=0, dtype=np.int32)


class _Layer:
    """One layer of the envelope: a box, from the next box's level up to its own.

    Points are kept in columns, as single-precision shares of the box, for speed.
    """

    def __init__(self, boxes: NestedBoxes, index: int, steps: StepDensity) -> None:
        self._lower = boxes.lower[index]
        self._widths = boxes.upper[index] - self._lower
        self._soft = self._cutting(steps.soft)
        self._hard = self._cutting(steps.hard)
        self._index = index
        self._inner_lower = ((boxes.lower[:index] - self._lower) / self._widths)[..., None]
        self._inner_upper = ((boxes.upper[:index] - self._lower) / self._widths)[..., None]
        # The chance to accept a point is in the row of the first box that holds it, and the column of its step.
        levels = np.append(steps.levels, -np.inf)
        self._chances = np.exp((levels - steps.levels[:, None]).clip(max=0)).astype(f32)
        self.log_mass = (
            levels[index] + np.log1p(-np.exp(levels[index + 1] - levels[index])) + np.log(self._widths).sum()
        )

    def _cutting(self, halfspaces: HalfSpaces) -> HalfSpaces:
        """The half-spaces that some point of the box breaks, on its shares."""
        normals, offsets = halfspaces
        offsets = offsets - normals @ self._lower
        normals = normals * self._widths
        cutting = normals.clip(0).sum(axis=1) > offsets
        sizes = np.maximum(np.abs(normals).max(axis=1), np.abs(offsets))[cutting]
        return (normals[cutting] / sizes[:, None]).astype(f32), (offsets[cutting] / sizes).astype(f32)

    def accepted(self, tries: int, whitening: WhiteningMap, rng: np.random.Generator) -> Floats:
        """Those of so many points that are accepted, whitened and in columns."""
        shares = rng.random((len(self._lower), tries), f32)
        broken = _count_broken(self._soft, shares)
        if len(self._hard[1]):
            broken += len(self._chances) * _count_broken(self._hard, shares)
        if self._index:
            within = ((self._inner_lower <= shares) & (shares <= self._inner_upper)).all(axis=1)
            chances = self._chances[self._index - within.sum(axis=0), broken.clip(max=len(self._chances))]
        else:
            chances = self._chances[0].take(broken, mode="clip")
        kept = shares.compress(rng.random(tries, f32) < chances, axis=1)
        corner = whitening.standard(self._lower).astype(f32)
        return corner[:, None] + (whitening.inverse * self._widths).astype(f32) @ kept


class Staircase(Sampler):
    """Draws from `steps`, where box j of `boxes` holds every point that breaks at most j half-spaces.

    Use it only if it `is_quick`.
    """

    independent = True
    confinable = True

    def __init__(self, boxes: NestedBoxes, steps: StepDensity, rng: np.random.Generator) -> None:
        self._steps = steps
        self._rng = rng
        filled = np.flatnonzero((boxes.lower < boxes.upper).all(axis=1))
        self._layers = [_Layer(boxes, int(index), steps) for index in filled]
        self._acceptance = 0.0
        if not self._layers:
            return
        self._shares = special.softmax([layer.log_mass for layer in self._layers])
        size = boxes.lower.shape[1]
        self._whitening = WhiteningMap(np.zeros(size), np.eye(size), np.eye(size))
        pilot = self._accepted(_PILOT_TRIES)
        self._acceptance = len(pilot) / _PILOT_TRIES
        if self.is_quick:
            self._whitening = WhiteningMap.of(pilot.astype(float))
        self.origin = boxes.origin + boxes.basis @ self._whitening.mean
        self.basis = boxes.basis @ self._whitening.root

    @property
    def is_quick(self) -> bool:
        """Whether enough of the points are accepted."""
        return self._acceptance >= _LEAST_ACCEPTED

    def draw(self, count: int, *, thinned: bool = False) -> Draws:
        return by_rejection(self._accepted, count, self._acceptance, _TRIES_AT_ONCE)

    def beyond(self, normal: Floats, level: float, starts: Floats) -> Chains:
        whitening = self._whitening
        normals, offsets = self._steps.hard
        facets = (normals @ whitening.root, offsets - normals @ whitening.mean)

        def log_density(u: Floats) -> Floats:
            return self._steps.log_density(whitening.placed(u))

        return chains_beyond(log_density, facets, normal, level, starts, self._rng, _COMPONENTS_IN_CAP)

    def _accepted(self, tries: int) -> Floats:
        """Those of so many points of the envelope that are accepted. They are shuffled, so that any part is fair."""
        counts = self._rng.multinomial(tries, self._shares)
        tried = zip(self._layers, counts, strict=True)
        points = np.hstack([layer.accepted(count, self._whitening, self._rng) for layer, count in tried if count])
        return points.take(self._rng.permutation(points.shape[1]), axis=1).T
