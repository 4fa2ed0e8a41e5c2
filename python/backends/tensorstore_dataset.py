"""Zarr v3 through TensorStore.

The library cannot be used in the child of a fork once the parent has used it. So a `Dataset` leaves
it alone until the first read.
"""

import io
import json
import os
import random
import re
import zlib
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts

Batch = dict[str, Any]
Settings = dict[str, Any]
Box = tuple[slice, ...]

FORMAT = "zarr"
FEATURES = ["filters", "split-fields"]
SETTINGS: Settings = {"separator": ".", "file_io_sync": False, "file_io_locking": "non_atomic", "file_io_mode": "memmap", "borrow_source": True, "read_in_place": True, "transactions": True, "chunk_cache": 0, "index_cache": 64 << 20, "io_threads": 2, "threads": 2}  # fmt: skip  # noqa: E501
STOCK: Settings = {
    "separator": "/",
    "file_io_sync": True,
    "file_io_locking": "os",
    "file_io_mode": "default",
    "borrow_source": False,
    "read_in_place": False,
    "transactions": False,
    "index_cache": 0,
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


def size(text: str) -> int:
    """Bytes, from a text such as 4096, 64MiB or 1.5GB."""
    if not (parts := re.fullmatch(r"(\d+\.?\d*) *(?:([kmg])(i?))?b?", text.lower())):
        raise ValueError(f"'{text}' is not a size; write it like 64MiB or 2GB")
    return int(float(parts[1]) * (1024 if parts[3] else 1000) ** " kmg".index(parts[2] or " "))


OPTIONS: dict[str, Callable[[str], Any]] = {
    "separator": choice(".", "/"),
    "file_io_sync": flag,
    "file_io_locking": choice("os", "lockfile", "none", "non_atomic"),
    "file_io_mode": choice("default", "memmap"),
    "borrow_source": flag,
    "read_in_place": flag,
    "transactions": flag,
    "chunk_cache": size,
    "index_cache": size,
}


def check(spec: Any) -> Settings:
    # A cache pays only where later requests come back to the same chunks. It counts its own overhead too.
    comes_back = spec.access and spec.access.misses * 5 <= spec.access.chunks * 4
    tuned = {"chunk_cache": spec.access.cache_bytes * 9 // 8 if comes_back else 0, "io_threads": spec.threads}
    stock = STOCK | {"chunk_cache": 0, "io_threads": max(spec.threads, 4)}
    settings = SETTINGS | (stock if spec.tuning == "stock" else tuned) | {"threads": spec.threads}
    # An append writes files again that hold earlier rows. In place or with no sync, a crash would lose those.
    settings |= {key: STOCK[key] for key in ("file_io_sync", "file_io_locking") if spec.max_rows}
    settings |= {key: OPTIONS[key](text) for key, text in spec.options.items()}
    if spec.codec == "lz4":
        raise NotImplementedError("no lz4: Zarr v3 has LZ4 only inside Blosc; use blosc-lz4")
    if "delta" in spec.filter or (spec.filter != "none" and not spec.codec.startswith("blosc")):
        raise NotImplementedError("the library has no filters but the shuffles inside Blosc")
    if varying := [field.name for field in spec.fields if field.kind != "array"]:
        raise NotImplementedError(f"{varying[0]} varies in length, and only arrays can be stored")
    if settings["file_io_sync"]:
        settings["syncs_itself"] = "every file and its folder"
    settings |= {"train": spec.train} if spec.train else {}
    return settings | {"store_data_equal_to_fill_value": True, "maps_files": settings["file_io_mode"] == "memmap"}


def shard_of(field: Any) -> tuple[int, ...] | None:
    """In whole chunks: one that was capped at the array's edge is rounded up past it."""
    if field.shard is None:
        return None
    return tuple(-(-side // chunk) * chunk for side, chunk in zip(field.shard, field.chunk, strict=True))


def compressors(spec: Any, field: Any) -> list[dict[str, Any]]:
    codec, _, level = spec.codec.partition(":")
    name, _, inner = codec.partition("-")
    if name == "blosc":
        element = np.dtype(field.dtype or "uint8").itemsize
        mode = "bitshuffle" if "bitshuffle" in field.filter else "shuffle"
        blosc = {"cname": inner, "clevel": int(level or 5), "shuffle": mode, "typesize": element, "blocksize": 0}
        return [{"name": name, "configuration": blosc}]
    checksum = {"checksum": False} if name == "zstd" else {}
    return [] if name == "none" else [{"name": name, "configuration": {"level": int(level), **checksum}}]


@cache
def shared_context(threads: int, io_threads: int, sync: bool, locking: str, mode: str) -> Any:
    """It holds the thread pools."""
    pools = {"data_copy_concurrency": {"limit": threads}, "file_io_concurrency": {"limit": io_threads}}
    files = {"file_io_sync": sync, "file_io_locking": {"mode": locking}, "file_io_mode": {"mode": mode}}
    return ts.Context({**pools, **files})


def open_array(folder: Path, settings: Settings, described: dict[str, Any] | None = None) -> Any:
    """Starts to open an array. With `described` it is for writing, and is created unless that is empty."""
    keys = ("threads", "io_threads", "file_io_sync", "file_io_locking", "file_io_mode")
    # A file that is being written again cannot be read through a map.
    settings = settings | ({"file_io_mode": "default"} if described is not None else {})
    context = shared_context(*(settings[key] for key in keys))
    driver = "zarr" if is_v2(folder) else "zarr3"
    place: dict[str, Any] = {"driver": driver, "kvstore": {"driver": "file", "path": f"{folder}/"}}
    if described is None:
        # Each opening gets empty caches of its own. Without the last key, every read asks whether its file changed.
        for pool, key in (("cache_pool", "chunk_cache"), ("metadata_cache_pool", "index_cache")):
            if settings[key]:
                place |= {pool: {"total_bytes_limit": settings[key]}, "recheck_cached_data": "open"}
        return ts.open(place, read=True, context=context)
    new = {**place, "metadata": described, "store_data_equal_to_fill_value": True}
    return ts.open(new, create=bool(described), open=not described, context=context)


def describe(spec: Any, field: Any, separator: str) -> dict[str, Any]:
    plain = {"name": "bytes", "configuration": {"endian": "little"}}
    codecs: list[dict[str, Any]] = [plain, *compressors(spec, field)]
    chunk, shard = field.chunk, shard_of(field)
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
    per_file, pending = (spec.shard or spec.chunk)[0], None
    for batch in batches:
        columns = [batch[field.name] for field in spec.fields]
        stop = start + len(columns[0])
        # A file that batches fill in parts waits in a transaction, or each part would read and write it again.
        whole = stop if stop == spec.rows or not settings["transactions"] else max(stop - stop % per_file, start)
        for first, end in ((start, whole), (whole, stop)):
            if first == end:
                continue
            pending = pending or (ts.Transaction() if end > whole else None)
            wait(
                array.with_transaction(pending)[first:end].write(
                    column[first - start : end - start],
                    can_reference_source_data_indefinitely=settings["borrow_source"],
                )
                for array, column in zip(arrays, columns, strict=True)
            )
            if pending and end == whole:
                pending.commit_sync()
                pending = None
        start = stop


def append(path: str, batch: Batch, spec: Any) -> None:
    settings, root = check(spec), Path(path).absolute()
    arrays = wait(open_array(root / field.name, settings, {}) for field in spec.fields)
    grown = wait(array.resize(exclusive_max=[spec.rows, *array.shape[1:]], expand_only=True) for array in arrays)
    wait(
        new[old.shape[0] :].write(batch[field.name], can_reference_source_data_indefinitely=settings["borrow_source"])
        for field, old, new in zip(spec.fields, arrays, grown, strict=True)
    )


def is_v2(folder: Path) -> bool:
    return (folder / ".zarray").exists()


def fields_in(root: Path) -> list[str]:
    """A converted store lists its fields, since it may hold coordinates too."""
    documents = [json.loads(file.read_text()) for file in (root / "zarr.json", root / ".zattrs") if file.exists()]
    listed = "".join(document.get("attributes", document).get("arraybench_fields", "") for document in documents)
    return listed.split() or [folder.name for folder in sorted(root.iterdir()) if folder.is_dir()]


class Dataset:
    def __init__(self, path: str, settings: Settings = SETTINGS, arrays: dict[str, str] | None = None) -> None:
        """`arrays` names each field's folder below `path`, for a store that arraybench did not write."""
        root, self.settings = Path(path).absolute(), settings
        arrays = arrays or {name: name for name in fields_in(root)}
        self.folders = {name: root / folder for name, folder in arrays.items()}
        # What is open, by process. A child of a fork opens its own, and leaves its parent's untouched.
        self.opened: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "opened": {}}

    def __len__(self) -> int:
        first = next(iter(self.folders.values()))
        return int(json.loads((first / (".zarray" if is_v2(first) else "zarr.json")).read_text())["shape"][0])

    def arrays(self) -> dict[str, Any]:
        if (process := os.getpid()) not in self.opened:
            arrays = wait(open_array(folder, self.settings) for folder in self.folders.values())
            self.opened[process] = dict(zip(self.folders, arrays, strict=True))
        return self.opened[process]  # type: ignore[no-any-return]

    def fetch(self, views: list[Any]) -> list[Any]:
        if not self.settings["read_in_place"]:
            return wait(view.read() for view in views)
        out = [np.empty(view.shape, view.dtype.numpy_dtype) for view in views]
        targets = (ts.array(place, copy=False, write=True) for place in out)
        wait(target.write(view.translate_to[0]) for target, view in zip(targets, views, strict=True))
        return out

    def select(self, rows: Any) -> Batch:
        return dict(zip(self.folders, self.fetch([array[rows] for array in self.arrays().values()]), strict=True))

    def __getitem__(self, rows: list[int]) -> Batch:
        return self.select(np.array(rows))

    def read(self, start: int, stop: int) -> Batch:
        return self.select(slice(start, stop))

    def regions(self, field: str, boxes: list[Box]) -> list[Any]:
        return self.fetch([self.arrays()[field][box] for box in boxes])


def transform(train: dict[str, Any], seed: int, stored: Batch) -> Batch:
    """Decodes and crops a batch. The crops follow from the seed and the batch's first row, so each epoch has others."""
    batch = dict(stored)
    for name in train["decode"]:
        from PIL import Image

        batch[name] = [np.asarray(Image.open(io.BytesIO(value)).convert("RGB")) for value in stored[name]]
    if train["crop"]:
        name, height, width = train["crop"]
        images, draw = batch[name], random.Random(seed << 32 | zlib.crc32(bytes(stored[name][0]))).randint
        batch[name] = np.zeros((len(images), height, width, *images[0].shape[2:]), images[0].dtype)
        for image, place in zip(images, batch[name], strict=True):
            top, left = draw(0, max(len(image) - height, 0)), draw(0, max(image.shape[1] - width, 0))
            part = image[top : top + height, left : left + width]
            place[: len(part), : part.shape[1]] = part
    for name in train["decode"]:
        if isinstance(images := batch[name], list):
            is_even = len({image.shape for image in images}) == 1
            batch[name] = np.stack(images) if is_even else [image.copy() for image in images]
    return batch


def collate(to_tensors: Callable[[Batch], Any], train: dict[str, Any], seed: int, stored: Batch) -> Any:
    return to_tensors(transform(train, seed, stored))


def loader(path: str, batch_size: int, workers: int, seed: int, **options: Any) -> Any:
    """A PyTorch DataLoader of shuffled batches. `options` go to `Dataset`."""
    import torch
    from torch.utils import data

    dataset, train = Dataset(path, **options), SETTINGS.get("train", {"decode": [], "crop": None, "prefetch": 2})
    order = data.RandomSampler(dataset, generator=torch.Generator().manual_seed(seed))
    # The dataset gets a whole list of rows in one call, so that its library can plan the reads.
    return data.DataLoader(
        dataset,
        sampler=data.BatchSampler(order, batch_size, drop_last=False),
        batch_size=None,
        collate_fn=partial(collate, data.default_convert, train, seed),
        num_workers=workers,
        prefetch_factor=train["prefetch"] if workers else None,
        persistent_workers=workers > 0,
    )
