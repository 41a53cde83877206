"""Further readings with any noise, as means of several, and with the fit's own shared errors."""

import numpy as np
import pytest
from scipy import stats

import tightfit as tf

COUNT = 30
X = np.linspace(0, 10, COUNT)
DAY = np.array(["mon", "tue", "wed"] * 10)
NORMAL = 0.01 * np.random.default_rng(0).permutation(stats.norm.ppf((np.arange(COUNT) + 0.5) / COUNT))
DATA = {"x": X, "y": 1 + 2 * X + NORMAL, "day": DAY}
MIDDLE = {"x": [5.0]}
CURVE_SD = 0.01 / COUNT**0.5
OWN = tf.Gaussian(sd=0.01)
Z = stats.norm.ppf(0.975)


def half_width(table, kind=""):
    return (table[f"{kind}upper"] - table[f"{kind}lower"]).to_numpy() / 2


def about(exact):
    """Certified limits are a little wider than exact ones, and never much narrower."""
    return pytest.approx(1.015 * np.asarray(exact), rel=0.025)


@pytest.fixture(scope="module")
def fit():
    return tf.fit("y ~ x", DATA, noise=OWN)


@pytest.mark.parametrize(
    ("noise", "mean_of", "exact"),
    [
        (tf.Gaussian(sd=0.003), 1, Z * np.hypot(CURVE_SD, 0.003)),
        (None, 25, Z * np.hypot(CURVE_SD, 0.002)),
        (tf.Uniform(bound=1), 1, 0.95),
        (tf.Uniform(bound=1), 100, Z / 300**0.5),
        (tf.Uniform(bound=1) + tf.Rounded(step=2), 1, 2 * (1 - 0.05**0.5)),
        (tf.Density(stats.laplace()), 1, np.log(20)),
        (tf.Bounded(bound=0.004), 9, 0.004 + Z * CURVE_SD),
        (tf.Shared(tf.Uniform(bound=0.2), times="x"), 9, 0.95),
        (tf.Rounded(step=2), 100, 0.95),
        (tf.Rounded(step=2) + tf.Gaussian(sd=3), 100, Z * (9 + 1 / 3) ** 0.5 / 10),
    ],
    ids=str,
)
def test_any_noise_and_the_mean_of_several(fit, noise, mean_of, exact):
    assert half_width(fit.new_reading(MIDDLE, noise=noise, mean_of=mean_of)) == about([exact])
    # A gain at the input that is sought makes the limits lopsided, and the line has a slope of 2.
    found = half_width(fit.inverse([11.0], noise=noise, mean_of=mean_of))
    assert found == pytest.approx([1.015 * exact / 2], rel=0.035)


def test_sizes_come_from_columns_and_datasheets(fit):
    new = {"x": [5.0, 5.0], "u": [1, 3], "y": [11.0, 18.0]}
    assert half_width(fit.new_reading(new, noise=tf.Gaussian(sd="u"))) == about([Z, 3 * Z])
    assert fit.check(new, noise=tf.Gaussian(sd="u")).table["inside"].tolist() == [True, False]
    sheet = tf.Uniform(bound=tf.Datasheet("1 % of reading + 1"))
    assert half_width(fit.new_reading(MIDDLE, noise=sheet)) == about([0.95 * 1.11 / 0.99])
    assert half_width(fit.apply(new, inverse="y", noise=tf.Uniform(bound="u"), within=(-9, 19))) == about(
        [0.475, 1.425]
    )


@pytest.mark.parametrize("kind", [tf.Uniform(bound=1), tf.Gaussian(sd=0.5)], ids=str)
@pytest.mark.parametrize("curve", [False, True])
def test_an_offset_that_is_shared_cancels(kind, curve):
    noise = OWN + tf.Shared(kind, name="reference")
    if curve:
        fit = tf.curve_fit("a + b * x", DATA, "y", noise=noise, bounds=(-9, 9))
    else:
        fit = tf.fit("y ~ x", DATA, noise=noise)
    assert half_width(fit.new_reading(MIDDLE)) > 1.35
    assert half_width(fit.new_reading(MIDDLE, shared=True)) == about([Z * np.hypot(CURVE_SD, 0.01)])
    other = fit.inverse([11.0], noise=tf.Gaussian(sd=0.02), shared="reference")
    assert half_width(other) == about([Z * np.hypot(CURVE_SD, 0.02) / 2])


@pytest.mark.parametrize("kind", [tf.Uniform(bound=1), tf.Gaussian(sd=0.5), tf.Gaussian()], ids=str)
def test_a_known_day_has_its_own_error_and_a_new_day_another(kind):
    data = DATA | {"y": DATA["y"] + np.resize([0.3, -0.4, 0.1], COUNT)}
    fit = tf.fit("y ~ x", data, noise=OWN + tf.Shared(kind, by="day"))
    table = fit.new_reading({"x": [5.0, 5.0, 5.0], "day": ["tue", "mon", "sat"]}, shared=True)
    assert (table["upper"] + table["lower"])[:2].to_numpy() / 2 == pytest.approx([10.6, 11.3], abs=0.01)
    assert half_width(table)[:2] == about([Z * 0.01 * 1.1**0.5] * 2)
    assert half_width(table)[2] == pytest.approx(half_width(fit.new_reading(MIDDLE))[0], rel=0.06)


def test_a_guarantee_adds_the_limits_of_the_new_noise():
    fit = tf.fit("y ~ x", DATA, noise=tf.Learned(bound=0.03) + tf.Shared(tf.Uniform(bound=0.01), times="x"))
    curve = half_width(fit.predict(MIDDLE), "worst_")
    assert half_width(fit.new_reading(MIDDLE), "worst_") - curve == pytest.approx([0.08])
    assert half_width(fit.new_reading(MIDDLE, noise=tf.Rounded(step=1)), "worst_") - curve == pytest.approx([0.5])
    assert np.isinf(half_width(fit.new_reading(MIDDLE, noise=OWN), "worst_")).all()


def test_a_learned_size_averages_only_if_the_errors_are_independent():
    for noise in (tf.Gaussian(), tf.Learned(independent=True), tf.Rounded(step=1e-4) + tf.Gaussian()):
        fit = tf.fit("y ~ x", DATA, noise=noise)
        ratio = half_width(fit.new_reading(MIDDLE, mean_of=COUNT)) / half_width(fit.predict(MIDDLE))
        assert ratio == pytest.approx([2**0.5], rel=0.12)
    with pytest.raises(tf.InputError, match="which no mean reduces"):
        tf.fit("y ~ x", DATA).new_reading(MIDDLE, mean_of=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": tf.Gaussian()}, "leaves the size of the errors to the fit"),
        ({"noise": OWN + tf.Shared(tf.Gaussian())}, "has not learned the size"),
        ({"noise": tf.UniformBall(radius=1)}, "does not say"),
        ({"noise": 0.1}, "must be a noise model"),
        ({"noise": tf.Gaussian(sd=[1, 2])}, "sd has 2 values"),
        ({"mean_of": 0}, "at least 1"),
        ({"shared": True}, "no shared errors"),
        ({"shared": 3}, "shared must be"),
    ],
)
def test_refusals(fit, options, message):
    with pytest.raises(tf.InputError, match=message):
        fit.new_reading(MIDDLE, **options)
    with pytest.raises(tf.InputError, match=message):
        fit.inverse([11.0], **options)
