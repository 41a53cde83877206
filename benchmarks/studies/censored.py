"""Coverage with censored readings: `python -m benchmarks.studies.censored [RECORDS] [gaussian]`."""

import sys

import numpy as np

import tightfit as tf

X = np.linspace(0, 10, 40)
TRUTH = np.array([-1, 0.5])
SD = 0.4
LIMIT = 0.5


def is_covered(seed, noise):
    """Whether the joint limits hold the true line."""
    y = TRUTH[0] + TRUTH[1] * X + np.random.default_rng(seed).normal(0, SD, len(X))
    table = tf.fit("y ~ x", {"x": X, "y": np.where(y < LIMIT, f"<{LIMIT}", y.astype(str))}, noise=noise).table()
    return ((table["lower"] <= TRUTH) & (table["upper"] >= TRUTH)).all()


if __name__ == "__main__":
    records = int(sys.argv[1]) if sys.argv[1:] else 100
    noise = tf.Gaussian() if sys.argv[2:] else tf.Learned()
    print(f"Covered {sum(is_covered(seed, noise) for seed in range(records))} of {records}.")
