"""A formula before it meets its data."""

from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from tightfit._utils import checks
from tightfit.errors import InputError
from tightfit.expressions.syntax import shortened
from tightfit.regression.factors import Factor, reading_of
from tightfit.regression.terms import ARITHMETIC, Term, read_sides

_REMEMBERED_FORMULAS = 64


@dataclass(frozen=True)
class Grammar:
    """A formula that has been read and checked.

    Attributes:
        text: as the user wrote it.
        left: its left side.
        terms: those of its right side, with the simplest first.
        factors: the distinct factors of those terms.
        inputs: the columns that the right side uses.
        outputs: those that the left side uses.
        groups: the columns that only name groups, whose cells must be kept as they are written.
        reading: the column that the left side is, perhaps with something added or subtracted; otherwise None.
    """

    text: str
    left: Factor
    terms: tuple[Term, ...]
    factors: tuple[Factor, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    groups: tuple[str, ...]
    reading: str | None

    @staticmethod
    def of(text: str) -> "Grammar":
        """Read a formula, or raise an InputError that says what to write instead."""
        return _remembered(text) if isinstance(text, str) else _read(text)

    def groups_in(self, fitted: pd.DataFrame) -> list[str]:
        """The inputs that named groups in the fitted rows. A few new rows might not show that by themselves."""
        return [name for name in self.inputs if name in self.groups or fitted[name].dtype.kind == "O"]


def _read(text: str) -> Grammar:
    left, terms = read_sides(text)
    if left.expansion or not left.columns:
        raise InputError(f"The left side of {shortened(text)} must give one number for each row. {ARITHMETIC}.")
    checks.parameter_count(len(terms))
    factors = tuple(dict.fromkeys(factor for term in terms for factor in term))
    return Grammar(
        text=text,
        left=left,
        terms=tuple(terms),
        factors=factors,
        inputs=tuple(dict.fromkeys(name for factor in factors for name in factor.columns)),
        outputs=tuple(left.columns),
        groups=_groups([left, *factors]),
        reading=reading_of(left),
    )


_remembered = lru_cache(_REMEMBERED_FORMULAS)(_read)


def _groups(factors: list[Factor]) -> tuple[str, ...]:
    as_labels: list[str] = []
    otherwise: set[str] = set()
    for factor in factors:
        labels = [factor.column] if factor.expansion == "C" and factor.column else sorted(factor.expression.worded)
        as_labels += labels
        otherwise |= set(factor.columns) - set(labels)
    return tuple(name for name in dict.fromkeys(as_labels) if name not in otherwise)
