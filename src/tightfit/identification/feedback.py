"""Whether a record was taken in a closed loop."""

import numpy as np
from scipy import special

from tightfit._utils.arrays import Bools
from tightfit.identification.errors import ErrorSizes
from tightfit.identification.options import Options
from tightfit.identification.records import Record, has_no_gap
from tightfit.identification.sensor import search
from tightfit.identification.structure import Structure, Term

#: The input is taken to follow past outputs if chance would explain the evidence less often than this.
FEEDBACK_LEVEL = 0.01
#: A controller is looked for among this many past steps, in this many steps of the record at most.
CONTROLLER_LAGS = 4
MOST_STEPS = 20_000


def errors_reach_input(structure: Structure, record: Record, options: Options) -> bool:
    """Whether the input follows the residuals of the output-error model, as it does in a closed loop.

    The outputs are quicker to test, but they also recall old inputs, which foretell a held or periodic input.
    """
    record = record.part(slice(MOST_STEPS))
    if not _follows_recent_outputs(record):
        return False
    model, unknowns = search.least_squares(structure, record, options, ErrorSizes.within(record, 0.0))
    residuals = np.full(record.y.shape, np.nan)
    residuals[model.places] = model.residuals(unknowns)
    return bool(np.isfinite(model.cost(unknowns))) and _follows_recent_outputs(record.with_outputs(residuals))


def _follows_recent_outputs(record: Record) -> bool:
    """The present output counts too, since a controller may act at once. A short record shows no feedback."""
    is_last = np.roll(record.ages, -1) == 0
    record = record.with_outputs(np.where(is_last[:, None], np.nan, np.roll(record.y, -1, axis=0)))
    columns = range(record.signals.shape[1])
    terms = tuple(Term(column, lag, "") for lag in range(1, CONTROLLER_LAGS + 1) for column in columns)
    past = Structure(record.outputs, record.inputs, terms, offset=False)
    complete = has_no_gap(past.regressors(record), record.u)
    return bool(complete.sum() > 2 * past.size) and input_follows_outputs(record, past, complete)


def input_follows_outputs(record: Record, widest: Structure, complete: Bools) -> bool:
    """Whether past outputs help to predict an input beyond what past inputs do (Granger, 1969)."""
    X = np.c_[widest.regressors(record)[complete, : len(widest.terms)], np.ones(complete.sum())]
    is_past = np.array([term.lag > 0 for term in widest.terms] + [True])
    is_input = ~np.isin(np.arange(len(is_past)), widest.feedback)
    for present in record.u[complete].T:
        without, with_outputs = (misfit(X[:, columns], present) for columns in (is_past & is_input, is_past))
        floor = np.finfo(float).eps * float(present @ present) + np.finfo(float).tiny
        statistic = (len(X) - is_past.sum()) * np.log((without + floor) / (with_outputs + floor))
        if special.chdtrc(len(widest.feedback), max(statistic, 0.0)) < FEEDBACK_LEVEL:
            return True
    return False


def misfit(X: np.ndarray, y: np.ndarray) -> float:
    """The least sum of squares."""
    X = X / (np.linalg.norm(X, axis=0) + np.finfo(float).tiny)
    return float(np.square(y - X @ np.linalg.lstsq(X, y)[0]).sum())
