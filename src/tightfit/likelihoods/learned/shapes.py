"""What the shape of the errors adds to least squares.

Errors with sharp edges or heavy tails locate the slopes better than Gaussian ones. They do not locate the level better:
for an unknown distribution with zero mean, nothing beats the mean of the residuals. So each shape is fitted with a free
offset, and the mean then ties that offset down.

The result is a set of working readings, as in Fisher scoring. Least squares on them gives the shape's fit, with a
variance that holds whether or not the errors really have that shape.

The shapes are two-piece exponential-power distributions (Zhu and Zinde-Walsh, 2009), of log density −|error / side|ᵖ.
The power p is 1 for Laplace errors, 2 for Gaussian ones, and large for nearly uniform ones. Positive and negative
errors each have their own side, and unequal sides give one sharp edge.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from tightfit._utils.arrays import Floats, quantile
from tightfit.likelihoods.learned.local_fit import LocalFit
from tightfit.likelihoods.learned.strata import WorkingReadings

POWERS = (1.0, 1.4, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0)
RATIOS = (1 / 27, 1 / 9, 1 / 3, 1.0, 3.0, 9.0, 27.0)
#: From one shape to the next: a step along the powers, or along the ratios.
_MOVES = ((1, 0), (-1, 0), (0, 1), (0, -1))

#: The prior odds of any one other shape against the Gaussian. Together they are about as probable as it is.
SHAPE_ODDS = 0.1

#: A shape is tried only if its fit rests on at least this many rows for each parameter.
ROWS_FOR_EACH_PARAMETER = 3

#: Fewer rows than this, or than this for each parameter, show no shape that would pay for its caution.
FEWEST_ROWS = 20
FEWEST_FOR_EACH_PARAMETER = 12

#: A longer record has its shape chosen on a random sample of this many rows, or of 200 for each parameter.
SURVEYED_ROWS = 20_000
_SURVEYED_FOR_EACH_PARAMETER = 200

#: The constant is taken to lie in the model's span if less than this share of its length lies outside.
_IN_SPAN = 1e-6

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


GAUSSIAN = Shape(2.0, 1.0)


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
    bandwidth = quantile(np.abs(errors), 1 / 2) * len(errors) ** _BANDWIDTH_RATE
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
        _, _, move, _ = lapack.dgesv(hessian, gradient)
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


@dataclass(frozen=True)
class ShapeGain:
    """The average over the shapes that do better than least squares.

    Attributes:
        readings: the working readings.
        step, errors: their fit, and its residuals.
        variance: that of those residuals.
        log_odds: the posterior odds of these shapes against the Gaussian.
        shape: the average shape.
    """

    readings: WorkingReadings
    step: Floats
    errors: Floats
    variance: float
    log_odds: float
    shape: Shape


def shape_gain(fit: LocalFit, *, symmetric: bool, grid_step: float) -> ShapeGain | None:
    """None if no shape improves on least squares. `grid_step` is that of the readings, or 0."""
    if fit.rows < max(FEWEST_ROWS, FEWEST_FOR_EACH_PARAMETER * fit.size):
        return None
    basis = fit.basis if symmetric else _with_constant(fit.basis)
    unit = float(np.abs(fit.residuals).max())
    # An edge that is sharper than the grid would be one of the grid, and not of the errors.
    sharpest = np.sqrt(fit.variance) / grid_step if grid_step else np.inf
    gaussian, *others = _ShapeSearch(basis, fit.residuals / unit, grid_step / unit, sharpest, symmetric).fits()

    useful = [other for other in others if _cautious_variance(other) * unit**2 < fit.variance]
    if not useful:
        return None
    log_odds = np.array([np.log(SHAPE_ODDS) + other.log_evidence - gaussian.log_evidence for other in useful])
    log_total = float(np.logaddexp.reduce(log_odds))
    weights = np.exp(log_odds - log_total)

    steps = np.array([other.step for other in useful])
    step = weights @ steps
    differences = steps - step
    if not symmetric:  # the shapes' offsets differ, but none of them is used
        level = basis.sum(axis=0) / np.sqrt(fit.rows)
        differences -= np.outer(differences @ level, level)
    spread = weights @ (differences**2).mean(axis=1)
    variance = float(weights @ [_cautious_variance(other) for other in useful] + spread) * unit**2

    errors = weights @ np.array([other.influences for other in useful])
    errors -= basis @ (errors @ basis)
    if not errors.any():
        return None
    errors *= np.sqrt(variance * fit.freedom / (errors @ errors))
    values = unit * basis @ step + errors

    offset_variance = 0.0
    if not symmetric:
        values += fit.residuals.mean() - values.mean()
        offset_variance = max(fit.variance / variance - 1, 0.0) / fit.rows

    power, ratio = np.exp(weights @ np.log([(other.shape.power, other.shape.ratio) for other in useful]))
    readings = WorkingReadings.of(fit.basis, values, offset_variance)
    return ShapeGain(readings, values @ fit.basis, errors, variance, log_total, Shape(power, ratio))


def _with_constant(basis: Floats) -> Floats:
    """An orthonormal basis that also spans a constant offset."""
    outside = np.full(len(basis), len(basis) ** -0.5)
    for _ in range(2):  # the second pass restores what cancellation lost in the first
        outside = outside - basis @ (outside @ basis)
    length = np.linalg.norm(outside)
    return basis if length < _IN_SPAN else np.vstack([basis.T, outside / length]).T


def _cautious_variance(fit: ShapeFit) -> float:
    """The larger variance, widened as a t-interval is for the few rows that the fit rests on."""
    resting_rows = len(fit.influences) / fit.shape.sharpness
    return max(fit.model_variance, fit.sandwich_variance) * (1 + (len(fit.step) + 3) / resting_rows)


@dataclass(frozen=True)
class _ShapeSearch:
    """The search for the shapes that are worth fitting."""

    basis: Floats
    residuals: Floats
    grid_step: float
    sharpest: float
    symmetric: bool

    def fits(self) -> list[ShapeFit]:
        """The Gaussian fit, and then the others."""
        rows, size = self.basis.shape
        sampled = max(SURVEYED_ROWS, _SURVEYED_FOR_EACH_PARAMETER * size)
        if rows < 2 * sampled:
            return self.climbed()
        some = np.random.default_rng(0).choice(rows, sampled, replace=False)
        sample = replace(self, basis=self.basis[some] * np.sqrt(rows / sampled), residuals=self.residuals[some])
        best = max(sample.climbed(), key=lambda fit: fit.log_evidence).shape
        return [self._fit(shape, self.residuals @ self.basis) for shape in dict.fromkeys([GAUSSIAN, best])]

    def climbed(self) -> list[ShapeFit]:
        """From the Gaussian, go to a neighbouring shape with more evidence for as long as there is one."""
        best = self._fit(GAUSSIAN, self.residuals @ self.basis)
        tried = {GAUSSIAN: best}
        moves = list(_MOVES[:2] if self.symmetric else _MOVES)
        while True:
            for move in moves:
                shape = self._neighbour(best.shape, move)
                if shape is None or shape in tried:
                    continue
                tried[shape] = self._fit(shape, best.step)
                if tried[shape].log_evidence > best.log_evidence:
                    break
            else:
                return list(tried.values())
            best = tried[shape]
            # The move that gained is likely to gain again.
            moves.remove(move)
            moves.insert(0, move)

    def _fit(self, shape: Shape, start: Floats) -> ShapeFit:
        return shape_fit(self.basis, self.residuals, shape, start, self.grid_step)

    def _neighbour(self, shape: Shape, move: tuple[int, int]) -> Shape | None:
        """The shape that is one move away, unless there is none or it is too sharp."""
        power = POWERS.index(shape.power) + move[0]
        ratio = RATIOS.index(shape.ratio) + move[1]
        if not (0 <= power < len(POWERS) and 0 <= ratio < len(RATIOS)):
            return None
        neighbour = Shape(POWERS[power], RATIOS[ratio])
        rows, size = self.basis.shape
        if neighbour.sharpness <= min(self.sharpest, rows / size / ROWS_FOR_EACH_PARAMETER):
            return neighbour
        return None
