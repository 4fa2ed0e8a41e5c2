"""Reads a Lance dataset through pylance."""

import json
import os
from typing import Any

import lance

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.bucket import object_store_options
from ..shared.fields import value_of


def column_of(column: Any, field: dict[str, Any]) -> Any:
    if "ragged" in field:
        return [value_of(field, row) for row in column.to_pylist()]
    if "dtype" not in field:
        return column.to_pylist()
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return (array.flatten() if field["shape"] else array).to_numpy().reshape(-1, *field["shape"])


class Store:
    def __init__(self, path: Any, fields: list[str] | None, arrays: None) -> None:
        os.environ.setdefault("LANCE_CPU_THREADS", str(SETTINGS["threads"]))
        if SETTINGS["s3"]:
            self.dataset = lance.dataset(path, storage_options=object_store_options())
        else:
            self.dataset = lance.dataset(path)
        recorded = {field["name"]: field for field in json.loads(self.dataset.schema.metadata[b"arraybench"])}
        self.fields = {name: recorded[name] for name in fields or recorded}
        self.columns = fields and list(fields)
        self.rows = self.dataset.count_rows()

    def as_batch(self, table: Any) -> Batch:
        return {name: column_of(table.column(name), field) for name, field in self.fields.items()}

    def take(self, rows: list[int]) -> Batch:
        return self.as_batch(self.dataset.take(rows, self.columns))

    def read(self, start: int, stop: int) -> Batch:
        return self.as_batch(
            self.dataset.to_table(self.columns, offset=start, limit=stop - start, batch_size=stop - start)
        )
