"""`tightfit filter`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from tightfit.cli import options
from tightfit.cli.noise_text import parsed_noise
from tightfit.cli.output import Output
from tightfit.errors import InconsistentDataError, InputError

_NEEDED = ("A", "C", "process_noise", "measurement_noise", "initial")
_OPTIONAL = ("B", "G", "bounds", "constraints", "window", "names", "outputs", "inputs")


def _noise(value: Any, name: str) -> Any:
    """Text as for `--noise`, or a table such as {kind = "uniform", bound = [0.1, 0.2]}."""
    from tightfit import noise

    kinds = {"uniform": noise.Uniform, "bounded": noise.Bounded, "rounded": noise.Rounded}
    try:
        return parsed_noise(value) if isinstance(value, str) else kinds[value.pop("kind")](**value)
    except (AttributeError, KeyError, TypeError):
        raise InputError(f'{name} must be like "uniform:0.5" or {{kind = "uniform", bound = [0.1, 0.2]}}.') from None


def _model(path: Path) -> dict[str, Any]:
    try:
        model = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{str(path)!r} is not TOML in UTF-8: {error}") from None
    wrong = [f"lacks {key}" for key in _NEEDED if key not in model]
    wrong += [f"has the unknown key {key!r}" for key in model if key not in _NEEDED + _OPTIONAL]
    wrong += [
        f"needs a list of column names as {key}"
        for key in ("outputs", "inputs")
        if not isinstance(names := model.get(key, []), list) or not all(isinstance(name, str) for name in names)
    ]
    if wrong:
        raise InputError(f"The model {', and '.join(wrong)}. Its keys are {', '.join(_NEEDED + _OPTIONAL)}.")
    return model | {key: _noise(model[key], key) for key in _NEEDED[2:4]}


def command(
    file: options.File,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A TOML file with the matrices and the noise.")],
    risk: options.Risk = 0.05,
    guaranteed: Annotated[bool, typer.Option("--guaranteed", help="Find only the guaranteed limits.")] = False,
    smooth: Annotated[bool, typer.Option("--smooth", help="Use the later readings too.")] = False,
    skip: Annotated[bool, typer.Option("--skip", help="Leave out readings that contradict the model.")] = False,
    seed: options.SeedNumber = 0,
    *,
    reading: options.Reading,
    output: Output,
) -> None:
    """Track the state of a linear system through a record. A blank reading is a missing one."""
    from tightfit._utils.labels import phrase
    from tightfit.filtering.api import Filter
    from tightfit.tables.source import Request, read

    output.protect(file, model)
    given = _model(model)
    outputs, inputs = given.pop("outputs", ["y"]), given.pop("inputs", ["u"] * ("B" in given))
    tracker = Filter(**given, risk=None if guaranteed else risk, rng=seed)
    frame = read(reading.source(file), Request(numbers=[*outputs, *inputs], blank_rows="refuse")).frame
    if len(blank := frame[inputs].isna().any(axis=1).to_numpy().nonzero()[0]):
        raise InputError(f"An input is blank in {phrase(frame.index, blank)}. Only readings may be missing.")
    try:
        track = (tracker.smooth if smooth else tracker.run)(
            frame[outputs], frame[inputs] if inputs else None, skip=skip
        )
    except InconsistentDataError as error:
        raise InconsistentDataError(f"In {phrase(frame.index, error.rows)}: {error} See --skip.") from None
    output.show(track)
