"""The checked model of a filter: x⁺ = A x + B u + G w, y = C x + v."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, TINY, Floats
from tightfit.errors import InputError
from tightfit.noise import Bounded, Noise, Rounded, Uniform, checked_noise
from tightfit.noise.sizes import is_deferred
from tightfit.observations.priors import checked_bounds, checked_constraints, checked_names

MOST_STATES = 30


@dataclass(frozen=True)
class Move:
    """x⁺ = A x + b + G w with |w| <= 1. `size` bounds the terms that made b and G w."""

    A: Floats
    G: Floats
    b: Floats
    size: Floats


def _matrix(value: Any, name: str, rows: int | None, columns: int | None) -> Floats:
    """One matrix, or one for each step. A plain vector is a row if the rows are free, and otherwise a column."""
    array = checks.finite(checks.numeric(value, name), name)
    if array.ndim < 2:
        array = array.reshape((1, -1) if rows is None else (-1, 1))
    wanted = (rows or array.shape[-2], array.shape[-1] if columns is None else columns)
    if array.ndim > 3 or array.shape[-2:] != wanted or not array.size:
        raise InputError(
            f"{name} has shape {array.shape}, but must be {wanted[0]} × {wanted[1]}, or that for each step."
        )
    return array


def _limits(noise: Noise, name: str, count: int) -> tuple[Floats, Floats]:
    if not isinstance(checked_noise(noise, name), Bounded | Uniform | Rounded):
        raise InputError(f"{name} must be Uniform, Rounded or Bounded, not {noise}.")
    try:
        if noise.needs_digits or any(map(is_deferred, vars(noise).values())):
            raise InputError("give numbers, and no column, datasheet or printed digits.")
        return noise.limits(count)
    except InputError as error:
        raise InputError(f"{name} needs one size, or one for each of its {count} components: {error}") from None


class Model:
    """The matrices, which may have a first axis of steps, and all the limits."""

    def __init__(
        self,
        matrices: dict[str, Any],
        noises: tuple[Noise, Noise],
        initial: Any,
        bounds: Any,
        constraints: Any,
        names: Any,
    ) -> None:
        n = np.atleast_2d(checks.numeric(matrices["A"], "A")).shape[-1]
        if n > MOST_STATES:
            raise InputError(f"A filter takes up to {MOST_STATES} states, outputs and disturbances.")
        given = matrices | {"G": np.eye(n) if matrices["G"] is None else matrices["G"]}
        shapes = {"A": (n, n), "B": (n, None), "C": (None, n), "G": (n, None)}
        self.matrices: dict[str, Floats] = {"B": np.zeros((n, 0))}
        self.matrices |= {k: _matrix(v, k, *shapes[k]) for k, v in given.items() if v is not None or k in "AC"}
        self.inputs, self.outputs, self.disturbances = (
            self.matrices[k].shape[a] for k, a in zip("BCG", (-1, -2, -1), strict=True)
        )
        if max(n, self.outputs, self.disturbances) > MOST_STATES:
            raise InputError(f"A filter takes up to {MOST_STATES} states, outputs and disturbances.")
        self.names, self.has_distribution = (
            checked_names(names, n),
            not any(isinstance(noise, Bounded) for noise in noises),
        )
        self.noises = noises
        low, high = _limits(noises[0], "process_noise", self.disturbances)
        self.errors = np.array(_limits(noises[1], "measurement_noise", self.outputs))[::-1]
        lower, upper = checked_bounds(bounds, self.names)
        self.initial = np.array(checked_bounds(initial, self.names))
        if not np.isfinite(self.initial).all() or not np.isfinite([low, high]).all():
            raise InputError("initial and process_noise need finite limits. Wide ones do no harm.")
        if (self.initial[0] > upper).any() or (self.initial[1] < lower).any():
            raise InputError("initial lies outside the bounds on the state.")
        self.middle, self.half = low / 2 + high / 2, high / 2 - low / 2
        limited, further = np.isfinite(lower) | np.isfinite(upper), checked_constraints(constraints, n)
        self.bounds, self.walls = np.array([lower, upper]), np.vstack([np.eye(n)[limited], further.rows])
        self.wall_limits = np.array([np.r_[lower[limited], -further.high], np.r_[upper[limited], -further.low]])

    def matrix(self, name: str, step: int, given: Any = None) -> Floats:
        """The matrix of a step: the one that the call gave, or the model's own."""
        own = self.matrices[name]
        if given is not None:
            rows, columns = own.shape[-2:]
            return _matrix(np.atleast_2d(given) if rows == 1 else given, name, rows, columns).reshape(rows, columns)
        if own.ndim == 3 and step >= len(own):
            raise InputError(f"{name} was given for {len(own)} steps, and this is one more.")
        return own[step] if own.ndim == 3 else own

    def move(self, step: int, u: Floats, A: Any = None, B: Any = None, G: Any = None) -> Move:
        """From this step to the next."""
        A, B, G = self.matrix("A", step, A), self.matrix("B", step, B), self.matrix("G", step, G)
        size = np.abs(B) @ np.abs(u) * (1 + self.inputs / 4) + np.abs(G) @ (np.abs(self.middle) + self.half)
        return Move(A, G * self.half, B @ u + G @ self.middle, size)

    def still(self) -> Move:
        """No move, for a further reading of the same state."""
        n = len(self.names)
        return Move(np.eye(n), np.zeros((n, self.disturbances)), np.zeros(n), np.zeros(n))

    def rows(self, step: int, y: Floats | None, C: Any = None) -> tuple[Floats, Floats]:
        """Rows, and the lower and upper limits on rows @ x, from a reading and from the limits on the state."""
        if y is None:
            C, y = np.zeros((self.outputs, len(self.names))), np.full(self.outputs, np.nan)
        else:
            C = self.matrix("C", step, C)
        limits = y - self.errors + _OUTWARD * (4 * EPS * (np.abs(y) + np.abs(self.errors)) + TINY)
        limits = np.where(np.isnan(y), _OUTWARD * np.inf, limits)
        if not len(self.walls):
            return C, limits
        return np.concatenate([C, self.walls]), np.concatenate([limits, self.wall_limits], axis=1)


_OUTWARD = np.array([[-1.0], [1.0]])
