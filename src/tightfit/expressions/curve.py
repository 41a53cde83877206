"""An expression as a model: a function of some parameters, at the rows of a table."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tightfit._kernels.intervals import Tape
from tightfit._utils.arrays import EPS, Floats
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.derivatives import depending_on, gradient
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import Node, Schedule, apply, in_order, named, rebuilt
from tightfit.expressions.program import Code, Program


class Curve:
    """Every name of the expression that is no parameter is an input.

    The largest parts that use inputs and no parameter are its `terms`. They are evaluated once for each row, as a
    formula's terms are, so that integers and times in them are exact and their rounding errors are known.

    >>> from tightfit.expressions.curve import Curve
    >>> from tightfit.expressions.expression import Expression
    >>> curve = Curve(Expression.parse("a * exp(-b * (t - t0))"), ["a", "b"])
    >>> curve.inputs, len(curve.terms)
    (('t', 't0'), 1)
    """

    def __init__(self, expression: Expression, parameters: Sequence[str]) -> None:
        self.expression = expression
        self.parameters = tuple(parameters)
        self.inputs = tuple(name for name in expression.names if name not in parameters)
        [self._root], terms = split_terms([expression.root], self.parameters, self.inputs)
        self.terms = [Expression(expression.text, term) for term in terms.values()]
        self._term_names = tuple(terms)
        self._of_terms = Program([Expression(expression.text, self._root)], [*parameters, *terms], by=parameters)
        self._schedules: dict[tuple[int, ...], Schedule] = {}

    @cached_property
    def program(self) -> Program:
        """The whole expression, as a function of the parameters and then the inputs."""
        return Program([self.expression], [*self.parameters, *self.inputs], by=self.parameters)

    @property
    def of_terms(self) -> tuple[Node, tuple[str, ...]]:
        """The graph, and its names: those of the parameters, and then one for each of the `terms`."""
        return self._root, self._of_terms.names

    def terms_in(self, scope: Scope) -> Approximate:
        """A row of terms for each row of a table."""
        return terms_in(self.terms, scope)

    def slopes(self, params: Floats, terms: Floats, by: tuple[int, ...]) -> list[Floats]:
        """The model's values, and then its derivative by each of the parameters at the positions `by`.

        Each broadcasts to a row for each row of `params`, and a column for each row of `terms`.
        """
        return self.slopes_by_row(list(params.T[:, :, None]), terms, by)

    def slopes_by_row(self, params: Sequence[Floats], terms: Floats, by: tuple[int, ...]) -> list[Floats]:
        """The same, from an array for each parameter, which may differ from one row of terms to the next."""
        if by not in self._schedules:
            derivatives = gradient(self._root, [self.parameters[j] for j in by]) if by else []
            self._schedules[by] = Schedule([self._root, *derivatives])
        return self._of_terms.run(self._schedules[by], [*params, *terms.T])

    def plus_linear(self, terms: Approximate, columns: Floats) -> tuple["Curve", Approximate]:
        """The model plus a further parameter times each of the `columns`, and its terms at the same rows."""
        factors = [f"`factor {len(self.parameters) + k}`" for k in range(columns.shape[1])]
        return self._plus_products(self._root, [*self.parameters, *factors], factors, terms, columns)

    def with_linear_rows(self, terms: Approximate, rows: Floats) -> tuple["Curve", Approximate]:
        """The model and its terms, followed by further readings whose values are rows @ parameters."""
        count = len(terms.values)
        padded = terms.indexed(np.r_[np.arange(count), np.zeros(len(rows), int)])
        is_reading = np.arange(count + len(rows)) < count
        columns = np.column_stack([np.pad(rows, ((count, 0), (0, 0))), is_reading])
        # A gate gives 0 in those rows, even where the model is undefined.
        gated = apply("gate", named(f"`column {len(self.parameters)}`"), self._root)
        return self._plus_products(gated, self.parameters, self.parameters, padded, columns)

    def _plus_products(
        self, root: Node, parameters: Sequence[str], factors: Sequence[str], terms: Approximate, columns: Floats
    ) -> tuple["Curve", Approximate]:
        """The curve of root + each factor times its column, and its terms."""
        added = [f"`column {k}`" for k in range(columns.shape[1])]
        for factor, column in zip(factors, added, strict=False):
            root = apply("add", root, apply("multiply", named(factor), named(column)))
        curve = Curve(Expression(self.expression.text, root), parameters)
        order = [[*self._term_names, *added].index(str(term.root.leaf)) for term in curve.terms]
        values = np.hstack([terms.values, columns])
        errors = np.hstack([terms.error, np.where(columns == 1, 0.0, 2 * EPS * np.abs(columns))])
        return curve, Approximate(values[:, order], absolute=errors[:, order])

    def tape(self, terms: Approximate) -> Tape:
        """The model and its derivatives for interval arithmetic, at rows of terms."""
        code = Code.of(self._of_terms.slope_schedule, self.parameters, self._term_names)
        with np.errstate(all="ignore"):
            columns = np.stack(terms.interval(), axis=2)
        columns[~np.isfinite(columns).all(axis=2)] = -np.inf, np.inf
        constants = np.broadcast_to(code.constants, (len(columns), *code.constants.shape))
        return Tape(code.rows, code.outputs, np.ascontiguousarray(np.concatenate([columns, constants], axis=1)))


def terms_in(terms: Sequence[Expression], scope: Scope) -> Approximate:
    """A row of the terms' values for each row of a table."""
    values = np.empty((len(scope.frame), len(terms)), order="F")
    errors = np.empty_like(values)
    with np.errstate(all="ignore"):
        for k, term in enumerate(terms):
            found = scope.doubles(term)
            values[:, k] = found.values
            errors[:, k] = found.error
    return Approximate(values, absolute=errors)


def split_terms(
    roots: Sequence[Node], parameters: Sequence[str], inputs: Sequence[str]
) -> tuple[list[Node], dict[str, Node]]:
    """The graphs with a name in place of each term, and the terms by those names."""
    root = rebuilt(Node("all", tuple(roots)), lambda node: node)
    varying = depending_on(root, parameters)
    of_data = depending_on(root, inputs) - varying
    names: dict[Node, str] = {}
    replaced: dict[Node, Node] = {}

    def replacement(node: Node) -> Node:
        if node in of_data:
            # A backtick cannot be part of a parameter's name, so these names are free.
            return named(names.setdefault(node, f"`{len(names)}`"))
        return replaced.get(node, node)

    for node in in_order(root.operands):
        if node in varying:
            replaced[node] = Node(node.operation, tuple(map(replacement, node.operands)), node.leaf)
    return list(map(replacement, root.operands)), {name: node for node, name in names.items()}
