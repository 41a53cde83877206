"""Nonlinear models, beside codac and lmfit."""

import numpy as np

import tightfit as tf
from benchmarks import lmfit_peer
from benchmarks.harness import Case, Measured, clock, python, seconds

T, BOUND = np.linspace(0, 4, 20), 0.1
MODELS = {
    "a * exp(-b * t)": (lambda p, t, exp: p[0] * exp(-p[1] * t), [2, 0.7], ([0, 0], [5, 3])),
    "a * exp(-b * t) + c": (lambda p, t, exp: p[0] * exp(-p[1] * t) + p[2], [2, 0.7, 0.3], ([0, 0, -1], [5, 3, 1])),
}


def codac_box(model, y, bounds, resolution):
    """The hull of a paving with one separator for each reading."""
    import codac

    p, separator = codac.VectorVar(len(bounds[0])), None
    for t, reading in zip(T.tolist(), y.tolist(), strict=True):
        one = codac.SepInverse(codac.AnalyticFunction([p], model(p, t, codac.exp)), [reading - BOUND, reading + BOUND])
        separator = one if separator is None else separator & one
    start = clock()
    paving = codac.pave(codac.IntervalVector(np.transpose(bounds).tolist()), separator, resolution)
    elapsed, hull = clock() - start, codac.IntervalVector.empty(len(bounds[0]))
    for box in paving.boxes(codac.PavingInOut.outer):
        hull |= box
    return elapsed, np.array([hull[j].diam() for j in range(len(bounds[0]))])


def from_start_values(rows):
    t, y = lmfit_peer.record(rows)
    return Case(
        f"Limits from start values, 3 parameters, {rows} rows",
        lambda: tf.curve_fit("a * exp(-b * t) + c", {"t": t}, y, start=lmfit_peer.START),
        "lmfit",
        Measured(lambda: float(python("-m", "benchmarks.lmfit_peer", rows)())),
        "its fit and conf_interval, one parameter at a time",
    )


def cases():
    yield from_start_values(50)
    for text, (model, truth, bounds) in MODELS.items():
        y = model(truth, T, np.exp) + np.random.default_rng(1).uniform(-BOUND, BOUND, len(T))

        def fit(noise, text=text, y=y, bounds=bounds):
            return tf.curve_fit(text, {"t": T}, y, noise=noise(bound=BOUND), bounds=bounds).estimate

        ours, resolution, elapsed, excess = fit(tf.Bounded), 0.1, 0.0, np.inf
        while excess > 0.002 and elapsed < 10:
            elapsed, widths = codac_box(model, y, bounds, resolution := resolution / 2)
            excess = (widths / (ours.upper - ours.lower)).max() - 1
        yield Case(
            f"Guaranteed box, {text}",
            seconds(lambda: fit(tf.Bounded)),
            "codac",
            elapsed,
            f"its box is {excess:+.1%} in width",
        )
        yield Case(f"Both boxes, {text}", seconds(lambda: fit(tf.Uniform)))
    truth, x = np.array([0.0951, 1, 0.8607, 3, 1.5576, 5]), np.arange(24) * 0.05
    y, options = (np.exp(-x[:, None] * truth[1::2]) @ truth[::2]).round(4), {"bounds": (truth / 2, 1.5 * truth)}
    text = "a*exp(-b*x) + c*exp(-d*x) + f*exp(-g*x)"
    yield Case(
        "Both boxes, three exponentials",
        lambda: tf.curve_fit(text, {"x": x}, y, noise=tf.Rounded(step=1e-4), **options),
    )
