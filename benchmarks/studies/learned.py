"""Coverage and width of the default noise model, by the true law of the errors.

python -m benchmarks.studies.learned [records]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import stats

import tightfit as tf

LAWS = {
    "uniform": lambda rng, m: rng.uniform(-1, 1, m),
    "uniform + 4 % Gaussian": lambda rng, m: rng.uniform(-1, 1, m) + 0.04 * rng.standard_normal(m),
    "triangular": lambda rng, m: rng.triangular(-1, 0, 1, m),
    "Gaussian cut at 2 sd": lambda rng, m: stats.norm.ppf(rng.uniform(*stats.norm.cdf([-2, 2]), m)),
    "Gaussian": lambda rng, m: rng.standard_normal(m),
    "Laplace": lambda rng, m: rng.laplace(size=m),
    "Student t₃": lambda rng, m: rng.standard_t(3, m),
    "arcsine": lambda rng, m: np.sin(rng.uniform(0, 2 * np.pi, m)),
    "skewed: exponential − 1": lambda rng, m: rng.exponential(size=m) - 1,
    "skewed: right triangle": lambda rng, m: rng.triangular(0, 0, 1, m) - 1 / 3,
    "slightly skewed: gamma(30) − 30": lambda rng, m: rng.gamma(30, size=m) - 30,
    "slightly skewed: beta(1, 1.1)": lambda rng, m: rng.beta(1, 1.1, m) - 1 / 2.1,
}
SIZES = [(1, 30), (3, 30), (1, 300), (3, 300), (10, 300), (1, 3000), (3, 3000), (10, 3000)]


def record(law, n, m, seed):
    """X with a constant column, and y for parameters of zero."""
    rng = np.random.default_rng([seed, n, m, list(LAWS).index(law)])
    return np.c_[np.ones(m), rng.standard_normal((m, n - 1))], LAWS[law](rng, m)


def box(law, n, m, seed, noise):
    return tf.estimate(*record(law, n, m, seed), noise=noise, scale="auto", rng=seed)


def covers(found):
    return (found.lower <= 0).all() and (found.upper >= 0).all()


def width(found, law, n, m, seed):
    """Over that of the joint box of least squares."""
    theirs = box(law, n, m, seed, tf.Gaussian())
    return np.mean((found.upper - found.lower) / (theirs.upper - theirs.lower))


def cell(job):
    *case, records = job
    boxes = [box(*case, seed, tf.Learned()) for seed in range(records)]
    widths = [width(found, *case, seed) for seed, found in enumerate(boxes[:60])]
    return f"{np.mean([*map(covers, boxes)]):.3f} / {np.mean(widths):.2f}"


if __name__ == "__main__":
    records = int(sys.argv[1]) if sys.argv[1:] else 400
    print(f"| Errors | {' | '.join(f'{n} × {m:,}' for n, m in SIZES)} |\n|---|{'--:|' * len(SIZES)}")
    with ProcessPoolExecutor() as pool:
        for law in LAWS:
            print(f"| {law} | {' | '.join(pool.map(cell, [(law, *size, records) for size in SIZES]))} |", flush=True)
