"""Reads a TileDB array, or a group of them, through TileDB-Py."""

import json
import os
from functools import cache
from typing import Any

import numpy as np
import tiledb

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.fields import numpy_type, value_of
from .config import config


@cache
def context(process: int) -> Any:
    """One for each process, and kept for good: the child of a fork crashes if it frees one of its parent's."""
    return tiledb.Ctx(config())


def column_of(field: dict[str, Any], cells: Any) -> Any:
    if "dtype" not in field:
        return [value_of(field, cell) for cell in cells]
    return np.frombuffer(np.ascontiguousarray(cells), numpy_type(field)).reshape(-1, *field["shape"])


class Store:
    def __init__(self, path: Any, fields: list[str] | None, arrays: None) -> None:
        if SETTINGS["s3"]:
            ctx = tiledb.Ctx(config())  # A shared one would answer from its cache of S3.
            self.is_group = tiledb.object_type(path, ctx) == "group"
            places = [f"{path}/{name}" for name in SETTINGS["names"]] if self.is_group else [path]
        else:
            ctx = context(os.getpid())
            self.is_group = (path / "__tiledb_group.tdb").exists()
            places = sorted(schema.parent for schema in path.glob("*/__schema")) if self.is_group else [path]
        opened = [tiledb.open(str(place), ctx=ctx) for place in places]
        known = {field["name"]: (array, field) for array in opened for field in json.loads(array.meta["fields"])}
        self.fields = {name: known[name] for name in fields or known}
        self.rows = opened[0].shape[0]
        # One query of an array fetches all its fields that are wanted.
        wanted = [(array, [name for name, (of, _) in self.fields.items() if of is array]) for array in opened]
        self.queries = [array.query(attrs=names) if fields else array for array, names in wanted if names]

    def select(self, rows: Any) -> Batch:
        cells = {name: column for query in self.queries for name, column in query.multi_index[rows].items()}
        return {name: column_of(field, cells[name]) for name, (_, field) in self.fields.items()}

    def take(self, rows: list[int]) -> Batch:
        distinct, places = np.unique(rows, return_inverse=True)
        columns = self.select(distinct).items()
        return {name: [c[place] for place in places] if isinstance(c, list) else c[places] for name, c in columns}

    def read(self, start: int, stop: int) -> Batch:
        return self.select(slice(start, stop - 1))

    def regions(self, field: str, boxes: list[tuple[slice, ...]]) -> list[Any]:
        if not self.is_group:
            raise NotImplementedError("a cell is a whole row")
        array, described = self.fields[field]
        return [array[box][field].view(numpy_type(described)) for box in boxes]
