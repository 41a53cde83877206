"""Learned errors beside emcee, and outliers beside an integer programme."""

import time

import emcee
import numpy as np
from scipy import optimize, sparse

import tightfit as tf
from benchmarks.harness import Case, seconds
from benchmarks.problems import BOUND, effective_size, problem

EFFECTIVE = 20_000


def sampler_seconds(X, y):
    """For the effective draws, ours and emcee's at its best number of walkers, both on our compiled density."""
    chains = tf.Problem(X, y).posterior.sampler(np.random.default_rng(0))
    walkers, size = chains.points.shape

    def for_effective(elapsed, paths):
        return elapsed / sum(map(effective_size, paths[:16])) * 16 / len(paths) * EFFECTIVE

    def theirs(count):
        ensemble = emcee.EnsembleSampler(count, size, chains._log_density, vectorize=True)
        start = time.perf_counter()
        ensemble.run_mcmc(chains.points[:count], 3000)
        return for_effective(time.perf_counter() - start, ensemble.get_chain().swapaxes(0, 1))

    paths = chains.draw(500 * walkers).points.reshape(walkers, -1, size)
    return for_effective(seconds(lambda: chains.draw(500 * walkers)), paths), min(map(theirs, (32, walkers)))


def integer_box(X, y, k):
    """One binary variable for each row lets it go. The peer is told a box that holds the answer, for its big M."""
    (m, n), slack = X.shape, sparse.eye(len(X)) * 0.5 * np.abs(X).sum(axis=1).max()
    rows = [
        (sparse.hstack([X, -slack]), -np.inf, y + BOUND),
        (sparse.hstack([X, slack]), y - BOUND, np.inf),
        (np.r_[np.zeros(n), np.ones(m)], 0, k),
    ]
    middle = np.linalg.lstsq(X, y)[0]
    ends, whole = (np.r_[middle - 0.25, np.zeros(m)], np.r_[middle + 0.25, np.ones(m)]), np.arange(n + m) >= n
    goals = np.r_[np.eye(n, n + m), -np.eye(n, n + m)]
    return [optimize.milp(goal, constraints=rows, bounds=ends, integrality=whole).fun for goal in goals]


def cases():
    for n, m in [(3, 300), (3, 3000), (10, 3000), (3, 300_000)]:
        X, y = problem(n, m)
        yield Case(f"Learned(), {n} × {m:,}", lambda X=X, y=y: tf.estimate(X, y, scale="auto"))
    for n, m in [(3, 300), (10, 300)]:
        ours, theirs = sampler_seconds(*problem(n, m))
        yield Case(f"{EFFECTIVE:,} effective learned draws, {n} × {m}", ours, "emcee", theirs)
    X, y = problem(3, 300)
    options = {"noise": tf.Uniform(bound=BOUND), "outliers": 3}
    yield Case(
        "Guaranteed box, 3 outliers, 3 × 300",
        lambda: tf.Problem(X, y, **options).worst_case(),
        "HiGHS",
        lambda: integer_box(X, y, 3),
    )
    yield Case("Both boxes, 3 outliers, 3 × 300", lambda: tf.estimate(X, y, **options))
