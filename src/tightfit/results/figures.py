"""What each figure of a fit shows."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError, TightfitError
from tightfit.posteriors.posterior import Posterior
from tightfit.problem import Inference
from tightfit.reporting.plots import (
    USUAL_RISK,
    Draw,
    Pair,
    plot_bands,
    plot_censored,
    plot_pair,
    plot_readings,
    plot_residuals,
)
from tightfit.results.model import Model
from tightfit.results.points import Points
from tightfit.results.solution import Solution
from tightfit.results.table_model import TableModel, evenly_spaced
from tightfit.tables.censoring import sides_in

ROW_KINDS = ("fit", "deviation", "residuals")
KINDS = (*ROW_KINDS, "set", "tradeoff")
#: A curve is drawn through this many points, and a model that is no curve at this many rows. More cannot be told apart.
DRAWN_POINTS = 300
TRADEOFF_RISKS = (0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003)
#: The trade-off takes an estimate for each risk, so a report leaves it out past this many parameters.
TRADEOFF_PARAMETERS = 20
DRAWN_DOTS = 2000
#: Enough for an outline to look smooth.
OUTLINE_POINTS = 200
NO_POINTS = np.empty((0, 2))


class Abscissa(NamedTuple):
    """Where each reading is drawn, and what that is called."""

    x: Any
    name: str


class BandPicture(NamedTuple):
    """The readings `y` at `x`, and a `table` of limits `along` the same axis. The `names` are those of both axes."""

    x: Any
    y: Floats
    along: Any
    table: pd.DataFrame
    risk: float
    names: tuple[str, str]
    is_curve: bool
    #: If some readings are censored: each row's number, and the side of it on which the reading lies.
    censored: tuple[Floats, Floats] | None = None

    def plot(self, ax: Any, *, less_fit: bool) -> Any:
        """With the readings, or else less the fit."""
        name, response = self.names
        table = self.table
        if less_fit:
            table = table.sub(table["value"], axis=0)
            response = f"{response} less the fit"
        ax = plot_bands(self.along, table, self.risk, (name, response), ax, line=self.is_curve)
        if less_fit:
            return ax
        if self.censored is not None:
            plot_censored(self.x, *self.censored, ax)
        return plot_readings(self.x, self.y, ax)


@one_blas_thread
def draw(
    model: Model, solution: Solution, kind: str, ax: Any, parameters: Any = None, output: str | None = None
) -> Any:
    """One of the figures that `Fit.plot` names."""
    if kind in ("fit", "deviation"):
        return _band(model, solution, output).plot(ax, less_fit=kind == "deviation")
    if kind == "residuals":
        return _residuals(model, solution, ax, output)
    if kind == "set":
        return plot_pair(_pair_of(model.problem, solution, parameters), ax)
    if kind == "tradeoff":
        settings = solution.settings
        tradeoff = model.problem.tradeoff(
            list(TRADEOFF_RISKS), scale=settings.scale, confidence=settings.confidence, rng=settings.seed
        )
        return tradeoff.plot(ax)
    raise InputError(f"kind must be one of {checks.listed([*map(repr, KINDS)])}, not {kind!r}.")


def for_report(model: Model, solution: Solution) -> dict[str, Draw]:
    """The figures that apply, by their captions."""
    captions = {
        "fit": _fit_caption(model, solution),
        "deviation": "The same limits less the fit, so that their width shows.",
        "residuals": "The residuals.",
    }
    if len(model.problem.posterior.set.deciding()):
        captions["residuals"] += " The parameters' guaranteed limits rest on the deciding rows alone."
    if len(model.problem.names) > 1:
        others = ", with every other free" if len(model.problem.names) > 2 else ""
        captions["set"] = f"The limits of {checks.listed(model.problem.names[:2])}{others}."
    if _tradeoff_is_quick(solution):
        captions["tradeoff"] = "How the size of the parameters' joint limits would change with the risk."
    band = cache(partial(_band, model, solution, None))
    sharing_band: dict[str, Draw] = {
        "fit": lambda ax: band().plot(ax, less_fit=False),
        "deviation": lambda ax: band().plot(ax, less_fit=True),
    }
    return {caption: sharing_band.get(kind, partial(draw, model, solution, kind)) for kind, caption in captions.items()}


def _fit_caption(model: Model, solution: Solution) -> str:
    if _trace(model, solution) is not None:
        return "The readings and the fit, with limits that hold for the whole curve at once."
    count = len(model.channel(model.points(None, solution.params).index, None).rows)
    if count > DRAWN_POINTS and model.abscissa() is not None:
        return f"The readings, and the fit at {DRAWN_POINTS} of them, with limits that hold for all those at once."
    readings = "The readings" if count <= DRAWN_POINTS else f"The first {DRAWN_POINTS} readings"
    return f"{readings} and the fit, with limits that hold for all these rows at once."


def _tradeoff_is_quick(solution: Solution) -> bool:
    if not solution.risk or len(solution.params) > TRADEOFF_PARAMETERS or "Outliers" in solution.settings.given:
        return False
    sampler, _ = solution.bands.drawn
    return sampler.effort <= 1


def _drawable(column: pd.Series) -> pd.Series:
    """Durations as seconds, since matplotlib has no axis for them."""
    return column.dt.total_seconds() if column.dtype.kind == "m" else column


def _abscissa(model: Model, index: pd.Index) -> Abscissa:
    axis = model.abscissa()
    if axis is not None:
        return Abscissa(_drawable(axis), str(axis.name))
    if index.dtype.kind in "iu" and index.is_unique:
        return Abscissa(index, str(index.name or "row"))
    return Abscissa(np.arange(len(index)), "row")


def _trace(model: Model, solution: Solution) -> Points | None:
    """Points along a curve; None if the model is no curve."""
    axis = model.axis()
    if axis is None:
        return None
    try:
        return model.points(evenly_spaced(axis, DRAWN_POINTS), solution.params)
    except InputError:  # the model is not defined between the rows
        return None


@one_blas_thread
def _band(model: Model, solution: Solution, output: str | None) -> BandPicture:
    points = model.points(None, solution.params, errors=True, readings=True)
    channel = model.channel(points.index, output)
    y = points.observed()[0][channel.rows]
    x, name = _abscissa(model, channel.index)
    trace = _trace(model, solution)
    if trace is None:
        if model.abscissa() is None:
            x = np.asarray(x)[:DRAWN_POINTS]
            y = y[:DRAWN_POINTS]
        shown = np.linspace(0, len(y) - 1, min(len(y), DRAWN_POINTS)).round().astype(int)
        along = np.asarray(x)[shown]
        table = solution.together(model.at_rows(points, channel.rows[shown]), None)
    else:
        assert trace.frame is not None
        along = _drawable(trace.frame[name])
        table = solution.together(trace.quantities, None)
    picture = BandPicture(x, y, along, table, solution.risk, (name, channel.name), is_curve=trace is not None)
    if isinstance(model, TableModel) and (sides := sides_in(model.data.frame)) is not None:
        return picture._replace(censored=(model.y[: len(y)], sides[: len(y)]))
    return picture


def _residuals(model: Model, solution: Solution, ax: Any, output: str | None) -> Any:
    points = model.points(None, solution.params, errors=True, readings=True)
    y, noise = points.observed()
    channel = model.channel(points.index, output)
    rows = channel.rows
    x, name = _abscissa(model, channel.index)
    residuals = y - points.quantities.at(solution.params)
    posterior = model.problem.posterior
    marked = {"deciding rows": posterior.set.deciding(), "suspect rows": posterior.suspects()}
    marked = {label: np.flatnonzero(np.isin(model.first_row + rows, some)) for label, some in marked.items()}
    low, high = model.residual_limits(noise, len(y))
    return plot_residuals(
        x, residuals[rows], (low[rows], high[rows]), marked, (name, f"residual of {channel.name}"), ax
    )


def _pair_of(problem: Inference, solution: Solution, parameters: Any) -> Pair:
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
