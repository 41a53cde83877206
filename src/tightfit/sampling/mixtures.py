"""A mixture of proposals, for a density with several modes or an awkward shape."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats, Ints
from tightfit.sampling.proposals import HalfSpaces, Proposal, kurtosis_axes, squared_lengths

_JUMP_PROBABILITY = 0.4  # jumps carry walkers between modes; the other moves explore within one
_POINTS_TO_FIT = 8  # for each of size + 1, below which a component's covariance is mostly chance
_POINTS_TO_HALVE = 12  # for each of size + 2, so that both halves can usually be fitted
_GAIN_TO_HALVE = 0.25  # in mean log density, beyond what the further parameters gain by chance
_REASSIGNMENTS = 6  # of the points between two halves; few change sides after that


@dataclass(frozen=True)
class Mixture:
    """Several proposals, with the logarithms of their weights."""

    components: list[Proposal]
    log_weights: Floats

    @classmethod
    def fitted(cls, points: Floats, groups: Ints, kind: type[Proposal] = Proposal) -> Self:
        """Fit a proposal of this `kind` to each group that has enough points, and always to the largest."""
        counts = np.bincount(groups)
        enough = min(counts.max(), _POINTS_TO_FIT * (points.shape[1] + 1))
        large = np.flatnonzero(counts >= enough)
        components = [kind.fitted(points[groups == group]) for group in large]
        return cls(components, np.log(counts[large] / counts[large].sum()))

    def log_terms(self, points: Floats) -> Floats:
        """The weighted log density of each component (across) at each point (down)."""
        return np.stack([component.log_density(points) for component in self.components], axis=1) + self.log_weights

    def mean_log_density(self, points: Floats) -> float:
        """How well the mixture fits the points."""
        return float(special.logsumexp(self.log_terms(points), axis=1).mean())

    def moved(
        self, points: Floats, angle: float, facets: HalfSpaces | None, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Make a reversible move that keeps the mixture. The arguments are those of `Proposal.turned`.

        A point turns within the component that it probably belongs to, or jumps to the same place in another.

        Returns:
            The moved points, and the log of the mixture's density before over after, for the Hastings ratio.
        """
        if len(self.components) == 1:
            only = self.components[0]
            moved = only.turned(points, angle, facets, rng)
            return moved, only.log_density(points) - only.log_density(moved)

        # The largest of log weights plus Gumbel variates is a draw with those weights.
        before = self.log_terms(points)
        source = (before + rng.gumbel(size=before.shape)).argmax(axis=1)
        destination = (self.log_weights + rng.gumbel(size=before.shape)).argmax(axis=1)
        jumps = (rng.random(len(points)) < _JUMP_PROBABILITY) & (destination != source)

        moved = np.empty(points.shape)
        for index, component in enumerate(self.components):
            staying = (source == index) & ~jumps
            leaving = (source == index) & jumps
            moved[staying] = component.turned(points[staying], angle, facets, rng)
            moved[leaving] = component.standard(points[leaving])
        for index, component in enumerate(self.components):
            arriving = (destination == index) & jumps
            moved[arriving] = component.placed(moved[arriving])

        log_ratio = special.logsumexp(before, axis=1) - special.logsumexp(self.log_terms(moved), axis=1)
        if facets is not None:
            normals, offsets = facets
            outside = (moved @ normals.T > offsets).any(axis=1)
            log_ratio[jumps & outside] = -np.inf
        return moved, log_ratio


def clusters(points: Floats, most: int, rng: np.random.Generator) -> Ints:
    """Number the points by cluster. A cluster is halved while that makes its points markedly more likely.

    >>> import numpy as np
    >>> from tightfit.sampling.mixtures import clusters
    >>> rng = np.random.default_rng(0)
    >>> points = rng.standard_normal((200, 1)) + np.repeat([[0], [30]], 100, axis=0)
    >>> np.bincount(clusters(points, 4, rng)).tolist()
    [100, 100]
    """
    groups = np.zeros(len(points), int)
    pending = [0]
    count = 1
    while pending and count < most:
        group = pending.pop(0)
        members = np.flatnonzero(groups == group)
        if len(members) < _POINTS_TO_HALVE * (points.shape[1] + 2):
            continue
        halves = _best_halves(points[members], rng)
        if halves is not None:
            groups[members[halves == 1]] = count
            pending += [group, count]
            count += 1
    return groups


def _best_halves(points: Floats, rng: np.random.Generator) -> Ints | None:
    """The side, 0 or 1, of each point in the best of a few cuts. None if no cut is worth making."""
    count, size = points.shape
    whole = Proposal.fitted(points)
    w = whole.standard(points)
    axes = kurtosis_axes(w)
    most_skewed = (w * squared_lengths(w)[:, None]).sum(axis=0)

    best_gain = _GAIN_TO_HALVE + size * size / count
    best_sides = None
    for axis in (axes[:, 0], axes[:, -1], most_skewed, rng.standard_normal(size)):
        sides = (w @ axis > 0).astype(int)
        for _ in range(_REASSIGNMENTS):
            terms = Mixture.fitted(points, sides).log_terms(points)
            sides = terms.argmax(axis=1)
        gain = float((special.logsumexp(terms, axis=1) - whole.log_density(points)).mean())
        if gain > best_gain and sides.any():
            best_gain = gain
            best_sides = sides
    return best_sides
