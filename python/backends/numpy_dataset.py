"""One `.npy` file for each field, which NumPy reads through a memory map."""

import io
import math
import mmap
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
Box = tuple[slice, ...]

FORMAT = "npy"
FEATURES = ["contiguous"]
SETTINGS: Settings = {"append": True, "take": True, "read_ahead": True}
STOCK: Settings = {"append": False, "take": False}

# From this size on, a row takes up much of what the kernel reads ahead for it.
LARGE_ROW = 32 << 10


def version() -> str:
    return f"NumPy {np.__version__}"


def flag(text: str) -> bool:
    if text not in ("true", "false"):
        raise ValueError(f"'{text}' is not one of true, false")
    return text == "true"


OPTIONS: dict[str, Callable[[str], Any]] = {"append": flag, "take": flag, "read_ahead": flag}


def check(spec: Any) -> Settings:
    varying = [field.name for field in spec.fields if field.kind != "array"]
    for refused, reason in (
        (spec.codec != "none", f"no {spec.codec.partition(':')[0]}: the format stores bytes as they are"),
        (spec.shard, "the format has no shards"),
        (spec.chunk[1:] != spec.fields[0].shape, "the format cannot split a row"),
        (varying, f"{''.join(varying[:1])} varies in length, and only arrays can be stored"),
    ):
        if refused:
            raise NotImplementedError(reason)
    # The kernel fetches the pages around each one that is missing. Scattered small rows have no use for those.
    access = spec.access
    is_scattered = spec.cache == "cold" and not access.in_order and access.spanned_bytes < LARGE_ROW * access.visits
    settings = SETTINGS | (STOCK if spec.tuning == "stock" else {"read_ahead": not is_scattered})
    settings |= {key: OPTIONS[key](text) for key, text in spec.options.items()}
    settings |= {"train": spec.train} if spec.train else {}
    return settings | {"has_no_chunks": True}


def write_header(file: Any, spec: Any, field: Any) -> None:
    header = {"descr": np.dtype(field.dtype).str, "fortran_order": False, "shape": (spec.rows, *field.shape)}
    np.lib.format.write_array_header_1_0(file, header)


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    appends, start = check(spec)["append"], 0
    Path(path).mkdir()
    with ExitStack() as stack:

        def create(field: Any) -> Any:
            name, shape = f"{path}/{field.name}.npy", (spec.rows, *field.shape)
            if not appends:
                return np.lib.format.open_memmap(name, "w+", field.dtype, shape)
            file = stack.enter_context(open(name, "wb"))
            write_header(file, spec, field)
            return file

        files = {field.name: create(field) for field in spec.fields}
        for batch in batches:
            rows = slice(start, start := start + len(batch[spec.fields[0].name]))
            for name, column in batch.items():
                if appends:
                    column.tofile(files[name])
                else:
                    files[name][rows] = column


def append(path: str, batch: Batch, spec: Any) -> None:
    """NumPy leaves room in a header for the number of rows to grow."""
    for field in spec.fields:
        with open(f"{path}/{field.name}.npy", "r+b") as file:
            write_header(file, spec, field)
            file.seek(0, os.SEEK_END)
            batch[field.name].tofile(file)


class Dataset:
    def __init__(self, path: str, settings: Settings = SETTINGS, arrays: dict[str, str] | None = None) -> None:
        """`arrays` names each field's file below `path`, for files that arraybench did not write."""
        folder, self.settings = Path(path).absolute(), settings
        arrays = arrays or {file.stem: file.name for file in sorted(folder.iterdir()) if file.suffix == ".npy"}
        self.files = {name: folder / file for name, file in arrays.items()}
        # What is open, by process. A child of a fork opens its own, and leaves its parent's untouched.
        self.opened: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "opened": {}}

    def load(self, file: Path) -> Any:
        array = np.load(file, mmap_mode="r")
        if not self.settings["read_ahead"] and math.prod(array.shape[1:]) > 1:
            array.base.madvise(mmap.MADV_RANDOM)
        # A plain view of the map spares each request the Python code of `np.memmap`.
        return np.asarray(array) if self.settings["take"] else array

    def arrays(self) -> dict[str, Any]:
        if (process := os.getpid()) not in self.opened:
            self.opened[process] = {name: self.load(file) for name, file in self.files.items()}
        return self.opened[process]  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(next(iter(self.arrays().values())))

    def __getitem__(self, rows: list[int]) -> Batch:
        if not self.settings["take"]:
            return {name: array[rows] for name, array in self.arrays().items()}
        indices = np.array(rows)
        return {name: array.take(indices, axis=0) for name, array in self.arrays().items()}

    def read(self, start: int, stop: int) -> Batch:
        return {name: np.array(array[start:stop]) for name, array in self.arrays().items()}

    def regions(self, field: str, boxes: list[Box]) -> list[Any]:
        array = self.arrays()[field]
        return [np.array(array[box]) for box in boxes]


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
