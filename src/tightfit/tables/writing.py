"""Tables as CSV, with every digit, and with nothing that a spreadsheet would run."""

from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from tightfit.tables.numerals import are_numbers

_TEXT = pa.large_string()
#: A spreadsheet takes a cell that starts so for a formula (OWASP, "CSV Injection").
_FORMULA_STARTS = ("=", "+", "-", "@")
#: Semicolons and tabs are quoted too, since some spreadsheets split at those.
_NEEDS_QUOTES = '[",;\t\r\n]'


def write_csv(table: pd.DataFrame, file: TextIO, *, header: bool = True) -> None:
    """Write the columns of a table, and not its index. A missing value is a blank cell."""
    if header:
        names = _fields(pd.Series([str(name) for name in table.columns]))
        file.write(",".join(names.to_pylist()) + "\n")
    if len(table):
        columns = [_fields(column) for _, column in table.items()]
        lines = compute.binary_join_element_wise(*columns, _text(","))
        everything = pa.LargeListArray.from_arrays([0, len(lines)], lines)
        file.write(compute.binary_join(everything, _text("\n"))[0].as_py() + "\n")


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, _TEXT)


def _fields(column: pd.Series) -> pa.Array:
    """A column's cells as they stand in the file. Arrow gives a number the fewest digits that read back exactly."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return pa.array(column.to_numpy(), from_pandas=True).cast(_TEXT).fill_null("")
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        return _fields(pd.Series(column.cat.categories)).take(pa.array(codes, mask=codes < 0)).fill_null("")
    if column.dtype == object:
        column = column.map(str, na_action="ignore")
    text = pa.chunked_array(pa.array(column.astype("string[pyarrow]"))).cast(_TEXT).combine_chunks()
    return _quoted(_inert(text.fill_null("")))


def _inert(text: pa.Array) -> pa.Array:
    """An apostrophe goes before text that would be taken for a formula. A number with a sign stays a number."""
    first = compute.utf8_slice_codeunits(compute.utf8_ltrim_whitespace(text), 0, 1)
    suspect = np.array(compute.is_in(first, pa.array(_FORMULA_STARTS, _TEXT)))
    suspect[suspect] = ~are_numbers(text.filter(pa.array(suspect)))
    if not suspect.any():
        return text
    return compute.if_else(suspect, compute.binary_join_element_wise(_text("'"), text, _text("")), text)


def _quoted(text: pa.Array) -> pa.Array:
    """As in RFC 4180, where it is needed."""
    needs_quotes = compute.match_substring_regex(text, _NEEDS_QUOTES)
    if not compute.any(needs_quotes).as_py():
        return text
    doubled = compute.replace_substring(text, '"', '""')
    quoted = compute.binary_join_element_wise(_text('"'), doubled, _text('"'), _text(""))
    return compute.if_else(needs_quotes, quoted, text)
