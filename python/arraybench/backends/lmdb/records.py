"""The form of a record."""

import struct
from typing import Any

import numpy as np

from ..shared.fields import numpy_type

# A row's number as its key.
key = struct.Struct(">Q").pack


def head_type(fields: list[dict[str, Any]]) -> Any:
    """That of a record's start: the arrays, and then the length of each other value, which follows the head."""
    arrays = [(field["name"], numpy_type(field), tuple(field["shape"])) for field in fields if "dtype" in field]
    return np.dtype([*arrays, *((field["name"], "<u8") for field in fields if "dtype" not in field)])
