"""A Zarr v3 array's codecs and shards, which zarr-python and TensorStore both take as JSON."""

from typing import Any

from spec import Field, Spec


def compressors(spec: Spec, field: Field) -> list[dict[str, Any]]:
    if spec.codec == "none":
        return []
    name, _, inner = spec.codec.partition("-")
    configuration: dict[str, Any] = {"level": spec.level}
    if name == "zstd":
        configuration["checksum"] = False
    elif name == "blosc":
        size = 1 if field.is_bytes else field.dtype.itemsize
        configuration = {"cname": inner, "clevel": spec.level, "shuffle": "shuffle", "typesize": size, "blocksize": 0}
    return [{"name": name, "configuration": configuration}]


def shard(spec: Spec, field: Field) -> tuple[int, ...] | None:
    """In whole chunks: one that was capped at the array's edge is rounded up past it."""
    shape = spec.shard(field)
    return shape and tuple(-(-side // chunk) * chunk for side, chunk in zip(shape, spec.chunk(field), strict=True))


def key_encoding(spec: Spec) -> Any:
    return {"name": "default", "configuration": {"separator": spec.settings["separator"]}}
