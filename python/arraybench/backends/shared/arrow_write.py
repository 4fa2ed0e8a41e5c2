"""Turning batches into Arrow's tables, for Arrow IPC, Parquet and Lance."""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...reader.batches import Batch
from .fields import describe
from .shards import pieces, shard_path


def varying_type(field: Any) -> Any:
    return pa.large_string() if field.kind == "text" else pa.large_binary()


def varying_array(column: list[Any], kind: Any) -> Any:
    return pa.array([row.tobytes() if isinstance(row, np.ndarray) else row for row in column], kind)


def metadata_of(spec: Any) -> dict[str, str]:
    return {"arraybench": json.dumps([describe(field) for field in spec.fields])}


def schema_of(spec: Any) -> Any:
    """A row's array is one binary value, which is read in one piece where a list is decoded element by element."""
    if spec.options.get("form") == "native":
        raise ValueError("only advise times form=native from Python, on a store that convert writes")

    def column(field: Any) -> Any:
        if field.kind != "array":
            return varying_type(field)
        dtype = np.dtype(field.dtype)
        return pa.binary(dtype.itemsize * math.prod(field.shape)) if field.shape else pa.from_numpy_dtype(dtype)

    return pa.schema([pa.field(field.name, column(field), nullable=False) for field in spec.fields], metadata_of(spec))


def record_batch(schema: Any, batch: Batch) -> Any:
    def array(kind: Any, column: Any) -> Any:
        if isinstance(column, list):
            return varying_array(column, kind)
        return pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(np.ascontiguousarray(column))])

    return pa.RecordBatch.from_arrays([array(column.type, batch[column.name]) for column in schema], schema=schema)


def chunks(batches: Iterable[Batch], spec: Any, schema: Any) -> Iterator[tuple[int, Any]]:
    """Each chunk's first row and its table. The library cannot add to a chunk, so its start waits here."""
    start, waiting = 0, []
    for batch in batches:
        rows = record_batch(schema, batch)
        for first, end in pieces(start, start + len(rows), spec.chunk[0]):
            waiting.append(rows.slice(first - start, end - first))
            if end % spec.chunk[0] == 0 or end == spec.rows:
                yield first, pa.Table.from_batches(waiting).combine_chunks()
                waiting = []
        start += len(rows)


def files(path: str, extension: str, batches: Iterable[Batch], spec: Any, schema: Any) -> Iterator[tuple[str, Any]]:
    """Each file's name, and the tables of its chunks."""
    per_file = spec.shard[0] if spec.shard else spec.rows
    if spec.shard and not spec.s3:
        Path(path).mkdir()
    for number, own in groupby(chunks(batches, spec, schema), lambda chunk: chunk[0] // per_file):
        name = str(shard_path(Path(path), number, spec.rows, per_file, extension)) if spec.shard else path
        yield name, (table for _, table in own)
