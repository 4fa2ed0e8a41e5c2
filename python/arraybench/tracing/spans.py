"""Timing a library's call, and writing its record. Only the outermost call of a thread has one."""

from __future__ import annotations

import os
import sys
from _thread import _local, get_ident
from itertools import count
from time import monotonic_ns
from typing import TYPE_CHECKING, Any

from . import log, sites, steering

if TYPE_CHECKING:
    from collections.abc import Callable

    from .patching import Function


class Process:
    # Whether it works for another process, which may go on meanwhile.
    is_helper = False
    main_thread = get_ident()
    # Whether the main thread waits for other threads or processes.
    is_waiting = False
    # How many reads it has made.
    reads = 0


class Thread(_local):
    # Whether it is inside a call that has a record.
    is_busy = False
    # The nanoseconds inside that call that went into reading a plain file, and into decoding an image.
    file_ns = 0
    image_ns = 0
    # Time that counts towards its next read.
    carried_ns = 0
    # Whether a plain file that it opens now is an image, which is read later.
    opens_image = False
    # The size of the batch that it fetches for a DataLoader.
    batch = 0


process = Process()
thread = Thread()
# The numbers of chunk caches, in all libraries.
handles = count(1)


def _after_fork() -> None:
    process.is_helper = True
    process.main_thread = get_ident()
    process.is_waiting = False


os.register_at_fork(after_in_child=_after_fork)


def leads() -> bool:
    """Whether the program stands still for as long as this thread does."""
    return get_ident() == process.main_thread and not (process.is_helper or process.is_waiting)


def site() -> bytes:
    return sites.of_frame(sys._getframe(1)) or sites.of_thread(process.main_thread)


def timed(record: Function) -> Callable[[Function], Function]:
    """A wrapper that calls `record(start, result, *arguments)` after the function, unless that fails.

    A call that Ctrl-C ends has taken its time too, and is recorded with None as its result.
    """

    def wrapper(original: Function) -> Function:
        def traced(*arguments: Any, **keywords: Any) -> Any:
            state = thread
            if state.is_busy:
                return original(*arguments, **keywords)
            result = None
            start = monotonic_ns()
            try:
                state.is_busy = True
                result = original(*arguments, **keywords)
            except (Exception, SystemExit):
                start = 0
                raise
            finally:
                try:
                    if start:
                        record(start, result, *arguments, **keywords)
                except Exception as error:
                    log.lost(original.__qualname__, error)
                finally:
                    state.is_busy = False
            return result

        return traced

    return wrapper


def read(
    start: int,
    array: bytes,
    selection: bytes,
    result: Any = None,
    *,
    elements: int = -1,
    handle: int = 0,
    decoding_ns: int = 0,
    at: bytes | None = None,
    lane: int | None = None,
) -> None:
    """Records a read that ends now. With no `elements`, they are counted from the selection.

    Reads with the same `handle` share a chunk cache, and those with the same `lane` cannot overlap.
    """
    state = thread
    at = at or site()
    start -= state.carried_ns
    state.carried_ns = 0
    process.reads += 1
    took = monotonic_ns() - start
    checksum = steering.checksum(result) if steering.wants_checksums else 0
    log.write(
        b'{"read":[[%d,%d,%d,%d],%s,%s,%s,%d,%d,%d,%d,%d]}\n'
        % (
            *(get_ident() if lane is None else lane, leads(), start, took),
            *(at, array, selection, elements, handle, decoding_ns, state.batch, checksum),
        )
    )


def opened(start: int, paths: bytes, call: bytes, at: bytes | None = None, opens: int = 1) -> None:
    """Records the opening of a JSON list of `paths`. With no `opens`, it is their closing."""
    at = at or site()
    span = (get_ident(), leads(), start, monotonic_ns() - start)
    log.write(b'{"open":[[%d,%d,%d,%d],%s,%s,%s,%d]}\n' % (*span, at, paths, call, opens))


def _url(thing: Any) -> str | None:
    """That of a file or a store of s3fs, or of a store of obstore."""
    if "s3" in getattr(getattr(thing, "fs", None), "protocol", ()):
        return "s3://" + str(getattr(thing, "path", None) or thing.root).rpartition("://")[2]
    inner: Any = getattr(thing, "store", None)
    if type(inner).__name__ == "S3Store":
        return f"s3://{inner.config['bucket']}/{inner.prefix or ''}"
    return None


def whole_path(path: Any) -> str:
    """The absolute path of a file or of an open one, its s3:// URL, or else "". Any other URL may hold keys."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        path = _url(path) or getattr(path, "name", None)
        return whole_path(path) if isinstance(path, (str, bytes)) else ""
    name = os.fsdecode(path)
    if name.startswith("s3://") and "@" not in name and "?" not in name:
        return name.rstrip("/")
    return "" if "://" in name else os.path.abspath(name)


def call(library: str, function: str = "", keywords: dict[str, Any] | None = None) -> dict[str, Any]:
    """How a file was opened, for the replay to do the same. It has no `keywords` if one of them is no plain value.

    `storage_options` may hold keys. What a replay needs of them is recorded with each request.
    """
    keywords = keywords and {name: value for name, value in keywords.items() if name != "storage_options"}
    try:
        is_plain = b"storage_options" not in log.encoded(keywords)
    except (TypeError, ValueError):
        is_plain = False
    return {"library": library, "function": function, "keywords": keywords if is_plain else None}


def elements_of(result: Any) -> int:
    return int(getattr(result, "size", -1))
