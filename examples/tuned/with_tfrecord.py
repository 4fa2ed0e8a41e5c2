"""TFRecord through the `tfrecord` package, which has nothing to tune, and cannot shuffle exactly."""

import os

from stopwatch import Columns, run
from tfrecord import TFRecordWriter

SHARD = 10_000


def write(path: str, columns: Columns) -> None:
    os.mkdir(path)
    labels = columns["label"].tolist()
    for start in range(0, len(labels), SHARD):
        writer = TFRecordWriter(f"{path}/{start // SHARD:04}.tfrecord")
        for row in range(start, min(start + SHARD, len(labels))):
            writer.write({"image": (columns["image"][row].tobytes(), "byte"), "label": (labels[row], "int")})
        writer.close()


run(write)
