"""Derivatives of a graph, as further graphs. Values and intervals of derivatives therefore need no rules of their own.

This is the reverse mode of Griewank and Walther, Evaluating Derivatives (2008), done once on the graph.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tightfit.expressions.graph import Node, apply, in_order, number, rebuilt
from tightfit.expressions.operations import OPERATIONS

#: These can switch a part of an expression off, or have infinite derivatives at the edge of their domain.
_NEED_GATES = ("gate", "min", "max", "sqrt", "hypot", "abs", "arcsin", "arccos", "arccosh")


def depending_on(root: Node, names: Collection[str]) -> set[Node]:
    """The nodes under a root whose values depend on any of the names."""
    found: set[Node] = set()
    for node in in_order([root]):
        if (node.operation == "name" and node.leaf in names) or any(operand in found for operand in node.operands):
            found.add(node)
    return found


def gradient(root: Node, names: Sequence[str]) -> list[Node]:
    """The derivative by each name. At a kink it is that of one side, and a jump adds nothing."""
    root = rebuilt(root, lambda node: node)
    nodes = list(in_order([root]))
    varying = depending_on(root, names)
    product = "gate" if any(map(_needs_gate, nodes)) else "multiply"

    # The adjoint of a node is the derivative of the root by that node.
    adjoints = {root: number(1)}
    for node in reversed(nodes):
        if node not in adjoints or not node.operands:
            continue
        partials = OPERATIONS[node.operation].partials
        if partials is None:
            continue
        for operand, partial in zip(node.operands, partials(*node.operands, node), strict=True):
            if operand in varying:
                share = _chained(adjoints[node], partial, product)
                adjoints[operand] = adjoints[operand] + share if operand in adjoints else share

    by_name = {node.leaf: adjoint for node, adjoint in adjoints.items() if node.operation == "name"}
    return [by_name.get(name, number(0)) for name in names]


def along(roots: Sequence[Node], rates: Mapping[str, Node], known: dict[object, Node] | None = None) -> list[Node]:
    """The rate of change of each root, when some names change at these `rates`. This is the forward mode.

    Calls with the same rates may share the parts that are `known`, which keeps repeated derivatives small.
    """
    known = {} if known is None else known
    nodes = list(in_order([*roots, *rates.values()]))
    product = "gate" if any(map(_needs_gate, nodes)) else "multiply"

    def distinct(root: Node) -> Node:
        """The first node that was seen with the same operations."""
        for node in in_order([root], known):
            operands = tuple(known[operand] for operand in node.operands)
            first = known.setdefault(
                (node.operation, operands, node.leaf, type(node.leaf)), replace(node, operands=operands)
            )
            known[node] = known[first] = first
        return known[root]

    roots = [distinct(root) for root in roots]
    changes: dict[Node, Node] = {}
    for node in in_order(roots):
        if node.operation == "name" and node.leaf in rates:
            changes[node] = rates[str(node.leaf)]
        elif any(operand in changes for operand in node.operands) and (partials := OPERATIONS[node.operation].partials):
            pairs = zip(node.operands, partials(*node.operands, node), strict=True)
            shares = [_chained(changes[operand], partial, product) for operand, partial in pairs if operand in changes]
            changes[node] = sum(shares[1:], shares[0])
    return [distinct(changes.get(root, number(0))) for root in roots]


def _needs_gate(node: Node) -> bool:
    """Whether the chain rule may meet 0 times infinity, where a plain product, which is quicker, would give NaN."""
    return node.operation in _NEED_GATES or (node.operation == "power" and node.operands[1].leaf not in (2, 3, 4))


def _chained(adjoint: Node, partial: Node | int, product: str) -> Node:
    if isinstance(partial, int):
        return adjoint if partial == 1 else -adjoint
    if adjoint.leaf == 1:
        return partial
    return apply(product, adjoint, partial)
