"""Errors in the inputs, and budgets beside SUNCAL.

Set SUNCAL_PYTHON to an interpreter that has `suncal` for that comparison.
"""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import tightfit as tf
from benchmarks.harness import Case, python

FORMULA = "y ~ x + I(x**2)"
REFERENCE = tf.Shared(tf.Uniform(bound=0.05)) + tf.Shared(tf.Uniform(bound=4e-4), times="x")
SUM = tf.Rounded(step=0.01) + tf.Gaussian(sd="u") + REFERENCE
IN_X = {"x": tf.Gaussian(sd="ux")}
#: So many samples give a standard uncertainty to 1 %. Ours is exact for normal errors, and otherwise at least as good.
SAMPLES = 5000


def calibration(rows):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, rows)
    u = rng.uniform(0.003, 0.01, rows)
    ux = np.full(rows, 0.003)
    y = 1 + 2 * x + 0.1 * x**2 + u * rng.standard_normal(rows)
    return {"x": x + ux * rng.standard_normal(rows), "y": y.round(2), "u": u, "ux": ux}


def suncal(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "record.npz"
        np.savez(path, **data)
        script = Path(__file__).parent.parent / "suncal_peer.py"
        printed = python(script, path, SAMPLES, interpreter=os.environ["SUNCAL_PYTHON"])()
    return map(float, printed.split())


def budget(data, noise):
    return tf.fit(FORMULA, data, noise=noise, input_noise=IN_X).budget({"x": 5})


def cases():
    for rows in (50, 500, 5000):
        fit = partial(tf.fit, FORMULA, calibration(rows), noise=SUM, input_noise=IN_X)
        yield Case(f"A sum, two shared errors and errors in x, 3 × {rows:,}", fit)
    for rows in (50, 5000):
        limits = {"noise": tf.Bounded(bound=0.05), "input_noise": {"x": tf.Bounded(bound=0.015)}}
        yield Case(
            f"Guaranteed box with errors in x, 3 × {rows:,}", partial(tf.fit, FORMULA, calibration(rows), **limits)
        )

    data = calibration(50)
    normal = partial(budget, data, tf.Gaussian(sd="u"))
    whole = partial(budget, data, SUM)
    works = ("Fit and budget, normal errors in x and y, 3 × 50", "The same with rounding and two shared errors")
    if "SUNCAL_PYTHON" not in os.environ:
        yield from map(Case, works, (normal, whole))
        return
    theirs, uncertainty = suncal(data)
    ours = normal().loc["combined", "standard_uncertainty"]
    peer = f"SUNCAL, {SAMPLES:,} samples"
    yield Case(works[0], normal, peer, theirs, f"u = {ours:.5f}; SUNCAL's, which is unweighted, {uncertainty:.5f}")
    yield Case(works[1], whole, peer, theirs, "SUNCAL has only the normal errors")
