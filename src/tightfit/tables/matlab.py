"""MATLAB files up to version 7. A table is a set of vectors, a struct of vectors, or one matrix."""

from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from scipy.io import loadmat

from tightfit._utils.checks import listed
from tightfit.errors import InputError
from tightfit.tables.cells import Block, Wanted
from tightfit.tables.frames import frame_block
from tightfit.tables.names import matches


def read_matlab(raw: BinaryIO, wanted: Wanted) -> Block:
    """The table that has the wanted columns. The option `sheet` names the struct or the matrix to use."""
    variables = _variables(raw)
    tables = {name: value for name, value in variables.items() if isinstance(value, dict) or np.ndim(value) == 2}
    vectors = _vectors(variables)
    sheet = wanted.options.sheet
    if sheet is not None and sheet not in tables:
        raise InputError(f"The file has no struct or matrix {sheet!r}. Its variables are {listed(list(variables))}.")
    if sheet is not None:
        return _block(str(sheet), tables[str(sheet)], wanted)
    has_names = all(matches(name, list(vectors)) for name in wanted.names)
    if not tables or (has_names and wanted.options.columns is None):
        return _block("", variables, wanted)
    if len(tables) > 1:
        raise InputError(
            f"The file holds the tables {listed(list(tables))}. Choose one with --sheet (sheet= in Python)."
        )
    [(name, table)] = tables.items()
    return _block(name, table, wanted)


def _variables(raw: BinaryIO) -> dict[str, Any]:
    try:
        stored = loadmat(raw, simplify_cells=True)
    except NotImplementedError:
        raise InputError("This MATLAB file is of version 7.3. Save it again with save(..., '-v7').") from None
    except Exception as error:  # a damaged file can raise anything
        raise InputError(f"The MATLAB file cannot be read ({error}).") from None
    return {name: value for name, value in stored.items() if not name.startswith("__")}


def _vectors(variables: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in variables.items() if isinstance(value, np.ndarray) and value.ndim == 1}


def _block(name: str, table: Any, wanted: Wanted) -> Block:
    if isinstance(table, dict):
        vectors = _vectors(table)
        cells = frame_block(vectors, wanted).cells
        same_length = {key: vector for key, vector in vectors.items() if len(vector) == len(cells)}
        return Block(cells, own=pd.DataFrame(same_length) if wanted.every_row else None)
    if wanted.options.columns is None:
        raise InputError(
            f"The matrix {name!r} has {table.shape[1]} columns with no names. "
            "Give them with --columns (columns= in Python)."
        )
    return frame_block(table, wanted)
