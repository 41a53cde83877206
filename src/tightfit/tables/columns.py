"""What a column of cells holds: numbers, times or words. A cell that differs from the rest is an error."""

import numpy as np
import pandas as pd

from tightfit._utils.arrays import Floats
from tightfit._utils.labels import phrase
from tightfit.errors import InputError
from tightfit.tables.numerals import Numerals, is_number, printed_steps
from tightfit.tables.times import Times, looks_like_time

MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none", "nat", "-")


class Column:
    """Reads one named column, block after block. `kind` is "number", "label", or "" to go by the cells."""

    def __init__(
        self, name: str, kind: str, may_be_blank: bool, marks: set[str], separator: str, lenient: bool = False
    ) -> None:
        self.name, self.kind, self.may_be_blank, self.lenient = name, kind, may_be_blank, lenient
        self.numerals, self._times = Numerals(name, marks, separator), Times(name)
        self._plain: pd.Series | None = None

    def read(self, cells: pd.Series) -> pd.Series:
        """The column as doubles, times or labels."""
        self._plain, textual = None, cells.dtype.kind in "OU" and not isinstance(cells.dtype, pd.CategoricalDtype)
        if not len(cells):
            return cells
        if not textual:
            values = cells.astype(float) if cells.dtype.kind in "biuf" and self.kind != "label" else cells
            if self.kind == "number" and values.dtype.kind != "f":
                raise InputError(f"{self.name!r} must hold real numbers, not {cells.dtype}.")
            return self._complete(values, cells)
        cells = cells.astype("string[pyarrow]").fillna("").str.strip()
        self.kind = self.kind or self._guess(cells)
        if self.kind == "number":
            numbers, self._plain = self.numerals.read(cells)
            return self._complete(pd.Series(numbers, cells.index), cells)
        if self.kind == "time":
            return self._complete(self._times.read(cells), cells)
        return self._complete(cells.astype(object).where(cells != ""), cells)

    def steps(self) -> Floats:
        """The value of the last printed digit in each row of the block that was read last."""
        if self._plain is None:
            raise InputError(f"{self.name!r} is stored as binary numbers, which have no printed digits. Give step=.")
        return printed_steps(self._plain)

    @staticmethod
    def _guess(cells: pd.Series) -> str:
        some = [cell for cell in cells.drop_duplicates()[:1000] if cell.lower() not in MISSING]
        if some and 2 * sum(map(looks_like_time, some)) > len(some):
            return "time"
        # "12.5 mV" is a number that cannot be read, and not the name of a group.
        measured = len(some) > 12 and all(cell.lstrip("+-−$€£")[:1].isdigit() for cell in some)
        return "number" if not some or measured or any(map(is_number, some)) else "label"

    def _complete(self, values: pd.Series, cells: pd.Series) -> pd.Series:
        bad = np.flatnonzero(~np.isfinite(values.to_numpy()) if values.dtype.kind == "f" else values.isna())
        if not len(bad):
            return values
        if self.lenient:
            return values.mask(np.isin(np.arange(len(values)), bad))
        texts = cells.iloc[bad].astype(object).fillna("").astype(str)
        blank = texts.str.lower().isin(MISSING).to_numpy()
        if not blank.all():
            kind = "a date or time like the others" if self.kind == "time" else "a finite number"
            raise InputError(
                f"{self.name!r} is not {kind} in {phrase(cells.index, bad[~blank])}: it holds "
                f"{texts[~blank].iloc[0][:40]!r}. Mend or remove that, or if the column names groups, use C(...)."
            )
        if not self.may_be_blank:
            raise InputError(
                f"{self.name!r} is blank or NaN in {phrase(cells.index, bad)}. No row is dropped unasked: "
                "fill it in, remove it, or choose the rows with where."
            )
        return values
