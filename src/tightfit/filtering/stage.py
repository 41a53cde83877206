"""A move and a reading as one stage of a window. All the stages of a model have the same shapes."""

import numpy as np

from tightfit._kernels.window import Stages
from tightfit._utils.arrays import Floats
from tightfit.filtering.maps import OUTWARD
from tightfit.filtering.model import Model
from tightfit.filtering.steps import Prediction, Reading


def columns_of(model: Model) -> int:
    """The columns of a stage's G: one for each disturbance, and if need be one for each state's remainder."""
    dynamics = model.dynamics
    return dynamics.disturbances + (dynamics.states if dynamics.has_remainders else 0)


def stage_of(model: Model, prediction: Prediction, reading: Reading, box: Floats) -> tuple[Stages, float]:
    """One stage whose state is in `box`, and how curved the reading is there.

    Its rows are the sensors', then the constraints, and then the sides of the box that the move alone does not imply.
    """
    rows, limits, curvature = reading.strips(box)
    if model.is_limited or not model.dynamics.is_linear:
        is_tighter = OUTWARD * box < OUTWARD * prediction.linear_box
        sides = np.where(is_tighter, box, OUTWARD * np.inf)
        ceilings = np.array([np.full(len(model.ceilings), -np.inf), model.ceilings])
        rows = np.concatenate([rows, model.constraints, np.eye(model.dynamics.states)])
        limits = np.concatenate([limits, ceilings, sides], axis=1)
    doubtful = np.zeros(len(rows), bool)
    if model.outliers.count:
        doubtful[: len(reading.y)] = reading.present
    arrays = (prediction.A, prediction.G, prediction.offset, prediction.slack, box, rows, limits, doubtful)
    return Stages._make(np.array(array[None], order="C") for array in arrays), curvature
