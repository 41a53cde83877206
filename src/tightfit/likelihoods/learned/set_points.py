"""Finding the set-points of a record: the groups of rows at which the inputs are the same, or nearly so."""

import numpy as np

from tightfit._utils.arrays import Floats, Ints

#: Set-points lie at least this many times farther apart than the rows within one. Measured inputs scatter a little.
SEPARATION = 10

#: With more groups than this share of the rows, there are too few repeats for a set-point's error to add up.
MOST_GROUPS = 0.75

#: Inputs whose scatter within the set-points has under this share of their variance may be scattered by their errors.
SLIGHT_SCATTER = 0.01

#: Ratios of successive gaps that are within this factor of each other are alike.
_ALIKE = 2

#: Gaps under this share of the inputs' range are the computer's rounding.
_ROUNDING = 1e-9


def set_points(basis: Floats) -> Ints | None:
    """The number of each row's set-point, or None if the inputs do not repeat."""
    # Rows that differ are almost sure to differ along one generic direction.
    positions = basis @ np.sqrt(np.arange(2, 2 + basis.shape[1]) * np.pi)
    order = np.argsort(positions, kind="stable")
    gaps = np.diff(positions[order])
    rounding = _ROUNDING * np.abs(positions).max()
    if gaps.max() <= rounding:
        return np.zeros(len(basis), int)

    falling = np.maximum(np.sort(gaps)[::-1], rounding)[: int(MOST_GROUPS * len(basis))]
    drops = falling[:-1] / falling[1:]
    # Standards that are a decade apart have gaps that all fall alike. The lowest ones are no repeats of each other.
    if len(drops) > 1 and drops.max() < _ALIKE * drops.min():
        return None
    # A model needs as many set-points as it has parameters. Any coarser clustering is not one of repeats.
    drops[: max(basis.shape[1] - 2, 0)] = 0
    if not len(drops) or drops.max() < SEPARATION:
        return None
    groups = np.empty(len(basis), int)
    groups[order] = np.r_[0, np.cumsum(gaps >= falling[drops.argmax()])]
    return groups


def at_set_points(basis: Floats) -> Floats:
    """An orthonormal basis with each row moved to its set-point, if its scatter about those is slight.

    Where groups of rows have errors of their own, a generalised fit leans on what varies within the groups. If that is
    only the error of measuring an input, the fit finds a slope of 0.
    """
    groups = set_points(basis)
    if groups is None:
        return basis
    moved = group_means(basis, groups)[groups]
    return moved if np.linalg.norm(basis - moved, 2) ** 2 < SLIGHT_SCATTER else basis


def group_sums(rows: Floats, groups: Ints) -> Floats:
    """The sum of each group's rows."""
    counts = np.bincount(groups)
    return np.add.reduceat(rows[np.argsort(groups, kind="stable")], np.cumsum(counts) - counts)


def group_means(rows: Floats, groups: Ints) -> Floats:
    """The mean of each group's rows."""
    return group_sums(rows, groups) / np.bincount(groups)[:, None]
