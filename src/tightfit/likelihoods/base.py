"""The one interface through which linear, nonlinear, dynamic and filtering code use any noise model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tightfit._utils.arrays import TINY, Bools, Floats, Ints, blocks_of, safe_lengths, unrepeated
from tightfit.errors import InputError
from tightfit.likelihoods.goodness import FitResiduals, FitTest
from tightfit.sampling.student_mixture import StudentMixture
from tightfit.solvers.squares import Squares

Rows = Ints | slice
ALL_ROWS = slice(None)
#: An error of no width is weighted as if it were this much smaller than the smallest other one.
ZERO_WIDTH_SHARE = 1e-8
#: A column holds the readings' own errors if its scatter about the model is this close to parallel with theirs.
PARALLEL = 1e-8
#: Applies a function to the standardised residuals at posterior draws (one draw a row), a block at a time.
OverDraws = Callable[[Callable[[Floats], Floats]], Floats]


@dataclass(frozen=True)
class Linearisation:
    """A least-squares fit, from which a likelihood learns what the user did not state.

    Attributes:
        squares: least squares on the standardised rows, or for a nonlinear model, on its Jacobian.
        residuals: the standardised residuals of that fit.
        count: the number of readings. Of a reduced record, `residuals` keeps only the right norm.
        inputs, readings, fitted: the model's inputs, y and the model's values, in the user's units.
        rounding: the norm that floating-point rounding alone would give the residuals.
        floor: the smallest norm of the residuals that the model is computed well enough to resolve.
        is_curve: the model is not linear, so rows with different inputs may have the same derivatives.
    """

    squares: Squares
    residuals: Floats
    count: int
    inputs: Floats
    readings: Floats
    fitted: Floats
    rounding: float
    floor: float
    is_curve: bool = False

    @property
    def basis(self) -> Floats:
        """Orthonormal columns that span the standardised model."""
        return self.squares.basis

    def layout(self, basis: Floats) -> Floats:
        """Rows like those of its `basis`, which are alike only where the inputs are, even if a curve is flat."""
        if not self.is_curve:
            return basis
        deviations = self.inputs - self.inputs.mean(axis=0)
        return basis + (deviations / (safe_lengths(deviations.T) + TINY)).sum(axis=1, keepdims=True)

    def share_of_errors(self, column: Floats, sizes: Floats) -> float:
        """How much of each reading's error a column holds, if it was computed from the readings; and otherwise 0.

        `sizes` are what the residuals were divided by.
        """
        if not np.ptp(column):
            return 0.0
        fitted = self.fitted / sizes
        model = np.column_stack([self.basis, fitted / (np.abs(fitted).max() or 1.0)])
        both = np.column_stack([column / sizes, self.residuals])
        coefficients, _, rank, _ = np.linalg.lstsq(model, both, rcond=PARALLEL)
        own, scatter = (both - model @ coefficients).T
        product = float(own @ scatter)
        if len(column) - rank < 2 or product**2 <= (1 - PARALLEL) * (own @ own) * (scatter @ scatter):
            return 0.0
        return product / float(scatter @ scatter)

    def without_errors(self, column: Floats, sizes: Floats) -> Floats:
        """A column that was computed from the readings, as the model's values would give it. Any other is returned.

        A gain is stated as a share of the reading, but acts on the true value. With the reading's own error in its
        column it could explain the residuals away.
        """
        share = self.share_of_errors(column, sizes)
        return column - share * self.residuals * sizes if share else column


class Likelihood:
    """What a noise model says about the errors of `count` rows.

    A residual is a reading less the model's value. It is *standardised* when its `center` has been taken off and
    it has been divided by its `size`, or for errors that couple the rows, decorrelated. Arrays of residuals have
    the readings along their last axis, and usually one candidate set of parameters in each row.

    Args:
        name: the noise model as messages name it.
        count: the number of rows.
        limits: the least and the greatest error of each row. There are none by default.
        center, size: by default, the middle and the half-width of the limits.
    """

    #: Whether the errors have a distribution. Without one there is only the worst case.
    has_distribution = True
    #: Whether all is stated. If not, the density, the notes and new errors come from `learned(...)`.
    is_stated = True
    #: Whether the errors of different rows depend on each other.
    couples_rows = False
    #: Whether the density is constant wherever it is not zero: within the limits, or within the `radius`.
    is_flat = False
    #: Whether the standardised errors are independent and normal, of size 1 if `is_stated`.
    is_normal = False
    #: Whether the log density is concave, so that a linear model's posterior has one mode.
    is_log_concave = False
    #: Whether the density has several modes, which samplers must then look for.
    is_multimodal = False
    #: Whether the density is an average over what is not known, of which the limits are no part.
    learns_shape = False
    #: Whether repeats of a reading have independent errors of the learned kind, which their mean then reduces.
    repeats_are_independent = False
    #: Whether `tests` has anything to say.
    is_tested = False
    #: Whether each error is a function of the true value, so that the same inputs must give the same reading.
    is_deterministic = False
    #: Whether this is one error that is drawn once for several rows.
    is_shared = False
    #: Whether the rounding of the readings is one of the errors.
    has_rounding = False
    #: Whether the chance of each censored reading is known.
    has_tails = True
    #: The largest norm that the standardised errors can have, if they are confined to a ball.
    radius: float | None = None
    #: If the errors have a full covariance matrix, its lower triangular root.
    root: Floats | None = None
    #: If it has learned that of several outputs in one row, a matrix of their correlations that errs on the safe side.
    between_outputs: Floats | None = None
    #: A bound on the relative rounding error of `standardised`, where a guarantee rests on it.
    weighting_error = 0.0
    #: How many rows may be wrong by any amount.
    outliers = 0
    #: The rows that it has found to stand far out, though no outliers were stated.
    wild: Ints = np.empty(0, int)
    #: The rows that are known on one side only.
    censored: Ints = np.empty(0, int)

    def __init__(
        self,
        name: str,
        count: int,
        *,
        limits: tuple[Floats, Floats] | None = None,
        center: Floats | None = None,
        size: Floats | None = None,
    ) -> None:
        self.name = name
        self.count = count
        #: The least and the greatest error of each row.
        self.low: Floats = np.broadcast_to(-np.inf, count) if limits is None else limits[0]
        self.high: Floats = np.broadcast_to(np.inf, count) if limits is None else limits[1]
        self._center = center
        self._size = size

    @cached_property
    def center(self) -> Floats:
        """Where each row's error is centred."""
        if self._center is not None:
            return self._center
        low, high, _ = self._finite_limits()
        return np.broadcast_to((low + high) / 2, self.low.shape)

    @cached_property
    def size(self) -> Floats:
        """How large each row's error is. A row that lacks a limit counts as the largest."""
        if self._size is not None:
            return self._size
        low, high, two_sided = self._finite_limits()
        half_widths = (high - low) / 2
        return np.broadcast_to(np.where(two_sided, half_widths, half_widths.max() or 1.0), self.low.shape)

    def _finite_limits(self) -> tuple[Floats, Floats, Bools]:
        """The limits, with 0 for a row that lacks one, and the rows that have both. Rows that are alike count once."""
        low, high = unrepeated(self.low), unrepeated(self.high)
        two_sided = np.isfinite(low) & np.isfinite(high)
        return np.where(two_sided, low, 0.0), np.where(two_sided, high, 0.0), two_sided

    @cached_property
    def divisor(self) -> Floats:
        """The sizes, with none that is 0."""
        sizes = unrepeated(self.size)
        least = ZERO_WIDTH_SHARE * sizes[sizes > 0].min() if sizes.any() else 1.0
        return self.size if (sizes >= least).all() else np.maximum(self.size, least)

    @property
    def is_bounded(self) -> bool:
        """Whether every error is confined on both sides, so that there are guaranteed limits."""
        return self.radius is not None or all(np.isfinite(unrepeated(side)).all() for side in (self.low, self.high))

    @property
    def is_reducible(self) -> bool:
        """Whether a linear fit depends on only a few rows or on only their sums, so that a long record can stream."""
        return (self.is_flat or self.is_normal) and not self.couples_rows and not self.outliers

    @property
    def sd(self) -> Floats:
        """The standard deviation of each row's error, if it is stated."""
        raise InputError(f"{self.name} does not state a standard deviation.")

    @property
    def by_output(self) -> "list[Likelihood]":
        """That of each output, whose rows follow one another."""
        return [self]

    @property
    def blocks(self) -> list[slice]:
        """The rows of each of those."""
        return blocks_of([part.count for part in self.by_output])

    def reach(self) -> tuple[Floats, Floats]:
        """The least and the greatest error of each row, allowing for the `radius` too."""
        return self.low, self.high

    def standardised(self, X: Floats, y: Floats) -> tuple[Floats, Floats]:
        """X and y, changed so that y − X x are the standardised residuals."""
        return X / self.divisor[:, None], (y - self.center) / self.divisor

    def standardise(self, residuals: Floats, rows: Rows = ALL_ROWS) -> Floats:
        """Standardise the residuals of some rows. Errors that couple the rows need all of them."""
        return (residuals - self.center[rows]) / self.divisor[rows]

    def largest_norm(self, reach: Floats) -> float:
        """The most that moving each residual by up to `reach` can add to the norm of the standardised ones."""
        return float(np.linalg.norm(reach / self.divisor))

    def learned(self, fit: Linearisation) -> "Likelihood":
        """The likelihood once it has learned from a fit whatever was not stated."""
        return self

    def with_outliers(self, outliers: int) -> "Likelihood":
        """The likelihood if up to this many rows may be wrong by any amount.

        One that is not stated, or that couples the rows, stays as it is: the rows that stand out are left out instead.
        """
        return self

    def log_density(self, standardised: Floats) -> Floats:
        """The log density of each row of standardised residuals, up to a constant.

        Past a limit it falls at `HARD_EDGE_SLOPE` and is not minus infinity, so that a search can find the way in.
        """
        raise NotImplementedError

    def step_distribution(self) -> tuple[Floats, StudentMixture] | None:
        """If it has learned one: the basis of its fit, and the posterior of the model's step along that basis."""
        return None

    def tests(self, residuals: FitResiduals) -> list[FitTest]:
        """Tests of whether the residuals of a fit can have come from this distribution."""
        return []

    def relative_sizes(self, values: Floats, inputs: Floats | None) -> Floats:
        """The factor on `new_errors` at rows where the model has these values, and these inputs if they are known."""
        return np.ones(len(values))

    def new_errors(self, count: int, rng: np.random.Generator, over_draws: OverDraws) -> Floats:
        """The standardised error of a further reading, for each of `count` posterior draws.

        For a sum with a part of unknown size, it is that part's alone.
        """
        raise InputError("This noise model does not say what the error of a further reading would be.")

    def new_shared_errors(self, name: str, count: int, rng: np.random.Generator) -> Floats:
        """Further standardised draws of the shared error of this name, whose size was learned."""
        raise InputError(f"The fit has not learned the size of {name}. State it, as in Shared(Gaussian(sd=...)).")

    def shared_draws(
        self, wanted: Mapping[str, Sequence[str]], over_draws: OverDraws, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """The values that some shared errors had, at each posterior draw, as `Covariance.predicted_draws` has them."""
        raise InputError(f"With {self.name}, new readings cannot share errors with the fit.")

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """`count` draws (down) of the errors of all the rows (across), in the user's units."""
        raise InputError(f"{self.name} does not state the distribution of each error, so none can be drawn.")

    def suspects(self, standardised: Floats) -> Ints:
        """The rows that are probably outliers, given the standardised residuals at some posterior draws."""
        return np.empty(0, int)

    def notes(self) -> list[str]:
        """Sentences for a summary: what was assumed or learned."""
        return [f"The errors are taken to be {self.name}."]
