"""Reading the values of `--option`, and refusing layouts."""

import re
from collections.abc import Callable
from typing import Any

Settings = dict[str, Any]
Options = dict[str, Callable[[str], Any]]

# The requests that a tuned reader of S3 overlaps, as the Rust backends do.
IN_FLIGHT = 64
# From this size on, a row takes up much of what the kernel reads ahead for it.
LARGE_ROW = 32 << 10


def choice(*valid: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in valid:
            raise ValueError(f"'{text}' is not one of {', '.join(valid)}")
        return text

    return parse


def flag(text: str) -> bool:
    return choice("true", "false")(text) == "true"


def count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ValueError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def size(text: str) -> int:
    """Bytes, from a text such as 4096, 64MiB or 1.5GB."""
    if not (parts := re.fullmatch(r"(\d+\.?\d*) *(?:([kmg])(i?))?b?", text.lower())):
        raise ValueError(f"'{text}' is not a size; write it like 64MiB or 2GB")
    return int(float(parts[1]) * (1024 if parts[3] else 1000) ** " kmg".index(parts[2] or " "))


def given(spec: Any, options: Options) -> Settings:
    """The settings that the user chose."""
    return {key: options[key](text) for key, text in spec.options.items()}


def splits_rows(spec: Any) -> bool:
    return any(shape[1:] != spec.fields[0].shape for shape in (spec.chunk, spec.shard or spec.chunk))


def filters_outside_blosc(spec: Any) -> bool:
    """Whether the layout has a filter other than the shuffles that Blosc does itself."""
    return bool("delta" in spec.filter or (spec.filter != "none" and not spec.codec.startswith("blosc")))


def is_cold_and_scattered(spec: Any) -> bool:
    """The kernel fetches the pages around each one that is missing. Scattered small rows have no use for those."""
    access = spec.access
    return bool(spec.cache == "cold" and not access.in_order and access.spanned_bytes < LARGE_ROW * access.visits)


def revisits_chunks(spec: Any) -> bool:
    """Whether a chunk cache would serve a fifth of the requests or more."""
    return bool(spec.access and spec.access.misses * 5 <= spec.access.chunks * 4)


def refuse(applies: object, reason: str) -> None:
    if applies:
        raise NotImplementedError(reason)


def shard_rows(spec: Any) -> int:
    """For the formats that always have shards."""
    return int(spec.shard[0]) if spec.shard else 10_000


FORM = choice("opaque", "native")


def opaque_form(spec: Any) -> Settings:
    """Says whether a table has its arrays and images as plain bytes, if it has any."""
    has_two_forms = (
        field.kind == "ragged" or field.shape or field.extension in ("jpg", "png") for field in spec.fields
    )
    return {"form": spec.options.get("form", "opaque")} if any(has_two_forms) else {}


def suits_pcodec(field: Any) -> bool:
    return field.kind == "array" and not str(field.dtype).endswith(("int8", "bool"))


def check_pcodec(spec: Any) -> None:
    if spec.codec.startswith("pcodec"):
        refuse(not suits_pcodec(spec.fields[0]), "pcodec takes numbers of 16 bits or more")
        refuse(spec.filter != "none", "pcodec takes its own differences, and no --filter")
