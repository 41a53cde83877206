"""Gaussian errors and errors in a ball."""

import numpy as np
import pytest
from references.sampling import at_most, covers, distances, holds, optimal_radius, rejection, simulated
from scipy import integrate, optimize, stats

import tightfit as tf

X, Y, TRUTH = simulated(3, 12, 0)
X = X @ [[1, 0.9, 0], [0, 0.5, 0.3], [0, 0, 1]]
FIT, COVARIANCE = np.linalg.lstsq(X, Y)[0], np.linalg.inv(X.T @ X)
SQUARES = ((Y - X @ FIT) ** 2).sum()


def exact_draws(kind, count):
    if kind == "ball":
        reach = np.sqrt((4 - SQUARES) * COVARIANCE.diagonal())
        return rejection(lambda x: ((Y - x @ X.T) ** 2).sum(axis=1) <= 4, FIT - reach, FIT + reach, count)
    if kind == "known":
        return stats.multivariate_normal(FIT, 0.09 * COVARIANCE).rvs(count, random_state=1)
    return stats.multivariate_t(FIT, SQUARES / 9 * COVARIANCE, df=9).rvs(count, random_state=1)


NOISES = {"known": tf.Gaussian(sd=0.3), "unknown": tf.Gaussian(), "ball": tf.UniformBall(radius=2)}


@pytest.mark.parametrize("kind", NOISES)
def test_closed_forms_in_every_norm(kind):
    problem, draws = tf.Problem(X, Y, noise=NOISES[kind]), exact_draws(kind, 1_500_000)
    for norm in (1, 2, np.inf):
        for target in (np.eye(3), np.array([[1, 1, 0], [0, 1, -1]]), np.array([[1, 2, 3]])):
            found = problem.estimate(norm=norm, target=target)
            assert found.center == pytest.approx(target @ FIT)
            assert holds(found, draws @ target.T)
            assert found.radius <= 1.006 * np.quantile(distances(draws @ target.T, found.center, norm), 0.95)
            assert 0.047 < problem.risk_of(found.center, found.radius, norm=norm, target=target) < 0.051


@pytest.mark.parametrize("risk", [0.5, 1e-3, 1e-12])
def test_round_laws_have_textbook_radii(risk):
    def radius(noise):
        return tf.estimate(np.eye(7, 4), np.eye(7)[6], noise=noise, norm=2, risk=risk).radius

    assert radius(tf.Gaussian(sd=1)) == pytest.approx(stats.chi.isf(risk, 4))
    assert radius(tf.Gaussian()) == pytest.approx(np.sqrt(1 / stats.beta.ppf(risk, 1.5, 2) - 1))
    assert radius(tf.UniformBall(radius=2)) == pytest.approx(3**0.5 * (1 - risk) ** 0.25)


@pytest.mark.parametrize("risk", [0.6, 2e-6, 1e-12])
def test_a_far_tail_with_strong_correlation(risk):
    def outside(r, rho=0.9, size=5):
        def given(common):
            one = sum(stats.norm.sf((r + s * rho**0.5 * common) / (1 - rho) ** 0.5) for s in (1, -1))
            return -np.expm1(size * np.log1p(-np.minimum(one, 1 - 1e-16))) * stats.norm.pdf(common)

        return integrate.trapezoid(given(np.linspace(-14, 14, 8001)), dx=28 / 8000)

    noise = tf.Gaussian(cov=0.9 + 0.1 * np.eye(5), mean=np.arange(5))
    found = tf.estimate(np.eye(5), np.zeros(5), noise=noise, risk=risk)
    assert found.center == pytest.approx(-np.arange(5))
    assert 1 <= found.radius / optimize.brentq(lambda r: outside(r) - risk, 0.1, 10) <= 1.005


@pytest.mark.parametrize("kind", NOISES)
def test_prior_limits_cut_the_law(kind):
    draws, lower = exact_draws(kind, 1_000_000), np.array([FIT[0] + 0.05, -np.inf, -np.inf])
    G, h = np.array([[0, 1, 1]]), [FIT[1] + FIT[2]]
    draws = draws[(draws >= lower).all(axis=1) & (draws @ G[0] <= h)]
    found = tf.estimate(X, Y, noise=NOISES[kind], bounds=(lower, np.inf), constraints=(G, h))
    assert holds(found, draws)
    assert found.radius <= 1.025 * optimal_radius(draws[:100_000], 0.05, found.center)
    assert found.worst_case.lower[0] == lower[0]
    if kind == "ball":
        assert covers(found.worst_case, draws)
        assert found.worst_case.upper == pytest.approx(draws.max(axis=0), abs=0.06 * found.worst_case.radius)


def test_a_prior_limit_far_in_the_tail_and_one_that_fixes_a_parameter():
    found = tf.estimate(
        np.eye(3), [0, 0, 0], noise=tf.Gaussian(sd=1), bounds=([4, 1, -np.inf], [np.inf, 1, np.inf]), target=[1, 1, 0]
    )
    exact = stats.norm.isf(0.05 * stats.norm.sf(4))
    assert found.lower[0] == pytest.approx(5, abs=1e-3)
    assert 1 <= (found.upper[0] - 5) / (exact - 4) < 1.03


def test_the_worst_case_in_a_ball():
    weight = np.linalg.inv(0.5 * np.eye(12) + 0.5)
    covariance = np.linalg.inv(X.T @ weight @ X)
    center = covariance @ X.T @ weight @ Y
    room = 4 - (Y - X @ center) @ weight @ (Y - X @ center)
    problem = tf.Problem(X, Y, noise=tf.UniformBall(radius=2, weight=weight))
    excess = problem.worst_case().upper - center - np.sqrt(room * covariance.diagonal())
    assert (excess > 0).all()
    assert (excess < 1e-9).all()
    assert problem.worst_case(norm=2).radius == pytest.approx(np.sqrt(room * np.linalg.eigvalsh(covariance)[-1]))
    assert problem.set.volume() == pytest.approx(4 / 3 * np.pi * np.sqrt(np.linalg.det(room * covariance)))
    assert problem.set.contains([center, center + 5]).tolist() == [True, False]


def test_a_ball_that_is_too_small_says_what_would_fit():
    with pytest.raises(tf.InconsistentDataError) as caught:
        tf.estimate(X, Y, noise=tf.UniformBall(radius=0.1))
    assert caught.value.factor == pytest.approx(SQUARES**0.5 / 0.1, rel=1e-4)
    with pytest.raises(tf.InconsistentDataError) as caught:
        tf.estimate([1], [0], noise=tf.UniformBall(radius=1), bounds=(3, 4))
    assert caught.value.factor == pytest.approx(3, rel=1e-4)


def test_an_ill_conditioned_polynomial_keeps_its_digits():
    import mpmath

    rng = np.random.default_rng(0)
    t = rng.uniform(-9, -3, 80)
    powers, y = t[:, None] ** np.arange(11), np.tanh(t + 6) + rng.normal(0, 0.003, 80)
    with mpmath.workdps(80):
        A = mpmath.matrix(powers.tolist())
        inverse = (A.T * A) ** -1
        exact = inverse * A.T * mpmath.matrix(y.tolist())
        sd = mpmath.norm(A * exact - mpmath.matrix(y.tolist())) / mpmath.sqrt(69)
        errors = [float(sd * mpmath.sqrt(inverse[j, j])) for j in range(11)]
    problem = tf.Problem(powers, y, noise=tf.Gaussian())
    found = problem.estimate(scale="auto")
    assert found.center == pytest.approx([float(value) for value in exact], rel=1e-7)
    assert found.scale == pytest.approx(errors, rel=1e-7)
    assert problem.least_squares().standard_errors == pytest.approx(errors, rel=1e-7)
    assert found.worst_case.radius == np.inf


def test_an_unknown_sd_covers_in_small_samples():
    rng = np.random.default_rng(0)
    misses = sum(
        not covers(
            tf.estimate(
                X[:6], X[:6] @ TRUTH + rng.normal(0, 3, 6), noise=tf.Gaussian(), risk=0.2, norm=2, target=[1, 0, 0]
            ),
            TRUTH[0],
        )
        for _ in range(400)
    )
    assert at_most(misses, 400, 0.2)
    assert at_most(400 - misses, 400, 0.8)


def test_dependent_columns_a_wrong_sd_and_too_few_rows():
    problem = tf.Problem([[1, 1], [1, 1]], [0, 0], noise=tf.Gaussian(sd=2**0.5))
    assert problem.estimate(target=[1, 1]).radius == pytest.approx(1.959964)
    with pytest.raises(tf.UnboundedError):
        problem.estimate()
    with pytest.raises(tf.NoiseModelError, match="times the stated size"):
        tf.estimate(X, Y, noise=tf.Gaussian(sd=0.05))
    with pytest.raises(tf.InputError, match="leave nothing"):
        tf.estimate(np.eye(2), [0, 1], noise=tf.Gaussian())
    with pytest.raises(tf.InputError, match="positive definite"):
        tf.Gaussian(cov=[[1, 2], [2, 1]])
