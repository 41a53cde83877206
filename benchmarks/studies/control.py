"""Whether a loop's limits hold the true plant's margins, as python-control finds them, and how long they take.

python -m benchmarks.studies.control [RECORDS]
"""

import sys
import time

import numpy as np
import pandas as pd

import tightfit as tf
from tests.references import loops, plants

BOUND = 0.1
TARGET = 1.6
NOISES = {"default": tf.Learned(), "Uniform": tf.Uniform(bound=BOUND), "Bounded": tf.Bounded(bound=BOUND)}
#: The negative control is a loop whose gain is this far past its margin.
PAST_MARGIN = 1.01
SIX_PARAMETERS = ([0, 0.03, 0.02, 0.01], np.poly([0.9, 0.6, 0.3]))


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def trial(fit, plant):
    """Which limits hold, for the controller that is tuned on one fit; and the seconds for that and for its table."""
    try:
        loop, tuning = timed(lambda: fit.tune("PI", sensitivity_peak=TARGET))
    except tf.ConvergenceError:
        return {"refused": True}
    table, judging = timed(loop.table)
    true = loops.margins(plant * loop.controller)
    found = dict((table["lower"] <= true) & (true <= table["upper"])) | {"target met": true[0] <= TARGET}
    if loop.proved_stable:
        found["guaranteed"] = plants.holds(table, true, "worst_")
        past = [factor * loop.controller for factor in (true[1] * PAST_MARGIN) ** np.array([1, -1])]
        unstable = [controller for controller in past if not loops.is_stable(plant * controller)]
        found["unstable loops"] = len(unstable)
        found["of those proved"] = sum(fit.feedback(controller).proved_stable for controller in unstable)
    return found | {"seconds to tune": tuning, "seconds for the table": judging}


def show(name, found):
    table = pd.DataFrame(found).astype(float)
    seconds = table.filter(like="seconds")
    counts = [f"{kind} {count:.0f}" for kind, count in table.drop(columns=seconds.columns).sum().items()]
    times = [f"{kind} {times.median():.2f} (at most {times.max():.2f})" for kind, times in seconds.items()]
    print(f"{name}, of {len(table)}:", "; ".join(counts + times), flush=True)


def main(count):
    for name, noise in NOISES.items():
        found = []
        for seed, plant in enumerate(list(loops.PLANTS.values()) * count):
            found.append(trial(tf.arx(**loops.record(*plant, seed, bound=BOUND), noise=noise), loops.system(*plant)))
        show(f"Right orders, {name}", found)

    found = []
    for seed, case in enumerate(list(plants.OUT_OF_CLASS.values()) * count):
        fit = tf.arx(**case.record(np.random.default_rng(seed), pole=0.8), **case.orders)
        found.append(trial(fit, loops.system(np.r_[0, case.plant.b], np.r_[1, case.plant.a])))
    show("Wrong orders and coloured noise, default", found)

    for name, noise in NOISES.items():
        fit = tf.arx(**loops.record(*SIX_PARAMETERS, 0, steps=1000, bound=BOUND), noise=noise)
        seconds = [timed(lambda fit=fit, kp=kp: str(fit.feedback(([kp, -0.9 * kp], [1, -1]))))[1] for kp in (0.4, 0.5)]
        print("Seconds for a first and a second feedback at six parameters, {}: {:.2f}, {:.2f}".format(name, *seconds))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4)
