"""Zarr through TensorStore, with the settings of `tuned`."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts
from stopwatch import CHUNK, THREADS, Columns, Reader, run, sync

CONTEXT = ts.Context(
    {
        "data_copy_concurrency": {"limit": THREADS},
        "file_io_concurrency": {"limit": THREADS},
        # These two are only for a new store, which `write` syncs at its end. Leave them out to change a store.
        "file_io_sync": False,
        "file_io_locking": {"mode": "non_atomic"},
        "file_io_mode": {"mode": "memmap"},
    }
)


def place(path: str, name: str) -> dict[str, Any]:
    return {"driver": "zarr3", "kvstore": {"driver": "file", "path": f"{path}/{name}/"}}


def write(path: str, columns: Columns) -> None:
    arrays = {}
    for name, column in columns.items():
        metadata = {
            "shape": column.shape,
            "data_type": "uint8",
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": (CHUNK, *column.shape[1:])}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        }
        arrays[name] = ts.open({**place(path, name), "metadata": metadata}, create=True, context=CONTEXT).result()
    count = len(columns["label"])
    for start in range(0, count, CHUNK):
        rows = slice(start, min(start + CHUNK, count))
        writes = [
            arrays[n][rows].write(c[rows], can_reference_source_data_indefinitely=True) for n, c in columns.items()
        ]
        for started in writes:
            started.result()
    sync(Path(path))


def open_store(path: str) -> Reader:
    arrays = {name: ts.open(place(path, name), read=True, context=CONTEXT).result() for name in ("image", "label")}

    def read(rows: Any) -> Columns:
        out = {name: np.empty((len(rows), *array.shape[1:]), "uint8") for name, array in arrays.items()}
        reads = [ts.array(out[name], copy=False, write=True).write(array[rows]) for name, array in arrays.items()]
        for started in reads:
            started.result()
        return out

    return read


run(write, open_store)
