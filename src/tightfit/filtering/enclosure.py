"""The guaranteed half of a filter: a moving window of linear stages, and the box that it proves for the last state.

Every kind of model goes through the same three steps.

1. The move and the reading become one linear stage on the present box. What an uncertain matrix or a nonlinear term
   can add becomes a further disturbance, or widens the reading's limits.
2. The window's programmes give the new box. Readings of the last few steps are doubtful if outliers are allowed.
3. A reading that is no longer among those is replaced by the limits that are proved on what it measured. They hold
   whether it was right or not, so only the last few steps ever need a search over outliers.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tightfit._kernels.window import Stages
from tightfit._utils.arrays import Bools, Floats
from tightfit.filtering.contraction import contracted
from tightfit.filtering.faults import Fault, likeliest_outliers
from tightfit.filtering.maps import OUTWARD, half_widths, magnitudes, overlap
from tightfit.filtering.model import Model
from tightfit.filtering.stage import columns_of, stage_of
from tightfit.filtering.steps import SUM_ROUNDING, Move, Prediction, Reading
from tightfit.filtering.window import Programme, anywhere_in, image, joined, part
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


@dataclass(frozen=True)
class Enclosure:
    """A window and its bookkeeping. It never changes, so a failed step cannot spoil it.

    Attributes:
        fixed: the window's length, if the user chose it.
        steps: the step of each stage.
        reliance, effort: as for `Solved`. The reliance is a moving average.
        wrong: the readings of the last run of steps that are proved to be outliers.
        named: readings that the last stage showed to be outliers, or that were still suspect as they became final.
        suspects: doubtful readings that are the likeliest cause of a conflict, though that is not proved.
    """

    model: Model
    fixed: int | None
    stages: Stages
    steps: tuple[int, ...]
    reliance: float = 0.01
    effort: float = 0.0
    wrong: tuple[Fault, ...] = ()
    named: tuple[Fault, ...] = ()
    suspects: tuple[Fault, ...] = ()

    @classmethod
    def initial(cls, model: Model, fixed: int | None) -> Self:
        """Before any reading. Raises EmptySet if no first state meets the constraints."""
        prediction = model.still.predicted(model.initial, columns_of(model))
        stage, _ = stage_of(model, prediction, model.no_reading, model.initial)
        stage.box[0] = Programme(stage, 0, 1).limits(0).box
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

    def programme(self, patience: float = 1.0) -> Programme:
        """For questions about the last state."""
        count = len(self.steps)
        return Programme(self.stages, count - 1, count, self.may_be_wrong(self.steps[-1]), patience)

    def after(self, step: int, move: Move, reading: Reading, starting: bool) -> Self:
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
        return prediction, _nonempty(overlap(prediction.box, self.model.bounds))

    def trial(self, step: int, move: Move, reading: Reading) -> Programme:
        """The programme of one more stage, for finding out what conflicts."""
        prediction, box = self.predicted(move)
        return self._programme_with(step, stage_of(self.model, prediction, reading, box)[0])

    def _programme_with(self, step: int, stage: Stages) -> Programme:
        stages = joined([part(self.stages, max(len(self.steps) + 1 - self._next_length(), 0)), stage])
        count = len(stages.A)
        return Programme(stages, max(count - self._doubtful_stages(), 0), count, self.may_be_wrong(step))

    def _extended(self, step: int, stage: Stages) -> tuple[Self, Programme]:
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

    def finalised(self, programme: Programme) -> Self:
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
                stages.limits[k][:, -self.model.dynamics.states :] = self.model.bounds
            moved = image(stages.box[k - 1], stages.A[k]) + stages.offset[k]
            pushes = np.abs(stages.G[k]).sum(axis=1) + stages.slack[k]
            stages.box[k] = moved + OUTWARD * (pushes + SUM_ROUNDING * (magnitudes(moved) + pushes))
            if k in narrowed:
                stages.box[k] = Programme(part(stages, 0, k + 1), k, k + 1).limits(k).box
        return replace(self, stages=stages)


def _nonempty(box: Floats) -> Floats:
    if (box[0] > box[1]).any():
        raise EmptySet
    return box
