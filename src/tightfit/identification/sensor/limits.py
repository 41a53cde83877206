"""The guarantee for a statement, and the conflict if no plant agrees with it."""

from collections.abc import Callable

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import labelled, phrase
from tightfit.errors import InconsistentDataError
from tightfit.identification.errors import ErrorSizes
from tightfit.identification.guarantee.evidence import Evidence, Intervals
from tightfit.identification.guarantee.search import Enclosure, enclosure, enclosure_with_outliers
from tightfit.identification.model import Statement
from tightfit.reporting import digits
from tightfit.solvers.outcomes import EmptySet

#: The factor that a conflict names is found to within this ratio, and searched for up to this size.
FACTOR_PRECISION = 1.01
LARGEST_FACTOR = 1e12
NO_STEPS = np.empty(0, int)


def enclosed(
    statement: Statement, sensor: ErrorSizes, disturbance: ErrorSizes, nominal: Floats, suspects: Ints
) -> Enclosure:
    """The plants that agree with these limits. Raises EmptySet if there are none."""
    record = statement.record
    sensor = sensor.widened(record.y_rounding)
    evidence = Evidence(
        statement.structure,
        record,
        Intervals.between(record.y - sensor.high, record.y - sensor.low),
        Intervals.between(disturbance.low, disturbance.high),
        statement.options.prior_readings(statement.structure).prior,
    )
    outliers = statement.options.outliers * len(record.outputs)
    if outliers:
        return enclosure_with_outliers(evidence, nominal, outliers, suspects)
    return enclosure(evidence, nominal)


def least_factor(attempt: Callable[[float], object]) -> float:
    """The least factor at which `attempt` finds no conflict. At 1 it does."""
    return FACTOR_PRECISION * least_enough(attempt, 1.0, 2.0, FACTOR_PRECISION)


def least_enough(attempt: Callable[[float], object], too_small: float, guess: float, precision: float) -> float:
    """The least value above `too_small` at which `attempt` finds no conflict, by bisection to within this ratio."""

    def fails(value: float) -> bool:
        try:
            attempt(value)
        except (EmptySet, InconsistentDataError):
            return True
        return False

    enough = guess
    growth = 2.0
    while fails(enough):
        if growth > LARGEST_FACTOR:
            return np.inf
        too_small = enough
        enough *= growth
        growth *= growth
    while enough > too_small * precision:
        middle = max((too_small * enough) ** 0.5, min(enough, guess) / 2)
        if fails(middle):
            too_small = middle
        else:
            enough = middle
    return enough


def conflict(
    statement: Statement, sensor: ErrorSizes, factor: float, steps: Ints, *, is_proved: bool = True
) -> InconsistentDataError:
    """The error for a sensor whose limits must be `factor` times as wide, because of the readings at these steps."""
    index = statement.record.index
    opening = "No plant of these orders fits" if is_proved else "No plant of these orders was found that fits"
    readings = f": {phrase(index, steps)} conflict" if len(steps) else ""
    advice = (
        f"Its limits must be {digits.at_least(factor)} times as wide" if np.isfinite(factor) else "No wider ones help"
    )
    bound = float(sensor.high.flat[0])
    is_one_bound = (sensor.high == bound).all() and (sensor.low == -bound).all() and not statement.options.model_error
    if np.isfinite(factor) and is_one_bound:
        advice += f": the smallest bound that fits is {digits.at_least(factor * bound)}"
    if np.isfinite(factor) and not len(steps):
        advice += ", as far as the guarantee can tell"
    return InconsistentDataError(
        f"{opening} every reading within the sensor's limits{readings}. {advice}."
        f"{statement.smallest_model_error(sensor, factor)} Check the orders and the delay "
        "(orders() ranks them), and whether the model needs an offset. If a disturbance acts on the plant too, "
        "use arx with sensor_bound= and the disturbance as noise=, or with its default noise.",
        labelled(index, steps),
        factor,
    )


def guarantee_notes(found: Enclosure, *, is_disturbed: bool) -> list[str]:
    """What the guaranteed limits rest on, and how tight they are."""
    if not found.parts:
        return [
            "No guaranteed limits could be proved from this record. A stronger input, a finer sensor, lower orders or "
            "bounds= on the a's would help."
        ]
    notes = ["The guaranteed limits assume nothing of the plant's stability."]
    if found.assumes_stability:
        notes = ["The guaranteed limits assume that the plant has no pole outside the unit circle."]
    if not found.is_tight and not is_disturbed:
        notes.append(
            "They hold, but may be much wider than need be. A pole may nearly cancel a zero: try lower orders."
        )
    return notes
