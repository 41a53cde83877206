"""What `tightfit arx`, `oe` and `tune` share: their options, and the way from files to a fitted system."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tightfit.cli import options
from tightfit.cli.exits import ExitCode
from tightfit.cli.noise_text import parsed_input_noise, parsed_noise
from tightfit.cli.output import Destinations, for_terminal
from tightfit.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from tightfit.noise import Noise
    from tightfit.tables.source import Table

Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="One file for each experiment.")]


@dataclass(frozen=True)
class System:
    """The options that describe a system and what is asked of it."""

    na: Annotated[int | None, typer.Option("--na", help="How many past outputs. [default: chosen]")] = None
    nb: Annotated[
        int | None, typer.Option("--nb", help="How many past values of each input; 0 for no input. [default: chosen]")
    ] = None
    nk: Annotated[
        int | None, typer.Option("--nk", help="The input's delay in steps. [default: 1 with --na and --nb, or chosen]")
    ] = None
    u: Annotated[list[str] | None, typer.Option("--u", help="An input's column. Repeatable. [default: u]")] = None
    y: Annotated[list[str] | None, typer.Option("--y", help="An output's column. Repeatable. [default: y]")] = None
    offset: Annotated[
        bool | None, typer.Option("--offset/--no-offset", help="Add a constant to the equation. [default: chosen]")
    ] = None
    dt: Annotated[float, typer.Option("--dt", help="The time between steps.")] = 1.0
    noise: options.NoiseText = "learned"
    input_noise: options.InputNoiseTexts = None
    sensor_bound: Annotated[float | None, typer.Option("--sensor-bound", help="A bound on the output's sensor.")] = None
    model_error: Annotated[
        float | None,
        typer.Option("--model-error", help="A bound on the dynamics that the model lacks. [default: learned]"),
    ] = None
    risk: options.Risk = 0.05
    bounds: options.Bounds = None
    outliers: options.Outliers = 0
    predict: options.Predict = None
    check: Annotated[
        str | None, typer.Option("--check", help="Compare with a second record, and exit with 3 if it disagrees.")
    ] = None
    seed: options.SeedNumber = 0

    @property
    def inputs(self) -> list[str]:
        """The columns of the inputs."""
        if self.u:
            return self.u
        return [] if self.nb == 0 else ["u"]

    @property
    def outputs(self) -> list[str]:
        """The columns of the outputs."""
        return self.y or ["y"]

    def signals(self, tables: list["Table"]) -> dict[str, Any]:
        """`u` and `y`, from one table for each experiment."""

        def columns(names: list[str]) -> "pd.DataFrame | list[pd.DataFrame]":
            frames = [table.frame[names] for table in tables]
            return frames[0] if len(frames) == 1 else frames

        return {"u": columns(self.inputs) if self.inputs else None, "y": columns(self.outputs)}


def identify(
    files: list[str],
    system: System,
    reading: options.Reading,
    output: Destinations,
    *,
    at_sensor: bool,
    design: Callable[[Any], Any] | None = None,
) -> None:
    """Read the records, fit the system, and show what was asked: the fit, or the loop that `design` makes of it."""
    from tightfit.identification.api import arx, oe
    from tightfit.results.input_noise import InputNoise
    from tightfit.tables.source import Request, read

    output.protect(*files, system.predict, system.check)
    noise = parsed_noise(system.noise)
    names = [*system.inputs, *system.outputs]
    printed = system.outputs if noise.needs_digits else []
    request = Request(numbers=[*names, *noise.columns], printed=printed, blank_rows="refuse")
    input_noise = InputNoise.checked(parsed_input_noise(system.input_noise), system.inputs)
    input_noises = input_noise.stated if input_noise else {}
    if input_noise:
        request = input_noise.added_to(request)
    tables = [read(reading.source(file), request) for file in files]
    signals = system.signals(tables)
    # Once a datasheet's sizes are numbers, nothing shows that they describe a sensor.
    fit = (oe if at_sensor or (noise.describes_reading and system.inputs) else arx)(
        **signals,
        **chosen_orders(system, signals),
        noise=_noises(noise, system.outputs, tables),
        input_noise={name: _of_input(own, name, names, tables) for name, own in input_noises.items()} or None,
        sensor_bound=system.sensor_bound,
        model_error=system.model_error,
        dt=system.dt,
        risk=system.risk,
        bounds=options.parsed_bounds(system.bounds),
        outliers=system.outliers,
        rng=system.seed,
    )

    shown = {"gain": fit.dc_gain()} if system.inputs and not design else {}
    check = None
    if system.check is not None:
        second = read(reading.source(system.check), request)
        own_noise = _noises(noise, system.outputs, [second])[0] if len(system.outputs) == 1 else None
        check = fit.check(system.signals([second]), noise=own_noise if own_noise and own_noise.by_row else None)
        print(for_terminal(str(check)), file=sys.stderr)
    if system.predict is not None:
        further = read(reading.source(system.predict), Request(numbers=names, blank_rows="refuse"))
        shown["predictions"] = fit.predict(system.signals([further]))
    output.show(design(fit) if design else fit, shown, saved=fit)
    if check is not None and not check.passed:
        raise typer.Exit(ExitCode.NOT_PASSED)


def _noises(noise: "Noise", outputs: list[str], tables: list["Table"]) -> list["Noise"]:
    """For each output, with the sizes that only the files can give."""
    from tightfit.tables.source import joined

    if not (noise.columns or noise.label_columns or noise.needs_digits):
        return [noise] * len(outputs)
    whole = joined(tables)
    filled = whole.frame.ffill().bfill()  # a gap has no reading, so any size will do there
    return [noise.resolved(filled[name].to_numpy(float), filled, whole.steps.get(name)) for name in outputs]


def _of_input(noise: "Noise", name: str, signals: list[str], tables: list["Table"]) -> "Noise":
    """A gain that names a signal stays as it is, so that it serves for a further record too."""
    is_in_record = set(noise.columns) <= set(signals) and not (noise.label_columns or noise.needs_digits)
    return noise if is_in_record else _noises(noise, [name], tables)[0]


def chosen_orders(system: System, signals: dict[str, Any]) -> dict[str, Any]:
    """Those that were given, and the best of the others, with an offset if they need one."""
    from tightfit.identification.ranking import DEFAULT_DELAY, DEFAULT_ORDER, orders, orders_need_offset

    given = {name: value for name in ("na", "nb", "nk") if (value := getattr(system, name)) is not None}
    if "na" in given and "nb" in given:
        return given | {"offset": system.offset}
    largest = max(given.get("na", 0), given.get("nb", 0))
    ranked = orders(
        **signals,
        max_order=largest if largest > DEFAULT_ORDER else None,
        max_delay=given["nk"] if given.get("nk", 0) > DEFAULT_DELAY else None,
        offset=system.offset,
    )
    for name, value in given.items():
        ranked = ranked[ranked[name] == value]
    if ranked.empty:
        raise InputError("None of the models that were compared has the orders given. Give both --na and --nb.")
    chosen = {name: int(ranked[name].iloc[0]) for name in ("na", "nb", "nk")}
    offset = orders_need_offset(**signals, **chosen) if system.offset is None else system.offset
    flags = " ".join(f"--{name} {value}" for name, value in chosen.items())
    if offset:
        flags += " --offset"
    print(f"tightfit: the record is best explained by {flags}.", file=sys.stderr)
    return chosen | {"offset": offset}
