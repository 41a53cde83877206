"""Differential equations as graphs, and their solutions: at points with sensitivities, and enclosed on boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property

import numpy as np

from tightfit._kernels import integration, interval_rules, validated
from tightfit._kernels.integration import Choices, HeldInputs, RegisterProgram, Stepping
from tightfit._kernels.intervals import Tape
from tightfit._kernels.validated import IntervalFunction, Knots, TaylorMethod
from tightfit._utils import checks
from tightfit._utils.arrays import EPS, TINY, Floats, Ints
from tightfit.errors import InputError
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.derivatives import along, depending_on, gradient
from tightfit.expressions.graph import Node, Schedule, named, number, rebuilt
from tightfit.expressions.operations import OPERATIONS
from tightfit.expressions.program import Code, evaluated

#: Each step factorises a dense matrix of this size, and the Taylor polynomial is differentiated for each state.
MAX_STATES = 30
#: Between so many stops the steps are short, and the implicit method, which then lowers its order, is the quicker.
DENSE_STOPS = 300
#: The explicit method is stable for steps of up to about 6 time constants. The implicit one is the quicker if there are
#: more than this many for each row and for each of `MOST_EXPLICIT_STEPS`; or with `DENSE_STOPS` rows, more than one.
STIFF_TIME_CONSTANTS = 15
#: The length of a step. A backtick cannot be part of a user's name.
_STEP = "`step`"
_JUMPS = tuple(name for name, operation in OPERATIONS.items() if operation.partials is None)


def parsed_derivatives(given: object) -> dict[str, str]:
    """The text of each state's derivative, from what a user gave."""
    if not isinstance(given, Mapping) or not given or not all(isinstance(name, str) for name in given):
        raise InputError('derivatives must give each state\'s derivative by time, as in {"level": "-k * level"}.')
    if len(given) > MAX_STATES:
        raise InputError(f"derivatives is limited to {MAX_STATES} states, and has {len(given):,}.")
    for name in given:
        if "`" in name or name in ("", "pi"):
            raise InputError(f"A state cannot be named {name!r}.")
    return {name: expression_text(text, f"The derivative of {name}") for name, text in given.items()}


def expression_text(given: object, what: str) -> str:
    """An expression, for which a number may stand."""
    return given if isinstance(given, str) else repr(float(checks.vector(given, what, 1, "state")[0]))


@dataclass(frozen=True)
class Experiment:
    """One solution from the initial state. Its times count from then.

    Attributes:
        times: those at which the state is wanted, in order.
        rows: the row of the result for each.
        record: the times of the inputs' rows, in order.
        inputs: their rows. Each is held until the next, and the first one holds before its time too.
        blur: how far any time may be from the true one.
    """

    times: Floats
    rows: Ints
    record: Floats
    inputs: Approximate
    blur: float

    @cached_property
    def changes(self) -> list[Ints]:
        """For each input, its first row and those in which it changes."""
        return [np.flatnonzero(np.r_[True, column[1:] != column[:-1]]) for column in self.inputs.values.T]

    @cached_property
    def held(self) -> HeldInputs:
        """The inputs for `integration.solve`."""
        times = [np.r_[-np.inf, self.record[rows[1:]]] for rows in self.changes]
        levels = [column[rows] for column, rows in zip(self.inputs.values.T, self.changes, strict=True)]
        first = np.cumsum([0, *map(len, times)], dtype=np.int64)
        return HeldInputs(np.concatenate([[], *times]), np.concatenate([[], *levels]), first)

    def knots(self, lags: Floats) -> tuple[Floats, Ints, Floats]:
        """The times, rows and inputs of `Knots`, with these delays."""
        moments = [self.record[rows[1:]] + lag for rows, lag in zip(self.changes, lags, strict=True)]
        changes = np.unique(np.concatenate([[], *moments]))
        changes = changes[(changes > 0) & (changes < self.times[-1])]
        times = np.concatenate([[0.0], changes, self.times])
        rows = np.concatenate([[validated.START], np.full(len(changes), validated.CHANGE), self.rows])
        order = np.argsort(times, kind="stable")
        inputs = np.empty((len(times), 2, len(lags)))
        lower, upper = self.inputs.interval()
        for c, starts in enumerate(self.changes):
            current = np.searchsorted(moments[c], times[order], "right")
            inputs[:, 0, c] = np.minimum.reduceat(lower[:, c], starts)[current]
            inputs[:, 1, c] = np.maximum.reduceat(upper[:, c], starts)[current]
        return times[order], rows[order], inputs


class Flow:
    """d states / d time = rates, from the `initial` states.

    Args:
        rates: for each state, a function of the states, the parameters and the inputs.
        initial: for each state, a function of the parameters and of the inputs' first row.
        parameters: their names.
        lags: for each input, its delay as a function of the parameters.
        clock: the state that is the time itself, if there is one.
    """

    def __init__(
        self,
        rates: Mapping[str, Node],
        initial: Sequence[Node],
        parameters: Sequence[str],
        lags: Mapping[str, Node],
        clock: str | None = None,
    ) -> None:
        self.states = tuple(rates)
        self.parameters = tuple(parameters)
        self.inputs = tuple(lags)
        self._rates = dict(rates)
        self._initial = list(initial)
        self._lags = list(lags.values())
        # A step has a stage for each row that it reaches. A function of the time may still rise and fall between two.
        self._stride = 1 if clock else integration.EXTENDED_STAGES
        self._programs: dict[tuple[int, ...], tuple[RegisterProgram, Floats, Schedule]] = {}
        unknowns = [name for name in (*self.states, *parameters) if name != clock]
        for state, rate in rates.items():
            if any(node.operation in _JUMPS for node in depending_on(rate, unknowns)):
                raise InputError(
                    f"The derivative of {state} jumps at a place that depends on a state or a parameter. A condition "
                    "may use only the time and the inputs. Write a corner with min, max, abs or interp, or a steep "
                    "change with tanh."
                )

    @cached_property
    def lag_parameters(self) -> list[str]:
        """The parameters that some delay depends on."""
        return [name for name in self.parameters if any(depending_on(lag, [name]) for lag in self._lags)]

    def unknowns(self, varied: Sequence[str]) -> list[str]:
        """The names of the states, and then of their sensitivities to one of these parameters after another."""
        return [*self.states, *(_sensitivity(state, name) for name in varied for state in self.states)]

    def total_derivatives(self, roots: list[Node], varied: Sequence[str]) -> list[Node]:
        """Those of the roots by one of these parameters after another, in terms of the `unknowns`."""
        derivatives = []
        for name in varied:
            sensitivities = {state: named(_sensitivity(state, name)) for state in self.states}
            derivatives += along(roots, sensitivities | {name: number(1)})
        return derivatives

    def solved(self, params: Floats, by: tuple[int, ...], experiments: Sequence[Experiment], rows: int) -> Floats:
        """The `unknowns` for the parameters at the positions `by`. They are NaN where there is no solution.

        Each has a row for each row of `params`, and a column for each of the experiments' so many `rows`.
        """
        if not experiments:
            return np.full(((1 + len(by)) * len(self.states), len(params), rows), np.nan)
        if by not in self._programs:
            self._programs[by] = self._compiled(by)
        program, constants, at_start = self._programs[by]
        count = len(params)
        size = len(program.rates)
        first_rows = np.reshape([one.inputs.values[0] for one in experiments], (len(experiments), len(self.inputs)))
        given = dict(zip((*self.parameters, *self.inputs), [*params.T, *first_rows.T[:, :, None]], strict=True))
        starts = np.empty((len(at_start.outputs), len(experiments), count))
        for start, values in zip(starts, evaluated(at_start, given), strict=True):
            start[:] = values
        lags = np.ascontiguousarray(starts[size:, 0].reshape(1 + len(by), len(self.inputs), count).T)
        sizes = np.abs(params[:, list(by)])
        reciprocals = np.column_stack([np.zeros(count), 1 / np.where(sizes > TINY, sizes, np.inf)])
        fixed = np.hstack([np.zeros((count, len(self.inputs))), params, np.tile(constants, (count, 1))])

        solutions = []
        for k, experiment in enumerate(experiments):
            choices = Choices(np.hstack([starts[:size, k].T, fixed]), lags, reciprocals)
            solutions.append(_integrated(program, experiment, choices, self._stride))
        if np.array_equal(experiments[0].rows, np.arange(rows)):
            return solutions[0]
        result = np.full((size, count, rows), np.nan)
        for experiment, solution in zip(experiments, solutions, strict=True):
            result[:, :, experiment.rows] = solution
        return result

    def _compiled(self, by: tuple[int, ...]) -> tuple[RegisterProgram, Floats, Schedule]:
        """The right-hand side with its constants, and the steps for the initial values and then the delays."""
        varied = [self.parameters[j] for j in by]
        rates = list(self._rates.values())
        rates += self.total_derivatives(rates, varied)
        jacobian = [slope for rate in self._rates.values() for slope in gradient(rate, self.states)]
        program, constants = _register_program(
            rates, jacobian, [*self.unknowns(varied), *self.inputs, *self.parameters]
        )

        def with_slopes(roots: list[Node]) -> list[Node]:
            return roots + [slope for name in varied for slope in along(roots, {name: number(1)})]

        return program, constants, Schedule(with_slopes(self._initial) + with_slopes(self._lags))

    def knots(self, experiments: Sequence[Experiment]) -> Knots:
        """For `enclose`, if there are no `lag_parameters`."""
        lower, upper = self._lag_limits
        parts = [experiment.knots(lower / 2 + upper / 2) for experiment in experiments]
        times, rows, inputs = (np.concatenate(part) for part in zip(*parts, strict=True))
        limits = np.concatenate([experiment.inputs.interval() for experiment in experiments], axis=1)
        extremes = np.array([limits[0].min(axis=0), limits[1].max(axis=0)])
        blur = max(experiment.blur for experiment in experiments) + (upper - lower).max(initial=0.0)
        return Knots(times, rows.astype(np.int64), inputs, extremes, float(blur + 2 * EPS * times.max()))

    @cached_property
    def _lag_limits(self) -> Floats:
        return Code.of(Schedule(self._lags), []).ranges(np.empty((1, 2, 0)))[0, :, :2].T

    @property
    def columns(self) -> list[str]:
        """Names for the columns that `enclose` writes."""
        names = [f"`level of {state}`" for state in self.states]
        for name in self.parameters:
            names += [f"`centre of {name}`", *(_sensitivity(state, name) for state in self.states)]
        return names

    def in_columns(self, state: str) -> Node:
        """A state as a linear function of the parameters, in terms of those columns."""
        value = named(f"`level of {state}`")
        for name in self.parameters:
            value += named(_sensitivity(state, name)) * (named(name) - named(f"`centre of {name}`"))
        return value

    def linearised(self, experiment: Experiment, box: Floats) -> tuple[Floats, Floats, Floats]:
        """Limits on state − slopes @ (parameters − centre) at the one row, and those slopes and that centre."""
        states = len(self.states)
        columns = np.tile([-np.inf, np.inf], (1, len(self.columns), 1))
        nothing_read = Tape(np.empty((0, 3), np.int64), np.empty(0, np.int64), columns)
        self.enclose(self.knots([experiment]), np.ascontiguousarray(box), np.inf, nothing_read, np.empty((2, 0)), 0)
        by_parameter = np.nan_to_num(columns[0, states:, 0], neginf=0.0).reshape(-1, 1 + states)
        return columns[0, :states].T, by_parameter[:, 1:].T, by_parameter[:, 0]

    def enclose(self, knots: Knots, box: Floats, patience: float, tape: Tape, limits: Floats, spare: int) -> int:
        """As `validated.enclose_solutions`. The box may have further parameters after those of the equations."""
        own = np.ascontiguousarray(box[:, : len(self.parameters)])
        return validated.enclose_solutions(self._taylor_method, knots, own, patience, tape, box, limits, spare)

    @cached_property
    def _taylor_method(self) -> TaylorMethod:
        derivatives = [list(self._rates.values())]
        known: dict[object, Node] = {}
        for _ in range(max(validated.DEGREES)):
            derivatives.append(along(derivatives[-1], self._rates, known))
        maps = [self._polynomial(derivatives[:degree]) for degree in validated.DEGREES]
        functions = [self._function(self._with_gradients(roots)) for roots in (*maps, self._initial)]
        series = self._function(derivatives)
        return TaylorMethod(series, tuple(functions), max(len(function.code) for function in (series, *functions)))

    def _polynomial(self, derivatives: list[list[Node]]) -> list[Node]:
        """The Taylor polynomial of each state, by Horner's rule."""
        terms = [[named(state) for state in self.states], *derivatives]
        values = terms[-1]
        for k in range(len(derivatives), 0, -1):
            part = named(_STEP) * number(Fraction(1, k))
            values = [term + part * value for term, value in zip(terms[k - 1], values, strict=True)]
        return values

    def _with_gradients(self, roots: list[Node]) -> list[list[Node]]:
        gradients = [gradient(root, (*self.states, *self.parameters)) for root in roots]
        return [roots, *map(list, zip(*gradients, strict=True))]

    def _function(self, outputs: list[list[Node]]) -> IntervalFunction:
        schedule = Schedule([root for row in outputs for root in row])
        code = Code.of(schedule, [*self.states, *self.parameters, *self.inputs, _STEP])
        return IntervalFunction(code.rows, code.outputs.reshape(len(outputs), -1), code.constants)


@cache
def _dormand_prince() -> tuple[Floats, Floats, Floats]:
    """The arrays of `Stepping` for the explicit method."""
    from scipy.integrate import DOP853

    stages = integration.STAGES
    own = np.pad(np.vstack([DOP853.A[1:], DOP853.B]), ((0, 0), (0, integration.EXTENDED_STAGES - stages)))
    step = own[-1]
    at_start, at_end = np.eye(len(step))[[0, stages]]
    extension = np.vstack([step, at_start - step, 2 * step - at_start - at_end, DOP853.D])
    return np.vstack([own, DOP853.A_EXTRA]), np.array([DOP853.E5, DOP853.E3]), extension


def _integrated(program: RegisterProgram, experiment: Experiment, choices: Choices, stride: int) -> Floats:
    """The solution for each choice. What the explicit method gives up, the implicit one takes."""
    times = experiment.times
    rows = np.count_nonzero(np.diff(times))
    stiff = rows if rows >= DENSE_STOPS else STIFF_TIME_CONSTANTS * (len(times) + integration.MOST_EXPLICIT_STEPS)
    explicit = Stepping(*_dormand_prince(), stride, float(stiff))
    implicit = explicit._replace(tableau=explicit.tableau[:0], stride=1)

    def solved(method: Stepping, chosen: Ints | slice) -> Floats:
        some = Choices(*(np.ascontiguousarray(part[chosen]) for part in choices))
        solution = np.empty((len(program.rates), len(some.lags), len(times)))
        if len(some.lags):
            integration.solve(program, method, experiment.held, times, some, solution)
        return solution

    stops = len(np.unique(experiment.held.times)) if stride > 1 else rows
    if stops >= DENSE_STOPS:
        return solved(implicit, slice(None))
    result = solved(explicit, slice(None))
    unsolved = np.flatnonzero(np.isnan(result[0, :, -1]))
    if len(unsolved):
        result[:, unsolved] = solved(implicit, unsolved)
    return result


def _sensitivity(state: str, parameter: str) -> str:
    return f"`{state}` by `{parameter}`"


def _without_small_power(node: Node) -> Node:
    """A product in place of a power from 2 to 4, which would take a call of the C library for each lane."""
    if node.operation != "power" or node.operands[1].leaf not in (2, 3, 4):
        return node
    base, exponent = node.operands
    square = base * base
    return square if exponent.leaf == 2 else square * (base if exponent.leaf == 3 else square)


def _register_program(rates: list[Node], jacobian: list[Node], names: list[str]) -> tuple[RegisterProgram, Floats]:
    """The program, whose first registers are the names, and the constants that come after those."""
    schedule = Schedule(rebuilt(Node("all", (*rates, *jacobian)), _without_small_power).operands)
    constants = [step.leaf for step in schedule.steps if step.operation == "number"]
    next_constant = iter(range(len(names), len(names) + len(constants)))
    registers: list[int] = []
    code: list[tuple[int, int, int, int]] = []
    switches = []
    rate_rows = 0
    last_rate = max(schedule.outputs[: len(rates)])
    for k, (operation, operands, leaf) in enumerate(schedule.steps):
        if not operands:
            registers.append(names.index(str(leaf)) if operation == "name" else next(next_constant))
            continue
        registers.append(len(names) + len(constants) + len(code))
        code.append(
            (interval_rules.OPERATIONS.index(operation), registers[operands[0]], registers[operands[-1]], registers[k])
        )
        rate_rows += k <= last_rate
        if operation in _JUMPS:
            switches.append(registers[k])
    outputs = np.array(registers, np.int64)[schedule.outputs]
    slopes = outputs[len(rates) :].reshape(round(len(jacobian) ** 0.5), -1)
    rows = np.array(code, np.int64).reshape(-1, 4)
    program = RegisterProgram(rows, rate_rows, outputs[: len(rates)], slopes, np.array(switches, np.int64))
    return program, np.array(constants, float)
