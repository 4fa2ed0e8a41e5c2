"""A backend file, written against release 0.2. It uses every optional part but `loader` and `__iter__`."""

import pickle
from pathlib import Path

import numpy as np

FORMAT = "pickle"
FEATURES = ["contiguous"]
SETTINGS = {"protocol": 5}

SPEC_KEYS = "fields rows chunk shard codec tuning filter contiguous max_rows threads options cache train access"
FIELD_KEYS = "name kind dtype shape chunk shard filter"
ACCESS_KEYS = "in_order chunk_bytes visits pieces wanted_bytes spanned_bytes chunks misses cache_bytes"


def version():
    return "2"


def check(spec):
    assert all(getattr(spec, key) is spec[key] for key in SPEC_KEYS.split())
    assert all(field.keys() >= set(FIELD_KEYS.split()) for field in spec.fields)
    assert all(field.kind in ("array", "bytes", "text", "ragged") for field in spec.fields)
    assert spec.access is None or spec.access.keys() >= set(ACCESS_KEYS.split())
    assert spec.train is None or spec.train.keys() >= {"decode", "crop", "prefetch", "shuffle_buffer"}
    if spec.codec != "none" or spec.shard or spec.chunk[1:] != spec.fields[0].shape:
        raise NotImplementedError("only plain rows")
    return {"protocol": int(spec.options.get("protocol", 5)), "has_no_chunks": True, "note": "it loads all rows"}


def append(path, batch, spec):
    assert spec.max_rows is None or spec.max_rows >= spec.rows
    number = len(list(Path(path).iterdir()))
    Path(path, f"{number:06}").write_bytes(pickle.dumps(batch, check(spec)["protocol"]))


def write(path, batches, spec):
    Path(path).mkdir()
    for batch in batches:
        append(path, batch, spec)


class Dataset:
    def __init__(self, path, settings=SETTINGS):
        assert settings["protocol"] in (4, 5)
        batches = [pickle.loads(file.read_bytes()) for file in sorted(Path(path).iterdir())]
        self.columns = {name: [row for batch in batches for row in batch[name]] for name in batches[0]}
        self.lists = {name for name, column in batches[0].items() if isinstance(column, list)}

    def __len__(self):
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows):
        picked = {name: [column[row] for row in rows] for name, column in self.columns.items()}
        return {name: values if name in self.lists else np.stack(values) for name, values in picked.items()}

    def read(self, start, stop):
        return self[range(start, stop)]

    def regions(self, field, boxes):
        return [np.stack([row[box[1:]] for row in self.columns[field][box[0]]]) for box in boxes]

    def close(self):
        self.columns.clear()
