"""Batches, and the samples in them."""

from typing import Any

import numpy as np

Batch = dict[str, Any]


def stack(values: list[Any]) -> Any:
    shapes = {getattr(value, "shape", None) for value in values}
    return np.stack(values) if len(shapes) == 1 and None not in shapes else values
