"""From a formula and a table to X and y."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning, FormulaicError

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.regression.grammar import Grammar
from tightfit.tables.times import is_time, origin_notes, origins_of, seconds_since

_FUNCTIONS = {name: getattr(np, name) for name in ("sqrt", "sin", "cos", "tan", "tanh", "abs", "pi")}


@contextmanager
def _evaluating(grammar: Grammar) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="error", category=DataMismatchWarning):
            yield
    except (FormulaicError, DataMismatchWarning, ValueError, TypeError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"The formula {grammar.text!r} cannot be evaluated: {error}") from None


def _numbers(matrix: Any, index: pd.Index) -> Floats:
    values = np.ascontiguousarray(matrix, float)
    if not np.isfinite(values).all():
        column = int((~np.isfinite(values)).any(axis=0).argmax())
        rows = phrase(index, np.flatnonzero(~np.isfinite(values[:, column])))
        raise InputError(f"{matrix.model_spec.column_names[column]} is not a finite number in {rows}.")
    return values


def _short(name: str) -> str:
    """t^2 for formulaic's poly(t, 8, raw=True)[1]."""

    def power(match: re.Match[str]) -> str:
        base = match[1] if re.fullmatch(r"[\w.]+|`[^`]*`|\w+\([^()]*\)", match[1]) else f"({match[1]})"
        return base.strip("`") + (f"^{int(match[2]) + 1}" if int(match[2]) else "")

    return re.sub(r"poly\(([^:]+?), (?:degree=)?\d+, raw=True\)\[(\d+)\]", power, name)


@dataclass(frozen=True)
class Design:
    """A formula that has met its data.

    Attributes:
        grammar: the formula.
        response: the name of its left side.
        names: one for each column of X.
        origins: for each column of times, the time that counts as 0 seconds.
    """

    grammar: Grammar
    response: str
    names: tuple[str, ...]
    origins: dict[str, Any]
    _left: Any
    _right: Any

    @classmethod
    def of(cls, grammar: Grammar, frame: pd.DataFrame, *, strict: bool = True) -> tuple[Self, Floats, Floats]:
        """The design, X and y. Unless it is `strict`, those may hold NaN and infinities."""
        origins = origins_of(frame, [name for name in grammar.inputs if name not in grammar.groups])
        for name in grammar.inputs:
            grouping = (name not in origins and frame[name].dtype.kind not in "iuf") or name in grammar.groups
            if grouping and frame[name].nunique() > checks.MAX_PARAMETERS:
                raise InputError(f"{name!r} names {frame[name].nunique():,} groups, past the limit of parameters.")
        with _evaluating(grammar):
            data, options = _in_seconds(frame, origins, grammar.groups), {"na_action": "ignore", "output": "numpy"}
            y, X = (
                side.get_model_matrix(data, context=_FUNCTIONS, **options) for side in (grammar.left, grammar.right)
            )
        if y.shape[1] != 1:
            raise InputError(f"The left side of {grammar.text!r} must give one number for each row.")
        full = tuple(X.model_spec.column_names)
        names = tuple(map(_short, full))
        names = names if len(set(names)) == len(names) else full
        found = cls(grammar, y.model_spec.column_names[0], names, origins, y.model_spec, X.model_spec)
        X, y = (_numbers(side, frame.index) if strict else np.asarray(side, float) for side in (X, y))
        if grammar.calls_out and len(frame) > 1 and np.isfinite(X).all() and np.isfinite(y).all():
            half = slice(len(frame) // 2, len(frame) // 2 + min(len(frame) // 2, 50))
            again = np.c_[found.rows(frame.iloc[half]), found.readings(frame.iloc[half])]
            if not np.allclose(again, np.c_[X[half], y[half]], 1e-9, 1e-12 * np.abs(again).max(axis=0)):
                raise InputError(
                    f"In {grammar.text!r} a row's terms depend on the other rows, so predictions would be wrong. "
                    "Use center(x) or scale(x), or make that a column of the data."
                )
        return found, X, y[:, 0]

    @property
    def learns(self) -> bool:
        """Whether some term, such as center(x), was shaped by the data."""
        return any(state for side in (self._left, self._right) for state in side.transform_state.values())

    @property
    def stateless(self) -> bool:
        """Whether any other rows would have given the same design."""
        return not self.learns and all(kind.value == "numerical" for kind, _ in self._right.encoder_state.values())

    def rows(self, frame: pd.DataFrame) -> Floats:
        """The rows of X for a frame."""
        return self._evaluated(self._right, frame)

    def finite(self, frame: pd.DataFrame) -> Bools:
        """The rows of a frame at which every term is a finite number."""
        with _evaluating(self.grammar):
            matrix = self._right.get_model_matrix(
                _in_seconds(frame, self.origins, self.grammar.groups), context=_FUNCTIONS
            )
        return (np.abs(np.asarray(matrix, float)) <= checks.MAX_MAGNITUDE).all(axis=1)

    def readings(self, frame: pd.DataFrame) -> Floats:
        """y for a frame."""
        return self._evaluated(self._left, frame)[:, 0]

    def _evaluated(self, side: Any, frame: pd.DataFrame) -> Floats:
        with _evaluating(self.grammar):
            matrix = side.get_model_matrix(_in_seconds(frame, self.origins, self.grammar.groups), context=_FUNCTIONS)
        return _numbers(matrix, frame.index)

    def notes(self) -> list[str]:
        """How times became numbers."""
        return origin_notes(self.origins)


def _in_seconds(frame: pd.DataFrame, origins: dict[str, Any], groups: Any) -> pd.DataFrame:
    times = {name: seconds_since(frame[name], at) for name, at in origins.items() if is_time(frame[name])}
    numbers = {
        name: frame[name].astype(float) for name in frame if frame[name].dtype.kind in "iuf" and name not in groups
    }
    return frame.assign(**times, **numbers).reset_index(drop=True)
