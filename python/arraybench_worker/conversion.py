"""Writing a store to keep. The batches come from the parent, and only their digests stay for the check."""

import copy
import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .backend import Backend
from .errors import BackendError
from .reading import Reader
from .spec import Values
from .table import Batch, bytes_of, value_of
from .trials import check_written
from .verify import check_batch, row_digests


def digest_in_order(fields: list[Values], batch: Batch) -> int:
    digest = hashlib.sha256()
    for field in fields:
        column = batch[field.name]
        values: Any = [np.ascontiguousarray(column)] if field.kind == "array" else map(bytes_of, column)
        for value in values:
            digest.update(len(value).to_bytes(8, "little"))
            digest.update(value)
    return int.from_bytes(digest.digest(), "little")


def digest_in_any_order(fields: list[Values], batch: Batch) -> int:
    """Its sum over all batches does not depend on which row is in which."""
    return sum(row_digests(fields, batch))


def convert(backend: Backend, store: str, ask: Callable[[str], Any], receive: Callable[[int], bytes]) -> None:
    fields, rows = backend.spec.fields, backend.spec.rows
    streams = not backend.reads_rows and not backend.reads_ranges
    digest = digest_in_any_order if streams else digest_in_order
    written: list[tuple[range, int]] = []
    taken = 0

    def column(field: Values, sizes: list[int]) -> Any:
        values = [receive(size) for size in sizes]
        if field.kind == "array":
            return np.frombuffer(values[0], field.dtype).reshape(-1, *field.shape)
        return [value_of(field, value) for value in values]

    def batches() -> Iterator[Batch]:
        nonlocal taken
        while taken < rows:
            order = ask("next")["batch"]
            batch = {field.name: column(field, sizes) for field, sizes in zip(fields, order["sizes"], strict=True)}
            written.append((range(taken, taken + order["rows"]), digest(fields, batch)))
            taken += order["rows"]
            yield batch

    backend.module.write(store, batches(), copy.deepcopy(backend.spec))
    check_written(store, taken, rows)
    ask("sync")

    reader = Reader(backend, backend.arguments(store))
    read, difference = reader.stream_reader(None) if streams else reader.range_reader(), 0
    for span, wanted in written:
        check_batch(reader.source, fields, found := read(span), len(span))
        difference += digest(fields, found) - wanted
        if difference and not streams:
            raise BackendError(f"wrong data: rows {span.start}..{span.stop} differ from what was written")
    if difference:
        raise BackendError("wrong data: Dataset.__iter__ did not give each written row once")
    reader.close()
