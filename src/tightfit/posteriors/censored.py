"""The density of a measurement with censored readings."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self, cast

import numpy as np
import scipy

from tightfit._utils import checks
from tightfit._utils.arrays import TINY, Bools, Floats, Ints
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
#: The same where its reading can be filled in. A censored one then still has 93 % of the information of a known one.
FILLED_CLEARANCE = 0.5
#: Of n rows, this times √n may be filled in. If each is wrong by d standard deviations, because the hidden tail is not
#: normal, a mean then moves by this times d standard errors, however many rows there are.
FILLED_ROWS = 0.7
#: The fit is repeated so often with the same rows, for their filled readings to settle.
REFILLS = 2


def has_tails(measurement: Measurement) -> bool:
    """Whether the chance of each censored reading is known, whatever the other rows' errors are."""
    is_plain = measurement.inputs is None and not measurement.outliers
    return is_plain and measurement.likelihood.has_tails


@dataclass(frozen=True)
class ClearRows:
    """The rows that are `kept` since the model is clear of the limits there, and the readings `y` of all the rows.

    Leaving out only the censored rows would keep those beside them that came out high, and so bias the fit. Rows that
    are chosen by the model's value have ordinary errors, whatever their shape (Powell, 1986, trims on the same ground).
    A few of them may be censored all the same, and are filled in from a normal tail. Errors with limits allow no such
    guess, since one that was wrong could cut the truth out of the set.
    """

    whole: Measurement
    kept: Ints
    y: Floats

    @classmethod
    def of(cls, measurement: Measurement) -> Self:
        """Those of a measurement with censored readings."""
        clear = cls(measurement, measurement.readings.uncensored, measurement.y)
        candidates: Ints = np.arange(len(measurement.y))
        refills = 0
        while True:
            earlier = clear
            clear = earlier.refitted(candidates)
            candidates = clear.kept
            if np.array_equal(clear.kept, earlier.kept):
                refills += 1
                if refills >= REFILLS or not len(clear.filled):
                    return clear

    @property
    def filled(self) -> Ints:
        """The rows that are kept, although they are censored."""
        return np.intersect1d(self.kept, self.whole.readings.censored)

    @property
    def measurement(self) -> Measurement:
        """The kept rows, of which none counts as censored."""
        whole = self.whole.with_readings(replace(self.whole.readings, y=self.y, sides=None))
        return replace(whole.of_rows(self.kept), outliers=whole.outliers)

    def refitted(self, candidates: Ints) -> Self:
        """Those of the candidates that are clear of the limits in a fit to the present rows."""
        whole = self.whole
        readings = whole.readings
        assert readings.sides is not None
        values, scatter = self._fit()
        may_fill = not np.isfinite(whole.likelihood.reach()).any()
        is_clear = np.isin(np.arange(len(values)), candidates)
        for block, side in product(whole.likelihood.blocks, (-1, 1)):
            is_censored = readings.sides[block] == side
            if not is_censored.any():
                continue
            depths = np.nan_to_num(-side * values[block], nan=-np.inf)
            limit = (-side * readings.y[block][is_censored]).max()
            is_clear[block] &= depths > limit + (FILLED_CLEARANCE if may_fill else CLEARANCE) * scatter[block]
            is_clear[block] &= _is_seldom_censored(depths, is_censored, FILLED_ROWS * may_fill, whole.outliers)
            is_clear[block] &= may_fill | ~is_censored

        rows = np.flatnonzero(is_clear & (readings.sides != 0))
        sides = readings.sides[rows]
        # Each takes another share of its tail, so that together they have its spread, and show no false edge.
        shares = (np.random.default_rng(0).permutation(len(rows)) + 0.5) / max(len(rows), 1)
        log_tails = scipy.special.log_ndtr(sides * (values[rows] - readings.y[rows]) / (scatter[rows] + TINY))
        y = readings.y.copy()
        beyond = values[rows] - sides * scatter[rows] * scipy.special.ndtri_exp(log_tails + np.log(shares))
        y[rows] = np.where(np.isfinite(beyond), beyond, y[rows])
        return replace(self, kept=np.flatnonzero(is_clear), y=y)

    def _fit(self) -> tuple[Floats, Floats]:
        """By least squares: the reading that is expected in every row, and the standard deviation of each."""
        whole = self.whole
        readings = whole.readings
        spare = len(self.kept) - len(whole.parameters.free) - whole.outliers
        part = self.measurement if spare > 0 else None
        if part is None or (readings.is_linear and len(part.readings.reduction.directions)):
            raise InputError(
                f"Censored: {readings.phrase(readings.censored)}. With this noise only rows that are well clear of "
                "their limits can be used, and those do not determine the model. To use every row, state independent "
                "errors, as Gaussian() does (--noise gaussian), without outliers or input_noise."
            )
        sizes = whole.likelihood.divisor
        fit = BestFit.of(part.with_noise(Gaussian(times=sizes[self.kept])))
        squares = np.square(fit.residuals / sizes[self.kept])[fit.kept]
        rows = self.kept[fit.kept]
        scatter = np.zeros(len(sizes))
        for block in whole.likelihood.blocks:  # each output has a scatter of its own
            own = squares[np.isin(rows, np.arange(len(sizes))[block])]
            scatter[block] = np.sqrt(own.sum() / max(len(own), 1) * len(rows) / spare)
        return readings.model.values(fit.params) + whole.likelihood.center, scatter * sizes


def _is_seldom_censored(depths: Floats, is_censored: Bools, per_root: float, outliers: int) -> Bools:
    """The most rows, from the deepest on, of which at most per_root · √rows are censored, beside the outliers."""
    rows, censored = (np.searchsorted(np.sort(-some), -depths, "right") for some in (depths, depths[is_censored]))
    return depths >= depths[censored <= outliers + per_root * np.sqrt(rows)].min(initial=np.inf)


@dataclass(frozen=True)
class ClearDensity(TrimmedDensity):
    """The density of the `ClearRows`, of which so many were `filled` in."""

    filled: int

    def notes(self) -> list[str]:
        filled = checks.counted(self.filled, "censored reading")
        guessed = f"A normal tail stands in for {filled} among them. " if self.filled else ""
        return [
            *self.inner.notes(),
            f"The probable limits rest on the {len(self.kept):,} rows that are well clear of the censoring. {guessed}"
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
