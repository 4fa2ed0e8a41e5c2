"""WebDataset shards through the webdataset package, which reads a shard only from its start.

With `plain_bytes`, arrays are coded here, since the package's own coders parse a `.npy` header per row.
"""

import gzip
import io
import os
import random
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import webdataset
from webdataset.tariterators import group_by_keys, tar_file_expander

Batch = dict[str, Any]
Settings = dict[str, Any]

FORMAT = "webdataset"
SETTINGS: Settings = {"plain_bytes": False, "fixed_mtime": True, "file_buffer": 1 << 20, "standalone_shard_rows": 10_000, "names": {}, "label_dtype": "int64"}  # fmt: skip  # noqa: E501
STOCK: Settings = {"fixed_mtime": False, "file_buffer": 8 << 10}


def version() -> str:
    return f"webdataset {metadata.version('webdataset')}"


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


OPTIONS: dict[str, Callable[[str], Any]] = {"plain_bytes": flag, "fixed_mtime": flag, "file_buffer": size}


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


def row_bytes(column: Any, prefix: bytes = b"") -> list[bytes]:
    if isinstance(column, list):
        return column
    data, size = column.tobytes(), column.nbytes // len(column)
    return [prefix + data[at : at + size] for at in range(0, len(data), size)]


def suffix(spec: Any, field: Any) -> str:
    """What follows the key's dot in the names of a field's members."""
    if field.dtype:
        is_class = field.name == "label" and field.kind == "array" and "int" in field.dtype and not field.shape
        return "cls" if is_class else f"{field.name}.npy"
    alone = sum(other.extension == field.extension for other in spec.fields) == 1
    return str(field.extension) if alone else f"{field.name}.{field.extension}"


def check(spec: Any) -> Settings:
    settings = SETTINGS | (STOCK if spec.tuning == "stock" else {}) | {"plain_bytes": spec.tuning == "direct"}
    settings |= {key: OPTIONS[key](text) for key, text in spec.options.items()}
    if not 2 <= settings["file_buffer"] <= 1 << 30:
        raise ValueError("file_buffer must be from 2 bytes to 1GiB")
    if (codec := spec.codec.partition(":")[0]) not in ("none", "gzip"):
        raise NotImplementedError(f"no {codec}: its readers expect gzip or no compression")
    if hidden := [field.name for field in spec.fields if suffix(spec, field).startswith("_")]:
        raise NotImplementedError(f"the library does not write the field '{hidden[0]}', since its name starts with _")
    # A shard does not say which field a member like `0.jpg` is, nor what type a class had.
    settings["names"] = {suffix(spec, field): field.name for field in spec.fields if field.kind != "array"}
    settings["label_dtype"] = next((field.dtype for field in spec.fields if suffix(spec, field) == "cls"), "int64")
    capabilities = {"has_no_chunks": True, "note": "the library writes no index"}
    settings["code"] = "own" if settings["plain_bytes"] else "library"
    settings |= {"train": spec.train} if spec.train else {}
    return settings | capabilities | {"standalone_shard_rows": shard_rows(spec)}


def bytes_of(value: Any) -> bytes:
    """One row of a field that is no array."""
    return value if isinstance(value, bytes) else value.encode() if isinstance(value, str) else value.tobytes()


def npy_bytes(array: Any) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def encode(member: str, column: Any, plain_bytes: bool) -> list[Any]:
    if isinstance(column, list):
        return list(map(npy_bytes if member.endswith(".npy") else bytes_of, column))
    if member == "cls":
        return [b"%d" % value for value in column.tolist()] if plain_bytes else list(column.tolist())
    if not plain_bytes:
        return [np.asarray(row) for row in column]
    header, described = io.BytesIO(), {"descr": column.dtype.str, "fortran_order": False, "shape": column.shape[1:]}
    np.lib.format.write_array_header_1_0(header, described)
    return row_bytes(column, header.getvalue())


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    settings, start, level = check(spec), 0, spec.codec.partition(":")[2]
    per_shard, plain = settings["standalone_shard_rows"], settings["plain_bytes"]
    members = {suffix(spec, field): field.name for field in spec.fields}
    # By default each member gets the time with its fraction, which needs an extended header of 1 KiB.
    mtime = 0 if settings["fixed_mtime"] else None
    Path(path).mkdir()
    with ExitStack() as shard:
        for batch in batches:
            stop = start + len(batch[spec.fields[0].name])
            for first, end in pieces(start, stop, per_shard):
                if first % per_shard == 0:
                    shard.close()
                    name = shard_path(
                        Path(path), first // per_shard, spec.rows, per_shard, "tar.gz" if level else "tar"
                    )
                    sink: Any = shard.enter_context(open(name, "wb", settings["file_buffer"]))
                    if level:
                        sink = shard.enter_context(gzip.GzipFile("", "wb", int(level), sink, mtime=0))
                    tar = shard.enter_context(webdataset.TarWriter(sink, encoder=not plain, mtime=mtime))
                part = slice(first - start, end - start)
                columns = [encode(member, batch[field][part], plain) for member, field in members.items()]
                for row, *values in zip(range(first, end), *columns, strict=True):
                    tar.write(dict(zip(members, values, strict=True), __key__=f"{row:09}"))
            start = stop


class Dataset:
    def __init__(self, path: str, settings: Settings = SETTINGS) -> None:
        self.shards, self.settings = sorted(Path(path).absolute().glob("*.tar*")), settings
        self.per_shard: int = settings["standalone_shard_rows"]
        # What is open, by process. A child of a fork opens its own, and leaves its parent's untouched.
        self.opened: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "opened": {}}

    def shard(self, number: int) -> Iterator[dict[str, Any]]:
        with open(self.shards[number], "rb", self.settings["file_buffer"]) as file:
            yield from group_by_keys(tar_file_expander([{"url": file.name, "stream": file}]), lcase=False)

    def samples(self, shards: Iterable[int]) -> Iterator[dict[str, Any]]:
        for number in shards:
            yield from self.shard(number)

    def decode(self, member: str, values: Sequence[bytes]) -> tuple[str, Any]:
        """A field's name and its column."""
        load = webdataset.autodecode.basichandlers
        if member == "cls":
            return "label", np.array([int(value) for value in values], self.settings["label_dtype"])
        if member in self.settings["names"] or not member.endswith(".npy"):
            name, kind = self.settings["names"].get(member, member), member.rpartition(".")[2]
            return name, [load(kind, value) for value in values] if kind in ("txt", "npy") else list(values)
        name = member.removesuffix(".npy")
        if not self.settings["plain_bytes"]:
            return name, np.stack([load("npy", value) for value in values])
        first = load("npy", values[0])
        data = bytearray().join(memoryview(value)[-first.nbytes :] for value in values)
        return name, np.frombuffer(data, first.dtype).reshape(-1, *first.shape)

    def batch(self, samples: list[dict[str, Any]]) -> Batch:
        members = (member for member in samples[0] if not member.startswith("__"))
        return dict(self.decode(member, [sample[member] for sample in samples]) for member in members)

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
        return self.batch(self.stream(start, stop))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for sample in self.samples(range(len(self.shards))):
            yield {name: column[0] for name, column in self.batch([sample]).items()}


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
    from torch.utils import data

    dataset, train = Dataset(path, **options), SETTINGS.get("train", {"decode": [], "crop": None, "prefetch": 2})
    shards, buffer = len(dataset.shards), train.get("shuffle_buffer", 1000)
    # Each worker streams its own shards, and mixes only the rows that are in its buffer together.
    pipeline = webdataset.DataPipeline(
        partial(iter, range(shards)),
        webdataset.detshuffle(shards, shards, seed),
        webdataset.split_by_worker,
        dataset.samples,
        webdataset.detshuffle(buffer, buffer, seed),
        webdataset.batched(batch_size, collation_fn=dataset.batch),
    )
    return data.DataLoader(
        pipeline,
        batch_size=None,
        collate_fn=partial(collate, data.default_convert, train, seed),
        num_workers=workers,
        prefetch_factor=train["prefetch"] if workers else None,
        persistent_workers=workers > 0,
    )
