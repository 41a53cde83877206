"""The calibrated range in cells, each with the farthest that the limits lie from the curve anywhere in it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.results.firmware.arithmetic import Precision, RoundedRange

#: The cells of one numeric input, and of several together. With four limits in single precision that is 4 kB at most.
MOST_CELLS_OF_ONE = 128
MOST_CELLS = 256
#: The limits are worked out at no more places than this, which takes about a minute.
MOST_SAMPLES = 50_000
#: Rounding may put an input in the next cell if it is within this share of a cell from it.
CELL_OVERLAP = 1 / 16
#: Finding the cell rounds the input, the end of the range, their difference and a product.
CELL_ROUNDINGS = 8


@dataclass(frozen=True)
class NumberAxis:
    """An input that holds numbers, or times in seconds. It is sampled at the ends and the middle of equal cells."""

    name: str
    least: float
    greatest: float
    cells: int

    @classmethod
    def of(cls, name: str, ends: tuple[float, float], cells: int, precision: Precision) -> Self:
        """With as many of these cells as the precision can tell apart."""
        span = ends[1] - ends[0]
        blur = CELL_ROUNDINGS * float(precision.rounding(np.abs(ends).max()))
        if span and not (CELL_OVERLAP * span >= blur and np.isfinite(precision.nearest(np.array([*ends, span]))).all()):
            raise InputError(
                f"C's {precision.name} cannot resolve {name} from {ends[0]:.15g} to {ends[1]:.15g}. Use double, or "
                "subtract an origin from that column and fit again."
            )
        return cls(name, *ends, max(1, int(min(cells, CELL_OVERLAP * span / blur))))

    @property
    def samples(self) -> Floats:
        """The inputs at which the limits are worked out."""
        return np.linspace(self.least, self.greatest, 2 * self.cells + 1)

    @property
    def cells_per_unit(self) -> float:
        """What turns a distance from the least input into the number of a cell."""
        return self.cells / (self.greatest - self.least) if self.least < self.greatest else 0.0

    def column(self, samples: Floats) -> Any:
        """Samples as the model takes them."""
        return samples

    def cell_of(self, samples: Floats) -> Ints:
        """The cell that each is in."""
        return ((samples - self.least) * self.cells_per_unit).astype(int).clip(0, self.cells - 1)

    def boxes(self, precision: Precision) -> RoundedRange:
        """All the inputs that may be taken for each cell's, and their error when they are stored in that precision."""
        edges = self.samples[::2]
        overlap = CELL_OVERLAP * (edges[1] - edges[0])
        lower = np.maximum(edges[:-1] - overlap, precision.outward(self.least, -1))
        upper = np.minimum(edges[1:] + overlap, precision.outward(self.greatest, 1))
        return RoundedRange(lower, upper, 2 * precision.rounding(np.maximum(-lower, upper)))

    def largest(self, sampled: Floats) -> Floats:
        """Along the first axis: each cell's largest sample, plus the largest step between its samples."""
        left, middle, right = sampled[:-1:2], sampled[1::2], sampled[2::2]
        with np.errstate(invalid="ignore"):
            step = np.fmax(np.abs(middle - left), np.abs(right - middle))
        return np.max([left, middle, right], axis=0) + np.where(np.isnan(step), 0.0, step)

    def at_samples(self, of_cells: Floats) -> Floats:
        """Along the first axis: for each sample, the largest value of a cell that it is in."""
        halves = np.concatenate([of_cells[:1], of_cells.repeat(2, axis=0), of_cells[-1:]])
        return np.maximum(halves[:-1], halves[1:])


@dataclass(frozen=True)
class LabelAxis:
    """An input that names groups. Each label is a cell. Its code is itself if all are numbers, else its position."""

    name: str
    labels: pd.Series
    samples: Floats

    @classmethod
    def of(cls, name: str, column: pd.Series, precision: Precision) -> Self:
        """With the labels that were fitted, in the order of their text."""
        labels = column.drop_duplicates().sort_values(key=lambda labels: labels.astype(str), ignore_index=True)
        codes = pd.to_numeric(labels.astype(object), errors="coerce").to_numpy(float)
        if not (np.isfinite(codes) & (precision.nearest(codes) == codes)).all() or len(set(codes)) < len(codes):
            codes = np.arange(len(labels), dtype=float)
        return cls(name, labels, codes)

    @property
    def cells(self) -> int:
        """One for each label."""
        return len(self.labels)

    def column(self, samples: Floats) -> Any:
        """The labels that have these codes."""
        return self.labels.array[self.cell_of(samples)]

    def cell_of(self, samples: Floats) -> Ints:
        """The position of each code."""
        return pd.Index(self.samples).get_indexer(samples)

    def boxes(self, precision: Precision) -> RoundedRange:
        """The codes, which are exact."""
        return RoundedRange(self.samples, self.samples, np.zeros(self.cells))

    def largest(self, sampled: Floats) -> Floats:
        """Each cell has one sample."""
        return sampled

    def at_samples(self, of_cells: Floats) -> Floats:
        """Each sample has one cell."""
        return of_cells


Axis = NumberAxis | LabelAxis


def cells_of_each(numeric_inputs: int) -> int:
    """How many cells each of so many numeric inputs gets."""
    return min(MOST_CELLS_OF_ONE, int(MOST_CELLS ** (1 / max(numeric_inputs, 1))))


def every_sample(axes: list[Axis]) -> dict[str, Floats]:
    """Each input at every combination of the samples, in an array with an axis for each."""
    if np.prod([float(len(axis.samples)) for axis in axes]) > MOST_SAMPLES:
        raise InputError(f"A header is limited to {MOST_SAMPLES:,} combinations of inputs. Export a model of fewer.")
    grids = np.meshgrid(*(axis.samples for axis in axes), indexing="ij")
    return {axis.name: grid for axis, grid in zip(axes, grids, strict=True)}


def every_box(axes: list[Axis], precision: Precision) -> dict[str, RoundedRange]:
    """The same for the cells. The arrays broadcast against each other."""
    shapes = np.where(np.eye(len(axes), dtype=bool), -1, 1)
    return {
        axis.name: RoundedRange(*(side.reshape(shape) for side in axis.boxes(precision)))
        for axis, shape in zip(axes, shapes, strict=True)
    }


def largest_in_cells(axes: list[Axis], sampled: Floats) -> Floats:
    """From values at every sample, on the leading axes, a limit on those anywhere in each cell."""
    for k, axis in enumerate(axes):
        sampled = axis.largest(sampled.swapaxes(0, k)).swapaxes(0, k)
    return sampled


def largest_at_samples(axes: list[Axis], of_cells: Floats) -> Floats:
    """From a value for each cell, the largest that touches each sample."""
    for k, axis in enumerate(axes):
        of_cells = axis.at_samples(of_cells.swapaxes(0, k)).swapaxes(0, k)
    return of_cells
