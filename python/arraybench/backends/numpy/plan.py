from typing import Any

from ..shared import options
from ..shared.options import Options, Settings, flag

REQUIRES = {"numpy": "1.26"}
CODECS: list[str] = []
FEATURES = ["contiguous", "appends"]
OPTIONS: Options = {"append": flag, "take": flag, "read_ahead": flag}


def check(spec: Any) -> Settings:
    settings = {"append": True, "take": True, "read_ahead": not options.is_cold_and_scattered(spec)}
    if spec.tuning == "stock":
        settings = {"append": False, "take": False, "read_ahead": True}
    return settings | options.given(spec, OPTIONS) | {"has_no_chunks": True}


def reader_settings(spec: Any, settings: Settings) -> Settings:
    return {"takes_negative_rows": True}
