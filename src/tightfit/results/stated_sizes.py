"""Matching what a user states to the table that was read: the rows of arrays, and the units of columns."""

from collections.abc import Iterable, Mapping

import numpy as np

from tightfit._utils.quantities import differ_in_scale
from tightfit.errors import InputError
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import in_order
from tightfit.noise import Noise
from tightfit.tables.source import Table


def of_kept_rows(noise: Noise, table: Table) -> Noise:
    """Arrays with a value for every row of the data lose those of the rows that were left out.

    Arrays for the kept rows alone stay as they are.
    """
    if not noise.by_row or not table.kept:
        return noise
    kept = np.concatenate(table.kept)
    if kept.all() or noise.stated_rows == kept.sum():
        return noise
    if noise.stated_rows != len(kept):
        raise InputError(
            f"{noise} is for {noise.stated_rows} rows, but the data have {len(kept)}, of which {kept.sum()} are used. "
            "Give one value for each row of the data, or name a column."
        )
    if any(np.ndim(part.given().get("weight", 1)) == 2 for part in noise.parts):
        raise InputError(
            "A part of a matrix of weights does not limit a part of the errors. State it for the rows used."
        )
    return noise.of_rows(np.flatnonzero(kept), len(kept))


def require_sizes_in(unit: str | None, noise: Noise | None, units: Mapping[str, str]) -> None:
    """Refuse a column of sizes that is not in the unit of what it describes. A multiplier may be in any."""
    for part in () if noise is None else noise.parts:
        for name in part.columns:
            if name != getattr(part, "times", None) and differ_in_scale(units.get(name), unit):
                raise InputError(
                    f"The sizes in {name!r} are in {units[name]}, but the values that they describe are in {unit}. "
                    "Convert one of the two, with pint's .to(unit)."
                )


def require_like_terms(expressions: Iterable[Expression], units: Mapping[str, str]) -> None:
    """Refuse the sum or the difference of two columns in different units, since arithmetic sees only their numbers."""
    if not units:
        return
    for node in in_order(expression.root for expression in expressions):
        names = [str(operand.leaf) for operand in node.operands if operand.operation == "name"]
        if node.operation in ("add", "subtract") and len(names) == 2 and differ_in_scale(*map(units.get, names)):
            first, second = names
            raise InputError(
                f"{first!r} is in {units[first]} and {second!r} in {units[second]}, so they cannot be added or "
                "subtracted. Convert one of the two, with pint's .to(unit)."
            )
