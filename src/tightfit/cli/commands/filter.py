"""`tightfit filter`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from tightfit.cli import options
from tightfit.cli.filter_model import NOISES, as_list, read_model, with_digits, with_labels
from tightfit.cli.output import Destinations
from tightfit.errors import InconsistentDataError, InputError

if TYPE_CHECKING:
    from tightfit.filtering.api import Filter
    from tightfit.tables.source import Table

_USUAL_RISK = 0.05


def _record(
    source: Any,
    outputs: Sequence[str],
    inputs: Sequence[str],
    time: str | None,
    sizes: Sequence[str],
    needs_digits: bool,
    labels: Sequence[str] = (),
) -> "Table":
    """The columns that a filter needs."""
    from tightfit._utils.labels import phrase
    from tightfit.tables.source import Request, read

    printed = outputs if needs_digits else []
    request = Request([time] if time else [], [*outputs, *inputs, *sizes], labels, printed=printed, blank_rows="refuse")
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
    from tightfit.filtering.state_space import stated_dynamics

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
        given = read_model(model)
        stated_time = given.pop("time", None)
        time = time or stated_time
        target = given.pop("target", None)
        noises = [noise for key in NOISES for noise in as_list(given[key])]
        sizes = [name for noise in noises for name in noise.columns]
        labels = [
            name for noise in noises for name in noise.labels_beside([*given["outputs"], *given["inputs"], *sizes])
        ]
        needs_digits = any(noise.needs_digits for noise in noises)
        table = _record(reading.source(file), given["outputs"], given["inputs"], time, sizes, needs_digits, labels)
        if any(noise.label_columns for noise in noises):
            dynamics = stated_dynamics(given)
            for key, count in zip(NOISES, (dynamics.disturbances, dynamics.outputs), strict=True):
                given[key] = with_labels(given[key], table, count)
        given["measurement_noise"] = with_digits(given["measurement_noise"], table, given["outputs"])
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
