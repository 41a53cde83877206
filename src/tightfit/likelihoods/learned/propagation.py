"""The evidence, mean and covariance of u when each of `rows @ u` has a soft interval for its likelihood.

Expectation propagation (Minka, 2001) finds them quickly. It is too sure of itself where many sharp intervals say the
same thing (Cunningham, Hennig and Lacoste-Julien, 2011), as steady readings do. Importance sampling corrects that.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned.soft_intervals import SoftIntervals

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


@dataclass(frozen=True)
class Moments:
    """For each hypothesis, along a first axis."""

    log_evidences: Floats
    means: Floats
    covariances: Floats


def propagated(rows: Floats, intervals: SoftIntervals, log_priors: Floats) -> Moments:
    """`intervals` has a hypothesis in each row and one of `rows` in each column. The evidences include the priors."""
    spreads = intervals.half_width**2 / 3 + intervals.variance
    prior_precision = rows.T @ rows / len(rows) / _PRIOR_SPREAD**2 / spreads.mean()
    precisions = 1 / spreads
    shifts = precisions * intervals.centre

    count = len(log_priors)
    size = rows.shape[1]
    found = Moments(np.full(count, np.inf), np.zeros((count, size)), np.zeros((count, size, size)))
    roughness = np.zeros(count)
    active = np.arange(count)
    for sweep in range(_MOST_SWEEPS):
        precision = precisions[active]
        shift = shifts[active]
        information = (rows.T * precision[:, None, :]) @ rows + prior_precision
        covariances = np.linalg.inv(information)
        pulls = shift @ rows
        means = (covariances @ pulls[:, :, None])[:, :, 0]
        variances = np.einsum("hkn,kn->hk", rows @ covariances, rows)

        # The cavity is the posterior of a fitted value without its own site.
        others_share = np.maximum(1 - precision * variances, _LEAST_OTHERS_SHARE)
        cavity_variances = variances / others_share
        cavity_means = (means @ rows.T - shift * variances) / others_share
        logs, slopes, curvatures = intervals[active].smoothed(cavity_means, cavity_variances)

        exponents = precision * cavity_means**2 - 2 * shift * cavity_means - shift**2 * cavity_variances
        log_sites = logs + (exponents * others_share - np.log(others_share)) / 2
        log_integrals = ((pulls * means).sum(axis=1) - np.linalg.slogdet(information)[1]) / 2
        log_evidences = log_priors[active] + log_sites.sum(axis=1) + log_integrals

        moving = np.abs(log_evidences - found.log_evidences[active]) > _SETTLED
        found.log_evidences[active] = log_evidences
        found.means[active] = means
        found.covariances[active] = covariances
        roughness[active] = (variances / intervals.variance[active]).max(axis=1)

        gains = 1 / np.maximum(1 - curvatures * cavity_variances, _LEAST_VARIANCE_SHARE)
        precisions[active] += _DAMPING * (curvatures * gains - precision)
        shifts[active] += _DAMPING * ((slopes + curvatures * cavity_means) * gains - shift)
        if sweep > 2:
            active = active[moving & (log_evidences > found.log_evidences.max() - _HOPELESS)]
        if not len(active):
            break

    leading = found.log_evidences > found.log_evidences.max() + np.log(_WORTH_CORRECTING)
    rng = np.random.default_rng(0)
    for k in np.flatnonzero(leading & (roughness > _SMOOTH)).tolist():
        _correct(found, k, rows, intervals[k], log_priors[k], rng)
    return found


def _correct(
    found: Moments, k: int, rows: Floats, intervals: SoftIntervals, log_prior: float, rng: np.random.Generator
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
        found.log_evidences[k] += trust * (log_evidence - found.log_evidences[k])
        found.means[k] += trust * root @ mean
        found.covariances[k] = root @ covariance @ root.T
        if np.trace(covariance) < _SETTLED_GROWTH * size:
            break
