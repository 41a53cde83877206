"""The quick forms of NumPy's functions, against those."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tightfit._utils.arrays import quantile


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=9), st.sampled_from([0, 0.25, 0.5, 0.9, 1]))
def test_a_quantile_is_numpys(values, share):
    assert quantile(np.array(values), share) == pytest.approx(np.quantile(values, share), abs=1e-9)
