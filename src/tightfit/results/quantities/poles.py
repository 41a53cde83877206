"""Where an equation may be infinite, so that it has no variance. Draws come near a pole, but never hit it."""

from collections.abc import Iterator

from tightfit.expressions.graph import Node, apply, in_order, number
from tightfit.expressions.operations import where

#: These are zero wherever their first operand is.
KEEP_ZEROS = ("negative", "abs", "sqrt", "divide", "sin", "tan", "sinh", "tanh", "arcsin", "arctan", "expm1", "log1p")


def divisors(root: Node) -> list[Node]:
    """The factors of all that it divides by. One of these changes sign at a pole, even if a square hides that."""
    found: list[Node] = []
    for node in in_order([root]):
        if node.operation == "divide":
            found += _factors(node.operands[1])
        elif node.operation == "tan":
            found.append(apply("cos", *node.operands))
        elif node.operation == "power":
            base, exponent = node.operands
            if exponent.operation != "number":
                found += [where(apply("less", exponent, 0), one, number(1)) for one in _factors(base)]
            elif float(exponent.leaf or 0) < 0:
                found += _factors(base)
    return list(dict.fromkeys(found))


def _factors(product: Node) -> Iterator[Node]:
    """The node, and those under it whose zeros are its own."""
    waiting = [product]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node in seen:
            continue
        seen.add(node)
        yield node
        if node.operation == "multiply":
            waiting += node.operands
        elif node.operation in KEEP_ZEROS or (node.operation == "power" and _is_positive(node.operands[1])):
            waiting.append(node.operands[0])


def _is_positive(node: Node) -> bool:
    return node.operation == "number" and float(node.leaf or 0) > 0
