"""What reading and writing share."""

import os
from collections.abc import Iterable
from functools import cache
from typing import Any

import tensorstore as ts

from ...reader.placeholders import SETTINGS
from ..shared.bucket import endpoint, is_public, region
from ..shared.zarr_layout import is_version_2


@cache
def context(is_writing: bool) -> Any:
    """It holds the thread pools."""
    resources: dict[str, Any] = {"data_copy_concurrency": {"limit": SETTINGS["threads"]}}
    if SETTINGS["s3"]:
        resources["s3_request_concurrency"] = {"limit": SETTINGS["s3_request_concurrency"]}
    else:
        resources["file_io_concurrency"] = {"limit": SETTINGS["io_threads"]}
        resources["file_io_sync"] = SETTINGS["file_io_sync"]
        resources["file_io_locking"] = {"mode": SETTINGS["file_io_locking"]}
        # A file that is being written again cannot be read through a map.
        resources["file_io_mode"] = {"mode": "default" if is_writing else SETTINGS["file_io_mode"]}
    return ts.Context(resources)


def kvstore(folder: Any) -> dict[str, Any]:
    if SETTINGS["s3"]:
        bucket, _, key = folder.removeprefix("s3://").rstrip("/").partition("/")
        keys = "anonymous" if is_public() else "environment" if "AWS_ACCESS_KEY_ID" in os.environ else "default"
        found = {"endpoint": endpoint(), "aws_region": region(), "aws_credentials": {"type": keys}}
        given = {name: value for name, value in found.items() if value}
        return {"driver": "s3", "bucket": bucket, "path": key and f"{key}/"} | given
    else:
        return {"driver": "file", "path": f"{folder}/"}


def address(folder: Any) -> dict[str, Any]:
    if not SETTINGS["s3"]:
        is_old = is_version_2(folder)
    elif SETTINGS["foreign"]:
        is_old = ts.KvStore.open(kvstore(folder)).result().read(".zarray").result().state == "value"
    else:
        is_old = False
    return {"driver": "zarr" if is_old else "zarr3", "kvstore": kvstore(folder)}


def wait(futures: Iterable[Any]) -> list[Any]:
    """Starts them all before it waits for any."""
    return [future.result() for future in list(futures)]
