"""Sums of stated errors, against quadrature and closed forms."""

import numpy as np
import pytest
from scipy import integrate, stats

import tightfit as tf


def density_of(noise, errors, count=1):
    """The likelihood's density at these errors (down) in each row (across), scaled to 1 at an error of 0."""
    likelihood = noise.likelihood(count)
    errors = np.broadcast_to(np.r_[0, errors][:, None], (len(errors) + 1, count))
    logs = likelihood.log_pdf(likelihood.standardise(errors))
    return np.exp(logs[1:] - logs[0])


def convolved(first, second, error):
    ends = second.ppf([1e-13, 1 - 1e-13])
    corners = [error - end for end in first.support() if ends[0] < error - end < ends[1]]
    return integrate.quad(lambda t: first.pdf(error - t) * second.pdf(t), *ends, points=corners or None, limit=200)[0]


@pytest.mark.parametrize(
    ("noise", "first", "second", "errors"),
    [
        (tf.Rounded(step=1) + tf.Gaussian(sd=0.3), stats.uniform(-0.5, 1), stats.norm(0, 0.3), [0.2, -0.6, 1.4, 2]),
        (tf.Gaussian(sd=0.01) + tf.Uniform(bound=1), stats.uniform(-1, 2), stats.norm(0, 0.01), [0.9, 1, -1.02]),
        (tf.Uniform(low=-1, high=3) + tf.Uniform(bound=0.5), stats.uniform(-1, 4), stats.uniform(-0.5, 1), [-1.3, 3.2]),
        (tf.Density(stats.t(3)) + tf.Rounded(step=2), stats.t(3), stats.uniform(-1, 2), [1, -4, 15, 70]),
        (tf.Density(stats.expon()) + tf.Gaussian(sd=0.2), stats.expon(), stats.norm(0, 0.2), [-0.5, 0.3, 6]),
        (tf.Density(stats.arcsine(-1, 2)) + tf.Gaussian(sd=0.1), stats.arcsine(-1, 2), stats.norm(0, 0.1), [0.9, 1.2]),
    ],
    ids=["converter", "sharp", "trapezoid", "heavy", "skewed", "singular"],
)
def test_the_density_is_the_convolution(noise, first, second, errors):
    exact = np.array([convolved(first, second, error) for error in errors]) / convolved(first, second, 0)
    assert density_of(noise, errors)[:, 0] == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("count", [5, 3000])
def test_each_row_has_its_own_shape(count):
    sd = np.geomspace(0.05, 3, count)
    errors = np.array([0.3, -0.55])[:, None]

    def mass(error):
        return stats.norm.cdf((error + 0.5) / sd) - stats.norm.cdf((error - 0.5) / sd)

    found = density_of(tf.Rounded(step=1) + tf.Gaussian(sd=sd), errors[:, 0], count)
    assert found == pytest.approx(mass(errors) / mass(0), rel=0.03)


def test_three_uniform_errors_have_the_irwin_hall_distribution():
    likelihood = sum([tf.Uniform(low=0, high=1)] * 3).likelihood(1)
    errors = np.array([[-1], [0.2], [1.1], [2.7], [4]])
    exact = stats.irwinhall(3).cdf(errors)
    assert likelihood.cdf(likelihood.standardise(errors)) == pytest.approx(exact, abs=2e-4)
    assert likelihood.low[0] <= 0 < 3 <= likelihood.high[0] < 3 + 1e-14


def test_draws_and_heavy_tails_follow_the_distribution_function():
    likelihood = (tf.Density(stats.cauchy(scale=[0.1, 2])) + tf.Uniform(bound=1)).likelihood(2)
    ranks = likelihood.cdf(likelihood.standardise(likelihood.sample(50_000, np.random.default_rng(0))))
    assert min(stats.kstest(column, "uniform").pvalue for column in ranks.T) > 0.01


def test_normal_parts_keep_their_closed_form():
    X, y = np.c_[np.ones(6), np.arange(6)], np.array([0.3, 0.6, 2.4, 3.1, 3.5, 5.4])
    covariance = 0.09 * (np.eye(6) + 1) / 2
    for parts, whole in [
        (tf.Gaussian(sd=0.3) + tf.Gaussian(sd=0.4, mean=0.1), tf.Gaussian(sd=0.5, mean=0.1)),
        (tf.Gaussian(cov=covariance) + tf.Gaussian(sd=0.4), tf.Gaussian(cov=covariance + 0.16 * np.eye(6))),
        (tf.Gaussian(cov=covariance) + tf.Rounded(step=0.12), tf.Gaussian(cov=covariance + 0.0012 * np.eye(6))),
    ]:
        found = tf.estimate(X, y, noise=parts)
        assert found.method == "closed form"
        assert found.upper == pytest.approx(tf.estimate(X, y, noise=whole).upper, rel=1e-9)


@pytest.mark.parametrize("other", [tf.Uniform(bound=0.2), tf.Bounded(bound=0.2), tf.UniformBall(radius=0.2)])
def test_the_limits_of_a_sum_are_the_sum_of_the_limits(other):
    box = tf.Problem([1, 1], [5, 5.1], noise=tf.Rounded(step=0.1) + other).worst_case()
    assert [box.lower[0], box.upper[0]] == pytest.approx([4.85, 5.25], abs=1e-12)


def test_steady_readings_do_not_refute_a_little_noise_but_scatter_does():
    noise = tf.Rounded(step=1) + tf.Gaussian(sd=0.05)
    box = tf.estimate(np.ones(200), np.full(200, 7.0), noise=noise)
    assert 0.3 < box.radius < 0.5
    with pytest.raises(tf.NoiseModelError, match="χ²"):
        tf.estimate(np.ones(30), np.resize([6.0, 7, 8], 30), noise=noise)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tf.Bounded(bound=1) + tf.Gaussian(sd=1), "no limits of either kind"),
        (lambda: tf.Gaussian(sd=1) + 0.1, "must be a noise model"),
        (lambda: sum([tf.Gaussian(sd=1)] * 51), "from 1 to 50 parts"),
    ],
)
def test_sums_that_cannot_be_formed_are_refused(make, message):
    with pytest.raises(tf.InputError, match=message):
        tf.estimate(np.ones(3), [1, 2, 3], noise=make())


def test_a_covariance_matrix_can_be_added_to_any_part():
    y = np.array([0.5, -1.0, 2.0, 0.3])
    with_tails = tf.estimate(np.ones(4), y, noise=tf.Gaussian(cov=np.eye(4)) + tf.Density(stats.t(3)))
    assert with_tails.radius == pytest.approx(stats.norm.ppf(0.975) * ((1 + 3) / 4) ** 0.5, rel=1e-3)
    # Noise that cannot spread the rounding leaves it whole, however many readings there are.
    steady = tf.estimate(np.ones(30), np.full(30, 7.0), noise=tf.Gaussian(cov=np.eye(30) / 1e4) + tf.Rounded(step=1))
    assert 0.475 < steady.radius < 0.6


def test_the_test_is_independent_of_data_that_were_simulated_from_seed_zero():
    rng = np.random.default_rng(0)
    sd = rng.uniform(0.1, 1, 3000)
    y = (0.3 + sd * rng.standard_normal(3000)).round()
    assert tf.estimate(np.ones(3000), y, noise=tf.Rounded(step=1) + tf.Gaussian(sd=sd), risk=0.3).radius < 0.02
