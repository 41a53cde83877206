"""A formula whose inputs have errors."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tightfit._utils.arrays import EPS, Floats
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.derivatives import depending_on, gradient
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import Node, named, number
from tightfit.expressions.program import Program
from tightfit.observations.forward import Matrix
from tightfit.observations.readings import Readings
from tightfit.posteriors.feasible.union import UnionSet
from tightfit.posteriors.inputs.ends import intervals
from tightfit.posteriors.inputs.linear import TermSlopes, linear_cases
from tightfit.posteriors.measurement import Inputs, Measurement, NoGuarantee
from tightfit.regression.design import Design
from tightfit.regression.factors import Factor

#: Each input's interval is cut into at most so many pieces, which together have at most so many terms.
MAX_PIECES = 64
MAX_PIECE_NUMBERS = 2**16


@dataclass(frozen=True)
class FormulaInputs(Inputs):
    """The left side may have errors in its columns too."""

    design: Design

    def readings_in(self, frame: pd.DataFrame, readings: Readings, *, strict: bool) -> Readings:
        X = self.design.regressors(frame, strict=strict)
        y = self.design.readings(frame, strict=strict)
        return replace(readings, model=Matrix(X.values, X.rounding), y=y.values, y_rounding=y.rounding)

    def guaranteed_set(self, measurement: Measurement) -> UnionSet:
        return UnionSet(linear_cases(measurement, self._term_slopes(intervals(measurement))))

    def _term_slopes(self, true_inputs: tuple[Floats, Floats]) -> TermSlopes:
        """By interval arithmetic on the formula's own expressions."""
        design = self.design
        scope = Scope(self.frame, design.origins, design.constants)
        exact: dict[str, Approximate] = {}
        roots = [design.grammar.left.expression.root]
        for block in design.blocks:
            products = [number(-1)]
            for factor, reduced in block:  # the columns of the first factor change fastest
                products = [old * new for new in self._nodes(factor, reduced, scope, exact) for old in products]
            roots += products
        expressions = [Expression(design.grammar.text, root) for root in roots]
        for name in {name for expression in expressions for name in expression.names} - {*self.names, *exact}:
            exact[name] = scope.doubles(Expression(name, named(name)))

        is_straight = not any(depending_on(slope, self.names) for root in roots for slope in gradient(root, self.names))
        pieces = self._pieces(true_inputs, 1 if is_straight else MAX_PIECE_NUMBERS // (len(self.frame) * len(roots)))
        corners = np.array([value.interval() for value in exact.values()]).reshape(len(exact), 2, 1, len(self.frame))
        corners = np.broadcast_to(corners.transpose(1, 2, 3, 0), (*pieces.shape[:-1], len(exact)))
        program = Program(expressions, [*self.names, *exact], by=self.names)
        found = program.enclose(*np.concatenate([pieces, corners], axis=-1))

        slopes = np.stack([found.slope_lower, found.slope_upper]).swapaxes(-1, -2)
        is_smooth = found.continuous.all(axis=(0, 2)) & np.isfinite(slopes).all(axis=(0, 1, 3, 4))
        least, most = np.where(is_smooth[:, None, None], slopes, 0.0)
        middle = least / 2 + most / 2
        return TermSlopes(middle, np.maximum(most - middle, middle - least) * (1 + 4 * EPS), is_smooth, is_straight)

    def _pieces(self, true_inputs: tuple[Floats, Floats], affordable: int) -> Floats:
        """The lower and the upper ends of equal pieces of the inputs' intervals. Only a single input is divided."""
        count = min(max(affordable, 1), MAX_PIECES) if len(self.names) == 1 else 1
        ends = np.linspace(*true_inputs, count + 1).clip(*true_inputs)
        return np.stack([ends[:-1], ends[1:]])

    def _nodes(self, factor: Factor, reduced: bool, scope: Scope, exact: dict[str, Approximate]) -> list[Node]:
        """The graph of each of a factor's columns. Those that have no errors are added to the `exact` columns."""
        basis = self.design.bases[factor]
        if not set(factor.columns) & set(self.names):
            columns = basis.columns(scope, reduced)
            # A backtick cannot be part of a column's name, so these names are free.
            names = [f"`{len(exact) + k}`" for k in range(columns.values.shape[1])]
            exact |= {name: columns.indexed(np.s_[:, k]) for k, name in enumerate(names)}
            return [named(name) for name in names]
        graphs = basis.graphs()
        if graphs is None:
            raise NoGuarantee(f"the slope of {factor.label} cannot be bounded, as that of plain powers can")
        return graphs
