"""The series of `python -m benchmarks.sweep`. Each is named for its call, and for what the size counts."""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal

import tightfit as tf
from benchmarks.cases import models
from benchmarks.cases.curves import FITS
from benchmarks.cases.models import BOUND, errors
from benchmarks.cases.quantities import power

UNIFORM = tf.Uniform(bound=BOUND)
NOISES = {"default": tf.Learned(), "uniform": UNIFORM}
DECAY = {"start": {"a": 2, "k": 1}, "bounds": {"a": (0, 9), "k": (0, 3)}}
FOLDER = tempfile.TemporaryDirectory()


class Series(NamedTuple):
    """`prepare(size)` gives the call to time. If that `keeps` work for later calls, a second call is timed too."""

    prepare: Callable[[int], Callable[[], object]]
    keeps: bool = False


def scattered(count, low, high, seed=1):
    return np.random.default_rng(seed).uniform(low, high, count)


def table(rows):
    t = scattered(rows, 0, 4)
    T = scattered(rows, 10, 30, seed=2)
    truths = {"y": 1 + 2 * t, "decay": 3 * np.exp(-0.7 * t), "z": 1 + 2 * t + t * T / 100}
    return pd.DataFrame({"t": t, "T": T} | {name: truth + errors(rows) for name, truth in truths.items()})


# Fits


def line(rows, **options):
    return partial(tf.fit, "y ~ t", table(rows), **options)


def with_input_errors(rows):
    data = table(rows)
    data["t"] += errors(rows, seed=3)
    return partial(tf.fit, "y ~ t", data, noise=UNIFORM, input_noise={"t": UNIFORM})


def from_file(rows):
    table(rows)[["t", "y"]].to_csv(path := Path(FOLDER.name) / "run.csv", index=False)
    return partial(tf.fit, "y ~ t", path, noise=UNIFORM)


def curve(rows, noise):
    return partial(tf.curve_fit, "a * exp(-k * t)", table(rows), "decay", noise=noise, **DECAY)


def equation(rows):
    stated = {"derivatives": {"x": "-k * x"}, "initial": {"x": "a"}, "start": DECAY["start"]}
    return partial(tf.curve_fit, "x", table(rows).sort_values("t"), "decay", noise=tf.Gaussian(), **stated)


def units(count, noise):
    return partial(tf.fit, "y ~ t", table(20 * count).assign(unit=np.arange(20 * count) // 20), noise=noise, by="unit")


def levels(count, noise):
    return partial(tf.fit, "y ~ t + C(g)", table(10 * count).assign(g=np.arange(10 * count) // 10), noise=noise)


def system(identify, steps, noise):
    u = scattered(steps, -1, 1)
    y = signal.lfilter([0, 1], [1, -0.6], u)
    y += signal.lfilter([1], [1, -0.6], errors(steps)) if identify is tf.arx else errors(steps)
    return partial(identify, u=u, y=y, na=1, nb=1, noise=noise)


SERIES = {
    "fit, rows of a file": Series(from_file),
    "fit, rows, a shared error": Series(partial(line, noise=UNIFORM + tf.Shared(UNIFORM))),
    "fit, rows, errors in the input": Series(with_input_errors),
    "fit, rows, two outliers": Series(partial(line, noise=UNIFORM, outliers=2)),
    "curve_fit, rows, a differential equation": Series(equation),
}
for name, noise in NOISES.items():
    SERIES |= {
        f"fit, rows, {name}": Series(partial(line, noise=noise)),
        f"fit, rows, censored, {name}": Series(partial(models.censored, noise=noise)),
        f"fit, rows, two outputs, {name}": Series(partial(models.two_outputs, noise=noise)),
        f"fit, units, {name}": Series(partial(units, noise=noise)),
        f"fit, groups, {name}": Series(partial(levels, noise=noise)),
        f"curve_fit, rows, {name}": Series(partial(curve, noise=noise)),
        f"curve_fit, groups, {name}": Series(partial(models.grouped, noise=noise)),
        f"arx, steps, {name}": Series(partial(system, tf.arx, noise=noise)),
        f"oe, steps, {name}": Series(partial(system, tf.oe, noise=noise)),
    }


# Questions, each put to a fresh fit


def at_points(make, question, count):
    return partial(getattr(make(), question), table(count))


def conformity(make, count):
    return partial(make().conformity, table(count), lower=-9, upper=99)


def inverse(make, count):
    fit = make()
    ends = make().predict({"t": [0.1, 3.0], "T": [20.0, 20.0]})["value"]
    given = {"given": {"T": scattered(count, 12, 28, seed=3)}} if "T" in fit.calibrated_range else {}
    return partial(fit.inverse, scattered(count, *sorted(ends)), **given)


def written(method, rows):
    return partial(getattr(line(rows, noise=UNIFORM)(), method), Path(FOLDER.name) / method)


def header(rows):
    return partial(line(rows, noise=UNIFORM)().to_c, Path(FOLDER.name) / "sensor.h", inverse=True)


CALIBRATIONS = {label: make for label, (make, _) in FITS.items()} | {
    "two inputs, default noise": partial(tf.fit, "z ~ t * T", table(60)),
    "two inputs, bounded errors": partial(tf.fit, "z ~ t * T", table(60), noise=UNIFORM),
}
for label, make in CALIBRATIONS.items():
    SERIES |= {
        f"predict, points, {label}": Series(partial(at_points, make, "predict"), keeps=True),
        f"new_reading, points, {label}": Series(partial(at_points, make, "new_reading"), keeps=True),
        f"inverse, readings, {label}": Series(partial(inverse, make), keeps=True),
    }
LINE = partial(tf.fit, "y ~ t", table(60), noise=UNIFORM)
SERIES |= {
    "band, points": Series(partial(at_points, LINE, "band")),
    "apply, points": Series(partial(at_points, LINE, "apply")),
    "check, readings": Series(partial(at_points, LINE, "check")),
    "conformity, points": Series(partial(conformity, LINE)),
    "report, rows": Series(partial(written, "report")),
    "save, rows": Series(partial(written, "save")),
    "to_c, rows": Series(header),
}


# Quantities


def stated(count):
    return tf.Quantity(scattered(count, 1, 2), noise=UNIFORM)


SERIES |= {
    "Quantity.table, elements": Series(lambda count: (np.sqrt(stated(count)) / stated(count)).table),
    "Quantity.table, inverse readings": Series(lambda count: partial(power, LINE(), count)),
    "Quantity.mean, elements": Series(lambda count: lambda: stated(count).mean().table()),
    "Quantity.sample, draws": Series(lambda count: partial(np.sqrt(stated(1)).sample, count)),
    "covariance, elements": Series(lambda count: partial(tf.covariance, [stated(count)])),
}


# Filters and loops


def tracker(**options):
    return tf.Filter(A=0.6, B=1, C=1, process_noise=UNIFORM, measurement_noise=UNIFORM, initial=(-1, 1), **options)


def filtered(method, steps, **options):
    u = scattered(steps, -1, 1)
    y = signal.lfilter([0, 1], [1, -0.6], u + errors(steps)) + errors(steps, seed=2)
    return partial(getattr(tracker(**options), method), y, u)


@cache
def plant():
    return system(tf.arx, 200, UNIFORM)()


SERIES |= {
    "Filter.run, steps": Series(partial(filtered, "run")),
    "Filter.run, steps, guaranteed box alone": Series(partial(filtered, "run", risk=None)),
    "Filter.smooth, steps": Series(partial(filtered, "smooth")),
    "Filter.forecast, steps": Series(lambda steps: partial(tracker().forecast, steps, u=np.zeros(steps))),
    "SystemFit.simulate, steps": Series(lambda steps: partial(plant().simulate, scattered(steps, -1, 1))),
    "SystemFit.bode, frequencies": Series(lambda count: partial(plant().bode, np.linspace(0.1, 3, count))),
    "Loop.step, steps": Series(lambda steps: partial(plant().feedback(0.2).step, steps)),
    "tune, steps of the record": Series(lambda steps: system(tf.arx, steps, UNIFORM)().tune),
}
