"""Slides 35 and 36: radius against risk, by exact volumes at 3 parameters and by sampling at 6."""

import numpy as np
from matplotlib import pyplot

import tightfit as tf

rng = np.random.default_rng(35)
figure, panels = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, (n, m, method) in zip(panels, [(3, 13, "volume"), (6, 300, "auto")], strict=True):
    X = rng.standard_normal((m, n))
    problem = tf.Problem(X, X @ np.ones(n) + rng.uniform(-0.5, 0.5, m), noise=tf.Uniform(bound=0.5))
    curve = problem.tradeoff([0.9, 0.5, 0.3, 0.1, 0.05, 0.01, 1e-3, 1e-4, 1e-6], method=method)
    share = curve.radius_at(0.05) / curve.worst_case.radius
    curve.plot(ax).set_title(f"n = {n}, m = {m}: {share:.0%} of the radius at a risk of 0.05")
figure.savefig("tradeoff_curves.png", dpi=120)
