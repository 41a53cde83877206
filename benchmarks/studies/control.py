"""Whether a loop's limits hold the true plant's margins, as python-control finds them, and how long they take.

python -m benchmarks.studies.control [RECORDS]
"""

import sys
import time

import numpy as np

import tightfit as tf
from tests.references import loops

BOUND = 0.1
TARGET = 1.6
NOISES = {"Gaussian()": tf.Gaussian(), "Uniform": tf.Uniform(bound=BOUND), "Bounded": tf.Bounded(bound=BOUND)}


def trial(plant, noise, seed):
    """Which limits hold, for the controller that is tuned on one record; and the seconds for tuning and for margins."""
    fit = tf.arx(**loops.record(*plant, seed, bound=BOUND), noise=noise, model_error=0)
    start = time.process_time()
    loop = fit.tune("PI", sensitivity_peak=TARGET)
    tuned = time.process_time()
    table = loop.table()
    seconds = [tuned - start, time.process_time() - tuned]
    true = loops.margins(loops.system(*plant) * loop.controller)
    probable = (table["lower"] <= true) & (true <= table["upper"])
    guaranteed = (table["worst_lower"] <= true) & (true <= table["worst_upper"])
    return [*probable, guaranteed.all(), true[0] <= TARGET, *seconds]


if __name__ == "__main__":
    records = int(sys.argv[1]) if sys.argv[1:] else 12
    print("noise: peak, gain, phase, delay, all guaranteed, target met, seconds to tune, seconds for margins")
    for name, noise in NOISES.items():
        plants = [plant for plant in loops.PLANTS.values() for _ in range(records)]
        found = [trial(plant, noise, seed) for seed, plant in enumerate(plants)]
        print(f"{name}, {len(found)} records:", np.mean(found, axis=0).round(2))
