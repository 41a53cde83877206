"""What is asked: which quantities, in which norm and units, with the centre confined where."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.sets.polytope import coordinates

#: The search for a centre keeps matrices with a row and a column for each quantity: 32 MB each at this size.
MAX_QUANTITIES = 2000
#: Any value that is accepted can be divided by this without overflow.
SMALLEST_SCALE = 1 / checks.MAX_MAGNITUDE


@dataclass(frozen=True)
class Question:
    """A ball around some linear functions of the parameters.

    Attributes:
        target: a matrix with one quantity a row.
        names: one for each quantity.
        norm: 1, 2 or inf. For a single quantity they are all the same, and it is inf.
        scale: what each quantity is divided by; None for its own spread.
        subspace: `(origin, M)`, if the centre must be origin + M @ t.
    """

    target: Floats
    names: tuple[str, ...]
    norm: float
    scale: Floats | None
    subspace: tuple[Floats, Floats] | None = None

    @classmethod
    def checked(cls, parameters: Sequence[str], target: Any, norm: Any, scale: Any, subspace: Any = None) -> Self:
        """The question that a user's options stand for, about parameters of these names. Raises InputError."""
        if target is None:
            target = np.eye(len(parameters))
            names = tuple(parameters)
        else:
            target = _checked_target(target, len(parameters))
            names = _names_of(target, parameters)
        size = len(target)
        norm = _checked_norm(norm, size)
        return cls(target, names, norm, _checked_scale(scale, size), _checked_subspace(subspace, size))

    def scaled(self, scale: Floats) -> Self:
        """The same question with its scale settled."""
        return replace(self, scale=scale)


def checked_radius(radius: Any) -> float:
    """A number from 0 to infinity."""
    value = float(checks.vector(radius, "radius", 1, "ball", allow_infinite=True)[0])
    if value < 0:
        raise InputError(f"radius must be at least 0, not {value:g}.")
    return value


def _checked_target(target: Any, columns: int) -> Floats:
    matrix = checks.matrix(target, "target", columns)
    if not len(matrix):
        raise InputError("target has no rows. Give one row for each quantity that you want.")
    if len(matrix) > MAX_QUANTITIES:
        raise InputError(
            f"target has {len(matrix):,} rows, past the limit of {MAX_QUANTITIES:,}. "
            "For the values along a curve, use a fit's predict or band."
        )
    return matrix


def _names_of(target: Floats, parameters: Sequence[str]) -> tuple[str, ...]:
    """A row that picks out one parameter takes its name."""
    axes, is_parameter = coordinates(target)
    return tuple(parameters[axis] if is_parameter[row] else f"z{row}" for row, axis in enumerate(axes))


def _checked_norm(norm: Any, size: int) -> float:
    if not np.isscalar(norm) or norm not in (1, 2, np.inf, "inf"):
        raise InputError(f"norm must be 1, 2 or inf, not {norm!r}.")
    return float(norm) if size > 1 else np.inf  # type: ignore[arg-type]


def _checked_scale(scale: Any, size: int) -> Floats | None:
    if scale is None:
        return np.ones(size)
    if isinstance(scale, str):
        if scale != "auto":
            raise InputError(f'scale must be None, "auto" or one number for each coordinate, not {scale!r}.')
        return None
    scale = checks.vector(scale, "scale", size, "coordinate", allow_one=True)
    if scale.min() < SMALLEST_SCALE:
        raise InputError(f"scale must be positive, and at least {SMALLEST_SCALE:g}, not {scale.min():g}.")
    return scale


def _checked_subspace(subspace: Any, size: int) -> tuple[Floats, Floats] | None:
    if subspace is None:
        return None
    origin, M = checks.pair(subspace, "subspace", "(origin, M), for a centre at origin + M @ t")
    origin = checks.vector(origin, "The origin of subspace", size, "coordinate", allow_one=True)
    M = checks.finite(checks.numeric(M, "M"), "M")
    if M.ndim == 1:
        M = M[:, None]
    if M.ndim != 2 or len(M) != size:
        raise InputError(f"M of subspace has shape {M.shape}, but needs a row for each coordinate: {size}.")
    return origin, M
