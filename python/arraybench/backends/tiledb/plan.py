from typing import Any

from ..shared import options
from ..shared.options import Options, Settings, choice, flag

REQUIRES = {"tiledb": "0.33"}
CODECS = ["zstd", "lz4", "gzip"]
FEATURES = ["filters", "split_rows", "split_fields", "varying_fields", "appends", "s3"]
OPTIONS: Options = {"cell": choice("row", "element"), "order": choice("global", "row-major"), "consolidate": flag}
TUNED: Settings = {
    "cell": "row",
    "sm.mem.malloc_trim": "false",
    "vfs.min_batch_gap": "32768",
    "vfs.min_batch_size": "0",
}
STOCK: Settings = {
    "cell": "element",
    "sm.mem.malloc_trim": "true",
    "vfs.min_batch_gap": "512000",
    "vfs.min_batch_size": "20971520",
}
SMALL_READ = 4 << 20


def _has_small_reads(spec: Any) -> bool:
    """Whether each query only copies so few bytes in memory that threads cost more than they save."""
    is_copy = spec.cache == "warm" and spec.codec == spec.filter == "none" and spec.fields[0].kind == "array"
    return bool(is_copy and spec.access.chunks * spec.access.chunk_bytes <= SMALL_READ * spec.access.calls)


def check(spec: Any) -> Settings:
    settings = (STOCK if spec.tuning == "stock" else TUNED) | {"order": "row-major", "consolidate": False}
    threads = 1 if spec.tuning != "stock" and _has_small_reads(spec) else spec.threads
    settings |= dict.fromkeys(("sm.compute_concurrency_level", "sm.io_concurrency_level"), str(threads))
    if spec.s3 and spec.tuning != "stock":
        # These threads only wait, and a request costs more than the bytes between two tiles.
        settings |= {"sm.io_concurrency_level": str(options.IN_FLIGHT), "vfs.min_batch_gap": "512000"}
    # The library would otherwise take over Ctrl-C.
    settings["sm.enable_signal_handlers"] = "false"
    settings |= {key: text if "." in key else OPTIONS[key](text) for key, text in spec.options.items()}
    if spec.chunk[1:] != spec.fields[0].shape:
        settings |= {"cell": "element", "order": "row-major"}
    options.refuse(settings["order"] == "global", "the library writes only in row-major order")
    # Sharing a tile among threads pays for compression, and costs more than it saves for a plain copy.
    if spec.codec == spec.filter == "none" and spec.tuning != "stock":
        settings["filter_list.max_chunk_size"] = 0
    if spec.codec == "lz4":
        settings["lz4_level"] = 1
    if spec.max_rows:
        settings["note"] = "a dense array is declared at its final size, and each append is a fragment"
    return settings if spec.s3 else settings | {"syncs_itself": "every file, but no folder"}


def reader_settings(spec: Any, settings: Settings) -> Settings:
    return {"config": {key: value for key, value in settings.items() if key.startswith(("sm.", "vfs."))}}
