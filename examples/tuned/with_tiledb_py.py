"""TileDB through TileDB-Py, with the settings of `tuned`."""

from typing import Any

import numpy as np
import tiledb
from stopwatch import CHUNK, Columns, Reader, run

# The sizes of the pools default to the number of cores, as `--threads` does.
CTX = tiledb.Ctx({"sm.mem.malloc_trim": "false", "vfs.min_batch_gap": "32768", "vfs.min_batch_size": "0"})
CELLS = {"image": np.dtype([("", "uint8")] * 784), "label": np.dtype("uint8")}


def write(path: str, columns: Columns) -> None:
    rows, whole_tiles = len(columns["label"]), tiledb.FilterList([], chunksize=0, ctx=CTX)
    domain = tiledb.Domain(tiledb.Dim("row", (0, rows - 1), min(CHUNK, rows), dtype="int64", ctx=CTX), ctx=CTX)
    attributes = [tiledb.Attr(name, dtype=cell, filters=whole_tiles, ctx=CTX) for name, cell in CELLS.items()]
    tiledb.Array.create(path, tiledb.ArraySchema(domain, attributes, ctx=CTX), ctx=CTX)
    with tiledb.open(path, "w", ctx=CTX) as array:
        for start in range(0, rows, CHUNK):
            batch = slice(start, min(start + CHUNK, rows))
            array[batch] = {name: column[batch].reshape(-1).view(CELLS[name]) for name, column in columns.items()}


def open_store(path: str) -> Reader:
    array = tiledb.open(path, ctx=CTX)

    def read(rows: Any) -> Columns:
        distinct, places = np.unique(rows, return_inverse=True)
        cells = array.multi_index[distinct]
        images = np.frombuffer(cells["image"], "uint8").reshape(-1, 28, 28)
        return {"image": images[places], "label": cells["label"][places]}

    return read


run(write, open_store)
