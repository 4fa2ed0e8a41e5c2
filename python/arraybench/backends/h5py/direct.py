"""Reading chunks from the file at their addresses."""

import math
import os
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from ...reader.placeholders import SETTINGS
from ..shared.shards import pieces
from .chunks import coder_of, for_each

# The longest read of uncompressed rows, so that a large request spreads over the threads.
LONGEST_READ = 2 << 20
# The filters whose chunks numcodecs can decode, by their registered numbers.
FILTERS = {1: "gzip", 32001: "blosc-lz4", 32015: "zstd"}


class DirectReader:
    """One dataset in chunks of whole rows, read from the file at their addresses."""

    def __init__(self, dataset: Any, codec: str) -> None:
        self.dataset, self.dtype, self.shape = dataset, dataset.dtype, dataset.shape[1:]
        self.rows = len(dataset)
        self.coder = coder_of(codec)
        self.descriptor = dataset.file.id.get_vfd_handle()
        self.per_chunk = dataset.chunks[0]
        self.row_size = math.prod(self.shape) * self.dtype.itemsize
        found: list[Any] = []
        if hasattr(dataset.id, "chunk_iter"):
            dataset.id.chunk_iter(found.append)
        else:
            found += map(dataset.id.get_chunk_info, range(dataset.id.get_num_chunks()))
        self.chunks = {info.chunk_offset[0] // self.per_chunk: info for info in found}

    def in_threads(self, work: Callable[[Any], object], items: list[Any], size: int) -> None:
        """Small pieces lose more to handing over the interpreter's lock than threads gain."""
        for_each(SETTINGS["threads"] if size >= (16 << 10 if self.coder else 256 << 10) else 1, work, items)

    def copy(self, row: int, out: Any) -> None:
        chunk, within = divmod(row, self.per_chunk)
        os.preadv(self.descriptor, [out], self.chunks[chunk].byte_offset + within * self.row_size)

    def decompress(self, chunk: int, out: Any = None) -> Any:
        info = self.chunks[chunk]
        data = os.pread(self.descriptor, info.size, info.byte_offset)
        # The library skips a filter that cannot shrink a chunk.
        if info.filter_mask or out is None:
            rows = data if info.filter_mask else self.coder.decode(data)
            return np.frombuffer(rows, self.dtype).reshape(-1, *self.shape)
        self.coder.decode(data, out)
        return out

    def read(self, start: int, stop: int) -> Any:
        out = np.empty((stop - start, *self.shape), self.dtype)

        def one(span: tuple[int, int]) -> None:
            first, end = span
            part, (chunk, within) = out[first - start : end - start], divmod(first, self.per_chunk)
            if not self.coder:
                self.copy(first, part)
            elif (rows := self.decompress(chunk, part if end - first == self.per_chunk else None)) is not part:
                part[...] = rows[within : within + end - first]

        spans = list(pieces(start, stop, self.per_chunk))
        if not self.coder:
            step = max(LONGEST_READ // self.row_size, 1)
            spans = [(at, min(at + step, end)) for first, end in spans for at in range(first, end, step)]
        self.in_threads(one, spans, out.nbytes // len(spans))
        return out

    def scatter(self, wanted: dict[int, list[tuple[Any, Any, Any]]]) -> None:
        """Decodes each chunk once, and does `target[place] = chunk[within]` for all that want a part of it."""

        def one(chunk: int) -> None:
            decoded = self.decompress(chunk)
            for target, place, within in wanted[chunk]:
                target[place] = decoded[within]

        self.in_threads(one, list(wanted), self.per_chunk * self.row_size)

    def take(self, rows: list[int]) -> Any:
        if max(rows) >= self.rows:
            raise IndexError(f"there is no row {max(rows)} among {self.rows}")
        out, wanted = np.empty((len(rows), *self.shape), self.dtype), defaultdict(list)
        if not self.coder:
            places = out.reshape(-1).view(np.uint8).data
            for place, row in enumerate(rows):
                self.copy(row, places[place * self.row_size : (place + 1) * self.row_size])
            return out
        for place, row in enumerate(rows):
            wanted[row // self.per_chunk].append((out, place, row % self.per_chunk))
        self.scatter(wanted)
        return out

    def regions(self, boxes: list[tuple[slice, ...]]) -> list[Any]:
        out, wanted = [np.empty([s.stop - s.start for s in box], self.dtype) for box in boxes], defaultdict(list)
        for (rows, *within), part in zip(boxes, out, strict=True):
            for first, end in pieces(rows.start, rows.stop, self.per_chunk):
                chunk, offset = divmod(first, self.per_chunk)
                place = slice(first - rows.start, end - rows.start)
                wanted[chunk].append((part, place, (slice(offset, offset + end - first), *within)))
        self.scatter(wanted)
        return out


def direct_readers(datasets: dict[str, Any]) -> dict[str, DirectReader]:
    """For those datasets whose chunks are whole rows of numbers, with one known filter or none."""
    readers = {}
    for name, dataset in datasets.items():
        properties = dataset.id.get_create_plist()
        filters = [properties.get_filter(index)[0] for index in range(properties.get_nfilters())]
        codecs = [FILTERS.get(number) for number in filters] or ["none"]
        is_plain = dataset.chunks and dataset.chunks[1:] == dataset.shape[1:] and not dataset.dtype.hasobject
        if is_plain and len(codecs) == 1 and codecs[0]:
            readers[name] = DirectReader(dataset, codecs[0])
    return readers
