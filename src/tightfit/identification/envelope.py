"""A response with its limits."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from tightfit.errors import InputError
from tightfit.reporting.plots.bands import plot_bands


@dataclass(frozen=True, eq=False, repr=False)
class Envelope:
    """A response over time or frequency. The probable limits hold for all of it at once.

    Attributes:
        table: `lower` and `upper` are probabilistic, and `worst_lower` and `worst_upper` are guaranteed. Rows
            are labelled by time or frequency, and where there are several, by output and input too.
        risk: of the probable limits.
        quantity: what the values are.
    """

    table: pd.DataFrame
    risk: float
    quantity: str

    def plot(self, ax: Any = None, *, output: str | None = None, input: str | None = None) -> Any:
        """Draw one channel, by default the first, on matplotlib axes, new ones by default, and return them."""
        table, chosen = self.table, []
        for level, name in (("input", input), ("output", output)):
            if level in table.index.names:
                chosen.append(name := table.index.get_level_values(level)[0] if name is None else name)
                if name not in table.index.get_level_values(level):
                    raise InputError(f"There is no {level} {name!r}.")
                table = table.xs(name, level=level)
        label = self.quantity + (f": {' to '.join(chosen)}" if chosen else "")
        ax = plot_bands(table.index, table, self.risk, (table.index.name, label), ax)
        if table.index.name == "frequency":
            ax.set(xscale="log", xlabel="frequency (radians for each unit of time)")
        # A guaranteed limit that runs away must not flatten the rest.
        low, high = table[["lower", "upper"] if self.risk else ["value"]].stack().agg(["min", "max"])
        if 0 < high - low < float("inf"):
            bottom, top = ax.get_ylim()
            ax.set_ylim(max(bottom, low - (high - low)), min(top, high + (high - low)))
        return ax

    def __repr__(self) -> str:
        return f"Envelope of the {self.quantity}\n{self.table}"


@dataclass(frozen=True, eq=False)
class BodeEnvelope:
    """The envelopes of the `magnitude` in decibels and of the `phase` in degrees. The two hold jointly."""

    magnitude: Envelope
    phase: Envelope

    def plot(self, ax: Any = None, *, output: str | None = None, input: str | None = None) -> Any:
        """Draw one channel on a pair of matplotlib axes, new ones by default, and return them."""
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(2, sharex=True, layout="constrained")[1]
        self.magnitude.plot(ax[0], output=output, input=input).set_xlabel("")
        self.phase.plot(ax[1], output=output, input=input).get_legend().remove()
        return ax
