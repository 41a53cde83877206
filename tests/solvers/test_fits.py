"""Least squares, minimax fits, null spaces and trimming."""

import numpy as np
import pytest
from references import rational
from references.sampling import simulated
from scipy.optimize import linprog

from tightfit.solvers.fits import least_squares, minimax_fit
from tightfit.solvers.outcomes import UnboundedSet
from tightfit.solvers.recession import null_space, reduce
from tightfit.solvers.squares import Squares
from tightfit.solvers.strips import Strips
from tightfit.solvers.trimming import standing_out


def test_least_squares_keeps_its_digits_far_from_the_origin():
    t = 3e8 + np.arange(20.0)
    y = 0.25 * np.arange(20) + np.random.default_rng(0).standard_normal(20)
    exact_t, exact_y = rational.exact(t), rational.exact(y)
    centred = exact_t - exact_t.sum() / 20
    slope = (centred @ exact_y) / (centred @ centred)
    assert least_squares(np.c_[np.ones(20), t], y)[0][1] == pytest.approx(float(slope), rel=1e-12)


def test_dependent_columns_raise_or_stay_at_zero():
    X = np.array([[1.0, 2, 0], [2, 4, 1], [3, 6, 0], [1, 2, 5]])
    y = np.array([1.0, 2, 4, 3])
    with pytest.raises(UnboundedSet) as raised:
        least_squares(X, y)
    assert X @ raised.value.directions[0] == pytest.approx(0, abs=1e-14)
    fit = Squares.of(X, y)
    assert fit.rank == 2
    assert X @ fit.center == pytest.approx(X @ np.linalg.lstsq(X, y, rcond=None)[0])


def test_the_minimax_fit_matches_scipy():
    X, y, _ = simulated(3, 200, 1)
    ones = np.ones((200, 1))
    best = linprog([0, 0, 0, 1], np.block([[X, -ones], [-X, -ones]]), np.r_[y, -y], bounds=(None, None))
    found = minimax_fit(Strips(X, y, np.zeros(200), np.zeros(200)), np.ones(200))
    assert found.growth == pytest.approx(best.fun)
    assert found.point == pytest.approx(best.x[:3])
    assert np.abs(y - X @ found.point)[found.support] == pytest.approx([best.fun] * 4)


@pytest.mark.parametrize("units", [[1, 1, 1], [1e-12, 1, 1e12]])
def test_the_null_space_does_not_depend_on_units(units):
    X = np.random.default_rng(0).integers(-5, 6, (9, 2)) @ np.array([[1.0, 0, 1], [0, 1, 1]])
    columns, directions = null_space(X * units)
    assert len(columns) == 2
    assert directions[0] * units / (directions[0, 0] * units[0]) == pytest.approx([1, 1, -1])
    X[0, 2] += 1e-9
    assert not len(null_space(X * units)[1])


def test_half_spaces_bound_a_direction_only_from_both_sides():
    rows = np.array([[1.0, 0], [0, 1], [1, 1]])
    open_ended = reduce(Strips.between(rows, np.array([0.0, 0, 0]), np.array([1.0, np.inf, np.inf])))
    assert open_ended.directions.tolist() == [[0, 1]]
    closed = reduce(Strips.between(rows, np.array([0.0, 0, -np.inf]), np.array([1.0, np.inf, 5])))
    assert not len(closed.directions)


def test_outliers_of_high_leverage_cannot_hide_each_other():
    x = np.r_[np.linspace(0, 1, 40), 9, 9.1, 9.2]
    X = np.c_[np.ones(43), x]
    y = x + 0.05 * np.random.default_rng(0).standard_normal(43)
    assert standing_out(X, y, 4).tolist() == []
    y[40:] = 0
    assert standing_out(X, y, 4).tolist() == [40, 41, 42]
