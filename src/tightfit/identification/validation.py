"""How a second record compares with a fitted system."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tightfit._utils.labels import phrase, printable
from tightfit.identification.dependence import Dependence, chance_of_misses
from tightfit.identification.envelope import keep_in_view, one_channel
from tightfit.reporting import digits
from tightfit.reporting.plots import MARKED, legend, plot_bands, plot_readings
from tightfit.results.check import SIGNIFICANCE, Check

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class FreeRun(NamedTuple):
    """A table like that of a `Check`, and how many of its successive rows count as one independent reading."""

    table: pd.DataFrame
    outputs: tuple[str, ...]
    correlation_steps: float


@dataclass(frozen=True, eq=False, repr=False)
class SystemCheck(Check):
    """What `SystemFit.check` returns. `table` is for the one-step predictions.

    Attributes:
        free_run: the same table for the model run from the input alone, from the initial state that fits best.
        fit_percent: 100 (1 − ‖y − free run‖ / ‖y − mean of y‖); for several outputs, a Series with one for each.
        free_run_p_value: the chance of so many readings outside the free run's probable limits.
        readings_as_one: how many one-step predictions count as one independent reading in `p_value`.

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

    @classmethod
    def with_free_run(cls, one_step: Check, run: FreeRun, dependence: Dependence) -> Self:
        """Join the two comparisons."""
        table = run.table
        if len(run.outputs) == 1:
            fit: float | pd.Series = _fit_percent(table)
        else:
            outputs = table.index.get_level_values("output")
            fit = pd.Series({name: _fit_percent(table[outputs == name]) for name in run.outputs}, name="fit_percent")
        steps = dependence.serial if table is one_step.table else run.correlation_steps
        chance = chance_of_misses(table["inside"].to_numpy(), one_step.risk, steps * dependence.shared)
        return cls(one_step.table, one_step.risk, table, fit, chance, dependence.serial * dependence.shared)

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
        """Whether every reading is possible, and both p-values are at least 0.001."""
        return super().passed and bool(self.free_run["possible"].all()) and self.free_run_p_value >= SIGNIFICANCE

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
        if super().passed and not self.passed:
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
