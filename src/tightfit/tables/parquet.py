"""Parquet files, read in blocks of bounded size."""

from collections.abc import Iterator
from typing import BinaryIO

import pandas as pd
from pyarrow import parquet

from tightfit.tables.cells import Block, Wanted
from tightfit.tables.frames import from_arrow, wanted_positions

BLOCK_ROWS = 2**19
_BUFFER_BYTES = 2**20  # without a buffer Arrow holds a whole row group, which may be the whole file


def read_parquet(raw: BinaryIO, wanted: Wanted) -> Iterator[Block]:
    """The blocks of a Parquet file. Its rows are labelled from 0, as those of a frame are."""
    file = parquet.ParquetFile(raw, pre_buffer=False, buffer_size=_BUFFER_BYTES)
    header = file.schema_arrow.names
    stored_names = {name: header[position] for name, position in wanted_positions(header, wanted).items()}
    first_row = 0
    for batch in file.iter_batches(BLOCK_ROWS, columns=None if wanted.every_row else list(stored_names.values())):
        index = pd.RangeIndex(first_row, first_row + len(batch))
        frame = from_arrow(batch).set_axis(index) if batch.num_columns else pd.DataFrame(index=index)
        cells = pd.DataFrame({name: frame[stored] for name, stored in stored_names.items()}, index)
        yield Block(cells, own=frame)
        first_row = index.stop
