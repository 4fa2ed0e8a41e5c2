"""TFRecord through the `tfrecord` package, which has nothing to tune, and cannot shuffle exactly."""

import os
from collections.abc import Iterator

import numpy as np
from stopwatch import Columns, run
from tfrecord import TFRecordWriter, tfrecord_loader

SHARD = 10_000


def write(path: str, columns: Columns) -> None:
    os.mkdir(path)
    labels = columns["label"].tolist()
    for start in range(0, len(labels), SHARD):
        writer = TFRecordWriter(f"{path}/{start // SHARD:04}.tfrecord")
        for row in range(start, min(start + SHARD, len(labels))):
            writer.write({"image": (columns["image"][row].tobytes(), "byte"), "label": (labels[row], "int")})
        writer.close()


def stream(path: str) -> Iterator[Columns]:
    for name in sorted(os.listdir(path)):
        for record in tfrecord_loader(f"{path}/{name}", None):
            yield {"image": np.frombuffer(record["image"], "uint8").reshape(28, 28), "label": record["label"][0]}


run(write, stream=stream)
