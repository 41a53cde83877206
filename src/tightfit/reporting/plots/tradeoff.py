"""The trade-off curve."""

import math
from typing import Any

from tightfit._utils.arrays import Floats
from tightfit.reporting.plots.style import GUARANTEED, PROBABLE, axes, legend


def plot_tradeoff(risks: Floats, radii: Floats, worst_radius: float, ax: Any) -> Any:
    """Radius against risk, under the guaranteed radius."""
    ax = axes(ax)
    ax.semilogx(risks, radii, marker=".", color=PROBABLE, label="smallest radius")
    if math.isfinite(worst_radius):
        ax.axhline(worst_radius, color=GUARANTEED, linestyle="--", label="guaranteed radius")
    ax.set(xlabel="risk", ylabel="radius", ylim=(0, None))
    legend(ax)
    return ax
