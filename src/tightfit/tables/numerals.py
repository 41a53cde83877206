"""Numbers as people write them: decimal points or commas, grouped thousands, exponents."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from tightfit._utils.arrays import Bools, Floats
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.tables.cells import Dialect

#: The ways, in lower case, in which a cell says that it has no value.
MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none", "nat", "-")
#: What an instrument that follows SCPI sends for an overload, and for no reading.
_OVERLOADS = (9.9e37, 9.91e37)
#: A double holds this many decimal digits. Any further ones come from its binary form, and not from a display.
DOUBLE_DIGITS = 15

_SPACERS = "'’ \u00a0\u202f\u2009"
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    plain = rf"[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACERS}][0-9]{{3}})+(?:[{mark}][0-9]*)?"
    exponent = r"[eEdD][-+−]?[0-9]{1,3}"
    return rf"[-+−]?(?:{plain}|{grouped})(?:{exponent})?"


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}
_NUMBER = re.compile("|".join(_PATTERNS.values()))


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def are_numbers(cells: pa.Array) -> Bools:
    """`is_number` for a column of text."""
    return np.asarray(compute.match_substring_regex(cells, f"^(?:{_NUMBER.pattern})$"))


def marks_shown(cells: Iterable[str]) -> frozenset[str]:
    """The decimal marks that some cell can only be read with."""
    fitting = ([mark for mark, pattern in _PATTERNS.items() if re.fullmatch(pattern, cell)] for cell in cells)
    return frozenset(marks[0] for marks in fitting if len(marks) == 1)


class Numerals:
    """Reads the numbers of one column, block after block, with one decimal mark.

    If it is `tolerant`, an odd cell whose mark is wrong or doubtful is unreadable. Otherwise it is an error.
    """

    def __init__(self, name: str, *, tolerant: bool) -> None:
        self._name = name
        self._tolerant = tolerant
        self._mark = ""
        #: Whether some number had thousands separators.
        self.has_groups = False

    def read(self, cells: pd.Series, dialect: Dialect, stored: Bools | None) -> tuple[np.ndarray, pd.Series]:
        """The values, with NaN where a cell is no number, and the cells as Python would write them.

        The `stored` cells were numbers already, so they neither follow the decimal mark nor show it.
        """
        if stored is not None:
            is_text = ~(stored & are_numbers(pa.array(cells)))
            plain = cells.copy()
            plain[is_text] = self._rewritten(cells[is_text], dialect).array
            return _values(plain), plain
        if self._mark == "." or (not self._mark and "," not in dialect.marks):
            try:
                values = _values(cells)
            except pa.ArrowInvalid:
                pass
            else:
                if self._mark or not cells.str.contains(".", regex=False).any():
                    return values, cells
                if dialect.marks or not _suggest_thousands(cells, dialect):
                    self._mark = "."
                    return values, cells
        plain = self._rewritten(cells, dialect)
        return _values(plain), plain

    def _rewritten(self, cells: pd.Series, dialect: Dialect) -> pd.Series:
        fits = {mark: cells.str.fullmatch(pattern).to_numpy(bool) for mark, pattern in _PATTERNS.items()}
        self._mark = self._shown_mark(cells, fits) or self._likely_mark(cells[fits["."]], dialect)
        mark = self._mark or "."
        readable = fits[mark] if self._mark else fits["."] & ~cells.str.contains("[.,]").to_numpy(bool)
        plain = cells.where(readable, "nan")
        self.has_groups |= bool(plain.str.contains(_OTHER_MARK[mark], regex=False).any())
        plain = plain.str.replace(f"[{_OTHER_MARK[mark]}{_SPACERS}]", "", regex=True)
        plain = plain.str.replace("[dD]", "e", regex=True)  # Fortran's exponent
        return plain.str.replace(",", ".", regex=False).str.replace("−", "-", regex=False)

    def _shown_mark(self, cells: pd.Series, fits: dict[str, Bools]) -> str:
        """The mark that this or an earlier block can only be read with, or "" if there is none."""
        only = {mark: cells[fits[mark] & ~fits[_OTHER_MARK[mark]]] for mark in fits}
        mark = self._mark or max(only, key=lambda mark: len(only[mark]))
        odd = only[_OTHER_MARK[mark]]
        if len(odd) and not self._tolerant:
            raise InputError(
                f"{self._name!r} mixes decimal points and commas: {phrase(odd.index, [0])} holds {odd.iloc[0]!r}, "
                f"but other rows have {mark!r}. Use one of them."
            )
        return mark if self._mark or len(only[mark]) else ""

    def _likely_mark(self, numbers: pd.Series, dialect: Dialect) -> str:
        """The mark of numbers such as 1,250, which can be read either way, from what the rest of the file shows."""
        doubtful = numbers[numbers.str.contains("[.,]").to_numpy(bool)]
        if not len(doubtful):
            return ""
        written = "." if "." in doubtful.iloc[0] else ","
        usual = {",": ".", ";": ","}.get(dialect.separator)
        if usual and dialect.marks == {usual}:
            return usual
        if dialect.marks == {written}:
            return written
        if not dialect.marks and written in (".", usual) and not _suggest_thousands(numbers, dialect):
            return written
        if self._tolerant and 2 * len(doubtful) < len(numbers):
            return ""
        raise InputError(
            f"{doubtful.iloc[0]!r}, in {phrase(doubtful.index, [0])} of {self._name!r}, may have a decimal mark or a "
            "thousands separator. Save the file with decimal points and without thousands separators."
        )


def _suggest_thousands(numbers: pd.Series, dialect: Dialect) -> bool:
    """Whether whole hundreds stand among numbers such as 1.200 in a way that three decimals would not explain.

    A fixed format writes 400.000 beside 1.200. A free one writes 1.2, and its whole numbers are of the others' size.
    """
    if dialect.separator == ",":  # those who part thousands with points do not part cells with commas
        return False
    hundreds = numbers[numbers.str.fullmatch("[-+]?[1-9][0-9]{2}").to_numpy(bool)]
    if not len(hundreds):
        return False
    marked = numbers[numbers.str.fullmatch("[-+]?[0-9]+[.,][0-9]{3}").to_numpy(bool)]
    largest = marked.str.replace(",", ".", regex=False).astype(float).abs().max()
    return bool(marked.str.endswith("0").any() or hundreds.astype(float).abs().max() > 10 * largest)


def _values(plain: pd.Series) -> np.ndarray:
    """Integers if every cell is written as one, since a double would round those past 2**53. Otherwise doubles."""
    text = pa.array(plain)
    values = compute.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
    usable = np.isfinite(values) & ~np.isin(np.abs(values), _OVERLOADS)
    if not usable.all():
        return np.where(usable, values, np.nan)
    if (values == np.rint(values)).all():
        for integers in (pa.int64(), pa.uint64()):
            try:
                return compute.cast(compute.utf8_ltrim(text, "+"), integers).to_numpy(zero_copy_only=False)
            except pa.ArrowInvalid:
                continue
    return values


def printed_steps(plain: pd.Series) -> Floats:
    """The value of the last printed digit of each number: 0.001 for 1.250, and 10 for 1.25e3.

    It is NaN for a blank cell, and for one such as 1.4000000000000001, whose digits are those of its storage.
    """
    pattern = r"^[-+]?(?P<whole>[0-9]*)\.?(?P<decimals>[0-9]*)[eE]?\+?(?P<power>-?[0-9]*)"
    parts = compute.extract_regex(pa.array(plain).cast(pa.string()), pattern)
    whole, decimals, power = (compute.struct_field(parts, name) for name in ("whole", "decimals", "power"))
    digits = compute.binary_join_element_wise(whole, decimals, "")
    significant = np.asarray(compute.utf8_length(compute.utf8_ltrim(digits, "0")))
    places = np.asarray(compute.utf8_length(decimals))
    exponents = np.asarray(compute.cast(compute.if_else(compute.equal(power, ""), "0", power), pa.float64()))
    is_stored = (significant > DOUBLE_DIGITS) & (places > 0)
    is_blank = np.asarray(compute.equal(digits, ""))
    with np.errstate(over="ignore"):
        return np.where(is_stored | is_blank, np.nan, 10.0 ** (exponents - places))
