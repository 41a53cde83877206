"""Taking particles through one stage, with a fixed budget of draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tightfit._kernels.particles import count_outside
from tightfit._utils.arrays import Bools, Floats
from tightfit.filtering.angles import nearest_turn
from tightfit.filtering.maps import middle
from tightfit.filtering.model import Model
from tightfit.filtering.particles import Particles
from tightfit.filtering.repair import Refresh
from tightfit.filtering.sensors import Sensors
from tightfit.filtering.steps import Move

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
    model: Model,
    move: Move,
    sensors: Sensors,
    boxes: tuple[Floats, Floats],
    wanted: int,
    starting: bool,
    rng: np.random.Generator,
) -> Generation:
    """Children of the particles, weighed by the sensors. `boxes` are known to hold the old and the new state."""
    old_box, box = boxes
    refresh = Refresh(particles, old_box) if particles.effective_size < WORN * wanted else None

    def tried(count: int) -> Generation:
        chosen = ((np.arange(count) + rng.random()) * (particles.count / count)).astype(int)
        parents = refresh.draws(chosen, rng) if refresh else particles.points.take(chosen, axis=1, mode="clip")
        children = on_one_turn(move.children(parents, rng), model, box)
        errors, weights = sensors.weighed(children)
        weights[impossible(children, model, box)] = 0.0
        return Generation(parents, children, errors, weights, refresh is not None)

    pilot = tried(_PILOT)
    most = min(_START_UP_CHILDREN * wanted, _MOST_NUMBERS // len(particles.points)) if starting else 0
    needed = _PILOT * wanted / max(pilot.effective_size, 1.0)
    return tried(int(min(needed, max(most, _MOST_CHILDREN * wanted))))


def impossible(points: Floats, model: Model, box: Floats) -> Bools:
    """Which points are undefined, or outside a box or the model's constraints."""
    outside = count_outside(points, box, np.ones(len(points), bool)) > 0
    if len(model.ceilings):
        outside |= (model.constraints @ points > model.ceilings[:, None]).any(axis=0)
    return outside


def on_one_turn(points: Floats, model: Model, box: Floats) -> Floats:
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
