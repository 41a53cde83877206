"""A model at some rows of data, whether an expression or a Python function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tightfit._kernels.intervals import Tape
from tightfit._utils.arrays import Floats
from tightfit._utils.threads import slices
from tightfit.errors import InputError
from tightfit.expressions.curve import Curve


@dataclass(frozen=True)
class Function:
    """f(x, *params), as SciPy has it. If it `broadcasts`, one call serves many choices of parameters."""

    call: Callable[..., Any]
    broadcasts: bool = False

    @classmethod
    def tried(cls, call: Callable[..., Any], inputs: Floats, prior: Floats) -> Self:
        """Find out whether columns of parameters give the same values as one call for each."""
        count = 3 + (len(inputs) == 3)
        params = np.random.default_rng(0).uniform(prior[0], prior[1], (count, prior.shape[1]))
        one_by_one = cls(call).values(params, inputs)
        try:
            together = cls(call, True).values(params, inputs)
        except Exception:  # whatever a function that wants plain numbers raises
            return cls(call)
        return cls(
            call, bool(np.isfinite(one_by_one).any()) and np.allclose(together, one_by_one, 1e-13, 0, equal_nan=True)
        )

    def values(self, params: Floats, inputs: Floats) -> Floats:
        """As for an expression. x is the one input, or an array with a row for each."""
        x = inputs[:, 0] if inputs.shape[1] == 1 else inputs.T
        with np.errstate(all="ignore"):
            if self.broadcasts:
                values = np.asarray(self.call(x.copy(), *params.T[:, :, None].copy()), float)
            else:
                values = np.array([np.ravel(self.call(x.copy(), *row)) for row in params], float)
        if values.shape != (len(params), len(inputs)):
            raise InputError(f"The model must return one value for each of the {len(inputs)} rows.")
        return values


@dataclass(frozen=True)
class Model:
    """`inputs` has a row for each reading."""

    form: Curve | Function
    inputs: Floats

    @property
    def dear(self) -> bool:
        """Whether each choice of parameters costs a call of Python."""
        return isinstance(self.form, Function) and not self.form.broadcasts

    @property
    def tape(self) -> Tape | None:
        """For interval arithmetic, which a Python function does not allow."""
        return self.form.tape(self.inputs) if isinstance(self.form, Curve) else None

    def reduced(self, params: Floats, reduce: Callable[[Floats], Any]) -> Any:
        """reduce(values) for the rows of `params`, in blocks that stay in the cache."""
        parts = slices(len(params), max(4, 2**15 // max(len(self.inputs), 1))) or [slice(0)]
        return np.concatenate([reduce(self.form.values(params[part], self.inputs)) for part in parts])

    def values(self, params: Floats) -> Floats:
        """For one choice of parameters, or a row for each of several."""
        return self.reduced(np.atleast_2d(params), np.asarray).reshape(*params.shape[:-1], len(self.inputs))
