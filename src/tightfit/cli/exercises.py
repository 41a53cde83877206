"""Small problems that between them call every kernel, with the types of argument that real problems give it.

numba compiles a kernel for the types that it is called with, so the way to compile it is to call it.
"""

from functools import partial

import numpy as np

import tightfit as tf
from tightfit._utils.arrays import Floats

#: Every error is within this of 0.
BOUND = 0.1
#: Rows in a problem, and in one that is long enough to be reduced to the rows that matter.
FEW = 40
MANY = 100_000


def _errors(count: int) -> Floats:
    return np.random.default_rng(0).uniform(-BOUND, BOUND, count)


def _line(count: int) -> dict[str, Floats]:
    x = np.linspace(0, 1, count)
    return {"x": x, "y": 1 + x + _errors(count)}


def _linear_fits() -> None:
    for noise in (tf.Learned(), tf.Learned(bound=2 * BOUND), tf.Uniform(bound=BOUND), tf.Bounded(bound=BOUND)):
        fit = tf.fit("y ~ x", _line(FEW), noise=noise)
        fit.band()
        fit.inverse(1.5)
    tf.fit("y ~ sin(x + 0.1)", _line(FEW), noise=tf.Bounded(bound=1))
    tf.fit("y ~ x", _line(MANY), noise=tf.Uniform(bound=BOUND))


def _many_parameters() -> None:
    X = np.random.default_rng(1).normal(size=(10 * FEW, 12))
    tf.estimate(X, _errors(len(X)), noise=tf.Uniform(bound=BOUND))
    tf.estimate(X[:FEW, :2], _errors(FEW), noise=tf.Gaussian(sd=BOUND), bounds=(0, 1))


def _other_noise() -> None:
    from scipy import stats

    line = _line(FEW)
    tf.fit("y ~ x", line, noise=tf.Uniform(bound=BOUND), outliers=1)
    tf.fit("y ~ x", line, noise=tf.Gaussian(sd=BOUND / 2), outliers=1)
    tf.fit("y ~ x", line, noise=tf.Density(stats.cosine(scale=BOUND / 2)))
    tf.fit("y ~ x", line, noise=tf.Uniform(bound=BOUND) + tf.Gaussian(sd=BOUND / 10))


def _nonlinear_fits() -> None:
    x = np.linspace(0, 1, FEW)
    bounds = {"a": (0.5, 2), "b": (0.5, 2)}
    tf.curve_fit(
        "a * exp(b * x)", {"x": x}, np.exp(x) + _errors(FEW), bounds=bounds, noise=tf.Uniform(bound=BOUND)
    ).predict()


def _equations() -> None:
    t = np.linspace(0, 1, FEW)
    decay = partial(tf.curve_fit, "x", {"t": t}, np.exp(-t) + _errors(FEW), noise=tf.Uniform(bound=BOUND))
    decay(derivatives={"x": "-k * x"}, initial={"x": 1}, bounds={"k": (0.5, 2)})


def _identification() -> None:
    u = np.random.default_rng(1).normal(size=5 * FEW)
    y = np.convolve(u, [0, *0.5 ** np.arange(FEW)])[: len(u)] + _errors(len(u))
    tf.arx(u=u, y=y, na=1, nb=1).step(FEW)
    tf.oe(u=u, y=y, na=1, nb=1, noise=tf.Uniform(bound=BOUND))


def _filtering() -> None:
    noise = tf.Uniform(bound=BOUND)
    tracker = partial(tf.Filter, process_noise=noise, measurement_noise=noise, initial=(-1, 1))
    tracker(A=1, C=1).run(_errors(FEW))
    tracker(A=1, C=1).smooth(_errors(FEW))


EXERCISES = (_linear_fits, _many_parameters, _other_noise, _nonlinear_fits, _equations, _identification, _filtering)
