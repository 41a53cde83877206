"""Pictures, from plain arrays. matplotlib is imported only when one is drawn."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import printable
from tightfit.reporting import digits

#: Draws a figure on the matplotlib axes that it is given.
Draw = Callable[[Any], Any]

PROBABLE = "#1f6fb2"
GUARANTEED = "#d9822b"
VALUE = "#0d3556"
DATA = "#444444"
PALE = {PROBABLE: "#9cc3e4", GUARANTEED: "#f5d3ae"}
MARKED = "#c0262d"
#: More dots than this only cover one another.
_MOST_DOTS = 20_000
#: The labels of more units would overlap on a phone.
_MOST_NAMED_UNITS = 20
#: From this many readings on, the dots are small.
_CROWD = 200
#: The risk of the least-squares ellipse, where the fit has no risk of its own.
USUAL_RISK = 0.05
#: A source's name is wrapped at so many characters, and cut after two lines.
LABEL_WIDTH = 30


def axes(ax: Any) -> Any:
    """The given axes, or new ones."""
    return panels(1)[0] if ax is None else ax


def panels(count: int) -> Any:
    """New axes, one under another. Each after the first adds half the usual height to the figure."""
    from matplotlib import pyplot

    width, height = pyplot.rcParams["figure.figsize"]
    size = width, height * (count + 1) / 2
    return pyplot.subplots(count, figsize=size, layout="constrained", squeeze=False)[1][:, 0]


def plain(text: object) -> str:
    """A user's words, which matplotlib must take neither for mathematics nor for a label to hide."""
    words = printable(str(text)).replace("$", r"\$")
    return " " + words if words.startswith("_") else words


def legend(ax: Any) -> None:
    """Above the axes, where it hides no data, and away from the corner where a power of ten may stand."""
    columns = 2 if len(ax.get_legend_handles_labels()[1]) == 4 else 3  # four entries take two rows either way
    spacing = {"borderaxespad": 0.2, "columnspacing": 1.0, "handlelength": 1.5}  # three columns fit a phone
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, fontsize="small", **spacing)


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


def plot_censored(x: Any, limits: Floats, sides: Floats, ax: Any) -> None:
    """A triangle at the limit of each reading whose side is not 0, which points to where the reading lies."""
    for side, marker, label in ((-1, "v", "below"), (1, "^", "above")):
        rows = np.flatnonzero(sides == side)
        if len(rows):
            ax.plot(np.asarray(x)[rows], limits[rows], marker, color=DATA, markersize=4, fillstyle="none", label=label)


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


@dataclass(frozen=True)
class Pair:
    """Outlines and draws have one point a row, and may be empty. A box is its lower and its upper corner."""

    names: tuple[str, str]
    risk: float
    outline: Floats
    draws: Floats
    ellipse: Floats
    probable: Floats
    guaranteed: Floats


def plot_pair(pair: Pair, ax: Any) -> Any:
    """Whatever of it exists."""
    ax = axes(ax)
    level = digits.percent(pair.risk or USUAL_RISK)
    if len(pair.outline):
        ax.fill(*pair.outline.T, color=GUARANTEED, alpha=0.2, linewidth=0, label="the set")
    if len(pair.draws):
        ax.plot(*pair.draws.T, ".", color=PROBABLE, markersize=2, alpha=0.4, label="draws")
    boxes = [(pair.guaranteed, GUARANTEED, "guaranteed box")]
    if pair.risk:
        boxes.append((pair.probable, PROBABLE, f"joint {level} box"))
    for box, color, label in boxes:
        if np.isfinite(box).all():
            ax.plot(box[[0, 1, 1, 0, 0], 0], box[[0, 0, 1, 1, 0], 1], color=color, label=label)
    if len(pair.ellipse):
        ax.plot(*pair.ellipse.T, "--", color=DATA, linewidth=1, label=f"least squares, {level}")
    ax.set(xlabel=plain(pair.names[0]), ylabel=plain(pair.names[1]))
    ax.set_gid("parameters")  # a slope has the name of its input, and must not be given its unit
    ax.locator_params(nbins=5)
    ax.ticklabel_format(useOffset=False)
    legend(ax)
    return ax


def plot_shares(names: Sequence[str], shares: Floats, sizes: Sequence[str], ax: Any) -> Any:
    """A bar for each source, the largest on top, labelled with its standard uncertainty."""
    ax = axes(ax)
    order = np.argsort(shares, kind="stable")
    ax.barh(range(len(order)), 100 * shares[order], color=PROBABLE)
    # Outside the axes, the layout leaves them room however narrow the figure is.
    beside = {"xycoords": ax.get_yaxis_transform(), "xytext": (4, 0), "textcoords": "offset points"}
    for place, k in enumerate(order):
        ax.annotate(f"u = {sizes[k]}", (1, place), va="center", fontsize="small", **beside)
    labels = ["\n".join(map(plain, textwrap.wrap(names[k], LABEL_WIDTH, max_lines=2))) for k in order]
    ax.set_yticks(range(len(order)), labels, fontsize="small")
    ax.set(xlabel="share of the variance (%)", xlim=(0, None))
    return ax


def plot_sweep(smallest: float, bounds: Floats, widths: Floats, names: Sequence[str], ax: Any) -> Any:
    """Each width as a share of its last, since their units differ."""
    ax = axes(ax)
    for k, (name, width) in enumerate(zip(names, widths.T, strict=True)):
        ax.plot(bounds, width / (width.max() or 1.0), marker=".", label=plain(name) if k < 11 else None)
    ax.axvline(smallest, color=MARKED, linestyle=":", label="smallest bound that fits")
    ax.set(xlabel="bound", ylabel="guaranteed width / largest", ylim=(0, None))
    legend(ax)
    return ax


def plot_tradeoff(risks: Floats, radii: Floats, worst_radius: float, ax: Any) -> Any:
    """Radius against risk, under the guaranteed radius."""
    ax = axes(ax)
    ax.semilogx(risks, radii, marker=".", color=PROBABLE, label="smallest radius")
    if math.isfinite(worst_radius):
        ax.axhline(worst_radius, color=GUARANTEED, linestyle="--", label="guaranteed radius")
    ax.xaxis.set_major_formatter("{x:g}")  # powers of ten would start matplotlib's slow parser of mathematics
    ax.set(xlabel="risk", ylabel="radius", ylim=(0, None))
    legend(ax)
    return ax
