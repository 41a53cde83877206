"""A table's rows as a problem needs them: X, y, and numbers for the noise."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.noise import Noise, checked_noise
from tightfit.regression.design import Design
from tightfit.regression.grammar import Grammar
from tightfit.tables.source import Request, Table


def request_for(grammar: Grammar, noise: Noise, where: str | None = None, labels: Collection[str] = ()) -> Request:
    """What a formula and a noise model need of a table."""
    of_reading = checked_noise(noise).describes_reading
    if of_reading and grammar.reading is None:
        raise InputError(
            f"{noise} describes a reading, but the left side of {grammar.text!r} transforms it, and its error too. "
            "Give the transformed error's limits with Bounded or Uniform, or fit the reading itself with curve_fit."
        )
    reading = [] if grammar.reading is None else [grammar.reading]
    return Request(
        [*grammar.outputs, *grammar.inputs],
        [*reading, *noise.columns],
        [*grammar.groups, *labels],
        reading if noise.needs_digits else [],
        where,
    )


@dataclass(frozen=True)
class Rows:
    """X and y, the noise with numbers for its sizes, and the frame that they came from."""

    X: Floats
    y: Floats
    noise: Noise
    frame: pd.DataFrame

    @classmethod
    def first(cls, grammar: Grammar, table: Table, noise: Noise) -> tuple[Design, Self]:
        """The design that this table settles, and its rows."""
        design, X, y = Design.of(grammar, table.frame)
        return design, cls(X, y, resolved(noise, grammar, table.frame, table.steps, y), table.frame)

    @classmethod
    def further(cls, design: Design, table: Table, noise: Noise) -> Self:
        """More rows for a design."""
        y = design.readings(table.frame)
        return cls(
            design.rows(table.frame), y, resolved(noise, design.grammar, table.frame, table.steps, y), table.frame
        )


def resolved(noise: Noise, grammar: Grammar, columns: Any, steps: dict[str, Floats], y: Floats) -> Noise:
    """The noise with numbers for its sizes. A datasheet describes the reading, which may not be all of y."""
    readings = y if grammar.reading is None else np.asarray(columns[grammar.reading], float)
    return noise.resolved(readings, columns, steps.get(grammar.reading or ""))
