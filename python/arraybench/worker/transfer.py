"""Untimed writing and reading for the parent, as in `convert`. src/formats/python/store.rs is the other end."""

import copy
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..backends.shared.fields import bytes_of
from ..reader.batches import Batch
from .backend import Backend
from .loaders import file_in_memory
from .reading import Reader
from .spec import Values
from .table import value_of
from .trials import check_written
from .verify import check_batch


def create(backend: Backend, store: str, ask: Callable[[str], Any], receive: Callable[[int], bytes]) -> None:
    """Writes a store of the batches that the parent sends."""
    fields, rows = backend.spec.fields, backend.spec.rows
    taken = 0

    def column(field: Values, sizes: list[int]) -> Any:
        values = [receive(size) for size in sizes]
        if field.kind == "array":
            return np.frombuffer(values[0], field.dtype).reshape(-1, *field.shape)
        return [value_of(field, value) for value in values]

    def batches() -> Iterator[Batch]:
        nonlocal taken
        while taken < rows:
            sizes = ask("next")["batch"]["sizes"]
            batch = {field.name: column(field, own) for field, own in zip(fields, sizes, strict=True)}
            taken += len(batch[fields[0].name])
            yield batch

    backend.writer.write(store, batches(), copy.deepcopy(backend.spec))
    check_written(store, taken, rows)


class OpenStore:
    def __init__(self, backend: Backend, store: str) -> None:
        self.reader = Reader(backend, backend.opener(store))
        only_streams = not backend.reads_rows and not backend.reads_ranges
        self.read = self.reader.stream_reader(None) if only_streams else self.reader.range_reader()
        self.descriptor = file_in_memory()

    def fetch(self, start: int, stop: int) -> dict[str, Any]:
        """Puts these rows into a file in memory."""
        check_batch(self.reader.source, self.reader.fields, batch := self.read(range(start, stop)), stop - start)
        self.reader.check_end()
        path = f"/proc/{os.getpid()}/fd/{self.descriptor}"
        sizes = []
        with open(path, "wb") as file:
            for field in self.reader.fields:
                values = [batch[field.name]] if field.kind == "array" else batch[field.name]
                sizes.append([file.write(bytes_of(value)) for value in values])
        return {"file": path, "sizes": sizes}
