"""The one place where likelihoods are added, and where the sums that cannot be formed are refused."""

from collections.abc import Sequence

import numpy as np

from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.bounded import BoundedLikelihood
from tightfit.likelihoods.gaussian import CorrelatedGaussianLikelihood
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.likelihoods.sums import independent_sum, summed_limits

#: Noise of this many steps makes the errors of rounding even and independent (Widrow and Kollár, 2008).
DITHER = 0.4


def added(name: str, parts: Sequence[Likelihood]) -> Likelihood:
    """The likelihood of the sum of errors that are independent of each other."""
    if len(parts) == 1:
        return parts[0]
    if any(not part.has_distribution or part.radius is not None for part in parts):
        return _limits_only(name, parts)
    stated = [part for part in parts if isinstance(part, IndependentLikelihood)]
    if len(stated) < len(parts):
        raise InputError(f"{name} has a part of unknown size. State it, or use Learned() alone.")
    if any(part.couples_rows for part in stated):
        return _correlated(name, stated)
    return independent_sum(name, stated)


def _limits_only(name: str, parts: Sequence[Likelihood]) -> Likelihood:
    """Where one part has only limits, so has the sum. A ball gives each row the most that it can take."""
    unlimited = [part for part in parts if part.has_distribution and not part.is_bounded]
    if unlimited:
        limits_only = next(part for part in parts if not part.has_distribution or part.radius is not None)
        raise InputError(
            f"{name} gives no limits of either kind: {unlimited[0].name} has no bound, and {limits_only.name} gives "
            "no distribution for each error. Use Uniform in its place, or give every part a bound."
        )
    return BoundedLikelihood(name, parts[0].count, limits=summed_limits([part.reach() for part in parts]))


def _correlated(name: str, parts: Sequence[IndependentLikelihood]) -> Likelihood:
    """With a covariance matrix, uniform parts enter by their variances. Their tails are lighter than that implies."""
    covariance = np.zeros((parts[0].count,) * 2)
    for part in parts:
        if isinstance(part, CorrelatedGaussianLikelihood):
            covariance += part.root @ part.root.T
        elif part.is_normal or (part.is_flat and not part.has_rounding):
            covariance += np.diag(part.sd**2)
        elif not part.has_rounding:
            raise InputError(f"Gaussian(cov=) cannot be added to {part.name}. State its common parts with Shared.")
    roundings = [part for part in parts if part.has_rounding]
    # What the other rows do not tell of a row's error is what spreads its rounding.
    own_noise = np.linalg.inv(covariance).diagonal() ** -0.5
    for part in roundings:
        if (own_noise < DITHER * 2 * part.size).any():
            raise InputError(
                f"Beside Gaussian(cov=), each row needs noise of its own of {DITHER} times the step of {part.name}. "
                "Write the sum with Gaussian(sd=) and Shared, which allows less."
            )
        covariance += np.diag(part.sd**2)
    center = np.sum([part.center for part in parts], axis=0)
    return CorrelatedGaussianLikelihood(name, center, np.sqrt(covariance.diagonal()), np.linalg.cholesky(covariance))
