import json
from collections.abc import Iterable
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import tfrecord

from ...reader.batches import Batch
from ..shared import fields
from ..shared.options import shard_rows
from ..shared.shards import pieces, row_bytes, shard_path


def version() -> str:
    return f"tfrecord {metadata.version('tfrecord')}, protobuf {metadata.version('protobuf')}"


def describe(field: Any) -> dict[str, Any]:
    """An Example cannot say what its bytes are."""
    if field.kind != "array":
        return fields.describe(field) | {"feature": "bytes", "dtype": None}
    feature = "int64" if "int" in field.dtype and not field.shape else "bytes"
    return {"name": field.name, "feature": feature, "dtype": field.dtype, "shape": field.shape}


def features(field: dict[str, Any], column: Any) -> list[tuple[Any, str]]:
    if field["feature"] == "int64":
        return [(value, "int") for value in column.astype(np.int64).tolist()]
    return [(value, "byte") for value in row_bytes(column)]


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    folder, per_shard = Path(path), shard_rows(spec)
    described = {field.name: describe(field) for field in spec.fields}
    folder.mkdir()
    (folder / "fields.json").write_text(json.dumps({"rows": spec.rows, "fields": list(described.values())}))
    start = 0
    for batch in batches:
        stop = start + fields.row_count(batch)
        for first, end in pieces(start, stop, per_shard):
            shard = shard_path(folder, first // per_shard, spec.rows, per_shard, "tfrecord")
            if first % per_shard == 0:
                writer, offsets = tfrecord.TFRecordWriter(str(shard)), [0]
            columns = (features(field, batch[name][first - start : end - start]) for name, field in described.items())
            for row in zip(*columns, strict=True):
                writer.write(dict(zip(described, row, strict=True)))
                offsets.append(writer.file.tell())
            if end % per_shard == 0 or end == spec.rows:
                writer.close()
                shard.with_suffix(".idx").write_text("".join(f"{at} {to - at}\n" for at, to in pairwise(offsets)))
        start = stop
