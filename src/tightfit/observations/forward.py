"""The kinds of model. Each gives its values and derivatives at the rows of a record, and if it can, encloses them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tightfit._kernels.intervals import Tape
from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.threads import slices
from tightfit.errors import InputError
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.curve import Curve
from tightfit.observations.parameters import Parameters
from tightfit.sets.paving import LocalTapes

#: Values are made in blocks of about this many numbers, which stay in the cache.
BLOCK_NUMBERS = 2**15
#: A difference quotient takes a step of this share of the parameter: the cube root of a double's precision.
DIFFERENCE_STEP = 6e-6
#: A parameter near 0 counts for that as this share of its typical size.
NEAR_ZERO = 1e-2

# glibc gives freed memory back to the system once that is twice the largest array that it has seen freed. Each block
# would then wait for fresh pages, which takes a third of a small fit's time. This array is freed at once, untouched.
np.empty(64 * BLOCK_NUMBERS)


class Forward(ABC):
    """A model at the rows of a record. A new kind defines `inputs`, `slopes` and `of_rows`.

    Attributes:
        inputs: a row for each reading. Rows that are alike have the same value, whatever the parameters.
    """

    inputs: Floats
    #: Its linearisation stands in for it if what that leaves out is under this share of the posterior's spread. A limit
    #: then moves by up to about 1.5 % of its half-width, which is under the allowance for chance in a curve's draws.
    tolerated_curvature = 0.005
    #: About the share by which its derivatives may be wrong, beyond their rounding.
    slope_error = 0.0
    #: What a message adds where it has no value.
    why_undefined = ""
    #: If the rows fall into cells that each use only a few of the parameters, the cell of each.
    cell_of_row: Ints | None = None

    @abstractmethod
    def slopes(self, params: Floats, by: tuple[int, ...]) -> list[Floats]:
        """The model's values, and then its derivative by each of the parameters at the positions `by`.

        Each broadcasts to a row for each row of `params`, and a column for each reading. NaN where it is undefined.
        """

    @abstractmethod
    def of_rows(self, rows: Ints | slice) -> "Forward":
        """The same at fewer rows."""

    @property
    def why_not_enclosed(self) -> str:
        """Empty if it defines `enclosure` and `plus_linear`, without which a curve has no guaranteed limits."""
        return "a Python function cannot be bounded"

    def enclosure(self, linear_rows: Floats | None = None) -> Tape | LocalTapes:
        """The model for interval arithmetic, if it can be enclosed; and after its rows, linear_rows @ parameters."""
        raise NotImplementedError

    def plus_linear(self, columns: Floats) -> "Forward":
        """The model plus a further parameter times each column, if it is linear or can be enclosed."""
        raise NotImplementedError

    @property
    def is_costly(self) -> bool:
        """Whether each choice of parameters takes a call of Python."""
        return False

    @property
    def is_pointwise(self) -> bool:
        """Whether each row is worked out alone, for any parameters. If not, all are, and only within the bounds."""
        return True

    def blocks(self, count: int) -> list[slice]:
        """How to divide so many choices of parameters. There is always at least one block."""
        return slices(count, max(1, BLOCK_NUMBERS // max(len(self.inputs), 1))) or [slice(0)]

    def reduced(self, params: Floats, reduce: Callable[[Floats], Any]) -> Any:
        """reduce(values) for the rows of `params`, a block at a time."""
        results = []
        for block in self.blocks(len(params)):
            values = self.slopes(params[block], ())[0]
            results.append(reduce(np.broadcast_to(values, (len(params[block]), len(self.inputs)))))
        return np.concatenate(results)

    def values(self, params: Floats) -> Floats:
        """For one choice of parameters, or a row for each of several."""
        return self.reduced(np.atleast_2d(params), np.asarray).reshape(*params.shape[:-1], len(self.inputs))

    def jacobian(self, params: Floats, by: Ints) -> Floats:
        """The derivatives at one choice of parameters, a row for each reading. Only those `by` some are not 0."""
        jacobian = np.zeros((len(self.inputs), len(params)))
        _, *slopes = self.slopes(params[None], tuple(by.tolist()))
        for position, slope in zip(by, slopes, strict=True):
            jacobian[:, position] = np.broadcast_to(slope, (1, len(jacobian)))[0]
        return jacobian


@dataclass(frozen=True)
class Matrix(Forward):
    """inputs @ parameters. `rounding` is how far each entry may be from its true value, if further than a double is."""

    inputs: Floats
    rounding: Floats | None = None

    def slopes(self, params: Floats, by: tuple[int, ...]) -> list[Floats]:
        return [params @ self.inputs.T, *(self.inputs[:, position] for position in by)]

    def of_rows(self, rows: Ints | slice) -> "Matrix":
        return Matrix(self.inputs[rows], None if self.rounding is None else self.rounding[rows])

    def plus_linear(self, columns: Floats) -> "Matrix":
        rounding = None if self.rounding is None else np.hstack([self.rounding, np.zeros(columns.shape)])
        return Matrix(np.hstack([self.inputs, columns]), rounding)


class CurveAtRows(Forward):
    """An expression, with a row of its `terms` for each reading."""

    why_not_enclosed = ""

    def __init__(self, curve: Curve, terms: Approximate) -> None:
        self.curve = curve
        self.terms = terms
        self.inputs = terms.values

    def slopes(self, params: Floats, by: tuple[int, ...]) -> list[Floats]:
        return self.curve.slopes(params, self.inputs, by)

    def of_rows(self, rows: Ints | slice) -> "CurveAtRows":
        return CurveAtRows(self.curve, self.terms.indexed(rows))

    def enclosure(self, linear_rows: Floats | None = None) -> Tape:
        if linear_rows is None or not len(linear_rows):
            return self.curve.tape(self.terms)
        curve, terms = self.curve.with_linear_rows(self.terms, linear_rows)
        return curve.tape(terms)

    def plus_linear(self, columns: Floats) -> "CurveAtRows":
        return CurveAtRows(*self.curve.plus_linear(self.terms, columns))


@dataclass(frozen=True)
class PythonFunction(Forward):
    """f(x, *params), as SciPy has it. It may integrate along its rows, so it always gets all of them.

    Attributes:
        arguments: a row of its inputs for each row that it is called with.
        parameters: their bounds, outside which it is never called, and their typical sizes.
        broadcasts: whether one call serves many choices of parameters.
        rows: those of its values that are readings, if not all are.
    """

    call: Callable[..., Any]
    arguments: Floats
    parameters: Parameters
    broadcasts: bool = False
    rows: Ints | slice = field(default_factory=lambda: slice(None))

    @classmethod
    def tried(cls, call: Callable[..., Any], arguments: Floats, parameters: Parameters) -> Self:
        """Find out whether columns of parameters give the same values as one call for each."""
        plain = cls(call, arguments, parameters)
        count = 4 if len(arguments) == 3 else 3  # unlike the number of rows, so that a wrong shape shows
        nudges = np.random.default_rng(0).uniform(-0.1, 0.1, (count, len(parameters.names)))
        params = (parameters.first_guess + nudges * parameters.typical).clip(*parameters.bounds)
        one_by_one = cls._called(plain, params, strict=True)
        try:
            together = replace(plain, broadcasts=True).slopes(params, ())[0]
        except Exception:  # whatever a function that wants plain numbers raises
            return plain
        agree = np.isfinite(one_by_one).any() and np.allclose(together, one_by_one, 1e-13, 0, equal_nan=True)
        return replace(plain, broadcasts=bool(agree))

    @cached_property
    def inputs(self) -> Floats:  # type: ignore[override]
        return self.arguments[self.rows]

    @property
    def is_costly(self) -> bool:
        return not self.broadcasts

    @property
    def is_pointwise(self) -> bool:
        return False

    def of_rows(self, rows: Ints | slice) -> Self:
        return replace(self, rows=np.arange(len(self.arguments))[self.rows][rows])

    def slopes(self, params: Floats, by: tuple[int, ...]) -> list[Floats]:
        """From differences. Where calls are costly they are taken on one side only."""
        found = [self._called(params)]
        for j in by:
            step = DIFFERENCE_STEP * np.maximum(np.abs(params[:, j]), NEAR_ZERO * self.parameters.typical[j])
            if not self.broadcasts:
                step = np.where(params[:, j] + step > self.parameters.bounds[1, j], -step, step)
            ahead = self._moved(params, j, step)
            behind = self._moved(params, j, -step) if self.broadcasts else params
            rise = self._called(ahead) - (self._called(behind) if self.broadcasts else found[0])
            found.append(rise / (ahead[:, j] - behind[:, j])[:, None])
        return found

    def _moved(self, params: Floats, position: int, step: Floats) -> Floats:
        moved = params.copy()
        moved[:, position] = (params[:, position] + step).clip(*self.parameters.bounds[:, position])
        return moved

    def _called(self, params: Floats, *, strict: bool = False) -> Floats:
        """For each row of `params` (down), at each reading (across). x is the one input, or a row for each."""
        count = len(self.arguments)
        x = self.arguments[:, 0] if self.arguments.shape[1] == 1 else self.arguments.T
        with np.errstate(all="ignore"):
            if self.broadcasts:
                values = _real(self.call(x.copy(), *params.T[:, :, None].copy()))
                rows = values if values.ndim == 2 else [values]
            else:
                rows = [self._one_call(x, row, count, strict) for row in params]
        if len(rows) != len(params) or any(len(row) != count for row in rows[: 1 if self.broadcasts else None]):
            raise InputError(f"The model must return one value for each of the {count} rows.")
        return np.reshape(rows, (len(params), count))[:, self.rows]

    def _one_call(self, x: Floats, params: Floats, count: int, strict: bool) -> Floats:
        """A solver of ODEs that fails gives too few values, or none to index. Unless `strict`, that is undefined."""
        try:
            if np.isfinite(params).all():
                values = _real(self.call(x.copy(), *params)).flatten()
                if strict or len(values) >= count:
                    return values
        except IndexError:
            if strict:
                raise
        except ArithmeticError:
            pass
        except ValueError as error:
            if "math domain" not in str(error) and "expected a" not in str(error):  # the math module's way to say NaN
                raise
        return np.full(count, np.nan)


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
