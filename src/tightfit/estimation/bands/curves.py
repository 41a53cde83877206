"""Many points of a curve of one input. Their limits come from grids, at a cost that hardly grows with them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import InputError
from tightfit.estimation.bands.grid import MANY_CELLS, AdaptiveGrid, CurveBand, Samples
from tightfit.estimation.bands.quantities import Evaluator, Limits, Quantities
from tightfit.estimation.bands.remainders import ExpressionRemainder, LinearRemainder, Remainder
from tightfit.expressions.curve import Curve
from tightfit.posteriors.posterior import Posterior
from tightfit.sampling.draws import Sampler

#: Fewer rows than this get a limit each, which takes no longer than a call on a finished grid does.
FEW_ROWS = 4
#: A Python function is called for every draw in each round of halving, so only this many rows repay a grid.
MANY_ROWS = 1000
#: A convex limit that is this share of the width from its chord at the midpoint is nowhere more than twice as far.
#: With the remainder, each guaranteed limit is then within 0.45 % of the width from the exact one.
GUARANTEED_TOLERANCE = 0.0015
#: Up to this many parameters, a linear programme takes only microseconds. The grid can then afford to be as tight
#: as the search for an inverse reading is, and `MANY_CELLS` rows are quicker without it.
FINE_TOLERANCE = 2.5e-5
FEW_PARAMETERS = 12
#: A linear model's frame is fitted to its terms at this many of the fitted inputs.
FRAME_INPUTS = 1024


class FittedCurve(ABC):
    """A model of one input, with the grid of its guaranteed limits.

    Args:
        posterior: that of its parameters.
        params: the fitted parameters.
        fitted: the inputs that were fitted.
        expression: the model, if it is nonlinear and was given as an expression.
    """

    def __init__(self, posterior: Posterior, params: Floats, fitted: Floats, expression: Curve | None) -> None:
        self.posterior = posterior
        self.params = params
        self.ends = float(fitted.min()), float(fitted.max())
        self.expression = expression
        distinct = np.unique(fitted)
        self.frame_inputs = distinct[:: 1 + len(distinct) // FRAME_INPUTS]

    @property
    def has_cheap_limits(self) -> bool:
        """Whether a guaranteed limit takes only microseconds."""
        return self.expression is None and self.posterior.set.cheap_limits and len(self.params) <= FEW_PARAMETERS

    @abstractmethod
    def at(self, inputs: Floats) -> Quantities:
        """The model at these inputs. Raises InputError where it is undefined."""

    @abstractmethod
    def defined(self, inputs: Floats) -> Bools:
        """The inputs that `at` would not refuse."""

    def at_nodes(
        self, inputs: Floats, limits: Callable[[Quantities], Limits], samples: Callable[[Quantities, Floats], Samples]
    ) -> tuple[Bools, Floats, Samples]:
        """`CurveBand.at_nodes`, from the functions that give the limits and the samples."""
        defined = np.ones(len(inputs), bool)
        # A model may refuse an empty table, so a fitted input always goes along.
        inputs = np.append(inputs, self.frame_inputs[0])
        try:
            quantities = self.at(inputs)
        except InputError:
            defined = self.defined(inputs[:-1])
            inputs = inputs[np.append(defined, True)]
            quantities = self.at(inputs)
        found = samples(quantities, inputs)
        return defined, np.array(limits(quantities))[:, :-1], Samples(*(known[..., :-1] for known in found))

    @cached_property
    def guaranteed_grid(self) -> "tuple[AdaptiveGrid, Remainder] | None":
        """The grid and its proof, unless the parameters have no guaranteed limits to prove it from."""
        remainder: Remainder | None = None
        terms = self.at(self.frame_inputs).target
        if terms is not None:
            remainder = LinearRemainder.proved(self.posterior, self.params, terms)
        elif self.expression is not None:
            remainder = ExpressionRemainder.proved(self.posterior, self.params, self.expression)
        if remainder is None:
            return None
        return AdaptiveGrid(_Guaranteed(self, remainder), self.ends), remainder


class _Guaranteed(CurveBand):
    tolerance = GUARANTEED_TOLERANCE

    def __init__(self, curve: FittedCurve, remainder: Remainder) -> None:
        self.curve = curve
        self.remainder = remainder
        if curve.has_cheap_limits:
            self.tolerance = FINE_TOLERANCE
            self.first_cells = MANY_CELLS

    def at_nodes(self, inputs: Floats) -> tuple[Bools, Floats, Samples]:
        return self.curve.at_nodes(inputs, lambda quantities: quantities.guaranteed(), self.remainder.samples)

    def cell_remainder(self, left: Floats, right: Floats) -> Floats:
        return self.remainder.of_cells(left, right)


class OnCurve(Quantities):
    """Quantities that are known to be points of a curve.

    Args:
        curve: the curve.
        points: the quantities themselves.
        inputs: the input of each, as a double.
        keys: the same in its own type, which may tell more rows apart.
        some_rows: gives the quantities at some of the rows.
    """

    def __init__(
        self,
        curve: FittedCurve,
        points: Quantities,
        inputs: Floats,
        keys: np.ndarray,
        some_rows: Callable[[Ints], Quantities],
    ) -> None:
        self.posterior = points.posterior
        self.target = points.target
        self.is_function_of_parameters = points.is_function_of_parameters
        self.curve = curve
        self.points = points
        self.inputs = inputs
        self._keys = keys
        self._some_rows = some_rows

    def at(self, params: Floats) -> Floats:
        return self.points.at(params)

    def evaluator(self, sampler: Sampler) -> Evaluator:
        return self.points.evaluator(sampler)

    def guaranteed(self) -> Limits:
        if len(self.inputs) < MANY_CELLS and self.curve.has_cheap_limits:
            return self.points.guaranteed()
        return self.from_grid[0], self.from_grid[1]

    @cached_property
    def from_grid(self) -> Floats:
        """The guaranteed limits in two rows, from the grid wherever it serves."""
        if self.curve.guaranteed_grid is None:
            return np.array(self.points.guaranteed())
        grid, remainder = self.curve.guaranteed_grid
        limits = grid.limits(self.inputs, remainder.samples(self.points, self.inputs))
        self.fill_gaps(limits, lambda quantities, rows: quantities.guaranteed())
        return limits

    def fill_gaps(
        self, limits: Floats, exact: Callable[[Quantities, Ints], Limits], scales: Floats | None = None
    ) -> None:
        """Where a grid gave NaN, put the exact limits. Rows with the same input, and `scales` if given, share them."""
        gaps = np.flatnonzero(np.isnan(limits).any(axis=0))
        if not len(gaps):
            return
        _, first, copies = np.unique(self._keys[gaps], return_index=True, return_inverse=True)
        if scales is not None:
            kinds = np.column_stack([copies, scales[gaps]])
            _, first, copies = np.unique(kinds, axis=0, return_index=True, return_inverse=True)
        rows = gaps[first]
        limits[:, gaps] = np.array(exact(self._some_rows(rows), rows))[:, copies.ravel()]
