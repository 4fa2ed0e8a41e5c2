from typing import Any

from ..shared import options
from ..shared.options import Options, Settings

REQUIRES = {"tfrecord": "1.14.5"}
CODECS: list[str] = []
FEATURES = ["shards", "varying_fields"]
OPTIONS: Options = {}


def check(spec: Any) -> Settings:
    if spec.options:
        raise ValueError(f"there is no option {next(iter(spec.options))}")
    seeks = spec.access is not None and not spec.access.in_order
    return {
        "standalone_shard_rows": options.shard_rows(spec),
        "has_no_chunks": True,
        "note": "the package does not check checksums" + (", and has no random access, so we seek" if seeks else ""),
        "code": "own" if seeks else "library",
    }
