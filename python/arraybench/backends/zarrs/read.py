"""Reads a Zarr group through zarr-python, with the `zarrs` pipeline."""

import asyncio
import threading
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr
import zarrs  # noqa: F401

from ...reader.batches import Batch
from ...reader.forks import start_library
from ..shared.zarr_layout import rows_of, wanted_folders
from ..zarr.loop import configure, open_array, run
from .pipeline import PIPELINE

# The pipeline is a global setting, which is changed only while our arrays are opened.
OPENING = threading.Lock()


async def take_from(array: Any, rows: list[int]) -> Any:
    """The pipeline reads only consecutive rows of a file, so a chunk gives the span of its wanted rows."""
    rising = np.unique(rows)
    if rising[-1] >= array.shape[0]:
        raise IndexError(f"there is no row {rising[-1]} among {array.shape[0]}")
    by_chunk = np.split(rising, np.flatnonzero(np.diff(rising // array.chunks[0])) + 1)
    spans = [slice(int(wanted[0]), int(wanted[-1]) + 1) for wanted in by_chunk]
    covered = np.concatenate([np.arange(span.start, span.stop) for span in spans])
    if array.shards:
        found = np.concatenate(await asyncio.gather(*map(array.getitem, spans)))
    else:
        found = await array.get_orthogonal_selection(covered)
    return found[covered.searchsorted(rows)]


class Store:
    def __init__(self, path: Path, fields: list[str] | None, arrays: dict[str, str] | None) -> None:
        self.folders = wanted_folders(path, fields, arrays)
        self.rows = rows_of(next(iter(self.folders.values())))

    @cached_property
    def arrays(self) -> dict[str, Any]:
        start_library()
        configure()
        with OPENING, zarr.config.set(PIPELINE):
            return dict(zip(self.folders, run(map(open_array, self.folders.values())), strict=True))

    def take(self, rows: list[int]) -> Batch:
        return dict(zip(self.folders, run(take_from(array, rows) for array in self.arrays.values()), strict=True))

    def read(self, start: int, stop: int) -> Batch:
        columns = run(array.getitem(slice(start, stop)) for array in self.arrays.values())
        return dict(zip(self.folders, columns, strict=True))

    def regions(self, field: str, boxes: list[tuple[slice, ...]]) -> Any:
        return run(map(self.arrays[field].getitem, boxes))
