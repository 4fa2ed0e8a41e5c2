"""What the libraries of Zarr have in common."""

import json
from pathlib import Path
from typing import Any

import numpy as np


def shard_of(field: Any) -> tuple[int, ...] | None:
    """In whole chunks: one that was capped at the array's edge is rounded up past it."""
    if field.shard is None:
        return None
    return tuple(-(-side // chunk) * chunk for side, chunk in zip(field.shard, field.chunk, strict=True))


def compressors(spec: Any, field: Any) -> list[dict[str, Any]]:
    codec, _, level = spec.codec.partition(":")
    name, _, inner = codec.partition("-")
    if name == "blosc":
        element = np.dtype(field.dtype or "uint8").itemsize
        mode = "bitshuffle" if "bitshuffle" in field.filter else "shuffle"
        blosc = {"cname": inner, "clevel": int(level or 5), "shuffle": mode, "typesize": element, "blocksize": 0}
        return [{"name": name, "configuration": blosc}]
    checksum = {"checksum": False} if name == "zstd" else {}
    return [] if name == "none" else [{"name": name, "configuration": {"level": int(level), **checksum}}]


def is_version_2(folder: Path) -> bool:
    return (folder / ".zarray").exists()


def rows_of(folder: Path) -> int:
    return int(json.loads((folder / (".zarray" if is_version_2(folder) else "zarr.json")).read_text())["shape"][0])


def folders_in(group: Path) -> dict[str, str]:
    """A converted store lists its fields, since it may hold coordinates too."""
    documents = [json.loads(file.read_text()) for file in (group / "zarr.json", group / ".zattrs") if file.exists()]
    listed = "".join(document.get("attributes", document).get("arraybench_fields", "") for document in documents)
    return {name: name for name in listed.split() or sorted(one.name for one in group.iterdir() if one.is_dir())}


def wanted_folders(group: Path, fields: list[str] | None, arrays: dict[str, str] | None) -> dict[str, Path]:
    folders = arrays or folders_in(group)
    return {name: group / folders[name] for name in fields or folders}
