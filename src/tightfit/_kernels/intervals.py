"""Interval arithmetic on a tape of operations.

Each row of a tape's code is an operation and the two earlier rows that it works on. A leaf gives the position of a
parameter or of a column instead. Derivatives need no rules here: they are further rows of the tape.
"""

from typing import NamedTuple

import numpy as np

from tightfit._kernels.interval_rules import (
    ADD,
    BROKEN,
    COLUMN,
    CONTINUOUS,
    GATE,
    MULTIPLY,
    NEGATIVE,
    PARAMETER,
    SUBTRACT,
    UNDEFINED,
    binary,
    product,
    total,
    unary,
)
from tightfit._kernels.jit import exact, exact_helper
from tightfit._utils.arrays import Floats, Ints

#: The entries of a row of `nodes`.
LOW, HIGH, STATE = range(3)


class Tape(NamedTuple):
    """A model and its derivatives at some rows of data.

    Attributes:
        code: the operations. The model's value needs only those up to `outputs[0]`.
        outputs: the rows of `code` that give the value, and then its derivative by each parameter.
        columns: an interval for each row of data and each column, with shape (rows, columns, 2).
    """

    code: Ints
    outputs: Ints
    columns: Floats


@exact_helper
def _gated_state(nodes: Floats, first: int, second: int) -> float:
    """A gate is 0 wherever either operand is 0, even if the other is undefined there."""
    may_be_zero = False
    for operand in (first, second):
        if nodes[operand, LOW] == 0 and nodes[operand, HIGH] == 0:
            return min(nodes[operand, STATE], BROKEN)
        if nodes[operand, STATE] != UNDEFINED and nodes[operand, LOW] <= 0 <= nodes[operand, HIGH]:
            may_be_zero = True
    state = max(nodes[first, STATE], nodes[second, STATE])
    return min(state, BROKEN) if may_be_zero else state


@exact_helper
def forward(code: Ints, start: int | np.int64, stop: int, columns: Floats, box: Floats, nodes: Floats) -> None:
    """Fill nodes[start:stop] with the range and the state of those rows of a tape.

    box[0] and box[1] are the parameters' lower and upper ends. columns[j] is the interval of column j.
    """
    for k in range(start, stop):
        operation, first, second = code[k, 0], code[k, 1], code[k, 2]
        if operation == PARAMETER:
            nodes[k, LOW], nodes[k, HIGH], nodes[k, STATE] = box[0, first], box[1, first], CONTINUOUS
            continue
        if operation == COLUMN:
            nodes[k, LOW], nodes[k, HIGH], nodes[k, STATE] = columns[first, 0], columns[first, 1], CONTINUOUS
            continue

        a, b = nodes[first, LOW], nodes[first, HIGH]
        c, d = nodes[second, LOW], nodes[second, HIGH]
        state = max(nodes[first, STATE], nodes[second, STATE])
        if operation == ADD:
            low, high = total(a, b, c, d)
        elif operation == SUBTRACT:
            low, high = total(a, b, -d, -c)
        elif operation == MULTIPLY:
            low, high = product(a, b, c, d)
        elif operation == GATE:
            low, high = product(a, b, c, d)
            state = _gated_state(nodes, first, second)
        else:
            low, high, own = binary(operation, a, b, c, d) if operation < NEGATIVE else unary(operation, a, b)
            state = max(state, own)
        if state == UNDEFINED:
            low, high = -np.inf, np.inf
        nodes[k, LOW], nodes[k, HIGH], nodes[k, STATE] = low, high, state


@exact
def enclose(code: Ints, outputs: Ints, constants: Floats, boxes: Floats, ranges: Floats) -> None:
    """Set ranges[i, k] to the lower end, the upper end and the state of row outputs[k] of a tape on boxes[i]."""
    nodes = np.empty((len(code), 3))
    for i in range(len(boxes)):
        forward(code, 0, len(code), constants, boxes[i], nodes)
        for k in range(len(outputs)):
            for entry in range(3):
                ranges[i, k, entry] = nodes[outputs[k], entry]
