"""Proved enclosures of the solutions of differential equations, for all the parameters in a box.

A step first finds a tube that no solution can leave. The new state is then a Taylor polynomial in the step, plus a
remainder that is bounded on the tube (Nedialkov, Jackson and Corliss, Validated solutions of initial value problems for
ordinary differential equations, 1999). Between steps the state is kept as

    centre + slopes @ (parameters − their centre) + generators @ w + loose · v,    with w and v within ±1.

A box in place of the generators would grow at every turn of an oscillation.
"""

import math
from typing import NamedTuple

import numpy as np

from tightfit._kernels.interval_rules import CONTINUOUS, ONE_ROUNDING, UNDERFLOW, outward, product, total
from tightfit._kernels.intervals import HIGH, LOW, STATE, Tape, forward
from tightfit._kernels.jit import exact, exact_helper
from tightfit._utils.arrays import EPS, Floats, Ints

#: The degrees of the polynomials: where the equations are smooth, across a kink, and across a jump.
DEGREES = (4, 1, 0)
#: For each, the remainder of a step may be this share of the width that the state has anyway.
REMAINDER_SHARES = (3e-4, 3e-3, 1e-2)
#: Or this share of the state's size.
PRECISION = 1e-10
#: A step of this share of the time between two knots is taken whatever its remainder.
SHORT_STEP = 1e-6
#: The solution is given up after so many tries between two knots.
MOST_TRIES = 3000
#: A tube is widened by this share of its reach before it is tested.
INFLATION = 0.2
GENERATORS_PER_STATE = 5

#: The rows of `state`. Those from SLOPES on are for each parameter, and then come the generators.
CENTRE, REACH, LOOSE, ERROR, SHIFT, DRIFT, SLOPES = range(7)


class IntervalFunction(NamedTuple):
    """Code for `forward`. Its arguments are the states, the parameters, the inputs and the length of the step."""

    code: Ints
    outputs: Ints
    constants: Floats


class TaylorMethod(NamedTuple):
    """What a step needs to know of the equations.

    Attributes:
        series: its outputs[k, i] is derivative k + 1 by time of state i.
        maps: the polynomial of each degree, and then the initial state. outputs[0, i] is state i, and outputs[1 + a, i]
            its derivative by argument a.
        longest: the most rows in any of that code.
    """

    series: IntervalFunction
    maps: tuple[IntervalFunction, ...]
    longest: int


class Knots(NamedTuple):
    """The times at which an experiment starts, an input changes or a row is read, for one experiment after another.

    Attributes:
        times: from the experiment's start.
        rows: the row that is read at each, or START or CHANGE.
        inputs: their lower and upper limits from each knot to the next.
        extremes: those at any time.
        blur: how far any time may be from the true one.
    """

    times: Floats
    rows: Ints
    inputs: Floats
    extremes: Floats
    blur: float


START, CHANGE = -2, -1


@exact_helper
def _evaluate(function: IntervalFunction, rows: int, arguments: Floats, nodes: Floats) -> int:
    forward(function.code, np.int64(0), rows, function.constants, arguments, nodes)
    return rows


@exact_helper
def _rows_for(function: IntervalFunction, output: int | np.int64) -> int:
    rows = 0
    for k in range(output + 1):
        for row in function.outputs[k]:
            rows = max(rows, row + 1)
    return rows


@exact_helper
def _middle_and_radius(low: float, high: float) -> tuple[float, float]:
    middle = low / 2 + high / 2
    return middle, max(high - middle, middle - low) * (1 + 2 * EPS)


@exact_helper
def _set_hull(state: Floats, arguments: Floats) -> None:
    for i in range(state.shape[1]):
        reach = state[REACH, i]
        arguments[LOW, i], arguments[HIGH, i] = total(state[CENTRE, i], state[CENTRE, i], -reach, reach)


@exact_helper
def _find_tube(
    series: IntervalFunction, before: float, after: float, state: Floats, arguments: Floats, nodes: Floats
) -> int:
    """Set the states' arguments to a box that no solution leaves from `before` to `after`.

    If the rates on a box cannot take a solution from the present state to the box's edge, none gets there.
    state[DRIFT] receives the radius of the present rates, and state[SHIFT] how far a solution can move.

    Returns:
        The operations that this took, negated if no tube was found.
    """
    states = state.shape[1]
    rows = _rows_for(series, np.int64(0))
    work = 0
    _set_hull(state, arguments)
    for attempt in range(states + 3):
        work += _evaluate(series, rows, arguments, nodes)
        holds = attempt > 0
        for i in range(states):
            rate = nodes[series.outputs[0, i]]
            if not attempt:
                state[DRIFT, i] = (rate[HIGH] - rate[LOW]) / 2
            least, most = product(before, after, rate[LOW], rate[HIGH])
            state[SHIFT, i] = max(-least, most)
            low, high = total(-state[REACH, i], state[REACH, i], least, most)
            low, high = total(state[CENTRE, i], state[CENTRE, i], low, high)
            if not (arguments[LOW, i] < low and high < arguments[HIGH, i]):
                holds = False
                margin = INFLATION * (most - least)
                arguments[LOW, i], arguments[HIGH, i] = outward(low - margin, high + margin, 16 * EPS)
        if holds:
            return work
    return -work


@exact_helper
def _remainder(series: IntervalFunction, step: float, state: Floats, nodes: Floats) -> tuple[int, float]:
    """From the series on the tube, put the remainder's middle in state[SHIFT] and its radius in state[ERROR].

    Returns:
        The first of the `DEGREES` for which the equations are smooth enough, and the remainder over what is tolerated.
    """
    states = state.shape[1]
    continuous = DEGREES[0]
    bounded = DEGREES[0]
    for k in range(DEGREES[0], -1, -1):
        for i in range(states):
            derivative = nodes[series.outputs[k, i]]
            if derivative[STATE] != CONTINUOUS:
                continuous = k
            if not derivative[HIGH] - derivative[LOW] < 1e300:
                bounded = k - 1
    choice = 0
    while DEGREES[choice] > max(min(continuous, bounded), 0):
        choice += 1

    weight = 1.0
    for k in range(DEGREES[choice] + 1):
        weight *= step / (k + 1)
    least, most = outward(weight, weight, 16 * EPS)
    excess = 0.0
    for i in range(states):
        derivative = nodes[series.outputs[DEGREES[choice], i]]
        tolerated = REMAINDER_SHARES[choice] * (state[REACH, i] + step * state[DRIFT, i])
        tolerated += PRECISION * (abs(state[CENTRE, i]) + state[SHIFT, i]) + 1e20 * UNDERFLOW
        low, high = product(least, most, derivative[LOW], derivative[HIGH])
        state[SHIFT, i], state[ERROR, i] = _middle_and_radius(low, high)
        excess = max(excess, state[ERROR, i] / tolerated)
    return choice, excess


@exact_helper
def _renew_generators(state: Floats, first: int) -> None:
    """Make state[ERROR] a generator for each state, in place of those that lose least by joining it (Girard, 2005)."""
    states = state.shape[1]
    for i in range(states):
        state[DRIFT, i] = state[ERROR, i] + UNDERFLOW
        for g in range(first, len(state)):
            state[DRIFT, i] += abs(state[g, i])
    for freed in range(first, first + states):
        least = np.inf
        chosen = freed
        for g in range(freed, len(state)):
            whole = 0.0
            largest = 0.0
            for i in range(states):
                share = abs(state[g, i]) / state[DRIFT, i]
                whole += share
                largest = max(largest, share)
            if whole - largest < least:
                least = whole - largest
                chosen = g
        for i in range(states):
            state[ERROR, i] += abs(state[chosen, i])
            state[chosen, i] = state[freed, i]
            state[freed, i] = 0.0
    for i in range(states):
        state[first + i, i] = state[ERROR, i]


@exact_helper
def _map_state(
    function: IntervalFunction, box: Floats, state: Floats, moved: Floats, arguments: Floats, nodes: Floats
) -> int:
    """Replace the state by function(state) + state[SHIFT] ± state[ERROR], and return the operations that this took.

    The mean value theorem is used twice: for the states with any parameters, and for the parameters at the states'
    centre (Hansen, 1968).
    """
    states = state.shape[1]
    size = box.shape[1]
    outputs = function.outputs
    rounding = 2 * (len(state) + 8) * EPS
    for row in range(len(state)):
        for i in range(states):
            moved[row, i] = 0.0

    _set_hull(state, arguments)
    work = _evaluate(function, len(function.code), arguments, nodes)
    for i in range(states):
        error = state[ERROR, i] if nodes[outputs[0, i], STATE] == CONTINUOUS else np.inf
        for k in range(states):
            slope, radius = _middle_and_radius(nodes[outputs[1 + k, i], LOW], nodes[outputs[1 + k, i], HIGH])
            error += (radius + rounding * abs(slope)) * state[REACH, k] + abs(slope) * state[LOOSE, k]
            for row in range(SLOPES, len(state)):
                moved[row, i] += slope * state[row, k]
        moved[ERROR, i] = error

    for i in range(states):
        arguments[LOW, i] = arguments[HIGH, i] = state[CENTRE, i]
    work += _evaluate(function, len(function.code), arguments, nodes)
    for j in range(size):
        centre, half = _middle_and_radius(box[LOW, j], box[HIGH, j])
        arguments[LOW, states + j] = arguments[HIGH, states + j] = centre
        for i in range(states if box[LOW, j] < box[HIGH, j] else 0):
            derivative = nodes[outputs[1 + states + j, i]]
            slope, radius = _middle_and_radius(derivative[LOW], derivative[HIGH])
            moved[SLOPES + j, i] += slope
            moved[ERROR, i] += (radius + rounding * abs(slope)) * half

    work += _evaluate(function, _rows_for(function, np.int64(0)), arguments, nodes)
    for i in range(states):
        value = nodes[outputs[0, i]]
        low, high = total(value[LOW], value[HIGH], state[SHIFT, i], state[SHIFT, i])
        moved[CENTRE, i], radius = _middle_and_radius(low, high)
        moved[ERROR, i] += radius
    _renew_generators(moved, SLOPES + size)

    for i in range(states):
        moved[SLOPES + size + i, i] = moved[SLOPES + size + i, i] * (1 + rounding) + UNDERFLOW
        for row in range(SLOPES, len(state)):
            j = row - SLOPES
            half = _middle_and_radius(box[LOW, j], box[HIGH, j])[1] if j < size else 1.0
            moved[REACH, i] += abs(moved[row, i]) * half
        moved[REACH, i] *= 1 + rounding
        for row in range(len(state)):
            state[row, i] = moved[row, i]
    for j in range(size):
        arguments[LOW, states + j] = box[LOW, j]
        arguments[HIGH, states + j] = box[HIGH, j]
    return work + states * states * len(state) // 4


@exact_helper
def _error(state: Floats, size: int, i: int) -> float:
    """How far state i may be from its linear function of the parameters."""
    error = state[LOOSE, i]
    for g in range(SLOPES + size, len(state)):
        error += abs(state[g, i])
    return error * (1 + len(state) * EPS)


@exact_helper
def _is_lost(state: Floats, size: int, largest: float) -> bool:
    for i in range(state.shape[1]):
        if not (math.isfinite(state[CENTRE, i] + state[REACH, i]) and _error(state, size, i) <= largest):
            return True
    return False


@exact_helper
def _set_inputs(limits: Floats, arguments: Floats) -> None:
    count = limits.shape[1]
    first = arguments.shape[1] - 1 - count
    for c in range(count):
        arguments[LOW, first + c] = limits[LOW, c]
        arguments[HIGH, first + c] = limits[HIGH, c]


@exact_helper
def _write(state: Floats, box: Floats, columns: Floats) -> None:
    states = state.shape[1]
    size = box.shape[1]
    for i in range(states):
        error = _error(state, size, i)
        columns[i, LOW], columns[i, HIGH] = total(state[CENTRE, i], state[CENTRE, i], -error, error)
    for j in range(size):
        first = states + j * (states + 1)
        columns[first, LOW] = columns[first, HIGH] = _middle_and_radius(box[LOW, j], box[HIGH, j])[0]
        for i in range(states):
            columns[first + 1 + i, LOW] = columns[first + 1 + i, HIGH] = state[SLOPES + j, i]


@exact
def enclose_solutions(
    method: TaylorMethod,
    knots: Knots,
    box: Floats,
    patience: float,
    tape: Tape,
    whole: Floats,
    limits: Floats,
    spare: int,
) -> int:
    """Write the state at each row into the first of the tape's columns, and return the operations that this took.

    Those columns are an interval for each state, and then for each parameter its centre and each state's slope. A row
    that is not reached keeps the columns that it has.

    Args:
        method, knots: the equations and the experiments.
        box: the lower and upper ends of the equations' parameters.
        patience: an experiment is given up once an error is this many times the largest state so far.
        tape: what is read at each row.
        whole: the box, with any further parameters of the tape.
        limits: those of the tape's values, or no columns. The work stops once more than `spare` rows break them.
        spare: see above.
    """
    series = method.series
    states = series.outputs.shape[1]
    size = box.shape[1]
    state = np.empty((SLOPES + size + GENERATORS_PER_STATE * states, states))
    moved = np.empty((len(state), states))
    arguments = np.empty((2, states + size + knots.extremes.shape[1] + 1))
    nodes = np.empty((max(method.longest, len(tape.code)), 3))
    for j in range(size):
        arguments[LOW, states + j] = box[LOW, j]
        arguments[HIGH, states + j] = box[HIGH, j]
    work = 0
    time = wanted = peak = 0.0
    is_lost = False
    for k in range(len(knots.times)):
        end = knots.times[k]
        is_start = knots.rows[k] == START
        if is_start:
            for row in range(len(state)):
                for i in range(states):
                    state[row, i] = 0.0
            _set_inputs(knots.inputs[k], arguments)
            work += _map_state(method.maps[len(DEGREES)], box, state, moved, arguments, nodes)
            time = peak = 0.0
            wanted = np.inf
            is_lost = _is_lost(state, size, np.inf)
        elif not is_lost:
            _set_inputs(knots.inputs[k - 1], arguments)
        span = end - time

        tries = 0
        while time < end and not is_lost:
            tries += 1
            later = min(time + (end - time) / max(np.ceil((end - time) / wanted), 1.0), end)
            later = end if wanted >= end - time else later
            step = later - time
            is_lost = tries > MOST_TRIES or not step > 0
            shortest, longest = outward(step, step, ONE_ROUNDING)
            spent = _find_tube(series, np.float64(0), longest, state, arguments, nodes)
            work += abs(spent)
            if spent < 0:
                wanted = step / 2
                continue
            work += _evaluate(series, len(series.code), arguments, nodes)
            choice, excess = _remainder(series, step, state, nodes)
            factor = min(max(0.85 * (excess + UNDERFLOW) ** (-1 / (DEGREES[choice] + 1)), 0.25), 2.0)
            wanted = max(wanted, factor * step) if later == end and factor >= 1 else factor * step
            if excess > 1 and step > SHORT_STEP * span:
                continue
            wanted = max(wanted, SHORT_STEP * span / 2)
            arguments[LOW, -1] = shortest
            arguments[HIGH, -1] = longest
            work += _map_state(method.maps[choice], box, state, moved, arguments, nodes)
            time = later
            for i in range(states):
                peak = max(peak, abs(state[CENTRE, i]) + state[REACH, i] - _error(state, size, i))
            is_lost |= _is_lost(state, size, patience * (peak + 1e20 * UNDERFLOW))

        # The true knot may be a blur away, and in another order. Four blurs lead there and back with any inputs.
        if (span > 0 or is_start) and not is_lost:
            _set_inputs(knots.extremes, arguments)
            spent = _find_tube(series, -4 * knots.blur, 4 * knots.blur, state, arguments, nodes)
            work += abs(spent)
            is_lost = spent < 0
            for i in range(states):
                peak = max(peak, state[SHIFT, i] / PRECISION)  # a system at rest has no other size yet
                state[LOOSE, i] = (state[LOOSE, i] + state[SHIFT, i]) * (1 + 2 * EPS)
                state[REACH, i] = (state[REACH, i] + state[SHIFT, i]) * (1 + 2 * EPS)

        row = knots.rows[k]
        if row < 0 or is_lost:
            continue
        _write(state, box, tape.columns[row])
        if limits.shape[1]:
            value = tape.outputs[0]
            forward(tape.code, np.int64(0), value + 1, tape.columns[row], whole, nodes)
            work += value
            if nodes[value, LOW] > limits[HIGH, row] or nodes[value, HIGH] < limits[LOW, row]:
                spare -= 1
                if spare < 0:
                    break
    return work
