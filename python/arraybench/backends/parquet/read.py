"""Reads Parquet through pyarrow."""

from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...reader.batches import Batch
from ...reader.placeholders import SETTINGS
from ..shared.arrow_read import Columns, listed_files
from .bucket import Objects


class Store:
    def __init__(self, path: Any, fields: list[str] | None, arrays: dict[str, str] | None) -> None:
        pa.set_cpu_count(SETTINGS["threads"])
        if SETTINGS["s3"]:
            self.objects = Objects(path)
            files = self.objects.files
        else:
            if SETTINGS["foreign"]:
                paths = listed_files(path)
            else:
                paths = sorted(path.glob("[!._]*.parquet")) or [path]
            if SETTINGS["memory_map"]:
                files = [pq.ParquetFile(pa.memory_map(str(file)).read_buffer(), pre_buffer=False) for file in paths]
            else:
                files = [pq.ParquetFile(file, pre_buffer=False) for file in paths]
        self.columns = Columns(files[0].schema_arrow, fields, arrays)
        self.groups = [(file, number) for file in files for number in range(file.num_row_groups)]
        self.starts = np.cumsum([0, *(file.metadata.row_group(number).num_rows for file, number in self.groups)])
        self.rows = int(self.starts[-1])
        if SETTINGS["sharded"] and not SETTINGS["large_groups"]:
            self.file_starts = np.cumsum([0, *(file.metadata.num_rows for file in files)])
        if not SETTINGS["by_rows"]:
            self.begun: dict[int, Any] = {}  # The row group in which the last `read` stopped.

    def load(self, groups: Any) -> list[Any]:
        options = {"columns": self.columns.names, "use_threads": SETTINGS["large_groups"]}
        if SETTINGS["s3"] and SETTINGS["pre_buffer"]:
            return self.objects.load([self.groups[group] for group in groups], options)
        else:
            by_file = groupby((self.groups[group] for group in groups), lambda group: group[0])
            return [file.read_row_groups([number for _, number in own], **options) for file, own in by_file]

    def table(self, rows: Any) -> Any:
        groups, of_row = np.unique(self.starts.searchsorted(rows, "right") - 1, return_inverse=True)
        # How far each group's rows move when these groups are put together.
        shifts = np.cumsum(self.starts[groups + 1] - self.starts[groups]) - self.starts[groups + 1]
        return pa.concat_tables(self.load(groups.tolist())).take(shifts[of_row] + rows)

    def take(self, rows: list[int]) -> Batch:
        if SETTINGS["large_groups"] or SETTINGS["sharded"]:
            rising, places = np.unique(rows, return_inverse=True)
            if SETTINGS["large_groups"]:
                by_part = np.split(rising, np.unique(rising.searchsorted(self.starts))[1:-1])  # One group at a time.
            else:
                by_part = np.split(rising, np.unique(rising.searchsorted(self.file_starts))[1:-1])  # File by file.
            return self.columns.batch(pa.concat_tables(map(self.table, by_part)).take(places))
        else:
            return self.columns.batch(self.table(rows))

    def read(self, start: int, stop: int) -> Batch:
        first, last = (self.starts.searchsorted([start, stop - 1], "right") - 1).tolist()
        kept = [self.begun[first]] if first in self.begun else []
        table = pa.concat_tables(kept + self.load(range(first + len(kept), last + 1)))
        self.begun = {last: table[self.starts[last] - self.starts[first] :]} if stop < self.starts[last + 1] else {}
        return self.columns.batch(table.slice(start - self.starts[first], stop - start))
