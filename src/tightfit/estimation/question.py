"""What is asked: which quantities, in which norm and units, with the centre confined where."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.sets.polytope import coordinates


@dataclass(frozen=True)
class Question:
    """`scale` is None where each coordinate's own spread is wanted."""

    target: Floats
    names: tuple[str, ...]
    norm: float
    scale: Floats | None
    subspace: tuple[Floats, Floats] | None = None

    @classmethod
    def checked(cls, parameters: Sequence[str], target: Any, norm: Any, scale: Any, subspace: Any = None) -> Self:
        """Check what the user gave."""
        target = np.eye(len(parameters)) if target is None else checks.matrix(target, "target", len(parameters))
        if not len(target):
            raise InputError("target has no rows. Give one row for each quantity that you want.")
        axis, plain = coordinates(target)
        names = tuple(parameters[j] if plain[k] else f"z{k}" for k, j in enumerate(axis))
        if not np.isscalar(norm) or norm not in (1, 2, np.inf, "inf"):
            raise InputError(f"norm must be 1, 2 or inf, not {norm!r}.")
        norm = float(norm) if len(target) > 1 else np.inf  # type: ignore[arg-type]
        return cls(target, names, norm, _checked_scale(scale, len(target)), _checked_subspace(subspace, len(target)))

    def scaled(self, scale: Floats) -> Self:
        """The same question with its scale settled."""
        return replace(self, scale=scale)


def _checked_subspace(subspace: Any, size: int) -> tuple[Floats, Floats] | None:
    if subspace is None:
        return None
    origin, M = checks.pair(subspace, "subspace", "(origin, M), for a centre at origin + M @ t")
    origin = checks.vector(origin, "The origin of subspace", size, "coordinate", allow_one=True)
    M = checks.finite(checks.numeric(M, "M"), "M")
    M = M[:, None] if M.ndim == 1 else M
    if M.ndim != 2 or len(M) != size:
        raise InputError(f"M of subspace has shape {M.shape}, but needs a row for each coordinate: {size}.")
    return origin, M


def _checked_scale(scale: Any, size: int) -> Floats | None:
    if isinstance(scale, str):
        if scale != "auto":
            raise InputError(f'scale must be None, "auto" or one number for each coordinate, not {scale!r}.')
        return None
    scale = checks.vector(1.0 if scale is None else scale, "scale", size, "coordinate", allow_one=True)
    if scale.min() <= 0:
        raise InputError(f"scale must be positive, not {scale.min():g}.")
    return scale
