"""The tests of a stated distribution, and what summaries say of them."""

import numpy as np
import pytest
from scipy import stats

import tightfit as tf
from tightfit.likelihoods.goodness import REFUSAL_LEVEL, uniformity_test

X = np.arange(10.0)


def with_chi_square(value):
    """Readings of a line whose least-squares residuals look normal and have this sum of squares."""
    scores = stats.norm.ppf((np.array([4, 9, 0, 6, 2, 7, 1, 5, 8, 3]) + 0.5) / 10)
    residuals = scores - np.polyval(np.polyfit(X, scores, 1), X)
    return {"x": X, "y": 2 + X + residuals * (value / (residuals @ residuals)) ** 0.5}


def summary(value):
    return " ".join(tf.fit("y ~ x", with_chi_square(value), noise=tf.Gaussian(sd=1)).summary().split())


def test_chi_square_is_shown_and_a_poor_fit_is_called_poor():
    assert f"do not refute that: χ² = 7.5 on 8 degrees of freedom (p = {stats.chi2.sf(7.5, 8):.2g})" in summary(7.5)
    assert "refute" not in summary(21)
    assert "fit that poorly, so the probable limits may be too tight: χ² = 21 on 8" in summary(21)


def test_the_refusal_is_at_one_in_a_thousand():
    edge = stats.chi2.isf(0.001, 8)
    assert "poorly" in summary(0.99 * edge)
    with pytest.raises(tf.NoiseModelError, match="on 8 degrees of freedom") as caught:
        summary(1.01 * edge)
    assert caught.value.p_value == pytest.approx(stats.chi2.sf(1.01 * edge, 8))


@pytest.mark.parametrize("count", [5, 200])
def test_uniform_ranks_give_valid_p_values(count):
    rng = np.random.default_rng(0)
    p_values = np.array([uniformity_test(rng.random((1, count)))[0].p_value for _ in range(5000)])
    assert (p_values < REFUSAL_LEVEL).sum() <= stats.binom.isf(0.001, 5000, REFUSAL_LEVEL)
    assert 0.03 < (p_values < 0.05).mean() < 0.06


@pytest.mark.parametrize("y", [np.full(10, 10.0), 0.14 + 3 * X])
def test_an_exact_fit_shows_no_size(y):
    with pytest.raises(tf.NoiseModelError, match="fits the readings exactly"):
        tf.fit("y ~ x", {"x": X, "y": y}, noise=tf.Gaussian())


def test_a_conflict_with_the_prior_limits_is_not_blamed_on_the_noise():
    with pytest.raises(tf.NoiseModelError, match="conflict with the prior limits"):
        tf.fit("y ~ x", with_chi_square(7.5), noise=tf.Gaussian(sd=1), bounds={"x": (2, 3)})
