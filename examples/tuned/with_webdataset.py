"""WebDataset through its package, with the settings of `tuned`. It cannot shuffle exactly."""

import os
from collections.abc import Iterator

from stopwatch import Columns, run
from webdataset import TarWriter, WebDataset

SHARD = 10_000


def write(path: str, columns: Columns) -> None:
    os.mkdir(path)
    labels = columns["label"].tolist()
    for start in range(0, len(labels), SHARD):
        with open(f"{path}/{start // SHARD:04}.tar", "wb", buffering=1 << 20) as file, TarWriter(file, mtime=0) as tar:
            for row in range(start, min(start + SHARD, len(labels))):
                tar.write({"__key__": f"{row:09}", "image.npy": columns["image"][row], "cls": labels[row]})


def stream(path: str) -> Iterator[Columns]:
    shards = [f"{path}/{name}" for name in sorted(os.listdir(path))]
    for sample in WebDataset(shards, shardshuffle=False).decode():
        yield {"image": sample["image.npy"], "label": sample["cls"]}


run(write, stream=stream)
