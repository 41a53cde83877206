"""Narrowing a box that is too wide for the measurement to be nearly linear on it.

The box is cut into a grid of cells, and those on which intervals rule out the readings are dropped. This is set
inversion (Jaulin and Walter, 1993) with a fixed number of cells.
"""

from typing import cast

import numpy as np

from tightfit._utils.arrays import Bools, Floats
from tightfit.filtering.angles import possible_turns
from tightfit.filtering.maps import CurvedMap, half_widths, hull
from tightfit.filtering.steps import Reading
from tightfit.solvers.outcomes import EmptySet

#: The cells of one round. Enclosing them takes about as long as the rest of a step.
_CELLS = 256
#: A further round is worth its work if the last one took this share off some side.
_WORTHWHILE = 0.1


def contracted(box: Floats, reading: Reading, wrong: int, rounds: int) -> Floats:
    """A box that holds every state of `box` that agrees with all but `wrong` of the sensors.

    Raises EmptySet if there is none.
    """
    function = cast(CurvedMap, reading.function)
    for _ in range(rounds):
        cells = _grid(box, function.sensitivities(box)[reading.present].sum(axis=0))
        kept = cells[misses(reading, cells).sum(axis=1) <= wrong]
        if not len(kept):
            raise EmptySet
        narrowed = hull(kept)
        is_shrinking = (half_widths(narrowed) < (1 - _WORTHWHILE) * half_widths(box)).any()
        box = narrowed
        if not is_shrinking:
            break
    return box


def misses(reading: Reading, boxes: Floats) -> Bools:
    """For each of many boxes (down), the sensors (across) whose readings no state in it can give."""
    lower, upper = cast(CurvedMap, reading.function).ranges(boxes)
    low, high = reading.allowed
    if reading.periods is not None:
        low, high = possible_turns(reading.allowed, lower, upper, reading.periods)
    return ((lower > high) | (upper < low) | (lower > upper)) & reading.present


def _grid(box: Floats, sensitivities: Floats) -> Floats:
    """Cells that cover a box. The sides that matter more to the sensors are cut into more parts."""
    parts = np.ones(len(sensitivities), int)
    while True:
        side = int((sensitivities / parts).argmax())
        if not sensitivities[side] or parts.prod() // parts[side] * (parts[side] + 1) > _CELLS:
            break
        parts[side] += max(1, parts[side] // 4)
    cells = np.repeat(box[None], parts.prod(), axis=0)
    cut = np.flatnonzero(parts > 1).tolist()
    for side, positions in zip(cut, np.indices(parts[cut].tolist()).reshape(len(cut), len(cells)), strict=True):
        edges = np.linspace(box[0, side], box[1, side], parts[side] + 1)
        cells[:, 0, side] = edges[positions]
        cells[:, 1, side] = edges[positions + 1]
    return cells
