"""The probable half of a filter: draws of the state, and the smallest box that holds enough of them.

This is a bootstrap filter (Gordon, Salmond and Smith, 1993) with a fixed budget of draws. Relatives are kept as
neighbours, so that the disagreement between groups of particles shows how many independent draws they are worth.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from tightfit._kernels.balls import distances
from tightfit._kernels.particles import standardised
from tightfit._utils.arrays import Floats
from tightfit.estimation.center import smoothed_optimum
from tightfit.estimation.certify.evidence import Evidence
from tightfit.filtering.maps import OUTWARD, half_widths, middle

SMALLEST_RISK = 1e-4
#: There are this many particles, or enough for this many to lie outside the box.
_FEWEST_PARTICLES = 4000
_PARTICLES_OUTSIDE = 200
#: The groups whose disagreement is measured.
_GROUPS = 32
#: That the box has at most the risk outside. Each step has its own draws, so the rate over a track is well within it.
_CONFIDENCE = 0.97
#: The search for the centre stops when a step would take less than this share off the radius.
_CENTER_GAIN = 3e-3
#: Draws that are too few to prove any radius get this many times that of a normal distribution.
_UNPROVED_MARGIN = 1.5
#: The standard units are in single precision, and the mean in double.
_UNIT_ROUNDING = 1e-5
_MEAN_ROUNDING = 1e-12
#: The square of a smaller spread would underflow.
_SMALLEST_SPREAD = 1e-150


def particle_count(risk: float) -> int:
    """How many particles a filter aims to have."""
    return int(max(_FEWEST_PARTICLES, _PARTICLES_OUTSIDE / risk))


@dataclass(frozen=True)
class Particles:
    """Equally likely draws of the state, one in each column. Relatives must be neighbours."""

    points: Floats

    @classmethod
    def uniform_in(cls, box: Floats, count: int, rng: np.random.Generator) -> Self:
        """Independent draws from a box."""
        return cls(middle(box)[:, None] + half_widths(box)[:, None] * rng.uniform(-1, 1, (box.shape[1], count)))

    @property
    def count(self) -> int:
        """How many there are."""
        return self.points.shape[1]

    @cached_property
    def _standardised(self) -> tuple[Floats, Floats, Floats, float]:
        return standardised(np.ascontiguousarray(self.points), _GROUPS)

    @property
    def mean(self) -> Floats:
        """The mean of each coordinate."""
        return self._standardised[1]

    @property
    def spread(self) -> Floats:
        """The standard deviation of each coordinate."""
        return self._standardised[2]

    @property
    def effective_size(self) -> float:
        """How many independent draws they are worth."""
        return self.count / self._standardised[3]

    def box(self, risk: float, guaranteed: Floats) -> Floats:
        """A cube in standard units that holds 1 − risk. If they are too few for that, the guarantee stands."""
        z, mean, spread, _ = self._standardised
        n = len(z)
        center = smoothed_optimum(z, np.inf, np.zeros(n), risk, 1.0, gain=_CENTER_GAIN)
        evidence = Evidence(self.count, self.effective_size, _CONFIDENCE)
        # The same draws chose the centre, which costs about one of them for each coordinate.
        radius = evidence.radius(distances(z, center, np.inf), risk, reserve=n / self.count)
        if radius == np.inf:
            if np.isfinite(guaranteed).all():
                return guaranteed
            center = np.zeros(n)
            radius = -_UNPROVED_MARGIN * special.ndtri(risk / (2 * n))
        position = mean + center * spread
        rounding = _MEAN_ROUNDING * np.abs(position) + _SMALLEST_SPREAD
        return position + OUTWARD * (radius * spread * (1 + _UNIT_ROUNDING) + rounding)
