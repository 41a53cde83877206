"""Checking the names of the parameters and the prior limits on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.solvers.strips import Strips


def checked_names(names: Any, count: int) -> tuple[str, ...]:
    """A different name for each parameter."""
    if names is None:
        return tuple(f"x{j}" for j in range(count))
    if isinstance(names, str) or not hasattr(names, "__len__") or len(names) != count:
        raise InputError(f"names must be a list of {checks.counted(count, 'name')}, one for each parameter.")
    names = tuple(map(str, names))
    if len(set(names)) < count:
        raise InputError(f"Two parameters are named {max(names, key=names.count)!r}.")
    return names


def checked_bounds(bounds: Any, names: Sequence[str], argument: str = "bounds") -> tuple[Floats, Floats]:
    """Limits from `(lower, upper)`, or from a mapping of names to such pairs. A refusal names the `argument`."""
    if bounds is None:
        bounds = (None, None)
    elif hasattr(bounds, "items"):
        bounds = _sides_by_name(bounds, names, argument)
    given_lower, given_upper = checks.pair(bounds, argument, "(lower, upper)")
    lower = _checked_side(given_lower, "The lower bound", -np.inf, len(names))
    upper = _checked_side(given_upper, "The upper bound", np.inf, len(names))
    wrong = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
    if wrong.any():
        j = wrong.argmax()
        raise InputError(f"The bounds of {names[j]} are from {lower[j]:g} to {upper[j]:g}: nothing lies between.")
    return lower, upper


def _sides_by_name(bounds: Any, names: Sequence[str], argument: str) -> tuple[list[Any], list[Any]]:
    unknown = [name for name in bounds if name not in names]
    if unknown:
        raise InputError(f"{argument} names {checks.listed(unknown)}; the parameters are {checks.listed(names)}.")
    pairs = [checks.pair(bounds.get(name, (None, None)), f"{argument}[{name!r}]", "(lower, upper)") for name in names]
    lower = [-np.inf if low is None else low for low, _ in pairs]
    upper = [np.inf if high is None else high for _, high in pairs]
    return lower, upper


def _checked_side(side: Any, name: str, missing: float, count: int) -> Floats:
    values = checks.vector(
        missing if side is None else side, name, count, "parameter", allow_infinite=True, allow_one=True
    )
    return np.where(np.abs(values) > checks.MAX_MAGNITUDE, np.copysign(np.inf, values), values)


def checked_constraints(constraints: Any, size: int) -> Strips:
    """G @ x <= h, from `(G, h)`."""
    if constraints is None:
        return Strips.none(size)
    G, h = checks.pair(constraints, "constraints", "(G, h), for G @ x <= h")
    G = checks.matrix(G, "G", size)
    h = checks.vector(h, "h", len(G), "row of G", allow_infinite=True)
    if (h < -checks.MAX_MAGNITUDE).any():
        raise InputError("h holds minus infinity, which no parameters can meet.")
    limited = h <= checks.MAX_MAGNITUDE
    return Strips.between(G[limited], np.full(limited.sum(), -np.inf), h[limited])
