"""`tf.Quantity` and `tf.covariance`."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Seed
from tightfit._utils.fields import Since
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.estimation.tradeoff import USUAL_RISK
from tightfit.expressions.graph import Node, apply
from tightfit.expressions.operations import FUNCTIONS, SPELLINGS, floor_divide, remainder
from tightfit.noise import Noise
from tightfit.results.budget.table import Budget
from tightfit.results.conformity import Conformity
from tightfit.results.quantities import presenting
from tightfit.results.quantities.equation import Equation, Known
from tightfit.results.quantities.evaluation import Evaluation, checked_values
from tightfit.results.quantities.saving import equation_to_plain
from tightfit.results.quantities.stating import checked_numbers, stated
from tightfit.results.quantities.tangent import Unknowns
from tightfit.results.report.cover import CoverKeywords
from tightfit.results.storage.file import write_saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: What NumPy calls the operators. Its other functions have the names that expressions give them.
_OPERATORS: dict[str, Callable[..., Node]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": floor_divide,
    "negative": operator.neg,
    "positive": lambda x: x,
}
#: A covariance matrix is for up to so many elements, each of which puts its own term into the graph.
MAX_COVARIANCE = 500


def _binary(build: Callable[[Node, Node], Node], *, reflected: bool = False) -> Callable[..., "Quantity"]:
    def method(self: "Quantity", other: "Quantity | ArrayLike") -> "Quantity":
        return _combined(build, [other, self] if reflected else [self, other])

    return method


class Quantity:
    """A measured value, or a row of them, that knows where its errors come from.

    Make one from a value and its noise, or ask a fit for one with `quantity`. Operators and NumPy's functions give
    further ones, in which an error that enters twice counts once. An array can be indexed.

    Args:
        value: what was read or stated: one number, or a row of them. The true value is this less its error.
        noise: its errors, of stated sizes. Each element has its own, unless they are `Shared`. By default it is exact.
        name: what tables and budgets call it.

    Example:
        >>> import tightfit as tf
        >>> volts = tf.Quantity(5.0, noise=tf.Uniform(bound=0.1), name="volts")
        >>> ohms = tf.Quantity(100.0, noise=tf.Uniform(bound=1), name="ohms")
        >>> (volts**2 / ohms).table()[["value", "worst_lower", "worst_upper"]].round(3).values.tolist()
        [[0.25, 0.238, 0.263]]
    """

    name: str | None
    equation: Equation
    __array_priority__ = 100
    __pandas_priority__ = 5000

    def __init__(self, value: ArrayLike, *, noise: Noise | None = None, name: str | None = None) -> None:
        values = checked_numbers(value, "value")
        self.name = _checked_name(name)
        self.equation = Equation.constant(values) if noise is None else stated(values, noise, name)

    @classmethod
    def of(cls, equation: Equation, name: str | None = None) -> Self:
        """The quantity that an equation gives."""
        quantity = cls.__new__(cls)
        quantity.name = name
        quantity.equation = equation
        return quantity

    def __reduce__(self) -> tuple[Callable[..., "Quantity"], tuple[Equation, str | None]]:
        return Quantity.of, (self.equation, self.name)

    def named(self, name: str) -> "Quantity":
        """The same quantity under a name, for its table, budget and report.

        Args:
            name: what to call it.

        Returns:
            A quantity with the very same errors.

        Example:
            >>> import tightfit as tf
            >>> (2 * tf.Quantity(1.5)).named("diameter").table().index.tolist()
            ['diameter']
        """
        return Quantity.of(self.equation, _checked_name(name))

    @cached_property
    def _unknowns(self) -> Unknowns:
        return Unknowns(self.equation)

    def evaluated(self, risk: float | None = None, rng: Seed = 0) -> Evaluation:
        """The last evaluation is kept, so that a table and a budget come from the same draws."""
        if risk is None:
            risks = [fit.fit.solution.settings.risk for fit in self._unknowns.fits.values()]
            risk = min(risks, default=USUAL_RISK)
        asked = checks.probability(risk, "risk"), checks.seed(rng)
        if vars(self).get("_asked") != asked:
            self._evaluation = Evaluation(self._unknowns, *asked)
            self._asked = asked
        return self._evaluation

    def _shaped(self, values: Floats) -> Floats | float:
        return float(values[0]) if self.equation.count is None else values.copy()

    @property
    def shape(self) -> tuple[int, ...]:
        """As NumPy has it: () for one value, and (n,) for an array."""
        return () if self.equation.count is None else (self.equation.count,)

    @property
    def value(self) -> Floats | float:
        """The equation at the values of its inputs."""
        return self._shaped(checked_values(self._unknowns))

    @property
    @one_blas_thread
    def standard_uncertainty(self) -> Floats | float:
        """The standard deviation, with the higher orders. Errors with only limits count as rectangular."""
        return self._shaped(self.evaluated().uncertainties)

    @property
    def _labels(self) -> pd.Index:
        if self.equation.count is None:
            return pd.Index([self.name or "quantity"], name="name")
        return pd.RangeIndex(self.equation.count, name=self.name)

    @one_blas_thread
    def table(self, *, risk: float | None = None, rng: Seed = 0) -> pd.DataFrame:
        """The value and the limits of each element, which hold for each on its own.

        Args:
            risk: the probability that the probable limits miss. By default it is the least of the fits', or 0.05.
            rng: the seed of the random draws, or a NumPy generator.

        Returns:
            The five usual columns. If some element comes from outside a calibrated range, `status` says which.

        Example:
            >>> import tightfit as tf
            >>> tf.Quantity([1, 2], noise=tf.Bounded(bound=0.1)).table()["worst_upper"].round(6).tolist()
            [1.1, 2.1]
        """
        return self.evaluated(risk, rng).table.set_axis(self._labels).copy()

    @one_blas_thread
    def budget(self, *, risk: float | None = None, rng: Seed = 0) -> Budget:
        """The uncertainty budget of a single value, with every source through the whole chain.

        Args:
            risk, rng: as for `table`.

        Returns:
            A `Budget`. What the first-order terms leave out is its row "higher orders".

        Example:
            >>> import tightfit as tf
            >>> side = tf.Quantity(2.0, noise=tf.Gaussian(sd=0.01), name="side")
            >>> (4 * side).budget().loc["side", "sensitivity"].item()
            4.0
        """
        if self.equation.size > 1:
            raise InputError(f"A budget is for one value, and these are {len(self):,}. Choose one, as in q[0].")
        return self.evaluated(risk, rng).budget(self.name or "the quantity", self.name)

    @one_blas_thread
    def conformity(
        self, *, lower: Any = -np.inf, upper: Any = np.inf, risk: float | None = None, rng: Seed = 0
    ) -> Conformity:
        """Decide whether every element is within its tolerance, by guarded acceptance.

        Args:
            lower, upper: the tolerance limits, as one number or one for each element. One may be left out.
            risk, rng: as for `table`.

        Returns:
            The decision, the probability of conforming, and the acceptance limits.

        Example:
            >>> import tightfit as tf
            >>> tf.Quantity(10.0, noise=tf.Uniform(bound=0.1)).conformity(lower=9.8, upper=10.2)
            Pass. Within tolerance, for certain.
        """
        return self.evaluated(risk, rng).conformity(tuple(map(str, self._labels)), lower, upper)

    @one_blas_thread
    def sample(self, count: int = 1000, *, rng: Seed = 0) -> Floats:
        """Draws from the distribution. Those of an array's elements are joint.

        Args:
            count: how many.
            rng: as for `table`. Draws of separate quantities are not joint: combine the quantities first.

        Returns:
            One value for each draw, or for an array, one row.

        Example:
            >>> import tightfit as tf
            >>> tf.Quantity([1, 2], noise=tf.Gaussian(sd=0.1)).sample(500).shape
            (500, 2)
        """
        count = checks.whole(count, "count", 1)
        checks.array_size(count, self.equation.size, "The sample")
        if self._unknowns.is_limited.any():
            raise InputError("Bounded errors have no distribution, so there is nothing to draw. Use Uniform.")
        draws = self.evaluated(rng=rng).joint(count).trials(self._unknowns.at(slice(None))).values[:, :count]
        if not np.isfinite(draws).all():
            raise InputError("The quantity is undefined at some of the draws. Its table allows for those.")
        return np.array(draws[0] if self.equation.count is None else draws.T)

    def sum(self) -> "Quantity":
        """The sum of the elements, of which there may be up to 2,000.

        Returns:
            A single value.

        Example:
            >>> import tightfit as tf
            >>> tf.Quantity([1, 2, 3, 4], noise=tf.Gaussian(sd=0.5)).sum().standard_uncertainty
            1.0
        """
        return Quantity.of(self.equation.total())

    def mean(self) -> "Quantity":
        """The mean of the elements. It reduces their own errors, and not shared ones, a steady rounding or a drift.

        Returns:
            A single value.

        Example:
            >>> import tightfit as tf
            >>> tf.Quantity([1, 2, 3, 4], noise=tf.Shared(tf.Gaussian(sd=0.5))).mean().standard_uncertainty
            0.5
        """
        return self.sum() / self.equation.size

    def plot(self, ax: Any = None) -> "Axes":
        """Draw a single value's distribution with its limits, or the limits of each element of an array.

        Args:
            ax: matplotlib axes; new ones by default.

        Returns:
            The axes.

        Example:
            >>> import tightfit as tf
            >>> tf.Quantity(5.0, noise=tf.Uniform(bound=0.1), name="volts").plot().get_xlabel()
            'volts'
        """
        return presenting.plotted(self.evaluated(), self.name or "quantity", ax)

    def report(
        self, path: str | os.PathLike[str], *, conformity: Conformity | None = None, **cover: Unpack[CoverKeywords]
    ) -> None:
        """Write one self-contained HTML page, with the limits, the fits behind them and a single value's budget.

        Args:
            path: where to write.
            conformity: what `conformity` returned, to state the decision and its rule.
            title, instrument, reference, date, operator, fields, units: as for `Fit.report`.

        Example:
            >>> import tightfit as tf
            >>> tf.Quantity(5.0, noise=tf.Uniform(bound=0.1), name="U").report("supply.html", units={"U": "V"})
        """
        self._protect_data(path)
        presenting.write_report(path, self.evaluated(), self.table(), self.name or "quantity", conformity, cover)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Keep the quantity in a JSON file, with the fits that it comes from. Its errors keep their identity.

        Args:
            path: where to write.

        Example:
            >>> import tightfit as tf
            >>> mass = tf.Quantity(100.0, noise=tf.Gaussian(sd=0.05))
            >>> mass.save("mass.json")
            >>> (tf.load("mass.json") - mass).standard_uncertainty
            0.0
        """
        self._protect_data(path)
        write_saved(path, Since(2, "quantity"), {"name": self.name, **equation_to_plain(self.equation)})

    def _protect_data(self, path: Any) -> None:
        for fit in self._unknowns.fits.values():
            fit.fit.solution.settings.protect_data(path)

    __add__ = _binary(operator.add)
    __radd__ = _binary(operator.add, reflected=True)
    __sub__ = _binary(operator.sub)
    __rsub__ = _binary(operator.sub, reflected=True)
    __mul__ = _binary(operator.mul)
    __rmul__ = _binary(operator.mul, reflected=True)
    __truediv__ = _binary(operator.truediv)
    __rtruediv__ = _binary(operator.truediv, reflected=True)
    __pow__ = _binary(operator.pow)
    __rpow__ = _binary(operator.pow, reflected=True)
    __floordiv__ = _binary(floor_divide)
    __rfloordiv__ = _binary(floor_divide, reflected=True)
    __mod__ = _binary(remainder)
    __rmod__ = _binary(remainder, reflected=True)

    def __neg__(self) -> "Quantity":
        return _combined(operator.neg, [self])

    def __pos__(self) -> "Quantity":
        return self

    def __abs__(self) -> "Quantity":
        return _combined(partial(apply, "abs"), [self])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "Quantity":
        if method != "__call__" or options:
            raise InputError(f"A quantity takes np.{ufunc.__name__} only as a plain call, with no further options.")
        return _numpy_function(ufunc.__name__, inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        name = function.__name__
        if name in ("shape", "ndim", "size"):
            return function(np.broadcast_to(0.0, self.shape))
        if options:
            raise InputError(f"A quantity takes np.{name} only with no keywords.")
        if name in ("sum", "mean") and len(inputs) == 1:
            return getattr(self, name)()
        if name == "diff" and len(inputs) == 1:
            return self[1:] - self[:-1]
        return _numpy_function(name, inputs)

    def __array__(self, *_: Any, **__: Any) -> Floats:
        raise InputError(
            "A quantity cannot be taken for plain numbers here, which would drop its errors. Use its .value, or to fit "
            "it, make it a column of a dict."
        )

    def __len__(self) -> int:
        if self.equation.count is None:
            raise TypeError("A single value has no length.")
        return self.equation.count

    def __bool__(self) -> bool:
        raise InputError("A quantity is neither true nor false. Use its .value, or conformity().")

    def __getitem__(self, index: Any) -> "Quantity":
        rows = np.arange(len(self))[index]
        if rows.ndim > 1 or not rows.size:
            raise InputError(f"An index must choose one element or a row of them, not the shape {rows.shape}.")
        name = f"{self.name}[{rows}]" if self.name and not rows.ndim else self.name
        return Quantity.of(self.equation.of_rows(np.atleast_1d(rows), single=not rows.ndim), name)

    def __iter__(self) -> Iterator["Quantity"]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return presenting.summary_of(self.equation, self.name, self.evaluated).text()

    def _repr_html_(self) -> str:
        return presenting.summary_of(self.equation, self.name, self.evaluated).html()


def _checked_name(name: Any) -> str | None:
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise InputError(f"name must be some text, not {name!r}.")
    return name


def _equation_of(operand: Any) -> Equation:
    if isinstance(operand, Quantity):
        return operand.equation
    return Equation.constant(checked_numbers(operand, "What is combined with a quantity"))


def _combined(build: Callable[..., Node], operands: Sequence[Any]) -> Quantity:
    return Quantity.of(Equation.joined(build, [_equation_of(operand) for operand in operands]))


def _numpy_function(name: str, inputs: Sequence[Any]) -> Quantity:
    if name in _OPERATORS:
        return _combined(_OPERATORS[name], inputs)
    # NumPy's own min and max run along an array, where those of an expression compare their arguments.
    function = None if name in ("min", "max") else FUNCTIONS.get(SPELLINGS.get(name, name))
    if function is None or not function.least <= len(inputs) <= function.most:
        raise InputError(
            f"A quantity does not take np.{name} so. It takes arithmetic, sum, mean, diff, and the functions of single "
            "values that a formula may have, such as np.exp."
        )
    return _combined(function.build, inputs)


@one_blas_thread
def covariance(quantities: Quantity | Sequence[Quantity]) -> pd.DataFrame:
    """The covariance matrix of some quantities, from the errors that they have in common.

    Args:
        quantities: an array, or a list of single values and arrays, with up to 500 elements in all.

    Returns:
        A row and a column for each element, by its name if they all have different ones, and otherwise by position.

    Example:
        >>> import tightfit as tf
        >>> a = tf.Quantity(1.0, noise=tf.Gaussian(sd=0.1))
        >>> tf.covariance([a, 2 * a]).round(6).values.tolist()
        [[0.01, 0.02], [0.02, 0.04]]
    """
    given = [quantities] if isinstance(quantities, Quantity) else quantities
    if not isinstance(given, list | tuple) or not given or not all(isinstance(one, Quantity) for one in given):
        raise InputError("covariance takes a Quantity, or a list of them.")
    count = sum(one.equation.size for one in given)
    if count > MAX_COVARIANCE:
        raise InputError(f"covariance takes up to {MAX_COVARIANCE} elements, and these are {count:,}.")
    total = Equation.constant(np.zeros(count))
    names: list[str | None] = []
    for one in given:
        # Each quantity is spread over all the elements, and a gate keeps it to its own.
        places = np.arange(count) - len(names)
        is_own = (places >= 0) & (places < one.equation.size)
        spread = one.equation.of_rows(places.clip(0, one.equation.size - 1))
        total += Equation.joined(partial(apply, "gate"), [Equation.of(Known.exactly(1.0 * is_own)), spread])
        names += [one.name] * one.equation.size
    labels = pd.Index(names) if None not in names and len(set(names)) == count else pd.RangeIndex(count)
    return pd.DataFrame(Evaluation(Unknowns(total), USUAL_RISK, 0).covariance(), labels, labels)
