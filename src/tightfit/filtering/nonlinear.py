"""x⁺ = f(x, u) + G w and y = h(x, u) + v, with f and h as expressions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, FEW_ROUNDINGS, TINY, Bools, Floats
from tightfit.errors import InputError
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import Node
from tightfit.expressions.program import Program, ProvedRanges
from tightfit.filtering.angles import TURN, is_under_sine, is_whole_periods, turns_gained, unwrapped
from tightfit.filtering.dynamics import MOST_INPUTS, Drive, Dynamics, limited
from tightfit.filtering.maps import Affine, half_widths, magnitudes, middle
from tightfit.filtering.noises import StepNoise
from tightfit.filtering.steps import SUM_ROUNDING, Move
from tightfit.solvers.outcomes import EmptySet

#: The boxes on which slopes are enclosed, as shares of the whole: its centre, and then four nested ones. Along any
#: line from the centre, each quarter lies in one of them, so the mean of their slopes bounds the line's mean slope.
#: That leaves 5/8 of the remainder that the whole box's slopes would.
_NESTED = np.linspace(0.0, 1.0, 5)[:, None]
#: Every state that a function uses counts for at least this share of its range.
_LEAST_SHARE = 0.1


class CompiledFunctions:
    """Some expressions of the states and the inputs. `others` are the same up to whole turns, with jumps elsewhere."""

    def __init__(
        self, roots: Sequence[Node], others: Sequence[Node] | None, states: Sequence[str], inputs: Sequence[str]
    ) -> None:
        versions = [[Expression("", root) for root in each] for each in (roots, others) if each is not None]
        self.uses = np.array([[name in each.names for name in states] for each in versions[0]])
        self.with_slopes = [Program(version, [*states, *inputs], states) for version in versions]
        self.without_slopes = [Program(version, [*states, *inputs], []) for version in versions]


@dataclass(frozen=True)
class ExpressionMap:
    """Functions with the inputs of one step filled in. Unless `must_exist`, one that is undefined says nothing."""

    functions: CompiledFunctions
    u: Floats
    must_exist: bool

    def values(self, points: Floats) -> Floats:
        return self.functions.without_slopes[0].values([*points, *self.u]).T

    def _enclosed(self, program: Program, lower: Floats, upper: Floats) -> ProvedRanges:
        corners = np.empty((2, len(lower), len(program.names)))
        corners[0, :, : lower.shape[1]] = lower
        corners[1, :, : lower.shape[1]] = upper
        corners[:, :, lower.shape[1] :] = self.u
        return program.enclose(corners[0], corners[1])

    def ranges(self, boxes: Floats) -> tuple[Floats, Floats]:
        first, *others = self.functions.without_slopes
        found = self._enclosed(first, boxes[:, 0], boxes[:, 1])
        lower = np.where(found.undefined, np.inf, found.lower)
        upper = np.where(found.undefined, -np.inf, found.upper)
        if others and not found.continuous.all():
            other = self._enclosed(others[0], boxes[:, 0], boxes[:, 1])
            better = other.continuous & ~found.continuous
            return np.where(better, other.lower, lower), np.where(better, other.upper, upper)
        return lower, upper

    def sensitivities(self, box: Floats) -> Floats:
        found = self._enclosed(self.functions.with_slopes[0], box[:1], box[1:])
        steepest = np.maximum(-found.slope_lower[0], found.slope_upper[0]).clip(0, checks.MAX_MAGNITUDE)
        changes = np.minimum(steepest * half_widths(box), checks.MAX_MAGNITUDE)
        shares = changes / (changes.max(axis=1, keepdims=True) + TINY)
        # An endless slope must not hide the other states, and a jump has no slope at all.
        return np.where(self.functions.uses & (box[1] > box[0]), shares.clip(_LEAST_SHARE), 0.0)

    def linearised(self, box: Floats) -> Affine:
        first, *others = self.functions.with_slopes
        affine, continuous = self._mean_value_form(first, box)
        if not others or continuous.all():
            return affine
        other, other_continuous = self._mean_value_form(others[0], box)
        better = other_continuous & ~continuous
        matrix = np.where(better[:, None], other.matrix, affine.matrix)
        parts = ("offset", "slack", "remainder", "values")
        return Affine(matrix, *(np.where(better, getattr(other, part), getattr(affine, part)) for part in parts))

    def _mean_value_form(self, program: Program, box: Floats) -> tuple[Affine, Bools]:
        """The function on a box (Moore, "Interval analysis", 1966), and whether each value is continuous there."""
        center = middle(box)
        half = half_widths(box) + 2 * EPS * magnitudes(box)
        reach = _NESTED * (half + 2 * EPS * magnitudes(box))
        found = self._enclosed(program, np.maximum(center - reach, box[0]), np.minimum(center + reach, box[1]))
        if self.must_exist and found.undefined[-1].any():
            raise EmptySet
        values = np.array([found.lower[-1], found.upper[-1]])
        at_center = np.array([found.lower[0], found.upper[0]])
        with np.errstate(invalid="ignore", over="ignore"):
            slopes = np.array([found.slope_lower[1:], found.slope_upper[1:]])
            slope_rounding = 4 * EPS * np.abs(slopes).max(axis=(0, 1))
            slopes = slopes.mean(axis=1)
            remainder = (half_widths(slopes) + slope_rounding) @ half
            # Where the slopes say less than the range does, the function is taken as a constant within its range.
            sloped = found.continuous[-1] & (remainder <= half_widths(values)) & (remainder < np.inf)
            matrix = np.where(sloped[:, None], middle(slopes), 0.0)
            level = np.where(sloped, at_center, values)
            bounded = magnitudes(level) < checks.MAX_MAGNITUDE
            offset = np.where(bounded, middle(level) - matrix @ center, 0.0)
            remainder = np.where(bounded, np.where(sloped, remainder, 0.0) + half_widths(level), np.inf)
        slack = SUM_ROUNDING * (np.abs(matrix) @ magnitudes(box) + np.abs(offset) + remainder) + TINY
        return Affine(matrix, offset, slack, remainder, values), found.continuous[-1]


class NonlinearDynamics(Dynamics):
    """Expressions for each state at the next step, and for what each sensor reads."""

    is_linear = False
    has_remainders = True

    def __init__(self, transition: Any, measurement: Any, states: Sequence[str], inputs: Sequence[str], G: Any) -> None:
        super().__init__(len(states), G)
        self._texts = {"transition": texts(transition, "transition"), "measurement": texts(measurement, "measurement")}
        self.outputs = limited(len(self._texts["measurement"]), "outputs")
        self.inputs = limited(len(inputs), "inputs", MOST_INPUTS) if inputs else 0
        if shared := [name for name in inputs if name in states]:
            raise InputError(f"{checks.listed(shared)} cannot be both a state and an input.")
        moves = [parsed_function(text, "transition", states, inputs) for text in self._texts["transition"]]
        reads = [parsed_function(text, "measurement", states, inputs) for text in self._texts["measurement"]]
        self.measures_inputs = any(name in inputs for expression in reads for name in expression.names)

        move_roots = [expression.root for expression in moves]
        read_roots = [expression.root for expression in reads]
        angles = _angle_states(move_roots, read_roots, states)
        self.angles = np.array([states.index(name) for name in angles], int)
        self.compasses = {states.index(root.leaf): k for k, root in enumerate(read_roots) if root.leaf in angles}
        self.wrapped = [j for j in self.angles.tolist() if _in_radians(move_roots[j]) is not move_roots[j]]
        for j in self.wrapped:
            move_roots[j] = _in_radians(move_roots[j])
        self._transition = CompiledFunctions(move_roots, None, states, inputs)

        plain, periods = zip(*(unwrapped(root, angles) for root in read_roots), strict=True)
        others = None
        if any(periods):
            self.periods = np.array(periods)
            others = [unwrapped(root, angles, other_cut=True)[0] for root in read_roots]
        self._measurement = CompiledFunctions(plain, others, states, inputs)

    def move(self, step: int, drive: Drive, noise: StepNoise) -> Move:
        function = ExpressionMap(self._transition, drive.u, must_exist=True)
        return Move(function, self.matrices.at("G", step, drive.matrices), noise)

    def measurement(self, step: int, u: Floats, replacements: Mapping[str, Floats]) -> ExpressionMap:
        return ExpressionMap(self._measurement, u, must_exist=False)

    def arguments(self) -> dict[str, Any]:
        return self._texts | super().arguments()


def texts(given: Any, name: str) -> list[str]:
    """A list of texts, for which a single one may stand."""
    if isinstance(given, str):
        return [given]
    if not isinstance(given, list | tuple | np.ndarray) or not all(isinstance(text, str) for text in given):
        raise InputError(f"{name} must be a list of texts, not {given!r:.80}.")
    return [str(text) for text in given]


def parsed_function(text: str, what: str, states: Sequence[str], inputs: Sequence[str]) -> Expression:
    """An expression of the states and the inputs."""
    expression = Expression.parse(text, f"The {what}")
    unknown = [name for name in expression.names if name not in states and name not in inputs]
    if unknown or expression.has_text:
        raise InputError(
            f"The {what} {text[:80]!r} uses {checks.listed(unknown) or 'quoted text'}. It may use numbers, the states "
            f"({checks.listed(states)}) and the inputs ({checks.listed(inputs) or 'none are named in inputs='})."
        )
    return expression


def _in_radians(root: Node) -> Node:
    """An expression without a wrap to one turn of 2π, if it has one."""
    plain, period = unwrapped(root)
    return plain if abs(period - TURN) <= FEW_ROUNDINGS * TURN else root


def _angle_states(moves: Sequence[Node], reads: Sequence[Node], states: Sequence[str]) -> list[str]:
    """The states to which a whole turn can be added without changing any other state, or any reading but by turns."""
    angles = []
    for j, name in enumerate(states):
        gains = [turns_gained(_in_radians(root) if k == j else root, name) for k, root in enumerate(moves)]
        if gains != [int(k == j) for k in range(len(states))]:
            continue
        readings = [unwrapped(root, [name]) for root in reads]
        read_gains = [turns_gained(plain, name) for plain, _ in readings]
        if not all(is_whole_periods(gain, period) for gain, (_, period) in zip(read_gains, readings, strict=True)):
            continue
        is_in_bearing = any(gain and unwrapped(root)[1] for gain, root in zip(read_gains, reads, strict=True))
        is_wrapped = _in_radians(moves[j]) is not moves[j]
        if is_in_bearing or is_wrapped or is_under_sine([*moves, *reads], name):
            angles.append(name)
    return angles
