"""Numbers that carry one of pint's units. A unit is kept as its name, so that it can be saved and compared."""

import sys
from typing import Any

import numpy as np

from tightfit._utils.arrays import is_narrow_float
from tightfit.errors import InputError

#: The unit of a pure number. Others without a dimension, such as percent, scale it.
NO_UNIT = "dimensionless"


def _quantity(values: Any) -> Any:
    """The quantity that the values are, or that an array of xarray or a column of pint-pandas holds; or None."""
    if hasattr(type(values), "coords"):
        values = getattr(values, "data", None)
    elif hasattr(getattr(values, "dtype", None), "units"):
        values = getattr(values, "array", values).quantity
    return values if hasattr(type(values), "m_as") else None


def _entries(values: Any) -> Any:
    """Those of a list or an array of objects, each of which may be a quantity."""
    is_of_objects = isinstance(getattr(values, "dtype", None), np.dtypes.ObjectDType) and values.ndim
    is_in_memory = not hasattr(values, "__dask_graph__")
    return values if isinstance(values, list | tuple) or (is_of_objects and is_in_memory) else ()


def unit_of(values: Any) -> str | None:
    """The unit of some values, or of the first of them that has one. Plain numbers have None."""
    if "pint" not in sys.modules:
        return None
    if (quantity := _quantity(values)) is not None:
        return format(quantity.units, "D")
    units = (unit_of(each) for each in _entries(values) if not isinstance(each, float | int | str))
    return next(filter(None, units), None)


def magnitudes(values: Any, name: str, unit: str | None = None) -> Any:
    """The values as plain numbers in a unit, by default their own. Plain numbers are taken to be in it already."""
    own = unit_of(values)
    if own is None:
        return values
    if (quantity := _quantity(values)) is not None:
        return quantity.magnitude if unit in (None, own) else _converted(quantity, name, unit)
    if any(each is not None and unit_of(each) is None and np.all(each == each) for each in values):
        raise InputError(f"{name} mixes plain numbers with numbers in {own}. Give all of them a unit, or none.")
    return [magnitudes(each, name, unit or own) for each in values]


def _converted(quantity: Any, name: str, unit: str) -> Any:
    refusal = f"{name} is in {unit_of(quantity)}, and is needed in {unit}."
    if is_narrow_float(np.asarray(quantity.magnitude).dtype):
        raise InputError(f"{refusal} Converting would hide the last place of its short floats, so do that yourself.")
    try:
        converted = quantity.to(unit)
    except (TypeError, ValueError, AttributeError) as error:  # the bases of pint's errors
        raise InputError(f"{refusal} {error}.") from None
    # To pint a radian is 1, so it would make 6.28 Hz of a turn a second.
    if converted.to_root_units().units != quantity.to_root_units().units:
        raise InputError(f"{refusal} Only one of the two counts angles or events, so convert it yourself.")
    return converted.magnitude


def unitless(values: Any, name: str) -> Any:
    """The values, for an argument whose unit is not known here. Dropping theirs could change what they mean."""
    unit = unit_of(values)
    if unit not in (None, NO_UNIT):
        raise InputError(
            f"{name} is in {unit}, which is not converted here. Give plain numbers in the units of the data, "
            "as pint's .m_as(unit) does."
        )
    return magnitudes(values, name)


def differ_in_scale(first: str | None, second: str | None) -> bool:
    """Whether both units are known, and a difference of 1 is not the same in both."""
    return first is not None and second is not None and _of_difference(first) != _of_difference(second)


def _of_difference(unit: str) -> str:
    return unit.replace("delta_", "").replace("degree_Celsius", "kelvin")
