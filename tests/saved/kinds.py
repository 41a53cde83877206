"""One result of each kind that can be saved, and the questions that it must answer alike after loading.

`python tests/saved/keep.py` writes the files that are kept beside this one. To add a kind, add an entry to KINDS.
"""

import copy
import hashlib
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, stats

import tightfit as tf

COLUMNS = ["value", "lower", "upper", "worst_lower", "worst_upper"]


class Kind(NamedTuple):
    """`make()` gives the result. `ask(result)` gives its answers by name, each a table with the five usual columns."""

    make: Callable
    ask: Callable


def write_with_checksum(document, path):
    """As another program would write it, from the manual."""
    text = json.dumps(document["content"], separators=(",", ":"))
    path.write_text(json.dumps(document | {"sha256": hashlib.sha256(text.encode()).hexdigest()}), "utf-8")


def errors(count, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, count)


X = np.linspace(0, 10, 21)
LINE = {"x": X, "y": 0.5 + 2 * X + 0.1 * errors(21)}
AT = {"x": [1.3, 8.8]}


def curve_questions(fit):
    readings = fit.predict(AT)["value"].round(1)
    return {
        "table": fit.table(),
        "predict": fit.predict(AT),
        "band": fit.band(AT),
        "new_reading": fit.new_reading(AT),
        "inverse": fit.inverse(readings),
    }


def default():
    return tf.fit("y ~ x", LINE)


def rounded():
    data = {"x": X, "y": (1 + 0.37 * X + 0.011 * X**2).round(2)}
    return tf.fit("y ~ poly(x, 2, raw=True)", data, noise=tf.Rounded(step=0.01), bounds={"x": (0, None)})


def density():
    data = {"x": X, "y": LINE["y"] + 0.1 * errors(21, 1)}
    return tf.fit("y ~ x", data, noise=tf.Density(stats.triang(0.5, -0.2, 0.4)))


def input_errors():
    data = {"x": X + 0.05 * errors(21, 1), "y": LINE["y"]}
    return tf.fit("y ~ x", data, noise=tf.Uniform(bound=0.1), input_noise={"x": tf.Uniform(bound=0.05)})


def curve_with_input_errors():
    data = {"x": X + 0.05 * errors(21, 1), "y": 8 * np.exp(-X / 4) + 0.1 * errors(21), "ux": np.full(21, 0.03)}
    options = {"noise": tf.Gaussian(sd=0.06), "input_noise": {"x": tf.Gaussian(sd="ux")}}
    return tf.curve_fit("a * exp(-x / tau)", data, "y", start={"a": 5, "tau": 3}, **options)


def censored():
    level = np.sort(LINE["y"])[4]
    y = [f"<{level:.3f}" if value < level else f"{value:.3f}" for value in LINE["y"]]
    return tf.fit("y ~ x", {"x": X, "y": y}, noise=tf.Uniform(bound=0.11))


def outliers():
    y = LINE["y"] + 3 * (np.arange(21) == 7)
    return tf.fit("y ~ x", {"x": X, "y": y}, noise=tf.Uniform(bound=0.1), outliers=1)


def datasheet():
    sheet = tf.Datasheet("0.5 % of reading + 2 counts", step=0.05)
    return tf.fit("y ~ x", LINE, noise=tf.Learned(bound=sheet))


def covariance():
    lags = np.abs(np.subtract.outer(np.arange(21), np.arange(21)))
    return tf.fit("y ~ x", LINE, noise=tf.Gaussian(cov=0.06**2 * 0.3**lags))


def ball():
    return tf.fit("y ~ x", LINE, noise=tf.UniformBall(radius=0.32))


def true_curve_questions(fit):
    """Errors that tie the fitted rows together say nothing of a later reading."""
    return {"table": fit.table(), "predict": fit.predict(AT), "band": fit.band(AT)}


LONG = 1_100_000  # far more rows than are loaded or saved whole


def long_record(noise):
    """From a file, so that it is reduced as it is read. The default noise is saved reduced only then."""
    x = np.linspace(0, 10, LONG)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "long.parquet"
        pd.DataFrame({"x": x, "y": 0.5 + 2 * x + 0.1 * errors(LONG)}).to_parquet(file)
        return tf.fit("y ~ x", file, noise=noise)


def budget():
    data = {"x": X, "y": LINE["y"].round(2), "day": ["mon", "tue", "wed"] * 7}
    noise = (
        tf.Rounded(step=0.01)
        + tf.Uniform(bound=0.1)
        + tf.Shared(tf.Uniform(bound=0.002), times="x", name="gain")
        + tf.Shared(tf.Uniform(bound=0.03), by="day")
    )
    return tf.fit("y ~ x", data, noise=noise)


def budget_questions(fit):
    return curve_questions(fit) | {"same day": fit.new_reading(AT | {"day": ["tue", "mon"]}, shared=True)}


def groups_and_times():
    when = pd.date_range("2026-03-01", periods=21, freq="h", tz="UTC")
    data = LINE | {
        "when": when[::-1][np.argsort(errors(21, 2))],
        "site": ["north", "south", "é"] * 7,
        "u": 0.1 + X / 50,
    }
    return tf.fit("y ~ center(x) + when + C(site)", data, noise=tf.Bounded(bound="u"))


def groups_and_times_questions(fit):
    new = {"x": [2.0, 3.0], "when": ["2026-03-01 05:30", "2026-03-01 07:00"], "site": ["é", "north"], "u": [0.1, 0.2]}
    return {"table": fit.table(), "predict": fit.predict(new), "new_reading": fit.new_reading(new)}


def curve():
    data = {"x": X, "y": 3 * np.exp(-0.2 * X) + 0.05 * errors(21)}
    return tf.curve_fit("a * exp(-b * x)", data, "y", noise=tf.Uniform(bound=0.05), bounds={"a": (0, 9), "b": (0, 2)})


def equations():
    data = {"x": X, "y": 3 * np.exp(-0.2 * X) + 0.05 * errors(21)}
    stated = {"derivatives": {"z": "-b * z"}, "initial": {"z": "a"}, "time": "x", "budget": 0.5}
    return tf.curve_fit("z", data, "y", noise=tf.Bounded(bound=0.05), bounds={"a": (1, 9), "b": (0.1, 1)}, **stated)


def curve_groups():
    data = {"x": X, "run": ["A", "B", "C"] * 7, "y": np.tile([3, 2, 4], 7) * np.exp(-0.2 * X) + 0.05 * errors(21)}
    bounds = {"a": (0, 9), "a[B]": (1.99, 2.5), "b": (0, 2)}
    return tf.curve_fit(
        "a[run] * exp(-b * x)", data, "y", start={"a[C]": 4}, bounds=bounds, noise=tf.Uniform(bound=0.05)
    )


def curve_groups_questions(fit):
    return {"table": fit.table(), "predict": fit.predict(AT | {"run": ["C", "A"]})}


def matrix():
    return tf.Regressor(noise=tf.Gaussian()).fit(X[:, None], LINE["y"]).result_


def matrix_questions(fit):
    return {"table": fit.table(), "predict": fit.predict([[1, 1.3], [1, 8.8]])}


def units():
    y = np.where(np.arange(21) == 5, np.nan, LINE["y"])
    return tf.fit("y ~ x", {"x": X, "y": y, "unit": ["A1", "A2", "A3"] * 7}, by="unit", noise=tf.Uniform(bound=0.1))


def units_questions(fits):
    return {
        "table": fits.table(),
        "predict": fits.predict(AT),
        "conformity": fits.conformity("x", lower=1.9, upper=2.1),
        "inverse": fits["A2"].inverse([5.0]),
    }


def units_with_input_errors():
    data = {"x": X + 0.05 * errors(21, 1), "y": LINE["y"], "unit": ["A1", "A2", "A3"] * 7}
    return tf.fit("y ~ x", data, by="unit", noise=tf.Uniform(bound=0.1), input_noise={"x": tf.Uniform(bound=0.05)})


def curve_units():
    data = {"x": X, "y": 3 * np.exp(-0.2 * X) + 0.05 * errors(21), "unit": ["A1", "A2"] * 10 + ["A1"]}
    limits = {"bounds": {"a": (0, 9), "b": (0, 2)}, "constraints": ([[1, 1]], [3.25])}
    return tf.curve_fit("a * exp(-b * x)", data, "y", by="unit", noise=tf.Uniform(bound=0.05), **limits)


def run_questions(fits):
    return {"table": fits.table(), "predict": fits.predict(AT)}


def tracker():
    """In mid-run, with a move that waits for its reading, an outlier that is still counted, and a suspect sensor."""
    made = tf.Filter(
        A=[[1, 1], [0, 1]],
        B=[0, 1],
        C=[[1, 0], [1, 0]],
        process_noise=tf.Uniform(bound=[0.02, 0.01]),
        measurement_noise=[tf.Uniform(bound=0.1), tf.Rounded(step=0.5)],
        initial=(-3, 3),
        outliers=(1, 5),
        names=["position", "speed"],
    )
    y = np.c_[X + 0.1 * errors(21), X]
    y[18, 0] += 5
    made.run(y, np.zeros(21))
    return made


def tracker_questions(made):
    return {
        "limits": made.limits().table(),
        "target": made.limits(target=[1, -2]).table(),
        "forecast": made.forecast(2, u=[0.1, 0]).table(),
        "run": copy.copy(made).run([[10.5, 10.5], [11.05, 11]], [0, 0]).table(),
    }


def robot():
    made = tf.Filter(
        transition=["east + speed * cos(heading)", "heading"],
        measurement=["hypot(east - 9, 1)"],
        names=["east", "heading"],
        inputs=["speed"],
        process_noise=tf.Bounded(bound=0.01),
        measurement_noise=tf.Bounded(bound=0.05),
        initial=([-1, -3], [1, 3]),
    )
    made.run(np.hypot(0.2 * np.arange(4) - 9, 1), np.full(4, 0.25))
    return made


def tank():
    noises = {"process_noise": tf.Bounded(bound=0.01), "measurement_noise": tf.Bounded(bound=0.05)}
    draining = {"level": "inflow - 0.1 * sqrt(level)", "drained": "0.1 * sqrt(level)"}
    made = tf.Filter(derivatives=draining, measurement="level", inputs="inflow", dt=4, initial=(8, 10), **noises)
    made.run([8.72, 8.53, 8.37], np.full(3, 0.25))
    return made


def robot_questions(made):
    return {"limits": made.limits().table(), "run": copy.copy(made).run([8.26, 8.06], [0.25, 0.25]).table()}


U = np.sign(errors(80, 3))


def arx():
    y = signal.lfilter([0, 1], [1, -0.6], U) + signal.lfilter([1], [1, -0.6], 0.1 * errors(80, 4))
    return tf.arx(u=U, y=y, na=1, nb=1, noise=tf.Uniform(bound=0.1), dt=0.5)


def default_arx():
    y = signal.lfilter([0, 1], [1, -0.6], U) + 0.1 * errors(80, 4)
    return tf.arx(u=U, y=y, na=1, nb=1, model_error=0)


def output_error():
    y = signal.lfilter([0, 1], [1, -0.6], U).round(1)
    return tf.oe(u=U, y=y, na=1, nb=1, noise=tf.Rounded(step=0.1))


def learned_model_error():
    y = signal.lfilter([0, 1, 0.2], [1, -0.6], U) + 0.1 * errors(80, 4)
    return tf.oe(u=[U[:40], U[40:]], y=[y[:40] + 20, y[40:] + 23], na=1, nb=1, noise=tf.Gaussian())


def stated_model_error():
    y = signal.lfilter([0, 1], [1, -0.6], U).round(1)
    return tf.oe(u=U, y=y, na=1, nb=1, noise=tf.Rounded(step=0.1), model_error=0.02)


def system_questions(fit):
    return {"table": fit.table(), "dc_gain": fit.dc_gain(), "step": fit.step(4).table.iloc[1:]}


def proportions():
    x = np.geomspace(1, 10, 12)
    data = {"x": x, "y": 2 * x * (1 + 0.02 * errors(12, 4))}
    return tf.fit("y ~ x", data, noise=tf.Gaussian(times="sqrt(y)"))


def quantity():
    t = np.linspace(0, 100, 12)
    noise = tf.Uniform(bound=0.01) + tf.Shared(tf.Uniform(bound=0.02), name="reference", id="PRT-3")
    fit = tf.fit("mV ~ t + I(t**2)", {"t": t, "mV": 0.4 * t + 1e-3 * t**2 + 0.01 * errors(12, 5)}, noise=noise)
    return (fit.quantity(inverse=[10.0, 30.0]) * tf.Quantity(0.5, noise=tf.Uniform(bound=1e-4), name="flow")).named("P")


def quantity_questions(made):
    return {"limits": made.table(), "difference": (made[1] - made[0]).table()}


def formulas():
    data = LINE | {"z": np.where(X == 2, np.nan, 300 - 40 * X + 5 * errors(21, 1))}
    return tf.fit(["y ~ x", "z ~ x"], data, noise={"y": tf.Uniform(bound=0.1), "z": tf.Uniform(bound=5)})


def curves():
    decay = np.exp(-0.2 * X) + 0.02 * errors(21)
    data = {"x": X, "a": decay, "b": 500 * (decay + 0.02 * errors(21, 1))}
    models = {"a": "p * exp(-k * x)", "b": "q * exp(-k * x)"}
    return tf.curve_fit(models, data, start={"p": 1, "q": 400, "k": 0.1}, noise=tf.Gaussian())


def outputs_questions(fit):
    return {"table": fit.table(), "predict": fit.predict(AT)}


KINDS = {
    "formula-default": Kind(default, curve_questions),
    "formula-rounded": Kind(rounded, curve_questions),
    "formula-density": Kind(density, curve_questions),
    "formula-sum": Kind(budget, budget_questions),
    "formula-groups-and-times": Kind(groups_and_times, groups_and_times_questions),
    "formula-censored": Kind(censored, curve_questions),
    "formula-outliers": Kind(outliers, curve_questions),
    "formula-datasheet": Kind(datasheet, curve_questions),
    "formula-covariance": Kind(covariance, true_curve_questions),
    "formula-ball": Kind(ball, true_curve_questions),
    "formula-reduced": Kind(partial(long_record, tf.Uniform(bound=0.1)), curve_questions),
    "formula-reduced-default": Kind(partial(long_record, tf.Learned()), curve_questions),
    "curve": Kind(curve, curve_questions),
    "formula-input-noise": Kind(input_errors, curve_questions),
    "curve-input-noise": Kind(curve_with_input_errors, curve_questions),
    "curve-groups": Kind(curve_groups, curve_groups_questions),
    "matrix": Kind(matrix, matrix_questions),
    "filter": Kind(tracker, tracker_questions),
    "filter-nonlinear": Kind(robot, robot_questions),
    "system-arx": Kind(arx, system_questions),
    "system-arx-default": Kind(default_arx, system_questions),
    "system-oe": Kind(output_error, system_questions),
    "system-learned-model-error": Kind(learned_model_error, system_questions),
    "system-stated-model-error": Kind(stated_model_error, system_questions),
    "units": Kind(units, units_questions),
    "units-input-noise": Kind(units_with_input_errors, run_questions),
    "formula-proportions": Kind(proportions, curve_questions),
    "quantity": Kind(quantity, quantity_questions),
    "curve-units": Kind(curve_units, run_questions),
    "curve-equations": Kind(equations, true_curve_questions),
    "formulas": Kind(formulas, outputs_questions),
    "curves": Kind(curves, outputs_questions),
    "filter-equations": Kind(tank, robot_questions),
}
