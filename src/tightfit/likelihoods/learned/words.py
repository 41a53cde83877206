"""What was learned, in the sentences of a summary."""

import math

import numpy as np

from tightfit._utils.arrays import Floats
from tightfit.likelihoods.learned.components import Cause, Components
from tightfit.likelihoods.learned.continuous import Assumptions, Average
from tightfit.likelihoods.learned.rounded import RoundedAverage

EXACT = (
    "The model fits the readings to within the computer's own rounding, so they are taken to be computed values. "
    "If they were measured, state their errors."
)

NO_STEP = (
    "The readings repeat exactly, so they show neither their noise nor their step. State the instrument's resolution, "
    "as in Rounded(step=...) + Gaussian() (--noise rounded:STEP+gaussian)."
)

GUESSED_STEP = (
    "The readings fit exactly, so that step rests on their digits alone. If the instrument's step is another, "
    "state it with Rounded(step=...) + Gaussian()."
)

#: How a shape is described, by the power that it is under.
_SHAPES = {
    1.25: "heavy-tailed",
    1.7: "heavier-tailed than Gaussian",
    2.6: "close to Gaussian",
    9.0: "lighter-tailed than Gaussian",
    math.inf: "close to uniform",
}

#: Errors are called skewed if their skewness is above this, and this many standard errors from zero.
_SKEWED = 0.4
_CLEARLY = 3

_CAUSES = {
    Cause.DRIFT: "errors that drift, or are correlated from row to row",
    Cause.SET_POINTS: "an error of its own at each set-point",
}

#: A structure is named as found if it has this probability. Its prior alone can give it about a half.
_FOUND = 0.9

#: With no more set-points than this beyond the number of parameters, allowing for their errors costs much width.
_FEW_SPARE_SET_POINTS = 2
#: The skewness of n normal errors has about this variance, over n.
_SKEWNESS_VARIANCE = 6


def of_average(average: Average, sd: float, assumed: Assumptions) -> list[str]:
    """For readings whose grid does not matter, with residuals of this standard deviation."""
    fit = average.fit
    looks = next(words for limit, words in _SHAPES.items() if average.shape.power < limit)
    if abs(fit.skewness) > max(_SKEWED, _CLEARLY * math.sqrt(_SKEWNESS_VARIANCE / fit.rows)):
        looks = "skewed"
    centred = "be symmetric about zero" if assumed.symmetric else "have zero mean"
    notes = [
        f"Learned from the data: the errors are {looks}, with a standard deviation of about {sd:.4g}. "
        f"They are taken to {centred}.",
        *found_structures(average.components, assumed.independent),
    ]
    if average.is_weighted:
        notes.append("The errors are larger in some rows, as the reading or an input grows, and are weighted so.")
    if (
        not assumed.independent
        and assumed.groups is not None
        and 0 < assumed.groups.max() + 1 - fit.size <= _FEW_SPARE_SET_POINTS
    ):
        notes.append(
            f"With only {assumed.groups.max() + 1} set-points, an error of each one's own is hard to rule out, which "
            "widens the limits. Add set-points, or if there is no such error, state Learned(independent=True)."
        )
    return notes


def of_grid(steps: Floats, found: RoundedAverage, independent: bool) -> list[str]:
    """For readings whose grid matters."""
    grid = f"step {steps[0]:.6g}" if np.ptp(steps) == 0 else f"steps from {steps.min():.6g} to {steps.max():.6g}"
    order = np.argsort(found.sizes)
    most = found.sizes[order][np.searchsorted(np.cumsum(found.probabilities[order]), _FOUND)]
    return [
        f"Learned from the data: the readings lie on a grid of {grid}. They are taken to be rounded to it after "
        f"Gaussian noise, whose standard deviation is probably under {most:.2g}.",
        *found_structures(found.components, independent),
    ]


def found_structures(components: Components, independent: bool) -> list[str]:
    """The dependence that the residuals show, or that the user has ruled out."""
    found = [words for cause, words in _CAUSES.items() if components.probability_of(cause) > _FOUND]
    notes = [f"The residuals show {words}, and the limits allow for that." for words in found]
    if independent:
        notes.append("The errors are taken to be independent, with no drift and no error of a set-point's own.")
    return notes
