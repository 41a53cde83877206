"""Coverage of the joint 95 % Bode and step envelopes on plants outside the model's class, and their cost inside it.

python -m benchmarks.studies.model_error [RECORDS]
"""

import sys

import numpy as np

import tightfit as tf
from tests.references.plants import IN_CLASS, OUT_OF_CLASS, holds

CONDITIONS = {"white": {}, "coloured": {"pole": 0.8}, "coloured, closed loop": {"pole": 0.8, "closed_loop": True}}
FREQUENCIES = np.geomspace(0.003, 3, 30)
STEPS = 100


def measured(case, record):
    """Whether each envelope holds the plant, without and with a model error; and how much wider that makes them."""
    fits = [tf.arx(**record, **case.orders, model_error=stated) for stated in (0, None)]
    bodes = [fit.bode(FREQUENCIES) for fit in fits]
    widths = [(bode.magnitude.table["upper"] - bode.magnitude.table["lower"]).to_numpy() for bode in bodes]
    in_band = abs(case.response(FREQUENCIES)) > 0.5**0.5
    step = holds(fits[1].step(STEPS).table, case.plant.response(np.ones(STEPS)))
    return *map(case.is_within, bodes), step, (widths[1] / widths[0])[in_band].max()


def main(count):
    print(f"{'':44s} Bode, orders right   Bode   step   widening in the bandwidth: median, most")
    for number, (name, case) in enumerate((IN_CLASS | OUT_OF_CLASS).items()):
        for kind, (condition, noise) in enumerate(CONDITIONS.items()):
            records = (
                case.record(np.random.default_rng([number, kind, seed, count]), **noise) for seed in range(count)
            )
            *held, widening = np.transpose([measured(case, record) for record in records])
            shares = "{:18.2f} {:6.2f} {:6.2f}".format(*np.mean(held, axis=1))
            print(
                f"{name + ', ' + condition:44s} {shares} {np.median(widening):10.1f} {widening.max():5.1f}", flush=True
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
