"""`tightfit arx`."""

from typing import Annotated

import typer

from tightfit.cli import options
from tightfit.cli.noise_text import parsed_noise
from tightfit.cli.output import Output


def command(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="One file for each experiment.")],
    na: Annotated[int, typer.Option("--na", help="How many past outputs.")],
    nb: Annotated[int, typer.Option("--nb", help="How many past values of each input; 0 for no input.")],
    nk: Annotated[int, typer.Option("--nk", help="The delay of the input, in steps.")] = 1,
    u: Annotated[list[str] | None, typer.Option("--u", help="An input's column. Repeatable. [default: u]")] = None,
    y: Annotated[list[str] | None, typer.Option("--y", help="An output's column. Repeatable. [default: y]")] = None,
    offset: Annotated[bool, typer.Option("--offset", help="Add a constant to the equation.")] = False,
    dt: Annotated[float, typer.Option("--dt", help="The time between steps.")] = 1.0,
    noise: options.NoiseText = "learned",
    sensor_bound: Annotated[
        float | None, typer.Option("--sensor-bound", help="A bound on the output's sensor.")
    ] = None,
    risk: options.Risk = 0.05,
    bounds: options.Bounds = None,
    outliers: options.Outliers = 0,
    predict: options.Predict = None,
    seed: options.SeedNumber = 0,
    *,
    reading: options.Reading,
    output: Output,
) -> None:
    """Identify an ARX model from records. The noise is the equation's error. A blank cell is a gap."""
    from tightfit.identification.api import arx
    from tightfit.tables.source import Request, joined, read

    output.protect(*files, predict)
    model = parsed_noise(noise)
    inputs, outputs = u or ["u"] * (nb > 0), y or ["y"]
    request = Request(
        numbers=[*inputs, *outputs, *model.columns], printed=outputs * model.needs_digits, blank_rows="refuse"
    )
    records = [read(reading.source(file), request) for file in files]

    def columns(names: list[str]) -> object:
        frames = [record.frame[names] for record in records]
        return None if not names else frames[0] if len(frames) == 1 else frames

    whole = joined(records)
    filled = whole.frame.ffill().bfill()  # a gap has no equation, so any size will do there
    noises = [model.resolved(filled[name].to_numpy(float), filled, whole.steps.get(name)) for name in outputs]
    result = arx(
        u=columns(inputs),
        y=columns(outputs),
        na=na,
        nb=nb,
        nk=nk,
        offset=offset,
        noise=noises,
        sensor_bound=sensor_bound,
        dt=dt,
        risk=risk,
        bounds=options.parsed_bounds(bounds),
        outliers=outliers,
        rng=seed,
    )
    tables = {"gain": result.dc_gain()} if inputs else {}
    if predict is not None:
        frame = read(reading.source(predict), Request(numbers=[*inputs, *outputs], blank_rows="refuse")).frame
        tables["predictions"] = result.predict({"u": frame[inputs] if inputs else None, "y": frame[outputs]})
    output.show(result, tables)
