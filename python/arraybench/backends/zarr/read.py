"""Reads a Zarr group through zarr-python."""

from functools import partial
from typing import Any

import numpy as np
import zarr

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.fields import from_bytes
from ..shared.zarr_layout import folders_in
from .loop import configure, open_array, open_bucket, run


class Store:
    def __init__(self, path: Any, fields: list[str] | None, arrays: dict[str, str] | None) -> None:
        configure()
        if SETTINGS["s3"]:
            folders = arrays or {name: name for name in SETTINGS["names"]}
            self.fields = list(fields or folders)
            opening = partial(zarr.api.asynchronous.open_array, store=open_bucket(path, True), mode="r")
            self.arrays = run(opening(path=folders[name]) for name in self.fields)
        else:
            folders = arrays or folders_in(path)
            self.fields = list(fields or folders)
            self.arrays = run(open_array(path / folders[name]) for name in self.fields)
        self.rows = self.arrays[0].shape[0]

    def as_batch(self, columns: list[Any]) -> Batch:
        if SETTINGS["text"] or SETTINGS["ragged"]:
            values = (column.tolist() if column.dtype.kind in "OT" else column for column in columns)
            return from_bytes(dict(zip(self.fields, values, strict=True)))
        else:
            return {name: c.tolist() if c.dtype == object else c for name, c in zip(self.fields, columns, strict=True)}

    def take(self, rows: list[int]) -> Batch:
        if not hasattr(zarr.AsyncArray, "get_orthogonal_selection"):  # zarr-python 3.0 lacks it.
            return self.as_batch([zarr.Array(array).oindex[np.array(rows)] for array in self.arrays])
        return self.as_batch(run(array.get_orthogonal_selection(np.array(rows)) for array in self.arrays))

    def read(self, start: int, stop: int) -> Batch:
        return self.as_batch(run(array.getitem(slice(start, stop)) for array in self.arrays))

    def regions(self, field: str, boxes: list[tuple[slice, ...]]) -> Any:
        return run(map(self.arrays[self.fields.index(field)].getitem, boxes))
