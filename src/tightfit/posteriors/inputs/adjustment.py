"""The true inputs, as far as the readings show them, and the ordinary fit that stands in for one with errors in them.

About the adjusted inputs, an error δ in an input is one of slope · δ in the residual. Least squares on that, repeated,
is the estimate of York et al. (2004), Am. J. Phys. 72, 367–375, and of ISO/TS 28037. The correction for curvature
follows Fuller, Measurement Error Models (1987).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import ConvergenceError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.covariance import Covariance, standard_deviations
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.likelihoods.sums import independent_sum
from tightfit.noise.source import Source, total_covariance
from tightfit.posteriors.inputs.tangent import Tangent
from tightfit.posteriors.measurement import Measurement
from tightfit.solvers.squares import Squares

MAX_STEPS = 200
#: The steps end when the parameters, the inputs and an unknown size move by less than this share of their uncertainty.
SETTLED = 1e-3
#: After a step that undoes this share of the last, all later ones are cut by this factor.
SWING = 0.5
DAMPING = 0.6
#: An unknown variance falls by at most this factor in a step, so that it stays positive.
LARGEST_FALL = 10
#: The midpoint rule takes so many nodes, within the errors' limits or else within so many standard deviations.
NODES = 24
REACH = 6.0
#: Errors that are under this share of another, in every row, add nothing to it.
NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Adjustment:
    """One step's state: the `tangent` at the adjusted inputs, and the `sd` of any error of unknown size."""

    measurement: Measurement
    tangent: Tangent
    sd: float

    @classmethod
    def of(cls, measurement: Measurement, start: Floats) -> Self:
        """Once it has settled, from these parameters."""
        tangent = Tangent.at(measurement, measurement.noisy_inputs.values, start)
        state = cls(measurement, tangent, float(np.hypot(np.sqrt(np.mean(tangent.residuals**2)), tangent.resolution)))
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
            f"The true values of {' and '.join(measurement.noisy_inputs.names)} did not settle. Their errors may be "
            "too large beside their spread, or the model may bend or jump within them."
        )

    def as_read(self, measurement: Measurement) -> Self:
        """The same parameters, at the inputs that some rows were read with."""
        tangent = Tangent.at(measurement, measurement.noisy_inputs.values, self.tangent.params)
        return replace(self, measurement=measurement, tangent=tangent)

    def position(self, source: Source) -> int:
        """That of the input which a source enters at."""
        return self.measurement.noisy_inputs.names.index(str(source.input))

    def carried(self, widening: float = 1.0) -> list[Source]:
        """The errors of the readings, and then each error of an input as one of the residuals."""
        measurement = self.measurement
        of_inputs = [replace(source, slopes=widening * self._slopes(source)) for source in measurement.of_inputs]
        # A gain acts on the true value. Times the value that was read, it could explain that one's error away.
        read = [*measurement.noisy_inputs.values.T, measurement.y]
        pairs = list(zip(read, [*self.tangent.inputs.T, self.tangent.values], strict=True))
        return [replace(one, noise=one.noise.with_gain_on(pairs)) for one in (*measurement.of_readings, *of_inputs)]

    def _slopes(self, source: Source) -> Floats:
        """What carries an error over. Where a curve turns, its bend across the error stands in for the slope."""
        tangent = self.tangent
        slopes = tangent.slopes[:, self.position(source)]
        bends = 0.0 if source.shared else tangent.bends[:, self.position(source)] * source.error.size
        least = tangent.resolution / (source.error.size.max() or 1.0)
        return np.copysign(np.maximum(np.hypot(slopes, bends), least), slopes)

    @cached_property
    def _sources(self) -> list[Source]:
        """Those that have any size, each with the one that was stated or has been found."""
        sources = [source for source in self.carried() if source.input is not None or source.error.size.any()]
        return [one if one.is_stated else replace(one, learned_size=self._unknown_size(one)) for one in sources]

    @property
    def _of_inputs(self) -> list[Source]:
        return [source for source in self._sources if source.input is not None]

    def _unknown_size(self, source: Source) -> float:
        """An unknown error of groups is given all the scatter, which leaves the inputs to what is within a group."""
        if source.shared:
            return float(self.tangent.residuals.std() / np.abs(source.sd).max())
        return self.sd / float(source.sd.mean())

    @cached_property
    def unknown_sd(self) -> Floats | None:
        """The standard deviation of each row's independent error of unknown size, if there is one."""
        return next((source.sd for source in self._sources if not source.is_stated and not source.shared), None)

    @cached_property
    def covariance(self) -> Covariance:
        """That of all the errors, in the residuals."""
        return total_covariance(self._sources)

    @cached_property
    def residuals(self) -> Floats:
        """The sum of all the errors in each row, less their centres."""
        return self.tangent.residuals + self.tangent.moves - sum(source.likelihood.center for source in self._sources)

    @cached_property
    def _least_squares(self) -> Squares:
        """For the step of the parameters. One that would pass a bound is held there."""
        bias = self._curvature_bias(self.left_variances)
        whitened = self.covariance.whitened(np.column_stack([self.tangent.jacobian, self.residuals - bias]))
        columns = whitened[:, :-1]
        lower, upper = self.measurement.parameters.bounds - self.tangent.params
        held = np.where(lower == upper, 0.0, np.nan)
        while True:
            free = np.isnan(held)
            fixed = np.nan_to_num(held)
            squares = Squares.lenient(columns * free, whitened[:, -1] - columns @ fixed)
            step = squares.center + fixed
            passes = (step < lower) | (step > upper)
            if not passes.any():
                return replace(squares, X=columns, center=step)
            held[passes] = step.clip(lower, upper)[passes]

    @cached_property
    def _weighted_residuals(self) -> Floats:
        return self.covariance.weights(self._least_squares.residuals)

    def step(self, share: float) -> tuple[Self, Floats]:
        """The next state, and each row's move towards it in units of its error: of the model, and of its inputs."""
        squares = self._least_squares
        stepped = replace(self, tangent=self.tangent.stepped(share * squares.center), sd=self._next_sd())
        tangent = stepped.tangent
        moves = stepped.likeliest_inputs() - tangent.inputs
        params = tangent.params.clip(*self.measurement.parameters.bounds)
        following = Tangent.at(self.measurement, tangent.inputs + share * moves, params, tangent)
        own_sd = self.covariance.own_sd
        of_inputs = (moves * tangent.slopes).sum(axis=1) / own_sd / np.sqrt(len(own_sd))
        of_variance = (stepped.sd**2 - self.sd**2) / np.mean(own_sd**2)
        return replace(stepped, tangent=following), np.r_[squares.X @ squares.center, of_inputs, of_variance]

    def likeliest_inputs(self) -> Floats:
        """The inputs less the best linear prediction of their errors."""
        return self._inputs_for([source.expected(self._weighted_residuals) for source in self._of_inputs])

    def _next_sd(self) -> float:
        """Newton's step on the variance towards a χ² that equals its degrees of freedom (Paule and Mandel, 1982)."""
        if self.unknown_sd is None or not self._weighted_residuals.any():
            return self.sd
        squares = self._least_squares
        excess = squares.residuals @ squares.residuals - max(len(squares.y) - squares.rank, 1)
        ratio = 1 + float(excess / np.sum((self._weighted_residuals * self.unknown_sd) ** 2))
        return self.sd * max(ratio, 1 / LARGEST_FALL) ** 0.5

    @property
    def reading_sd(self) -> Floats:
        """The standard deviation of each reading's own error, as stated or as it has been found."""
        own = [source.sd for source in self._sources if source.input is None and not source.shared]
        return np.hypot.reduce([np.zeros(len(self.measurement.y)), *own], axis=0)

    def _inputs_for(self, expected: Sequence[Floats]) -> Floats:
        """The inputs, less the errors that would show in the residuals as these do about their centres."""
        inputs = self.measurement.noisy_inputs.values.copy()
        for source, shown in zip(self._of_inputs, expected, strict=True):
            position = self.position(source)
            slopes = self._slopes(source)
            inputs[:, position] -= source.error.center + shown / slopes * (self.tangent.slopes[:, position] / slopes)
        return inputs

    def _by_input(self, variances: Sequence[Floats]) -> Floats:
        """The sum for each input (across) of something that each of its errors has. Shared ones add nothing."""
        total = np.zeros(self.tangent.inputs.shape)
        for source, variance in zip(self.measurement.of_inputs, variances, strict=True):
            if not source.shared:
                total[:, self.position(source)] += variance
        return total

    @cached_property
    def input_variances(self) -> Floats:
        """Those of each row's own errors, for each input."""
        return self._by_input([source.sd**2 for source in self.measurement.of_inputs])

    @cached_property
    def left_variances(self) -> Floats:
        """Those of the errors that are left in the adjusted inputs."""
        explained = (np.sqrt(self.input_variances) * self.tangent.slopes / self.covariance.own_sd[:, None]) ** 2
        return self.input_variances * (1 - explained).clip(0)

    def _curvature_bias(self, left_variances: Floats) -> Floats:
        """The mean that the model's bend gives the residuals. More rows would not average it away."""
        return (self.tangent.bends * left_variances).sum(axis=1) / 2

    @cached_property
    def _unbiased(self) -> tuple[Self, Floats]:
        """The state whose inputs the ordinary fit takes, and the variances that are left in those.

        The adjustment is unbiased for any likelihood if it is each error's mean given the residual. For normal errors,
        and where the likelihood goes by variances, the steps have found that already.
        """
        own = [source.likelihood for source in self._sources if not source.shared]
        is_stated = all(error.is_stated and error.has_distribution and not error.couples_rows for error in own)
        if not is_stated or all(error.is_normal for error in own):
            return self, self.left_variances
        total = self.covariance.own_sd**2 * self._weighted_residuals
        expected = [source.expected(self._weighted_residuals) for source in self._of_inputs]
        variances: list[Floats] = [np.zeros(len(total))] * len(expected)
        for k, source in enumerate(self._of_inputs):
            if not source.shared:
                others = [error for error in own if error is not source.likelihood]
                expected[k], sd = _conditional_moments(source.likelihood, others, total)
                variances[k] = (sd / self._slopes(source)) ** 2
        tangent = Tangent.at(self.measurement, self._inputs_for(expected), self.tangent.params, self.tangent)
        return replace(self, tangent=tangent), self._by_input(variances)

    def ordinary(self, widening: float) -> Measurement:
        """The measurement with exact inputs that stands in for this one. `widening` multiplies the inputs' errors."""
        adjusted, left_variances = self._unbiased
        tangent = adjusted.tangent
        readings = self.measurement.noisy_inputs.readings_at(tangent.inputs, self.measurement.readings)
        readings = replace(readings, y=readings.y + tangent.moves - self._curvature_bias(left_variances))
        sources = tuple(source for source in adjusted.carried(widening) if source.likelihood.size.any())
        return replace(self.measurement, readings=readings, sources=sources, inputs=None)


def _conditional_moments(source: Likelihood, others: Sequence[Likelihood], total: Floats) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of a centred error in each row, given its `total` with the others."""
    least, greatest = _range(source)
    others = [other for other in others if (other.size > NEGLIGIBLE * source.size).any()]
    if not others:
        return total.clip(least, greatest), np.zeros(len(total))
    rest = independent_sum(source.name, cast(list[IndependentLikelihood], others))
    rest_least, rest_greatest = _range(rest)
    lower = (total - rest_greatest).clip(least, greatest)
    upper = (total - rest_least).clip(least, greatest)
    nodes = lower + (upper - lower) * (np.arange(NODES)[:, None] + 0.5) / NODES
    logs = _log_pdf(cast(IndependentLikelihood, source), nodes) + _log_pdf(rest, total - nodes)
    weights = np.exp(logs - logs.max(axis=0))
    mean = np.average(nodes, axis=0, weights=weights)
    return mean, np.sqrt(np.average((nodes - mean) ** 2, axis=0, weights=weights))


def _range(source: Likelihood) -> tuple[Floats, Floats]:
    reach = REACH * standard_deviations(source)
    return np.maximum(source.low - source.center, -reach), np.minimum(source.high - source.center, reach)


def _log_pdf(source: IndependentLikelihood, centred: Floats) -> Floats:
    return np.nan_to_num(source.log_pdf(source.standardise(centred + source.center)))
