"""TFRecord shards through the `tfrecord` package, which needs no TensorFlow. It writes the checksums,
and never checks them."""

import io
import json
import os
import random
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib import metadata
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import tfrecord
from tfrecord import example_pb2

Batch = dict[str, Any]
Settings = dict[str, Any]

FORMAT = "tfrecord"
SETTINGS: Settings = {"standalone_shard_rows": 10_000}
OPTIONS: dict[str, Callable[[str], Any]] = {}

# The bytes before and after a record's message.
HEADER, FOOTER = 12, 4
# The most shards that stay open for reads at any row.
OPEN_FILES = 256


def version() -> str:
    return f"tfrecord {metadata.version('tfrecord')}, protobuf {metadata.version('protobuf')}"


def shard_rows(spec: Any) -> int:
    if any(shape[1:] != spec.fields[0].shape for shape in (spec.chunk, spec.shard or spec.chunk)):
        raise NotImplementedError("the format cannot split a row")
    return int(spec.shard[0]) if spec.shard else 10_000


def pieces(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    """The range, cut at the multiples of `step`."""
    while start < stop:
        end = min((start // step + 1) * step, stop)
        yield start, end
        start = end


def shard_path(folder: Path, shard: int, rows: int, per_shard: int, extension: str) -> Path:
    """Names have one length, so that they sort in order."""
    return folder / f"{shard:0{max(len(str((rows - 1) // per_shard)), 4)}}.{extension}"


def bytes_of(value: Any) -> bytes:
    """One row of a field that is no array."""
    return value if isinstance(value, bytes) else value.encode() if isinstance(value, str) else value.tobytes()


def row_bytes(column: Any, prefix: bytes = b"") -> list[bytes]:
    if isinstance(column, list):
        return list(map(bytes_of, column))
    data, size = column.tobytes(), column.nbytes // len(column)
    return [prefix + data[at : at + size] for at in range(0, len(data), size)]


def check(spec: Any) -> Settings:
    if spec.options:
        raise ValueError(f"there is no option {next(iter(spec.options))}")
    if (codec := spec.codec.partition(":")[0]) != "none":
        reason = "the package reads it, but cannot write it" if codec == "gzip" else "its readers expect gzip or none"
        raise NotImplementedError(f"no {codec}: {reason}")
    seeks = spec.access is not None and not spec.access.in_order
    note = "the package does not check checksums" + (", and has no random access, so we seek" if seeks else "")
    capabilities = {"has_no_chunks": True, "note": note, "code": "own" if seeks else "library"}
    settings = SETTINGS | ({"train": spec.train} if spec.train else {})
    return settings | capabilities | {"standalone_shard_rows": shard_rows(spec)}


def describe(field: Any) -> dict[str, Any]:
    """An Example cannot say what its bytes are."""
    described = {"name": field.name, "feature": "bytes", "dtype": None, "shape": ()}
    if field.kind == "array":
        feature = "int64" if "int" in field.dtype and not field.shape else "bytes"
        return described | {"feature": feature, "dtype": field.dtype, "shape": field.shape}
    if field.kind == "ragged":
        return described | {"ragged": {"dtype": field.dtype[0] + field.dtype.lstrip("uintfloa"), "shape": field.shape}}
    return described | {"extension": field.extension}


def features(field: dict[str, Any], column: Any) -> list[tuple[Any, str]]:
    if field["feature"] == "int64":
        return [(value, "int") for value in column.astype(np.int64).tolist()]
    return [(value, "byte") for value in row_bytes(column)]


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    folder, per_shard, start = Path(path), shard_rows(spec), 0
    fields, names = [describe(field) for field in spec.fields], [field.name for field in spec.fields]
    folder.mkdir()
    (folder / "fields.json").write_text(json.dumps({"rows": spec.rows, "fields": fields}))
    for batch in batches:
        stop = start + len(batch[names[0]])
        for first, end in pieces(start, stop, per_shard):
            shard = shard_path(folder, first // per_shard, spec.rows, per_shard, "tfrecord")
            if first % per_shard == 0:
                writer, offsets = tfrecord.TFRecordWriter(str(shard)), [0]
            columns = (features(field, batch[field["name"]][first - start : end - start]) for field in fields)
            for row in zip(*columns, strict=True):
                writer.write(dict(zip(names, row, strict=True)))
                offsets.append(writer.file.tell())
            if end % per_shard == 0 or end == spec.rows:
                writer.close()
                shard.with_suffix(".idx").write_text("".join(f"{at} {to - at}\n" for at, to in pairwise(offsets)))
        start = stop


class Dataset:
    def __init__(self, path: str, settings: Settings = SETTINGS) -> None:
        folder = Path(path).absolute()
        described = json.loads((folder / "fields.json").read_text())
        self.rows, self.fields, self.shards = described["rows"], described["fields"], sorted(folder.glob("*.tfrecord"))
        self.kinds = [(field["name"], field["feature"] == "int64") for field in self.fields]
        self.per_shard: int = settings["standalone_shard_rows"]
        if len(self.shards) != -(-self.rows // self.per_shard):
            raise ValueError(f"{folder} does not have shards of {self.per_shard} rows; set standalone_shard_rows")
        self.indexes: dict[int, Any] = {}
        # These are read only at given offsets, so the child of a fork can share them.
        self.files: dict[int, Any] = {}
        self.example = example_pb2.Example()
        # What is open, by process. A child of a fork opens its own, and leaves its parent's untouched.
        self.opened: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "opened": {}, "files": {}, "example": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, example=example_pb2.Example())

    def __len__(self) -> int:
        return int(self.rows)

    def parse(self, message: Any) -> Sequence[Any]:
        self.example.ParseFromString(message)
        found = self.example.features.feature
        return [(found[name].int64_list if number else found[name].bytes_list).value[0] for name, number in self.kinds]

    def batch(self, rows: list[Sequence[Any]]) -> Batch:
        def column(field: dict[str, Any], values: Sequence[Any]) -> Any:
            if field["feature"] == "int64":
                return np.array(values, np.int64).astype(field["dtype"])
            if ragged := field.get("ragged"):
                dtype = f"{ragged['dtype'][0]}{int(ragged['dtype'][1:]) // 8}"
                return [np.frombuffer(bytearray(value), dtype).reshape(-1, *ragged["shape"]) for value in values]
            if field["dtype"] is None:
                return [value.decode() for value in values] if field.get("extension") == "txt" else list(values)
            return np.frombuffer(bytearray().join(values), field["dtype"]).reshape(-1, *field["shape"])

        return {f["name"]: column(f, values) for f, values in zip(self.fields, zip(*rows, strict=True), strict=True)}

    def record(self, shard: int, place: int) -> Sequence[Any]:
        """The package uses its index only to choose where to start, so this seeks by hand."""
        if shard not in self.indexes:
            self.indexes[shard] = np.loadtxt(self.shards[shard].with_suffix(".idx"), np.int64, ndmin=2)
        if shard not in self.files:
            if len(self.files) == OPEN_FILES:
                self.files.popitem()[1].close()
            self.files[shard] = self.shards[shard].open("rb", 0)
        offset, length = self.indexes[shard][place].tolist()
        return self.parse(os.pread(self.files[shard].fileno(), length - HEADER - FOOTER, offset + HEADER))

    def __getitem__(self, rows: list[int]) -> Batch:
        return self.batch([self.record(*divmod(row, self.per_shard)) for row in rows])

    def shard(self, number: int) -> Iterator[Sequence[Any]]:
        return map(self.parse, tfrecord.tfrecord_iterator(str(self.shards[number])))

    def stream(self, start: int, stop: int) -> list[Any]:
        """Reads on from where this process's last call ended, or else from the start of a shard."""
        (current, position), rows = self.opened.get(os.getpid(), (None, 0)), list[Any]()
        for first, end in pieces(start, stop, self.per_shard):
            if current is None or not first - first % self.per_shard < position <= first:
                current, position = self.shard(first // self.per_shard), first - first % self.per_shard
            rows += islice(current, first - position, end - position)
            position = end
        self.opened[os.getpid()] = current, position
        return rows

    def read(self, start: int, stop: int) -> Batch:
        in_order = start % self.per_shard == 0 or start == self.opened.get(os.getpid(), (None, 0))[1]
        return self.batch(self.stream(start, stop)) if in_order else self[list(range(start, stop))]

    def close(self) -> None:
        while self.files:
            self.files.popitem()[1].close()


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
