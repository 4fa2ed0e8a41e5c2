from typing import Any

from ..shared import options
from ..shared.options import Options, Settings, flag, size

REQUIRES = {"webdataset": "0.2.100"}
CODECS = ["gzip"]
FEATURES = ["shards", "varying_fields"]
OPTIONS: Options = {"plain_bytes": flag, "fixed_mtime": flag, "file_buffer": size}
# Its `read.py` has a `Dataset` and a `loader` of its own, which cannot go to a given row.
STREAMS = True


def suffix(spec: Any, field: Any) -> str:
    """What follows the key's dot in the names of a field's members."""
    if field.dtype:
        is_class = field.name == "label" and field.kind == "array" and "int" in field.dtype and not field.shape
        return "cls" if is_class else f"{field.name}.npy"
    alone = sum(other.extension == field.extension for other in spec.fields) == 1
    return str(field.extension) if alone else f"{field.name}.{field.extension}"


def check(spec: Any) -> Settings:
    is_stock = spec.tuning == "stock"
    settings: Settings = {"plain_bytes": spec.tuning == "direct", "fixed_mtime": not is_stock}
    settings |= {"file_buffer": 8 << 10 if is_stock else 1 << 20} | options.given(spec, OPTIONS)
    if not 2 <= settings["file_buffer"] <= 1 << 30:
        raise ValueError("file_buffer must be from 2 bytes to 1GiB")
    for field in spec.fields:
        reason = f"the library does not write the field '{field.name}', since its name starts with _"
        options.refuse(suffix(spec, field).startswith("_"), reason)
    return settings | {
        "code": "own" if settings["plain_bytes"] else "library",
        "has_no_chunks": True,
        "note": "the library writes no index",
        "standalone_shard_rows": options.shard_rows(spec),
    }


def reader_settings(spec: Any, settings: Settings) -> Settings:
    """A shard does not say which field a member like `0.jpg` is, nor what type a class had."""
    return {
        "members": {field.name: suffix(spec, field) for field in spec.fields},
        "label_dtype": next((field.dtype for field in spec.fields if suffix(spec, field) == "cls"), "int64"),
    }
