import importlib
from collections.abc import Iterable
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.api import asynchronous

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.fields import bytes_of, row_count, stored_fields
from ..shared.options import suits_pcodec
from ..shared.zarr_layout import compressors, shard_of
from .loop import configure, open_bucket, run

zarr.config.set({"array.write_empty_chunks": True})


def version() -> str:
    return f"zarr-python {zarr.__version__}, numcodecs {numcodecs.__version__}"


def columns_of(batch: Batch, spec: Any) -> list[Any]:
    def column_of(field: Any) -> Any:
        rows = batch[field.name]
        return (
            rows
            if field.kind == "array"
            else np.fromiter(rows if field.kind == "text" else map(bytes_of, rows), object)
        )

    return list(map(column_of, spec.fields))


def create_array(group: Any, spec: Any, field: Any) -> Any:
    dtype = np.dtype(field.dtype or "uint8")
    delta = {"name": "numcodecs.delta", "configuration": {"dtype": dtype.str}}
    shuffle = {"name": "numcodecs.shuffle", "configuration": {"elementsize": dtype.itemsize}}
    # Blosc shuffles inside.
    shuffles = "shuffle" in field.filter and not spec.codec.startswith("blosc")
    coding: dict[str, Any] = {"compressors": [shuffle] * shuffles}
    if not spec.codec.startswith("pcodec"):
        coding["compressors"] += compressors(spec, field)
    elif suits_pcodec(field):
        level = int(spec.codec.partition(":")[2] or 8)
        coding["serializer"] = {"name": "numcodecs.pcodec", "configuration": {"level": level}}
    else:
        coding["compressors"] = [{"name": "zstd", "configuration": {"level": 3, "checksum": False}}]
    return group.create_array(
        field.name,
        shape=(spec.rows, *field.shape),
        # zarr 3.0 lacks this module, and runs the other fields without it.
        dtype=str
        if field.kind == "text"
        else field.dtype or importlib.import_module("zarr.dtype").VariableLengthBytes(),
        chunks=field.chunk,
        shards=shard_of(field),
        filters=[delta] if "delta" in field.filter else [],
        chunk_key_encoding={"name": "default", "configuration": {"separator": SETTINGS["separator"]}},
        **coding,
    )


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    configure()
    (group,) = run([asynchronous.create_group(store=open_bucket(path, False) if spec.s3 else path)])
    arrays = run(create_array(group, spec, field) for field in stored_fields(spec))
    start = 0
    for batch in batches:
        rows = slice(start, start := start + row_count(batch))
        run(array.setitem(rows, column) for array, column in zip(arrays, columns_of(batch, spec), strict=True))


def append(path: str, batch: Batch, spec: Any) -> None:
    async def extend(field: Any, column: Any) -> None:
        array = await asynchronous.open_array(store=f"{path}/{field.name}", mode="r+", zarr_format=3)
        await array.append(column)

    configure()
    run(map(extend, spec.fields, columns_of(batch, spec)))
