from typing import Any

from ..shared import options
from ..shared.options import Options, Settings, choice, count, flag

REQUIRES = {"zarr": "3.0.10"}
CODECS = ["zstd", "gzip", "blosc-zstd", "blosc-lz4"]
FEATURES = ["filters", "shards", "split_rows", "split_fields", "varying_fields", "appends"]
OPTIONS: Options = {"separator": choice(".", "/"), "concurrency": count, "overlap": flag}
TUNED: Settings = {"separator": ".", "concurrency": 64, "overlap": True}
STOCK: Settings = {"separator": "/", "concurrency": 10, "overlap": False}


def check(spec: Any) -> Settings:
    settings = (STOCK if spec.tuning == "stock" else TUNED) | options.given(spec, OPTIONS)
    return settings | {"write_empty_chunks": True, "threads": spec.threads}


def reader_settings(spec: Any, settings: Settings) -> Settings:
    return {"takes_negative_rows": True}
