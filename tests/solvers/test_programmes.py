"""The simplex with its working set, against SciPy's programmes and exact rationals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references import rational
from references.sampling import simulated
from scipy.optimize import linprog

import tightfit as tf
from tightfit.sets.region import Region
from tightfit.solvers import programmes, simplex_runs
from tightfit.solvers.optima import box_goals
from tightfit.solvers.programmes import Slabs
from tightfit.solvers.strips import Strips


@pytest.fixture
def without_highs(monkeypatch):
    monkeypatch.setattr(programmes, "maximise_with_highs", lambda *arguments: None)


def random_slabs(size, count, seed):
    rng = np.random.default_rng(seed)
    errors = rng.uniform(-1, 1, count)
    return rng.standard_normal((count, size)), errors - 1, errors + 1


@pytest.mark.usefixtures("without_highs")
@pytest.mark.parametrize(("size", "count"), [(1, 5), (2, 2), (3, 40), (5, 900), (30, 400)])
def test_optima_and_multipliers_match_scipy(size, count):
    rows, low, high = random_slabs(size, count, size)
    goals = 3 * np.random.default_rng(0).standard_normal((4, size))
    found = Slabs.of(rows, low, high).maximise(goals)
    assert found.solved.all()
    for goal, vertex, basis, duals in zip(goals, found.vertices, found.bases, found.duals, strict=True):
        best = -linprog(-goal, np.r_[rows, -rows], np.r_[high, -low], bounds=(None, None)).fun
        assert goal @ vertex == pytest.approx(best, rel=1e-7)
        assert duals @ rows[basis] == pytest.approx(goal)
        assert duals @ np.where(duals > 0, high[basis], low[basis]) == pytest.approx(best, rel=1e-7)


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_degenerate_vertices_match_exact_arithmetic(seed, size):
    rng = np.random.default_rng(seed)
    rows = np.r_[np.eye(size), rng.integers(-1, 2, (8, size))]
    high = rng.integers(0, 3, len(rows)).astype(float)
    goal = rng.integers(-2, 3, size).astype(float)
    found = Slabs.of(rows, np.full(len(rows), -1.0), high).maximise(goal[None])
    limits = np.r_[high, np.ones(len(rows))]
    best = rational.maximum(rational.exact(np.r_[rows, -rows]), rational.exact(limits), rational.exact(goal))
    assert found.solved[0]
    assert goal @ found.vertices[0] == pytest.approx(float(best), abs=1e-9)


def test_empty_and_unbounded_sets_are_not_solved():
    empty = Slabs.of(np.ones((2, 1)), np.array([0.0, 2.0]), np.array([1.0, 3.0]))
    assert not empty.maximise(box_goals(1)).solved.any()
    half_line = Slabs.below(np.ones((1, 1)), np.ones(1))
    assert half_line.maximise(box_goals(1)).solved.tolist() == [True, False]


@pytest.mark.usefixtures("without_highs")
def test_a_vertex_far_beyond_the_near_rows_is_found():
    rows = np.array([[0.0, 1.0], [1e-6, 1.0], [1.0, 0.0]])
    found = Slabs.of(rows, np.array([-1.0, -np.inf, -1.0]), np.array([np.inf, 1.0, np.inf])).maximise(np.eye(1, 2))
    assert found.vertices[0] == pytest.approx([2e6, -1])


def test_highs_takes_over_when_the_simplex_lies(monkeypatch):
    X, y, _ = simulated(3, 30, 0)
    honest = simplex_runs.maximise_each
    calls = []

    def lying(programme, goals, reach, bases, vertices, duals, *rest):
        honest(programme, goals, reach, bases, vertices, duals, *rest)
        duals *= 0.9
        calls.append(len(goals))

    monkeypatch.setattr(simplex_runs, "maximise_each", lying)
    found = tf.Problem(X, y, noise=tf.Bounded(bound=0.5)).worst_case()
    assert calls
    assert rational.looseness(found, rational.box(X, y, 0.5)) < 1e-6


def large_rows(kind, size):
    count = 5 * size
    t = np.linspace(-1, 1, count)
    if kind == "polynomial":
        return np.polynomial.chebyshev.chebvander(np.sin(t * np.pi / 2), size - 1)
    if kind == "groups":
        return np.c_[np.eye(size - 1)[np.arange(count) % (size - 1)], t]
    return np.random.default_rng(0).standard_normal((count, size))


@pytest.mark.usefixtures("without_highs")
@pytest.mark.parametrize("kind", ["random", "polynomial", "groups"])
@pytest.mark.parametrize("size", [simplex_runs.MANY_UNKNOWNS, simplex_runs.VERY_MANY_UNKNOWNS])
def test_every_way_to_start_reaches_the_exact_optimum(kind, size):
    X = large_rows(kind, size)
    y = np.random.default_rng(1).uniform(-1, 1, len(X))
    region = Region(Strips(X, y, np.full(len(y), -1.0), np.full(len(y), 1.0)))
    goals = box_goals(size)[::4]
    found = region.slabs.maximise(region.frame.rows(goals))
    assert found.solved.all()
    # A point of the set that reaches a proved limit shows that both are optimal.
    vertices = region.offsets.origin + region.frame.vectors(found.vertices.T).T
    assert np.abs(y - vertices @ X.T).max() < 1 + 1e-9
    lower, upper = region.box
    assert (goals * vertices).sum(axis=1) == pytest.approx(np.r_[upper, -lower][::4], abs=1e-9)
