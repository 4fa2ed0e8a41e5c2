"""HDF5 through h5py, with the settings of `tuned`."""

from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5f, h5p, h5s
from stopwatch import CHUNK, Columns, Reader, run


def tuned() -> Any:
    fapl = h5p.create(h5p.FILE_ACCESS)
    fapl.set_cache(0, 8191, 0, 0.75)
    fapl.set_sieve_buf_size(0)
    fapl.set_libver_bounds(h5f.LIBVER_V110, h5f.LIBVER_LATEST)
    fapl.set_alignment(262144, 4096)
    return fapl


def write(path: str, columns: Columns) -> None:
    with h5py.File(h5f.create(path.encode(), h5f.ACC_EXCL, fapl=tuned())) as file:
        for name, column in columns.items():
            chunks = (min(CHUNK, len(column)), *column.shape[1:])
            # With no fill and no cache, HDF5 2 loses a dataset of one chunk unless that is allocated first.
            dcpl = h5p.create(h5p.DATASET_CREATE)
            dcpl.set_alloc_time(h5d.ALLOC_TIME_EARLY)
            dataset = file.create_dataset(name, column.shape, column.dtype, chunks=chunks, fill_time="never", dcpl=dcpl)
            for start in range(0, len(column), CHUNK):
                dataset[start : start + CHUNK] = column[start : start + CHUNK]


def open_store(path: str) -> Reader:
    file = h5py.File(h5f.open(path.encode(), h5f.ACC_RDONLY, tuned()))
    images, labels = file["image"], file["label"]

    def read(rows: Any) -> Columns:
        image, label = np.empty((len(rows), 28, 28), "uint8"), np.empty(len(rows), "uint8")
        for row, place in sorted(zip(rows.tolist(), range(len(rows)), strict=True)):
            image[place] = images[row]
        space = labels.id.get_space()
        space.select_elements(rows[:, None])
        labels.id.read(h5s.create_simple(label.shape), space, label)
        return {"image": image, "label": label}

    return read


run(write, open_store)
