"""What the Python examples share: random rows, and a timer round their `write` and their reads.

Usage: python EXAMPLE NEW_PATH [ROWS]. It prints the milliseconds of each trial, and removes the store.
"""

import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# The rows in a batch and in a chunk.
CHUNK = 7000
THREADS = len(os.sched_getaffinity(0))

Columns = dict[str, Any]
Reader = Callable[[Any], Columns]


def sync(store: Path) -> None:
    for path in [store, *store.rglob("*")]:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def run(write: Callable[[str, Columns], None], open_store: Callable[[str], Reader] | None = None) -> None:
    """`open_store` returns a function from rows to their columns. A library with no random access has none."""
    store, rows = Path(sys.argv[1]).absolute(), int(sys.argv[2]) if sys.argv[2:] else 70_000
    if os.path.lexists(store) or rows <= 0 or rows % CHUNK:
        sys.exit("the path must be new, and the rows a multiple of 7000")
    random = np.random.default_rng(0)
    columns = {"image": random.integers(256, size=(rows, 28, 28), dtype="uint8")}
    columns["label"] = random.integers(10, size=rows, dtype="uint8")
    requests = random.integers(rows, size=(10, 64))

    # The first trial is a warm-up.
    for trial in range(4):
        os.sync()
        start = time.perf_counter()
        write(str(store), columns)
        sync(store)
        times = {"write": time.perf_counter() - start}
        if open_store:
            start = time.perf_counter()
            read = open_store(str(store))
            found = [read(request) for request in requests]
            times["shuffle"] = time.perf_counter() - start
            del read
            for batch, request in zip(found, requests, strict=True):
                if not all(np.array_equal(batch[name], column[request]) for name, column in columns.items()):
                    sys.exit("the rows differ from what was written")
        (shutil.rmtree if store.is_dir() else os.remove)(store)
        if trial > 0:
            print("\n".join(f"{workload} {seconds * 1e3:.3f}" for workload, seconds in times.items()))
