"""A value with both its bands, and readings against their limits."""

from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.reporting import digits
from tightfit.reporting.plots.style import DATA, GUARANTEED, MARKED, PALE, PROBABLE, VALUE, axes, legend, plain

#: More dots than this only cover one another.
_MOST_DOTS = 20_000
#: The labels of more units would overlap on a phone.
_MOST_NAMED_UNITS = 20
#: From this many readings on, the dots are small.
_CROWD = 200


def plot_bands(x: Any, table: Any, risk: float, labels: tuple[str, str], ax: Any, *, line: bool = True) -> Any:
    """`table` maps the five usual column names to values along x. Without a `line`, each x has its own bars."""
    ax = axes(ax)
    value, lower, upper, least, most = (
        np.asarray(table[name], float) for name in ("value", "lower", "upper", "worst_lower", "worst_upper")
    )
    bands = [(least, most, GUARANTEED, "guaranteed")]
    if risk:
        bands.append((lower, upper, PROBABLE, f"{digits.percent(risk)} limits"))
    for below, above, color, label in bands:
        known = np.isfinite(below) & np.isfinite(above)
        if known.any() and line:
            edges = np.where(known, [below, above], np.nan)
            ax.fill_between(x, *edges, facecolor=PALE[color], edgecolor=color, linewidth=0.6, label=label)
        elif known.any():
            ax.vlines(np.asarray(x)[known], below[known], above[known], color=color, linewidth=2, label=label)
    ax.plot(x, value, "-" if line else "_", color=VALUE, linewidth=1, label="value")
    ax.set(xlabel=plain(labels[0]), ylabel=plain(labels[1]))
    legend(ax)
    return ax


def plot_units(table: Any, risk: float, labels: tuple[str, str], ax: Any) -> Any:
    """One parameter with its limits, unit by unit. `table` has the five usual columns, and the units as its index."""
    positions = np.arange(1, len(table) + 1)
    named = len(table) <= _MOST_NAMED_UNITS
    ax = plot_bands(
        positions, table, risk, (labels[0] if named else f"{labels[0]}, in order", labels[1]), ax, line=False
    )
    if named:
        ax.set_xticks(positions, [plain(unit) for unit in table.index], rotation=90)
    return ax


def plot_readings(x: Any, y: Floats, ax: Any) -> Any:
    """Readings as dots. Of very many, the extremes of each stretch."""
    shown = np.arange(len(y))
    if len(y) > _MOST_DOTS:
        runs = np.array_split(shown, _MOST_DOTS // 4)
        shown = np.array([row for run in runs for row in (run[0], run[y[run].argmin()], run[y[run].argmax()])])
    size = 4 if len(y) < _CROWD else 1.5
    ax.plot(np.asarray(x)[shown], y[shown], "o", color=DATA, markersize=size, alpha=0.6, mew=0, label="readings")
    legend(ax)
    return ax


def plot_residuals(
    x: Any, residuals: Floats, limits: tuple[Floats, Floats], marked: dict[str, Ints], labels: tuple[str, str], ax: Any
) -> Any:
    """Residuals between their limits, with some rows marked."""
    ax = axes(ax)
    x = np.asarray(x)
    order = np.argsort(x, kind="stable")[:: 1 + len(x) // _MOST_DOTS]
    for limit, label in zip(limits, ("error limits", None), strict=True):
        if np.isfinite(limit).any():
            ax.plot(x[order], np.where(np.isfinite(limit), limit, np.nan)[order], color=GUARANTEED, label=label)
    ax.axhline(0, color=DATA, linewidth=0.5)
    for (label, rows), marker, color in zip(marked.items(), "ox", (PROBABLE, MARKED), strict=True):
        if len(rows):
            ax.plot(x[rows], residuals[rows], marker, color=color, markerfacecolor="none", markersize=7, label=label)
    ax.set(xlabel=plain(labels[0]), ylabel=plain(labels[1]))
    return plot_readings(x, residuals, ax)
