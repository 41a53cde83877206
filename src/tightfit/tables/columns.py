"""What a column of cells holds: numbers, times or labels. Each keeps its own type, so that no digit is lost."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from tightfit._utils.arrays import LARGEST_EXACT_INTEGER, Bools, Floats, is_narrow_float
from tightfit._utils.labels import folded, phrase
from tightfit.errors import InputError
from tightfit.tables.cells import SKIP_ADVICE, TEXT_CELL, Block, Notes
from tightfit.tables.censoring import lacks_limit
from tightfit.tables.numerals import MISSING, Numerals, is_number, printed_steps
from tightfit.tables.times import Times, looks_like_time

Kind = Literal["number", "time", "label", "any"]

_SAMPLED_CELLS = 1000  # different cells that decide a column's kind
_FEW_GROUPS = 12  # up to this many cells such as "10k" or "2a" may name groups
_FEWEST_QUANTITIES = 3  # through two values, a line and two groups are the same model
#: A message quotes this much of a cell.
_SHOWN_CHARACTERS = 40


@dataclass(frozen=True)
class Parsed:
    """One column of one block.

    Attributes:
        values: numbers, times or labels. They are missing where a cell is blank or unreadable.
        blank: the cells that say that they have no value.
        unreadable: the cells that hold something other than the column's kind.
        digits: the numbers as they were printed, or None if they were stored in binary.
    """

    values: pd.Series
    blank: Bools
    unreadable: Bools
    digits: pd.Series | None = None


class Column:
    """Reads one named column, block after block.

    If it is `tolerant`, a number with the wrong decimal mark is unreadable, and no error. Unless it `keeps_spellings`,
    labels such as "north" and "North" are an error.
    """

    def __init__(self, name: str, kind: Kind, notes: Notes, *, tolerant: bool, keeps_spellings: bool) -> None:
        self.name = name
        self._kind = kind
        self._notes = notes
        self._keeps_spellings = keeps_spellings
        self._numerals = Numerals(name, tolerant=tolerant)
        self._times = Times(name)
        self._spellings: dict[str, str] = {}

    def read(self, cells: pd.Series, block: Block) -> Parsed:
        """The values of some of a block's cells, and which of them have none."""
        cells = _in_numpy_type(cells)
        if isinstance(cells.dtype, pd.CategoricalDtype) or cells.dtype.kind not in "OU":
            return self._from_binary(cells)
        is_printed = cells.dtype != object or pd.api.types.infer_dtype(cells) == "string"
        text = cells.astype("string[pyarrow]").fillna("").str.strip()
        if self._kind == "any":
            self._kind = _kind_of(text)
            if self._kind == "label" and _starts_like_number(text.iloc[0]):
                example = text.iloc[0][:_SHOWN_CHARACTERS]
                self._notes.add(f"{self.name!r} holds text such as {example!r}, so it names groups.")
        digits = None
        if self._kind == "label":
            values = self._labels(text)
        elif self._kind == "time":
            values = self._times.read(text)
        else:
            stored = None if is_printed else np.array([not isinstance(cell, str) for cell in cells], bool)
            if block.shown is not None and self.name in block.shown:
                stored = (block.shown[self.name].loc[cells.index] != TEXT_CELL).to_numpy(bool)
            numbers, digits = self._numerals.read(text, block.dialect, stored)
            values = pd.Series(numbers, cells.index)
            if self._numerals.has_groups:
                self._notes.add(f"{self.name!r} was read with thousands separators.")
        missing = values.isna().to_numpy()
        blank = missing.copy()
        if missing.any():
            blank[missing] = text[missing].str.lower().isin(MISSING)
        return Parsed(values, blank, missing & ~blank, digits if is_printed else None)

    def with_exact_integers(self, cells: pd.Series, parsed: Parsed, block: Block) -> Parsed:
        """Gaps make doubles of a column. Integers that this would round go into pandas' type for those with gaps."""
        present = ~(parsed.blank | parsed.unreadable)
        if present.all() or parsed.values.dtype.kind != "f" or not parsed.values.abs().max() >= LARGEST_EXACT_INTEGER:
            return parsed
        numbers = self.read(cells[present], block).values.to_numpy()
        if numbers.dtype.kind not in "iu":
            return parsed
        filled = np.zeros(len(cells), numbers.dtype)
        filled[present] = numbers
        return replace(parsed, values=pd.Series(pd.arrays.IntegerArray(filled, ~present), cells.index))

    def _from_binary(self, cells: pd.Series) -> Parsed:
        if cells.dtype == np.dtype(float) and np.isfinite(cells.to_numpy()).all():  # the usual case, with nothing to do
            return Parsed(cells, *np.zeros((2, len(cells)), bool))
        kind = cells.dtype.kind
        if kind not in "biufmMO" or (self._kind == "number" and kind not in "biuf"):
            raise InputError(f"{self.name!r} must hold real numbers, not {cells.dtype}.")
        blank = cells.isna().to_numpy()
        values = _numbers(cells, blank) if kind in "biuf" and self._kind != "label" else cells
        infinite = np.isinf(values.to_numpy()) if values.dtype.kind == "f" else np.zeros(len(cells), bool)
        if kind == "O":
            for first, second in self._clashes(map(str, cells.cat.categories)):
                self._notes.add(f"In {self.name!r}, {first!r} and {second!r} are different groups.")
        return Parsed(values.mask(infinite) if infinite.any() else values, blank, infinite)

    def _labels(self, text: pd.Series) -> pd.Series:
        """Labels in Unicode's composed form, so that two ways to store é are one label."""
        codes, written = pd.factorize(text)
        composed = [unicodedata.normalize("NFC", label) for label in written]
        for first, second in self._clashes(composed):
            if self._keeps_spellings:
                break
            where = phrase(text.index, [np.argmax(codes == composed.index(second))])
            raise InputError(
                f"{self.name!r} has {first!r}, and in {where}, {second!r}. "
                "Spell them one way, or if they are two groups, give them names that differ by more."
            )
        return pd.Series(np.array([label or None for label in composed], object)[codes], text.index, object)

    def _clashes(self, labels: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each label that differs from an earlier one only in its letter case or its blanks, after that one."""
        for label in labels:
            if (first := self._spellings.setdefault(folded(label), label)) != label:
                yield first, label

    def steps(self, parsed: Parsed, shown: pd.Series | None, *, may_be_unknown: bool) -> Floats:
        """The value of the last digit that the source shows in each row. `shown` is a spreadsheet's display."""
        if parsed.digits is None and may_be_unknown:
            return np.full(len(parsed.values), np.nan)
        if parsed.digits is None:
            raise InputError(f"{self.name!r} is stored as binary numbers, which have no printed digits. Give step=.")
        steps = printed_steps(parsed.digits if shown is None else shown.mask(shown == TEXT_CELL, parsed.digits))
        if may_be_unknown:
            return steps
        missing = parsed.blank | parsed.unreadable
        unknown = np.flatnonzero(np.isnan(steps) & ~missing)
        if len(unknown):
            raise InputError(
                f"{self.name!r} holds {parsed.digits.iloc[unknown[0]]} in {phrase(parsed.digits.index, unknown[:1])}. "
                "Those are the digits of its storage, and the file does not show how it was rounded. Give step=."
            )
        return np.where(missing, 1.0, steps)  # a missing reading is never used, so any step will do

    def refuse_unreadable(self, cells: pd.Series, parsed: Parsed) -> None:
        """Raise an error if some cell is not of the column's kind."""
        bad = np.flatnonzero(parsed.unreadable)
        if len(bad):
            kind = (
                "a date or time like the others, such as 2026-12-31 13:00:00,"
                if self._kind == "time"
                else "a finite number"
            )
            cell = str(cells.iloc[bad[0]])
            advice = f"Mend that, or {SKIP_ADVICE}."
            if lacks_limit(cell):
                advice = "Write a censored reading with its limit, as in <0.5. Leaving such rows out biases a fit."
            elif self._kind != "time":
                advice += " If the column names groups, use C(...)."
            raise InputError(
                f"{self.name!r} is not {kind} in {phrase(cells.index, bad)}: it holds "
                f"{cell[:_SHOWN_CHARACTERS]!r}. {advice}"
            )

    def refuse_blank(self, parsed: Parsed) -> None:
        """Raise an error if some cell has no value."""
        if parsed.blank.any():
            raise InputError(
                f"{self.name!r} is blank or NaN in {phrase(parsed.values.index, np.flatnonzero(parsed.blank))}. "
                f"No row is dropped unasked: fill it in, choose the rows with where, or {SKIP_ADVICE}."
            )


def _kind_of(text: pd.Series) -> Kind:
    """Times if most cells are times, and numbers if any is a number. While all are blank it stays open."""
    sample = [cell for cell in text.unique()[:_SAMPLED_CELLS].tolist() if cell.lower() not in MISSING]
    if not sample:
        return "any"
    if 2 * sum(map(looks_like_time, sample)) >= len(sample):
        return "time"
    if any(map(is_number, sample)) or _are_quantities(sample, len(text)):
        return "number"
    return "label"


def _are_quantities(distinct: list[str], rows: int) -> bool:
    """Whether cells such as "12.5 mV" are numbers that cannot be read, and not the names of groups."""
    if len(distinct) < _FEWEST_QUANTITIES or not all(map(_starts_like_number, distinct)):
        return False
    units = {cell.lstrip("+-−.,0123456789") for cell in distinct}
    have_one_unit = len(units) == 1 and units != {""}  # "1-2" and "2025-03" have none, and may well be labels
    return len(distinct) > _FEW_GROUPS or len(distinct) == rows or have_one_unit


def _starts_like_number(cell: str) -> bool:
    return cell.lstrip("+-−$€£")[:1].isdigit()


def _in_numpy_type(cells: pd.Series) -> pd.Series:
    """A column of objects or of Arrow's times in the NumPy type that holds it, if there is one."""
    if isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.kind not in "biufU":
        return pa.array(cells).to_pandas(date_as_object=False).set_axis(cells.index)
    return cells.infer_objects() if cells.dtype == object else cells


def _numbers(cells: pd.Series, blank: Bools) -> pd.Series:
    """Integers as 64 bits, and floats in their own precision, whose last place the guarantee allows for."""
    dtype = np.dtype(getattr(cells.dtype, "numpy_dtype", getattr(cells.dtype, "subtype", cells.dtype)))
    if dtype.kind == "f" or blank.any():
        narrow = is_narrow_float(dtype)
        return pd.Series(cells.to_numpy(dtype if narrow else float, na_value=np.nan), cells.index)
    values = cells.to_numpy(dtype)
    needs_unsigned = dtype == np.uint64 and values.max(initial=0) > np.iinfo(np.int64).max
    return pd.Series(values if needs_unsigned else values.astype(np.int64), cells.index)
