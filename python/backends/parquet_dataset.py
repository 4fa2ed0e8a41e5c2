"""Parquet through pyarrow, which reads whole row groups. A chunk is a row group, so shuffles want small ones."""

import io
import json
import math
import os
import random
import re
import zlib
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

Batch = dict[str, Any]
Settings = dict[str, Any]

FORMAT = "parquet"
FEATURES = ["snappy"]
SETTINGS: Settings = {"page_size": 1 << 20, "dictionary": False, "statistics": False, "memory_map": True, "threads": 2}
STOCK: Settings = {"dictionary": True, "statistics": True, "memory_map": False}

# Row groups up to this size are read together in one call, and on one thread.
SMALL_GROUP = 1 << 20


def version() -> str:
    return f"pyarrow {pa.__version__}"


def flag(text: str) -> bool:
    if text not in ("true", "false"):
        raise ValueError(f"'{text}' is not one of true, false")
    return text == "true"


def size(text: str) -> int:
    """Bytes, from a text such as 4096, 64MiB or 1.5GB."""
    if not (parts := re.fullmatch(r"(\d+\.?\d*) *(?:([kmg])(i?))?b?", text.lower())):
        raise ValueError(f"'{text}' is not a size; write it like 64MiB or 2GB")
    return int(float(parts[1]) * (1024 if parts[3] else 1000) ** " kmg".index(parts[2] or " "))


OPTIONS: dict[str, Callable[[str], Any]] = dict(page_size=size, dictionary=flag, statistics=flag, memory_map=flag)


def check(spec: Any) -> Settings:
    if any(shape[1:] != spec.fields[0].shape for shape in (spec.chunk, spec.shard or spec.chunk)):
        raise NotImplementedError("the format cannot split a row")
    if spec.codec.startswith("blosc"):
        raise NotImplementedError(f"no {spec.codec.partition(':')[0]}: Parquet has no Blosc")
    # Through a memory map, the kernel fetches far more than a small row group.
    is_scattered = spec.cache == "cold" and not spec.access.in_order
    settings = SETTINGS | (STOCK if spec.tuning == "stock" else {"memory_map": not is_scattered})
    settings |= {key: OPTIONS[key](text) for key, text in spec.options.items()} | {"threads": spec.threads}
    if not 1 <= settings["page_size"] <= 1 << 30:
        raise ValueError("page_size must be from 1 byte to 1GiB")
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
    settings, schema, (codec, _, level) = check(spec), schema_of(spec), spec.codec.partition(":")
    options = {
        "compression": codec,
        "compression_level": int(level) if level else None,
        "data_page_size": settings["page_size"],
        "use_dictionary": settings["dictionary"],
        "write_statistics": settings["statistics"],
    }
    for name, tables in groupby(chunks(path, batches, spec, schema), lambda chunk: chunk[0]):
        with pq.ParquetWriter(name, schema, **options) as writer:
            for _, table in tables:
                writer.write_table(table, row_group_size=len(table))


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
        source = pa.BufferReader(mapped(path)) if settings["memory_map"] else path
        self.file, self.columns = pq.ParquetFile(source, pre_buffer=False), columns
        self.schema, metadata = self.file.schema_arrow, self.file.metadata
        self.starts = list(
            accumulate((metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)), initial=0)
        )
        self.edges = np.array(self.starts)
        self.is_small = not self.starts[-1] or metadata.row_group(0).total_byte_size <= SMALL_GROUP
        # The last row group that a read in order has begun.
        self.begun: tuple[int, Any] = (-1, None)

    def groups(self, numbers: Iterable[int]) -> Any:
        return self.file.read_row_groups(list(numbers), self.columns, use_threads=not self.is_small)

    def take(self, rows: list[int]) -> Any:
        if not self.is_small:
            return gathered(self.starts, rows, lambda group, own: self.groups([group]).take(own))
        groups, of_row = np.unique(self.edges.searchsorted(rows, "right") - 1, return_inverse=True)
        # Where each group's rows are in the table of these groups, less where they are in the file.
        shifts = np.cumsum(self.edges[groups + 1] - self.edges[groups]) - self.edges[groups + 1]
        return self.groups(groups.tolist()).take(shifts[of_row] + rows)

    def read(self, start: int, stop: int) -> Any:
        first, last = bisect(self.starts, start) - 1, bisect(self.starts, stop - 1) - 1
        tables = [self.begun[1]] if self.begun[0] == first else []
        tables += [self.groups(range(first + len(tables), last + 1))] if first + len(tables) <= last else []
        table = pa.concat_tables(tables)
        goes_on = stop < self.starts[last + 1]
        self.begun = (last, table.slice(self.starts[last] - self.starts[first])) if goes_on else (-1, None)
        return table.slice(start - self.starts[first], stop - start)


class Dataset:
    def __init__(self, path: str, settings: Settings = SETTINGS, arrays: dict[str, str] | None = None) -> None:
        """`arrays` names each field's column in others' files. Of several, `path` is the list that `advise` wrote."""
        root, self.settings, self.arrays = Path(path).absolute(), settings, arrays
        if root.suffix == ".json":
            self.paths = [Path(file) for file in json.loads(root.read_bytes())["files"]]
        elif root.is_dir() and arrays:
            raise ValueError(f"{path} is a folder; pass the members.json in which `advise` lists its data")
        else:
            self.paths = sorted(root.glob("[!._]*.parquet")) if root.is_dir() else [root]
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
