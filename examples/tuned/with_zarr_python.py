"""Zarr through zarr-python, with the settings of `tuned`."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import zarr
from stopwatch import CHUNK, THREADS, Columns, Reader, run
from zarr.api import asynchronous

zarr.config.set({"async.concurrency": 64, "array.write_empty_chunks": True})
LOOP = asyncio.new_event_loop()
LOOP.set_default_executor(ThreadPoolExecutor(THREADS))


def gather(jobs: Iterable[Any]) -> list[Any]:
    async def all_at_once() -> list[Any]:
        return await asyncio.gather(*jobs)

    return LOOP.run_until_complete(all_at_once())


def write(path: str, columns: Columns) -> None:
    keys: Any = {"name": "default", "configuration": {"separator": "."}}
    arrays = gather(
        asynchronous.create_array(
            f"{path}/{name}",
            shape=column.shape,
            dtype=column.dtype,
            chunks=(CHUNK, *column.shape[1:]),
            compressors=None,
            chunk_key_encoding=keys,
        )
        for name, column in columns.items()
    )
    for start in range(0, len(columns["label"]), CHUNK):
        rows = slice(start, start + CHUNK)
        gather(array.setitem(rows, column[rows]) for array, column in zip(arrays, columns.values(), strict=True))


def open_store(path: str) -> Reader:
    names = ("image", "label")
    arrays = gather(asynchronous.open_array(store=f"{path}/{name}", mode="r", zarr_format=3) for name in names)
    return lambda rows: dict(zip(names, gather(array.get_orthogonal_selection(rows) for array in arrays), strict=True))


run(write, open_store)
