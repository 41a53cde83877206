"""The default noise, beside the least squares of statsmodels with its intervals."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import tightfit as tf
from benchmarks.harness import Case

FORMULA = "y ~ x + I(x**2)"


def table(rows, kind):
    rng = np.random.default_rng(rows)
    x = np.linspace(0, 10, rows)
    true = 1 + 2 * x + 0.1 * x**2
    readings = {
        "Gaussian errors": true + 0.1 * rng.standard_normal(rows),
        "uniform errors": true + rng.uniform(-0.1, 0.1, rows),
        "a grid that matters": (true + 0.001 * rng.standard_normal(rows)).round(2),
    }
    return pd.DataFrame({"x": x, "y": readings[kind]})


def beside_statsmodels(kind, rows):
    data = table(rows, kind)
    return Case(
        f"`fit`, {kind}, 3 × {rows:,}",
        lambda: tf.fit(FORMULA, data).table(),
        "statsmodels",
        lambda: smf.ols(FORMULA, data).fit().conf_int(),
    )


def cases():
    for kind in ("Gaussian errors", "uniform errors", "a grid that matters"):
        for rows in (30, 300, 3000):
            yield beside_statsmodels(kind, rows)
    long = table(300_000, "uniform errors")
    yield Case("`fit`, uniform errors, 3 × 300,000", lambda: tf.fit(FORMULA, long).table())
    short = table(4, "Gaussian errors")
    yield Case("`fit` with prior limits and one spare row", lambda: tf.fit(FORMULA, short, bounds=(-5, 5)).table())
