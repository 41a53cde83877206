"""Finding an angle that is hardly known, such as the heading of a robot that measures only ranges.

A sine is far from linear over a wide angle, so one window cannot narrow it. The angle is therefore cut into parts,
and each part gets a window of its own: a scout. The readings soon rule out the wrong ones. Meanwhile the boxes of
those that are left hold the state between them, and the filter's own box is their hull.
"""

from dataclasses import replace

import numpy as np

from tightfit._utils.arrays import EPS, Floats, Ints
from tightfit.filtering.angles import TURN
from tightfit.filtering.enclosure import Enclosure
from tightfit.filtering.maps import OUTWARD, half_widths, hull, magnitudes, middle
from tightfit.filtering.steps import Move, Reading
from tightfit.solvers.outcomes import EmptySet

Scouts = tuple[Enclosure, ...]

#: Each scout costs as much as an ordinary step, so more would break the budget of a step.
_PARTS = 4
#: The half-width of an angle past which it is cut, and that within which one window does well enough again.
_WIDE = 0.9
_NARROW = 0.6


def _half_angle(enclosure: Enclosure, box: Floats) -> float:
    return float(half_widths(box)[enclosure.model.angles].max(initial=0.0))


def advanced(
    enclosure: Enclosure, scouts: Scouts, step: int, move: Move, reading: Reading, starting: bool
) -> tuple[Enclosure, Scouts]:
    """An enclosure and its scouts after one more stage. Raises EmptySet if that is impossible."""
    if not len(enclosure.model.angles):
        return enclosure.after(step, move, reading, starting), ()
    if _half_angle(enclosure, enclosure.box) > _WIDE and reading.present.any() and _are_spent(enclosure, scouts):
        enclosure = _within_one_turn(enclosure, reading)
        scouts = _split(enclosure)
    if not scouts:
        return enclosure.after(step, move, reading, starting), ()

    survivors = []
    for scout in scouts:
        try:
            survivors.append(scout.after(step, move, reading, starting))
        except EmptySet:
            continue
    if not survivors:
        raise EmptySet
    if len(survivors) == 1:
        return survivors[0], ()
    # A reading that only some scouts find wrong is not proved to be, so the joint box starts with a clean sheet.
    boxes = np.array([scout.box for scout in survivors])
    joint = replace(survivors[0], wrong=enclosure.wrong, named=())
    gathered = hull(_on_shortest_arc(boxes, enclosure.model.angles))
    if _half_angle(enclosure, gathered) < _NARROW:
        return joint.restarted(gathered), ()
    return joint.restarted(hull(boxes)), tuple(survivors)


def _are_spent(enclosure: Enclosure, scouts: Scouts) -> bool:
    """Whether there are no scouts, or cutting afresh would halve the widest one."""
    afresh = min(_half_angle(enclosure, enclosure.box), TURN / 2) / _PARTS
    return not scouts or max(_half_angle(scout, scout.box) for scout in scouts) > max(2 * afresh, _WIDE)


def _within_one_turn(enclosure: Enclosure, reading: Reading) -> Enclosure:
    """The enclosure with no angle wider than a turn. Where a sensor reads the angle, it is the turn of that reading."""
    box = enclosure.box.copy()
    for angle in enclosure.model.angles:
        if half_widths(box)[angle] > TURN / 2:
            sensor = enclosure.model.dynamics.compasses.get(int(angle))
            center = reading.y[sensor] if sensor is not None and reading.present[sensor] else middle(box)[angle]
            box[:, angle] = center + OUTWARD[:, 0] * (TURN / 2 + 4 * EPS * (abs(center) + TURN))
    return enclosure if np.array_equal(box, enclosure.box) else enclosure.restarted(box)


def _split(enclosure: Enclosure) -> Scouts:
    """Scouts for equal parts of the widest angle."""
    angles = enclosure.model.angles
    angle = angles[half_widths(enclosure.box)[angles].argmax()]
    edges = np.linspace(enclosure.box[0, angle], enclosure.box[1, angle], _PARTS + 1)
    boxes = np.repeat(enclosure.box[None], _PARTS, axis=0)
    boxes[:, 0, angle] = edges[:-1]
    boxes[:, 1, angle] = edges[1:]
    return tuple(enclosure.restarted(box) for box in boxes)


def _on_shortest_arc(boxes: Floats, angles: Ints) -> Floats:
    """The boxes, with each angle moved by whole turns to lie nearest to that of the widest box."""
    moved = boxes.copy()
    for angle in angles:
        sides = boxes[:, :, angle].T
        centers = middle(sides)
        turns = np.rint((centers - centers[half_widths(sides).argmax()]) / TURN)
        rounding = 4 * EPS * np.abs(turns) * (magnitudes(sides) + TURN)
        moved[:, :, angle] = (sides - turns * TURN + OUTWARD * rounding).T
    return moved
