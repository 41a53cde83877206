"""The margins of one known loop by python-control, and plants to try them on. Plants are (b, a), as for lfilter."""

import warnings

import control
import numpy as np
from scipy import signal

ANGLES = np.union1d(np.geomspace(1e-5, np.pi, 3000), np.linspace(0.01, np.pi, 3000))

PLANTS = {
    "two lags": ([0, 0.06, 0.04], np.poly([0.9, 0.5])),
    "a delay": ([0, 0, 0, 0, 0.2], [1, -0.8]),
    "a resonance": ([0, 0.1, 0.08], [1, -1.7, 0.9]),
    "an inverse response": ([0, -0.1, 0.16], np.poly([0.85, 0.6])),
    "a negative gain": ([0, 0, -30.0], [1, -0.7]),
    "an integrator": ([0, 0.05, 0.03], np.poly([1, 0.5])),
    "an unstable pole": ([0, 0.5], [1, -1.03]),
}


def system(b, a, dt=1.0):
    size = max(len(a), len(b))
    return control.tf(np.pad(b, (0, size - len(b))), np.pad(a, (0, size - len(a))), dt)


def record(b, a, seed, steps=200, bound=0.02):
    """The arguments of `arx` for a record with uniform noise in the equation. An unstable plant is held by a gain."""
    rng = np.random.default_rng(seed)
    b, a = np.array(b, float), np.array(a, float)
    gain = 0.5 if np.abs(np.roots(a)).max() > 1 - 1e-9 else 0.0
    closed = np.polynomial.polynomial.polyadd(a, gain * b)
    moves = np.repeat(rng.choice([-1.0, 1.0], steps // 4), 4) * 0.2 / np.abs(b).max()
    y = signal.lfilter(b, closed, moves) + signal.lfilter([1], closed, rng.uniform(-bound, bound, steps))
    nk = int(np.flatnonzero(b)[0])
    return {"u": moves - gain * y, "y": y, "na": len(a) - 1, "nb": len(b) - nk, "nk": nk}


def is_stable(L):
    return np.abs(control.feedback(L, np.eye(L.noutputs)).poles()).max() < 1


def margins(L):
    """The sensitivity peak, and the gain, phase and delay margins."""
    if not is_stable(L):
        return np.array([np.inf, 0, 0, 0])
    response = L(np.exp(1j * ANGLES))
    # python-control is slow on many frequencies, so it gets a sparse grid, and all those around each crossing.
    crossings = np.flatnonzero(np.diff(response.imag > 0) | np.diff(np.abs(response) > 1))
    near = (crossings[:, None] + np.arange(-3, 5)).clip(0, len(ANGLES) - 1)
    kept = np.union1d(near, np.arange(0, len(ANGLES), 40))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = control.stability_margins(control.frd(response[kept], ANGLES[kept]), returnall=True)
        gains, phases, _, _, crossovers, _ = found
        ends = L(np.array([1, -1])).real  # which python-control leaves out
    gains = np.r_[gains, -1 / ends[(ends < -1e-12) & (ends > -1e9)]]
    return np.array(
        [
            1 / np.abs(1 + response).min(),
            np.maximum(gains, 1 / gains).min(initial=np.inf),
            np.abs(phases).min(initial=np.inf),
            (np.radians(phases % 360) / crossovers).min(initial=np.inf) * L.dt,
        ]
    )
