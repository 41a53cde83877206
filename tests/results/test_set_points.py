"""Repeats of a set-point are found, and distinct points are kept apart."""

import numpy as np
import pandas as pd
import pytest

from tightfit.results.set_points import point_numbers

LAYOUTS = [[-40, -20, 0, 30, 60, 100, 150, 200], [0, 1, 50, 75, 100], [1, 10, 100, 1000, 10000], [0, 100]]


@pytest.mark.parametrize("nominal", LAYOUTS, ids=str)
@pytest.mark.parametrize("repeats", [1, 2, 5])
@pytest.mark.parametrize("jitter", [0, 0.01])
def test_each_row_is_at_its_nominal_point(nominal, repeats, jitter):
    rng = np.random.default_rng(repeats)
    points = rng.permutation(np.repeat(np.arange(len(nominal)), repeats))
    values = (np.array(nominal)[points] + rng.normal(0, jitter, len(points))).round(3)
    found = point_numbers(pd.DataFrame({"t": values}), pd.DataFrame({"t": nominal}))
    assert found.tolist() == [*points, *range(len(nominal))]


@pytest.mark.parametrize("count", [30, 5000])
def test_a_sweep_has_no_repeats(count):
    values = np.random.default_rng(0).uniform(0, 1, count)
    assert len(set(point_numbers(pd.DataFrame({"t": values})))) == count
