"""`tightfit curve`."""

import re
from typing import Annotated

import typer

from tightfit.cli import options
from tightfit.cli.noise_text import parsed_noise
from tightfit.cli.output import Output
from tightfit.cli.questions import asked

#: The reading's name in front of a model, as in "y ~ ..." or "y = ...". A comparison's = is no such sign.
_LEFT_SIDE = re.compile(r"\s*(?:`(?P<quoted>[^`]*)`|(?P<bare>[^~=<>!`]*?))\s*(?:~|=(?!=))")


def command(
    file: options.File,
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help='Such as "y ~ a * exp(-b * t)". The left side is y by default.')
    ],
    bounds: options.Bounds = None,
    noise: options.NoiseText = "learned",
    risk: options.Risk = 0.05,
    where: options.Where = None,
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
    """Fit a nonlinear model to a table. Every parameter needs finite --bounds."""
    from tightfit.nonlinear.api import curve_fit

    output.protect(file, predict)
    left = _LEFT_SIDE.match(model)
    response = left and (left["quoted"] or left["bare"])
    result = curve_fit(
        (model[left.end() :] if left else model).strip(),
        reading.source(file),
        response or "y",
        noise=parsed_noise(noise),
        bounds=options.parsed_bounds(bounds),
        risk=risk,
        where=where,
        outliers=outliers,
        budget=budget,
        rng=seed,
    )
    output.show(result, asked(result, reading.other_source(predict), inverse))
