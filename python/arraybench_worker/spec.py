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
    dtype = described.get("dtype")
    return Values(
        name=described["name"],
        kind="array" if dtype else "bytes",
        dtype=dtype and NUMPY_NAMES[dtype[0]] + dtype[1:],
        shape=tuple(described["shape"]),
        extension=described.get("extension"),
    )


def layout_of(described: dict[str, Any]) -> dict[str, Any]:
    """That of the store, or of one field."""
    shard = described["shard"]
    return {"chunk": tuple(described["chunk"]), "shard": shard and tuple(shard), "filter": described["filter"]}


def spec_of(described: dict[str, Any]) -> Values:
    return Values(
        described | layout_of(described),
        fields=[Values(field_of(field) | layout_of(field)) for field in described["fields"]],
        access=described["access"] and Values(described["access"]),
    )
