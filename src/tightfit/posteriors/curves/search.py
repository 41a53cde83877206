"""Finding the modes: local fits from many starts, in rounds that grow until they find nothing new.

Each round scatters points, and fits from the best of them. See Rinnooy Kan and Timmer (1987) for such methods.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from tightfit._utils import progress
from tightfit._utils.arrays import FEW_ROUNDINGS, Floats, Ints
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.observations.parameters import Parameters
from tightfit.posteriors.curves.local_fits import LocalFits, linear_coordinates
from tightfit.posteriors.measurement import Measurement

#: The points that the first round scatters and fits from, for each nonlinear parameter.
SCATTERED = 192
FITTED = 10
#: Each further round scatters this many times as many points, and fits from twice as many.
GROWTH = 4
MOST_ROUNDS = 5
#: The most evaluations of a row that one round spends on scattered points, and in one step of its fits.
SCATTERING_WORK = 2e7
FITTING_WORK = 4e5
FEWEST_POINTS = 4
#: A call of a Python function costs as much as so many rows.
CALL_ROWS = 30_000
#: A fit is left out if it is less likely than the best by more than e to this power.
NEGLIGIBLE = 12.0
#: Two points are the same mode if the linearisation at one puts the other within so many standard errors.
SAME_MODE = 1.0
#: Two fits are the same curve if their values differ by this share of one error, in norm.
SAME_CURVE = 0.3
#: The first round is enough if this share of its fits reach the best curve.
CONSENSUS = 0.5
#: The share of the readings, or of the model's terms, below which residuals are rounding and nothing else.
RESOLUTION = 1e-13
_LEAST_FLOOR = 1e-140
#: Points around a centre are multiplied by exp(spread · a normal variate), with spreads evenly in the logarithm
#: from a near miss to a start that is wrong by orders of magnitude.
LEAST_SPREAD = 0.05
MOST_SPREAD = 3.0
#: A function that is costly, such as the solution of an ODE, may take very long at such distant values.
MOST_COSTLY_SPREAD = 1.0
#: The share of coordinates that are moved by their typical size instead, which lets them leave 0 and change sign.
SHIFTED_SHARE = 0.2
#: Between finite bounds, this share of coordinates is spread evenly in the logarithm, over at most so many decades.
LOGARITHMIC_SHARE = 0.4
DECADES = 6


@dataclass(frozen=True)
class Modes:
    """The distinct local fits that are not negligible, best first.

    Attributes:
        misfits: the norm of the residuals of each.
        curves: the same number for those whose values are the same, as mirror images' are.
        linear: the coordinates in which the model is linear.
        floor: the smallest misfit that the model is computed well enough to resolve.
    """

    points: Floats
    misfits: Floats
    curves: Ints
    linear: Ints
    floor: float

    @classmethod
    def given(cls, measurement: Measurement) -> Self:
        """Only the fit that the model has found by its own means."""
        parameters = measurement.parameters
        assert parameters.fit is not None
        points = parameters.fit[None, parameters.free].clip(*parameters.limits)
        misfits = LocalFits(measurement).misfits(points)
        return cls(points, misfits, np.zeros(1, int), np.empty(0, int), _floor(measurement, points[0]))

    def nearest_to_start(self, parameters: Parameters) -> tuple[Self, Floats]:
        """One mode for each curve, and the others that give the best curve.

        That of the best curve is the nearest to the start. Its rivals are the nearest to it, so that one box suits all.
        """

        def ranked(curve: int, origin: Floats) -> Ints:
            own = np.flatnonzero(self.curves == curve)
            sizes = np.abs(origin) + np.abs(self.points[own]) + 1e-3 * parameters.typical[parameters.free]
            return own[np.argsort(np.linalg.norm((self.points[own] - origin) / sizes, axis=1), kind="stable")]

        best, *others = ranked(0, parameters.first_guess[parameters.free])
        nearest = [best, *(ranked(curve, self.points[best])[0] for curve in range(1, self.curves.max() + 1))]
        chosen = replace(self, points=self.points[nearest], misfits=self.misfits[nearest], curves=self.curves[nearest])
        return chosen, self.points[others]


def _floor(measurement: Measurement, point: Floats) -> float:
    sizes = measurement.standardised(np.zeros((1, len(measurement.y))))[0]
    terms = np.abs(measurement.linearised(point)[0]) @ np.abs(point)
    if not sizes.any():  # a model that should come out as 0, such as a circle's, has no readings to judge by
        sizes = terms
    # Terms that cancel, as those of c + a * exp(-t / b) do on a straight line, leave their own rounding errors.
    return float(np.hypot.reduce(np.maximum(RESOLUTION * np.abs(sizes), FEW_ROUNDINGS * terms))) + _LEAST_FLOOR


def error_size(fits: LocalFits, misfit: float, floor: float) -> float:
    """The standard deviation of a standardised error, for a best fit with this misfit. It errs on the large side."""
    estimate = float(np.hypot(misfit, floor)) / max(fits.count - fits.size, 1) ** 0.5
    likelihood = fits.measurement.likelihood
    if not likelihood.is_stated:
        return estimate
    return max(estimate, 1.0 if likelihood.radius is None else likelihood.radius / fits.count**0.5)


def shortfalls(fits: LocalFits, misfit: Floats, best: float, size: float) -> Floats:
    """How much less likely than the best each misfit is, as a logarithm. Errors of unknown size have heavy tails."""
    with np.errstate(over="ignore"):
        excess = np.maximum((misfit / size) ** 2 - (best / size) ** 2, 0.0)
    if fits.measurement.likelihood.is_stated:
        return excess / 2
    return fits.count / 2 * np.log1p(excess / max(fits.count - fits.size, 1))


class Multistart:
    """The search for one measurement. `hints` are further points that are worth trying."""

    def __init__(self, measurement: Measurement, hints: Floats) -> None:
        self.measurement = measurement
        self.parameters = measurement.parameters
        self.guess = self.parameters.first_guess[self.parameters.free]
        self.hints = hints
        self.rng = np.random.default_rng(0)
        self.fits = LocalFits(measurement, linear=linear_coordinates(measurement, self._defined_point()))
        self.rows = max(len(measurement.y), CALL_ROWS if measurement.model.is_costly else 0)

    def modes(self) -> Modes:
        """Run the rounds."""
        with progress.task("Looking for the best fits"):
            found, agreement = self._round(0, None)
            is_simple = agreement >= CONSENSUS and found.curves.max() == 0 and len(found.points) == 1
            for number in range(1, 1 if is_simple else MOST_ROUNDS):
                earlier = found
                found, agreement = self._round(number, earlier)
                if self._is_settled(earlier, found, agreement):
                    break
            if self.parameters.is_boxed or len(self.fits.nonlinear) > 1:
                found = self._with_mirror_images(found)
        return found

    def _defined_point(self) -> Floats:
        """The first guess, or failing that some point where the model is defined."""
        plain = LocalFits(self.measurement)
        if np.isfinite(plain.misfits(self.guess[None])[0]):
            return self.guess
        count = int(np.clip(SCATTERING_WORK / CALL_ROWS, FEWEST_POINTS, None)) * (
            1 if self.measurement.model.is_costly else 8
        )
        points = np.concatenate([self.hints, self._scattered(self.guess[None], count)])
        misfit = plain.misfits(points)
        if np.isfinite(misfit).any():
            return points[misfit.argmin()]
        undefined = ~np.isfinite(self.measurement.model.values(self.parameters.filled(points[:64]))).any(axis=0)
        where = f" in {phrase(self.measurement.labels, np.flatnonzero(undefined))}" if undefined.any() else ""
        raise InputError(
            f"The model is undefined or infinite{where} for all {len(points):,} parameters that were tried."
            f"{self.measurement.model.why_undefined}"
        )

    def _scattered(self, centres: Floats, count: int) -> Floats:
        return _scattered(self.parameters, centres, count, self.rng, self.measurement.model.is_costly)

    def _round(self, number: int, earlier: Modes | None) -> tuple[Modes, float]:
        """The modes so far, and the share of this round's fits that reached the best curve."""
        dimension = max(len(self.fits.nonlinear), 1)
        tried = max(int(min(SCATTERED * dimension * GROWTH**number, SCATTERING_WORK / self.rows)), FEWEST_POINTS)
        chosen = max(int(min(FITTED * dimension * 2**number, FITTING_WORK / self.rows)), FEWEST_POINTS)
        known = np.empty((0, self.fits.size)) if earlier is None else earlier.points
        centres = np.concatenate([self.guess[None], known[:1]])
        candidates = np.concatenate([self.hints, self._scattered(centres, tried)])
        starts = self._promising(candidates, chosen)
        if earlier is None:
            starts = np.concatenate([self.guess[None], starts])
        points, misfit = self.fits.fitted(starts, rival=self._rival)
        found = self._distinct(points, misfit, earlier)
        size = error_size(self.fits, found.misfits[0], found.floor)
        return found, float(np.mean(shortfalls(self.fits, misfit, found.misfits[0], size) < SAME_CURVE))

    def _promising(self, candidates: Floats, count: int) -> Floats:
        """The best half of `count`, and for variety, others from among the better candidates."""
        if self.measurement.outliers or not len(self.fits.linear):
            misfit = self.fits.misfits(candidates)
        else:
            completed, misfit = self.fits.completed(candidates[:, self.fits.nonlinear])
            candidates = completed.clip(*self.parameters.limits)
            outside = np.flatnonzero((candidates != completed).any(axis=1) & np.isfinite(misfit))
            misfit[outside] = self.fits.misfits(candidates[outside])
        ranked = np.argsort(misfit)[: np.isfinite(misfit).sum()]
        best = ranked[: count // 2]
        others = ranked[len(best) : max(len(ranked) // 3, count)]
        return candidates[np.concatenate([best, self.rng.permutation(others)[: count - len(best)]])]

    @property
    def _rival(self) -> float:
        """The ratio of misfits at which a fit is negligible. With stated errors it depends on the best, so none is."""
        if self.measurement.likelihood.is_stated:
            return np.inf
        return float(np.exp(NEGLIGIBLE / self.fits.count))

    def _is_settled(self, earlier: Modes, found: Modes, agreement: float) -> bool:
        """Whether a round found no better fit and no further mode, and reached the best more than by luck."""
        size = error_size(self.fits, found.misfits[0], found.floor)
        gain = shortfalls(self.fits, earlier.misfits[:1], found.misfits[0], size)[0]
        is_complete = len(found.points) <= len(earlier.points) or not self.parameters.is_boxed
        return bool(gain < SAME_CURVE and is_complete and agreement > CONSENSUS / 10)

    def _with_mirror_images(self, found: Modes) -> Modes:
        most = max(int(FITTING_WORK / self.rows), FEWEST_POINTS)
        mirrored = found.points[:0]
        for _ in range(MOST_ROUNDS):
            # Without bounds the images may be countless, so only those that lead towards the start are followed.
            kept = found if self.parameters.is_boxed else found.nearest_to_start(self.parameters)[0]
            fresh = kept.points[~(kept.points[:, None] == mirrored).all(axis=2).any(axis=1)]
            mirrored = np.concatenate([mirrored, fresh])
            images = _mirrored(fresh, self.fits.nonlinear)
            inside = self.parameters.within_bounds(self.fits.bare(images[:, self.fits.nonlinear]))
            if not inside.any():
                break
            earlier = found
            starts = images[inside][:most].clip(*self.parameters.limits)
            found = self._distinct(*self.fits.fitted(starts, rival=self._rival), earlier)
            if len(found.points) <= len(earlier.points):
                break
        return found

    def _distinct(self, points: Floats, misfit: Floats, earlier: Modes | None) -> Modes:
        """The modes among some fits and the earlier modes."""
        if earlier is not None:
            points = np.concatenate([earlier.points, points])
            misfit = np.concatenate([earlier.misfits, misfit])
        if not np.isfinite(misfit).any():
            raise InputError("The model is undefined or infinite wherever the search for a fit went.")
        ranked = np.argsort(misfit, kind="stable")
        floor = _floor(self.measurement, points[ranked[0]])
        size = error_size(self.fits, misfit[ranked[0]], floor)
        ranked = ranked[shortfalls(self.fits, misfit[ranked], misfit[ranked[0]], size) < NEGLIGIBLE]
        points = points[ranked]

        kept = self._far_apart(points, size)
        residuals = self.measurement.residuals(self.parameters.filled(points[kept]))
        curves = np.full(len(kept), -1)
        for k in range(len(kept)):
            if curves[k] < 0:
                is_same = np.linalg.norm(residuals - residuals[k], axis=1) < SAME_CURVE * size
                curves[is_same & (curves < 0)] = curves.max() + 1
        return Modes(points[kept], misfit[ranked][kept], curves, self.fits.linear, floor)

    def _far_apart(self, points: Floats, size: float) -> list[int]:
        """Each point that no better one accounts for. The linear coordinates follow from the others."""
        count = len(self.fits.linear)
        triangles = self.fits.triangles(points, self.fits.order, trim=True)[:, count:-1, count:-1] / size
        nonlinear = points[:, self.fits.nonlinear]
        reach = np.abs(nonlinear) + self.parameters.typical[self.parameters.free][self.fits.nonlinear]
        kept = []
        is_open = np.ones(len(points), bool)
        for k in range(len(points)):
            if is_open[k]:
                kept.append(k)
                gaps = nonlinear - nonlinear[k]
                with np.errstate(all="ignore"):
                    distances = np.hypot(
                        np.linalg.norm(gaps @ triangles[k].T, axis=1), np.linalg.norm(gaps / reach[k], axis=1)
                    )
                is_open &= ~(distances < SAME_MODE)
        return kept


def _scattered(parameters: Parameters, centres: Floats, count: int, rng: np.random.Generator, costly: bool) -> Floats:
    """Points around the centres, and all over any finite bounds."""
    typical = parameters.typical[parameters.free]
    shape = (count, len(typical))
    points = centres[rng.integers(len(centres), size=count)]
    most = MOST_COSTLY_SPREAD if costly else MOST_SPREAD
    spreads = np.exp(rng.uniform(np.log(LEAST_SPREAD), np.log(most), (count, 1)))
    steps = spreads * rng.standard_normal(shape)
    is_shifted = (rng.random(shape) < SHIFTED_SHARE) | (points == 0)
    points = np.where(is_shifted, points + steps * (np.abs(points) + typical), points * np.exp(steps))

    lower, upper = parameters.limits
    boxed = np.flatnonzero(np.isfinite(parameters.widths))
    anywhere = points.copy()
    anywhere[:, boxed] = _within(lower[boxed], upper[boxed], count, rng)
    is_outside = (points < lower) | (points > upper)
    is_global = np.arange(count)[:, None] % 4 > 0
    points = np.where(is_outside | is_global, anywhere, points)
    # What is still outside has a bound on one side only, and is mirrored in it.
    clipped = points.clip(lower, upper)
    return (2 * clipped - points).clip(lower, upper)


def _within(lower: Floats, upper: Floats, count: int, rng: np.random.Generator) -> Floats:
    shape = (count, len(lower))
    even = lower + (upper - lower) * rng.random(shape)
    # A logarithmic coordinate keeps its sign, and lies between the far bound on that side and the nearest to 0.
    far = np.where(even > 0, upper, -lower)
    near = np.maximum(np.abs(np.clip(0, lower, upper)), far * 10.0**-DECADES)
    with np.errstate(invalid="ignore", divide="ignore"):
        logarithmic = np.sign(even) * near * (far / near) ** rng.random(shape)
    return np.where((rng.random(shape) < LOGARITHMIC_SHARE) & (far > 0), logarithmic, even)


def _mirrored(points: Floats, nonlinear: Ints) -> Floats:
    """Each point with one sign changed, or with two coordinates swapped. Models often have such symmetries."""
    images = []
    for j in nonlinear:
        images.append(points.copy())
        images[-1][:, j] *= -1
    for first, second in combinations(nonlinear, 2):
        images.append(points.copy())
        images[-1][:, [first, second]] = points[:, [second, first]]
    return np.concatenate([points[:0], *images])
