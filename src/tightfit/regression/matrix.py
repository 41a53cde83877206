"""A linear model that is given as a matrix."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit._utils.fields import Fields, Since
from tightfit.estimation.bands.quantities import Linear
from tightfit.noise import Noise, noise_from_plain, noise_to_plain
from tightfit.observations.rounding import float_types, in_types, regressor_rounding
from tightfit.problem import Problem
from tightfit.regression.predictions import RoundedLinear, parameter_magnitudes
from tightfit.results.fit import Fit
from tightfit.results.model import Model
from tightfit.results.points import Points


class MatrixModel(Model):
    """y = X x + q. New data are rows of X, or where readings are needed, a pair of those and y."""

    kind = "matrix"
    problem: Problem
    noise: Noise

    def __init__(self, X: Any, y: Floats, names: Sequence[str], noise: Noise, outliers: int) -> None:
        self.title = "y ~ X"
        self.response = "y"
        self.problem = Problem(X, y, noise=noise, outliers=outliers, names=names)
        self.y = self.problem.readings.y
        self.noise = self.problem.noise
        self.stated = noise
        self.outliers = outliers
        self._types = float_types(X), float_types(y)

    def to_plain(self) -> dict[str, Any]:
        readings = self.problem.readings
        noise = noise_to_plain(self.stated)
        X, y = map(in_types, (readings.X, readings.y), self._types)
        if isinstance(X, pd.DataFrame):
            X = Since(2, {"columns": [column.to_numpy() for _, column in X.items()]})
        return {"names": readings.names, "outliers": self.outliers, "noise": noise, "X": X, "y": y}

    @cached_property
    def _parameter_sizes(self) -> Floats:
        return parameter_magnitudes(self.problem.posterior, len(self.problem.names))

    def points(self, new: Any, params: Floats, *, errors: bool = False, readings: bool = False) -> Points:
        y: Floats | None = None
        if new is None:
            X = self.problem.readings.X
            y = self.problem.readings.y
            rounding = self.problem.readings.X_rounding
        else:
            rows, given = checks.pair(new, "new", "(X, y)") if readings else (new, None)
            X = checks.matrix(rows, "X", len(params))
            y = checks.vector(given, "y", len(X), "row of X") if readings else None
            rounding = regressor_rounding(rows, X)
        posterior = self.problem.posterior
        values = (
            Linear(posterior, X) if rounding is None else RoundedLinear(posterior, X, rounding, self._parameter_sizes)
        )
        return Points(values, pd.RangeIndex(len(X)), self.noise, y)

    def points_in_use(self, new: Any, params: Floats, noise: Noise | None) -> Points:
        points = self.points(new, params, errors=True)
        return points if noise is None else replace(points, noise=self.checked_noise(noise))


def restored(content: Fields) -> Fit:
    """The fit of a `MatrixModel` that `save` wrote."""
    fields = content.part("model")
    noise = noise_from_plain(fields["noise"])
    X = fields["X"]
    if not isinstance(X, np.ndarray):
        X = pd.DataFrame(dict(enumerate(fields.part("X").items_of("columns"))))
    model = MatrixModel(X, fields["y"], fields.texts("names"), noise, fields.whole("outliers"))
    return Fit.restored(model, content)
