"""`tightfit curve`."""

import re
from typing import Annotated, Any, cast

import typer

from tightfit.cli import options
from tightfit.cli.noise_text import parsed_input_noise, parsed_output_noise
from tightfit.cli.output import Output
from tightfit.cli.questions import asked, require_one_unit
from tightfit.errors import InputError

#: The reading's name in front of a model, as in "y ~ ..." or "y = ...". A comparison's = is no such sign.
_LEFT_SIDE = re.compile(r"\s*(?:`(?P<quoted>[^`]*)`|(?P<bare>[^~=<>!`]*?))\s*(?:~|=(?!=))")


def command(
    file: options.File,
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help='Such as "y ~ a * exp(-b * t)". The left side is y by default. Give one for each output.',
        ),
    ],
    start: Annotated[
        list[str] | None,
        typer.Option("--start", metavar="NAME=VALUE", help="A rough value of a parameter. Repeat it for each."),
    ] = None,
    bounds: options.Bounds = None,
    derivative: Annotated[
        list[str] | None,
        typer.Option("--derivative", metavar="STATE=EXPRESSION", help="A differential equation. Repeat it for each."),
    ] = None,
    initial: Annotated[
        list[str] | None,
        typer.Option("--initial", metavar="STATE=EXPRESSION", help="A state's value at the start. Repeat it for each."),
    ] = None,
    time: Annotated[
        str | None, typer.Option("--time", metavar="COLUMN", help="The equations' times. The default is t.")
    ] = None,
    t0: Annotated[float | None, typer.Option("--t0", help="The time of the initial values. The default is 0.")] = None,
    experiments: Annotated[
        str | None, typer.Option("--experiments", metavar="COLUMN", help="Tells apart runs that each start afresh.")
    ] = None,
    prior: Annotated[
        str, typer.Option("--prior", help="invariant, or uniform if all values within the bounds are equally likely.")
    ] = "invariant",
    noise: options.OutputNoiseTexts = None,
    input_noise: options.InputNoiseTexts = None,
    risk: options.Risk = 0.05,
    where: options.Where = None,
    by: options.By = None,
    outliers: options.Outliers = 0,
    budget: Annotated[
        float, typer.Option("--budget", help="About the seconds that the guaranteed limits may take.")
    ] = 15,
    predict: options.Predict = None,
    inverse: options.Inverse = None,
    seed: options.SeedNumber = 0,
    *,
    reading: options.Reading,
    output: Output,
) -> None:
    """Fit a nonlinear model to a table. Give each parameter a --start, --bounds or both."""
    from tightfit.nonlinear.api import curve_fit

    if not start and not bounds:
        raise InputError("Give each parameter a rough value with --start NAME=VALUE, or --bounds NAME=LOW,HIGH.")
    require_one_unit(by, inverse)
    output.protect(file, predict)
    model, *others = models
    left = _LEFT_SIDE.match(model)
    response = (left and (left["quoted"] or left["bare"])) or "y"
    result = curve_fit(
        cast(Any, _by_name(models, "Each of several models", "OUTPUT"))
        if others
        else (model[left.end() :] if left else model).strip(),
        reading.source(file),
        None if others else response,
        noise=parsed_output_noise(noise),
        input_noise=parsed_input_noise(input_noise),
        start=_parsed_start(start),
        bounds=options.parsed_bounds(bounds),
        derivatives=_by_name(derivative, "--derivative"),
        initial=_by_name(initial, "--initial"),
        time=time,
        t0=t0,
        experiments=experiments,
        prior=prior,
        risk=risk,
        where=where,
        by=cast(Any, by or None),  # either overload will do
        outliers=outliers,
        budget=budget,
        rng=seed,
    )
    output.show(result, asked(result, reading.other_source(predict), inverse))


def _by_name(texts: list[str] | None, option: str, what: str = "STATE") -> dict[str, str] | None:
    expressions = {}
    for text in texts or []:
        left = _LEFT_SIDE.match(text)
        state = left and (left["quoted"] or left["bare"])
        if not left or not state:
            raise InputError(f"{option} must have the form {what}=EXPRESSION, not {text!r}.")
        if state in expressions:
            raise InputError(f"{option} names {state!r} twice.")
        expressions[state] = text[left.end() :].strip()
    return expressions or None


def _parsed_start(texts: list[str] | None) -> dict[str, float] | None:
    values = {}
    for text in texts or []:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if name in values:
            raise InputError(f"--start names {name!r} twice.")
        if "," in name and "=" in name:
            raise InputError(f"Give each parameter a --start of its own; {text!r} has several.")
        try:
            values[name] = float(value if name else "")
        except ValueError:
            raise InputError(f"--start must have the form NAME=VALUE, not {text!r}.") from None
    return values or None
