"""Arrow IPC through pyarrow. A chunk is a record batch, which in a memory map is a view unless it is compressed."""

import io
import json
import math
import mmap
import os
import random
import zlib
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

Batch = dict[str, Any]
Settings = dict[str, Any]

FORMAT = "arrow"
SETTINGS: Settings = {"slices": True, "read_ahead": True, "compressed": False, "threads": 2}
STOCK: Settings = {"slices": False}

# From this size on, a row takes up much of what the kernel reads ahead for it.
LARGE_ROW = 32 << 10


def version() -> str:
    return f"pyarrow {pa.__version__}"


def flag(text: str) -> bool:
    if text not in ("true", "false"):
        raise ValueError(f"'{text}' is not one of true, false")
    return text == "true"


OPTIONS: dict[str, Callable[[str], Any]] = {"slices": flag, "read_ahead": flag}


def check(spec: Any) -> Settings:
    if any(shape[1:] != spec.fields[0].shape for shape in (spec.chunk, spec.shard or spec.chunk)):
        raise NotImplementedError("the format cannot split a row")
    if (codec := spec.codec.partition(":")[0]) not in ("none", "lz4", "zstd"):
        raise NotImplementedError(f"no {codec}: Arrow has LZ4 and zstd")
    access, is_plain = spec.access, codec == "none" and spec.fields[0].kind == "array"
    is_scattered = spec.cache == "cold" and not access.in_order and access.spanned_bytes < LARGE_ROW * access.visits
    settings = SETTINGS | (STOCK if spec.tuning == "stock" else {"read_ahead": not (is_plain and is_scattered)})
    settings |= {key: OPTIONS[key](text) for key, text in spec.options.items()}
    settings |= {"compressed": codec != "none", "threads": spec.threads}
    if ragged := [field.name for field in spec.fields if field.kind == "ragged"]:
        settings["ragged"] = ragged
    return settings | ({"train": spec.train} if spec.train else {})


def describe(field: Any) -> dict[str, Any]:
    """A field as arraybench records it."""
    if not field.dtype:
        return {"name": field.name, "shape": [], "extension": field.extension}
    elements = {"dtype": field.dtype[0] + field.dtype.lstrip("uintfloa"), "shape": field.shape}
    return {"name": field.name} | (elements if field.kind == "array" else {"shape": [], "ragged": elements})


def numpy_type(described: dict[str, Any]) -> str:
    """`u2` for what is recorded as `u16`."""
    return f"{described['dtype'][0]}{int(described['dtype'][1:]) // 8}"


def schema_of(spec: Any) -> Any:
    """A row's array is one binary value, which is read in one piece where a list is decoded element by element."""

    def column(field: Any) -> Any:
        if field.kind != "array":
            return pa.large_string() if field.kind == "text" else pa.large_binary()
        dtype = np.dtype(field.dtype)
        return pa.binary(dtype.itemsize * math.prod(field.shape)) if field.shape else pa.from_numpy_dtype(dtype)

    metadata = {"arraybench": json.dumps([describe(field) for field in spec.fields])}
    return pa.schema([pa.field(field.name, column(field), nullable=False) for field in spec.fields], metadata)


def record_batch(schema: Any, batch: Batch) -> Any:
    def array(kind: Any, column: Any) -> Any:
        if isinstance(column, list):
            return pa.array([row.tobytes() if isinstance(row, np.ndarray) else row for row in column], kind)
        return pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(np.ascontiguousarray(column))])

    return pa.RecordBatch.from_arrays([array(column.type, batch[column.name]) for column in schema], schema=schema)


def pieces(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    """The range, cut at the multiples of `step`."""
    while start < stop:
        end = min((start // step + 1) * step, stop)
        yield start, end
        start = end


def chunks(path: str, batches: Iterable[Batch], spec: Any, schema: Any) -> Iterator[tuple[str, Any]]:
    """Each chunk as a table, with the name of its file. The library cannot add to a chunk, so its start waits here."""
    per_file, start, waiting = spec.shard[0] if spec.shard else spec.rows, 0, []
    digits = max(len(str((spec.rows - 1) // per_file)), 4)
    if spec.shard:
        Path(path).mkdir()
    for batch in batches:
        rows = record_batch(schema, batch)
        for first, end in pieces(start, start + len(rows), spec.chunk[0]):
            waiting.append(rows.slice(first - start, end - first))
            if end % spec.chunk[0] == 0 or end == spec.rows:
                name = f"{path}/{first // per_file:0{digits}}.{FORMAT}" if spec.shard else path
                yield name, pa.Table.from_batches(waiting).combine_chunks()
                waiting = []
        start += len(rows)


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    schema, (codec, _, level) = schema_of(spec), spec.codec.partition(":")
    pa.set_cpu_count(spec.threads)
    options = pa.ipc.IpcWriteOptions(
        compression=None if codec == "none" else pa.Codec(codec, int(level) if level else None)
    )
    for name, tables in groupby(chunks(path, batches, spec, schema), lambda chunk: chunk[0]):
        with pa.OSFile(name, "wb") as file, pa.ipc.new_file(file, schema, options=options) as writer:
            for _, table in tables:
                writer.write_table(table)


def from_lists(array: Any, is_ragged: bool) -> Any:
    ends, shape, values = array.value_lengths().to_numpy().cumsum(), [], array.flatten()
    while pa.types.is_nested(values.type):
        count, values = len(values), values.flatten()
        shape.append(len(values) // count if count else 1)
    values = values.to_numpy(zero_copy_only=False).reshape(-1, *shape)
    return np.split(values, ends[:-1]) if is_ragged else values.reshape(len(array), -1, *shape)


def column_of(array: Any, described: dict[str, Any]) -> Any:
    """An Arrow array as a batch has it. For other programs' columns, `described` says only whether they are ragged."""
    if "dtype" in described or pa.types.is_fixed_size_binary(array.type):
        size, shape = array.type.byte_width, described.get("shape", [array.type.byte_width])
        data = np.frombuffer(array.buffers()[1], np.uint8, len(array) * size, array.offset * size)
        return data.view(numpy_type(described) if "dtype" in described else np.uint8).reshape(-1, *shape)
    if isinstance(array, pa.FixedShapeTensorArray):
        return array.to_numpy_ndarray()
    if isinstance(array, pa.ExtensionArray):
        return column_of(array.storage, described)
    if isinstance(array, pa.DictionaryArray | pa.StructArray):
        return column_of(array.field("bytes") if isinstance(array, pa.StructArray) else array.dictionary_decode(), {})
    if pa.types.is_nested(array.type):
        return from_lists(array, "ragged" in described)
    if ragged := described.get("ragged"):
        dtype, shape = numpy_type(ragged), ragged["shape"]
        return [np.frombuffer(bytearray(row), dtype).reshape(-1, *shape) for row in array.to_pylist()]
    values = array.to_numpy(zero_copy_only=False)
    return values.tolist() if values.dtype == object else values


def mapped(file: Path) -> Any:
    """The file in memory. Its descriptor is closed, since a dataset may have thousands."""
    with pa.memory_map(str(file)) as opened:
        return opened.read_buffer()


def overlaps(starts: list[int], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each of the parts that begin at `starts` and have some of the rows, with those rows as it counts them."""
    for part in range(bisect(starts, start) - 1, bisect(starts, stop - 1)):
        yield part, max(start - starts[part], 0), min(stop, starts[part + 1]) - starts[part]


def gathered(starts: list[int], rows: list[int], take: Callable[[int, list[int]], Any]) -> Any:
    """A table of `rows`, from one call of `take` for each of the parts that begin at `starts`."""
    places: dict[int, list[int]] = {}
    for place, row in enumerate(rows):
        places.setdefault(bisect(starts, row) - 1, []).append(place)
    tables = [take(part, [rows[place] - starts[part] for place in own]) for part, own in places.items()]
    if len(tables) == 1:
        return tables[0]
    return pa.concat_tables(tables).combine_chunks().take(np.argsort(np.concatenate(list(places.values()))))


class File:
    def __init__(self, path: Path, settings: Settings, columns: list[str] | None) -> None:
        pa.set_cpu_count(settings["threads"])
        data, self.settings = mapped(path), settings
        if not settings["read_ahead"]:
            with open(path, "rb") as file:
                (pages := mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)).madvise(mmap.MADV_RANDOM)
            data = pa.py_buffer(pages)
        # Hugging Face's `datasets` saves streams, which have no footer to find a record batch by.
        is_stream = data[:6] != b"ARROW1"
        self.reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(data)
        self.views: dict[int, Any] = dict(enumerate(self.reader)) if is_stream else {}
        self.schema, last = self.reader.schema, (len(self.views) if is_stream else self.reader.num_record_batches) - 1
        # In a file of arraybench, all record batches but the last have as many rows as the first.
        usual = len(self.chunk(0)) if b"arraybench" in (self.schema.metadata or {}) and not columns else 0
        counts = (usual if usual and at < last else len(self.chunk(at)) for at in range(last + 1))
        self.starts = list(accumulate(counts, initial=0))
        # The last record batch that a read in order has begun, and the table of the whole file.
        self.begun: tuple[int, Any] = (-1, None)
        self.table: Any = None

    def chunk(self, number: int) -> Any:
        if (batch := self.views.get(number)) is None:
            batch = self.reader.get_batch(number)
            if not self.settings["compressed"]:
                self.views[number] = batch
        return batch

    def take(self, rows: list[int]) -> Any:
        starts = self.starts
        if self.settings["compressed"] or len(starts) == 2:
            return gathered(starts, rows, lambda chunk, own: pa.Table.from_batches([self.chunk(chunk).take(own)]))
        if self.settings["slices"]:
            # `Table.take` would first copy all record batches into one.
            slices = [self.chunk(chunk := bisect(starts, row) - 1).slice(row - starts[chunk], 1) for row in rows]
            return pa.Table.from_batches([pa.concat_batches(slices)])
        if self.table is None:
            self.table = pa.Table.from_batches(map(self.chunk, range(len(starts) - 1)))
        return self.table.take(rows)

    def read(self, start: int, stop: int) -> Any:
        parts = []
        for chunk, first, end in overlaps(self.starts, start, stop):
            batch = self.begun[1] if self.begun[0] == chunk else self.chunk(chunk)
            self.begun = (chunk, batch) if end < len(batch) else (-1, None)
            parts.append(batch.slice(first, end - first))
        # A view of the map has read nothing yet, so it is copied.
        return pa.Table.from_batches(parts if self.settings["compressed"] else [pa.concat_batches(parts)])


class Dataset:
    def __init__(self, path: str, settings: Settings = SETTINGS, arrays: dict[str, str] | None = None) -> None:
        """`arrays` names each field's column in others' files. Of several, `path` is the list that `advise` wrote."""
        root, self.settings, self.arrays = Path(path).absolute(), settings, arrays
        if root.suffix == ".json":
            self.paths = [Path(file) for file in json.loads(root.read_bytes())["files"]]
        elif root.is_dir() and arrays:
            raise ValueError(f"{path} is a folder; pass the members.json in which `advise` lists its data")
        else:
            self.paths = sorted(root.glob("[!._]*.arrow")) if root.is_dir() else [root]
        # What is open, by process. A child of a fork opens its own, and leaves its parent's untouched.
        self.opened: dict[int, dict[int, File]] = {}
        schema = self.file(0).schema
        own = {field["name"]: field for field in json.loads((schema.metadata or {}).get(b"arraybench", "[]"))}
        ragged: dict[str, Any] = {name: {"ragged": None} for name in settings.get("ragged", [])}
        columns = arrays or {name: name for name in schema.names}
        self.fields = [(name, column, own.get(column, ragged.get(name, {}))) for name, column in columns.items()]
        # In a store of arraybench, all files but the last have as many rows as the first.
        last = len(self.paths) - 1
        counts = (self.file(0 if own and not arrays and at < last else at).starts[-1] for at in range(last + 1))
        self.starts = list(accumulate(counts, initial=0))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "opened": {}}

    def file(self, number: int) -> File:
        files = self.opened.setdefault(os.getpid(), {})
        if number not in files:
            columns = self.arrays and list(self.arrays.values())
            files[number] = File(self.paths[number], self.settings, columns or None)
        return files[number]

    def __len__(self) -> int:
        return self.starts[-1]

    def batch(self, table: Any) -> Batch:
        columns = ((name, table.column(column), described) for name, column, described in self.fields)
        return {name: column_of(c.chunk(0) if c.num_chunks == 1 else c.combine_chunks(), d) for name, c, d in columns}

    def __getitem__(self, rows: list[int]) -> Batch:
        if len(self.paths) == 1:
            return self.batch(self.file(0).take(rows))
        return self.batch(gathered(self.starts, rows, lambda file, own: self.file(file).take(own)))

    def read(self, start: int, stop: int) -> Batch:
        tables = [self.file(file).read(first, end) for file, first, end in overlaps(self.starts, start, stop)]
        return self.batch(pa.concat_tables(tables))

    def close(self) -> None:
        self.opened.pop(os.getpid(), None)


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
