"""`tf.fit`."""

from typing import Any

from tightfit.arrays import Seed
from tightfit.fitting.settings import Settings
from tightfit.noise import DEFAULT_NOISE, Noise
from tightfit.problem import Problem
from tightfit.regression.formula import design
from tightfit.regression.result import FormulaFit


def fit(
    formula: str,
    data: Any,
    *,
    noise: Noise = DEFAULT_NOISE,
    risk: float = 0.05,
    bounds: Any = None,
    constraints: Any = None,
    outliers: int = 0,
    scale: Any = "auto",
    method: Any = "auto",
    confidence: float = 0.99,
    rng: Seed = 0,
) -> FormulaFit:
    """Fit a formula such as "y ~ x" to a DataFrame, a dict or a file's path."""
    settings = Settings.checked(risk, confidence, rng, scale, method)
    model, X, y = design(formula, data)
    problem = Problem(
        X,
        y,
        noise=noise,
        bounds=bounds,
        constraints=constraints,
        outliers=outliers,
        names=model.names,
        labels=model.frame.index,
    )
    return FormulaFit(problem, model, settings)
