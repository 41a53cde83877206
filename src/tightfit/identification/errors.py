"""The errors along a record: the sensor's, and the disturbance in the equation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple, Self

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.identification.options import Options
from tightfit.identification.records import Record
from tightfit.identification.structure import Structure
from tightfit.noise import Bounded, Noise
from tightfit.noise.source import Source, sources_of

#: Multiples of this, less their whole parts, are spread as evenly as any can be.
GOLDEN_SHARE = (5**0.5 - 1) / 2
#: What a budget calls the error that `sensor_bound` limits.
SENSOR_BOUND = "sensor bound"


class ErrorSizes(NamedTuple):
    """One kind of error, by step and output. It is center + size × a standardised error, from `low` to `high`."""

    center: Floats
    size: Floats
    low: Floats
    high: Floats

    @classmethod
    def within(cls, record: Record, bound: Floats | float) -> Self:
        """Errors with no distribution, within a bound for each output."""
        zeros = np.zeros(record.y.shape)
        return cls(zeros, zeros, zeros - bound, zeros + bound)

    @classmethod
    def unbounded(cls, record: Record, size: Floats) -> Self:
        """Errors with no limits, and a size for each output."""
        return cls.within(record, np.inf)._replace(size=np.zeros(record.y.shape) + size)

    @classmethod
    def stated(cls, noises: Sequence[Noise], record: Record) -> Self:
        """What a noise model for each output says of this record."""
        columns = []
        for output, noise in enumerate(noises):
            likelihood = resolved(noise, record, output).likelihood(len(record.y))
            columns.append([likelihood.center, likelihood.size, *likelihood.reach()])
        return cls(*np.transpose(columns, (1, 2, 0)))

    @property
    def radius(self) -> Floats:
        """The farthest that an error can be from its centre."""
        return np.maximum(self.high - self.center, self.center - self.low)

    def of_columns(self, columns: slice) -> "ErrorSizes":
        """Those of some of the signals."""
        return ErrorSizes(*(side[:, columns] for side in self))

    def widened(self, bound: Floats) -> Self:
        """With a further error of at most this size."""
        return self._replace(low=self.low - bound, high=self.high + bound)

    def bounded(self) -> Self:
        """The same, if it has limits everywhere."""
        if not np.isfinite(self.radius).all():
            raise InputError("With sensor_bound, noise must have limits. For a sensor's bound alone, leave noise out.")
        return self

    def scaled(self, factor: float) -> Self:
        """With limits this many times as wide, about their middles."""
        if factor == 1:
            return self
        width = self.high - self.low
        return self.widened(np.where(np.isfinite(width), (factor - 1) * width / 2, 0.0))

    def widest(self, steps: int) -> "ErrorSizes":
        """For so many further steps: the largest size of each output, and its farthest limits."""
        rows = (self.center.mean(axis=0), self.size.max(axis=0), self.low.min(axis=0), self.high.max(axis=0))
        return ErrorSizes(*(np.tile(row, (steps, 1)) for row in rows))


def resolved(noise: Noise, record: Record, output: int) -> Noise:
    """With numbers for its sizes, at every step of one output. At a gap any size will do."""
    return noise.resolved(np.nan_to_num(record.y[:, output]))


class Place(Enum):
    """Where an error enters. In a model with no past outputs the two are alike, and count as the equation."""

    EQUATION = "in the equation"
    SIGNAL = "at the sensor"


class Entry(NamedTuple):
    """A source of error at every step, and the column of the record whose equation or signal it enters."""

    source: Source
    column: int
    place: Place

    def times(self, factor: Floats | float) -> "Entry":
        """With a learned size that is so many times as large."""
        return self._replace(source=replace(self.source, learned_size=self.source.learned_size * factor))


def output_entries(structure: Structure, record: Record, options: Options) -> list[Entry]:
    """The errors of the outputs and their equations. The default noise enters in both places."""
    steps = len(record.y)
    places = list(Place)
    if not structure.has_feedback:
        places = [Place.EQUATION]
    elif options.states_noise:
        places = [Place.SIGNAL if options.describes_sensor else Place.EQUATION]
    elif options.sensor_bound is not None:
        places = []
    entries = []
    for output, noise in enumerate(options.noises):
        own = [
            Entry(replace(source, name=f"{source.name} {place.value}") if len(places) > 1 else source, output, place)
            for place in places
            for source in sources_of(resolved(noise, record, output), steps, noise)
        ]
        if options.sensor_bound is not None:
            sensor = Source(SENSOR_BOUND, Bounded(bound=options.sensor_bound[output]), steps)
            own.append(Entry(sensor, output, Place.SIGNAL))
        prefix = structure.prefix(output)
        entries += [one._replace(source=replace(one.source, name=prefix + one.source.name)) for one in own]
    return entries


def input_entries(structure: Structure, record: Record, options: Options) -> list[Entry]:
    """The errors of the inputs. A size or a gain may name any signal."""
    steps = len(record.y)
    entries = []
    signals = np.nan_to_num(record.signals).T
    table = dict(zip((*structure.outputs, *structure.inputs), signals, strict=True))
    for column, name in enumerate(structure.inputs, len(structure.outputs)):
        if name in options.input_noises:
            noise = options.input_noises[name]
            sources = sources_of(noise.resolved(signals[column], table), steps, noise, name)
            entries += [Entry(source, column, Place.SIGNAL) for source in sources]
    return entries


@dataclass(frozen=True)
class Errors:
    """All the errors along a record.

    Attributes:
        sensor: those of the measured outputs.
        disturbance: those of the equations.
        colour: the disturbance as a moving average of standard normal sources, by lag, output and source.
    """

    sensor: ErrorSizes
    disturbance: ErrorSizes
    colour: Floats


class ErrorDraws:
    """Standardised errors for posterior draws, which differ from one step and one output to the next.

    Args:
        sensor_errors: makes a number of independent draws of the sensor's error, a row for each output.
    """

    def __init__(self, sensor_errors: Callable[[int, np.random.Generator], Floats]) -> None:
        self._sensor_errors = sensor_errors
        self._pools: dict[int, Floats] = {}

    def _from_pool(self, pool: int, steps: Ints, count: int) -> Floats:
        """A row for each step. Each starts at a place of its own in the pool, which is as good as new draws."""
        if count not in self._pools:
            rng = np.random.default_rng(0)
            pools = np.vstack([rng.permuted(self._sensor_errors(count, rng), axis=1), rng.standard_normal(count)])
            self._pools[count] = np.hstack([pools, pools]).astype(np.float32)
        windows = np.lib.stride_tricks.sliding_window_view(self._pools[count][pool], count)
        return windows[(steps * GOLDEN_SHARE % 1 * count).astype(int)]

    def sensor(self, output: int, steps: Ints, count: int) -> Floats:
        """`count` draws (across) of one output's standardised error at some steps (down)."""
        return self._from_pool(output, steps, count)

    def normal(self, steps: Ints, count: int) -> Floats:
        """The same of a standard normal error, which is independent of the sensor's."""
        return self._from_pool(-1, steps, count)
