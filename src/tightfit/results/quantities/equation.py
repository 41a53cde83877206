"""A measurement equation: an expression graph whose names stand for `Leaf`s, for one element or for each of many.

Two further operations appear only here. `within(x, known)` is x, of which the limits of `known` have been proved by
other means. `secant(residual, slope)` is the slope of a fitted curve between an inverse reading and the true input.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Quantities
from tightfit.expressions.graph import Node, apply, in_order, named, number, rebuilt, renamed
from tightfit.results.quantities.variables import Calibration, Variable, digest, new_key, require_agreement

Elements = Ints | slice
#: A sum has a copy of the graph for each element.
MAX_SUMMED = 2000


@dataclass(frozen=True, eq=False)
class Leaf:
    """What a name stands for. Each array has a first axis for the elements, of length 1 if they are all alike."""

    def arrays(self) -> dict[str, np.ndarray]:
        """Those of its fields."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def of_rows(self, rows: Elements) -> Self:
        """For some of the elements."""
        changes: dict[str, Any] = {name: array[rows] for name, array in self.arrays().items() if len(array) > 1}
        return replace(self, **changes) if changes else self

    @property
    def owner(self) -> str:
        """The key of its unknown."""
        return ""

    @property
    def variables(self) -> Sequence[Variable]:
        """The errors that it brings into an equation."""
        return ()

    @cached_property
    def name(self) -> str:
        """Leaves that are alike have one name, so that a source which is used twice counts once."""
        return digest(type(self).__name__, self.owner, *self.arrays().values())


@dataclass(frozen=True, eq=False)
class Known(Leaf):
    """Numbers that are not drawn. Each is within its `limits`, which are a lower and an upper one.

    Two with equal limits need not be equal, so a `key` and their `numbers` tell them apart.
    """

    value: Floats
    limits: Floats
    key: str
    numbers: Ints

    @classmethod
    def exactly(cls, value: Floats) -> "Known":
        """With no room either side."""
        return Known(value, np.column_stack([value, value]), "", np.zeros(1, int))

    @classmethod
    def between(cls, value: Floats, lower: Floats, upper: Floats) -> "Known":
        """Each may be anywhere within its own limits, whatever the others are."""
        return Known(np.array(value), np.column_stack([lower, upper]), new_key(), np.arange(len(value)))

    @property
    def owner(self) -> str:
        return self.key


@dataclass(frozen=True, eq=False)
class Secant(Known):
    """The slope of a fit's curve between each of the `inputs` and a true input. `value` is that of the tangent.

    A model with further columns has the name of the `sought` input, and a row of `given` values for each element.
    """

    inputs: Floats
    fit: Calibration
    sought: str | None = None
    given: Floats | None = None


@dataclass(frozen=True, eq=False)
class Drawn(Leaf):
    """For each element, the draw of a variable that has this number. It is within its `limits`.

    A budget shows it as the input `estimate` + `scale` · draw. Draws with the same label in `repeats` may be those of
    repeated readings, which have the share `steady` of their variance in common.
    """

    variable: Variable
    numbers: Ints
    limits: Floats
    estimate: Floats
    scale: Floats
    repeats: Ints | None = None
    steady: Floats | None = None

    @property
    def value(self) -> Floats:
        """A standardised draw is centred."""
        return np.clip(0.0, *self.limits.T)

    @property
    def owner(self) -> str:
        return self.variable.key

    @property
    def variables(self) -> Sequence[Variable]:
        return [self.variable, *(self.variable.fit.shared if self.variable.fit else ())]


@dataclass(frozen=True, eq=False)
class Combination(Leaf):
    """target @ the parameters of a fit.

    If there is a Python `function`, the leaf is its values at some `rows`, and `target` only their derivatives.
    """

    fit: Calibration
    target: Floats
    rows: Ints | None = None
    function: Quantities | None = None

    def at(self, params: Floats) -> Floats:
        """For each row of parameters (across)."""
        return self.target @ params.T if self.function is None else self.function.at(params).T[self.rows]

    @property
    def value(self) -> Floats:
        """At the fitted parameters."""
        return self.at(self.fit.params[None])[:, 0]

    @cached_property
    def limits(self) -> Floats:
        """Guaranteed ones."""
        if self.function is not None:
            return np.array([[-np.inf, np.inf]])
        return np.column_stack(self.fit.posterior.set.limits(self.target))

    @property
    def owner(self) -> str:
        return self.fit.key

    @property
    def variables(self) -> Sequence[Variable]:
        return self.fit.shared


AnyLeaf = Known | Drawn | Combination


@dataclass(frozen=True, eq=False)
class Equation:
    """A graph and its leaves. `count` is the number of elements, or None for a single value.

    The elements that are `outside` come from beyond a fit's calibrated range.
    """

    root: Node
    leaves: Mapping[str, AnyLeaf] = field(default_factory=dict)
    count: int | None = None
    outside: Bools = field(default_factory=lambda: np.zeros(1, bool))

    @classmethod
    def of(cls, leaf: AnyLeaf, count: int | None = None) -> Self:
        """That of one leaf."""
        return cls(named(leaf.name), {leaf.name: leaf}, count)

    @classmethod
    def constant(cls, values: Floats | np.float64) -> Self:
        """For a number, or for one in each element."""
        if values.ndim:
            return cls.of(Known.exactly(np.asarray(values)), np.size(values))
        value = float(values)
        return cls(number(Fraction(value) if value.is_integer() else value))

    @classmethod
    def joined(cls, build: Callable[..., Node], operands: Sequence["Equation"]) -> Self:
        """build(*roots), element by element."""
        counts = {operand.count for operand in operands} - {None}
        if len(counts - {1}) > 1:
            shown = " and ".join(f"{count:,}" for count in sorted(count or 0 for count in counts))
            raise InputError(f"Arrays of {shown} elements cannot be combined. They need the same length.")
        every = [leaf for operand in operands for leaf in operand.leaves.values()]
        if sum(bool(operand.leaves) for operand in operands) > 1:
            require_agreement(variable for leaf in every for variable in leaf.variables)
        count = max((count for count in counts if count is not None), default=None)
        outside = reduce(np.logical_or, (operand.outside for operand in operands), np.zeros(1, bool))
        return cls(build(*(operand.root for operand in operands)), {leaf.name: leaf for leaf in every}, count, outside)

    @classmethod
    def substituted(cls, root: Node, values: Mapping[str, "Equation"]) -> Self:
        """An expression, with an equation in place of each of its names."""
        used = list(dict.fromkeys(names_in(root)))
        return cls.joined(lambda *roots: renamed(root, dict(zip(used, roots, strict=True))), [values[k] for k in used])

    @property
    def size(self) -> int:
        """The number of values."""
        return 1 if self.count is None else self.count

    def of_rows(self, rows: Ints, *, single: bool = False) -> Self:
        """For some elements, or for a `single` one."""
        leaves = {name: leaf.of_rows(rows) for name, leaf in self.leaves.items()}
        root = renamed(self.root, {name: named(leaf.name) for name, leaf in leaves.items()})
        outside = self.outside[rows] if len(self.outside) > 1 else self.outside
        return type(self)(root, {leaf.name: leaf for leaf in leaves.values()}, None if single else len(rows), outside)

    def total(self) -> Self:
        """The sum of the elements."""
        if self.size > MAX_SUMMED:
            raise InputError(
                f"A sum or a mean takes up to {MAX_SUMMED:,} elements, and these are {self.size:,}. "
                "Average the readings first, and say so with mean_of=."
            )
        return self.joined(_added, [self.of_rows(np.array([row]), single=True) for row in range(self.size)])

    def within(self, value: Floats, lower: Floats, upper: Floats) -> Self:
        """The same, with these guaranteed limits on its `value`."""
        known = Equation.of(Known.between(value, lower, upper))
        return self.joined(lambda *roots: apply("within", *roots), [self, known])

    def choosing(self, **operands: int) -> Self:
        """With one of its operands, by position, in place of each of these operations."""
        root = rebuilt(self.root, lambda n: n.operands[operands[n.operation]] if n.operation in operands else n)
        return replace(self, root=root, leaves={name: self.leaves[name] for name in names_in(root)})

    def __add__(self, other: "Equation") -> Self:
        return self.joined(operator.add, [self, other])

    def __sub__(self, other: "Equation") -> Self:
        return self.joined(operator.sub, [self, other])

    def __mul__(self, other: "Equation") -> Self:
        return self.joined(operator.mul, [self, other])

    def __truediv__(self, other: "Equation") -> Self:
        return self.joined(operator.truediv, [self, other])

    def has(self, operation: str) -> bool:
        """Whether the graph has this operation."""
        return any(node.operation == operation for node in in_order([self.root]))


def names_in(root: Node) -> Iterable[str]:
    """The names under a node, in the order of their use."""
    return (str(node.leaf) for node in in_order([root]) if node.operation == "name")


def _added(*nodes: Node) -> Node:
    """By halves, which keeps both the depth and the rounding small."""
    half = len(nodes) // 2
    return _added(*nodes[:half]) + _added(*nodes[half:]) if half else nodes[0]
