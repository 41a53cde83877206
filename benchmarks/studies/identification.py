"""Coverage of the default `arx` wherever the noise enters, and of `oe`; and the width of the guarantee of `oe`.

python -m benchmarks.studies.identification [arx] [loads] [oe] [guarantee]
"""

import sys

import numpy as np
from scipy import stats

import tightfit as tf
from tests.references.plants import LAG, PLANTS, extreme_plants, regulated, wandering

NOISES = {
    "equation": {"equation": 0.1},
    "sensor": {"sensor": 0.1},
    "both": {"equation": 0.1, "sensor": 0.1},
    "both, closed loop": {"equation": 0.1, "sensor": 0.1, "closed_loop": True},
}
#: How many records of each length there are for each plant and noise.
RECORDS = {100: 20, 200: 60, 2000: 8, 20_000: 3}


def holds(fit, plant):
    """An offset, if one was added, is not judged."""
    limits = fit.table().iloc[: len(plant.params)]
    return bool(((limits["lower"] <= plant.params) & (plant.params <= limits["upper"])).all())


def outcome(identify, record, plant):
    """Whether the limits hold the plant. NaN if the record is refused."""
    try:
        return float(holds(identify(**record, **plant.orders), plant))
    except tf.TightfitError:
        return np.nan


def show(title, results):
    """One line for the pool, and the share for each of its parts."""
    pooled = np.concatenate(list(results.values()))
    each = " ".join(f"{np.nanmean(own):.2f}" for own in results.values())
    refused = np.isnan(pooled).sum()
    print(f"{title:38s} covers {np.nanmean(pooled):.3f} of {len(pooled) - refused:4d}, {refused} refused: {each}")


def default_arx():
    for steps, count in RECORDS.items():
        for kind, (name, noise) in enumerate(NOISES.items()):
            results = {}
            for number, (label, plant) in enumerate(PLANTS.items()):
                generators = (np.random.default_rng([steps, kind, number, seed]) for seed in range(count))
                records = (plant.record(steps, rng, uniform=rng.random() < 0.5, **noise) for rng in generators)
                results[label] = [outcome(tf.arx, record, plant) for record in records]
            show(f"arx, {name}, {steps:,} steps", results)


def loads(count=60):
    """A load that is a random walk: of two sizes in open loop, and with three sizes of test signal in a closed one."""
    for identify, record, sizes in (
        (tf.arx, wandering, (0.003, 0.01)),
        (tf.oe, wandering, (0.003, 0.01)),
        (tf.arx, regulated, (0.05, 0.12, 0.3)),
    ):
        for steps in (100, 400, 2000):
            results = {
                size: [outcome(identify, record([steps, seed], steps, size), LAG) for seed in range(count)]
                for size in sizes
            }
            show(f"{identify.__name__}, {record.__name__}, {steps:,} steps", results)


def output_error(steps=300, count=40):
    errors = {
        "Uniform": (stats.uniform(-1, 2), lambda size: tf.Uniform(bound=size)),
        "Gaussian()": (stats.norm(), lambda size: tf.Gaussian()),
        "default, uniform errors": (stats.uniform(-1, 2), lambda size: tf.Learned()),
    }
    for kind, (name, (distribution, noise)) in enumerate(errors.items()):
        results = {}
        for number, (label, plant) in enumerate(PLANTS.items()):
            results[label] = []
            for seed in range(count):
                rng = np.random.default_rng([kind, number, seed])
                u, x = plant.run(steps, rng)
                size = 0.02 * x.std()
                y = x + size * distribution.rvs(steps, rng)
                results[label].append(holds(tf.oe(u=u, y=y, **plant.orders, noise=noise(size)), plant))
        show(f"oe, {name}", results)


def guarantee():
    """Against the box of the set that is linearised at the true plant."""
    rng = np.random.default_rng(0)
    slow = PLANTS["second, slow"]
    fast = PLANTS["second, fast"]
    cases = [(slow, steps, step) for steps, step in ((500, 1), (2000, 0.5), (20_000, 0.25))]
    cases += [(fast, 4000, 2.0**-bits) for bits in (6, 8, 12)]
    for plant, steps, step in cases:
        u, x = plant.run(steps, rng)
        step *= np.ptp(x) if plant is fast else 1
        y = np.round(x / step) * step
        fit = tf.oe(u=u, y=y, **plant.orders, noise=tf.Rounded(step=step))
        box = fit.estimate.worst_case
        linearised = extreme_plants(plant, u, x, y, step / 2, rounds=1)[1]
        peak = fit.bode([2 * np.pi * 5 / 500]).magnitude.table.iloc[0]
        print(
            f"{steps:6,} steps, {np.ptp(x) / step:5.0f} levels: {((box.upper - box.lower) / linearised).max():.2f} of "
            f"the linearised box; envelope {peak['worst_upper'] - peak['worst_lower']:.4f} dB wide"
        )


if __name__ == "__main__":
    studies = {"arx": default_arx, "loads": loads, "oe": output_error, "guarantee": guarantee}
    for chosen in sys.argv[1:] or studies:
        studies[chosen]()
