"""The guaranteed half of a filter: a moving window of linear stages, and the box that it proves for the last state.

Every kind of model goes through the same three steps.

1. The move and the reading become one linear stage on the present box. What an uncertain matrix or a nonlinear term
   can add becomes a further disturbance, or widens the reading's limits.
2. The window's programmes give the new box. Readings of the last few steps are doubtful if outliers are allowed.
3. A reading that is no longer among those is replaced by the limits that are proved on what it measured. They hold
   whether it was right or not, so only the last few steps ever need a search over outliers.

A sine is far from linear over a wide angle, such as the heading of a robot that measures only ranges, so one window
cannot narrow it. The angle is therefore cut into parts, and each part is a hypothesis with a window of its own. The
readings soon rule out the wrong ones. Meanwhile the filter's own box is the hull of the boxes of those that are left.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tightfit._kernels.window import Stages
from tightfit._utils.arrays import EPS, Bools, Floats, Ints
from tightfit.filtering.angles import TURN
from tightfit.filtering.maps import OUTWARD, half_widths, hull, image, magnitudes, middle, overlap
from tightfit.filtering.state_space import StateSpaceModel
from tightfit.filtering.steps import SUM_ROUNDING, Move, Prediction, SensorReading, contracted
from tightfit.filtering.window import Fault, WindowProgramme, anywhere_in, joined, likeliest_outliers, part
from tightfit.solvers.outcomes import EmptySet

#: An adaptive window has from 12 to 200 stages. With many disturbances it has about 400 of them, but may reach 24.
_SHORT_WINDOW = 12
_LONG_WINDOW = 200
_MOST_DISTURBANCES = 400
#: When its programmes use more than these shares of their budget, a window stops growing, or shrinks as far as 3.
_BUSY = 0.6
_OVERLOADED = 0.85
_SHORTEST_WINDOW = 3
#: The loss against keeping every stage is at most about the reliance, so the length is steered to keep it in this band.
_RELIANCE_BAND = (0.003, 0.015)
#: The reliance is averaged over about ten steps, and capped so that the start-up is soon forgotten.
_RELIANCE_WEIGHT = 0.1
_RELIANCE_CAP = 0.2
#: Readings stay doubtful for the stated run of steps, or if that is long, for 20 steps or 6 readings an outlier.
_DOUBTFUL_STEPS = 20
_READINGS_PER_OUTLIER = 6
#: Remainders above these shares of a sensor's own error call for a second linearisation, and for contraction.
_CURVED = 0.1
_TOO_CURVED = 2.0
#: A second linearisation pays if some side of the box has shrunk to this share.
_SHRUNK = 0.7
#: Linearisations, and rounds of contraction before each, in an ordinary step and while the filter starts up.
_PASSES = (2, 1)
_START_UP_PASSES = (4, 6)
#: When readings are taken back, this many boxes are worked out again. Each costs as much as a step.
_MOST_NARROWED = 3
#: Each hypothesis costs as much as an ordinary step, so more would break the budget of a step.
_PARTS = 4
#: The half-width of an angle past which it is cut, and that within which one window does well enough again.
_WIDE = 0.9
_NARROW = 0.6


@dataclass(frozen=True)
class MovingHorizon:
    """A window and its bookkeeping. It never changes, so a failed step cannot spoil it.

    Attributes:
        fixed: the window's length, if the user chose it.
        steps: the step of each stage.
        reliance, effort: as for `ProvedLimits`. The reliance is a moving average.
        wrong: the readings of the last run of steps that are proved to be outliers.
        named: readings that the last stage showed to be outliers, or that were still suspect as they became final.
        suspects: doubtful readings that are the likeliest cause of a conflict, though that is not proved.
    """

    model: StateSpaceModel
    fixed: int | None
    stages: Stages
    steps: tuple[int, ...]
    reliance: float = 0.01
    effort: float = 0.0
    wrong: tuple[Fault, ...] = ()
    named: tuple[Fault, ...] = ()
    suspects: tuple[Fault, ...] = ()

    @classmethod
    def initial(cls, model: StateSpaceModel, fixed: int | None) -> Self:
        """Before any reading. Raises EmptySet if no first state meets the constraints."""
        box = model.initial[:, : model.held]
        prediction = model.still.predicted(box, columns_of(model))
        stage, _ = stage_of(model, prediction, model.no_reading, box)
        stage.box[0] = WindowProgramme(stage, 0, 1).limits(0).box
        return cls(model, fixed, stage, (0,))

    @property
    def box(self) -> Floats:
        """The lower and upper limits of the last state."""
        return self.stages.box[-1]

    def may_be_wrong(self, step: int) -> int:
        """How many of the doubtful readings may be outliers at a step."""
        return self.model.outliers.count - len(self._recent(step))

    def _recent(self, step: int) -> tuple[Fault, ...]:
        return tuple(fault for fault in self.wrong if fault.step > step - self.model.outliers.steps)

    def programme(self, patience: float = 1.0) -> WindowProgramme:
        """For questions about the last state."""
        count = len(self.steps)
        return WindowProgramme(self.stages, count - 1, count, self.may_be_wrong(self.steps[-1]), patience)

    def after(self, step: int, move: Move, reading: SensorReading, starting: bool) -> Self:
        """After one more stage. Raises EmptySet if that is impossible."""
        passes, rounds = _START_UP_PASSES if starting else _PASSES
        prediction, box = self.predicted(move)
        for _ in range(passes):
            stage, curvature = stage_of(self.model, prediction, reading, box)
            if curvature > _TOO_CURVED:
                box = contracted(box, reading, self.may_be_wrong(step), rounds)
                stage, curvature = stage_of(self.model, prediction, reading, box)
            result, programme = self._extended(step, stage)
            if curvature < _CURVED or not (half_widths(result.box) < _SHRUNK * half_widths(box)).any():
                break
            box = result.box
        return result.finalised(programme) if self.model.outliers.count else result

    def predicted(self, move: Move) -> tuple[Prediction, Floats]:
        """A move from the present box, and a box that holds the next state."""
        prediction = move.predicted(self.box, columns_of(self.model))
        box = overlap(prediction.box, self.model.bounds[:, : self.model.held])
        if (box[0] > box[1]).any():
            raise EmptySet
        return prediction, box

    def trial(self, step: int, move: Move, reading: SensorReading) -> WindowProgramme:
        """The programme of one more stage, for finding out what conflicts."""
        prediction, box = self.predicted(move)
        return self._programme_with(step, stage_of(self.model, prediction, reading, box)[0])

    def _programme_with(self, step: int, stage: Stages) -> WindowProgramme:
        stages = joined([part(self.stages, max(len(self.steps) + 1 - self._next_length(), 0)), stage])
        count = len(stages.A)
        return WindowProgramme(stages, max(count - self._doubtful_stages(), 0), count, self.may_be_wrong(step))

    def _extended(self, step: int, stage: Stages) -> tuple[Self, WindowProgramme]:
        programme = self._programme_with(step, stage)
        steps = (*self.steps, step)[-len(programme.stages.A) :]
        proved, suspects = likeliest_outliers(programme, steps) if programme.wrong else ((), ())
        solved = programme.limits(len(steps) - 1)
        programme.stages.box[-1] = solved.box
        extended = replace(
            self,
            stages=programme.stages,
            steps=steps,
            reliance=self.reliance + _RELIANCE_WEIGHT * (min(solved.reliance, _RELIANCE_CAP) - self.reliance),
            effort=solved.effort,
            wrong=(*self._recent(step), *proved),
            named=proved,
            suspects=suspects,
        )
        return extended, programme

    def finalised(self, programme: WindowProgramme) -> Self:
        """Replace the oldest doubtful readings by the limits that are proved on what they measured."""
        oldest = len(self.steps) - self._doubtful_stages()
        if oldest < 0:
            return self
        sensors = np.flatnonzero(self.stages.C[oldest, : self.model.dynamics.outputs].any(axis=1))
        if len(sensors):
            self.stages.limits[oldest][:, sensors] = programme.limits(oldest, self.stages.C[oldest, sensors]).box
        blind = self.stages.doubtful[oldest] & ~self.stages.C[oldest].any(axis=1)
        self.stages.limits[oldest][:, blind] = OUTWARD * np.inf
        self.stages.doubtful[oldest] = False
        final = tuple(fault for fault in self.suspects if fault.step <= self.steps[oldest])
        pending = tuple(fault for fault in self.suspects if fault not in final)
        return replace(self, named=(*self.named, *final), suspects=pending)

    def _doubtful_stages(self) -> int:
        """How many of the last stages may have doubtful rows. At most the stated number of those are wrong."""
        outliers = self.model.outliers
        enough = max(_DOUBTFUL_STEPS, _READINGS_PER_OUTLIER * outliers.count // self.model.dynamics.outputs)
        return min(outliers.steps, enough, (self.fixed or self._longest()) - 1)

    def _longest(self) -> int:
        return max(2 * _SHORT_WINDOW, min(_LONG_WINDOW, _MOST_DISTURBANCES // self.model.dynamics.disturbances))

    def _next_length(self) -> int:
        if self.fixed:
            return self.fixed
        length = len(self.steps)
        least_reliance, most_reliance = _RELIANCE_BAND
        if self.effort > _OVERLOADED or (self.reliance < least_reliance and length > _SHORT_WINDOW):
            length -= 1
        elif self.effort < _BUSY and (self.reliance > most_reliance or length < _SHORT_WINDOW):
            length += 1
        return max(min(length, self._longest()), _SHORTEST_WINDOW, self._doubtful_stages() + 1)

    def restarted(self, box: Floats) -> Self:
        """With nothing known of the last state but that it is in a box."""
        return replace(self, stages=anywhere_in(box, self.stages), steps=self.steps[-1:], suspects=())

    def without_suspects(self) -> Self:
        """As if the suspect readings had been missing."""
        stages = joined([self.stages])
        for fault in self.suspects:
            stages.limits[np.equal(self.steps, fault.step), :, fault.sensor] = -np.inf, np.inf
        return replace(self, stages=stages)

    def without_readings(self, sensors: Bools, since: int) -> Self:
        """As if these sensors had been missing from a step on.

        The boxes since then are predicted afresh, and a few of them are narrowed so that they do not pile up.
        """
        stages = joined([self.stages])
        changed = [k for k in range(1, len(self.steps)) if self.steps[k] >= since]
        narrowed = changed[:: -(1 + len(changed) // _MOST_NARROWED)]
        for k in changed:
            stages.limits[k][:, np.flatnonzero(sensors)] = OUTWARD * np.inf
            if not self.model.dynamics.is_linear:  # the sides of its box came from those readings too
                stages.limits[k][:, -self.model.held :] = self.model.bounds[:, : self.model.held]
            moved = image(stages.box[k - 1], stages.A[k]) + stages.offset[k]
            pushes = np.abs(stages.G[k]).sum(axis=1) + stages.slack[k]
            stages.box[k] = moved + OUTWARD * (pushes + SUM_ROUNDING * (magnitudes(moved) + pushes))
            if k in narrowed:
                stages.box[k] = WindowProgramme(part(stages, 0, k + 1), k, k + 1).limits(k).box
        return replace(self, stages=stages)


Hypotheses = tuple[MovingHorizon, ...]


def columns_of(model: StateSpaceModel) -> int:
    """The columns of a stage's G: one for each disturbance, and if need be one for each state's remainder."""
    return model.dynamics.disturbances + (model.held if model.dynamics.has_remainders else 0)


def stage_of(
    model: StateSpaceModel, prediction: Prediction, reading: SensorReading, box: Floats
) -> tuple[Stages, float]:
    """One stage whose state is in `box`, and how curved the reading is there.

    Its rows are the sensors', then the constraints, and then the sides of the box that the move alone does not imply.
    """
    rows, limits, curvature = reading.strips(box)
    if model.is_limited or not model.dynamics.is_linear:
        is_tighter = OUTWARD * box < OUTWARD * prediction.linear_box
        sides = np.where(is_tighter, box, OUTWARD * np.inf)
        ceilings = np.array([np.full(len(model.ceilings), -np.inf), model.ceilings])
        rows = np.concatenate([rows, model.limited_rows])
        limits = np.concatenate([limits, ceilings, sides], axis=1)
    doubtful = np.zeros(len(rows), bool)
    if model.outliers.count:
        doubtful[: len(reading.y)] = reading.present
    arrays = (prediction.A, prediction.G, prediction.offset, prediction.slack, box, rows, limits, doubtful)
    return Stages._make(np.array(array[None], order="C") for array in arrays), curvature


def _half_angle(horizon: MovingHorizon, box: Floats) -> float:
    return float(half_widths(box)[horizon.model.angles].max(initial=0.0))


def advanced(
    horizon: MovingHorizon, hypotheses: Hypotheses, step: int, move: Move, reading: SensorReading, starting: bool
) -> tuple[MovingHorizon, Hypotheses]:
    """A horizon and its hypotheses after one more stage. Raises EmptySet if that is impossible."""
    if not len(horizon.model.angles):
        return horizon.after(step, move, reading, starting), ()
    if _half_angle(horizon, horizon.box) > _WIDE and reading.present.any() and _are_spent(horizon, hypotheses):
        horizon = _within_one_turn(horizon, reading)
        hypotheses = _split(horizon)
    if not hypotheses:
        return horizon.after(step, move, reading, starting), ()

    survivors = []
    for hypothesis in hypotheses:
        try:
            survivors.append(hypothesis.after(step, move, reading, starting))
        except EmptySet:
            continue
    if not survivors:
        raise EmptySet
    if len(survivors) == 1:
        return survivors[0], ()
    # A reading that only some hypotheses find wrong is not proved to be, so the joint box starts with a clean sheet.
    boxes = np.array([hypothesis.box for hypothesis in survivors])
    joint = replace(survivors[0], wrong=horizon.wrong, named=())
    gathered = hull(_on_shortest_arc(boxes, horizon.model.angles))
    if _half_angle(horizon, gathered) < _NARROW:
        return joint.restarted(gathered), ()
    return joint.restarted(hull(boxes)), tuple(survivors)


def _are_spent(horizon: MovingHorizon, hypotheses: Hypotheses) -> bool:
    """Whether there are no hypotheses, or cutting afresh would halve the widest one."""
    afresh = min(_half_angle(horizon, horizon.box), TURN / 2) / _PARTS
    return not hypotheses or max(_half_angle(each, each.box) for each in hypotheses) > max(2 * afresh, _WIDE)


def _within_one_turn(horizon: MovingHorizon, reading: SensorReading) -> MovingHorizon:
    """The horizon with no angle wider than a turn. Where a sensor reads the angle, it is the turn of that reading."""
    box = horizon.box.copy()
    for angle in horizon.model.angles:
        if half_widths(box)[angle] > TURN / 2:
            sensor = horizon.model.dynamics.compasses.get(int(angle))
            center = reading.y[sensor] if sensor is not None and reading.present[sensor] else middle(box)[angle]
            box[:, angle] = center + OUTWARD[:, 0] * (TURN / 2 + 4 * EPS * (abs(center) + TURN))
    return horizon if np.array_equal(box, horizon.box) else horizon.restarted(box)


def _split(horizon: MovingHorizon) -> Hypotheses:
    """Hypotheses for equal parts of the widest angle."""
    angles = horizon.model.angles
    angle = angles[half_widths(horizon.box)[angles].argmax()]
    edges = np.linspace(horizon.box[0, angle], horizon.box[1, angle], _PARTS + 1)
    boxes = np.repeat(horizon.box[None], _PARTS, axis=0)
    boxes[:, 0, angle] = edges[:-1]
    boxes[:, 1, angle] = edges[1:]
    return tuple(horizon.restarted(box) for box in boxes)


def _on_shortest_arc(boxes: Floats, angles: Ints) -> Floats:
    """The boxes, with each angle moved by whole turns to lie nearest to that of the widest box."""
    moved = boxes.copy()
    for angle in angles:
        sides = boxes[:, :, angle].T
        centers = middle(sides)
        turns = np.rint((centers - centers[half_widths(sides).argmax()]) / TURN)
        rounding = 4 * EPS * np.abs(turns) * (magnitudes(sides) + TURN)
        moved[:, :, angle] = (sides - turns * TURN + OUTWARD * rounding).T
    return moved
