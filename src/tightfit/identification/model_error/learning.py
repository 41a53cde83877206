"""What a fit's residuals say of the dynamics that it lacks.

The residuals are Δ u plus noise of any colour. Δ has a decaying normal prior (stochastic embedding: Goodwin, Gevers and
Ninness, 1992; the kernel is that of Chen, Ohlsson and Ljung, 2012), whose size and decay are averaged over. The noise
is predicted from its own past, so what is left is independent of past inputs, in a closed loop too.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy

from tightfit._utils.arrays import TINY, Bools, Floats
from tightfit.identification.model_error.basis import OrthonormalFilters
from tightfit.identification.model_error.system import SHORTEST_TIME_CONSTANT, ModelError
from tightfit.identification.options import Options
from tightfit.identification.records import Record
from tightfit.identification.recursion import Recursion
from tightfit.identification.sensor.output_error import OutputError, interpolated
from tightfit.solvers.frames import triangle_of

#: Δ's effect on the whole record, in standard deviations of one innovation: from hidden in the noise to far above it.
SIZES = np.geomspace(0.1, 1e8, 70)
#: Their prior rises with this power, so that it allows for much of what could hide in the noise.
SIZE_POWER = 0.5
#: The likeliest size smooths a real Δ too much for its limits to cover (Szabó, van der Vaart and van Zanten, 2015). So
#: one that is plainly there, well past PLAIN_SIZE, is allowed to be so many times as large.
UNDERSMOOTHING = 4.0
PLAIN_SIZE = 12.0
#: `orders` leaves out a term whose effect seems under √(log n), which is about 3. Chance can hide 2 more.
UNSEEN_SIZE = 5.0
_ALLOWED_SIZES = np.hypot(SIZES * (1 + (UNDERSMOOTHING - 1) * SIZES**2 / (SIZES**2 + PLAIN_SIZE**2)), UNSEEN_SIZE)
#: The parts of Δ shrink with their time constants by one of these powers, and by another past the model's own.
DECAY_POWERS = np.linspace(-0.5, 1.25, 8)
SLOW_POWER = 0.5
#: The rough part at each lag, in steps of the random walk.
ROUGH_SIZE = 2.0
#: The noise is predicted from this many lags beyond the model's, and from averages over ever longer times.
NOISE_LAGS = 4
NOISE_TIME_CONSTANTS = np.array([3.0, 9.0, 27.0, 81.0])
#: Each term of that prediction needs so many readings, and each time constant a stretch so many times as long.
READINGS_PER_TERM = 10
#: The noise, Δ and the earlier levels of the inputs are fitted together by steps of Gauss and Newton.
#: Whole steps swing to and fro between a slow tail and a drift, so only this share of each is taken.
STEP_SHARES = (1.0, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5)
#: The initial states are fitted without a stretch's first steps, where they can be far out and make a search diverge.
#: So the noise is kept within this many times the largest residual of least squares.
NOISE_REACH = 2.0
#: The searches' log evidences are rough, as each is for its own colour of noise. Any this near the best counts equally.
EVIDENCE_MARGIN = 10.0
#: Of a longer record only this many steps are used, which leaves Δ less certain than it need be.
MOST_STEPS = 50_000


class _Decay(NamedTuple):
    """The posterior for one decay. The weights are axes @ x, where x is normal and has independent entries.

    Attributes:
        means, deviations: those of x, by size and entry.
        log_evidence: by size, with the prior of that size.
    """

    axes: Floats
    means: Floats
    deviations: Floats
    log_evidence: Floats

    @classmethod
    def of(cls, triangle: Floats, root: Floats, freedom: int) -> Self:
        """From the triangle of [filtered inputs, residuals], and a root of the prior covariance for one input."""
        effects = triangle[:, :-1].reshape(len(triangle), -1, len(root)).swapaxes(0, 1) @ root
        sizes = np.linalg.norm(effects, axis=(1, 2), keepdims=True)
        sizes[sizes == 0] = np.inf
        left, gains, right = np.linalg.svd(np.hstack(effects / sizes))
        axes = np.vstack(root / sizes @ right.T.reshape(len(sizes), len(root), -1))
        shown, (unexplained,) = np.split(triangle[:, -1] @ left, [len(gains)])
        inflation = 1 + np.outer(SIZES, gains) ** 2
        squares = unexplained**2 + (np.square(shown) / inflation).sum(axis=1) + TINY
        variances = 1 / (_ALLOWED_SIZES[:, None] ** -2 + gains**2)
        log_evidence = -np.log(inflation).sum(axis=1) / 2 - freedom * np.log(squares) / 2
        return cls(
            axes,
            variances * gains * shown,
            np.sqrt(variances * squares[:, None] / freedom),
            log_evidence + SIZE_POWER * np.log(SIZES),
        )


@dataclass(frozen=True)
class WeightPosterior:
    """That of one output's weights: a mixture of Student's distributions, with `shares` by decay and size."""

    decays: list[_Decay]
    shares: Floats
    freedom: int
    log_evidence: float

    @classmethod
    def pooled(cls, found: list[Self]) -> Self:
        """An equal mixture of those that explain the record about as well as the best."""
        best = max(one.log_evidence for one in found)
        kept = [one for one in found if one.log_evidence >= best - EVIDENCE_MARGIN]
        decays = [decay for one in kept for decay in one.decays]
        shares = np.vstack([one.shares for one in kept]) / len(kept)
        return cls(decays, shares, min(one.freedom for one in kept), best)

    @property
    def mean(self) -> Floats:
        """By input and filter, in one row."""
        parts = zip(self.decays, self.shares, strict=True)
        return np.sum([decay.axes @ (shares @ decay.means) for decay, shares in parts], axis=0)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent draws, one a row."""
        decays, sizes = np.divmod(rng.choice(self.shares.size, count, p=self.shares.ravel()), len(SIZES))
        draws = rng.standard_normal((count, len(self.decays[0].axes)))
        draws /= np.sqrt(rng.chisquare(self.freedom, (count, 1)) / self.freedom)
        for number, decay in enumerate(self.decays):
            own = decays == number
            draws[own] = (decay.means[sizes[own]] + decay.deviations[sizes[own]] * draws[own]) @ decay.axes.T
        return draws


def _unexplained(values: Floats, terms: Floats) -> Floats:
    """The residuals of least squares."""
    return values - terms @ np.linalg.lstsq(terms, values)[0]


def _noise_in(values: Floats, terms: Floats, multiples: Floats) -> Floats:
    """What these multiples of the terms leave of the values, within NOISE_REACH."""
    noise = values - terms @ multiples
    reach = NOISE_REACH * np.abs(_unexplained(values, terms)).max()
    return noise.clip(np.median(noise) - reach, np.median(noise) + reach)


@dataclass(frozen=True)
class OutputResiduals:
    """Those of a fit along the unbroken stretches of its record: Ã⁻¹ (A y − B u), which is Δ u plus noise."""

    error: ModelError
    record: Record
    options: Options
    params: Floats

    @cached_property
    def _run(self) -> OutputError:
        record = self.record.part(slice(MOST_STEPS))
        return OutputError(self.error.structure, record, np.ones(record.y.shape), self.params, self.params)

    def _stretches(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.flatnonzero(self._run.segments.ages == 0)[1:])

    @cached_property
    def _recursion(self) -> Recursion:
        return Recursion(self.error.stable, np.where(self._run.segments.leading, 0, self.error.structure.memory))

    @cached_property
    def _residuals(self) -> Floats:
        """By position and output. Where Ã is A they are those of the simulation, whatever fills the gaps."""
        y = interpolated(self._run.record.y[self._run.segments.steps])
        errors = y - self._run.regressors_with(y) @ self.error.structure.by_output(self.params)
        errors[self._run.segments.leading] = 0.0
        return self._recursion(errors)

    @cached_property
    def _inputs(self) -> Floats:
        return interpolated(self._run.record.u[self._run.segments.steps])

    def _first_levels(self, steps: float) -> Floats:
        """By stretch, the inputs' means over so many of its first steps."""
        return np.array([u[: int(steps)].mean(axis=0) for u in self._stretches(self._inputs)])

    @cached_property
    def _from_first_inputs(self) -> Floats:
        return np.concatenate([self.error.filters.from_level(u, u[0]) for u in self._stretches(self._inputs)])

    def _filtered_inputs(self, levels: Floats) -> Floats:
        """By position, if the inputs had been at these levels before each stretch."""
        falls = (levels - self._first_levels(1))[self._run.segments.numbers]
        filtered = self._from_first_inputs + falls[:, :, None] * self._released[:, None]
        return filtered.reshape(len(filtered), -1)

    @cached_property
    def _released(self) -> Floats:
        """By position, the filters' responses to an input that fell from 1 to 0 as the stretch began."""
        ages = self._run.segments.ages
        return self.error.filters.from_level(np.zeros(ages.max() + 1), np.ones(()))[ages]

    def _free_terms(self, output: int, weights: Floats) -> Floats:
        """What is added to the residuals by the unknown initial states, of the model and of this Δ, and by offsets."""
        segments = self._run.segments
        free = self._recursion(segments.leading_impulses(len(self.record.outputs)))
        # Δ's is its response to an input that was at another level before the stretch.
        by_input = weights.reshape(self.error.shape[1:]).T
        free = np.c_[free[:, output], self._released @ by_input]
        constants = self.error.structure.constants(self._run.record)[segments.steps]
        return np.c_[segments.separated(free[:, None])[:, 0], constants]

    def _moved(self, levels: Floats, multiples: Floats) -> Floats:
        """The earlier levels that these multiples of the free terms point to, within the range of the inputs."""
        stretches, inputs = levels.shape
        states = self.error.structure.memory * len(self.record.outputs)
        moves = multiples[: stretches * (states + inputs)].reshape(stretches, -1)[:, states:]
        return (levels + moves).clip(self._inputs.min(axis=0), self._inputs.max(axis=0))

    @cached_property
    def _priors(self) -> list[Floats]:
        """For each decay, a root of the weights' covariance.

        Δ has a part for each time constant, so that a large, quick error does not rule out a small, slow one. The
        impulse response of each is a random walk that runs back from zero at the last lag, with ever larger steps.
        """
        error = self.error
        count = int(np.log2(error.slowest / SHORTEST_TIME_CONSTANT)) + 1
        time_constants = SHORTEST_TIME_CONSTANT * 2.0 ** np.arange(count)
        steps = error.filters.impulse_responses(error.lags).cumsum(axis=0)
        ages = (np.arange(error.lags) - error.structure.order).clip(0)
        parts = np.array([triangle_of(steps * np.exp(-ages / one)[:, None]) for one in time_constants])
        # The quickest part is rough, since a wrong delay puts errors of either sign at the model's own lags.
        is_early = np.arange(len(error.filters)) <= error.structure.order
        parts[0] = triangle_of(np.r_[parts[0], np.diag(ROUGH_SIZE * is_early)])
        sizes = (error.time_constant / time_constants).clip(max=1) ** SLOW_POWER / np.linalg.norm(parts, axis=(1, 2))
        weighted = (parts * (sizes / time_constants**power)[:, None, None] for power in DECAY_POWERS)
        # Last is a Δ that moves only the first steps of the step response, as what is left of a chosen delay does.
        kinks = (np.eye(len(is_early)) - np.eye(len(is_early), k=-1)) * is_early
        return [*(triangle_of(np.vstack(one)).T for one in weighted), kinks]

    def _is_read(self, output: int) -> Bools:
        """The positions with a reading that is not taken for an outlier."""
        is_read = self._run.observed[:, output].copy()
        residuals = self._residuals[:, output]
        sizes = np.abs(residuals - np.median(residuals)) * is_read
        is_read[np.argsort(-sizes)[: self.options.outliers]] = False
        return is_read

    def _noise_filters(self, readings: int) -> OrthonormalFilters:
        longest = self._run.segments.ages.max()
        time_constants = NOISE_TIME_CONSTANTS[longest >= READINGS_PER_TERM * NOISE_TIME_CONSTANTS]
        filters = OrthonormalFilters.of(self.error.structure.memory + NOISE_LAGS, time_constants)
        return OrthonormalFilters(filters.poles[: readings // READINGS_PER_TERM])

    def _whitened(self, columns: Floats, response: Floats, gain: float) -> Floats:
        """Each column less its prediction from its own past, which is taken to have been at its first value.

        The predictor has this impulse response and this steady gain.
        """
        predictions = [
            scipy.signal.fftconvolve(part - part[0], response[: len(part), None], axes=0)[: len(part)] + gain * part[0]
            for part in self._stretches(columns)
        ]
        return columns - np.concatenate(predictions)

    def weight_posterior(self, output: int) -> WeightPosterior:
        """What one output's residuals say of its row of Δ.

        Coloured noise can pass for Δ in a closed loop, and a resonance of Δ for noise, so the search starts from both.
        A slow Δ remembers the inputs before the record. Those may have rested where they begin, as in a step test, or
        varied as they do later, or been at either end of their range, so it starts from each of these too.
        """
        likely = [self._first_levels(steps) for steps in (self.error.time_constant, self.error.slowest)]
        ends = [np.broadcast_to(end, likely[0].shape) for end in (self._inputs.min(axis=0), self._inputs.max(axis=0))]
        found = [self._searched(output, levels, from_white=False) for levels in likely + ends]
        found += [self._searched(output, levels, from_white=True) for levels in likely]
        return WeightPosterior.pooled(found)

    def _searched(self, output: int, levels: Floats, *, from_white: bool) -> WeightPosterior:
        is_read = self._is_read(output)
        noise_filters = self._noise_filters(int(is_read.sum()))
        used = is_read & (self._run.segments.ages >= np.sum(noise_filters.poles == 0))
        last_read = np.maximum.accumulate(np.where(is_read, np.arange(len(is_read)), is_read.argmax()))
        residuals = self._residuals[last_read, output]
        free = self._free_terms(output, np.zeros(self.error.shape[1:]))[last_read]
        noise = np.zeros(len(free)) if from_white else _unexplained(residuals, free)
        responses = noise_filters.impulse_responses(self._run.segments.ages.max() + 1)
        for share in STEP_SHARES:
            signals = np.c_[self._filtered_inputs(levels)[last_read], residuals]
            past = np.concatenate([noise_filters.from_level(part, part[0]) for part in self._stretches(noise)])[used]
            predictor = np.linalg.lstsq(past, noise[used])[0]
            whitened = self._whitened(np.c_[signals, free], responses @ predictor, noise_filters.gains @ predictor)[
                used
            ]
            whitened, whitened_free = np.hsplit(whitened, [signals.shape[1]])
            # The past noise is a regressor too, so that Δ is as uncertain as the unknown colour leaves it.
            nuisance = np.c_[whitened_free, past]
            sizes = np.linalg.norm(nuisance, axis=0)
            sizes[sizes == 0] = np.inf  # or the rounding errors of an empty term's multiple would move the levels
            followed, _, rank, _ = np.linalg.lstsq(nuisance / sizes, whitened)
            found = self._posterior(whitened - nuisance / sizes @ followed, int(used.sum() - rank))
            combination = np.r_[-found.mean, 1.0]
            multiples = (followed @ combination / sizes)[: free.shape[1]]
            noise = noise + share * (_noise_in(signals @ combination, free, multiples) - noise)
            levels = self._moved(levels, share * multiples)
            free = self._free_terms(output, found.mean)[last_read]
        return found

    def _posterior(self, columns: Floats, freedom: int) -> WeightPosterior:
        """For white noise, from the filtered inputs and then the residuals."""
        freedom = max(freedom, 1)
        triangle = triangle_of(np.r_[columns, np.zeros((columns.shape[1],) * 2)])
        decays = [_Decay.of(triangle, root, freedom) for root in self._priors]
        logs = np.array([decay.log_evidence for decay in decays])
        return WeightPosterior(decays, scipy.special.softmax(logs), freedom, scipy.special.logsumexp(logs))
