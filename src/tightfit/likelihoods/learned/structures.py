"""How errors may differ from white noise: a drift, or an error for each set-point.

A test for these fails in the middle ground, where an effect already spoils the limits and does not yet show. So each is
averaged over instead, with its strength, according to its prior probability and its evidence.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned.components import Cause, Components
from tightfit.likelihoods.learned.quadrature import Axis, integrated
from tightfit.likelihoods.learned.strata import Strata, WorkingReadings

# The prior odds of each structure against white noise, for each factor of e in its parameters. They buy coverage in the
# middle ground with width on white noise. `benchmarks.studies.learned` measures both.
DRIFT_ODDS = 0.007
SET_POINT_ODDS = 0.7

#: The strength of a structure is the variance that it adds to an average of the errors, over what white noise gives.
#: Under 0.3 it hardly moves a limit, and past 1e11 the white noise is lost under `VARIANCE_FLOOR`.
STRENGTHS = Axis(0.3, 1e11, 4.0)

#: Up to this strength, the prior of the set-points' errors is flat in their size, and above it flat in its logarithm.
#: Few set-points show that size poorly, and a prior that favoured small errors would give limits that are too tight.
SET_POINT_KNEE = 10.0

#: The spectrum of a drift falls as these powers of the squared frequency: like a random walk's, or like a warm-up's.
SMOOTHNESSES = (1, 2)

#: The part of a drift that the model's terms take up has at most this many times the mean square of the part that they
#: leave. Without a limit, a drift could stand in for the whole model. That of a random walk's slope is 1.5 times.
HIDDEN_DRIFT = 3.0

#: With more parameters than this, a generalised fit for every cell costs more than all the rest of the work.
MANY_PARAMETERS = 40

#: The cells are then sorted by strength and cut at these shares of their weight, finely where the limits are decided.
SLICES = (0.5, 0.8, 0.95, 0.99)

#: A family with lower odds against white noise than this is not worth its fits.
LEAST_ODDS = 1e-4

#: Frequencies, or magnitudes, that are within this factor of each other share a stratum.
STRATUM_FACTOR = 1.2


@dataclass(frozen=True)
class Family:
    """Covariances with a few parameters, of which the first is the strength.

    Attributes:
        variances: those of the strata, for each row of parameters.
        odds: the prior odds against white noise, for each factor of e in each parameter.
    """

    cause: Cause
    axes: Sequence[Axis]
    variances: Callable[[Floats], Floats]
    odds: Callable[[Floats], Floats]

    def averaged(self, strata: Strata, log_white: float) -> tuple[Floats, Components]:
        """Rows of parameters, and their components. `log_white` is the weight of white noise."""
        if strata.size <= MANY_PARAMETERS:
            return integrated(partial(self._fitted, strata), self.axes, log_white)

        # The residuals alone weigh the cells nearly as well (Whittle, 1953), and a few cells then stand for the others.
        residuals = strata.of_residuals()
        log_rough_white = residuals.fitted(np.ones((1, len(strata.counts))), np.zeros(1), Cause.WHITE).log_total
        points, rough = integrated(partial(self._fitted, residuals), self.axes, log_rough_white)
        log_odds = rough.log_total - log_rough_white
        edges = np.array([0, *SLICES, 1] if log_odds > np.log(LEAST_ODDS) else [0, 1])
        order = np.argsort(points[:, 0])
        middles = np.searchsorted(np.cumsum(rough.probabilities[order]), (edges[:-1] + edges[1:]) / 2)
        chosen = points[order[middles]]
        components = self._fitted(strata, chosen)
        return chosen, replace(components, log_weights=log_white + log_odds + np.log(np.diff(edges)))

    def _fitted(self, strata: Strata, points: Floats) -> Components:
        return strata.fitted(self.variances(points), np.log(self.odds(points)), self.cause)


def with_dependence(readings: WorkingReadings, set_points: Floats | None) -> Components:
    """White noise, which comes first, then drifts, and errors of the set-points whose rows have these sums."""
    parts = [readings.white, *_drifts(readings)]
    # With no more set-points than parameters, the model takes their errors for its own terms.
    if set_points is not None and len(set_points) > readings.white.means.shape[1]:
        parts.append(_set_point_errors(replace(readings, sums=set_points), readings.white.log_total))
    return Components.joined(parts)


def _drifts(runs: WorkingReadings) -> list[Components]:
    """White noise plus a Matérn process along the rows, with reflecting ends so that cosines diagonalise it.

    With smoothness 1 it is a first-order autoregression (Ahmed, Natarajan and Rao, 1974).
    """
    count = len(runs.sums)
    steps = np.arange(np.log(count) / np.log(STRATUM_FACTOR))
    edges = np.array(sorted({0, *(STRATUM_FACTOR**steps).astype(int).tolist(), count}))
    strata = runs.strata(scipy.fft.dct(runs.between, axis=0, norm="ortho"), edges)

    # What varies within the runs has all the higher frequencies.
    rows = strata.counts.sum()
    frequencies = np.pi * np.append(edges[:-1] + edges[1:] - 1, count + rows) / 2 / rows
    # The data fix strength / memory² far better than either. With equal factors, the cells follow that ridge.
    memories = Axis(rows / 2, 0.5, STRENGTHS.factor)

    residuals = strata.of_residuals()
    most_hidden = HIDDEN_DRIFT * rows * residuals.products.sum() / residuals.counts.sum()

    def family(smoothness: int) -> Family:
        def spectra(points: Floats) -> Floats:
            strength, memory = points.T[:, :, None]
            return 1 + strength / (1 + (2 * memory * np.sin(frequencies / 2)) ** 2) ** smoothness

        # Once a drift hides the white noise at every frequency, a stronger one is no further hypothesis.
        return Family(Cause.DRIFT, [STRENGTHS, memories], spectra, lambda points: DRIFT_ODDS / spectra(points)[:, -1])

    return [family(power).averaged(strata, runs.white.log_total)[1].limited(most_hidden) for power in SMOOTHNESSES]


def _set_point_errors(set_points: WorkingReadings, log_white: float) -> Components:
    """One-way random effects. There is a stratum for the means of each size of group, and one for the deviations.

    The scatter of an input within a set-point may be only the error of measuring it, which the readings do not follow.
    A fit that leaned on it would find a slope of 0, and take the whole curve for the set-points' errors. So that
    scatter is a further stratum, which gets no more weight than the means.
    """
    repeats = set_points.counts
    order = np.argsort(repeats)
    sizes, starts = np.unique(repeats[order], return_index=True)
    strata = set_points.strata(set_points.between[order], np.r_[starts, len(repeats)]).with_last_split()
    typical = repeats.mean()

    def variances(strengths: Floats) -> Floats:
        return 1 + strengths * np.r_[sizes, typical, 0] / typical

    def odds(strengths: Floats) -> Floats:
        return SET_POINT_ODDS / np.sqrt(1 + SET_POINT_KNEE / strengths[:, 0])

    return Family(Cause.SET_POINTS, [STRENGTHS], variances, odds).averaged(strata, log_white)[1]
