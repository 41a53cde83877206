"""The union over dropped strips, against an enumeration of the subsets in exact arithmetic."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from references import rational
from references.sampling import simulated

from tightfit.sets.dropping import Dropping, OverBudget, fewest
from tightfit.solvers.optima import box_goals
from tightfit.solvers.strips import Strips


def strips_of(X, y):
    return Strips(X, y, np.full(len(y), -0.5), np.full(len(y), 0.5))


@pytest.mark.parametrize(("seed", "shift"), [(0, 0.0), (1, 0.8), (2, 30.0)])
def test_exact_limits_are_tight_and_outer_ones_hold_them(seed, shift):
    X, y, _ = simulated(2, 9, seed)
    y[0] += shift
    boxes = [rational.box(X[kept], y[kept], 0.5) for kept in map(list, combinations(range(9), 7))]
    supports = np.max([[*upper, *(-limit for limit in lower)] for lower, upper in filter(None, boxes)], axis=0)
    search = Dropping(strips_of(X, y), 9, 2)
    exact = search.exact(box_goals(2))
    extent = exact.extent()
    for ours, best in zip(exact.upper(extent), supports, strict=True):
        assert 0 <= Fraction(ours) - best < 1e-9
    assert (search.outer(box_goals(2)).upper(extent) >= supports.astype(float)).all()


def test_gross_outliers_are_certain_and_are_the_fewest():
    X, y, _ = simulated(3, 80, 3)
    y[[5, 61]] += [4, -7]
    assert Dropping(strips_of(X, y), 80, 3).certain == {5, 61}
    assert fewest(strips_of(X, y), 80).tolist() == [5, 61]


def test_a_search_stops_at_its_budget():
    X, y, _ = simulated(4, 200, 4)
    with pytest.raises(OverBudget):
        Dropping(strips_of(X, y), 200, 12, budget=0.02).exact(box_goals(4))
