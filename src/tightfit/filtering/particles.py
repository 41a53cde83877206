"""The probable half of a filter: draws of the state, and the smallest box that holds enough of them.

This is a bootstrap filter (Gordon, Salmond and Smith, 1993) with a fixed budget of draws. Relatives are kept as
neighbours, so that the disagreement between groups of particles shows how many independent draws they are worth.

When too few are distinct they are refreshed, and when too few explain a reading they are repaired, at a fixed cost.
Both remedies keep the mean and the covariance that the exact answer has if the state is nearly normal. Both widen
the particles by more than their own sampling error, so that what they lose makes the box wider and not narrower.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from tightfit._kernels.balls import distances
from tightfit._kernels.particles import count_outside, standardised
from tightfit._utils.arrays import SCALE_FLOOR, TINY, Bools, Floats, Ints
from tightfit.estimation.center import smoothed_optimum
from tightfit.estimation.certify.evidence import RiskBound
from tightfit.filtering.angles import nearest_turn
from tightfit.filtering.maps import OUTWARD, half_widths, middle
from tightfit.filtering.sensors import Sensor, Sensors
from tightfit.filtering.state_space import StateSpaceModel
from tightfit.filtering.steps import Move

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
#: So many children show how many more are needed.
_PILOT = 200
#: The most children for each particle wanted: ordinarily, and in the start-up.
_MOST_CHILDREN = 4
_START_UP_CHILDREN = 60
_MOST_NUMBERS = 2**23
#: Particles that are worth under this share of those wanted are refreshed.
WORN = 1 / 8
#: Children are repaired and not resampled if they are worth fewer draws than this, and so many more for each state.
_FEWEST_SURVIVORS = 100
_SURVIVORS_PER_STATE = 10
#: The same, if their weight falls on too few of so many groups of relatives. A covariance needs more than the states.
_FAMILIES = 256
_FEWEST_FAMILIES = 20
_FAMILIES_PER_STATE = 2
#: The mean direction only picks the turn, so one particle in this many is enough for it.
_ANGLE_STRIDE = 8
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
#: Each reading moves the shared errors by this share of their variance. Resampling makes their mean wander by about
#: 1 / 4000 of it, which this far outweighs. The price is that they are learned from the last hundred readings or so.
_FORGOTTEN = 0.01
#: If few particles are distinct, it is this many times the variance of their mean.
_FORGOTTEN_DRAWS = 10
#: In a direction of which the readings have told nothing, so many times the share is added, which stills the wandering.
_UNTAUGHT = 5
#: A regression leaves out the directions with less than this share of the variance.
_SINGULAR = 1e-10


def particle_count(risk: float) -> int:
    """How many particles a filter aims to have."""
    return int(max(_FEWEST_PARTICLES, _PARTICLES_OUTSIDE / risk))


@dataclass(frozen=True)
class Particles:
    """Equally likely draws of the state, one in each column. Relatives must be neighbours."""

    points: Floats

    @classmethod
    def uniform_in(cls, box: Floats, model: StateSpaceModel, count: int, rng: np.random.Generator) -> Self:
        """Independent draws from a box. The shared errors that it lacks have their stated distributions."""
        points = middle(box)[:, None] + half_widths(box)[:, None] * rng.uniform(-1, 1, (box.shape[1], count))
        return cls(np.concatenate([points, model.shared.draws(count, rng)[len(points) - model.states :]]))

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
        evidence = RiskBound(self.count, self.effective_size, _CONFIDENCE)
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


@dataclass(frozen=True)
class Generation:
    """Parents, a child of each, and how well each child explains a reading.

    Attributes:
        errors: the standardised error of each sensor (down), were the state each child.
        weights: in proportion to each child's probability.
        is_refreshed: whether the parents were refreshed, so that their kinship no longer counts.
    """

    parents: Floats
    children: Floats
    errors: Floats
    weights: Floats
    is_refreshed: bool

    @cached_property
    def effective_size(self) -> float:
        """How many equal weights these are worth."""
        return _effective_size(self.weights)

    @property
    def is_viable(self) -> bool:
        """Whether enough children, of enough families, explain the reading for them to stand for the state."""
        n = len(self.children)
        if self.effective_size < _FEWEST_SURVIVORS + _SURVIVORS_PER_STATE * n:
            return False
        starts = np.arange(_FAMILIES) * len(self.weights) // _FAMILIES
        return _effective_size(np.add.reduceat(self.weights, starts)) >= _FEWEST_FAMILIES + _FAMILIES_PER_STATE * n

    def survivors(self, rng: np.random.Generator) -> Particles:
        """As many equally likely children as the weights are worth, by systematic resampling (Kitagawa, 1996)."""
        if self.weights.sum() == self.weights @ self.weights:  # each is 0 or 1
            chosen = np.flatnonzero(self.weights > 0)
        else:
            totals = np.cumsum(self.weights)
            reached = (totals * (int(self.effective_size) / totals[-1]) + rng.random()).astype(int)
            chosen = np.repeat(np.arange(len(totals)), np.diff(reached, prepend=0))
        if self.is_refreshed:
            rng.shuffle(chosen)
        return Particles(self.children.take(chosen, axis=1, mode="clip"))


def _effective_size(weights: Floats) -> float:
    """Kish's effective sample size."""
    total = weights.sum()
    return float(total * total / (weights @ weights)) if total else 0.0


def next_generation(
    particles: Particles,
    model: StateSpaceModel,
    move: Move,
    sensors: Sensors,
    boxes: tuple[Floats, Floats],
    wanted: int,
    starting: bool,
    rng: np.random.Generator,
) -> Generation:
    """Children of the particles, weighed by the sensors. `boxes` are known to hold the old and the new state."""
    old_box, box = boxes
    refresh = Refresh(particles, old_box, model.states) if particles.effective_size < WORN * wanted else None

    def tried(count: int) -> Generation:
        chosen = (np.arange(rng.random(), count) * (particles.count / count)).astype(int)
        parents = refresh.draws(chosen, rng) if refresh else particles.points.take(chosen, axis=1, mode="clip")
        children = on_one_turn(move.children(parents, rng), model, box)
        errors, weights = sensors.weighed(children)
        weights[impossible(children, model, box)] = 0.0
        return Generation(parents, children, errors, weights, refresh is not None)

    pilot = tried(_PILOT)
    most = min(_START_UP_CHILDREN * wanted, _MOST_NUMBERS // len(particles.points)) if starting else 0
    needed = _PILOT * wanted / max(pilot.effective_size, 1.0)
    return tried(int(min(needed, max(most, _MOST_CHILDREN * wanted))))


def impossible(points: Floats, model: StateSpaceModel, box: Floats) -> Bools:
    """Which points are undefined, or outside a box or the model's constraints."""
    outside = count_outside(points, box, np.ones(len(points), bool)) > 0
    if len(model.ceilings):
        outside |= (model.constraints @ points[: model.states] > model.ceilings[:, None]).any(axis=0)
    return outside


def on_one_turn(points: Floats, model: StateSpaceModel, box: Floats) -> Floats:
    """The points, with each angle moved in place to the turn of the box, or failing that, to that of their mean."""
    for angle in model.angles:
        values = points[angle]
        if np.isfinite(box[:, angle]).all():
            center = middle(box[:, angle])
        else:
            some = values[::_ANGLE_STRIDE]
            direction = np.arctan2(np.nansum(np.sin(some)), np.nansum(np.cos(some)))
            center = nearest_turn(direction, np.nanmean(some))
        points[angle] = nearest_turn(values, center)
    return points


def moments(points: Floats) -> tuple[Floats, Floats]:
    """The mean and the covariance of some points (across)."""
    mean = points.mean(axis=1)
    offsets = points - mean[:, None]
    return mean, offsets @ offsets.T / points.shape[1]


def slopes_on(covariance: Floats, given: slice | Ints) -> Floats:
    """The regression of every coordinate (down) on the `given` ones, which may be dependent and have any units."""
    scales = np.sqrt(covariance.diagonal()[given]) + SCALE_FLOOR
    inverse = np.linalg.pinv(covariance[given][:, given] / scales / scales[:, None], _SINGULAR, hermitian=True)
    return covariance[:, given] / scales @ inverse / scales


def covariance_root(covariance: Floats) -> Floats:
    """R with R @ R.T = covariance, which may be singular and have any units."""
    scales = np.sqrt(covariance.diagonal().clip(0)) + SCALE_FLOOR
    variances, axes = np.linalg.eigh(covariance / scales / scales[:, None])
    return scales[:, None] * axes * np.sqrt(variances.clip(0))


class Refresh:
    """Moves particles by a kernel that is shrunk to keep their covariance (Liu and West, 2001).

    It works on a scale on which the sides of the guaranteed `box` are infinitely far. Otherwise the kernel would blur
    the edges, and to cut them again would count old readings twice.

    Only the user's `states` are moved, and not the part of them that follows the shared errors. Those have a kernel
    of their own, in `rejuvenated`.
    """

    def __init__(self, particles: Particles, box: Floats, states: int) -> None:
        effective_size = particles.effective_size
        self._shared = particles.points[states:]
        if len(self._shared):
            self._following = following_shared(particles.points, states)
            box = box[:, :states] - np.array([self._following.max(axis=1), self._following.min(axis=1)])
            particles = Particles(particles.points[:states] - self._following)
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
        kept = 1 / (1 + (n + _REFRESH_MARGIN) / effective_size)
        beside_uniform = np.zeros((n, 1))
        beside_uniform[edged, 0] = covariance.diagonal()[edged] / _UNIFORM_VARIANCE
        growth = 1 / (kept + (1 - kept) * beside_uniform)
        mean[edged] *= kept * growth[edged]

        # The share of the variance that is drawn anew is Silverman's bandwidth. The rest keeps the shape.
        fresh = (4 / (n + 2) / effective_size) ** (2 / (n + 4))
        self._kernels = points * np.sqrt(growth * (1 - fresh)) + mean
        self._root = covariance_root(covariance) * np.sqrt(growth * fresh)

    def draws(self, chosen: Ints, rng: np.random.Generator) -> Floats:
        """A new particle near each chosen one."""
        points = self._kernels.take(chosen, axis=1, mode="clip")
        points += self._root @ rng.uniform(-_UNIT_VARIANCE, _UNIT_VARIANCE, points.shape)
        points[self._edged] = self._center + self._half * np.tanh(points[self._edged])
        if len(self._shared):
            return np.concatenate([points + self._following[:, chosen], self._shared[:, chosen]])
        return points


def following_shared(points: Floats, states: int) -> Floats:
    """The part of the user's `states` that goes with the shared errors, by regression. Its mean is 0."""
    if len(points) == states:
        return np.zeros((states, 1))
    mean, covariance = moments(points)
    return slopes_on(covariance, slice(states, None))[:states] @ (points[states:] - mean[states:, None])


def rejuvenated(particles: Particles, model: StateSpaceModel, box: Floats, rng: np.random.Generator) -> Particles:
    """The particles after a Metropolis step of the shared errors, which the user's states follow by regression.

    Constant states get no new values from a move, so resampling would leave ever fewer of them. This step keeps their
    stated distribution. It is thus exact for what the readings cannot tell, and slowly forgets what they have told.
    """
    n = model.states
    points = particles.points
    sd = model.shared.sd[:, None]
    covariance = moments(points)[1]
    variances, axes = np.linalg.eigh(covariance[n:, n:] / sd / sd.T)
    variances = variances.clip(0)
    forgotten = max(_FORGOTTEN, _FORGOTTEN_DRAWS / particles.effective_size)
    lengths = np.sqrt(variances * forgotten * (1 + _UNTAUGHT * variances.clip(max=1)))
    steps = (sd * axes * lengths) @ rng.standard_normal(points[n:].shape)
    moved = points + np.concatenate([slopes_on(covariance, slice(n, None))[:n] @ steps, steps])
    log_ratios = model.shared.log_density(moved[n:]) - model.shared.log_density(points[n:])
    accepted = (rng.exponential(size=len(log_ratios)) > -log_ratios) & ~impossible(moved, model, box)
    return Particles(np.where(accepted, moved, points))


def made_whole(points: Floats, model: StateSpaceModel, rng: np.random.Generator) -> Floats:
    """The points with fresh draws of the shared errors that stay whole, which the other states follow by regression.

    The slopes are the estimate's sensitivities to those errors, so this is the GUM's propagation of them.
    """
    if not len(model.shared.whole):
        return points
    rows = model.states + model.shared.whole
    fresh = model.shared.draws(points.shape[1], rng)[model.shared.whole]
    whole = points + slopes_on(moments(points)[1], rows) @ (fresh - points[rows])
    whole[rows] = fresh
    return whole


def repaired(points: Floats, sensors: Sensors, passes: int, states: int) -> tuple[Floats, bool]:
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
            # What the readings cannot tell of a shared error would grow without end, so that gets no margin.
            kept = points[:states].mean(axis=1, keepdims=True) + following_shared(points, states)
            points[:states] = kept + (points[:states] - kept) * (1 + _REPAIR_MARGIN) ** 0.5
            return points, done == 0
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
