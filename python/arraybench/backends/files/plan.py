from typing import Any

from ..shared import options
from ..shared.options import Options, Settings, choice, flag

REQUIRES = {"numpy": "1.26"}
CODECS: list[str] = []
FEATURES = ["varying_fields", "appends"]
OPTIONS: Options = {"scalars": choice("files", "table"), "skip_headers": flag}


def check(spec: Any) -> Settings:
    settings = {"scalars": "files", "skip_headers": spec.tuning != "stock"} | options.given(spec, OPTIONS)
    options.refuse(spec.max_rows and settings["scalars"] == "table", "its tables of scalars cannot grow")
    return settings | {"has_no_chunks": True}
