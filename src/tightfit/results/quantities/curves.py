"""What an inverse reading needs of a fitted curve: its slope, and its value at another input for each draw."""

from functools import cached_property

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Quantities
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import named
from tightfit.expressions.program import Program
from tightfit.results.budget.questions import SLOPE_STEP
from tightfit.results.table_model import TableModel

#: The search for an inverse reading at each draw ends at a step of this share of their spread.
SETTLED = 1e-5
MOST_STEPS = 60
#: Over less than this share of an input, the slope of a secant is lost in rounding.
SHORTEST_SECANT = 1e-9


class InvertedCurve:
    """A model of one input, at its fitted parameters. It has a `graph` if it can be written as an expression."""

    def __init__(self, model: TableModel, params: Floats) -> None:
        curve = model.curve(params)
        assert curve is not None
        self._curve = curve
        self._model = model
        self.input = model.inputs[0]
        # A backtick cannot be part of a column's name, so these names are free.
        self.parameters = [f"`{k}`" for k in range(len(params))]
        self.graph = model.graph([named(name) for name in self.parameters])
        if self.graph is None and self.at(curve.frame_inputs).target is None:
            raise InputError('An inverse reading as a quantity needs the model as an expression, such as "a * x**b".')

    def at(self, inputs: Floats) -> Quantities:
        """The model at these inputs."""
        return self._model.quantities(pd.DataFrame({self.input: inputs}), self._curve.params)

    @cached_property
    def _program(self) -> Program:
        assert self.graph is not None
        return Program([Expression("the model", self.graph)], [self.input, *self.parameters], by=[self.input])

    def _paired(self, inputs: Floats, params: Floats) -> Floats:
        """The model at a row of inputs for each element, whose columns go with the rows of `params`."""
        if self.graph is not None:
            return self._program.values([inputs, *params.T])[..., 0]
        flat = inputs.ravel()
        defined = self._curve.defined(flat)
        terms = np.full((len(flat), params.shape[1]), np.nan)
        if defined.any():
            terms[defined] = self._curve.at(flat[defined]).target
        return (terms.reshape(*inputs.shape, -1) * params).sum(axis=2)

    def slopes(self, inputs: Floats) -> Floats:
        """Those of the fitted curve."""
        params = self._curve.params
        if self.graph is not None:
            return self._program.jacobian([inputs, *params])[:, 0, 0]
        nearby = inputs[:, None] + SLOPE_STEP * np.ptp(self._curve.ends) * np.array([-1.0, 0.0, 1.0])
        return np.nanmean(np.diff(self._paired(nearby, params[None])) / np.diff(nearby), axis=1)

    def slope_limits(self, least: Floats, greatest: Floats, lower: Floats, upper: Floats) -> Floats:
        """Guaranteed ones between each least and greatest input, for any parameters between `lower` and `upper`."""
        unlimited = np.array([[-np.inf, np.inf]])
        if self.graph is None:
            return unlimited
        ends = [np.column_stack([x, np.tile(side, (len(x), 1))]) for x, side in ((least, lower), (greatest, upper))]
        ranges = self._program.enclose(*ends)
        return np.where(ranges.continuous, np.hstack([ranges.slope_lower[:, 0], ranges.slope_upper[:, 0]]), unlimited)

    def secants(self, inputs: Floats, tangents: Floats, residuals: Floats, params: Floats) -> Floats:
        """The slopes s for which each draw's curve passes its reading at input − residual / s; NaN if none is found."""
        start = inputs[:, None]
        level = self._paired(start, params)
        slopes = np.broadcast_to(tangents[:, None], np.broadcast_shapes(residuals.shape, level.shape))
        steps = -residuals / slopes
        shortest = SHORTEST_SECANT * np.abs(start)
        tolerance = SETTLED * np.abs(np.nan_to_num(steps)).mean(axis=1, keepdims=True) + shortest
        for _ in range(MOST_STEPS):
            moved = start + steps
            slopes = np.where(np.abs(steps) > shortest, (self._paired(moved, params) - level) / (moved - start), slopes)
            is_moving = np.abs(residuals / slopes + steps) > tolerance
            steps = -residuals / slopes
            if not is_moving.any():
                break
        return np.where(is_moving | (slopes * tangents[:, None] <= 0), np.nan, slopes)
