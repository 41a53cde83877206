"""`tf.orders`: which orders and delay a record supports."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, Bools, Floats
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.identification.diagnosis.model import output_error_start
from tightfit.identification.diagnosis.prediction_error import RESOLVED, Candidate, DifferenceEquations
from tightfit.identification.diagnosis.verdict import likeliest
from tightfit.identification.equation_error import least_squares
from tightfit.identification.feedback import input_follows_outputs, misfit
from tightfit.identification.options import Options
from tightfit.identification.records import Record, has_no_gap
from tightfit.identification.structure import Structure
from tightfit.noise import DEFAULT_NOISE
from tightfit.solvers.frames import triangle_of

DEFAULT_ORDER = 5
DEFAULT_DELAY = 10
#: The default delay is doubled up to this, for a plant with a long dead time.
LONGEST_DEFAULT_DELAY = 80
#: A score this much worse is strong evidence against a model (Kass and Raftery, 1995).
STRONG_EVIDENCE = 6.0
#: The defaults shrink until the largest model has this many equations for each parameter. It must have at least two.
STEPS_PER_PARAMETER = 6
#: Of a longer record only this many steps are used, which is plenty to choose by.
MOST_STEPS = 20_000
MOST_CANDIDATES = 20_000
#: Candidates are fitted in full until this many lead the table, or so many have been.
LEADERS = 3
MOST_FULL_FITS = 40
#: The changes of (na, nb, nk) that lead from one model to its neighbours.
MOVES = ((-1, -1, 0), (-1, 0, 0), (0, -1, 0), (0, -1, 1), (0, 1, 0), (0, 1, -1), (1, 0, 0), (1, 1, 0))
#: The score of a model whose fit overflowed.
WORST_SCORE = 10**9
#: Feedback passes for a delay of zero. Even when too faint to be found it can gain this much, the handicap.
ZERO_DELAY_PENALTY = 80.0
#: An offset is looked for in full if least squares puts it so many standard errors from zero, by so many blocks;
#: or if an output's mean is so many of its standard deviations from zero.
HINT_ERRORS = 4.0
HINT_BLOCKS = 20
#: Before the orders are known, that is done with this `na`, and with every lag of the inputs.
OFFSET_ORDER = 2


class Orders(NamedTuple):
    """Those of `arx` and `oe`."""

    na: int
    nb: int
    nk: int


@one_blas_thread
def orders(
    *, u: Any = None, y: Any, max_order: int | None = None, max_delay: int | None = None, offset: bool | None = None
) -> pd.DataFrame:
    """Rank the orders and delays for `arx` and `oe`, wherever the noise enters.

    Args:
        u, y: the record, as for `arx`. Several inputs share one `nb` and one `nk`.
        max_order: the largest `na` and `nb`; by default 5, or less for a short record.
        max_delay: the largest `nk`; by default 10, less for a short record, and up to 80 if the best model asks for it.
        offset: give every model an offset; by default, if the record needs one.

    Returns:
        A table with `na`, `nb`, `nk` and `score`, the best row first. The score is the Bayesian information criterion
        less the best one's, and a difference over 6 is strong evidence.

    Example:
        >>> import numpy as np
        >>> import tightfit as tf
        >>> from scipy.signal import lfilter
        >>> u = np.random.default_rng(0).uniform(-1, 1, 300)
        >>> y = lfilter([0, 0, 1], [1, -0.8], u).round(1)
        >>> tf.orders(u=u, y=y, max_order=2, max_delay=3).loc[0, ["na", "nb", "nk"]].tolist()
        [1, 1, 2]
    """
    record = Record.checked(u, y)
    if offset is None:
        order, delay = _limits(record, max_order, max_delay, True, DEFAULT_DELAY)
        offset = needs_offset(_structure(record, Orders(min(order, OFFSET_ORDER), order + delay, 0), False), record)
    return _table(_search(record, max_order, max_delay, bool(offset)))


def orders_need_offset(*, u: Any, y: Any, na: int, nb: int, nk: int) -> bool:
    """`needs_offset` for a row of the table."""
    record = Record.checked(u, y)
    return needs_offset(_structure(record, Orders(na, nb, nk), False), record)


def _search(record: Record, max_order: Any, max_delay: Any, offset: bool) -> dict[Orders, float]:
    """With no `max_delay`, longer delays are tried while the best model reaches for lags beyond those tried."""
    record = record.part(slice(MOST_STEPS))
    default_delay = DEFAULT_DELAY
    while True:
        order, delay = _limits(record, max_order, max_delay, offset, default_delay)
        scores = _scores(record, order, delay, offset)
        best = min(scores, key=scores.__getitem__)
        can_grow = max_delay is None and delay == default_delay < LONGEST_DEFAULT_DELAY
        if not can_grow or best.nk + best.nb <= delay or order**2 * (2 * delay + 1) > MOST_CANDIDATES:
            return scores
        default_delay *= 2


def _scores(record: Record, order: int, delay: int, offset: bool) -> dict[Orders, float]:
    """Of every model up to this order and delay."""
    widest = _structure(record, Orders(order, order + delay, 0), offset)
    complete = has_no_gap(widest.regressors(record), record.y)
    if complete.sum() < 2 * widest.size:
        raise InputError(
            f"Orders up to {order} and delays up to {delay} need {2 * widest.size} complete equations, and there are "
            f"{complete.sum()}. Lower max_order or max_delay."
        )
    comparison = _Comparison(record, complete, offset)
    delays = (
        range(min(int(input_follows_outputs(record, widest, complete)), delay), delay + 1)
        if record.inputs
        else range(1)
    )
    scores: dict[Orders, float] = {}
    for na in range(1, order + 1):
        scores |= comparison.rough_scores(na, range(1, order + 1) if record.inputs else range(1), delays)

    fitted: set[Orders] = set()
    while len(fitted) < MOST_FULL_FITS and (waiting := _next_to_fit(scores, fitted)):
        scores[waiting] = comparison.score(waiting)
        fitted.add(waiting)
    return scores


def _table(scores: dict[Orders, float]) -> pd.DataFrame:
    ranked = sorted(scores, key=scores.__getitem__)
    # With whole scores too, a row that is taken from the table keeps its orders as whole numbers.
    excess = np.array([scores[one] - scores[ranked[0]] for one in ranked])
    return pd.DataFrame(ranked).assign(
        score=np.nan_to_num(excess, nan=np.inf).clip(max=WORST_SCORE).round().astype(int)
    )


def _next_to_fit(scores: dict[Orders, float], fitted: set[Orders]) -> Orders | None:
    """A rough score can be far too high, so the leaders, the best of each `na` and the best's neighbours are fitted."""
    ranked = sorted(scores, key=scores.__getitem__)
    best = ranked[0]
    best_of_each = {one.na: one for one in reversed(ranked)}
    promising = [best_of_each[na] for na in sorted(best_of_each) if na <= best.na + 1]
    neighbours = [Orders(*np.add(best, move).tolist()) for move in MOVES]
    wanted = [best, *promising, *neighbours, *ranked[:LEADERS]]
    return next((one for one in wanted if one in scores and one not in fitted), None)


def _limits(record: Record, max_order: Any, max_delay: Any, offset: bool, default_delay: int) -> tuple[int, int]:
    """The largest order and delay to try."""
    order = DEFAULT_ORDER if max_order is None else checks.whole(max_order, "max_order", 1)
    delay = default_delay if max_delay is None else checks.whole(max_delay, "max_delay")
    if not record.inputs:
        delay = 0
    if order**2 * (delay + 1) > MOST_CANDIDATES:
        raise InputError(f"At most {MOST_CANDIDATES:,} models are compared. Lower max_order or max_delay.")

    def is_too_large() -> bool:
        size = order * len(record.outputs) + (order + delay) * len(record.inputs) + offset
        return STEPS_PER_PARAMETER * size > (record.ages >= order + delay).sum()

    while is_too_large():
        if max_delay is None and delay > (order if max_order is None else 1):
            delay -= 1
        elif max_order is None and order > 1:
            order -= 1
        else:
            break
    return order, delay


def _structure(record: Record, chosen: Orders, offset: bool) -> Structure:
    inputs = len(record.inputs)
    structure = Structure.polynomial(record, chosen.na, [chosen.nb] * inputs, [chosen.nk] * inputs)
    return structure.with_offsets(record) if offset else structure


def _likeliest(structure: Structure, record: Record, complete: Bools) -> Candidate:
    """With noise in the equation and at the sensor in any shares."""
    options = Options.checked(structure, noise=DEFAULT_NOISE, bounds=None, constraints=None, outliers=0)
    equations = DifferenceEquations.of(structure, record, complete, options.free)
    start = least_squares(equations.X, equations.y, options)
    return likeliest(equations, start, output_error_start(structure, record, options, start))


@one_blas_thread
def needs_offset(structure: Structure, record: Record) -> bool:
    """Whether the record is strong evidence for adding offsets to these terms, by the score of `orders`."""
    record = record.part(slice(MOST_STEPS))
    wider = structure.with_offsets(record)
    X = wider.regressors(record)
    complete = has_no_gap(X, record.y)
    added = len(wider.names) - len(structure.names)
    if complete.sum() < STEPS_PER_PARAMETER * wider.size or not _hints_at_offset(
        wider, X[complete], record.y[complete]
    ):
        return False
    if structure.has_feedback:
        without, with_offsets = (_likeliest(one, record, complete).cost for one in (structure, wider))
        gain = 2 * (without - with_offsets)
    else:
        X = X[complete]
        gain = sum(len(X) * np.log(misfit(X[:, : structure.size], y) / misfit(X, y)) for y in record.y[complete].T)
    return bool(gain > added * np.log(complete.sum()) + STRONG_EVIDENCE)


def _hints_at_offset(structure: Structure, X: Floats, y: Floats) -> bool:
    """A quick test, which spares most records the full fits. Sums over long blocks allow for errors of any colour."""
    if (np.abs(y.mean(axis=0)) > HINT_ERRORS * y.std(axis=0)).any():
        return True
    sizes = np.linalg.norm(X, axis=0) + np.finfo(float).tiny
    inverse = np.linalg.pinv(X / sizes)
    params = inverse @ y
    constants = slice(len(structure.terms), None)
    influences = inverse[constants, :, None] * (y - X / sizes @ params)
    blocks = np.add.reduceat(influences, np.arange(0, len(y), -(-len(y) // HINT_BLOCKS)), axis=1)
    floor = RESOLVED * EPS * np.linalg.norm(y, axis=0) * np.linalg.norm(inverse[constants], axis=1)[:, None]
    return bool((np.abs(params[constants]) > HINT_ERRORS * np.linalg.norm(blocks, axis=1) + floor).any())


@dataclass(frozen=True)
class _Comparison:
    """Fits to the same equations of a record, with noise in the equation and at the sensor in any shares."""

    record: Record
    complete: Bools
    offset: bool

    def fit(self, chosen: Orders) -> Candidate:
        return _likeliest(_structure(self.record, chosen, self.offset), self.record, self.complete)

    def score(self, chosen: Orders) -> float:
        """Schwarz's criterion (1978)."""
        fit = self.fit(chosen)
        return 2 * fit.cost + self._penalty(len(fit.params), chosen.nk)

    def _penalty(self, parameters: int, delay: int) -> float:
        penalty = parameters * float(np.log(self.complete.sum()))
        return penalty + ZERO_DELAY_PENALTY if delay == 0 else penalty

    def rough_scores(self, na: int, counts: range, delays: range) -> dict[Orders, float]:
        """One fit with every lag of the inputs, and from its linearisation, what leaving some out would cost."""
        full = self.fit(Orders(na, counts[-1] + delays[-1] - delays[0], delays[0]))
        structure = full.equations.structure
        X = np.nan_to_num(full.jacobian(np.zeros(len(full.shape), bool)))
        residuals = full.innovations.ravel()
        triangle = triangle_of(np.c_[X, residuals + X @ full.params])
        scores = {}
        for nb, nk in product(counts, delays):
            kept = [term.column < len(structure.outputs) or nk <= term.lag < nk + nb for term in structure.terms]
            columns = np.tile(kept + [True] * (structure.size - len(kept)), len(structure.outputs))
            added = misfit(triangle[:, :-1][:, columns], triangle[:, -1]) - float(residuals @ residuals)
            growth = len(residuals) * np.log1p(max(added, 0.0) / len(residuals))
            scores[Orders(na, nb, nk)] = 2 * full.cost + float(growth) + self._penalty(int(columns.sum()), nk)
        return scores
