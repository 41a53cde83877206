"""Readings with their shared errors as further parameters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tightfit._utils.arrays import EPS
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.observations.readings import Readings


def centred(readings: Readings, shared: Sequence[SharedLikelihood]) -> Readings:
    """The readings less the centres of these errors, with an allowance for the rounding of that step."""
    centers = np.array([source.center for source in shared])
    if not centers.any():
        return readings
    rounding = (len(shared) + 1) * EPS * (np.abs(centers).sum(axis=0) + np.abs(readings.y))
    if readings.y_rounding is not None:
        rounding += readings.y_rounding
    return replace(readings, y=readings.y - centers.sum(axis=0), y_rounding=rounding)


def augmented(readings: Readings, shared: Sequence[SharedLikelihood]) -> Readings:
    """With one more parameter for each standardised draw of these errors, within that draw's limits."""
    if not shared:
        return readings
    draws = [source.draws for source in shared]
    lower, upper = np.repeat([source.standard_limits for source in shared], draws, axis=0).T
    more_columns = ((0, 0), (0, sum(draws)))
    return replace(
        centred(readings, shared),
        X=np.hstack([readings.X, *(source.columns() for source in shared)]),
        lower=np.r_[readings.lower, lower],
        upper=np.r_[readings.upper, upper],
        constraints=readings.constraints.with_rows(np.pad(readings.constraints.rows, more_columns)),
        names=(*readings.names, *(source.name for source in shared for _ in range(source.draws))),
        X_rounding=None if readings.X_rounding is None else np.pad(readings.X_rounding, more_columns),
    )
