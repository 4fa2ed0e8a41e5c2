from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.arrow_write import files, schema_of
from .bucket import arrow_file_system


def version() -> str:
    return f"pyarrow {pa.__version__}"


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    schema = schema_of(spec)
    codec, _, level = spec.codec.partition(":")
    options = {
        "compression": codec,
        "compression_level": int(level) if level else None,
        "data_page_size": SETTINGS["page_size"],
        "use_dictionary": SETTINGS["dictionary"],
        "write_statistics": SETTINGS["statistics"],
    }
    if spec.s3:
        options["filesystem"] = arrow_file_system()
    for name, tables in files(path.removeprefix("s3://"), "parquet", batches, spec, schema):
        with pq.ParquetWriter(name, schema, **options) as writer:
            for table in tables:
                writer.write_table(table, row_group_size=len(table))
