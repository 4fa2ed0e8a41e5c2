import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.fields import row_count, write_npy_header


def version() -> str:
    return f"NumPy {np.__version__}"


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    appends = SETTINGS["append"]
    Path(path).mkdir()
    with ExitStack() as stack:

        def create(field: Any) -> Any:
            name, shape = f"{path}/{field.name}.npy", (spec.rows, *field.shape)
            if not appends:
                return np.lib.format.open_memmap(name, "w+", field.dtype, shape)
            file = stack.enter_context(open(name, "wb"))
            write_npy_header(file, field.dtype, shape)
            return file

        files = {field.name: create(field) for field in spec.fields}
        start = 0
        for batch in batches:
            rows = slice(start, start := start + row_count(batch))
            for name, column in batch.items():
                if appends:
                    column.tofile(files[name])
                else:
                    files[name][rows] = column


def append(path: str, batch: Batch, spec: Any) -> None:
    """NumPy leaves room in a header for the number of rows to grow."""
    for field in spec.fields:
        with open(f"{path}/{field.name}.npy", "r+b") as file:
            write_npy_header(file, field.dtype, (spec.rows, *field.shape))
            file.seek(0, os.SEEK_END)
            batch[field.name].tofile(file)
