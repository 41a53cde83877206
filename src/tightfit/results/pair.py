"""Two parameters in their plane: the shadow of the set, draws from it, and the ellipse of least squares."""

from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError, TightfitError
from tightfit.posteriors.posterior import Posterior
from tightfit.problem import Inference
from tightfit.reporting.plots.pair import USUAL_RISK, Pair
from tightfit.results.solution import Solution

DRAWN_DOTS = 2000
#: Enough for an outline to look smooth.
OUTLINE_POINTS = 200
NO_POINTS = np.empty((0, 2))


def pair_of(problem: Inference, solution: Solution, parameters: Any) -> Pair:
    """What the figure of two parameters shows; of the first two, if `parameters` is None."""
    names = problem.names
    first, second = checks.pair(names[:2] if parameters is None else parameters, "parameters", "of names")
    if first == second or first not in names or second not in names:
        raise InputError(f"parameters must be two of {checks.listed(names)}.")
    chosen = [names.index(first), names.index(second)]
    target = np.eye(len(names))[chosen]
    box = solution.estimate
    return Pair(
        names=(first, second),
        risk=box.risk,
        outline=_shadow(problem.posterior, target),
        draws=_draws(problem.posterior, solution)[:, chosen],
        ellipse=_ellipse(problem.posterior, target, box.risk or USUAL_RISK),
        probable=np.stack([box.lower, box.upper])[:, chosen],
        guaranteed=np.stack([box.worst_case.lower, box.worst_case.upper])[:, chosen],
    )


def _unit_circle() -> Floats:
    angles = np.linspace(0, 2 * np.pi, OUTLINE_POINTS)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _draws(posterior: Posterior, solution: Solution) -> Floats:
    if not solution.risk:
        return np.empty((0, len(solution.params)))
    sampler, draws = solution.bands.drawn
    stride = max(1, len(draws.points) // DRAWN_DOTS)
    return posterior.exact_draws(sampler, draws.points[::stride])


def _shadow(posterior: Posterior, target: Floats) -> Floats:
    """A polytope's outline in a plane, from its vertices in many directions."""
    if posterior.set.as_polytope is None:
        return NO_POINTS
    body = posterior.set.as_polytope.body
    projection = target @ body.basis
    if projection.shape[1] < 2:
        return NO_POINTS
    plane = np.linalg.qr(projection.T)[0].T
    found = body.slabs.maximise(_unit_circle() @ plane)
    return target @ body.origin + found.vertices[found.solved] @ projection.T


def _ellipse(posterior: Posterior, target: Floats, risk: float) -> Floats:
    """The joint confidence region of least squares for two parameters."""
    try:
        center, root, freedom = posterior.classical()
    except TightfitError:
        return NO_POINTS
    # radius² / 2 is the upper quantile of the F distribution with 2 and `freedom` degrees of freedom.
    radius = (freedom * (risk ** (-2 / freedom) - 1)) ** 0.5
    shape = np.linalg.qr((target @ root).T, mode="r")
    return target @ center + radius * _unit_circle() @ shape
