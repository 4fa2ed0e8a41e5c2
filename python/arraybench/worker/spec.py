"""What a backend is told about a store. It is made of plain values, so that it pickles and prints."""

from typing import Any

NUMPY_NAMES = {"u": "uint", "i": "int", "f": "float"}


class Values(dict[str, Any]):
    """A dict whose values are also its attributes."""

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(f"there is no '{name}', but only {', '.join(self)}")


def field_of(described: dict[str, Any]) -> Values:
    """A ragged field's shape is that of the axes after the one that varies."""
    elements, extension = described.get("ragged", described), described.get("extension")
    dtype = elements.get("dtype")
    return Values(
        name=described["name"],
        kind="ragged" if "ragged" in described else "array" if dtype else "text" if extension == "txt" else "bytes",
        dtype=dtype and NUMPY_NAMES[dtype[0]] + dtype[1:],
        shape=tuple(elements["shape"]),
        extension=extension,
    )


def layout_of(described: dict[str, Any], field: dict[str, Any]) -> dict[str, Any]:
    """That of the store, or of one field. Its shapes are those of `field`."""
    shard, whole = described["shard"], field["ragged"]["shape"] if "ragged" in field else []
    return {"chunk": (*described["chunk"], *whole), "shard": shard and (*shard, *whole), "filter": described["filter"]}


def spec_of(described: dict[str, Any]) -> Values:
    return Values(
        described | layout_of(described, described["fields"][0]),
        fields=[Values(field_of(field) | layout_of(field, field)) for field in described["fields"]],
        access=described["access"] and Values(described["access"]),
    )
