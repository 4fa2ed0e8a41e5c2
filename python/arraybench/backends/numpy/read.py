"""Reads one `.npy` file for each field, through NumPy's memory maps."""

import math
import mmap
from pathlib import Path
from typing import Any

import numpy as np

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS


def open_array(file: Path) -> Any:
    array = np.load(file, mmap_mode="r")
    if not SETTINGS["read_ahead"]:
        if math.prod(array.shape[1:]) > 1:
            array.base.madvise(mmap.MADV_RANDOM)
    if SETTINGS["take"]:
        # A plain view of the map spares each request the Python code of `np.memmap`.
        return np.asarray(array)
    else:
        return array


class Store:
    def __init__(self, path: Path, fields: list[str] | None, arrays: dict[str, str] | None) -> None:
        files = arrays or {file.stem: file.name for file in sorted(path.iterdir()) if file.suffix == ".npy"}
        if not files:
            raise FileNotFoundError(f"{path} has no .npy files")
        self.arrays = {name: open_array(path / files[name]) for name in fields or files}
        self.rows = len(next(iter(self.arrays.values())))

    def take(self, rows: list[int]) -> Batch:
        if SETTINGS["take"]:
            indices = np.array(rows)
            return {name: array.take(indices, axis=0) for name, array in self.arrays.items()}
        else:
            return {name: array[rows] for name, array in self.arrays.items()}

    def read(self, start: int, stop: int) -> Batch:
        return {name: np.array(array[start:stop]) for name, array in self.arrays.items()}

    def regions(self, field: str, boxes: list[tuple[slice, ...]]) -> list[Any]:
        array = self.arrays[field]
        return [np.array(array[box]) for box in boxes]
