"""h5py. With `direct_chunks` it works as the Rust backend does: whole chunks are coded on several
threads outside the library's lock, and reads go to the addresses that the chunk index gives."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import h5py
import hdf5plugin
import numcodecs
import numpy as np

import spec as base
from spec import Box, Column, Field, Rows, Spec, aligned, objects

ALIGN_FROM = 256 << 10
# The longest read of uncompressed rows, so that a large request spreads over the threads.
LONGEST_READ = 2 << 20


def version() -> str:
    return f"h5py {h5py.__version__}, HDF5 {h5py.version.hdf5_version}"


def open_file(spec: Spec, mode: str, cache: int) -> Any:
    return h5py.File(
        spec.path,
        mode,
        libver=("v110", "latest") if spec.settings["libver"] == "v110" else None,
        rdcc_nbytes=cache,
        rdcc_nslots=8191,
        alignment_threshold=ALIGN_FROM,
        alignment_interval=int(spec.settings["alignment"]),
    )


def filter_of(spec: Spec) -> Any:
    if spec.codec.startswith("blosc"):
        return hdf5plugin.Blosc(spec.codec.removeprefix("blosc-"), spec.level, hdf5plugin.Blosc.SHUFFLE)
    filters = {
        "none": {},
        "zstd": hdf5plugin.Zstd(spec.level),
        "lz4": hdf5plugin.LZ4(),
        "gzip": {"compression": "gzip", "compression_opts": spec.level},
    }
    return filters[spec.codec]


def codec_of(spec: Spec) -> Any:
    """What stores the same bytes as the filter."""
    if spec.codec.startswith("blosc"):
        numcodecs.blosc.use_threads = False
        return numcodecs.Blosc(spec.codec.removeprefix("blosc-"), spec.level, numcodecs.Blosc.SHUFFLE)
    return {"zstd": numcodecs.Zstd(spec.level), "gzip": numcodecs.Zlib(spec.level)}.get(spec.codec)


def creation(spec: Spec, field: Field) -> Any:
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    # HDF5 2 loses the address of a dataset's only chunk if it is first written past the cache.
    if not spec.flag("fill") and spec.codec == "none" and spec.chunk(field) == (spec.rows, *field.shape):
        properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return properties


class Writer:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.codec, self.direct = spec, codec_of(spec), spec.flag("direct_chunks")
        self.file = open_file(spec, "x", int(spec.settings["write_chunk_cache"]))
        self.datasets = [
            self.file.create_dataset(
                field.name,
                (spec.rows, *field.shape),
                h5py.vlen_dtype(np.uint8) if field.is_bytes else field.dtype,
                chunks=spec.chunk(field),
                fill_time="ifset" if spec.flag("fill") or field.is_bytes else "never",
                track_times=False,
                dcpl=creation(spec, field),
                **filter_of(spec),
            )
            for field in spec.fields
        ]

    def append(self, start: int, columns: list[Column]) -> None:
        stop, chunks = start + len(columns[0]), []
        for field, dataset, column in zip(self.spec.fields, self.datasets, columns, strict=True):
            per_chunk = self.spec.chunk(field)[0]
            if field.is_bytes:
                values = objects([np.frombuffer(value, np.uint8) for value in column])
                dataset.write_direct(values, dest_sel=np.s_[start:stop])
            elif not self.direct:
                dataset[start:stop] = column
            else:
                for first, end in aligned(start, stop, per_chunk):
                    part = column[first - start : end - start]
                    if end - first == per_chunk:
                        chunks.append((dataset.id, (first,) + (0,) * len(field.shape), part))
                    else:
                        dataset[first:end] = part
        if self.codec:
            self.spec.each(lambda chunk: chunk[0].write_direct_chunk(chunk[1], self.codec.encode(chunk[2])), chunks)
        else:
            for dataset, origin, part in chunks:
                dataset.write_direct_chunk(origin, part)

    def finish(self) -> None:
        self.file.close()


class Chunks:
    """One dataset's chunks of whole rows, read from the file at their addresses."""

    def __init__(self, spec: Spec, field: Field, dataset: Any, descriptor: int) -> None:
        self.spec, self.field, self.descriptor = spec, field, descriptor
        self.codec, self.per_chunk = codec_of(spec), spec.chunk(field)[0]
        found: list[Any] = []
        dataset.id.chunk_iter(found.append)
        self.chunks = {info.chunk_offset[0] // self.per_chunk: info for info in found}

    def copy(self, row: int, out: Any) -> None:
        chunk, within = divmod(row, self.per_chunk)
        os.preadv(self.descriptor, [out], self.chunks[chunk].byte_offset + within * self.field.row_size)

    def decode(self, chunk: int, out: Column | None = None) -> Column:
        info = self.chunks[chunk]
        data = os.pread(self.descriptor, info.size, info.byte_offset)
        # The library skips a filter that cannot shrink a chunk.
        if info.filter_mask or out is None:
            return self.field.rows_in(data if info.filter_mask else self.codec.decode(data))
        self.codec.decode(data, out)
        return out

    def read(self, start: int, stop: int, out: Column) -> None:
        def one(span: tuple[int, int]) -> None:
            first, end = span
            part, (chunk, within) = out[first - start : end - start], divmod(first, self.per_chunk)
            if not self.codec:
                self.copy(first, part)
            elif (rows := self.decode(chunk, part if end - first == self.per_chunk else None)) is not part:
                part[...] = rows[within : within + end - first]

        spans = list(aligned(start, stop, self.per_chunk))
        if not self.codec:
            step = max(LONGEST_READ // self.field.row_size, 1)
            spans = [(at, min(at + step, end)) for first, end in spans for at in range(first, end, step)]
        self.each(one, spans, out.nbytes // len(spans))

    def gather(self, rows: Rows, out: Column) -> None:
        if not self.codec:
            size, places = self.field.row_size, out.reshape(-1).view(np.uint8).data
            for place, row in enumerate(rows.tolist()):
                self.copy(row, places[place * size : (place + 1) * size])
            return
        wanted = defaultdict(list)
        for place, row in enumerate(rows.tolist()):
            wanted[row // self.per_chunk].append((place, row % self.per_chunk))

        def one(chunk: int) -> None:
            decoded = self.decode(chunk)
            for place, within in wanted[chunk]:
                out[place] = decoded[within]

        self.each(one, list(wanted), self.per_chunk * self.field.row_size)

    def regions(self, boxes: list[Box], out: list[Column]) -> None:
        wanted = defaultdict(list)
        for (rows, *within), part in zip(boxes, out, strict=True):
            for first, end in aligned(rows.start, rows.stop, self.per_chunk):
                chunk, offset = divmod(first, self.per_chunk)
                place = part[first - rows.start : end - rows.start]
                wanted[chunk].append((place, (slice(offset, offset + end - first), *within)))

        def one(chunk: int) -> None:
            decoded = self.decode(chunk)
            for place, box in wanted[chunk]:
                place[...] = decoded[box]

        self.each(one, list(wanted), self.per_chunk * self.field.row_size)

    def each(self, work: Any, items: list[Any], size: int) -> None:
        """Small pieces lose more to handing over the interpreter's lock than threads gain."""
        if size >= (16 << 10 if self.codec else 256 << 10):
            self.spec.each(work, items)
        else:
            for item in items:
                work(item)


class Reader(base.Reader):
    def __init__(self, spec: Spec) -> None:
        cache = int(spec.settings["chunk_cache"])
        self.file = open_file(spec, "r", cache)
        self.datasets = [self.file[field.name] for field in spec.fields]
        direct = spec.flag("direct_chunks") and cache == 0
        self.direct = [
            Chunks(spec, field, dataset, self.file.id.get_vfd_handle()) if direct and not field.is_bytes else None
            for field, dataset in zip(spec.fields, self.datasets, strict=True)
        ]

    def read(self, start: int, stop: int, out: list[Column]) -> Sequence[Column]:
        for dataset, chunks, column in zip(self.datasets, self.direct, out, strict=True):
            if chunks:
                chunks.read(start, stop, column)
            elif column.dtype == object:
                column[...] = dataset[start:stop]
            else:
                dataset.read_direct(column, np.s_[start:stop])
        return out

    def gather(self, rows: Rows, out: list[Column]) -> Sequence[Column]:
        for dataset, chunks, column in zip(self.datasets, self.direct, out, strict=True):
            if chunks:
                chunks.gather(rows, column)
            else:
                # h5py takes only rising indices.
                distinct, places = np.unique(rows, return_inverse=True)
                column[...] = dataset[distinct][places]
        return out

    def regions(self, boxes: list[Box], out: list[Column]) -> Sequence[Column]:
        if (chunks := self.direct[0]) and chunks.codec:
            chunks.regions(boxes, out)
        else:
            for box, place in zip(boxes, out, strict=True):
                self.datasets[0].read_direct(place, box)
        return out

    def close(self) -> None:
        self.file.close()
