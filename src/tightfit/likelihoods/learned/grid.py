"""Seeing the grid that readings lie on: their printed digits, or a converter's steps in any unit."""

from itertools import count, takewhile

import numpy as np

from tightfit._utils.arrays import EPS, Bools, Floats

#: The grid matters while the residuals' standard deviation is under this many steps. The noise is then under half a
#: step. Above that, it spreads the rounding errors evenly, with a mean under 0.002 step (Widrow and Kollár, 2008).
GRID_MATTERS = 0.6

#: A step under this share of the residuals' standard deviation has no bearing on the limits.
FINEST_STEP = 0.02

#: A step is told from the last place of the numbers themselves only if it is this many times as large.
_DISTINCT = 16

#: A converter's step is at most this many times the range of the residuals. A larger one would have left larger errors.
_MOST_STEP_OVER_RANGE = 5

#: Readings are taken to lie on a converter's grid if they would do so by chance less often than this.
_COINCIDENCE = 1e-3

#: The digits are first tried on this many readings, which settles most records.
_GLANCE = 64

#: A difference of two readings carries their last place, which may be up to this share of a step.
_CANCELLATION = 1e-6

#: A last digit under this share of the readings comes from converting counts to units, and is no instrument's step.
_MOST_DIGITS = 1e-8

_SINGLE = np.finfo(np.float32)
#: A converter's step must be this many printed digits, or it is the digit itself.
_LEAST_STEP_OVER_DIGIT = 1.5
#: Readings that flicker between neighbouring counts leave residuals that span about a step.
_FLICKER_STEP_OVER_RANGE = 1.5

#: The usual steps: so many of the last digit, a binary fraction, or a converter's full scale over its levels.
_ROUND_MULTIPLES = np.outer(10.0 ** np.arange(15), (1, 2, 5)).ravel()
_BINARY_FRACTIONS = 0.5 ** np.arange(2, 9)
_LEVELS = 2.0 ** np.array([8, 10, 12, 14, 16])
_CONVERTER_STEPS = np.divide.outer((1.1, 2.5, 3.3, 5, 10, 20), np.r_[_LEVELS, _LEVELS - 1]).ravel()


def grid_matters(residuals: Floats, steps: Floats, freedom: int) -> bool:
    """Whether the noise is too small to spread the rounding errors evenly."""
    return float(residuals @ residuals) / freedom < GRID_MATTERS**2 * float(np.mean(steps**2))


def hides_step(values: Floats, step: float) -> bool:
    """Whether the values do not show that they come from readings with this step.

    Either each was printed with a trailing zero, or a reference has been subtracted, which took them off the grid.
    """
    on_coarser_grid = step < 1 and _divides(10 * step, values, step / 2).all()
    return bool(on_coarser_grid or not _divides(step, values, _CANCELLATION * step).all())


def grid_steps(readings: Floats, residuals: Floats, hidden_step: float | None = None) -> Floats | None:
    """The step of the grid at each reading, or None if there is none that could matter.

    `hidden_step` is the instrument's step, if that is known and the values hide it.
    """
    largest = float(np.abs(readings).max())
    finest = FINEST_STEP * float(residuals.std())
    last_place = 4 * EPS * largest
    digit = _last_digit(readings, last_place)
    # Decimals that passed through single precision keep only its digits.
    if (digit is None or digit < _SINGLE.eps * largest) and _is_single(readings):
        last_place = float(_SINGLE.eps) * largest
        digit = _last_digit(readings, last_place)

    # A converter's steps may have been rounded again, to the digits that were printed.
    tolerances = [last_place] if digit is None else [digit / 2, last_place]
    least_step = max(finest, _LEAST_STEP_OVER_DIGIT * (digit or 0.0))
    for tolerance in tolerances:
        converter = _converter_step(readings, residuals, tolerance, least_step)
        if converter is not None:
            return np.full(len(readings), converter)
    if hidden_step is not None and (hidden_step > (digit or 0.0) or residuals.std() < hidden_step):
        return np.full(len(readings), hidden_step)
    if digit is None:
        return None
    steps = np.maximum(_usual_step(readings, digit, last_place), _significant_steps(readings, digit))
    return steps if steps.max() > finest else None


def shows_step(readings: Floats, steps: Floats | None, parameters: int) -> bool:
    """For readings that fit exactly: whether they bear out their `steps`, or are so many that they were computed.

    Any instrument may give a few values that repeat, however coarse it is.
    """
    distinct = len(np.unique(readings))
    has_digits = steps is not None and steps.max() > _MOST_DIGITS * np.abs(readings).max()
    return distinct > parameters and (has_digits or 2 * distinct > len(readings))


def _is_single(readings: Floats) -> bool:
    return bool(np.abs(readings).max() < _SINGLE.max and (readings.astype(np.float32) == readings).all())


def _divides(step: Floats | float, readings: Floats, tolerance: Floats | float) -> Bools:
    return np.abs(readings - step * np.round(readings / step)) <= tolerance


def _last_digit(readings: Floats, last_place: float) -> float | None:
    """The largest power of ten, up to 1, that every reading is a multiple of."""
    if not readings.any():
        return 1.0
    largest = min(int(np.log10(np.abs(readings).max() + last_place) // 1), 0)
    falling = (10.0**power for power in count(largest, -1))
    digits = np.fromiter(takewhile(lambda digit: digit >= _DISTINCT * last_place, falling), float)[:, None]
    tolerances = np.maximum(last_place, _CANCELLATION * digits)
    for k in np.flatnonzero(_divides(digits, readings[:_GLANCE], tolerances).all(axis=1)):
        if _divides(digits[k], readings, tolerances[k]).all():
            return digits[k].item()
    return None


def _usual_step(readings: Floats, digit: float, last_place: float) -> float:
    """The coarsest that they fit. An instrument that shows 1005 and 2010 may count in fives."""
    common = digit * max(np.gcd.reduce(np.round(readings / digit).astype(np.int64)), 1)
    steps = np.r_[digit * _ROUND_MULTIPLES, _BINARY_FRACTIONS]
    round_step = steps[_divides(steps, np.array(common), last_place + _CANCELLATION * digit)].max(initial=digit)

    seen = np.unique(readings[readings != 0])
    steps = _CONVERTER_STEPS[len(seen) * np.log(digit / _CONVERTER_STEPS) < np.log(_COINCIDENCE)]
    for some in (seen[:_GLANCE], seen):
        steps = steps[_divides(steps, some[:, None], digit / 2 + last_place).all(axis=0)]
    return float(steps[steps > _LEAST_STEP_OVER_DIGIT * digit].max(initial=round_step))


def _significant_steps(readings: Floats, digit: float) -> Floats:
    """The steps if every reading has the same number of significant digits: the most that any of them shows."""
    counts = np.abs(np.round(readings / digit))
    places = np.floor(np.log10(np.maximum(counts, 1)))
    zeros = np.zeros(len(counts))
    for power in 10.0 ** np.arange(1, places.max() + 1):
        ends_in_zeros = (counts % power == 0) & (counts > 0)
        if not ends_in_zeros.any():
            break
        zeros += ends_in_zeros
    spare = (places - (places - zeros).max()).clip(0)
    # Round values such as 10, 20 and 100 end in zeros too. Many readings that do so cannot be a coincidence.
    distinct = np.unique(counts, return_index=True)[1]
    if 10.0 ** -spare[distinct].sum() > _COINCIDENCE or (places - zeros).max() < 2:
        return np.full(len(counts), digit)
    return digit * 10.0**spare


def _converter_step(readings: Floats, residuals: Floats, tolerance: float, finest: float) -> float | None:
    """The greatest common divisor of the readings' differences, by Euclid's algorithm with errors.

    Each reading may be off its grid by `tolerance`.
    """
    gaps = np.diff(np.sort(readings))
    gaps = gaps[gaps > tolerance]
    if not len(gaps):
        return None
    step = smallest = float(gaps.min())
    error = 2 * tolerance
    while True:
        if step < max(finest, 2 * error):
            return None
        counts = np.round(gaps / step)
        remainders = np.abs(gaps - counts * step)
        allowed = counts * error + 2 * tolerance
        misfits = np.flatnonzero(remainders > allowed)
        if not len(misfits):
            break
        shortest = misfits[gaps[misfits].argmin()]
        step = float(remainders[shortest])
        error = float(allowed[shortest])

    scatter = float(np.ptp(residuals))
    # The gap that gave the step confirms nothing.
    log_chances = np.sort(np.log(np.minimum(2 * allowed / step, 1.0)))
    is_confirmed = log_chances[1:].sum() < np.log(_COINCIDENCE)
    mostly_repeat = 2 * (len(gaps) + 1) <= len(readings)
    is_flickering = step == smallest and mostly_repeat and step < _FLICKER_STEP_OVER_RANGE * scatter
    if not (is_confirmed or is_flickering) or step > _MOST_STEP_OVER_RANGE * scatter:
        return None
    counted = allowed < step / 2
    return float(gaps[counted].sum() / counts[counted].sum()) if counted.any() else step
