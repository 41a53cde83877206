"""Distributions whose tails are known: the certificate of importance sampling, and the search for its radius."""

import math

import numpy as np
import pytest
from references.sampling import at_most, holds, optimal_radius
from scipy import special, stats

import tightfit as tf
from tightfit.estimation.certify.floor import radius_floor
from tightfit.estimation.certify.strips import FINE, CubeFaces, Plan, certified
from tightfit.estimation.roots import least_enough
from tightfit.sampling.spherical import Normal

WEIGHTS = np.array([0.8, 0.2])
CENTERS = np.array([[0.0, 0.1, 0.0], [0.7, -0.4, 0.2]])
#: Each coordinate is a part of one shared normal variable, and one of its own.
SHARED = np.array([[0.9, 0.8, -0.95], [1.5, 0.3, 1.0]])
OWN = np.array([[0.4, 0.6, 0.3], [0.5, 1.0, 0.7]])


def exact_mass(radius):
    """Given the shared variable, the coordinates are independent."""
    shared = np.linspace(-12, 12, 1201)[:, None, None]
    middle = CENTERS + SHARED * shared
    outside = special.ndtr((middle - radius) / OWN) + special.ndtr((-middle - radius) / OWN)
    return 0.02 * stats.norm.pdf(shared.ravel()) @ (1 - (1 - outside).prod(axis=2)) @ WEIGHTS


@pytest.mark.parametrize("risk", [0.3, 0.05, 1e-8])
def test_the_risk_is_exceeded_no_more_often_than_the_confidence_allows(risk):
    faces = np.concatenate([SHARED[:, :, None], OWN[:, :, None] * np.eye(3)], axis=2)
    strips, rng = CubeFaces(Normal(), WEIGHTS, CENTERS, faces), np.random.default_rng(0)

    def radii(score):
        return np.array([certified(strips, risk, score, Plan(0.005, 1.4, 2.0, 0.01), rng)[1] for _ in range(150)])

    careful = radii(special.ndtri(0.9))
    assert at_most(sum(exact_mass(radius) > risk for radius in careful), 150, 0.1)
    assert exact_mass(0.98 * careful.max()) > risk
    assert not at_most(sum(exact_mass(radius) > risk for radius in radii(0.0) * (1 - FINE)), 150, 0.1)


@pytest.mark.parametrize("risk", [0.9, 0.9999])
@pytest.mark.parametrize("target", [None, [[1, 0], [0.9, 0], [-0.99, 0]]])
def test_a_closed_form_at_a_risk_near_one(risk, target):
    problem = tf.Problem(np.vander(np.linspace(0, 1, 9), 2), np.arange(9) % 3, noise=tf.Gaussian())
    found = problem.estimate(risk, target=target)
    draws = problem.sample(100_000) @ (np.eye(2) if target is None else np.transpose(target))
    assert holds(found, draws)
    assert found.radius < 3 * np.quantile(np.abs(draws - found.center).max(axis=1), 1 - risk)


@pytest.mark.parametrize(("rows", "errors"), [(8, "normal"), (40, "exponential"), (200, "uniform")])
@pytest.mark.parametrize("scale", [None, "auto"])
def test_the_default_noise_against_its_own_draws(rows, errors, scale):
    X = np.vander(np.linspace(0, 1, rows), 3)
    problem = tf.Problem(X, getattr(np.random.default_rng(0), errors)(size=rows))
    found, draws = problem.estimate(scale=scale), problem.sample(100_000)
    best = optimal_radius(draws, 0.05, found.center, scale=found.scale, basis=np.diag(found.upper - found.lower) / 4)
    assert found.method == "importance sampling"
    assert holds(found, draws)
    assert 0.96 * best < found.certificate.radius_floor <= 1.008 * best
    assert found.radius <= 1.02 * best


@pytest.mark.parametrize(
    "mass",
    [
        lambda r: math.exp(-r * r / 2),
        lambda r: 1 / (1 + r),
        lambda r: max(1 - r / 3, 0.0) ** 5,
        lambda r: 1.0 if r < 2.5 else 0.0,
        lambda r: math.inf if r < 1.7 else math.floor(100 / r) / 1e4,
    ],
)
@pytest.mark.parametrize("risk", [0.999, 0.05, 1e-9])
@pytest.mark.parametrize("guess", [1e-6, 2.0, 1e6])
def test_the_least_radius_that_is_enough(mass, risk, guess):
    radius = least_enough(mass, risk, guess, 1e-6)
    assert mass(radius) <= risk < mass(radius * (1 - 3e-6))


@pytest.mark.parametrize("seed", range(5))
def test_no_cube_under_the_floor_misses_few_enough(seed):
    rng = np.random.default_rng(seed)
    z = (rng.normal(size=(2, 2)) @ rng.exponential(size=(2, 60))).astype(np.float32)
    center = np.median(z, axis=1).astype(float)
    floor = radius_floor(z, center, 6, float(np.abs(z - center[:, None]).max()))
    # The best cube has a draw on its lower face in each coordinate.
    across, up = ((row >= row[:, None]) & (row <= row[:, None] + 2 * floor) for row in z)
    assert floor > 0
    assert 60 - (across.astype(int) @ up.T).max() > 6
