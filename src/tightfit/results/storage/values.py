"""The values that JSON has no form for. Each is stored as an object with a key that starts with "$"."""

import base64
import datetime
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tightfit._utils.fields import Since
from tightfit.errors import InputError

#: An array of up to this many entries is written out, for people to read. A longer one is packed as bytes, which
#: takes about half the room and a hundredth of the time.
LISTED_ENTRIES = 1000
#: The types that a stored array may have, by NumPy's names for them.
ARRAY_TYPES = frozenset(
    [
        "bool",
        *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
        *(f"float{bits}" for bits in (16, 32, 64)),
        *(f"{kind}64[{unit}]" for kind in ("datetime", "timedelta") for unit in ("s", "ms", "us", "ns")),
    ]
)
NOT_FINITE = ("inf", "-inf", "nan")


def lowest_version(value: Any) -> int:
    """The first version of the format that holds a value and all that is in it."""
    if isinstance(value, Since):
        return max(value.version, lowest_version(value.value))
    if isinstance(value, Mapping):
        value = list(value.values())
    return max(map(lowest_version, value), default=1) if isinstance(value, list | tuple) else 1


def encoded(value: Any) -> Any:
    """A value in the types of strict JSON. Raises InputError for one that could not be read back."""
    if isinstance(value, Since):
        return encoded(value.value)
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    elif isinstance(value, np.timedelta64):
        value = pd.Timedelta(value)
    elif isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$number": repr(value)}
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {name: encoded(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [encoded(part) for part in value]
    if isinstance(value, np.ndarray):
        return _encoded_array(value)
    if isinstance(value, datetime.datetime):
        return {"$time": value.isoformat()}
    if isinstance(value, datetime.date):
        return {"$date": value.isoformat()}
    if isinstance(value, datetime.timedelta):
        return {"$nanoseconds": pd.Timedelta(value).value}
    raise InputError(f"A {type(value).__name__} cannot be saved. Give numbers, text or times.")


def _encoded_array(array: np.ndarray) -> Any:
    if array.dtype.kind in "OU":
        return encoded(array.tolist())
    if array.dtype.name not in ARRAY_TYPES:
        raise InputError(f"An array of {array.dtype.name} cannot be saved. Give numbers, text or times.")
    header = {"$array": array.dtype.name, "shape": list(array.shape)}
    if array.size > LISTED_ENTRIES:
        packed = array.astype(array.dtype.newbyteorder("<")).tobytes()
        return header | {"base64": base64.b64encode(packed).decode()}
    numbers = array.astype(np.int64) if array.dtype.kind in "mM" else array
    return header | {"values": [entry if math.isfinite(entry) else repr(entry) for entry in numbers.ravel().tolist()]}


def decoded(stored: dict[str, Any]) -> Any:
    """What one object of a file stands for. It is `json.loads`'s `object_hook`."""
    keys = set(stored)
    if keys == {"$number"} and stored["$number"] in NOT_FINITE:
        return float(stored["$number"])
    if keys == {"$time"}:
        return pd.to_datetime(str(stored["$time"]), format="ISO8601")
    if keys == {"$date"}:
        return datetime.date.fromisoformat(stored["$date"])
    if keys == {"$nanoseconds"}:
        return pd.Timedelta(int(stored["$nanoseconds"]), "ns")
    if keys in ({"$array", "shape", "values"}, {"$array", "shape", "base64"}):
        return _decoded_array(stored)
    return stored


def _decoded_array(stored: dict[str, Any]) -> np.ndarray:
    """The entries come from the file itself, so a false shape cannot make a small file take much memory."""
    if stored["$array"] not in ARRAY_TYPES:
        raise InputError(f"An array has the unknown type {stored['$array']!r}.")
    dtype = np.dtype(stored["$array"])
    if "base64" in stored:
        packed = base64.b64decode(stored["base64"], validate=True)
        entries = np.frombuffer(packed, dtype.newbyteorder("<")).astype(dtype)
    elif dtype.kind == "f":
        entries = np.array([float(entry) for entry in stored["values"]], dtype)
    else:
        entries = np.array([int(entry) for entry in stored["values"]], dtype)
    if not entries.size and math.prod(size or 1 for size in stored["shape"]) > LISTED_ENTRIES**2:
        raise InputError("An empty array has a shape that is too large.")
    return entries.reshape(stored["shape"])
