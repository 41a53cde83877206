"""The normal likelihood of a record whose equation errors are correlated, and its maximum.

Each innovation is independent of all that came before it, the inputs included, so the fit is as good in a closed
loop as in an open one (Ljung, System Identification, 1999). The likelihood of a moving average is exact.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._kernels import innovations
from tightfit._utils.arrays import EPS, SCALE_FLOOR, Bools, Floats, Ints
from tightfit.identification.diagnosis.colour import Colour, TwoSources
from tightfit.identification.records import Record
from tightfit.identification.segments import Segments
from tightfit.identification.structure import Structure
from tightfit.solvers.levenberg import damped_steps

#: Errors under this many times the rounding of the outputs say nothing of where they came from.
RESOLVED = 1e3
#: The imaginary step, whose square is far under any rounding error.
COMPLEX_STEP = 1e-30
#: A shape moves by at most this in one step, since the likelihood flattens out towards either pure kind of noise.
LONGEST_SHAPE_STEP = 1.5
#: The search ends when a step adds less than this to the log likelihood: a twentieth of a standard error.
SMALLEST_GAIN = 1e-3
UNLIMITED = (np.array(-np.inf), np.array(np.inf))


@dataclass(frozen=True)
class DifferenceEquations:
    """The complete equations y = X @ parameters + errors, with a column of y for each output.

    Attributes:
        steps: the row of the record that each is for.
        ages: how many complete equations come directly before each.
        free: the parameters that are not fixed by their prior limits.
        floor: by output, the smallest error that the data's own rounding leaves meaningful.
    """

    structure: Structure
    X: Floats
    y: Floats
    steps: Ints
    ages: Ints
    free: Bools
    floor: Floats

    @classmethod
    def of(cls, structure: Structure, record: Record, used: Bools, free: Bools) -> Self:
        """The equations of the steps that are `used`, which must all be complete."""
        steps = np.flatnonzero(used)
        y = record.y[steps]
        floor = RESOLVED * EPS * np.sqrt(np.square(y).mean(axis=0)) + SCALE_FLOOR
        return cls(structure, structure.regressors(record)[steps], y, steps, Segments.of(used, 0).ages, free, floor)


@dataclass(frozen=True)
class Candidate:
    """Parameters, and the colour, shape and size of the errors.

    Attributes:
        fits_start: whether the initial state takes its best value. Otherwise it is integrated out, under a flat prior.
    """

    equations: DifferenceEquations
    colour: Colour
    params: Floats
    shape: Floats
    sizes: Floats
    fits_start: bool = False

    def _gains(self, params: np.ndarray, shape: np.ndarray) -> np.ndarray:
        structure = self.equations.structure
        outputs = len(structure.outputs)
        real, imaginary = structure.recursion(np.array([params.real, params.imag]))
        A = -real - 1j * imaginary
        A[0] = np.eye(outputs)
        weights = self.colour.weights(A, shape.astype(complex), self.sizes).astype(complex)
        # Before the first step nothing has been seen, so each past source still has its whole variance.
        padded = np.concatenate([weights[1:], np.zeros(weights[1:].shape)])
        lags = len(weights) - 1
        past = np.hstack([np.concatenate(padded[lag : lag + lags]) for lag in range(lags)])
        innovations.triangularise(past)
        found = np.zeros((self.equations.ages.max() + 1, len(weights) * outputs, outputs), complex)
        steps = innovations.gains(np.concatenate(weights), past[:, : len(past)].copy(), found)
        return found[:steps]

    def _without_drift(self, errors: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """The errors as a moving average, and the geometric mean of the factors by which that shrinks them.

        The first error of a stretch has none before it, and is scaled instead (Prais and Winsten, 1954).
        """
        poles = self.colour.poles(shape)
        if poles is None:
            return errors, 1.0
        is_first = self.equations.ages == 0
        first_scale = np.sqrt(1 - poles**2)
        filtered = np.where(is_first[:, None], first_scale * errors, errors - poles * np.roll(errors, 1, axis=0))
        return filtered, first_scale ** -is_first.mean()

    def _scaled_innovations(
        self, errors: np.ndarray, gains: np.ndarray, shape: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Standardised innovations times their geometric mean deviation, and that mean.

        The sum of their squares then stands for the likelihood, determinant and all (Ansley, 1979).
        """
        ages = self.equations.ages
        deviations = gains[:, : errors.shape[1]].diagonal(axis1=1, axis2=2)
        filtered, shrinkage = self._without_drift(errors, shape)
        series = filtered.astype(complex, order="C")
        innovations.standardise(series, ages, gains, np.ascontiguousarray(1 / deviations))
        if self.fits_start:  # only an uncertain start makes the first deviations larger than the last
            return series * (shrinkage * deviations[-1]), shrinkage * deviations[-1]
        mean = shrinkage * np.exp(np.bincount(ages.clip(max=len(gains) - 1)) @ np.log(deviations) / len(ages))
        return series * mean, mean

    @cached_property
    def _errors(self) -> Floats:
        return self.equations.y - self.equations.X @ self.equations.structure.by_output(self.params)

    @cached_property
    def _own_gains(self) -> np.ndarray:
        return self._gains(self.params, self.shape)

    @cached_property
    def _scaled(self) -> tuple[Floats, Floats]:
        series, mean = self._scaled_innovations(self._errors, self._own_gains, self.shape)
        return series.real, mean.real

    @cached_property
    def deviations(self) -> Floats:
        """The size of each output's innovations, in its own unit."""
        return np.sqrt(np.square(self._scaled[0]).mean(axis=0) + self.equations.floor**2)

    @property
    def innovations(self) -> Floats:
        """By equation and output, with a mean square of one."""
        return self._scaled[0] / self.deviations

    @property
    def cost(self) -> float:
        """The negative log likelihood, up to a constant."""
        cost = len(self._errors) * float(np.log(self.deviations).sum())
        return cost if np.isfinite(cost) else np.inf

    @property
    def settled_weights(self) -> Floats:
        """The same moving average in terms of the innovations, by lag. It has no root outside the unit circle."""
        return self._own_gains[-1].real.reshape(-1, len(self.sizes), len(self.sizes))

    def resized(self) -> "Candidate":
        """With the sizes that the innovations show."""
        return replace(self, sizes=self.sizes * self.deviations / self._scaled[1])

    def jacobian(self, free_shape: Bools) -> Floats:
        """The fall of the innovations with each free parameter, and then with each free part of the shape."""
        equations = self.equations
        structure = equations.structure
        size = len(self.params)
        both = np.concatenate([self.params, self.shape])
        columns = []
        for j in np.flatnonzero(np.r_[equations.free, free_shape]):
            moved = both.astype(complex)
            moved[j] += COMPLEX_STEP * 1j
            errors = self._errors.astype(complex)
            if j < size:
                errors[:, j // structure.size] -= COMPLEX_STEP * 1j * equations.X[:, j % structure.size]
            changes_colour = j >= size or (isinstance(self.colour, TwoSources) and j in structure.feedback_parameters)
            gains = self._gains(moved[:size], moved[size:]) if changes_colour else self._own_gains
            columns.append((self._scaled_innovations(errors, gains, moved[size:])[0].imag / self.deviations).ravel())
        return np.array(columns).T / -COMPLEX_STEP

    def _moved_to(self, values: Floats, free_shape: Bools) -> "Candidate":
        both = np.concatenate([self.params, self.shape])
        both[np.concatenate([self.equations.free, free_shape])] = values
        return replace(self, params=both[: len(self.params)], shape=both[len(self.params) :])

    def stepped(self, free_shape: Bools, shape_limits: tuple[Floats, Floats]) -> "Candidate":
        """After one step towards the nearest maximum of the likelihood."""
        X = self.jacobian(free_shape)
        if not np.isfinite(X).all():
            return self
        endless = np.full(self.equations.free.sum(), np.inf)
        lower = np.r_[-endless, np.maximum(self.shape - LONGEST_SHAPE_STEP, shape_limits[0])[free_shape]]
        upper = np.r_[endless, np.minimum(self.shape + LONGEST_SHAPE_STEP, shape_limits[1])[free_shape]]
        start = np.r_[self.params[self.equations.free], self.shape[free_shape]]
        steps = damped_steps(X, self.innovations.ravel(), np.array([lower, upper]) - start)
        trials = (self._moved_to(start + step, free_shape) for step in steps)
        return next((trial for trial in trials if trial.cost < self.cost), self)

    def refined(
        self,
        free_shape: Bools,
        steps: int,
        shape_limits: tuple[Floats, Floats] = UNLIMITED,
        smallest_gain: float = SMALLEST_GAIN,
    ) -> "Candidate":
        """After at most so many steps towards the nearest maximum of the likelihood."""
        present = self
        for _ in range(steps):
            if present.cost == np.inf:
                break
            before = present.resized() if len(self.sizes) > 1 else present
            present = before.stepped(free_shape, shape_limits)
            if before.cost - present.cost < smallest_gain:
                break
        return present
