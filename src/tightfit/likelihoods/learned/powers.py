"""Fits that minimise the sum of |residual|ᵖ, with the evidence for each power and the error of its fit.

The power p is the shape of the errors: 1 is Laplace, 2 Gaussian, and a large one nearly uniform.
"""

import math
from dataclasses import dataclass

import numpy as np

from tightfit._kernels.likelihoods import POWERS
from tightfit._utils.arrays import Floats

_SQUARES = POWERS.index(2.0)


@dataclass(frozen=True)
class PowerFit:
    """The best u for residuals r − Q @ u, where Q has orthonormal columns.

    Attributes:
        total: the sum of |residual|ᵖ there.
        profile: the log likelihood there, with the size of the errors integrated out.
        believed: the variance of each coordinate of u if the errors have this shape.
        actual: its variance whatever symmetric law they have (the sandwich), plus the error of that estimate.
        skew: a standard normal score for this fit and least squares estimating the same thing.
    """

    power: float
    u: Floats
    total: float
    profile: float
    believed: float
    actual: float
    skew: float

    @property
    def evidence(self) -> float:
        """The log likelihood of this shape, with u integrated out too."""
        return self.profile + len(self.u) / 2 * math.log(self.believed)


def _loss(r: Floats, power: float, blunt: float) -> tuple[float, Floats, Floats]:
    """The sum of the losses, and each one's slope and curvature over the power. `blunt` rounds the corner at 0."""
    squares = r * r + blunt
    inner = squares ** (power / 2 - 1)
    return float(inner @ squares), r * inner, inner * (power - 1 + (2 - power) * blunt / squares)


def power_fit(Q: Floats, r: Floats, power: float, start: Floats) -> PowerFit:
    """Newton's method from `start`."""
    (m, n), u = Q.shape, start
    blunt = (float(np.median(np.abs(r - Q @ u))) * m**-0.2) ** 2 + 1e-24 if power < 2 else 1e-60
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        loss, slope, curvature = _loss(r - Q @ u, power, blunt)
        for _ in range(60):
            hessian, pull = (Q.T * curvature) @ Q, slope @ Q
            step = np.linalg.solve(hessian + 1e-9 * np.trace(hessian) / n * np.eye(n), pull)
            if pull @ step < 1e-3 * loss / m:
                break
            for _ in range(30):
                trial = _loss(r - Q @ (u + step), power, blunt)
                if trial[0] < loss:
                    u, (loss, slope, curvature) = u + step, trial
                    break
                step /= 3
            else:
                break
        total = float((np.abs(r - Q @ u) ** power).sum())
    bend = float(curvature.mean())
    influence, squares = slope / bend - r, slope * slope
    profile = m * math.log(power / 2 / math.gamma(1 / power)) + math.lgamma(m / power) - math.log(power)
    return PowerFit(
        power,
        u,
        total,
        profile - m / power * math.log(total),
        total / m / bend,
        float(squares.mean() + squares.std() / m**0.5) / bend**2,
        float((slope.mean() / bend - (r - Q @ u).mean()) * m**0.5 / (influence.std() + 1e-9 * r.std())),
    )


def survey(Q: Floats, r: Floats, highest: float) -> list[PowerFit]:
    """Fits outward from least squares, in both directions, for as long as the evidence keeps up."""
    fits = [power_fit(Q, r, 2.0, np.zeros(Q.shape[1]))]
    for powers in (POWERS[_SQUARES - 1 :: -1], [power for power in POWERS[_SQUARES + 1 :] if power <= highest]):
        last = fits[0]
        for power in powers:
            fits.append(last := power_fit(Q, r, power, last.u))
            if last.evidence < max(fit.evidence for fit in fits) - 12:
                break
    return sorted(fits, key=lambda fit: fit.power)
