"""From a formula and a table to X and y."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula

from tightfit.arrays import Floats
from tightfit.tables.source import table_from


@dataclass(frozen=True)
class Design:
    """A formula that has met its data.

    Attributes:
        formula: as the user wrote it.
        response: the left-hand side.
        names: one for each column of X.
        variables: the table's columns that the right-hand side uses.
        frame: the rows that were fitted.
    """

    formula: str
    response: str
    names: tuple[str, ...]
    variables: tuple[str, ...]
    frame: pd.DataFrame
    _spec: Any

    def table(self, new: Any) -> pd.DataFrame:
        """New data, in any form that `fit` takes, as a frame with `variables`."""
        return table_from(new, self.variables)

    def rows(self, frame: pd.DataFrame) -> Floats:
        """The rows of X for a frame."""
        return np.asarray(self._spec.get_model_matrix(_floats(frame)), float)


def _floats(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(frame.select_dtypes("integer"), float))


def design(formula: str, data: Any) -> tuple[Design, Floats, Floats]:
    """The design, X and y."""
    parsed = Formula(formula)
    frame = table_from(data, sorted(parsed.required_variables))
    y, X = parsed.get_model_matrix(_floats(frame), na_action="raise")
    variables = tuple(name for name in frame if name in {str(v) for v in X.model_spec.variables})
    found = Design(formula, y.columns[0], tuple(X.columns), variables, frame, X.model_spec)
    return found, np.asarray(X, float), np.asarray(y, float)[:, 0]
