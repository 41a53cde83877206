"""The worked examples of JCGM 100:2008 (the GUM) and JCGM 101:2008, and linear chains beside GTC."""

import GTC
import numpy as np
import pytest
from scipy import stats

import tightfit as tf


def normal(value, sd, name=None):
    return tf.Quantity(value, noise=tf.Gaussian(sd=sd), name=name)


def rectangular(value, bound, name=None):
    return tf.Quantity(value, noise=tf.Uniform(bound=bound), name=name)


def assert_limits(quantity, lower, upper):
    """Certified limits are about 0.7 % wider than the quantiles, and each has a scatter of 0.2 % of the width."""
    found = quantity.table().iloc[0]
    width = upper - lower
    assert 0.998 < (found["upper"] - found["lower"]) / width < 1.025
    assert [found["lower"], found["upper"]] == pytest.approx([lower, upper], abs=0.02 * width)


def test_gum_h1_end_gauge():
    standard = normal(50_000_623, 25, "standard")
    difference = normal(215, 5.8, "d0") + normal(0, 3.9, "d1") + normal(0, 6.7, "d2")
    theta = normal(-0.1, 0.2, "mean") + tf.Quantity(0, noise=tf.Density(stats.arcsine(-0.5, 1)), name="cycle")
    thermal = rectangular(0, 1e-6, "d_alpha") * theta + rectangular(11.5e-6, 2e-6) * rectangular(0, 0.05, "d_theta")
    length = standard + difference - standard * thermal
    sizes = length.budget()["contribution"]
    assert length.value == 50_000_838
    assert sizes[["standard", "d_theta", "d_alpha", "mean"]].tolist() == pytest.approx([25, 16.599, 2.88679, 0], 1e-4)
    assert round(np.hypot.reduce(sizes.drop(["higher orders", "combined"]))) == 32
    assert round(length.standard_uncertainty) == 34  # H.1.7


def test_gum_h2_resistance_and_reactance():
    sd = np.array([3.2e-3, 9.5e-6, 7.5e-4])
    correlation = np.array([[1, -0.36, 0.86], [-0.36, 1, -0.65], [0.86, -0.65, 1]])
    volts, amps, phase = tf.Quantity([4.999, 19.661e-3, 1.04446], noise=tf.Gaussian(cov=correlation * np.outer(sd, sd)))
    results = [volts / amps * np.cos(phase), volts / amps * np.sin(phase), volts / amps]
    covariance = tf.covariance(results).to_numpy()
    sizes = np.sqrt(covariance.diagonal())
    assert [one.value for one in results] == pytest.approx([127.732, 219.847, 254.260], abs=1e-3)
    assert sizes == pytest.approx([0.070, 0.296, 0.237], abs=1e-3)
    assert (covariance / np.outer(sizes, sizes))[[0, 0, 1], [1, 2, 2]].round(2).tolist() == [-0.59, -0.49, 0.99]


@pytest.mark.parametrize(
    ("noise", "sd", "end"),
    [
        (tf.Gaussian(sd=1), 2.0, 3.92),
        (tf.Uniform(bound=3**0.5), 2.0, 3.88),
        (tf.Uniform(bound=3**0.5 * np.array([1, 1, 1, 10])), 10.149, 17.0),
    ],
)
def test_jcgm_101_sums(noise, sd, end):
    total = tf.Quantity(np.zeros(4), noise=noise).sum()
    assert total.standard_uncertainty == pytest.approx(sd, abs=5e-4)
    assert_limits(total, -end, end)


def test_jcgm_101_mass_calibration():
    buoyancy = (rectangular(1.2, 0.1) - 1.2) * (1 / rectangular(8000, 1000) - 1 / rectangular(8000, 50))
    deviation = (normal(100_000, 0.05) + normal(1.234, 0.02)) * (1 + buoyancy) - 100_000
    sizes = deviation.budget()["contribution"]
    assert np.hypot.reduce(sizes.drop(["higher orders", "combined"])) == pytest.approx(0.0539, abs=5e-5)
    assert sizes["combined"] == pytest.approx(0.0754, abs=4e-4)
    assert_limits(deviation, 1.0834, 1.3825)


@pytest.mark.parametrize(
    ("real", "correlation", "sd"), [(0, 0, 50), (0.01, 0, 112), (0.05, 0, 502), (0, 0.9, 67), (0.01, 0.9, 121)]
)
def test_jcgm_101_comparison_loss(real, correlation, sd):
    noise = tf.Gaussian(cov=0.005**2 * np.array([[1, correlation], [correlation, 1]]))
    loss = 1e6 * (tf.Quantity([real, 0], noise=noise) ** 2).sum()
    assert loss.standard_uncertainty == pytest.approx(sd, rel=0.015)
    if not correlation:  # annex F; the document's own intervals are the shortest ones, where ours are central
        assert_limits(loss, *25 * stats.ncx2(2, (real / 0.005) ** 2 + 1e-12).ppf([0.025, 0.975]))


X = np.linspace(0, 10, 8)
SCATTER = np.array([0.3, -1.1, 0.8, 0.2, -0.6, 1.4, -0.9, 0.1])


def test_a_line_of_unknown_scatter_agrees_with_gtc():
    y = 1 + 2 * X + 0.05 * SCATTER
    fit = tf.fit("y ~ x", {"x": X, "y": y}, noise=tf.Gaussian())
    a, b = GTC.type_a.line_fit(X, y).a_b
    ours = 3 * fit.quantity({"x": 7.0}) - fit.quantity("x") + normal(1, 0.04)
    theirs = 3 * (a + 7 * b) - b + GTC.ureal(1, 0.04)
    assert (ours.value, ours.standard_uncertainty) == pytest.approx((theirs.x, theirs.u), rel=1e-9)
    assert ours.budget().loc["combined", "degrees_of_freedom"] == pytest.approx(theirs.df)


def test_a_chain_of_two_fits_agrees_with_gtc():
    y = 1 + 2 * X + 0.05 * SCATTER
    noise = tf.Gaussian(sd=0.05) + tf.Shared(tf.Gaussian(sd=0.03), name="reference")
    first = tf.fit("y ~ x", {"x": X, "y": y}, noise=noise)
    offsets = 0.02 * SCATTER[::-1]
    column = first.quantity({"x": X[::-1]}) + offsets
    second = tf.fit("v ~ x", {"x": X, "v": column}, noise=tf.Gaussian(sd=0.02))

    reference = GTC.ureal(0, 0.03)
    a, b = GTC.type_b.line_fit(X, [GTC.ureal(one, 0.05) + reference for one in y]).a_b
    c, d = GTC.type_b.line_fit(X, [a + b * x + GTC.ureal(e, 0.02) for x, e in zip(X[::-1], offsets, strict=True)]).a_b
    later = second.quantity({"x": 2.0})
    for ours, theirs in [(later, c + 2 * d), (later - first.quantity({"x": 8.0}), c + 2 * d - a - 8 * b)]:
        assert (ours.value, ours.standard_uncertainty) == pytest.approx((theirs.x, theirs.u), rel=1e-6)
    assert later.budget().loc["reference", "contribution"] == pytest.approx(0.03)
