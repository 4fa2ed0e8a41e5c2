"""Python's libraries on S3. The AWS_ variables lead to a server on loopback that has the bucket `arraybench`.

Usage: cloud.py ARRAYBENCH PYTHON FUNCTION
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import s3fs
import xarray as xr
from handed import ROWS, arraybench, check_rows, in_child, load, numbered_readers
from profile_cures import AMPLE, code
from profiled import counts, output, profile

assert os.environ["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
BUCKET = "s3://arraybench/python/"
PEERS = ["zarr-python", "tensorstore", "h5py", "pyarrow-parquet", "lance", "tiledb-py"]


def advise(out, flags):
    arraybench(*f"advise --python {sys.argv[2]} --budget 10m --trials 1 --batches 2 --out {out} {flags}".split())
    return json.loads(Path(out, "advice.json").read_text())


def opened(entry):
    names = {}
    exec(entry["python"], names)
    return names


def climate(name):
    values = np.random.default_rng(0).normal(280, 5, (12, 24, 30)).astype("f4")
    data = xr.Dataset({"tas": (("time", "lat", "lon"), values, {"units": "K"})}, {"time": np.arange(12)})
    data.to_zarr(BUCKET + name, mode="w", encoding={"tas": {"chunks": (1, 24, 30)}})
    return data


def readers():
    for peer, (file, store) in numbered_readers(PEERS, BUCKET).items():
        print(peer, flush=True)
        assert os.environ["AWS_SECRET_ACCESS_KEY"] not in file.read_text()
        check_rows(load(file), store, list(range(ROWS)))
        # The child of a fork must be told, and not hang.
        assert in_child("fork", load(file).Dataset(store), []) == 1


def stock():
    grid = f"--backend {','.join(PEERS)} --workload scan --tuning stock --rows 60 --batch 20 --trials 1"
    arraybench(*f"run --python {sys.argv[2]} --dir {BUCKET} --out stock {grid}".split())
    assert [json.loads(line)["status"] for line in Path("stock/results.jsonl").read_text().splitlines()] == [
        "ok"
    ] * len(PEERS)


def with_xarray():
    data = climate("theirs.zarr")
    advice = advise(
        "xarray",
        f"--data {BUCKET}theirs.zarr --dir {BUCKET} --workload series --chunk 12x12x10 --shard none --codec gzip:1",
    )
    entries = [entry for entry in advice["formats"] if entry["status"] == "ok"]
    assert {entry["backend"] for entry in entries} == {"xarray-zarr", "xarray-netcdf"}
    assert opened(advice["present"])["ds"].identical(data)
    for entry in entries:
        arraybench(*entry["convert"][1:])
        assert opened(entry)["ds"].identical(data)
    zarr = next(entry for entry in entries if entry["backend"] == "xarray-zarr")
    assert zarr["cloud"]["requests"] == [1], zarr


def their_tables():
    table = pa.table({"label": np.arange(ROWS), "x": np.arange(ROWS) / 7})
    for number, part in enumerate([table[:50], table[50:]]):
        pq.write_table(part, f"{BUCKET[5:]}tables/{number}.parquet", row_group_size=30, filesystem=s3fs.S3FileSystem())
    arraybench(*f"convert --data {BUCKET}tables --backend arrow --out tables.arrow".split())
    assert pa.ipc.open_file("tables.arrow").read_all() == table
    flags = "--backend pyarrow-parquet --workload shuffle --chunk 70 --codec none"
    advice = advise("tables", f"--data {BUCKET}tables --dir {BUCKET} {flags}")
    assert opened(advice["present"])["data"][[60, 3]]["label"].tolist() == [60, 3]


def counts_of_rows():
    """Each row is one object in each field. The count takes more batches than a timed trial has."""
    layout = "--rows 300 --chunk 1 --shard none --codec none --read-batch 5"
    asked = f"--python {sys.argv[2]} --backend tensorstore --dir {BUCKET} --s3-endpoint embedded --trials 1"
    arraybench(*f"advise {asked} {layout} --out counted".split())
    cloud = json.loads(Path("counted/advice.json").read_text())["winner"]["cloud"]
    assert [cloud["requests"], cloud["bytes"]] == [[10], [5 * 785]], cloud
    assert np.isclose(cloud["dollars_per_thousand_reads"]["inside"], 10 * 0.0004)


def profiles():
    climate("profiled.zarr")
    opening = f'array = zarr.open_array("{BUCKET}profiled.zarr/tas", mode="r")\n'
    reading = "print(sum(array[:, n, n].sum() for n in range(8)))"
    found = profile(f"import zarr\n{opening}{reading}", AMPLE)
    stored = sum(s3fs.S3FileSystem().du(f"{BUCKET}profiled.zarr/tas/c", total=False).values())
    requests, fetched = counts(found, "requests", "fetched_bytes")
    # s3fs asks for the size of each object first.
    assert 2 * 96 <= requests <= 2 * 96 + 10 and 0 <= fetched - 8 * stored < 2000, found["said"]
    cured = code(found, "A faster client") + 'array = zarr.open_array(store, mode="r")\n'
    assert output(f"import obstore, zarr\n{cured}{reading}") == found["printed"]


if __name__ == "__main__":
    globals()[sys.argv[3]]()
