"""A left side that sets a reading against the input, such as reading − reference, solved for the reading."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tightfit._utils.arrays import FEW_ROUNDINGS, Floats
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Limits
from tightfit.expressions.derivatives import depending_on
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import number


@dataclass(frozen=True)
class Deviation:
    """The column `reading` is scale · response + shift, where those two are expressions of the inputs."""

    reading: str
    scale: Expression
    shift: Expression

    @classmethod
    def of(cls, left: Expression, inputs: tuple[str, ...]) -> Self:
        """Undo the operations of a left side, from the outermost to the one column that is no input."""
        readings = [name for name in left.names if name not in inputs]
        refusal = InputError(
            f"{left} cannot be solved for a reading. Beside the inputs it must have one column, once, in sums and "
            "products, as in I(reading - reference) or I(reading / reference - 1). Or fit the reading itself."
        )
        if len(readings) != 1:
            raise refusal
        leads_there = depending_on(left.root, readings)
        node, scale, shift = left.root, number(1), number(0)
        while node.operands:
            match node.operation, [operand in leads_there for operand in node.operands]:
                case "negative", _:
                    scale, shift = -scale, -shift
                case "add", [first, second] if first != second:
                    shift = shift - node.operands[first]
                case "subtract", [True, False]:
                    shift = shift + node.operands[1]
                case "subtract", [False, True]:
                    scale, shift = -scale, node.operands[0] - shift
                case "multiply", [first, second] if first != second:
                    scale, shift = scale / node.operands[first], shift / node.operands[first]
                case "divide", [True, False]:
                    scale, shift = scale * node.operands[1], shift * node.operands[1]
                case _:
                    raise refusal
            node = next(operand for operand in node.operands if operand in leads_there)
        return cls(readings[0], Expression(left.text, scale), Expression(left.text, shift))

    def values(self, responses: Floats, scope: Scope) -> Floats:
        """The readings at some rows of inputs."""
        return scope.doubles(self.scale).values * responses + scope.doubles(self.shift).values

    def limits(self, responses: Limits, scope: Scope) -> Limits:
        """Limits on them, rounded outward."""
        scale = scope.doubles(self.scale)
        shift = scope.doubles(self.shift)
        with np.errstate(invalid="ignore"):
            products = np.array([factor * limit for factor in scale.interval() for limit in responses])
        products = np.where(np.isnan(products), 0.0, products)  # no scale, times no limit
        lower, upper = products.min(axis=0), products.max(axis=0)
        rounding = shift.error + FEW_ROUNDINGS * np.abs(shift.values)
        return (
            lower + shift.values - (rounding + FEW_ROUNDINGS * np.abs(lower)),
            upper + shift.values + (rounding + FEW_ROUNDINGS * np.abs(upper)),
        )
