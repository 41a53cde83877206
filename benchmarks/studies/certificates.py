"""Whether certificates keep their word: each way to a radius, over many seeds, on cases whose true risk is known.

python -m benchmarks.studies.certificates [--seeds 200]

At a confidence of 0.99, the true risk should be above the one asked for with about 1 % of the seeds at most, and so
should the floor be above the smallest radius.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

import tightfit as tf
from tests.references.shapes import simplex


class Known(NamedTuple):
    """A problem and a risk, with the true risk of an estimate, and the smallest radius if that is known."""

    problem: tf.Problem
    risk: float
    true_risk: Callable[[tf.Estimate], float]
    smallest: float


def on_simplex(size, risk):
    shape = simplex(size)
    return Known(tf.Problem(shape.X, shape.y, noise=tf.Rounded(step=2)), risk, shape.risk, shape.radius(risk))


def equally_correlated(size, correlation, risk):
    """Given the part that the coordinates share, they are independent."""
    shared = np.linspace(-12, 12, 2401)
    weights = stats.norm.pdf(shared) * (shared[1] - shared[0])

    def mass(radius):
        faces = (np.outer([1, -1], correlation**0.5 * shared) - radius) / (1 - correlation) ** 0.5
        return weights @ (1 - (1 - special.ndtr(faces).sum(axis=0)) ** size)

    X = np.linalg.inv(np.linalg.cholesky((1 - correlation) * np.eye(size) + correlation))
    y = X @ np.zeros(size)
    problem = tf.Problem(np.vstack([X, np.zeros((9, size))]), [*y, *np.linspace(-2, 2, 9)], noise=tf.Gaussian(sd=1))
    return Known(problem, risk, lambda found: mass(found.radius), optimize.brentq(lambda r: mass(r) - risk, 0.1, 9))


def learned(rows):
    """Eight million of the posterior's own draws give the true risk to 0.15 % of itself."""
    X = np.vander(np.linspace(0, 1, rows), 3)
    problem = tf.Problem(X, np.random.default_rng(0).exponential(size=rows))
    draws = problem.sample(8_000_000)
    inner = problem.estimate(0.15)
    outer = draws[(np.abs(draws - inner.center) > inner.radius).any(axis=1)]
    return Known(problem, 0.05, lambda f: (np.abs(outer - f.center) > f.radius).any(axis=1).sum() / len(draws), np.nan)


CASES = {
    "Simplex of 4, risk 0.05": lambda: on_simplex(4, 0.05),
    "Simplex of 10, risk 0.001": lambda: on_simplex(10, 1e-3),
    "Simplex of 4, risk 1e-4": lambda: on_simplex(4, 1e-4),
    "Simplex of 10, risk 1e-6": lambda: on_simplex(10, 1e-6),
    "Simplex of 20, risk 1e-9": lambda: on_simplex(20, 1e-9),
    "Gaussian, 5 correlated, risk 0.05": lambda: equally_correlated(5, 0.9, 0.05),
    "Gaussian, 5 correlated, risk 1e-9": lambda: equally_correlated(5, 0.9, 1e-9),
    "Default noise, 30 rows, risk 0.05": lambda: learned(30),
}


def row(name, known, seeds):
    found = [known.problem.estimate(known.risk, rng=seed) for seed in range(seeds)]
    exceeded = sum(known.true_risk(estimate) > known.risk for estimate in found)
    cells = [name, found[0].method, f"{exceeded} of {seeds}", "", ""]
    if np.isfinite(known.smallest):
        cells[3] = f"{sum(estimate.certificate.radius_floor > known.smallest for estimate in found)} of {seeds}"
        cells[4] = f"{np.mean([estimate.radius for estimate in found]) / known.smallest - 1:.2%}"
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds = parser.parse_args().seeds
    print("| Case | Route | Risk exceeded | Floor too high | Radius above the smallest |\n|---|---|--:|--:|--:|")
    for name, make in CASES.items():
        print(row(name, make(), seeds), flush=True)
