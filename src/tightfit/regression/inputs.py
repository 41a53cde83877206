"""A formula whose inputs have errors."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from tightfit._utils.arrays import EPS, Floats
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.derivatives import depending_on, gradient
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import Node, named, number
from tightfit.expressions.program import Program
from tightfit.noise import Noise
from tightfit.observations.reduction import Part
from tightfit.posteriors.base import Posterior
from tightfit.posteriors.dispatch import posterior_for
from tightfit.posteriors.inputs.linear import TermSlopes, linear_cases
from tightfit.posteriors.inputs.model import NoGuarantee, NoisyInputs
from tightfit.posteriors.inputs.posterior import InputPosterior
from tightfit.problem import Problem
from tightfit.regression.design import Design
from tightfit.regression.factors import Factor
from tightfit.results.input_noise import InputNoise
from tightfit.results.input_problem import InputProblem
from tightfit.solvers.squares import Squares
from tightfit.tables.source import Table

#: Each input's interval is cut into at most so many pieces, which together have at most so many terms.
MAX_PIECES = 64
MAX_PIECE_NUMBERS = 2**16


class FormulaInputs(NoisyInputs):
    """`part` holds the rows as they were read. The left side may have errors in its columns too."""

    def __init__(self, design: Design, table: Table, part: Part, stated: InputNoise) -> None:
        readings = part.readings
        bounds = np.array([readings.lower, readings.upper])
        super().__init__(table.frame, list(stated.stated), stated.sources(table), part.noise, readings.y, bounds)
        self._design = design
        self._readings = readings

    def linearised(self, frame: pd.DataFrame, params: Floats) -> tuple[Floats, Floats, Floats]:
        X = self._design.regressors(frame, strict=False).values
        return self._design.readings(frame, strict=False).values, X @ params, X

    def posterior(self, frame: pd.DataFrame, rows: np.ndarray, shifts: Floats | None, noise: Noise) -> Posterior:
        X = self._design.regressors(frame)
        y = self._design.readings(frame)
        readings = replace(self._readings, X=X.values, labels=frame.index, X_rounding=X.rounding, y_rounding=y.rounding)
        return posterior_for(replace(readings, y=y.values if shifts is None else y.values + shifts), noise)

    def start(self) -> Floats:
        return self._least_squares

    @cached_property
    def _least_squares(self) -> Floats:
        self._readings.require_distinct_terms()
        return Squares.of(self._readings.X, self._readings.y).center.clip(*self.bounds)

    def cases(self) -> list[Posterior]:
        return linear_cases(self, self._readings, self._term_slopes())

    def _term_slopes(self) -> TermSlopes:
        """By interval arithmetic on the formula's own expressions."""
        design = self._design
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
        pieces = self._pieces(1 if is_straight else MAX_PIECE_NUMBERS // (self.count * len(roots)))
        corners = np.array([value.interval() for value in exact.values()]).reshape(len(exact), 2, 1, self.count)
        corners = np.broadcast_to(corners.transpose(1, 2, 3, 0), (*pieces.shape[:-1], len(exact)))
        program = Program(expressions, [*self.names, *exact], by=self.names)
        found = program.enclose(*np.concatenate([pieces, corners], axis=-1))

        slopes = np.stack([found.slope_lower, found.slope_upper]).swapaxes(-1, -2)
        is_smooth = found.continuous.all(axis=(0, 2)) & np.isfinite(slopes).all(axis=(0, 1, 3, 4))
        least, most = np.where(is_smooth[:, None, None], slopes, 0.0)
        middle = least / 2 + most / 2
        return TermSlopes(middle, np.maximum(most - middle, middle - least) * (1 + 4 * EPS), is_smooth, is_straight)

    def _pieces(self, affordable: int) -> Floats:
        """The lower and the upper ends of equal pieces of the inputs' intervals. Only a single input is divided."""
        count = min(max(affordable, 1), MAX_PIECES) if len(self.names) == 1 else 1
        ends = np.linspace(*self.intervals, count + 1).clip(*self.intervals)
        return np.stack([ends[:-1], ends[1:]])

    def _nodes(self, factor: Factor, reduced: bool, scope: Scope, exact: dict[str, Approximate]) -> list[Node]:
        """The graph of each of a factor's columns. Those that have no errors are added to the `exact` columns."""
        basis = self._design.bases[factor]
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


class FormulaInputProblem(InputProblem, Problem):
    """The `problem` of such a fit."""

    def __init__(self, design: Design, table: Table, part: Part, stated: InputNoise) -> None:
        self.readings = part.readings
        self._noise = part.noise
        super(Problem, self).__init__(InputPosterior(FormulaInputs(design, table, part, stated)), design.names)
