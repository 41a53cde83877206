"""Coverage with several outputs whose errors are correlated, and 1000 times apart in size.

Run `python -m benchmarks.studies.outputs [RECORDS] [PATTERN] [FIRST_SEED]`.
"""

import re
import sys
from functools import partial

import numpy as np
import pandas as pd

import tightfit as tf

UNITS = np.array([1.0, 1000.0, 1.0])
SD = 0.02
SENSOR = np.array([[2.0, 0.6, 0.2], [0.8, 1.5, 0.3], [0.3, 0.1, 1.0]])


def errors(rng, rows, rho, outputs=2):
    """The first two outputs have the correlation rho."""
    first, second, third = rng.standard_normal((3, rows))
    return SD * np.column_stack([first, rho * first + (1 - rho**2) ** 0.5 * second, third])[:, :outputs]


def holds(table, truth):
    return (table["lower"].to_numpy() <= truth) & (truth <= table["upper"].to_numpy())


def lines(rng, noise, rho, *, gaps=False):
    """The joint box, and the sum and the difference of the slopes in units of the errors."""
    rows = 12 if gaps else 8
    x = np.linspace(-1, 1, rows)
    readings = (x[:, None] + errors(rng, rows, rho)) * UNITS[:2]
    if gaps:
        readings[[1, 7], 0] = readings[[4, 11], 1] = np.nan
    data = {"x": x, "a": readings[:, 0], "b": readings[:, 1]}
    fit = tf.fit(["a ~ x", "b ~ x + I(x**2)" if gaps else "b ~ x"], data, noise=noise, rng=rng)
    truth = np.array([0, 1, 0, 1000, 0])[: len(fit.params)]
    weights = np.array([[0, 1, 0, 1e-3, 0], [0, 1, 0, -1e-3, 0]])[:, : len(truth)]
    both = holds(fit.conformity(weights, upper=9).table, weights @ truth)
    return {"box": holds(fit.table(), truth).all(), "sum": both[0], "difference": both[1]}


def decays(rng, noise, rho, *, gaps=False):
    """Two decays with one rate."""
    rows = 12 if gaps else 8
    t = np.linspace(0, 2, rows)
    readings = (np.exp(-t)[:, None] + errors(rng, rows, rho)) * UNITS[:2]
    if gaps:
        readings[[1, 7], 0] = readings[[4, 11], 1] = np.nan
    data = {"t": t, "a": readings[:, 0], "b": readings[:, 1]}
    models = {"a": "p * exp(-k * t)", "b": "q * exp(-k * t)"}
    fit = tf.curve_fit(models, data, start={"p": 1, "q": 900, "k": 1}, noise=noise, rng=rng)
    rate = fit.conformity("k", upper=9).table
    return {"box": holds(fit.table(), np.array([1, 1000, 1])).all(), "rate": holds(rate, 1)[0]}


def sensor(rng, noise, rho):
    """A three-axis sensor, and the inputs of one later reading."""
    inputs = rng.uniform(-1, 1, (13, 3)) * np.r_[np.ones(12), 0.5][:, None]
    readings = (inputs @ SENSOR.T + errors(rng, 13, rho, 3)) * UNITS
    data = pd.DataFrame(np.hstack([inputs, readings]), columns=["u", "v", "w", "fx", "fy", "fz"])
    fit = tf.fit([f"{name} ~ u + v + w" for name in ("fx", "fy", "fz")], data[:12], noise=noise, rng=rng)
    truth = (np.pad(SENSOR, ((0, 0), (1, 0))) * UNITS[:, None]).ravel()
    found = holds(fit.inverse(data[12:]), inputs[12])
    return {"box": holds(fit.table(), truth).all(), **dict(zip("uvw", found, strict=True))}


def channels(rng, noise, rho):
    """Six lines on six rows, each pair of which has the correlation |rho|."""
    x = np.linspace(-1, 1, 6)
    common, *own = rng.standard_normal((7, 6))
    data = {f"y{k}": x + SD * (abs(rho) ** 0.5 * common + (1 - abs(rho)) ** 0.5 * one) for k, one in enumerate(own)}
    fit = tf.fit([f"{name} ~ x" for name in data], data | {"x": x}, noise=noise, rng=rng)
    return {"box": holds(fit.table(), np.tile([0, 1], 6)).all(), "band": holds(fit["y0"].band(), x).all()}


def filters(rng, noise, rho):
    """Gain and phase are fitted with one time constant, though theirs differ by up to 5 %."""
    f = np.r_[np.geomspace(0.1, 10, 20), 1.0]
    truth = np.column_stack([2 / np.hypot(1, f), -np.arctan(rng.uniform(1, 1.05) * f)])
    readings = truth + errors(rng, 21, rho) / 10
    data = pd.DataFrame({"f": f, "gain": readings[:, 0], "phase": readings[:, 1]})
    models = {"gain": "K / hypot(1, f * tau)", "phase": "-arctan(f * tau)"}
    fit = tf.curve_fit(models, data[:20], start={"K": 1, "tau": 2}, noise=noise, rng=rng)
    curve, reading = holds(fit.predict(data[20:]), truth[20]), holds(fit.new_reading(data[20:]), readings[20])
    return {"gain": curve[0], "phase": curve[1], "new gain": reading[0], "new phase": reading[1]}


DESIGNS = {
    "lines": lines,
    "lines with gaps": partial(lines, gaps=True),
    "decays": decays,
    "decays with gaps": partial(decays, gaps=True),
    "sensor": sensor,
    "channels": channels,
    "filters": filters,
}
#: Stated sizes are taken to be independent, so the last is the negative control.
NOISES = {
    "Gaussian()": tf.Gaussian(),
    "default": tf.Learned(),
    "control": {"a": tf.Gaussian(sd=SD), "b": tf.Gaussian(sd=1000 * SD)},
}


def trial(simulated, seed, noise, rho):
    """A record whose residuals refute a stated noise has no limits, and is left out."""
    try:
        return simulated(np.random.default_rng(seed), noise, rho)
    except tf.NoiseModelError:
        if noise is not NOISES["control"]:
            raise
        return {}


def main(records="300", pattern="", first_seed="0"):
    seeds = range(int(first_seed), int(first_seed) + int(records))
    for design, simulated in DESIGNS.items():
        for name, noise in NOISES.items():
            for rho in (0.9, 0.0, -0.9):
                case = f"{design}, {name}, {rho}"
                if re.search(pattern, case) and (name != "control" or design.startswith(("lines", "decays"))):
                    found = pd.DataFrame([trial(simulated, k, noise, rho) for k in seeds])
                    print(f"{case}:", ", ".join(f"{key} {share:.3f}" for key, share in found.mean().items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
