"""Coverage of the default noise on calibration runs that mix several everyday flaws, none of which the fit is told of.

python -m benchmarks.studies.calibrations [records]
"""

import sys

import numpy as np
import pandas as pd

import tightfit as tf

#: Each record draws one level of each. The input spans 10 to 90, and the slope is about 1.
FACTORS = {
    "order": ["blocks", "cycled", "up and down", "ramp", "random", "decades"],
    "set-points": [4, 6, 11],
    "repeats": [2, 5, 20],
    "true input": ["steady", "wandering", "settling"],
    "recorded input": ["exact", "noisy", "rounded", "noisy and rounded"],
    "errors": ["tiny", "Gaussian", "uniform", "proportional"],
    "decimals": [12, 3, 1],
}


def true_inputs(levels, rng):
    order, points, repeats = levels["order"], levels["set-points"], levels["repeats"]
    count = points * repeats
    values = np.linspace(10, 90, points) + rng.uniform(-0.3, 0.3, points)
    planned = {
        "blocks": np.repeat(values, repeats),
        "cycled": np.resize(values, count),
        "up and down": np.resize(np.r_[values, values[::-1]], count),
        "ramp": np.linspace(10, 90, count),
        "random": rng.uniform(10, 90, count),
        "decades": np.repeat(np.geomspace(0.1, 90, points), repeats),
    }[order]
    settling = 0.2 * np.exp(-(np.arange(count) % repeats) / 3)
    return planned + {"steady": 0, "wandering": rng.normal(0, 0.05, count), "settling": settling}[levels["true input"]]


def outcome(seed):
    """The levels of one record, whether its box covers, and by how many half-widths the truth is off its middle."""
    rng = np.random.default_rng(seed)
    levels = {name: choices[rng.integers(len(choices))] for name, choices in FACTORS.items()}
    true = true_inputs(levels, rng)
    normal = rng.standard_normal(len(true))
    errors = {
        "tiny": 0.002 * normal,
        "Gaussian": 0.03 * normal,
        "uniform": rng.uniform(-0.05, 0.05, len(true)),
        "proportional": 0.001 * true * normal,
    }[levels["errors"]]
    truth = rng.uniform([-1, 0.9], [1, 1.1])
    y = (truth[0] + truth[1] * true + errors).round(levels["decimals"])

    x = true + ("noisy" in levels["recorded input"]) * rng.normal(0, 0.03, len(true))
    if "rounded" in levels["recorded input"]:
        x = x.round(1)
    lower, upper = tf.fit("y ~ x", {"x": x, "y": y}).table()[["lower", "upper"]].to_numpy().T
    distance = (np.abs(2 * truth - lower - upper) / (upper - lower)).max()
    return levels | {"covers": distance <= 1, "distance": distance}


if __name__ == "__main__":
    found = pd.DataFrame(outcome(seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 2000))
    print(f"Coverage {found['covers'].mean():.3f}. The worst miss is {found['distance'].max():.1f} half-widths off.")
    for factor in FACTORS:
        print(factor, found.groupby(factor)["covers"].mean().round(3).to_dict())
