"""A source of error as a line of a budget: its plain name, its shape, its own size and its degrees of freedom."""

import math
import re

import numpy as np

from tightfit._utils.arrays import Ints, safe_lengths
from tightfit.likelihoods.covariance import standard_deviations
from tightfit.noise.source import Source
from tightfit.results.budget.table import Contribution

RESOLUTION = "resolution"
REPEATABILITY = "repeatability"
NORMAL = "normal"
RECTANGULAR = "rectangular"
#: An error that was given no name goes by the way it was written, which alone still says what its columns were.
_AS_WRITTEN = re.compile(r"\b[A-Z][a-z]\w+\(.*\)")
_SHARED_AS_WRITTEN = re.compile(r"Shared\(.*?(?:, by='(?P<by>.*?)')?(?P<times>, times=.*?)?\)(?=$| \(\d+\)| [a-z ]+$)")


def plain_name(source: Source) -> str:
    """The name that the user gave it, or else what a metrologist would call it."""
    if source.shared is not None:
        return _SHARED_AS_WRITTEN.sub(_shared_name, source.name)
    scatter = REPEATABILITY if source.error.has_distribution else "limit of error"
    prefix, colon, written = source.name.rpartition(": ")
    return prefix + colon + _AS_WRITTEN.sub(RESOLUTION if source.error.has_rounding else scatter, written)


def _shared_name(written: re.Match[str]) -> str:
    kind = "gain error" if written["times"] else "systematic error"
    return kind if written["by"] is None else f"{kind} of each {written['by']}"


def line_of(source: Source, uncertainty: float, spare_rows: int, rows: Ints | slice = slice(None)) -> Contribution:
    """The line of a source that contributes this `uncertainty` through some `rows`.

    `spare_rows` are the degrees of freedom of the fit's scatter.
    """
    # A gain has the size of its draw. Sizes that differ from row to row count by their root mean square.
    error = getattr(source.error, "each", source.error)
    sizes = (source.learned_size * standard_deviations(error))[rows]
    size = float(safe_lengths(sizes[None])[0]) / math.sqrt(len(sizes))

    degrees = math.inf
    if not source.is_stated:
        degrees = max(spare_rows if source.shared is None else source.shared.draws - 1, 1)

    if error.is_flat or not error.has_distribution:
        shape = RECTANGULAR
    elif error.learns_shape:
        shape = "as observed"
    else:
        shape = NORMAL if error.is_normal or not source.is_stated else "as stated"
    estimate = float(np.mean(error.center[rows]))
    return Contribution(plain_name(source), shape, size, uncertainty / size if size else 0.0, degrees, estimate)
