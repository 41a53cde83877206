"""What each picture of a fit shows."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError, TightfitError
from tightfit.reporting.plots.bands import plot_bands, plot_readings, plot_residuals
from tightfit.reporting.plots.pair import Pair, plot_pair

if TYPE_CHECKING:
    from tightfit.results.fit import Fit

_CAPTIONS = {
    "fit": "The readings and the fit. The bands hold for the whole curve at once.",
    "deviation": "The same bands, less the fit, so that their width shows.",
    "residuals": "The residuals. The guaranteed limits rest on the deciding rows alone.",
    "set": "The first two parameters, with every other free.",
    "tradeoff": "The radius of the smallest box, in standard deviations, against the risk.",
}
_MOST_BARS = 300


@one_blas_thread
def draw(fit: "Fit", kind: str, ax: Any, parameters: Any = None) -> Any:
    """One of the pictures that `Fit.plot` names."""
    if kind in ("fit", "deviation"):
        return _bands(fit, ax, kind == "deviation")
    if kind == "residuals":
        return _residuals(fit, ax)
    if kind == "set":
        return plot_pair(_pair(fit, parameters), ax)
    if kind == "tradeoff":
        settings, risks = fit._settings, [0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003]
        return fit.problem.tradeoff(
            risks, scale=settings.scale, confidence=settings.confidence, rng=settings.seed
        ).plot(ax)
    raise InputError(f"kind must be one of {checks.listed([*map(repr, _CAPTIONS)])}, not {kind!r}.")


def for_report(fit: "Fit") -> dict[str, Callable[[Any], Any]]:
    """The pictures that apply, by their captions. The trade-off takes seven estimates, so dear ones go without."""
    few = fit.estimate.risk and len(fit.problem.names) <= 20
    quick = few and fit._bands.drawn[0].effort <= 1 and "Outliers" not in fit._settings.given
    applies = {"set": len(fit.problem.names) > 1, "tradeoff": quick}
    return {caption: partial(draw, fit, kind) for kind, caption in _CAPTIONS.items() if applies.get(kind, True)}


def _abscissa(fit: Any) -> tuple[Any, str, bool]:
    """Where each reading is drawn, what that is called, and whether the model is a curve along it."""
    axis, index = fit._axis(), fit._points(None).index
    if axis is not None:
        return (axis.dt.total_seconds() if axis.dtype.kind == "m" else axis), axis.name, True
    numbered = index.dtype.kind in "iu" and index.is_unique
    return index if numbered else np.arange(len(index)), (numbered and index.name) or "row", False


def _bands(fit: Any, ax: Any, less_fit: bool) -> Any:
    (x, name, curved), points = _abscissa(fit), fit._points(None, readings=True)
    response, y = fit._response, points.readings
    try:
        trace = fit._trace(300) if curved else None
        table, along = (fit.band(trace), trace[name]) if trace is not None else (None, x)
    except InputError:  # the model is not defined between the rows
        table, curved = None, False
    if table is None:
        part = slice(0, _MOST_BARS)
        table, x, y = fit._table(fit._first(points, part), None, fit._bands.together), np.asarray(x)[part], y[part]
        along = x
    elif along.dtype.kind == "m":
        along = along.dt.total_seconds()
    if less_fit:
        table, response = table.sub(table["value"], axis=0), f"{response} less the fit"
    ax = plot_bands(along, table, fit.estimate.risk, (name, response), ax, line=curved)
    return ax if less_fit else plot_readings(x, y, ax)


def _residuals(fit: Any, ax: Any) -> Any:
    (x, name, _), residuals, posterior = _abscissa(fit), fit.residuals.to_numpy(), fit.problem.posterior
    limits = fit._points(None, errors=True).noise.limits(len(residuals))
    marked = {"deciding rows": posterior.deciding(), "suspect rows": posterior.suspects()}
    return plot_residuals(x, residuals, limits, marked, (name, f"residual of {fit._response}"), ax)


def _pair(fit: "Fit", parameters: Any) -> Pair:
    names, posterior, box = fit.problem.names, fit.problem.posterior, fit.estimate
    first, second = checks.pair(names[:2] if parameters is None else parameters, "parameters", "of names")
    if first == second or not {first, second} <= set(names):
        raise InputError(f"parameters must be two of {checks.listed(names)}.")
    chosen, none = [names.index(first), names.index(second)], np.empty((0, 2))
    target, draws = np.eye(len(names))[chosen], none
    if box.risk:
        sampler, drawn = fit._bands.drawn
        draws = posterior.exact_draws(sampler, drawn.points[:: len(drawn.points) // 2000])[:, chosen]
    corners = [np.stack([one.lower, one.upper])[:, chosen] for one in (box, box.worst_case)]
    outline = none if posterior.polytope is None else _shadow(posterior.polytope.body, target)
    return Pair((first, second), box.risk, outline, draws, _ellipse(posterior, target, box.risk or 0.05), *corners)


def _shadow(body: Any, target: Floats) -> Floats:
    """The polytope's outline in a plane, from its vertices in many directions."""
    matrix = target @ body.basis
    if matrix.shape[1] < 2:
        return np.empty((0, 2))
    angles, plane = np.linspace(0, 2 * np.pi, 128), np.linalg.qr(matrix.T)[0].T
    found = body.slabs.maximise(np.c_[np.cos(angles), np.sin(angles)] @ plane)
    return target @ body.origin + found.vertices[found.solved] @ matrix.T


def _ellipse(posterior: Any, target: Floats, risk: float) -> Floats:
    """The joint confidence region of least squares for two parameters."""
    try:
        center, root, freedom = posterior.classical()
    except TightfitError:
        return np.empty((0, 2))
    angles, radius = np.linspace(0, 2 * np.pi, 200), (freedom * (risk ** (-2 / freedom) - 1)) ** 0.5
    return target @ center + radius * np.c_[np.cos(angles), np.sin(angles)] @ np.linalg.qr((target @ root).T, mode="r")
