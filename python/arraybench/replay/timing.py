"""One replay: the requests in their order, until the time is up."""

from __future__ import annotations

import json
from time import perf_counter
from typing import Any

import numpy

from ..tracing import libraries, log, spans
from .bucket import reach
from .readers import Record, reader_of

MOST_OPEN = 256


def _part(axis: Any, extent: int | None) -> Any:
    """An axis of a request, moved into `extent` if the array is a sample and so has less."""
    if isinstance(axis, int):
        return axis % extent if extent else axis
    if isinstance(axis, dict):
        positions = numpy.array(axis["at"], "i8")
        return positions % extent if extent else positions
    start, stop, step = axis
    shift = max(0, min(start, stop - extent)) if extent else 0
    return slice(start - shift, stop - shift, step)


def _key(selection: Record, found: Any) -> tuple[Any, ...]:
    shape = getattr(found, "shape", ())
    return tuple(_part(axis, shape[at] if at < len(shape) else None) for at, axis in enumerate(selection["axes"]))


def _traced_seconds(records: list[bytes]) -> dict[str, float]:
    """How much of the replay the hook has seen, and how much of that was reading."""
    events = [event for record in records for event in json.loads(record).items()]
    timed = [(kind, fields[0]) for kind, fields in events if kind in ("open", "read", "compute")]
    took = [(kind, nanoseconds / 1e9) for kind, (_, leads, _, nanoseconds) in timed if leads]
    return {"traced": sum(one for _, one in took), "traced_reading": sum(one for kind, one in took if kind != "open")}


def replay(order: Record) -> dict[str, Any]:
    way = order["way"]
    records: list[bytes] = []
    if way["client"]:
        reach(way["client"])
    if way["is_traced"]:
        log.write = records.append  # type: ignore[assignment]
        spans.process.is_helper = False
        libraries.watch()
        records.clear()
    reader = reader_of(order["arrays"][0], order["opener"], way)
    read = reader.read_loaded if way["loads"] else reader.read
    files: dict[str, Any] = {}
    found: dict[int, Any] = {}
    reading: list[float] = []
    opening: list[float] = []
    loading: list[float] = []

    def close(path: str) -> None:
        for number in [number for number in found if order["arrays"][number]["path"] == path]:
            del found[number]
        reader.close(files.pop(path))

    end = perf_counter() + order["seconds"]
    for number, fresh, selection in order["requests"]:
        array = order["arrays"][number]
        path = array["path"]
        if fresh == "process":
            for other in list(files):
                close(other)
        if path not in files or (fresh == "file" and not way["keeps_open"]):
            start = perf_counter()
            if path in files or len(files) >= MOST_OPEN:
                close(path if path in files else next(iter(files)))
            files[path] = reader.open(array)
            opening.append(perf_counter() - start)
        start = perf_counter()
        if fresh == "array" and not way["keeps_open"]:
            found.pop(number, None)
        if number not in found:
            found[number] = reader.find(files[path], array)
            if way["loads"]:
                found[number] = reader.load(found[number])
                loading.append(perf_counter() - start)
                start = perf_counter()
        finding = perf_counter() - start
        key = _key(selection, found[number] if order["is_sample"] else None)
        start = perf_counter()
        read(found[number], key, selection["is_pointwise"])
        now = perf_counter()
        reading.append(finding + now - start)
        if now > end and len(reading) >= 2:
            break
    return {"reading": reading, "opening": opening, "loading": loading, **_traced_seconds(records)}
