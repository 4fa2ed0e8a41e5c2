"""TileDB-Py. Its API writes in row-major order only, so each append makes a fragment."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import tiledb

import spec as base
from spec import Box, Column, Field, Rows, Spec


def version() -> str:
    return f"TileDB-Py {tiledb.__version__}, TileDB {'.'.join(map(str, tiledb.libtiledb.version()))}"


def context(spec: Spec) -> Any:
    return tiledb.Ctx({key: value for key, value in spec.settings.items() if key.startswith(("sm.", "vfs."))})


def is_grouped(spec: Spec) -> bool:
    """Whether each field is an array of its own, with a cell per element."""
    return spec.settings["cell"] == "element"


def parts(spec: Spec) -> list[tuple[str, list[Field]]]:
    if is_grouped(spec):
        return [(str(spec.path / field.name), [field]) for field in spec.fields]
    return [(str(spec.path), spec.fields)]


@cache
def cell_type(spec: Spec, field: Field) -> np.dtype[Any]:
    """TileDB has no 16-bit float. A cell of several values is a structured type."""
    element = np.dtype(np.uint16) if field.dtype == np.float16 else field.dtype
    if is_grouped(spec) or field.elements == 1:
        return element
    # The library takes a cell of two floats for a complex number.
    is_pair = field.elements == 2 and element.kind == "f"
    return np.dtype(f"c{field.row_size}") if is_pair else np.dtype([("", element)] * field.elements)


def attribute(spec: Spec, field: Field, ctx: Any) -> Any:
    kinds = {"zstd": (tiledb.ZstdFilter, spec.level), "gzip": (tiledb.GzipFilter, spec.level)}
    kind, level = kinds.get(spec.codec, (tiledb.LZ4Filter, 1))
    piece = spec.settings.get("filter_list.max_chunk_size")
    filters = tiledb.FilterList(
        [] if spec.codec == "none" else [kind(level, ctx=ctx)], chunksize=piece and int(piece), ctx=ctx
    )
    if field.is_bytes:
        return tiledb.Attr(field.name, dtype="blob", var=True, filters=filters, ctx=ctx)
    return tiledb.Attr(field.name, dtype=cell_type(spec, field), filters=filters, ctx=ctx)


class Writer:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.arrays, ctx = spec, [], context(spec)
        if is_grouped(spec):
            tiledb.Group.create(str(spec.path), ctx=ctx)
        for uri, fields in parts(spec):
            extents = (spec.rows, *fields[0].shape) if is_grouped(spec) else (spec.rows,)
            dimensions = [
                tiledb.Dim(f"axis{index}" if index else "row", (0, extent - 1), tile, dtype=np.int64, ctx=ctx)
                for index, (extent, tile) in enumerate(zip(extents, spec.chunk(fields[0]), strict=False))
            ]
            attributes = [attribute(spec, field, ctx) for field in fields]
            schema = tiledb.ArraySchema(tiledb.Domain(*dimensions, ctx=ctx), attributes, ctx=ctx)
            tiledb.Array.create(uri, schema, ctx=ctx)
            array = tiledb.open(uri, "w", ctx=ctx)
            array.meta["fields"] = json.dumps([field.described for field in fields])
            self.arrays.append((array, fields))
        if is_grouped(spec):
            with tiledb.Group(str(spec.path), "w", ctx=ctx) as group:
                for field in spec.fields:
                    group.add(field.name, name=field.name, relative=True)

    def cells(self, field: Field, column: Column) -> Column:
        if field.is_bytes:
            return column
        shaped = column if is_grouped(self.spec) else column.reshape(-1)
        return shaped.view(cell_type(self.spec, field))

    def append(self, start: int, columns: list[Column]) -> None:
        by_field = dict(zip(self.spec.fields, columns, strict=True))
        for array, fields in self.arrays:
            array[start : start + len(columns[0])] = {f.name: self.cells(f, by_field[f]) for f in fields}

    def finish(self) -> None:
        for array, _ in self.arrays:
            array.close()
            if self.spec.flag("consolidate"):
                tiledb.consolidate(array.uri, ctx=array.ctx)
                tiledb.vacuum(array.uri, ctx=array.ctx)


def as_rows(field: Field, cells: Column) -> Column:
    return cells if field.is_bytes else field.rows_in(np.ascontiguousarray(cells))


class Reader(base.Reader):
    def __init__(self, spec: Spec) -> None:
        ctx = context(spec)
        self.spec = spec
        self.arrays = [(tiledb.open(uri, ctx=ctx), fields) for uri, fields in parts(spec)]

    def select(self, rows: Any) -> list[Column]:
        found = [(array.multi_index[rows], fields) for array, fields in self.arrays]
        return [as_rows(field, cells[field.name]) for cells, fields in found for field in fields]

    def read(self, start: int, stop: int, out: list[Column]) -> Sequence[Column]:
        return self.select(slice(start, stop - 1))

    def gather(self, rows: Rows, out: list[Column]) -> Sequence[Column]:
        distinct, places = np.unique(rows, return_inverse=True)
        for column, found in zip(out, self.select(distinct), strict=True):
            np.take(found, places, axis=0, out=column, mode="clip")
        return out

    def regions(self, boxes: list[Box], out: list[Column]) -> Sequence[Column]:
        if not is_grouped(self.spec):
            raise NotImplementedError
        array, (field,) = self.arrays[0]
        return [array[box][field.name].view(field.dtype) for box in boxes]

    def close(self) -> None:
        for array, _ in self.arrays:
            array.close()
