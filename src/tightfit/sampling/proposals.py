"""The proposal of Markov chains: a mixture that is fitted to the clusters of the walkers, and a move that keeps it."""

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.sampling.curved_proposals import curved
from tightfit.sampling.student_mixture import StudentMixture, fitted_mixture, log_sum, squares_of
from tightfit.sampling.whitening import WhiteningMap, kurtosis_axes, squared_lengths
from tightfit.sets.vertices import unit_halfspaces

#: The normals and the offsets of normals @ u <= offsets.
HalfSpaces = tuple[Floats, Floats]

#: Degrees of freedom. Tails this heavy keep a walker from sticking far out, and still fit a Gaussian well.
FREEDOM = 8.0

_POINTS_TO_FIT = 8  # for each of size + 1, below which a component's covariance is mostly chance
_POINTS_TO_HALVE = 12  # for each of size + 2, so that both halves can usually be fitted
_GAIN_TO_HALVE = 0.25  # in mean log density, beyond what the further parameters gain by chance
#: Halves are sought as Gaussians. Heavier tails would take a small, far cluster for outliers of a large one.
_HALVING_FREEDOM = 1000.0

_JUMP_PROBABILITY = 0.4  # jumps carry walkers between modes; the other moves explore within one
# Each move scales the angle by exp(_LONGEST_LOG_ANGLE − _LOG_ANGLE_SPREAD · an exponential variate).
# The short moves free the walkers in corners, where long ones fail.
_LONGEST_LOG_ANGLE = 0.3
_LOG_ANGLE_SPREAD = 0.7
_FARTHEST_FACET = 1e100  # the kernel squares the offsets


def within(facets: HalfSpaces, points: Floats) -> Bools:
    """Which points, in rows, lie in all the half-spaces."""
    normals, offsets = facets
    return np.asarray((normals @ points.T <= offsets[:, None]).all(axis=0))


def proposal_for(points: Floats, groups: Ints, *, is_curved: bool = False) -> StudentMixture:
    """A component with the mean and the spread of each group that has enough points, and always of the largest."""
    counts = np.bincount(groups)
    enough = min(counts.max(), _POINTS_TO_FIT * (points.shape[1] + 1))
    large = np.flatnonzero(counts >= enough)
    clouds = [points[groups == group] for group in large]
    whitenings = [WhiteningMap.of(cloud) for cloud in clouds]
    centers = np.array([whitening.mean for whitening in whitenings])
    roots = np.array([whitening.root for whitening in whitenings])
    straight = StudentMixture(counts[large] / counts[large].sum(), centers, roots, FREEDOM)
    return curved(straight, clouds) if is_curved else straight


def clusters(points: Floats, most: int, rng: np.random.Generator) -> Ints:
    """Number the points by cluster. A cluster is halved while that makes its points markedly more likely.

    >>> import numpy as np
    >>> from tightfit.sampling.proposals import clusters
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
    w = WhiteningMap.of(points).standard(points)
    whole = StudentMixture.single(np.zeros(size), np.eye(size), FREEDOM).log_density(w).mean()
    shares = np.full(count, 1 / count)
    axes = kurtosis_axes(w)
    most_skewed = (w * squared_lengths(w)[:, None]).sum(axis=0)

    best_gain = _GAIN_TO_HALVE + size * size / count
    best_sides = None
    for axis in (axes[:, 0], axes[:, -1], most_skewed, rng.standard_normal(size)):
        cut = (w @ axis > 0).astype(int)
        sides = fitted_mixture(w, shares, cut, _HALVING_FREEDOM, classify=True).likeliest(w)
        halves = proposal_for(w, sides)
        gain = float(halves.log_density(w).mean() - whole)
        if gain > best_gain and len(halves.weights) > 1:
            best_gain = gain
            best_sides = sides
    return best_sides


def moved(
    proposal: StudentMixture, points: Floats, angle: float, facets: HalfSpaces | None, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Make a reversible move that keeps the proposal.

    A point turns within the component that it probably belongs to, or jumps to the same place in another.

    Args:
        proposal: the distribution to keep.
        points: where the walkers are.
        angle: the typical turn. At a right angle a walker nearly forgets its start.
        facets: half-spaces to bounce on, which the points are within.
        rng: the source of randomness.

    Returns:
        The moved points, and the log of the proposal's density before over after, for the Hastings ratio.
    """
    whitened = proposal.whitened(points)
    terms = proposal.log_terms(squares_of(whitened))
    if len(terms) == 1:
        after = proposal.placed(0, _turned(proposal, 0, whitened[0].T, angle, facets, rng))
        return after, terms[0] - proposal.log_density(after)

    # The largest of log weights plus Gumbel variates is a draw with those weights.
    source = (terms + rng.gumbel(size=terms.shape)).argmax(axis=0)
    offered = rng.choice(len(terms), len(points), p=proposal.weights)
    destination = np.where(rng.random(len(points)) < _JUMP_PROBABILITY, offered, source)
    jumps = destination != source

    w = whitened[source, :, np.arange(len(points))]
    after = np.empty(points.shape)
    for component in range(len(terms)):
        arriving = destination == component
        staying = arriving & ~jumps
        w[staying] = _turned(proposal, component, w[staying], angle, facets, rng)
        after[arriving] = proposal.placed(component, w[arriving])

    log_ratio = log_sum(terms) - proposal.log_density(after)
    if facets is not None:
        log_ratio[jumps & ~within(facets, after)] = -np.inf
    return after, log_ratio


def _turned(
    proposal: StudentMixture,
    component: int,
    w: Floats,
    angle: float,
    facets: HalfSpaces | None,
    rng: np.random.Generator,
) -> Floats:
    """A reversible move of w, in rows, that keeps one component.

    Given its scale, a Student variate is Gaussian. So the scale is drawn, and the point turns towards a fresh
    Gaussian (as in Nishihara, Murray and Adams, 2014).
    """
    w = np.array(w, order="C")
    count, size = w.shape
    scales = np.sqrt((proposal.freedom + squared_lengths(w)) / rng.chisquare(proposal.freedom + size, count))
    velocities = rng.standard_normal(w.shape) * scales[:, None]
    factors = np.exp(_LONGEST_LOG_ANGLE - _LOG_ANGLE_SPREAD * rng.exponential(size=count))
    angles = np.minimum(angle * factors, np.pi / 2)
    if facets is None or not len(facets[1]):
        return w * np.cos(angles)[:, None] + velocities * np.sin(angles)[:, None]

    from tightfit._kernels.orbit import orbit

    normals, offsets = facets
    center, root = proposal.centers[component], proposal.roots[component]
    normals, offsets, _ = unit_halfspaces(normals @ root, offsets - normals @ center)
    orbit(normals, offsets.clip(max=_FARTHEST_FACET), w, velocities, angles)
    return w
