"""The cumulative sums with which a filter tests its distributions. `filtering.monitor` explains them."""

import numpy as np

from tightfit._kernels.jit import in_place, in_place_helper
from tightfit._utils.arrays import TINY, Floats

#: The biases that are looked for, in standard deviations of a score.
_BIASES = (-1.0, -0.35, 0.35, 1.0)
#: Past scores are averaged with these weights on the old mean, and a score is set against these multiples of that.
MEMORIES = (0.5, 0.9, 0.97)
_CORRELATIONS = (0.35, 0.25, 0.15)
#: Errors that are very correlated are followed by the filter, which makes the scores small. So one more sum bets only
#: on their signs, at their recent size: on this multiple of the shortest average, and at no less than this variance.
_SIGN_CORRELATION = 0.45
_LEAST_VARIANCE = 0.05
#: The variances of the scores that are looked for.
_VARIANCES = (1.5, 2.5)
#: The particles that lie farther out are the predicted ones, weighted by 1 − this + this × (standard distance)².
_TILT = 0.6
#: What each sum finds the readings to be, beside their predictions.
FINDINGS = ("too low",) * 2 + ("too high",) * 2 + ("correlated",) * 4 + ("too scattered",) * 3
#: The largest standard distance that a few hundred particles can tell.
_FARTHEST = 3.0
#: The sizes of the scores and of the misfit are averaged over about 20 steps.
_RECENT = 0.05


@in_place_helper
def _moments(errors: Floats, weights: Floats) -> tuple[float, float, float]:
    """A sensor's predicted mean and variance, and its mean square standard distance once the weights are applied."""
    mean = 0.0
    total = 0.0
    for k in range(len(errors)):
        mean += errors[k]
        total += weights[k]
    mean /= len(errors)
    variance = 0.0
    weighted = 0.0
    for k in range(len(errors)):
        square = (errors[k] - mean) ** 2
        variance += square
        weighted += square * weights[k]
    variance /= len(errors)
    if not total:  # None is left. That says nothing where the sensors are only far more precise than the prediction.
        return mean, variance, min(max(mean**2 / (variance + 1), 1.0), _FARTHEST**2)
    return mean, variance, weighted / (total * variance) if variance > TINY else 1.0


@in_place_helper
def _add_log_ratios(sums: Floats, trends: Floats, variance: float, score: float, distance: float) -> None:
    """Add a reading to one sensor's sums. Under the stated distributions, each term's exponential has a mean of 1."""
    row = 0
    for bias in _BIASES:
        sums[row] += bias * (score - bias / 2)
        row += 1
    for k in range(len(_CORRELATIONS)):
        expected = _CORRELATIONS[k] * trends[k]
        sums[row] += expected * (score - expected / 2)
        row += 1
    bet = _SIGN_CORRELATION * trends[0] / max(variance, _LEAST_VARIANCE)
    sums[row] += np.log1p(np.tanh(bet * score))
    row += 1
    for wider in _VARIANCES:
        sums[row] += (score**2 * (1 - 1 / wider) - np.log(wider)) / 2
        row += 1
    sums[row] += np.log1p(_TILT * (distance - 1))


@in_place
def add_scores(
    sums: Floats,
    trends: Floats,
    variances: Floats,
    misfits: Floats,
    scores: Floats,
    errors: Floats,
    weights: Floats,
    cap: float,
) -> None:
    """Take the first four arrays, which are a `Monitor`'s, past one reading. A score of NaN is not tested.

    `errors` has each sensor's standardised error (down) at some particles, and `weights` has their likelihoods.
    """
    for j in range(len(scores)):
        score = scores[j]
        if np.isnan(score):
            continue
        mean, variance, distance = _moments(errors[j], weights)
        _add_log_ratios(sums[:, j], trends[:, j], variances[j], score, distance)
        for row in range(len(sums)):
            sums[row, j] = min(max(sums[row, j], 0.0), cap)
        for k in range(len(MEMORIES)):
            trends[k, j] = MEMORIES[k] * trends[k, j] + np.sqrt(1 - MEMORIES[k] ** 2) * score
        variances[j] += _RECENT * (score**2 - variances[j])
        for k, misfit in enumerate((mean / np.sqrt(variance), mean**2 / (variance + 1))):
            if np.isfinite(misfit):
                misfits[k, j] += _RECENT * (misfit - misfits[k, j])
