"""A measurement equation as `tightfit evaluate` takes it, with where each of its names comes from."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Bools
from tightfit.cli.noise_text import parsed_noise
from tightfit.errors import InputError
from tightfit.expressions.expression import Expression
from tightfit.loading import load
from tightfit.noise import Noise
from tightfit.results.applying import with_uncertainty
from tightfit.results.budget.table import Budget
from tightfit.results.fit import Fit
from tightfit.results.quantities.equation import Equation
from tightfit.results.quantities.evaluation import values_of
from tightfit.results.quantities.quantity import Quantity
from tightfit.results.quantities.tangent import Unknowns
from tightfit.results.status import UNCERTAINTY, Status, statuses, with_gaps
from tightfit.results.table_fit import TableFit
from tightfit.tables.source import Request, Table

#: A number, or the name of a column of the log.
Value = float | str
_NAMED = re.compile(r"\s*(\w+)\s*=(?!=)(.*)", re.DOTALL)


def _value(text: str) -> Value:
    try:
        return float(text)
    except ValueError:
        return text.strip()


def _named(text: str, option: str, form: str) -> tuple[str, str]:
    found = _NAMED.fullmatch(text)
    if found is None or not found[2].strip():
        raise InputError(f"{option} must have the form {form}, not {text!r}.")
    return found[1], found[2].strip()


def _from_parts(text: str) -> tuple[str, str, str]:
    """The name, the file and the quantity. A path may have colons of its own, as may a parameter's name."""
    name, rest = _named(text, "--from", "NAME=SAVED[:QUANTITY]")
    ends = [colon.start() for colon in re.finditer(":|$", rest)]
    end = next((end for end in ends if os.path.isfile(rest[:end])), ends[0])
    return name, rest[:end], rest[end + 1 :].strip()


def saved_files(texts: Sequence[str]) -> list[str]:
    """The files that some `--from` options name."""
    return list(dict.fromkeys(_from_parts(text)[1] for text in texts))


@dataclass(frozen=True)
class StatedTerm:
    """One name of the equation.

    Attributes:
        values: by the fit's names for its inputs or its response; or by the term's own, if it is stated.
        noise: that of a stated one.
        fit: the calibration that the values go through.
        fixed: the quantity, if it takes no values.
    """

    name: str
    values: Mapping[str, Value]
    noise: Noise | None = None
    fit: TableFit | None = None
    fixed: Quantity | None = None

    @classmethod
    def stated(cls, text: str) -> Self:
        """From `--input`."""
        name, rest = _named(text, "--input", "NAME=VALUE[:NOISE]")
        value, _, noise = rest.partition(":")
        return cls(name, {name: _value(value)}, parsed_noise(noise) if noise else None)

    @classmethod
    def fitted(cls, text: str, results: Mapping[str, Any]) -> Self:
        """From `--from`, given the results by their files."""
        name, file, asked = _from_parts(text)
        result = results[file]
        if isinstance(result, Quantity) and not asked and not result.shape:
            return cls(name, {}, fixed=result)
        if not isinstance(result, Fit) or not asked:
            raise InputError(f"--from {text} must name a saved fit and its quantity, or a saved quantity of one value.")
        if (
            asked in result.problem.names
            or not _NAMED.match(asked.replace(" ", ""))
            or not isinstance(result, TableFit)
        ):
            return cls(name, {}, fixed=result.quantity(asked))
        pairs = [part.partition("=") for part in asked.split(",")]
        return cls(name, {key.strip(): _value(value) for key, _, value in pairs}, fit=result)

    @property
    def columns(self) -> list[str]:
        """Those of the log that it reads. A fit's group is a label, and no column."""
        groups = () if self.fit is None else self.fit.model.groups
        own = [value for key, value in self.values.items() if isinstance(value, str) and key not in groups]
        return [*own, *(self.noise.columns if self.noise else ())]

    def _at(self, frame: pd.DataFrame) -> dict[str, Any]:
        if not self.columns:
            return dict(self.values)
        own = {key: frame[value] if value in self.columns else value for key, value in self.values.items()}
        return {key: np.broadcast_to(value, len(frame)) for key, value in own.items()}

    def refusals(self, frame: pd.DataFrame) -> np.ndarray:
        """For each row, the status of its fit's answer."""
        if self.fit is None or not self.columns:
            return np.full(len(frame), Status.OK.value, object)
        response = self.fit.model.response
        return self.fit.apply(self._at(frame), inverse=response if response in self.values else None)[
            "status"
        ].to_numpy(object)

    def quantity(self, frame: pd.DataFrame) -> Quantity:
        """At the rows of a log."""
        if self.fixed is not None:
            return self.fixed
        values = self._at(frame)
        if self.fit is not None:
            readings = values.pop(self.fit.model.response, None)
            return self.fit.quantity(values or None, inverse=readings)
        noise = self.noise
        if noise is not None and noise.columns:
            noise = noise.resolved(values[self.name], frame)
        return Quantity(values[self.name], noise=noise, name=self.name)


@dataclass(frozen=True)
class StatedEquation:
    """The result's name, its expression, a term for each name in that, and the options of its limits."""

    name: str
    expression: Expression
    terms: Sequence[StatedTerm]
    risk: float | None
    seed: int

    @classmethod
    def parse(cls, text: str, stated: Sequence[str], fitted: Sequence[str], risk: float | None, seed: int) -> Self:
        """From the command's argument, and its options `--input` and `--from`."""
        named = _NAMED.fullmatch(text)
        expression = Expression.parse(named[2].strip() if named else text, "The equation")
        results = {file: load(file) for file in saved_files(fitted)}
        terms = [*map(StatedTerm.stated, stated), *(StatedTerm.fitted(one, results) for one in fitted)]
        given = sorted(term.name for term in terms)
        if given != sorted(expression.names) or expression.has_text:
            raise InputError(
                f"The equation uses {checks.listed(expression.names) or 'no names'}, and --input and --from give "
                f"{checks.listed(given) or 'none'}. Give each of its names once, and compare none with text."
            )
        return cls(named[1] if named else "result", expression, terms, risk, seed)

    @property
    def columns(self) -> list[str]:
        """Those of the log that the terms read."""
        return list(dict.fromkeys(column for term in self.terms for column in term.columns))

    def _equation(self, frame: pd.DataFrame) -> Equation:
        terms = {term.name: term.quantity(frame).equation for term in self.terms}
        return Equation.substituted(self.expression.root, terms)

    def once(self) -> Quantity:
        """With no log."""
        if self.columns:
            raise InputError(f"{checks.listed(list(map(repr, self.columns)))} is no number. For a column, give --log.")
        return Quantity.of(self._equation(pd.DataFrame()), self.name)

    def budget_of(self, quantity: Quantity) -> Budget | None:
        """None if it has no standard uncertainty."""
        if not np.isfinite(quantity.evaluated(self.risk, self.seed).uncertainties).all():
            return None
        return quantity.budget(risk=self.risk, rng=self.seed)

    def request(self) -> Request:
        """What is read of a log."""
        if not self.columns:
            raise InputError("No --input or --from takes its value from a column of --log.")
        return Request(numbers=self.columns, blank_rows="gap", every_row=True)

    def answers(self, table: Table) -> pd.DataFrame:
        """The columns of `apply`, with standard uncertainties. Rows that repeat are worked out once."""
        assert table.unreadable is not None
        cells = table.frame[self.columns].to_numpy(float)
        is_complete: Bools = np.isfinite(cells).all(axis=1)
        distinct, copies = np.unique(cells[is_complete], axis=0, return_inverse=True)
        found = self._of_distinct(pd.DataFrame(distinct, columns=self.columns)).iloc[copies.ravel()]
        status = statuses(len(cells), (Status.UNREADABLE, table.unreadable), (Status.BLANK, ~is_complete))
        status[is_complete] = found["status"].array
        return with_uncertainty(with_gaps(found, is_complete, table.frame.index).assign(status=status))

    def _of_distinct(self, frame: pd.DataFrame) -> pd.DataFrame:
        own = np.array([term.refusals(frame) for term in self.terms] if len(frame) else np.empty((1, 0), object))
        is_off, is_undefined, is_outside = (
            (own == status.value).any(axis=0)
            for status in (Status.OFF_THE_CURVE, Status.UNDEFINED, Status.OUTSIDE_RANGE)
        )
        answered = ~(is_off | is_undefined)
        found = None
        if answered.any():
            equation = self._equation(frame[answered])
            is_defined = np.isfinite(values_of(Unknowns(equation)))
            answered[answered] = is_defined
        if answered.any():
            evaluation = Quantity.of(equation.of_rows(np.flatnonzero(is_defined))).evaluated(self.risk, self.seed)
            found = evaluation.table.assign(**{UNCERTAINTY: evaluation.uncertainties})
            is_outside[answered] |= evaluation.unknowns.equation.outside
            found = found[~evaluation.may_be_undefined]
            answered[answered] = ~evaluation.may_be_undefined
        reasons = (Status.OFF_THE_CURVE, is_off), (Status.UNDEFINED, ~answered), (Status.OUTSIDE_RANGE, is_outside)
        return with_gaps(found, answered, frame.index).assign(status=statuses(len(frame), *reasons))
