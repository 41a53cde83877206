"""Using a calibration on 100,000 rows, beside statsmodels and GTC. Times are for one row."""

from functools import partial

import numpy as np
import pandas as pd

import tightfit as tf
from benchmarks.harness import Case, Measured, once, seconds

ROWS = 100_000
#: GTC takes one reading at a time, so a few are enough.
PEER_READINGS = 2000
BOUND = 0.02
INPUTS = np.linspace(0, 4, 60)
ERRORS = np.random.default_rng(0).uniform(-BOUND, BOUND, len(INPUTS))
LINE = pd.DataFrame({"t": INPUTS, "y": 1 + 2 * INPUTS + ERRORS})
DECAY = pd.DataFrame({"t": INPUTS, "y": 3 * np.exp(-0.7 * INPUTS) + ERRORS})
UNIFORM = tf.Uniform(bound=BOUND)
#: Each way to make a fit, with the formula that statsmodels is given for the same job.
FITS = {
    "line, default noise": (partial(tf.fit, "y ~ t", LINE), "y ~ t"),
    "line, bounded errors": (partial(tf.fit, "y ~ t", LINE, noise=UNIFORM), "y ~ t"),
    "cubic, bounded errors": (
        partial(tf.fit, "y ~ poly(t, 3, raw=True)", LINE, noise=UNIFORM),
        "y ~ t + I(t**2) + I(t**3)",
    ),
    "exponential, bounded errors": (
        partial(tf.curve_fit, "a * exp(-b * t)", DECAY, "y", noise=UNIFORM, bounds={"a": (0, 9), "b": (0, 3)}),
        None,
    ),
}


def first_call(make, question, argument):
    """The time on a fresh fit, which includes its draws and its grid."""
    getattr(make(), question)(argument)  # loads the kernels
    return float(np.median([once(partial(getattr(make(), question), argument)) for _ in range(3)]))


def first_and_later(make, question, argument):
    """The time a row of a first call, and a note with that of later calls."""
    later = seconds(partial(getattr(make(), question), argument), budget=0.3)
    return first_call(make, question, argument) / ROWS, f"later calls {later / ROWS * 1e6:.2f} µs"


def asked(make, question, rows):
    """Points across the range, or for an inverse the readings there."""
    new = pd.DataFrame({"t": np.random.default_rng(1).uniform(0, 4, rows)})
    return make().predict(new)["value"].to_numpy() if question == "inverse" else new


def fewer_rows(question, label):
    make, _ = FITS[label]
    argument = asked(make, question, 1000)
    fewer, more = (Measured(partial(first_call, make, question, rows)) for rows in (argument[:900], argument))
    return Case(f"First {question} of 900 rows in all, {label}", fewer, "1,000 rows", more)


def one_reading(label):
    make, _ = FITS[label]
    return Case(
        f"inverse of one reading after the first call, {label}", partial(make().inverse, asked(make, "inverse", 1))
    )


def statsmodels_seconds(formula, new, of_readings):
    import statsmodels.formula.api as smf

    fitted = smf.ols(formula, LINE).fit()
    return seconds(lambda: fitted.get_prediction(new).conf_int(obs=of_readings), budget=0.3) / ROWS


def gtc_seconds(readings):
    from GTC import type_a

    line = type_a.line_fit(LINE["t"].tolist(), LINE["y"].tolist())
    some = readings[:PEER_READINGS].tolist()
    return seconds(lambda: [line.x_from_y([reading]).u for reading in some], budget=0.3) / len(some)


def cases():
    for label, (make, formula) in FITS.items():
        new = asked(make, "predict", ROWS)
        for question in ("predict", "new_reading"):
            ours, note = first_and_later(make, question, new)
            theirs = formula and statsmodels_seconds(formula, new, question == "new_reading")
            yield Case(f"{question}, {label}", ours, "statsmodels' get_prediction" if formula else "", theirs, note)
        readings = asked(make, "inverse", ROWS)
        ours, note = first_and_later(make, "inverse", readings)
        if formula == "y ~ t":
            yield Case(f"inverse, {label}", ours, "GTC's x_from_y", gtc_seconds(readings), note)
        else:
            yield Case(f"inverse, {label}", ours, note=note)
        yield one_reading(label)
        first = Measured(partial(first_call, make, "inverse", readings[:1]))
        yield Case(f"inverse of one reading, the first call, {label}", first)
