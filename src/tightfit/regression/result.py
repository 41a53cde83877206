"""A fitted formula."""

from typing import Any

import pandas as pd

from tightfit.fitting.fit import Fit
from tightfit.fitting.settings import Settings
from tightfit.problem import Problem
from tightfit.regression.design import Design


class FormulaFit(Fit):
    """What `fit` returns."""

    def __init__(self, problem: Problem, design: Design, frame: pd.DataFrame, settings: Settings) -> None:
        self._design, self._frame = design, frame
        super().__init__(problem, design.grammar.text, settings)

    def predict(self, new: Any = None) -> pd.DataFrame:
        frame = self._frame if new is None else self._design.table(new)
        return self._linear_table(self._design.rows(frame), frame.index)
