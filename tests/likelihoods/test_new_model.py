"""A new noise model takes two classes, and then works everywhere."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import signal, special, stats

import tightfit as tf
from tightfit.likelihoods.base import ALL_ROWS
from tightfit.likelihoods.independent import IndependentLikelihood
from tightfit.noise import Noise
from tightfit.noise.sizes import Size, per_row, positive_size


class LogisticLikelihood(IndependentLikelihood):
    def log_pdf(self, standardised):
        return np.log(4) - np.abs(standardised) - 2 * np.log1p(np.exp(-np.abs(standardised)))

    def cdf(self, standardised, rows=ALL_ROWS):
        return special.expit(standardised)

    def draw(self, shape, rng):
        return rng.logistic(size=shape)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Logistic(Noise):
    scale: Size

    def __post_init__(self):
        self._keep("scale", positive_size(self.scale, "scale"))

    def likelihood(self, count):
        return LogisticLikelihood(repr(self), count, size=per_row(self.scale, "scale", count))


RNG = np.random.default_rng(5)
X = np.linspace(0, 3, 40)
ERRORS = RNG.logistic(scale=0.05, size=200)
DATA = {"x": X, "y": 1 + 2 * X + ERRORS[:40], "u": np.full(40, 0.05)}
OURS = Logistic(scale=0.05)
SCIPYS = tf.Density(stats.logistic(scale=0.05))
INPUT = RNG.choice([-1.0, 1.0], 200)
OUTPUT = signal.lfilter([0, 1], [1, -0.6], INPUT) + signal.lfilter([1], [1, -0.6], ERRORS)


def line(noise, **options):
    return tf.fit("y ~ x", DATA, noise=noise, **options)


def tracked(noise):
    tracker = tf.Filter(A=1, C=1, process_noise=tf.Uniform(bound=0.05), measurement_noise=noise, initial=(-1, 1))
    return tracker.run(ERRORS[:10]).table()


USES = {
    "fit": lambda noise: line(noise).table(),
    "new reading": lambda noise: line(tf.Gaussian()).new_reading({"x": [1.0]}, noise=noise),
    "outliers": lambda noise: line(noise, outliers=1).table(),
    "sum": lambda noise: line(noise + tf.Uniform(bound=0.03)).table(),
    "shared": lambda noise: line(tf.Gaussian() + tf.Shared(noise)).table(),
    "curve": lambda noise: tf.curve_fit("a + b * x", DATA, "y", noise=noise, bounds=(-9, 9)).table(),
    "system": lambda noise: tf.arx(u=INPUT, y=OUTPUT, na=1, nb=1, noise=noise).table(),
    "filter": tracked,
}


@pytest.mark.parametrize("use", USES)
def test_it_gives_the_limits_of_the_same_distribution_from_scipy(use):
    ours, theirs = USES[use](OURS), USES[use](SCIPYS)
    width = theirs["upper"] - theirs["lower"]
    assert ((ours["lower"] - theirs["lower"]).abs() < 0.1 * width).all()
    assert ((ours["upper"] - theirs["upper"]).abs() < 0.1 * width).all()


def test_it_takes_a_column_is_tested_and_is_saved(tmp_path):
    fit = line(Logistic(scale="u"))
    assert "on 40 degrees of" in fit.summary()
    fit.save(tmp_path / "fit.json")
    assert tf.load(tmp_path / "fit.json").predict({"x": [1.0]}).equals(fit.predict({"x": [1.0]}))
    with pytest.raises(tf.NoiseModelError, match=r"refute Logistic\(scale=0.01\)"):
        line(Logistic(scale=0.01))


@pytest.mark.parametrize("scale", [-1, np.nan, "x", [0.05, 0.05]])
def test_a_bad_size_is_refused(scale):
    with pytest.raises(tf.InputError, match="scale"):
        line(Logistic(scale=scale))
