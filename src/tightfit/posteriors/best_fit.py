"""A first fit of any model by least squares, and how the errors of the rows move it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import ConvergenceError, InputError
from tightfit.likelihoods.base import Linearisation
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.noise import Gaussian
from tightfit.noise.source import Source, total_covariance
from tightfit.observations.readings import Readings
from tightfit.posteriors.curves.solution import LeastSquaresSolution
from tightfit.posteriors.inputs.adjustment import Adjustment
from tightfit.posteriors.measurement import Measurement
from tightfit.solvers.squares import Squares, orthonormal
from tightfit.solvers.trimming import standing_out

#: In the search for outliers each group gets a level of its own, if the groups have this many rows on average.
ROWS_FOR_LEVEL = 3
#: And if that takes no more columns than this.
MOST_LEVELS = 200


def linearisation_of(readings: Readings, squares: Squares) -> Linearisation:
    """For a likelihood to learn from the least squares of a linear model. Of a linearisation, it sees the curve."""
    fitted = readings.X @ squares.center
    rounding = squares.rounding
    fit = Linearisation(squares, squares.residuals, readings.count, readings.X, readings.y, fitted, rounding, rounding)
    curve = readings.curve
    if curve is None:
        return fit
    shift = curve.y - readings.y
    inputs = np.nan_to_num(curve.model.inputs, posinf=0.0, neginf=0.0)
    is_curve = bool((np.abs(shift) > readings.y_rounding).any())
    return replace(fit, inputs=inputs, readings=curve.y, fitted=fitted + shift, is_curve=is_curve)


@dataclass(frozen=True)
class BestFit:
    """Least squares on the rows that do not stand out.

    Attributes:
        jacobian: at every row, and at the adjusted inputs if those have errors. A fixed parameter's column is 0.
        residuals: each reading less the model, and less the centres of its errors.
        sources: every error, as it shows in the readings.
        wild: the rows that stand out, of as many as may be outliers.
        adjustment: that of the other rows, if the inputs have errors.
    """

    measurement: Measurement
    params: Floats
    jacobian: Floats
    residuals: Floats
    sources: Sequence[Source]
    wild: Ints
    adjustment: Adjustment | None = None

    @classmethod
    def of(cls, measurement: Measurement, solution: LeastSquaresSolution | None = None) -> Self:
        """The `solution` of a curve saves searching for it."""
        if measurement.inputs is not None:
            return cls._with_input_errors(measurement)
        readings = measurement.readings
        likelihood = measurement.likelihood
        parameters = measurement.parameters
        if readings.is_linear:
            params: Floats = np.zeros(readings.size)
            slopes = readings.X
        else:
            solution = solution or LeastSquaresSolution.searched(measurement, np.empty((0, len(parameters.free))))
            params = parameters.filled(solution.point)
            slopes = np.nan_to_num(readings.model.jacobian(params, parameters.free), posinf=0.0, neginf=0.0)
        residuals = readings.y - likelihood.center - np.nan_to_num(readings.model.values(params))
        wild = _wild_rows(measurement.sources, slopes, residuals, likelihood.divisor, measurement.outliers)
        if readings.is_linear:
            params = (measurement.of_rows(_others(wild, len(residuals))) if len(wild) else measurement).squares.center
            residuals = residuals - slopes @ params
        is_free = parameters.bounds[0] < parameters.bounds[1]
        return cls(measurement, params, slopes * is_free, residuals, measurement.sources, wild)

    @classmethod
    def _with_input_errors(cls, measurement: Measurement) -> Self:
        plain = cls.of(measurement.with_noise(Gaussian()))
        start = plain.params.clip(*measurement.parameters.bounds)
        wild = plain.wild
        censored = measurement.readings.censored
        adjustment = _first_that_settles(measurement.of_rows(np.setdiff1d(plain.kept, censored)), start)
        if measurement.outliers:
            # Where the model is steep a row may stand out by the error of its input, so they are judged again.
            as_read = adjustment.as_read(measurement)
            jacobian, sizes = as_read.tangent.jacobian, as_read.covariance.own_sd
            wild = _wild_rows(as_read.carried(), jacobian, as_read.residuals, sizes, measurement.outliers)
            if not np.array_equal(wild, plain.wild):
                adjustment = _first_that_settles(
                    measurement.of_rows(_others(np.union1d(wild, censored), len(measurement.y))), start
                )
        whole = adjustment.as_read(measurement) if len(wild) or len(censored) else adjustment
        tangent = whole.tangent
        return cls(measurement, tangent.params, tangent.jacobian, whole.residuals, whole.carried(), wild, adjustment)

    @cached_property
    def kept(self) -> Ints:
        """The rows that are not wild."""
        return _others(self.wild, len(self.residuals))

    def roughly_sized(self, source: Source) -> Source:
        """A source with its stated size, or else with all the scatter."""
        if source.is_stated:
            return source
        scatter = np.sqrt(np.mean(self.residuals[self.kept] ** 2))
        return replace(source, learned_size=scatter / np.abs(source.sd).max())

    def without_errors(self, column: Floats) -> Floats:
        """`Linearisation.without_errors`, for every row."""
        if not np.ptp(column):
            return column
        kept = self.kept
        sizes = self.measurement.likelihood.divisor[kept]
        y = self.measurement.y[kept]
        squares = Squares.lenient(self.jacobian[kept] / sizes[:, None], self.residuals[kept] / sizes)
        fit = Linearisation(squares, squares.y, len(y), self.jacobian[kept], y, y - self.residuals[kept], 0.0, 0.0)
        return column - fit.share_of_errors(column[kept], sizes) * self.residuals


def _first_that_settles(measurement: Measurement, plain: Floats) -> Adjustment:
    """From the `plain` least squares. That can shrink an implicit equation to 0, so there the start comes first."""
    if measurement.readings.is_implicit:
        with suppress(ConvergenceError, InputError):
            return Adjustment.of(measurement, measurement.parameters.first_guess)
    return Adjustment.of(measurement, plain)


def _others(rows: Ints, count: int) -> Ints:
    return np.delete(np.arange(count), rows)


def _wild_rows(sources: Sequence[Source], jacobian: Floats, residuals: Floats, sizes: Floats, most: int) -> Ints:
    """Up to `most` rows that stand out. The errors of groups would hide them, so those are fitted too."""
    if not most:
        return np.empty(0, int)
    columns = [jacobian]
    for source in sources:
        groups = source.shared
        if groups is not None and 1 < groups.draws <= min(len(residuals) / ROWS_FOR_LEVEL, MOST_LEVELS):
            columns.append(groups.columns(np.ones(len(residuals))))

    def stated_scores(rows: Ints) -> Floats:
        return Influence(jacobian, sources, rows).scores(residuals)

    is_stated = all(source.is_stated for source in sources)
    stated = stated_scores if is_stated else None
    return standing_out(np.hstack(columns) / sizes[:, None], residuals / sizes, most, stated)


class Influence:
    """How errors in the rows move the parameters of generalised least squares: the GUM's law of propagation.

    Args:
        jacobian: that of the model.
        weighting: the errors whose covariance weights the rows.
        wild: rows that are left out.

    Attributes:
        root, basis: whitened errors e move the parameters by root @ (e @ basis).
    """

    def __init__(self, jacobian: Floats, weighting: Sequence[Source], wild: Ints) -> None:
        self.covariance = total_covariance(weighting)
        # A parameter of its own takes a row out of the fit, and leaves the covariance of the others as it is.
        own_parameters = np.arange(len(jacobian))[:, None] == wild
        root, self.basis = orthonormal(self.covariance.whitened(np.hstack([jacobian, own_parameters])))
        self.root, self._root_of_wild = np.split(root, [jacobian.shape[1]])

    def scores(self, residuals: Floats) -> Floats:
        """How many standard deviations each wild row lies from what the others predict of it (Baarda, 1968)."""
        errors = self.covariance.whitened(residuals[:, None])[:, 0] @ self.basis
        return self._root_of_wild @ errors / np.linalg.norm(self._root_of_wild, axis=1)

    def moves(self, error: SharedLikelihood, factors: Floats) -> Floats:
        """For each draw of a shared error with these factors (across), how far it moves the parameters."""
        return self.root @ (error.membership @ (factors[:, None] * self.covariance.weights(self.basis))).T
