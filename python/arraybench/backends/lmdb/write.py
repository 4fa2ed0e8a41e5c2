import json
from collections.abc import Iterable
from typing import Any

import lmdb
import numpy as np

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.fields import bytes_of, describe, row_count
from .records import head_type, key

# Only addresses are set aside for it. The file grows as it is written.
MAP_SIZE = 1 << 44


def version() -> str:
    return f"py-lmdb {lmdb.__version__}, LMDB {'.'.join(map(str, lmdb.version()))}"


def records(head: Any, batch: Batch) -> list[bytes]:
    varying = {name: list(map(bytes_of, batch[name])) for name in head.names if isinstance(batch[name], list)}
    heads = np.empty(row_count(batch), head)
    for name in head.names:
        heads[name] = list(map(len, varying[name])) if name in varying else batch[name]
    starts: list[bytes] = heads.view(f"V{head.itemsize}").tolist()
    return list(map(b"".join, zip(starts, *varying.values(), strict=True))) if varying else starts


def write(path: str, batches: Iterable[Batch], spec: Any, start: int = 0) -> None:
    fields = [describe(field) for field in spec.fields]
    with lmdb.open(path, MAP_SIZE, sync=SETTINGS["sync"], meminit=not SETTINGS["batched"]) as environment:
        if start:
            with environment.begin(write=True) as transaction:
                transaction.delete(b"fields")
        for batch in batches:
            values = records(head_type(fields), batch)
            items = zip(map(key, range(start, start := start + len(values))), values, strict=True)
            with environment.begin(write=True) as transaction:
                # Records that are appended in order fill their pages, where others leave them half empty.
                if SETTINGS["batched"]:
                    transaction.cursor().putmulti(items, append=True)
                else:
                    for item in items:
                        transaction.put(*item)
        with environment.begin(write=True) as transaction:
            transaction.put(b"fields", json.dumps(fields).encode())


def append(path: str, batch: Batch, spec: Any) -> None:
    write(path, [batch], spec, spec.rows - row_count(batch))
