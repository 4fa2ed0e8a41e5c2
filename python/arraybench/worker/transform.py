"""The readers' own code for `--transform`, for the loaders to which the harness adds it."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

from ..reader.batches import Batch
from .assembly import assemble
from .backend import run_module
from .peer import transform_settings


@cache
def assembled(train: str) -> Callable[[Batch, int], Batch]:
    text = assemble(["arraybench.reader.transform"], {"prepare"}, transform_settings(json.loads(train)), "--transform")
    prepare: Callable[[Batch, int], Batch] = run_module("arraybench_transform", f"transform {train}", text).prepare
    return prepare


def transformer(train: dict[str, Any]) -> Callable[[Batch, int], Batch]:
    """A function of a batch and a seed."""
    return assembled(json.dumps(train))
