"""How far the parameters can go and still fit, where the posterior's draws do not go.

A model often levels off as a parameter grows: once a decay is over before the second reading, any faster rate fits as
well. All those rates together are hardly one prediction, so the invariant prior gives them next to no weight, and yet
the readings do not rule them out. Following the profile likelihood finds them (Raue and others, 2009).
"""

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats
from tightfit.posteriors.curves.solution import Solution

#: A profile's first step goes this many half-widths of the box from its middle, and each further step this many
#: times as far. After so many steps, a parameter that still fits is taken to fit however far it goes.
FIRST_STEP = 2.0
GROWTH = 4.0
STEPS = 8
#: Another parameter goes with it without limit if its last step was this many times its previous one.
DIVERGING = 1.5
#: A far point is ruled out at this share of the risk. Limits are joint, so each parameter has only a part of it.
RISK_SHARE = 0.25
#: The standard deviation of a uniform error over its limit, which is its standardised size.
UNIFORM_SD = 3**-0.5


def reach(solution: Solution, box: Floats, risk: float) -> Floats:
    """A box of points, widened on every side where the readings set no limit."""
    fits = solution.fits
    modes = solution.modes
    rivals = modes.points[_is_allowed(solution, modes.misfits, risk)]
    reached = box.copy()

    count = len(fits.nonlinear)
    axes = np.tile(fits.nonlinear, 2)
    sides = np.repeat([0, 1], count)
    signs = 2.0 * sides - 1
    ends = fits.setup.parameters.limits[sides, axes]
    middle = box.mean(axis=0)[axes]
    distances = FIRST_STEP * (box[1] - box[0])[axes] / 2
    pinned = np.eye(fits.size, dtype=bool)[axes]
    # Each profile starts from the rival that is farthest out on its side.
    points = rivals[(signs * rivals[:, axes]).argmax(axis=0)]
    moves = np.zeros(points.shape)

    going = np.flatnonzero(signs * (ends - middle) > distances)
    for step in range(STEPS):
        if not len(going):
            break
        starts = points[going]
        starts[pinned[going]] = (middle + signs * distances * GROWTH**step)[going]
        found, misfit = fits.fitted(starts.clip(*fits.setup.parameters.limits), pinned=pinned[going])
        is_allowed = _is_allowed(solution, misfit, risk)
        going = going[is_allowed]
        found = found[is_allowed]
        earlier = moves[going]
        moves[going] = found - points[going]
        points[going] = found

        has_arrived = found[pinned[going]] == ends[going]
        if step == STEPS - 1:
            is_diverging = np.abs(moves[going]) > np.maximum(DIVERGING * np.abs(earlier), box[1] - box[0])
            found = np.where(is_diverging, np.copysign(np.inf, moves[going]), found)
            has_arrived[:] = True
        reached = holding(reached, found[has_arrived])
        going = going[~has_arrived]
    return reached.clip(*fits.setup.parameters.limits)


def holding(box: Floats, points: Floats) -> Floats:
    """The smallest box that holds a box and some points."""
    both = np.concatenate([box, points])
    return np.array([both.min(axis=0), both.max(axis=0)])


def _is_allowed(solution: Solution, misfit: Floats, risk: float) -> np.ndarray:
    """Whether the F test of one parameter keeps fits with these misfits."""
    fits = solution.fits
    likelihood = fits.setup.likelihood
    best = solution.modes.misfits[0]
    size = solution.error_size
    if likelihood.is_stated:
        if likelihood.is_flat and likelihood.radius is None:
            size *= UNIFORM_SD
        score = special.ndtri(RISK_SHARE * risk / 2)
    else:
        score = special.stdtrit(fits.count - fits.size, RISK_SHARE * risk / 2)
    return misfit <= np.hypot(best, score * size)
