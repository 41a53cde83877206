"""Simulated coverage of `inverse` at both ends of a calibration over three decades, with errors of 3 % of the value.

    python -m benchmarks.studies.proportions [RECORDS]

Each record has 6 to 10 standards. The last model is the negative control, which weights all the rows alike.
"""

import sys

import numpy as np

import tightfit as tf

NOISES = [tf.Gaussian(times="x"), tf.Gaussian(times="y"), tf.Learned(times="y"), tf.Gaussian()]
ENDS = np.array([1.5, 800.0])
SHARE = 0.03


def covered(noise, rng):
    """Whether the limits of a fresh reading hold its input, at each end."""
    x = np.append(np.geomspace(1, 1000, rng.integers(6, 11)), ENDS)
    y = 2 * x * (1 + SHARE * rng.standard_normal(len(x)))
    found = tf.fit("y ~ x", {"x": x[:-2], "y": y[:-2]}, noise=noise).inverse(y[-2:])
    return (found["lower"].to_numpy() <= ENDS) & (found["upper"].to_numpy() >= ENDS)


def main(records):
    print("| Noise | Low end | High end |\n|---|--:|--:|")
    for noise in NOISES:
        rng = np.random.default_rng(0)
        low, high = np.mean([covered(noise, rng) for _ in range(records)], axis=0)
        print(f"| `{noise}` | {low:.3f} | {high:.3f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
