"""What the Python examples share: random rows, and a timer round their `write` and their reads.

Usage: python EXAMPLE NEW_PATH [ROWS] [C|F]. F gives the images in Fortran order.
It checks every row, prints the milliseconds of each trial, and removes the store.
"""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable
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


def expect(found: Columns, columns: Columns, rows: Any) -> None:
    if not all(np.array_equal(found[name], column[rows]) for name, column in columns.items()):
        sys.exit("the rows differ from what was written")


def run(
    write: Callable[[str, Columns], None],
    open_store: Callable[[str], Reader] | None = None,
    stream: Callable[[str], Iterable[Columns]] | None = None,
) -> None:
    """`open_store` returns a function from rows to their columns.

    A library with no random access has `stream` instead, which yields each row in turn.
    """
    store = Path(sys.argv[1]).absolute()
    rows = int(sys.argv[2]) if sys.argv[2:] else 70_000
    if os.path.lexists(store) or rows <= 0:
        sys.exit("the path must be new, and the rows 1 or more")
    random = np.random.default_rng(0)
    images = random.integers(256, size=(rows, 28, 28), dtype="uint8")
    columns = {"image": np.asfortranarray(images) if sys.argv[3:] == ["F"] else images}
    columns["label"] = random.integers(10, size=rows, dtype="uint8")
    requests = random.integers(rows, size=(10, 64))

    # The first trial is a warm-up, which also reads back every row.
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
            for batch, request in zip(found, requests, strict=True):
                expect(batch, columns, request)
            if trial == 0:
                expect(read(np.arange(rows)), columns, slice(None))
            del read
        if stream and trial == 0:
            for row, sample in zip(range(rows), stream(str(store)), strict=True):
                expect(sample, columns, row)
        (shutil.rmtree if store.is_dir() else os.remove)(store)
        if trial > 0:
            print("\n".join(f"{workload} {seconds * 1e3:.3f}" for workload, seconds in times.items()))
