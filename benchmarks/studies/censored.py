"""Coverage with censored readings: `python -m benchmarks.studies.censored [RECORDS] [gaussian] [PATTERN]`.

The default meets errors of several shapes. With `gaussian`, the errors are normal and are stated to be.
"""

import re
import sys
from contextlib import suppress

import numpy as np
from scipy import signal

import tightfit as tf

SD = 0.4
#: Each has a mean of 0 and a standard deviation of 1. The skewed errors have their long tail on the hidden side.
SHAPES = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "uniform": lambda rng, n: rng.uniform(-(3**0.5), 3**0.5, n),
    "Laplace": lambda rng, n: rng.laplace(0, 0.5**0.5, n),
    "skewed": lambda rng, n: (4 - rng.gamma(4, size=n)) / 2,
    "drifting": lambda rng, n: signal.lfilter([0.8], [1, -0.6], rng.standard_normal(n + 20))[20:],
}
#: The model, its truth, the rows, and the limit below which a reading is censored.
DESIGNS = {
    "line, 30 % of 40": ("y ~ x", [-1, 0.5], 40, 0.5),
    "line, 60 % of 40": ("y ~ x", [-1, 0.5], 40, 2.0),
    "line, 80 % of 40": ("y ~ x", [-1, 0.5], 40, 3.0),
    "line, 40 % of 12": ("y ~ x", [-1, 0.5], 12, 1.0),
    "line, 60 % of 400": ("y ~ x", [-1, 0.5], 400, 2.0),
    "mean, 5 % of 50": ("y ~ 1", [1.0], 50, 0.34),
    "mean, 60 % of 20": ("y ~ 1", [1.0], 20, 1.1),
    "decay, 50 % of 24": ("a * exp(-k * x)", [8, 0.4], 24, 1.1),
}


def limits(design, shape, seed, noise):
    """The table of one record's fit."""
    model, truth, rows, limit = DESIGNS[design]
    x = np.linspace(0, 10, rows)
    is_formula = "~" in model
    exact = np.polynomial.polynomial.polyval(x, truth) if is_formula else truth[0] * np.exp(-truth[1] * x)
    y = exact + SD * SHAPES[shape](np.random.default_rng(seed), rows)
    data = {"x": x, "y": np.where(y < limit, f"<{limit}", y.astype(str))}
    if is_formula:
        return tf.fit(model, data, noise=noise).table()
    return tf.curve_fit(model, data, "y", start={"a": 5, "k": 1}, noise=noise).table()


def study(design, shape, records, noise):
    """How often the joint limits hold the truth, and the median width of the last parameter's."""
    truth = DESIGNS[design][1]
    tables = []
    for seed in range(records):
        with suppress(tf.InputError):
            tables.append(limits(design, shape, seed, noise))
    covered = sum(((table["lower"] <= truth) & (table["upper"] >= truth)).all() for table in tables)
    width = np.median([(table["upper"] - table["lower"]).iloc[-1] for table in tables] or np.nan)
    return f"covered {covered} of {len(tables)}, refused {records - len(tables)}, width {width:.3g}"


if __name__ == "__main__":
    words = [word for word in sys.argv[1:] if word != "gaussian"]
    is_stated = "gaussian" in sys.argv
    for design in DESIGNS:
        for shape in ["normal"] if is_stated else SHAPES:
            if re.search(words[1] if words[1:] else "", title := f"{design}, {shape}"):
                noise = tf.Gaussian() if is_stated else tf.Learned()
                print(f"{title}: {study(design, shape, int(words[0]) if words else 100, noise)}", flush=True)
