"""Identification beside SIPPY.

Set SIPPY_PYTHON to an interpreter that has `sippy_unipi` for that comparison.
"""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import signal

import tightfit as tf
from benchmarks.harness import Case, python
from tests.references.plants import PLANTS

PLANT = PLANTS["second, slow"]
STEP = 0.5


def rounded(steps):
    """From rest, since SIPPY assumes that."""
    u = np.random.default_rng(0).uniform(-1, 1, steps)
    return {"u": u, "y": np.round(PLANT.response(u) / STEP) * STEP}


def sippy(record):
    """Its time, and its largest error in the a's."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "record.npz"
        np.savez(path, **record)
        printed = python(Path(__file__).parent.parent / "sippy_peer.py", path, interpreter=os.environ["SIPPY_PYTHON"])()
    seconds, *a = map(float, printed.splitlines()[-1].split())
    return seconds, np.abs(a - PLANT.a).max()


def cases():
    for steps in (2000, 20_000, 200_000):
        record = rounded(steps)
        fit = partial(tf.oe, **record, **PLANT.orders, noise=tf.Rounded(step=STEP))
        work = f"oe, both boxes, 4 parameters, {steps:,} steps"
        if steps == 2000 and "SIPPY_PYTHON" in os.environ:
            theirs, error = sippy(record)
            ours = np.abs(fit().params.iloc[:2] - PLANT.a).max()
            yield Case(work, fit, "SIPPY, point estimate", theirs, f"error in the a's {ours:.0e}, SIPPY's {error:.0e}")
        else:
            yield Case(work, fit)
    yield Case("arx, default noise, 2,000 steps", partial(tf.arx, **rounded(2000), **PLANT.orders))
    yield Case("orders, 2,000 steps", partial(tf.orders, **rounded(2000)))

    for steps in (300, 100_000):
        rng = np.random.default_rng(0)
        u = rng.choice([-1.0, 1.0], steps)
        y = signal.lfilter([1], [1, -1.2, 0.5], np.convolve(u, [0, 1, 0.4])[:steps] + rng.uniform(-0.1, 0.1, steps))
        fit = partial(tf.arx, u=u, y=y, na=2, nb=2, noise=tf.Uniform(bound=0.1))
        yield Case(f"ARX(2, 2), {steps:,} steps", fit)
    yield Case("Its Bode envelope", fit().bode)
    yield Case("Its step envelope", fit().step)
