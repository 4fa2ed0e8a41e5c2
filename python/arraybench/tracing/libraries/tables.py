"""Parquet through pyarrow and pandas, and pandas' CSV. A file is recorded as an array of row groups."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from time import monotonic_ns
from typing import TYPE_CHECKING, Any

from .. import log, selections, spans, steering
from ..patching import wrap

if TYPE_CHECKING:
    from ..patching import Function

CALL = log.encoded(spans.call("pyarrow", "ParquetFile", {}))


def _size(table: Any) -> int:
    return int(table.memory_usage(index=False).sum() if hasattr(table, "memory_usage") else table.nbytes)


def _read(start: int, table: Any, path: str, function: str, keywords: Any, key: Any = ()) -> None:
    if table is not None:
        columns = [str(name) for name in (table.columns if hasattr(table, "memory_usage") else table.schema.names)]
        call = spans.call("pyarrow", function, keywords)
        array = log.encoded({"library": "pyarrow", "path": path, "columns": columns, "call": call})
        spans.read(start, array, selections.encode(key), elements=_size(table))


def _whole(function: str, original: Function) -> Function:
    def record(start: int, table: Any, source: Any, *arguments: Any, **keywords: Any) -> None:
        path = spans.whole_path(source)
        spans.opened(monotonic_ns(), log.encoded([path]), CALL)
        _read(start, table, path, function, None if arguments else keywords)

    timed = spans.timed(record)(original)

    def traced(*arguments: Any, **keywords: Any) -> Any:
        arguments = arguments or tuple(keywords.pop(name) for name in ("source", "path") if name in keywords)
        if steering.wants_checksums and arguments:
            arguments = (steering.redirected(arguments[0]), *arguments[1:])
        return timed(*arguments, **keywords)

    return traced


def _opening(original: Function) -> Function:
    def record(start: int, result: None, file: Any, *_: Any, **__: Any) -> None:
        spans.opened(start, log.encoded([file._arraybench]), CALL)

    timed = spans.timed(record)(original)

    def traced(file: Any, source: Any, *arguments: Any, **keywords: Any) -> None:
        source = steering.redirected(source)
        file._arraybench = spans.whole_path(source)
        timed(file, source, *arguments, **keywords)

    return traced


def _path(file: Any) -> str:
    return str(vars(file).get("_arraybench", ""))


def _all_groups(start: int, table: Any, file: Any, columns: Any = None, *_: Any, **__: Any) -> None:
    _read(start, table, _path(file), "ParquetFile", {"columns": columns})


def _groups(start: int, table: Any, file: Any, *arguments: Any, **keywords: Any) -> None:
    groups = arguments[0] if arguments else keywords.get("i", keywords.get("row_groups"))
    columns = arguments[1] if len(arguments) > 1 else keywords.get("columns")
    _read(start, table, _path(file), "ParquetFile", {"columns": columns}, groups)


def _iterating(original: Function) -> Function:
    def record(start: int, batch: Any, _: Any, path: str) -> None:
        _read(start, batch, path, "iter_batches", None)

    def batches(source: Any, path: str) -> Iterator[Any]:
        take = spans.timed(record)(lambda source, _: next(source, None))
        while (batch := take(source, path)) is not None:
            yield batch

    return lambda file, *arguments, **keywords: batches(iter(original(file, *arguments, **keywords)), _path(file))


def _of_dataset(start: int, table: Any, dataset: Any, *_: Any, **__: Any) -> None:
    files = getattr(dataset, "files", None)
    if files:
        _read(start, table, os.path.commonpath([spans.whole_path(file) for file in files]), "dataset", None)


def _parsed(start: int, table: Any, source: Any = None, *_: Any, **keywords: Any) -> None:
    if hasattr(table, "memory_usage"):
        # A reader of chunks holds its file.
        source = getattr(getattr(source, "handles", None), "handle", keywords.get("filepath_or_buffer", source))
        array = log.encoded({"library": "pandas.read_csv", "path": spans.whole_path(source)})
        spans.read(start, array, selections.WHOLE, elements=_size(table), decoding_ns=monotonic_ns() - start)


def patch_parquet(parquet: Any) -> None:
    wrap(parquet, "read_table", partial(_whole, "read_table"))
    wrap(parquet.ParquetFile, "__init__", _opening)
    wrap(parquet.ParquetFile, "read", spans.timed(_all_groups))
    wrap(parquet.ParquetFile, "read_row_group", spans.timed(_groups))
    wrap(parquet.ParquetFile, "read_row_groups", spans.timed(_groups))
    wrap(parquet.ParquetFile, "iter_batches", _iterating)


def patch_dataset(dataset: Any) -> None:
    wrap(dataset.Dataset, "to_table", spans.timed(_of_dataset))


def patch_pandas(pandas: Any) -> None:
    wrap(pandas, "read_parquet", partial(_whole, "read_parquet"))
    wrap(pandas, "read_csv", spans.timed(_parsed))
    wrap(pandas.io.parsers.TextFileReader, "read", spans.timed(_parsed))
