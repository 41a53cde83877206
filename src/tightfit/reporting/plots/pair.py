"""Two parameters: the set, draws from it, both boxes and the least-squares ellipse."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.reporting import digits
from tightfit.reporting.plots.style import DATA, GUARANTEED, PROBABLE, axes, legend, plain

#: The risk of the least-squares ellipse, where the fit has no risk of its own.
USUAL_RISK = 0.05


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
