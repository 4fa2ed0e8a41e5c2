import math
import os
from collections.abc import Iterable
from importlib import metadata
from typing import Any

import lance
import numpy as np
import pyarrow as pa

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.arrow_write import metadata_of, varying_array, varying_type
from ..shared.bucket import object_store_options


def version() -> str:
    return f"pylance {metadata.version('pylance')}, pyarrow {pa.__version__}"


def schema_of(spec: Any) -> Any:
    """A row's array is a list of fixed size, as Lance's own tensors are."""
    codec, _, level = spec.codec.partition(":")
    coding = {"lance-encoding:compression": codec} if codec != "none" or SETTINGS["plain"] else {}
    coding |= {"lance-encoding:compression-level": level} if level else {}

    def type_of(field: Any) -> Any:
        if field.kind != "array":
            return varying_type(field)
        element = pa.from_numpy_dtype(np.dtype(field.dtype))
        return pa.list_(element, math.prod(field.shape)) if field.shape else element

    columns = [pa.field(field.name, type_of(field), nullable=False, metadata=coding) for field in spec.fields]
    return pa.schema(columns, metadata_of(spec))


def record_batch(schema: Any, batch: Batch) -> Any:
    def array(kind: Any, column: Any) -> Any:
        if isinstance(column, list):
            return varying_array(column, kind)
        values = pa.array(column.reshape(-1))
        return pa.FixedSizeListArray.from_arrays(values, type=kind) if column.ndim > 1 else values

    return pa.RecordBatch.from_arrays([array(column.type, batch[column.name]) for column in schema], schema=schema)


def write(path: str, batches: Iterable[Batch], spec: Any, mode: str = "create") -> None:
    os.environ.setdefault("LANCE_CPU_THREADS", str(spec.threads))
    schema = schema_of(spec)
    rows = pa.RecordBatchReader.from_batches(schema, (record_batch(schema, batch) for batch in batches))
    files: Any = {"max_rows_per_file": spec.shard[0]} if spec.shard else {}
    lance.write_dataset(rows, path, schema, mode, storage_options=object_store_options() if spec.s3 else None, **files)


def append(path: str, batch: Batch, spec: Any) -> None:
    write(path, [batch], spec, "append")
