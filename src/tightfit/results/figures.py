"""What each figure of a fit shows."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.reporting.plots.bands import plot_bands, plot_readings, plot_residuals
from tightfit.reporting.plots.pair import plot_pair
from tightfit.reporting.plots.style import Draw
from tightfit.results.model import Model
from tightfit.results.pair import pair_of
from tightfit.results.solution import Solution
from tightfit.results.table_model import evenly_spaced

CAPTIONS = {
    "fit": "The readings and the fit. The bands hold for the whole curve at once.",
    "deviation": "The same bands, less the fit, so that their width shows.",
    "residuals": "The residuals. The guaranteed limits rest on the deciding rows alone.",
    "set": "The first two parameters, with every other free.",
    "tradeoff": "The radius of the smallest box, in standard deviations, against the risk.",
}
#: A curve is drawn through this many points, and a model that is no curve at this many rows. More cannot be told apart.
DRAWN_POINTS = 300
TRADEOFF_RISKS = (0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003)
#: The trade-off takes an estimate for each risk, so a report leaves it out past this many parameters.
TRADEOFF_PARAMETERS = 20


class Abscissa(NamedTuple):
    """Where each reading is drawn, and what that is called."""

    x: Any
    name: str


@one_blas_thread
def draw(model: Model, solution: Solution, kind: str, ax: Any, parameters: Any = None) -> Any:
    """One of the figures that `Fit.plot` names."""
    if kind in ("fit", "deviation"):
        return _bands(model, solution, ax, less_fit=kind == "deviation")
    if kind == "residuals":
        return _residuals(model, solution, ax)
    if kind == "set":
        return plot_pair(pair_of(model.problem, solution, parameters), ax)
    if kind == "tradeoff":
        settings = solution.settings
        tradeoff = model.problem.tradeoff(
            list(TRADEOFF_RISKS), scale=settings.scale, confidence=settings.confidence, rng=settings.seed
        )
        return tradeoff.plot(ax)
    raise InputError(f"kind must be one of {checks.listed([*map(repr, CAPTIONS)])}, not {kind!r}.")


def for_report(model: Model, solution: Solution) -> dict[str, Draw]:
    """The figures that apply, by their captions."""
    kinds = ["fit", "deviation", "residuals"]
    if len(model.problem.names) > 1:
        kinds.append("set")
    if _tradeoff_is_quick(solution):
        kinds.append("tradeoff")
    return {CAPTIONS[kind]: partial(draw, model, solution, kind) for kind in kinds}


def _tradeoff_is_quick(solution: Solution) -> bool:
    if not solution.risk or len(solution.params) > TRADEOFF_PARAMETERS or "Outliers" in solution.settings.given:
        return False
    sampler, _ = solution.bands.drawn
    return sampler.effort <= 1


def _drawable(column: pd.Series) -> pd.Series:
    """Durations as seconds, since matplotlib has no axis for them."""
    return column.dt.total_seconds() if column.dtype.kind == "m" else column


def _abscissa(model: Model, index: pd.Index) -> Abscissa:
    axis = model.axis()
    if axis is not None:
        return Abscissa(_drawable(axis), str(axis.name))
    if index.dtype.kind in "iu" and index.is_unique:
        return Abscissa(index, str(index.name or "row"))
    return Abscissa(np.arange(len(index)), "row")


def _traced(model: Model, solution: Solution) -> tuple[pd.Series, pd.DataFrame] | None:
    """Inputs along a curve, and its band there; None if the model is no curve."""
    axis = model.axis()
    if axis is None:
        return None
    trace = evenly_spaced(axis, DRAWN_POINTS)
    try:
        points = model.points(trace, solution.params)
    except InputError:  # the model is not defined between the rows
        return None
    return _drawable(trace[axis.name]), solution.together(points.quantities, points.index)


def _bands(model: Model, solution: Solution, ax: Any, *, less_fit: bool) -> Any:
    points = model.points(None, solution.params, errors=True, readings=True)
    y, _ = points.observed()
    x, name = _abscissa(model, points.index)
    traced = _traced(model, solution)
    if traced is None:
        x = np.asarray(x)[:DRAWN_POINTS]
        y = y[:DRAWN_POINTS]
        along = x
        table = solution.together(model.first(points, DRAWN_POINTS), None)
    else:
        along, table = traced
    response = model.response
    if less_fit:
        table = table.sub(table["value"], axis=0)
        response = f"{response} less the fit"
    ax = plot_bands(along, table, solution.risk, (name, response), ax, line=traced is not None)
    return ax if less_fit else plot_readings(x, y, ax)


def _residuals(model: Model, solution: Solution, ax: Any) -> Any:
    points = model.points(None, solution.params, errors=True, readings=True)
    y, noise = points.observed()
    x, name = _abscissa(model, points.index)
    residuals = y - points.quantities.at(solution.params)
    posterior = model.problem.posterior
    marked = {"deciding rows": posterior.deciding(), "suspect rows": posterior.suspects()}
    return plot_residuals(x, residuals, noise.limits(len(y)), marked, (name, f"residual of {model.response}"), ax)
