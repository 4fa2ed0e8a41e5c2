"""Zarr v3 through zarr-python. With `overlap` it uses the asynchronous API, so that the fields' I/O overlaps."""

import asyncio
import importlib
import io
import json
import os
import random
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numcodecs.blosc
import numpy as np
import zarr
from zarr.api import asynchronous
from zarr.core.sync import sync

Batch = dict[str, Any]
Settings = dict[str, Any]
Box = tuple[slice, ...]

FORMAT = "zarr"
FEATURES = ["filters", "split-fields"]
SETTINGS: Settings = {"separator": ".", "concurrency": 64, "overlap": True, "write_empty_chunks": True, "threads": 2}
STOCK: Settings = {"separator": "/", "concurrency": 10, "overlap": False}


def version() -> str:
    return f"zarr-python {zarr.__version__}, numcodecs {numcodecs.__version__}"


def choice(*valid: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in valid:
            raise ValueError(f"'{text}' is not one of {', '.join(valid)}")
        return text

    return parse


def flag(text: str) -> bool:
    return choice("true", "false")(text) == "true"


def count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ValueError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


OPTIONS: dict[str, Callable[[str], Any]] = {"separator": choice(".", "/"), "concurrency": count, "overlap": flag}


def stored(spec: Any) -> Any:
    """The same, with ragged arrays as the bytes that they are stored as."""

    def rows_only(layout: Any, field: Any) -> Any:
        plain = {"chunk": layout.chunk[:1], "shard": layout.shard and layout.shard[:1], "dtype": None, "shape": ()}
        return type(layout)(layout | plain) if field.kind == "ragged" else layout

    return type(spec)(rows_only(spec, spec.fields[0]), fields=[rows_only(field, field) for field in spec.fields])


def kinds(spec: Any) -> Settings:
    """The setting that says which fields of bytes are text, and which are ragged arrays of some dtype and shape."""
    found = {f.name: "text" for f in spec.fields if f.kind == "text"}
    ragged = {f.name: [f.dtype, *f.shape] for f in spec.fields if f.kind == "ragged"}
    return {"kinds": found | ragged} if found or ragged else {}


def decoded(settings: Settings, batch: Batch) -> Batch:
    for name, kind in settings.get("kinds", {}).items():
        if kind == "text":
            batch[name] = [row if isinstance(row, str) else row.decode() for row in batch[name]]
        else:
            batch[name] = [np.frombuffer(bytearray(row), kind[0]).reshape(-1, *kind[1:]) for row in batch[name]]
    return batch


def bytes_of(value: Any) -> bytes:
    """One row of a field that is no array."""
    return value if isinstance(value, bytes) else value.encode() if isinstance(value, str) else value.tobytes()


def check(spec: Any) -> Settings:
    settings = SETTINGS | (STOCK if spec.tuning == "stock" else {}) | {"threads": spec.threads}
    settings |= {key: OPTIONS[key](text) for key, text in spec.options.items()}
    if spec.codec == "lz4":
        raise NotImplementedError("no lz4: Zarr v3 has LZ4 only inside Blosc; use blosc-lz4")
    settings |= {"train": spec.train} if spec.train else {}
    return settings | kinds(spec)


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
def configure(threads: int, concurrency: int) -> None:
    numcodecs.blosc.use_threads = False
    limits = {"async.concurrency": concurrency, "threading.max_workers": threads}
    zarr.config.set({**limits, "array.write_empty_chunks": True})


@cache
def event_loop(process: int, threads: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a loop's threads do not survive a fork."""
    loop = asyncio.new_event_loop()
    # The library does its file I/O and its coding in the loop's default executor.
    loop.set_default_executor(ThreadPoolExecutor(threads))
    return loop


def together(settings: Settings, jobs: Iterable[Any]) -> list[Any]:
    """Awaits the jobs at once, or else one by one as `zarr.Array` does, which wraps the same calls."""
    configure(settings["threads"], settings["concurrency"])
    if not settings["overlap"]:
        return [sync(job) for job in jobs]

    async def gather() -> list[Any]:
        return await asyncio.gather(*jobs)

    return event_loop(os.getpid(), settings["threads"]).run_until_complete(gather())


def columns_of(batch: Batch, spec: Any) -> list[Any]:
    columns = (batch[field.name] for field in spec.fields)
    return [np.fromiter(map(bytes_of, c), object) if isinstance(c, list) else c for c in columns]


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    settings, start = check(spec), 0
    (group,) = together(settings, [asynchronous.create_group(store=path)])

    def create(field: Any) -> Any:
        dtype = np.dtype(field.dtype or "uint8")
        delta = {"name": "numcodecs.delta", "configuration": {"dtype": dtype.str}}
        shuffle = {"name": "numcodecs.shuffle", "configuration": {"elementsize": dtype.itemsize}}
        # Blosc shuffles inside.
        shuffles = "shuffle" in field.filter and not spec.codec.startswith("blosc")
        return group.create_array(
            field.name,
            shape=(spec.rows, *field.shape),
            # zarr 3.0 lacks this module, and runs the other fields without it.
            dtype=field.dtype or importlib.import_module("zarr.dtype").VariableLengthBytes(),
            chunks=field.chunk,
            shards=shard_of(field),
            filters=[delta] if "delta" in field.filter else [],
            compressors=[shuffle] * shuffles + compressors(spec, field),
            chunk_key_encoding={"name": "default", "configuration": {"separator": settings["separator"]}},
        )

    arrays = together(settings, map(create, stored(spec).fields))
    for batch in batches:
        columns = columns_of(batch, spec)
        rows = slice(start, start := start + len(columns[0]))
        together(settings, (array.setitem(rows, column) for array, column in zip(arrays, columns, strict=True)))


def append(path: str, batch: Batch, spec: Any) -> None:
    async def extend(field: Any, column: Any) -> None:
        array = await asynchronous.open_array(store=f"{path}/{field.name}", mode="r+", zarr_format=3)
        await array.append(column)

    together(check(spec), map(extend, spec.fields, columns_of(batch, spec)))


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
            folders = self.folders.values()
            jobs = (asynchronous.open_array(store=f, mode="r", zarr_format=2 if is_v2(f) else 3) for f in folders)
            self.opened[process] = dict(zip(self.folders, together(self.settings, jobs), strict=True))
        return self.opened[process]  # type: ignore[no-any-return]

    def select(self, rows: Any) -> Batch:
        arrays = self.arrays()
        if isinstance(rows, slice):
            columns = together(self.settings, (array.getitem(rows) for array in arrays.values()))
        elif hasattr(zarr.AsyncArray, "get_orthogonal_selection"):
            columns = together(self.settings, (array.get_orthogonal_selection(rows) for array in arrays.values()))
        else:
            # zarr-python 3.0 selects scattered rows only through its synchronous API.
            columns = [zarr.Array(array).oindex[rows] for array in arrays.values()]
        batch = {name: c.tolist() if c.dtype.kind in "OT" else c for name, c in zip(arrays, columns, strict=True)}
        return decoded(self.settings, batch)

    def __getitem__(self, rows: list[int]) -> Batch:
        return self.select(np.array(rows))

    def read(self, start: int, stop: int) -> Batch:
        return self.select(slice(start, stop))

    def regions(self, field: str, boxes: list[Box]) -> list[Any]:
        return together(self.settings, map(self.arrays()[field].getitem, boxes))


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
