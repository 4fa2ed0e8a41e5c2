"""`import arraybench`, on paths and on data that is already open.

Usage: from_python.py ARRAYBENCH FUNCTION
"""

import os
import re
import sys
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import zarr
from outcomes import hugging_face_library

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "python"))
os.environ["PATH"] = f"{Path(sys.argv[1]).parent}:{os.environ['PATH']}"

import arraybench  # noqa: E402

QUICK = {"budget": "10m", "trials": 1, "python": ROOT / "scripts/python"}


def refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except arraybench.Error as error:
        return str(error)
    raise AssertionError("it was accepted")


def climate():
    import pandas as pd
    import xarray as xr

    values = np.random.default_rng(0).normal(280, 9, (11, 4, 5)).astype("f4")
    values[3, 1] = np.nan
    variables = {"tas": (("time", "lat", "lon"), values, {"units": "K"}), "land": (("lat", "lon"), values[0] > 280)}
    axes = {"time": pd.date_range("2021-01-01", periods=11, freq="6h"), "lat": np.arange(4.0), "height": 2.0}
    return xr.Dataset(variables, axes | {"place": ("lon", list("abcdé"))}, {"title": "it's <b>", "years": [1, 2]})


def xarray_datasets():
    import xarray as xr

    source = climate()
    # As after `open_mfdataset`, where it is the packing of only the first file.
    source.tas.encoding = {"dtype": "i1", "scale_factor": 0.001}
    for number, data in enumerate([source, source.chunk(time=(4, 3, 4))]):
        for ending in "zarr", "nc":
            out = arraybench.convert(data, f"{number}.{ending}", chunk={"time": -1, "lat": 2})
            xr.testing.assert_identical(found := xr.open_dataset(out), source)
            assert found.tas.encoding["preferred_chunks"] == {"time": 11, "lat": 2, "lon": 5}
    advice = arraybench.advise(source.chunk(time=4), chunk=(11, 2, 5), shard="none", codec="none", **QUICK)
    assert advice.goal["reader"] == "xarray" and advice.present is None and "advice.convert(" in repr(advice)
    assert "<iframe" in advice._repr_html_() and "<b>" not in advice._repr_html_()
    advice.convert(advice.winner["convert"][-1])
    exec(advice.winner["python"], found := {})
    xr.testing.assert_identical(found["ds"], source)
    assert not list(Path().glob(".*"))


def arrays():
    import dask.array

    values = np.arange(7 * 3 * 2, dtype=">i4").reshape(7, 3, 2)
    file = h5py.File("in.h5", "w")
    file.create_dataset("x", data=values, chunks=(2, 2, 2)).attrs["unit"] = "m"
    kinds = [values, values.T.copy().T, file["x"], zarr.array(values), dask.array.from_array(values, 2)]
    for number, data in enumerate(kinds):
        arraybench.convert(data, str(number), backend="npy")
        assert np.array_equal(np.load(f"{number}/image.npy"), values), number
    assert h5py.File(arraybench.convert(file, "group.h5"))["x"].attrs["unit"] == "m"
    named = {"name": np.array(["a", "", "ü"]), "when": np.arange(3).astype("M8[s]"), "z": [1j, 2, 3], "on": [True] * 3}
    stored = zarr.open_group(arraybench.convert(named, "named.zarr"))
    assert all(np.array_equal(stored[name][:], np.asarray(wanted)) for name, wanted in named.items())
    assert "unknown codec 'zst'" in refusal(arraybench.convert, values, "x.zarr", codec="zst")
    assert "unexpected argument '--no-such" in refusal(arraybench.advise, values, no_such=1)
    assert "lacks __len__" in refusal(arraybench.convert, 7, "x.zarr")
    assert not Path("results").exists()
    [record] = arraybench.run(values, backend="raw", batch=7, trials=1, workload="scan")
    assert (record["status"], record["logical_bytes"]) == ("ok", values.nbytes)


class Samples:
    def __init__(self, count, sample):
        self.count, self.sample = count, sample

    def __len__(self):
        return self.count

    def __getitem__(self, row):
        return self.sample(row)


def samples():
    import pyarrow.parquet as pq

    def sample(row):
        return {"pixels": np.full((2, 3), row, "u2"), "name": f"n{row}", "blob": bytes(row % 5), "label": row % 3}

    table = pq.read_table(arraybench.convert(Samples(2500, sample), "out.parquet"))
    for row in 0, 1024, 2499:
        assert table.slice(row, 1).to_pylist() == [sample(row) | {"pixels": [[row] * 3] * 2}]
    arraybench.convert([(np.ones(2) * row, row) for row in range(3)], "pairs", backend="npy")
    assert np.load("pairs/label.npy").tolist() == [0, 1, 2]
    assert "random transforms" in refusal(arraybench.convert, Samples(9, lambda _: np.random.rand(2)), "x.zarr")
    assert "in sample 1, but" in refusal(arraybench.convert, Samples(9, lambda row: np.ones(row + 1)), "x.zarr")


def tables():
    import pyarrow as pa
    import pyarrow.parquet as pq

    datasets = hugging_face_library()
    data = datasets.Dataset.from_dict({"text": list("abcdef"), "vector": np.eye(6), "label": [0, 1] * 3})
    data.cast_column("label", datasets.ClassLabel(names=["no", "yes"])).save_to_disk("saved")
    saved = datasets.load_from_disk("saved")
    swapped = saved.remove_columns("label").add_column("label", [1] * 6, feature=saved.features["label"])
    for number, data in enumerate([saved, saved.select([4, 1]), saved.rename_column("text", "words"), swapped]):
        found = datasets.Dataset.from_parquet(arraybench.convert(data, f"{number}.parquet"))
        assert found.features == data.features and found[:] == data[:], number
    table = pa.table({"a": [1, None], "b": [{"x": 1.5}, None]})
    assert pq.read_table(arraybench.convert(table, "table.parquet")) == table
    advice = arraybench.advise(saved, backend="lmdb", read_fields=["vector"], **QUICK)
    advice.convert(advice.winner["convert"][-1])
    exec(advice.winner["python"], found := {})
    assert found["data"][3]["vector"].tolist() == saved[3]["vector"]
    assert datasets.load_from_disk("saved")[:] == saved[:] and not list(Path().glob(".*"))


def pitfalls():
    import netCDF4
    import pandas as pd
    import xarray as xr

    def stored(data, **options):
        return zarr.open_group(arraybench.convert(data, "out.zarr", force=True, **options))

    def refused(data, out="refused.zarr"):
        return refusal(arraybench.convert, data, out, force=True)

    assert np.array_equal(stored(np.ma.masked_greater([1.0, 9], 5))["image"], [1, np.nan], equal_nan=True)
    assert "has masked values" in refused(np.ma.masked_greater([1, 9], 5))
    assert stored(np.array([2], "M8[15m]"))["image"][0] == np.datetime64(30, "m")
    buffer = np.zeros(2)
    assert stored(Samples(3, lambda row: buffer.fill(row) or buffer))["image"][:, 0].tolist() == [0, 1, 2]
    assert "mask is int64 of shape () in sample 1, but missing" in refused([{"x": 1}, {"x": 2, "mask": 3}])
    assert "empty list" in refused([]) and "is None" in refused(None)
    series = pd.Series([1.5, 2], pd.date_range("2021-01-01", periods=2), name="rain")
    assert pd.read_parquet(arraybench.convert(series, "series.parquet")).rain.to_dict() == series.to_dict()

    source = climate().drop_vars("place").assign_coords(crs=((), 0, {"grid_mapping_name": "latitude_longitude"}))
    source.tas.encoding = {"grid_mapping": "crs", "_FillValue": -9999}
    source.to_netcdf("in.nc")
    assert stored(xr.open_dataset("in.nc", decode_coords="all"))["tas"].attrs["grid_mapping"] == "crs"
    assert "path of its file" in refused(netCDF4.Dataset("in.nc").variables)
    for version in 2, 3:
        source.to_zarr(name := f"v{version}.zarr", zarr_format=version)
        copy = arraybench.convert(zarr.open_group(name), f"copy-{name}")
        xr.testing.assert_identical(xr.open_dataset(copy), xr.open_dataset(name))
        assert "is read from" in refused(xr.open_zarr(name).isel(time=slice(2)), name)
    assert "is read from" in refused(h5py.File("in.nc")["tas"], "in.nc")


def memory_and_interrupts():
    import dask.array

    tracemalloc.start()
    arraybench.convert(dask.array.ones((200, 1000, 1000), dtype="u1", chunks=(4, -1, -1)), "big.zarr", codec="zstd")
    assert tracemalloc.get_traced_memory()[1] < 50e6 and zarr.open("big.zarr/image")[199, 999, 999] == 1

    def sample(row):
        if row == 900:
            raise KeyboardInterrupt
        return np.full(50_000, row)

    for call in lambda data: arraybench.convert(data, "stopped.zarr"), lambda data: arraybench.advise(data, **QUICK):
        try:
            call(Samples(1000, sample))
        except KeyboardInterrupt:
            assert os.listdir() == ["big.zarr"], os.listdir()
        else:
            raise AssertionError("it went on")


def the_manual():
    """Its examples, with options added that make them quick."""
    climate().drop_vars("place").to_netcdf("climate.nc")
    usual = arraybench.advise
    quick = QUICK | {"chunk": 2, "shard": "none", "codec": "none"}
    arraybench.advise = lambda *data, **options: usual(*data, **options | quick)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1], globals())
    assert zarr.open_group("series.zarr")["tas"].chunks == (11, 4, 5)
    import xarray

    with xarray.open_dataset("climate.nc") as exact:
        small = xarray.open_zarr(arraybench.convert(exact, "small.zarr", max_error={"tas": 0.5}))
        assert 0 < abs(small.tas - exact.tas).max() <= 0.5 and small.tas.encoding["dtype"] == "i2"


globals()[sys.argv[2]]()
