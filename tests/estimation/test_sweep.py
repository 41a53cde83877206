"""Guaranteed limits for a range of bounds."""

import numpy as np
import pytest
from references.sampling import simulated

import tightfit as tf


def test_widths_grow_from_the_smallest_bound():
    X, y, _ = simulated(2, 50, 4)
    sweep = tf.Problem(X, y).sweep_bound()
    assert (np.diff(sweep.widths, axis=0) > 0).all()
    assert (
        tf.Problem(X, y, noise=tf.Bounded(bound=sweep.bounds[3])).worst_case().upper.tolist() == sweep.upper[3].tolist()
    )
    with pytest.raises(tf.InconsistentDataError):
        tf.Problem(X, y).sweep_bound([0.999 * sweep.smallest])
    assert len(sweep.plot().lines) == 3
