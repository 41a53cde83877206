"""Every method on every shape of known answer; the other norms; confined centres; vertices and volumes."""

import math

import numpy as np
import pytest
from references.sampling import distances, holds, optimal_radius, polytope_draws, simulated
from references.shapes import CORNERS, SHAPES, simplex
from scipy.spatial import ConvexHull, HalfspaceIntersection

import tightfit as tf
from tightfit.estimation.methods.scenario import discardable

ONE, HALF = tf.Rounded(step=2), tf.Rounded(step=1)
EXCESS = {"volume": 0.005, "auto": 0.02, "spsa": 0.05, "scenario": 0.08, "ellipsoid": 0.8}


@pytest.mark.parametrize("method", EXCESS)
@pytest.mark.parametrize("name", SHAPES)
def test_every_method_on_every_shape(name, method):
    shape = SHAPES[name]
    problem = tf.Problem(shape.X, shape.y, noise=tf.UniformBall(radius=1) if name == "ellipse" else ONE)
    if name == "ellipse" and method in ("volume", "ellipsoid"):
        with pytest.raises(tf.InputError, match='method="auto"'):
            problem.estimate(method=method)
        return
    for risk in (0.2, 0.05):
        found, best = problem.estimate(risk, method=method, confidence=0.999), shape.radius(risk)
        assert shape.risk(found) <= risk + 1e-8
        assert found.certificate.radius_floor <= best * (1 + 1e-6)
        assert found.radius <= best * (1 + (0.005 if found.method == "closed form" else EXCESS[method]))


def test_exact_volumes_are_deterministic_and_agree_with_draws():
    X, y, _ = simulated(3, 13, 0)
    problem = tf.Problem(X, y, noise=HALF)
    first, second = (problem.estimate(method=tf.Volume(tolerance=1e-4), rng=seed) for seed in (1, 2))
    assert (first.radius, first.certificate.kind) == (second.radius, "exact")
    assert first.radius <= first.certificate.radius_floor * 1.0002
    draws = polytope_draws(X, y, 0.5, 400_000)
    assert np.mean(distances(draws, first.center) > first.radius) == pytest.approx(0.05, abs=0.0012)


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("method", ["auto", "spsa"])
def test_other_norms(norm, method):
    for X, y, bound in [(*simulated(4, 40, 2)[:2], 0.5), (np.array(simplex(3).X), np.array(simplex(3).y), 1)]:
        draws = polytope_draws(X, y, bound, 150_000)
        found = tf.estimate(X, y, noise=tf.Rounded(step=2 * bound), norm=norm, method=method)
        assert holds(found, draws)
        assert found.radius <= (1 + EXCESS[method]) * optimal_radius(draws, 0.05, found.center, norm)


def qhull_vertices(X, y, bound, inside):
    return HalfspaceIntersection(np.c_[np.r_[X, -X], -np.r_[y + bound, bound - y]], inside).intersections


@pytest.mark.parametrize(("n", "m"), [(2, 20), (3, 13), (4, 200), (5, 60)])
def test_vertices_volume_and_worst_case_against_qhull(n, m):
    X, y, truth = simulated(n, m, 3)
    problem, corners = tf.Problem(X, y, noise=HALF), qhull_vertices(X, y, 0.5, truth)
    assert np.sort(problem.set.vertices(), axis=0) == pytest.approx(np.sort(corners, axis=0))
    assert problem.set.volume() == pytest.approx(ConvexHull(corners).volume, rel=1e-8, abs=0)
    for norm in (1, 2):
        found = problem.worst_case(norm=norm)
        assert distances(corners, found.center, norm).max() <= found.radius
        assert found.radius <= optimal_radius(corners, 0, found.center, norm) * (1 + 1e-5)


@pytest.mark.parametrize(
    ("X", "y", "count", "volume"),
    [
        ([1, 1, 1], [0, 0.5, 1], 2, 1),
        ([[1, 0], [1, 0], [0, 1]], [1e6, 1e6 + 1, 0], 4, 2),
        ([[1e-6, 0], [0, 1e6], [1e-6, 1e6]], [0, 0, 0], 6, 3),
        ([[1, 1], [1e6, -1e6]], [0, 0], 4, 2e-6),
        (CORNERS, np.zeros(8), 6, 4 / 3),
        ([[1, 1], [1, 1], [1, -1]], [-1, 1, 0], 2, 0),
        ([1, 1], [-1, 1], 1, 0),
        (simplex(8).X, simplex(8).y, 9, 1 / math.factorial(8)),
    ],
)
def test_known_vertices_and_volumes(X, y, count, volume):
    region = tf.Problem(X, y, noise=tf.Bounded(bound=1)).set
    assert len(region.vertices()) == count
    assert region.volume() == pytest.approx(volume, rel=1e-7, abs=0)


def test_volumes_out_of_reach_are_refused():
    with pytest.raises(tf.InputError, match="8 dimensions"):
        tf.Problem(np.eye(9), np.zeros(9), noise=ONE).set.volume()
    with pytest.raises(tf.UnboundedError):
        tf.Problem([[1, 1]], [0], noise=ONE).set.vertices()


@pytest.mark.parametrize(("norm", "exact"), [(1, 14), (2, 14**0.5)])
def test_an_outer_radius_comes_with_its_floor(norm, exact):
    X = np.eye(14) if norm == 1 else np.linalg.qr(np.random.default_rng(0).normal(size=(14, 14)))[0]
    found = tf.Problem(X, np.zeros(14), noise=ONE).worst_case(norm=norm)
    assert 0.7 * exact <= found.certificate.radius_floor <= exact * (1 + 1e-9)
    assert exact <= found.radius < 4 * exact


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_a_centre_confined_to_a_subspace(norm):
    X, y, truth = simulated(3, 20, 4)
    problem, M = tf.Problem(X, y, noise=HALF), np.array([[1.0], [2.0], [-0.5]])
    origin = truth + np.array([0.3, 0.4, 0.1])
    draws, corners = polytope_draws(X, y, 0.5, 100_000), qhull_vertices(X, y, 0.5, truth)
    for method in ["auto", "spsa", *(["volume", "scenario", "ellipsoid"] if norm == np.inf else [])]:
        found = problem.estimate(norm=norm, subspace=(origin, M), method=method)
        assert np.cross(found.center - origin, M[:, 0]) == pytest.approx(0, abs=1e-9)
        assert holds(found, draws)
        assert found.radius <= (1.005 + EXCESS[method]) * optimal_radius(draws, 0.05, found.center, norm, basis=M / 10)
    worst = problem.worst_case(norm=norm, subspace=(origin, M))
    assert np.cross(worst.center - origin, M[:, 0]) == pytest.approx(0, abs=1e-9)
    assert distances(corners, worst.center, norm).max() <= worst.radius
    assert worst.radius <= optimal_radius(corners, 0, worst.center, norm, basis=M / 10) * (1 + 1e-5)


def test_the_scenario_bound():
    k = discardable(2000, 3, 0.05, 0.99)

    def chance(k):
        return math.comb(k + 3, k) * sum(math.comb(2000, i) * 0.05**i * 0.95 ** (2000 - i) for i in range(k + 4))

    assert chance(k) <= 0.01 < chance(k + 1)
    assert "discarded" in tf.estimate([1, 1], [0, 0], noise=ONE, method=tf.Scenario(draws=2000)).certificate.note


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "volume"}, "at most 6 parameters"),
        ({"method": "volume", "norm": 2}, "∞-norm"),
        ({"method": "spsa", "target": np.ones(7)}, "keeps every parameter"),
        ({"method": "scenario", "norm": 1}, "∞-norm"),
        ({"method": "newton"}, '"auto", "sampling", "volume"'),
        ({"norm": 3}, "1, 2 or inf"),
        ({"risk": 1e-13}, "smallest risk"),
        ({"subspace": (0, np.ones((3, 1)))}, "M of subspace"),
    ],
)
def test_unsupported_questions_name_what_would_work(options, words):
    with pytest.raises(tf.InputError, match=words):
        tf.estimate(np.eye(7), np.zeros(7), noise=ONE, **options)
