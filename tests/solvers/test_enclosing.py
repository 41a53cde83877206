"""Enclosing balls and inscribed ellipsoids, against closed forms."""

import numpy as np
import pytest

from tightfit.solvers.enclosing import center_of_ellipsoid, center_of_points
from tightfit.solvers.inscribed import inscribed

PLANE = (np.zeros(2), np.eye(2))


def test_a_right_triangle_has_its_centre_on_the_hypotenuse():
    center, floor = center_of_points(np.array([[0.0, 0], [6, 0], [0, 8], [1, 1]]), PLANE)
    assert center == pytest.approx([3, 4], abs=1e-3)
    assert 5 - 1e-5 < floor <= 5


def test_a_ball_about_a_confined_centre_reaches_the_far_side_of_a_disc():
    center, radius = center_of_ellipsoid(np.eye(2), (np.array([0.0, 3.0]), np.array([[1.0], [0.0]])))
    assert center == pytest.approx([0, 3])
    assert 4 <= radius < 4 + 1e-6


def test_the_largest_ellipse_in_a_triangle_is_at_its_centroid():
    normals = np.array([[-1.0, 0], [0, -1], [0.5**0.5, 0.5**0.5]])
    center, _ = inscribed(normals, np.array([0, 0, 3 * 0.5**0.5]), np.eye(2), 10.0, PLANE)
    assert center == pytest.approx([1, 1], abs=1e-3)
