"""Copies an npy store into stores written by numpy, webdataset and tfrecord, for us to read."""

import gzip
import sys
from pathlib import Path

import numpy as np
import tfrecord
import webdataset

source, target, per_shard = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
images, labels = np.load(source / "image.npy"), np.load(source / "label.npy")
for name in ("npy", "webdataset", "webdataset-gzip", "tfrecord", "tfrecord-gzip"):
    (target / name).mkdir()

np.save(target / "npy/image.npy", images)
with open(target / "npy/label.npy", "wb") as file:
    np.lib.format.write_array(file, labels, version=(2, 0))

for shard, start in enumerate(range(0, len(images), per_shard)):
    rows = range(start, min(start + per_shard, len(images)))
    for path in (f"webdataset/{shard:04}.tar", f"webdataset-gzip/{shard:04}.tar.gz"):
        with webdataset.TarWriter(str(target / path)) as writer:
            for row in rows:
                # A key this long needs an extended header. The text member is one that we do not ask for.
                key = f"a.folder/{'long' * 30 * (row % 2)}{row}"
                writer.write({"__key__": key, "image.npy": images[row], "cls": int(labels[row]), "txt": "extra"})

    path = target / f"tfrecord/{shard:04}.tfrecord"
    writer = tfrecord.TFRecordWriter(str(path))
    for row in rows:
        image = (images[row].tobytes(), "byte") if row % 2 else (images[row].ravel().tolist(), "int")
        writer.write({"extra": ([1.5, 2.5], "float"), "label": (int(labels[row]), "int"), "image": image})
    writer.close()
    (target / f"tfrecord-gzip/{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
