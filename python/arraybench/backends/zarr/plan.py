from typing import Any

from ..shared import options
from ..shared.options import Options, Settings, choice, count, flag

REQUIRES = {"zarr": "3.0.10"}
CODECS = ["zstd", "gzip", "blosc-zstd", "blosc-lz4", "pcodec"]
FEATURES = ["filters", "shards", "split_rows", "split_fields", "varying_fields", "appends", "s3"]
OPTIONS: Options = {
    "separator": choice(".", "/"),
    "concurrency": count,
    "overlap": flag,
    "client": choice("obstore", "s3fs"),
}
TUNED: Settings = {"separator": ".", "concurrency": 64, "overlap": True}
STOCK: Settings = {"separator": "/", "concurrency": 10, "overlap": False}


def check(spec: Any) -> Settings:
    is_stock = spec.tuning == "stock"
    settings = (STOCK if is_stock else TUNED) | options.given(spec, OPTIONS)
    options.refuse("client" in settings and not spec.s3, "a client is a setting of S3")
    options.check_pcodec(spec)
    options.refuse("pcodec" in spec.codec and options.splits_rows(spec), "it cannot write pcodec in parts of rows")
    if spec.s3:
        settings = {"client": "s3fs" if is_stock else "obstore"} | settings
        settings |= {"parts": 10 if is_stock else 1} if settings["client"] == "s3fs" else {}
    return settings | {"write_empty_chunks": True, "threads": spec.threads}


def reader_settings(spec: Any, settings: Settings) -> Settings:
    return {"takes_negative_rows": True, "connections": settings["concurrency"]}
