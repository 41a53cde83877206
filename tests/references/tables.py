"""Rounded tables, made from published constants: NIST ITS-90 (SRD 60) and IEC 60751."""

import numpy as np
from numpy.polynomial.polynomial import polyval

TYPE_J = (
    0.0,
    0.503811878150e-01,
    0.304758369300e-04,
    -0.856810657200e-07,
    0.132281952950e-09,
    -0.170529583370e-12,
    0.209480906970e-15,
    -0.125383953360e-18,
    0.156317256970e-22,
)
TYPE_J_HOT = (
    296.456256810,
    -1.49761277860,
    0.317871039240e-2,
    -0.318476867010e-5,
    0.157208190040e-8,
    -0.306913690560e-12,
)
TYPE_T_COLD = (
    0.0,
    0.038748106364,
    4.4194434347e-05,
    1.1844323105e-07,
    2.0032973554e-08,
    9.0138019559e-10,
    2.2651156593e-11,
    3.6071154205e-13,
    3.8493939883e-15,
    2.8213521925e-17,
    1.4251594779e-19,
    4.8768662286e-22,
    1.079553927e-24,
    1.3945027062e-27,
    7.9795153927e-31,
)
RANGES = {"J": (TYPE_J, -210, 760), "J hot": (TYPE_J_HOT, 760, 1200), "T cold": (TYPE_T_COLD, -270, 0)}


def thermocouple(name):
    """The table, its formula and the true coefficients."""
    truth, first, last = RANGES[name]
    t = np.arange(first, last + 1)
    return {"t": t, "emf": polyval(t, truth).round(3)}, f"emf ~ poly(t, {len(truth) - 1}, raw=True)", np.array(truth)


def line(count=40, seed=0):
    """The lines of a small file: y = 2 + 0.5 x, within ±0.1."""
    rng, x = np.random.default_rng(seed), np.arange(count) * 1.25
    return ["x,y", *(f"{a:.2f},{2 + a / 2 + rng.uniform(-0.09, 0.09):.3f}" for a in x)]
