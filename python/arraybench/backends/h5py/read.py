"""Reads an HDF5 file through h5py."""

import contextlib
import os
from typing import Any

import h5py
import numpy as np

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.bucket import s3_file_system
from ..shared.fields import from_bytes
from .direct import direct_readers

if SETTINGS["needs_plugin"]:
    import hdf5plugin  # Importing it gives HDF5 the codec.
elif SETTINGS["foreign"]:
    with contextlib.suppress(ModuleNotFoundError):
        import hdf5plugin  # noqa: F401


def runs(rows: list[int]) -> list[tuple[int, list[int]]]:
    """Each run of consecutive rows, in rising order: its first row, and its places in `rows`."""
    found: list[tuple[int, list[int]]] = []
    previous = -2
    for row, place in sorted(zip(rows, range(len(rows)), strict=True)):
        if row == previous + 1:
            found[-1][1].append(place)
        else:
            found.append((row, [place]))
        previous = row
    return found


def take_from(dataset: Any, rows: list[int]) -> Any:
    if SETTINGS["by_runs"]:
        if dataset.ndim == 1 and not dataset.dtype.hasobject:
            out, space = np.empty(len(rows), dataset.dtype), dataset.id.get_space()
            space.select_elements(np.array(rows, np.uint64)[:, None])
            dataset.id.read(h5py.h5s.create_simple(out.shape), space, out)
            return out
        if SETTINGS["has_arrays"]:
            if dataset.ndim > 1:
                # A list of rows would become a union of hyperslabs, which the library is slow to take apart.
                out = np.empty((len(rows), *dataset.shape[1:]), dataset.dtype)
                for start, places in runs(rows):
                    if len(places) == 1:
                        out[places[0]] = dataset[start]
                    else:
                        out[places] = dataset[start : start + len(places)]
                return out
    rising, order = np.unique(rows, return_inverse=True)
    return dataset[rising][order]


def as_batch(columns: Batch) -> Batch:
    batch = {name: list(map(bytes, rows)) if rows.dtype.hasobject else rows for name, rows in columns.items()}
    if SETTINGS["text"] or SETTINGS["ragged"]:
        return from_bytes(batch)
    else:
        return batch


class Store:
    def __init__(self, path: Any, fields: list[str] | None, arrays: dict[str, str] | None) -> None:
        access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
        access.set_cache(0, 8191, SETTINGS["chunk_cache"], 0.75)
        access.set_sieve_buf_size(SETTINGS["sieve_buffer"])
        if SETTINGS["s3"]:
            blocks = {"cache_type": SETTINGS["cache_type"], "block_size": SETTINGS["block_size"]}
            access.set_fileobj_driver(h5py.h5fd.fileobj_driver, s3_file_system().open(path, **blocks))
        file = h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, access))
        names = arrays or {name: name for name in file.attrs.get("arraybench_fields", "").split() or file}
        self.datasets = {name: file[names[name]] for name in fields or names}
        self.rows = len(next(iter(self.datasets.values())))
        if SETTINGS["direct"]:
            self.direct = direct_readers(self.datasets)

    def take(self, rows: list[int]) -> Batch:
        if SETTINGS["direct"]:
            others = {name: take_from(one, rows) for name, one in self.datasets.items() if name not in self.direct}
            return as_batch({name: reader.take(rows) for name, reader in self.direct.items()} | others)
        else:
            return as_batch({name: take_from(dataset, rows) for name, dataset in self.datasets.items()})

    def read(self, start: int, stop: int) -> Batch:
        if SETTINGS["direct"]:
            others = {name: one[start:stop] for name, one in self.datasets.items() if name not in self.direct}
            return as_batch({name: reader.read(start, stop) for name, reader in self.direct.items()} | others)
        else:
            return as_batch({name: dataset[start:stop] for name, dataset in self.datasets.items()})

    def regions(self, field: str, boxes: list[tuple[slice, ...]]) -> list[Any]:
        if SETTINGS["direct"]:
            if field in self.direct and self.direct[field].coder:
                return self.direct[field].regions(boxes)
        dataset = self.datasets[field]
        if SETTINGS["by_runs"]:
            found = {place: dataset[box] for place, box in sorted(enumerate(boxes), key=lambda one: one[1][0].start)}
            return [found[place] for place in range(len(boxes))]
        else:
            return [dataset[box] for box in boxes]
