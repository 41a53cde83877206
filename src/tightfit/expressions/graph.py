"""An expression as a graph of elementary operations, and the order in which to carry them out."""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeVar

Leaf = str | Fraction | float | None
Value = TypeVar("Value")


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """An operation on other nodes, or a leaf. Arithmetic on nodes builds new ones.

    Attributes:
        operation: a key of `operations.OPERATIONS`, or for a leaf, "name", "text" or "number".
        operands: the nodes that it works on.
        leaf: the name, the text or the number. A Fraction is exact, and a float is the double nearest to the number.
    """

    operation: str
    operands: tuple["Node", ...] = ()
    leaf: Leaf = None

    def __add__(self, other: "Node | int") -> "Node":
        return apply("add", self, other)

    def __radd__(self, other: int) -> "Node":
        return apply("add", other, self)

    def __sub__(self, other: "Node | int") -> "Node":
        return apply("subtract", self, other)

    def __rsub__(self, other: int) -> "Node":
        return apply("subtract", other, self)

    def __mul__(self, other: "Node | int") -> "Node":
        return apply("multiply", self, other)

    def __rmul__(self, other: int) -> "Node":
        return apply("multiply", other, self)

    def __truediv__(self, other: "Node | int") -> "Node":
        return apply("divide", self, other)

    def __rtruediv__(self, other: int) -> "Node":
        return apply("divide", other, self)

    def __pow__(self, other: "Node | int") -> "Node":
        return apply("power", self, other)

    def __neg__(self) -> "Node":
        if isinstance(self.leaf, Fraction | float):
            return number(-self.leaf)
        return apply("negative", self)


def number(value: Fraction | int | float) -> Node:
    """The leaf for a number."""
    return Node("number", leaf=value if isinstance(value, float) else Fraction(value))


def named(name: str) -> Node:
    """The leaf for a column or a parameter."""
    return Node("name", leaf=name)


def apply(operation: str, *operands: Node | int) -> Node:
    """The node for an operation."""
    return Node(operation, tuple(operand if isinstance(operand, Node) else number(operand) for operand in operands))


PI = number(math.pi)


class Step(NamedTuple):
    """A node, whose operands are the positions of earlier steps."""

    operation: str
    operands: tuple[int, ...]
    leaf: Leaf


def in_order(roots: Iterable[Node], done: Container[object] = ()) -> Iterator[Node]:
    """Every node under the roots once, each after its operands. The graph may be deeper than Python's stack.

    Operands that are `done` are passed over, with all that is under them.
    """
    seen: set[Node] = set()
    for root in roots:
        stack = [root]
        while stack:
            waiting = [operand for operand in stack[-1].operands if operand not in seen and operand not in done]
            if waiting:
                stack.extend(reversed(waiting))
            elif (node := stack.pop()) not in seen:
                seen.add(node)
                yield node


def rebuilt(root: Node, change: Callable[[Node], Node]) -> Node:
    """The graph with each node, from the leaves up, replaced by change(node). Parts that are alike become one."""
    results: dict[Node, Node] = {}
    distinct: dict[tuple[object, ...], Node] = {}
    for node in in_order([root]):
        operands = tuple(results[operand] for operand in node.operands)
        key = (node.operation, operands, node.leaf, type(node.leaf))
        if key not in distinct:
            distinct[key] = change(Node(node.operation, operands, node.leaf))
        results[node] = distinct[key]
    return results[root]


def renamed(root: Node, nodes: Mapping[str, Node]) -> Node:
    """The graph with these nodes in place of some names."""
    return rebuilt(root, lambda node: nodes.get(str(node.leaf), node) if node.operation == "name" else node)


class Schedule:
    """The steps that compute some nodes, with each common part only once.

    Attributes:
        steps: in order. The first root needs only those up to its own.
        outputs: the position of each root among them.
    """

    def __init__(self, roots: Sequence[Node]) -> None:
        positions: dict[Node, int] = {}
        distinct: dict[tuple[Step, type], int] = {}
        for node in in_order(roots):
            step = Step(node.operation, tuple(positions[operand] for operand in node.operands), node.leaf)
            positions[node] = distinct.setdefault((step, type(step.leaf)), len(distinct))
        self.steps = [step for step, _ in distinct]
        self.outputs = [positions[root] for root in roots]

        last_use = {operand: k for k, step in enumerate(self.steps) for operand in step.operands}
        self._spent: list[list[int]] = [[] for _ in self.steps]
        for operand in last_use.keys() - self.outputs:
            self._spent[last_use[operand]].append(operand)

    def run(self, leaf: Callable[[Step], Value], operate: Callable[..., Value]) -> list[Value]:
        """The value of each root, from leaf(step) and operate(operation, *values). Spent values are freed."""
        values: dict[int, Value] = {}
        for k, step in enumerate(self.steps):
            if step.operands:
                values[k] = operate(step.operation, *[values[operand] for operand in step.operands])
            else:
                values[k] = leaf(step)
            for operand in self._spent[k]:
                del values[operand]
        return [values[output] for output in self.outputs]
