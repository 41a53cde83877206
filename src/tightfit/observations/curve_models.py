"""A model at some rows of data, whether an expression or a Python function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tightfit._kernels.intervals import Tape
from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.threads import slices
from tightfit.errors import InputError
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.curve import Curve

#: Values are made in blocks of about this many numbers, which stay in the cache.
BLOCK_NUMBERS = 2**15
#: A difference quotient takes a step of this share of the parameter: the cube root of a double's precision.
DIFFERENCE_STEP = 6e-6
#: A parameter near 0 counts for that as this share of its typical size.
NEAR_ZERO = 1e-2


def _real(returned: Any) -> Floats:
    """What a function returned, as doubles."""
    try:
        values = np.asarray(returned)
    except ValueError as error:
        raise InputError(f"The model must return one number for each row ({error}).") from None
    if values.dtype.kind == "c" and (np.abs(values.imag) > 0).any():
        raise InputError(
            "The model returns complex numbers, but the readings are real. Return what was measured, such as the "
            "real part or abs(...)."
        )
    return np.asarray(values.real, float)


@dataclass(frozen=True)
class Function:
    """f(x, *params), as SciPy has it.

    Attributes:
        limits: the parameters' bounds, outside which it is never called.
        typical: their typical sizes.
        broadcasts: one call serves many choices of parameters.
    """

    call: Callable[..., Any]
    limits: Floats
    typical: Floats
    broadcasts: bool = False

    @classmethod
    def tried(cls, call: Callable[..., Any], inputs: Floats, limits: Floats, typical: Floats, start: Floats) -> Self:
        """Find out whether columns of parameters give the same values as one call for each."""
        plain = cls(call, limits, typical)
        count = 4 if len(inputs) == 3 else 3  # unlike the number of rows, so that a wrong shape shows
        nudges = np.random.default_rng(0).uniform(-0.1, 0.1, (count, len(start)))
        params = (start + nudges * typical).clip(*limits)
        one_by_one = plain.values(params, inputs)
        try:
            together = replace(plain, broadcasts=True).values(params, inputs)
        except Exception:  # whatever a function that wants plain numbers raises
            return plain
        agree = np.isfinite(one_by_one).any() and np.allclose(together, one_by_one, 1e-13, 0, equal_nan=True)
        return replace(plain, broadcasts=bool(agree))

    def values(self, params: Floats, inputs: Floats) -> Floats:
        """For each row of `params` (down), at each row of `inputs` (across). x is the one input, or a row for each."""
        x = inputs[:, 0] if inputs.shape[1] == 1 else inputs.T
        with np.errstate(all="ignore"):
            if self.broadcasts:
                values = _real(self.call(x.copy(), *params.T[:, :, None].copy()))
                rows = values if values.ndim == 2 else [values]
            else:
                rows = [self._one_call(x, row, len(inputs)) for row in params]
        if len(rows) != len(params) or any(len(row) != len(inputs) for row in rows[: 1 if self.broadcasts else None]):
            raise InputError(f"The model must return one value for each of the {len(inputs)} rows.")
        return np.reshape(rows, (len(params), len(inputs)))

    def _one_call(self, x: Floats, params: Floats, count: int) -> Floats:
        try:
            if np.isfinite(params).all():
                return _real(self.call(x.copy(), *params)).flatten()
        except ArithmeticError:
            pass
        except ValueError as error:
            if "math domain" not in str(error) and "expected a" not in str(error):  # the math module's way to say NaN
                raise
        return np.full(count, np.nan)

    def slopes(self, params: Floats, inputs: Floats, by: tuple[int, ...]) -> list[Floats]:
        """As for an expression, from differences. Where calls are costly they are taken on one side only."""
        found = [self.values(params, inputs)]
        for j in by:
            step = DIFFERENCE_STEP * np.maximum(np.abs(params[:, j]), NEAR_ZERO * self.typical[j])
            if not self.broadcasts:
                step = np.where(params[:, j] + step > self.limits[1, j], -step, step)
            ahead = self._moved(params, j, step)
            behind = self._moved(params, j, -step) if self.broadcasts else params
            rise = self.values(ahead, inputs) - (self.values(behind, inputs) if self.broadcasts else found[0])
            found.append(rise / (ahead[:, j] - behind[:, j])[:, None])
        return found

    def _moved(self, params: Floats, position: int, step: Floats) -> Floats:
        moved = params.copy()
        moved[:, position] = (params[:, position] + step).clip(*self.limits[:, position])
        return moved


@dataclass(frozen=True)
class Model:
    """`terms` has a row for each reading: an expression's terms, or a function's inputs."""

    form: Curve | Function
    terms: Approximate

    @property
    def inputs(self) -> Floats:
        """The values of the terms."""
        return self.terms.values

    @property
    def is_costly(self) -> bool:
        """Whether each choice of parameters takes a call of Python."""
        return isinstance(self.form, Function) and not self.form.broadcasts

    @property
    def tape(self) -> Tape | None:
        """For interval arithmetic, which a Python function does not allow."""
        return self.form.tape(self.terms) if isinstance(self.form, Curve) else None

    def of_rows(self, rows: slice | Ints) -> "Model":
        """The same at fewer rows."""
        return Model(self.form, self.terms.indexed(rows))

    def blocks(self, count: int) -> list[slice]:
        """How to divide so many choices of parameters. There is always at least one block."""
        return slices(count, max(1, BLOCK_NUMBERS // max(len(self.inputs), 1))) or [slice(0)]

    def reduced(self, params: Floats, reduce: Callable[[Floats], Any]) -> Any:
        """reduce(values) for the rows of `params`, a block at a time."""
        results = []
        for block in self.blocks(len(params)):
            values = self.form.slopes(params[block], self.inputs, ())[0]
            results.append(reduce(np.broadcast_to(values, (len(params[block]), len(self.inputs)))))
        return np.concatenate(results)

    def values(self, params: Floats) -> Floats:
        """For one choice of parameters, or a row for each of several. NaN where the model is undefined."""
        return self.reduced(np.atleast_2d(params), np.asarray).reshape(*params.shape[:-1], len(self.inputs))
