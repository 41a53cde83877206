"""lmfit's fit and confidence intervals for a decay. It prints the seconds that they take.

It runs in a process of its own, because importing lmfit after codac can crash the interpreter.
"""

import numpy as np

from benchmarks.harness import seconds

T = np.linspace(0, 4, 50)
Y = 2 * np.exp(-0.7 * T) + 0.3 + np.random.default_rng(0).normal(0, 0.05, len(T))
START = {"a": 1.0, "b": 1.0, "c": 0.0}


def residuals(p):
    return p["a"].value * np.exp(-p["b"].value * T) + p["c"].value - Y


def limits():
    import lmfit

    minimizer = lmfit.Minimizer(residuals, lmfit.create_params(**START))
    return lmfit.conf_interval(minimizer, minimizer.minimize())


if __name__ == "__main__":
    print(seconds(limits))
