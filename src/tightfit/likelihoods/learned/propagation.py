"""The posterior of u when the readings of `rows @ u` are rounded. Each is then an interval whose edges are soft.

A reading y on a grid of step s, with Gaussian noise σ before the rounding, has the likelihood
Φ((y + s/2 − f) / σ) − Φ((y − s/2 − f) / σ) for the true value f. Expectation propagation (Minka, 2001) finds the
evidence, mean and covariance quickly. It is too sure of itself where many sharp intervals say the same thing
(Cunningham, Hennig and Lacoste-Julien, 2011), as steady readings do. Importance sampling corrects that.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from tightfit._utils.arrays import SQUARED_WIDTH_OVER_VARIANCE, TINY, Floats, Ints
from tightfit.likelihoods.learned.components import Cause, Components

#: A faint Gaussian prior keeps the cavity of a lone interval proper. Its spread is this many times an interval's.
_PRIOR_SPREAD = 100.0

#: Each sweep moves the sites this share of the way. Sites that all move at once overshoot if they go farther.
_DAMPING = 0.6
_MOST_SWEEPS = 40
_SETTLED = 0.02  # change of the log evidence

#: A hypothesis that is this far behind in log evidence is swept no further.
_HOPELESS = 30.0

#: Only hypotheses with this share of the leading one's weight are corrected.
_WORTH_CORRECTING = 3e-3

#: The posterior is nearly Gaussian if no fitted value's variance is more than this share of its interval's softness.
_SMOOTH = 0.5

_DRAWS = 500
_MOST_ROUNDS = 3
_PROPOSAL_FREEDOM = 6

#: An interval whose edges are more than this many standard deviations from every draw has no say.
_OUT_OF_REACH = 4.0
#: Floors on two shares that are positive in exact arithmetic, and are divided by.
_LEAST_OTHERS_SHARE = 1e-9
_LEAST_VARIANCE_SHARE = 1e-6
#: Against the weighted draws, the normal approximation counts as this many draws, and two more for each parameter.
_PRIOR_DRAWS = 8
#: The correction is repeated until it multiplies the mean variance by less than this.
_SETTLED_GROWTH = 1.5

#: A set-point's likelihood is integrated on this many points, over a window that is narrowed this many times.
_POINTS = 96
_NARROWINGS = 3

#: The window leaves out where the log likelihood is this far under its peak.
_LOG_DROP = 14.0

#: An interval keeps at least this share of its variance in its width, so that the two Φ do not cancel.
_LEAST_WIDTH = 1e-3
#: Two tails that rounding has made equal are taken to differ by this much, so that the mass between has a logarithm.
_LEAST_LOG_RATIO = 1e-15
#: From this many standard deviations on, a tail is near underflow, and only its logarithm will do.
_DEEP_TAIL = 30.0
#: The excess kurtosis of a uniform distribution.
_UNIFORM_KURTOSIS = -1.2


def log_mass(lower: Floats, upper: Floats) -> Floats:
    """The log of Φ(upper) − Φ(lower), accurate in both tails."""
    near = np.minimum(upper, -lower)
    far = np.minimum(lower, -upper)
    tails = special.ndtr(near)
    logs = np.log(np.maximum(tails - special.ndtr(far), _LEAST_LOG_RATIO * tails + TINY))
    deep = near < -_DEEP_TAIL
    if deep.any():
        log_near = special.log_ndtr(near[deep])
        log_ratios = np.minimum(special.log_ndtr(far[deep]) - log_near, -_LEAST_LOG_RATIO)
        logs[deep] = log_near + np.log1p(-np.exp(log_ratios))
    return logs


@dataclass(frozen=True)
class SoftIntervals:
    """Likelihoods exp(log_height) · P(|centre + noise − f| < half_width), for Gaussian noise of this `variance`."""

    centre: Floats
    half_width: Floats
    variance: Floats
    log_height: Floats

    def __getitem__(self, chosen: object) -> "SoftIntervals":
        return SoftIntervals(*(part[chosen] for part in vars(self).values()))

    def _edges(self, values: Floats, sd: Floats) -> tuple[Floats, Floats]:
        offsets = self.centre - values
        return (offsets - self.half_width) / sd, (offsets + self.half_width) / sd

    def log_likelihood(self, values: Floats) -> Floats:
        """At these true values."""
        return self.log_height + log_mass(*self._edges(values, np.sqrt(self.variance)))

    def smoothed(self, means: Floats, variances: Floats | float) -> tuple[Floats, Floats, Floats]:
        """The log of the likelihood's mean for Gaussian true values, with its slope and minus its curvature."""
        sd = np.sqrt(self.variance + variances)
        lower, upper = self._edges(means, sd)
        logs = log_mass(lower, upper)
        at_lower = np.exp(-lower * lower / 2 - logs) / np.sqrt(2 * np.pi)
        at_upper = np.exp(-upper * upper / 2 - logs) / np.sqrt(2 * np.pi)
        slopes = at_lower - at_upper
        curvatures = (slopes * slopes - lower * at_lower + upper * at_upper).clip(0, 1)
        return self.log_height + logs, slopes / sd, curvatures / sd**2

    @classmethod
    def of_readings(cls, readings: Floats, steps: Floats, noises: Floats) -> Self:
        """One for each noise (down) and each reading (across)."""
        return cls(*np.broadcast_arrays(readings, steps / 2, noises[:, None] ** 2, 0.0))

    @classmethod
    def of_set_points(cls, readings: Floats, steps: Floats, repeats: Ints, groups: Ints, noises: Floats) -> Self:
        """One for each noise (down) and each set-point (across), for distinct readings in the order of their groups.

        The product of a set-point's likelihoods is given the soft interval with its area, mean, variance and kurtosis.
        """
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        each = cls.of_readings(readings, steps, noises)[:, :, None]
        reach = np.sqrt(2 * _LOG_DROP) * noises[:, None]
        first = np.minimum.reduceat(readings - steps / 2, starts) - reach
        last = np.maximum.reduceat(readings + steps / 2, starts) + reach

        for _ in range(_NARROWINGS):
            spacing = (last - first) / (_POINTS - 1)
            values = first[..., None] + spacing[..., None] * np.arange(_POINTS)
            logs = np.add.reduceat(each.log_likelihood(values[:, groups]) * repeats[:, None], starts, axis=1)
            peak = logs.max(axis=2)
            bulk = logs > peak[..., None] - _LOG_DROP
            first = np.where(bulk, values, np.inf).min(axis=2) - spacing
            last = np.where(bulk, values, -np.inf).max(axis=2) + spacing

        weights = np.exp(logs - peak[..., None])
        total = weights.sum(axis=2)
        centre = (weights * values).sum(axis=2) / total
        squares = (values - centre[..., None]) ** 2
        variance = (weights * squares).sum(axis=2) / total + spacing**2 / SQUARED_WIDTH_OVER_VARIANCE
        kurtosis = (weights * squares * squares).sum(axis=2) / total / variance**2 - 3

        # A uniform part with the share w of the variance gives an excess kurtosis of −1.2 w².
        least_noise = np.minimum(noises[:, None] ** 2 / np.add.reduceat(repeats, starts) / variance, 0.5)
        uniform_share = np.sqrt((kurtosis / _UNIFORM_KURTOSIS).clip(0)).clip(_LEAST_WIDTH, 1 - least_noise)
        half_width = np.sqrt(3 * uniform_share * variance)
        log_height = peak + np.log(total * spacing / (2 * half_width))
        return cls(centre, half_width, (1 - uniform_share) * variance, log_height)


def propagated(rows: Floats, intervals: SoftIntervals, log_priors: Floats, cause: Cause) -> Components:
    """`intervals` has a hypothesis in each row and one of `rows` in each column. The weights include the priors."""
    columns = np.ascontiguousarray(rows.T)
    spreads = intervals.half_width**2 / 3 + intervals.variance
    prior_precision = rows.T @ rows / len(rows) / _PRIOR_SPREAD**2 / spreads.mean()
    precisions = 1 / spreads
    shifts = precisions * intervals.centre

    count = len(log_priors)
    size = rows.shape[1]
    causes = np.full(count, cause)
    found = Components(np.full(count, np.inf), np.zeros((count, size)), np.zeros((count, size, size)), causes)
    roughness = np.zeros(count)
    active = np.arange(count)
    for sweep in range(_MOST_SWEEPS):
        precision = precisions[active]
        shift = shifts[active]
        information = (columns * precision[:, None, :]) @ rows + prior_precision
        covariances = np.linalg.inv(information)
        pulls = shift @ rows
        means = (covariances @ pulls[:, :, None])[:, :, 0]
        variances = np.einsum("hnk,nk->hk", covariances @ columns, columns)

        # The cavity is the posterior of a fitted value without its own site.
        others_share = np.maximum(1 - precision * variances, _LEAST_OTHERS_SHARE)
        cavity_variances = variances / others_share
        cavity_means = (means @ columns - shift * variances) / others_share
        logs, slopes, curvatures = intervals[active].smoothed(cavity_means, cavity_variances)

        exponents = precision * cavity_means**2 - 2 * shift * cavity_means - shift**2 * cavity_variances
        log_sites = logs + (exponents * others_share - np.log(others_share)) / 2
        log_integrals = ((pulls * means).sum(axis=1) - np.linalg.slogdet(information)[1]) / 2
        log_evidences = log_priors[active] + log_sites.sum(axis=1) + log_integrals

        moving = np.abs(log_evidences - found.log_weights[active]) > _SETTLED
        found.log_weights[active] = log_evidences
        found.means[active] = means
        found.covariances[active] = covariances
        roughness[active] = (variances / intervals.variance[active]).max(axis=1)

        gains = 1 / np.maximum(1 - curvatures * cavity_variances, _LEAST_VARIANCE_SHARE)
        precisions[active] += _DAMPING * (curvatures * gains - precision)
        shifts[active] += _DAMPING * ((slopes + curvatures * cavity_means) * gains - shift)
        if sweep > 2:
            active = active[moving & (log_evidences > found.log_weights.max() - _HOPELESS)]
        if not len(active):
            break

    leading = found.log_weights > found.log_weights.max() + np.log(_WORTH_CORRECTING)
    rng = np.random.default_rng(0)
    for k in np.flatnonzero(leading & (roughness > _SMOOTH)).tolist():
        _correct(found, k, rows, intervals[k], log_priors[k], rng)
    return found


def _correct(
    found: Components, k: int, rows: Floats, intervals: SoftIntervals, log_prior: float, rng: np.random.Generator
) -> None:
    """Importance sampling for hypothesis k. Where few draws count, as with many parameters, it changes little."""
    size = rows.shape[1]
    half_freedom = _PROPOSAL_FREEDOM / 2
    log_constant = (
        special.gammaln(half_freedom + size / 2) - special.gammaln(half_freedom) - size / 2 * np.log(half_freedom)
    )
    for _ in range(_MOST_ROUNDS):
        root = np.linalg.cholesky(found.covariances[k])
        standard = rng.standard_normal((_DRAWS // 2, size))
        standard /= np.sqrt(rng.chisquare(_PROPOSAL_FREEDOM, (_DRAWS // 2, 1)) / _PROPOSAL_FREEDOM)
        standard = np.concatenate([standard, -standard])
        log_proposal = log_constant - (half_freedom + size / 2) * np.log1p(
            (standard**2).sum(axis=1) / _PROPOSAL_FREEDOM
        )

        draws = found.means[k] + standard @ root.T
        values = draws @ rows.T
        clearance = intervals.half_width - np.abs(values - intervals.centre)
        draw, near = np.nonzero(clearance < _OUT_OF_REACH * np.sqrt(intervals.variance))
        losses = intervals[near].log_likelihood(values[draw, near]) - intervals.log_height[near]
        log_weights = np.bincount(draw, losses, len(draws)) - log_proposal

        log_total = np.logaddexp.reduce(log_weights)
        weights = np.exp(log_weights - log_total)
        effective = 1 / (weights @ weights)
        trust = effective / (effective + 2 * size + _PRIOR_DRAWS)

        mean = weights @ standard
        deviations = standard - mean
        covariance = trust * (deviations.T * weights) @ deviations + (1 - trust) * np.eye(size)
        log_evidence = (
            log_prior + intervals.log_height.sum() + log_total - np.log(len(draws)) + np.log(root.diagonal()).sum()
        )
        found.log_weights[k] += trust * (log_evidence - found.log_weights[k])
        found.means[k] += trust * root @ mean
        found.covariances[k] = root @ covariance @ root.T
        if np.trace(covariance) < _SETTLED_GROWTH * size:
            break
