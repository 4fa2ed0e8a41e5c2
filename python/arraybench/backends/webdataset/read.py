"""Streams WebDataset shards through the webdataset package."""

import os
import random
import tarfile
import threading
from bisect import bisect
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import webdataset
from webdataset.tariterators import group_by_keys, tar_file_expander

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ...reader.transform import prepare


def records_in(shard: Path) -> Iterator[dict[str, Any]]:
    with open(shard, "rb", SETTINGS["file_buffer"]) as file:
        yield from group_by_keys(tar_file_expander([{"url": file.name, "stream": file}]), lcase=False)


def column_of(name: str, values: list[bytes]) -> Any:
    kind, load = SETTINGS["members"][name].rpartition(".")[2], webdataset.autodecode.basichandlers
    if kind == "cls":
        return np.array([int(value) for value in values], SETTINGS["label_dtype"])
    if kind != "npy" or name in SETTINGS["ragged"]:
        return [load(kind, value) for value in values] if kind in ("txt", "npy") else values
    if SETTINGS["plain_bytes"]:
        first = load("npy", values[0])
        data = bytearray().join(memoryview(value)[-first.nbytes :] for value in values)
        return np.frombuffer(data, first.dtype).reshape(-1, *first.shape)
    else:
        return np.stack([load("npy", value) for value in values])


def first_key(shard: Path) -> int:
    with tarfile.open(shard) as archive:
        return int(next(iter(archive)).name.partition(".")[0])


class Dataset(webdataset.pytorch.IterableDataset):  # type: ignore[misc]
    """Yields each sample of this rank and this DataLoader worker. `transform` takes and returns one sample."""

    def __init__(self, path: str | Path, fields: Any = None, transform: Any = None) -> None:
        self.shards = sorted(Path(path).absolute().glob("[!._]*.tar*"))
        if not self.shards:
            raise FileNotFoundError(f"{path} is no folder of .tar shards")
        self.members = {name: SETTINGS["members"][name] for name in fields or SETTINGS["members"]}
        self.transform = transform
        self.rank, self.ranks, *_ = webdataset.utils.pytorch_worker_info()
        self.seed: int | None = None  # With a seed, each epoch is shuffled.
        self.epoch = 0
        self.yields_records = False
        # For each process and thread, the row and the records that follow its last `read`.
        self.streams: dict[tuple[int, int], tuple[int, Iterator[Any]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"streams": {}}

    @cached_property
    def starts(self) -> list[int]:
        """Each shard's first row. The keys of the records count the rows."""
        keys = list(map(first_key, self.shards))
        return [key - keys[0] for key in keys]

    @cached_property
    def lengths(self) -> list[int]:
        return [end - start for start, end in pairwise(self.starts)] + [sum(1 for _ in records_in(self.shards[-1]))]

    def batch(self, records: list[dict[str, Any]]) -> Batch:
        batch = {name: column_of(name, [record[member] for record in records]) for name, member in self.members.items()}
        if SETTINGS["transforms"]:
            return prepare(batch, seed=self.epoch)
        else:
            return batch

    def read(self, start: int, stop: int) -> Batch:
        """Reads on from where the last call ended, or else from the start of a shard."""
        position, records = self.streams.get(owner := (os.getpid(), threading.get_ident()), (-1, iter(())))
        if start != position:
            shard = start and bisect(self.starts, start) - 1
            records = chain.from_iterable(map(records_in, self.shards[shard:]))
            records = islice(records, start and start - self.starts[shard], None)
        self.streams[owner] = stop, records
        return self.batch(list(islice(records, stop - start)))

    def equal_share(self, order: list[int], worker: int, workers: int) -> Iterator[dict[str, Any]]:
        """Ranks need the same number of batches, so their shares are cut by rows and not by shards."""
        per_rank = sum(self.lengths) // self.ranks
        skipped = self.rank * per_rank + per_rank * worker // workers
        wanted = per_rank * (worker + 1) // workers - per_rank * worker // workers
        for shard in order:
            count = max(min(self.lengths[shard] - skipped, wanted), 0)
            for record in islice(records_in(self.shards[shard]), skipped, skipped + count) if count else []:
                wanted -= 1
                yield record
            skipped = max(skipped - self.lengths[shard], 0)
        if wanted:
            raise ValueError(f"a shard is missing between {self.shards[0]} and {self.shards[-1]}")

    def __iter__(self) -> Iterator[Any]:
        self.epoch += 1
        *_, worker, workers = webdataset.utils.pytorch_worker_info()
        order = list(range(len(self.shards)))
        if self.seed is not None:
            random.Random(f"{self.seed} {self.epoch}").shuffle(order)
        records: Iterator[Any] = chain.from_iterable(records_in(self.shards[shard]) for shard in order[worker::workers])
        if self.ranks > 1:
            records = self.equal_share(order, worker, workers)
        if self.seed is not None:
            draws = random.Random(f"{self.seed} {self.epoch} {self.rank} {worker}")
            records = webdataset.shuffle(SETTINGS["shuffle_buffer"], SETTINGS["shuffle_buffer"], draws)(records)
        if self.yields_records:
            return records
        samples = ({name: column[0] for name, column in self.batch([record]).items()} for record in records)
        return map(self.transform, samples) if self.transform else samples

    def tensors(self, records: list[dict[str, Any]]) -> Any:
        import torch

        return torch.utils.data.default_convert(self.batch(records))


def loader(path: str | Path, batch_size: int, workers: int, seed: int, *, shuffle: bool = True, **options: Any) -> Any:
    """A DataLoader of this rank's rows. `fields` and `transform` go to `Dataset`, and other options to PyTorch."""
    import torch

    class EpochLoader(torch.utils.data.DataLoader):  # type: ignore[misc]
        def __iter__(self) -> Any:
            batches = super().__iter__()
            # Workers count epochs in their own copies of the dataset, which are lost unless they persist.
            self.dataset.epoch += self.num_workers > 0
            return batches

    dataset = Dataset(path, options.pop("fields", None), options.pop("transform", None))
    dataset.seed = seed if shuffle else None
    if workers:
        options = {"persistent_workers": True, "prefetch_factor": SETTINGS["prefetch"]} | options
    if not (dataset.transform or options.get("collate_fn")):
        # Whole batches are decoded sooner than single samples.
        dataset.yields_records, options["collate_fn"] = True, dataset.tensors
    return EpochLoader(dataset, batch_size, num_workers=workers, **options)
