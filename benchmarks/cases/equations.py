"""Differential equations, beside lmfit with solve_ivp, and beside our own closed forms."""

import time

import numpy as np

import tightfit as tf
from benchmarks.equation_peer import PROBLEMS
from benchmarks.harness import Case, Measured, python

BOUND = 0.05
T = np.array([0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12])
#: For each: the derivatives, the initial values, what is read, its closed form, and the truth.
CLOSED_FORMS = {
    "2 states, 3 parameters": (
        {"x": "-a * x", "z": "a * x - b * z"},
        {"x": "d", "z": 0},
        "z",
        "d * a / (a - b) * (exp(-b * t) - exp(-a * t))",
        {"a": 2.5, "b": 0.2, "d": 5.0},
    ),
    "Logistic growth, 3 parameters": (
        {"x": "r * x * (1 - x / K)"},
        {"x": "x0"},
        "x",
        "K / (1 + (K / x0 - 1) * exp(-r * t))",
        {"r": 0.9, "K": 5.0, "x0": 0.3},
    ),
    "4 states, 5 parameters": (
        {"x": "-a * x", "z": "a * x - a * z", "v": "-b * v", "w": "b * v"},
        {"x": "d", "z": 0, "v": "g", "w": "c"},
        "z + w",
        "d * a * t * exp(-a * t) + c + g * (1 - exp(-b * t))",
        {"a": 2.5, "b": 0.2, "d": 5.0, "g": 3.0, "c": 1.0},
    ),
}


def from_start_values(name):
    problem = PROBLEMS[name]
    states = list(problem.derivatives)
    stated = {"derivatives": problem.derivatives, "initial": dict(zip(states, problem.initial, strict=True))}
    return Case(
        f"{name}: limits from start values, {len(problem.truth)} parameters, {len(problem.t)} rows",
        lambda: tf.curve_fit(states[-1], {"t": problem.t}, problem.y, start=problem.start, **stated),
        "lmfit",
        Measured(lambda: float(python("-m", "benchmarks.equation_peer", name)())),
        f"its fit and conf_interval, with {problem.method}",
    )


def guaranteed(name):
    """The bounds of each parameter span a factor of ten."""
    derivatives, initial, read, closed_form, truth = CLOSED_FORMS[name]
    y = eval(closed_form, {"exp": np.exp, "t": T}, truth) + np.random.default_rng(0).uniform(-BOUND, BOUND, len(T))
    options = {"bounds": {name: (value / 3, value * 10 / 3) for name, value in truth.items()}, "budget": 45}
    exact = tf.curve_fit(closed_form, {"t": T}, y, noise=tf.Bounded(bound=BOUND), **options).estimate
    start = time.process_time()
    ours = tf.curve_fit(
        read, {"t": T}, y, noise=tf.Bounded(bound=BOUND), derivatives=derivatives, initial=initial, **options
    ).estimate
    excess = ((ours.upper - ours.lower) / (exact.upper - exact.lower)).max() - 1
    return Case(
        f"{name}: guaranteed box", time.process_time() - start, note=f"{excess:+.1%} on the closed form's width"
    )


def cases():
    yield from map(from_start_values, PROBLEMS)
    yield from map(guaranteed, CLOSED_FORMS)
