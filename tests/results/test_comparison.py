"""Choosing among models."""

import numpy as np
import pytest
from scipy import optimize, stats

import tightfit as tf

X = np.linspace(-1, 1, 30)


def polynomials(y, degrees=(1, 2, 3), **options):
    return [tf.fit(f"y ~ poly(x, {degree}, raw=True)", {"x": X, "y": y}, **options) for degree in degrees]


def readings(curvature, seed=0):
    return 1 + X + curvature * X**2 + np.random.default_rng(seed).uniform(-0.1, 0.1, len(X))


@pytest.mark.parametrize("noise", [tf.Learned(), tf.Gaussian(), tf.Bounded(bound=1)], ids=repr)
@pytest.mark.parametrize(("curvature", "preferred"), [(0, [True, False, False]), (0.4, [False, True, False])])
def test_it_prefers_the_true_degree(noise, curvature, preferred):
    assert tf.compare(polynomials(readings(curvature), noise=noise))["preferred"].tolist() == preferred


def test_the_columns_against_numpy_and_highs():
    y = readings(0.1)
    fits = polynomials(y, (2, 1), noise=tf.Gaussian(sd=0.06))
    row = tf.compare(fits).iloc[0]
    design = np.vander(X, 3)
    squares = np.linalg.lstsq(design, y)[1][0]
    assert row["residual_sd"] == pytest.approx((squares / 27) ** 0.5)
    assert row["p_value"] == pytest.approx(stats.chi2.sf(squares / 0.06**2, 27))
    rows = np.column_stack([np.vstack([design, -design]), -np.ones(60)])
    assert row["smallest_bound"] == pytest.approx(
        optimize.linprog([0, 0, 0, 1], rows, [*y, *-y], bounds=(None, None)).fun
    )
    band = fits[0].band()
    assert row["band_width"] == pytest.approx((band["upper"] - band["lower"]).mean(), rel=0.03)


def test_a_curve_beats_formulas_of_the_wrong_form():
    data = {"x": X, "y": 2 * np.exp(1.5 * X) + np.random.default_rng(0).normal(0, 0.01, 30)}
    curve = tf.curve_fit("a * exp(b * x)", data, "y", bounds={"a": (0, 5), "b": (0, 5)}, noise=tf.Gaussian())
    table = tf.compare([*polynomials(data["y"], noise=tf.Gaussian()), curve])
    assert table["preferred"].tolist() == [False, False, False, True]


def test_an_outlier_does_not_hide_the_curvature():
    y = readings(0.4)
    y[7] += 30
    table = tf.compare(polynomials(y, noise=tf.Gaussian(), outliers=1))
    assert table["preferred"].tolist() == [False, True, False]
    assert table["smallest_bound"][1] < 0.1


def test_refusals():
    with pytest.raises(tf.InputError, match="same readings"):
        tf.compare(polynomials(readings(0), [1]) + polynomials(readings(0, seed=1), [2]))
    for wrong in ([], None, ["y ~ x"]):
        with pytest.raises(tf.InputError, match="list of results"):
            tf.compare(wrong)


def test_it_says_when_even_the_best_model_leaves_a_pattern():
    rng = np.random.default_rng(0)
    x = rng.permutation(np.linspace(0, 10, 40))

    def reason(y, noise):
        data = {"x": x, "y": y + rng.normal(0, 0.01, 40), "day": x // 2.6}
        return tf.compare([tf.fit("y ~ x", data, noise=noise)])["reason"].item()

    assert "pattern in x" in reason(np.sin(x), tf.Gaussian())
    assert "pattern" not in reason(x, tf.Gaussian())
    assert "pattern" not in reason(x + x // 2.6 % 2, tf.Gaussian() + tf.Shared(tf.Gaussian(sd=1), by="day"))
