"""`tightfit tune`."""

from operator import methodcaller
from pathlib import Path
from typing import Annotated

import typer

from tightfit.cli import options
from tightfit.cli.output import Destinations
from tightfit.cli.systems import System, identify
from tightfit.errors import InputError


def command(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="One file for each experiment, or a saved fit as .json.")
    ],
    *,
    kind: Annotated[str, typer.Option("--kind", metavar="PI|PID", help="The kind of controller.")] = "PI",
    sensitivity_peak: Annotated[
        float, typer.Option("--sensitivity-peak", help="The target: 1.2 is cautious, and 2 is bold.")
    ] = 1.6,
    at_sensor: Annotated[bool, typer.Option("--oe", help="Fit the record as oe does, and not as arx.")] = False,
    system: System,
    reading: options.Reading,
    output: Destinations,
) -> None:
    """Go from a record to a PI or PID controller, with limits on its margins. --save keeps the fit."""
    from tightfit.identification.loops.tuning import checked_goal
    from tightfit.identification.result import SystemFit
    from tightfit.loading import load

    checked_goal(kind, sensitivity_peak)  # a typing mistake is found before the fit, not after it
    design = methodcaller("tune", kind, sensitivity_peak=sensitivity_peak)
    if Path(files[0]).suffix.lower() != ".json":
        identify(files, system, reading, output, at_sensor=at_sensor, design=design)
        return
    if len(files) > 1 or at_sensor or system != System() or reading != options.Reading():
        raise InputError(
            "A saved fit has its own record and model, so it takes no further file and no option of those."
        )
    output.protect(*files)
    fit = load(files[0])
    if not isinstance(fit, SystemFit):
        raise InputError(f"{files[0]!r} is not the fit of a plant. Save one with arx or oe.")
    output.show(design(fit), saved=fit)
