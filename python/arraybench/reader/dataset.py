"""`Dataset` and `loader`, for a store that can read any row."""

import os
import threading
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .batches import Batch, stack
from .forks import STARTED_IN, start_library
from .placeholders import SETTINGS, Store
from .transform import prepare


class Dataset:
    """`data[7]` is one sample, and `data[[7, 3]]` is a batch. `transform` takes and returns one sample."""

    def __init__(self, path: str | Path, fields: Any = None, transform: Any = None, arrays: Any = None) -> None:
        if SETTINGS["s3"]:
            self.open = partial(Store, str(path).rstrip("/"), fields, arrays)
        else:
            self.open = partial(Store, Path(path).absolute(), fields, arrays)
        self.stores: dict[tuple[int, int], Store] = {}
        self.rows = range(self.store().rows)
        self.transform = transform
        self.keeps_batches = False
        if SETTINGS["transforms"]:
            self.calls = 0

    def store(self) -> Store:
        if (process_and_thread := (os.getpid(), threading.get_ident())) not in self.stores:
            if SETTINGS["s3"]:
                start_library()
            self.stores[process_and_thread] = self.open()
        return self.stores[process_and_thread]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"stores": {}}

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, rows: list[int]) -> Batch:
        if len(rows) == 0:
            return {name: column[:0] for name, column in self.batch([0]).items()}
        if not SETTINGS["takes_negative_rows"]:
            rows = rows if min(rows) >= 0 else [self.rows[row] for row in rows]
        if SETTINGS["transforms"]:
            self.calls += 1
            return prepare(self.store().take(rows), seed=self.calls)
        else:
            return self.store().take(rows)

    def __getitems__(self, rows: list[int]) -> Any:
        batch = self.batch(rows)
        if self.keeps_batches:
            return batch
        samples = [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]
        return list(map(self.transform, samples)) if self.transform else samples

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, (int, np.integer)):
            return self.__getitems__([self.rows[rows]])[0]
        if not self.transform:
            return self.batch(rows)
        samples = self.__getitems__(rows)
        return {name: stack([sample[name] for sample in samples]) for name in samples[0]}

    if not SETTINGS["trains"]:

        def read(self, start: int, stop: int) -> Batch:
            if SETTINGS["by_rows"]:
                return self.batch(list(self.rows[start:stop]))
            else:
                return self.store().read(rows.start, rows.stop) if (rows := self.rows[start:stop]) else self.batch([])

    if SETTINGS["has_regions"]:

        def regions(self, field: str, boxes: list[tuple[slice, ...]]) -> list[Any]:
            return self.store().regions(field, boxes)


def loader(path: str | Path, batch_size: int, workers: int, seed: int, *, shuffle: bool = True, **options: Any) -> Any:
    """A DataLoader of this rank's rows. `fields`, `transform` and `arrays` go to `Dataset`, and the rest to PyTorch."""
    import torch

    class EpochSampler(torch.utils.data.DistributedSampler):  # type: ignore[misc]
        def __iter__(self) -> Any:
            self.epoch += 1
            return super().__iter__()

    dataset = Dataset(path, *(options.pop(key, None) for key in ("fields", "transform", "arrays")))
    ranks = () if torch.distributed.is_available() and torch.distributed.is_initialized() else (1, 0)
    if "batch_sampler" not in options:
        sampler = EpochSampler(dataset, *ranks, shuffle=shuffle, seed=seed)
        options = {"batch_size": batch_size, "sampler": sampler} | options
    if workers:
        options = {"persistent_workers": True, "prefetch_factor": SETTINGS["prefetch"]} | options
        if SETTINGS["needs_spawn"]:
            options.setdefault("multiprocessing_context", "spawn")  # The library is not safe in a fork.
        if SETTINGS["needs_spawn_after_use"]:
            options.setdefault("multiprocessing_context", "spawn" if STARTED_IN else None)
    if not (dataset.transform or options.get("collate_fn")):
        # A batch then stays in one piece, and is not split into samples only to be stacked again.
        dataset.keeps_batches, options["collate_fn"] = True, torch.utils.data.default_convert
    return torch.utils.data.DataLoader(dataset, num_workers=workers, **options)
