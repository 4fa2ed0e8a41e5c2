"""Lance through pylance. A shard is one of its data files. It lays out its pages by itself, and so has no chunks."""

import io
import json
import math
import os
import random
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from importlib import metadata
from typing import Any

import lance
import numpy as np
import pyarrow as pa

Batch = dict[str, Any]
Settings = dict[str, Any]

FORMAT = "lance"
SETTINGS: Settings = {"plain": True, "threads": 2}
STOCK: Settings = {"plain": False}


def version() -> str:
    return f"pylance {metadata.version('pylance')}, pyarrow {pa.__version__}"


def flag(text: str) -> bool:
    if text not in ("true", "false"):
        raise ValueError(f"'{text}' is not one of true, false")
    return text == "true"


OPTIONS: dict[str, Callable[[str], Any]] = {"plain": flag}


def check(spec: Any) -> Settings:
    if any(shape[1:] != spec.fields[0].shape for shape in (spec.chunk, spec.shard or spec.chunk)):
        raise NotImplementedError("the format cannot split a row")
    if (codec := spec.codec.partition(":")[0]) not in ("none", "lz4", "zstd"):
        raise NotImplementedError(f"no {codec}: Lance has LZ4 and zstd")
    settings = SETTINGS | (STOCK if spec.tuning == "stock" else {}) | {"threads": spec.threads}
    settings |= {key: OPTIONS[key](text) for key, text in spec.options.items()}
    if codec == "none" and not settings["plain"]:
        settings["note"] = "by default it compresses some columns unasked"
    return settings | ({"train": spec.train} if spec.train else {}) | {"has_no_chunks": True}


def limit_threads(settings: Settings) -> None:
    """It reads this when it first works."""
    os.environ.setdefault("LANCE_CPU_THREADS", str(settings["threads"]))


def describe(field: Any) -> dict[str, Any]:
    """A field as arraybench records it."""
    if not field.dtype:
        return {"name": field.name, "shape": [], "extension": field.extension}
    elements = {"dtype": field.dtype[0] + field.dtype.lstrip("uintfloa"), "shape": field.shape}
    return {"name": field.name} | (elements if field.kind == "array" else {"shape": [], "ragged": elements})


def numpy_type(described: dict[str, Any]) -> str:
    """`u2` for what is recorded as `u16`."""
    return f"{described['dtype'][0]}{int(described['dtype'][1:]) // 8}"


def schema_of(spec: Any, is_plain: bool) -> Any:
    """A row's array is a list of fixed size, as Lance's own tensors are."""
    codec, _, level = spec.codec.partition(":")
    coding = {"lance-encoding:compression": codec} if codec != "none" or is_plain else {}
    coding |= {"lance-encoding:compression-level": level} if level else {}

    def column(field: Any) -> Any:
        if field.kind == "array":
            element = pa.from_numpy_dtype(np.dtype(field.dtype))
            kind = pa.list_(element, math.prod(field.shape)) if field.shape else element
        else:
            kind = pa.large_string() if field.kind == "text" else pa.large_binary()
        return pa.field(field.name, kind, nullable=False, metadata=coding)

    return pa.schema(map(column, spec.fields), {"arraybench": json.dumps([describe(field) for field in spec.fields])})


def record_batch(schema: Any, batch: Batch) -> Any:
    def array(kind: Any, column: Any) -> Any:
        if isinstance(column, list):
            return pa.array([row.tobytes() if isinstance(row, np.ndarray) else row for row in column], kind)
        values = pa.array(column.reshape(-1))
        return pa.FixedSizeListArray.from_arrays(values, type=kind) if column.ndim > 1 else values

    return pa.RecordBatch.from_arrays([array(column.type, batch[column.name]) for column in schema], schema=schema)


def store(path: str, batches: Iterable[Batch], spec: Any, mode: str) -> None:
    limit_threads(settings := check(spec))
    schema = schema_of(spec, settings["plain"])
    rows = pa.RecordBatchReader.from_batches(schema, (record_batch(schema, batch) for batch in batches))
    lance.write_dataset(rows, path, schema, mode, **({"max_rows_per_file": spec.shard[0]} if spec.shard else {}))


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    store(path, batches, spec, "create")


def append(path: str, batch: Batch, spec: Any) -> None:
    store(path, [batch], spec, "append")


def column_of(column: Any, described: dict[str, Any]) -> Any:
    if ragged := described.get("ragged"):
        dtype, shape = numpy_type(ragged), ragged["shape"]
        return [np.frombuffer(bytearray(row), dtype).reshape(-1, *shape) for row in column.to_pylist()]
    if "dtype" not in described:
        return column.to_pylist()
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return (array.flatten() if described["shape"] else array).to_numpy().reshape(-1, *described["shape"])


class Dataset:
    def __init__(self, path: str, settings: Settings = SETTINGS) -> None:
        self.path, self.settings = os.path.abspath(path), settings
        # What is open, by process. A child opens its own, and leaves its parent's untouched.
        self.opened: dict[int, Any] = {}
        self.fields = json.loads(self.dataset().schema.metadata[b"arraybench"])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "opened": {}}

    def dataset(self) -> Any:
        if (process := os.getpid()) not in self.opened:
            limit_threads(self.settings)
            self.opened[process] = lance.dataset(self.path)
        return self.opened[process]

    def __len__(self) -> int:
        return int(self.dataset().count_rows())

    def batch(self, table: Any) -> Batch:
        return {field["name"]: column_of(table.column(field["name"]), field) for field in self.fields}

    def __getitem__(self, rows: list[int]) -> Batch:
        return self.batch(self.dataset().take(rows))

    def read(self, start: int, stop: int) -> Batch:
        return self.batch(self.dataset().to_table(offset=start, limit=stop - start, batch_size=stop - start))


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
        # The library's threads do not survive a fork.
        multiprocessing_context="spawn" if workers else None,
    )
