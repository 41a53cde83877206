"""The two steps of sequential Monte Carlo between one temperature and the next (Del Moral, Doucet and Jasra, 2006)."""

import numpy as np

from tightfit._utils.arrays import Floats, Ints

_KEPT_SHARE = 0.5  # of the effective sample size, which is the usual choice
# The rises that are tried fall by this ratio, down to 1e-31 of what remains: enough for the slope of a hard edge.
_RISE_RATIO = 0.7
_RISES_TRIED = 200


def next_temperature(inverse_temperature: float, log_densities: Floats) -> tuple[float, Floats]:
    """Raise the inverse temperature as far towards 1 as keeps half of the effective sample size.

    Args:
        inverse_temperature: the power of the density that the walkers now follow.
        log_densities: at each walker. At least one is finite.

    Returns:
        The new inverse temperature, and the log weights that take the walkers there.

    >>> import numpy as np
    >>> from tightfit.sampling.tempering import next_temperature
    >>> next_temperature(0.0, np.array([-0.1, 0.0]))[0]
    1.0
    """
    possible = np.isfinite(log_densities)
    below_best = np.where(possible, log_densities - log_densities[possible].max(), -np.inf)
    rises = (1 - inverse_temperature) * _RISE_RATIO ** np.arange(_RISES_TRIED)
    weights = np.exp(rises[:, None] * below_best)
    enough = weights.sum(axis=1) ** 2 >= _KEPT_SHARE * possible.sum() * (weights**2).sum(axis=1)
    rise = rises[enough.argmax()] if enough.any() else rises[-1]
    raised = 1.0 if enough[0] else inverse_temperature + rise
    return raised, rise * below_best


def resampled(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """As many indices as weights, in random order, by systematic resampling (Kitagawa, 1996).

    >>> import numpy as np
    >>> from tightfit.sampling.tempering import resampled
    >>> resampled(np.array([-np.inf, 0.0]), np.random.default_rng(0)).tolist()
    [1, 1]
    """
    count = len(log_weights)
    edges = np.cumsum(np.exp(log_weights - log_weights.max()))
    comb = (np.arange(count) + rng.random()) / count * edges[-1]
    chosen = np.searchsorted(edges, comb).clip(max=count - 1)
    return rng.permutation(chosen)
