"""Finding the separate pieces of a cloud of draws."""

import numpy as np

from tightfit._utils.arrays import TINY, Bools, Floats, Ints
from tightfit.sampling.whitening import WhiteningMap, kurtosis_axes

_NEIGHBOURS = 10  # the points on each side of a gap that it is compared with, and so the smallest piece
_GAP_RATIO = 5.0  # in a smooth cloud, a gap of five times the span of ten neighbours has a chance under 6⁻¹⁰


def pieces(points: Floats) -> list[Ints]:
    """The members of each piece, largest first. A cloud is cut where some view of it shows a gap beyond chance.

    >>> import numpy as np
    >>> from tightfit.sampling.pieces import pieces
    >>> points = np.r_[np.linspace(0, 1, 60), np.linspace(9, 10, 40)][:, None]
    >>> [len(members) for members in pieces(points)]
    [60, 40]
    """
    done = []
    pending = [np.arange(len(points))]
    while pending:
        members = pending.pop()
        above = _above_widest_gap(points[members])
        if above is None:
            done.append(members)
        else:
            pending += [members[above], members[~above]]
    return sorted(done, key=len, reverse=True)


def _above_widest_gap(points: Floats) -> Bools | None:
    """Which points lie on one side of the clearest gap, along a coordinate or an axis of kurtosis. None if none is."""
    size = points.shape[1]
    distinct = np.unique(points, axis=0)
    if len(distinct) <= 2 * _NEIGHBOURS + size:
        return None
    whitening = WhiteningMap.of(distinct)
    axes = kurtosis_axes(whitening.standard(distinct)).T @ whitening.inverse

    widest = _GAP_RATIO
    above = None
    for view in (*np.eye(size), *axes):
        ratio, position = _widest_gap(np.sort(distinct @ view))
        if ratio > widest:
            widest = ratio
            above = points @ view > position
    return above


def _widest_gap(line: Floats) -> tuple[float, float]:
    """Of sorted values: the largest ratio of a gap to the span of its neighbours, and the middle of that gap."""
    gaps = np.diff(line)[_NEIGHBOURS:-_NEIGHBOURS]
    spans = line[_NEIGHBOURS:] - line[:-_NEIGHBOURS]
    wider_side = np.maximum(spans[: -_NEIGHBOURS - 1], spans[_NEIGHBOURS + 1 :])
    ratios = gaps / (wider_side + TINY)
    best = ratios.argmax()
    return ratios[best], line[_NEIGHBOURS + best] + gaps[best] / 2
