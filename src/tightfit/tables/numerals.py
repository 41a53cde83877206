"""Numbers as people write them: decimal points or commas, grouped thousands, exponents."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from tightfit._utils.arrays import Floats
from tightfit._utils.labels import phrase
from tightfit.errors import InputError

_SPACERS = "'’ \u00a0\u202f\u2009"
_OTHER = {".": ",", ",": "."}
_PATTERN = {
    mark: rf"[-+−]?(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_SPACERS}][0-9]{{3}})+"
    rf"(?:[{mark}][0-9]*)?)(?:[eEdD][-+−]?[0-9]{{1,3}})?"
    for mark, other in _OTHER.items()
}


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return any(re.fullmatch(pattern, cell) for pattern in _PATTERN.values())


def marks_shown(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    fitting = ([mark for mark, pattern in _PATTERN.items() if re.fullmatch(pattern, cell)] for cell in cells)
    return {marks[0] for marks in fitting if len(marks) == 1}


def _cast(cells: pd.Series) -> Floats:
    return compute.cast(pa.array(cells), pa.float64()).to_numpy(zero_copy_only=False)


class Numerals:
    """Reads the numbers of one column, block after block, with one decimal mark.

    `elsewhere` are the marks that the file's other cells show, and `separator` stands between its cells.
    """

    def __init__(self, name: str, elsewhere: set[str], separator: str) -> None:
        self.name, self.elsewhere, self.separator = name, elsewhere, separator
        self.mark = "." if elsewhere == {"."} and separator == "," else ""
        self.grouped = False

    def read(self, cells: pd.Series) -> tuple[Floats, pd.Series]:
        """The values, NaN where a cell is no number, and the cells as Python would write them."""
        if self.mark == "." or (not self.mark and "," not in self.elsewhere):
            try:
                values = _cast(cells)
            except pa.ArrowInvalid:
                pass
            else:
                return np.where(np.isfinite(values), values, np.nan), cells
        fits = {mark: cells.str.fullmatch(pattern).to_numpy(bool) for mark, pattern in _PATTERN.items()}
        mark = self._mark(cells, fits)
        plain = cells.where(fits[mark], "nan")
        self.grouped |= bool(plain.str.contains(_OTHER[mark], regex=False).any())
        plain = plain.str.replace(f"[{_OTHER[mark]}{_SPACERS}]", "", regex=True).str.replace("[dD]", "e", regex=True)
        plain = plain.str.replace(",", ".", regex=False).str.replace("−", "-", regex=False)
        return _cast(plain), plain

    def _mark(self, cells: pd.Series, fits: dict[str, np.ndarray]) -> str:
        only = {mark: cells[fits[mark] & ~fits[_OTHER[mark]]] for mark in fits}
        shown = [mark for mark in fits if len(only[mark])]
        if len(shown) == 2:
            point, comma = (f"{only[m].iloc[0]!r} in {phrase(only[m].index, [0])}" for m in shown)
            raise InputError(f"{self.name!r} mixes decimal points and commas: {point}, and {comma}. Use one of them.")
        either = cells[fits["."] & cells.str.contains("[.,]").to_numpy(bool)]
        if shown or self.mark or not len(either):
            self.mark = shown[0] if shown else self.mark
            return self.mark or "."
        written = "." if "." in either.iloc[0] else ","
        if self.elsewhere == {","} and self.separator == ";":
            return ","
        if self.elsewhere == {written} or (not self.elsewhere and (written == "." or self.separator == ";")):
            return written
        raise InputError(
            f"{either.iloc[0]!r}, in {phrase(either.index, [0])} of {self.name!r}, may have a decimal mark or a "
            "thousands separator. Save the file with decimal points and without thousands separators."
        )


def printed_steps(plain: pd.Series) -> Floats:
    """The value of the last printed digit of each number: 0.001 for 1.250, and 10 for 1.25e3."""
    parts = compute.extract_regex(pa.array(plain), r"^[^.eE]*\.?(?P<decimals>[0-9]*)[eE]?\+?(?P<power>-?[0-9]*)")
    decimals, power = (compute.struct_field(parts, name) for name in ("decimals", "power"))
    power = compute.cast(compute.if_else(compute.equal(power, ""), "0", power), pa.int64())
    return 10.0 ** (np.asarray(power) - np.asarray(compute.utf8_length(decimals)))
