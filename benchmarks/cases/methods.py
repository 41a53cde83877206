"""The methods and small risks, on the same problems."""

import numpy as np
from scipy import optimize, stats

import tightfit as tf
from benchmarks.harness import Case
from benchmarks.problems import BOUND, problem


def scipy_radius(covariance):
    def mass(r):
        ends = np.full(len(covariance), r)
        return stats.multivariate_normal.cdf(ends, cov=covariance, lower_limit=-ends, abseps=3e-4, rng=0) - 0.95

    return optimize.brentq(mass, *covariance.diagonal().max() ** 0.5 * np.array([1.9, 4]), rtol=2e-3)


def cases():
    for n, m in [(3, 13), (4, 200), (6, 300)]:
        posed = tf.Problem(*problem(n, m), noise=tf.Uniform(bound=BOUND))
        best = posed.estimate(method="volume").certificate.radius_floor
        for method in ("volume", "auto", "spsa", "scenario", "ellipsoid"):
            note = f"radius {posed.estimate(method=method).radius / best - 1:.1%} above the optimum"
            yield Case(f"{method}, {n} × {m}", lambda p=posed, m=method: p.estimate(method=m), note=note)
    posed = tf.Problem(*problem(20, 2000), noise=tf.Uniform(bound=BOUND))
    for risk in (1e-3, 1e-6, 1e-9, 1e-12):
        yield Case(f"Risk {risk:g}, 20 × 2,000", lambda risk=risk: posed.estimate(risk))
    for n in (6, 20):
        X, y = problem(n, 2000, "lagged outputs")
        covariance = np.linalg.inv(X.T @ X) * 0.29**2
        yield Case(
            f"Gaussian joint box, {n} correlated parameters",
            lambda X=X, y=y: tf.estimate(X, y, noise=tf.Gaussian()),
            "SciPy's normal cdf",
            lambda c=covariance: scipy_radius(c),
        )
