"""Every noise model with every option, in `fit` and `curve_fit`, against a known truth and through a saved file."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tightfit as tf

COUNT = 18
X = np.linspace(0, 4, COUNT)
DAY = np.arange(COUNT) % 3
RANGE = np.where(X < 2, 0.01, 0.02)
LAGS = np.abs(np.subtract.outer(np.arange(COUNT), np.arange(COUNT)))
COV = 0.02**2 * 0.4**LAGS
SHEET = tf.Datasheet("0.5 % of reading + 0.01")
#: Small, so that limits which miss are wrong and not unlucky. Each part's coverage has a test of its own.
RISK = 0.01


def spread(distribution, rng):
    """Errors that have a distribution's very quantiles, in a random order."""
    return rng.permutation(distribution.ppf((np.arange(COUNT) + 0.5) / COUNT))


def even(rng):
    return spread(stats.uniform(-0.03, 0.06), rng)


def normal(rng):
    return spread(stats.norm(0, 0.02), rng)


EVEN = tf.Uniform(bound=0.03)
NORMAL = tf.Gaussian(sd=0.02)
#: Each noise model, and readings that have such errors.
NOISES = {
    "bounded": (tf.Bounded(bound=0.03), lambda y, rng: y + 0.029 * rng.choice([-1, 1], COUNT)),
    "uniform": (EVEN, lambda y, rng: y + even(rng)),
    "rounded": (tf.Rounded(step=0.05), lambda y, rng: (y / 0.05).round() * 0.05),
    "normal": (NORMAL, lambda y, rng: y + normal(rng)),
    "unsized": (tf.Gaussian(), lambda y, rng: y + normal(rng)),
    "covariance": (tf.Gaussian(cov=COV), lambda y, rng: y + np.linalg.cholesky(COV) @ normal(rng) / 0.02),
    "ball": (tf.UniformBall(radius=0.09), lambda y, rng: y + normal(rng)),
    "density": (tf.Density(stats.laplace(scale=0.02)), lambda y, rng: y + spread(stats.laplace(scale=0.02), rng)),
    "default": (tf.Learned(), lambda y, rng: y + normal(rng)),
    "datasheet": (tf.Learned(bound=SHEET), lambda y, rng: 1.003 * y + even(rng) / 4),
    "sum": (tf.Rounded(step=0.02) + NORMAL, lambda y, rng: ((y + normal(rng)) / 0.02).round() * 0.02),
    "normal offset": (NORMAL + tf.Shared(tf.Gaussian(sd=0.05)), lambda y, rng: y + normal(rng) + 0.06),
    "uniform gain": (EVEN + tf.Shared(tf.Uniform(bound=0.01), times="y"), lambda y, rng: 1.007 * y + even(rng)),
    "ranges": (EVEN + tf.Shared(tf.Gaussian(sd=1), times="range"), lambda y, rng: y + even(rng) - RANGE),
    "stated days": (EVEN + tf.Shared(tf.Uniform(bound=0.1), by="day"), lambda y, rng: y + even(rng) + 0.08 * (DAY - 1)),
    "learned days": (tf.Gaussian() + tf.Shared(tf.Gaussian(), by="day"), lambda y, rng: y + normal(rng) + 0.1 * DAY),
    "shared datasheet": (NORMAL + tf.Shared(tf.Uniform(bound=SHEET)), lambda y, rng: 0.996 * y + normal(rng)),
}
OPTIONS = ("outliers", "input_noise", "by", "where", "bounds", "constraints")
#: Sizes that were given as one matrix or one ball are for the rows as they stand.
ONE_RECORD = ("covariance", "ball")


class Model(NamedTuple):
    fitted: object
    truth: np.ndarray
    values: np.ndarray


def line(data, **options):
    return tf.fit("y ~ x", data, **options)


def decay(data, bounds=(0.1, 9), **options):
    return tf.curve_fit("a * exp(-k * x)", data, "y", start={"a": 4, "k": 0.5}, bounds=bounds, budget=0.05, **options)


MODELS = {
    "fit": Model(line, np.array([3, 0.4]), 3 + 0.4 * X),
    "curve_fit": Model(decay, np.array([3, 0.4]), 3 * np.exp(-0.4 * X)),
}


def record(model, noise_name, chosen, rng):
    """A table that has what these options are for, and their arguments."""
    noise, read = NOISES[noise_name]
    frame = pd.DataFrame({"x": X, "y": read(model.values, rng), "day": DAY, "range": RANGE, "unit": "A", "ok": 1})
    options = {"noise": noise, "risk": RISK}
    if "outliers" in chosen:
        frame.loc[5, "y"] += 2
        options["outliers"] = 1
    if "input_noise" in chosen:
        frame["x"] += even(rng)
        options["input_noise"] = {"x": EVEN}
    if "by" in chosen:
        if noise_name not in ONE_RECORD:
            frame = pd.concat([frame, frame.assign(unit="B")], ignore_index=True)
        options["by"] = "unit"
    if "where" in chosen:
        if noise_name not in ONE_RECORD:
            frame = pd.concat([frame, frame.iloc[:2].assign(y=99.0, ok=0)], ignore_index=True)
        options["where"] = "ok == 1"
    if "bounds" in chosen:
        options["bounds"] = ([2.99, 0.1], [9, 9])
    if "constraints" in chosen:
        options["constraints"] = ([[1, 1]], [3.41])
    return frame, options


def cases():
    """Each noise with all the options at once and with a random half."""
    rng = np.random.default_rng(0)
    for model in MODELS:
        for noise in NOISES:
            for chosen in (OPTIONS, rng.permutation(OPTIONS)[:3].tolist()):
                yield pytest.param(model, noise, chosen, id=f"{model}-{noise}-{'+'.join(chosen)}")


@pytest.mark.parametrize(("model_name", "noise_name", "chosen"), list(cases()))
def test_the_limits_hold_the_truth_before_and_after_saving(model_name, noise_name, chosen, tmp_path):
    model = MODELS[model_name]
    frame, options = record(model, noise_name, chosen, np.random.default_rng(1))
    result = model.fitted(frame, **options)
    result.save(tmp_path / "result.json")
    loaded = tf.load(tmp_path / "result.json")
    if "by" in chosen:
        assert not result.errors
        result, loaded = result["A"], loaded["A"]

    table = result.table()
    assert (table["worst_lower"] <= table["lower"]).all()
    assert (table["upper"] <= table["worst_upper"]).all()
    assert (table["lower"] <= model.truth).all()
    assert (model.truth <= table["upper"]).all()
    assert (table["upper"] - table["lower"] < 0.6 * model.truth + 1.5 * (noise_name == "learned days")).all()
    assert result.problem.suspects == ([5] if "outliers" in chosen else [])
    if "bounds" in chosen:
        assert table["lower"].iloc[0] >= 2.99
    if "constraints" in chosen:
        assert table["value"].sum() <= 3.41 * (1 + 1e-9)

    pd.testing.assert_frame_equal(loaded.table(), table)
    row = loaded.predict({"x": [X[9]]}).iloc[0]
    assert row["lower"] <= model.values[9] <= row["upper"]
    assert np.isfinite(loaded.budget({"x": X[9]})["standard_uncertainty"]).all()
