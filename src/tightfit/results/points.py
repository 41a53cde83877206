"""A model at some rows, and the table of its limits there."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit.estimation.bands.quantities import Limits, Quantities
from tightfit.reporting.columns import COLUMNS


@dataclass(frozen=True)
class Points:
    """The model's values and their labels. If they were asked for: the noise there, and the readings."""

    model: Quantities
    index: Any
    noise: Any = None
    readings: Any = None
    frame: Any = None


def limits_table(value: Floats, probable: Limits, guaranteed: Limits, index: Any) -> pd.DataFrame:
    """Values and both pairs of limits, in the columns that every table has."""
    return pd.DataFrame(dict(zip(COLUMNS, (value, *probable, *guaranteed), strict=True)), index=index)
