import json
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

import tensorstore as ts

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.fields import row_count
from ..shared.zarr_layout import compressors, shard_of
from .context import address, context, kvstore, wait


def version() -> str:
    return f"TensorStore {metadata.version('tensorstore')}"


def open_array(folder: Any, described: dict[str, Any]) -> Any:
    """Starts to open an array, which is created unless `described` is empty."""
    array: dict[str, Any] = {**address(folder), "metadata": described, "store_data_equal_to_fill_value": True}
    if SETTINGS["s3"]:
        # As on AWS. Elsewhere it would ask about each object first, and with SeaweedFS it would go on for ever.
        array["kvstore"]["use_conditional_write"] = True
    return ts.open(array, create=bool(described), open=not described, context=context(is_writing=True))


def describe(spec: Any, field: Any) -> dict[str, Any]:
    plain = {"name": "bytes", "configuration": {"endian": "little"}}
    codecs: list[dict[str, Any]] = [plain, *compressors(spec, field)]
    if shard := shard_of(field):
        inner = {"chunk_shape": field.chunk, "codecs": codecs, "index_codecs": [plain, {"name": "crc32c"}]}
        codecs = [{"name": "sharding_indexed", "configuration": inner}]
    return {
        "shape": (spec.rows, *field.shape),
        "data_type": field.dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard or field.chunk}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": SETTINGS["separator"]}},
        "codecs": codecs,
    }


def start_write(target: Any, rows: Any) -> Any:
    return target.write(rows, can_reference_source_data_indefinitely=SETTINGS["borrow_source"])


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    root = path if spec.s3 else Path(path).absolute()
    # The library has no groups.
    group = ts.KvStore.open(kvstore(root), context=context(is_writing=True)).result()
    group["zarr.json"] = json.dumps({"zarr_format": 3, "node_type": "group"})
    folders = (f"{root}/{field.name}" if spec.s3 else Path(root, field.name) for field in spec.fields)
    arrays = wait(map(open_array, folders, (describe(spec, field) for field in spec.fields)))
    per_file = (spec.shard or spec.chunk)[0]
    start, pending = 0, None
    for batch in batches:
        stop = start + row_count(batch)
        # A file that batches fill in parts waits in a transaction, or each part would read and write it again.
        whole = stop if stop == spec.rows or not SETTINGS["transactions"] else max(stop - stop % per_file, start)
        for first, end in ((start, whole), (whole, stop)):
            if first == end:
                continue
            pending = pending or (ts.Transaction() if end > whole else None)
            wait(
                start_write(array.with_transaction(pending)[first:end], batch[field.name][first - start : end - start])
                for array, field in zip(arrays, spec.fields, strict=True)
            )
            if pending and end == whole:
                pending.commit_sync()
                pending = None
        start = stop


def append(path: str, batch: Batch, spec: Any) -> None:
    arrays = wait(open_array(Path(path, field.name).absolute(), {}) for field in spec.fields)
    grown = wait(array.resize(exclusive_max=[spec.rows, *array.shape[1:]], expand_only=True) for array in arrays)
    start = spec.rows - row_count(batch)
    wait(start_write(array[start:], batch[field.name]) for field, array in zip(spec.fields, grown, strict=True))
