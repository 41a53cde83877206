"""A linear model that is given as a matrix."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit._utils.fields import Fields
from tightfit.estimation.bands.quantities import Linear
from tightfit.noise import Noise, noise_from_plain, noise_to_plain
from tightfit.problem import Problem
from tightfit.results.fit import Fit
from tightfit.results.model import Model
from tightfit.results.points import Points


class MatrixModel(Model):
    """y = X x + q. New data are rows of X, or where readings are needed, a pair of those and y."""

    kind = "matrix"
    problem: Problem
    noise: Noise

    def __init__(self, X: Floats, y: Floats, names: Sequence[str], noise: Noise, outliers: int) -> None:
        self.title = "y ~ X"
        self.response = "y"
        self.problem = Problem(X, y, noise=noise, outliers=outliers, names=names)
        self.noise = self.problem.noise
        self.stated = noise
        self.outliers = outliers

    def to_plain(self) -> dict[str, Any]:
        readings = self.problem.readings
        noise = noise_to_plain(self.stated)
        return {"names": readings.names, "outliers": self.outliers, "noise": noise, "X": readings.X, "y": readings.y}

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


def restored(content: Fields) -> Fit:
    """The fit of a `MatrixModel` that `save` wrote."""
    fields = content.part("model")
    noise = noise_from_plain(fields["noise"])
    model = MatrixModel(fields["X"], fields["y"], fields.texts("names"), noise, fields.whole("outliers"))
    return Fit.restored(model, content)
