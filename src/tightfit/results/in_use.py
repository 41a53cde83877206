"""An instrument as it is used: further readings at some points, and the readings that were seen there."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit.estimation.bands.limits import Bands, with_errors
from tightfit.estimation.bands.quantities import Evaluator, Limits, Quantities
from tightfit.noise import Noise
from tightfit.posteriors.further import ErrorTerms
from tightfit.results.points import Points
from tightfit.results.set_points import point_numbers
from tightfit.results.table_model import TableModel
from tightfit.sampling.draws import Sampler

#: Numbers that differ by this share are the same but for binary rounding, as 10.05 and 10 + 0.05 are.
SAME_NUMBER = 1e-12


@dataclass(frozen=True, eq=False)
class DrawnReadings(Quantities):
    """A further reading of each of some quantities, at the draws that the `errors` go with.

    Attributes:
        curve: the true values.
        noise, errors: those of the readings, as stated and as drawn. A part that has only limits is not drawn.
        are_independent: each row has errors of its own. Otherwise all have the same.
    """

    curve: Quantities
    noise: Noise
    errors: ErrorTerms
    are_independent: bool = False

    @classmethod
    def of(cls, bands: Bands, curve: Quantities, noise: Noise) -> Self:
        """At the draws of these bands."""
        values = curve.at(bands.drawn.sampler.origin)
        growth = partial(bands.further.growth, values, curve.target)
        return cls(curve, noise, bands.further.terms(noise, len(values), growth))

    def at(self, params: Floats) -> Floats:
        return self.curve.at(params)

    def guaranteed(self) -> Limits:
        return with_errors(self.curve.guaranteed(), self.noise)

    def evaluator(self, sampler: Sampler) -> Evaluator:
        curve = self.curve.evaluator(sampler)
        count = len(curve.level)

        def offsets(points: Floats, part: slice) -> Floats:
            values = curve.size[part, None] * curve.offsets(points, part)
            for scales, draws in zip(self.errors.scales, self.errors.draws, strict=True):
                for place, row in enumerate(range(count)[part]):
                    turn = row * len(draws) // count if self.are_independent else 0
                    values[place] += scales[row] * np.roll(draws, turn)
            return values

        return replace(curve, level=curve.level + self.errors.center, size=np.ones(count), offsets=offsets)


def seen_outside(model: TableModel, params: Floats, points: Points, tolerance: Limits) -> pd.DataFrame:
    """The fitted readings that broke the tolerance, with their inputs and the tolerance that applied to each.

    A reading counts if it was taken at one of the points. The reference is never quite on its nominal value, so the
    tolerance is carried along the curve to where it was. If a limit is a straight line, it applies between them too.
    """
    assert points.frame is not None
    inputs = model.data.frame[list(model.inputs)]
    readings = model.y
    fitted = readings - model.fitted_residuals(params)
    seen, asked = np.split(point_numbers(inputs, points.frame), [len(inputs)])
    at_points = points.quantities.at(params)

    limits = []
    for sign, limit in zip((-1, 1), tolerance, strict=True):
        room = np.full(len(seen) + len(asked), np.inf)
        np.minimum.at(room, asked, sign * (limit - at_points))
        straight = _straight_limit(model, points.frame, limit)
        limits.append(np.where(np.isnan(straight), fitted + sign * room[seen], straight))
    lower, upper = limits
    slack = SAME_NUMBER * np.abs(readings).max()
    columns = {model.response: readings, "tolerance_lower": lower, "tolerance_upper": upper}
    return inputs.assign(**columns)[(readings < lower - slack) | (upper + slack < readings)]


def _straight_limit(model: TableModel, asked: pd.DataFrame, limit: Floats) -> Floats:
    """The limit at each fitted row between the asked points, if they show it to be a straight line. Otherwise NaN."""
    unknown = np.full(len(model.y), np.nan)
    axis = model.axis()
    if axis is None or axis.dtype.kind not in "iuf" or not np.isfinite(limit).all():
        return unknown
    x = asked[axis.name].to_numpy(float)
    ends = [x.argmin(), x.argmax()]
    points_needed = 3 if np.ptp(limit) else 2  # any two points lie on some line
    bend = np.abs(np.interp(x, x[ends], limit[ends]) - limit).max()
    if len(np.unique(x)) < points_needed or bend > SAME_NUMBER * np.abs(limit).max():
        return unknown
    return np.interp(axis.to_numpy(float), x[ends], limit[ends], left=np.nan, right=np.nan)
