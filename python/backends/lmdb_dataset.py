"""LMDB through py-lmdb, with one record for each row. Its key is the row's number, big-endian, so keys sort in order.

A record is the row's arrays, then the length of each other value as 8 bytes, and then those values. The key `fields`
has the fields as JSON.
"""

import io
import json
import os
import random
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, islice
from typing import Any

import lmdb
import numpy as np

Batch = dict[str, Any]
Settings = dict[str, Any]

FORMAT = "lmdb"
SETTINGS: Settings = {"batched": True, "sync": False, "read_ahead": True, "lock": False}
STOCK: Settings = {"batched": False, "sync": True, "lock": True}

# Only addresses are set aside for it. The file grows as it is written.
MAP_SIZE = 1 << 44
# From this size on, a row takes up much of what the kernel reads ahead for it.
LARGE_ROW = 32 << 10
# A process may have a store open only once, so its datasets share this: by path, the process and the environment.
OPEN: dict[str, tuple[int, Any]] = {}


def version() -> str:
    return f"py-lmdb {lmdb.__version__}, LMDB {'.'.join(map(str, lmdb.version()))}"


def flag(text: str) -> bool:
    if text not in ("true", "false"):
        raise ValueError(f"'{text}' is not one of true, false")
    return text == "true"


OPTIONS: dict[str, Callable[[str], Any]] = {"batched": flag, "sync": flag, "read_ahead": flag, "lock": flag}


def check(spec: Any) -> Settings:
    for refused, reason in (
        (spec.codec != "none", f"no {spec.codec.partition(':')[0]}: the format stores bytes as they are"),
        (spec.shard, "the format has no shards"),
        (spec.chunk[1:] != spec.fields[0].shape, "the format cannot split a row"),
    ):
        if refused:
            raise NotImplementedError(reason)
    access, is_array = spec.access, spec.fields[0].kind == "array"
    is_scattered = spec.cache == "cold" and not access.in_order and access.spanned_bytes < LARGE_ROW * access.visits
    settings = SETTINGS | (STOCK if spec.tuning == "stock" else {"read_ahead": not (is_array and is_scattered)})
    # Without its syncs, a crash can corrupt the whole database, and so the rows that it had before an append.
    settings |= {"sync": True} if spec.max_rows else {}
    settings |= {key: OPTIONS[key](text) for key, text in spec.options.items()}
    settings |= {"syncs_itself": "each transaction"} if settings["sync"] else {}
    return settings | ({"train": spec.train} if spec.train else {}) | {"has_no_chunks": True}


def describe(field: Any) -> dict[str, Any]:
    """A field as arraybench records it."""
    if not field.dtype:
        return {"name": field.name, "shape": [], "extension": field.extension}
    elements = {"dtype": field.dtype[0] + field.dtype.lstrip("uintfloa"), "shape": field.shape}
    return {"name": field.name} | (elements if field.kind == "array" else {"shape": [], "ragged": elements})


def numpy_type(described: dict[str, Any]) -> str:
    """`u2` for what is recorded as `u16`."""
    return f"{described['dtype'][0]}{int(described['dtype'][1:]) // 8}"


def head_type(fields: list[dict[str, Any]]) -> Any:
    """That of a record's start: the arrays, and then the lengths."""
    arrays = [(f["name"], numpy_type(f), tuple(f["shape"])) for f in fields if "dtype" in f]
    return np.dtype([*arrays, *((f["name"], "<u8") for f in fields if "dtype" not in f)])


def bytes_of(value: Any) -> bytes:
    """One row of a field that is no array."""
    return value if isinstance(value, bytes) else value.encode() if isinstance(value, str) else value.tobytes()


def key(row: int) -> bytes:
    return row.to_bytes(8, "big")


def records(head: Any, batch: Batch) -> list[bytes]:
    varying = {name: list(map(bytes_of, batch[name])) for name in head.names if isinstance(batch[name], list)}
    heads = np.empty(len(batch[head.names[0]]), head)
    for name in head.names:
        heads[name] = list(map(len, varying[name])) if name in varying else batch[name]
    starts: list[bytes] = heads.view(f"V{head.itemsize}").tolist()
    return list(map(b"".join, zip(starts, *varying.values(), strict=True))) if varying else starts


def store(path: str, batches: Iterable[Batch], spec: Any, start: int) -> None:
    settings, fields = check(spec), [describe(field) for field in spec.fields]
    release(os.path.abspath(path))
    with lmdb.open(path, MAP_SIZE, sync=settings["sync"], meminit=not settings["batched"]) as environment:
        if start:
            with environment.begin(write=True) as transaction:
                transaction.delete(b"fields")
        for batch in batches:
            values = records(head_type(fields), batch)
            items = zip(map(key, range(start, start := start + len(values))), values, strict=True)
            with environment.begin(write=True) as transaction:
                # Records that are appended in order fill their pages, where others leave them half empty.
                if settings["batched"]:
                    transaction.cursor().putmulti(items, append=True)
                else:
                    for item in items:
                        transaction.put(*item)
        with environment.begin(write=True) as transaction:
            transaction.put(b"fields", json.dumps(fields).encode())


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    store(path, batches, spec, 0)


def append(path: str, batch: Batch, spec: Any) -> None:
    store(path, [batch], spec, spec.rows - len(batch[spec.fields[0].name]))


def release(path: str) -> None:
    """Closes the store in this process. Its datasets open it again when they need it."""
    if path in OPEN:
        OPEN.pop(path)[1].close()


def value_of(field: dict[str, Any], data: Any) -> Any:
    if ragged := field.get("ragged"):
        return np.frombuffer(bytearray(data), numpy_type(ragged)).reshape(-1, *ragged["shape"])
    return str(data, "utf-8") if field["extension"] == "txt" else bytes(data)


class Dataset:
    def __init__(self, path: str, settings: Settings = SETTINGS) -> None:
        self.path, self.settings = os.path.abspath(path), settings
        with self.begin() as transaction:
            self.fields, self.rows = json.loads(bytes(transaction.get(b"fields"))), transaction.stat()["entries"] - 1
        self.head = head_type(self.fields)

    def begin(self) -> Any:
        """A transaction. The child of a fork must not use its parent's environment."""
        if OPEN.get(self.path, (0, None))[0] != os.getpid():
            release(self.path)
            options = {"lock": self.settings["lock"], "readahead": self.settings["read_ahead"]}
            OPEN[self.path] = os.getpid(), lmdb.open(self.path, readonly=True, **options)
        return OPEN[self.path][1].begin(buffers=self.settings["batched"])

    def __len__(self) -> int:
        return int(self.rows)

    def batch(self, found: Sequence[Any]) -> Batch:
        varying, size = [field for field in self.fields if "dtype" not in field], self.head.itemsize
        heads = np.frombuffer(bytearray().join([record[:size] for record in found] if varying else found), self.head)
        batch: Batch = {f["name"]: np.ascontiguousarray(heads[f["name"]]) for f in self.fields if "dtype" in f}
        edges = list(accumulate((heads[field["name"]] for field in varying), initial=np.full(len(heads), size, "u8")))
        for field, starts, ends in zip(varying, edges, edges[1:], strict=False):
            places = zip(found, starts.tolist(), ends.tolist(), strict=True)
            batch[field["name"]] = [value_of(field, record[start:end]) for record, start, end in places]
        return batch

    def __getitem__(self, rows: list[int]) -> Batch:
        with self.begin() as transaction:
            return self.batch(list(map(transaction.get, map(key, rows))))

    def read(self, start: int, stop: int) -> Batch:
        with self.begin() as transaction:
            (cursor := transaction.cursor()).set_key(key(start))
            return self.batch(list(islice(cursor.iternext(keys=False), stop - start)))

    def close(self) -> None:
        release(self.path)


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
