"""Measurement equations, beside the Monte Carlo methods of SUNCAL and MetroloPy.

Set SUNCAL_PYTHON to an interpreter that has `suncal` and `metrolopy` for those comparisons.
"""

import os

import numpy as np

import tightfit as tf
from benchmarks import quantity_peer
from benchmarks.cases.curves import FITS
from benchmarks.harness import Case, Measured, python

#: tightfit's own number, which gives the peers' limits the same scatter.
DRAWS = 100_000


def ten_inputs():
    inputs = [tf.Quantity(value, noise=tf.Uniform(bound=quantity_peer.BOUND)) for value in quantity_peer.VALUES]
    result = quantity_peer.equation(inputs, np)
    return result.table(), result.budget()


def peer(name):
    if "SUNCAL_PYTHON" not in os.environ:
        return None
    run = python(quantity_peer.__file__, name.lower(), DRAWS, interpreter=os.environ["SUNCAL_PYTHON"])
    return Measured(lambda: float(run()))


def power(probe, count):
    """A flow times the difference of two temperatures, which one calibrated probe has read."""
    cold = np.linspace(2, 4, count)
    flow = tf.Quantity(np.full(count, 0.52), noise=tf.Uniform(bound=0.005))
    return (flow * (probe.quantity(inverse=cold + 3) - probe.quantity(inverse=cold))).table()


def cases():
    for name in ("SUNCAL", "MetroloPy"):
        note = "ours has guaranteed limits and a budget too"
        yield Case(f"An equation of ten inputs, {DRAWS:,} draws", ten_inputs, name, peer(name), note)
    for label in ("line, default noise", "line, bounded errors"):
        probe = FITS[label][0]()
        for count in (1, 1000):
            work = f"An equation of two inverse readings, {count:,} at once, {label}"
            yield Case(work, lambda probe=probe, count=count: power(probe, count))
