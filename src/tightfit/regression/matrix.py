"""A linear model that is given as a matrix."""

from typing import Any

import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.estimation.bands.quantities import Linear
from tightfit.noise import Noise
from tightfit.problem import Problem
from tightfit.results.model import Model
from tightfit.results.points import Points


class MatrixModel(Model):
    """y = X x + q. New data are rows of X, or where readings are needed, a pair of those and y."""

    problem: Problem
    noise: Noise

    def __init__(self, problem: Problem) -> None:
        self.title = "y ~ X"
        self.response = "y"
        self.problem = problem
        self.noise = problem.noise

    def points(self, new: Any, params: Floats, *, errors: bool = False, readings: bool = False) -> Points:
        y: Floats | None = None
        if new is None:
            X = self.problem.readings.X
            y = self.problem.readings.y
        elif readings:
            rows, given = checks.pair(new, "new", "(X, y)")
            X = checks.matrix(rows, "X", len(params))
            y = checks.vector(given, "y", len(X), "row of X")
        else:
            X = checks.matrix(new, "X", len(params))
        return Points(Linear(self.problem.posterior, X), pd.RangeIndex(len(X)), self.noise, y)
