"""Coverage of the joint 95 % Bode and step envelopes on plants outside the model's class, and their cost inside it.

python -m benchmarks.studies.model_error [RECORDS]
"""

import sys

import numpy as np
import pandas as pd

import tightfit as tf
from tests.references.plants import IN_CLASS, OUT_OF_CLASS, holds

CONDITIONS = {"white": {}, "coloured": {"pole": 0.8}, "coloured, closed loop": {"pole": 0.8, "closed_loop": True}}
#: What `orders` picks for four lags leaves an error that hides in the noise, which is the hardest kind to allow for.
NEARLY_RIGHT = {"four lags, nearly right": OUT_OF_CLASS["four lags"]._replace(orders={"na": 2, "nb": 3, "nk": 3})}
FREQUENCIES = np.geomspace(0.003, 3.138, 30)
STEPS = 100


def measured(case, record, is_in_class):
    """Whether each envelope holds the plant. In the class, also how the limits for the right orders compare."""
    fit = tf.arx(**record, **case.orders)
    bode = fit.bode(FREQUENCIES)
    found = {"Bode": case.is_within(bode), "step": holds(fit.step(STEPS).table, case.plant.response(np.ones(STEPS)))}
    if is_in_class:
        right = tf.arx(**record, **case.orders, model_error=0).bode(FREQUENCIES)
        wide, narrow = (one.magnitude.table.eval("upper - lower").to_numpy() for one in (bode, right))
        in_band = abs(case.response(FREQUENCIES)) > 0.5**0.5
        found["Bode, model_error=0"] = case.is_within(right)
        found["box"] = holds(fit.table().iloc[: len(case.plant.params)], case.plant.params)
        found["widening"] = (wide / narrow)[in_band].max()
    return found


def summary(name, found):
    """How many records each kind of limits held, and the largest widening within the bandwidth."""
    table = pd.DataFrame(found)
    widening = table.pop("widening") if "widening" in table else None
    line = f"{name}, of {len(table)}: " + "; ".join(f"{kind} {held}" for kind, held in table.sum().items())
    if widening is None:
        return line
    return f"{line}; widening: median {widening.median():.1f}, most {widening.max():.1f}, over 3 in {sum(widening > 3)}"


def main(count):
    pooled = {"In the class": [], "Outside it": []}
    for number, (name, case) in enumerate((IN_CLASS | OUT_OF_CLASS | NEARLY_RIGHT).items()):
        for kind, (condition, noise) in enumerate(CONDITIONS.items()):
            records = (case.record(np.random.default_rng([number, kind, seed]), **noise) for seed in range(count))
            found = [measured(case, record, name in IN_CLASS) for record in records]
            pooled["In the class" if name in IN_CLASS else "Outside it"] += found
            print(summary(f"{name}, {condition}", found), flush=True)
    for name, found in pooled.items():
        print(summary(name, found))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
