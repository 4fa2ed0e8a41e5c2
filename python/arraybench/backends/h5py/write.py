import os
import tempfile
import threading
from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.bucket import s3_file_system
from ..shared.fields import bytes_of, row_count, stored_fields
from ..shared.shards import pieces
from .chunks import coder_of, for_each

# Only objects of this size are aligned, so that padding stays small.
ALIGN_FROM = 256 << 10
# HDF5 allows one thread at a time, and older versions of h5py do not see to that for `write_direct_chunk`.
LIBRARY = threading.Lock()


def version() -> str:
    return f"h5py {h5py.__version__}, HDF5 {h5py.version.hdf5_version}"


def file_access() -> Any:
    """`h5py.File` has no argument for the sieve buffer, so the properties are set one by one."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_cache(0, 8191, SETTINGS["write_chunk_cache"], 0.75)
    access.set_sieve_buf_size(SETTINGS["sieve_buffer"])
    access.set_alignment(ALIGN_FROM, SETTINGS["alignment"])
    oldest = h5py.h5f.LIBVER_V110 if SETTINGS["libver"] == "v110" else h5py.h5f.LIBVER_EARLIEST
    access.set_libver_bounds(oldest, h5py.h5f.LIBVER_LATEST)
    return access


def filters_of(codec: Any, level: int, shuffle: str) -> Any:
    if codec in ("none", "gzip"):
        gzip = {"compression": "gzip", "compression_opts": level} if codec == "gzip" else {}
        return {**gzip, "shuffle": shuffle == "shuffle"}
    import hdf5plugin

    if codec.startswith("blosc"):
        mode = hdf5plugin.Blosc.BITSHUFFLE if shuffle == "bitshuffle" else hdf5plugin.Blosc.SHUFFLE
        return hdf5plugin.Blosc(codec.removeprefix("blosc-"), level, mode)
    return {**(hdf5plugin.Zstd(level) if codec == "zstd" else hdf5plugin.LZ4()), "shuffle": shuffle == "shuffle"}


def create_dataset(file: Any, spec: Any, field: Any) -> Any:
    codec, _, level = spec.codec.partition(":")
    shape = (spec.rows, *field.shape)
    fills = SETTINGS["fill"] or field.kind != "array"
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    # HDF5 2 loses the address of a dataset's only chunk if it is first written past the cache.
    if not SETTINGS["fill"] and spec.codec == field.filter == "none" and not spec.max_rows and field.chunk == shape:
        properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    # Before 3.12, h5py has no such argument, and fills every chunked dataset.
    fill_time = {"fill_time": "ifset" if fills else "never"} if h5py.version.version_tuple >= (3, 12) else {}
    return file.create_dataset(
        field.name,
        shape,
        field.dtype or (h5py.string_dtype() if field.kind == "text" else h5py.vlen_dtype(np.uint8)),
        chunks=None if spec.contiguous else field.chunk,
        maxshape=(None, *field.shape) if spec.max_rows else None,
        track_times=False,
        dcpl=properties,
        **fill_time,
        **filters_of(codec, int(level or 5), field.filter),
    )


def write_bytes(dataset: Any, start: int, column: list[Any]) -> None:
    arrays = (np.frombuffer(bytes_of(value), np.uint8) for value in column)
    values = np.fromiter(column if h5py.check_string_dtype(dataset.dtype) else arrays, object)
    dataset.write_direct(values, dest_sel=np.s_[start : start + len(column)])


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    if not spec.s3:
        return write_file(path, batches, spec)
    # The library seeks as it writes, which an object does not allow.
    with tempfile.TemporaryDirectory() as folder:
        write_file(f"{folder}/store.h5", batches, spec)
        s3_file_system().put_file(f"{folder}/store.h5", path)


def write_file(path: str, batches: Iterable[Batch], spec: Any) -> None:
    per_chunk = spec.chunk[0]
    codec, _, level = spec.codec.partition(":")
    # Chunks that need no coding go in sooner through the library.
    coder: Any = coder_of(codec, int(level or 5)) if SETTINGS["direct_chunks"] else None

    def write_chunk(chunk: tuple[Any, tuple[int, ...], Any]) -> None:
        dataset, origin, rows = chunk
        coded = coder.encode(rows)
        with LIBRARY:
            dataset.write_direct_chunk(origin, coded)

    with h5py.File(h5py.h5f.create(os.fsencode(path), h5py.h5f.ACC_EXCL, fapl=file_access())) as file:
        datasets = {field.name: create_dataset(file, spec, field) for field in stored_fields(spec)}
        start = 0
        for batch in batches:
            stop, chunks = start + row_count(batch), []
            for name, dataset in datasets.items():
                if isinstance(column := batch[name], list):
                    write_bytes(dataset, start, column)
                    continue
                for first, end in pieces(start, stop, per_chunk) if coder else [(start, stop)]:
                    part = column[first - start : end - start]
                    if coder and end - first == per_chunk:
                        chunks.append((dataset.id, (first,) + (0,) * (part.ndim - 1), part))
                    else:
                        dataset[first:end] = part
            for_each(spec.threads, write_chunk, chunks)
            start = stop


def append(path: str, batch: Batch, spec: Any) -> None:
    with h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDWR, file_access())) as file:
        for name, column in batch.items():
            dataset, start = file[name], spec.rows - len(column)
            dataset.resize(spec.rows, axis=0)
            if isinstance(column, list):
                write_bytes(dataset, start, column)
            else:
                dataset[start:] = column
