"""Sums of errors beside emcee, and outliers beside an integer programme."""

import emcee
import numpy as np
from scipy import optimize, sparse

import tightfit as tf
from benchmarks.harness import Case, clock, seconds
from benchmarks.problems import BOUND, density_of, effective_size, problem

EFFECTIVE = 20_000
#: Enough of our draws to measure how alike those of one chain are.
DRAWS = 128_000
#: emcee is tried with each number of walkers. They start in a ball of this size, and settle before they are timed.
WALKERS = (32, 256)
START_SPREAD = 0.01
SETTLING_STEPS = 1000
TIMED_STEPS = 3000
SOFTENED = tf.Uniform(bound=BOUND) + tf.Gaussian(sd=BOUND / 20)


def sampler_seconds(X, y):
    """For the effective draws, ours and emcee's at its best number of walkers, both on our compiled density."""
    rng = np.random.default_rng(0)
    sampler = density_of(tf.Problem(X, y, noise=SOFTENED)).sampler(rng)
    size = X.shape[1]

    def for_effective(elapsed, paths):
        return elapsed / sum(map(effective_size, paths[:16])) * 16 / len(paths) * EFFECTIVE

    def theirs(count):
        ensemble = emcee.EnsembleSampler(count, size, sampler._log_density, vectorize=True)
        settled = ensemble.run_mcmc(START_SPREAD * rng.standard_normal((count, size)), SETTLING_STEPS, store=False)
        start = clock()
        ensemble.run_mcmc(settled, TIMED_STEPS)
        return for_effective(clock() - start, ensemble.get_chain().swapaxes(0, 1))

    draws = sampler.draw(DRAWS)
    paths = [draws.points[draws.chain == chain] for chain in np.unique(draws.chain)]
    ours = for_effective(seconds(lambda: sampler.draw(DRAWS)), paths)
    return ours, min(map(theirs, WALKERS))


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


def calibration(rows):
    """A quadratic with a resolution, an uncertainty for each row and a reference's errors; and one for each day."""
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, rows)
    u = rng.uniform(0.003, 0.01, rows)
    data = {"x": x, "y": (1 + 2 * x + 0.1 * x**2 + u * rng.standard_normal(rows)).round(2), "u": u}
    noise = (
        tf.Rounded(step=0.01)
        + tf.Gaussian(sd="u")
        + tf.Shared(tf.Uniform(bound=0.05))
        + tf.Shared(tf.Uniform(bound=4e-4), times="x")
    )
    days = tf.Shared(tf.Gaussian(), by=np.arange(rows) // 10)
    for name, model in (("two shared errors", noise), ("two shared errors and days of unknown size", noise + days)):
        yield Case(f"A sum with {name}, 3 × {rows:,}", lambda model=model: tf.fit("y ~ x + I(x**2)", data, noise=model))


def cases():
    for rows in (50, 500, 5000):
        yield from calibration(rows)
    for n, m in [(3, 300), (10, 300)]:
        ours, theirs = sampler_seconds(*problem(n, m))
        yield Case(f"{EFFECTIVE:,} effective draws under a sum, {n} × {m}", ours, "emcee", theirs)
    X, y = problem(3, 300)
    options = {"noise": tf.Uniform(bound=BOUND), "outliers": 3}
    yield Case(
        "Guaranteed box, 3 outliers, 3 × 300",
        lambda: tf.Problem(X, y, **options).worst_case(),
        "HiGHS",
        lambda: integer_box(X, y, 3),
    )
    yield Case("Both boxes, 3 outliers, 3 × 300", lambda: tf.estimate(X, y, **options))
