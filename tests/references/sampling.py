"""Independent draws by rejection, and what they say about a ball."""

import numpy as np
from scipy import optimize, stats


def simulated(n, m, seed, bound=0.5):
    """Gaussian regressors with uniform errors: X, y and the truth."""
    rng = np.random.default_rng(seed)
    X, truth = rng.standard_normal((m, n)), rng.standard_normal(n)
    return X, X @ truth + rng.uniform(-bound, bound, m), truth


def rejection(accept, lower, upper, count, seed=1):
    """`count` uniform draws from the points of a box that `accept` passes."""
    rng, kept = np.random.default_rng(seed), []
    while sum(map(len, kept)) < count:
        points = rng.uniform(lower, upper, (100_000, len(lower)))
        kept.append(points[accept(points)])
    return np.concatenate(kept)[:count]


def polytope_draws(X, y, bound, count, seed=1):
    """Uniform draws from |y − X x| <= bound, out of the box that SciPy finds for it."""
    G, h = np.vstack([X, -X]), np.concatenate([y + bound, bound - y])
    ends = [
        [sign * optimize.linprog(sign * goal, G, h, bounds=(None, None)).fun for goal in np.eye(X.shape[1])]
        for sign in (1, -1)
    ]
    lower, upper = np.array(ends)
    near = G @ (upper + lower) / 2 + np.abs(G) @ (upper - lower) / 2 > h
    return rejection(lambda points: (points @ G[near].T <= h[near]).all(axis=1), lower, upper, count, seed)


def distances(draws, center, norm=np.inf, scale=1.0):
    return np.linalg.norm((draws - center) / scale, norm, axis=1)


def optimal_radius(draws, risk, start, norm=np.inf, scale=1.0, basis=None):
    """The least (1 − risk) quantile of the distance, over centres start + basis @ t, by Nelder and Mead."""
    basis = np.diag(draws.std(axis=0)) if basis is None else basis

    def radius(t):
        return np.quantile(distances(draws, start + basis @ t, norm, scale), 1 - risk)

    size = basis.shape[1]
    options = {"initial_simplex": 0.1 * np.eye(size + 1, size), "maxfev": 40 * size, "xatol": 1e-3, "fatol": np.inf}
    return optimize.minimize(radius, np.zeros(size), method="Nelder-Mead", options=options).fun


def at_most(misses, trials, risk):
    """Whether so many misses are compatible with a rate of at most `risk`."""
    return stats.binom.sf(misses - 1, trials, risk) > 1e-3


def holds(estimate, draws):
    """Whether the estimate's ball and its limits both leave out no more of the draws than the risk allows."""
    outside = distances(draws, estimate.center, estimate.norm, estimate.scale) > estimate.radius
    outside |= ((draws < estimate.lower) | (draws > estimate.upper)).any(axis=1)
    return at_most(outside.sum(), len(draws), estimate.risk)


def covers(estimate, truth):
    return bool(((estimate.lower <= truth) & (truth <= estimate.upper)).all())
