"""What the record formats share: a folder of shards, written and read a row at a time."""

from collections.abc import Generator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import spec as base
from spec import Column, Field, Spec, aligned, objects

Stream = Generator[Sequence[Any], None, None]


def per_shard(spec: Spec) -> int:
    return int(spec.settings["standalone_shard_rows"])


def path(spec: Spec, shard: int, extension: str) -> Path:
    digits = max(len(str((spec.rows - 1) // per_shard(spec))), 4)
    return spec.path / f"{shard:0{digits}}.{extension}"


def row_bytes(field: Field, column: Column, prefix: bytes = b"") -> list[bytes]:
    if field.is_bytes:
        return list(column)
    data, size = column.tobytes(), field.row_size
    return [prefix + data[at : at + size] for at in range(0, len(data), size)]


def from_bytes(field: Field, values: Sequence[Any]) -> Column:
    return objects(values) if field.is_bytes else field.rows_in(b"".join(values))


class Writer:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        spec.path.mkdir()

    def begin(self, shard: int) -> None:
        raise NotImplementedError

    def write(self, first: int, columns: list[Column]) -> None:
        raise NotImplementedError

    def end(self, shard: int) -> None:
        raise NotImplementedError

    def append(self, start: int, columns: list[Column]) -> None:
        size = per_shard(self.spec)
        for first, stop in aligned(start, start + len(columns[0]), size):
            if first % size == 0:
                self.begin(first // size)
            self.write(first, [column[first - start : stop - start] for column in columns])
            if stop % size == 0 or stop == self.spec.rows:
                self.end(first // size)

    def finish(self) -> None:
        """Each shard was completed with its last row."""


class Reader(base.Reader):
    """Reads on from where the last request ended, or else from the shard's start."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.next = spec, 0
        self.current: Stream | None = None

    def stream(self, shard: int) -> Stream:
        """A shard's rows, each as one stored value per field."""
        raise NotImplementedError

    def column(self, field: Field, values: Sequence[Any]) -> Column:
        raise NotImplementedError

    def columns(self, rows: list[Sequence[Any]]) -> Sequence[Column]:
        return [self.column(*pair) for pair in zip(self.spec.fields, zip(*rows, strict=True), strict=True)]

    def read(self, start: int, stop: int, out: list[Column]) -> Sequence[Column]:
        size, rows = per_shard(self.spec), list[Sequence[Any]]()
        for first, end in aligned(start, stop, size):
            shard_start = first - first % size
            if self.current is None or not shard_start < self.next <= first:
                self.close()
                self.current, self.next = self.stream(first // size), shard_start
            rows += islice(self.current, first - self.next, end - self.next)
            self.next = end
        return self.columns(rows)

    def close(self) -> None:
        if self.current is not None:
            self.current.close()
