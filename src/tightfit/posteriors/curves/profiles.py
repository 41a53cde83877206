"""How far the parameters can go and still fit, where the posterior's draws do not go.

A model often levels off as a parameter grows: once a decay is over before the second reading, any faster rate fits as
well. All those rates together are hardly one prediction, so the invariant prior gives them next to no weight, and yet
the readings do not rule them out. Following the profile likelihood finds them (Raue and others, 2009).
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from tightfit._utils.arrays import EPS, Bools, Floats, Ints, safe_lengths
from tightfit.posteriors.curves.local_fits import LocalFits
from tightfit.posteriors.curves.solution import LeastSquaresSolution
from tightfit.solvers.levenberg import solved

#: A profile's first step goes this many half-widths of the box from its middle, and each further step this many
#: times as far. After so many steps, a parameter that still fits is taken to fit however far it goes.
FIRST_STEP = 2.0
GROWTH = 4.0
STEPS = 8
#: Another parameter goes with it without limit if its last step was this many times its previous one.
DIVERGING = 1.5
#: A profile would overflow before its last step if one step changes a parameter by this factor. It ends there, and
#: has no limit, if that step changed χ² by less than so much.
RUNAWAY_FACTOR = 1e15
LEVEL_CHI_SQUARE = 0.01
#: A profile is lost in rounding once the other parameters cancel a term of which the last place is this share of the
#: test's margin. Descents stall well before the share is 1, and a stalled one must not pass for a limit.
LOST_SHARE = 1e-4
#: A term has been cancelled if no more than this share of it, which is half its digits, is left in the misfit.
CANCELLED = EPS**0.5
#: A linear parameter has a profile of its own if its linearised limits are at least this share of its size away. One
#: that can be infinite has a reciprocal that can be 0, which takes a share of about 1.
POORLY_KNOWN = 0.5
#: Beside an open end, a coordinate is moved by these shares of the box's width, from all of it down to about 1 %.
SIDESTEPS = 0.9 ** np.arange(44)
#: A far point is ruled out at this share of the risk. Limits are joint, so each parameter has only a part of it.
RISK_SHARE = 0.25
#: The standard deviation of a uniform error over its limit, which is its standardised size.
UNIFORM_SD = 3**-0.5


class ProfileEnds(NamedTuple):
    """The ends of the profiles that the readings did not stop.

    Attributes:
        points: the last fit of each that the readings allow.
        limits: the end of each, which is infinite in the coordinates that grow without limit.
    """

    points: Floats
    limits: Floats


def reach(solution: LeastSquaresSolution, box: Floats, risk: float) -> Floats:
    """A box of points, widened on every side where the readings set no limit."""
    ends = _open_ends(solution, box, RISK_SHARE * risk)
    return holding(box, ends.limits).clip(*solution.fits.measurement.parameters.limits)


def far_fits(solution: LeastSquaresSolution, box: Floats, risk: float) -> Floats:
    """The points at the open ends, and beside each, the farthest along each nonlinear coordinate that still fit."""
    fits = solution.fits
    parameters = fits.measurement.parameters
    ends = _open_ends(solution, box, risk).points
    largest_misfit = np.hypot(solution.modes.misfits[0], _margin(solution, risk))
    found = [ends]
    for end, axis, sign in product(ends, fits.nonlinear, (-1, 1)):
        points = np.tile(end, (len(SIDESTEPS), 1))
        points[:, axis] += sign * SIDESTEPS * (box[1, axis] - box[0, axis])
        points = points.clip(*parameters.limits)
        if len(fits.linear):
            points = fits.completed(points[:, fits.nonlinear])[0].clip(*parameters.limits)
        found.append(points[(fits.misfits(points) <= largest_misfit) & parameters.allows(points)][:1])
    return np.concatenate(found)


def _open_ends(solution: LeastSquaresSolution, box: Floats, risk: float) -> ProfileEnds:
    """Follow the profiles outward from a box that holds most of the posterior, while a test at this risk keeps them."""
    fits = solution.fits
    modes = solution.modes
    rivals = modes.points[modes.misfits <= np.hypot(modes.misfits[0], _margin(solution, risk))]
    found = [_followed(solution, fits, fits.nonlinear, rivals, box, risk)]
    # A time constant changes its sign by way of infinity, where no descent can follow it.
    has_either_sign = np.isin(np.arange(fits.size), fits.nonlinear) & (box[0] < 0) & (box[1] > 0)
    starts = [rivals, np.where(has_either_sign, -rivals, rivals)] if has_either_sign.any() else [rivals]
    for axis in _poorly_known(solution, risk):
        others_solved = LocalFits(fits.measurement, fits.rows, fits.linear[fits.linear != axis])
        found += [_followed(solution, others_solved, np.array([axis]), each, box, risk) for each in starts]
    return ProfileEnds(*map(np.concatenate, zip(*found, strict=True)))


def holding(box: Floats, points: Floats) -> Floats:
    """The smallest box that holds a box and some points."""
    both = np.concatenate([box, points])
    return np.array([both.min(axis=0), both.max(axis=0)])


def _poorly_known(solution: LeastSquaresSolution, risk: float) -> Ints:
    """The linear coordinates that may grow while the others stay finite, as c + a * exp(-b * t) does near b = 0."""
    fits = solution.fits
    if not len(fits.linear) or not len(fits.nonlinear):
        return fits.linear[:0]
    triangle = fits.triangles(solution.point[None], np.arange(fits.size))
    with np.errstate(all="ignore"):
        inverse = solved(np.tile(triangle, (fits.size, 1, 1)), np.eye(fits.size)).T
        is_well_known = _margin(solution, risk) * safe_lengths(inverse) < POORLY_KNOWN * np.abs(solution.point)
    return fits.linear[~is_well_known[fits.linear]]


def _followed(
    solution: LeastSquaresSolution, fits: LocalFits, coordinates: Ints, rivals: Floats, box: Floats, risk: float
) -> ProfileEnds:
    """The profiles of some coordinates, to both sides. `fits` does not solve for those."""
    limits = fits.measurement.parameters.limits
    margin = _margin(solution, risk)
    largest_misfit = np.hypot(solution.modes.misfits[0], margin)

    axes = np.tile(coordinates, 2)
    sides = np.repeat([0, 1], len(coordinates))
    signs = 2.0 * sides - 1
    bounds = limits[sides, axes]
    middle = box.mean(axis=0)[axes]
    distances = FIRST_STEP * (box[1] - box[0])[axes] / 2
    pinned = np.eye(fits.size, dtype=bool)[axes]
    # Each profile starts from the rival that is farthest out on its side.
    points = rivals[(signs * rivals[:, axes]).argmax(axis=0)]
    misfits = np.full(len(points), np.inf)
    moves = np.zeros(points.shape)
    is_open = np.zeros(len(points), bool)
    is_diverging = np.zeros(points.shape, bool)

    going = np.flatnonzero(signs * (bounds - middle) > distances)
    for step in range(STEPS):
        if not len(going):
            break
        starts = points[going]
        starts[pinned[going]] = (middle + signs * distances * GROWTH**step)[going]
        found, misfit = fits.fitted(starts.clip(*limits), pinned=pinned[going])
        terms = _pinned_terms(solution, found, axes[going])
        is_lost = (EPS * terms > LOST_SHARE * margin) & (misfit < CANCELLED * terms)
        is_kept = (misfit <= largest_misfit) | is_lost
        going, found, misfit, is_lost = (each[is_kept] for each in (going, found, misfit, is_lost))

        is_level = np.abs(misfit**2 - misfits[going] ** 2) < LEVEL_CHI_SQUARE * solution.error_size**2
        is_last = is_lost | (is_level & _runs_away(points[going], found)) | (step == STEPS - 1)
        # A linear parameter may range over more decades than the steps do and have a limit, as in a * exp(b * year).
        is_endless = is_last & (is_lost | is_level | np.isin(axes[going], solution.fits.nonlinear))
        move = found - points[going]
        is_growing = np.abs(move) > np.maximum(DIVERGING * np.abs(moves[going]), (box[1] - box[0]) / 2)
        is_diverging[going] = is_endless[:, None] & (is_growing | pinned[going])
        is_open[going] = is_last | (found[pinned[going]] == bounds[going])
        moves[going] = move
        points[going[~is_lost]] = found[~is_lost]
        misfits[going[~is_lost]] = misfit[~is_lost]
        going = going[~is_open[going]]
    ends = np.where(is_diverging, np.copysign(np.inf, moves), points)
    return ProfileEnds(points[is_open & np.isfinite(misfits)], ends[is_open])


def _pinned_terms(solution: LeastSquaresSolution, points: Floats, axes: Ints) -> Floats:
    """How far one coordinate of each point would move the curve, in the misfit's units, if no other made up for it."""
    each = np.arange(len(points))
    values = points[each, axes]
    distances = np.minimum(np.abs(values), np.abs(values - solution.point[axes]))
    triangles = solution.fits.triangles(points, np.arange(solution.fits.size))
    with np.errstate(all="ignore"):
        return distances * safe_lengths(triangles[each, :, axes])


def _runs_away(before: Floats, after: Floats) -> Bools:
    """Whether some coordinate of each point grew or shrank by a vast factor."""
    smaller, larger = np.sort(np.abs([before, after]), axis=0)
    return np.asarray(((smaller > 0) & (smaller < larger / RUNAWAY_FACTOR)).any(axis=1))


def _margin(solution: LeastSquaresSolution, risk: float) -> float:
    """The F test of one parameter keeps a fit whose squared misfit exceeds the best by the square of this."""
    fits = solution.fits
    likelihood = fits.measurement.likelihood
    size = solution.error_size
    if not likelihood.is_stated:
        return -float(special.stdtrit(fits.count - fits.size, risk / 2)) * size
    if likelihood.is_flat and likelihood.radius is None:
        size *= UNIFORM_SD
    return -float(special.ndtri(risk / 2)) * size
