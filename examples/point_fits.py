"""Slide 15: three taps from 50 readings with errors within ±0.5, by the central, least-squares and minimax rules."""

import numpy as np
from matplotlib import pyplot

import tightfit as tf

rng, truth = np.random.default_rng(15), np.array([1.25, 2.35, 0.5])
X = np.lib.stride_tricks.sliding_window_view(rng.standard_normal(52), 3)[:, ::-1]
problem = tf.Problem(X, X @ truth + rng.uniform(-0.5, 0.5, 50), noise=tf.Uniform(bound=0.5))
worst, vertices = problem.worst_case(), problem.set.vertices()
points = {
    "truth": (truth, "k*"),
    "centre of the guaranteed box": (worst.center, "C1s"),
    "least squares": (problem.least_squares().params, "C2^"),
    "minimax": (problem.minimax().params, "C3o"),
}

figure, panels = pyplot.subplots(1, 3, figsize=(10, 3.8), layout="constrained")
for ax, (i, j) in zip(panels, [(0, 1), (0, 2), (1, 2)], strict=True):
    ax.tripcolor(vertices[:, i], vertices[:, j], np.zeros(len(vertices)), cmap="Pastel2_r", antialiased=False)
    corner, sides = worst.lower[[i, j]], (worst.upper - worst.lower)[[i, j]]
    ax.add_patch(pyplot.Rectangle(corner, *sides, fill=False, color="C1", label="guaranteed box"))
    for label, (point, style) in points.items():
        ax.plot(point[i], point[j], style, label=label)
    ax.set(xlabel=f"x{i}", ylabel=f"x{j}")
    ax.use_sticky_edges = False
figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
figure.savefig("point_fits.png", dpi=120)
