"""The trade-off curve: the smallest radius against the risk."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, frozen
from tightfit.errors import InputError
from tightfit.estimation.estimate import Estimate
from tightfit.reporting.plots.tradeoff import plot_tradeoff

# Close enough that a chord adds under half a per cent to the radius.
_COMMON = (99, 95, 90, 80, 70, 60, 50, 40, 30, 20, 15, 10, 7, 5, 3, 2, 1, 0.5, 0.2)
_RISKS = (*(k / 100 for k in _COMMON), *(float(f"{k}e-{power}") for power in range(3, 13) for k in (1, 0.3)))[:-1]
_SHOWN = 1e-3


class Tradeoff:
    """Radius against risk. Each point of the curve is a certified estimate with its own best centre.

    Points are computed when first needed, each from its own seed, so no answer depends on earlier questions.

    Attributes:
        worst_case: the estimate at risk 0.
        scale: the units of every radius on the curve.
    """

    def __init__(
        self,
        solve: Callable[[float], Estimate],
        worst_case: Estimate,
        convex: bool,
        risks: Any,
    ) -> None:
        self._solve, self._convex, self._known = solve, convex, dict[float, Estimate]()
        self.worst_case, self.scale = worst_case, worst_case.scale
        given = [] if risks is None else checks.numeric(risks, "risks").ravel().tolist()
        shown = {checks.probability(risk, "Each risk") for risk in given} or {r for r in _RISKS if r >= _SHOWN}
        self._shown = sorted(shown, reverse=True)
        self._grid = sorted({*shown, *_RISKS}, reverse=True)

    @property
    def risks(self) -> Floats:
        """The risks that the plot shows, falling."""
        return frozen(self._shown)

    @property
    def radii(self) -> Floats:
        """The radius at each of `risks`."""
        return frozen([self._radius(risk) for risk in self._shown])

    def _radius(self, risk: float) -> float:
        if risk not in self._known:
            self._known[risk] = self._solve(risk)
        return self._known[risk].radius

    def radius_at(self, risk: float) -> float:
        """A radius that is enough for this risk.

        Between two points it follows the chord in log(1 − risk), which is safe for a log-concave density.
        For any other it takes the point of smaller risk.
        """
        if risk == 0 or checks.probability(risk, "risk") < self._grid[-1]:
            return self.worst_case.radius
        k = next(k for k, known in enumerate(self._grid) if known <= risk)
        safer = self._grid[k]
        if k == 0 or risk == safer or not self._convex:
            return self._radius(safer)
        ends = (self._grid[k - 1], safer)
        return float(np.interp(math.log1p(-risk), [math.log1p(-end) for end in ends], [*map(self._radius, ends)]))

    def risk_at(self, radius: float) -> float:
        """A risk that a ball of this radius meets, at its best centre."""
        if not float(checks.vector(radius, "radius", 1, "ball", allow_infinite=True)[0]) >= 0:
            raise InputError(f"radius must be at least 0, not {radius!r}.")
        if radius >= self.worst_case.radius:
            return 0.0
        enough, short, stride = -1, len(self._grid), self._grid.index(0.05) + 1
        while short - enough > 1:  # gallop from the cheap end, then bisect
            k = min(enough + stride, (enough + short) // 2 if short < len(self._grid) else short - 1)
            enough, short, stride = (k, short, 6) if self._radius(self._grid[k]) <= radius else (enough, k, stride)
        if enough < 0:
            return 1.0
        if short == len(self._grid) or not self._convex:
            return self._grid[enough]
        ends = self._grid[enough : short + 1]
        return -math.expm1(np.interp(radius, [*map(self._radius, ends)], [math.log1p(-end) for end in ends]))

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve on matplotlib axes, new ones by default, and return them."""
        return plot_tradeoff(self.risks, self.radii, self.worst_case.radius, ax)

    def __repr__(self) -> str:
        return f"Tradeoff(radius {self.radius_at(0.05):.4g} at risk 0.05, {self.worst_case.radius:.4g} at risk 0)"
