"""The trade-off curve: the smallest radius against the risk."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, frozen
from tightfit.errors import InputError
from tightfit.estimation.estimate import Estimate
from tightfit.estimation.question import checked_radius
from tightfit.reporting.plots import plot_tradeoff

if TYPE_CHECKING:
    from matplotlib.axes import Axes

USUAL_RISK = 0.05
#: The risks at which the curve is worked out. They are close enough that a chord adds under 0.5 % to the radius.
PERCENTAGES = (99, 95, 90, 80, 70, 60, 50, 40, 30, 20, 15, 10, 7, 5, 3, 2, 1, 0.5, 0.2)
SMALL_RISKS = (1e-3, *(float(f"{digit}e-{power}") for power in range(4, 13) for digit in (3, 1)))
RISKS = (*(percentage / 100 for percentage in PERCENTAGES), *SMALL_RISKS)
#: Smaller risks cost more, so the plot stops here unless it is asked for them.
SMALLEST_SHOWN = 1e-3
#: Each risk costs a whole estimate, and this many are more than a plot can show.
MAX_RISKS = 10_000
#: The search for a risk goes down the grid in strides of this many points, which is three decades.
STRIDE = 6


class Tradeoff:
    """Radius against risk. Each point of the curve is a certified estimate with its own best centre.

    Points are computed when first needed, each from its own seed, so no answer depends on earlier questions.

    Attributes:
        worst_case: the estimate at risk 0.
        scale: the units of every radius on the curve.

    >>> import tightfit as tf
    >>> curve = tf.Problem([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5)).tradeoff()
    >>> round(curve.worst_case.radius, 6)
    0.2
    """

    def __init__(self, solve: Callable[[float], Estimate], worst_case: Estimate, convex: bool, risks: Any) -> None:
        self.worst_case = worst_case
        self.scale = worst_case.scale
        self._solve = solve
        self._convex = convex
        self._known: dict[float, Estimate] = {}
        shown = _checked_risks(risks) or {risk for risk in RISKS if risk >= SMALLEST_SHOWN}
        self._shown = sorted(shown, reverse=True)
        self._grid = sorted({*shown, *RISKS}, reverse=True)

    @property
    def risks(self) -> Floats:
        """The risks that the plot shows, falling."""
        return frozen(self._shown)

    @property
    def radii(self) -> Floats:
        """The radius at each of `risks`."""
        return frozen([self._radius(risk) for risk in self._shown])

    def radius_at(self, risk: float) -> float:
        """A radius that is enough for a risk.

        Between two points it follows the chord in log(1 − risk), which is safe for a log-concave density.
        For any other it takes the point of smaller risk.

        Args:
            risk: from 0 to just under 1.

        Returns:
            The radius, in units of `scale`.

        >>> import tightfit as tf
        >>> curve = tf.Problem([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5)).tradeoff()
        >>> round(curve.radius_at(0.25), 2)
        0.15
        """
        if risk == 0 or checks.probability(risk, "risk") < self._grid[-1]:
            return self.worst_case.radius
        safer = next(k for k, known in enumerate(self._grid) if known <= risk)
        if safer == 0 or risk == self._grid[safer] or not self._convex:
            return self._radius(self._grid[safer])
        log_masses, radii = self._chord(safer - 1)
        return float(np.interp(math.log1p(-risk), log_masses, radii))

    def risk_at(self, radius: float) -> float:
        """A risk that a ball of this radius meets, at its best centre.

        Args:
            radius: in units of `scale`.

        Returns:
            The risk, which errs on the high side.

        >>> import tightfit as tf
        >>> curve = tf.Problem([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5)).tradeoff()
        >>> round(curve.risk_at(0.1), 1)
        0.5
        """
        radius = checked_radius(radius)
        if radius >= self.worst_case.radius:
            return 0.0
        met = self._last_met(radius)
        if met < 0:
            return 1.0
        if met == len(self._grid) - 1 or not self._convex:
            return self._grid[met]
        log_masses, radii = self._chord(met)
        return -math.expm1(np.interp(radius, radii, log_masses))

    def plot(self, ax: Any = None) -> "Axes":
        """Draw the curve.

        Args:
            ax: matplotlib axes; new ones by default.

        Returns:
            The axes.

        >>> import tightfit as tf
        >>> ax = tf.Problem([1, 1], [0.2, 0.8], noise=tf.Uniform(bound=0.5)).tradeoff([0.5, 0.1]).plot()
        """
        return plot_tradeoff(self.risks, self.radii, self.worst_case.radius, ax)

    def _radius(self, risk: float) -> float:
        if risk not in self._known:
            self._known[risk] = self._solve(risk)
        return self._known[risk].radius

    def _chord(self, first: int) -> tuple[list[float], list[float]]:
        """log(1 − risk) and the radius, at a point of the grid and at the next."""
        ends = self._grid[first : first + 2]
        return [math.log1p(-risk) for risk in ends], [self._radius(risk) for risk in ends]

    def _last_met(self, radius: float) -> int:
        """The last point of the grid whose risk this radius meets, or −1. It gallops from the cheap end."""
        met = -1
        missed = len(self._grid)
        stride = self._grid.index(USUAL_RISK) + 1
        while missed - met > 1:
            farthest = missed - 1 if missed == len(self._grid) else (met + missed) // 2
            tried = min(met + stride, farthest)
            if self._radius(self._grid[tried]) <= radius:
                met = tried
                stride = STRIDE
            else:
                missed = tried
        return met

    def __repr__(self) -> str:
        usual = self.radius_at(USUAL_RISK)
        return f"Tradeoff(radius {usual:.4g} at risk {USUAL_RISK}, {self.worst_case.radius:.4g} at risk 0)"


def _checked_risks(risks: Any) -> set[float]:
    if risks is None:
        return set()
    given = checks.numeric(risks, "risks").ravel()
    if len(given) > MAX_RISKS:
        raise InputError(f"There are {len(given):,} risks, past the limit of {MAX_RISKS:,}.")
    return {checks.probability(risk, "Each risk") for risk in given.tolist()}
