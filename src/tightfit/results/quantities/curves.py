"""What an inverse reading needs of a fitted curve: its slope, and its value at another input for each draw."""

from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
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


def given_names(model: TableModel, sought: str) -> list[str]:
    """The further inputs, and if the left side has the sought one, the column that is read."""
    left = model.left_side
    beside = sorted(left.names) if left is not None and sought in left.names else []
    return [name for name in dict.fromkeys([*model.inputs, *beside]) if name != sought]


class InvertedCurve:
    """A model along one input, at its fitted parameters. It has a `graph` if it can be written as an expression.

    If the left side has that input too, the graph is the model less the left side.

    Args:
        model, params, sought: the fit, and the input.
        given: for each reading, a row with the values of `given_names`.
    """

    def __init__(self, model: TableModel, params: Floats, sought: str, given: Floats | None) -> None:
        self._params = params
        self._curve = model.curve(params)
        self.input = sought
        self.given = {} if given is None else dict(zip(given_names(model, sought), given.T, strict=True))
        # A backtick cannot be part of a column's name, so these names are free.
        self.parameters = [f"`{k}`" for k in range(len(params))]
        self.graph = model.graph([named(name) for name in self.parameters])
        if self.graph is None and (
            self.given or self._curve is None or self._curve.at(self._curve.frame_inputs).target is None
        ):
            raise InputError(
                'An inverse reading as a quantity needs the model as an expression, such as "a * x**b". A spline will '
                "do only for one input, which the left side does not use. For any other model, ask for the budget."
            )
        if self.graph is not None and model.left_side is not None and sought in model.left_side.names:
            self.graph = self.graph - model.left_side.root

    @cached_property
    def _program(self) -> Program:
        assert self.graph is not None
        return Program(
            [Expression("the model", self.graph)], [self.input, *self.given, *self.parameters], by=[self.input]
        )

    def _paired(self, inputs: Floats, params: Floats) -> Floats:
        """The model at a row of inputs for each element, whose columns go with the rows of `params`."""
        if self.graph is not None:
            given = [column[:, None] for column in self.given.values()]
            return self._program.values([inputs, *given, *params.T])[..., 0]
        assert self._curve is not None
        flat = inputs.ravel()
        defined = self._curve.defined(flat)
        terms = np.full((len(flat), params.shape[1]), np.nan)
        if defined.any():
            terms[defined] = self._curve.at(flat[defined]).target
        return (terms.reshape(*inputs.shape, -1) * params).sum(axis=2)

    def slopes(self, inputs: Floats) -> Floats:
        """Those of the fitted curve."""
        params = self._params
        if self.graph is not None:
            return self._program.jacobian([inputs, *self.given.values(), *params])[:, 0, 0]
        assert self._curve is not None
        nearby = inputs[:, None] + SLOPE_STEP * np.ptp(self._curve.ends) * np.array([-1.0, 0.0, 1.0])
        return np.nanmean(np.diff(self._paired(nearby, params[None])) / np.diff(nearby), axis=1)

    def slope_limits(self, least: Floats, greatest: Floats, lower: Floats, upper: Floats) -> Floats:
        """Guaranteed ones between each least and greatest input, for any parameters between `lower` and `upper`."""
        unlimited = np.array([[-np.inf, np.inf]])
        if self.graph is None:
            return unlimited
        ends = [
            np.column_stack([x, *self.given.values(), np.tile(side, (len(x), 1))])
            for x, side in ((least, lower), (greatest, upper))
        ]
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
