"""Probable limits for very many points of a curve, and for new readings there, whose errors may differ in size.

The chord of two certified limits is no certified limit, as that of two guaranteed ones is. It lies outside limits that
are convex, as they usually are. Each is moved outward by as much as the chord of a cell twice as long was found to lie
inside them, and by several standard deviations of the remainder.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from tightfit._utils.arrays import FEW_ROUNDINGS, Bools, Floats, Ints
from tightfit.estimation.bands.curves import FittedCurve, OnCurve
from tightfit.estimation.bands.grid import AdaptiveGrid, CurveBand, Samples
from tightfit.estimation.bands.new_errors import NewErrors
from tightfit.estimation.bands.quantities import Limits, Quantities

#: The limits of some quantities, each worked out by itself, with errors if any are given.
Exact = Callable[[Quantities, NewErrors | None], Limits]

#: The features bound the remainder's standard deviation this many times over.
REMAINDER_SDS = 3
#: Errors of many sizes get a grid for each rung of a ladder, with this many rungs to a doubling. Limits grow about as
#: the hypotenuse of the curve's spread and the error's, which its chord between rungs exceeds by 0.17 % at most.
RUNGS_PER_DOUBLING = 3
#: Fewer rows than this are quicker without a ladder, even if its grids are ready.
FEWEST_ON_LADDER = 16
#: A ladder may have this many rungs, which span six decades of one size; and more if each serves so many rows.
USUAL_RUNGS = 128
ROWS_PER_GRID = 20
#: The most grids that are kept for later questions.
MOST_KEPT = 1024


class ProbableGrids:
    """The grids of one posterior at one risk.

    Args:
        exact: gives the limits at the nodes.
        tolerance: as for an `CurveBand`. It must be above the scatter of those limits.
        probes: a few draws of the parameters, one a row.
        root: a matrix whose product with its transpose is their covariance.
    """

    def __init__(self, exact: Exact, *, tolerance: float, probes: Floats, root: Floats) -> None:
        self.exact = exact
        self.tolerance = tolerance
        self.probes = probes
        self.root = root
        self._kept: dict[tuple[FittedCurve, bytes, bytes], AdaptiveGrid] = {}

    def limits(self, points: OnCurve, errors: NewErrors | None) -> Limits:
        """Central limits for each point; with `errors`, for a new reading there."""
        if errors is None:
            return self.alike(points, None)
        samples = self.samples(points, points.curve.params)
        limits = self._between_rungs(points, samples, errors)
        centred = NewErrors(np.zeros(len(points.inputs)), errors.scales, errors.draws)
        points.fill_gaps(limits, lambda quantities, rows: self.exact(quantities, centred.of_rows(rows)), errors.scales)
        return limits[0] + errors.center, limits[1] + errors.center

    def alike(self, points: OnCurve, errors: NewErrors | None) -> Limits:
        """The same, if every reading has the error of the first row of `errors`, and that is about zero."""
        scales = np.empty(0) if errors is None else errors.scales[0]
        samples = self.samples(points, points.curve.params)
        limits = self._grid(points.curve, errors, scales).limits(points.inputs, samples)
        points.fill_gaps(limits, lambda some, rows: self.exact(some, errors and errors.alike(scales, len(rows))))
        return limits[0], limits[1]

    def samples(self, quantities: Quantities, params: Floats) -> Samples:
        """What the grids need to know of some points of a curve whose fitted parameters are these."""
        value = quantities.at(params)
        if quantities.target is not None:
            features = REMAINDER_SDS * self.root.T @ quantities.target.T
        else:
            features = (quantities.at(self.probes) - value) * (REMAINDER_SDS / len(self.probes))
        return Samples(value, features, FEW_ROUNDINGS * np.abs(value))

    def _between_rungs(self, points: OnCurve, samples: Samples, errors: NewErrors) -> Floats:
        rungs = list(_rungs(errors.scales))
        limits = np.zeros((2, len(points.inputs)))
        count = len(points.inputs)
        if (len(rungs) > 1 and count < FEWEST_ON_LADDER) or len(rungs) > max(count / ROWS_PER_GRID, USUAL_RUNGS):
            return limits + np.nan
        for scales, rows, weights in rungs:
            some = Samples(*(known[..., rows] for known in samples))
            limits[:, rows] += weights * self._grid(points.curve, errors, scales).limits(points.inputs[rows], some)
        return limits

    def _grid(self, curve: FittedCurve, errors: NewErrors | None, scales: Floats) -> AdaptiveGrid:
        key = curve, b"" if errors is None else errors.distribution, scales.tobytes()
        grid = self._kept.get(key) or AdaptiveGrid(_Probable(self, curve, errors, scales), curve.ends)
        if len(self._kept) < MOST_KEPT:
            self._kept[key] = grid
        return grid


class _Probable(CurveBand):
    """The probable limits along a curve; with `errors`, of readings that all have the same scales."""

    chords_hold = False

    def __init__(self, grids: ProbableGrids, curve: FittedCurve, errors: NewErrors | None, scales: Floats) -> None:
        self.tolerance = grids.tolerance
        self.grids = grids
        self.curve = curve
        self.errors = None if errors is None else errors.alike(scales, 1)

    def at_nodes(self, inputs: Floats) -> tuple[Bools, Floats, Samples]:
        return self.curve.at_nodes(inputs, self._limits, self._samples)

    def _limits(self, quantities: Quantities) -> Limits:
        if self.errors is None:
            return self.grids.exact(quantities, None)
        count = len(quantities.at(self.curve.params))
        return self.grids.exact(quantities, self.errors.alike(self.errors.scales[0], count))

    def _samples(self, quantities: Quantities, inputs: Floats) -> Samples:
        return self.grids.samples(quantities, self.curve.params)


def _rungs(scales: Floats) -> Iterator[tuple[Floats, Ints | slice, Floats]]:
    """Multilinear interpolation on the ladder: each rung's scales, the rows that use it, and their weights on it.

    A scale that is the same in every row needs no ladder, and nor does a scale of zero.
    """
    varying = np.flatnonzero((scales != scales[0]).any(axis=0))
    if not len(varying):
        yield scales[0], slice(None), np.ones(1)
        return
    sizes = scales[:, varying]
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = np.floor(np.log2(sizes) * RUNGS_PER_DOUBLING)
        below = _rung(steps)
        share = np.nan_to_num((sizes - below) / (_rung(steps + 1) - below)).clip(0, 1)
    for rows in _groups(steps):
        for corner in product((0, 1), repeat=len(varying)):
            weights = np.where(corner, share[rows], 1 - share[rows]).prod(axis=1)
            if weights.any():
                rung = scales[0].copy()
                rung[varying] = _rung(steps[rows[0]] + corner)
                yield rung, rows, weights


def _rung(steps: Floats) -> Floats:
    return np.exp2(steps / RUNGS_PER_DOUBLING)


def _groups(keys: Floats) -> list[Ints]:
    """The positions of equal rows, for each distinct row."""
    order = np.lexsort(keys.T.astype(np.float32))
    ordered = keys[order]
    return np.split(order, 1 + np.flatnonzero((ordered[1:] != ordered[:-1]).any(axis=1)))
