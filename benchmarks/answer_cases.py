"""The cases of `python -m benchmarks.answers`. They use only the public interface, so any release can answer them.

The readings never change. A case's seed is only that of tightfit's own draws.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, stats

import tightfit as tf


class Case(NamedTuple):
    """`questions(seed)` fits, and gives by name the functions that each return a table of answers."""

    questions: Callable
    is_searched: bool = False  # whether its guaranteed limits come from the search of `curve_fit`


def uniform(bound, seed, count=30):
    return np.random.default_rng(seed).uniform(-bound, bound, count)


def normal(sd, seed, count=30):
    return np.random.default_rng(seed).normal(0, sd, count)


# Lines and curves

X = np.tile(np.linspace(0.5, 9.5, 10), 3) + uniform(0.4, 0)
DAY = np.repeat(["mon", "tue", "wed", "thu", "fri"], 6)
AT = {"x": [1.3, 5.0, 8.8], "u": [0.1, 0.1, 0.1], "day": ["mon", "wed", "fri"]}
MIDDLE = {name: column[1] for name, column in AT.items()}

FLAT = uniform(0.1, 1)
BELL = normal(0.05, 2)
DAILY = np.repeat(uniform(0.1, 3, 5), 6)
GLITCHES = 3.0 * np.isin(np.arange(30), [7, 22])
X_ERRORS = uniform(0.05, 4)

UNIFORM = tf.Uniform(bound=0.1)
GAUSSIAN = tf.Gaussian(sd=0.05)
OFFSET = tf.Shared(tf.Uniform(bound=0.05), name="offset")
GAIN = tf.Shared(tf.Uniform(bound=0.004), times="x", name="gain")
NORMAL_OFFSET = tf.Shared(tf.Gaussian(sd=0.03), name="offset")
NORMAL_GAIN = tf.Shared(tf.Gaussian(sd=0.002), times="x", name="gain")
DAYS = tf.Shared(tf.Uniform(bound=0.1), by="day", name="day")
UNKNOWN_DAYS = tf.Shared(tf.Gaussian(), by="day", name="day")
SHEET = tf.Datasheet("0.5 % of reading + 2 counts", step=0.05)
LAGS = np.abs(np.subtract.outer(np.arange(30), np.arange(30)))


def readings(truth, errors, digits=12, x_errors=0):
    return {"x": X + x_errors, "y": (truth + errors).round(digits), "u": 0.1 + X / 100, "day": DAY}


def moments(fit):
    covariance = fit.covariance().to_numpy()
    sd = np.sqrt(np.diag(covariance))
    return pd.DataFrame({"mean": fit.mean(), "sd": sd, "correlation": covariance[0] / (sd[0] * sd)})


def conformity(fit, quantity, lower, upper):
    found = fit.conformity(quantity, lower=lower, upper=upper)
    table = found.table.join(found.acceptance[["accept_lower", "accept_upper"]])
    return table.assign(probability=np.nan if found.probability is None else found.probability, verdict=found.verdict)


def table_questions(fit, middle, names):
    """The questions `names`, of a fit whose true value at MIDDLE is `middle`."""
    questions = {
        "table": fit.table,
        "predict": lambda: fit.predict(AT),
        "band": lambda: fit.band(AT),
        "new_reading": lambda: fit.new_reading(AT),
        "shared": lambda: fit.new_reading(AT, shared=True),
        "mean_of": lambda: fit.new_reading(AT, mean_of=9),
        "other_noise": lambda: fit.new_reading(AT, noise=tf.Gaussian(sd=0.02) + tf.Shared(tf.Uniform(bound=0.03))),
        "inverse": lambda: fit.inverse([middle]),
        "exact_inverse": lambda: fit.inverse([middle], exact=True),
        "budget": lambda: fit.budget(MIDDLE),
        "reading_budget": lambda: fit.budget(MIDDLE, new_reading=True),
        "inverse_budget": lambda: fit.budget(inverse=middle),
        "conformity": lambda: conformity(fit, {"x": [MIDDLE["x"]]}, middle - 0.08, middle + 0.08),
        "moments": lambda: moments(fit),
    }
    return {name: questions[name] for name in names.split()}


FEW = "table predict new_reading budget moments"
SHARING = FEW + " shared mean_of reading_budget"
ALL = SHARING + " band other_noise inverse exact_inverse inverse_budget conformity"


def line(errors, ask=FEW, *, formula="y ~ x", digits=12, x_errors=0, **options):
    data = readings(1 + 2 * X, errors, digits, x_errors)
    return Case(lambda seed: table_questions(tf.fit(formula, data, rng=seed, **options), 11.0, ask))


def decay(errors, ask=FEW, *, digits=12, x_errors=0, **options):
    data = readings(8 * np.exp(-0.25 * X), errors, digits, x_errors)
    options = {"start": {"a": 5, "b": 0.3}} | options

    def questions(seed):
        return table_questions(tf.curve_fit("a * exp(-b * x)", data, "y", rng=seed, **options), 2.29, ask)

    return Case(questions, is_searched=True)


def python_function(seed):
    y = 8 * np.exp(-0.25 * X) + BELL
    fit = tf.curve_fit(lambda x, a, b: a * np.exp(-b * x), X, y, start=[5, 0.3], noise=GAUSSIAN, rng=seed)
    return {"table": fit.table, "predict": lambda: fit.predict(AT["x"])}


def units(errors, **options):
    data = readings(1 + 2 * X, errors) | {"unit": ["A", "B"] * 15}

    def questions(seed):
        fits = tf.fit("y ~ x", data, by="unit", rng=seed, **options)
        return {
            "table": fits.table,
            "predict": lambda: fits.predict(AT),
            "inverse": lambda: fits["B"].inverse([11.0]),
        }

    return Case(questions)


PARABOLA = "y ~ x + I(x**2)"
BOX = {"a": (0, 20), "b": (0, 2)}
UNIFORM_X = {"x_errors": X_ERRORS, "input_noise": {"x": tf.Uniform(bound=0.05)}}
NORMAL_X = {"x_errors": X_ERRORS, "input_noise": {"x": tf.Gaussian(sd=0.03)}}
REFERENCE_X = {"x_errors": X_ERRORS, "input_noise": {"x": tf.Gaussian(sd=0.03) + NORMAL_OFFSET + NORMAL_GAIN}}

LINES = {
    "default": line(FLAT, ALL),
    "default-normal-errors": line(BELL, formula=PARABOLA),
    "learned-bound": line(FLAT, noise=tf.Learned(bound=0.12)),
    "learned-independent": line(FLAT, SHARING, noise=tf.Learned(symmetric=True, independent=True)),
    "learned-datasheet": line(FLAT, ALL, noise=tf.Learned(bound=SHEET)),
    "bounded": line(FLAT, ALL, noise=tf.Bounded(low=-0.1, high=0.15)),
    "uniform": line(FLAT, ALL, noise=UNIFORM),
    "uniform-by-row": line(FLAT, noise=tf.Uniform(bound="u"), formula=PARABOLA, risk=0.01),
    "rounded": line(0, noise=tf.Rounded(step=0.1), digits=1),
    "gaussian": line(BELL, ALL, noise=GAUSSIAN),
    "gaussian-unknown": line(BELL, ALL, noise=tf.Gaussian()),
    "gaussian-covariance": line(BELL, noise=tf.Gaussian(cov=0.05**2 * 0.3**LAGS)),
    "density-triangle": line(BELL, noise=tf.Density(stats.triang(0.5, -0.15, 0.3))),
    "density-student": line(BELL, "table predict", noise=tf.Density(stats.t(4, scale=0.05))),
    "ball": line(FLAT, FEW + " band", noise=tf.UniformBall(radius=0.4)),
    "sum-rounded-uniform": line(FLAT, SHARING, noise=tf.Rounded(step=0.1) + UNIFORM, digits=1),
    "sum-rounded-gaussian": line(BELL, noise=tf.Rounded(step=0.1) + GAUSSIAN, digits=1),
    "sum-rounded-unknown": line(BELL, SHARING, noise=tf.Rounded(step=0.1) + tf.Gaussian(), digits=1),
    "sum-gaussian-learned": line(BELL + FLAT, noise=GAUSSIAN + tf.Learned()),
    "sum-bounded-uniform": line(FLAT, noise=tf.Bounded(bound=0.02) + UNIFORM),
    "shared-offset-gain": line(FLAT, ALL, noise=UNIFORM + OFFSET + GAIN),
    "shared-normal": line(BELL, ALL, noise=GAUSSIAN + NORMAL_OFFSET + NORMAL_GAIN),
    "shared-learned": line(FLAT, SHARING, noise=tf.Learned() + OFFSET + GAIN),
    "shared-unknown-noise": line(BELL, SHARING, noise=tf.Gaussian() + NORMAL_OFFSET),
    "shared-no-intercept": line(BELL - 1, SHARING, noise=GAUSSIAN + NORMAL_OFFSET, formula="y ~ 0 + x"),
    "shared-days": line(FLAT + DAILY, SHARING, noise=UNIFORM + DAYS),
    "shared-normal-days": line(BELL + DAILY, SHARING, noise=GAUSSIAN + tf.Shared(tf.Gaussian(sd=0.06), by="day")),
    "shared-unknown-days": line(BELL + DAILY, ALL, noise=tf.Gaussian() + UNKNOWN_DAYS + OFFSET),
    "shared-bounded": line(FLAT, SHARING, noise=UNIFORM + tf.Shared(tf.Bounded(bound=0.05))),
    "shared-datasheet": line(BELL, SHARING, noise=tf.Gaussian() + tf.Shared(tf.Uniform(bound=SHEET))),
    "outliers-uniform": line(FLAT + GLITCHES, noise=UNIFORM, outliers=2),
    "outliers-bounded": line(FLAT + GLITCHES, noise=tf.Bounded(bound=0.1), outliers=3),
    "outliers-gaussian": line(BELL + GLITCHES, "table predict", noise=GAUSSIAN, outliers=2),
    "outliers-default": line(FLAT + GLITCHES, outliers=2),
    "outliers-shared": line(FLAT + GLITCHES, "table predict", noise=UNIFORM + OFFSET, outliers=2),
    "inputs-normal": line(BELL, ALL, noise=GAUSSIAN, **NORMAL_X),
    "inputs-uniform": line(FLAT, FEW + " inverse", noise=UNIFORM, **UNIFORM_X),
    "inputs-bounded": line(FLAT, noise=tf.Bounded(bound=0.1), input_noise={"x": tf.Bounded(bound=0.05)}),
    "inputs-default": line(FLAT, formula=PARABOLA, **NORMAL_X),
    "inputs-shared": line(BELL + DAILY, noise=tf.Gaussian() + UNKNOWN_DAYS, **REFERENCE_X),
    "bounds-uniform": line(FLAT, noise=UNIFORM, bounds={"x": (2, None)}),
    "bounds-gaussian": line(BELL, noise=GAUSSIAN, bounds={"x": (2, None)}),
    "bounds-default": line(FLAT, bounds={"Intercept": (0, 1.01)}),
    "bounds-shared": line(FLAT, noise=UNIFORM + OFFSET, bounds={"Intercept": (0, 1.01)}),
    "constraints": line(FLAT, noise=UNIFORM, constraints=([[1, 5]], [11.0])),
    "where": line(FLAT, noise=UNIFORM, where="x < 7"),
    "by-uniform": units(FLAT, noise=UNIFORM + OFFSET),
    "by-default": units(FLAT),
    "refused-conflict": line(FLAT + GLITCHES, noise=UNIFORM),
    "refused-noise": line(10 * BELL, noise=GAUSSIAN),
    "refused-unbounded": line(FLAT, noise=UNIFORM, formula="y ~ x + I(2 * x)"),
    "refused-bounded-normal": line(FLAT, noise=tf.Bounded(bound=0.1) + GAUSSIAN),
    "refused-unknown-offset": line(BELL, noise=GAUSSIAN + tf.Shared(tf.Gaussian())),
}

CURVES = {
    "default": decay(FLAT, FEW + " band inverse"),
    "learned-datasheet": decay(FLAT, "table predict", noise=tf.Learned(bound=SHEET), bounds=BOX),
    "bounded": decay(FLAT, FEW + " inverse", noise=tf.Bounded(bound=0.1), bounds=BOX),
    "uniform": decay(FLAT, ALL, noise=UNIFORM, bounds=BOX),
    "rounded": decay(0, "table", noise=tf.Rounded(step=0.1), digits=1, bounds=BOX),
    "gaussian": decay(BELL, ALL, noise=GAUSSIAN),
    "gaussian-unknown": decay(BELL, noise=tf.Gaussian()),
    "flat-prior": decay(BELL, "table", noise=tf.Gaussian(), prior="uniform", bounds=BOX),
    "gaussian-covariance": decay(BELL, "table", noise=tf.Gaussian(cov=0.05**2 * 0.3**LAGS)),
    "density": decay(BELL, "table", noise=tf.Density(stats.triang(0.5, -0.15, 0.3)), bounds=BOX),
    "ball": decay(FLAT, "table", noise=tf.UniformBall(radius=0.4), bounds=BOX),
    "function": Case(python_function),
    "sum": decay(BELL, "table budget", noise=tf.Rounded(step=0.1) + tf.Gaussian(), digits=1),
    "shared-offset-gain": decay(FLAT, SHARING, noise=UNIFORM + OFFSET + GAIN, bounds=BOX),
    "shared-normal": decay(BELL, SHARING, noise=GAUSSIAN + NORMAL_OFFSET),
    "shared-unknown-days": decay(BELL + DAILY, noise=tf.Gaussian() + UNKNOWN_DAYS),
    "outliers-uniform": decay(FLAT + GLITCHES, "table", noise=UNIFORM, outliers=2, bounds=BOX),
    "outliers-default": decay(FLAT + GLITCHES, "table", outliers=2),
    "inputs-normal": decay(BELL, noise=GAUSSIAN, **NORMAL_X),
    "inputs-uniform": decay(FLAT, "table predict", noise=UNIFORM, bounds=BOX, **UNIFORM_X),
    "bounds": decay(BELL, "table", noise=GAUSSIAN, bounds={"b": (0.25, 1)}),
    "refused-conflict": decay(FLAT + GLITCHES, noise=UNIFORM, bounds=BOX),
}


# Problems

MATRIX = normal(1, 5, (60, 3))


def ball_table(estimate):
    limits = {"value": estimate.center, "lower": estimate.lower, "upper": estimate.upper, "radius": estimate.radius}
    worst = estimate.worst_case
    if worst is not None:
        limits |= {"worst_lower": worst.lower, "worst_upper": worst.upper, "worst_radius": worst.radius}
    return pd.DataFrame(limits)


def problem(noise, **asked):
    """`asked` gives the options of each question to `estimate`."""

    def questions(seed):
        made = tf.Problem(MATRIX, MATRIX @ [1, 2, 3] + uniform(0.1, 6, 60), noise=noise)
        return {
            name: lambda options=options: ball_table(made.estimate(rng=seed, **options))
            for name, options in asked.items()
        }

    return Case(questions)


NORMS = {"box": {}, "one": {"norm": 1}, "two": {"norm": 2}, "target": {"target": [1, -1, 0]}}
SMALL_RISKS = {"thousandth": {"risk": 1e-3}, "millionth": {"risk": 1e-6}}

PROBLEMS = {
    "uniform-norms": problem(UNIFORM, **NORMS),
    "uniform-small-risks": problem(UNIFORM, **SMALL_RISKS),
    "uniform-methods": problem(UNIFORM, **{name: {"method": name} for name in ["volume", "ellipsoid", "scenario"]}),
    "uniform-subspace": problem(UNIFORM, line={"subspace": ([0, 0, 0], [1, 2, 3])}),
    "gaussian": problem(tf.Gaussian(), **NORMS, **SMALL_RISKS),
    "ball": problem(tf.UniformBall(radius=0.55), **NORMS, **SMALL_RISKS),
    "default": problem(tf.Learned(), **NORMS, **SMALL_RISKS),
}


# Systems

U = np.sign(uniform(1, 7, 120))
DISTURBANCE = uniform(0.1, 8, 120)
RESPONSE = signal.lfilter([0, 1], [1, -0.6], U)
DISTURBED = RESPONSE + signal.lfilter([1], [1, -0.6], DISTURBANCE)
SMOOTHED = signal.lfilter([1, 0.5, 0.2], 1, U) + DISTURBANCE
FIRST_ORDER = {"na": 1, "nb": 1}


def system(identify, **options):
    def questions(seed):
        fit = identify(u=U, rng=seed, **options)
        return {
            "table": fit.table,
            "dc_gain": fit.dc_gain,
            "step": lambda: fit.step(4).table,
            "bode": lambda: fit.bode([0.1, 1.0]).magnitude.table,
            "predict": lambda: fit.predict({"u": U[:5], "y": RESPONSE[:5]}),
            "moments": lambda: moments(fit),
        }

    return Case(questions)


SYSTEMS = {
    "arx-default": system(tf.arx, y=DISTURBED, **FIRST_ORDER),
    "arx-default-sensor": system(tf.arx, y=RESPONSE + DISTURBANCE, **FIRST_ORDER),
    "arx-uniform": system(tf.arx, y=DISTURBED, noise=UNIFORM, offset=True, **FIRST_ORDER),
    "arx-both": system(tf.arx, y=DISTURBED.round(1), noise=tf.Bounded(bound=0.1), sensor_bound=0.05, **FIRST_ORDER),
    "oe-rounded": system(tf.oe, y=RESPONSE.round(1), noise=tf.Rounded(step=0.1), **FIRST_ORDER),
    "oe-gaussian": system(tf.oe, y=RESPONSE + normal(0.05, 9, 120), noise=tf.Gaussian(), **FIRST_ORDER),
    "oe-default": system(tf.oe, y=RESPONSE + DISTURBANCE, **FIRST_ORDER),
    "fir-uniform": system(tf.fir, y=SMOOTHED, taps=3, noise=UNIFORM),
    "fir-shared": system(tf.fir, y=SMOOTHED, taps=3, noise=tf.Gaussian() + NORMAL_OFFSET, offset=True),
    "state-space": system(tf.state_space, states=DISTURBED, noise=UNIFORM),
}


# Filters

POSITIONS = np.cumsum(1 + np.cumsum(uniform(0.05, 10, 12))) + uniform(0.5, 11, 12)
TRACKER = {"A": [[1, 1], [0, 1]], "G": [1, 1], "C": [1, 0], "initial": ([-10, -5], [10, 5])}
EVEN = {"process_noise": tf.Uniform(bound=0.05), "measurement_noise": tf.Uniform(bound=0.5)}


def tracker(y=POSITIONS, **options):
    def questions(seed):
        made = tf.Filter(rng=seed, **options)
        return {  # in this order, since `run` moves the filter
            "smooth": lambda: made.smooth(y).table().iloc[::5],
            "run": lambda: made.run(y).table().iloc[::5],
            "target": lambda: made.limits(target=[1, -2]).table(),
            "forecast": lambda: made.forecast(2).table(),
        }

    return Case(questions)


FILTERS = {
    "uniform": tracker(**TRACKER, **EVEN),
    "bounded": tracker(**TRACKER, process_noise=tf.Bounded(bound=0.05), measurement_noise=tf.Bounded(bound=0.5)),
    "gaussian": tracker(**TRACKER, process_noise=tf.Gaussian(sd=0.03), measurement_noise=tf.Gaussian(sd=0.3)),
    "sum": tracker(
        POSITIONS.round(1),
        **TRACKER,
        process_noise=tf.Uniform(bound=0.05),
        measurement_noise=tf.Rounded(step=0.1) + tf.Uniform(bound=0.5),
    ),
    "outliers": tracker(POSITIONS + 20 * (np.arange(12) == 6), **TRACKER, **EVEN, outliers=(1, 12)),
    "nonlinear": tracker(
        np.hypot(np.arange(12) + 5, 3) + uniform(0.5, 11, 12),
        transition=["east + speed", "speed"],
        measurement=["hypot(east, 3)"],
        names=["east", "speed"],
        initial=([3, 0.5], [7, 1.5]),
        **EVEN,
    ),
}

GROUPS = {"line": LINES, "curve": CURVES, "problem": PROBLEMS, "system": SYSTEMS, "filter": FILTERS}
CASES = {f"{group}/{name}": case for group, cases in GROUPS.items() for name, case in cases.items()}
