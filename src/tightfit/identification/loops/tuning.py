"""The PI or PID controller with the largest integral gain whose sensitivity peak is within a target.

That is the design of Åström, Panagopoulos and Hägglund (1998), here for many plants at once. A controller is its
integral gain times a shape. For one shape, plant and frequency, the gains that break the target form an interval, so
the largest gain outside them all is found exactly. The shapes are searched on a grid, and then by a simplex.

The search only proposes. A proof, or draws that it has not seen, then decide.
"""

import numbers
from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.polynomial import polynomial

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import ConvergenceError, InputError
from tightfit.identification.loops import polynomials
from tightfit.identification.loops.controller import Controller, Fraction, bilinear
from tightfit.identification.loops.loop import Loop, Margins
from tightfit.identification.loops.margins import CELL_CHANGE, ClosedLoops
from tightfit.identification.loops.plants import PlantSet, UncertainPlant
from tightfit.identification.loops.polynomials import Complexes, values
from tightfit.identification.loops.proof import guaranteed_margins, sensitivity_cover

GAINS = {"PI": ("kp", "ki"), "PID": ("kp", "ki", "kd", "filter_time")}
#: The first grid of shapes: integral times in steps, and derivative times as shares of those.
INTEGRAL_TIMES = np.geomspace(0.1, 1e5, 25)
DERIVATIVE_SHARES = {"PI": np.zeros(1), "PID": np.array([0.001, 0.03, 0.1, 0.25, 0.6, 1.5, 4])}
#: A simplex then climbs from the best, once for each of these sizes, in the logarithms of the two. It stops at this
#: precision, or after so many shapes.
SIMPLEX_SIZES = (0.5, 0.15)
SHAPE_PRECISION = 0.005
MOST_SHAPES = 60
#: The derivative's filter is this many times as fast as the derivative time, as is usual, or takes half a step.
FILTER_RATIO = 10
#: Angles for loops of any speed, of which the nominal plant is seen at all and the draws at every fourth.
SLOW_ANGLES = np.geomspace(1e-6, np.pi, 400)

#: The design has about so many draws beyond the fit's risk, and leaves out this share of those. The table's upper
#: limit leaves out half, less the allowance for chance.
DESIGN_TAIL = 50
MOST_DESIGN_DRAWS = 2500
SHARE_LEFT_OUT = 0.25
#: A design that fails is made again, with these shares of the target's excess over 1.
RETREATS = (0.995, 0.98, 0.95, 0.87, 0.7, 0.4)
#: A guaranteed design starts from the first nominal one that is proved stable, with these shares of that excess.
STARTS = (0.9, 0.45, 0.15, 0.03)
#: It is corrected by its proof up to so many times, or until it is this close under the target.
CORRECTIONS = 10
CLOSE = 0.004


class PID(NamedTuple):
    """ki (1 / s + Ti + Ti Td s / (1 + Tf s)), with time in steps. Td is `derivative_share` times Ti."""

    integral_gain: float
    integral_time: float
    derivative_share: float

    def gains(self, dt: float) -> dict[str, float]:
        """Those of kp + ki / s + kd s / (1 + filter_time s), for steps of this length."""
        kp = self.integral_gain * self.integral_time
        gains = {"kp": kp, "ki": self.integral_gain / dt}
        derivative_time = self.derivative_share * self.integral_time
        if derivative_time:
            gains |= {"kd": kp * derivative_time * dt, "filter_time": max(derivative_time / FILTER_RATIO, 0.5) * dt}
        return {name: float(value) for name, value in gains.items()}

    def fraction(self) -> Fraction:
        """In discrete time."""
        gains = self.gains(1.0)
        if not self.derivative_share:
            return bilinear(np.array([gains["kp"], gains["ki"]]), np.array([1.0, 0.0]), 1.0)
        kp, ki, kd, lag = gains.values()
        return bilinear(np.array([kp * lag + kd, kp + ki * lag, ki]), np.array([lag, 1.0, 0.0]), 1.0)

    def controller(self) -> Controller:
        """The same for a loop."""
        return Controller.of([[self.fraction()]])

    def response(self, delays: Complexes) -> Complexes:
        """Its numerator and denominator (down) at these values of z⁻¹."""
        return np.asarray(polynomial.polyval(delays, np.transpose(self.fraction())))

    def half_way_to(self, other: "PID") -> "PID":
        """The geometric mean."""
        return PID(*np.sign(self) * np.sqrt(np.abs(np.multiply(self, other))))


class Rivals(NamedTuple):
    """Plants beside the nominal one: −1 / G by plant and by z⁻¹, and how many of them may break the target."""

    delays: Complexes
    critical: Complexes
    left_out: int


def checked_goal(kind: Any, target: Any) -> tuple[str, float]:
    """The kind of controller, and the target for its sensitivity peak."""
    if not isinstance(kind, str) or kind.upper() not in DERIVATIVE_SHARES:
        raise InputError(f'The kind of controller must be "PI" or "PID", not {kind!r}.')
    if not isinstance(target, numbers.Real) or not 1 < float(target) < np.inf:
        raise InputError(f"sensitivity_peak must be a number above 1, and is usually from 1.2 to 2, not {target!r}.")
    return kind.upper(), float(target)


def tuned(plant: UncertainPlant, kind: Any, target: Any) -> Loop:
    """The result of `SystemFit.tune`."""
    kind, target = checked_goal(kind, target)
    if plant.nominal[1].shape[1:] != (1, 1):
        raise InputError("tune is for one input and one output. Fit and tune each loop, and judge all with feedback.")
    search = ShapeSearch(*plant.nominal, kind)
    start = search.best(target)
    if start is None:
        raise ConvergenceError(f"No {kind} controller gives even the fitted plant a sensitivity peak of {target:g}.")
    if plant.is_drawn:
        design = _probable(plant, search, start, target)
    else:
        design = _guaranteed(plant.set, search, target) if plant.set else None
        if plant.set and kind == "PID":  # where the set is wide, a proof may favour no derivative at all
            design = _strongest([design, _guaranteed(plant.set, ShapeSearch(*plant.nominal, "PI"), target)])
    if design is None:
        raise ConvergenceError(
            f"No {kind} controller was found that keeps the sensitivity peak within {target:g} for the plants that "
            "the record allows. See whether dc_gain() has a certain sign. Allow a higher peak, try lower orders, or "
            "take a record that is longer or moves the input more."
        )
    return Loop(plant, design.controller(), dict.fromkeys(GAINS[kind], 0.0) | design.gains(plant.dt))


def _lowered(target: float, share: float) -> float:
    return 1 + share * (target - 1)


def _probable(plant: UncertainPlant, search: "ShapeSearch", start: PID, target: float) -> PID | None:
    """Designed on one batch of draws and certified on another. The attempts share the confidence."""
    risk = plant.solution.risk
    draws = plant.redrawn().draws(int(min(DESIGN_TAIL / risk, MOST_DESIGN_DRAWS)))
    # With an integrator, a loop is stable only if the integral gain has the sign of B(1).
    is_positive = draws.on_grid(np.zeros(1))[1].real > 0
    if risk < is_positive.mean() < 1 - risk:
        return None
    angles = np.union1d(SLOW_ANGLES[::4], ClosedLoops(draws[:1], start.controller()).resolved(CELL_CHANGE / 2)[0])
    rivals = Rivals(np.exp(-1j * angles), _critical(*draws.on_grid(angles)), int(SHARE_LEFT_OUT * risk * len(draws)))
    judge = plant.bands.one_of(len(RETREATS))
    for share in RETREATS:
        design = search.best(_lowered(target, share), rivals)
        if design and judge.each(Margins(plant, design.controller()))[1][0] <= target:
            return design
    return None


def _guaranteed(plants: PlantSet, search: "ShapeSearch", target: float) -> PID | None:
    """Each proof's polygons are the plants for the next design. The best design that is proved stands."""
    for share in STARTS:
        design = search.best(_lowered(target, share))
        cover = design and sensitivity_cover(plants, design.controller())
        if design and cover:
            break
    else:
        return None
    proved = []
    aim = wanted = target * (1 - CLOSE / 2)
    for correction in range(CORRECTIONS):
        peak = guaranteed_margins(cover)[1][0]
        if peak <= target:
            proved.append(design)
        if correction > 1 and target * (1 - CLOSE) <= peak <= target:
            break
        if correction > 1:  # by now the polygons have settled, and what is left is their change with the controller
            aim = _lowered(aim, np.clip((wanted - 1) / max(peak - 1, CLOSE), 0.8, 1.1))
        delays = np.exp(-1j * cover.cells.mean(axis=0))
        N, D = design.response(delays)
        S = cover.polygons.vertices[:, 0, 0].T
        proposal = search.best(aim, Rivals(delays, N / D * S / (S - 1), 0), near=design if correction > 1 else None)
        if proposal is None:
            break
        for _ in range(CORRECTIONS):
            if found := sensitivity_cover(plants, proposal.controller()):
                design, cover = proposal, found
                break
            proposal = design.half_way_to(proposal)
    return _strongest(proved)


def _strongest(designs: Iterable[PID | None]) -> PID | None:
    return max(filter(None, designs), key=lambda design: abs(design.integral_gain), default=None)


@np.errstate(divide="ignore", invalid="ignore")
def _critical(A: Complexes, B: Complexes) -> Complexes:
    """−1 / G, which is the controller that would put the loop at −1."""
    return -A[..., 0, 0] / B[..., 0, 0]


class BrokenGains(NamedTuple):
    """Intervals of the gain in which some plant's sensitivity is above the target at some angle."""

    plants: Ints
    low: Floats
    high: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, critical: Complexes, shape: Complexes, target: float) -> "BrokenGains":
        """With c = critical / shape, the gain k gives |S| = |c| / |c − k|. The `shape` is a fraction (down)."""
        c = critical * (shape[1] / shape[0])
        slope = (target**2 - 1) ** -0.5
        plants, angles = np.nonzero(np.abs(c.imag) < slope * c.real)
        c = c[plants, angles]
        half = np.sqrt((np.abs(c) ** 2 / target**2 - c.imag**2).clip(0))
        return cls(plants, c.real - half, c.real + half)

    def gaps(self) -> Floats:
        """The top of each range of gains that is in no interval, in rising order. Last is a gain above them all."""
        order = np.argsort(self.low)
        covered = np.maximum.accumulate(np.r_[0.0, self.high[order]])
        tops = np.r_[self.low[order], 2 * covered[-1] or 1.0]
        return tops[tops > covered]

    def escape(self, gain: float, left_out: int) -> float:
        """The gain itself if few enough plants break the target there; or else a lower one, with none such between."""
        holds = (self.low < gain) & (gain < self.high)
        exits = np.full(max(self.plants.max(initial=0), left_out) + 1, gain)
        np.minimum.at(exits, self.plants[holds], self.low[holds])
        return float(np.partition(exits, left_out)[left_out])


class ShapeSearch:
    """For one nominal plant A⁻¹ B, whose loop must be stable and within the target too."""

    def __init__(self, A: Floats, B: Floats, kind: str) -> None:
        angles = np.union1d(SLOW_ANGLES, np.union1d(polynomials.even_angles(B), np.linspace(0, np.pi, 16 * len(B))))
        angles = polynomials.resolving(A, angles, CELL_CHANGE)
        self._delays = np.exp(-1j * angles)
        self._A = values(A, angles)
        self._B = values(B, angles)
        self._critical = _critical(self._A, self._B)[None]
        self._shares = DERIVATIVE_SHARES[kind]

    def best(self, target: float, rivals: Rivals | None = None, *, near: PID | None = None) -> PID | None:
        """From a grid of all shapes, unless one `near` the best is known. None if no shape meets the target."""
        best = near or self._best_of_grid(target, rivals)
        if best is None:
            return None
        sign = np.sign(best.integral_gain)
        logs = np.log([size for size in best[1:] if size])

        def shape_at(logs: Floats) -> PID:
            return PID(sign, *np.r_[np.exp(logs), 0.0][:2])

        def loss(logs: Floats) -> float:
            shape = shape_at(logs)
            return -self._robust_gain(shape, self._nominal_gain(shape, target), 0.0, target, rivals)

        for size in SIMPLEX_SIZES:
            simplex = logs + size * np.eye(len(logs) + 1, len(logs), -1)
            options = {"initial_simplex": simplex, "xatol": SHAPE_PRECISION, "fatol": np.inf, "maxfev": MOST_SHAPES}
            found = scipy.optimize.minimize(loss, logs, method="Nelder-Mead", options=options)
            logs = found.x
        return shape_at(logs)._replace(integral_gain=-sign * found.fun) if found.fun else None

    def _best_of_grid(self, target: float, rivals: Rivals | None) -> PID | None:
        """The nominal plant's gain is a ceiling, so most shapes need not meet the rivals."""
        shapes = [PID(*shape) for shape in product((1.0, -1.0), INTEGRAL_TIMES, self._shares)]
        ceilings = [self._nominal_gain(shape, target) for shape in shapes]
        best, most = None, 0.0
        for index in np.argsort(ceilings)[::-1]:
            if ceilings[index] <= most:
                break
            gain = self._robust_gain(shapes[index], ceilings[index], most, target, rivals)
            if gain > most:
                best, most = shapes[index], gain
        return best

    def _nominal_gain(self, shape: PID, target: float, ceiling: float = np.inf) -> float:
        """The largest gain up to the `ceiling` that is stable and within the target; 0 if there is none."""
        N, D = response = shape.response(self._delays)
        broken = BrokenGains.of(self._critical, response, target)
        gains = broken.gaps()
        if ceiling < np.inf:
            gains = gains[gains < ceiling]
            gains = np.r_[gains, ceiling] if broken.escape(ceiling, 0) == ceiling else gains
        P = self._A[:, 0, 0] * D + gains[:, None] * (self._B[:, 0, 0] * N)
        is_stable = polynomials.are_stable(P)
        if ceiling == np.inf and is_stable[-1]:
            raise InputError(
                "The model answers within the same step, so nothing limits the gain. A real loop has a delay: "
                "fit it with nk=1 or more."
            )
        return float(gains[is_stable].max(initial=0.0))

    def _robust_gain(self, shape: PID, gain: float, floor: float, target: float, rivals: Rivals | None) -> float:
        """Down from the nominal plant's gain, until the rivals allow it too or it is under the `floor`."""
        if rivals is None:
            return gain
        broken = BrokenGains.of(rivals.critical, shape.response(rivals.delays), target)
        while gain > floor:
            lower = broken.escape(gain, rivals.left_out)
            if lower == gain:
                break
            gain = self._nominal_gain(shape, target, lower) if lower > floor else 0.0
        return gain
