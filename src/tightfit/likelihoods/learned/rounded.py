"""The average for readings whose grid matters: Gaussian noise of unknown size, and then rounding."""

from dataclasses import dataclass, replace

import numpy as np

from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.likelihoods.learned.components import Cause, Components, positive_part
from tightfit.likelihoods.learned.propagation import SoftIntervals, propagated
from tightfit.likelihoods.learned.quadrature import Axis, integrated
from tightfit.likelihoods.learned.set_points import group_means
from tightfit.likelihoods.learned.strata import WorkingReadings
from tightfit.likelihoods.learned.structures import with_dependence

#: The sizes, in steps, that the noise and the set-points' errors are sought between.
MOST_NOISE = 4.0
SET_POINT_ERRORS = Axis(0.01, 8.0, 2.5)

#: The prior odds that the set-points have errors of their own.
SET_POINT_ERROR_ODDS = 2.0

#: Noise under this share of a step, times parameters over rows, looks like none: that is how closely rounding places f.
LEAST_NOISE = 0.1

#: The prior density of either size falls as its inverse square root up to about this many steps, and then quickly.
#: A flat prior would make steady readings too sure that the true value is near the middle of their step.
TYPICAL_SIZE = 0.5

#: The posterior under rounding has sharper or heavier tails than the Gaussian with its covariance. This factor on the
#: variance allows for that, and `benchmarks.studies.learned` shows that it is enough.
TAIL_ALLOWANCE = 1.2

#: Of a longer record without repeats, a sample of about this many rows is used. Its limits are valid, only wider.
MOST_ROWS = 50_000
#: Residuals of one set-point that agree to one part in this many of a step come from the same reading.
_CELLS_A_STEP = 64
#: The least noise that is tried falls with the mean leverage of a row, which counts as this at most.
_MOST_LEVERAGE = 0.1
#: The ratio of neighbouring sizes of the noise, before the quadrature is refined.
_NOISE_RATIO = 2.5
#: Scores under this are rounding, and show nothing of a drift.
_NO_SCORE = 1e-6


@dataclass(frozen=True)
class RoundedAverage:
    """The components, and the `sizes` that the error before rounding may have, with their `probabilities`."""

    components: Components
    sizes: Floats
    probabilities: Floats


def _log_prior(sizes: Floats) -> Floats:
    """The density of the logarithm of a size in steps. The size's own is as `TYPICAL_SIZE` describes."""
    roots = np.sqrt(sizes / TYPICAL_SIZE)
    return np.log(np.sqrt(2) / np.pi * roots / (1 + roots**4))


class _RoundedRows:
    """The rows, with the repeats of each set-point gathered. Everything is in units of the typical step."""

    def __init__(self, basis: Floats, residuals: Floats, steps: Floats, groups: Ints | None) -> None:
        self.basis = basis
        self.residuals = residuals
        self.steps = steps
        self.groups = groups
        self.rows = basis if groups is None else group_means(basis, groups)
        if groups is not None:
            # Repeats that read the same count once, with a weight. Their residuals differ by rounding alone.
            cells = np.column_stack([groups, np.round(residuals / steps * _CELLS_A_STEP)])
            _, self._distinct, self._repeats = np.unique(cells, axis=0, return_index=True, return_counts=True)

    def intervals(self, noises: Floats) -> SoftIntervals:
        """A row for each noise, and a column for each of `rows`."""
        if self.groups is None:
            return SoftIntervals.of_readings(self.residuals, self.steps, noises)
        distinct = self._distinct
        noises, places = np.unique(noises, return_inverse=True)
        readings = self.residuals[distinct]
        return SoftIntervals.of_set_points(
            readings, self.steps[distinct], self._repeats, self.groups[distinct], noises
        )[places]

    def components(self, sizes: Floats) -> Components:
        """For each row of `sizes`: the noise, and any error of the set-points."""
        intervals = self.intervals(sizes[:, 0])
        log_priors = _log_prior(sizes).sum(axis=1)
        cause = Cause.WHITE
        if sizes.shape[1] > 1:
            intervals = replace(intervals, variance=intervals.variance + sizes[:, 1:] ** 2)
            log_priors += np.log(SET_POINT_ERROR_ODDS)
            cause = Cause.SET_POINTS
        return propagated(self.rows, intervals, log_priors, cause)


def rounded_average(
    basis: Floats, residuals: Floats, steps: Floats, groups: Ints | None, *, independent: bool
) -> RoundedAverage:
    """For errors `residuals − basis @ u`, of readings that were rounded to `steps`."""
    unit = float(np.sqrt(np.mean(steps**2)))
    kept = _sample(basis) if groups is None and len(basis) > MOST_ROWS else slice(None)
    record = _RoundedRows(basis[kept] / unit, residuals[kept] / unit, steps[kept] / unit, groups)
    count, size = record.rows.shape
    noises = Axis(LEAST_NOISE * min(size / count, _MOST_LEVERAGE) * record.steps.min(), MOST_NOISE, _NOISE_RATIO)

    sizes, components = integrated(record.components, [noises])
    sizes = np.column_stack([sizes, np.zeros(len(sizes))])
    if record.groups is not None and count > size and not independent:
        both_sizes, both = integrated(record.components, [noises, SET_POINT_ERRORS], components.log_total)
        sizes = np.concatenate([sizes, both_sizes])
        components = Components.joined([components, both])

    probabilities = components.probabilities
    components = replace(components, covariances=TAIL_ALLOWANCE * components.covariances)
    if not independent:
        components = _with_drift(record, components, float(probabilities @ sizes[:, 0]))
    return RoundedAverage(components, unit * np.hypot(*sizes.T), probabilities)


def _sample(basis: Floats) -> Bools:
    """About `MOST_ROWS` rows, chosen by their leverage so that no parameter loses the rows that set it."""
    leverages = np.einsum("ij,ij->i", basis, basis)
    return np.random.default_rng(0).random(len(basis)) < MOST_ROWS * leverages / leverages.sum()


def _with_drift(record: _RoundedRows, components: Components, noise: float) -> Components:
    """A drift shows in the rows' scores, as it would in residuals. What it adds there is added to each component."""
    leading = components.log_weights.argmax()
    covariance = components.covariances[leading]
    basis = record.basis
    variances = np.einsum("ij,ij->i", basis @ covariance, basis)
    each = SoftIntervals.of_readings(record.residuals, record.steps, np.array([noise]))[0]
    scores = each.smoothed(basis @ components.means[leading], variances)[1]
    if record.groups is not None:  # what a set-point's rows have in common is already allowed for
        scores = scores - group_means(scores[:, None], record.groups)[record.groups, 0]

    orthonormal, triangle = np.linalg.qr(basis)
    scores = scores - orthonormal @ (scores @ orthonormal)
    if np.abs(scores).max() < _NO_SCORE:
        return components
    # A score is an error times the information in a row, which is about 1 over the variance of a coordinate.
    readings = WorkingReadings.of(orthonormal, scores * variances.sum() / basis.shape[1])
    drifts = with_dependence(readings, None).merged()
    drifts = replace(drifts, covariances=positive_part(drifts.covariances - readings.white.covariances))
    return components.merged().plus(drifts.mapped(np.zeros(basis.shape[1]), np.linalg.inv(triangle)))
