"""The mean of drawn curves, without the Monte Carlo error of a large shared error."""

import numpy as np
from scipy.linalg import orth

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.shared import shared_sources
from tightfit.posteriors.curves.solution import Solution

#: The model follows a shared error if it leaves less than this share of it. Difference quotients are right to that.
FOLLOWED = 1e-6


def mean_curve(curves: Floats, solution: Solution, likelihood: Likelihood) -> Floats:
    """The mean of some curves, which are in rows.

    The readings say nothing of a shared error that the model can follow, so its mean is the stated one. Along such an
    error, least squares stands in for the draws if their chance is the larger of the two errors.
    """
    mean = curves.mean(axis=0)
    sources = [source for source in shared_sources(likelihood) if source.is_stated and source.has_distribution]
    if not sources or len(solution.kept) < len(mean):
        return mean
    size = likelihood.size
    fit = solution.linearisation()
    tangents = fit.squares.X @ fit.squares.root
    followed = []
    for source in sources:
        is_symmetric = source.distribution.is_normal or source.distribution.is_flat
        if is_symmetric and source.draws <= fit.squares.rank:
            columns = source.columns(source.true_factors(fit, size)) / size[:, None]
            left = columns - tangents @ np.linalg.lstsq(tangents, columns, rcond=None)[0]
            if np.linalg.norm(left) <= FOLLOWED * np.linalg.norm(columns):
                followed.append(columns)
    if not followed:
        return mean

    directions = orth(np.hstack(followed))
    steps = ((solution.fits.setup.y - likelihood.center - curves) / size) @ directions
    chance = np.linalg.norm(steps.std(axis=0)) / len(curves) ** 0.5
    if chance <= np.sqrt(np.mean(fit.squares.y**2)):
        return mean
    return mean + size * (directions @ steps.mean(axis=0))
