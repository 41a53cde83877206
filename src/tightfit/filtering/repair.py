"""Keeping particles alive at a fixed cost, when too few are distinct or too few explain a reading.

Both remedies keep the mean and the covariance that the exact answer has if the state is nearly normal. Both widen
the particles by more than their own sampling error, so that what they lose makes the box wider and not narrower.
"""

import numpy as np
from scipy import special

from tightfit._utils.arrays import SCALE_FLOOR, TINY, Floats, Ints
from tightfit.filtering.maps import half_widths, middle
from tightfit.filtering.particles import Particles
from tightfit.filtering.sensors import Sensor, Sensors

#: A refresh adds (states + this) / (effective size) to the variance. The mean alone is off by 1 / (effective size).
_REFRESH_MARGIN = 3
#: The sides of a box matter to a refresh if its half-width is under this many standard deviations.
_NEAR_EDGES = 100
_INSIDE = 1 - 1e-6
#: The variance of the arctanh of a variable that is uniform on ±1.
_UNIFORM_VARIANCE = np.pi**2 / 12
#: The kernel is made of uniform variables, which are quick to draw. Within ± this, they have a variance of 1.
_UNIT_VARIANCE = 3**0.5
#: A repair adds this share to the variance, for taking the state to be normal.
_REPAIR_MARGIN = 0.05
#: A measurement is linear enough if, for this share of the particles, its true error is this near the regression's.
_FITTING_SHARE = 0.8
_MISFIT = 1.0
#: A prediction whose spread is below this share of its error, or of the noise, has nothing to learn.
_ROUNDING = 1e-14
#: The distribution of an error is tabulated on this many standard deviations of the prediction, and of the noise.
_GRID = np.linspace(-8.0, 8.0, 129)
_WITHIN_LIMITS = np.linspace(0.0, 1.0, 129)


def covariance_root(covariance: Floats) -> Floats:
    """R with R @ R.T = covariance, which may be singular and have any units."""
    scales = np.sqrt(covariance.diagonal().clip(0)) + SCALE_FLOOR
    variances, axes = np.linalg.eigh(covariance / scales / scales[:, None])
    return scales[:, None] * axes * np.sqrt(variances.clip(0))


class Refresh:
    """Moves particles by a kernel that is shrunk to keep their covariance (Liu and West, 2001).

    It works on a scale on which the sides of the guaranteed `box` are infinitely far. Otherwise the kernel would blur
    the edges, and to cut them again would count old readings twice.
    """

    def __init__(self, particles: Particles, box: Floats) -> None:
        half = half_widths(box)
        self._edged = edged = np.flatnonzero((half > 0) & (half < _NEAR_EDGES * particles.spread))
        self._center = middle(box[:, edged, None])
        self._half = half[edged, None]
        points = particles.points.copy()
        points[edged] = np.arctanh(((points[edged] - self._center) / self._half).clip(-_INSIDE, _INSIDE))
        mean = points.mean(axis=1, keepdims=True)
        points -= mean
        covariance = points @ points.T / particles.count

        # To allow for sampling error, a share of what the readings have taught is forgotten. With none of it left, a
        # state would be uniform between its guaranteed limits.
        n = len(points)
        kept = 1 / (1 + (n + _REFRESH_MARGIN) / particles.effective_size)
        beside_uniform = np.zeros((n, 1))
        beside_uniform[edged, 0] = covariance.diagonal()[edged] / _UNIFORM_VARIANCE
        growth = 1 / (kept + (1 - kept) * beside_uniform)
        mean[edged] *= kept * growth[edged]

        # The share of the variance that is drawn anew is Silverman's bandwidth. The rest keeps the shape.
        fresh = (4 / (n + 2) / particles.effective_size) ** (2 / (n + 4))
        self._kernels = points * np.sqrt(growth * (1 - fresh)) + mean
        self._root = covariance_root(covariance) * np.sqrt(growth * fresh)

    def draws(self, chosen: Ints, rng: np.random.Generator) -> Floats:
        """A new particle near each chosen one."""
        points = self._kernels.take(chosen, axis=1, mode="clip")
        points += self._root @ rng.uniform(-_UNIT_VARIANCE, _UNIT_VARIANCE, points.shape)
        points[self._edged] = self._center + self._half * np.tanh(points[self._edged])
        return points


def repaired(points: Floats, sensors: Sensors, passes: int) -> tuple[Floats, bool]:
    """Predicted states, moved so that they explain a reading, and whether the measurement was linear enough for that.

    One after another, each sensor's error gets its exact distribution for a normal prediction, and the states follow
    it by regression (Anderson, "A local least squares framework for ensemble filtering", 2003). No particle is lost,
    however precise or surprising the reading is. A measurement that is far from linear is applied again, up to
    `passes` times in all.
    """
    n = len(points)
    errors = sensors.errors(points)
    for done in range(passes):
        joint = np.concatenate([points, np.where(sensors.present[:, None], errors, 0.0)])
        joint = joint.compress(np.isfinite(joint).all(axis=0), axis=1)
        if joint.shape[1] <= len(joint):
            break
        for sensor in sensors:
            _regress(joint, n + sensor.row, sensor)
        errors = sensors.errors(joint[:n])
        misfits = np.abs(errors - joint[n:])[sensors.present]
        points = joint[:n]
        if ((misfits <= _MISFIT).mean(axis=1) >= _FITTING_SHARE).all():
            mean = points.mean(axis=1, keepdims=True)
            return mean + (points - mean) * (1 + _REPAIR_MARGIN) ** 0.5, done == 0
    return points, False


def _regress(joint: Floats, row: int, sensor: Sensor) -> None:
    """Give one row its distribution after the reading, and move the others with it, in place."""
    mean = joint[row].mean()
    offsets = joint[row] - mean
    spread = np.sqrt(offsets @ offsets / len(offsets))
    if not spread > _ROUNDING * max(abs(mean), 1.0):
        return
    changes = _posterior_quantiles(sensor, mean, spread, special.ndtr(offsets / spread)) - joint[row]
    slopes = (joint - joint[:, :1]) @ offsets / (offsets @ offsets)
    joint += slopes[:, None] * changes


def _posterior_quantiles(sensor: Sensor, mean: float, spread: float, ranks: Floats) -> Floats:
    """Quantiles of an error that is predicted to be normal, and that the sensor's own distribution must allow."""
    low, high = sensor.limits
    own = low + (high - low) * _WITHIN_LIMITS if np.isfinite(sensor.limits).all() else _GRID
    # Were the noise normal, the answer would lie between the two, where neither of their own grids need reach.
    between = (mean + spread * np.sqrt(1 + spread**2) * _GRID) / (1 + spread**2)
    edges = np.concatenate([own, mean + spread * _GRID, between])
    edges = np.unique(edges if sensor.floor else edges.clip(low, high))
    if len(edges) == 1:
        return np.full(len(ranks), edges[0])
    centers = edges[:-1] / 2 + edges[1:] / 2
    with np.errstate(divide="ignore"):
        logs = (
            np.log(sensor.density(centers, spread) + TINY)
            + np.log(np.diff(edges))
            - ((centers - mean) / spread) ** 2 / 2
        )
    totals = np.concatenate([[0.0], np.cumsum(np.exp(logs - logs.max()))])
    return np.interp(ranks.clip(_ROUNDING, 1 - _ROUNDING) * totals[-1], totals, edges)
