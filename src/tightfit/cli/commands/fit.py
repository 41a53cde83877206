"""`tightfit fit`."""

from typing import Annotated

import typer

from tightfit.cli import options
from tightfit.cli.output import show


def command(
    file: options.File,
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help='Such as "y ~ poly(x, 2, raw=True)".')],
    noise: options.NoiseText = "learned",
    risk: options.Risk = 0.05,
    where: options.Where = None,
    bounds: options.Bounds = None,
    outliers: options.Outliers = 0,
    seed: options.SeedNumber = 0,
    as_json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Fit a formula to a table, with joint and guaranteed limits on each coefficient."""
    from tightfit.regression.fit import fit

    result = fit(
        formula,
        file,
        noise=options.parsed_noise(noise),
        risk=risk,
        where=where,
        bounds=options.parsed_bounds(bounds),
        outliers=outliers,
        rng=seed,
    )
    show(result, as_json, report)
