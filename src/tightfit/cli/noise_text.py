"""The noise models that `--noise` can name."""

import re
from typing import TYPE_CHECKING

from tightfit.errors import InputError

if TYPE_CHECKING:
    from tightfit.noise import Datasheet, Noise

#: Each kind with the name of its class, and the argument that takes its size.
_KINDS = {
    "learned": ("Learned", "bound"),
    "rounded": ("Rounded", "step"),
    "uniform": ("Uniform", "bound"),
    "bounded": ("Bounded", "bound"),
    "gaussian": ("Gaussian", "sd"),
}
#: These need a size, which may be LOW,HIGH.
_TWO_SIDED = ("uniform", "bounded")
_DECIMAL_COMMA = re.compile(r"(?<![-\d.])\d+,\d")
_DATASHEET_START = re.compile(r"[±(\d.]|\+/?-")


def parsed_noise(text: str) -> "Noise":
    """The noise model for a text such as "uniform:0.5"."""
    from tightfit import noise

    written, _, size = (part.strip() for part in text.partition(":"))
    kind = written.lower()
    if kind not in _KINDS:
        raise InputError(f"--noise must start with one of {', '.join(_KINDS)}, not {written!r}.")
    if kind in _TWO_SIDED and not size:
        raise InputError(f"--noise {kind} needs a bound, such as {kind}:0.5.")
    if _DECIMAL_COMMA.search(size):
        raise InputError(f"In --noise {text}, the comma may be a decimal one. Use a point; for LOW,HIGH write 0.0,5.0.")
    class_name, argument = _KINDS[kind]
    model = getattr(noise, class_name)
    if not size:
        return model()
    if kind in _TWO_SIDED and size.count(",") == 1:
        low, high = size.split(",")
        return model(low=_size(low.strip()), high=_size(high.strip()))
    return model(**{argument: _size(size)})


def _size(text: str) -> "float | Datasheet | str":
    """A number, a datasheet's accuracy, or else the name of a column."""
    from tightfit.noise import Datasheet

    try:
        return float(text)
    except ValueError:
        return Datasheet(text) if _DATASHEET_START.match(text) else text
