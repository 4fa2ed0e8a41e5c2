"""The harness's own data loader: processes that read and transform batches, and hand them over in shared memory."""

import ctypes
import mmap
import multiprocessing
import os
import pickle
from collections.abc import Callable, Generator, Iterator
from itertools import accumulate, pairwise
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

from ..reader.batches import Batch
from .errors import BackendError, explain

# A batch, and the nanoseconds that reading it and transforming it took.
Loaded = tuple[Batch, int, int]
# Arrays in shared memory start at multiples of this.
ALIGNMENT = 64


_libc = ctypes.CDLL(None, use_errno=True)


def file_in_memory() -> int:
    """The descriptor of a new one. conda's builds of Python lack `os.memfd_create`."""
    if (descriptor := int(_libc.memfd_create(b"arraybench", 1))) < 0:
        raise OSError(ctypes.get_errno(), "cannot make a file in memory")
    return descriptor


def hand_over(consumer: Connection, loaded: Loaded) -> None:
    """Copies a batch into new shared memory, as PyTorch's workers do."""
    arrays: list[pickle.PickleBuffer] = []
    parts = [memoryview(pickle.dumps(loaded, 5, buffer_callback=arrays.append)), *(array.raw() for array in arrays)]
    with open(file_in_memory(), "wb") as file:
        for part in parts:
            file.write(part)
            file.write(bytes(-len(part) % ALIGNMENT))
        file.flush()
        consumer.send([len(part) for part in parts])
        send_handle(consumer, file.fileno(), os.getppid())


def take_over(loader: Connection) -> Loaded:
    if isinstance(sizes := loader.recv(), BackendError):
        raise sizes
    with open(recv_handle(loader), "rb", buffering=0) as file:
        memory = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    edges = pairwise(accumulate((size + -size % ALIGNMENT for size in sizes), initial=0))
    first, *arrays = (memory[start : start + size] for (start, _), size in zip(edges, sizes, strict=True))
    loaded: Loaded = pickle.loads(first, buffers=arrays)
    return loaded


def serve(consumer: Connection, batches: Iterator[Loaded]) -> None:
    """Loads a batch for each message from the consumer."""
    try:
        while True:
            consumer.recv_bytes()
            if loaded := next(batches, None):
                hand_over(consumer, loaded)
    except (Exception, SystemExit) as error:
        consumer.send(error if isinstance(error, BackendError) else BackendError(explain(error)))
        # The consumer may still ask for more before it comes to this error.
        while True:
            consumer.recv_bytes()


def in_processes(
    load: Callable[[int], Iterator[Loaded]], turns: list[int], workers: int, prefetch: int
) -> Generator[Loaded, None, None]:
    """A batch of `load(worker)` for each worker in `turns`. No worker is more than `prefetch` batches ahead."""
    loaders: list[tuple[Any, Connection]] = []
    context = multiprocessing.get_context("fork")
    try:
        for worker in range(workers):
            ours, theirs = context.Pipe()
            process = context.Process(target=serve, args=(theirs, load(worker)), daemon=True)
            process.start()
            theirs.close()
            loaders.append((process, ours))
            for _ in range(prefetch):
                ours.send_bytes(b"")
        for worker in turns:
            process, connection = loaders[worker]
            try:
                loaded = take_over(connection)
                connection.send_bytes(b"")
            except (EOFError, ConnectionError):
                process.join()
                raise BackendError(f"a loader process crashed, with status {process.exitcode}") from None
            yield loaded
    finally:
        for process, connection in loaders:
            process.kill()
            process.join()
            connection.close()
