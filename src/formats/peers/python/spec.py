"""What a library is told about a store, the data that goes in it, and the readers' base class."""

import math
import mmap
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

# Rows of one field. Those of a bytes field are an object array of `bytes`.
Column = NDArray[Any]
Rows = NDArray[np.int64]
Box = tuple[slice, ...]
T = TypeVar("T")

# The libraries take `bytes`. A field larger than this stays in shared memory, and is copied batch by batch.
COPIED_AHEAD = 256 << 20


class UnsupportedError(Exception):
    """The library cannot do what the case asks."""


class Field:
    def __init__(self, described: dict[str, Any]) -> None:
        dtype = described.get("dtype")
        self.described = described
        self.name: str = described["name"]
        self.shape: tuple[int, ...] = tuple(described["shape"])
        self.extension: str | None = described.get("extension")
        self.is_bytes = dtype is None
        self.dtype: np.dtype[Any] = np.dtype(object if dtype is None else f"<{dtype[0]}{int(dtype[1:]) // 8}")
        self.is_one_integer = self.dtype.kind in "iu" and not self.shape
        self.elements = math.prod(self.shape)
        self.row_size = self.elements * self.dtype.itemsize

    def rows_in(self, data: Any) -> Column:
        """A view of the rows in a buffer."""
        return np.frombuffer(data, self.dtype).reshape(-1, *self.shape)


class Spec:
    def __init__(self, job: dict[str, Any]) -> None:
        params = job["case"]["params"]
        self.path = Path(job["store"])
        self.fields = [Field(field) for field in job["input"]["fields"]]
        self.rows: int = params["rows"]
        self.threads: int = params["threads"]
        self.settings: dict[str, str] = job["settings"]
        self.codec, _, level = params["codec"].partition(":")
        self.level = int(level or 5)
        self._chunk, self._shard = params["chunk"], params.get("shard")
        self.splits_rows = tuple(self._chunk[1:]) != self.fields[0].shape

    def flag(self, key: str) -> bool:
        return self.settings[key] == "true"

    def _fit(self, shape: list[int], field: Field) -> tuple[int, ...]:
        return tuple(shape) if field is self.fields[0] else (shape[0], *field.shape)

    def chunk(self, field: Field) -> tuple[int, ...]:
        return self._fit(self._chunk, field)

    def shard(self, field: Field) -> tuple[int, ...] | None:
        return None if self._shard is None else self._fit(self._shard, field)

    def each(self, work: Callable[[T], object], items: Sequence[T]) -> None:
        """Does `work` on every item, on the case's threads."""
        count = min(self.threads, len(items))
        remaining = iter(items)

        def drain() -> None:
            for item in remaining:
                work(item)

        helpers = [_pool(self.threads - 1).submit(drain) for _ in range(count - 1)]
        drain()
        for helper in helpers:
            helper.result()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def aligned(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    """The range, cut at the multiples of `step`."""
    while start < stop:
        end = min((start // step + 1) * step, stop)
        yield start, end
        start = end


def objects(values: Sequence[Any]) -> Column:
    return np.fromiter(values, object, len(values))


def _map(path: str) -> mmap.mmap | bytes:
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size == 0:
            return b""
        return mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ)


class Table:
    """The source, in the memory that all workers share. Row `r` is held at `r % period`."""

    def __init__(self, shared: dict[str, Any]) -> None:
        self.period: int = shared["period"]
        self.columns: list[Column] = []
        for field, (data_path, offsets_path) in zip(map(Field, shared["fields"]), shared["columns"], strict=True):
            data = _map(data_path)
            if field.is_bytes:
                offsets = np.frombuffer(_map(offsets_path), "<u8").tolist()
                source = data if len(data) <= COPIED_AHEAD else memoryview(data)
                self.columns.append(objects([source[start:end] for start, end in pairwise(offsets)]))
            else:
                self.columns.append(field.rows_in(data))

    def batch(self, start: int, stop: int) -> list[Column]:
        first = start % self.period
        parts = (column[first : first + stop - start] for column in self.columns)
        return [objects(list(map(bytes, part))) if isinstance(part[0], memoryview) else part for part in parts]


class Reader:
    """An open store. Each method may fill `out` and return it, or return arrays of the library's own."""

    def read(self, start: int, stop: int, out: list[Column]) -> Sequence[Column]:
        raise NotImplementedError

    def gather(self, rows: Rows, out: list[Column]) -> Sequence[Column]:
        raise NotImplementedError

    def regions(self, boxes: list[Box], out: list[Column]) -> Sequence[Column]:
        """One array for each box of the first field. Without it, whole rows are read and cropped."""
        raise NotImplementedError

    def close(self) -> None:
        """Runs outside the timer."""
