"""Hundreds of parameters."""

import numpy as np

import tightfit as tf
from benchmarks.harness import Case, once
from benchmarks.problems import BOUND, problem

GROUPS = 490
READINGS_IN_GROUP = 10
NOISES = {"uniform errors": tf.Uniform(bound=BOUND), "the default noise": tf.Learned()}


def grouped():
    rng = np.random.default_rng(2027)
    group = np.repeat(np.arange(GROUPS), READINGS_IN_GROUP)
    return {"g": group, "y": rng.standard_normal(GROUPS)[group] + rng.uniform(-BOUND, BOUND, len(group))}


def cases():
    data = grouped()
    few = {name: column[: 3 * READINGS_IN_GROUP] for name, column in data.items()}
    for name, noise in NOISES.items():
        tf.fit("y ~ C(g)", few, noise=noise).table()  # loads the kernels
        seconds = once(lambda noise=noise: tf.fit("y ~ C(g)", data, noise=noise).table())
        yield Case(f"`C(g)` with {GROUPS} groups of {READINGS_IN_GROUP}, {name}", seconds)
    for n, m in [(200, 10_000), (500, 5000)]:
        posed = tf.Problem(*problem(n, m), noise=tf.Bounded(bound=BOUND))
        yield Case(f"Guaranteed box, {n} × {m:,}", once(posed.worst_case))
