"""Setting the library up, and awaiting its calls."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numcodecs.blosc
import zarr
from zarr.core.sync import sync

from ...reader.placeholders import SETTINGS
from ..shared.bucket import object_store_options, s3_file_system


def configure() -> None:
    numcodecs.blosc.use_threads = False
    zarr.config.set({"async.concurrency": SETTINGS["concurrency"], "threading.max_workers": SETTINGS["threads"]})


@cache
def event_loop(process: int, thread: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(SETTINGS["threads"]))
    return loop


def run(jobs: Any) -> Any:
    if SETTINGS["overlap"]:

        async def gather() -> list[Any]:
            return await asyncio.gather(*jobs)

        if SETTINGS["s3"]:
            return sync(gather())
        else:
            # Our own loop spares a change of threads. Where one runs already, as in Jupyter, zarr's thread must serve.
            if asyncio._get_running_loop():
                return sync(gather())
            return event_loop(os.getpid(), threading.get_ident()).run_until_complete(gather())
    else:
        # `zarr.Array` wraps the same calls in this way.
        return [sync(job) for job in jobs]


def open_array(path: Path) -> Any:
    return zarr.api.asynchronous.open_array(store=path, mode="r", zarr_format=2 if (path / ".zarray").exists() else 3)


def open_bucket(url: str, read_only: bool) -> Any:
    if SETTINGS["s3"] and SETTINGS["client"] == "obstore":
        from obstore.store import from_url

        options: Any = object_store_options()
        client: Any = {"allow_http": options.pop("allow_http", "false")}
        return zarr.storage.ObjectStore(from_url(url, client_options=client, **options), read_only=read_only)
    else:
        # With parts, s3fs asks for each object's size before it fetches it.
        bucket = s3_file_system(asynchronous=True, max_concurrency=SETTINGS["parts"])
        return zarr.storage.FsspecStore(bucket, read_only, url.removeprefix("s3://"))
