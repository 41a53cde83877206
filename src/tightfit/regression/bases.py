"""The columns of X that one factor gives, once it has met its data."""

import ast
import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.expressions.approximate import Approximate, operate
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.graph import Node, number
from tightfit.regression.factors import Factor


class FactorBasis(ABC):
    """A factor's columns. If they add up to a constant, a term may use them `reduced`, without that constant."""

    #: Whether the columns add up to a constant.
    spans_intercept = False

    def __init__(self, factor: Factor) -> None:
        self.factor = factor

    @abstractmethod
    def labels(self, reduced: bool) -> list[str]:
        """A name for each column."""

    def short_labels(self, reduced: bool) -> list[str]:
        """Names that read better, for use if no two parameters then have the same."""
        return self.labels(reduced)

    @abstractmethod
    def columns(self, scope: Scope, reduced: bool) -> Approximate:
        """A row for each row of the data. It is NaN where the factor is undefined."""

    def graphs(self) -> list[Node] | None:
        """Each column as an expression, if it is one."""
        return None

    def combination(self, weights: Floats, reduced: bool, fitted: Scope) -> Node:
        """The columns times their weights, as one expression that holds over the range of the `fitted` rows."""
        graphs = self.graphs()
        assert graphs is not None, "a basis whose columns are no expressions must write its own"
        return weighted_sum(weights, graphs)

    def why_undefined(self, scope: Scope) -> str:
        """What a message adds, if some of these rows are undefined."""
        return ""

    def state(self) -> dict[str, Any]:
        """What it learned from the data, in plain values."""
        return {}


class Single(FactorBasis):
    """An expression as it stands."""

    def labels(self, reduced: bool) -> list[str]:
        return [self.factor.label]

    def columns(self, scope: Scope, reduced: bool) -> Approximate:
        return scope.doubles(self.factor.expression).indexed(np.s_[:, None])

    def graphs(self) -> list[Node]:
        return [self.factor.expression.root]


class Powers(FactorBasis):
    """poly(x, degree, raw=True)."""

    def __init__(self, factor: Factor) -> None:
        super().__init__(factor)
        self.degree = degree_of(factor)

    def labels(self, reduced: bool) -> list[str]:
        return [f"{self.factor.label}[{k}]" for k in range(self.degree)]

    def short_labels(self, reduced: bool) -> list[str]:
        base = ast.unparse(self.factor.tree)
        base = base.strip("`") if re.fullmatch(r"[\w.]+|`[^`]*`|\w+\([^()]*\)", base) else f"({base})"
        return [base, *(f"{base}^{power}" for power in range(2, self.degree + 1))]

    def columns(self, scope: Scope, reduced: bool) -> Approximate:
        base = scope.doubles(self.factor.expression)
        exponents = [Approximate(np.array([float(power)])) for power in range(2, self.degree + 1)]
        powers = [base, *(operate("power", base, exponent) for exponent in exponents)]
        values = np.column_stack([power.values for power in powers])
        if base.absolute is None:
            return Approximate(values, powers[-1].relative)
        return Approximate(values, absolute=np.column_stack([power.error for power in powers]))

    def graphs(self) -> list[Node]:
        base = self.factor.expression.root
        return [base, *(base**power for power in range(2, self.degree + 1))]


def weighted_sum(weights: Floats, graphs: list[Node]) -> Node:
    """Without the terms that have no weight."""
    pairs = [(weight, graph) for weight, graph in zip(weights, graphs, strict=True) if weight]
    terms = [graph if weight == 1 else number(Fraction(weight)) * graph for weight, graph in pairs]
    return reduce(operator.add, terms) if terms else number(0)


def degree_of(factor: Factor) -> int:
    """That of poly(...), which must say whether it means plain powers."""
    if not isinstance(factor.options.get("raw"), bool):
        raise InputError(
            f"{factor.label} would give coefficients of orthogonal polynomials, not of powers. "
            "Add raw=True for powers, or raw=False if you mean that."
        )
    return checks.parameter_count(checks.whole(factor.options.get("degree", 1), "The degree of poly", 1))


@contextmanager
def reporting_options(factor: Factor) -> Iterator[None]:
    """Turn formulaic's complaints about a factor's options into an InputError."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise InputError(f"The term {factor.expression} cannot be made: {error}") from None
