"""Parquet files in a bucket, through pyarrow's own client."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileSelector, S3FileSystem

from ...reader.placeholders import SETTINGS
from ..shared.bucket import endpoint, is_public, region


def arrow_file_system() -> Any:
    pa.set_io_thread_count(SETTINGS["io_threads"])
    return S3FileSystem(endpoint_override=endpoint(), region=region(), anonymous=is_public())


def listed_objects(bucket: Any, url: str) -> list[str]:
    """`url` is a file, a folder of ours, or the local list of another program's files that `advise` made."""
    if not url.startswith("s3://"):
        return [file.removeprefix("s3://") for file in json.loads(Path(url).read_bytes())["files"]]
    path = url.removeprefix("s3://")
    if SETTINGS["files"]:
        return [f"{path}/{name}".rstrip("/") for name in SETTINGS["files"]]
    else:
        if bucket.get_file_info(path).is_file:
            return [path]
        return sorted(file.path for file in bucket.get_file_info(FileSelector(path)) if file.base_name[0].isdigit())


class Objects:
    def __init__(self, url: str) -> None:
        bucket = arrow_file_system()
        self.pool = ThreadPoolExecutor(SETTINGS["io_threads"])
        sources = list(self.pool.map(bucket.open_input_file, listed_objects(bucket, url)))
        self.files = list(self.pool.map(lambda source: pq.ParquetFile(source, pre_buffer=False), sources))
        self.sources = dict(zip(self.files, sources, strict=True))

    def load(self, groups: list[tuple[Any, int]], options: dict[str, Any]) -> list[Any]:
        """One reader makes one request at a time, so each run of neighbouring row groups gets its own."""
        jobs = []
        for (file, _), run in groupby(enumerate(groups), lambda one: (one[1][0], one[1][1] - one[0])):
            reader = pq.ParquetFile(self.sources[file], metadata=file.metadata, pre_buffer=True)
            jobs.append(self.pool.submit(reader.read_row_groups, [number for _, (_, number) in run], **options))
        return [job.result() for job in jobs]
