"""Matrices of polynomials in the delay z⁻¹, by lag, row and column, after any leading axes.

An angle is a frequency in radians a step, from 0 to π.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tightfit._utils.arrays import Bools, Floats

Complexes = NDArray[np.complexfloating]

#: A grid has this many angles, and two more for each lag, before it is refined.
FEWEST_ANGLES = 24
#: A grid is refined no further than this. A root that it then cannot resolve counts as one on the unit circle.
NARROWEST_CELL = 1e-8
MOST_ANGLES = 10_000


def product(left: Floats, right: Floats) -> Floats:
    """The matrix product, where `right` has no leading axes."""
    *leading, lags, rows, _ = left.shape
    total = np.zeros((*leading, lags + len(right) - 1, rows, right.shape[-1]))
    for lag, coefficient in enumerate(right):
        total[..., lag : lag + lags, :, :] += np.tensordot(left, coefficient, 1)
    return total


def scaled(polynomials: Floats, factor: Floats) -> Floats:
    """Each entry times the one polynomial whose coefficients are `factor`."""
    return product(polynomials, factor[:, None, None] * np.eye(polynomials.shape[-1]))


def padded(polynomials: Floats, lags: int) -> Floats:
    """With zeros for the further lags, up to so many."""
    widths = [(0, 0)] * polynomials.ndim
    widths[-3] = (0, max(lags - polynomials.shape[-3], 0))
    return np.pad(polynomials, widths)


def values(polynomials: Floats, angles: Floats) -> Complexes:
    """On the unit circle, with the angles in place of the lags."""
    delays = np.exp(-1j * np.outer(np.arange(polynomials.shape[-3]), angles))
    parts = np.tensordot(polynomials, delays.view(float), (-3, 0))  # a real product is half the work
    return np.moveaxis(parts.view(complex), -1, -3)


def values_in_turn(polynomials: Floats, angles: Floats) -> Complexes:
    """The first of them at the first angle, the second at the second, and so on."""
    delays = np.exp(-1j * angles)[:, None, None]
    total = np.zeros((len(angles), *polynomials.shape[-2:]), complex)
    for coefficient in np.moveaxis(polynomials, -3, 0)[::-1]:
        total = total * delays + coefficient
    return total


def solved(left: Complexes, right: Complexes) -> Complexes:
    """left⁻¹ right, for stacks of matrices."""
    return right / left if left.shape[-1] == 1 else np.linalg.solve(left, right)


def norms(matrices: Floats | Complexes) -> Floats:
    """The largest singular value of each."""
    if matrices.shape[-2:] == (1, 1):
        return np.abs(matrices[..., 0, 0])
    return np.sqrt(np.linalg.eigvalsh(matrices @ matrices.conj().swapaxes(-1, -2))[..., -1])


def times(left: Complexes, right: Complexes) -> Complexes:
    """left @ right, which is slow for stacks of tiny matrices."""
    total = left[..., :1] * right[..., :1, :]
    for j in range(1, left.shape[-1]):
        total += left[..., j, None] * right[..., None, j, :]
    return total


def determinants(matrices: Complexes) -> Complexes:
    """That of each."""
    return matrices[..., 0, 0] if matrices.shape[-1] == 1 else np.linalg.det(matrices)


def even_angles(polynomials: Floats) -> Floats:
    """A grid on which the longest delay turns by less than a right angle from each point to the next."""
    return np.linspace(0, np.pi, FEWEST_ANGLES + 2 * polynomials.shape[-3] * polynomials.shape[-1])


def subdivided(angles: Floats, parts: int) -> Floats:
    """With each cell cut into so many."""
    return np.r_[np.linspace(angles[:-1], angles[1:], parts, endpoint=False, axis=1).ravel(), angles[-1]]


def resolving(polynomials: Floats, angles: Floats, change: float) -> Floats:
    """The grid that `refined` gives for these polynomials."""
    return refined(lambda angles: values(polynomials, angles), angles, change)[0]


def refined(matrices_at: Callable[[Floats], Complexes], angles: Floats, change: float) -> tuple[Floats, Complexes]:
    """The grid, halved until no determinant changes by more than this share within a cell; and the determinants."""
    found = determinants(matrices_at(angles))
    while len(angles) < MOST_ANGLES:
        is_coarse = _changes_by(found, change).reshape(-1, len(angles) - 1).any(axis=0)
        cells = np.flatnonzero(is_coarse & (np.diff(angles) > NARROWEST_CELL))
        if not len(cells):
            break
        middles = (angles[cells] + angles[cells + 1]) / 2
        angles = np.insert(angles, cells + 1, middles)
        found = np.insert(found, cells + 1, determinants(matrices_at(middles)), axis=-1)
    return angles, found


def _changes_by(curves: Complexes, share: float) -> Bools:
    sizes = np.abs(curves)
    return np.abs(np.diff(curves)) >= share * np.minimum(sizes[..., 1:], sizes[..., :-1])


def half_turns(curves: Complexes) -> Floats:
    """How often each curve goes half way round zero, clockwise.

    For a polynomial from 0 to π, that is the number of its roots z outside the unit circle (the argument principle).
    """
    return -np.round(np.angle(curves[..., 1:] * curves[..., :-1].conj()).sum(axis=-1) / np.pi)


def are_stable(curves: Complexes) -> Bools:
    """Whether all the roots are inside the unit circle, from the determinants that `refined` gives."""
    return (half_turns(curves) == 0) & ~_changes_by(curves, 1.0).any(axis=-1)
