from typing import Any

from ..shared import options
from ..shared.options import Options, Settings, choice, count, flag, size

REQUIRES = {"tensorstore": "0.1.78"}
CODECS = ["zstd", "gzip", "blosc-zstd", "blosc-lz4"]
FEATURES = ["filters", "shards", "split_rows", "split_fields", "appends", "s3"]
OPTIONS: Options = {
    "separator": choice(".", "/"),
    "file_io_sync": flag,
    "file_io_locking": choice("os", "lockfile", "none", "non_atomic"),
    "file_io_mode": choice("default", "memmap"),
    "borrow_source": flag,
    "read_in_place": flag,
    "transactions": flag,
    "chunk_cache": size,
    "index_cache": size,
    "s3_request_concurrency": count,
}
TUNED: Settings = {
    "separator": ".",
    "file_io_sync": False,
    "file_io_locking": "non_atomic",
    "file_io_mode": "memmap",
    "borrow_source": True,
    "read_in_place": True,
    "transactions": True,
    "index_cache": 64 << 20,
}
STOCK: Settings = {
    "separator": "/",
    "file_io_sync": True,
    "file_io_locking": "os",
    "file_io_mode": "default",
    "borrow_source": False,
    "read_in_place": False,
    "transactions": False,
    "index_cache": 0,
}


def check(spec: Any) -> Settings:
    if spec.tuning == "stock":
        settings = STOCK | {"chunk_cache": 0, "io_threads": max(spec.threads, 4)}
    else:
        # The cache counts its own overhead too.
        cache = spec.access.cache_bytes * 9 // 8 if options.revisits_chunks(spec) else 0
        settings = TUNED | {"chunk_cache": cache, "io_threads": spec.threads}
    # An append writes files again that hold earlier rows. In place or with no sync, a crash would lose those.
    settings |= {key: STOCK[key] for key in ("file_io_sync", "file_io_locking") if spec.max_rows}
    if spec.s3:
        of_files = ("file_io_sync", "file_io_locking", "file_io_mode", "io_threads")
        settings = {key: value for key, value in settings.items() if key not in of_files}
        settings["s3_request_concurrency"] = 32 if spec.tuning == "stock" else options.IN_FLIGHT
    for key in spec.options.keys() - settings.keys():
        options.refuse(True, f"{key} is a setting of {'files' if spec.s3 else 'S3'}")
    settings |= options.given(spec, OPTIONS) | {"threads": spec.threads}
    options.refuse(options.filters_outside_blosc(spec), "the library has no filters but the shuffles inside Blosc")
    if settings.get("file_io_sync"):
        settings["syncs_itself"] = "every file and its folder"
    maps_files = settings.get("file_io_mode") == "memmap"
    return settings | {"store_data_equal_to_fill_value": True, "maps_files": maps_files}


def reader_settings(spec: Any, settings: Settings) -> Settings:
    return {"needs_spawn_after_use": "tensorstore"}
