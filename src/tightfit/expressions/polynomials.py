"""Polynomials in a form that loses few digits: about the middle of a range, by Horner's rule."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from tightfit.expressions.graph import Node, in_order, named, number

#: A higher power is left as it is written.
HIGHEST_DEGREE = 32
#: The middle of a range is rounded to one of this many steps of its half, so that any floating type holds it.
MIDDLE_STEPS = 16


class ExactPolynomial(NamedTuple):
    """Rational coefficients of the rising powers of one name. A constant has no name."""

    name: str | None
    coefficients: np.ndarray


def horner(coefficients: Sequence[Fraction | float], x: Node) -> Node:
    """The polynomial in x whose rising powers have these coefficients."""
    return reduce(lambda total, term: total * x + term, [number(value) for value in reversed(coefficients)])


def recentred(root: Node, ranges: Mapping[str, tuple[float, float]]) -> Node:
    """The same function, with each part that is a polynomial in one of the names written about its range's middle."""
    found: dict[Node, ExactPolynomial | None] = {}
    written: dict[Node, Node] = {}
    for node in in_order([root]):
        part = found[node] = _polynomial(node, [found[operand] for operand in node.operands])
        written[node] = Node(node.operation, tuple(written[operand] for operand in node.operands), node.leaf)
        # A single power is as exact as it can be, and stays so near zero.
        if part and part.name in ranges and len(part.coefficients) > 2 and np.count_nonzero(part.coefficients) > 1:
            written[node] = _about_middle(part, *ranges[str(part.name)])
    return written[root]


def _polynomial(node: Node, operands: list[ExactPolynomial | None]) -> ExactPolynomial | None:
    if node.operation == "name":
        return ExactPolynomial(str(node.leaf), np.array([Fraction(0), Fraction(1)]))
    if node.operation == "number":
        return ExactPolynomial(None, np.array([Fraction(node.leaf or 0)]))
    parts = [part for part in operands if part is not None]
    names = {part.name for part in parts} - {None}
    if not parts or len(parts) < len(operands) or len(names) > 1:
        return None
    first, last = parts[0].coefficients, parts[-1].coefficients
    match node.operation:
        case "negative":
            result = -first
        case "add":
            result = polynomial.polyadd(first, last)
        case "subtract":
            result = polynomial.polysub(first, last)
        case "multiply" if len(first) + len(last) - 2 <= HIGHEST_DEGREE:
            result = polynomial.polymul(first, last)
        case "divide" if len(last) == 1 and last[0]:
            result = first / last[0]
        case "power" if len(last) == 1 and last[0] in range(1, 1 + HIGHEST_DEGREE // max(len(first) - 1, 1)):
            result = polynomial.polypow(first, int(last[0]))
        case _:
            return None
    return ExactPolynomial(next(iter(names), None), result)


def _about_middle(part: ExactPolynomial, least: float, greatest: float) -> Node:
    # A power of two scales the input without rounding, and keeps high powers from overflowing.
    half = Fraction(2) ** math.frexp((greatest - least) / 2)[1]
    middle = round(Fraction(least / 2 + greatest / 2) / half * MIDDLE_STEPS) * half / MIDDLE_STEPS
    shifted = np.array([Fraction(0)])
    for coefficient in reversed(part.coefficients):
        shifted = polynomial.polyadd(polynomial.polymul(shifted, np.array([middle, half])), np.array([coefficient]))
    return horner(list(shifted), (named(str(part.name)) - number(middle)) * number(1 / half))
