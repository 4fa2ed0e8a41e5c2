"""Where a row's file is."""

from typing import Any

PER_FOLDER = 1000


def file_of(path: str, field: dict[str, Any], row: int) -> str:
    return f"{path}/{field['name']}/{row // PER_FOLDER:04}/{row:09}.{field.get('extension', 'npy')}"
