"""Loops around an identified plant, beside python-control."""

from functools import partial

import control
import numpy as np

import tightfit as tf
from benchmarks.harness import Case
from tests.references import loops

BOUND = 0.1
CONTROLLER = [0.2, -0.15], [1, -1]
#: python-control judges one plant at a time. So many give a limit at a risk of 5 % to about a fifth of that risk.
PLANTS = 500
NOISES = {"uniform errors": tf.Uniform(bound=BOUND), "normal errors": tf.Gaussian()}


def fitted(noise):
    plant = next(iter(loops.PLANTS.values()))
    return tf.arx(**loops.record(*plant, 0, bound=BOUND), noise=noise, model_error=0)


def sampled_margins(noise):
    """The margins of drawn plants, which prove nothing of the others. The draws are ours."""
    plants = fitted(noise).to_control(PLANTS)
    controller = control.tf(*CONTROLLER, plants[0].dt)
    # Left to choose, it would fall back on a grid of frequencies, which is far slower.
    with np.errstate(divide="ignore", invalid="ignore"):  # it evaluates the loop at the integrator's pole
        found = [control.stability_margins(plant * controller, method="poly")[:3] for plant in plants]
    return np.quantile(found, 0.05, axis=0)


def margins(noise):
    return fitted(noise).feedback(CONTROLLER).table()


def tuned(noise, kind):
    return fitted(noise).tune(kind, sensitivity_peak=1.6)


def cases():
    for name, noise in NOISES.items():
        peer = f"python-control, {PLANTS} plants"
        yield Case(f"Fit and margins, {name}", partial(margins, noise), peer, partial(sampled_margins, noise))
        for kind in ("PI", "PID"):
            yield Case(f"Fit and tune {kind}, {name}", partial(tuned, noise, kind), note="python-control has no tuner")
        yield Case(f"Fit and uncertainty weight, {name}", lambda noise=noise: fitted(noise).uncertainty_weight())
