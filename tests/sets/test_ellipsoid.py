"""Ellipsoids and their cuts, against closed forms."""

import numpy as np
import pytest

from tightfit.sets.ellipsoid import Ellipsoid
from tightfit.solvers.outcomes import EmptySet
from tightfit.solvers.strips import Strips

ROWS = np.eye(3, 2)
Y = np.array([1.0, 2.0, 3.0])


@pytest.mark.parametrize("error", [0.0, 1e-3])
def test_a_poor_centre_and_root_only_enlarge_it(error):
    disc = Ellipsoid.around(ROWS, Y, 5.0, Y[:2] + error, np.eye(2) * (1 + error), 0.0)
    excess = disc.support(np.r_[np.eye(2), -np.eye(2)]) - [5, 6, 3, 2]
    assert (excess >= 0).all()
    assert excess.max() < 1e-12 + 20 * error


def test_a_radius_under_the_residuals_is_empty():
    with pytest.raises(EmptySet):
        Ellipsoid.around(ROWS, Y, 2.999, Y[:2], np.eye(2), 0.0)


def test_a_cut_disc_reaches_its_corner():
    disc = Ellipsoid(np.zeros(2), 5 * np.eye(2))
    cut = Strips.between(np.array([[0.0, 1.0]]), np.array([3.0]), np.array([np.inf]))
    assert 4 <= disc.support(np.array([[1.0, 0.0]]), cut)[0] < 4 + 1e-5
    assert 0.6 - 1e-5 < disc.nearest(cut) <= 0.6
