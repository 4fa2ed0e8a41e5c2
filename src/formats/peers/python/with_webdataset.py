"""webdataset. With `plain_bytes`, rows are coded here: its own coders parse a `.npy` header per row."""

import gzip
import io
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import numpy as np
import webdataset
from webdataset.tariterators import group_by_keys, tar_file_expander

import shards
from spec import Column, Field, Spec, objects


def version() -> str:
    return f"webdataset {metadata.version('webdataset')}"


def is_class(field: Field) -> bool:
    return field.name == "label" and field.is_one_integer


def suffix(spec: Spec, field: Field) -> str:
    if not field.is_bytes:
        return "cls" if is_class(field) else f"{field.name}.npy"
    alone = sum(other.extension == field.extension for other in spec.fields) == 1
    return str(field.extension) if alone else f"{field.name}.{field.extension}"


def npy_header(field: Field) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": field.dtype.str, "fortran_order": False, "shape": field.shape}
    )
    return header.getvalue()


def shard_path(spec: Spec, shard: int) -> str:
    return str(shards.path(spec, shard, "tar" if spec.codec == "none" else "tar.gz"))


class Writer(shards.Writer):
    def begin(self, shard: int) -> None:
        spec = self.spec
        self.file = open(shard_path(spec, shard), "wb", int(spec.settings["file_buffer"]))  # noqa: SIM115
        self.sink = self.file if spec.codec == "none" else gzip.GzipFile("", "wb", spec.level, self.file, mtime=0)
        self.tar = webdataset.TarWriter(self.sink, encoder=not spec.flag("plain_bytes"), mtime=0)

    def values(self, field: Field, column: Column) -> list[Any]:
        if not self.spec.flag("plain_bytes"):
            return column.tolist() if is_class(field) or field.is_bytes else [np.asarray(row) for row in column]
        if is_class(field):
            return [b"%d" % value for value in column.tolist()]
        return shards.row_bytes(field, column, b"" if field.is_bytes else npy_header(field))

    def write(self, first: int, columns: list[Column]) -> None:
        names = ["__key__", *(suffix(self.spec, field) for field in self.spec.fields)]
        keys = (f"{row:09}" for row in range(first, first + len(columns[0])))
        for sample in zip(keys, *map(self.values, self.spec.fields, columns), strict=True):
            self.tar.write(dict(zip(names, sample, strict=True)))

    def end(self, shard: int) -> None:
        for layer in (self.tar, self.sink, self.file):
            layer.close()


class Reader(shards.Reader):
    def stream(self, shard: int) -> shards.Stream:
        names, path = [suffix(self.spec, field) for field in self.spec.fields], shard_path(self.spec, shard)
        with open(path, "rb", int(self.spec.settings["file_buffer"])) as file:
            for sample in group_by_keys(tar_file_expander([{"url": path, "stream": file}]), lcase=False):
                yield [sample[name] for name in names]

    def column(self, field: Field, values: Sequence[Any]) -> Column:
        if field.is_bytes:
            return objects(values)
        if is_class(field):
            return np.array([int(value) for value in values], field.dtype)
        if self.spec.flag("plain_bytes"):
            return shards.from_bytes(field, [memoryview(value)[-field.row_size :] for value in values])
        return np.stack([webdataset.autodecode.basichandlers("npy", value) for value in values])
