"""Dropping repeated rows leaves the set as it was."""

import numpy as np

from tightfit.sets.polytope import without_repeats
from tightfit.solvers.strips import Strips


def test_the_tightest_limits_of_each_row_are_kept():
    rng = np.random.default_rng(0)
    group = rng.integers(0, 7, 600)
    low = np.where(rng.random(600) < 0.3, -np.inf, -rng.uniform(1, 2, 600))
    strips = Strips(np.c_[np.ones(600), group], rng.uniform(-1, 1, 600), low, rng.uniform(1, 2, 600))
    kept = without_repeats(strips)
    assert len(kept) <= 14
    for level in range(7):
        before, after = strips[group == level], kept[kept.rows[:, 1] == level]
        assert (after.y - after.low).min() == (before.y - before.low).min()
        assert (after.y - after.high).max() == (before.y - before.high).max()


def test_rows_that_differ_only_in_a_tiny_column_are_all_kept():
    rows = np.c_[np.full(500, 1e30), np.arange(500.0)]
    assert len(without_repeats(Strips.between(rows, np.zeros(500), np.ones(500)))) == 500
