from typing import Any

from ..shared import options
from ..shared.options import Options, Settings, flag

REQUIRES = {"blosc2": "4.18"}
CODECS = ["zstd", "lz4", "gzip", "blosc-zstd", "blosc-lz4"]
FEATURES = ["filters", "shards", "split_rows", "split_fields", "appends"]
OPTIONS: Options = {"memory_map": flag}


def check(spec: Any) -> Settings:
    options.refuse("delta" in spec.filter, "its delta filter is a XOR with the first block, and no difference")
    options.refuse(spec.codec == "none" and spec.filter != "none", "it filters only what it compresses")
    settings = {"memory_map": spec.tuning != "stock" and not options.is_cold_and_scattered(spec)}
    settings |= options.given(spec, OPTIONS)
    return settings | {"threads": spec.threads, "maps_files": settings["memory_map"]}
