"""Limits on each state of a finished record, from the readings both before and after it."""

import numpy as np

from tightfit._utils import progress
from tightfit._utils.arrays import Floats
from tightfit._utils.threads import slices
from tightfit.filtering.belief import five
from tightfit.filtering.particles import Particles, particle_count
from tightfit.filtering.window import Window


def smoothed(record: Window, reach: int, risk: float, seed: int) -> Floats:
    """The value and the four limits by step and state. Each step sees at least `reach` stages on either side."""
    count, n, disturbances = record.G.shape
    limits, near = np.empty((5, count, n)), max(8, min(reach, 130 // disturbances))
    with progress.task("Smoothing", count) as advance:
        for block in slices(count, max(1, min(near, 2**24 // n // particle_count(risk or 1)))):
            start, draws = max(block.start - near, 0), None
            if risk:
                window, rng = record[start : block.stop + near], np.random.default_rng([seed, block.start])
                draws = window.draws(slice(block.start - start, block.stop - start), particle_count(risk), rng)
            for k in range(block.start, block.stop):
                box = record[max(k - reach, 0) : k + reach].box(min(k, reach))[0]
                limits[:, k] = five(None if draws is None else Particles.of(draws[k - block.start]), risk, box)
                advance()
    return limits
