"""Draws for any likelihood of the residuals of a linear model, within the prior limits."""

from collections.abc import Callable

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit._utils.threads import in_parallel, slices
from tightfit.observations.parameters import impossible_prior
from tightfit.posteriors.density import nothing_to_draw
from tightfit.sampling.chains import LogDensity, settled_chains, walker_count
from tightfit.sampling.draws import Sampler
from tightfit.sampling.importance import ImportanceSampler
from tightfit.sampling.proposals import HalfSpaces
from tightfit.sampling.walk import Point, Walk
from tightfit.sets.polytope import Polytope
from tightfit.solvers.fits import minimax_fit
from tightfit.solvers.programmes import Slabs
from tightfit.solvers.squares import Squares
from tightfit.solvers.strips import Strips, accurate_residuals
from tightfit.solvers.trimming import standing_out

#: The log likelihood of each row of residuals.
LogLikelihood = Callable[[Floats], Floats]

#: Residuals are made in blocks of this many numbers, which stay in the cache, and of at least this many points.
RESIDUAL_BLOCK = 2**16
LEAST_POINTS = 8
#: About the seconds that one residual takes, for deciding whether threads pay.
RESIDUAL_SECONDS = 1e-9
#: A limit is constant in a frame if it varies by less than this share of its terms, or is this few roundings wide.
CONSTANT_SHARE = 1e-10
LEAST_WIDTH = 8
#: Chains start where each residual is within this many times the minimax one, plus this many sizes of an error.
START_MINIMAX = 1.5
START_SIZES = 4
#: A walk is in single precision, so its points are drawn in by this share to be safely inside.
INWARD = 1e-5
#: The most components that a proposal has, if the density may have several modes.
MAX_MODES = 4
#: Importance sampling is tried with up to so many parameters. Its first proposal is for errors of the residuals'
#: size, but of at least this share of their stated one.
MOST_FOR_IMPORTANCE = 10
LEAST_SCATTER = 0.3


def in_frame(X: Floats, y: Floats, origin: Floats, basis: Floats, likelihood: LogLikelihood) -> LogDensity:
    """The log density of v, for x = origin + basis @ v."""
    to_residuals = np.vstack([-(X @ basis).T, accurate_residuals(X, y, origin)[0]])

    def log_density(points: Floats) -> Floats:
        lifted = np.column_stack([points, np.ones(len(points))])
        blocks = slices(len(points), max(LEAST_POINTS, RESIDUAL_BLOCK // len(y)))
        seconds = len(points) * len(y) * RESIDUAL_SECONDS
        logs = in_parallel(lambda block: likelihood(lifted[block] @ to_residuals), blocks, seconds=seconds)
        return np.concatenate(logs)

    return log_density


def facets_in_frame(strips: Strips, origin: Floats, basis: Floats) -> HalfSpaces:
    """Strips as half-spaces on v, without those that are constant there."""
    offsets = strips.around(origin)
    rows = strips.rows @ basis
    terms = (np.abs(strips.rows) @ np.abs(basis)).max(axis=1, initial=0.0)
    varying = np.abs(rows).max(axis=1, initial=0.0) > CONSTANT_SHARE * terms
    varying &= offsets.high - offsets.low > LEAST_WIDTH * offsets.rounding
    return Slabs.of(rows[varying], offsets.low[varying], offsets.high[varying]).halfspaces()[:2]


def generous(X: Floats, y: Floats, size: float, prior: Strips) -> Polytope:
    """A polytope within the prior limits that holds the bulk of a likelihood for errors of about this size."""
    zeros = np.zeros(len(y))
    fit = minimax_fit(Strips(X, y, zeros, zeros) + prior, np.r_[np.ones(len(y)), np.zeros(len(prior))])
    if fit is None:
        raise impossible_prior()
    reach = np.full(len(y), START_MINIMAX * max(fit.growth, 0.0) + START_SIZES * size)
    return Polytope(Strips(X, y, -reach, reach) + prior)


def around_bulk(X: Floats, y: Floats, wild: int, prior: Strips) -> Polytope:
    """`generous` for standardised rows, without up to `wild` of them that stand out."""
    kept = np.delete(np.arange(len(y)), standing_out(X, y, wild))
    return generous(X[kept], y[kept], 1.0, prior)


def around_least_squares(
    X: Floats, y: Floats, likelihood: LogLikelihood, prior: Strips, rng: np.random.Generator
) -> Sampler | None:
    """Importance sampling of a log-concave likelihood, which needs far fewer of its values than chains do.

    None if least squares is no guide to it.
    """
    if not 0 < X.shape[1] <= min(len(y), MOST_FOR_IMPORTANCE):
        return None
    squares = Squares.lenient(X, y)
    origin = squares.center
    basis = squares.root * max(squares.length / len(y) ** 0.5, LEAST_SCATTER)
    if squares.rank < X.shape[1] or not prior.hold(origin[None])[0]:
        return None
    log_density = in_frame(X, y, origin, basis, likelihood)
    return ImportanceSampler.tried(log_density, (origin, basis), facets_in_frame(prior, origin, basis), rng)


def annealed(
    X: Floats,
    y: Floats,
    likelihood: LogLikelihood,
    prior: Strips,
    start: Polytope,
    rng: np.random.Generator,
    *,
    confined: bool = False,
    multimodal: bool = False,
) -> Sampler:
    """Chains on the likelihood within the prior limits. They start uniform on `start`, to find the modes in it.

    If they are `confined` to it, the likelihood is zero outside, and they keep its near facets to bounce on.
    """
    if start.region is None:
        raise nothing_to_draw()
    if not start.body.basis.shape[1]:
        return Point(start.body.origin)
    walk = Walk.on(start.body, rng)
    count = walker_count(walk.basis.shape[1]) * (2 if multimodal else 1)
    points = rng.permutation(walk.draw(2 * count, thinned=True).points)[:count].astype(float) * (1 - INWARD)
    # A one-sided limit on a direction that the readings leave free can always be met, and is no facet.
    lasting = facets_in_frame(prior[start.determines(prior.rows)], walk.origin, walk.basis)
    normals, offsets = (np.concatenate(pair) for pair in zip(walk.near_facets(), lasting, strict=True))
    return settled_chains(
        in_frame(X, y, walk.origin, walk.basis, likelihood),
        points,
        rng,
        frame=(walk.origin, walk.basis),
        facets=(normals, offsets) if confined else lasting,
        modes=MAX_MODES if multimodal else 1,
        uniform_in=(normals, offsets),
    )
