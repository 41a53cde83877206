"""An expression as a model: a function of some parameters, at rows of inputs."""

from collections.abc import Sequence

import numpy as np

from tightfit._kernels.intervals import Tape
from tightfit._utils.arrays import EPS, Floats
from tightfit.expressions.expression import Expression
from tightfit.expressions.program import Code, Program


class Curve:
    """Every name of the expression that is no parameter is an input."""

    def __init__(self, expression: Expression, parameters: Sequence[str]) -> None:
        self.parameters = tuple(parameters)
        self.inputs = tuple(name for name in expression.names if name not in parameters)
        self.program = Program([expression], [*self.parameters, *self.inputs], by=self.parameters)

    def values(self, params: Floats, inputs: Floats) -> Floats:
        """For each row of `params` (down), at each row of `inputs` (across). NaN where the model is undefined."""
        values = self.program.run(self.program.value_schedule, [*params.T[:, :, None], *inputs.T])[0]
        return np.broadcast_to(values, (len(params), len(inputs)))

    def tape(self, inputs: Floats) -> Tape:
        """For rows of inputs. A number that is not whole stands for a decimal, which may be an ulp or two away."""
        code = Code.of(self.program.slope_schedule, self.parameters, self.inputs)
        is_whole = (inputs == inputs.round()) & (np.abs(inputs) < 2**53)
        rounding = np.where(is_whole, 0.0, 2 * EPS * np.abs(inputs))
        columns = np.stack([inputs - rounding, inputs + rounding], axis=2)
        constants = np.broadcast_to(code.constants, (len(inputs), *code.constants.shape))
        return Tape(code.rows, code.outputs, np.ascontiguousarray(np.concatenate([columns, constants], axis=1)))
