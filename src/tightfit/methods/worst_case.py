"""The smallest ball around the whole set."""

import numpy as np

from tightfit.arrays import Floats, up
from tightfit.methods.question import Question
from tightfit.results import Certificate, Estimate


def worst_case(question: Question, lower: Floats, upper: Floats, scale: Floats | None, middle: Floats) -> Estimate:
    """The guaranteed estimate, from the guaranteed limits. `middle` stands in where a limit is missing."""
    closed = np.isfinite(lower) & np.isfinite(upper)
    center = np.where(closed, np.where(closed, lower, 0.0) / 2 + np.where(closed, upper, 0.0) / 2, middle)
    half = up(np.maximum(upper - center, center - lower))
    if scale is None:
        scale = np.where(closed & (upper > lower), half, 1.0)
    radius = float(up(half / scale).max())
    certificate = Certificate("exact", 0.0, 1.0, float(((upper - lower) / 2 / scale).max()))
    return Estimate(center, radius, lower, upper, question.names, 0.0, scale, question.norm, "worst case", certificate)
