"""How the guaranteed limits grow with the bound: help in choosing one."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.estimate import Frozen, PointFit
from tightfit.estimation.question import Question
from tightfit.noise import Bounded
from tightfit.posteriors.measurement import Measurement
from tightfit.posteriors.planner import set_of
from tightfit.reporting import digits
from tightfit.reporting.plots import plot_sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The bounds that are tried by default, as multiples of the smallest that fits. The limits grow fastest just above it.
USUAL_MULTIPLES = (1.001, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 3)
#: Each bound costs a whole worst case, and this many are more than a plot can show.
MAX_BOUNDS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class BoundSweep(Frozen):
    """Guaranteed limits for a range of bounds.

    Near the smallest bound the limits shrink to a point. That shows only that the bound is too small: a
    bound must come from what is known of the instrument.

    Attributes:
        smallest: the smallest bound that fits the readings.
        bounds: the bounds tried. Where the rows' error sizes differ, each is that of the widest row.
        lower, upper: a row for each bound and a column for each name.
        names: one for each coordinate.

    >>> import tightfit as tf
    >>> round(tf.Problem([1, 1], [0.2, 0.8]).sweep_bound().smallest, 6)
    0.3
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

    def plot(self, ax: Any = None) -> "Axes":
        """Draw each width against the bound.

        Args:
            ax: matplotlib axes; new ones by default.

        Returns:
            The axes.

        >>> import tightfit as tf
        >>> ax = tf.Problem([1, 1], [0.2, 0.8]).sweep_bound().plot()
        """
        return plot_sweep(self.smallest, self.bounds, self.widths, self.names, ax)

    def __repr__(self) -> str:
        rows = [["bound", *self.names]]
        for bound, widths in zip(self.bounds, self.widths, strict=True):
            rows.append([digits.at_least(value) for value in np.append(bound, widths)])
        heading = f"The smallest bound that fits is {digits.at_least(self.smallest)}. Guaranteed widths:"
        return "\n".join([heading, "", *digits.aligned(rows)])


def swept(measurement: Measurement, closest: PointFit, question: Question, bounds: Any) -> BoundSweep:
    """The guaranteed limits for each bound, given the minimax fit. See `Problem.sweep_bound`."""
    likelihood = measurement.likelihood
    middle = likelihood.center
    size = likelihood.size
    shares = size / size.max() if size.any() else np.ones(len(size))
    gaps = np.abs(closest.residuals - middle)
    smallest = float(np.divide(gaps, shares, out=np.zeros(len(gaps)), where=shares > 0).max())
    bounds = smallest * np.array(USUAL_MULTIPLES) if bounds is None else _checked_bounds(bounds)

    lower = np.empty((len(bounds), len(question.target)))
    upper = np.empty_like(lower)
    for row, bound in enumerate(bounds):
        tried = Bounded(low=middle - bound * shares, high=middle + bound * shares)
        region = set_of(replace(measurement.with_noise(tried), budget=measurement.budget / len(USUAL_MULTIPLES)))
        if reason := region.why_no_guarantee:
            raise InputError(
                f"There are no guaranteed limits to sweep: {reason}. The residuals of minimax() show the smallest "
                "bound that fits."
            )
        lower[row], upper[row] = region.limits(question.target)
    return BoundSweep(smallest, bounds, lower, upper, question.names)


def _checked_bounds(bounds: Any) -> Floats:
    given = checks.numeric(bounds, "bounds")
    if not 1 <= given.size <= MAX_BOUNDS:
        raise InputError(f"There are {given.size:,} bounds to try; a sweep takes from 1 to {MAX_BOUNDS:,}.")
    return checks.vector(given, "bounds", given.size, "try")
