"""Coverage with a parameter for each group: `python -m benchmarks.studies.groups [RECORDS]`.

Thirty decays each have their own amplitude and rate, and one baseline in common, in which their biases would add up.
"""

import sys

import numpy as np

import tightfit as tf

RUNS = 30
ROWS = 10
SD = 0.05
BASELINE = 0.3


def trial(seed):
    """Whether the joint limits hold the truth, and the error of the baseline's mean in standard deviations."""
    rng = np.random.default_rng(seed)
    run = np.repeat(np.arange(RUNS), ROWS)
    t = np.tile(np.linspace(0, 5, ROWS), RUNS)
    a = rng.uniform(1, 3, RUNS)
    k = rng.uniform(0.6, 1.2, RUNS)
    y = a[run] * np.exp(-k[run] * t) + BASELINE + rng.normal(0, SD, len(t))
    start = {"a": 1, "k": 1, "c": 0}
    fit = tf.curve_fit("a[run] * exp(-k[run] * t) + c", {"run": run, "t": t}, y, start=start, noise=tf.Gaussian())
    truth = np.r_[a, k, BASELINE]
    table = fit.table()
    drawn = np.asarray(fit.problem.sample(1000))[:, -1]
    return ((table["lower"] <= truth) & (truth <= table["upper"])).all(), (drawn.mean() - BASELINE) / drawn.std()


if __name__ == "__main__":
    covered, errors = np.transpose([trial(seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 40)])
    print(f"Covered {covered.sum():.0f} of {len(covered)}. Baseline: mean {errors.mean():.2f}, sd {errors.std():.2f}.")
