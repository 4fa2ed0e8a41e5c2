from typing import Any

from ..shared import options
from ..shared.options import Options, Settings, flag

REQUIRES = {"lmdb": "1.4.1"}
CODECS: list[str] = []
FEATURES = ["varying_fields", "appends"]
OPTIONS: Options = {"batched": flag, "sync": flag, "read_ahead": flag, "lock": flag}


def check(spec: Any) -> Settings:
    is_stock = spec.tuning == "stock"
    is_scattered = spec.fields[0].kind == "array" and options.is_cold_and_scattered(spec)
    settings: Settings = {"batched": not is_stock, "read_ahead": is_stock or not is_scattered, "lock": is_stock}
    # Without its syncs, a crash can corrupt the whole database, and so the rows that it had before an append.
    settings |= {"sync": is_stock or bool(spec.max_rows)} | options.given(spec, OPTIONS)
    if settings["sync"]:
        settings["syncs_itself"] = "each transaction"
    return settings | {"has_no_chunks": True}
