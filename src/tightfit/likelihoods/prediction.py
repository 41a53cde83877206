"""What the residuals say of the values that the shared errors had."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.likelihoods.base import OverDraws
from tightfit.likelihoods.shared import SharedLikelihood

#: The most groups that further readings can share with a fit in one call. Each takes a dense column.
MAX_PREDICTED = 200


def predicted_draws(
    wanted: Mapping[str, Sequence[str]],
    sources: Sequence[tuple[SharedLikelihood, float]],
    whiten: Callable[[Floats], Floats],
    over_draws: OverDraws,
    rng: np.random.Generator,
) -> dict[str, Floats]:
    """Standardised draws of some groups of some shared errors, one for each posterior draw of the parameters.

    They are normal about the best linear prediction from that draw's residuals; see Robinson (1991), Statistical
    Science 6, 15–32.

    Args:
        wanted: the labels of the groups, by the name of the error.
        sources: each shared error, with the standard deviation of its standardised draw.
        whiten: decorrelates columns of errors, in the user's units.
        over_draws: gives the decorrelated residuals.
        rng: the source of randomness.

    Returns:
        By name, a column for each wanted group. It is NaN for a group that the fit did not have.
    """
    if sum(map(len, wanted.values())) > MAX_PREDICTED:
        raise InputError(f"New readings can share up to {MAX_PREDICTED} groups with the fit in one call.")
    chosen = {source.name: (source, sd) for source, sd in sources if source.name in wanted}
    columns = whiten(np.hstack([sd * source.columns_of(wanted[name]) for name, (source, sd) in chosen.items()]))
    variances, axes = np.linalg.eigh(np.eye(columns.shape[1]) - columns.T @ columns)
    means = over_draws(lambda residuals: residuals @ columns)
    draws = means + rng.standard_normal(means.shape) * np.sqrt(variances.clip(0)) @ axes.T
    found = {}
    for name, (source, sd) in chosen.items():
        own, draws = np.hsplit(draws, [len(wanted[name])])
        found[name] = np.where(source.groups_of(wanted[name]) >= 0, sd * own, np.nan)
    return found
