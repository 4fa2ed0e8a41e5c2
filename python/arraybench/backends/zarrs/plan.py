from typing import Any

from ..shared import options
from ..shared.options import Settings
from ..zarr import plan

REQUIRES = {"zarr": "3.1.6", "zarrs": "0.2.3"}
CODECS = ["zstd", "gzip", "blosc-zstd", "blosc-lz4"]
FEATURES = ["filters", "shards", "split_rows", "split_fields", "appends"]
OPTIONS = {key: parse for key, parse in plan.OPTIONS.items() if key != "client"}


def check(spec: Any) -> Settings:
    options.refuse(options.filters_outside_blosc(spec), "the pipeline has only the shuffles inside Blosc")
    return plan.check(spec) | {"codec_pipeline": "zarrs"}


def reader_settings(spec: Any, settings: Settings) -> Settings:
    return {"needs_spawn_after_use": "zarrs"}
