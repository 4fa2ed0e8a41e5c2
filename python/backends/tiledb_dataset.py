"""TileDB through TileDB-Py. Its API writes in row-major order only, so each batch makes a fragment.

The store is one array with a cell per row or, where `cell` is `element`, a group with an N-d array per field.
"""

import io
import json
import math
import os
import random
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tiledb

Batch = dict[str, Any]
Settings = dict[str, Any]
Box = tuple[slice, ...]

FORMAT = "tiledb"
FEATURES = ["filters", "split-fields"]
SETTINGS: Settings = {"cell": "row", "order": "row-major", "consolidate": False, "sm.mem.malloc_trim": "false", "vfs.min_batch_gap": "0", "vfs.min_batch_size": "0"}  # fmt: skip  # noqa: E501
STOCK: Settings = {
    "cell": "element",
    "sm.mem.malloc_trim": "true",
    "vfs.min_batch_gap": "512000",
    "vfs.min_batch_size": "20971520",
}


def version() -> str:
    return f"TileDB-Py {tiledb.__version__}, TileDB {'.'.join(map(str, tiledb.libtiledb.version()))}"


def choice(*valid: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in valid:
            raise ValueError(f"'{text}' is not one of {', '.join(valid)}")
        return text

    return parse


def flag(text: str) -> bool:
    return choice("true", "false")(text) == "true"


OPTIONS: dict[str, Callable[[str], Any]] = {
    "cell": choice("row", "element"),
    "order": choice("global", "row-major"),
    "consolidate": flag,
}


def is_library_key(key: str) -> bool:
    return key.startswith(("sm.", "vfs."))


def check(spec: Any) -> Settings:
    pools = dict.fromkeys(("sm.compute_concurrency_level", "sm.io_concurrency_level"), str(spec.threads))
    # The library would otherwise take over Ctrl-C.
    settings = SETTINGS | (STOCK if spec.tuning == "stock" else {}) | pools | {"sm.enable_signal_handlers": "false"}
    settings |= {key: text if "." in key else OPTIONS[key](text) for key, text in spec.options.items()}
    if spec.chunk[1:] != spec.fields[0].shape:
        settings |= {"cell": "element", "order": "row-major"}
    for refused, reason in (
        (settings["order"] == "global", "the library writes only in row-major order"),
        (spec.codec.startswith("blosc"), f"no {spec.codec.partition(':')[0]}: TileDB has no Blosc filter"),
        (spec.shard, "the format has no shards"),
    ):
        if refused:
            raise NotImplementedError(reason)
    # Sharing a tile among threads pays for compression, and costs more than it saves for a plain copy.
    if spec.codec == spec.filter == "none" and spec.tuning != "stock":
        settings["filter_list.max_chunk_size"] = 0
    if spec.codec == "lz4":
        settings["lz4_level"] = 1
    if spec.max_rows:
        settings["note"] = "a dense array is declared at its final size, and each append is a fragment"
    settings |= {"train": spec.train} if spec.train else {}
    return settings | {"syncs_itself": "every file, but no folder"}


def context(settings: Settings) -> Any:
    return tiledb.Ctx({key: value for key, value in settings.items() if is_library_key(key)})


def cell_type(field: Any, grouped: bool) -> Any:
    """TileDB has no 16-bit float. A cell of several values is a structured type."""
    element, count = np.dtype("uint16" if field.dtype == "float16" else field.dtype), math.prod(field.shape)
    if grouped or count == 1:
        return element
    # The library takes a cell of two floats for a complex number.
    is_pair = count == 2 and element.kind == "f"
    return np.dtype(f"c{2 * element.itemsize}") if is_pair else np.dtype([("", element)] * count)


def describe(field: Any) -> dict[str, Any]:
    """A field as the Rust backend records it, since a schema cannot say what shape a cell has."""
    if not field.dtype:
        return {"name": field.name, "shape": [], "extension": field.extension}
    elements = {"dtype": field.dtype[0] + field.dtype.lstrip("uintfloa"), "shape": field.shape}
    return {"name": field.name} | (elements if field.kind == "array" else {"shape": [], "ragged": elements})


def dimension_name(axis: int, fields: list[Any]) -> str:
    """Dimensions and attributes share their names, so a dimension gives way to a field."""
    name = f"axis{axis}" if axis else "row"
    while any(field.name == name for field in fields):
        name += "_"
    return name


def create(uri: str, spec: Any, fields: list[Any], settings: Settings, ctx: Any) -> tuple[Any, dict[str, Any]]:
    """An array that is open for writing, and the type of each of its cells but those of bytes."""
    grouped, (codec, _, level) = settings["cell"] == "element", spec.codec.partition(":")
    types = {field.name: cell_type(field, grouped) for field in fields if field.kind == "array"}
    kind = {"zstd": tiledb.ZstdFilter, "gzip": tiledb.GzipFilter, "lz4": tiledb.LZ4Filter}.get(codec)

    steps = {"delta": tiledb.DeltaFilter, "shuffle": tiledb.ByteShuffleFilter, "bitshuffle": tiledb.BitShuffleFilter}

    def attribute(name: str, prefilters: str) -> Any:
        compression = [steps[step](ctx=ctx) for step in prefilters.split("+") if step != "none"]
        compression += [kind(int(level or 1), ctx=ctx)] if kind else []
        filters = tiledb.FilterList(compression, chunksize=settings.get("filter_list.max_chunk_size"), ctx=ctx)
        return tiledb.Attr(name, dtype=types.get(name, "blob"), var=name not in types, filters=filters, ctx=ctx)

    extents = (spec.max_rows or spec.rows, *(fields[0].shape if grouped and types else ()))
    dimensions = [
        tiledb.Dim(dimension_name(index, fields), (0, extent - 1), tile, dtype=np.int64, ctx=ctx)
        for index, (extent, tile) in enumerate(zip(extents, fields[0].chunk, strict=False))
    ]
    attributes = [attribute(field.name, field.filter) for field in fields]
    tiledb.Array.create(uri, tiledb.ArraySchema(tiledb.Domain(*dimensions, ctx=ctx), attributes, ctx=ctx), ctx=ctx)
    array = tiledb.open(uri, "w", ctx=ctx)
    array.meta["fields"] = json.dumps([describe(field) for field in fields])
    return array, {field.name: types.get(field.name) for field in fields}


def bytes_of(value: Any) -> bytes:
    """One row of a field that is no array."""
    return value if isinstance(value, bytes) else value.encode() if isinstance(value, str) else value.tobytes()


def cells(column: Any, cell: Any, grouped: bool) -> Any:
    if isinstance(column, list):
        return np.fromiter(map(bytes_of, column), object)
    return (column if grouped else column.reshape(-1)).view(cell)


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    settings, start = check(spec), 0
    ctx, grouped = context(settings), settings["cell"] == "element"
    if grouped:
        tiledb.Group.create(path, ctx=ctx)
        arrays = [create(f"{path}/{field.name}", spec, [field], settings, ctx) for field in spec.fields]
        with tiledb.Group(path, "w", ctx=ctx) as group:
            for field in spec.fields:
                group.add(field.name, name=field.name, relative=True)
    else:
        arrays = [create(path, spec, spec.fields, settings, ctx)]

    for batch in batches:
        rows = slice(start, start := start + len(batch[spec.fields[0].name]))
        for array, types in arrays:
            array[rows] = {name: cells(batch[name], cell, grouped) for name, cell in types.items()}
    for array, _ in arrays:
        array.close()
        if settings["consolidate"]:
            tiledb.consolidate(array.uri, ctx=ctx)
            tiledb.vacuum(array.uri, ctx=ctx)


def append(path: str, batch: Batch, spec: Any) -> None:
    settings, rows = check(spec), slice(spec.rows - len(batch[spec.fields[0].name]), spec.rows)
    ctx, grouped = context(settings), settings["cell"] == "element"
    for uri, fields in [(f"{path}/{f.name}", [f]) for f in spec.fields] if grouped else [(path, spec.fields)]:
        with tiledb.open(uri, "w", ctx=ctx) as array:
            array[rows] = {f.name: cells(batch[f.name], f.dtype and cell_type(f, grouped), grouped) for f in fields}


def numpy_type(field: dict[str, Any]) -> str:
    """`u2` for a field that is recorded as `u16`."""
    return f"{field['dtype'][0]}{int(field['dtype'][1:]) // 8}"


def as_column(field: dict[str, Any], cells: Any) -> Any:
    if ragged := field.get("ragged"):
        return [np.frombuffer(bytearray(cell), numpy_type(ragged)).reshape(-1, *ragged["shape"]) for cell in cells]
    if "dtype" not in field:
        return [str(cell, "utf-8") if field["extension"] == "txt" else bytes(cell) for cell in cells]
    return np.frombuffer(np.ascontiguousarray(cells), numpy_type(field)).reshape(-1, *field["shape"])


class Dataset:
    def __init__(self, path: str, settings: Settings = SETTINGS) -> None:
        self.path, self.settings = Path(path).absolute(), settings
        self.grouped = (self.path / "__tiledb_group.tdb").exists()
        # What is open, by process. A child of a fork opens its own, and leaves its parent's untouched.
        self.opened: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "opened": {}}

    def arrays(self) -> list[tuple[Any, list[dict[str, Any]]]]:
        """Each array, with the fields that it holds."""
        if (process := os.getpid()) not in self.opened:
            members = sorted(schema.parent for schema in self.path.glob("*/__schema"))
            places, ctx = members if self.grouped else [self.path], context(self.settings)
            arrays = [tiledb.open(str(place), ctx=ctx) for place in places]
            self.opened[process] = [(array, json.loads(array.meta["fields"])) for array in arrays]
        return self.opened[process]  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return int(self.arrays()[0][0].shape[0])

    def select(self, rows: Any) -> Batch:
        found = [(array.multi_index[rows], fields) for array, fields in self.arrays()]
        return {field["name"]: as_column(field, cells[field["name"]]) for cells, fields in found for field in fields}

    def __getitem__(self, rows: list[int]) -> Batch:
        distinct, places = np.unique(rows, return_inverse=True)
        columns = self.select(distinct).items()
        return {name: [c[place] for place in places] if isinstance(c, list) else c[places] for name, c in columns}

    def read(self, start: int, stop: int) -> Batch:
        return self.select(slice(start, stop - 1))

    def regions(self, field: str, boxes: list[Box]) -> list[Any]:
        if not self.grouped:
            raise NotImplementedError("a cell is a whole row")
        array, (described,) = next(one for one in self.arrays() if one[1][0]["name"] == field)
        return [array[box][field].view(numpy_type(described)) for box in boxes]

    def close(self) -> None:
        for array, _ in self.opened.pop(os.getpid(), []):
            array.close()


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
