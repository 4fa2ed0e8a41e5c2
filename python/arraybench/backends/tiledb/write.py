import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import tiledb

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.fields import bytes_of, describe, row_count
from .config import config


def version() -> str:
    return f"TileDB-Py {tiledb.__version__}, TileDB {'.'.join(map(str, tiledb.libtiledb.version()))}"


def cell_type(field: Any, grouped: bool) -> Any:
    """TileDB has no 16-bit float. A cell of several values is a structured type."""
    element, count = np.dtype("uint16" if field.dtype == "float16" else field.dtype), math.prod(field.shape)
    if grouped or count == 1:
        return element
    # The library takes a cell of two floats for a complex number.
    is_pair = count == 2 and element.kind == "f"
    return np.dtype(f"c{2 * element.itemsize}") if is_pair else np.dtype([("", element)] * count)


def dimension_name(axis: int, fields: list[Any]) -> str:
    """Dimensions and attributes share their names, so a dimension gives way to a field."""
    name = f"axis{axis}" if axis else "row"
    while any(field.name == name for field in fields):
        name += "_"
    return name


def create(uri: str, spec: Any, fields: list[Any], ctx: Any) -> tuple[Any, dict[str, Any]]:
    """An array that is open for writing, and the type of each of its cells but those of bytes."""
    grouped = SETTINGS["cell"] == "element"
    codec, _, level = spec.codec.partition(":")
    types = {field.name: cell_type(field, grouped) for field in fields if field.kind == "array"}
    kind = {"zstd": tiledb.ZstdFilter, "gzip": tiledb.GzipFilter, "lz4": tiledb.LZ4Filter}.get(codec)

    steps = {"delta": tiledb.DeltaFilter, "shuffle": tiledb.ByteShuffleFilter, "bitshuffle": tiledb.BitShuffleFilter}

    def attribute(name: str, prefilters: str) -> Any:
        compression = [steps[step](ctx=ctx) for step in prefilters.split("+") if step != "none"]
        compression += [kind(int(level or 1), ctx=ctx)] if kind else []
        filters = tiledb.FilterList(compression, chunksize=SETTINGS.get("filter_list.max_chunk_size"), ctx=ctx)
        return tiledb.Attr(name, dtype=types.get(name, "blob"), var=name not in types, filters=filters, ctx=ctx)

    extents = (spec.max_rows or spec.rows, *(fields[0].shape if grouped and types else ()))
    dimensions = [
        tiledb.Dim(dimension_name(index, fields), (0, extent - 1), tile, dtype=np.int64, ctx=ctx)
        for index, (extent, tile) in enumerate(zip(extents, fields[0].chunk, strict=False))
    ]
    attributes = [attribute(field.name, field.filter) for field in fields]
    tiledb.Array.create(uri, tiledb.ArraySchema(tiledb.Domain(*dimensions, ctx=ctx), attributes, ctx=ctx), ctx=ctx)
    array = tiledb.open(uri, "w", ctx=ctx)
    array.meta["fields"] = json.dumps([describe(field) for field in fields])
    return array, {field.name: types.get(field.name) for field in fields}


def cells(column: Any, cell: Any, grouped: bool) -> Any:
    if isinstance(column, list):
        return np.fromiter(map(bytes_of, column), object)
    return (column if grouped else column.reshape(-1)).view(cell)


def write(path: str, batches: Iterable[Batch], spec: Any) -> None:
    ctx = tiledb.Ctx(config())
    grouped = SETTINGS["cell"] == "element"
    if grouped:
        tiledb.Group.create(path, ctx=ctx)
        arrays = [create(f"{path}/{field.name}", spec, [field], ctx) for field in spec.fields]
        with tiledb.Group(path, "w", ctx=ctx) as group:
            for field in spec.fields:
                group.add(field.name, name=field.name, relative=True)
    else:
        arrays = [create(path, spec, spec.fields, ctx)]

    start = 0
    for batch in batches:
        rows = slice(start, start := start + row_count(batch))
        for array, types in arrays:
            array[rows] = {name: cells(batch[name], cell, grouped) for name, cell in types.items()}
    for array, _ in arrays:
        array.close()
        if SETTINGS["consolidate"]:
            tiledb.consolidate(array.uri, ctx=ctx)
            tiledb.vacuum(array.uri, ctx=ctx)


def append(path: str, batch: Batch, spec: Any) -> None:
    ctx = tiledb.Ctx(config())
    grouped = SETTINGS["cell"] == "element"
    rows = slice(spec.rows - row_count(batch), spec.rows)
    for uri, fields in [(f"{path}/{f.name}", [f]) for f in spec.fields] if grouped else [(path, spec.fields)]:
        with tiledb.open(uri, "w", ctx=ctx) as array:
            array[rows] = {f.name: cells(batch[f.name], f.dtype and cell_type(f, grouped), grouped) for f in fields}
