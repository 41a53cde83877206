"""Whether a record was taken in a closed loop."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from tightfit._utils.arrays import Bools
from tightfit.errors import InputError
from tightfit.estimation.estimate import Estimate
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
#: An input with less than this share of its own has none beyond the rounding of a log.
NO_EXCITATION = 1e-3
#: One with more than this share has plenty. Chance passes the test for feedback now and then, at shares of about 0.9.
AMPLE_EXCITATION = 0.75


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


def require_excitation(structure: Structure, record: Record, options: Options, box: Estimate) -> None:
    """Refuse a loop with too little signal of its own for its plant to be told from a noise of unknown colour.

    There a plant that ignores its input can mimic the loop's poles with its own and the noise's. Its residuals are
    white, and its limits in the `box` are tight about a gain of zero.
    """
    if options.states_noise or options.sensor_bound is not None or not (structure.inputs and structure.has_feedback):
        return
    is_near_zero = np.abs(box.lower + box.upper) / 2 <= box.upper - box.lower
    ignores_input = is_near_zero[structure.input_parameters].all()
    needed = AMPLE_EXCITATION if ignores_input else NO_EXCITATION
    if _excitation(record) < needed and errors_reach_input(structure, record, options):
        raise InputError(
            "The record lacks excitation: the input largely answers the output, as under a controller whose "
            "set-point moves too little. The plant then cannot be told from the disturbance. Move the set-point more, "
            "or add a test signal. If the disturbance is known to be white, state it, as with noise=Gaussian()."
        )


def _excitation(record: Record) -> float:
    """Of what an input's own past does not foretell, the share that the outputs do not explain; the least of all."""
    record, past, complete = _as_controller(record)
    if complete.sum() <= 2 * past.size:
        return 1.0
    return min((own / whole for whole, own, _ in _input_misfits(record, past, complete)), default=1.0)


def _as_controller(record: Record) -> tuple[Record, Structure, Bools]:
    """The terms that may give an input, and their complete steps. A controller may act on the present output too."""
    record = record.part(slice(MOST_STEPS))
    is_last = np.roll(record.ages, -1) == 0
    record = record.with_outputs(np.where(is_last[:, None], np.nan, np.roll(record.y, -1, axis=0)))
    columns = range(record.signals.shape[1])
    terms = tuple(Term(column, lag, "") for lag in range(1, CONTROLLER_LAGS + 1) for column in columns)
    past = Structure(record.outputs, record.inputs, terms)
    return record, past, has_no_gap(past.regressors(record), record.u)


def _follows_recent_outputs(record: Record) -> bool:
    """A short record shows no feedback."""
    record, past, complete = _as_controller(record)
    return bool(complete.sum() > 2 * past.size) and input_follows_outputs(record, past, complete)


def input_follows_outputs(record: Record, widest: Structure, complete: Bools) -> bool:
    """Whether past outputs help to predict an input beyond what past inputs do (Granger, 1969)."""
    return any(
        special.chdtrc(len(widest.feedback), max(freedom * np.log(without / with_outputs), 0.0)) < FEEDBACK_LEVEL
        for without, with_outputs, freedom in _input_misfits(record, widest, complete)
    )


def _input_misfits(record: Record, widest: Structure, complete: Bools) -> Iterator[tuple[float, float, int]]:
    """For each input, the misfit of its prediction without and with the outputs, and the degrees of freedom left."""
    X = np.c_[widest.regressors(record)[complete, : len(widest.terms)], np.ones(complete.sum())]
    is_past = np.array([term.lag > 0 for term in widest.terms] + [True])
    is_input = ~np.isin(np.arange(len(is_past)), widest.feedback)
    for present in record.u[complete].T:
        without, with_outputs = (misfit(X[:, columns], present) for columns in (is_past & is_input, is_past))
        floor = float(np.finfo(float).eps * (present @ present) + np.finfo(float).tiny)
        yield without + floor, with_outputs + floor, len(X) - int(is_past.sum())


def misfit(X: np.ndarray, y: np.ndarray) -> float:
    """The least sum of squares."""
    X = X / (np.linalg.norm(X, axis=0) + np.finfo(float).tiny)
    return float(np.square(y - X @ np.linalg.lstsq(X, y)[0]).sum())
