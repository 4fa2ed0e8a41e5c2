"""WebDataset through its package, with the settings that the report shows for `tuned`. It cannot shuffle exactly."""

import os

from stopwatch import Columns, run
from webdataset import TarWriter

SHARD = 10_000


def write(path: str, columns: Columns) -> None:
    os.mkdir(path)
    labels = columns["label"].tolist()
    for start in range(0, len(labels), SHARD):
        with open(f"{path}/{start // SHARD:04}.tar", "wb", buffering=1 << 20) as file, TarWriter(file, mtime=0) as tar:
            for row in range(start, min(start + SHARD, len(labels))):
                tar.write({"__key__": f"{row:09}", "image.npy": columns["image"][row], "cls": labels[row]})


run(write)
