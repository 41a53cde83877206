"""The coverage of a chain of two calibrations: python -m benchmarks.studies.chains [RECORDS] [uniform]

A standard is calibrated against a reference, and a probe against that standard. The control drops the errors.
"""

import sys

import numpy as np

import tightfit as tf

FIRST = np.linspace(0, 100, 6)
SECOND = np.linspace(10, 90, 9)
TRUTH = 70.0
#: The bounds of the reference's error and of each instrument's readings, in about the same unit.
REFERENCE, STANDARD, PROBE = 0.02, 0.04, 0.03


def record(rng, is_bounded):
    """Whether each pair of limits holds the truth."""

    def noise(bound):
        return tf.Uniform(bound=bound) if is_bounded else tf.Gaussian(sd=bound)

    def errors(bound, count):
        return rng.uniform(-bound, bound, count) if is_bounded else rng.normal(0, bound, count)

    stated = noise(STANDARD) + tf.Shared(noise(REFERENCE), name="reference")
    readings = 1 + FIRST + errors(REFERENCE, 1) + errors(STANDARD, len(FIRST))
    standard = tf.fit("mV ~ t", {"t": FIRST, "mV": readings}, noise=stated)
    t = standard.quantity(inverse=1 + SECOND + errors(STANDARD, len(SECOND)))
    shown = 0.3 + 1.01 * SECOND + errors(PROBE, len(SECOND))
    probe = tf.fit("shown ~ t", {"t": t, "shown": shown}, noise=noise(PROBE))
    control = tf.fit("shown ~ t", {"t": t.value, "shown": shown}, noise=tf.Gaussian())
    later = probe.quantity(inverse=0.3 + 1.01 * TRUTH, exact=True)
    tables = {
        "the probe's fit": probe.inverse(0.3 + 1.01 * TRUTH, exact=True),
        "its quantity": later.table(),
        "probe less standard": (later - standard.quantity(inverse=1 + TRUTH, exact=True) + TRUTH).table(),
        "control": control.inverse(0.3 + 1.01 * TRUTH, exact=True),
    }
    found = {name: table["lower"].item() <= TRUTH <= table["upper"].item() for name, table in tables.items()}
    worst = tables["its quantity"]
    return found | {"guaranteed": worst["worst_lower"].item() <= TRUTH <= worst["worst_upper"].item()}


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    is_bounded = sys.argv[2:] == ["uniform"]
    rng = np.random.default_rng(0)
    records = []
    for _ in range(count):
        try:
            records.append(record(rng, is_bounded))
        except tf.NoiseModelError:  # the test of a stated distribution refuses a few good records
            continue
    print(
        f"{len(records)} records:",
        ", ".join(f"{key} {np.mean([one[key] for one in records]):.3f}" for key in records[0]),
    )
