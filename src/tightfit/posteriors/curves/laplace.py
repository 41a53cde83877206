"""A first proposal for the sampler: the linearised posterior at each mode, weighted by Laplace's approximation."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from tightfit._utils import checks
from tightfit._utils.arrays import SMALLEST_SCALE, Floats
from tightfit.errors import UnboundedError
from tightfit.posteriors.curves.density import PositionDensity
from tightfit.posteriors.curves.search import NEGLIGIBLE, shortfalls
from tightfit.posteriors.curves.solution import LeastSquaresSolution
from tightfit.sampling.importance import FREEDOM, shared_out
from tightfit.sampling.student_mixture import StudentMixture
from tightfit.solvers.levenberg import triangles

#: The most modes that get a part of their own. Any others share one broad part.
MOST_MODES = 24
#: No part is wider than this share of the bounds.
WIDEST_SHARE = 0.5
#: A mode's parameters count as undetermined if they are so at all of these points near it, each moved by about this
#: share of its size. One that is degenerate only by chance, as where two rates are equal, is then not taken for it.
PROBES = 6
PROBE_REACH = 0.3
#: A derivative depends on the others if less than this share of it is left. Difference quotients are right to that.
DEPENDENT = 1e-9
#: A floor on the diagonal of a triangle with columns of size 1, which keeps it invertible.
LEAST_PIVOT = 1e-14


def approximation(density: PositionDensity, solution: LeastSquaresSolution) -> list[StudentMixture]:
    """A part for each mode, in the coordinates of positions.

    Raises:
        UnboundedError: nothing limits some parameters.
    """
    fits = density.fits
    modes = solution.modes
    require_determined(solution)
    centres = density.positions(modes.points)
    frames = [_frame(density, point) for point in modes.points]
    roots = np.array([root for root, _ in frames])

    with np.errstate(all="ignore"):
        log_masses = density.log_prior(modes.points) + density.placed(centres)[1] + np.linalg.slogdet(roots)[1]
        log_masses -= shortfalls(fits, modes.misfits, modes.misfits[0], density.size)
    log_masses = np.where(np.isfinite(log_masses), log_masses, -np.inf)
    # At a degenerate best fit the prior is 0, but there is mass beside it.
    log_masses[0] = max(log_masses[0], log_masses.max() - 1) if np.isfinite(log_masses).any() else 0.0
    ranked = np.argsort(-log_masses)
    ranked = ranked[log_masses[ranked] > log_masses.max() - NEGLIGIBLE]
    weights = np.exp(log_masses - log_masses.max())

    own = ranked[:MOST_MODES]
    parts = [_part(density, centres[k], *frames[k]) for k in own]
    shares = list(weights[own])
    if len(ranked) > MOST_MODES:
        spread = np.diag(centres[ranked].std(axis=0) + np.median(np.linalg.norm(roots[ranked], axis=2), axis=0))
        parts.append(StudentMixture.single(centres[ranked].mean(axis=0), spread, FREEDOM))
        shares.append(weights[ranked[MOST_MODES:]].sum())
    return shared_out(parts, np.array(shares))


def _frame(density: PositionDensity, point: Floats) -> tuple[Floats, Floats]:
    """The root of the covariance of positions at a mode, and orthonormal columns along which those move the model."""
    fits = density.fits
    parameters = density.parameters
    count = len(fits.linear)
    reach = np.minimum(np.abs(point) + parameters.typical[parameters.free], WIDEST_SHARE * density.widths)
    reach[fits.linear] = WIDEST_SHARE * parameters.widths[fits.linear]
    ridge = np.vstack([np.diag(density.size / reach[fits.order]), np.zeros(fits.size)])
    columns = np.nan_to_num(fits.columns(point[None], fits.order), posinf=0.0, neginf=0.0)
    triangle = triangles(columns, ridge)[0, :-1, :-1]

    # A derivative that is huge and dependent leaves no room for the ridge in double precision.
    sizes = np.abs(triangle).max(axis=0, initial=SMALLEST_SCALE)
    unit = triangle / sizes
    unit[np.diag_indices(fits.size)] = np.maximum(unit.diagonal(), LEAST_PIVOT)
    inverse = solve_triangular(unit, np.eye(fits.size))
    root = block_diag(np.eye(count), density.size * inverse[count:, count:] / sizes[count:, None])
    return root, (columns[:-1, 0].T / sizes) @ inverse


def _part(density: PositionDensity, centre: Floats, root: Floats, tangents: Floats) -> StudentMixture:
    """The distribution that the likelihood gives the step along the model, or else a Student distribution."""
    fits = density.fits
    learned = density.likelihood.step_distribution()
    if learned is None or learned[0].shape[1] != fits.size:
        freedom = FREEDOM if density.likelihood.is_stated else min(FREEDOM, fits.count - fits.size)
        return StudentMixture.single(centre, root, freedom)
    basis, steps = learned
    # The nearest rotation, which is exact for the mode that the likelihood learned from and for its mirror images.
    left, _, right = np.linalg.svd(tangents.T @ basis)
    mixture = steps.mapped(centre, root @ left @ right / density.size)
    return replace(mixture, freedom=min(FREEDOM, mixture.freedom))


def require_determined(solution: LeastSquaresSolution) -> None:
    """Raise if parameters without finite bounds can change together, and leave the model's values as they are."""
    fits = solution.fits
    point = solution.point
    parameters = fits.measurement.parameters
    is_exact = solution.modes.misfits[0] <= solution.modes.floor
    unbounded = np.flatnonzero(np.isinf(parameters.widths) & ~solution.jumps.chosen)
    if not len(unbounded):
        return
    guess = parameters.first_guess[parameters.free]
    nudges = PROBE_REACH * np.random.default_rng(0).standard_normal((PROBES, fits.size))
    points = np.vstack([point, guess, point * np.exp(nudges), guess + nudges * parameters.typical[parameters.free]])
    if is_exact:  # the posterior then stays at this fit, so it does not help that others are regular
        points = points[:1]
    triangle = fits.triangles(points.clip(*parameters.limits), unbounded)[:, :-1, :-1]
    triangle = triangle[np.isfinite(triangle).all(axis=(1, 2))]
    sizes = np.abs(triangle).max(axis=1, keepdims=True, initial=SMALLEST_SCALE)
    _, singular, directions = np.linalg.svd(triangle / sizes)
    ranks = (singular > DEPENDENT).sum(axis=1)
    if not len(ranks) or ranks.max() == len(unbounded):
        return
    best = ranks.argmax()
    null = np.zeros((len(unbounded) - ranks[best], fits.size))
    null[:, unbounded] = directions[best, ranks[best] :]
    names = parameters.named(np.abs(null).max(axis=0) > DEPENDENT**0.5)
    null[:, unbounded] *= sizes[best].min() / sizes[best]
    full = np.zeros((len(null), len(parameters.names)))
    full[:, parameters.free] = null / np.hypot.reduce(null, axis=1, keepdims=True)
    raise UnboundedError(
        f"The readings do not determine {checks.listed(names)}: a small change there can leave every value of the "
        "model as it is. Remove a parameter, or give finite bounds (--bounds).",
        full,
    )
