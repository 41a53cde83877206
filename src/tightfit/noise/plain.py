"""Noise models as plain values, for saved results. Reading them never runs code.

A model is `{"model": class name, "arguments": {...}}`. An argument is a number, a text, a truth value or an array as
it is; `{"expression": text}`; another model or a list of them; `{"datasheet": {...}}`;
or `{"distribution": its name in scipy.stats, "parameters": {...}}`. A size that is a bare text is a column's name.
"""

from dataclasses import asdict
from inspect import isabstract
from typing import Any

import numpy as np

from tightfit._utils.fields import Since
from tightfit.errors import InputError
from tightfit.noise.base import Noise, checked_noise
from tightfit.noise.datasheet import Datasheet
from tightfit.noise.density import distribution_parameters
from tightfit.noise.sizes import expression_in

#: The arguments whose texts are never expressions.
_WORDS = ("by", "name", "id", "part_of")


def noise_to_plain(noise: Noise) -> dict[str, Any]:
    """The model as dicts, lists, texts, numbers and arrays. Raises InputError if it could not be read back."""
    arguments = {name: _argument_to_plain(name, value, noise.is_shared) for name, value in noise.given().items()}
    if "id" in arguments:
        arguments["id"] = Since(2, arguments["id"])
    return {"model": type(noise).__name__, "arguments": arguments}


def noise_from_plain(plain: Any) -> Noise:
    """The model that `noise_to_plain` described. Raises InputError for anything else."""
    try:
        return checked_noise(_from_plain(plain))
    except InputError:
        raise
    except (TypeError, ValueError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"The description of the noise model is damaged ({error!r}).") from None


def _reads_as_expression(name: str, value: Any) -> bool:
    return name not in _WORDS and isinstance(value, str) and expression_in(value) is not None


def _argument_to_plain(name: str, value: Any, is_shared: bool) -> Any:
    if _reads_as_expression(name, value):
        return Since(2, {"expression": value})
    return Since(2, value) if name == "times" and not is_shared else _to_plain(value)


def _argument_from_plain(name: str, plain: Any) -> Any:
    if isinstance(plain, dict) and "expression" in plain:
        return str(plain["expression"])
    return f"`{plain}`" if _reads_as_expression(name, plain) else _from_plain(plain)


def _to_plain(value: Any) -> Any:
    if isinstance(value, Noise):
        return noise_to_plain(value)
    if isinstance(value, tuple):
        return [_to_plain(part) for part in value]
    if isinstance(value, Datasheet):
        return {"datasheet": asdict(value)}
    if hasattr(value, "dist"):
        return _distribution_to_plain(value)
    return value


def _distribution_to_plain(distribution: Any) -> dict[str, Any]:
    name = distribution.dist.name
    if type(_families().get(name)) is not type(distribution.dist):
        raise InputError("Only the distributions that scipy.stats names can be saved, and not one of your own.")
    parameters = {key: np.asarray(value, float)[()] for key, value in distribution_parameters(distribution).items()}
    return {"distribution": name, "parameters": parameters}


def _from_plain(plain: Any) -> Any:
    if isinstance(plain, Since):
        return plain.value
    if isinstance(plain, list):
        return tuple(map(_from_plain, plain))
    if not isinstance(plain, dict):
        return plain
    if "datasheet" in plain:
        return Datasheet(**plain["datasheet"])
    if "distribution" in plain:
        return _made(_families(), plain["distribution"], plain["parameters"])
    return _made(_models(Noise.__subclasses__()), plain["model"], plain["arguments"])


def _made(known: dict[str, Any], name: str, arguments: dict[str, Any]) -> Any:
    if name not in known:
        raise InputError(f"There is no noise model or distribution named {name!r}.")
    return known[name](**{key: _argument_from_plain(key, value) for key, value in arguments.items()})


def _models(classes: list[type[Noise]]) -> dict[str, type[Noise]]:
    """The noise models among these classes and all their subclasses, by name."""
    found: dict[str, type[Noise]] = {}
    for model in classes:
        own = {} if isabstract(model) else {model.__name__: model}
        found = _models(model.__subclasses__()) | own | found
    return found


def _families() -> dict[str, Any]:
    """The closed list of distributions: the continuous ones of scipy.stats."""
    from scipy import stats

    return {name: family for name, family in vars(stats).items() if isinstance(family, stats.rv_continuous)}
