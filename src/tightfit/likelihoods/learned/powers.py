"""Fits under one shape of the errors: a two-piece exponential-power distribution (Zhu and Zinde-Walsh, 2009).

Its log density is −|error / side|ᵖ, with one `side` for positive errors and another for negative ones. The power p is 1
for Laplace errors, 2 for Gaussian ones, and large for nearly uniform ones. Unequal sides give one sharp edge.
"""

import math
from dataclasses import dataclass

import numpy as np

from tightfit._utils.arrays import Floats

_MOST_STEPS = 60
_MOST_SHORTENINGS = 30

#: Newton's method stops within about the root of this many standard errors of the optimum.
_TOLERANCE = 1e-2

#: Keeps the Hessian invertible where fewer rows have curvature than there are parameters, as a share of its mean.
_RIDGE = 1e-9
#: As good as 0, but it keeps the powers of a residual of 0 finite.
_NO_BLUNTING = 1e-60
#: The best bandwidth of a kernel density estimate goes as the count to this power (Silverman, 1986).
_BANDWIDTH_RATE = -0.2
#: For residuals of which most are 0.
_LEAST_BANDWIDTH = 1e-12


@dataclass(frozen=True)
class Shape:
    """The `power`, and the ratio of the positive side to the negative one."""

    power: float
    ratio: float

    @property
    def sharpness(self) -> float:
        """About how many rows there are for each one that the fit rests on."""
        return max(self.power / 2, 2 / self.power) * (1 + max(self.ratio, 1 / self.ratio)) / 2


@dataclass(frozen=True)
class ShapeFit:
    """The maximum-likelihood fit under a shape.

    Attributes:
        step: the coefficients of the basis.
        influences: what each row adds to the fit, on the scale on which least squares gives the residual itself.
        model_variance: the variance of each coefficient if the errors have this shape.
        sandwich_variance: its variance whatever their distribution (Huber, 1967), plus the error of that estimate.
        log_evidence: the log likelihood with the size integrated out, and by Laplace's method the coefficients too.
    """

    shape: Shape
    step: Floats
    influences: Floats
    model_variance: float
    sandwich_variance: float
    log_evidence: float


def _loss(errors: Floats, shape: Shape, blunting: float) -> tuple[float, Floats, Floats]:
    """The sum of the losses, and each one's slope and curvature over the power. `blunting` rounds the corner at 0."""
    power = shape.power
    # The sides add up to 2, so that the density's constant does not depend on their ratio.
    negative_side = 2 / (1 + shape.ratio)
    stiffness = np.where(errors > 0, (shape.ratio * negative_side) ** -2, negative_side**-2)
    squares = errors * errors * stiffness + blunting
    weights = squares ** (power / 2 - 1)
    total = float(weights @ squares)
    weights *= stiffness
    return total, errors * weights, weights * (power - 1 + (2 - power) * blunting / squares)


def _blunting(errors: Floats, shape: Shape, grid_step: float) -> float:
    """A power under 2 has endless curvature at 0. It is rounded over a density estimate's bandwidth, or a grid step."""
    if shape.power >= 2:
        return _NO_BLUNTING
    bandwidth = float(np.median(np.abs(errors))) * len(errors) ** _BANDWIDTH_RATE
    return max(bandwidth, grid_step, _LEAST_BANDWIDTH) ** 2


@np.errstate(over="ignore", under="ignore", invalid="ignore")
def shape_fit(basis: Floats, residuals: Floats, shape: Shape, start: Floats, grid_step: float) -> ShapeFit:
    """Newton's method from `start`, for an orthonormal basis and residuals of at most about 1."""
    rows, size = basis.shape
    step = start
    errors = residuals - basis @ step
    blunting = _blunting(errors, shape, grid_step)
    total, slopes, curvatures = _loss(errors, shape, blunting)

    for _ in range(_MOST_STEPS):
        hessian = (basis.T * curvatures) @ basis
        hessian.flat[:: size + 1] += _RIDGE * curvatures.sum() / rows
        gradient = slopes @ basis
        move = np.linalg.solve(hessian, gradient)
        decrement = float(gradient @ move)
        if decrement < _TOLERANCE * total / rows:
            break
        # A high power is nearly exponential, and Newton's steps creep along it. Those on its norm do not.
        move /= 1 - max(shape.power - 2, 0) * decrement / total
        for _ in range(_MOST_SHORTENINGS):
            trial = _loss(residuals - basis @ (step + move), shape, blunting)
            if trial[0] < total:
                break
            move /= 3
        else:
            break
        step = step + move
        total, slopes, curvatures = trial

    if shape.power < 2:
        total = _loss(residuals - basis @ step, shape, _NO_BLUNTING)[0]
    curvature = float(curvatures.sum()) / rows
    influences = slopes / curvature
    squares = influences * influences
    mean_square = float(squares.sum()) / rows
    error_of_mean_square = math.sqrt(max(float(squares @ squares) / rows - mean_square**2, 0.0) / rows)

    power = shape.power
    model_variance = total / rows / curvature
    log_constant = rows * math.log(power / 2 / math.gamma(1 / power)) + math.lgamma(rows / power) - math.log(power)
    log_evidence = log_constant - rows / power * math.log(total) + size / 2 * math.log(model_variance)
    return ShapeFit(shape, step, influences, model_variance, mean_square + error_of_mean_square, log_evidence)
