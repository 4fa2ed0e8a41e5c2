import json
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.fields import describe, row_count, write_npy_header
from .names import PER_FOLDER, file_of


def version() -> str:
    return f"NumPy {np.__version__}"


def write_files(path: str, field: dict[str, Any], column: Any, start: int) -> None:
    for row, value in enumerate(column, start):
        name = file_of(path, field, row)
        if row % PER_FOLDER == 0:
            os.makedirs(os.path.dirname(name))
        with open(name, "wb") as file:
            if "extension" in field:
                file.write(value.encode() if isinstance(value, str) else value)
            else:
                np.save(file, value)


def write(path: str, batches: Iterable[Batch], spec: Any, start: int = 0) -> None:
    fields = [describe(field) for field in spec.fields]
    Path(path).mkdir(exist_ok=start > 0)
    Path(path, "fields.json").write_text(json.dumps({"format": "files", "rows": spec.rows, "fields": fields}))
    with ExitStack() as stack:
        tables = {}
        for field in spec.fields:
            if SETTINGS["scalars"] == "table" and field.kind == "array" and not field.shape:
                tables[field.name] = stack.enter_context(open(f"{path}/{field.name}.npy", "wb"))
                write_npy_header(tables[field.name], field.dtype, (spec.rows,))
        for batch in batches:
            for described in fields:
                if (name := described["name"]) in tables:
                    batch[name].tofile(tables[name])
                else:
                    write_files(path, described, batch[name], start)
            start += row_count(batch)


def append(path: str, batch: Batch, spec: Any) -> None:
    write(path, [batch], spec, spec.rows - row_count(batch))
