"""`tf.fit`."""

from typing import Any

from tightfit.arrays import Seed
from tightfit.fitting.settings import Settings
from tightfit.noise import DEFAULT_NOISE, Noise
from tightfit.problem import Problem
from tightfit.regression.grammar import Grammar
from tightfit.regression.result import FormulaFit
from tightfit.regression.rows import Rows, request_for
from tightfit.tables.source import read


def fit(
    formula: str,
    data: Any,
    *,
    noise: Noise = DEFAULT_NOISE,
    risk: float = 0.05,
    where: str | None = None,
    bounds: Any = None,
    constraints: Any = None,
    outliers: int = 0,
    scale: Any = "auto",
    method: Any = "auto",
    confidence: float = 0.99,
    rng: Seed = 0,
) -> FormulaFit:
    """Fit a formula such as "y ~ x" to a DataFrame, a dict or a file's path."""
    given = {"data": data, "where": where, "bounds": bounds, "constraints": constraints, "outliers": outliers}
    settings, grammar = Settings.checked(risk, confidence, rng, scale, method, given), Grammar.of(formula)
    table = read(data, request_for(grammar, noise, where))
    design, rows = Rows.first(grammar, table, noise)
    problem = Problem(
        rows.X,
        rows.y,
        noise=rows.noise,
        bounds=bounds,
        constraints=constraints,
        outliers=outliers,
        names=design.names,
        labels=rows.frame.index,
    )
    return FormulaFit(problem, design, table, noise, settings)
