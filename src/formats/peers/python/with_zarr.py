"""zarr-python, through its asynchronous API, so that the fields' I/O overlaps."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numcodecs.blosc
import zarr
from zarr.api import asynchronous
from zarr.buffer.cpu import NDBuffer
from zarr.dtype import VariableLengthBytes

import spec as base
import zarr_layout
from spec import Box, Column, Field, Rows, Spec


def version() -> str:
    return f"zarr-python {zarr.__version__}, numcodecs {numcodecs.__version__}"


@cache
def event_loop(spec: Spec) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    # The library does its file I/O and its coding in the loop's default executor.
    loop.set_default_executor(ThreadPoolExecutor(spec.threads))
    numcodecs.blosc.use_threads = False
    zarr.config.set({"async.concurrency": int(spec.settings["concurrency"]), "array.write_empty_chunks": True})
    return loop


def together(spec: Spec, jobs: Iterable[Awaitable[Any]]) -> list[Any]:
    async def gather() -> list[Any]:
        return await asyncio.gather(*jobs)

    return event_loop(spec).run_until_complete(gather())


class Writer:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        (group,) = together(spec, [asynchronous.create_group(store=spec.path)])

        def create(field: Field) -> Any:
            return group.create_array(
                field.name,
                shape=(spec.rows, *field.shape),
                dtype=VariableLengthBytes() if field.is_bytes else field.dtype,
                chunks=spec.chunk(field),
                shards=zarr_layout.shard(spec, field),
                compressors=zarr_layout.compressors(spec, field),
                chunk_key_encoding=zarr_layout.key_encoding(spec),
            )

        self.arrays = together(spec, map(create, spec.fields))

    def append(self, start: int, columns: list[Column]) -> None:
        rows = slice(start, start + len(columns[0]))
        together(self.spec, (array.setitem(rows, column) for array, column in zip(self.arrays, columns, strict=True)))

    def finish(self) -> None:
        """Each append was complete when it returned."""


class Reader(base.Reader):
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        places = (spec.path / field.name for field in spec.fields)
        self.arrays = together(spec, (asynchronous.open_array(store=at, mode="r", zarr_format=3) for at in places))

    def select(self, parts: Iterable[tuple[Any, Any]], out: list[Column]) -> Sequence[Column]:
        reads = (
            array.get_orthogonal_selection(selection, out=NDBuffer.from_numpy_array(place))
            for (array, selection), place in zip(parts, out, strict=True)
        )
        return together(self.spec, reads)

    def read(self, start: int, stop: int, out: list[Column]) -> Sequence[Column]:
        return self.select(((array, slice(start, stop)) for array in self.arrays), out)

    def gather(self, rows: Rows, out: list[Column]) -> Sequence[Column]:
        return self.select(((array, rows) for array in self.arrays), out)

    def regions(self, boxes: list[Box], out: list[Column]) -> Sequence[Column]:
        return self.select(((self.arrays[0], box) for box in boxes), out)
