"""The noise models that `--noise` can name, such as "rounded:0.01 + gaussian:u + shared:uniform:0.05"."""

import re
from typing import TYPE_CHECKING, Any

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
#: These may have a size of unknown scale.
_UNSIZED = ("gaussian", "learned")
_DECIMAL_COMMA = re.compile(r"(?<![-\d.])\d+,\d")
_DATASHEET_START = re.compile(r"[±(\d.]|\+/?-")
#: A + starts a new part if a kind follows it, or any word with a colon. The others belong to datasheets and numbers.
_BETWEEN_PARTS = re.compile(rf"\+(?=\s*(?:(?:{'|'.join(_KINDS)}|shared)\s*(?:$|[+:])|[a-z]+\s*:))", re.IGNORECASE)
_SHARED_OPTION = re.compile(r":\s*(by|times|name|id)\s*=", re.IGNORECASE)
_OF_OUTPUT = re.compile(r"[^:=]+=")
_LEARNED_FLAG = re.compile(r"(?:^|:)\s*(symmetric|independent)\s*(?=:|$)", re.IGNORECASE)


def parsed_noise(text: str) -> "Noise":
    """The noise model for a text such as "uniform:0.5", or for several that are joined by +."""
    if re.search(r"\s\+\s*$", text):
        raise InputError(f"--noise {text} ends in a +. Add the next part, or drop it.")
    first, *others = (_part(part.strip()) for part in _BETWEEN_PARTS.split(text))
    return sum(others, first)


def parsed_output_noise(texts: list[str] | None) -> "Noise | dict[str, Noise]":
    """That of all the readings, or from texts such as "gain=gaussian:0.1", that of each of several outputs."""
    named = [text for text in texts or [] if _OF_OUTPUT.match(text)]
    if not named:
        return parsed_noise(texts[-1] if texts else "learned")
    if named != texts:
        raise InputError("Give one --noise for all the outputs, or name the output in each, as in gain=gaussian:0.1.")
    return parsed_input_noise(named, "--noise")


def parsed_input_noise(texts: list[str] | None, option: str = "--input-noise") -> dict[str, "Noise"]:
    """The noise of each input, from texts such as "x=gaussian:ux"."""
    noises = {}
    for text in texts or []:
        name, sign, noise = (part.strip() for part in text.partition("="))
        if not (name and sign and noise):
            raise InputError(f"{option} must have the form NAME=KIND:SIZE, such as x=gaussian:0.1, not {text!r}.")
        if name in noises:
            raise InputError(f"{option} names {name!r} twice. Join its errors with +.")
        try:
            noises[name] = parsed_noise(noise)
        except InputError as error:
            raise InputError(str(error).replace("--noise", option)) from None
    return noises


def _part(text: str) -> "Noise":
    kind, _, rest = text.partition(":")
    return _shared(rest) if kind.strip().lower() == "shared" else _model(text)


def _shared(text: str) -> "Noise":
    """KIND[:SIZE], and then any of :by=COLUMN, :times=COLUMN, :name=TEXT and :id=TEXT."""
    from tightfit.noise import Shared

    model, *settings = (piece.strip() for piece in _SHARED_OPTION.split(text))
    if not model:
        raise InputError("--noise shared needs the error that is shared, such as shared:uniform:0.05.")
    options: dict[str, Any] = {}
    for option, value in zip(map(str.lower, settings[::2]), settings[1::2], strict=True):
        if option in options or not value:
            raise InputError(f"In --noise shared:{text}, {option}= must be given once, with a value.")
        options[option] = _size(value) if option == "times" else value
    return Shared(_model(model), **options)


def _model(text: str) -> "Noise":
    from tightfit import noise
    from tightfit.noise.sizes import expression_in

    written, _, size = (part.strip() for part in text.partition(":"))
    kind = written.lower()
    if kind == "shared":
        raise InputError(f"In --noise, a shared error cannot be shared again: {text}.")
    if kind not in _KINDS:
        raise InputError(f"--noise must start with one of {', '.join(_KINDS)} or shared, not {written!r}.")
    flags: dict[str, Any] = {}
    if kind == "learned":
        flags = {flag.lower(): True for flag in _LEARNED_FLAG.findall(size)}
        size = _LEARNED_FLAG.sub("", size).strip(": ")
    size, *settings = (piece.strip() for piece in _SHARED_OPTION.split(f":{size}"))
    size = size.removeprefix(":")
    if kind in _UNSIZED and len(settings) == 2 and settings[0].lower() == "times" and settings[1]:
        flags["times"] = _size(settings[1])
    elif settings:
        raise InputError(
            f"In --noise {text}, by=, times=, name= and id= are for a shared error: write shared:{text}. Only "
            "gaussian and "
            "learned take a times= of their own, as in gaussian:times=x."
        )
    if kind in _TWO_SIDED and not size:
        raise InputError(f"--noise {kind} needs a bound, such as {kind}:0.5.")
    is_expression = expression_in(size) is not None
    if _DECIMAL_COMMA.search(size) and not is_expression:
        two_sided = "; for LOW,HIGH write 0.0,5.0" if kind in _TWO_SIDED else ""
        raise InputError(f"In --noise {text}, the comma may be a decimal one. Use a point{two_sided}.")
    class_name, argument = _KINDS[kind]
    model = getattr(noise, class_name)
    if not size:
        return model(**flags)
    if kind in _TWO_SIDED and size.count(",") == 1 and not is_expression:
        low, high = size.split(",")
        return model(low=_size(low.strip()), high=_size(high.strip()))
    return model(**{argument: _size(size)}, **flags)


def _size(text: str) -> "float | Datasheet | str":
    """A number, a datasheet's accuracy, or else a column or an expression."""
    from tightfit.noise import Datasheet
    from tightfit.noise.sizes import expression_in

    try:
        return float(text)
    except ValueError:
        return Datasheet(text) if _DATASHEET_START.match(text) and not expression_in(text) else text
