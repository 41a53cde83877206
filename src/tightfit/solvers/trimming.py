"""Finding the rows that stand out, whether or not the size of the errors is known.

Least trimmed squares chooses the candidates, so that outliers cannot hide each other or drag the fit. It is found by
concentration steps from several starts (Rousseeuw and Van Driessen, 2006).
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import special

from tightfit._utils.arrays import Floats, Ints, quantile
from tightfit.solvers.squares import Squares

_FALSE_ALARM = 0.01  # the chance that any row of a clean Gaussian record stands out
_MOST_RANDOM_STARTS = 30
_NUMBERS_FOR_STARTS = 2**22  # a long record gets fewer starts, as a few rows can hardly drag its fit
_MOST_CONCENTRATIONS = 20
_LOST_DIRECTION = 1e-10  # an eigenvalue this small means that only the removed rows held a direction
_LEAST_UNEXPLAINED = 1e-9  # of 1 − leverage, for a row that alone holds a direction
_ROUNDINGS_IN_EXACT_FIT = 30  # residuals within this many times their rounding never stand out
_FEW_IN = 4  # rows that stand far out are at most one in so many of the spare rows, to the nearest row,
_LEAST_SPARE = 4  # of which fewer than this show too little of the errors
_TAIL = 20  # so many rows after a gap are the tail of the others, and the last of them gives their distance
_FAR = 4.0  # times the distance of the others: about 7 standard deviations, which exponential tails seldom reach
_GAP = 2.0  # times that of the next row: where a model fails by degrees, there is no such gap


def _farthest(distances: Floats, count: int) -> Ints:
    some = np.argpartition(-distances, count - 1)[:count]
    return some[np.argsort(-distances[some])]


def _before_gap(falling: Floats, factor: float, least: Floats | float) -> int:
    """How many distances come before the last gap of this factor that begins beyond `least`."""
    return int(np.flatnonzero(falling[:-1] > np.maximum(factor * falling[1:], least)).max(initial=-1)) + 1


class _Trimming:
    """Least squares without a few of the rows, by updating the fit to all of them."""

    def __init__(self, whole: Squares, most: int) -> None:
        self._whole = whole
        self._most = most
        self._rows = whole.basis
        self._leverages = np.einsum("ij,ij->i", self._rows, self._rows)

    def _without(self, removed: Ints) -> tuple[Floats, Floats]:
        """Every row's residual from the fit to the other rows, and the inverse of their Gram matrix."""
        rows = self._rows[removed]
        residuals = self._whole.residuals
        values, axes = np.linalg.eigh(np.eye(self._whole.rank) - rows.T @ rows)
        is_held = np.abs(values) > _LOST_DIRECTION * np.abs(values).max(initial=0.0)
        inverse = (axes / np.where(is_held, values, np.inf)) @ axes.T
        return residuals + self._rows @ (inverse @ (residuals[removed] @ rows)), inverse

    def _largest(self, values: Floats) -> Ints:
        return np.sort(np.argpartition(-np.abs(values), self._most)[: self._most])

    @cached_property
    def _remote(self) -> Ints:
        """The rows of most leverage. One far input hides a nearer one, so it is measured again without those found."""
        removed = self._largest(self._leverages)
        for _ in range(_MOST_CONCENTRATIONS):
            _, inverse = self._without(removed)
            leverages = np.einsum("ij,ij->i", self._rows @ inverse, self._rows)
            if np.delete(leverages, removed).max() <= _GAP * np.abs(leverages[removed]).min():
                break
            before = removed
            removed = self._largest(leverages)
            if (removed == before).all():
                break
        return removed

    def _starts(self) -> list[Ints]:
        """Rows to remove first: by residual, by leverage, by both, and by the residuals of fits to random rows."""
        count, rank = self._rows.shape
        residuals = self._whole.residuals
        deleted = residuals / np.maximum(1 - self._leverages, _LEAST_UNEXPLAINED)
        starts = [self._largest(residuals), self._remote, self._largest(deleted)]
        rng = np.random.default_rng(0)
        for _ in range(min(_MOST_RANDOM_STARTS, _NUMBERS_FOR_STARTS // self._whole.X.size)):
            some = rng.choice(count, min(count, 2 * rank), replace=False)
            shift = np.linalg.lstsq(self._rows[some], residuals[some], rcond=None)[0]
            starts.append(self._largest(residuals - self._rows @ shift))
        return starts

    def _concentrated(self, removed: Ints) -> tuple[float, Ints]:
        """Refit and remove the worst rows until they repeat. Returns the others' sum of squares, and those rows."""
        for _ in range(_MOST_CONCENTRATIONS):
            residuals, _ = self._without(removed)
            before = removed
            removed = self._largest(residuals)
            if (removed == before).all():
                break
        return float((np.delete(residuals, removed) ** 2).sum()), removed

    def candidates(self) -> Ints:
        """The rows whose removal leaves the least sum of squares."""
        _, removed = min(map(self._concentrated, self._starts()), key=lambda outcome: outcome[0])
        return removed

    def unusual(self) -> Ints:
        """The rows with the largest residuals or leverages. Any that stand far out are among them."""
        is_unusual = np.zeros(len(self._rows), bool)
        is_unusual[self._largest(self._whole.residuals)] = True
        is_unusual[self._remote] = True
        return np.flatnonzero(is_unusual)

    def _distances(self, removed: Ints) -> Floats:
        """From the fit of the other rows. Those of the removed rows are scaled for the error of that fit."""
        residuals, inverse = self._without(removed)
        leverages = np.einsum("ij,ij->i", self._rows[removed] @ inverse, self._rows[removed])
        residuals[removed] /= np.sqrt(1 + np.abs(leverages))  # if they alone hold every direction, the sign is rounding
        return np.abs(residuals)

    def far(self, removed: Ints, least: float) -> Ints:
        """Those of the removed rows that lie far beyond all but the few, and beyond errors of the size `least`."""
        distances = self._distances(removed)
        farthest = _farthest(distances, self._most + 1)
        falling = distances[farthest]
        of_others = falling[np.minimum(np.arange(self._most) + _TAIL, self._most)]
        apart = _before_gap(falling, _GAP, _FAR * np.maximum(of_others, least))
        return np.intersect1d(farthest[:apart], removed) if apart else removed[:0]

    def remarkable(self, removed: Ints) -> Ints:
        """Those of the removed rows whose studentised residuals pass Bonferroni's limit."""
        count, rank = self._rows.shape
        freedom = count - rank - len(removed)
        distances = self._distances(removed)
        length = float(np.linalg.norm(np.delete(distances, removed)))
        sd = max(length, _ROUNDINGS_IN_EXACT_FIT * self._whole.rounding) / freedom**0.5
        ordinary = distances[removed] / sd < -special.stdtrit(freedom, _FALSE_ALARM / 2 / count)
        return removed[~ordinary]


def standing_out(X: Floats, y: Floats, most: int, stated: Callable[[Ints], Floats] | None = None) -> Ints:
    """Up to `most` rows that lie farther from the fit of the others than Gaussian errors would, 99 times in 100.

    They are judged by the scatter of the others. If `stated` gives, for some rows, the distances from the fit of the
    others in standard deviations that are known, they are judged by those too. That tells far more on a short record.

    >>> import numpy as np
    >>> from tightfit.solvers.trimming import standing_out
    >>> y = np.array([0.1, -0.2, 9.0, 0.0, 0.2, -0.1, 0.1])
    >>> standing_out(np.ones((7, 1)), y, 2).tolist()
    [2]
    """
    whole = Squares.lenient(X, y)
    most = min(most, (len(y) - whole.rank - 1) // 2)  # the clean rows must be the majority
    if most < 1 or not whole.rank:
        return np.empty(0, int)
    trimming = _Trimming(whole, most)
    removed = trimming.candidates()
    while len(removed):  # the ordinary candidates rejoin, until all the others stand out
        remarkable = trimming.remarkable(removed)
        if stated is not None:
            is_far = np.abs(stated(removed)) > -special.ndtri(_FALSE_ALARM / 2 / len(y))
            remarkable = np.union1d(remarkable, removed[is_far])
        if len(remarkable) == len(removed):
            break
        removed = remarkable
    return removed


def far_out(whole: Squares, least: float) -> Ints:
    """The few rows that stand out far more than a heavy tail explains. No error counts as less than `least`.

    One step tells that a clean record has none.
    """
    spare = len(whole.y) - whole.rank
    if spare < _LEAST_SPARE:
        return np.empty(0, int)
    most = (spare + _FEW_IN // 2) // _FEW_IN
    trimming = _Trimming(whole, most)
    if not len(trimming.far(trimming.unusual(), least)):
        return np.empty(0, int)
    return trimming.far(standing_out(whole.X, whole.y, most), least)


def beyond_gap(values: Floats) -> Ints:
    """The few values that lie far farther from the median than all the others, if those differ at all."""
    distances = np.abs(values - quantile(values, 1 / 2))
    farthest = _farthest(distances, len(values) // _FEW_IN + 1)
    return farthest[: _before_gap(distances[farthest], _FAR, 0.0) if distances[farthest[-1]] else 0]


def growth_by_chance(added: int, freedom: int) -> float:
    """The factor by which `added` ordinary rows seldom lengthen residuals that have this `freedom`."""
    return float(np.sqrt(1 + added / freedom * special.fdtri(added, freedom, 1 - _FALSE_ALARM)))
