"""`tightfit filter`."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from tightfit.cli import options
from tightfit.cli.noise_text import parsed_noise
from tightfit.cli.output import Destinations
from tightfit.errors import InconsistentDataError, InputError

if TYPE_CHECKING:
    from tightfit.filtering.api import Filter
    from tightfit.noise import Noise
    from tightfit.tables.source import Table

_USUAL_RISK = 0.05
_NOISES = ("process_noise", "measurement_noise")
_NEEDED = (*_NOISES, "initial")
_DYNAMICS = ("A", "B", "C", "D", "G", "A_bound", "B_bound", "transition", "measurement")
_TIMING = ("continuous", "dt", "disturbance", "time")
_OPTIONAL = ("outliers", "bounds", "constraints", "window", "target", "names", "outputs", "inputs")
_KEYS = (*_DYNAMICS, *_NEEDED, *_OPTIONAL, *_TIMING)


def _noise(value: Any, name: str) -> "Noise":
    """Text as for `--noise`, or a table such as {kind = "uniform", bound = [0.1, 0.2]}."""
    from tightfit import noise

    if isinstance(value, str):
        return parsed_noise(value)
    kinds = {"uniform": noise.Uniform, "bounded": noise.Bounded, "rounded": noise.Rounded, "gaussian": noise.Gaussian}
    try:
        return kinds[value.pop("kind")](**value)
    except (AttributeError, KeyError, TypeError):
        raise InputError(
            f'{name} must be like "uniform:0.5" or {{kind = "uniform", bound = [0.1, 0.2]}}, or a list of those.'
        ) from None


def _model(path: Path) -> dict[str, Any]:
    """The model file's keys, with noise models for its noises, and the columns to read filled in."""
    try:
        model = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{str(path)!r} is not TOML in UTF-8: {error}") from None
    needed = ("transition", "measurement") if "transition" in model else ("A", "C")
    wrong = [f"lacks {key}" for key in (*needed, *_NEEDED) if key not in model]
    wrong += [f"has the unknown key {key!r}" for key in model if key not in _KEYS]
    for key in ("outputs", "inputs"):
        names = model.get(key, [])
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            wrong.append(f"needs a list of column names as {key}")
    if not isinstance(model.get("time", ""), str):
        wrong.append("needs a column's name as time")
    if wrong:
        raise InputError(f"The model {', and '.join(wrong)}. Its keys are {', '.join(_KEYS)}.")
    for key in _NOISES:
        given = model[key]
        model[key] = [_noise(each, key) for each in given] if isinstance(given, list) else _noise(given, key)
    return {"outputs": ["y"], "inputs": ["u"] if "B" in model or "D" in model else []} | model


def _each(noises: Any) -> list["Noise"]:
    return noises if isinstance(noises, list) else [noises]


def _with_digits(noises: Any, table: "Table", outputs: list[str]) -> Any:
    """The sensors' noise, with a number for each step where a size comes from the printed digits."""
    import numpy as np

    models = _each(noises)
    if not any(model.needs_digits for model in models):
        return noises
    if not isinstance(noises, list):
        models = models * len(outputs)
    if len(models) != len(outputs):
        return models  # for the filter to refuse
    sized = []
    for output, model in zip(outputs, models, strict=True):
        shown = table.frame[output].to_numpy(float)
        missing = np.isnan(shown)
        # The size of a missing reading is never used, so it may be blank too.
        columns = {name: np.where(missing, 1.0, table.frame[name].to_numpy(float)) for name in model.columns}
        steps = table.steps[output] if model.needs_digits else None
        sized.append(model.resolved(np.where(missing, 1.0, shown), columns, steps))
    return sized


def _record(
    source: Any,
    outputs: Sequence[str],
    inputs: Sequence[str],
    time: str | None,
    sizes: Sequence[str],
    needs_digits: bool,
) -> "Table":
    """The columns that a filter needs."""
    from tightfit._utils.labels import phrase
    from tightfit.tables.source import Request, read

    printed = outputs if needs_digits else []
    request = Request([time] if time else [], [*outputs, *inputs, *sizes], printed=printed, blank_rows="refuse")
    table = read(source, request)
    blank = table.frame[list(inputs)].isna().any(axis=1).to_numpy().nonzero()[0]
    if len(blank):
        raise InputError(f"An input is blank in {phrase(table.frame.index, blank)}. Only readings may be missing.")
    return table


def _saved(path: Path) -> "Filter":
    from tightfit.filtering.api import Filter
    from tightfit.loading import load

    tracker = load(path)
    if not isinstance(tracker, Filter):
        raise InputError(f"{str(path)!r} holds a fit and not a filter. Use tightfit apply.")
    return tracker


def command(
    file: options.File,
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A TOML file with the model and the noise, or a saved .json filter.")
    ],
    risk: options.Risk = _USUAL_RISK,
    guaranteed: Annotated[bool, typer.Option("--guaranteed", help="Find only the guaranteed limits.")] = False,
    smooth: Annotated[bool, typer.Option("--smooth", help="Use the later readings too.")] = False,
    skip: Annotated[bool, typer.Option("--skip", help="Leave out readings that contradict the model.")] = False,
    time: Annotated[
        str | None, typer.Option("--time", metavar="COLUMN", help="The time stamps, for a continuous-time model.")
    ] = None,
    seed: options.SeedNumber = 0,
    *,
    reading: options.Reading,
    output: Destinations,
) -> None:
    """Track the state of a system through a record. A blank reading is a missing one."""
    from tightfit._utils.labels import phrase
    from tightfit.filtering.api import Filter

    output.protect(file, model)
    target = None
    if model.suffix.lower() == ".json":
        if guaranteed or seed or risk != _USUAL_RISK:
            raise InputError("A saved filter goes on with its own risk and seed, so they cannot be given again.")
        tracker = _saved(model)
        table = _record(
            reading.source(file), tracker.outputs, tracker.inputs, time, tracker.size_columns, needs_digits=False
        )
    else:
        given = _model(model)
        stated_time = given.pop("time", None)
        time = time or stated_time
        target = given.pop("target", None)
        noises = [noise for key in _NOISES for noise in _each(given[key])]
        sizes = [name for noise in noises for name in noise.columns]
        needs_digits = any(noise.needs_digits for noise in noises)
        table = _record(reading.source(file), given["outputs"], given["inputs"], time, sizes, needs_digits)
        given["measurement_noise"] = _with_digits(given["measurement_noise"], table, given["outputs"])
        tracker = Filter(**given, risk=None if guaranteed else risk, rng=seed)

    frame = table.frame
    record = (frame, frame if tracker.inputs else None)
    choices: dict[str, Any] = {"times": frame[time] if time else None, "target": target, "skip": skip}
    first_step = tracker.step
    try:
        track = tracker.smooth(*record, **choices) if smooth else tracker.run(*record, **choices)
        if smooth and output.save is not None:  # smoothing leaves the filter where it was
            tracker.run(*record, **choices)
    except InconsistentDataError as error:
        where = phrase(frame.index, [cast(int, step) - first_step for step in error.rows])
        raise InconsistentDataError(f"In {where}: {error} See --skip.", sensors=error.sensors) from None
    output.show(track, saved=tracker)
