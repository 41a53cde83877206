"""Factors that name groups. formulaic supplies the contrasts."""

from contextlib import suppress
from fractions import Fraction
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, Floats, Ints
from tightfit.errors import InputError
from tightfit.expressions.approximate import Approximate
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.exact import DOUBLE_LIMIT, Exact
from tightfit.expressions.graph import Node, apply, number
from tightfit.expressions.syntax import shortened
from tightfit.regression.bases import FactorBasis, reporting_options, weighted_sum
from tightfit.regression.factors import Call, Factor

Level: TypeAlias = str | bool | int | float | pd.Timestamp | pd.Timedelta

#: formulaic's contrasts, under the names that it and patsy give them.
_CONTRASTS = {f"contr.{name}": name for name in ("treatment", "SAS", "sum", "helmert", "diff", "poly", "custom")} | {
    name: name.lower() for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")
}


class Groups(FactorBasis):
    """A column for each level, or when reduced, for each contrast between them."""

    spans_intercept = True

    def __init__(self, factor: Factor, levels: list[Level]) -> None:
        super().__init__(factor)
        _require_few(factor, len(levels))
        self.levels = levels
        self._positions = {level: k for k, level in enumerate(levels)}
        if len(self._positions) < len(levels) or not levels:
            raise InputError(f"The levels of {factor.expression} must be one or more different labels.")
        self._codings: dict[bool, tuple[list[str], Floats]] = {}

    @classmethod
    def of(cls, factor: Factor, scope: Scope, *, all_categories: bool) -> Self:
        """With the levels that are stated, or else those of the data in order.

        With `all_categories`, those that a categorical column declares count even if no row has them.
        """
        stated = factor.options.get("levels")
        if stated is not None:
            if not isinstance(stated, list):
                raise InputError(f"The levels in {factor.expression} must be a list.")
            return cls(factor, [_plain(level) for level in stated])
        cells = _cells(factor, scope)
        if all_categories and isinstance(cells.dtype, pd.CategoricalDtype):
            return cls(factor, _plain_levels(cells.dtype.categories))
        distinct = cells.dropna().drop_duplicates()
        _require_few(factor, len(distinct))
        with suppress(TypeError):  # labels of mixed types stay in the order of the data
            distinct = distinct.sort_values()
        return cls(factor, _plain_levels(distinct) or [""])

    def state(self) -> dict[str, Any]:
        return {"levels": list(self.levels)}

    def labels(self, reduced: bool) -> list[str]:
        return self._coding(reduced)[0]

    def columns(self, scope: Scope, reduced: bool) -> Approximate:
        matrix = self._coding(reduced)[1]
        is_whole = bool((matrix == np.rint(matrix)).all())
        # The position of an unknown level is −1, which picks the last row.
        padded = np.vstack([matrix, np.full(matrix.shape[1], np.nan)])
        return Approximate(padded[self.positions(scope)], 0.0 if is_whole else EPS)

    def combination(self, weights: Floats, reduced: bool, fitted: Scope) -> Node:
        if self.factor.column is None:
            levels = [number(Fraction(level)) for level in self.levels]  # type: ignore[arg-type]
            positions = list(range(len(levels)))
        else:
            labels = _cells(self.factor, fitted).drop_duplicates()
            levels = [Node("text", leaf=str(label)) for label in labels]
            positions = [self._position(level) for level in _plain_levels(labels)]
        tests = [apply("equal", self.factor.expression.root, level) for level in levels]
        return weighted_sum(self._coding(reduced)[1][positions] @ weights, tests)

    def positions(self, scope: Scope) -> Ints:
        """The position of each row's level, or −1 if it has none that is known."""
        codes, distinct = pd.factorize(_cells(self.factor, scope))
        return np.array([*map(self._position, _plain_levels(distinct)), -1])[codes]

    def why_undefined(self, scope: Scope) -> str:
        unknown = _cells(self.factor, scope)[self.positions(scope) < 0].dropna()
        if not len(unknown):
            return ""
        known = checks.listed([shortened(str(level)) for level in self.levels])
        return f"{shortened(str(unknown.iloc[0]))} is not one of its groups, which are {known}."

    def _position(self, level: Level) -> int:
        """A file's "2" is also a frame's 2 or 2.0."""
        if level in self._positions:
            return self._positions[level]
        alike = [k for k, known in enumerate(self.levels) if _is_same_number(level, known)]
        return alike[0] if len(alike) == 1 else -1

    def _coding(self, reduced: bool) -> tuple[list[str], Floats]:
        """The columns' names, and their entries for each level."""
        if reduced not in self._codings:
            label = self.factor.label
            if self.factor.options.get("contrasts") is None:
                mark = "T." if reduced else ""
                names = [f"{label}[{mark}{level}]" for level in self.levels[reduced:]]
                self._codings[reduced] = names, np.eye(len(self.levels))[:, int(reduced) :]
            else:
                self._codings[reduced] = self._stated_coding(reduced)
        return self._codings[reduced]

    def _stated_coding(self, reduced: bool) -> tuple[list[str], Floats]:
        if reduced and len(self.levels) == 1:
            return [], np.empty((1, 0))
        with reporting_options(self.factor):
            contrasts = self._contrasts(self.factor.options["contrasts"])
            matrix = contrasts.get_coding_matrix(self.levels, reduced_rank=reduced)
            form = contrasts.get_factor_format(self.levels, reduced_rank=reduced)
            return [form.format(name=self.factor.label, field=name) for name in matrix], matrix.to_numpy(float)

    def _contrasts(self, stated: Any) -> Any:
        from formulaic.transforms import ContrastsRegistry

        if not isinstance(stated, Call):
            return ContrastsRegistry.custom(stated)
        if stated.name not in _CONTRASTS:
            raise InputError(f"{shortened(stated.name)} is not among the contrasts: {checks.listed([*_CONTRASTS])}.")
        kind = _CONTRASTS[stated.name]
        keywords = {"base" if name == "reference" else name: value for name, value in stated.keywords.items()}
        contrasts = getattr(ContrastsRegistry, kind)(*stated.arguments, **keywords)
        if kind in ("treatment", "SAS") and (stated.arguments or keywords):
            position = self._position(_plain(contrasts.base))
            contrasts.base = self.levels[position] if position >= 0 else contrasts.base
        return contrasts


def _require_few(factor: Factor, count: int) -> None:
    if count > checks.MAX_PARAMETERS:
        raise InputError(
            f"{factor.expression} names {count:,} groups, past the limit of {checks.MAX_PARAMETERS} parameters."
        )


def _cells(factor: Factor, scope: Scope) -> pd.Series:
    """The label of each row. It is blank where an expression is undefined."""
    if factor.column is not None:
        return scope.frame[factor.column]
    value = scope.value(factor.expression)
    if isinstance(value, Exact) and value.size > DOUBLE_LIMIT and value.denominator == 1 and value.blank is None:
        return pd.Series(np.broadcast_to(value.counts, len(scope.frame)))
    numbers = pd.Series(scope.doubles(factor.expression).values + 0.0)  # −0 and 0 are one group
    numbers = numbers.where(np.isfinite(numbers))
    return numbers.map({0.0: False, 1.0: True}) if factor.is_condition else numbers


def _plain_levels(distinct: Any) -> list[Level]:
    if distinct.dtype.kind == "f":
        # The shortest digits of its own type make a float32 0.2 the same level as a double's.
        return [float(str(value)) for value in np.asarray(distinct)]
    return [_plain(value) for value in distinct.tolist()]


def _plain(value: Any) -> Level:
    """A label in a type that can be saved."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, Level) else str(value)


def _is_same_number(first: Level, second: Level) -> bool:
    """Whether one is text that spells the other."""
    if isinstance(first, str) == isinstance(second, str):
        return False
    text, value = (first, second) if isinstance(first, str) else (second, first)
    with suppress(ValueError):
        return text == str(value) or float(str(text)) == value
    return False
