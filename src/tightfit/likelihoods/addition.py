"""The one place where likelihoods are added, and where the sums that cannot be formed are refused."""

from collections.abc import Sequence

import numpy as np

from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.bounded import BoundedLikelihood
from tightfit.likelihoods.combined.likelihood import CombinedLikelihood
from tightfit.likelihoods.gaussian import CorrelatedGaussianLikelihood, GaussianLikelihood
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.likelihoods.sums import independent_sum, summed_limits
from tightfit.likelihoods.whitening import SharedGaussianLikelihood

#: Noise of this many steps makes the errors of rounding even and independent (Widrow and Kollár, 2008).
DITHER = 0.4


def added(name: str, parts: Sequence[Likelihood]) -> Likelihood:
    """The likelihood of the sum of errors that are independent of each other. They are its `sources`."""
    return parts[0] if len(parts) == 1 else _sum_of(name, parts).made_of(parts)


def _sum_of(name: str, parts: Sequence[Likelihood]) -> Likelihood:
    if any(not part.has_distribution or part.radius is not None for part in parts):
        return _limits_only(name, parts)
    shared = [part for part in parts if isinstance(part, SharedLikelihood)]
    stated = [part for part in parts if isinstance(part, IndependentLikelihood)]
    unknown = [part for part in parts if not part.is_stated and not part.is_shared]
    if len(shared) + len(stated) + len(unknown) < len(parts):
        raise InputError(f"{name} has a part that cannot be added to others.")
    if len(unknown) > 1:
        raise InputError(
            f"The readings cannot tell {unknown[0].name} from {unknown[1].name}. A sum takes at most one independent "
            "part of unknown size: state the size of the other, or drop it."
        )
    if any(part.couples_rows for part in stated):
        return _correlated(name, parts)
    if not shared and not unknown:
        return independent_sum(name, stated)
    if stated and not unknown and all(part.is_normal for part in stated):
        own = independent_sum(name, stated)
        if isinstance(own, GaussianLikelihood) and all(part.is_stated and part.each.is_normal for part in shared):
            return SharedGaussianLikelihood(name, own, shared)
    return CombinedLikelihood(name, stated, unknown[0] if unknown else None, shared)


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


def _correlated(name: str, parts: Sequence[Likelihood]) -> Likelihood:
    """With a covariance matrix, uniform parts enter by their variances. Their tails are lighter than that implies."""
    covariance = np.sum([_covariance(part) for part in parts if not part.has_rounding], axis=0)
    roundings = [part for part in parts if part.has_rounding]
    if roundings:
        # What the other rows do not tell of a row's error is what spreads its rounding.
        own_noise = np.linalg.inv(covariance).diagonal() ** -0.5
    for part in roundings:
        if (own_noise < DITHER * (part.high - part.low)).any():
            raise InputError(
                f"Beside Gaussian(cov=), each row needs noise of its own of {DITHER} times the step of {part.name}. "
                "Write the sum with Gaussian(sd=) and Shared, which allows less."
            )
        covariance += _covariance(part)
    center = np.sum([part.center for part in parts], axis=0)
    return CorrelatedGaussianLikelihood(name, center, np.sqrt(covariance.diagonal()), np.linalg.cholesky(covariance))


def _covariance(part: Likelihood) -> np.ndarray:
    if isinstance(part, CorrelatedGaussianLikelihood):
        return part.root @ part.root.T
    each = part.each if isinstance(part, SharedLikelihood) else part
    if not each.is_stated or not (each.is_normal or each.is_flat):
        raise InputError(
            f"Gaussian(cov=) cannot be added to {part.name}. Write it as Gaussian(sd=) and Shared errors instead."
        )
    if isinstance(part, SharedLikelihood):
        columns = part.columns() * part.distribution.standard_sd
        return columns @ columns.T
    return np.diag(part.sd**2)
