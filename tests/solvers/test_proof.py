"""A proof holds in exact arithmetic, whatever multipliers it is given."""

from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from references import rational
from references.sampling import simulated

from tightfit.solvers.optima import box_goals
from tightfit.solvers.programmes import Slabs
from tightfit.solvers.proof import Proof, box_support
from tightfit.solvers.strips import Strips


def proof_with_spoilt_multipliers(X, y, origin, error, seed):
    offsets = Strips(X, y, np.full(len(y), -0.5), np.full(len(y), 0.5)).around(origin)
    goals = box_goals(X.shape[1])
    found = Slabs.of(X, offsets.low, offsets.high).maximise(goals)
    spoilt = found.duals * (1 + error * np.random.default_rng(seed).standard_normal(found.duals.shape))
    return Proof.of(X, offsets, goals, found.bases, spoilt)


@given(st.integers(0, 10**6), st.sampled_from([0.0, 1e-12, 1e-3]), st.sampled_from([0.0, 1e9]))
def test_wrong_multipliers_only_loosen_the_limits(seed, error, shift):
    X, y, truth = simulated(2, 12, seed, bound=0.4)
    y = y + X @ [shift, 0]
    proof = proof_with_spoilt_multipliers(X, y, truth + np.array([shift, 0]), error, seed)
    lower, upper = rational.box(X, y, 0.5)
    exact = [*upper, *(-limit for limit in lower)]
    for ours, best in zip(proof.upper(proof.extent()), exact, strict=True):
        assert 0 <= Fraction(ours) - best < 1e-4 + 100 * error


def test_useless_multipliers_prove_nothing():
    X, y, truth = simulated(2, 12, 0)
    assert proof_with_spoilt_multipliers(X, y, truth, 50.0, 0).extent() is None


def test_the_support_of_a_box_is_rounded_outward():
    goals = np.array([[0.1, 0.2, 0.0], [0.0, 0.0, -1.0]])
    found = box_support(goals, np.array([0.0, 0.0, -np.inf]), np.array([0.3, 0.7, 0.0]))
    assert 0 < Fraction(found[0]) - Fraction(0.1) * Fraction(0.3) - Fraction(0.2) * Fraction(0.7) < 1e-15
    assert found[1] == np.inf
