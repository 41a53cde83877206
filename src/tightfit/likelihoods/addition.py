"""The one place where likelihoods are added, and where the sums that cannot be formed are refused."""

from collections.abc import Sequence

import numpy as np

from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood
from tightfit.likelihoods.bounded import BoundedLikelihood
from tightfit.likelihoods.combined.likelihood import CombinedLikelihood
from tightfit.likelihoods.gaussian import CorrelatedGaussianLikelihood
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.likelihoods.sums import independent_sum, summed_limits

#: Noise of this many steps makes the errors of rounding even and independent (Widrow and Kollár, 2008).
DITHER = 0.4


def added(name: str, parts: Sequence[Likelihood]) -> Likelihood:
    """The likelihood of the sum of errors that are independent of each other."""
    if len(parts) == 1:
        return parts[0]
    if not all(part.has_distribution for part in parts):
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
    if len(stated) == len(parts):
        if not any(part.couples_rows for part in stated):
            return independent_sum(name, stated)
        if _is_nearly_normal(stated):
            return _correlated(name, stated)
    return CombinedLikelihood(name, stated, unknown[0] if unknown else None, shared)


def _limits_only(name: str, parts: Sequence[Likelihood]) -> Likelihood:
    """Where one part has only limits, so has the sum."""
    unlimited = [part for part in parts if part.has_distribution and not part.is_bounded]
    if unlimited:
        limits_only = next(part for part in parts if not part.has_distribution)
        raise InputError(
            f"{name} gives no limits of either kind: {unlimited[0].name} has no bound, and {limits_only.name} gives "
            "no distribution for each error. Use Uniform in its place, or give every part a bound."
        )
    total = BoundedLikelihood(name, parts[0].count, limits=summed_limits([part.reach() for part in parts]))
    total.couples_rows = any(part.is_shared for part in parts)
    return total


def _is_nearly_normal(parts: Sequence[Likelihood]) -> bool:
    """Whether the parts are normal, or have lighter tails, and the noise spreads any rounding."""
    if not all(part.is_normal or part.is_flat for part in parts):
        return False
    steps = [part.high - part.low for part in parts if part.has_rounding]
    if not steps:
        return True
    # What the other rows do not tell of a row's error is what spreads its rounding.
    noise = _covariance([part for part in parts if not part.has_rounding])
    return bool((np.linalg.inv(noise).diagonal() ** -0.5 >= DITHER * np.array(steps)).all())


def _correlated(name: str, parts: Sequence[Likelihood]) -> Likelihood:
    covariance = _covariance(parts)
    return CorrelatedGaussianLikelihood(
        name,
        np.sum([part.center for part in parts], axis=0),
        np.sqrt(covariance.diagonal()),
        np.linalg.cholesky(covariance),
        summed_limits([part.reach() for part in parts]),
    )


def _covariance(parts: Sequence[Likelihood]) -> np.ndarray:
    matrices = [np.diag(part.sd**2) if part.root is None else part.root @ part.root.T for part in parts]
    return np.sum(matrices, axis=0)
