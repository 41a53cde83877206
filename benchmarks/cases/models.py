"""Groups, several outputs, censored readings and C headers."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import tightfit as tf
from benchmarks.cases.curves import FITS
from benchmarks.harness import Case

BOUND = 0.05
ROWS_IN_RUN = 10
NOISES = {"the default noise": tf.Learned(), "uniform errors": tf.Uniform(bound=BOUND)}


def errors(count, seed=0):
    return np.random.default_rng(seed).uniform(-BOUND, BOUND, count)


def grouped(runs, noise):
    """Decays with an amplitude each, and one rate."""
    run = np.repeat(np.arange(runs), ROWS_IN_RUN)
    t = np.tile(np.linspace(0, 4, ROWS_IN_RUN), runs)
    y = np.linspace(1, 3, runs)[run] * np.exp(-0.7 * t) + errors(len(t))
    options = {"start": {"a": 2, "k": 1}, "bounds": {"a": (0, 9), "k": (0, 3)}, "noise": noise}
    return partial(tf.curve_fit, "a[run] * exp(-k * t)", {"run": run, "t": t}, y, **options)


def censored(rows, noise):
    """A line whose lowest fifth reads "<2"."""
    x = np.linspace(0, 10, rows)
    y = x + errors(rows)
    return partial(tf.fit, "y ~ x", {"x": x, "y": np.where(y < 2, "<2", y.astype(str))}, noise=noise)


def two_outputs(rows, noise):
    u, v = np.random.default_rng(1).uniform(-1, 1, (2, rows))
    data = {"u": u, "v": v, "fx": u + v / 10 + errors(rows), "fy": v - u / 10 + errors(rows, 2)}
    return partial(tf.fit, ["fx ~ u + v", "fy ~ u + v"], data, noise=noise)


def header(make, inverse):
    with tempfile.TemporaryDirectory() as folder:
        make().to_c(Path(folder) / "sensor.h", inverse=inverse)


def cases():
    for name, noise in NOISES.items():
        for runs in (5, 30):
            yield Case(f"`a[run] * exp(-k * t)`, {runs} runs of {ROWS_IN_RUN}, {name}", grouped(runs, noise))
        for rows in (50, 1000):
            yield Case(f"A line with a fifth of {rows:,} readings censored, {name}", censored(rows, noise))
        yield Case(f"Two outputs of 100 rows, {name}", two_outputs(100, noise))
    for label, (make, _) in FITS.items():
        yield Case(f"Fit and `to_c`, {label}", partial(header, make, False))
        yield Case(f"Fit and `to_c` of the inverse, {label}", partial(header, make, True))
