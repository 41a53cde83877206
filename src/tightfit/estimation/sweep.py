"""How the guaranteed limits grow with the bound: help in choosing one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.estimate import Frozen, PointFit
from tightfit.estimation.point_fits import minimax
from tightfit.estimation.question import Question
from tightfit.likelihoods.base import Likelihood
from tightfit.noise import Bounded, Noise
from tightfit.observations.readings import Readings
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.dispatch import posterior_for
from tightfit.reporting import digits
from tightfit.reporting.plots.sweep import plot_sweep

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

    def plot(self, ax: Any = None) -> Any:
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


def sweep_bound(readings: Readings, noise: Noise, outliers: int, question: Question, bounds: Any) -> BoundSweep:
    """The guaranteed limits of the question's target for each bound. See `Problem.sweep_bound`."""
    posterior_with = partial(posterior_for, readings, outliers=outliers)
    return swept(posterior_with, minimax(readings, noise), noise.likelihood(len(readings.y)), question, bounds)


def swept(
    posterior_with: Callable[[Noise], Posterior],
    closest: PointFit,
    likelihood: Likelihood,
    question: Question,
    bounds: Any,
) -> BoundSweep:
    """The same for any model, given its posterior for other noise and its minimax fit."""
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
        lower[row], upper[row] = posterior_with(tried).limits(question.target)
    return BoundSweep(smallest, bounds, lower, upper, question.names)


def _checked_bounds(bounds: Any) -> Floats:
    given = checks.numeric(bounds, "bounds")
    if not 1 <= given.size <= MAX_BOUNDS:
        raise InputError(f"There are {given.size:,} bounds to try; a sweep takes from 1 to {MAX_BOUNDS:,}.")
    return checks.vector(given, "bounds", given.size, "try")
