from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from ...reader.batches import Batch
from ..shared.arrow_write import files, schema_of


def version() -> str:
    return f"pyarrow {pa.__version__}"


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    schema = schema_of(spec)
    codec, _, level = spec.codec.partition(":")
    pa.set_cpu_count(spec.threads)
    compression = None if codec == "none" else pa.Codec(codec, int(level) if level else None)
    options = pa.ipc.IpcWriteOptions(compression=compression)
    for name, tables in files(path, "arrow", batches, spec, schema):
        with pa.OSFile(name, "wb") as file, pa.ipc.new_file(file, schema, options=options) as writer:
            for table in tables:
                writer.write_table(table)
