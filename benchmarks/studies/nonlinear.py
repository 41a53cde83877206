"""Simulated coverage of `curve_fit`'s joint 95 % limits on eight everyday models, from start values alone.

    python -m benchmarks.studies.nonlinear [RECORDS] [MODEL ...]

Each record has a truth of its own, near the start. A refusal counts as a miss. "Open" is the share of records in which
some limit was infinite.
"""

import sys
import time
import zlib
from typing import NamedTuple

import numpy as np

import tightfit as tf

#: The errors' standard deviation as a share of the curve's range.
LEVELS = {"low": 0.002, "high": 0.05}
#: Each true parameter is within this share of its start.
SPREAD = 0.15


class Model(NamedTuple):
    text: str
    x: np.ndarray
    start: dict[str, float]


MODELS = {
    "decay": Model("a * exp(-b * x) + c", np.linspace(0, 4, 30), {"a": 2, "b": 0.8, "c": 0.3}),
    "two-decays": Model(
        "a * exp(-p * x) + b * exp(-q * x)", np.linspace(0, 8, 60), {"a": 1, "p": 0.3, "b": 2, "q": 2.5}
    ),
    "Hill": Model("top * x**n / (k**n + x**n)", np.geomspace(0.1, 30, 16), {"top": 10, "k": 3, "n": 1.6}),
    "Arrhenius": Model("A * exp(-E / x)", np.linspace(290, 350, 15), {"A": 1e8, "E": 6000}),
    "peak": Model("h * exp(-((x - m) / w)**2 / 2) + c", np.linspace(0, 10, 50), {"h": 3, "m": 5, "w": 0.8, "c": 0.5}),
    "sine": Model("a * sin(w * x + p) + c", np.linspace(0, 20, 60), {"a": 1, "w": 2.3, "p": 0.7, "c": 0.2}),
    "Steinhart-Hart": Model(
        "1 / (A + B * log(x) + C * log(x)**3)", np.geomspace(700, 1e5, 15), {"A": 1.1e-3, "B": 2.3e-4, "C": 9e-8}
    ),
    "dead-time": Model("K * (1 - exp(-max(x - d, 0) / tau))", np.linspace(0, 20, 41), {"K": 3, "d": 2.6, "tau": 4}),
}
FUNCTIONS = {"exp": np.exp, "log": np.log, "sin": np.sin, "max": np.maximum}


def record(model, level, rounded, rng):
    """The truth, readings, and the noise model that is right for them."""
    truth = {name: value * rng.uniform(1 - SPREAD, 1 + SPREAD) for name, value in model.start.items()}
    curve = eval(model.text, FUNCTIONS | truth | {"x": model.x})
    sd = level * np.ptp(curve)
    if not rounded:
        return truth, curve + rng.normal(0, sd, len(curve)), tf.Gaussian()
    step = float(f"{sd * 12**0.5:.1g}")
    return truth, np.round(curve / step) * step, tf.Rounded(step=step)


def outcome(model, truth, y, noise):
    """Whether the limits hold the truth, and whether any is infinite."""
    try:
        box = tf.curve_fit(model.text, {"x": model.x}, y, start=model.start, noise=noise).estimate
    except tf.TightfitError as error:
        print(f"    {error!r:.150}", file=sys.stderr)
        return False, False
    values = np.array(list(truth.values()))
    return bool(((box.lower <= values) & (values <= box.upper)).all()), bool(np.isinf([box.lower, box.upper]).any())


def main(records, names):
    print("| Model | Noise | Errors | Right model | Default | Open | Seconds a fit |\n|---|---|---|--:|--:|--:|--:|")
    for name in names:
        for level, share in LEVELS.items():
            for rounded in (False, True):
                rng = np.random.default_rng(zlib.crc32(f"{name} {level} {rounded}".encode()))
                began = time.process_time()
                results = []
                for _ in range(records):
                    truth, y, right = record(MODELS[name], share, rounded, rng)
                    results.append([outcome(MODELS[name], truth, y, noise) for noise in (right, tf.Learned())])
                covered, is_open = np.mean(results, axis=0).T
                seconds = (time.process_time() - began) / (2 * records)
                errors = "rounded" if rounded else "Gaussian"
                figures = f"{covered[0]:.3f} | {covered[1]:.3f} | {is_open.mean():.2f} | {seconds:.2f}"
                print(f"| {name} | {level} | {errors} | {figures} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200, sys.argv[2:] or list(MODELS))
