"""Coverage of sums of errors and shared errors: `python -m benchmarks.studies.sums [RECORDS] [WORD ...]`.

Each record has a new truth and new draws of every error. The table gives the share of records in which the joint
95 % box holds both parameters, and in which the 95 % limits of a new reading hold one. A refusal by the test of fit
counts as a miss.
"""

import sys

import numpy as np

import tightfit as tf

ROWS = 40
RAMP = np.linspace(0, 10, ROWS)
SET_POINTS = np.repeat([0.0, 2.5, 5, 7.5, 10], ROWS // 5)
STEP = 0.1
ROUNDED = tf.Rounded(step=STEP)
U = np.resize([0.02, 0.05, 0.1], ROWS + 1)


def normal(sd):
    return lambda rng, x: sd * rng.standard_normal(len(x))


def even(bound):
    return lambda rng, x: rng.uniform(-bound, bound, len(x))


def offset(bound):
    return lambda rng, x: fresh_in_last(rng.uniform(-bound, bound, 2), x)


def gain(bound):
    return lambda rng, x: x * fresh_in_last(rng.uniform(-bound, bound, 2), x)


def fresh_in_last(draws, x):
    """One draw for the fitted rows, and another for the new reading, which is the last row."""
    return np.r_[np.full(len(x) - 1, draws[0]), draws[1]]


def days(count, draw):
    return lambda rng, x: draw(rng, np.empty(count + 1))[np.r_[day_labels(count), count]]


def day_labels(count):
    return np.arange(ROWS) * count // ROWS


def drift(sd):
    """Each value has a correlation of 0.8 with the one before."""
    lags = np.abs(np.subtract.outer(np.arange(ROWS + 1), np.arange(ROWS + 1)))
    root = np.linalg.cholesky(0.8**lags)
    return lambda rng, x: sd * root @ rng.standard_normal(len(x))


REFERENCE = tf.Shared(tf.Uniform(bound=0.05)) + tf.Shared(tf.Uniform(bound=0.004), times="x")
REFERENCE_ERRORS = [offset(0.05), gain(0.004)]
SHEET = tf.Learned(bound=tf.Datasheet("0.5 % of reading + 0.05"))

#: A model's values for its two parameters, and how it is fitted.
LINE = (lambda a, b, x: a + b * x, lambda data, noise: tf.fit("y ~ x", data, noise=noise))
DECAY = (
    lambda a, b, x: 10 * a * np.exp(-b * x / 5),
    lambda data, noise: tf.curve_fit("10 * a * exp(-b * x / 5)", data, "y", noise=noise, start={"a": 1, "b": 1}),
)

#: The noise model, the inputs, the true errors, whether the readings are then rounded, and any model but the line.
CASES = {
    **{
        f"`Rounded + Gaussian()`, noise of {share} step, {where}": (
            ROUNDED + tf.Gaussian(),
            inputs,
            [normal(share * STEP)],
            True,
        )
        for where, inputs in (("ramp", RAMP), ("5 set-points", SET_POINTS))
        for share in (0, 0.1, 0.3, 0.6, 5)
    },
    "`Rounded + Gaussian(sd)`, 0.1 step, 5 set-points": (
        ROUNDED + tf.Gaussian(sd=0.01),
        SET_POINTS,
        [normal(0.01)],
        True,
    ),
    "`Rounded + Uniform`": (ROUNDED + tf.Uniform(bound=0.1), RAMP, [even(0.1)], True),
    "`Gaussian(sd) + Learned()`": (tf.Gaussian(sd="u") + tf.Learned(), RAMP, [normal(U), even(0.1)], False),
    "`Gaussian(sd) + Learned()`, with a drift": (
        tf.Gaussian(sd="u") + tf.Learned(),
        SET_POINTS[np.arange(ROWS) * 8 % (ROWS - 1)],
        [normal(U), drift(0.1)],
        False,
    ),
    "`Rounded + Gaussian(sd)`, shared offset and gain": (
        ROUNDED + tf.Gaussian(sd="u") + REFERENCE,
        RAMP,
        [normal(U), *REFERENCE_ERRORS],
        True,
    ),
    "`Uniform`, shared offset and gain": (
        tf.Uniform(bound=0.1) + REFERENCE,
        RAMP,
        [even(0.1), *REFERENCE_ERRORS],
        False,
    ),
    "`Learned()`, shared offset and gain": (tf.Learned() + REFERENCE, RAMP, [normal(0.05), *REFERENCE_ERRORS], False),
    "`Rounded`, a stated error for each of 8 days": (
        ROUNDED + tf.Shared(tf.Gaussian(sd=0.02), by="day8"),
        SET_POINTS,
        [days(8, normal(0.02))],
        True,
    ),
    **{
        f"`Gaussian()`, an unknown error of {times} times the noise for each of {count} days": (
            tf.Gaussian() + tf.Shared(tf.Gaussian(), by=f"day{count}"),
            RAMP,
            [normal(0.05), days(count, normal(times * 0.05))],
            False,
        )
        for count, times in ((4, 3), (8, 0.5), (8, 3))
    },
    "`Rounded + Learned()`, shared offset and gain, and 8 unknown days": (
        ROUNDED + tf.Learned() + REFERENCE + tf.Shared(tf.Gaussian(), by="day8"),
        RAMP,
        [normal(0.02), days(8, normal(0.05)), *REFERENCE_ERRORS],
        True,
    ),
    **{
        f"`Rounded + Gaussian()`, noise and 8 unknown days of {share} step, 5 set-points": (
            ROUNDED + tf.Gaussian() + tf.Shared(tf.Gaussian(), by="day8"),
            SET_POINTS,
            [normal(share * STEP), days(8, normal(share * STEP))],
            True,
        )
        for share in (0, 0.15)
    },
    "A decay: `Rounded + Gaussian(sd)`, shared offset and gain": (
        ROUNDED + tf.Gaussian(sd="u") + REFERENCE,
        RAMP,
        [normal(U), *REFERENCE_ERRORS],
        True,
        DECAY,
    ),
    "A decay: `Gaussian()`, an unknown error for each of 8 days": (
        tf.Gaussian() + tf.Shared(tf.Gaussian(), by="day8"),
        RAMP,
        [normal(0.05), days(8, normal(0.1))],
        False,
        DECAY,
    ),
    "`Learned(bound=Datasheet)`": (SHEET, RAMP, [normal(0.002), offset(0.04), gain(0.008)], False),
}


def covered(rng, noise, inputs, errors, is_rounded, model=LINE):
    """Whether the box holds the truth, and whether the limits of a new reading hold one."""
    values, fitted = model
    truth = np.array([1, 2]) + rng.uniform(-0.1, 0.1, 2)
    x = np.r_[inputs, rng.uniform(0, 10)]
    y = values(*truth, x) + sum(error(rng, x) for error in errors)
    y = STEP * np.round(y / STEP) if is_rounded else y
    data = {"x": x[:-1], "y": y[:-1], "u": U[:-1], "day4": day_labels(4), "day8": day_labels(8)}
    try:
        fit = fitted(data, noise)
    except tf.NoiseModelError:
        return False, False
    box = fit.estimate
    reading = fit.new_reading({"x": x[-1:], "u": U[-1:]}).iloc[0]
    return ((box.lower <= truth) & (truth <= box.upper)).all(), reading["lower"] <= y[-1] <= reading["upper"]


def main(records="400", *words):
    print("| Errors | Parameters | New reading |\n|---|--:|--:|")
    for name, case in CASES.items():
        if all(word in name for word in words):
            rng = np.random.default_rng(0)
            box, reading = np.mean([covered(rng, *case) for _ in range(int(records))], axis=0)
            print(f"| {name} | {box:.3f} | {reading:.3f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
