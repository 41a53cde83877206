"""The plot of one state's track."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.filtering.observer import Refutation, Suspect
from tightfit.reporting.plots import DATA, MARKED, legend, plot_bands

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A band under this share of the plot's height is hidden by the line of the value.
_THIN = 0.03
#: The relative plot reaches so many times as far as the usual limits at most, so that the start does not dwarf them.
_FARTHEST = 4.0
#: The height of the marks for suspect readings, as a share of the axes.
_MARK_HEIGHT = 0.025


@dataclass(frozen=True)
class TrackPlot:
    """One state. `columns` has its value and its four limits by their usual names, with an entry for each step."""

    name: str
    columns: Mapping[str, Floats]
    risk: float
    steps: Ints
    times: np.ndarray | None
    suspects: Sequence[Suspect]
    refuted: Sequence[Refutation]

    @property
    def _reach(self) -> float:
        """How far from the value the farthest finite limit usually is."""
        offsets = np.abs(np.array(list(self.columns.values())) - self.columns["value"])
        return float(np.median(np.where(np.isfinite(offsets), offsets, 0.0).max(axis=0)))

    @property
    def is_thin(self) -> bool:
        """Whether the bands are too thin to see beside the movement of the value."""
        return bool(0 < 2 * self._reach < _THIN * np.ptp(self.columns["value"]))

    def draw(self, ax: Any) -> "Axes":
        """The value and its bands. With no axes given, thin bands get a panel of their own."""
        if ax is not None or not self.is_thin:
            return self._drawn(self.columns, self.name, ax)
        from matplotlib import pyplot

        above, below = pyplot.subplots(2, sharex=True, layout="constrained")[1]
        self.draw_relative(below).legend().remove()
        self.draw(above).set_xlabel("")
        return above

    def draw_relative(self, ax: Any) -> "Axes":
        """The limits less the value."""
        offsets = {name: column - self.columns["value"] for name, column in self.columns.items()}
        ax = self._drawn(offsets, f"{self.name} less its value", ax)
        if farthest := _FARTHEST * self._reach:
            ax.set_ylim(np.clip(ax.get_ylim(), -farthest, farthest))
        return ax

    def _drawn(self, columns: Mapping[str, Floats], label: str, ax: Any) -> "Axes":
        x, x_label = self._abscissa()
        ax = plot_bands(x, columns, self.risk, (x_label, label), ax, line=len(x) > 1)
        if x.dtype.kind == "M":
            from matplotlib.dates import ConciseDateFormatter

            ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
        edge = ax.get_xaxis_transform()
        suspect = np.isin(self.steps, [suspect.step for suspect in self.suspects])
        if suspect.any():
            heights = np.full(suspect.sum(), _MARK_HEIGHT)
            ax.plot(x[suspect], heights, "|", color=MARKED, transform=edge, label="suspect reading")
        refuted = np.zeros(len(x), bool)
        for run in self.refuted:
            refuted[run.first - self.steps[0] : run.last - self.steps[0] + 1] = True
        if refuted.any():
            style = {"color": DATA, "alpha": 0.1, "linewidth": 0, "zorder": 0}
            ax.fill_between(x, 0, 1, where=refuted, transform=edge, label="distributions refuted", **style)
        legend(ax)
        return ax

    def _abscissa(self) -> tuple[np.ndarray, str]:
        if self.times is None:
            return self.steps, "step"
        if self.times.dtype.kind == "m":
            return self.times / np.timedelta64(1, "s"), "time (s)"
        return self.times, "time"
