"""The `tfrecord` package, which needs no TensorFlow. It writes the checksums, and never checks them."""

import json
import os
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import numpy as np
import tfrecord
from tfrecord import example_pb2

import shards
from spec import Column, Field, Rows, Spec

# The bytes before and after a record's message.
HEADER, FOOTER = 12, 4
# With more shards than this, none is kept open.
OPEN_FILES = 256


def version() -> str:
    return f"tfrecord {metadata.version('tfrecord')}, protobuf {metadata.version('protobuf')}"


class Writer(shards.Writer):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        fields = [
            {
                "name": field.name,
                "feature": "int64" if field.is_one_integer else "bytes",
                "dtype": None if field.is_bytes else field.dtype.name,
                "shape": field.shape,
            }
            for field in spec.fields
        ]
        (spec.path / "fields.json").write_text(json.dumps({"rows": spec.rows, "fields": fields}))

    def begin(self, shard: int) -> None:
        self.writer = tfrecord.TFRecordWriter(str(shards.path(self.spec, shard, "tfrecord")))
        self.offsets = [0]

    def write(self, first: int, columns: list[Column]) -> None:
        def features(field: Field, column: Column) -> list[tuple[Any, str]]:
            if field.is_one_integer:
                return [(value, "int") for value in column.astype(np.int64).tolist()]
            return [(value, "byte") for value in shards.row_bytes(field, column)]

        names, write, tell = [field.name for field in self.spec.fields], self.writer.write, self.writer.file.tell
        for row in zip(*map(features, self.spec.fields, columns), strict=True):
            write(dict(zip(names, row, strict=True)))
            self.offsets.append(tell())

    def end(self, shard: int) -> None:
        self.writer.close()
        lines = (f"{start} {end - start}\n" for start, end in zip(self.offsets, self.offsets[1:], strict=False))
        shards.path(self.spec, shard, "idx").write_text("".join(lines))


class Reader(shards.Reader):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.example = example_pb2.Example()
        self.kinds = [(field.name, field.is_one_integer) for field in spec.fields]
        self.indexes: dict[int, Any] = {}
        self.files: dict[int, int] = {}

    def parse(self, message: Any) -> Sequence[Any]:
        self.example.ParseFromString(message)
        found = self.example.features.feature
        return [(found[name].int64_list if number else found[name].bytes_list).value[0] for name, number in self.kinds]

    def stream(self, shard: int) -> shards.Stream:
        yield from map(self.parse, tfrecord.tfrecord_iterator(str(shards.path(self.spec, shard, "tfrecord"))))

    def column(self, field: Field, values: Sequence[Any]) -> Column:
        if field.is_one_integer:
            return np.array(values, np.int64).astype(field.dtype)
        return shards.from_bytes(field, values)

    def record(self, shard: int, place: int) -> Sequence[Any]:
        """The package uses its index only to choose where to start, so this seeks by hand."""
        if shard not in self.indexes:
            self.indexes[shard] = np.loadtxt(shards.path(self.spec, shard, "idx"), np.int64, ndmin=2)
        if shard not in self.files:
            if len(self.files) == OPEN_FILES:
                os.close(self.files.popitem()[1])
            self.files[shard] = os.open(shards.path(self.spec, shard, "tfrecord"), os.O_RDONLY)
        offset, length = self.indexes[shard][place].tolist()
        return self.parse(os.pread(self.files[shard], length - HEADER - FOOTER, offset + HEADER))

    def gather(self, rows: Rows, out: list[Column]) -> Sequence[Column]:
        size = shards.per_shard(self.spec)
        return self.columns([self.record(*divmod(row, size)) for row in rows.tolist()])

    def read(self, start: int, stop: int, out: list[Column]) -> Sequence[Column]:
        in_order = start == self.next or start % shards.per_shard(self.spec) == 0
        return super().read(start, stop, out) if in_order else self.gather(np.arange(start, stop), out)

    def close(self) -> None:
        super().close()
        while self.files:
            os.close(self.files.popitem()[1])
