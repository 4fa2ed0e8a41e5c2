"""Reads an LMDB database through py-lmdb. A record's key is its row's number."""

import json
import os
import threading
from itertools import accumulate, islice
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import lmdb
import numpy as np

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.fields import value_of
from .records import head_type, key

# A process may have a database open only once, so its threads and datasets share these.
ENVIRONMENTS: WeakValueDictionary[tuple[int, Path], Any] = WeakValueDictionary()
OPENING = threading.Lock()


def environment_of(path: Path) -> Any:
    with OPENING:
        # The child of a fork must not use its parent's, and cannot open its own beside them.
        for inherited in [owner for owner in ENVIRONMENTS if owner[0] != os.getpid()]:
            ENVIRONMENTS.pop(inherited).close()
        if (environment := ENVIRONMENTS.get((os.getpid(), path))) is None:
            environment = lmdb.open(str(path), readonly=True, lock=SETTINGS["lock"], readahead=SETTINGS["read_ahead"])
            ENVIRONMENTS[os.getpid(), path] = environment
        return environment


class Store:
    def __init__(self, path: Path, fields: list[str] | None, arrays: None) -> None:
        self.environment = environment_of(path.resolve())
        with self.environment.begin() as transaction:
            recorded = {field["name"]: field for field in json.loads(transaction.get(b"fields"))}
            self.rows = transaction.stat()["entries"] - 1
        self.head = head_type(list(recorded.values()))
        self.varying = [name for name, field in recorded.items() if "dtype" not in field]
        self.fields = {name: recorded[name] for name in fields or recorded}

    def as_batch(self, records: list[Any]) -> Batch:
        size = self.head.itemsize
        heads = np.frombuffer(bytearray().join([one[:size] for one in records] if self.varying else records), self.head)
        batch: Batch = {name: heads[name].copy() if len(self.head) > 1 else heads[name] for name in self.fields}
        if self.varying:
            edges = list(accumulate((heads[name] for name in self.varying), initial=np.full(len(heads), size, "u8")))
            for name, starts, ends in zip(self.varying, edges, edges[1:], strict=False):
                if name in self.fields:
                    places = zip(records, starts.tolist(), ends.tolist(), strict=True)
                    batch[name] = [value_of(self.fields[name], record[start:end]) for record, start, end in places]
        return batch

    def take(self, rows: list[int]) -> Batch:
        with self.environment.begin(buffers=SETTINGS["batched"]) as transaction:
            return self.as_batch(list(map(transaction.get, map(key, rows))))

    def read(self, start: int, stop: int) -> Batch:
        with self.environment.begin(buffers=SETTINGS["batched"]) as transaction:
            cursor = transaction.cursor()
            cursor.set_key(key(start))
            return self.as_batch(list(islice(cursor.iternext(keys=False), stop - start)))
