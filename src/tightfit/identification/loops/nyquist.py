"""The Nyquist plot of a loop."""

from typing import Any

import numpy as np
import pandas as pd

from tightfit.identification.loops import margins, polynomials
from tightfit.identification.loops.controller import Controller
from tightfit.identification.loops.plants import PlantBatch, UncertainPlant
from tightfit.identification.loops.polynomials import Complexes
from tightfit.identification.loops.proof import CellCover, single_loops
from tightfit.reporting import digits
from tightfit.reporting.plots import DATA, GUARANTEED, MARKED, PALE, PROBABLE, VALUE, axes

DRAWN_PLANTS = 100
#: A curve looks smooth if its polynomials change by no more than this share from point to point.
SMOOTH = 0.05
POINTS_A_CELL = 8
#: The part of the plane that decides the margins: left, right, bottom and top.
VIEW = (-2.2, 1.2, -1.7, 0.9)
#: A side of a polygon of S is an arc in the plane of L, which is drawn in so many pieces.
PIECES = 4


def plot_nyquist(
    plant: UncertainPlant, controller: Controller, cover: CellCover | None, peak: pd.Series, loop: int, ax: Any
) -> Any:
    """The loop broken at one output. `peak` has the limits of the sensitivity peak."""
    from matplotlib.patches import Circle

    ax = axes(ax)
    if cover is not None:
        _fill_region(cover, loop, ax)
    if plant.is_drawn:
        curves = _loop_gains(plant.draws(DRAWN_PLANTS), controller, loop)
        joined = np.pad(curves, ((0, 0), (0, 1)), constant_values=np.nan).ravel()
        ax.plot(joined.real, joined.imag, color=PALE[PROBABLE], linewidth=0.5, label="probable plants")
    nominal = _loop_gains(plant.fitted, controller, loop)[0]
    ax.plot(nominal.real, nominal.imag, color=VALUE, linewidth=1, label="fitted plant")

    circles = [(peak["worst_upper"], GUARANTEED, "guaranteed")]
    if plant.is_drawn:
        circles.append((peak["upper"], PROBABLE, digits.percent(plant.solution.risk)))
    for limit, color, kind in circles:
        if np.isfinite(limit):
            label = f"peak ≤ {digits.at_least(limit, 3)} ({kind})"
            ax.add_patch(Circle((-1, 0), 1 / limit, fill=False, color=color, linestyle="--", label=label, zorder=3))
    ax.add_patch(Circle((0, 0), 1, fill=False, color=DATA, linewidth=0.5, linestyle=":"))
    ax.axhline(0, color=DATA, linewidth=0.5)
    ax.plot(-1, 0, "+", color=MARKED)
    ax.set(xlim=VIEW[:2], ylim=VIEW[2:], aspect="equal", xlabel="real part of the loop gain", ylabel="imaginary part")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small", borderaxespad=0.2)
    return ax


@np.errstate(divide="ignore", invalid="ignore")
def _loop_gains(plants: PlantBatch, controller: Controller, loop: int) -> Complexes:
    """L by plant and angle."""
    start = polynomials.subdivided(plants.angles, POINTS_A_CELL).clip(*margins.ENDS)
    angles = margins.ClosedLoops(plants[:1], controller).resolved(SMOOTH, start)[0]
    angles = polynomials.refined(lambda at: plants[:1].on_grid(at)[0], angles, SMOOTH)[0]
    return 1 / margins.ClosedLoops(plants, controller).on_grid(angles)[:, :, loop, loop] - 1


def _fill_region(cover: CellCover, loop: int, ax: Any) -> None:
    """A polygon that may hold S = 0 is left out, since L is endless there."""
    from matplotlib.collections import PolyCollection

    polygons = single_loops(cover)[:, loop]
    vertices = polygons.vertices[polygons.smallest > 0]
    outlines = np.linspace(vertices, np.roll(vertices, -1, axis=1), PIECES, endpoint=False, axis=2)
    L = 1 / outlines.reshape(len(vertices), vertices.shape[1] * PIECES) - 1
    region = PolyCollection(
        list(np.stack([L.real, L.imag], axis=-1)), color=PALE[GUARANTEED], label="guaranteed region"
    )
    ax.add_collection(region)
