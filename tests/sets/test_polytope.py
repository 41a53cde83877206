"""Polytopes: limits, flat and endless sets, facets, vertices and volumes."""

import numpy as np
import pytest
from references.sampling import simulated
from scipy.spatial import ConvexHull, HalfspaceIntersection

from tightfit.sets.facets import halfspaces, irredundant_halfspaces
from tightfit.sets.polytope import Polytope
from tightfit.sets.vertices import skeleton
from tightfit.solvers.outcomes import EmptySet, UnboundedSet
from tightfit.solvers.strips import Strips


def between(rows, lower, upper):
    return Strips.between(*(np.array(values, float) for values in (rows, lower, upper)))


@pytest.mark.parametrize("size", [2, 3, 4])
def test_facets_vertices_and_volume_match_qhull(size):
    X, y, truth = simulated(size, 25, size)
    strips = Strips(X, y, np.full(25, -0.5), np.full(25, 0.5))
    G, h = halfspaces(strips)
    theirs = HalfspaceIntersection(np.c_[G, -h], truth)
    polytope = Polytope(strips)
    volume = polytope.skeleton.measures[0] * abs(np.linalg.det(polytope.body.basis))
    assert volume == pytest.approx(ConvexHull(theirs.intersections).volume)
    assert len(polytope.skeleton.distinct()) == len(theirs.intersections)
    assert sorted(irredundant_halfspaces(polytope)[1]) == sorted(h[theirs.dual_vertices])


def test_vertices_where_many_facets_meet_are_counted_once():
    normals = np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T / 3**0.5
    octahedron = skeleton(normals, np.full(8, 3**-0.5))
    volume, areas = octahedron.measures
    assert len(octahedron.distinct()) == 6
    assert volume == pytest.approx(4 / 3)
    assert areas == pytest.approx([3**0.5 / 2] * 8)


def test_a_flat_set_has_a_body_of_fewer_dimensions():
    segment = Polytope(between([[1, 1], [1, 1], [1, -1]], [0, 2, -1], [2, 4, 1]))
    assert segment.body.basis.shape == (2, 1)
    assert np.ravel(segment.limits(np.eye(2))) == pytest.approx([0.5, 0.5, 1.5, 1.5])


def test_an_endless_set_limits_what_it_can():
    wedge = Polytope(between([[1, 0], [1, 1]], [0, -np.inf], [1, 3]))
    assert wedge.support(np.array([[0.0, 1], [0, -1], [-2, 0]])) == pytest.approx([3, np.inf, 0])
    with pytest.raises(UnboundedSet):
        wedge.limits(np.eye(2))


@pytest.mark.parametrize("rows", [[[1], [1]], [[1], [0]]])
def test_conflicting_strips_are_empty(rows):
    with pytest.raises(EmptySet):
        Polytope(between(rows, [0, 2], [1, 3]))


def test_a_cut_narrows_the_support_and_retracted_points_are_inside():
    square = Polytope(between(np.eye(2), [0, 0], [1, 1]))
    assert square.support(np.array([[1.0, 0]]), between([[1, 1]], [0], [0.25])) == pytest.approx([0.25])
    points = square.retracted(np.array([[0.2, 0.3], [7, -3]]))
    assert points[0].tolist() == [0.2, 0.3]
    assert square.strips.hold(points).all()
