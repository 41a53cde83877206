"""Guaranteed widths against the bound."""

from collections.abc import Sequence
from typing import Any

from tightfit._utils.arrays import Floats
from tightfit.reporting.plots.style import MARKED, axes, legend, plain


def plot_sweep(smallest: float, bounds: Floats, widths: Floats, names: Sequence[str], ax: Any) -> Any:
    """Each width as a share of its last, since their units differ."""
    ax = axes(ax)
    for k, (name, width) in enumerate(zip(names, widths.T, strict=True)):
        ax.plot(bounds, width / (width.max() or 1.0), marker=".", label=plain(name) if k < 11 else None)
    ax.axvline(smallest, color=MARKED, linestyle=":", label="smallest bound that fits")
    ax.set(xlabel="bound", ylabel="guaranteed width / largest", ylim=(0, None))
    legend(ax)
    return ax
