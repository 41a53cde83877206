"""From a formula and a table to X and y."""

import math
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Floats
from tightfit._utils.fields import Fields
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.expressions.approximate import Approximate, operate
from tightfit.expressions.evaluation import Scope
from tightfit.expressions.exact import Time
from tightfit.regression.bases import FactorBasis, Powers, Single
from tightfit.regression.factors import Factor
from tightfit.regression.grammar import Grammar
from tightfit.regression.groups import Groups
from tightfit.regression.splines import Smooth, least_width
from tightfit.regression.terms import Term
from tightfit.solvers.strips import DATA_ROUNDING
from tightfit.tables.times import is_time, origin_notes, origins_of, with_one_origin

#: Factors to multiply, each with whether it is reduced.
Block = tuple[tuple[Factor, bool], ...]


@dataclass(frozen=True)
class Side:
    """X or y, and how far each entry may be from the number that it stands for.

    `rounding` is None if no entry is further than every guarantee allows for.
    """

    values: Floats
    rounding: Floats | None

    def __getitem__(self, index: Any) -> "Side":
        return Side(self.values[index], None if self.rounding is None else self.rounding[index])

    @property
    def usable(self) -> Bools:
        """The entries that are finite, small enough to multiply, and have some digits left."""
        usable = np.abs(self.values) <= checks.MAX_MAGNITUDE
        if self.rounding is None:
            return usable
        return usable & (self.rounding <= checks.MAX_MAGNITUDE)


class Design:
    """A formula that has met its data.

    Attributes:
        grammar: the formula.
        origins: for each column of times, the time that counts as 0 seconds.
        constants: what center and scale have learned.
        bases: the columns that each factor gives.
        blocks: the products of factors that make up X, in order.
        response: the name of the left side.
        names: one for each column of X.
    """

    def __init__(
        self, grammar: Grammar, origins: dict[str, Time], constants: dict[str, float], bases: dict[Factor, FactorBasis]
    ) -> None:
        self.grammar = grammar
        self.origins = origins
        self.constants = constants
        self.bases = bases
        self.response = grammar.left.label
        self.blocks = _counted_blocks(grammar, bases)
        short = self._names("short_labels")
        self.names = short if len(set(short)) == len(short) else self._names("labels")

    @classmethod
    def of(cls, grammar: Grammar, frame: pd.DataFrame, *, is_sample: bool = False) -> Self:
        """The design that these rows settle. If they are only a sample, every declared category is a level."""
        checks.parameter_count(sum(math.prod(map(least_width, term)) for term in grammar.terms))
        origins = _origins(grammar, frame)
        constants: dict[str, float] = {}
        scope = Scope(frame, origins, constants)
        for factor in (grammar.left, *grammar.factors):
            for statistic in factor.statistics:
                constants[statistic.name] = statistic.learned(scope)
        bases = {factor: _basis(factor, scope, is_sample) for factor in grammar.factors}
        return cls(grammar, origins, constants, bases)

    def to_plain(self) -> dict[str, Any]:
        """The formula and all that it learned from the data, in the plain values of a saved result."""
        return {
            "formula": self.grammar.text,
            "origins": dict(self.origins),
            "constants": dict(self.constants),
            "factors": [{"label": factor.label, **basis.state()} for factor, basis in self.bases.items()],
        }

    @classmethod
    def from_plain(cls, fields: Fields) -> Self:
        """The inverse of `to_plain`."""
        grammar = Grammar.of(fields.text("formula"))
        origins = dict(fields.part("origins"))
        if not all(isinstance(origin, Time) for origin in origins.values()):
            raise fields.wrong("origins", "times")
        statistics = [statistic for factor in (grammar.left, *grammar.factors) for statistic in factor.statistics]
        constants = {statistic.name: fields.part("constants").number(statistic.name) for statistic in statistics}
        if not all(map(math.isfinite, constants.values())):
            raise fields.wrong("constants", "finite numbers")
        states = fields.parts("factors")
        if len(states) != len(grammar.factors):
            raise fields.wrong("factors", "those of the formula")
        bases = {factor: _restored(factor, state) for factor, state in zip(grammar.factors, states, strict=True)}
        return cls(grammar, origins, constants, bases)

    @property
    def learns(self) -> bool:
        """Whether some term, such as center(x), was shaped by the data."""
        return bool(self.constants) or any(isinstance(basis, Smooth) for basis in self.bases.values())

    @property
    def stateless(self) -> bool:
        """Whether any other rows would have given the same design, but for the origins of times."""
        return not self.constants and not any(basis.state() for basis in self.bases.values())

    def notes(self) -> list[str]:
        """How times became numbers."""
        return origin_notes(self.origins)

    def regressors(self, frame: pd.DataFrame, *, strict: bool = True) -> Side:
        """X for a frame. Unless this is `strict`, it may have entries that are not usable."""
        checks.array_size(len(frame), len(self.names), "X")
        scope = Scope(frame, self.origins, self.constants)
        values = np.empty((len(frame), len(self.names)))
        rounding = None
        start = 0
        with np.errstate(all="ignore"):
            for block in self.blocks:
                factors = [self.bases[factor].columns(scope, reduced) for factor, reduced in block]
                columns = reduce(_every_product, factors) if factors else Approximate(np.ones((1, 1)))
                place = np.s_[:, start : start + columns.values.shape[1]]
                start += columns.values.shape[1]
                values[place] = columns.values
                error = columns.error_beyond(DATA_ROUNDING)
                if error is not None:
                    rounding = np.zeros(values.shape) if rounding is None else rounding
                    rounding[place] = error
        for basis in self.bases.values():
            if isinstance(basis, Groups) and len(basis.levels) == 1:  # it may have no column to show an unknown group
                values[basis.positions(scope) < 0] = np.nan
        X = Side(values, rounding)
        if strict and not X.usable.all():
            column = int(X.usable.all(axis=0).argmin())
            reasons = [basis.why_undefined(scope) for basis in self.bases.values()]
            # An unknown group spoils every column, and the intercept is not to blame for that.
            name = "The right side" if self.names[column] == "Intercept" else self.names[column]
            raise _unusable(name, X[:, column], frame.index, next(filter(None, reasons), ""))
        return X

    def readings(self, frame: pd.DataFrame, *, strict: bool = True) -> Side:
        """y for a frame."""
        with np.errstate(all="ignore"):
            left = Scope(frame, self.origins, self.constants).doubles(self.grammar.left.expression)
            y = Side(np.array(left.values), left.error_beyond(DATA_ROUNDING))
        if strict and not y.usable.all():
            raise _unusable(self.response, y, frame.index, "")
        return y

    def _names(self, kind: str) -> tuple[str, ...]:
        """Within a block, the columns of the first factor change fastest."""
        names = []
        for block in self.blocks:
            labels = [getattr(self.bases[factor], kind)(reduced) for factor, reduced in reversed(block)]
            names += [":".join(reversed(chosen)) or "Intercept" for chosen in product(*labels)]
        return tuple(names)


def _origins(grammar: Grammar, frame: pd.DataFrame) -> dict[str, Time]:
    """Each column of timestamps counts from its first row, unless the formula sets them against each other."""
    factors = [factor for factor in (*grammar.factors, grammar.left) if not (factor.expansion == "C" and factor.column)]
    origins = origins_of(frame, dict.fromkeys(name for factor in factors for name in factor.columns))
    stamped = {name for name, origin in origins.items() if isinstance(origin, pd.Timestamp)}
    are_compared = any(len(stamped.intersection(factor.columns)) > 1 for factor in factors)
    if are_compared or stamped.intersection(grammar.outputs):
        return with_one_origin(origins)
    return origins


def _basis(factor: Factor, scope: Scope, is_sample: bool) -> FactorBasis:
    if factor.expansion == "C" or (
        not factor.expansion and factor.column and _holds_labels(scope.frame[factor.column])
    ):
        return Groups.of(factor, scope, all_categories=is_sample)
    return _fixed_basis(factor) or Smooth.of(factor, scope)


def _restored(factor: Factor, state: Fields) -> FactorBasis:
    if factor.expansion == "C" or (not factor.expansion and "levels" in state):
        return Groups(factor, state.items_of("levels"))
    return _fixed_basis(factor) or Smooth.from_state(factor, state)


def _fixed_basis(factor: Factor) -> FactorBasis | None:
    """That of a factor which learns nothing from the data."""
    if not factor.expansion:
        return Single(factor)
    return Powers(factor) if factor.options.get("raw") is True else None


def _holds_labels(column: pd.Series) -> bool:
    return column.dtype.kind not in "biuf" and not is_time(column)


def _counted_blocks(grammar: Grammar, bases: dict[Factor, FactorBasis]) -> list[Block]:
    """The blocks of X, once it is known that they are within the limit of parameters."""
    spanning = {factor for factor, basis in bases.items() if basis.spans_intercept}
    for term in grammar.terms:
        # X spans every product of a term's columns. A factor of one group still doubles the parts to look at.
        widths = [max(len(bases[factor].labels(False)), 2 if factor in spanning else 1) for factor in term]
        checks.parameter_count(math.prod(widths))
    blocks = _blocks_of(grammar.terms, spanning)
    widths = [math.prod(len(bases[factor].labels(reduced)) for factor, reduced in block) for block in blocks]
    checks.parameter_count(sum(widths))
    return blocks


def _every_product(first: Approximate, second: Approximate) -> Approximate:
    """Each column of one times each column of the other."""
    count = first.values.shape[1]
    pairs = np.arange(count * second.values.shape[1])
    return operate("multiply", first.indexed(np.s_[:, pairs % count]), second.indexed(np.s_[:, pairs // count]))


def _unusable(name: str, column: Side, index: pd.Index, reason: str) -> InputError:
    undefined = np.flatnonzero(~np.isfinite(column.values))
    if len(undefined):
        return InputError(f"{name} is not a finite number in {phrase(index, undefined)}. {reason}".strip())
    large = np.flatnonzero(np.abs(column.values) > checks.MAX_MAGNITUDE)
    if len(large):
        return InputError(f"{name} is past the limit of {checks.MAX_MAGNITUDE:g} in {phrase(index, large)}.")
    return InputError(
        f"{name} could have any value in {phrase(index, np.flatnonzero(~column.usable))}: it is within the rounding "
        "of the data from a point where it is infinite."
    )


def _blocks_of(terms: Iterable[Term], spanning: Container[Factor]) -> list[Block]:
    """The blocks of columns of X, in order. The factors in `spanning` are those whose columns add up to a constant.

    The columns of a factor that names groups add up to a constant. Its span is therefore that constant together with
    its reduced columns, and a term's span falls into one part for each choice of the two. A term keeps the parts that
    no earlier term has, and joins them again where it can. This is patsy's rule, which formulaic shares; see
    https://patsy.readthedocs.io/en/latest/formulas.html.
    """
    blocks: list[Block] = []
    spanned: set[frozenset[tuple[Factor, bool]]] = set()
    for term in terms:
        choices = [[((factor, True),), ()] if factor in spanning else [((factor, False),)] for factor in term]
        parts = [sum(chosen, ()) for chosen in product(*choices)]
        fresh = [part for part in parts if frozenset(part) not in spanned]
        spanned.update(map(frozenset, fresh))
        blocks += _joined(fresh)
    return blocks


def _joined(parts: list[Block]) -> list[Block]:
    """A part, and the same times a reduced factor, are together that part times the whole factor."""
    joined: list[Block] = []
    for part in sorted(parts, key=len):
        for other in joined:
            extra = set(part) - set(other)
            if len(part) == len(other) + 1 and len(extra) == 1 and next(iter(extra))[1]:
                whole = tuple((factor, reduced and (factor, reduced) not in extra) for factor, reduced in part)
                joined = _joined([*(kept for kept in joined if kept != other), whole])
                break
        else:
            joined.append(part)
    return joined
