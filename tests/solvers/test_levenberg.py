"""Batched least squares against NumPy and known minima."""

import numpy as np
import pytest

from tightfit.solvers.levenberg import LevenbergMarquardt, misfits, solved, triangles


def test_triangles_solve_least_squares_whatever_the_columns_sizes():
    columns = np.random.default_rng(0).standard_normal((4, 5, 12))
    sizes = np.array([1e-170, 1.0, 1e170])
    found = triangles(columns * np.append(sizes, 1)[:, None, None])
    solutions = solved(found, found[:, :-1, -1]) * sizes
    for k in range(5):
        expected, squares, _, _ = np.linalg.lstsq(columns[:3, k].T, columns[3, k])
        assert solutions[k] == pytest.approx(expected)
        assert found[k, -1, -1] ** 2 == pytest.approx(squares[0])


def test_dependent_columns_and_undefined_rows():
    columns = np.array([[[1.0, 1], [1, 1]], [[2, 2], [np.nan, 0]], [[1, 3], [1, 3]]])
    found = triangles(columns)
    assert solved(found, found[:, :-1, -1])[0] == pytest.approx([2, 0])
    assert misfits(found) == pytest.approx([10**0.5, np.inf])


@pytest.mark.parametrize(("upper", "expected"), [(np.inf, [1, 1]), (0.5, [0.5, 0.25])])
def test_rosenbrocks_valley_from_many_starts(upper, expected):
    def linearised(points):
        x, y = points.T
        by_x = np.stack([-20 * x, np.ones(len(x))], axis=1)
        by_y = np.tile([10.0, 0], (len(x), 1))
        return triangles(np.stack([by_x, by_y, np.stack([10 * (x**2 - y), 1 - x], axis=1)]))

    limits = np.array([[-np.inf, -np.inf], [upper, np.inf]])
    starts = np.random.default_rng(0).uniform(-3, 0.5, (20, 2))
    points, _ = LevenbergMarquardt(linearised, limits, np.ones(2), 1e-18, 200).run(starts)
    assert points == pytest.approx(np.tile(expected, (20, 1)), abs=1e-7)
