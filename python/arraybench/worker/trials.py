"""Timed writes and reads of any backend."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..reader.batches import Batch
from . import verify
from .backend import Backend
from .errors import BackendError
from .reading import Reader
from .spec import Values
from .stopwatch import PeakMemory, Stopwatch
from .table import Table

# In a warm-up, so many results are examined for views of the store's files.
EXAMINED = 100


def check_written(store: str, taken: int, rows: int) -> None:
    if taken < rows:
        raise BackendError(f"write returned after {taken} of {rows} rows; it must write every batch")
    if not store.startswith("s3://") and not os.path.lexists(store):
        raise BackendError("write left nothing at its path; expected a file or a folder at exactly that path")


def mappings(stores: list[str]) -> list[range]:
    """The addresses at which this process has the files of these stores mapped."""
    with open("/proc/self/maps", errors="replace") as maps:
        lines = [line.split(maxsplit=5) for line in maps]
    starts = tuple(store + "/" for store in stores)
    found = (line[0] for line in lines if line[5:] and (line[5].rstrip("\n") + "/").startswith(starts))
    return [range(*(int(end, 16) for end in span.split("-"))) for span in found]


def arrays_in(result: Any) -> dict[Any, Any]:
    """The arrays of a batch or of a list, under their keys there."""
    items = result.items() if hasattr(result, "items") else enumerate(result)
    return {key: value for key, value in items if isinstance(value, np.ndarray)}


def ragged_in(result: Any) -> dict[str, Any]:
    """The columns of a batch that are lists of arrays."""
    columns = result.items() if hasattr(result, "items") else []
    return {name: rows for name, rows in columns if isinstance(rows, list) and rows and isinstance(rows[0], np.ndarray)}


def copying(serve: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Has `serve` copy the arrays that are only views. A view of a memory map has read nothing yet."""

    def copied(request: Any) -> Any:
        result: Any = serve(request)
        result = (dict if hasattr(result, "items") else list)(result)
        for key, array in arrays_in(result).items():
            if not array.flags.owndata:
                result[key] = np.array(array)
        for name, rows in ragged_in(result).items():
            result[name] = [row if row.flags.owndata else np.array(row) for row in rows]
        return result

    return copied


class Requests:
    """One trial's requests, as a `Dataset` takes them."""

    def __init__(self, backend: Backend, described: dict[str, Any]) -> None:
        ((self.kind, listed),) = described.items()
        self.streams = not backend.reads_rows and not backend.reads_ranges
        self.buffer: int | None = None
        self.all: list[Any] = listed
        if self.kind == "ranges":
            self.all = [range(span["start"], span["end"]) for span in listed]
        elif self.kind == "buffered":
            self.shards = [range(span["start"], span["end"]) for span in listed["stream"]]
            self.buffer, self.all = listed["buffer"], listed["batches"]
        elif self.kind == "regions":
            self.field = backend.read_fields[0]
            before = [(0, 1)] * backend.place.skipped_axes if backend.place else []
            self.all = [[tuple(slice(*ends) for ends in before + box) for box in boxes] for boxes in listed]

    def server(self, reader: Reader) -> Callable[[Any], Any]:
        if self.streams:
            return reader.stream_reader(self.buffer)
        if self.buffer:
            return reader.buffered_reader(self.shards, self.buffer)
        if self.kind == "regions":
            return reader.regions_reader(self.field.name)
        return reader.range_reader() if self.kind == "ranges" else reader.rows_reader()


class Trials:
    def __init__(
        self, backend: Backend, store: str, table: Table, ask: Callable[[str], object], one_by_one: bool
    ) -> None:
        self.backend, self.store, self.source, self.ask = backend, store, table, ask
        # Whether each result is verified at once and let go, so that the next reuses its memory as in a user's loop.
        self.one_by_one = one_by_one
        self.roots = [store]
        self.marks: dict[int, Any] = {}
        # Whether the warm-up saw the backend return views of a memory map.
        self.returns_views = False
        self.warning: str | None = None

    @cached_property
    def table(self) -> Table:
        """What reads must give."""
        return self.backend.expected(self.store, self.source)

    @cached_property
    def row_counts(self) -> Counter[int]:
        return verify.count_rows(self.backend.read_fields, self.table)

    def write(self, batch: int, durable: bool, watch_memory: bool) -> dict[str, Any]:
        spec, rows, taken = copy.deepcopy(self.backend.spec), self.source.rows, 0
        clock, memory = Stopwatch(), PeakMemory(watch_memory)

        def batches() -> Iterator[Batch]:
            nonlocal taken
            clock.trial["open_ns"] = clock.lap()
            for start in range(0, rows, batch):
                taken = min(start + batch, rows)
                yield self.source.batch(start, taken)
                clock.end_call()

        self.ask("waiting")
        with clock.running():
            if spec.max_rows:
                self.grow(batches(), spec)
            else:
                self.backend.writer.write(self.store, batches(), spec)
            clock.trial["finish_ns"] = clock.lap()
            check_written(self.store, taken, rows)
            if durable:
                self.ask("sync")
                clock.trial["sync_ns"] = clock.lap()
        peak = memory.rise()
        self.ask("waiting")
        return {**clock.outcome(), "peak_rss_bytes": peak}

    def grow(self, batches: Iterator[Batch], spec: Values) -> None:
        """Writes a store of the first batch, and appends each of the others to it."""
        spec["rows"] = 0
        for number, batch in enumerate(batches):
            spec["rows"] += len(batch[spec.fields[0].name])
            if number == 0:
                self.backend.writer.write(self.store, iter([batch]), spec)
            else:
                self.backend.writer.append(self.store, batch, spec)

    def read(self, requests: dict[str, Any], stretches: list[dict[str, int]], watch_memory: bool) -> dict[str, Any]:
        """`stretches` are the runs of requests whose results are held at once, and verified together.

        A warm-up watches the memory, so it holds no results and checks only their form.
        """
        planned, clock = Requests(self.backend, requests), Stopwatch()
        open_dataset, unseen = self.backend.opener(self.store), self.rows_to_see(planned.streams)
        reader = peak = None
        for stretch in stretches:
            own = planned.all[stretch["start"] : stretch["end"]]
            # The backend may sort or change a list that it is given.
            given, results = [copy.copy(request) for request in own], []
            if reader is None:
                memory = PeakMemory(watch_memory)
            self.ask("waiting")
            with clock.running():
                if reader is None:
                    reader = Reader(self.backend, open_dataset)
                    serve = copying(planned.server(reader)) if self.returns_views else planned.server(reader)
                    clock.trial["open_ns"] = clock.lap()
                if watch_memory:
                    for number, (request, own_copy) in enumerate(zip(own, given, strict=True)):
                        self.check_form(planned, reader, request, found := serve(own_copy))
                        if self.one_by_one and not planned.streams:
                            self.recognise(stretch["start"] + number, planned, reader, found, None)
                        self.returns_views = self.returns_views or (number < EXAMINED and self.is_view(found))
                elif self.one_by_one:
                    for number, request in enumerate(own, stretch["start"]):
                        # A user's list of rows is fresh from its sampler, and so in the CPU's cache.
                        own_copy = copy.copy(request)
                        clock.leave_out()
                        found = serve(own_copy)
                        clock.end_call()
                        self.recognise(number, planned, reader, found, unseen)
                    clock.leave_out()
                else:
                    for request in given:
                        results.append(serve(request))
                        clock.end_call()
            peak = memory.rise()
            self.ask("waiting")
            for request, found in zip(own, results, strict=False):
                self.check_form(planned, reader, request, found)
                self.compare(planned, request, found, unseen)

        assert reader is not None
        outcome = {**clock.outcome(), "peak_rss_bytes": peak, "emulated": reader.emulated, "warning": self.warning}
        if self.is_mapped():
            # The kernel does not count what is read through a memory map.
            outcome["trial"].update(read_bytes=None, read_calls=None)
        reader.close()
        return outcome

    def rows_to_see(self, in_any_order: bool) -> Counter[int] | None:
        """Makes ready to verify. Rows that come in any order are crossed off what it returns."""
        assert self.table
        return self.row_counts.copy() if in_any_order else None

    def check_form(self, planned: Requests, reader: Reader, request: Any, found: Any) -> None:
        if planned.kind == "regions":
            verify.check_regions(reader.source, planned.field, found, request)
        else:
            verify.check_batch(reader.source, reader.fields, found, len(request))

    def check_loaded(self, source: str, batch: Any, wanted: Iterator[Any], unseen: Counter[int] | None) -> int:
        """Verifies a batch, which has the next of the `wanted` rows unless any may come. Returns its length."""
        fields = self.backend.read_fields
        verify.check_names(source, fields, batch)
        verify.check_batch(source, fields, batch, count := len(batch[fields[0].name]))
        if unseen is None:
            verify.compare_rows(self.table, fields, next(wanted), batch)
        else:
            verify.cross_off(source, fields, unseen, batch)
        return count

    def recognise(
        self, number: int, planned: Requests, reader: Reader, found: Any, unseen: Counter[int] | None
    ) -> None:
        """Verifies one result. A small one that is just like an earlier trial's is not compared with the source again,
        since fetching that would push the library's own data out of the CPU's cache."""
        mark = None if planned.streams else verify.mark_if_small(found)
        if mark is None or mark != self.marks.get(number):
            self.check_form(planned, reader, planned.all[number], found)
            self.compare(planned, planned.all[number], found, unseen)
            self.marks[number] = mark

    def is_mapped(self) -> bool:
        return bool(mappings(self.roots) or self.backend.settings.get("maps_files"))

    def is_view(self, result: Any) -> bool:
        arrays = [*arrays_in(result).values(), *(max(rows, key=len) for rows in ragged_in(result).values())]
        addresses = [array.ctypes.data for array in arrays if not array.flags.owndata]
        return bool(addresses) and any(address in span for span in mappings(self.roots) for address in addresses)

    def compare(self, planned: Requests, request: Any, found: Any, unseen: Counter[int] | None) -> None:
        if unseen is not None:
            verify.cross_off("Dataset.__iter__", self.backend.read_fields, unseen, found)
        elif planned.kind == "regions":
            verify.compare_regions(self.table, planned.field.name, request, found)
        else:
            verify.compare_rows(self.table, self.backend.read_fields, request, found)
