"""Regressors of several kinds, with uniform errors within ±0.5."""

import numpy as np

BOUND = 0.5


def regressors(kind, n, m, rng):
    if kind == "sorted polynomial":
        return np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, m), n - 1)
    if kind == "±1 inputs":
        return np.lib.stride_tricks.sliding_window_view(rng.choice([-1.0, 1.0], m + n - 1), n).copy()
    if kind == "lagged outputs":
        from scipy.signal import lfilter

        signal = lfilter([1], [1, -1.5, 0.7], rng.standard_normal(m + n - 1))
        return np.lib.stride_tricks.sliding_window_view(signal, n).copy()
    if kind == "repeated rows":
        return np.repeat(rng.standard_normal((m // 10, n)), 10, axis=0)
    return rng.standard_normal((m, n))


def problem(n, m, kind="Gaussian", seed=2027):
    """X and y."""
    rng = np.random.default_rng([seed, n, m])
    X = regressors(kind, n, m, rng)
    return X, X @ rng.standard_normal(n) + rng.uniform(-BOUND, BOUND, len(X))


def density_of(posed):
    """What gives a problem's draws. In release 0.2.0, which `--against` may run, that is the posterior itself."""
    return getattr(posed.posterior, "density", posed.posterior)


def effective_size(chain):
    """What one chain (steps × coordinates) is worth for the median coordinate, by Geyer's initial sequence."""
    centred = chain - chain.mean(axis=0)
    power = np.abs(np.fft.rfft(centred, 2 * len(chain), axis=0)) ** 2
    covariance = np.fft.irfft(power, axis=0)[: len(chain) // 2 * 2]
    pairs = (covariance[::2] + covariance[1::2]) / covariance[0]
    times = 2 * (pairs * np.cumprod(pairs > 0, axis=0)).sum(axis=0) - 1
    return len(chain) / max(float(np.median(times)), 1.0)
