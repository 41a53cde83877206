"""The compiled likelihoods, against their definitions."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from tightfit._kernels.likelihoods import by_count, looked_up, with_outliers


@given(st.lists(st.sampled_from([0.0, -0.3, -2.0, -800.0, -1e12]), min_size=4, max_size=7), st.integers(1, 3))
def test_the_sum_over_choices_of_outliers(logs, k):
    kept = [sum(some) for size in range(len(logs) - k, len(logs) + 1) for some in combinations(logs, size)]
    assert with_outliers(np.array([logs]), k)[0] == pytest.approx(special.logsumexp(kept), rel=1e-12)


def test_a_sum_over_more_choices_than_a_float_holds():
    left_out = np.arange(201)
    log_choices = special.gammaln(5001) - special.gammaln(left_out + 1) - special.gammaln(5001 - left_out)
    assert with_outliers(np.zeros((1, 5000)), 200)[0] == pytest.approx(special.logsumexp(log_choices))


def test_levels_by_the_count_outside_and_a_slope_beyond_them():
    values = np.array([[0.5, -1, 0], [0.5, -3, 0], [1.25, -3, 1.5]])
    assert by_count(values, np.array([0.0, -2.0]), 10.0).tolist() == [0, -2, -7]


def test_a_table_interpolates_and_gives_nan_outside():
    table = np.array([[1.0, 2.0], [3.0, -1.0]])
    found = looked_up(np.array([9.9, 10.25, 10.75, 11.0, np.nan]), 10.0, 2.0, table)
    np.testing.assert_array_equal(found, [np.nan, 2.0, 2.5, np.nan, np.nan])
