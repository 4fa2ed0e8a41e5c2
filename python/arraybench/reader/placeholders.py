"""The names that the assembler fills in for one peer and one layout."""

from typing import Any

# What the peer's `check` returned, and what `worker/peer.py` adds about the case.
SETTINGS: dict[str, Any] = {}


class Store:
    """An open store, as a peer's `read.py` defines it. One thread of one process uses it.

    `path` is a `Path`, or where SETTINGS has "s3", a URL.
    `fields` names the fields to read, or is None for all. `arrays` maps them to arrays that another program wrote.
    """

    rows: int

    def __init__(self, path: Any, fields: list[str] | None, arrays: dict[str, str] | None) -> None:
        raise NotImplementedError

    def take(self, rows: list[int]) -> dict[str, Any]:
        raise NotImplementedError

    def read(self, start: int, stop: int) -> dict[str, Any]:
        raise NotImplementedError

    def regions(self, field: str, boxes: list[tuple[slice, ...]]) -> list[Any]:
        """Optional."""
        raise NotImplementedError
