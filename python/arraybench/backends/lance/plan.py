from typing import Any

from ..shared import options
from ..shared.options import Options, Settings, flag

REQUIRES = {"pylance": "1.0"}
CODECS = ["zstd", "lz4"]
FEATURES = ["shards", "varying_fields", "appends", "s3"]
OPTIONS: Options = {"plain": flag}


def check(spec: Any) -> Settings:
    settings = {"plain": spec.tuning != "stock", "threads": spec.threads} | options.given(spec, OPTIONS)
    if spec.codec == "none" and not settings["plain"]:
        settings["note"] = "by default it compresses some columns unasked"
    return settings | {"has_no_chunks": True}


def reader_settings(spec: Any, settings: Settings) -> Settings:
    return {"needs_spawn": True}
