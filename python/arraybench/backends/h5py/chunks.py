"""Coding whole chunks outside the library, on several threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any


@cache
def pool(process: int, threads: int) -> ThreadPoolExecutor:
    """One for each process, since a pool's threads do not survive a fork."""
    return ThreadPoolExecutor(threads)


def for_each(threads: int, work: Callable[[Any], object], items: Sequence[Any]) -> None:
    """Does `work` on every item, on this thread and up to `threads - 1` others."""
    remaining = iter(items)

    def drain() -> None:
        for item in remaining:
            work(item)

    helpers = [pool(os.getpid(), threads - 1).submit(drain) for _ in range(min(threads, len(items)) - 1)]
    drain()
    for helper in helpers:
        helper.result()


def coder_of(codec: str, level: int = 1) -> Any:
    """What stores the same bytes as the filter. Decoding needs neither the level nor Blosc's compressor."""
    if codec == "none":
        return None
    import numcodecs

    if codec.startswith("blosc"):
        numcodecs.blosc.use_threads = False
        return numcodecs.Blosc(codec.removeprefix("blosc-"), level, numcodecs.Blosc.SHUFFLE)
    return {"zstd": numcodecs.Zstd(level), "gzip": numcodecs.Zlib(level)}.get(codec)
