"""One file for each row and field, through Python's own `open` and NumPy: `FIELD/0000/000000123.jpg`.

It also reads a folder of images as torchvision's `ImageFolder` finds them, with a label for each subfolder.
"""

import io
import json
import os
import random
import zlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Batch = dict[str, Any]
Settings = dict[str, Any]

FORMAT = "files"
SETTINGS: Settings = {"scalars": "files", "skip_headers": True}
STOCK: Settings = {"skip_headers": False}

PER_FOLDER = 1000


def version() -> str:
    return f"NumPy {np.__version__}"


def choice(*valid: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in valid:
            raise ValueError(f"'{text}' is not one of {', '.join(valid)}")
        return text

    return parse


def flag(text: str) -> bool:
    return choice("true", "false")(text) == "true"


OPTIONS: dict[str, Callable[[str], Any]] = {"scalars": choice("files", "table"), "skip_headers": flag}


def check(spec: Any) -> Settings:
    settings = SETTINGS | (STOCK if spec.tuning == "stock" else {})
    settings |= {key: OPTIONS[key](text) for key, text in spec.options.items()}
    for refused, reason in (
        (spec.codec != "none", f"no {spec.codec.partition(':')[0]}: each file holds its row as it is"),
        (spec.shard, "the format has no shards"),
        (spec.chunk[1:] != spec.fields[0].shape, "the format cannot split a row"),
        (spec.max_rows and settings["scalars"] == "table", "its tables of scalars cannot grow"),
    ):
        if refused:
            raise NotImplementedError(reason)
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


def file_of(path: str, field: dict[str, Any], row: int) -> str:
    return f"{path}/{field['name']}/{row // PER_FOLDER:04}/{row:09}.{field.get('extension', 'npy')}"


def store(path: str, batches: Iterable[Batch], spec: Any, start: int) -> None:
    fields, has_tables = [describe(field) for field in spec.fields], check(spec)["scalars"] == "table"
    Path(path, "fields.json").write_text(json.dumps({"format": FORMAT, "rows": spec.rows, "fields": fields}))
    with ExitStack() as stack:
        scalars = [field for field in spec.fields if has_tables and field.kind == "array" and not field.shape]
        tables = {field.name: stack.enter_context(open(f"{path}/{field.name}.npy", "wb")) for field in scalars}
        for field in scalars:
            header = {"descr": np.dtype(field.dtype).str, "fortran_order": False, "shape": (spec.rows,)}
            np.lib.format.write_array_header_1_0(tables[field.name], header)
        for batch in batches:
            for name, table in tables.items():
                batch[name].tofile(table)
            for described in (field for field in fields if field["name"] not in tables):
                for row, value in enumerate(batch[described["name"]], start):
                    name = file_of(path, described, row)
                    if row % PER_FOLDER == 0:
                        os.makedirs(os.path.dirname(name))
                    with open(name, "wb") as file:
                        if "extension" in described:
                            file.write(value.encode() if isinstance(value, str) else value)
                        else:
                            np.save(file, value)
            start += len(batch[spec.fields[0].name])


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    Path(path).mkdir()
    store(path, batches, spec, 0)


def append(path: str, batch: Batch, spec: Any) -> None:
    store(path, [batch], spec, spec.rows - len(batch[spec.fields[0].name]))


def read_file(name: str) -> bytes:
    with open(name, "rb", buffering=0) as file:
        return file.readall()


class Dataset:
    def __init__(self, path: str, settings: Settings = SETTINGS, arrays: dict[str, str] | None = None) -> None:
        """With `arrays`, which names the field, `path` is the list of anyone's files that `advise` wrote."""
        self.path, self.settings, self.names = os.path.abspath(path), settings, list[str]()
        self.fields: list[dict[str, Any]]
        if arrays and not any(arrays.values()):
            listed = json.loads(Path(path).read_bytes())
            self.names = listed["files"]
            kind = {"ragged": None} if self.names[0].endswith(".npy") else {"extension": "jpg"}
            self.rows, self.fields = len(self.names), [{"name": next(iter(arrays)), **kind}]
            self.tables = {"label": np.array(listed["labels"])} if listed["labels"] else {}
            return
        described = json.loads(Path(self.path, "fields.json").read_text())
        tables = {field["name"]: Path(self.path, f"{field['name']}.npy") for field in described["fields"]}
        self.rows, self.tables = (
            described["rows"],
            {name: np.load(file) for name, file in tables.items() if file.exists()},
        )
        self.fields = [field for field in described["fields"] if field["name"] not in self.tables]

    def __len__(self) -> int:
        return self.rows

    def column(self, field: dict[str, Any], rows: Iterable[int]) -> Any:
        names = [self.names[row] if self.names else file_of(self.path, field, row) for row in rows]
        if "extension" in field:
            return [read_file(name).decode() if field["extension"] == "txt" else read_file(name) for name in names]
        if not (elements := field.get("ragged", field)) or not self.settings["skip_headers"]:
            return (list if "ragged" in field else np.stack)([np.load(name) for name in names])
        # `np.load` takes far longer to parse a header than to read a small row.
        values = (memoryview(data)[10 + int.from_bytes(data[8:10], "little") :] for data in map(read_file, names))
        dtype, shape = numpy_type(elements), elements["shape"]
        if "ragged" in field:
            return [np.frombuffer(bytearray(value), dtype).reshape(-1, *shape) for value in values]
        return np.frombuffer(bytearray().join(values), dtype).reshape(-1, *shape)

    def __getitem__(self, rows: list[int]) -> Batch:
        batch = {field["name"]: self.column(field, rows) for field in self.fields}
        return batch | {name: table[rows] for name, table in self.tables.items()}

    def read(self, start: int, stop: int) -> Batch:
        return self[list(range(start, stop))]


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
