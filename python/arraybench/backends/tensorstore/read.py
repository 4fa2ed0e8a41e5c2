"""Reads a Zarr group through TensorStore."""

from functools import cached_property
from typing import Any

import numpy as np
import tensorstore as ts

from ...reader.batches import Batch
from ...reader.forks import start_library
from ...reader.placeholders import SETTINGS
from ..shared.zarr_layout import rows_of, wanted_folders
from .context import address, context, wait


def open_array(folder: Any) -> Any:
    """Without `recheck_cached_data`, every read from a cache would ask whether its file has changed."""
    array = address(folder)
    if SETTINGS["chunk_cache"]:
        array |= {"cache_pool": {"total_bytes_limit": SETTINGS["chunk_cache"]}, "recheck_cached_data": "open"}
    if SETTINGS["index_cache"]:
        array |= {"metadata_cache_pool": {"total_bytes_limit": SETTINGS["index_cache"]}, "recheck_cached_data": "open"}
    return ts.open(array, read=True, context=context(is_writing=False))


def fetch(views: list[Any]) -> list[Any]:
    if SETTINGS["read_in_place"]:
        out = [np.empty(view.shape, view.dtype.numpy_dtype) for view in views]
        targets = (ts.array(place, copy=False, write=True) for place in out)
        wait(target.write(view.translate_to[0]) for target, view in zip(targets, views, strict=True))
        return out
    else:
        return wait(view.read() for view in views)


class Store:
    def __init__(self, path: Any, fields: list[str] | None, arrays: dict[str, str] | None) -> None:
        if SETTINGS["s3"]:
            names = arrays or {name: name for name in SETTINGS["names"]}
            self.folders: dict[str, Any] = {name: f"{path}/{names[name]}" for name in fields or names}
            self.rows = next(iter(self.arrays.values())).shape[0]
        else:
            self.folders = wanted_folders(path, fields, arrays)
            self.rows = rows_of(next(iter(self.folders.values())))

    @cached_property
    def arrays(self) -> dict[str, Any]:
        start_library()
        return dict(zip(self.folders, wait(map(open_array, self.folders.values())), strict=True))

    def select(self, rows: Any) -> Batch:
        return dict(zip(self.folders, fetch([array[rows] for array in self.arrays.values()]), strict=True))

    def take(self, rows: list[int]) -> Batch:
        return self.select(np.array(rows))

    def read(self, start: int, stop: int) -> Batch:
        return self.select(slice(start, stop))

    def regions(self, field: str, boxes: list[tuple[slice, ...]]) -> list[Any]:
        return fetch([self.arrays[field][box] for box in boxes])
