"""The charts of a budget's shares, of a sweep of the bound, and of the trade-off between risk and radius."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.reporting.plots.style import GUARANTEED, MARKED, PROBABLE, axes, legend, plain

#: A source's name is wrapped at so many characters, and cut after two lines.
LABEL_WIDTH = 30
#: The axis runs this far past the longest bar, to leave room for its label.
LABEL_ROOM = 1.4


def plot_shares(names: Sequence[str], shares: Floats, sizes: Sequence[str], ax: Any) -> Any:
    """A bar for each source, the largest on top, labelled with its standard uncertainty."""
    ax = axes(ax)
    order = np.argsort(shares, kind="stable")
    bars = ax.barh(range(len(order)), 100 * shares[order], color=PROBABLE)
    ax.bar_label(bars, [f"u = {sizes[k]}" for k in order], padding=3, fontsize="small")
    labels = ["\n".join(map(plain, textwrap.wrap(names[k], LABEL_WIDTH, max_lines=2))) for k in order]
    ax.set_yticks(range(len(order)), labels, fontsize="small")
    ax.set(xlabel="share of the variance (%)", xlim=(0, 100 * LABEL_ROOM * (shares.max() or 1.0)))
    ax.set_xticks([tick for tick in ax.get_xticks() if tick <= min(100, ax.get_xlim()[1])])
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
    ax.set(xlabel="risk", ylabel="radius", ylim=(0, None))
    legend(ax)
    return ax
