"""Reads one `.b2nd` file for each field, through python-blosc2."""

from pathlib import Path
from typing import Any

import blosc2
import numpy as np

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS


def open_array(file: Path) -> Any:
    threads = blosc2.DParams(nthreads=SETTINGS["threads"])
    return blosc2.open(str(file), mode="r", mmap_mode="r" if SETTINGS["memory_map"] else None, dparams=threads)


class Store:
    def __init__(self, path: Path, fields: list[str] | None, arrays: dict[str, str] | None) -> None:
        files = arrays or {file.stem: file.name for file in sorted(path.iterdir()) if file.suffix == ".b2nd"}
        if not files:
            raise FileNotFoundError(f"{path} has no .b2nd files")
        self.arrays = {name: open_array(path / files[name]) for name in fields or files}
        self.rows = next(iter(self.arrays.values())).shape[0]

    def take(self, rows: list[int]) -> Batch:
        return {name: array[np.array(rows)] for name, array in self.arrays.items()}

    def read(self, start: int, stop: int) -> Batch:
        return {name: array[start:stop] for name, array in self.arrays.items()}

    def regions(self, field: str, boxes: list[tuple[slice, ...]]) -> list[Any]:
        return [self.arrays[field][box] for box in boxes]
