"""lmfit's fit and confidence intervals for a decay of so many rows. It prints the seconds that they take.

It runs in a process of its own, because importing lmfit after codac can crash the interpreter.
"""

import sys

import numpy as np

from benchmarks.harness import seconds

START = {"a": 1.0, "b": 1.0, "c": 0.0}


def record(rows):
    t = np.linspace(0, 4, rows)
    return t, 2 * np.exp(-0.7 * t) + 0.3 + np.random.default_rng(0).normal(0, 0.05, rows)


def residuals(p, t, y):
    return p["a"].value * np.exp(-p["b"].value * t) + p["c"].value - y


def limits(t, y):
    import lmfit

    minimizer = lmfit.Minimizer(residuals, lmfit.create_params(**START), fcn_args=(t, y))
    return lmfit.conf_interval(minimizer, minimizer.minimize())


if __name__ == "__main__":
    readings = record(int(sys.argv[1]))
    print(seconds(lambda: limits(*readings)))
