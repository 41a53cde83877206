"""What is known of the parameters before the readings: their names, prior limits, and where a search starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats, Ints
from tightfit.errors import InputError
from tightfit.sets.polytope import Polytope
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.strips import Strips

#: A parameter with finite bounds and no start is taken to be of this share of their width, or of its own size.
TYPICAL_SHARE = 0.01


@dataclass(frozen=True)
class Parameters:
    """Searches and samplers work on *points*, which have only the parameters that the bounds do not fix.

    Attributes:
        bounds: the lower ones, and under them the upper. They may be infinite.
        constraints: further prior limits.
        start: NaN where the user gave none.
        flat_share: the share of a curve's posterior that comes from a flat prior. The rest is the invariant prior's.
        guesses: further parameters that are worth trying, one a row, if an earlier search has found some.
        fit: parameters that fit well, if the model has its own way to find them. No search is made then.
        nuisance: how many of them, at the end, are of no interest in themselves, as initial values are.
        is_void: tells at which parameters, one a row, the model says nothing although it has values.
    """

    names: tuple[str, ...]
    bounds: Floats
    constraints: Strips
    start: Floats
    flat_share: float = 0.0
    guesses: Floats | None = None
    fit: Floats | None = None
    nuisance: int = 0
    is_void: Callable[[Floats], Bools] | None = None

    @classmethod
    def within(cls, names: tuple[str, ...], bounds: Any, constraints: Strips | None = None) -> Self:
        """From limits that are checked already, with no start."""
        constraints = Strips.none(len(names)) if constraints is None else constraints
        return cls(names, np.asarray(bounds), constraints, np.full(len(names), np.nan))

    @classmethod
    def checked(cls, names: tuple[str, ...], bounds: Any, constraints: Any) -> Self:
        """From the limits as the user gave them."""
        return cls.within(names, checked_bounds(bounds, names), checked_constraints(constraints, len(names)))

    @cached_property
    def prior(self) -> Strips:
        """The bounds and the constraints together."""
        limited = np.isfinite(self.bounds).any(axis=0)
        return Strips.between(np.eye(len(self.names))[limited], *self.bounds[:, limited]) + self.constraints

    def require_possible(self) -> None:
        """Raise InputError if the bounds and constraints conflict by themselves."""
        if len(self.constraints):
            try:
                Polytope(self.prior)
            except EmptySet:
                raise impossible_prior() from None

    def extended(self, names: Sequence[str], bounds: Floats) -> Self:
        """With further parameters, which have these bounds and start from 0."""
        return replace(
            self,
            names=(*self.names, *names),
            bounds=np.hstack([self.bounds, bounds]),
            constraints=self.constraints.with_rows(np.pad(self.constraints.rows, ((0, 0), (0, len(names))))),
            start=np.r_[self.start, np.zeros(len(names)).clip(*bounds)],
        )

    def loosened(self, moves: Floats) -> Self:
        """With limits that hold all that these do, plus any sum of the columns of `moves` times factors within ±1."""
        constraints = self.constraints
        reach = np.abs(constraints.rows @ moves).sum(axis=1)
        return replace(
            self,
            bounds=self.bounds + np.outer([-1, 1], np.abs(moves).sum(axis=1)),
            constraints=replace(constraints, low=constraints.low - reach, high=constraints.high + reach),
        )

    @cached_property
    def free(self) -> Ints:
        """The positions of the parameters that points have."""
        return np.flatnonzero(self.bounds[0] < self.bounds[1])

    @cached_property
    def limits(self) -> Floats:
        """The bounds of points."""
        return self.bounds[:, self.free]

    @cached_property
    def constraints_on_points(self) -> Strips:
        """The constraints, with the fixed parameters taken as given."""
        rows = self.constraints.rows
        fixed = rows @ self.filled(np.zeros(len(self.free)))
        return replace(self.constraints, rows=rows[:, self.free], y=self.constraints.y - fixed)

    @property
    def is_uniform(self) -> bool:
        """Whether the prior is flat within the prior limits."""
        return self.flat_share == 1

    @cached_property
    def widths(self) -> Floats:
        """Of those limits."""
        return self.limits[1] - self.limits[0]

    @property
    def is_boxed(self) -> bool:
        """Whether every bound is finite, as a guarantee needs."""
        return bool(np.isfinite(self.bounds).all())

    @cached_property
    def first_guess(self) -> Floats:
        """The start. Without one it is the middle of the bounds, or else 1, or a point near the only bound."""
        lower, upper = self.bounds
        with np.errstate(invalid="ignore"):
            above = np.where(lower < 1, 1.0, 2 * lower)
            below = np.where(upper > 1, 1.0, upper - np.maximum(np.abs(upper), 1))
            guess = np.where(np.isfinite(upper), below, above)
            guess = np.where(np.isfinite(upper - lower), lower / 2 + upper / 2, guess)
        return np.where(np.isnan(self.start), guess, self.start)

    @cached_property
    def typical(self) -> Floats:
        """A size for each parameter, by which it may move even when it is near 0."""
        width = self.bounds[1] - self.bounds[0]
        otherwise = np.where(np.isfinite(width), TYPICAL_SHARE * width, 1.0)
        return np.where(np.abs(self.start) > 0, np.abs(self.start), otherwise)

    def filled(self, points: Floats) -> Floats:
        """All the parameters, for a point or for each row of them."""
        if len(self.free) == len(self.names):
            return points
        params = np.broadcast_to(self.bounds[0], (*points.shape[:-1], len(self.names))).copy()
        params[..., self.free] = points
        return params

    def within_bounds(self, points: Floats) -> Bools:
        """Which points, in rows, are within the bounds."""
        return np.asarray(((self.limits[0] <= points) & (points <= self.limits[1])).all(axis=-1))

    def allows(self, points: Floats) -> Bools:
        """Which of them keep the constraints too, and are not void."""
        allowed = self.within_bounds(points)
        if len(self.constraints) and allowed.any():
            with np.errstate(all="ignore"):
                allowed[allowed] = self.constraints.hold(self.filled(points[allowed]))
        if self.is_void is not None and allowed.any():
            allowed[allowed] = ~self.is_void(self.filled(points[allowed]))
        return allowed

    def named(self, chosen: Bools) -> list[str]:
        """The names of some of a point's coordinates."""
        return [self.names[j] for j in self.free[chosen]]

    def described(self, point: Floats, digits: int = 6) -> str:
        """A point as a message gives it."""
        return ", ".join(
            f"{name} = {value:.{digits}g}" for name, value in zip(self.names, self.filled(point), strict=True)
        )


def impossible_prior() -> InputError:
    """The error for prior limits that conflict by themselves."""
    return InputError("No parameters meet all the bounds and constraints. Loosen or drop some.")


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
        return np.full(len(names), -np.inf), np.full(len(names), np.inf)
    if hasattr(bounds, "items"):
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
