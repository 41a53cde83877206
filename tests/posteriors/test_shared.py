"""Shared errors, against linear programmes, closed forms, rejection sampling and simulated coverage."""

import numpy as np
import pytest
from references.coverage import covers_sequentially
from scipy import optimize, stats

import tightfit as tf

COUNT = 24
T = np.linspace(1, 9, COUNT)
X = np.column_stack([np.ones(COUNT), T])
DAY = np.arange(COUNT) % 4
DAYS = np.eye(4)[DAY]
TRUTH = np.array([0.3, 1.7])
RNG = np.random.default_rng(3)
EVEN = RNG.permutation(np.linspace(-0.09, 0.09, COUNT))
NORMAL = 0.1 * RNG.permutation(stats.norm.ppf((np.arange(COUNT) + 0.5) / COUNT))


def interval(noise, y, target=(1, 0), **options):
    box = tf.Problem(X, y, noise=noise, **options).estimate(target=target)
    return np.r_[box.lower, box.upper]


def in_two_parts(design, sizes):
    """What least squares follows of an error with these sizes, and the rest."""
    followed = design @ np.linalg.lstsq(design, sizes)[0]
    return followed, sizes - followed


@pytest.mark.parametrize("kind", [tf.Bounded, tf.Uniform])
def test_the_guarantee_is_that_of_a_linear_programme(kind):
    noise = (
        kind(bound=0.1)
        + tf.Shared(kind(low=-0.1, high=0.3))
        + tf.Shared(kind(bound=0.01), times=T**2 - 20)
        + tf.Shared(kind(bound=0.05), by=DAY)
    )
    y = X @ TRUTH + EVEN + 0.2 + 0.004 * (T**2 - 20) + DAYS @ [0.04, -0.03, 0, 0.02]
    # The line follows the offset, and a part of the gain, which has a draw of its own beside the rest's.
    rows = np.column_stack([X, np.ones(COUNT), *in_two_parts(X, T**2 - 20), DAYS])
    limits = [(None, None)] * 2 + [(-0.1, 0.3)] + [(-0.01, 0.01)] * 2 + [(-0.05, 0.05)] * 4
    goals = np.r_[np.eye(2), -np.eye(2), [[-1, -5]]]
    exact = [
        -optimize.linprog(-np.r_[goal, [0] * 7], np.r_[rows, -rows], np.r_[y + 0.1, 0.1 - y], bounds=limits).fun
        for goal in goals
    ]
    problem = tf.Problem(X, y, noise=noise)
    box = problem.worst_case()
    assert [*box.upper, *-box.lower, problem.set.support(goals[4])] == pytest.approx(exact, abs=1e-7)
    assert problem.set.contains([TRUTH, box.upper, box.lower]).tolist() == [True, False, False]


def test_the_uniform_posterior_against_rejection_sampling():
    y = X @ TRUTH + EVEN
    rng = np.random.default_rng(0)
    levels = rng.uniform(TRUTH - [0.1, 0.02], TRUTH + np.array([0.1, 0.02]), (200_000, 2))
    kept = levels[(np.abs(y - levels @ X.T) <= 0.1).all(axis=1)]
    intercepts = kept[:, 0] - rng.uniform(-0.03, 0.03, len(kept))
    lower, upper = interval(tf.Uniform(bound=0.1) + tf.Shared(tf.Uniform(bound=0.03)), y)
    assert 0.945 < ((lower <= intercepts) & (intercepts <= upper)).mean() < 0.965


@pytest.mark.parametrize("bounds", [None, (-50, 50)])
def test_normal_errors_and_a_uniform_offset_against_convolution(bounds):
    y = X @ TRUTH + NORMAL
    center = np.linalg.lstsq(X, y)[0][0]
    sd = 0.1 * np.linalg.inv(X.T @ X)[0, 0] ** 0.5
    lower, upper = interval(tf.Gaussian(sd=0.1) + tf.Shared(tf.Uniform(bound=0.2)), y, bounds=bounds)
    centers = center + np.linspace(-0.2, 0.2, 2001)
    assert 0.948 < np.mean(stats.norm.cdf(upper, centers, sd) - stats.norm.cdf(lower, centers, sd)) < 0.957


def test_normal_parts_are_generalised_least_squares():
    y = X @ TRUTH + NORMAL + DAYS @ [0.1, -0.1, 0, 0.05]
    noise = tf.Gaussian(sd=0.1) + tf.Shared(tf.Gaussian(sd=0.08), by=DAY) + tf.Shared(tf.Gaussian(sd=0.01), times=T**2)
    covariance = (
        0.01 * np.eye(COUNT)
        + 0.0064 * DAYS @ DAYS.T
        + 1e-4 * sum(np.outer(part, part) for part in in_two_parts(X, T**2))
    )
    assert interval(noise, y) == pytest.approx(interval(tf.Gaussian(cov=covariance), y), rel=1e-8)


def test_a_learned_day_effect_gives_students_limits_on_the_days_means():
    days = np.repeat(np.arange(6), 4)
    y = np.array([3.1, -1.2, 0.4, 2.2, -2.5, 0.9])[days] + NORMAL / 10
    box = tf.estimate(np.ones(COUNT), y, noise=tf.Gaussian() + tf.Shared(tf.Gaussian(), by=days))
    means = y.reshape(6, 4).mean(axis=1)
    assert 0.995 < box.radius / (stats.t.ppf(0.975, 5) * stats.sem(means)) < 1.04


def test_many_groups_take_no_dense_matrix():
    rng = np.random.default_rng(1)
    days = np.arange(6000) // 3
    y = 5 + rng.uniform(-1, 1, 2000)[days] + rng.uniform(-0.1, 0.1, 6000)
    box = tf.estimate(np.ones(6000), y, noise=tf.Uniform(bound=0.1) + tf.Shared(tf.Uniform(bound=1), by=days))
    assert box.worst_case.lower[0] <= box.lower[0] < 5 < box.upper[0] < 5.06


def test_a_meter_within_its_specification_holds_the_true_slope():
    x = np.linspace(0.5, 10, 60)
    data = {"x": x, "y": (1.00042 * x + 2e-5 * np.random.default_rng(2).standard_normal(60)).round(5)}
    noise = tf.Learned(bound=tf.Datasheet("0.05% of reading + 10 counts", step=1e-5))
    slope = tf.fit("y ~ x", data, noise=noise).table().loc["x"]
    limits = tf.fit("y ~ x", data, noise=tf.Bounded(bound=noise.bound)).table().loc["x"]
    assert slope["lower"] < 1 < slope["upper"]
    assert slope[["worst_lower", "worst_upper"]].equals(limits[["worst_lower", "worst_upper"]])
    gain = tf.curve_fit("k * x", data, "y", noise=noise, bounds={"k": (0, 2)}).table().loc["k"]
    assert gain["lower"] < 1 < gain["upper"]


def test_outliers_and_further_rows():
    y = X @ TRUTH + EVEN + 0.15
    y[5] += 3
    noise = tf.Uniform(bound=0.1) + tf.Shared(tf.Uniform(bound=0.2))
    problem = tf.Problem(X, y, noise=noise, outliers=1)
    assert problem.suspects == [5]
    assert problem.set.contains(TRUTH)
    assert not problem.set.contains(TRUTH + np.array([0.4, 0]))
    joined = tf.Problem(X[6:12], y[6:12], noise=noise).extended(X[12:], y[12:])
    assert joined.worst_case().upper == pytest.approx(tf.Problem(X[6:], y[6:], noise=noise).worst_case().upper)


def simulated(kind, rng):
    """Readings and their noise model."""
    line = X @ TRUTH + rng.uniform(-1, 1)
    truth = TRUTH + np.array([line[0] - X[0] @ TRUTH, 0])
    offset = tf.Shared(tf.Uniform(bound=0.1))
    if kind == "days":
        y = line + 0.1 * rng.standard_normal(COUNT) + DAYS @ rng.normal(0, 0.15, 4)
        return truth, y, tf.Gaussian(sd=0.1) + tf.Shared(tf.Gaussian(), by=DAY)
    if kind == "converter":
        y = (line + rng.uniform(-0.1, 0.1) + 0.02 * rng.standard_normal(COUNT)).round(1)
        return truth, y, tf.Rounded(step=0.1) + tf.Gaussian() + offset
    y = line + rng.uniform(-0.1, 0.1, COUNT) + rng.uniform(-0.1, 0.1) + rng.uniform(-0.02, 0.02) * T
    return truth, y, tf.Uniform(bound=0.1) + offset + tf.Shared(tf.Uniform(bound=0.02), times=T)


@pytest.mark.parametrize("kind", ["days", "converter", "bounded"])
def test_coverage_and_that_leaving_out_the_shared_errors_loses_it(kind):
    middle = X.mean(axis=0, keepdims=True)  # where the independent errors matter least

    def misses(seed, target, noise=None):
        truth, y, whole = simulated(kind, np.random.default_rng(seed))
        box = tf.estimate(X, y, noise=noise or whole, risk=0.2, target=target, scale="auto")
        return ((target @ truth < box.lower) | (box.upper < target @ truth)).any()

    assert covers_sequentially(lambda seed: misses(seed, np.eye(2)), 0.2)
    assert covers_sequentially(lambda seed: misses(seed, middle), 0.2)
    assert not covers_sequentially(lambda seed: misses(seed, middle, tf.Gaussian()), 0.2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tf.Shared(0.1), "must be a noise model"),
        (lambda: tf.Shared(tf.Uniform(bound=1) + tf.Gaussian(sd=1)), "share each part"),
        (lambda: tf.Shared(tf.Learned()), "cannot be shared"),
        (lambda: tf.Shared(tf.Bounded(low=0)), "cannot be shared"),
        (lambda: tf.Shared(tf.Bounded(bound=1)), "no limits of either kind"),
        (lambda: tf.Shared(tf.Uniform(bound=1), by="day"), "no table here"),
        (lambda: tf.Shared(tf.Uniform(bound=1), by=[1, 2]), "by has 2 values"),
        (lambda: tf.Shared(tf.Uniform(bound=1), by=[1, None]), r"by\[1\] is missing"),
        (lambda: tf.Shared(tf.Uniform(bound=1), times=[np.nan] * COUNT), "NaN"),
        (lambda: tf.Shared(tf.Gaussian(), by=np.arange(COUNT)), "No two rows share"),
        (lambda: tf.Shared(tf.Gaussian(), times=T), "cannot show the size"),
        (lambda: tf.Shared(tf.Density(stats.cauchy()), by=DAY), "finite variance"),
    ],
)
def test_what_cannot_be_done_is_refused(make, message):
    with pytest.raises(tf.InputError, match=message):
        tf.estimate(X, X @ TRUTH + NORMAL, noise=tf.Gaussian() + make())


def test_days_that_explain_all_the_scatter_and_steady_readings():
    days = tf.Shared(tf.Gaussian(), by=DAY)
    with pytest.raises(tf.NoiseModelError, match="explain the readings exactly"):
        interval(tf.Gaussian() + days, X @ TRUTH + 0.1 * DAY**2)
    steady = tf.estimate(np.ones(COUNT), np.full(COUNT, 10.0), noise=tf.Rounded(step=0.1) + tf.Gaussian() + days)
    assert 0.0475 < steady.radius < 0.07


def test_a_curves_guarantee_against_a_grid():
    y = 3 * np.exp(-0.4 * T) + EVEN / 5 + 0.06
    noise = tf.Uniform(bound=0.02) + tf.Shared(tf.Uniform(bound=0.1))
    fit = tf.curve_fit("a * exp(-b * t)", {"t": T, "y": y}, "y", noise=noise, bounds={"a": (0, 9), "b": (0, 3)})
    best = optimize.curve_fit(lambda t, a, b: a * np.exp(-b * t), T, y, [3, 0.4])[0]
    parts = np.column_stack(in_two_parts(np.exp(-best[1] * T)[:, None] * np.c_[np.ones(COUNT), T], np.ones(COUNT)))
    grid = np.stack(np.meshgrid(np.linspace(2.85, 3.15, 150), np.linspace(0.31, 0.44, 150)), axis=-1).reshape(-1, 2)
    residuals = y - grid[:, :1] * np.exp(-grid[:, 1:] * T)
    fits = np.zeros(len(grid), bool)
    for rest in np.linspace(-0.1, 0.1, 101):
        ends = np.sort([(residuals - rest * parts[:, 1] + side) / parts[:, 0] for side in (-0.02, 0.02)], axis=0)
        fits |= np.maximum(ends[0].max(axis=1), -0.1) <= np.minimum(ends[1].min(axis=1), 0.1)
    worst = fit.estimate.worst_case
    least, most = grid[fits].min(axis=0), grid[fits].max(axis=0)
    assert (worst.lower <= least).all()
    assert (most <= worst.upper).all()
    assert (worst.upper - worst.lower < 1.1 * (most - least)).all()
    values = grid[fits, 0] * np.exp(-2 * grid[fits, 1])
    limits = fit.predict({"t": [2.0]}).iloc[0]
    assert limits["worst_lower"] <= values.min() < values.max() <= limits["worst_upper"]
    assert limits["worst_upper"] - limits["worst_lower"] < 1.1 * np.ptp(values)
    assert "each reading's own error could be" in " ".join(fit.summary().split())
