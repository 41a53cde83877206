"""Linear constraints on the parameters of a curve."""

import numpy as np
import pytest
from scipy import optimize

import tightfit as tf

T = np.linspace(0, 4, 16)
ERRORS = np.random.default_rng(0).permutation(np.linspace(-0.09, 0.09, len(T)))
DATA = {"t": T, "y": 3 * np.exp(-0.5 * T) + ERRORS}
DECAY = "a * exp(-k * t)"
BOX = {"a": (0, 9), "k": (0, 2)}
#: a + 4 k <= 4.99 cuts off the best fit, and about half of the set.
CUT = ([[1, 4]], [4.99])


@pytest.mark.parametrize("outliers", [0, 1])
def test_the_guarantee_against_a_grid(outliers):
    fit = tf.curve_fit(DECAY, DATA, "y", bounds=BOX, constraints=CUT, noise=tf.Bounded(bound=0.12), outliers=outliers)
    grid = np.stack(np.meshgrid(np.linspace(2.7, 3.3, 500), np.linspace(0.4, 0.6, 500)), axis=-1).reshape(-1, 2)
    broken = (np.abs(DATA["y"] - grid[:, :1] * np.exp(-grid[:, 1:] * T)) > 0.12).sum(axis=1)
    inside = grid[(broken <= outliers) & (grid @ [1, 4] <= 4.99)]
    worst = fit.estimate.worst_case
    assert (worst.lower <= inside.min(axis=0)).all()
    assert (inside.max(axis=0) <= worst.upper).all()
    assert (worst.upper - worst.lower < 1.05 * np.ptp(inside, axis=0)).all()
    assert fit.problem.set.contains(fit.params)
    assert not fit.problem.set.contains([3, 0.5])


def test_the_value_is_the_constrained_least_squares_and_the_draws_are_the_cut_ones():
    options = {"start": {"a": 1, "k": 1}, "noise": tf.Gaussian(sd=0.055)}
    fit = tf.curve_fit(DECAY, DATA, "y", constraints=([[1, 4]], [4.9]), **options)
    on_edge = optimize.minimize_scalar(lambda k: np.sum((DATA["y"] - (4.9 - 4 * k) * np.exp(-k * T)) ** 2), (0.4, 0.6))
    assert fit.params["k"] == pytest.approx(on_edge.x, abs=1e-6)
    free = tf.curve_fit(DECAY, DATA, "y", **options).problem.sample(40_000)
    kept = free[free @ [1, 4] <= 4.9]
    draws = fit.problem.sample(4000)
    assert (draws @ [1, 4] <= 4.9).all()
    assert (np.abs(draws.mean(axis=0) - kept.mean(axis=0)) < 0.1 * kept.std(axis=0)).all()
    assert draws.std(axis=0) == pytest.approx(kept.std(axis=0), rel=0.07)


def test_an_order_chooses_between_mirror_solutions():
    data = {"t": T, "y": np.exp(-0.3 * T) + np.exp(-2 * T) + ERRORS / 20}
    fit = tf.curve_fit("exp(-p * t) + exp(-q * t)", data, "y", start={"p": 2, "q": 0.3}, constraints=([[1, -1]], [0]))
    assert fit.params.tolist() == pytest.approx([0.3, 2], rel=0.03)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [(([[1, 1]], [-1]), "No parameters meet"), (([[1, 4], [-2, -8]], [5, -10]), "equality"), (([[1]], [1]), "G")],
)
def test_refusals(constraints, message):
    with pytest.raises(tf.InputError, match=message):
        tf.curve_fit(DECAY, DATA, "y", bounds=BOX, constraints=constraints)
