"""`tightfit bound`."""

from tightfit.cli import options
from tightfit.cli.output import for_terminal


def command(
    file: options.File,
    formula: options.Formula,
    where: options.Where = None,
    bounds: options.Bounds = None,
    *,
    reading: options.Reading,
) -> None:
    """Find the smallest error bound that fits a table, and how the guaranteed limits widen above it."""
    from tightfit.noise import Gaussian
    from tightfit.regression.api import fit

    # The sweep needs only the rows. Least squares is the one fit that no readings contradict.
    result = fit(formula, reading.source(file), noise=Gaussian(), where=where, bounds=options.parsed_bounds(bounds))
    lines = [repr(result.problem.sweep_bound()), *result.model.data.notes]
    print(for_terminal("\n".join(lines)))
