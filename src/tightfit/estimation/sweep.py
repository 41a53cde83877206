"""How the guaranteed limits grow with the bound: help in choosing one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.estimation.estimate import Frozen
from tightfit.reporting import digits
from tightfit.reporting.plots.sweep import plot_sweep


@dataclass(frozen=True, eq=False, repr=False)
class BoundSweep(Frozen):
    """Guaranteed limits for a range of bounds.

    Near the smallest bound the limits shrink to a point. That shows only that the bound is too small: a
    bound must come from what is known of the instrument.

    Attributes:
        smallest: the smallest bound that fits the readings.
        bounds: the bounds tried. Where the rows' error sizes differ, each is that of the widest row.
        lower, upper: a row for each bound and a column for each name.
    """

    smallest: float
    bounds: Floats
    lower: Floats
    upper: Floats
    names: tuple[str, ...]

    @property
    def widths(self) -> Floats:
        """upper − lower."""
        return self.upper - self.lower

    def plot(self, ax: Any = None) -> Any:
        """Draw each width against the bound on matplotlib axes, new ones by default, and return them."""
        return plot_sweep(self.smallest, self.bounds, self.widths, self.names, ax)

    def __repr__(self) -> str:
        rows = [["bound", *self.names]]
        for bound, widths in zip(self.bounds, self.widths, strict=True):
            rows.append([digits.at_least(value) for value in np.append(bound, widths)])
        heading = f"The smallest bound that fits is {digits.at_least(self.smallest)}. Guaranteed widths:"
        return "\n".join([heading, "", *digits.aligned(rows)])
