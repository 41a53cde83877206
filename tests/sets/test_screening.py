"""Screening keeps every facet of a long record."""

import numpy as np
import pytest

from tightfit.sets.facets import irredundant_halfspaces
from tightfit.sets.polytope import Polytope
from tightfit.sets.screening import screened
from tightfit.solvers.strips import Strips


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_screening_keeps_every_facet(order):
    rng = np.random.default_rng(2)
    t = rng.uniform(-1, 1, 60_000)
    X = np.vander(np.sort(t) if order == "sorted" else t, 4)
    errors = rng.uniform(-1, 1, len(t))
    record = Strips(X, X @ np.ones(4) + errors, np.full(len(t), -1.0), np.full(len(t), 1.0))
    kept = screened(record, Strips.none(4))
    assert len(kept) < 1000

    few = Polytope(record[kept])
    extreme = Polytope(record[np.abs(errors) > 0.97])
    assert np.ravel(few.limits(np.eye(4))) == pytest.approx(np.ravel(extreme.limits(np.eye(4))), abs=1e-11, rel=0)
    assert irredundant_halfspaces(few)[1].tolist() == irredundant_halfspaces(extreme)[1].tolist()
