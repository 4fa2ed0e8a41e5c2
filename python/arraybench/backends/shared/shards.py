"""Cutting rows into chunks and shards."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .fields import bytes_of


def pieces(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    """The range, cut at the multiples of `step`."""
    while start < stop:
        end = min((start // step + 1) * step, stop)
        yield start, end
        start = end


def shard_path(folder: Path, shard: int, rows: int, per_shard: int, extension: str) -> Path:
    """Names have one length, so that they sort in order."""
    return folder / f"{shard:0{max(len(str((rows - 1) // per_shard)), 4)}}.{extension}"


def row_bytes(column: Any, prefix: bytes = b"") -> list[bytes]:
    if isinstance(column, list):
        return list(map(bytes_of, column))
    data, size = column.tobytes(), column.nbytes // len(column)
    return [prefix + data[at : at + size] for at in range(0, len(data), size)]
