"""What the methods may ask of a density on the parameters, and what all that come from a likelihood share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from tightfit._utils.arrays import TINY, Floats, Ints, column_means
from tightfit._utils.labels import phrase
from tightfit._utils.threads import slices
from tightfit.errors import InputError
from tightfit.likelihoods.base import ALL_ROWS, Likelihood, Linearisation, Rows
from tightfit.likelihoods.goodness import FitResiduals, FitTest, draws_to_test, require_fit, verdict
from tightfit.posteriors.measurement import Measurement
from tightfit.sampling.draws import Sampler
from tightfit.sampling.spherical import Elliptical

#: Of a longer record, a random sample of this many rows is tested.
MAX_TESTED_ROWS = 20_000
#: Residuals are made in blocks of this many numbers, which stay in the cache.
RESIDUAL_BLOCK = 2**16
#: With more degrees of freedom, the standard deviation of Student's distribution is within 0.5 % of its scale.
NORMAL_FREEDOM = 200
#: So many of the draws that fit best count alike. Where a fit is exact, a few would otherwise have all the weight.
CLOSEST_SHARE = 0.01

#: The labels of some groups of some shared errors, by the name of the error.
Groups = Mapping[str, Sequence[str]]


class ParameterDensity(ABC):
    """A probability distribution of the parameters. `points` are draws of its `sampler`, in that one's coordinates."""

    #: Whether it is uniform on the set.
    is_uniform = False

    @abstractmethod
    def sampler(self, rng: np.random.Generator) -> Sampler:
        """A source of draws, past its burn-in. Raises NoiseModelError if the residuals refute the noise model."""

    @property
    def elliptical(self) -> Elliptical | None:
        """The distribution, if it has a closed form. Raises NoiseModelError as `sampler` does."""
        return None

    @property
    def is_log_concave(self) -> bool:
        """If so, the set is convex, and the mean lies in it."""
        return False

    @property
    def stays_in_set(self) -> bool:
        """Whether it is zero outside the set. A learned or approximate one ignores the errors' limits."""
        return False

    def for_risk(self, risk: float) -> "ParameterDensity":
        """The density to find limits from at this risk: itself, or a simpler one whose limits are no tighter."""
        return self

    def for_box(self) -> "ParameterDensity":
        """The density to find joint limits on the parameters themselves from: itself, or one that is safer for that."""
        return self

    def typical(self, sampler: Sampler, points: Floats) -> Floats:
        """Parameters that stand for the draws: by default, their mean."""
        return sampler.parameters(np.zeros(points.shape[1]) if sampler.is_standardised else column_means(points))

    def exact_points(self, sampler: Sampler, points: Floats) -> Floats:
        """The points, without the rare ones that single precision may have put outside the set."""
        return points

    def far_fits(self, sampler: Sampler, points: Floats, risk: float) -> Floats:
        """Parameters, one a row, that limits at this risk must hold though the draws may not show them."""
        return sampler.origin[None][:0]

    def widened(self, box: Floats, params: Floats, risk: float) -> Floats:
        """Joint limits from the draws, widened to hold what those do not show. `params` stand for the draws."""
        return box

    def moment_weights(self, sampler: Sampler, points: Floats) -> Floats | None:
        """What each draw counts for in the mean and the covariance that are quoted, if they do not count alike."""
        return None

    def classical(self) -> tuple[Floats, Floats, int]:
        """For comparison: the least-squares fit, a root of its usual covariance, and its degrees of freedom."""
        raise InputError("This model has no least-squares fit.")

    @property
    def fitted(self) -> "FittedDensity":
        """The density of the likelihood that this one comes from, which knows what was learned of the errors."""
        raise InputError("This noise model does not say what the error of a further reading would be.")

    @property
    def unlinearised(self) -> "FittedDensity":
        """The same, but that of the curve itself where a linearisation stands in for one."""
        return self.fitted

    def fitted_draws(self, sampler: Sampler, points: Floats) -> Floats:
        """The `fitted` density's parameters at the points."""
        return sampler.parameters(points)

    def shared_draws(
        self, wanted: Groups, sampler: Sampler, points: Floats, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """The standardised values of some shared errors at the points, by name.

        Each has a column for each of its `wanted` groups, which is NaN for a group that the fit did not have.
        """
        raise InputError("New readings cannot share errors with a fit of this kind.")

    def without_shared(self) -> "tuple[ParameterDensity, Sequence[str]]":
        """The density before shared errors moved the parameters, and the names of those errors in a budget."""
        return self, ()

    def suspects(self) -> Ints:
        """The rows that are probably outliers."""
        return np.empty(0, int)

    def notes(self) -> list[str]:
        """Sentences for a summary: what was assumed or learned about the errors, and how the residuals bear it out."""
        return []


class FittedDensity(ParameterDensity):
    """The likelihood of a measurement with exact inputs, within the prior limits. The model may be of any kind."""

    def __init__(self, measurement: Measurement) -> None:
        self.measurement = measurement
        self.likelihood = measurement.likelihood.with_outliers(measurement.outliers)
        self._tests: list[FitTest] | None = None

    @abstractmethod
    def residuals(self, params: Floats, rows: Rows = ALL_ROWS) -> Floats:
        """The standardised residuals of some readings (across), for each row of `params`."""

    @abstractmethod
    def linearisation(self) -> Linearisation:
        """The least-squares fit, for the likelihood to learn from."""

    @abstractmethod
    def chi_square(self, params: Floats) -> tuple[float, int]:
        """The least sum of squared standardised residuals and its degrees of freedom. `params` are posterior draws."""

    @property
    def fitted(self) -> "FittedDensity":
        return self

    @property
    def stays_in_set(self) -> bool:
        return self.likelihood.is_stated and not self.likelihood.is_normal

    @cached_property
    def learned(self) -> Likelihood:
        """The likelihood, once it has learned what was not stated."""
        if self.likelihood.is_stated:
            return self.likelihood
        return self.likelihood.learned(self.linearisation())

    def rows_to_test(self, params: Floats, rng: np.random.Generator) -> Ints:
        """Every row, or of a long record a sample that does not depend on the readings."""
        count = self.likelihood.count
        if count <= MAX_TESTED_ROWS or self.likelihood.couples_rows:
            return np.arange(count)
        return np.sort(rng.choice(count, MAX_TESTED_ROWS, replace=False))

    def tested(self, sampler: Sampler, rng: np.random.Generator, *, thinned: bool = False) -> Sampler:
        """The sampler, unless the residuals at its draws refute the noise model."""
        if self.likelihood.is_tested:
            self.require_fit(sampler.parameters(sampler.draw(1, thinned=thinned).points), rng)
        return sampler

    def require_fit(self, params: Floats, rng: np.random.Generator) -> None:
        """Raise NoiseModelError if the residuals at these posterior draws refute the noise model."""
        rows = self.rows_to_test(params[0], rng)
        if len(rows):
            params = draws_to_test(params, len(rows))
            residuals = FitResiduals(self.residuals(params, rows), rows, partial(self.chi_square, params))
            tests = self.likelihood.tests(residuals)
        else:
            tests = []
        require_fit(tests, self.likelihood.name)
        if self._tests is None:
            self._tests = tests

    def fit_tests(self) -> list[FitTest]:
        """The tests of the noise model, as they came out when the posterior was first drawn from."""
        if self._tests is None and self.likelihood.is_tested:
            self.sampler(np.random.default_rng(0))
        return self._tests or []

    def moment_weights(self, sampler: Sampler, points: Floats) -> Floats | None:
        """For normal errors of unknown size, the GUM quotes s √diag((JᵀJ)⁻¹), and leaves Student's tails to k.

        Dividing each draw by its sum of squares gives just that for a linear model (Kent and Tyler, 1991).
        """
        likelihood = self.likelihood
        freedom = likelihood.count - len(self.measurement.parameters.free)
        if likelihood.is_stated or not likelihood.is_normal or freedom > NORMAL_FREEDOM:
            return None
        sums = self.over_draws(sampler.parameters(points), lambda residuals: np.square(residuals).sum(axis=1)) + TINY
        return np.minimum(np.quantile(sums, CLOSEST_SHARE) / sums, 1.0)

    def typical_of(self, params: Floats) -> Floats:
        """`typical`, for any draws of the parameters."""
        return params.mean(axis=0)

    @property
    def has_straight_moves(self) -> bool:
        """Whether `moved` only adds the steps."""
        return True

    def moved(self, params: Floats, steps: Floats) -> Floats:
        """Each row of parameters, after the change of the model's values that this step makes at the best fit."""
        return params + steps

    def new_errors(self, error: Likelihood, params: Floats, rng: np.random.Generator) -> Floats:
        """For each posterior draw, a further standardised error of a kind whose size this fit has learned."""
        if error.is_shared:
            return self.learned.new_shared_errors(error.name, len(params), rng)
        unknown = [one.error for one in self.measurement.sources if not one.is_stated and one.shared is None]
        if [(own.learns_shape, own.is_bounded) for own in unknown] != [(error.learns_shape, error.is_bounded)]:
            raise InputError(
                f"{error.name} leaves the size of the errors to the fit, whose noise is {self.likelihood.name}. "
                "State the size, as in Gaussian(sd=...)."
            )
        return self.learned.new_errors(len(params), rng, partial(self.over_draws, params))

    def shared_draws(
        self, wanted: Groups, sampler: Sampler, points: Floats, rng: np.random.Generator
    ) -> dict[str, Floats]:
        return self.learned.shared_draws(wanted, partial(self.over_draws, sampler.parameters(points)), rng)

    def over_draws(self, params: Floats, function: Callable[[Floats], Floats]) -> Floats:
        """A function of the standardised residuals, at each row of parameters."""
        blocks = slices(len(params), max(1, RESIDUAL_BLOCK // self.likelihood.count))
        return np.concatenate([function(self.residuals(params[block])) for block in blocks])

    def notes(self) -> list[str]:
        wild = wild_row_notes(self.measurement.labels, self.learned.wild)
        return [*self.learned.notes(), *wild, *verdict(self.fit_tests())]


def wild_row_notes(labels: Any, wild: Ints) -> list[str]:
    """The sentences of a summary for any rows that stand far out, though no outliers were stated."""
    if not len(wild):
        return []
    return [
        f"Far out from the other rows: {phrase(labels, wild)}. The values and the errors above are those of the "
        "others, and the limits hold the answers both with and without. Check the data. To leave such rows out, state "
        f"outliers={len(wild)} (--outliers {len(wild)})."
    ]


def nothing_to_draw() -> InputError:
    """The error for a density that no parameter enters."""
    return InputError("The readings do not depend on the parameters, so there is nothing to draw.")
