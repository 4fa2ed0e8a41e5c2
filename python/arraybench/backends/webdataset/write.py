import gzip
import io
from collections.abc import Iterable
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import webdataset

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.fields import bytes_of, row_count, write_npy_header
from ..shared.shards import pieces, row_bytes, shard_path


def version() -> str:
    return f"webdataset {metadata.version('webdataset')}"


def npy_bytes(array: Any) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def encode(member: str, column: Any) -> list[Any]:
    if isinstance(column, list):
        return list(map(npy_bytes if member.endswith(".npy") else bytes_of, column))
    if member == "cls":
        return [b"%d" % value for value in column.tolist()] if SETTINGS["plain_bytes"] else list(column.tolist())
    if not SETTINGS["plain_bytes"]:
        return [np.asarray(row) for row in column]
    write_npy_header(header := io.BytesIO(), column.dtype, column.shape[1:])
    return row_bytes(column, header.getvalue())


def open_shard(stack: ExitStack, name: Path, gzip_level: str) -> Any:
    sink: Any = stack.enter_context(name.open("wb", SETTINGS["file_buffer"]))
    if gzip_level:
        sink = stack.enter_context(gzip.GzipFile("", "wb", int(gzip_level), sink, mtime=0))
    # By default each member gets the time with its fraction, which needs an extended header of 1 KiB.
    mtime = 0 if SETTINGS["fixed_mtime"] else None
    return stack.enter_context(webdataset.TarWriter(sink, encoder=not SETTINGS["plain_bytes"], mtime=mtime))


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    level = spec.codec.partition(":")[2]
    per_shard, members = SETTINGS["standalone_shard_rows"], SETTINGS["members"]
    Path(path).mkdir()
    with ExitStack() as shard:
        start = 0
        for batch in batches:
            stop = start + row_count(batch)
            for first, end in pieces(start, stop, per_shard):
                if first % per_shard == 0:
                    shard.close()
                    name = shard_path(
                        Path(path), first // per_shard, spec.rows, per_shard, "tar.gz" if level else "tar"
                    )
                    tar = open_shard(shard, name, level)
                columns = [
                    encode(member, batch[field][first - start : end - start]) for field, member in members.items()
                ]
                for row, *values in zip(range(first, end), *columns, strict=True):
                    tar.write(dict(zip(members.values(), values, strict=True), __key__=f"{row:09}"))
            start = stop
