"""Limits along a curve of one input, worked out at nodes and bounded in between.

Let g(t, x) be the curve at parameters x, less the fitted curve. Between two nodes, g is the chord through its values at
the nodes, plus a *remainder*. Whatever limits hold at both nodes, their chord holds the chord of g. So the chord of the
limits, widened by a bound on the remainder, holds g. That is so for any cell; small cells only make it tight.

Cells are halved, where rows are asked for, until the chord is right at the midpoint. Whether a cell is halved depends
on that cell alone, so the answer for a row does not depend on the other rows, or on earlier questions.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tightfit._utils import progress
from tightfit._utils.arrays import EPS, FEW_ROUNDINGS, Bools, Floats, Ints
from tightfit._utils.threads import slices

#: The calibrated range starts as a few cells, or as many if nodes cost less than a round of halving does. Beyond it
#: they double in length, up to 2⁴⁴ times.
FEW_CELLS = 16
MANY_CELLS = 128
OUTER_CELLS = 44
#: A table with this many steps across the calibrated range finds most rows' cells, five times as fast as bisection.
LOOKUP_STEPS = 2**12
#: Enough halvings for inputs that span twelve decades.
MOST_HALVINGS = 40
#: A cell is given up on when neither half has had finite limits, so many halvings in a row.
MOST_FAILURES = 4
#: A curve that needs more nodes than this wiggles too fast for a grid to help.
MOST_NODES = 2**16
#: Where the limits have no width but rounding, a chord is right if it is within this many rounding-error bounds.
ROUNDING_SCATTER = 4
#: Rows are interpolated in blocks that stay in the processor's cache.
BLOCK = 2**14


class Samples(NamedTuple):
    """What is cheap to know about the curve at some inputs, which run along the last axis.

    Attributes:
        value: the fitted curve.
        features: functions of the input. The sum of their distances from their own chords bounds the remainder.
        rounding: a bound on the error of `value`, and on what the errors of the features may hide.
    """

    value: Floats
    features: Floats
    rounding: Floats


class CurveBand(ABC):
    """One kind of limits along one curve: what a grid needs to know."""

    #: The share of the limits' width by which a chord may be off, and which the remainder may take.
    tolerance: float
    first_cells = FEW_CELLS
    #: Whether the chord of two limits is a limit too. If not, it is moved out by as much as its parent fell short.
    chords_hold = True

    @abstractmethod
    def at_nodes(self, inputs: Floats) -> tuple[Bools, Floats, Samples]:
        """Where the curve is defined; and at those inputs, the lower and upper limits in two rows, and samples."""

    def cell_remainder(self, left: Floats, right: Floats) -> Floats:
        """For some cells, a bound on as much of the remainder as the features do not show."""
        return np.zeros(len(left))


class State(IntEnum):
    """What has been found of a cell."""

    OPEN = 0
    TIGHT = 1
    GIVEN_UP = 2


@dataclass(frozen=True)
class _Nodes:
    """Rising inputs, along the last axis. Each has what is known there, and of the cell from it to the next.

    Attributes:
        offsets: the lower and the upper limit less the fitted curve, rounded outward; NaN if they are not known.
        features, rounding: as in `Samples`.
        remainder: as `CurveBand.cell_remainder` has it.
        shortfall: how far the chords of the cell's parent lay inside the limits at its midpoint, if that counts.
        halvings, failures: how often the cell's ancestors were halved, and how many of the last of those failed.
    """

    inputs: Floats
    evaluated: Bools
    offsets: Floats
    features: Floats
    rounding: Floats
    state: Ints
    remainder: Floats
    shortfall: Floats
    halvings: Ints
    failures: Ints

    @classmethod
    def unknown(cls, inputs: Floats, features: int) -> Self:
        count = len(inputs)
        return cls(
            inputs,
            evaluated=np.zeros(count, bool),
            offsets=np.full((2, count), np.nan),
            features=np.full((features, count), np.nan),
            rounding=np.zeros(count),
            state=np.full(count, State.OPEN),
            remainder=np.zeros(count),
            shortfall=np.zeros(count),
            halvings=np.zeros(count, int),
            failures=np.zeros(count, int),
        )

    def with_midpoints(self, cells: Ints) -> Self:
        """A copy in which these cells are halved."""
        middles = self.unknown(self.inputs[cells] / 2 + self.inputs[cells + 1] / 2, len(self.features))
        names = [field.name for field in fields(self)]
        count = len(self.inputs)
        order = np.insert(np.arange(count), cells + 1, count + np.arange(len(cells)))
        joined = (np.concatenate([getattr(self, name), getattr(middles, name)], axis=-1) for name in names)
        return type(self)(*(array.take(order, axis=-1) for array in joined))

    def cells_of(self, inputs: Floats) -> Ints:
        """The cell that each input is in, or else the nearest."""
        return self.inputs[1:-1].searchsorted(inputs)

    def open_around(self, asked: Floats) -> Ints:
        """The cells that are open and have some of these rising inputs."""
        counts = np.diff(np.searchsorted(asked, self.inputs, "right"))
        return np.flatnonzero((counts > 0) & (self.state[:-1] == State.OPEN))

    @cached_property
    def chords(self) -> tuple[Floats, Floats]:
        """The offsets and then the features, at the start of each cell; and their change across it."""
        values = np.vstack([self.offsets, self.features])
        with np.errstate(invalid="ignore"):
            return values, np.diff(values)


class AdaptiveGrid:
    """The nodes of one envelope. They are kept, so that later rows cost only their interpolation.

    Args:
        envelope: the limits to interpolate.
        ends: the least and the greatest input that was fitted.
    """

    def __init__(self, envelope: CurveBand, ends: tuple[float, float]) -> None:
        self.envelope = envelope
        least, greatest = ends
        beyond = (greatest - least) / envelope.first_cells * 2.0 ** np.arange(OUTER_CELLS)
        inside = np.linspace(least, greatest, envelope.first_cells + 1)
        self._first_inputs = np.unique(np.concatenate([least - beyond, inside, greatest + beyond]))
        self._lookup_inputs = np.linspace(least, greatest, LOOKUP_STEPS + 1)
        self._nodes: _Nodes | None = None

    def limits(self, inputs: Floats, samples: Samples) -> Floats:
        """The lower and upper limits, in two rows. They are NaN where the grid cannot give tight ones."""
        nodes = self._nodes or _Nodes.unknown(self._first_inputs, len(samples.features))
        if len(inputs) <= LOOKUP_STEPS:
            cells = nodes.cells_of(inputs)
            if nodes.state.take(cells).all():  # none is open
                with np.errstate(invalid="ignore", over="ignore"):
                    return self._interpolated(nodes, cells, inputs, samples)
        asked = np.sort(inputs)
        with progress.task("Laying a grid along the curve"):
            while 0 < len(cells := nodes.open_around(asked)) <= MOST_NODES - len(nodes.inputs):
                nodes = self._halved(nodes, cells)
        # Nodes are replaced and never changed, so threads that share a grid can at worst repeat each other's work.
        self._nodes = nodes

        table = nodes.cells_of(self._lookup_inputs[:-1] / 2 + self._lookup_inputs[1:] / 2)
        limits = np.empty((2, len(inputs)))
        with np.errstate(invalid="ignore", over="ignore"):
            for part in slices(len(inputs), BLOCK):
                block = Samples(*(known[..., part] for known in samples))
                limits[:, part] = self._interpolated(
                    nodes, self._cells(nodes, table, inputs[part]), inputs[part], block
                )
        return limits

    def _halved(self, old: _Nodes, cells: Ints) -> _Nodes:
        nodes = old.with_midpoints(cells)
        left = cells + np.arange(len(cells))
        middle = left + 1
        self._evaluate(nodes, np.unique([left, middle, middle + 1]))

        halves = np.stack([left, middle])
        remainders = self.envelope.cell_remainder(nodes.inputs[halves.ravel()], nodes.inputs[halves.ravel() + 1])
        nodes.remainder[halves] = remainders.reshape(halves.shape)
        with np.errstate(invalid="ignore", over="ignore"):
            widths = nodes.offsets[1] - nodes.offsets[0]
            allowed = self.envelope.tolerance * np.min([widths[left], widths[middle], widths[middle + 1]], axis=0)
            allowed += ROUNDING_SCATTER * nodes.rounding[[left, middle, middle + 1]].max(axis=0)
            bends = _bend(nodes.offsets, middle)
            remainder = np.abs(_bend(nodes.features, middle)).sum(axis=0) + nodes.remainder[halves]
            tight = (np.abs(bends).max(axis=0) <= allowed) & (remainder <= allowed)
            if not self.envelope.chords_hold:
                nodes.shortfall[halves] = np.maximum(-bends[0], bends[1]).clip(0)
            finite = np.isfinite(widths[halves] + widths[halves + 1] + nodes.remainder[halves])

        nodes.halvings[halves] = old.halvings[cells] + 1
        nodes.failures[halves] = np.where(finite.any(axis=0), 0, old.failures[cells] + 1)
        hopeless = (nodes.halvings[halves] >= MOST_HALVINGS) | (nodes.failures[halves] >= MOST_FAILURES)
        nodes.state[halves] = np.select([tight & finite, hopeless], [State.TIGHT, State.GIVEN_UP], State.OPEN)
        return nodes

    def _evaluate(self, nodes: _Nodes, places: Ints) -> None:
        places = places[~nodes.evaluated[places]]
        nodes.evaluated[places] = True
        defined, limits, samples = self.envelope.at_nodes(nodes.inputs[places])
        offsets = limits - samples.value
        # This covers the subtraction here, and the few operations of an interpolation.
        rounding = samples.rounding + FEW_ROUNDINGS * np.abs(offsets).max(axis=0)
        with np.errstate(invalid="ignore"):
            nodes.offsets[:, places[defined]] = offsets[0] - rounding, offsets[1] + rounding
        nodes.features[:, places[defined]] = samples.features
        nodes.rounding[places[defined]] = samples.rounding

    def _cells(self, nodes: _Nodes, table: Ints, inputs: Floats) -> Ints:
        """As `nodes.cells_of`, given the cell at the middle of each step of the look-up table."""
        least, greatest = self._lookup_inputs[[0, -1]]
        steps = ((inputs - least) * (LOOKUP_STEPS / (greatest - least))).astype(np.intp)
        cells = table.take(steps, mode="clip")
        wrong = np.flatnonzero((inputs <= nodes.inputs.take(cells)) | (inputs > nodes.inputs[1:].take(cells)))
        cells[wrong] = nodes.cells_of(inputs[wrong])
        return cells

    def _interpolated(self, nodes: _Nodes, cell: Ints, inputs: Floats, samples: Samples) -> Floats:
        left = nodes.inputs.take(cell)
        share = (inputs - left) / (nodes.inputs[1:].take(cell) - left)
        starts, changes = nodes.chords
        chords = changes.take(cell, axis=1)
        chords *= share
        chords += starts.take(cell, axis=1)
        lower, upper = chords[:2]
        chords[2:] -= samples.features
        remainder = nodes.remainder.take(cell) + np.abs(chords[2:], out=chords[2:]).sum(axis=0)
        usable = (nodes.state.take(cell) == State.TIGHT.value) & (share > 0) & (share <= 1)
        usable &= remainder <= self.envelope.tolerance * (upper - lower) + ROUNDING_SCATTER * samples.rounding

        remainder += nodes.shortfall.take(cell)
        margin = np.where(usable, remainder + samples.rounding + 2 * EPS * np.abs(samples.value), np.nan)
        return np.array([samples.value + (lower - margin), samples.value + (upper + margin)])


def _bend(values: Floats, middle: Ints) -> Floats:
    """How far the values at some nodes are above the mean of their neighbours'."""
    return values[:, middle] - values[:, middle - 1] / 2 - values[:, middle + 1] / 2
