"""Timed writes and reads of any library, and the check of every byte that comes back."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spec import Box, Column, Reader, Rows, Spec, Table, objects
from stopwatch import PeakMemory, Stopwatch

# What the output holds before a read, so that bytes that a reader leaves alone are found wrong.
POISON = 0xA5

Request = range | Rows | list[Box]


def parse(requests: dict[str, Any]) -> list[Request]:
    if "ranges" in requests:
        return [range(span["start"], span["end"]) for span in requests["ranges"]]
    if "regions" in requests:
        return [[tuple(slice(*ends) for ends in box) for box in boxes] for boxes in requests["regions"]]
    return [np.array(rows, np.int64) for rows in requests.get("rows") or requests["buffered"]["batches"]]


def same(found: Column, wanted: Column) -> bool:
    if wanted.dtype == object:
        return [bytes(value) for value in found] == list(wanted)
    return (found.dtype, found.shape) == (wanted.dtype, wanted.shape) and found.tobytes() == wanted.tobytes()


def moved(found: Sequence[Column], out: list[Column]) -> Sequence[Column]:
    for column, place in zip(found, out, strict=True):
        place[...] = column
    return out


class Access:
    """Serves requests from a reader: directly, through a shuffle buffer, or by emulation."""

    def __init__(self, spec: Spec, reader: Reader, buffered: dict[str, Any] | None) -> None:
        self.spec, self.reader, self.buffered = spec, reader, buffered
        self.emulated: str | None = None
        self.held: dict[int, tuple[Any, ...]] = {}
        self.incoming = self.stream(buffered) if buffered else iter(())

    def whole_rows(self, start: int, stop: int) -> Sequence[Column]:
        out = [np.empty((stop - start, *field.shape), field.dtype) for field in self.spec.fields]
        return self.reader.read(start, stop, out)

    def stream(self, buffered: dict[str, Any]) -> Iterator[Iterator[tuple[int, tuple[Any, ...]]]]:
        for shard in buffered["stream"]:
            for start in range(shard["start"], shard["end"], buffered["buffer"]):
                columns = self.whole_rows(start, min(start + buffered["buffer"], shard["end"]))
                yield enumerate(zip(*columns, strict=True), start)

    def from_buffer(self, rows: Rows, capacity: int, out: list[Column]) -> Sequence[Column]:
        taken = []
        for row in rows.tolist():
            while len(self.held) < capacity and (more := next(self.incoming, None)):
                self.held.update(more)
            taken.append(self.held.pop(row))
        for column, values in zip(out, zip(*taken, strict=True), strict=True):
            column[...] = objects(values) if column.dtype == object else values
        return out

    def serve(self, request: Request, out: list[Column]) -> Sequence[Column]:
        if isinstance(request, range):
            return self.reader.read(request.start, request.stop, out)
        if not isinstance(request, list):
            if self.buffered:
                return self.from_buffer(request, self.buffered["buffer"], out)
            return self.reader.gather(request, out)
        try:
            return self.reader.regions(request, out)
        except NotImplementedError:
            self.emulated = "regions"
        for (rows, *within), part in zip(request, out, strict=True):
            part[...] = self.whole_rows(rows.start, rows.stop)[0][(slice(None), *within)]
        return out


class Trials:
    def __init__(self, library: Any, spec: Spec, table: Table, ask: Callable[[str], object]) -> None:
        self.library, self.spec, self.table, self.ask = library, spec, table, ask

    def run(self, work: dict[str, Any]) -> dict[str, Any]:
        ((kind, details),) = work.items()
        return self.write(**details) if kind == "write" else self.read(**details)

    def write(self, batch: int, durable: bool, watch_memory: bool) -> dict[str, Any]:
        spec, clock, memory = self.spec, Stopwatch(), PeakMemory(watch_memory)
        self.ask("waiting")
        with clock.running():
            writer = self.library.Writer(spec)
            clock.trial["open_ns"] = clock.lap()
            for start in range(0, spec.rows, batch):
                writer.append(start, self.table.batch(start, min(start + batch, spec.rows)))
                clock.calls.append(clock.lap())
            writer.finish()
            clock.trial["finish_ns"] = clock.lap()
            if durable:
                self.ask("sync")
                clock.trial["sync_ns"] = clock.lap()
        peak = memory.rise()
        self.ask("waiting")
        return {"trial": clock.result(), "stretches": clock.stretches, "peak_rss_bytes": peak}

    def outputs(self, requests: list[Request]) -> list[list[Column]]:
        """For each request, its place in page-aligned memory that has been touched."""
        fields = self.spec.fields
        wanted = [
            [(0, tuple(side.stop - side.start for side in box)) for box in request]
            if isinstance(request, list)
            else [(index, (len(request), *field.shape)) for index, field in enumerate(fields)]
            for request in requests
        ]
        free = []
        for index, field in enumerate(fields):
            count = sum(int(np.prod(shape)) for parts in wanted for owner, shape in parts if owner == index)
            if field.is_bytes or count == 0:
                free.append(np.full(count, b"\xa5", object))
            else:
                area = np.frombuffer(mmap.mmap(-1, count * field.dtype.itemsize, mmap.MAP_PRIVATE), np.uint8)
                area.fill(POISON)
                free.append(area.view(field.dtype))

        def take(index: int, shape: tuple[int, ...]) -> Column:
            part, free[index] = np.split(free[index], [int(np.prod(shape))])
            return part.reshape(shape)

        return [[take(*part) for part in parts] for parts in wanted]

    def verify(self, request: Request, found: Sequence[Column]) -> None:
        columns, period = self.table.columns, self.table.period
        if isinstance(request, list):
            for (rows, *within), part in zip(request, found, strict=True):
                if not same(part, columns[0][(slice(None), *within)][np.arange(rows.start, rows.stop) % period]):
                    raise ValueError(f"wrong data: a region at row {rows.start} differs from what was written")
            return
        numbers = np.arange(request.start, request.stop) if isinstance(request, range) else request
        for field, column, source in zip(self.spec.fields, found, columns, strict=True):
            wanted = source[numbers % period]
            if not same(column, wanted):
                place = next((i for i in range(len(numbers)) if not same(column[i : i + 1], wanted[i : i + 1])), 0)
                raise ValueError(f"wrong data: row {numbers[place]} of {field.name} differs from what was written")

    def read(self, requests: dict[str, Any], fills: list[dict[str, int]], watch_memory: bool) -> dict[str, Any]:
        """`fills` are the runs of requests whose results are held at once, and verified together."""
        parsed, clock = parse(requests), Stopwatch()
        access = peak = None
        for fill in fills:
            own = parsed[fill["start"] : fill["end"]]
            outputs, results = self.outputs(own), []
            if access is None:
                memory = PeakMemory(watch_memory)
            self.ask("waiting")
            with clock.running():
                if access is None:
                    access = Access(self.spec, self.library.Reader(self.spec), requests.get("buffered"))
                    clock.trial["open_ns"] = clock.lap()
                for request, out in zip(own, outputs, strict=True):
                    found = access.serve(request, out)
                    # Holding the library's own arrays until they are verified would count as its memory.
                    results.append(moved(found, out) if watch_memory else found)
                    clock.calls.append(clock.lap())
            if fill is fills[0]:
                # Verifying takes memory of its own.
                peak = memory.rise()
            self.ask("waiting")
            for request, found in zip(own, results, strict=True):
                self.verify(request, found)

        trial = clock.result()
        if self.spec.settings.get("file_io_mode") == "memmap" or str(self.spec.path) in _maps():
            # The kernel does not count what is read through a memory map.
            trial.update(read_bytes=None, read_calls=None)
        assert access is not None
        access.reader.close()
        return {"trial": trial, "stretches": clock.stretches, "peak_rss_bytes": peak, "emulated": access.emulated}


def _maps() -> str:
    return Path("/proc/self/maps").read_text(errors="replace")
