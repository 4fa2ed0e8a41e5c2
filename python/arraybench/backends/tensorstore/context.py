"""What reading and writing share."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import tensorstore as ts

from ...reader.placeholders import SETTINGS
from ..shared.zarr_layout import is_version_2


@cache
def context(file_io_mode: str) -> Any:
    """It holds the thread pools."""
    return ts.Context(
        {
            "data_copy_concurrency": {"limit": SETTINGS["threads"]},
            "file_io_concurrency": {"limit": SETTINGS["io_threads"]},
            "file_io_sync": SETTINGS["file_io_sync"],
            "file_io_locking": {"mode": SETTINGS["file_io_locking"]},
            "file_io_mode": {"mode": file_io_mode},
        }
    )


def address(folder: Path) -> dict[str, Any]:
    return {"driver": "zarr" if is_version_2(folder) else "zarr3", "kvstore": {"driver": "file", "path": f"{folder}/"}}


def wait(futures: Iterable[Any]) -> list[Any]:
    """Starts them all before it waits for any."""
    return [future.result() for future in list(futures)]
