"""Chains for any likelihood of the residuals of a linear model, within the prior limits."""

from collections.abc import Callable

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit._utils.threads import in_parallel, slices
from tightfit.errors import InputError
from tightfit.posteriors.base import nothing_to_draw
from tightfit.sampling.chains import Chains, LogDensity, walker_count
from tightfit.sampling.draws import Sampler
from tightfit.sampling.proposals import HalfSpaces
from tightfit.sampling.walk import Point, Walk
from tightfit.sets.polytope import Polytope
from tightfit.solvers.fits import minimax_fit
from tightfit.solvers.programmes import Slabs
from tightfit.solvers.strips import Strips, accurate_residuals

#: The log likelihood of each row of residuals.
LogLikelihood = Callable[[Floats], Floats]


def in_frame(X: Floats, y: Floats, origin: Floats, basis: Floats, likelihood: LogLikelihood) -> LogDensity:
    """The log density of v, for x = origin + basis @ v. Residuals are made in blocks that stay in the cache."""
    lifted = np.vstack([-(X @ basis).T, accurate_residuals(X, y, origin)[0]])

    def log_density(points: Floats) -> Floats:
        points = np.c_[points, np.ones(len(points))]
        blocks = slices(len(points), max(8, 2**16 // len(y)))
        seconds = len(points) * len(y) * 1e-9
        return np.concatenate(in_parallel(lambda part: likelihood(points[part] @ lifted), blocks, seconds=seconds))

    return log_density


def walls_in_frame(strips: Strips, origin: Floats, basis: Floats) -> HalfSpaces:
    """Strips as half-spaces on v, without those that are constant there."""
    offsets, rows = strips.around(origin), strips.rows @ basis
    varying = np.abs(rows).max(axis=1, initial=0.0) > 1e-10 * (np.abs(strips.rows) @ np.abs(basis)).max(
        axis=1, initial=0.0
    )
    varying &= offsets.high - offsets.low > 8 * offsets.rounding
    return Slabs.of(rows[varying], offsets.low[varying], offsets.high[varying]).halfspaces()[:2]


def generous(X: Floats, y: Floats, size: float, prior: Strips) -> Polytope:
    """A polytope within the prior limits that holds the bulk of a likelihood for errors of about this size."""
    none = np.zeros(len(y))
    stretch = minimax_fit(Strips(X, y, none, none) + prior, np.r_[none + 1, np.zeros(len(prior))])
    if stretch is None:
        raise InputError("No parameters meet all the bounds and constraints. Loosen or drop some.")
    reach = none + 1.5 * max(stretch.growth, 0.0) + 4 * size
    return Polytope(Strips(X, y, -reach, reach) + prior)


def annealed(
    X: Floats,
    y: Floats,
    likelihood: LogLikelihood,
    prior: Strips,
    start: Polytope,
    rng: np.random.Generator,
    *,
    confined: bool = False,
    pieces: int = 1,
) -> Sampler:
    """Chains on the likelihood within the prior limits. They start uniform on `start`, to find the modes in it.

    If they are `confined` to it, the likelihood is zero outside, and they keep its near walls to bounce on.
    """
    if start.region is None:
        raise nothing_to_draw()
    if not start.body.basis.shape[1]:
        return Point(start.body.origin)
    walk = Walk.on(start.body, rng)
    count = walker_count(walk.basis.shape[1]) * (2 if pieces > 1 else 1)
    points = rng.permutation(walk.draw(2 * count, thinned=True).points)[:count].astype(float) * (1 - 1e-5)
    # A one-sided limit on a direction that the readings leave free can always be met, and is no wall.
    lasting = walls_in_frame(prior[start.determines(prior.rows)], walk.origin, walk.basis)
    normals, offsets = (np.concatenate(pair) for pair in zip(walk.near_facets(), lasting, strict=True))
    density = in_frame(X, y, walk.origin, walk.basis, likelihood)
    chains = Chains(walk.origin, walk.basis, density, (normals, offsets), points, rng, pieces)
    chains.anneal()
    if not confined:
        chains.walls = lasting
    return chains.settle()
