"""Readings and terms whose sizes double precision cannot work with, and what to do about them."""

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit.errors import InputError
from tightfit.likelihoods.base import Likelihood

#: Readings, terms and coefficients keep within this many decades of one. The squares of their rounding errors,
#: on which limits rest, then neither underflow nor overflow.
DECADES = 130
#: A term is far from its origin if it varies by less than this share of its size. Each power then costs a digit or so.
FAR_FROM_ORIGIN = 0.5
#: With this many terms, each with as many values, a dependence is more likely one of high powers than an exact one.
MANY_POWERS = 8

_SAMPLED_ROWS = 256  # a quick look at these settles nearly every record
_SURE_DECADES = 50  # within which the rest of the record need not be read
_ROWS_TO_DIAGNOSE = 1000
_HIDDEN_BY_ROUNDING = 1e-12  # the sums that test for dependence are good to about this share of their terms


def _decades(values: Floats) -> Floats:
    """log₁₀ of the largest magnitude in each column, or −inf for one of zeros."""
    with np.errstate(divide="ignore"):
        return np.log10(np.abs(values).max(axis=0))


def _sample(values: Floats, count: int) -> Floats:
    return values[:: 1 + len(values) // count]


def reading_decades(y: Floats, likelihood: Likelihood) -> float:
    """log₁₀ of the size of the readings, or of their stated errors if the readings are tiny.

    Raises:
        InputError: both are too small to compute with.
    """
    decades = float(_decades(y))
    if decades < -DECADES and likelihood.is_stated:
        decades = max(decades, float(_decades(likelihood.size * (likelihood.radius or 1.0))))
    if -np.inf < decades < -DECADES:
        raise InputError(
            f"The readings and their errors are no larger than 1e{np.ceil(decades):.0f}, under the limit of "
            f"1e-{DECADES}. Change their unit."
        )
    return decades if decades > -np.inf else 0.0


def _require_workable_errors(y: Floats, likelihood: Likelihood) -> None:
    """Refuse errors so small that the readings, measured in them, are beyond `DECADES`."""
    errors = float(_decades(_sample(likelihood.size, _SAMPLED_ROWS)))
    if -np.inf < errors < float(_decades(_sample(y, _SAMPLED_ROWS))) - DECADES:
        raise InputError(f"{likelihood.name} is under 1e-{DECADES} of the readings, far below their own rounding.")


def require_workable_sizes(
    X: Floats, y: Floats, likelihood: Likelihood, names: tuple[str, ...], bounds: Floats
) -> None:
    """Refuse a linear model whose readings, terms or coefficients are beyond `DECADES`.

    A parameter that has both of its `bounds` takes its size from them, so its term may be as small as it likes.
    """
    if likelihood.is_stated and not likelihood.is_flat:
        _require_workable_errors(y, likelihood)
    sampled = np.append(_decades(_sample(X, _SAMPLED_ROWS)), _decades(_sample(y, _SAMPLED_ROWS)))
    if np.abs(sampled).max() < _SURE_DECADES:
        return
    readings = reading_decades(y, likelihood)
    bounded = np.asarray(np.isfinite(bounds).all(axis=0))
    for name, term, has_bounds in zip(names, _decades(X), bounded, strict=True):
        coefficient = readings - term
        if term == -np.inf or (has_bounds and coefficient >= -DECADES):
            continue
        if term < -DECADES:
            raise InputError(
                f"{name} is no larger than 1e{np.ceil(term):.0f}, under the limit of 1e-{DECADES}. Change its unit."
            )
        if abs(coefficient) > DECADES:
            raise InputError(
                f"The coefficient of {name} would be of the order of 1e{coefficient:.0f}, outside the range from "
                f"1e-{DECADES} to 1e{DECADES}. Change its unit, or that of the readings."
            )


def _far_from_origin(columns: Floats) -> tuple[Ints, bool]:
    """The columns that are far from zero for their range, and whether rounding would hide that many powers.

    Of the kth power of a term that varies by a share s of its size, the lower powers explain all but about
    (s / 4)ᵏ, which is the least deviation of Chebyshev's polynomial.
    """
    sample = _sample(columns, _ROWS_TO_DIAGNOSE)
    by_column = np.ascontiguousarray(sample.T)
    least, most = by_column.min(axis=1), by_column.max(axis=1)
    spreads = most - least
    sizes = np.maximum(most, -least)
    far = np.flatnonzero((spreads > 0) & (spreads < FAR_FROM_ORIGIN * sizes))
    # With fewer values than this, the powers would be dependent in exact arithmetic too.
    far = far[[len(np.unique(by_column[column])) > len(far) for column in far]]
    unexplained = (spreads[far] / sizes[far] / 4).min(initial=1.0) ** len(far)
    return far, bool(unexplained < _HIDDEN_BY_ROUNDING)


def may_hide_a_term(columns: Floats) -> bool:
    """Whether these columns could look dependent only because they were rounded.

    Holding one of their parameters at zero would then change the model, and no limit from it could be trusted.
    """
    return len(columns) > 0 and _far_from_origin(columns)[1]


def lost_digits_advice(columns: Floats, names: list[str]) -> str | None:
    """What to do about dependent columns if it is rounding that ties them, so that no further reading would help.

    Returns:
        A few sentences, or None if the dependence looks exact.
    """
    far, hidden = _far_from_origin(columns)
    if hidden:
        values = columns[:, far[0]]
        origin = round(float(values.min()), -int(np.floor(np.log10(np.ptp(values)))))
        return (
            f"{names[far[0]]} is far from zero for its range, so rounding hides what tells the terms apart. "
            f"Subtract an origin, such as {origin:.15g}, from it before forming powers or products. "
            "If a term only repeats the others, drop it."
        )
    rich = sum(len(np.unique(column)) >= len(names) for column in _sample(columns, _ROWS_TO_DIAGNOSE).T)
    if rich >= MANY_POWERS:
        return (
            "The terms repeat each other to within rounding. For a polynomial, lower the degree, subtract an origin "
            "in the middle of the range, or use orthogonal terms, as poly(x, degree) does. Otherwise drop a term."
        )
    return None
