"""The true inputs, as far as the readings show them, and the ordinary fit that stands in for one with errors in them.

About the adjusted inputs, an error δ in an input is one of slope · δ in the residual. Least squares on that, repeated,
is the estimate of York et al. (2004), Am. J. Phys. 72, 367–375, and of ISO/TS 28037. The correction for curvature
follows Fuller, Measurement Error Models (1987).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tightfit._utils.arrays import SCALE_FLOOR, TINY, Floats
from tightfit.errors import ConvergenceError
from tightfit.likelihoods.propagation import Covariance, Spread, standard_deviations
from tightfit.noise import Noise
from tightfit.noise.carried import carried, with_gain_on
from tightfit.posteriors.inputs.conditional import conditional_moments
from tightfit.posteriors.inputs.model import NoisyInputs
from tightfit.posteriors.inputs.tangent import Tangent
from tightfit.solvers.squares import Squares

MAX_STEPS = 200
#: The steps end when the parameters, the inputs and an unknown size move by less than this share of their uncertainty.
SETTLED = 1e-3
#: After a step that undoes this share of the last, all later ones are cut by this factor.
SWING = 0.5
DAMPING = 0.6
#: An unknown variance falls by at most this factor in a step, so that it stays positive.
LARGEST_FALL = 10


@dataclass(frozen=True)
class Adjustment:
    """One step's state: the `tangent` at the adjusted inputs, and the `variance` of any error of unknown size."""

    model: NoisyInputs
    tangent: Tangent
    variance: float

    @classmethod
    def of(cls, model: NoisyInputs) -> Self:
        """Once it has settled."""
        tangent = Tangent.at(model, model.inputs, model.start())
        state = cls(model, tangent, float(np.mean(tangent.residuals**2)) + TINY**0.5)
        share = 1.0
        last = None
        for _ in range(MAX_STEPS):
            state, move = state.step(share)
            if np.linalg.norm(move) < SETTLED:
                return state
            if last is not None and move @ last < -SWING * (last @ last):
                share *= DAMPING
            last = move
        raise ConvergenceError(
            f"The true values of {' and '.join(model.names)} did not settle. Their errors may be too large beside "
            "their spread, or the model may bend or jump within them."
        )

    @cached_property
    def reading_parts(self) -> list[Noise]:
        """The errors of the readings that have any size."""
        parts = [self.on_true_values(part) for part in self.model.noise.parts]
        return [part for part in parts if part.likelihood(self.model.count).size.any()]

    def input_parts(self, widening: float = 1.0) -> list[Noise]:
        """Each error of an input, as one of the residuals."""
        return [
            carried(self.on_true_values(error.noise), widening * self._factors[k], error.name)
            for k, error in enumerate(self.model.errors)
        ]

    @cached_property
    def _factors(self) -> list[Floats]:
        """What carries each error over. Where a curve turns, its bend across the error stands in for the slope."""
        found = []
        for error, source in zip(self.model.errors, self.model.sources, strict=True):
            slopes = self.tangent.slopes[:, error.position]
            bends = 0.0 if source.is_shared else self.tangent.bends[:, error.position] * source.size
            found.append(np.copysign(np.hypot(slopes, bends) + SCALE_FLOOR, slopes))
        return found

    def on_true_values(self, part: Noise) -> Noise:
        """A gain acts on the true value. Times the value that was read, it could explain that one's error away."""
        read = [*self.model.inputs.T, self.model.readings]
        return with_gain_on(part, zip(read, [*self.tangent.inputs.T, self.tangent.values], strict=True))

    @cached_property
    def _spreads(self) -> list[Spread]:
        """Those of the readings, and then those of the inputs."""
        spreads = [Spread.of(part.likelihood(self.model.count)) for part in (*self.reading_parts, *self.input_parts())]
        return [part if part.source.is_stated else part.times(self._unknown_size(part)) for part in spreads]

    def _unknown_size(self, part: Spread) -> float:
        """An unknown error of groups is given all the scatter, which leaves the inputs to what is within a group."""
        if part.source.is_shared:
            return float(self.tangent.residuals.std() / np.abs(part.sd).max())
        return self.variance**0.5 / float(part.sd.mean())

    @cached_property
    def unknown_shape(self) -> Floats | None:
        """Each row's factor on the unknown `variance`, if there is one."""
        for part in self._spreads:
            if not part.source.is_stated and not part.source.is_shared:
                return part.sd**2 / self.variance
        return None

    @cached_property
    def covariance(self) -> Covariance:
        """That of all the errors, in the residuals."""
        return Covariance(self._spreads)

    @cached_property
    def _errors(self) -> Floats:
        """The sum of all the errors in each row, less their centres."""
        return self.tangent.residuals + self.tangent.moves - sum(part.source.center for part in self._spreads)

    @cached_property
    def _least_squares(self) -> Squares:
        """For the step of the parameters. One that would pass a bound is held there."""
        bias = self._curvature_bias(self.left_variances)
        whitened = self.covariance.whitened(np.column_stack([self.tangent.jacobian, self._errors - bias]))
        columns = whitened[:, :-1]
        lower, upper = self.model.bounds - self.tangent.params
        held = np.where(lower == upper, 0.0, np.nan)
        while True:
            free = np.isnan(held)
            fixed = np.nan_to_num(held)
            squares = Squares.of(columns * free, whitened[:, -1] - columns @ fixed)
            step = squares.center + fixed
            passes = (step < lower) | (step > upper)
            if not passes.any():
                return replace(squares, X=columns, center=step)
            held[passes] = step.clip(lower, upper)[passes]

    def step(self, share: float) -> tuple[Self, Floats]:
        """The next state, and each row's move towards it in units of its error: of the model, and of its inputs."""
        squares = self._least_squares
        stepped = replace(self, tangent=self.tangent.stepped(share * squares.center), variance=self._next_variance())
        tangent = stepped.tangent
        moves = stepped.likeliest_inputs() - tangent.inputs
        following = Tangent.at(
            self.model, tangent.inputs + share * moves, tangent.params.clip(*self.model.bounds), tangent
        )

        own_sd = self.covariance.own_sd
        of_inputs = (moves * tangent.slopes).sum(axis=1) / own_sd / np.sqrt(self.model.count)
        of_variance = (stepped.variance - self.variance) / np.mean(own_sd**2)
        return replace(stepped, tangent=following), np.r_[squares.X @ squares.center, of_inputs, of_variance]

    def likeliest_inputs(self) -> Floats:
        """The inputs less the best linear prediction of their errors."""
        weights = self.covariance.weights(self._least_squares.residuals)
        return self._inputs_for([part.expected(weights) for part in self._input_spreads])

    def _next_variance(self) -> float:
        """Newton's step towards a χ² that equals its degrees of freedom, as Paule and Mandel (1982) take it."""
        squares = self._least_squares
        weights = self.covariance.weights(squares.residuals)
        if self.unknown_shape is None or not weights.any():
            return self.variance
        excess = squares.residuals @ squares.residuals - max(self.model.count - squares.rank, 1)
        return max(self.variance + float(excess / (weights**2 @ self.unknown_shape)), self.variance / LARGEST_FALL)

    @property
    def reading_sd(self) -> Floats:
        """The standard deviation of each reading's own error, as stated or as it has been found."""
        own = [part.sd for part in self._spreads[: len(self.reading_parts)] if not part.source.is_shared]
        return np.hypot.reduce([np.zeros(self.model.count), *own], axis=0)

    @property
    def _input_spreads(self) -> list[Spread]:
        return self._spreads[len(self.reading_parts) :]

    def _inputs_for(self, expected: list[Floats]) -> Floats:
        """The inputs, less the errors that would show in the residuals as these do about their centres."""
        inputs = self.model.inputs.copy()
        for k, (error, source) in enumerate(zip(self.model.errors, self.model.sources, strict=True)):
            slopes = self.tangent.slopes[:, error.position]
            inputs[:, error.position] -= source.center + expected[k] * slopes / self._factors[k] ** 2
        return inputs

    def _by_input(self, variances: list[Floats]) -> Floats:
        """The sum for each input (across) of something that each of its errors has. Shared ones add nothing."""
        total = np.zeros(self.model.inputs.shape)
        for error, source, variance in zip(self.model.errors, self.model.sources, variances, strict=True):
            if not source.is_shared:
                total[:, error.position] += variance
        return total

    @cached_property
    def input_variances(self) -> Floats:
        """Those of each row's own errors, for each input."""
        return self._by_input([standard_deviations(source) ** 2 for source in self.model.sources])

    @cached_property
    def left_variances(self) -> Floats:
        """Those of the errors that are left in the adjusted inputs."""
        explained = self.input_variances * (self.tangent.slopes / self.covariance.own_sd[:, None]) ** 2
        return self.input_variances * (1 - explained).clip(0)

    def _curvature_bias(self, left_variances: Floats) -> Floats:
        """The mean that the model's bend gives the residuals. More rows would not average it away."""
        return (self.tangent.bends * left_variances).sum(axis=1) / 2

    @cached_property
    def stand_in(self) -> tuple[Self, Floats]:
        """The state whose inputs the ordinary fit takes, and what is added to that fit's readings.

        The adjustment is unbiased for any likelihood if it is each error's mean given the residual. For normal errors,
        and where the likelihood goes by variances, the steps have found that already.
        """
        own = [part.source for part in self._spreads if not part.source.is_shared]
        tangent = self.tangent
        left = self.left_variances
        is_stated = all(source.is_stated and source.has_distribution and not source.couples_rows for source in own)
        if is_stated and not all(source.is_normal for source in own):
            weights = self.covariance.weights(self._least_squares.residuals)
            total = self.covariance.own_sd**2 * weights
            expected = [part.expected(weights) for part in self._input_spreads]
            variances: list[Floats] = [np.zeros(self.model.count)] * len(expected)
            for k, part in enumerate(self._input_spreads):
                if not part.source.is_shared:
                    others = [source for source in own if source is not part.source]
                    expected[k], variance = conditional_moments(part.source, others, total)
                    variances[k] = variance / self._factors[k] ** 2
            tangent = Tangent.at(self.model, self._inputs_for(expected), tangent.params, tangent)
            left = self._by_input(variances)
        return replace(self, tangent=tangent), tangent.moves - self._curvature_bias(left)
