"""Parameters such as a[run], which have a value for each label of a column."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal, InvalidOperation
from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Bools, Ints
from tightfit._utils.fields import Fields, Since
from tightfit.errors import InputError
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import Node, named
from tightfit.expressions.reader import Reader
from tightfit.expressions.syntax import name_of, parsed, shortened
from tightfit.observations.forward import Forward
from tightfit.observations.grouped import GroupedCurve
from tightfit.observations.parameters import Parameters, checked_bounds

#: The Jacobian and the covariance of all the parameters are dense, and past this they take minutes.
MAX_GROUPED_PARAMETERS = 300
_OF_ONE_GROUP = re.compile(r"(?P<name>[^\[]+)\[.+\]")


class GroupReader(Reader):
    """Reads a[run] as the name a. `columns` receives the column after each name, or None for a name without one."""

    def __init__(self, what: str, columns: dict[str, str | None]) -> None:
        super().__init__(what)
        self.columns = columns

    def read(self, tree: ast.expr) -> Node:
        match tree:
            case ast.Subscript(value=ast.Name() as name, slice=ast.Name() as column):
                self._keep(name_of(name), name_of(column))
                return named(name_of(name))
            case ast.Name():
                self._keep(name_of(tree), None)
        return super().read(tree)

    def _keep(self, name: str, column: str | None) -> None:
        if self.columns.setdefault(name, column) != column:
            first, second = (f"{name}[{one}]" if one else name for one in (self.columns[name], column))
            raise InputError(f"The model has both {first} and {second}. Write them alike, or give one another name.")


def read_model(text: str, elsewhere: Mapping[str, str | None] | None = None) -> tuple[Expression, dict[str, str]]:
    """An expression without its brackets, and the column that was in those after each name, there or `elsewhere`."""
    reader = GroupReader("The model", dict(elsewhere or {}))
    root = reader.read(parsed(text, reader.what))
    return Expression(text, root), {name: column for name, column in reader.columns.items() if column}


@dataclass(frozen=True)
class Grouping:
    """Which parameters have groups.

    Attributes:
        columns: for each of those, the column of its labels.
        start, bounds: what the user gave for single groups, under names such as "a[2]".
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    start: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, list[float]] = field(default_factory=dict)

    @classmethod
    def set_apart(
        cls, model: Any, start: Any, bounds: Any, elsewhere: Mapping[str, str | None] | None
    ) -> tuple[Self, Any, Any]:
        """That of a model, and what is left of `start` and `bounds`: that which serves all the groups.

        `elsewhere` has the brackets of its differential equations.
        """
        columns = read_model(model, elsewhere)[1] if isinstance(model, str) else {}
        starts, start = _apart(start, columns)
        limits, bounds = _apart(bounds, columns)
        own_start = {key: float(checks.vector(starts[key], f"The start of {key}", 1, "parameter")[0]) for key in starts}
        for key, value in own_start.items():
            name = key.partition("[")[0]
            if name not in start and not (hasattr(bounds, "keys") and name in bounds):
                start[name] = value
        own_bounds = (
            dict(zip(limits, np.transpose(checked_bounds(limits, list(limits))).tolist(), strict=True))
            if limits
            else {}
        )
        return cls(columns, own_start, own_bounds), start, bounds

    def require_parameters(self, names: tuple[str, ...]) -> None:
        """Refuse brackets after anything but one of these parameters, and around any of them."""
        for name, column in self.columns.items():
            if name not in names:
                raise InputError(
                    f"In {name}[{column}], {name} must be a parameter. Give it a start or bounds under the name "
                    f"{name!r}, which serves all its groups. A row cannot look up a column's value in another row."
                )
            if column in names:
                raise InputError(f"In {name}[{column}], {column} must be a column of labels, and it is a parameter.")

    def to_plain(self) -> dict[str, Any]:
        """The fields of a saved model. The columns are in its expression."""
        return {"groups": Since(2, {"start": dict(self.start), "bounds": dict(self.bounds)})} if self.columns else {}

    @classmethod
    def from_plain(cls, fields: Fields, elsewhere: Mapping[str, str | None] | None) -> Self:
        """That of a saved model."""
        if "groups" not in fields:
            return cls.set_apart(fields.text("expression"), None, None, elsewhere)[0]
        stored = fields.part("groups")
        return cls.set_apart(fields.text("expression"), stored.part("start"), stored.part("bounds"), elsewhere)[0]


def _apart(given: Any, columns: Mapping[str, str]) -> tuple[dict[str, Any], Any]:
    """The entries of a mapping that are for single groups, and the others."""
    if not columns or not hasattr(given, "keys"):
        return {}, given
    entries = {key: given[key] for key in given.keys()}  # noqa: SIM118 (a Series iterates over its values)
    single = [key for key in entries if (parts := _OF_ONE_GROUP.fullmatch(str(key))) and parts["name"] in columns]
    return {key: entries.pop(key) for key in single}, entries


def _label(cell: Any) -> str:
    """A whole number has no point, whatever type it is stored in."""
    return str(int(cell)) if isinstance(cell, float | np.floating) and float(cell).is_integer() else str(cell)


def _distinct(column: pd.Series) -> tuple[Ints, list[str]]:
    """The position of each row's label, which is −1 for a blank, and the labels."""
    codes, cells = pd.factorize(column)
    return codes, [_label(cell) for cell in cells.array]


def _number(label: str) -> Decimal | None:
    with suppress(InvalidOperation):
        return number if (number := Decimal(label)).is_finite() else None
    return None


def _place(label: str, labels: list[str]) -> int:
    """Its position among the labels, or −1. A file's "02" is also a frame's 2."""
    if label in labels:
        return labels.index(label)
    alike = [k for k, known in enumerate(labels) if _number(known) is not None and _number(known) == _number(label)]
    return alike[0] if len(alike) == 1 else -1


class GroupedParameters:
    """All the `parameters` of a fit to a frame: each of the `stated` ones in turn, or one for each of its groups."""

    def __init__(self, grouping: Grouping, stated: Parameters, frame: pd.DataFrame) -> None:
        self._columns = [grouping.columns.get(name) for name in stated.names]
        distinct = {column: _distinct(frame[column])[1] for column in grouping.columns.values()}
        count = sum(len(distinct[column]) if column else 1 for column in self._columns)
        if count > MAX_GROUPED_PARAMETERS:
            raise InputError(
                f"The groups of {checks.listed(list(distinct))} make {count:,} parameters, past the limit of "
                f"{MAX_GROUPED_PARAMETERS}. To fit each group by itself, use by=."
            )
        self._labels = {
            column: sorted(set(cells), key=lambda label: (_number(label) is None, _number(label), label))
            for column, cells in distinct.items()
        }
        names = [
            [f"{name}[{label}]" for label in self._labels[column]] if column else [name]
            for name, column in zip(stated.names, self._columns, strict=True)
        ]
        self._roles = np.repeat(np.arange(len(names)), list(map(len, names)))
        self.parameters = self._expanded(grouping, stated, tuple(name for own in names for name in own), frame)

    def _expanded(
        self, grouping: Grouping, stated: Parameters, names: tuple[str, ...], frame: pd.DataFrame
    ) -> Parameters:
        unknown = [name for name in (*grouping.start, *grouping.bounds) if name not in names]
        if unknown:
            raise InputError(f"There is a start or a bound for {unknown[0]}, but no row is in that group.")
        bounds = stated.bounds[:, self._roles]
        for name, sides in grouping.bounds.items():
            bounds[:, names.index(name)] = sides
        start = stated.start[self._roles].clip(*bounds)
        for name, value in grouping.start.items():
            start[names.index(name)] = value

        # Each constraint holds in every cell.
        cells = np.unique(self._positions(frame), axis=0)
        rows = np.zeros((len(cells), len(stated.constraints), len(names)))
        for own, positions in zip(rows, cells, strict=True):
            own[:, positions] = stated.constraints.rows
        repeated = stated.constraints[np.tile(np.arange(len(stated.constraints)), len(cells))]
        constraints = repeated.with_rows(rows.reshape(-1, len(names)))
        return replace(stated, names=names, bounds=bounds, start=start, constraints=constraints)

    def _places(self, frame: pd.DataFrame, column: str) -> Ints:
        codes, distinct = _distinct(frame[column])
        return np.array([*(_place(label, self._labels[column]) for label in distinct), -1])[codes]

    def _positions(self, frame: pd.DataFrame) -> Ints:
        places = {column: self._places(frame, column).clip(0) for column in self._labels}
        within = [places[column] if column else np.zeros(len(frame), int) for column in self._columns]
        return np.searchsorted(self._roles, np.arange(len(within))) + np.column_stack(within)

    def known(self, frame: pd.DataFrame) -> Bools:
        """The rows whose groups were all fitted."""
        return np.all([self._places(frame, column) >= 0 for column in self._labels], axis=0)

    def require_known(self, frame: pd.DataFrame) -> None:
        """Refuse a row of any other group."""
        for column, labels in self._labels.items():
            for cell in frame[column][self._places(frame, column) < 0]:
                known = checks.listed([shortened(label) for label in labels])
                raise InputError(
                    f"{shortened(_label(cell))} is not one of the groups of {column!r}, which are {known}."
                )

    def model(self, curve: Forward, frame: pd.DataFrame) -> GroupedCurve:
        """At the rows of a frame. One that is not `known` counts as in the first group."""
        return GroupedCurve(curve, self._positions(frame), np.array([column is not None for column in self._columns]))
