"""`tightfit fit`."""

from typing import Any, cast

from tightfit.cli import options
from tightfit.cli.noise_text import parsed_input_noise, parsed_output_noise
from tightfit.cli.output import Output
from tightfit.cli.questions import asked, require_one_unit


def command(
    file: options.File,
    formulas: options.Formulas,
    noise: options.OutputNoiseTexts = None,
    input_noise: options.InputNoiseTexts = None,
    risk: options.Risk = 0.05,
    where: options.Where = None,
    by: options.By = None,
    bounds: options.Bounds = None,
    outliers: options.Outliers = 0,
    predict: options.Predict = None,
    inverse: options.Inverse = None,
    seed: options.SeedNumber = 0,
    *,
    reading: options.Reading,
    output: Output,
) -> None:
    """Fit a formula to a table, with joint and guaranteed limits on each coefficient."""
    from tightfit.regression.api import fit

    require_one_unit(by, inverse)
    output.protect(file, predict)
    result = fit(
        cast(Any, formulas if len(formulas) > 1 else formulas[0]),  # any overload will do
        reading.source(file),
        noise=parsed_output_noise(noise),
        input_noise=parsed_input_noise(input_noise),
        risk=risk,
        where=where,
        by=by or None,
        bounds=options.parsed_bounds(bounds),
        outliers=outliers,
        rng=seed,
    )
    output.show(result, asked(result, reading.other_source(predict), inverse))
