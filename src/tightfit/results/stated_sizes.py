"""Matching what a user states to the table that was read: the rows of arrays, the true values, and the units."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit._utils.labels import phrase
from tightfit._utils.quantities import differ_in_scale
from tightfit.errors import InputError
from tightfit.expressions.expression import Expression
from tightfit.expressions.graph import in_order
from tightfit.noise import Gaussian, Noise
from tightfit.noise.sizes import columns_in
from tightfit.observations.readings import Readings
from tightfit.posteriors.best_fit import BestFit
from tightfit.posteriors.measurement import Measurement
from tightfit.tables.source import Table

#: Reweighting ends when no size changes by more than this share, which takes a few rounds.
SETTLED_SIZES = 1e-4
MOST_REWEIGHTINGS = 60
#: After so many rounds the sizes may be swinging to and fro, so each further step goes half the way.
FULL_STEPS = 6


def of_kept_rows(noise: Noise, table: Table) -> Noise:
    """Arrays with a value for every row of the data lose those of the rows that were left out.

    Arrays for the kept rows alone stay as they are.
    """
    if not noise.by_row or not table.kept:
        return noise
    kept = np.concatenate(table.kept)
    if kept.all() or noise.stated_rows == kept.sum():
        return noise
    if noise.stated_rows != len(kept):
        raise InputError(
            f"{noise} is for {noise.stated_rows} rows, but the data have {len(kept)}, of which {kept.sum()} are used. "
            "Give one value for each row of the data, or name a column."
        )
    if any(np.ndim(part.given().get("weight", 1)) == 2 for part in noise.parts):
        raise InputError(
            "A part of a matrix of weights does not limit a part of the errors. State it for the rows used."
        )
    return noise.of_rows(np.flatnonzero(kept), len(kept))


def at_fitted_values(noise: Noise, readings: Readings, response: str, frame: pd.DataFrame, outliers: int) -> Noise:
    """With numbers for the scales that are functions of the reading, from the fit that those very scales weight.

    Weights from the values that were read would favour the readings that came out low, and so bias the fit. This is
    iteratively reweighted least squares (Carroll and Ruppert, 1988).
    """
    if not noise.grows_with(response):
        return noise

    def sizes_at(values: Floats) -> Floats:
        scales = [scale for part in noise.parts for scale in part.scales_at(response, values, frame).values()]
        return np.hypot.reduce(np.abs(scales), axis=0)

    # A row whose reading gives no size, as a count of 0 does, starts with a middling one.
    sizes = sizes_at(readings.y)
    is_usable = np.isfinite(sizes) & (sizes > 0)
    sizes = np.where(is_usable, sizes, np.median(sizes[is_usable]) if is_usable.any() else 1.0)
    for count in range(MOST_REWEIGHTINGS):
        fit = BestFit.of(Measurement.of(readings, Gaussian(times=sizes), outliers))
        values = readings.y - fit.residuals
        following = sizes_at(values)
        unusable = np.flatnonzero(~(np.isfinite(following) & (following > 0)))
        if len(unusable):
            raise InputError(
                f"{noise} gives no size above 0 at the fitted {response} of {values[unusable[0]]:.4g}, in "
                f"{phrase(readings.labels, unusable[:1])}. Give the size a floor, as in max({response}, 1)."
            )
        if (np.abs(following - sizes) <= SETTLED_SIZES * sizes).all():
            return noise.at_true_values(response, values, frame)
        sizes = np.sqrt(sizes) * np.sqrt(following) if count >= FULL_STEPS else following
        if not readings.is_linear:  # the next fit starts from this one, with no search
            readings = replace(readings, parameters=replace(readings.parameters, fit=fit.params))
    raise InputError(
        f"The sizes of {noise} do not settle, since the readings hardly determine the least of them. Give the size a "
        f"floor, as in max({response}, 1), or write it in terms of an input."
    )


def require_sizes_in(unit: str | None, noise: Noise | None, units: Mapping[str, str]) -> None:
    """Refuse a column of sizes that is not in the unit of what it describes. A multiplier may be in any."""
    for part in () if noise is None else noise.parts:
        sizes = [text for text in part.size_texts if text != getattr(part, "times", None)]
        for name in (name for text in sizes for name in columns_in(text)):
            if differ_in_scale(units.get(name), unit):
                raise InputError(
                    f"The sizes in {name!r} are in {units[name]}, but the values that they describe are in {unit}. "
                    "Convert one of the two, with pint's .to(unit)."
                )


def require_like_terms(expressions: Iterable[Expression], units: Mapping[str, str]) -> None:
    """Refuse the sum or the difference of two columns in different units, since arithmetic sees only their numbers."""
    if not units:
        return
    for node in in_order(expression.root for expression in expressions):
        names = [str(operand.leaf) for operand in node.operands if operand.operation == "name"]
        if node.operation in ("add", "subtract") and len(names) == 2 and differ_in_scale(*map(units.get, names)):
            first, second = names
            raise InputError(
                f"{first!r} is in {units[first]} and {second!r} in {units[second]}, so they cannot be added or "
                "subtracted. Convert one of the two, with pint's .to(unit)."
            )
