"""Coverage and bias with errors in the inputs, and the coverage of a budget's expanded uncertainty.

python -m benchmarks.studies.inputs [--records 400] [--rows 30] [WORD ...]

Only the kinds whose names hold one of the words are run. The nominal coverage is 0.95.
"""

import argparse

import numpy as np

import tightfit as tf

REFERENCE = tf.Shared(tf.Uniform(bound=0.1)) + tf.Shared(tf.Uniform(bound=0.01), times="x")
#: Each model's truth, as a function and as parameters.
MODELS = {
    "y ~ x": (lambda x: 1 + x, [1, 1]),
    "y ~ x + I(x**2)": (lambda x: 1 - x + 0.2 * x**2, [1, -1, 0.2]),
    "a * exp(-x / b)": (lambda x: 10 * np.exp(-x / 4), [10, 4]),
}


def normal(sd):
    return lambda rng, x: rng.normal(0, sd, len(x))


def uniform(bound):
    return lambda rng, x: rng.uniform(-bound, bound, len(x))


def calibration(rng, x):
    return rng.uniform(-0.1, 0.1) + rng.uniform(-0.01, 0.01) * x + rng.normal(0, 0.05, len(x)) + uniform(0.05)(rng, x)


#: The model; the errors of x, from 0 to 10, as drawn and as stated; and those of y.
KINDS = {
    "Line, normal": ("y ~ x", normal(0.3), tf.Gaussian(sd=0.3), normal(0.3), tf.Gaussian(sd=0.3)),
    "Line, large errors": ("y ~ x", normal(1.2), tf.Gaussian(sd=1.2), normal(1.2), tf.Gaussian(sd=1.2)),
    "Line, uniform": ("y ~ x", uniform(0.5), tf.Uniform(bound=0.5), uniform(0.3), tf.Uniform(bound=0.3)),
    "Line, only x uniform": ("y ~ x", uniform(0.5), tf.Uniform(bound=0.5), uniform(0), tf.Uniform(bound=0)),
    "Line, default": ("y ~ x", normal(0.6), tf.Gaussian(sd=0.6), uniform(0.5), tf.Learned()),
    "Line, default, y exact": ("y ~ x", normal(0.3), tf.Gaussian(sd=0.3), uniform(0), tf.Learned()),
    "Parabola, normal": ("y ~ x + I(x**2)", normal(0.2), tf.Gaussian(sd=0.2), normal(0.1), tf.Gaussian(sd=0.1)),
    "Parabola, uniform": ("y ~ x + I(x**2)", uniform(0.3), tf.Uniform(bound=0.3), uniform(0.1), tf.Uniform(bound=0.1)),
    "Parabola, sum and reference": (
        "y ~ x + I(x**2)",
        uniform(0.1),
        tf.Uniform(bound=0.1),
        calibration,
        tf.Uniform(bound=0.05) + tf.Gaussian() + REFERENCE,
    ),
    "Decay, normal": ("a * exp(-x / b)", normal(0.2), tf.Gaussian(sd=0.2), normal(0.1), tf.Gaussian(sd=0.1)),
    "Decay, default": ("a * exp(-x / b)", uniform(0.3), tf.Uniform(bound=0.3), normal(0.1), tf.Learned()),
}


def fitted(kind, rows, rng, **changes):
    """The fit of one simulated record. `changes` replace the options that describe its errors."""
    model, x_errors, x_noise, y_errors, noise = kind
    curve, _ = MODELS[model]
    x = np.linspace(0, 10, rows)
    data = {"x": x + x_errors(rng, x), "y": curve(x) + y_errors(rng, x)}
    options = {"noise": noise, "input_noise": {"x": x_noise}} | changes
    if "~" in model:
        return tf.fit(model, data, **options)
    return tf.curve_fit(model, data, "y", start={"a": 8, "b": 3}, **options)


def trial(kind, rows, rng):
    """Whether the box, the guarantee and the budget at x = 8 hold the truth, and each parameter's error in its sd."""
    curve, truth = MODELS[kind[0]]
    fit = fitted(kind, rows, rng)
    table = fit.table()
    budget = fit.budget({"x": 8})
    return [
        ((table["lower"] <= truth) & (truth <= table["upper"])).all(),
        ((table["worst_lower"] <= truth) & (truth <= table["worst_upper"])).all(),
        abs(budget.attrs["value"] - curve(8)) <= budget.loc["combined", "expanded_uncertainty"],
        *((fit.params - truth) / np.diag(fit.covariance()) ** 0.5),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--records", type=int, default=400)
    parser.add_argument("--rows", type=int, default=30)
    arguments = parser.parse_args()
    print("| Kind | Box covers | Guarantee holds | Budget covers | Largest bias, in sd | Refused |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, kind in KINDS.items():
        if not any(word in name for word in arguments.words):
            continue
        results = []
        for seed in range(arguments.records):
            try:
                results.append(trial(kind, arguments.rows, np.random.default_rng(seed)))
            except tf.TightfitError:
                continue
        box, guarantee, budget, *biases = np.mean(results, axis=0)
        refused = arguments.records - len(results)
        print(
            f"| {name} | {box:.3f} | {guarantee:.3f} | {budget:.3f} | {np.abs(biases).max():.2f} | {refused} |",
            flush=True,
        )
