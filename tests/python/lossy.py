"""Stores within a bound on the error, and pcodec, as xarray and the formats' own libraries read them.

Usage: lossy.py ARRAYBENCH FUNCTION
"""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import h5py
import iris_sample_data
import netCDF4
import numcodecs
import numpy as np
import xarray as xr
import zarr
from profiled import block

warnings.simplefilter("ignore")
A1B = str(Path(iris_sample_data.path, "A1B_north_america.nc"))
BACKENDS = {"zarr": "zarr", "nc": "hdf5"}


def arraybench(words, status=0):
    done = subprocess.run([sys.argv[1], *words.split()], capture_output=True, text=True)
    assert done.returncode == status, done
    return done.stdout + done.stderr


def convert(data, out, flags=""):
    return arraybench(f"convert --data {data} --backend {BACKENDS[out.rpartition('.')[2]]} --out {out} {flags}")


def size(store):
    return sum(file.stat().st_size for file in [Path(store), *Path(store).rglob("*")] if file.is_file())


def opened(store):
    return xr.open_dataset(store, engine="zarr" if store.endswith("zarr") else None, decode_times=False)


def errors_within(old, new, bound):
    """The error of each finite value, once all are found within the bound and all others are found unchanged."""
    old, new = np.asarray(old, np.longdouble), np.asarray(new, np.longdouble)
    finite = np.isfinite(old)
    assert np.array_equal(old[~finite], new[~finite], equal_nan=True), bound
    amount = bound.partition(":")[0]
    allowed = np.abs(old[finite]) * (float(amount[:-1]) / 100) if amount.endswith("%") else float(amount)
    errors = np.abs(new[finite] - old[finite])
    assert (errors <= allowed).all(), (bound, errors.max())
    assert ((np.sign(new[finite]) == np.sign(old[finite])) | (new[finite] == 0)).all(), bound
    return errors


def random_case(random, dtype):
    """Values, their encoding, and a bound."""
    info = np.finfo(dtype)
    scale = 10 ** random.uniform(np.log10(info.tiny), np.log10(info.max) - 2)
    values = ((random.choice([0, 20]) + random.normal(size=60)) * scale).astype(dtype)
    mark = dtype(values[0] + scale / 1000)
    special = [np.nan, 0, -0.0, info.smallest_subnormal, info.tiny, mark, np.nextafter(mark, dtype(0))]
    if random.random() < 0.4:
        special += [np.inf, -np.inf, info.max, info.min][random.integers(3) :]
    values[-len(special) :] = special
    relative = f"{10 ** random.uniform(-6, 1.9):.3g}%"
    absolute = f"{scale * 10 ** random.uniform(-9, 1):.3g}{random.choice(['', '', ':rounded'])}"
    return (
        values,
        {"_FillValue": random.choice([mark, dtype(np.nan), None])},
        random.choice([relative, absolute, absolute]),
    )


def any_floats():
    random = np.random.default_rng(0)
    for ending, dtypes in ("zarr", [np.float16, np.float32, np.float64]), ("nc", [np.float32, np.float64]):
        cases = {f"v{number}": random_case(random, dtype) for number, dtype in enumerate(dtypes * 40)}
        data = xr.Dataset({name: (("y", "x"), values.reshape(6, 10)) for name, (values, _, _) in cases.items()})
        encoding = {name: encoding for name, (_, encoding, _) in cases.items()}
        source = f"source.{ending}"
        (data.to_zarr if ending == "zarr" else data.to_netcdf)(source, encoding=encoding)
        bounds = ",".join(f"{name}={bound}" for name, (_, _, bound) in cases.items())
        old = opened(source)
        for out, flags in (f"{ending}.zarr", "--chunk 4x3 --codec pcodec"), (f"{ending}.nc", "--chunk 4x3"):
            said = convert(source, out, f"{flags} --max-error {bounds}")
            assert said.count("is packed") > 10 and said.count("is rounded") > 30, said
            new = opened(out) if out != "zarr.nc" else xr.open_dataset(out, engine="h5netcdf")
            lost = [errors_within(old[name], new[name], bound).any() for name, (_, _, bound) in cases.items()]
            assert np.mean(lost) > 0.5


def climate():
    the_manual()
    old = opened(A1B)
    for ending, codec in ("zarr", "blosc-zstd"), ("nc", "gzip --filter shuffle"), ("zarr", "pcodec"):
        exact, out = (f"{name}-{codec[:4]}.{ending}" for name in ("exact", "lossy"))
        convert(A1B, exact, f"--codec {codec} --chunk time=24")
        said = convert(A1B, out, f"--codec {codec} --chunk time=24 --max-error air_temperature=0.05")
        new = opened(out)
        errors = errors_within(old.air_temperature, new.air_temperature.astype("f4"), "0.05")
        assert f"the mean {errors.mean():.4f}" in said, said
        assert opened(exact).identical(old) and size(exact) > 1.8 * size(out), (size(exact), size(out))
        assert new.air_temperature.attrs == old.air_temperature.attrs | {"arraybench_max_error": "0.05"}
        assert new.drop_vars("air_temperature").identical(old.drop_vars("air_temperature"))


def the_manual():
    Path("A1B_north_america.nc").symlink_to(A1B)
    arraybench(block("lossy.md", "sh").removeprefix("arraybench"))
    exec(block("lossy.md", "python"), {})
    assert size("small.nc") < size(A1B) / 4.5


def packed_already():
    values = np.random.default_rng(0).normal(0, 3, (40, 90))
    values[3] = np.nan
    encoding = {"dtype": "i2", "scale_factor": np.float32(0.003), "add_offset": np.float32(2.8), "_FillValue": -32767}
    xr.Dataset({"t": (("y", "x"), values)}).to_netcdf("source.nc", encoding={"t": encoding})
    old = opened("source.nc").t
    for number, bound in enumerate(["0.1", "0.1:rounded", "2%", "0.001"]):
        convert("source.nc", f"{number}.zarr", f"--max-error t={bound}")
        new = opened(f"{number}.zarr").t
        assert new.encoding["dtype"] == "i2" and (errors_within(old, new, bound).max() > 1e-3) == (bound != "0.001")
    convert("0.zarr", "again.nc", "--max-error t=0.5")
    errors_within(opened("0.zarr").t, opened("again.nc").t, "0.5")
    assert opened("again.nc").t.attrs["arraybench_max_error"] == "0.1 + 0.5"


def masks_of_netcdf():
    with netCDF4.Dataset("source.nc", "w") as file:
        file.createDimension("x", 400)
        file.createVariable("limited", "f4", "x")[:] = np.linspace(-1, 11, 400)
        file["limited"].valid_range = np.float32([0.1, 9.9])
        file.createVariable("unwritten", "f4", "x", chunksizes=[7])[:100] = np.linspace(1, 2, 100)
        file.createVariable("rain", "f4", "x")[:] = np.maximum(np.linspace(-1, 7.3, 400), 0)
    convert("source.nc", "out.nc", "--max-error limited=0.5,unwritten=10%,rain=0.3")
    with netCDF4.Dataset("source.nc") as old, netCDF4.Dataset("out.nc") as new:
        for name, bound in ("limited", "0.5"), ("unwritten", "10%"), ("rain", "0.3"):
            assert errors_within(*(np.ma.filled(file[name][:], np.nan) for file in (old, new)), bound).any()
        assert new["rain"][:].min() == 0 and new["rain"].dtype == "i2"


def rows():
    random = np.random.default_rng(0)
    arrays = {"x": random.normal(size=(50, 8)).astype("f4"), "counts": random.integers(65000, 65536, (50, 8), "u2")}
    np.savez("rows.npz", **arrays)
    fields = "--field x=rows.npz:x --field counts=rows.npz:counts --max-error x=1%,counts=20"
    for backend, library in ("zarr", zarr.open_group), ("hdf5", h5py.File):
        arraybench(f"convert {fields} --backend {backend} --out {backend}")
        store = library(backend, mode="r")
        for name, bound in ("x", "1%"), ("counts", "20"):
            assert errors_within(arrays[name], store[name][:], bound).any()
            assert store[name].dtype == arrays[name].dtype and store[name].attrs["arraybench_max_error"] == bound


def refusals():
    variables = {
        "t": ("x", [1.5, np.inf]),
        "label": ("x", [0.5, 1.0]),
        "kind": ("x", np.int8([0, 1]), {"flag_values": [0, 1]}),
        "name": ("x", ["a", "b"]),
        "count": ("x", np.int16([3, 4])),
    }
    xr.Dataset(variables, {"x": [0.5, 1.5], "height": ("x", [2.5, 3.5])}).to_netcdf("a.nc")
    for bound, cause in {
        "x=1": "a coordinate",
        "height=1": "a coordinate",
        "label=1": "labels",
        "kind=1": "labels",
        "name=1": "neither integers nor floats",
        "count=0.5": "a bound below 1",
        "t=1:packed": "no infinity",
        "t=1%:packed": "a percentage",
        "tt=1": "did you mean 't'",
        "t=1,t=2": "a bound already",
        "t=0": "above 0",
        "t=1K": "no unit",
        "t=nan": "above 0",
        "t=100%": "below 100%",
        "0.1": "write it like",
        "t=1 --backend parquet": "only Zarr and HDF5",
    }.items():
        assert cause in arraybench(f"convert --data a.nc --out b --max-error {bound}", 2), bound
    assert "a coordinate" in arraybench(f"advise --data {A1B} --max-error latitude=1", 2)
    assert not Path("b").exists()


def pcodec_both_ways():
    values = np.random.default_rng(0).normal(size=(30, 20))
    arrays = {"f": values, "i": (values * 100).astype("i2"), "byte": (values * 9).astype("i1")}
    for version in 2, 3:
        coded = {"compressors": numcodecs.PCodec()} if version == 2 else {"serializer": zarr.codecs.PCodec()}
        group = zarr.open_group(f"theirs{version}.zarr", zarr_format=version)
        for name, array in arrays.items():
            group.create_array(name, data=array, chunks=(7, 20), **{} if name == "byte" else coded)
        convert(f"theirs{version}.zarr", f"plain{version}.zarr", "--codec gzip")
        convert(f"plain{version}.zarr", f"ours{version}.zarr", "--codec pcodec:4" + " --shard 14x20" * (version == 3))
        convert(f"ours{version}.zarr", f"{version}.nc")
        stores = [zarr.open_group(f"{name}{version}.zarr", mode="r") for name in ("plain", "ours")]
        assert ["pcodec" in str(store["f"].metadata.to_dict()) for store in stores] == [False, True]
        for store in *stores, h5py.File(f"{version}.nc"):
            assert all(np.array_equal(store[name][:], array) for name, array in arrays.items())


def advice():
    python = Path(__file__).parents[2] / "scripts/python"
    asked = f"--python {python} --budget 10m --trials 1 --batches 2 --backend zarr --reader xarray --chunk 24x37x49"
    said = arraybench(f"advise --data {A1B} --max-error air_temperature=0.05 {asked} --codec pcodec --out advice")
    found = json.loads(Path("advice/advice.json").read_text())
    assert {tried.get("loss") for tried in found["tried"]} == {"packed", "rounded", None}
    assert "pip install pcodec" in said and "best lossless" in Path("advice/index.html").read_text()
    for entry in found["winner"], found["lossless"]:
        arraybench(" ".join(entry["convert"][1:]))
        assert abs(size(entry["convert"][-1]) / entry["stored_bytes"] - 1) < 0.1
        exec(entry["python"], names := {})
        errors = errors_within(opened(A1B).air_temperature, names["ds"].air_temperature, "0.05")
        quoted = entry.get("errors", [{"largest": 0, "mean": 0}])[0]
        assert np.allclose([errors.max(), errors.mean()], [quoted["largest"], quoted["mean"]])
    assert "errors" in found["winner"] and "errors" not in found["lossless"]


globals()[sys.argv[2]]()
