"""Solutions of differential equations and their sensitivities, for many choices of parameters at once.

There are two methods. The explicit one of Dormand and Prince, of order 8, is the quicker where it serves. One of its
steps may pass several rows, which its continuous extension then fills in. For stiff equations there is the linearly
implicit Euler step with extrapolation (Hairer and Wanner, Solving Ordinary Differential Equations II, section IV.9).
That keeps its order with any matrix in place of the Jacobian, so one small factorisation serves the states and all
their sensitivities.

Choices of parameters run side by side in lanes, along the last axis. An operation is decoded once for all the lanes,
but each lane has its own time, step and order, so its result does not depend on the others. A lane that has finished
takes the next choice, so that a slow one holds up no others.
"""

import math
from typing import NamedTuple

import numpy as np

from tightfit._kernels import interval_rules as rules
from tightfit._kernels.jit import exact, exact_in_place_helper
from tightfit._utils.arrays import EPS, TINY, Floats, Ints

LANES = 32
#: The relative error that one step may have in a state, and in a sensitivity.
TOLERANCE = 1e-9
SENSITIVITY_TOLERANCE = 1e-6
#: Once a state has fallen to this share of its peak, its error is no longer relative to its own size.
FADED = 1e-6
#: Two orders may agree by chance, and beyond the highest one extrapolation magnifies rounding errors to the tolerance.
LOWEST_ORDER = 3
HIGHEST_ORDER = 8
#: A solution is given up after so many steps between one row, or change of an input, and the next.
MOST_STEPS = 2000
#: The explicit method is given up sooner. By then it has cost about as much as the other would on stiff equations.
MOST_EXPLICIT_STEPS = 60
#: A step of this share of the time to the next row may cross a switch, or take a state away from exactly 0.
INSTANT = 1e-9
#: The first step, as a share of the time to the first row.
FIRST_STEP = 0.1

#: The rows of `Lanes.clock`. WANTED is the next step, unless the TARGET is nearer, and STEPS counts those towards it.
TIME, STEP, WANTED, TARGET, SHORTEST, STEPS, ERROR, ORDER, SCRATCH = range(9)
#: The planes of `Lanes.work`. Those from TABLE on are the explicit stages, or the last row of the extrapolation table.
VALUE, PEAK, RATE, CHANGE, PART, ACCEPTED, TABLE = range(7)
#: The stages of an explicit step, those with its continuous extension, and the degree of that.
STAGES = 12
EXTENDED_STAGES = 16
EXTENSION_DEGREE = 7
#: The rows of `Lanes.places`. From UPCOMING on there is the next change of each input.
CHOICE, ROW, UPCOMING = range(3)


class Choices(NamedTuple):
    """A row for each choice of parameters.

    Attributes:
        registers: the first ones of the program, with the initial values and the fixed numbers.
        lags: for each input its delay, and then the derivative of that for each block of sensitivities.
        reciprocals: for the states 0, and for each block of sensitivities one over the size of its parameter.
    """

    registers: Floats
    lags: Floats
    reciprocals: Floats


class Lanes(NamedTuple):
    """What is known of each solution, with room to work.

    Attributes:
        registers: those of the program.
        work: planes with a row for each state and sensitivity.
        flat: the same memory, with each plane as one row.
        clock: the time, and how the steps go.
        matrices: the Jacobian, and the factors of I − step · J.
        sides: the values of the switches before a step.
        reciprocals: those of the `Choices`.
        places: which choice the lane has, and how far it has come.
    """

    registers: Floats
    work: Floats
    flat: Floats
    clock: Floats
    matrices: Floats
    sides: Floats
    reciprocals: Floats
    places: Ints


class RegisterProgram(NamedTuple):
    """The right-hand side. Its registers are the states, their sensitivities, the inputs, and then fixed numbers.

    Attributes:
        code: in each row an operation, and the registers of its two operands and of its result.
        rate_rows: how many rows of the code the rates need.
        rates: the register with the derivative by time of each state and sensitivity.
        jacobian: that with the derivative of each state's rate (down) by each state (across).
        switches: those whose values jump, where the right-hand side is not smooth.
    """

    code: Ints
    rate_rows: int
    rates: Ints
    jacobian: Ints
    switches: Ints


class Stepping(NamedTuple):
    """The explicit method, or if the `tableau` has no rows, the implicit one.

    Attributes:
        tableau: the weights of the stages in each later stage, of which the first after the step's own is at its end.
        estimates: their weights in the two estimates of a step's error.
        extension: those in each coefficient of the continuous extension.
        stride: the most rows that one step may reach.
        stiff: the method is given up at once if what is left of the record is longer than so many time constants.
    """

    tableau: Floats
    estimates: Floats
    extension: Floats
    stride: int
    stiff: float


class HeldInputs(NamedTuple):
    """Input c takes levels[k] at times[k], for k from first[c] up to first[c + 1]. Its first time is −inf."""

    times: Floats
    levels: Floats
    first: Ints


@exact_in_place_helper
def _operated(operation: int, x: float, y: float) -> float:
    if math.isnan(x) or math.isnan(y):
        return np.nan
    if operation >= rules.TAN:
        return rules.monotone(operation, x)
    if operation == rules.POWER:
        return x**y
    if operation == rules.MIN:
        return min(x, y)
    if operation == rules.MAX:
        return max(x, y)
    if operation == rules.LESS:
        return 1.0 if x < y else 0.0
    if operation == rules.LESS_EQUAL:
        return 1.0 if x <= y else 0.0
    if operation == rules.EQUAL:
        return 1.0 if x == y else 0.0
    if operation == rules.ABS:
        return abs(x)
    if operation == rules.SIN:
        return math.sin(x)
    if operation == rules.COS:
        return math.cos(x)
    if operation == rules.HYPOT:
        return math.hypot(x, y)
    if operation == rules.ARCTAN2:
        return math.atan2(x + 0.0, y)
    if operation == rules.SIGN:
        return np.sign(x)
    return np.floor(x) if operation == rules.FLOOR else np.rint(x)


@exact_in_place_helper
def _run(code: Ints, rows: int, registers: Floats) -> None:
    lanes = registers.shape[1]
    for k in range(rows):
        operation = code[k, 0]
        x = registers[code[k, 1]]
        y = registers[code[k, 2]]
        result = registers[code[k, 3]]
        if operation == rules.MULTIPLY:
            for lane in range(lanes):
                result[lane] = x[lane] * y[lane]
        elif operation == rules.ADD:
            for lane in range(lanes):
                result[lane] = x[lane] + y[lane]
        elif operation == rules.SUBTRACT:
            for lane in range(lanes):
                result[lane] = x[lane] - y[lane]
        elif operation == rules.NEGATIVE:
            for lane in range(lanes):
                result[lane] = -x[lane]
        elif operation == rules.DIVIDE:
            for lane in range(lanes):
                result[lane] = x[lane] / y[lane]
        elif operation == rules.GATE:
            for lane in range(lanes):
                result[lane] = 0.0 if (x[lane] == 0) | (y[lane] == 0) else x[lane] * y[lane]
        else:
            for lane in range(lanes):
                result[lane] = _operated(operation, x[lane], y[lane])


@exact_in_place_helper
def _run_at(code: Ints, rows: int, lanes: Lanes, changes: Floats) -> None:
    """Run the code at the present values plus these changes."""
    for i in range(len(changes)):
        register, value, change = lanes.registers[i], lanes.work[VALUE, i], changes[i]
        for lane in range(len(register)):
            register[lane] = value[lane] + change[lane]
    _run(code, rows, lanes.registers)


@exact_in_place_helper
def _fill(array: Floats, value: float) -> None:
    for k in range(len(array)):
        array[k] = value


@exact_in_place_helper
def _take_product(result: Floats, x: Floats, y: Floats) -> None:
    for lane in range(len(result)):
        result[lane] -= x[lane] * y[lane]


@exact_in_place_helper
def _factorise(jacobian: Floats, step: Floats, factors: Floats) -> None:
    """L and U of I − step · J, with the reciprocals of the pivots. L is not scaled, and U has a diagonal of ones.

    A pivot that is not positive means a step too long for a growing solution, and gives NaN.
    """
    states = len(jacobian)
    for i in range(states):
        for j in range(states):
            entry = factors[i, j]
            for lane in range(len(step)):
                entry[lane] = (1.0 if i == j else 0.0) - step[lane] * jacobian[i, j, lane]
            for k in range(min(i, j)):
                _take_product(entry, factors[i, k], factors[k, j])
            if j == i:
                for lane in range(len(step)):
                    entry[lane] = 1 / entry[lane] if entry[lane] > 0 else np.nan
            elif j > i:
                for lane in range(len(step)):
                    entry[lane] *= factors[i, i, lane]


@exact_in_place_helper
def _euler_steps(program: RegisterProgram, count: int, lanes: Lanes, step: Floats) -> None:
    """Leave in work[CHANGE] what so many linearly implicit Euler steps add."""
    registers, work, factors = lanes.registers, lanes.work, lanes.matrices[1]
    states = len(factors)
    part = work[PART]
    change = work[CHANGE]
    _fill(lanes.flat[CHANGE], 0.0)
    for done in range(count):
        if done:
            _run_at(program.code, program.rate_rows, lanes, change)
        for first in range(0, len(part), states):
            for i in range(states):
                row = part[first + i]
                rate = registers[program.rates[first + i]] if done else work[RATE, first + i]
                for lane in range(len(step)):
                    row[lane] = step[lane] * rate[lane]
                for k in range(i):
                    _take_product(row, factors[i, k], part[first + k])
                pivot = factors[i, i]
                for lane in range(len(step)):
                    row[lane] *= pivot[lane]
            for i in range(states - 1, -1, -1):
                row = part[first + i]
                for k in range(i + 1, states):
                    _take_product(row, factors[i, k], part[first + k])
                total = change[first + i]
                for lane in range(len(step)):
                    total[lane] += row[lane]


@exact_in_place_helper
def _extrapolate(flat: Floats, order: int) -> None:
    """Add CHANGE to the table, by the scheme of Aitken and Neville. It becomes the best value, and PART its error."""
    newest = flat[CHANGE]
    error = flat[PART]
    for column in range(order - 1):
        weight = (order - column - 1) / (column + 1)
        older = flat[TABLE + column]
        for k in range(len(newest)):
            error[k] = weight * (newest[k] - older[k])
            older[k] = newest[k]
            newest[k] += error[k]
    for k in range(len(newest)):
        flat[TABLE + order - 1, k] = newest[k]


@exact_in_place_helper
def _measure(lanes: Lanes, errors: Floats) -> None:
    """For each lane, the sum of the squares of work[PART], in tolerances of the value that work[CHANGE] leads to."""
    work = lanes.work
    step, shortest = lanes.clock[STEP], lanes.clock[SHORTEST]
    _fill(errors, 0.0)
    for i in range(work.shape[1]):
        block, state = divmod(i, lanes.matrices.shape[1])
        tolerance = SENSITIVITY_TOLERANCE if block else TOLERANCE
        value, change, peak, part = work[VALUE, i], work[CHANGE, i], work[PEAK, i], work[PART, i]
        state_peak, reciprocal = work[PEAK, state], lanes.reciprocals[block]
        for lane in range(len(errors)):
            size = abs(value[lane]) + abs(change[lane]) + FADED * peak[lane] + state_peak[lane] * reciprocal[lane]
            error = part[lane] / (tolerance * size + TINY)
            is_leaving_zero = (peak[lane] == 0) & (step[lane] <= shortest[lane])
            errors[lane] += (0.0 if is_leaving_zero else error) * error + 0 * change[lane]


@exact_in_place_helper
def _implicit_step(program: RegisterProgram, lanes: Lanes) -> None:
    """Raise the order until it meets the tolerance. Each lane keeps the first result that does."""
    registers, work, clock, matrices = lanes.registers, lanes.work, lanes.clock, lanes.matrices
    states = len(program.jacobian)
    scratch = clock[SCRATCH]
    for lane in range(len(scratch)):
        clock[ERROR, lane] = np.inf
        for i in range(len(program.rates)):
            work[RATE, i, lane] = registers[program.rates[i], lane]
        for i in range(states):
            for j in range(states):
                slope = registers[program.jacobian[i, j], lane]
                matrices[0, i, j, lane] = slope if math.isfinite(slope) else 0.0

    for order in range(1, HIGHEST_ORDER + 1):
        for lane in range(len(scratch)):
            scratch[lane] = clock[STEP, lane] / order
        _factorise(matrices[0], scratch, matrices[1])
        _euler_steps(program, order, lanes, scratch)
        _extrapolate(lanes.flat, order)
        if order < LOWEST_ORDER:
            continue
        _measure(lanes, scratch)
        is_done = True
        for lane in range(len(scratch)):
            if clock[STEP, lane] and not clock[ERROR, lane] <= 1:
                clock[ERROR, lane] = scratch[lane]
                clock[ORDER, lane] = order
                is_done &= scratch[lane] <= 1
                for i in range(work.shape[1]):
                    work[ACCEPTED, i, lane] = work[CHANGE, i, lane]
        if is_done:
            return


@exact_in_place_helper
def _combine(weights: Floats, stages: int | np.int64, flat: Floats, result: Floats) -> None:
    _fill(result, 0.0)
    for stage in range(stages):
        weight = weights[stage]
        if weight:
            values = flat[TABLE + stage]
            for k in range(len(result)):
                result[k] += weight * values[k]


@exact_in_place_helper
def _take_stages(program: RegisterProgram, tableau: Floats, first: np.int64, end: np.int64, lanes: Lanes) -> None:
    """Each is at work[CHANGE], and leaves there the place of the next."""
    registers, work, flat, clock = lanes[:4]
    step = clock[STEP]
    for stage in range(first, end):
        if stage:
            _run_at(program.code, program.rate_rows, lanes, work[CHANGE])
        for i in range(work.shape[1]):
            result, rate = work[TABLE + stage, i], registers[program.rates[i]]
            for lane in range(len(step)):
                result[lane] = step[lane] * rate[lane]
        if stage < len(tableau):
            _combine(tableau[stage], stage + 1, flat, flat[CHANGE])


@exact_in_place_helper
def _explicit_step(program: RegisterProgram, method: Stepping, lanes: Lanes) -> None:
    flat, clock = lanes.flat, lanes.clock
    _take_stages(program, method.tableau, np.int64(0), np.int64(STAGES), lanes)
    for k in range(flat.shape[1]):
        flat[ACCEPTED, k] = flat[CHANGE, k]

    # The estimates of orders 5 and 3 together give one of order 8 (Hairer, Nørsett and Wanner, section II.10).
    fifth, third = clock[ERROR], clock[SCRATCH]
    for estimate in range(2):
        _combine(method.estimates[estimate], np.int64(STAGES), flat, flat[PART])
        _measure(lanes, third if estimate else fifth)
    for lane in range(len(fifth)):
        fifth[lane] *= fifth[lane] / (fifth[lane] + 0.01 * third[lane] + TINY) + 0 * third[lane]
        clock[ORDER, lane] = HIGHEST_ORDER


@exact_in_place_helper
def _attempt(program: RegisterProgram, method: Stepping, lanes: Lanes) -> None:
    """Try each lane's step. clock[ERROR] is then its squared error in tolerances, or NaN if it must be much shorter."""
    registers, work, flat, clock = lanes[:4]
    sides = lanes.sides
    _fill(flat[ACCEPTED], 0.0)
    _run_at(program.code, len(program.code), lanes, work[ACCEPTED])
    for k in range(len(sides)):
        for lane in range(sides.shape[1]):
            sides[k, lane] = registers[program.switches[k], lane]
    if len(method.tableau):
        _explicit_step(program, method, lanes)
    else:
        _implicit_step(program, lanes)

    # The estimates of the error hold only where the equations are smooth, so a switch is closed in on.
    if len(sides):
        _run_at(program.code, len(program.code), lanes, work[ACCEPTED])
    for k in range(len(sides)):
        for lane in range(sides.shape[1]):
            if sides[k, lane] != registers[program.switches[k], lane] and clock[STEP, lane] > clock[SHORTEST, lane]:
                clock[ERROR, lane] = np.nan


@exact_in_place_helper
def _rows_passed(times: Floats, clock: Floats, first: int, lane: int) -> int:
    """How many rows from the `first` are before the end of a lane's step, if that is good enough to take."""
    row = first
    while clock[ERROR, lane] <= 1 and row < len(times) and times[row] - clock[TIME, lane] < clock[STEP, lane]:
        row += 1
    return row - first


@exact_in_place_helper
def _fill_in(program: RegisterProgram, method: Stepping, times: Floats, lanes: Lanes, solution: Floats) -> None:
    """Write the rows that the explicit steps pass (Hairer, Nørsett and Wanner, section II.6)."""
    work, flat, clock, places = lanes.work, lanes.flat, lanes.clock, lanes.places
    coefficients = TABLE + EXTENDED_STAGES
    is_extended = False
    for lane in range(clock.shape[1]):
        first = places[ROW, lane]
        passed = _rows_passed(times, clock, first, lane)
        if passed and not is_extended:
            is_extended = True
            _take_stages(program, method.tableau, np.int64(STAGES), np.int64(EXTENDED_STAGES), lanes)
            for k in range(EXTENSION_DEGREE):
                _combine(method.extension[k], np.int64(EXTENDED_STAGES), flat, flat[coefficients + k])
        for row in range(first, first + passed):
            share = (times[row] - clock[TIME, lane]) / clock[STEP, lane]
            for i in range(len(solution)):
                change = 0.0
                for k in range(EXTENSION_DEGREE - 1, -1, -1):
                    change = (change + work[coefficients + k, i, lane]) * (1 - share if k % 2 else share)
                solution[i, places[CHOICE, lane], row] = work[VALUE, i, lane] + change
                if not math.isfinite(change):  # one of the further stages has left the domain
                    clock[ERROR, lane] = np.nan
        if clock[ERROR, lane] <= 1:
            places[ROW, lane] += passed


@exact_in_place_helper
def _conclude(work: Floats, clock: Floats, most_steps: int, lane: int) -> None:
    """Take one lane's step if it was good enough, and choose the length of the next."""
    step = clock[STEP, lane]
    error = clock[ERROR, lane]
    # The error is squared, and grows as the eighth power of the step.
    growth = math.sqrt(math.sqrt(math.sqrt(math.sqrt(error + TINY))))
    factor = 0.25 if math.isnan(error) else min(max(0.8 / growth, 0.1), 4.0)
    clock[STEPS, lane] += 1
    if error <= 1:
        if clock[ORDER, lane] < HIGHEST_ORDER:
            factor = max(factor, 1 + (HIGHEST_ORDER - clock[ORDER, lane]) / 4)
        for i in range(work.shape[1]):
            work[VALUE, i, lane] += work[ACCEPTED, i, lane]
            work[PEAK, i, lane] = max(work[PEAK, i, lane], abs(work[VALUE, i, lane]))
        if step == clock[TARGET, lane] - clock[TIME, lane]:
            clock[TIME, lane] = clock[TARGET, lane]
            clock[STEPS, lane] = 0
            clock[WANTED, lane] = max(clock[WANTED, lane], factor * step)
            return
        clock[TIME, lane] += step
    clock[WANTED, lane] = factor * step
    if clock[STEPS, lane] > most_steps or factor * step <= EPS * max(
        clock[TIME, lane], INSTANT * clock[SHORTEST, lane]
    ):
        clock[TIME, lane] = np.nan


@exact_in_place_helper
def _change_inputs(program: RegisterProgram, inputs: HeldInputs, lags: Floats, lanes: Lanes) -> None:
    """Give each input its level at each lane's time, and bring clock[TARGET] forward to the next change.

    Where a delay depends on a parameter, the sensitivities to it jump with the rates.
    """
    registers, work, flat, clock = lanes[:4]
    states = len(program.jacobian)
    size = work.shape[1]
    chosen = lanes.places[CHOICE]
    for c in range(lags.shape[1]):
        upcoming = lanes.places[UPCOMING + c]
        last = inputs.first[c + 1]
        has_jump = False
        for lane in range(clock.shape[1]):
            k = upcoming[lane]
            while k < last and inputs.times[k] + lags[chosen[lane], c, 0] <= clock[TIME, lane]:
                k += 1
            if k < last:
                clock[TARGET, lane] = min(clock[TARGET, lane], inputs.times[k] + lags[chosen[lane], c, 0])
            if k > upcoming[lane]:
                for block in range(1, lags.shape[2]):
                    has_jump |= lags[chosen[lane], c, block] != 0
            upcoming[lane] = k
        if has_jump:
            _fill(flat[CHANGE], 0.0)
            _run_at(program.code, program.rate_rows, lanes, work[CHANGE])
        for lane in range(clock.shape[1]):
            registers[size + c, lane] = inputs.levels[upcoming[lane] - 1]
            for i in range(states if has_jump else 0):
                work[RATE, i, lane] = registers[program.rates[i], lane]
        if has_jump:
            _run(program.code, program.rate_rows, registers)
            for i in range(states, size):
                block, state = divmod(i, states)
                for lane in range(clock.shape[1]):
                    jump = work[RATE, state, lane] - registers[program.rates[state], lane]
                    work[VALUE, i, lane] += jump * lags[chosen[lane], c, block]


@exact_in_place_helper
def _load(choices: Choices, choice: int, inputs: HeldInputs, lanes: Lanes, lane: int) -> None:
    """Put a choice at its start in a lane."""
    size = lanes.work.shape[1]
    first = choices.registers[choice]
    for i in range(len(first)):
        lanes.registers[i, lane] = first[i]
    for i in range(size):
        lanes.work[VALUE, i, lane] = first[i]
        lanes.work[PEAK, i, lane] = abs(first[i])
    for block in range(len(lanes.reciprocals)):
        lanes.reciprocals[block, lane] = choices.reciprocals[choice, block]
    lanes.clock[TIME, lane] = lanes.clock[WANTED, lane] = lanes.clock[STEPS, lane] = 0.0
    lanes.places[CHOICE, lane] = choice
    lanes.places[ROW, lane] = 0
    for c in range(len(inputs.first) - 1):
        lanes.places[UPCOMING + c, lane] = inputs.first[c] + 1
        lanes.registers[size + c, lane] = inputs.levels[inputs.first[c]]
        if not choices.lags[choice, c, 0] >= 0:
            lanes.clock[TIME, lane] = np.nan


@exact_in_place_helper
def _deliver(
    times: Floats, stride: int, work: Floats, clock: Floats, places: Ints, lane: int, solution: Floats
) -> bool:
    """Write the rows that a lane has reached, or has failed to, and aim at a later one. Returns if there is one."""
    time = clock[TIME, lane]
    row = places[ROW, lane]
    while row < len(times) and not time < times[row]:
        for i in range(len(solution)):
            solution[i, places[CHOICE, lane], row] = work[VALUE, i, lane] + 0 * time
        row += 1
    places[ROW, lane] = row
    if row == len(times):
        clock[TARGET, lane] = time
        return False
    clock[SHORTEST, lane] = max(INSTANT * (times[row] - (times[row - 1] if row else 0.0)), 64 * EPS * times[row])
    clock[WANTED, lane] = clock[WANTED, lane] or FIRST_STEP * times[row]
    last = min(row + stride, len(times)) - 1
    while row < last and times[row + 1] - time <= clock[WANTED, lane]:
        row += 1
    clock[TARGET, lane] = times[row]
    return True


@exact_in_place_helper
def _solve_in(
    lanes: Lanes,
    program: RegisterProgram,
    method: Stepping,
    inputs: HeldInputs,
    times: Floats,
    choices: Choices,
    solution: Floats,
) -> None:
    clock = lanes.clock
    count = clock.shape[1]
    most_steps = MOST_EXPLICIT_STEPS if len(method.tableau) else MOST_STEPS
    for lane in range(count):
        _load(choices, lane, inputs, lanes, lane)
    waiting = count
    while True:
        is_moving = False
        for lane in range(count):
            for choice in range(waiting, len(choices.registers) + 1):
                if _deliver(times, method.stride, lanes.work, clock, lanes.places, lane, solution):
                    is_moving = True
                    break
                if choice < len(choices.registers):
                    _load(choices, choice, inputs, lanes, lane)
                    waiting += 1
        if not is_moving:
            return
        _change_inputs(program, inputs, choices.lags, lanes)
        for lane in range(count):
            left = clock[TARGET, lane] - clock[TIME, lane]
            clock[STEP, lane] = min(clock[WANTED, lane], left) if left > 0 else 0.0
        _attempt(program, method, lanes)
        if len(method.tableau):
            for lane in range(count):
                for i in range(len(program.jacobian)):
                    if lanes.registers[program.jacobian[i, i], lane] * (clock[TIME, lane] - times[-1]) > method.stiff:
                        clock[TIME, lane] = np.nan
            _fill_in(program, method, times, lanes, solution)
        for lane in range(count):
            if clock[STEP, lane]:
                _conclude(lanes.work, clock, most_steps, lane)


@exact
def solve(
    program: RegisterProgram, method: Stepping, inputs: HeldInputs, times: Floats, choices: Choices, solution: Floats
) -> None:
    """Set solution[i, choice, k] to state or sensitivity i at times[k]. It is NaN from where the solution ends.

    Args:
        program: the right-hand side.
        method: how to step.
        inputs: their changes, before any delay.
        times: in order, from the start at 0.
        choices: at least one.
        solution: the result.
    """
    size = len(program.rates)
    states = len(program.jacobian)
    count = min(len(choices.registers), LANES)
    flat = np.empty((TABLE + EXTENDED_STAGES + EXTENSION_DEGREE, size * count))
    lanes = Lanes(
        np.empty((choices.registers.shape[1] + len(program.code), count)),
        flat.reshape((len(flat), size, count)),
        flat,
        np.empty((SCRATCH + 1, count)),
        np.empty((2, states, states, count)),
        np.empty((len(program.switches), count)),
        np.empty((choices.reciprocals.shape[1], count)),
        np.empty((UPCOMING + choices.lags.shape[1], count), np.int64),
    )
    _solve_in(lanes, program, method, inputs, times, choices, solution)
