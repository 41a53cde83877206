"""The default noise model, and stated densities."""

import numpy as np
import pytest
from references.sampling import at_most, covers, holds, simulated
from scipy import stats

import tightfit as tf
from benchmarks.studies.learned import LAWS, box, record, width

CLAIMED = [law for law in LAWS if not law.startswith("slightly")]


@pytest.mark.parametrize("law", CLAIMED)
def test_coverage_on_a_slice_of_the_study(law):
    sizes = [(1, 30), (3, 30), (1, 300), (3, 300), (10, 300)] * 8 + [(3, 3000)] * 3
    missed = sum(not covers(box(law, n, m, seed, tf.Learned()), 0) for seed, (n, m) in enumerate(sizes))
    assert at_most(missed, len(sizes), 0.05)


def test_guessing_a_bound_would_not_cover():
    missed = 0
    for seed in range(20):
        X, y = record("Gaussian", 1, 300, seed)
        missed += not covers(tf.estimate(X, y, noise=tf.Rounded(step=1.02 * np.ptp(y))), [0])
    assert not at_most(missed, 20, 0.05)


@pytest.mark.parametrize(("law", "most"), [("uniform", 0.5), ("uniform + 4 % Gaussian", 0.7), ("Gaussian", 1.15)])
def test_width_beside_least_squares(law, most):
    assert np.mean([width(box(law, 3, 300, seed, tf.Learned()), law, 3, 300, seed) for seed in range(15)]) < most


@pytest.mark.parametrize("kind", ["correlated", "larger in some rows"])
def test_errors_that_are_not_independent_and_alike(kind):
    from scipy.signal import lfilter

    rng, x, missed = np.random.default_rng(0), np.linspace(0, 1, 300), np.zeros(2)
    for _ in range(150):
        errors = rng.uniform(-1, 1, 400)
        y = lfilter([1], [1, -0.7], errors)[100:] if kind == "correlated" else errors[100:] * (0.05 + x**4)
        missed += [
            not covers(tf.estimate(np.c_[x**0, x], y, noise=noise, scale="auto"), 0)
            for noise in (tf.Learned(), tf.Gaussian())
        ]
    assert at_most(missed[0], 150, 0.05)
    assert missed[1] > missed[0]
    assert kind in tf.fit("y ~ x", {"x": x, "y": y}).summary()


def test_the_summary_says_what_was_learned_and_flags_a_missing_term():
    X, y = record("uniform", 2, 500, 0)
    assert "close to uniform" in tf.fit("y ~ x", {"x": X[:, 1], "y": y}).summary()
    assert "misses something" not in tf.fit("y ~ x", {"x": X[:, 1], "y": y}).summary()
    assert "misses something" in tf.fit("y ~ x", {"x": X[:, 1], "y": y + X[:, 1] ** 2}).summary()


def test_a_bound_adds_the_guarantee_and_keeps_the_draws_in_the_set():
    X, y, truth = simulated(3, 200, 1)
    problem = tf.Problem(X, y, noise=tf.Learned(bound=0.5))
    found, worst = problem.estimate(), tf.Problem(X, y, noise=tf.Bounded(bound=0.5)).worst_case()
    assert found.worst_case.upper.tolist() == worst.upper.tolist()
    assert (found.upper <= worst.upper).all()
    assert covers(found, truth)
    assert problem.set.contains(problem.sample(500)).all()


def test_prior_limits_exact_fits_and_too_few_rows():
    X, y, truth = simulated(3, 200, 2)
    assert (tf.estimate(X, y, bounds=(truth, None)).lower >= truth).all()
    assert tf.estimate(X, X @ truth).radius < 1e-12
    assert covers(tf.estimate(np.ones(200), np.repeat([4, 5, 6], [20, 160, 20])), [5.04])
    with pytest.raises(tf.InputError, match="nothing to show the size"):
        tf.estimate(X[:3], y[:3])


@pytest.mark.parametrize(
    "law",
    [stats.triang(0.3, -1, 2), stats.t(3, scale=0.3), stats.expon(-1), stats.dweibull(3), stats.cauchy(scale=0.2)],
    ids=lambda law: law.dist.name,
)
def test_a_density_against_its_posterior_on_a_grid(law):
    rng, x = np.random.default_rng(3), np.linspace(-1, 1, 20)
    X, y = np.c_[x**0, x], law.rvs(20, random_state=rng)
    points = rng.uniform(-1.5, 1.5, (600_000, 2))
    weights = np.exp(law.logpdf(y - points @ X.T).sum(axis=1))
    found = tf.estimate(X, y, noise=tf.Density(law))
    assert holds(found, points[rng.random(len(points)) < weights / weights.max()])
    assert np.average(np.abs(points - found.center).max(axis=1) > found.radius, weights=weights) > 0.035
    assert np.isfinite(found.worst_case.radius) == (law.dist.name == "triang")


def test_a_density_with_a_scale_for_each_row_and_one_that_is_refuted():
    X, y, _ = simulated(2, 300, 3)
    sd = np.linspace(0.2, 0.4, 300)
    ours, exact = (tf.estimate(X, y, noise=noise) for noise in (tf.Density(stats.norm(0, sd)), tf.Gaussian(sd=sd)))
    assert ours.radius == pytest.approx(exact.radius, rel=0.025)
    with pytest.raises(tf.NoiseModelError):
        tf.estimate(X, y, noise=tf.Density(stats.laplace(scale=0.1)))
    with pytest.raises(tf.InputError, match="frozen continuous"):
        tf.Density(stats.poisson(3))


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
