"""Readings such as <0.5 or >7, which are known on one side only."""

import re

import pandas as pd

from tightfit._utils.arrays import Floats

#: The column of a table that has −1 where the reading is below its number, 1 where it is above, and otherwise 0.
#: No expression can name it, and a table without such readings lacks it.
CENSORED = "`censored`"
#: Every row of such a table is kept and weighed at every draw.
MAX_CENSORED_ROWS = 100_000

_SIGN = r"^\s*(?:[<>]=?|[≤≥])\s*"


def without_signs(cells: pd.Series) -> tuple[pd.Series, Floats | None]:
    """The cells with only their numbers, and the side of each if any had a sign."""
    if cells.dtype.kind not in "OU" or isinstance(cells.dtype, pd.CategoricalDtype):
        return cells, None
    text = cells.astype("string[pyarrow]").fillna("")
    if text.min() >= "+" and text.max() < "<":  # a quick no: the signs sort after every start of a plain number
        return cells, None
    is_signed = text.str.contains(_SIGN + r"[-+−.,]*\d").to_numpy(bool)
    if not is_signed.any():
        return cells, None
    is_below = text.str.contains(r"^\s*[<≤]").to_numpy(bool)
    return cells.mask(is_signed, text.str.replace(_SIGN, "", regex=True)), is_signed * (1.0 - 2.0 * is_below)


def lacks_limit(cell: str) -> bool:
    """Whether a cell is censored at a limit that it only names, as <LOD is."""
    return re.fullmatch(_SIGN + r"[A-Za-z. ]+", cell) is not None


def sides_in(frame: pd.DataFrame) -> Floats | None:
    """That column, if any of these rows is censored."""
    sides = frame[CENSORED].to_numpy(float) if CENSORED in frame else None
    return sides if sides is not None and sides.any() else None


def side_columns(frame: pd.DataFrame) -> list[str]:
    """The names of that column, or with several outputs, of that of each."""
    return [name for name in frame.columns if str(name).startswith(CENSORED)]
