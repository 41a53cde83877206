"""Slide 42: the inscribed-ellipsoid relaxation beside the optimum, for 4 parameters and 200 readings."""

import numpy as np
from matplotlib import pyplot

import tightfit as tf

rng, risks = np.random.default_rng(42), [0.6, 0.4, 0.2, 0.1, 0.05, 0.02, 0.01]
X = rng.standard_normal((200, 4))
problem = tf.Problem(X, X @ np.ones(4) + rng.uniform(-0.5, 0.5, 200), noise=tf.Uniform(bound=0.5))
ax = problem.tradeoff(risks, method="volume").plot()
ax.plot(risks, problem.tradeoff(risks, method="ellipsoid").radii, "C2.-", label="with the relaxation's centre")
ax.legend(loc="lower left")
pyplot.savefig("relaxation.png", dpi=120)
