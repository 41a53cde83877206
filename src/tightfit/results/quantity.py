"""What a user means by a quantity: parameters by name, weights on them, or the model at new data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import Floats
from tightfit.errors import InputError
from tightfit.estimation.bands.quantities import Linear
from tightfit.results.model import Model
from tightfit.results.points import Points


def names_parameters(model: Model, quantity: Any) -> bool:
    """Whether a quantity is given by names of parameters or by weights on them, and not as new data."""
    if isinstance(quantity, str):
        return quantity in model.problem.names or "." not in quantity  # with a dot it may name a file
    return isinstance(quantity, list | tuple | np.ndarray)


def chosen_points(model: Model, params: Floats, quantity: Any) -> Points:
    """A parameter's name or several, rows of weights on the parameters, or new data, as points."""
    if not names_parameters(model, quantity):
        return model.points(quantity, params)
    if isinstance(quantity, str):
        return _parameters(model, [quantity])
    if isinstance(quantity, list | tuple) and quantity and all(isinstance(name, str) for name in quantity):
        return _parameters(model, quantity)
    weights = checks.matrix(quantity, "quantity", len(model.problem.names))
    return Points(Linear(model.problem.posterior, weights), pd.RangeIndex(len(weights)))


def _parameters(model: Model, chosen: Sequence[str]) -> Points:
    names = model.problem.names
    for name in chosen:
        if name not in names:
            raise InputError(f"There is no parameter {name!r}. The parameters are {checks.listed(names)}.")
    weights = np.eye(len(names))[[names.index(name) for name in chosen]]
    return Points(Linear(model.problem.posterior, weights), pd.Index(chosen))
