"""Guaranteed limits: the range of an equation over the sets of its unknowns, by branch and bound.

On a box of leaves the mean value theorem gives f(u) = f(c) + g · (u − c) ± a remainder. The linear part is bounded over
the unknowns themselves, by a linear programme for each fit, so a source that is used twice counts once. It is also
reached there, so the remainder says how close the limit is. See Moore, Kearfott and Cloud (2009), chapter 6.
"""

import numpy as np

from tightfit._utils.arrays import EPS, TINY, Bools, Floats, Ints
from tightfit.errors import ConvergenceError
from tightfit.estimation.bands.quantities import Limits
from tightfit.expressions.program import ProvedRanges
from tightfit.results.quantities.equation import Equation
from tightfit.results.quantities.tangent import FirstOrder, Unknowns
from tightfit.results.quantities.variables import gated
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.strips import Strips

#: Each limit is within this share of the range from a value that is reached, unless the work runs out.
TOLERANCE = 0.004
#: The work for one block of elements: rounds of splitting, numbers in the boxes of a round, and linear programmes on
#: a part of a fit's set. A curved set has only costly limits, so it gets few rounds.
MOST_ROUNDS = 60
MOST_NUMBERS = 2**18
MOST_CUTS = 1500
CURVED_ROUNDS = 3


def guaranteed(unknowns: Unknowns, rows: slice) -> Limits:
    """Limits that hold wherever the equation is defined."""
    lower, upper = _searched(unknowns.at(rows))
    equation: Equation = unknowns.equation
    if equation.has("within"):
        known = _searched(Unknowns(equation.choosing(within=1)).at(rows))
        return np.maximum(lower, known[0]), np.minimum(upper, known[1])
    return lower, upper


def remainder(ranges: ProvedRanges, slopes: Floats, reach: Floats) -> Floats:
    """For each leaf, how far the equation may be from these slopes while the leaf moves by `reach`."""
    apart = np.maximum(ranges.slope_upper[:, 0] - slopes, slopes - ranges.slope_lower[:, 0])
    return np.where(ranges.continuous, gated(apart, reach), gated(reach, np.inf)) * (1 + 8 * EPS * reach.shape[1])


def middle_slopes(ranges: ProvedRanges) -> Floats:
    """The middle of each derivative's range, or 0 if it has none."""
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(ranges.slope_lower[:, 0] / 2 + ranges.slope_upper[:, 0] / 2, posinf=0.0, neginf=0.0)


def support(tangent: FirstOrder, slopes: Floats, box: Floats, *, cut: bool = False) -> Floats:
    """An upper limit on slopes · leaves in each box; −∞ if the fits' sets are `cut` to a box that misses one."""
    unknowns = tangent.unknowns
    sizes = gated(np.abs(slopes), np.abs(box).max(axis=0)).sum(axis=1)
    on_fits, on_draws = tangent.loadings(slopes, apart=())
    of_fits = {}
    for key, fit in unknowns.fits.items():
        own = tangent.combinations(key)
        positions = [position for position, _ in own]
        of_fits[key] = _over_box(slopes[:, positions], box[:, :, positions])
        if len(own) > 1 and np.isfinite(of_fits[key]).all():
            limits = _over_parts(tangent, key, slopes, box) if cut else fit.posterior.set.limits(on_fits[key])[1]
            of_fits[key] = np.minimum(of_fits[key], limits + _rounding(tangent, key, slopes))
    with np.errstate(invalid="ignore"):
        found = _over_box(on_draws, box) + sum(of_fits.values())
        apart = _linked(unknowns)
        if apart:
            total = _over_box(tangent.loadings(slopes, apart).on_draws, box)
            for key, fit in unknowns.fits.items():
                is_apart = key in apart
                total += fit.own_limits(on_fits[key])[1] + _rounding(tangent, key, slopes) if is_apart else of_fits[key]
            found = np.fmin(found, total)
        return np.nan_to_num(found + (slopes.shape[1] + 4) * EPS * sizes, nan=np.inf, posinf=np.inf, neginf=-np.inf)


def _over_box(slopes: Floats, box: Floats) -> Floats:
    return gated(slopes, np.where(slopes > 0, box[1], box[0])).sum(axis=1)


def _rounding(tangent: FirstOrder, key: str, slopes: Floats) -> Floats:
    """A bound on what adding up a fit's weights, and multiplying them by its moves, may have lost."""
    fit = tangent.unknowns.fits[key]
    own = tangent.combinations(key)
    weights = sum((np.abs(slopes[:, position, None] * leaf.target) for position, leaf in own), np.zeros((1, 1)))
    moved = sum(gated(np.abs(move.matrix).sum(axis=1), np.abs(move.limits).max()) for move in fit.moves)
    return (len(tangent.leaves) + len(fit.params) + 4) * EPS * gated(weights, fit.magnitudes + moved).sum(axis=1)


def _linked(unknowns: Unknowns) -> list[str]:
    """The fits with a shared error that enters somewhere else too, and that can be taken out of their sets."""
    linked = []
    for key, fit in unknowns.fits.items():
        moves = unknowns.moves[key]
        is_common = any(len(unknowns.variables[move.variable.key][1]) > len(own) for move, own in moves)
        if is_common and key not in unknowns.stood_in and fit.own_set is not None:
            linked.append(key)
    return linked


def _over_parts(tangent: FirstOrder, key: str, slopes: Floats, box: Floats) -> Floats:
    """A fit's limit, for each box over the part of its set that lies in that box."""
    region = tangent.unknowns.fits[key].posterior.set
    positions, leaves = zip(*tangent.combinations(key), strict=True)
    targets = np.stack([np.broadcast_to(leaf.target, (tangent.count, region.size)) for leaf in leaves], axis=1)
    goals = np.einsum("ik,ikp->ip", slopes[:, positions], targets)
    limits = region.limits(goals)[1]
    for row, target in enumerate(targets):
        try:
            part = region.support_within(goals[row, None], Strips.between(target, *box[:, row, positions]))
            limits[row] = min(limits[row], part[0])
        except EmptySet:
            limits[row] = -np.inf
        except ConvergenceError:  # a box that only touches the set keeps the limit of the whole
            continue
    return limits


def _free(tangent: FirstOrder) -> Bools:
    """The leaves that may be anywhere within their limits, wherever the others are."""
    first = tangent.first_alike
    is_repeat = first != np.arange(first.shape[1])
    free = ~is_repeat.any(axis=0)
    free[first[is_repeat]] = False
    linked = _linked(tangent.unknowns)
    for key in tangent.unknowns.fits:
        positions = [position for position, _ in tangent.combinations(key)]
        free[positions] = len(positions) == 1 and key not in linked
        for _, own in tangent.unknowns.moves[key]:  # they act through the fit, where the equation's slopes miss them
            free[own] = False
    return free


def _searched(whole: FirstOrder) -> Limits:
    """Each goal is the greatest value of an element, or of its negative. All are searched for at once."""
    unknowns = whole.unknowns
    program = unknowns.program
    count = whole.count
    if not whole.leaves:
        ranges = program.enclose(*whole.box)
        return ranges.lower[:, 0], ranges.upper[:, 0]
    free = _free(whole)
    is_box = free[unknowns.moving :].all()
    coupled = [key for key in unknowns.fits if len(whole.combinations(key)) > 1]
    is_cheap = all(unknowns.fits[key].posterior.set.cheap_limits for key in coupled)
    rounds = MOST_ROUNDS if is_cheap else CURVED_ROUNDS

    goal: Ints = np.arange(2 * count)
    box = np.concatenate([whole.box, whole.box], axis=1)
    ceiling = np.full(2 * count, np.inf)
    reached = np.nan_to_num(np.concatenate([whole.value, -whole.value]), nan=-np.inf)
    found = np.full(2 * count, -np.inf)
    cuts = 0
    for step in range(rounds):
        sign = np.where(goal < count, 1.0, -1.0)
        tangent = FirstOrder(unknowns, [leaf.of_rows(goal % count) for leaf in whole.leaves], len(goal))
        ranges = program.enclose(*box)
        is_finite = np.isfinite(box).all(axis=0)
        center = np.where(is_finite, np.where(is_finite, box, 0.0).mean(axis=0), whole.point[goal % count]).clip(*box)
        reach = np.maximum(box[1] - center, center - box[0])
        at_center = program.enclose(center, center)
        level = np.where(sign > 0, at_center.upper[:, 0], -at_center.lower[:, 0])
        slopes = middle_slopes(ranges)
        rests = remainder(ranges, slopes, reach)
        rest = rests.sum(axis=1)
        slopes *= sign[:, None]
        offset = slopes * center
        with np.errstate(invalid="ignore"):
            rise = support(tangent, slopes, box, cut=step > 0 and is_cheap)
            linear = level + (rise - offset.sum(axis=1))
            rounding = (len(free) + 4) * EPS * (np.abs(offset).sum(axis=1) + np.abs(level) + np.abs(rise)) + TINY
            natural = np.where(sign > 0, ranges.upper[:, 0], -ranges.lower[:, 0])
            ceiling = np.fmin(np.fmin(ceiling, natural), linear + rest + rounding)
            is_empty = ranges.undefined[:, 0] | (rise == -np.inf)
            ceiling[is_empty] = -np.inf
            attained = np.fmax(linear - rest, np.where(is_box & at_center.continuous[:, 0], level, -np.inf))
            np.fmax.at(reached, goal, np.where(np.isfinite(attained), np.minimum(attained, ceiling), -np.inf))
            width = (reached[:count] + reached[count:]).clip(0)
            going = ceiling > reached[goal] + TOLERANCE * width[goal % count] + 2 * np.nan_to_num(rounding, posinf=0)
        going &= is_finite.all(axis=1) & (rest > 0)
        cuts += 2 * int(going.sum()) * len(coupled)
        if step == rounds - 1 or cuts > MOST_CUTS or going.sum() * len(free) > max(MOST_NUMBERS, whole.box.size):
            going[:] = False
        np.maximum.at(found, goal[~going], ceiling[~going])
        if not going.any():
            break
        scale = (whole.box[1] - whole.box[0])[goal[going] % count]
        signed = np.array([ranges.slope_lower[going, 0], ranges.slope_upper[going, 0]]) * sign[going, None]
        steady = free & ranges.continuous[going]
        box, parents = _narrowed(box[:, going], signed, steady, rests[going], scale)
        goal = goal[going][parents]
        ceiling = ceiling[going][parents]
    found[found == -np.inf] = np.inf  # it is defined nowhere
    return -found[count:], found[:count]


def _narrowed(box: Floats, slopes: Floats, is_free: Bools, rests: Floats, scale: Floats) -> tuple[Floats, Ints]:
    """Smaller boxes that hold the greatest value of each, and which box each comes from.

    A free leaf along which the equation only rises, or only falls, goes to its end. A box with none is halved.
    """
    widths = box[1] - box[0]
    rises = is_free & (widths > 0) & (slopes.min(axis=0) >= 0)
    falls = is_free & (widths > 0) & (slopes.max(axis=0) <= 0) & ~rises
    box = np.array([np.where(rises, box[1], box[0]), np.where(falls, box[0], box[1])])
    halved = np.flatnonzero(~(rises | falls).any(axis=1))
    shares = widths / np.maximum(scale, TINY)
    is_unbounded = np.isinf(rests).any(axis=1, keepdims=True)
    side = np.where(is_unbounded, shares * np.isinf(rests), rests).argmax(axis=1)[halved]
    middle = box[0, halved, side] / 2 + box[1, halved, side] / 2
    second = box[:, halved]
    second[0, np.arange(len(halved)), side] = middle
    box[1, halved, side] = middle
    return np.concatenate([box, second], axis=1), np.concatenate([np.arange(len(widths)), halved])
