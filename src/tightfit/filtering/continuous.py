"""dx/dt = A x + B u + E w, sampled at steps that need not be even. The inputs are held from each step to the next."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, TINY, Floats
from tightfit.errors import InputError
from tightfit.filtering.dynamics import Drive, Dynamics, LinearDynamics, times_inputs
from tightfit.filtering.maps import LinearMap, magnitudes
from tightfit.filtering.noises import StepNoise
from tightfit.filtering.steps import Move

#: The series is summed for a matrix of norm at most 1/2. All that follows this many terms is then below 1e-22.
_TERMS = 18
_TAIL = 1e-22
#: A disturbance that varies within a step is followed through 2⁴ parts of it, or of the quickest time constant if
#: that is shorter, and through 2¹⁶ parts at most.
_FEWEST_HALVINGS = 4
_MOST_HALVINGS = 16


@dataclass(frozen=True)
class _IntervalMatrix:
    """A matrix that is within `radius` of `center`, entry by entry (Rump, "Fast and parallel interval arithmetic")."""

    center: Floats
    radius: Floats

    def __matmul__(self, other: "_IntervalMatrix") -> "_IntervalMatrix":
        rounding = (len(other.center) + 4) * EPS
        sizes = np.abs(self.center)
        other_sizes = np.abs(other.center)
        radius = sizes @ (other.radius + rounding * other_sizes) + self.radius @ (other_sizes + other.radius)
        return _IntervalMatrix(self.center @ other.center, radius * (1 + rounding) + TINY)


def _exponential(matrix: Floats) -> _IntervalMatrix:
    """exp(matrix), by scaling and squaring. The matrix may itself be off by the rounding of a product or two."""
    norm = np.abs(matrix).sum(axis=1).max()
    squarings = max(0, math.ceil(math.log2(norm + TINY)) + 1)
    small = matrix * 2.0**-squarings
    identity = np.eye(len(matrix))
    series = _IntervalMatrix(identity, np.zeros_like(matrix))
    for term in range(_TERMS, 0, -1):  # Horner's rule
        product = _IntervalMatrix(small / term, 4 * EPS * np.abs(small) / term) @ series
        center = identity + product.center
        series = _IntervalMatrix(center, product.radius * (1 + 2 * EPS) + EPS * np.abs(center))
    series = _IntervalMatrix(series.center, series.radius + _TAIL)
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(squarings):
            series = series @ series
    return series


def _responses(A: Floats, E: Floats, part: float, halvings: int) -> _IntervalMatrix:
    """exp(A s) E at the start of each of 2**halvings parts of this length, side by side."""
    advance = _exponential(A * part)
    responses = _IntervalMatrix(E, np.zeros_like(E))
    for _ in range(halvings):
        later = advance @ responses
        responses = _IntervalMatrix(np.c_[responses.center, later.center], np.c_[responses.radius, later.radius])
        advance = advance @ advance
    return responses


def _variation(A: Floats, E: Floats, held: Floats, interval: float) -> Floats:
    """A bound on ∫ |exp(A s) E − held p(s)| ds over the step, entry by entry, for weights p that integrate to 1.

    A disturbance that varies acts as its weighted mean would if it were held, give or take this times its half-width.
    The weights are even, or if that is tighter they follow the response, which in a quick system soon dies away.
    """
    n = len(A)
    needed = math.log2(np.abs(A).sum(axis=1).max() * interval + TINY) + _FEWEST_HALVINGS
    halvings = min(max(math.ceil(needed), _FEWEST_HALVINGS), _MOST_HALVINGS)
    parts = 2**halvings
    part = interval / parts
    responses = _responses(A, E, part, halvings)

    # Within a part a response moves by ∫ exp(A s) ds times its slope. That of Metzler's matrix bounds |exp(A s)|.
    metzler = np.where(np.eye(n, dtype=bool), A, np.abs(A))
    integral = _exponential(np.block([[metzler, np.eye(n)], [np.zeros((n, 2 * n))]]) * part)
    slopes = _IntervalMatrix(A, np.zeros_like(A)) @ responses
    drift = (integral.center + integral.radius)[:n, n:] @ (np.abs(slopes.center) + slopes.radius)
    starts = part * responses.center.reshape(n, parts, -1)
    slack = part * (drift + responses.radius).reshape(n, parts, -1).sum(axis=1)

    # Each state counts in proportion to its own whole response, so that its unit does not matter.
    totals = np.abs(starts).sum(axis=1) + TINY
    following = (np.abs(starts) / totals[:, None]).sum(axis=0)
    following /= following.sum(axis=0) * (1 + parts * EPS) + TINY
    even, shaped = (np.abs(starts - held[:, None] * weights).sum(axis=1) for weights in (1 / parts, following))
    misfit = np.where((shaped / totals).sum(axis=0) < (even / totals).sum(axis=0), shaped, even)
    return (misfit + slack + 4 * EPS * (totals + np.abs(held))) * (1 + (parts + n + 4) * EPS)


class TimedDynamics(Dynamics):
    """Dynamics whose move depends on the time from a step to the next."""

    is_timed = True

    def _keep_intervals(self, dt: Any) -> None:
        self._intervals = None if dt is None else checked_intervals(dt, "dt")

    def knows_interval(self, step: int, drive: Drive) -> bool:
        is_stated = self._intervals is not None and (not self._intervals.ndim or step < len(self._intervals))
        return is_stated or drive.interval is not None

    def _interval(self, step: int, drive: Drive) -> float:
        if drive.interval is not None:
            return drive.interval
        if self._intervals is None or not self.knows_interval(step, drive):
            raise InputError(
                f"The time from step {step} to the next is not known. Move on with predict(dt=), give times= for a "
                "record, or give the model a dt."
            )
        return float(self._intervals[step] if self._intervals.ndim else self._intervals)


class ContinuousDynamics(TimedDynamics, LinearDynamics):
    """A continuous-time model. If there is a `disturbance` matrix E, w acts through it, and otherwise through G."""

    def __init__(
        self, A: Any, C: Any, B: Any = None, D: Any = None, G: Any = None, disturbance: Any = None, dt: Any = None
    ) -> None:
        if G is not None and disturbance is not None:
            raise InputError("Give G, for disturbances at each step, or disturbance, for ones that act all along.")
        super().__init__(A, C, B, D, G if disturbance is None else disturbance)
        if any(matrix.ndim > 2 for matrix in self.matrices.given.values()):
            raise InputError("A continuous-time model has the same matrices at every step.")
        self.acts_all_along = self.has_remainders = disturbance is not None
        self._keep_intervals(dt)
        self._last: tuple[float, _IntervalMatrix, Floats | None] | None = None

    def _sampled(self, interval: float) -> tuple[_IntervalMatrix, Floats | None]:
        """The rows [A, B, G] of the sampled model (Van Loan, 1978), and the variation of each disturbance."""
        if self._last is not None and self._last[0] == interval:
            return self._last[1:]
        given = self.matrices.given
        n = self.states
        top = np.hstack([given["A"], given.get("B", np.zeros((n, self.inputs))), given["G"]])
        whole = _exponential(np.vstack([top * interval, np.zeros((top.shape[1] - n, top.shape[1]))]))
        sampled = _IntervalMatrix(whole.center[:n], whole.radius[:n])
        variation = None
        if self.acts_all_along:
            variation = _variation(given["A"], given["G"], sampled.center[:, n + self.inputs :], interval or TINY)
        if not (np.abs(sampled.center) + sampled.radius).max() < checks.MAX_MAGNITUDE:
            raise InputError(f"The model grows past {checks.MAX_MAGNITUDE:g} in a step of {interval:g}.")
        self._last = interval, sampled, variation
        return sampled, variation

    def move(self, step: int, drive: Drive, noise: StepNoise) -> Move:
        if drive.matrices:
            raise InputError("A continuous-time model has the same matrices at every step. Give dt= in their place.")
        sampled, variation = self._sampled(self._interval(step, drive))
        ends = [self.states, self.states + self.inputs]
        A, B, held = np.split(sampled.center, ends, axis=1)
        A_slack, B_slack, held_slack = np.split(sampled.radius, ends, axis=1)
        offset, slack = times_inputs(B, drive.u)
        slack = slack + 2 * B_slack @ np.abs(drive.u)
        if variation is None:
            return Move(LinearMap(A, offset, slack, 2 * A_slack), self.matrices.given["G"], noise)
        if not noise.bounded.all():
            return Move(LinearMap(A, offset, slack), held, noise)
        slack = slack + 2 * held_slack @ (magnitudes(noise.limits) + noise.held_reach)
        return Move(LinearMap(A, offset, slack, 2 * A_slack), held, noise, variation @ noise.half)

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        if self.acts_all_along:
            arguments["disturbance"] = arguments.pop("G")
        return arguments | {"continuous": True, "dt": self._intervals}


def checked_intervals(values: Any, name: str) -> Floats:
    """The time from a step to the next: one number, or one for each step."""
    intervals = checks.finite(checks.numeric(values, name), name)
    if intervals.ndim > 1 or not intervals.size or (intervals < 0).any():
        raise InputError(f"{name} must be the time from each step to the next, and time cannot run backwards.")
    return intervals


def system_arguments(system: Any, dt: Any) -> dict[str, Any]:
    """The arguments of a model that state a linear system of python-control or SciPy, or a fitted one."""
    if hasattr(system, "filter_arguments"):
        if dt is not None:
            raise InputError("A fit is in discrete time, with a step of its own, so dt cannot be given.")
        return dict(system.filter_arguments())
    if hasattr(system, "isctime") and system.dt is None:  # only to SciPy does None mean continuous
        raise InputError(
            "The system has dt=None, which in python-control may be continuous or discrete time. Make it with dt=0 "
            "if it is continuous, or else with its step."
        )
    if not hasattr(system, "A"):
        if not hasattr(system, "to_ss"):
            raise InputError(
                f"system must be a linear system of python-control or SciPy, or a fit, not {system!r:.80}."
            )
        system = system.to_ss()
    arguments = {"A": system.A, "C": system.C}
    if np.size(system.B):
        arguments |= {"B": system.B, "D": system.D}
    for name, labels in {"names": "state_labels", "outputs": "output_labels", "inputs": "input_labels"}.items():
        arguments[name] = getattr(system, labels, None)
    if not system.dt:
        return arguments | {"continuous": True, "dt": dt}
    if dt is not None and system.dt is not True and not np.allclose(checked_intervals(dt, "dt"), system.dt, atol=0):
        raise InputError(f"The system is in discrete time, with steps of {system.dt:g}, so dt cannot be another.")
    return arguments
