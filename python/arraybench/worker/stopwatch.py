"""The clocks and counters of a timed section, as the Rust harness keeps them."""

import contextlib
import ctypes
import gc
import os
from collections.abc import Iterator
from pathlib import Path
from time import monotonic_ns, process_time_ns
from typing import Any

MOST_CALLS = 1000
COUNTERS = {"read_bytes": "rchar", "written_bytes": "wchar", "read_calls": "syscr", "write_calls": "syscw"}


def _io() -> tuple[dict[str, int], int] | None:
    """The kernel's counts, and the size of the one read that took them."""
    try:
        with open("/proc/self/io", "rb", buffering=0) as file:
            text = os.pread(file.fileno(), 512, 0).decode()
    except OSError:
        return None
    counts = dict(line.split(": ") for line in text.splitlines())
    return {name: int(counts[key]) for name, key in COUNTERS.items()}, len(text)


class Stopwatch:
    """Adds up one or more timed stretches."""

    def __init__(self) -> None:
        self.trial: dict[str, Any] = {"wall_ns": 0, "cpu_ns": 0}
        self.calls: list[int] = []
        self.call_ends: list[int] = []
        self.stretches: list[tuple[int, int]] = []
        self._last = 0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        before, cpu = _io(), process_time_ns()
        self._last = start = monotonic_ns()
        yield
        end = monotonic_ns()
        self.stretches.append((start, end))
        self.trial["wall_ns"] += end - start
        self.trial["cpu_ns"] += process_time_ns() - cpu
        if before and (after := _io()):
            own = {"read_bytes": before[1], "read_calls": 1}
            for name in COUNTERS:
                self.trial[name] = self.trial.get(name, 0) + max(after[0][name] - before[0][name] - own.get(name, 0), 0)

    def lap(self) -> int:
        last, self._last = self._last, monotonic_ns()
        return self._last - last

    def end_call(self) -> None:
        self.calls.append(self.lap())
        self.call_ends.append(self._last)

    def leave_out(self) -> None:
        """Takes the time since the last lap, in which this thread alone worked, out of the trial."""
        spent = self.lap()
        self.trial["wall_ns"] -= spent
        self.trial["cpu_ns"] -= spent

    def outcome(self) -> dict[str, Any]:
        stride = max(-(-len(self.calls) // MOST_CALLS), 1)
        trial = {**self.trial, "call_ns": self.calls[::stride], "call_stride": stride if stride > 1 else None}
        trial["cpu_ns"] = trial["cpu_ns"] and max(trial["cpu_ns"], 0)
        return {"trial": trial, "stretches": self.stretches, "call_ends": self.call_ends if stride == 1 else []}


def _status(key: str) -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(key))
    return int(line.split()[1]) * 1024


class PeakMemory:
    """How far resident memory rises from now on, if `wanted`."""

    def __init__(self, wanted: bool) -> None:
        gc.collect()
        self.level = None
        if wanted:
            with contextlib.suppress(OSError, AttributeError):
                ctypes.CDLL(None).malloc_trim(0)
                Path("/proc/self/clear_refs").write_text("5")
                self.level = _status("VmRSS")

    def rise(self) -> int | None:
        return None if self.level is None else max(_status("VmHWM") - self.level, 0)
