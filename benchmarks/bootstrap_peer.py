"""A bootstrap filter from `particles`, which needs NumPy 1 and so an environment of its own.

Arguments: a file with A, G, C, w, v, u and y, and the number of particles. Prints the seconds for a step.
"""

import sys
import time

import numpy as np
import particles
from particles.collectors import Moments

given, count = dict(np.load(sys.argv[1])), int(sys.argv[2])
A, G, C, w, v, u, y = (given[name] for name in "AGCwvuy")
rng = np.random.default_rng(0)


class Model(particles.FeynmanKac):
    def M0(self, N):
        return rng.uniform(-3, 3, (N, len(A)))

    def M(self, t, xp):
        return xp @ A.T + u[t - 1] + rng.uniform(-w, w, (len(xp), G.shape[1])) @ G.T

    def logG(self, t, xp, x):
        return np.where((np.abs(y[t] - x @ C.T) <= v).all(axis=1), 0.0, -np.inf)


def box(weights, x):
    """A cube in standard units about the mean, which is less than tightfit does."""
    alive = x[weights > 0].T.copy()
    mean, spread = alive.mean(axis=1, keepdims=True), alive.std(axis=1, keepdims=True)
    return mean, spread * np.quantile((np.abs(alive - mean) / spread).max(axis=0), 0.95)


for steps in (5, len(y)):
    start = time.process_time()
    particles.SMC(fk=Model(steps), N=count, collect=[Moments(mom_func=box)]).run()
print((time.process_time() - start) / len(y))
