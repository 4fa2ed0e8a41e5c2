"""TensorStore's Zarr v3 driver on local files."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import metadata
from typing import Any

import tensorstore as ts

import spec as base
import zarr_layout
from spec import Box, Column, Field, Rows, Spec


def version() -> str:
    return f"TensorStore {metadata.version('tensorstore')}"


@cache
def context(spec: Spec) -> Any:
    """It holds the thread pools. Its cache is empty by default, so nothing lasts between trials."""
    return ts.Context(
        {
            "data_copy_concurrency": {"limit": spec.threads},
            "file_io_concurrency": {"limit": spec.threads},
            "file_io_sync": spec.flag("file_io_sync"),
            "file_io_locking": {"mode": spec.settings["file_io_locking"]},
            "file_io_mode": {"mode": spec.settings["file_io_mode"]},
        }
    )


def location(spec: Spec, field: Field) -> dict[str, Any]:
    return {"driver": "zarr3", "kvstore": {"driver": "file", "path": f"{spec.path / field.name}/"}}


def described(spec: Spec, field: Field) -> dict[str, Any]:
    plain = {"name": "bytes", "configuration": {"endian": "little"}}
    codecs: list[dict[str, Any]] = [plain, *zarr_layout.compressors(spec, field)]
    shard = zarr_layout.shard(spec, field)
    if shard:
        inner = {"chunk_shape": spec.chunk(field), "codecs": codecs, "index_codecs": [plain, {"name": "crc32c"}]}
        codecs = [{"name": "sharding_indexed", "configuration": inner}]
    return {
        "shape": (spec.rows, *field.shape),
        "data_type": field.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard or spec.chunk(field)}},
        "chunk_key_encoding": zarr_layout.key_encoding(spec),
        "codecs": codecs,
    }


def wait(futures: Iterable[Any]) -> list[Any]:
    """Starts them all before it waits for any."""
    return [future.result() for future in list(futures)]


class Writer:
    def __init__(self, spec: Spec) -> None:
        self.borrow = spec.flag("borrow_source")
        spec.path.mkdir()
        # The library has no groups.
        (spec.path / "zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group"}))
        specs = (
            {**location(spec, field), "metadata": described(spec, field), "store_data_equal_to_fill_value": True}
            for field in spec.fields
        )
        self.arrays = wait(ts.open(one, create=True, context=context(spec)) for one in specs)

    def append(self, start: int, columns: list[Column]) -> None:
        wait(
            array[start : start + len(column)].write(column, can_reference_source_data_indefinitely=self.borrow)
            for array, column in zip(self.arrays, columns, strict=True)
        )

    def finish(self) -> None:
        """Each append was committed when it returned."""


class Reader(base.Reader):
    def __init__(self, spec: Spec) -> None:
        self.in_place = spec.flag("read_in_place")
        self.arrays = wait(ts.open(location(spec, field), read=True, context=context(spec)) for field in spec.fields)

    def fetch(self, views: list[Any], out: list[Column]) -> Sequence[Column]:
        if not self.in_place:
            return wait(view.read() for view in views)
        targets = (ts.array(place, copy=False, write=True) for place in out)
        wait(target.write(view.translate_to[0]) for target, view in zip(targets, views, strict=True))
        return out

    def read(self, start: int, stop: int, out: list[Column]) -> Sequence[Column]:
        return self.fetch([array[start:stop] for array in self.arrays], out)

    def gather(self, rows: Rows, out: list[Column]) -> Sequence[Column]:
        return self.fetch([array[rows] for array in self.arrays], out)

    def regions(self, boxes: list[Box], out: list[Column]) -> Sequence[Column]:
        return self.fetch([self.arrays[0][box] for box in boxes], out)
