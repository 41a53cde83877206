"""Readings that are known on one side, against SciPy's optimiser, HiGHS and the posterior on a grid."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import tightfit as tf

X = np.linspace(0, 10, 24)
LOW, HIGH = 0.5, 3.2


def record(errors, unit=1.0):
    y = -1 + 0.5 * X + errors
    cells = [f"<{LOW * unit}" if value < LOW else f"> {HIGH * unit}" if value > HIGH else value * unit for value in y]
    return pd.DataFrame({"x": X, "y": cells}), y


NORMAL = np.random.default_rng(0).normal(0, 0.4, len(X))
UNIFORM = np.random.default_rng(0).uniform(-0.4, 0.4, len(X))


def log_likelihood(y, intercept, slope, errors):
    model = np.multiply.outer(intercept, np.ones(len(X))) + np.multiply.outer(slope, X)
    tails = [errors.logcdf(LOW - model), errors.logsf(HIGH - model)]
    return np.select([y < LOW, y > HIGH], tails, errors.logpdf(y - model)).sum(axis=-1)


def assert_is_posterior(fit, y, distributions, reach, unit=1.0):
    """The mean and the spread of the draws are those on a grid, summed over the distributions."""
    steps = np.linspace(-reach, reach, 61 if len(distributions) > 1 else 301)
    grid = np.meshgrid(-1 + steps, 0.5 + steps / 5)
    logs = special.logsumexp([log_likelihood(y, *grid, errors) for errors in distributions], axis=0)
    weights = np.exp(logs - logs.max()).ravel()
    points = np.reshape(grid, (2, -1))
    sd = np.sqrt(np.diag(np.cov(points, aweights=weights, ddof=0)))
    draws = fit.problem.sample(12_000) / unit
    assert (np.abs(draws.mean(axis=0) - np.average(points, axis=1, weights=weights)) < 0.1 * sd).all()
    assert draws.std(axis=0) == pytest.approx(sd, rel=0.07)


def fitted(front, data, **options):
    if front == "formula":
        return tf.fit("y ~ x", data, **options)
    return tf.curve_fit("a + b * x", data, "y", bounds={"a": (-9, 9), "b": (-9, 9)}, **options)


@pytest.mark.parametrize(("front", "unit"), [("formula", 1e-6), ("curve", 1.0)])
def test_gaussian_errors_give_tobins_model(front, unit):
    data, y = record(NORMAL, unit)
    fit = fitted(front, data, noise=tf.Gaussian())
    best = optimize.minimize(lambda p: -log_likelihood(y, p[0], p[1], stats.norm(0, np.exp(p[2]))), [-1, 0.5, -1]).x
    assert (fit.params / unit).tolist() == pytest.approx(best[:2], abs=1e-3)
    assert_is_posterior(fit, y, [stats.norm(0, sd) for sd in np.geomspace(0.1, 2, 18)], 3.5, unit)
    assert fit.residuals.isna().tolist() == ((y < LOW) | (y > HIGH)).tolist()
    assert "known on one side only" in fit.summary()


@pytest.mark.parametrize("front", ["formula", "curve"])
def test_uniform_errors_give_half_spaces_and_ramps(front):
    data, y = record(UNIFORM)
    fit = fitted(front, data, noise=tf.Uniform(bound=0.4))
    rows = np.c_[np.ones(len(X)), X]
    at = y.clip(LOW, HIGH)
    limits = {"A_ub": np.r_[rows[y <= HIGH], -rows[y >= LOW]], "b_ub": np.r_[at[y <= HIGH], -at[y >= LOW]] + 0.4}
    ends = [
        [side * optimize.linprog(side * goal, **limits, bounds=(None, None)).fun for side in (1, -1)]
        for goal in np.eye(2)
    ]
    assert fit.table()[["worst_lower", "worst_upper"]].to_numpy() == pytest.approx(np.array(ends), abs=3e-3)
    assert_is_posterior(fit, y, [stats.uniform(-0.4, 0.8)], 0.8)


def test_the_default_is_not_biased_by_the_readings_beside_the_limit():
    x = np.linspace(0, 10, 1500)
    y = -1 + 0.5 * x + np.random.default_rng(1).laplace(0, 0.4, len(x))
    fit = tf.fit("y ~ x", {"x": x, "y": np.where(y < LOW, f"<{LOW}", y.astype(str))})
    dropped = tf.fit("y ~ x", {"x": x[y >= LOW], "y": y[y >= LOW]}, noise=tf.Gaussian())
    assert [
        (one.table()["lower"] <= [-1, 0.5]).all() and (one.table()["upper"] >= [-1, 0.5]).all()
        for one in (fit, dropped)
    ] == [True, False]
    assert "well clear of the censoring" in fit.summary()


def mean_of(y, limit, **options):
    return tf.fit("y ~ 1", {"y": np.where(y < limit, f"<{limit}", y.astype(str))}, **options)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_few_censored_readings_leave_the_default_about_as_it_would_be(sign):
    y = np.random.default_rng(0).permutation(stats.norm.ppf((np.arange(60) + 0.5) / 60))
    cells = np.where(sign * y < -1.5, "<-1.5" if sign > 0 else ">1.5", y.astype(str))
    ours, whole = (tf.fit("y ~ 1", {"y": readings}) for readings in (cells, y))
    limits = ["value", "lower", "upper"]
    assert ours.table()[limits].to_numpy() == pytest.approx(whole.table()[limits].to_numpy(), abs=0.015)
    assert "stands in for 4 censored readings" in " ".join(ours.notes())


def test_the_default_guesses_at_no_large_share_of_the_readings_nor_at_any_with_limits():
    y = np.random.default_rng(0).uniform(-1, 1, 400)
    assert mean_of(y, -0.97).params.item() == pytest.approx(y.mean(), abs=0.05)
    for limit, noise in ((-0.7, tf.Learned()), (-0.97, tf.Learned(bound=1.0))):
        with pytest.raises(tf.InputError, match="well clear of their limits"):
            mean_of(y, limit, noise=noise)


def test_censored_readings_are_drawn_at_their_limits():
    data, y = record(UNIFORM)
    lines = {line.get_label(): line for line in tf.fit("y ~ x", data, noise=tf.Bounded(bound=0.4)).plot().lines}
    assert lines["below"].get_xydata().tolist() == [[x, LOW] for x in X[y < LOW]]
    assert lines["above"].get_xydata().tolist() == [[x, HIGH] for x in X[y > HIGH]]


@pytest.mark.parametrize("front", ["formula", "curve"])
@pytest.mark.parametrize(
    "options",
    [
        {"outliers": 1},
        {"input_noise": {"x": tf.Uniform(bound=0.01)}},
        {"noise": tf.Uniform(bound=0.1) + tf.Shared(tf.Uniform(bound=0.05))},
    ],
    ids=["outliers", "inputs", "shared"],
)
def test_other_errors_keep_the_truth(front, options):
    fit = fitted(
        front,
        record(np.sign(UNIFORM) * np.abs(UNIFORM / 0.4) ** 0.7 * 0.1)[0],
        **{"noise": tf.Uniform(bound=0.1)} | options,
    )
    table = fit.table()
    assert ((table["worst_lower"] <= [-1, 0.5]) & (table["worst_upper"] >= [-1, 0.5])).all()
    assert (table["worst_upper"] - table["worst_lower"] < 0.6).all()
    assert fit.budget("b" if front == "curve" else "x")["standard_uncertainty"].max() < 0.1


def test_a_curves_value_agrees_with_every_reading():
    t = np.linspace(0, 8, 30)
    y = 2 * np.exp(-0.7 * t) + np.random.default_rng(0).choice([-0.049, 0.049], 30)
    data = {"t": t, "y": np.where(y < 0.2, "<0.2", y.astype(str))}
    fit = tf.curve_fit("a * exp(-k * t)", data, "y", bounds={"a": (0, 9), "k": (0, 5)}, noise=tf.Learned(bound=0.05))
    assert fit.residuals.abs().max() <= 0.05 + 1e-9


def test_a_logarithm_keeps_the_side():
    data, y = record(UNIFORM)
    raised = np.select([y < LOW, y > HIGH], [f"<{np.exp(LOW)}", f">{np.exp(HIGH)}"], np.exp(y).astype(str))
    ours = tf.fit("log(y) ~ x", data.assign(y=raised), noise=tf.Bounded(bound=0.4))
    plain = tf.fit("y ~ x", data, noise=tf.Bounded(bound=0.4))
    assert ours.table().to_numpy() == pytest.approx(plain.table().to_numpy())


def test_a_stated_size_is_still_tested():
    with pytest.raises(tf.NoiseModelError):
        tf.fit("y ~ x", record(NORMAL)[0], noise=tf.Gaussian(sd=0.05))


def test_each_unit_of_a_file_has_its_own_censored_rows(tmp_path):
    data, y = record(UNIFORM)
    pd.concat([data.assign(unit="a"), data.assign(unit="b", y=y)]).to_csv(tmp_path / "run.csv", index=False)
    noise = tf.Bounded(bound=0.4)
    table = tf.fit("y ~ x", tmp_path / "run.csv", noise=noise, by="unit").table()
    for unit, rows in (("a", data), ("b", data.assign(y=y))):
        alone = tf.fit("y ~ x", rows, noise=noise).table()
        assert table.loc[unit, "worst_upper"].tolist() == pytest.approx(alone["worst_upper"].tolist())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"where": "x < 4.5"}, "well clear of their limits"),
        ("y ~ x", {"noise": tf.Gaussian(), "where": "x < 1"}, "Every reading is censored"),
        ("y ~ x + I(x < 1)", {"noise": tf.Gaussian()}, "do not determine"),
        ("I(-y) ~ x", {"noise": tf.Gaussian()}, "not a finite number"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(tf.TightfitError, match=message):
        tf.fit(formula, record(NORMAL)[0], **options)


def test_a_limit_that_is_only_named_is_not_advised_to_be_skipped():
    with pytest.raises(tf.InputError, match=r"holds '<LOD'\. Write a censored reading with its limit"):
        tf.fit("y ~ x", {"x": [0, 1, 2, 3, 4], "y": ["<LOD", 1.1, 1.9, 3.2, 4.0]})
