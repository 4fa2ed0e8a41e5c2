"""A backend's batches through PyTorch's own `DataLoader`."""

import multiprocessing
import os
import random
import sys
import zipfile
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import data

from .backend import Backend
from .loaders import file_in_memory
from .transform import collate


def as_numpy(value: Any) -> Any:
    """A batch with arrays in place of its tensors, which share their memory."""
    if isinstance(value, Mapping):
        return {name: as_numpy(column) for name, column in value.items()}
    if isinstance(value, list | tuple):
        return [as_numpy(item) for item in value]
    return value.numpy() if isinstance(value, torch.Tensor) else value


def collate_first(own: Any, train: dict[str, Any], seed: int, items: Any) -> Any:
    """For a loader that knows nothing of `--transform`, which then follows its own collation."""
    return collate(data.default_convert, train, seed, as_numpy(own(items)))


class TorchLoaders:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        # Only a fork has the backend's module at once. A loader that asks for spawn finds it in this archive.
        multiprocessing.set_start_method("fork", force=True)
        descriptor = file_in_memory()
        with open(descriptor, "wb", closefd=False) as file, zipfile.ZipFile(file, "w") as archive:
            stub = f"from arraybench_worker.backend import load\nload(*{backend.source!r})\n"
            archive.writestr(f"{backend.module.__name__}.py", stub)
        sys.path.append(f"/proc/{os.getpid()}/fd/{descriptor}")

    def make(self, store: str, size: int, workers: int, seed: int, train: dict[str, Any]) -> Any:
        """The file's own loader, or else the usual one. `train` has the transform and the prefetching."""
        module, settings = self.backend.module, self.backend.settings or {}
        torch.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if hasattr(module, "loader"):
            # That is how a copy of the file from `advise` has them.
            if isinstance(getattr(module, "SETTINGS", None), dict):
                module.SETTINGS.update(settings | ({"train": train} if "train" in settings else {}))
            loader = module.loader(store, size, workers, seed)
            if "train" in settings:
                return loader
        else:
            dataset = module.Dataset(*self.backend.arguments(store))
            order = data.BatchSampler(data.RandomSampler(dataset), size, drop_last=False)
            loader = data.DataLoader(dataset, sampler=order, batch_size=None, num_workers=workers)
        if train["decode"] or train["crop"]:
            loader.collate_fn = partial(collate_first, loader.collate_fn, train, seed)
        if workers:
            loader.prefetch_factor = train["prefetch"]
        return loader
