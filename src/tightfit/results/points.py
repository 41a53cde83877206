"""A model at some rows."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit.estimation.bands.quantities import Quantities
from tightfit.noise import Noise


@dataclass(frozen=True)
class Points:
    """A model's values at some rows, as functions of its parameters.

    Attributes:
        quantities: one for each row.
        index: the rows' labels.
        noise: the error of a reading at each row, if that was asked for.
        readings: what was read at each row, if that was asked for.
        frame: the inputs that the values came from, if they came from a table.
    """

    quantities: Quantities
    index: pd.Index
    noise: Noise | None = None
    readings: Floats | None = None
    frame: pd.DataFrame | None = None

    def observed(self) -> tuple[Floats, Noise]:
        """The readings and their noise, for points that were made with both."""
        assert self.readings is not None
        assert self.noise is not None
        return self.readings, self.noise

    def digest(self) -> str:
        """SHA-256 of the readings, their limits and the inputs. It does not depend on how their file was written."""
        readings, noise = self.observed()
        digest = hashlib.sha256()
        for array in (readings, *noise.limits(len(readings))):
            digest.update(np.ascontiguousarray(array, "<f8").tobytes())
        if self.frame is not None and len(self.frame.columns):
            digest.update(pd.util.hash_pandas_object(self.frame, index=False).to_numpy().tobytes())
        return digest.hexdigest()
