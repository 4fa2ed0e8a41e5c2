"""Zarr v3 through TensorStore.

The library cannot be used in the child of a fork once the parent has used it. So a `Dataset` leaves
it alone until the first read.
"""

import json
import os
from collections.abc import Callable, Iterable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts

Batch = dict[str, Any]
Settings = dict[str, Any]
Box = tuple[slice, ...]

FORMAT = "zarr"
SETTINGS: Settings = {"separator": ".", "file_io_sync": False, "file_io_locking": "non_atomic", "file_io_mode": "memmap", "borrow_source": True, "read_in_place": True, "threads": 2}  # fmt: skip  # noqa: E501
STOCK: Settings = {
    "separator": "/",
    "file_io_sync": True,
    "file_io_locking": "os",
    "file_io_mode": "default",
    "borrow_source": False,
    "read_in_place": False,
}


def version() -> str:
    return f"TensorStore {metadata.version('tensorstore')}"


def choice(*valid: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in valid:
            raise ValueError(f"'{text}' is not one of {', '.join(valid)}")
        return text

    return parse


def flag(text: str) -> bool:
    return choice("true", "false")(text) == "true"


OPTIONS: dict[str, Callable[[str], Any]] = {
    "separator": choice(".", "/"),
    "file_io_sync": flag,
    "file_io_locking": choice("os", "lockfile", "none", "non_atomic"),
    "file_io_mode": choice("default", "memmap"),
    "borrow_source": flag,
    "read_in_place": flag,
}


def check(spec: Any) -> Settings:
    settings = SETTINGS | (STOCK if spec.tuning == "stock" else {}) | {"threads": spec.threads}
    settings |= {key: OPTIONS[key](text) for key, text in spec.options.items()}
    if spec.codec == "lz4":
        raise NotImplementedError("no lz4: Zarr v3 has LZ4 only inside Blosc; use blosc-lz4")
    if varying := [field.name for field in spec.fields if field.kind != "array"]:
        raise NotImplementedError(f"{varying[0]} varies in length, and only arrays can be stored")
    if settings["file_io_sync"]:
        settings["syncs_itself"] = "every file and its folder"
    return settings | {"store_data_equal_to_fill_value": True, "maps_files": settings["file_io_mode"] == "memmap"}


def shape_for(shape: tuple[int, ...], spec: Any, field: Any) -> tuple[int, ...]:
    """A chunk or a shard of `field`. Only the first field's rows are split."""
    return shape if field == spec.fields[0] else (shape[0], *field.shape)


def shard_of(spec: Any, field: Any) -> tuple[int, ...] | None:
    """In whole chunks: one that was capped at the array's edge is rounded up past it."""
    if spec.shard is None:
        return None
    sides = zip(shape_for(spec.shard, spec, field), shape_for(spec.chunk, spec, field), strict=True)
    return tuple(-(-side // chunk) * chunk for side, chunk in sides)


def compressors(spec: Any, field: Any) -> list[dict[str, Any]]:
    codec, _, level = spec.codec.partition(":")
    name, _, inner = codec.partition("-")
    if name == "blosc":
        element = np.dtype(field.dtype or "uint8").itemsize
        blosc = {"cname": inner, "clevel": int(level or 5), "shuffle": "shuffle", "typesize": element, "blocksize": 0}
        return [{"name": name, "configuration": blosc}]
    checksum = {"checksum": False} if name == "zstd" else {}
    return [] if name == "none" else [{"name": name, "configuration": {"level": int(level), **checksum}}]


@cache
def shared_context(threads: int, sync: bool, locking: str, mode: str) -> Any:
    """It holds the thread pools. Its cache is empty by default, so no data lasts from one read to the next."""
    pools = {"data_copy_concurrency": {"limit": threads}, "file_io_concurrency": {"limit": threads}}
    files = {"file_io_sync": sync, "file_io_locking": {"mode": locking}, "file_io_mode": {"mode": mode}}
    return ts.Context({**pools, **files})


def open_array(folder: Path, settings: Settings, described: dict[str, Any] | None = None) -> Any:
    """Starts to open an array, or to create the one that is `described`."""
    context = shared_context(*(settings[key] for key in ("threads", "file_io_sync", "file_io_locking", "file_io_mode")))
    place = {"driver": "zarr3", "kvstore": {"driver": "file", "path": f"{folder}/"}}
    if described is None:
        return ts.open(place, read=True, context=context)
    new = {**place, "metadata": described, "store_data_equal_to_fill_value": True}
    return ts.open(new, create=True, context=context)


def describe(spec: Any, field: Any, separator: str) -> dict[str, Any]:
    plain = {"name": "bytes", "configuration": {"endian": "little"}}
    codecs: list[dict[str, Any]] = [plain, *compressors(spec, field)]
    chunk, shard = shape_for(spec.chunk, spec, field), shard_of(spec, field)
    if shard:
        inner = {"chunk_shape": chunk, "codecs": codecs, "index_codecs": [plain, {"name": "crc32c"}]}
        codecs = [{"name": "sharding_indexed", "configuration": inner}]
    return {
        "shape": (spec.rows, *field.shape),
        "data_type": field.dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard or chunk}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": separator}},
        "codecs": codecs,
    }


def wait(futures: Iterable[Any]) -> list[Any]:
    """Starts them all before it waits for any."""
    return [future.result() for future in list(futures)]


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    settings, root, start = check(spec), Path(path).absolute(), 0
    root.mkdir()
    # The library has no groups.
    (root / "zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group"}))
    arrays = wait(open_array(root / f.name, settings, describe(spec, f, settings["separator"])) for f in spec.fields)
    for batch in batches:
        columns = [batch[field.name] for field in spec.fields]
        rows = slice(start, start := start + len(columns[0]))
        wait(
            array[rows].write(column, can_reference_source_data_indefinitely=settings["borrow_source"])
            for array, column in zip(arrays, columns, strict=True)
        )


class Dataset:
    def __init__(self, path: str, settings: Settings = SETTINGS) -> None:
        self.path, self.settings = Path(path).absolute(), settings
        self.names = sorted(folder.name for folder in self.path.iterdir() if folder.is_dir())
        # What is open, by process. A child of a fork opens its own, and leaves its parent's untouched.
        self.opened: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "opened": {}}

    def __len__(self) -> int:
        return int(json.loads((self.path / self.names[0] / "zarr.json").read_text())["shape"][0])

    def arrays(self) -> dict[str, Any]:
        if (process := os.getpid()) not in self.opened:
            arrays = wait(open_array(self.path / name, self.settings) for name in self.names)
            self.opened[process] = dict(zip(self.names, arrays, strict=True))
        return self.opened[process]  # type: ignore[no-any-return]

    def fetch(self, views: list[Any]) -> list[Any]:
        if not self.settings["read_in_place"]:
            return wait(view.read() for view in views)
        out = [np.empty(view.shape, view.dtype.numpy_dtype) for view in views]
        targets = (ts.array(place, copy=False, write=True) for place in out)
        wait(target.write(view.translate_to[0]) for target, view in zip(targets, views, strict=True))
        return out

    def select(self, rows: Any) -> Batch:
        return dict(zip(self.names, self.fetch([array[rows] for array in self.arrays().values()]), strict=True))

    def __getitem__(self, rows: list[int]) -> Batch:
        return self.select(np.array(rows))

    def read(self, start: int, stop: int) -> Batch:
        return self.select(slice(start, stop))

    def regions(self, field: str, boxes: list[Box]) -> list[Any]:
        return self.fetch([self.arrays()[field][box] for box in boxes])
