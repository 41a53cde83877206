"""How a second record compares with a fitted system."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, down, up
from tightfit._utils.labels import phrase, printable
from tightfit.errors import InputError
from tightfit.estimation.bands.limits import SMALLEST_RISK
from tightfit.estimation.bands.quantities import FAR, Limits, Linear
from tightfit.identification.answers import simulation_from
from tightfit.identification.envelope import keep_in_view, one_channel
from tightfit.identification.errors import Errors, ErrorSizes
from tightfit.identification.model import SystemModel
from tightfit.identification.predictions import Predictions
from tightfit.identification.records import Record, has_no_gap
from tightfit.identification.recursion import impulse_response, output_deviations, spectral_radius
from tightfit.identification.sensor.output_error import OutputError
from tightfit.noise import Noise
from tightfit.reporting import digits
from tightfit.reporting.plots import MARKED, legend, plot_bands, plot_readings
from tightfit.results.check import SIGNIFICANCE, Check
from tightfit.results.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Correlation is followed over this many steps. Each further lag adds more scatter than it finds.
LONGEST_LAG = 100
#: A correlation within this many of its standard errors is taken for chance.
CHANCE_ERRORS = 3
#: The guarantee starts afresh from measured outputs after this many steps, so that its time grows only in proportion.
LONGEST_GUARANTEED_RUN = 2000
#: A free run that fits by less than this, in per cent, explains under a tenth of the readings' variance.
LEAST_FIT = 5.0
#: A plant that magnifies a disturbance this much along the record cannot be run freely.
UNSTABLE_GROWTH = 1e3


class DesignEffects(NamedTuple):
    """Factors by which the count of misses varies more than that of independent readings would.

    Both come from the fitted record. In the second one, a wrong model's own long runs of misses would excuse it.

    Attributes:
        serial: for the correlation of successive one-step errors.
        shared: for the error of a noise size that was learned, which all the limits have in common.
    """

    serial: float
    shared: float

    @classmethod
    def of(cls, model: SystemModel, params: Floats, one_step: Check) -> Self:
        """For a check of this model."""
        residuals = model.one_step_residuals(params)
        serial = max(map(_serial_factor, residuals))
        if model.statement.options.states_noise:
            return cls(serial, 1.0)
        # The beta-binomial's factor, for limits that were read off the fitted residuals.
        return cls(serial, 1 + len(one_step.table) / max(sum(map(len, residuals)), 1))


def _serial_factor(residuals: Floats) -> float:
    """Misses of two-sided limits by normal errors with correlation ρ have a correlation of at most ρ²."""
    if len(residuals) < 2 or not np.ptp(residuals):
        return 1.0
    centred = residuals - residuals.mean()
    centred /= np.abs(centred).max()
    lags = range(1, min(LONGEST_LAG, len(centred) - 1) + 1)
    squares = np.square(np.array([centred[lag:] @ centred[:-lag] for lag in lags]) / (centred @ centred))
    return float(1 + 2 * squares[squares > CHANCE_ERRORS**2 / len(centred)].sum())


def chance_of_misses(inside: Bools, risk: float, factor: float) -> float:
    """The binomial tail, with `factor` readings counted as one. The numbers need not be whole."""
    missed = int((~inside).sum()) / factor
    trials = len(inside) / factor
    return float(special.betainc(missed, trials - missed + 1, risk)) if missed else 1.0


class FreeRun(NamedTuple):
    """A table like that of a `Check`, and how many of its successive rows count as one independent reading.

    It `should_follow` the readings unless there is no input to follow, or the plant is unstable.
    """

    table: pd.DataFrame
    outputs: tuple[str, ...]
    correlation_steps: float
    should_follow: bool


@dataclass(frozen=True, eq=False, repr=False)
class SystemCheck(Check):
    """What `SystemFit.check` returns. `table` is for the one-step predictions.

    Attributes:
        free_run: the same table for the model run from the input alone, from the initial state that fits best.
        fit_percent: 100 (1 − ‖y − free run‖ / ‖y − mean of y‖); for several outputs, a Series with one for each.
        free_run_p_value: the chance of so many readings outside the free run's probable limits.
        readings_as_one: how many one-step predictions count as one independent reading in `p_value`.
        is_inconclusive: whether the free run follows so little of some output that the record cannot confirm the plant.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
        >>> check = fit.check({"u": [1, 1, 0, 0], "y": [0, 1, 1.5, 0.9]})
        >>> check.passed, check.outside
        (False, [3])
    """

    free_run: pd.DataFrame
    fit_percent: float | pd.Series
    free_run_p_value: float
    readings_as_one: float
    is_inconclusive: bool

    @classmethod
    def with_free_run(cls, one_step: Check, run: FreeRun, dependence: DesignEffects) -> Self:
        """Join the two comparisons."""
        table = run.table
        if len(run.outputs) == 1:
            fit: float | pd.Series = _fit_percent(table)
        else:
            outputs = table.index.get_level_values("output")
            fit = pd.Series({name: _fit_percent(table[outputs == name]) for name in run.outputs}, name="fit_percent")
        steps = dependence.serial if table is one_step.table else run.correlation_steps
        chance = chance_of_misses(table["inside"].to_numpy(), one_step.risk, steps * dependence.shared)
        is_inconclusive = run.should_follow and bool(np.any(fit < LEAST_FIT))
        as_one = dependence.serial * dependence.shared
        return cls(one_step.table, one_step.risk, table, fit, chance, as_one, is_inconclusive)

    @property
    def p_value(self) -> float:
        """The chance of so many readings outside the one-step limits, given how far they miss together."""
        return chance_of_misses(self.table["inside"].to_numpy(), self.risk, self.readings_as_one)

    @property
    def outside(self) -> list[Hashable]:
        """The labels of the readings outside the free run's probable limits, or if it has none, its guaranteed ones."""
        return self.free_run.index[~self.free_run["inside"]].tolist()

    @property
    def passed(self) -> bool:
        """Whether every reading is possible, both p-values are at least 0.001, and the check is not inconclusive."""
        return self._is_within_limits and not self.is_inconclusive

    @property
    def _is_within_limits(self) -> bool:
        return super().passed and bool(self.free_run["possible"].all()) and self.free_run_p_value >= SIGNIFICANCE

    @property
    def _verb(self) -> str:
        return "cannot confirm" if self._is_within_limits and self.is_inconclusive else super()._verb

    def plot(self, ax: Any = None, *, output: str | None = None) -> "Axes":
        """Draw the free run with its envelope and the readings, and mark those outside.

        Args:
            ax: matplotlib axes; new ones by default.
            output: the name of the output to draw; the first by default.

        Returns:
            The axes.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> fit.check({"u": [1, 1, 0, 0], "y": [0, 1, 1.5, 0.75]}).plot().get_title("left")
            'Free run: 100.0 % fit'
        """
        table, names = one_channel(self.free_run, output=output)
        is_numbered = table.index.nlevels == 1 and table.index.dtype.kind in "iuf"
        x = table.index.to_numpy() if is_numbered else np.arange(len(table))
        along = str(table.index.name or "step") if is_numbered else "reading"
        labels = (along, names[0] if names else "output")
        ax = plot_bands(x, table, self.risk, labels, ax)
        readings = table["reading"].to_numpy()
        plot_readings(x, readings, ax)
        outside = ~table["inside"].to_numpy()
        if outside.any():
            ax.plot(x[outside], readings[outside], "x", color=MARKED, markersize=4, label="outside")
        keep_in_view(ax, table[["reading"]])
        ax.set_title(f"Free run: {_fit_percent(table):.1f} % fit", loc="left")
        legend(ax)
        return ax

    def __repr__(self) -> str:
        if isinstance(self.fit_percent, pd.Series):
            fits = ", ".join(f"{fit:.1f} % for {printable(name)}" for name, fit in self.fit_percent.items())
        else:
            fits = f"{self.fit_percent:.1f} %"
        outside = np.flatnonzero(~self.free_run["inside"])
        envelope = f"{digits.percent(self.risk)} envelope" if self.risk else "guaranteed envelope"
        which = f": {phrase(self.free_run.index, outside)}" if len(outside) else ""
        words = (
            f"{super().__repr__()}\nThe free run's fit is {fits}. "
            f"{len(outside):,} of {len(self.free_run):,} readings are outside its {envelope}{which}."
        )
        if self._is_within_limits and self.is_inconclusive:
            words += "\nThe input explains next to none of the output: it is too weak, or the plant is wrong."
        elif super().passed and not self.passed:
            words += "\nIt is the free run that disagrees: an error that is small in one step adds up over many."
        return words


@np.errstate(all="ignore")
def _fit_percent(table: pd.DataFrame) -> float:
    """Minus infinity if the run overflowed, and NaN if the readings are constant."""
    readings = table["reading"].to_numpy()
    if not len(readings) or not np.ptp(readings):
        return np.nan
    misfit = np.nan_to_num(np.linalg.norm(readings - table["value"].to_numpy()), nan=np.inf, posinf=np.inf)
    return float(100 * (1 - misfit / np.linalg.norm(readings - readings.mean())))


def free_run(model: SystemModel, solution: Solution, record: Record, noise: Noise | None, one_step: Check) -> FreeRun:
    """Each unbroken stretch starts from the initial state that fits it best."""
    structure = model.structure
    can_run = has_no_gap(structure.regressors(record.with_outputs(np.zeros(record.y.shape))))
    if np.isnan(record.y[can_run]).all():
        raise InputError(
            f"There is nothing to check: "
            f"that needs a reading after {checks.counted(structure.order, 'step')} of the input."
        )
    if not structure.has_feedback:
        return FreeRun(one_step.table, structure.outputs, 1.0, True)
    params = solution.params
    errors = model.errors(record, params, noise)
    centred = record.with_outputs(record.y - errors.sensor.center)
    spreads = np.ma.masked_invalid(record.y).std(axis=0).filled(0.0)
    sizes = np.broadcast_to(spreads + np.finfo(float).tiny ** 0.25, record.y.shape)
    runs = OutputError(structure, centred, sizes, params, params, all_segments=True)
    values, sensitivities = runs.free_runs(params, errors.disturbance.center)
    order = np.argsort(runs.places[1], kind="stable")
    steps, outputs = (side[order] for side in runs.places)
    values = values[order]
    sensitivities = sensitivities[order]

    overflowed = ~(np.abs(values) + np.abs(sensitivities).sum(axis=1) < FAR**0.5)
    sensitivities[overflowed] = 0.0
    values[overflowed] = 0.0
    longest = int(runs.segments.ages.max(initial=0)) + 1
    deviations = output_deviations(structure.recursion(params), errors.colour, longest)[outputs]
    overflowed |= ~(deviations < FAR**0.5)
    predictions = Predictions(
        Linear(model.problem.posterior, sensitivities),
        values - sensitivities @ params,
        np.zeros(len(steps)),
        (model.normal_addend(steps, outputs, np.where(overflowed, 0.0, deviations)),),
    )
    lower, upper = (side[steps, outputs] for side in _guaranteed_readings(model, params, record, errors))
    readings = replace(model.as_read(predictions, steps, outputs, errors), limits=(lower, upper))
    # Draws cannot reach a very small risk, and then the guarantee stands in.
    probable = solution.bands.each if solution.risk >= SMALLEST_RISK else lambda asked: asked.guaranteed()
    table = solution.table(readings, record.labels(steps, outputs), probable)
    table["value"] = np.where(overflowed, np.nan, table["value"])
    table["lower"] = np.where(overflowed, lower, table["lower"])
    table["upper"] = np.where(overflowed, upper, table["upper"])
    checked = Check.of(table, record.y[steps, outputs], solution.risk)
    is_unstable = spectral_radius(structure.recursion(params)) > UNSTABLE_GROWTH ** (1 / longest)
    should_follow = bool(structure.inputs) and not is_unstable
    return FreeRun(checked.table, structure.outputs, _correlation_steps(model, params, errors, longest), should_follow)


def _guaranteed_readings(model: SystemModel, params: Floats, record: Record, errors: Errors) -> Limits:
    """By step and output, from simulations that start at measured outputs. Before the first there are no limits."""
    structure = model.structure
    lower = np.full(record.y.shape, -np.inf)
    upper = np.full(record.y.shape, np.inf)
    if not np.isfinite(errors.sensor.radius).any() or not np.isfinite(errors.disturbance.radius).any():
        return lower, upper
    can_start = has_no_gap(structure.regressors(record))
    breaks = np.r_[np.isnan(structure.regressors(record.with_outputs(np.zeros(record.y.shape)))).any(axis=1), True]
    constants = structure.constants(record)
    stop = 0
    for start in np.flatnonzero(can_start).tolist():
        if start < stop:
            continue
        stop = start + int(np.r_[breaks[start : start + LONGEST_GUARANTEED_RUN], True].argmax())
        rows = slice(start - structure.order, stop)
        sensor = ErrorSizes(*(side[rows] for side in errors.sensor))
        simulation = simulation_from(model, params, record.part(rows), sensor, constants[start])
        disturbance = np.maximum(-errors.disturbance.low, errors.disturbance.high)[start:stop]
        radii = np.zeros(simulation.history.shape) if simulation.history_radii is None else simulation.history_radii
        limits = replace(simulation, history_radii=radii, disturbance=disturbance).guaranteed()
        lower[start:stop] = down(limits[0].reshape(stop - start, -1) + errors.sensor.low[start:stop])
        upper[start:stop] = up(limits[1].reshape(stop - start, -1) + errors.sensor.high[start:stop])
    return lower, upper


@np.errstate(all="ignore")
def _correlation_steps(model: SystemModel, params: Floats, errors: Errors, steps: int) -> float:
    """How many successive readings miss their limits together, because the plant carries a disturbance on."""
    response = np.abs(impulse_response(model.structure.recursion(params), steps, errors.colour)).sum(axis=2)
    squares = np.square(response).sum(axis=0)
    lengths = np.square(response.sum(axis=0))[squares > 0] / squares[squares > 0]
    return float(np.nan_to_num(lengths, nan=steps).clip(max=steps).max(initial=1.0))
