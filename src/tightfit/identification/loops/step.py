"""The closed loop's response to a step of each set-point, which is 1 less the error D P⁻¹ A.

The guarantee uses the identity of `regions` on sequences, with the nominal ratio as C and the nominal P⁻¹ as Q.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tightfit._utils.arrays import FEW_ROUNDINGS, Floats
from tightfit.estimation.bands.quantities import Evaluator, Limits, Quantities, tamed
from tightfit.identification.loops.controller import Controller
from tightfit.identification.loops.plants import PlantBatch, PlantSet, UncertainPlant
from tightfit.identification.loops.polynomials import padded, scaled
from tightfit.identification.loops.regions import neumann_series
from tightfit.identification.recursion import Recursion
from tightfit.identification.responses import DRAW_ROUNDING, HUGE, SUM_ALLOWANCE
from tightfit.sampling.draws import Sampler


@dataclass(eq=False)
class LoopStep(Quantities):
    """The outputs by step, output and set-point."""

    plant: UncertainPlant
    controller: Controller
    steps: int

    def _values(self, plants: PlantBatch) -> Iterator[Floats]:
        """One value after another, each for all these plants."""
        A, B = plants.by_lag(self.steps)
        P = self.controller.characteristic(A, B)
        first = np.linalg.pinv(P[:, :1])
        weights = np.moveaxis(first @ P[:, :0:-1], 0, -1)
        forcing = np.moveaxis(first @ A.cumsum(axis=1), 0, -1)
        D = self.controller.D.diagonal(0, 1, 2)[::-1]
        past = np.zeros((P.shape[1], *forcing.shape[1:]))
        for k in range(self.steps):
            past[:-1] = past[1:]
            past[-1] = tamed(forcing[min(k, len(forcing) - 1)] - np.einsum("lijp,ljkp->ikp", weights, past[:-1]))
            outputs = np.eye(D.shape[1])[:, :, None] - np.einsum("li,likp->ikp", D, past[-len(D) :])
            yield from outputs.reshape(-1, len(A))

    def nominal(self) -> Floats:
        """Those of the fitted plant."""
        return self.at(self.plant.solution.params)

    def at(self, params: Floats) -> Floats:
        return np.array(list(self._values(self.plant.at(params))))[:, 0]

    def evaluator(self, sampler: Sampler) -> Evaluator:
        level = self.nominal()
        stream: Iterator[Floats] = iter(())

        def offsets(points: Floats, part: slice) -> Floats:
            nonlocal stream
            if part.start == 0:
                stream = self._values(self.plant.at(sampler.parameters(points)))
            return np.array(list(islice(stream, part.stop - part.start))) - level[part, None]

        return Evaluator(level, np.ones(len(level)), DRAW_ROUNDING * (1 + np.abs(level)), offsets, in_order=True)

    @np.errstate(over="ignore", invalid="ignore")
    def guaranteed(self) -> Limits:
        plants = self.plant.set
        outputs = self.controller.D.shape[1]
        endless = np.full(self.steps * outputs**2, np.inf)
        if plants is None:
            return -endless, endless
        series = PowerSeries(plants, self.controller.characteristic(plants.A, plants.B), self.steps)
        if not series.is_bounded:
            return -endless, endless
        lower, upper = series.rows_times(self.controller.D.diagonal(0, 1, 2), summed=True)
        radius = FEW_ROUNDINGS * (1 + np.maximum(-lower, upper))
        if plants.model_error.any():
            radius += self._of_model_error(plants, series, np.maximum(-lower, upper))
        least = (np.eye(outputs) - upper - radius).ravel()
        most = (np.eye(outputs) - lower + radius).ravel()
        return np.where(least > -HUGE, least, -np.inf), np.where(most < HUGE, most, np.inf)

    def _of_model_error(self, plants: PlantSet, series: "PowerSeries", errors: Floats) -> Floats:
        """How far a model error Δ moves the errors, which are at most these without it.

        The true error is (I + S Δ K)⁻¹ S r = S r − S (I + Δ K S)⁻¹ Δ K S r. With one loop the factors commute.
        """
        rows = self.controller.N.swapaxes(0, 1)
        KS = np.stack([np.abs(series.rows_times(row, summed=False)).max(axis=0).sum(axis=1) for row in rows], axis=1)
        kernel = plants.model_error @ KS
        if errors.shape[1] == 1:
            return _echoes(kernel, np.maximum.accumulate(errors))
        S = np.abs(series.rows_times(self.controller.D.diagonal(0, 1, 2), summed=False)).max(axis=0)
        disturbance = _echoes(kernel, np.broadcast_to(np.eye(errors.shape[1]), errors.shape))
        return np.array([(S[k::-1] @ disturbance[: k + 1]).sum(axis=0) for k in range(self.steps)]) * SUM_ALLOWANCE


class PowerSeries:
    """Guaranteed limits on the first terms of P⁻¹ U, for affine polynomials."""

    def __init__(self, plants: PlantSet, P: Floats, steps: int) -> None:
        self._plants = plants
        self._P = P
        self._steps = steps
        self._first = np.linalg.pinv(P[0, 0])
        self._recursion = Recursion(-self._first @ P[0], np.arange(steps))
        identity = np.eye(P.shape[-1])
        gain = np.abs(self._through_nominal(self._as_sequence(identity[None]))).sum(axis=(0, 2)).max()
        conditioning = np.linalg.cond(P[0, 0])
        #: The rounding of a sequence, as a share of the sizes that it came from.
        self._rounding = 2 * FEW_ROUNDINGS * P[0].size * gain * conditioning
        self._size = plants.term_sizes(P).sum()
        #: Whether the nominal loop grows slowly enough for its rounding to be bounded so.
        self.is_bounded = bool(self._rounding * self._size < 1 / 2)

    def _as_sequence(self, polynomials: Floats) -> Floats:
        return padded(polynomials, self._steps)[..., : self._steps, :, :]

    def _through_nominal(self, sequences: Floats) -> Floats:
        """The nominal P⁻¹ times sequences by step, row and column, after any leading axis."""
        forcing = np.moveaxis(self._first @ sequences, (-3, -2), (0, 1))
        return np.moveaxis(self._recursion(np.ascontiguousarray(forcing)), (0, 1), (-3, -2))

    def _deviations(self, slopes: Floats, source_size: float) -> Floats:
        """Limits (down) on the nominal P⁻¹ times the affine sequence that has these slopes and is nominally zero."""
        affine = self._through_nominal(np.r_[0 * slopes[:1], slopes])
        rounding = self._rounding * (source_size + self._size * self._plants.largest(affine).max())
        lower, upper = self._plants.limits(affine)
        return np.array([lower - rounding, upper + rounding])

    def _ratio(self, U: Floats, *, summed: bool) -> Floats:
        forcing = self._as_sequence(U).cumsum(axis=1) if summed else self._as_sequence(U)
        nominal = self._through_nominal(forcing[0])
        slopes = forcing[1:].copy()
        for lag in range(min(self._P.shape[1], self._steps)):
            slopes[:, lag:] -= self._P[1:, lag, None] @ nominal[: self._steps - lag]
        E = self._deviations(slopes, self._plants.term_sizes(U).sum() + self._size * np.abs(nominal).max())
        mismatch = np.abs(self._deviations(self._as_sequence(self._P[1:]), self._size)).max(axis=0)
        remainder = _echoes(mismatch, np.abs(E).max(axis=0))
        return nominal + E + np.array([-remainder, remainder])

    def rows_times(self, factors: Floats, *, summed: bool) -> Floats:
        """Limits (down) on the impulse response of P⁻¹ A, or its running sum, with each row times a polynomial."""
        A = self._plants.A
        rows = [self._ratio(scaled(A, factor), summed=summed)[:, :, j] for j, factor in enumerate(factors.T)]
        return np.stack(rows, axis=2)


def _echoes(kernel: Floats, source: Floats) -> Floats:
    """A bound on kernel * x, if x ≤ source + kernel * x, where * is a convolution and nothing is negative."""
    kernel = np.nan_to_num(kernel, nan=HUGE).clip(max=HUGE)
    instant, converges = neumann_series(kernel[0])
    if not converges:
        return np.full(source.shape, np.inf)
    total = source.copy()
    echoes = np.zeros(source.shape)
    for k in range(len(source)):
        delayed = np.einsum("lij,ljk->ik", kernel[k:0:-1], total[:k])
        echoes[k] = (delayed + instant @ (source[k] + delayed)) * SUM_ALLOWANCE
        total[k] += echoes[k]
    return np.where(echoes < HUGE, echoes, np.inf)
