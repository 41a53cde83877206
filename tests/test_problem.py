"""The set, the point fits, and what bad input gets."""

import pickle

import numpy as np
import pandas as pd
import pytest
from references.sampling import simulated
from scipy.optimize import linprog

import tightfit as tf

ONE = tf.Rounded(step=2)
TRIANGLE = ([[1, 0], [0, 1], [1, 1]], [1, 1, 0])


def test_contains_support_and_halfspaces():
    region = tf.Problem(*TRIANGLE, noise=ONE).set
    assert region.contains([0.5, 0.5]) is True
    assert region.contains([[0, 0], [0.6, 0.6], [-1e-9, 0]]).tolist() == [True, False, False]
    assert region.support([1, 2]) == pytest.approx(2)
    assert region.support([[1, 1], [-1, -1]]) == pytest.approx([1, 0], abs=1e-12)
    assert len(region.halfspaces()[1]) == 6
    G, h = region.halfspaces(irredundant=True)
    assert sorted(np.c_[G, h].round(9).tolist()) == [[-1, 0, 0], [0, -1, 0], [1, 1, 1]]


def test_support_of_an_unbounded_set():
    region = tf.Problem([[1, 0], [0, 1]], [0, 3], noise=tf.Bounded(low=[-1, 0], high=[1, np.inf])).set
    assert region.support([[0, 1], [1, 1], [0, -1]]) == pytest.approx([3, 4, np.inf])


def test_point_fits():
    X, y, _ = simulated(4, 60, 0)
    problem, ones = tf.Problem(X, y, noise=tf.Uniform(bound=0.01)), np.ones((60, 1))
    assert problem.least_squares().params == pytest.approx(np.linalg.lstsq(X, y)[0])
    best = linprog(np.eye(5)[4], np.block([[X, -ones], [-X, -ones]]), np.r_[y, -y], bounds=(None, None))
    fit = problem.minimax()
    assert fit.params == pytest.approx(best.x[:4])
    assert fit.residuals == pytest.approx(y - X @ fit.params)


def test_an_empty_set_names_its_rows_and_the_bound_that_fits():
    with pytest.raises(tf.InconsistentDataError, match=r"rows 0 and 2 .* 2\.50\de-8") as caught:
        tf.Problem([1, 1, 1], [0, 2e-8, 5e-8], noise=tf.Bounded(bound=1e-9)).worst_case()
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.rows == [0, 2]
    assert error.factor == pytest.approx(25)
    tf.Problem([1, 1, 1], [0, 2e-8, 5e-8], noise=tf.Bounded(bound=1e-9 * error.factor)).worst_case()


def test_a_conflict_in_a_long_record_is_named_by_label():
    X, y, _ = simulated(2, 50_000, 1)
    y[31_234] += 3
    index = pd.RangeIndex(100, 50_100)
    with pytest.raises(tf.InconsistentDataError) as caught:
        tf.estimate(pd.DataFrame(X, index), pd.Series(y, index), noise=tf.Uniform(bound=0.5))
    assert 31_334 in caught.value.rows


def test_a_conflict_with_the_prior_says_so():
    with pytest.raises(tf.InconsistentDataError, match="prior limits"):
        tf.Problem([1], [0], noise=ONE, bounds=(2, 3)).worst_case()


def test_an_unbounded_set_names_the_parameters_and_still_answers_for_a_target():
    problem = tf.Problem([[1, 1, 0], [2, 2, 0], [0, 0, 1]], [0, 0, 0], noise=ONE, names=["a", "b", "c"])
    with pytest.raises(tf.UnboundedError, match=r"determine a and b\.") as caught:
        problem.estimate()
    assert np.abs(caught.value.directions @ [1, -1, 0]) == pytest.approx([2**0.5])
    found = problem.estimate(0.1, target=[1, 1, 0])
    assert found.worst_case.radius == pytest.approx(0.5)
    assert 0.45 <= found.radius < 0.459
    with pytest.raises(tf.UnboundedError):
        tf.Problem([[1, 1, 1]], [0], noise=ONE).worst_case()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tf.Problem([1, np.nan], [1, 2], noise=ONE), r"X\[1, 0\] is NaN"),
        (lambda: tf.Problem([1, 2], [1, np.inf], noise=ONE), "infinite"),
        (lambda: tf.Problem([1, 2], [1, 2, 3], noise=ONE), "each row of X"),
        (lambda: tf.Problem([1, 2], 1, noise=ONE), "each row of X"),
        (lambda: tf.Problem([1, 2], [[1, 2]], noise=ONE), "shape"),
        (lambda: tf.Problem(["a", "b"], [1, 2], noise=ONE), "real numbers"),
        (lambda: tf.Problem([1j, 2], [1, 2], noise=ONE), "real numbers"),
        (lambda: tf.Problem(np.ones((2, 501)), [1, 2], noise=ONE), "500"),
        (lambda: tf.Problem([1, 2], [1, 2], noise=0.5), "noise model"),
        (lambda: tf.Problem([1, 2], [1, 2], noise=tf.Uniform(bound=[1, 2, 3])), "3 values"),
        (lambda: tf.Problem([1, 2], [1, 2], noise=ONE, bounds=(2, 1)), "nothing lies between"),
        (lambda: tf.Problem([1], [0], noise=ONE, constraints=([[1], [-1]], [0, -1])).worst_case(), "constraints"),
        (lambda: tf.Uniform(bound=-1), "at least 0"),
        (lambda: tf.Uniform(bound=np.inf), "finite"),
        (lambda: tf.Uniform(low=1, high=0), "No error lies"),
        (lambda: tf.Uniform(bound=1, low=0), "either"),
        (lambda: tf.Rounded(step=0), "above 0"),
        (lambda: tf.estimate(*TRIANGLE, noise=ONE, risk=0), "between 0 and 1"),
        (lambda: tf.estimate(*TRIANGLE, noise=ONE, risk=5), "between 0 and 1"),
        (lambda: tf.estimate(*TRIANGLE, noise=ONE, target=[1, 2, 3]), "target"),
        (lambda: tf.estimate(*TRIANGLE, noise=ONE, scale=[1, 0]), "positive"),
        (lambda: tf.estimate(*TRIANGLE, noise=tf.Bounded(bound=1)), "no (law|distribution)"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, words):
    with pytest.raises(tf.InputError, match=words):
        call()


def test_the_layout_of_the_input_does_not_matter():
    X, y = np.array([[1, 0], [0, 1], [1, 1], [2, -1]]), np.array([1, 1, 1, 0])
    readonly = X.astype(float)
    readonly.flags.writeable = False
    expected = tf.estimate(X.astype(float), y.astype(float), noise=ONE)
    for rows in (X, readonly, np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X.astype("f4"), pd.DataFrame(X)):
        found = tf.estimate(rows, y[:, None], noise=ONE)
        assert np.array_equal([found.lower, found.upper], [expected.lower, expected.upper])


def test_objects_neither_alias_their_input_nor_change():
    X, y, bound = np.eye(2), np.zeros(2), np.ones(2)
    problem = tf.Problem(X, y, noise=tf.Bounded(bound=bound))
    X[:], y[:], bound[:] = 7, 7, 7
    found = pickle.loads(pickle.dumps(problem.worst_case()))
    assert found.upper == pytest.approx([1, 1])
    with pytest.raises(ValueError, match="read-only"):
        found.upper[0] = 0


@pytest.mark.parametrize(
    "call",
    [
        lambda problem: problem.estimate(target=np.ones((100_000, 2))),
        lambda problem: problem.worst_case(target=np.ones((2001, 2))),
        lambda problem: problem.estimate(scale=1e-320),
        lambda problem: problem.tradeoff(np.full(10**5, 0.1)),
        lambda problem: problem.sweep_bound(np.ones(10**5)),
        lambda problem: problem.sample(10**12),
        lambda problem: problem.estimate(method=tf.Scenario(draws=2**25)),
        lambda problem: tf.SPSA(points=10**10),
        lambda problem: tf.SPSA(steps=10**10),
        lambda problem: tf.Scenario(draws=10**10),
        lambda problem: tf.InscribedEllipsoid(rounds=10**10),
    ],
)
def test_sizes_past_a_limit_are_refused_at_once(call):
    with pytest.raises(tf.InputError, match=r"limit|at most|at least|from 1 to"):
        call(tf.Problem(*TRIANGLE, noise=ONE))


@pytest.mark.parametrize("noise", [tf.Uniform(bound=0.5), tf.Gaussian(), tf.Learned()], ids=str)
def test_extreme_questions_get_an_answer_or_a_refusal(noise):
    X, y, truth = simulated(2, 30, 0)
    problem = tf.Problem(X, y, noise=noise)
    usual = problem.estimate(scale=[1, 1e9]).radius
    assert problem.estimate(scale=[1e-150, 1e150]).radius == pytest.approx(1e150 * usual, rel=0.03)
    assert problem.estimate(target=np.zeros((2, 2))).radius < 1e-290
    for norm in (1, 2, np.inf):
        assert problem.risk_of([1e150, 0], 1, norm=norm) == 1
        assert problem.risk_of([1e100, 0], 1e150, norm=norm) == 0
        assert problem.risk_of(truth, 1e150, norm=norm) < 1e-12
    fit = tf.fit("y ~ t + I(t**2)", {"t": X[:, 0], "y": X[:, 0] + y - X @ truth}, noise=noise)
    with pytest.raises(tf.InputError, match="past the limit"):
        fit.predict({"t": [1e150]})
    assert not fit.predict({"t": [1e74, -1e-300]}).isna().to_numpy().any()
