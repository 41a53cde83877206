"""Every noise model gives the same limits, refusals and notes through `fit` and through `curve_fit`."""

import re

import numpy as np
import pytest
from scipy import stats

import tightfit as tf

COUNT = 40
X = np.linspace(0, 4, COUNT)
DAY = np.arange(COUNT) % 5
RNG = np.random.default_rng(11)
EVEN = RNG.permutation(np.linspace(-0.097, 0.097, COUNT))
NORMAL = 0.05 * RNG.permutation(stats.norm.ppf((np.arange(COUNT) + 0.5) / COUNT))
TRUE = 1.013 + 1.987 * X
BOUNDS = {"a": (-3, 5), "b": (0, 4)}
OFFSET = tf.Shared(tf.Uniform(bound=0.04), name="offset")
NUMBER = re.compile(r"-?\d[\d.,]*(e[-+]?\d+)?|(at least|at most) ")


def both(y, noise, **options):
    data = {"x": X, "y": y, "day": DAY, "u": np.full(COUNT, 0.05)}
    return [
        lambda: tf.fit("y ~ x", data, noise=noise, **options),
        lambda: tf.curve_fit("a + b * x", data, "y", noise=noise, bounds=BOUNDS, **options),
    ]


def wording(fit):
    return {NUMBER.sub("", note) for note in fit.problem.posterior.notes()}


CASES = {
    "learned": (tf.Learned(), TRUE + NORMAL),
    "learned with a bound": (tf.Learned(bound=0.12), TRUE + EVEN),
    "bounded": (tf.Bounded(low=-0.1, high=0.12), TRUE + EVEN),
    "uniform": (tf.Uniform(bound=0.1), TRUE + EVEN),
    "rounded": (tf.Rounded(step=0.1), TRUE.round(1)),
    "gaussian": (tf.Gaussian(), TRUE + NORMAL),
    "gaussian sd": (tf.Gaussian(sd="u", mean=0.2), TRUE + NORMAL),
    "gaussian cov": (tf.Gaussian(cov=0.0025 * np.eye(COUNT) + 0.001), TRUE + NORMAL),
    "ball": (tf.UniformBall(radius=0.4), TRUE + EVEN),
    "density": (tf.Density(stats.logistic(scale=0.03)), TRUE + NORMAL),
    "sum": (tf.Rounded(step=0.1) + tf.Gaussian(sd=0.05), (TRUE + NORMAL).round(1)),
    "bounded sum": (tf.Rounded(step=0.1) + tf.Uniform(bound=0.1), (TRUE + EVEN).round(1)),
    "converter": (tf.Rounded(step=0.2) + tf.Gaussian(), 0.2 * ((TRUE + NORMAL) / 0.2).round()),
    "shared normal": (tf.Gaussian(sd=0.05) + tf.Shared(tf.Gaussian(sd=0.03), by="day"), TRUE + NORMAL),
    "shared uniform": (tf.Gaussian(sd=0.05) + OFFSET, TRUE + NORMAL),
    "shared limits": (tf.Bounded(bound=0.1) + OFFSET + tf.Shared(tf.Uniform(bound=0.02), by="day"), TRUE + EVEN),
    "shared unknown": (tf.Gaussian() + tf.Shared(tf.Gaussian(), by="day"), TRUE + NORMAL + 0.03 * DAY),
    "datasheet": (tf.Learned(bound=tf.Datasheet("1 % of reading + 0.12")), TRUE + EVEN),
}


@pytest.mark.parametrize("case", CASES)
def test_a_line_gets_the_same_answers(case):
    noise, y = CASES[case]
    line, curve = (make() for make in both(y, noise))
    questions = [lambda fit: fit.table(), lambda fit: fit.predict({"x": [1.0]})]
    if case != "ball":
        questions.append(lambda fit: fit.new_reading({"x": [1.0], "u": [0.05]}, noise=new_noise(case)))
    for ask in questions:
        ours, theirs = ask(line), ask(curve)
        width = (ours["upper"] - ours["lower"]).to_numpy()
        for column in ("lower", "upper"):
            assert (np.abs(ours[column].to_numpy() - theirs[column].to_numpy()) < 0.08 * width).all()
        # The guarantee of a ball is that of the box around it, for a curve.
        if np.isfinite(ours["worst_upper"]).all() and case != "ball":
            width = (ours["worst_upper"] - ours["worst_lower"]).to_numpy()
            for column, outward in (("worst_lower", -1), ("worst_upper", 1)):
                excess = outward * (theirs[column].to_numpy() - ours[column].to_numpy()) / width
                assert ((excess > -1e-9) & (excess < 0.02)).all()
    if not any(isinstance(part, tf.Shared) for part in line.problem.noise.parts):
        assert wording(line) <= wording(curve)


def new_noise(case):
    return tf.Gaussian(sd=0.05) if case == "gaussian cov" else None


TWO_PEAKS = TRUE + 0.05 * np.resize([1, -1, -1, 1], COUNT)
WIDE = TRUE + 3 * NORMAL
REFUSALS = {
    "too wide": (tf.Gaussian(sd=0.05), WIDE, tf.NoiseModelError, "χ² = .* on 38 degrees of freedom"),
    "two peaks": (tf.Gaussian(sd=0.05), TWO_PEAKS, tf.NoiseModelError, "Kolmogorov"),
    "two peaks with cov": (tf.Gaussian(cov=0.0025 * np.eye(COUNT)), TWO_PEAKS, tf.NoiseModelError, "Kolmogorov"),
    "not uniform": (tf.Uniform(bound=0.051), TWO_PEAKS, tf.NoiseModelError, "Kolmogorov"),
    "wrong density": (tf.Density(stats.laplace(scale=0.02)), WIDE, tf.NoiseModelError, "refute Density"),
    "sum too narrow": (tf.Rounded(step=0.01) + tf.Gaussian(sd=0.05), WIDE.round(2), tf.NoiseModelError, "χ²"),
    "shared too narrow": (tf.Gaussian(sd=0.05) + OFFSET, WIDE, tf.NoiseModelError, "χ²"),
    "exact fit": (tf.Gaussian(), TRUE, tf.NoiseModelError, "fits the readings exactly"),
    "conflict": (tf.Uniform(bound=0.05), TRUE + EVEN, tf.InconsistentDataError, "No parameters fit"),
    "conflict in a sum": (tf.Bounded(bound=0.01) + OFFSET, TRUE + EVEN, tf.InconsistentDataError, "No parameters fit"),
    "wrong length": (tf.Gaussian(sd=[1, 2]), TRUE, tf.InputError, "sd has 2 values"),
    "two unknown": (tf.Gaussian() + tf.Learned(), WIDE, tf.InputError, "at most one independent part"),
    "only shared": (OFFSET, WIDE, tf.InputError, "cannot be the only one"),
    "hidden size": (tf.Gaussian() + tf.Shared(tf.Gaussian()), WIDE, tf.InputError, "cannot show the size"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_the_same_refusals(case):
    noise, y, error, message = REFUSALS[case]
    for make in both(y, noise):
        with pytest.raises(error, match=message):
            make()


def test_correlated_errors_lose_the_same_outlier_in_both():
    y = TRUE + NORMAL + 3 * (np.arange(COUNT) == 4)
    for make in both(y, tf.Gaussian(cov=0.0025 * np.eye(COUNT)), outliers=1):
        assert make().problem.suspects == [4]


def test_rounding_alone_cannot_give_one_input_two_readings():
    data = {"x": np.repeat([0.0, 1, 2], 3), "y": [0.1, 0.1, 0.1, 1.1, 1.2, 1.1, 2.2, 2.2, 2.2]}
    message = r"different readings in rows 3 and 4 \(1.1 and 1.2\).*Rounded\(...\) \+ Gaussian\(\)"
    with pytest.raises(tf.NoiseModelError, match=message):
        tf.fit("y ~ x", data, noise=tf.Rounded(step=0.1))
    with pytest.raises(tf.NoiseModelError, match=message):
        tf.curve_fit("a + b * x", data, "y", noise=tf.Rounded(step=0.1), bounds=BOUNDS)
