"""The errors of further readings, as draws that go with those of the parameters."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats, Ints

#: So many draws tell one distribution from another.
TELLING_DRAWS = 8


@dataclass(frozen=True)
class NewErrors:
    """The error of a row is center[row] + scales[row] @ draws.

    Attributes:
        center: one for each row.
        scales: a row for each row and a column for each standard variable. None is negative.
        draws: a row for each standard variable and a column for each draw of the parameters.
    """

    center: Floats
    scales: Floats
    draws: Floats

    def of_rows(self, rows: Ints | slice) -> Self:
        """Those of some rows."""
        return type(self)(self.center[rows], self.scales[rows], self.draws)

    def alike(self, scales: Floats, count: int) -> Self:
        """`count` errors about zero, all with the same scales."""
        return type(self)(np.zeros(count), np.tile(scales, (count, 1)), self.draws)

    @property
    def varying_scales(self) -> int:
        """How many of the standard variables have a scale that differs between rows."""
        return int((self.scales != self.scales[:1]).any(axis=0).sum())

    @property
    def distribution(self) -> bytes:
        """A key that is the same for errors that differ only in their centres and scales."""
        return self.draws[:, :TELLING_DRAWS].tobytes()
