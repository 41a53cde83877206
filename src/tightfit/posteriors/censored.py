"""The density of a measurement with censored readings."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import cast

import numpy as np
import scipy

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.likelihoods.base import Linearisation
from tightfit.likelihoods.censored import CensoredLikelihood
from tightfit.noise import Gaussian
from tightfit.posteriors.best_fit import BestFit, linearisation_of
from tightfit.posteriors.density import FittedDensity
from tightfit.posteriors.derived import DerivedDensity, TrimmedDensity
from tightfit.posteriors.linear import LinearDensity
from tightfit.posteriors.measurement import Measurement
from tightfit.sampling.draws import Sampler

#: The search for the likeliest parameters starts from the best of so many draws.
STARTS = 256
#: A row is clear of a limit by so many standard deviations. Normal errors are then biased by at most 6 % of one.
CLEARANCE = 2.0


def has_tails(measurement: Measurement) -> bool:
    """Whether the chance of each censored reading is known, whatever the other rows' errors are."""
    is_plain = measurement.inputs is None and not measurement.outliers
    return is_plain and measurement.likelihood.has_tails


def clear_rows(measurement: Measurement) -> Ints:
    """The rows where the model is well clear of the limits.

    Leaving out only the censored rows would keep those beside them that came out high, and so bias the fit. Rows that
    are chosen by the model's value have ordinary errors, whatever their shape (Powell, 1986, trims on the same ground).
    """
    readings = measurement.readings
    assert readings.sides is not None
    sizes = measurement.likelihood.divisor
    kept = readings.uncensored
    while True:
        spare = len(kept) - len(measurement.parameters.free) - measurement.outliers
        part = replace(measurement.of_rows(kept), outliers=measurement.outliers) if spare > 0 else None
        if part is None or (readings.is_linear and len(part.readings.reduction.directions)):
            raise InputError(
                f"The readings in {readings.phrase(readings.censored)} are censored. With this noise only rows that "
                "are well clear of their limits can be used, and those do not determine the model. To use every row, "
                "state independent errors, as Gaussian() does (--noise gaussian), without outliers or input_noise."
            )
        fit = BestFit.of(part.with_noise(Gaussian(times=sizes[kept])))
        scatter = np.linalg.norm((fit.residuals / sizes[kept])[fit.kept]) / spare**0.5
        values = readings.model.values(fit.params) + measurement.likelihood.center
        is_clear = np.ones(len(values), bool)
        for block, side in product(measurement.likelihood.blocks, (-1, 1)):
            rows = block.start + np.flatnonzero(readings.sides[block] == side)
            if not len(rows):
                continue
            depth = -side * values[block]
            is_clear[block] &= depth > (-side * readings.y[rows]).max() + CLEARANCE * scatter * sizes[block]
            # Nor is a row clear if one that is farther in was censored, unless that one may be an outlier.
            depths = np.sort(np.r_[np.nan_to_num(-side * values[rows], nan=-np.inf), np.full(part.outliers, -np.inf)])
            is_clear[block] &= depth > depths[-1 - part.outliers]
        if is_clear[kept].all():
            return kept
        kept = kept[is_clear[kept]]


@dataclass(frozen=True)
class ClearDensity(TrimmedDensity):
    """The density of the `clear_rows`."""

    def notes(self) -> list[str]:
        return [
            *self.inner.notes(),
            f"The probable limits rest on the {len(self.kept):,} rows that are well clear of the censoring. "
            "Independent errors of a stated shape, such as Gaussian(), would use every row.",
        ]


class CensoredLinearDensity(LinearDensity):
    """Chains on the likelihood of all the rows. The uncensored ones must determine the parameters by themselves."""

    @cached_property
    def _uncensored(self) -> Measurement:
        return self.measurement.of_rows(self.readings.uncensored)

    def linearisation(self) -> Linearisation:
        return linearisation_of(self._uncensored.readings, self._uncensored.squares)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        self._uncensored.readings.require_determined(np.eye(self.readings.size))
        return super().sampler(rng)


@dataclass(frozen=True)
class LikeliestDensity(DerivedDensity):
    """The same density. Its likeliest parameters stand for it, as those of least squares do if no row is censored."""

    inner: FittedDensity

    def typical(self, sampler: Sampler, points: Floats) -> Floats:
        likelihood = cast(CensoredLikelihood, self.inner.learned)
        parameters = self.inner.measurement.parameters

        def costs(some: Floats) -> Floats:
            params = sampler.parameters(some)
            logs = likelihood.log_peak(self.inner.residuals(params))
            return np.where(parameters.allows(params[:, parameters.free]) & np.isfinite(logs), -logs, np.inf)

        starts = np.asarray(points[:: 1 + len(points) // STARTS], float)
        with np.errstate(all="ignore"):
            start = starts[costs(starts).argmin()]
            found = scipy.optimize.minimize(lambda point: costs(point[None])[0], start, jac="3-point").x
        both = np.array([start, found])
        return sampler.parameters(both[costs(both).argmin()])
