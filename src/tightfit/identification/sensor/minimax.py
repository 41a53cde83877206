"""The plant whose largest output error is the smallest, in units of the error limits."""

from dataclasses import dataclass

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.identification.sensor.output_error import OutputError
from tightfit.solvers.fits import minimax_fit
from tightfit.solvers.strips import Strips

MOST_STEPS = 30
#: A step is halved at most this often in search of a smaller error.
MOST_HALVINGS = 12
#: The search ends when the linearised problem promises to lower the factor by less than this share.
CONVERGED = 1e-9


@dataclass(frozen=True)
class Minimax:
    """Unknowns that fit once the limits are `factor` times as wide, and the readings that decide that."""

    unknowns: Floats
    factor: float
    deciding: Ints


@np.errstate(all="ignore")
def minimax(model: OutputError, start: Floats, low: Floats, high: Floats, prior: Strips) -> Minimax:
    """A sequence of linear programmes with a line search (Osborne and Watson, 1969).

    `low` and `high` limit the error of each reading that is used. Only those with two limits count.
    """
    counted = np.flatnonzero(np.isfinite(low) & np.isfinite(high))
    middle = (low[counted] + high[counted]) / 2
    half = (high[counted] - low[counted]) / 2
    padded = prior.with_rows(np.pad(prior.rows, ((0, 0), (0, len(start) - prior.size))))

    def factor_at(unknowns: Floats) -> float:
        factor = float((np.abs(model.residuals(unknowns)[counted] - middle) / half).max())
        return factor if np.isfinite(factor) else np.inf

    best = Minimax(start, factor_at(start), np.empty(0, int))
    # A start outside the prior limits must be left, however well it fits.
    to_beat = best.factor if padded.hold(start[None])[0] else np.inf
    for _ in range(MOST_STEPS):
        X = model.jacobian(best.unknowns)[counted]
        if not np.isfinite(X).all() or best.factor == np.inf:
            break
        room = padded.around(best.unknowns)
        rows = Strips(X, model.residuals(best.unknowns)[counted], middle - half, middle + half)
        linear = minimax_fit(rows + Strips.between(padded.rows, room.low, room.high), np.r_[half, np.zeros(len(prior))])
        if linear is None:
            break
        deciding = counted[linear.support[linear.support < len(counted)]]
        trials = (best.unknowns + linear.point / 2**halvings for halvings in range(MOST_HALVINGS))
        better = next((trial for trial in trials if factor_at(trial) < to_beat), None)
        if better is None:
            return Minimax(best.unknowns, best.factor, deciding)
        best = Minimax(better, factor_at(better), deciding)
        to_beat = best.factor
        if best.factor <= (1 + linear.growth) * (1 + CONVERGED):
            break
    return best
