from typing import Any

from ..shared import options
from ..shared.options import Options, Settings, count, flag, size

REQUIRES = {"pyarrow": "14.0.1"}
CODECS = ["zstd", "lz4", "gzip", "snappy"]
FEATURES = ["shards", "varying_fields", "s3"]
OPTIONS: Options = {
    "page_size": size,
    "dictionary": flag,
    "statistics": flag,
    "memory_map": flag,
    "pre_buffer": flag,
    "io_threads": count,
    "form": options.FORM,
}

# Row groups up to this size are read together in one call, and on one thread.
SMALL_GROUP = 1 << 20
SMALL_GROUP_ON_S3 = 16 << 20


def check(spec: Any) -> Settings:
    is_stock = spec.tuning == "stock"
    # Through a memory map, the kernel fetches far more than a small row group.
    is_scattered = spec.cache == "cold" and not spec.access.in_order
    settings: Settings = {"page_size": 1 << 20, "dictionary": is_stock, "statistics": is_stock}
    if spec.s3:
        settings |= {"pre_buffer": not is_stock, "io_threads": 8 if is_stock else options.IN_FLIGHT}
    else:
        settings["memory_map"] = not (is_stock or is_scattered)
    for key in spec.options.keys() - settings.keys() - {"form"}:
        options.refuse(True, f"{key} is a setting of {'files' if spec.s3 else 'S3'}")
    settings |= {"threads": spec.threads} | options.given(spec, OPTIONS)
    if not 1 <= settings["page_size"] <= 1 << 30:
        raise ValueError("page_size must be from 1 byte to 1GiB")
    return settings | options.opaque_form(spec)


def reader_settings(spec: Any, settings: Settings) -> Settings:
    is_large = bool(spec.access and spec.access.chunk_bytes > (SMALL_GROUP_ON_S3 if spec.s3 else SMALL_GROUP))
    return {"large_groups": is_large, "sharded": bool(spec.shard) and not spec.s3}
