"""A response with its limits."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tightfit.errors import InputError
from tightfit.reporting.plots import plot_bands

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Envelope:
    """A response over time or frequency. The probable limits hold for all of it at once.

    Attributes:
        table: `lower` and `upper` are probabilistic, and `worst_lower` and `worst_upper` are guaranteed. Rows
            are labelled by time or frequency, and where there are several, by output and input too.
        risk: of the probable limits.
        quantity: what the values are.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
        >>> round(float(fit.step(10).table["value"].iloc[-1]), 1)
        2.0
    """

    table: pd.DataFrame
    risk: float
    quantity: str

    def plot(self, ax: Any = None, *, output: str | None = None, input: str | None = None) -> "Axes":
        """Draw one channel.

        Args:
            ax: matplotlib axes; new ones by default.
            output, input: the names of the channel's ends; the first by default.

        Returns:
            The axes.

        >>> import tightfit as tf
        >>> fit = tf.fir(u=[1, 0, 2, 1], y=[2, 1, 4, 4], taps=2, noise=tf.Bounded(bound=0.1))
        >>> fit.step(3).plot().get_ylabel()
        'step response'
        """
        table, names = one_channel(self.table, input=input, output=output)
        label = f"{self.quantity}: {' to '.join(names)}" if names else self.quantity
        shown = table[["value", "lower", "upper"] if self.risk else ["value"]].replace([-np.inf, np.inf], np.nan)
        low, high = shown.stack().agg(["min", "max"])
        # A probable band that is open on one side runs off the plot, and does not vanish.
        beyond = 2 * (high - low)
        table = table.replace({"lower": {-np.inf: low - beyond}, "upper": {np.inf: high + beyond}})
        ax = plot_bands(table.index, table, self.risk, (table.index.name, label), ax)
        if table.index.name == "frequency":
            ax.set(xscale="log", xlabel="frequency (radians for each unit of time)")
        keep_in_view(ax, shown)
        return ax

    def __repr__(self) -> str:
        return f"Envelope of the {self.quantity}\n{self.table}"


@dataclass(frozen=True, eq=False)
class BodeEnvelope:
    """The envelopes of the `magnitude` in decibels and of the `phase` in degrees. The two hold jointly.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
        >>> round(float(fit.bode().magnitude.table["value"].iloc[0]))
        6
    """

    magnitude: Envelope
    phase: Envelope

    def plot(self, ax: Any = None, *, output: str | None = None, input: str | None = None) -> "Sequence[Axes]":
        """Draw one channel, with the magnitude above the phase.

        Args:
            ax: a pair of matplotlib axes; new ones by default.
            output, input: the names of the channel's ends; the first by default.

        Returns:
            The pair of axes.

        >>> import tightfit as tf
        >>> fit = tf.fir(u=[1, 0, 2, 1], y=[2, 1, 4, 4], taps=2, noise=tf.Bounded(bound=0.1))
        >>> [ax.get_ylabel() for ax in fit.bode([0.1, 1]).plot()]
        ['magnitude (dB)', 'phase (degrees)']
        """
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(2, sharex=True, layout="constrained")[1]
        self.magnitude.plot(ax[0], output=output, input=input).set_xlabel("")
        if legend := self.phase.plot(ax[1], output=output, input=input).get_legend():
            legend.remove()
        return ax


def one_channel(table: pd.DataFrame, **wanted: str | None) -> tuple[pd.DataFrame, list[str]]:
    """The rows with the `wanted` name, or else the first, in each level that the table has; and those names."""
    names = []
    for level, name in wanted.items():
        if level not in table.index.names:
            continue
        choices = table.index.get_level_values(level)
        if name is not None and name not in choices:
            raise InputError(f"There is no {level} {name!r}.")
        names.append(choices[0] if name is None else name)
        table = table.xs(names[-1], level=level)
    return table, names


def keep_in_view(ax: Any, values: pd.DataFrame) -> None:
    """Show little more than these values, so that a guaranteed limit that runs away does not flatten them."""
    low, high = values.stack().agg(["min", "max"])
    span = high - low
    if 0 < span < float("inf"):
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, low - span), min(top, high + span))
