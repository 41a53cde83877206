"""What a front end hands over when some inputs of its model have errors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tightfit._utils.arrays import EPS, Floats, down, up
from tightfit.expressions.approximate import Approximate
from tightfit.likelihoods.base import Likelihood
from tightfit.noise import Noise
from tightfit.posteriors.base import Posterior


@dataclass(frozen=True)
class InputSource:
    """One source of error in one input: the input's `position`, a `name` for budgets, and sizes that are numbers."""

    position: int
    name: str
    noise: Noise


class NoGuarantee(Exception):
    """The set cannot be bounded. The text says why, as a clause."""


class NoisyInputs(ABC):
    """A model at rows whose inputs are the true ones plus errors. Its residual is the reading less the model.

    Args:
        frame: the rows.
        names: the inputs that have errors.
        errors: the sources of those.
        noise: the errors of the readings, with numbers for their sizes.
        readings: as they were read.
        bounds: the parameters' lower bounds, and under them the upper.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        names: Sequence[str],
        errors: Sequence[InputSource],
        noise: Noise,
        readings: Floats,
        bounds: Floats,
    ) -> None:
        self.frame = frame
        self.names = tuple(names)
        self.errors = tuple(errors)
        self.noise = noise
        self.readings = readings
        self.bounds = bounds
        self.count = len(frame)
        #: The inputs that have errors, as they were read: a row for each row.
        self.inputs = np.column_stack([frame[name].to_numpy(float) for name in names])

    @abstractmethod
    def linearised(self, frame: pd.DataFrame, params: Floats) -> tuple[Floats, Floats, Floats]:
        """At other inputs: the readings, the model, and its derivatives by the parameters. NaN if it is undefined."""

    @abstractmethod
    def posterior(self, frame: pd.DataFrame, rows: np.ndarray, shifts: Floats | None, noise: Noise) -> Posterior:
        """That of an ordinary fit. `frame` holds some `rows` at other inputs, and `shifts` add to their readings."""

    @abstractmethod
    def start(self) -> Floats:
        """Least squares, as if the inputs were exact."""

    @abstractmethod
    def cases(self) -> list[Posterior]:
        """Posteriors whose sets together hold all that the limits of the errors allow. Raises NoGuarantee."""

    def frame_at(self, inputs: Floats, rows: np.ndarray | None = None) -> pd.DataFrame:
        """The rows, or some of them, with other values of the inputs that have errors."""
        frame = self.frame if rows is None else self.frame.iloc[rows]
        columns = {name: column.array for name, column in frame.items()} | dict(zip(self.names, inputs.T, strict=True))
        return pd.DataFrame(columns, frame.index, copy=False)

    @cached_property
    def sources(self) -> list[Likelihood]:
        """The likelihood of each of the `errors`."""
        return [error.noise.likelihood(self.count) for error in self.errors]

    @cached_property
    def intervals(self) -> tuple[Floats, Floats]:
        """The least and the greatest true inputs. An error that rows share counts as each row's own here."""
        stored = [self.frame[name].to_numpy() for name in self.names]
        read = [Approximate.stored(values if values.dtype.kind == "f" else values.astype(float)) for values in stored]
        lower, upper = np.stack([number.interval() for number in read], axis=2)
        for error, source in zip(self.errors, self.sources, strict=True):
            lower[:, error.position] = down(lower[:, error.position] - source.high - EPS * np.abs(source.high))
            upper[:, error.position] = up(upper[:, error.position] - source.low + EPS * np.abs(source.low))
        return lower, upper
