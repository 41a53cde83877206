"""Rounded values that repeat may all be one true value, whose rounding error no number of rows averages away.

An ordinary fit sees that from its repeated inputs. Errors in the inputs hide it, so what the rows that show the same
value would do to the parameters, if they had one error, is added to the uncertainty. If their true values do differ,
that only widens the limits. It must not weight the fit: within such rows the readings are flat, whatever the slope.
"""

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned.grid import grid_steps
from tightfit.likelihoods.propagation import standard_deviations
from tightfit.posteriors.inputs.adjustment import Adjustment
from tightfit.posteriors.inputs.sandwich import Sandwich

#: A value counts as steady from so many rows on. Fewer meet by chance, and gain little by being taken as independent.
STEADY_ROWS = 3
#: Errors of this many steps in all, the rounding included, spread the rounding: noise of 0.4 steps does.
SPREADING = 0.5


def steady_root(sandwich: Sandwich) -> Floats:
    """A root of the covariance that steady readings and inputs add to the parameters. It may have no columns."""
    adjustment = sandwich.adjustment
    model = adjustment.model
    slopes = adjustment.tangent.slopes
    root, influences = sandwich.influences
    found = [_in_common(model.readings, _half_steps(adjustment), influences)]
    for error, source in zip(model.errors, model.sources, strict=True):
        if source.has_rounding:
            others = [
                standard_deviations(other)
                for beside, other in zip(model.errors, model.sources, strict=True)
                if beside.position == error.position and not other.is_shared
            ]
            is_spread = np.hypot.reduce(others, axis=0) > SPREADING * 2 * source.size
            factors = np.where(is_spread, 0.0, source.size * slopes[:, error.position])
            found.append(_in_common(model.inputs[:, error.position], factors, influences))
    return root @ np.transpose(np.linalg.qr(np.concatenate(found), mode="r"))


def _half_steps(adjustment: Adjustment) -> Floats:
    """Of the readings, as stated or as the default noise would find them; 0 where their own noise spreads them."""
    model = adjustment.model
    sources = [part.likelihood(model.count) for part in model.noise.parts]
    steps = np.sum([np.zeros(model.count), *(2 * source.size for source in sources if source.has_rounding)], axis=0)
    if not steps.any() and any(source.learns_shape for source in sources):
        found = grid_steps(model.readings, adjustment.reading_sd * np.resize([1.0, -1.0], model.count))
        steps = steps if found is None else found
    return np.where(adjustment.reading_sd > SPREADING * steps, 0.0, steps / 2)


def _in_common(values: Floats, half_steps: Floats, influences: Floats) -> Floats:
    """For each steady value (down), the move for a rectangular error of one standard deviation in all its rows."""
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    moves = np.zeros((len(counts), influences.shape[1]))
    np.add.at(moves, groups, influences * half_steps[:, None] / np.sqrt(3))
    return moves[(counts >= STEADY_ROWS) & moves.any(axis=1)]
