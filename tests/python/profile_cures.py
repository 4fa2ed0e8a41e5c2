"""Cures, applied as they are worded. Each program spends nearly all of its time on its one fault.

Usage: profile_cures.py ARRAYBENCH FUNCTION
"""

import hashlib
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import zarr
from outcomes import hugging_face_library
from profiled import block, output, profile

RANDOM = np.random.default_rng(0)
AMPLE = ["--budget", "10m"]


def cure(found, title):
    cures = [one for one in found["cures"] if one["title"].startswith(title)]
    assert cures and found["bound_by"] == "storage", (title, found["said"])
    return cures[0]


def code(found, title):
    """The lines of code that a cure shows."""
    return "".join(line[4:] + "\n" for line in cure(found, title)["change"].splitlines() if line.startswith("    "))


def convert(found, title):
    words = cure(found, title)["convert"]
    subprocess.run([sys.argv[1], *words[1:]], check=True, capture_output=True)
    return words[-1]


def tutorial():
    output(block("profiling.md", "python"))
    before = hashlib.sha256(Path("train.h5").read_bytes()).digest()
    program = block("profiling.md", "python", 1)
    # Each run must find its input where the first did.
    Path("input.txt").write_text("read before\nfor the program\n")
    with open("input.txt", "rb", buffering=0) as lines:
        lines.readline()
        found = profile(program + 'assert input() == "for the program"', [*AMPLE, "--prove"], stdin=lines)
    assert "each read unpacks 192 chunks, 1,000 times the bytes it needs" in cure(found, "New chunks")["cause"]
    proved = next(one for one in found["cures"] if one["proof"])
    assert proved["proved_wall_seconds"] and "the same values" in proved["proof"], found["said"]
    assert output(program.replace("train.h5", convert(found, "New chunks"))) * 2 == found["printed"]
    assert hashlib.sha256(Path("train.h5").read_bytes()).digest() == before

    start = "import h5py, numpy\nrows = numpy.random.default_rng(0).integers(0, 8000, 64)\n"
    mean = "print(numpy.mean([array[row] for row in rows]))"
    assert output(start + code(found, "A larger chunk cache") + mean) * 2 == found["printed"]
    batch = start + 'file = h5py.File("train.h5")\n' + code(found, "One call") + "print(numpy.mean(batch))"
    assert output(batch) * 2 == found["printed"]


def rows():
    import pandas as pd

    values = RANDOM.integers(0, 100, (4000, 64))
    with h5py.File("x.h5", "w") as file:
        file["it's"] = values
    found = profile(
        """
        import h5py
        total = 0
        for row in range(4000):
            with h5py.File("x.h5") as file:
                total += file["it's"][row].sum()
        print(total)
        """,
        AMPLE,
    )
    assert cure(found, "Opening it once")["line"] == "program.py:4"
    for title in "Opening it once", "Reading it into memory":
        edited = "import h5py\n" + code(found, title) + "print(sum(array[row].sum() for row in range(4000)))"
        assert output(edited) == found["printed"]

    zarr.create_array("x.zarr", data=values, chunks=(2000, 64))
    start = "import numpy, zarr\nx = zarr.open('x.zarr')\nrows = numpy.random.default_rng(1).integers(0, 4000, 900)\n"
    found = profile(start + "print(sum(x[int(row), :9].sum() for row in rows))", AMPLE)
    assert "one row at a time" in cure(found, "One call")["cause"]
    assert output(start + code(found, "One call") + "print(batch.sum())") == found["printed"]

    np.savez_compressed("x.npz", x=values)
    found = profile(
        "import numpy\nfile = numpy.load('x.npz')\nprint(sum(file['x'][n].sum() for n in range(200)))", AMPLE
    )
    assert "the same data 200 times" in found["verdict"]
    assert output("import numpy\n" + code(found, "Reading it into") + "print(array[:200].sum())") == found["printed"]

    pd.DataFrame({f"c{n}": RANDOM.normal(size=20_000) for n in range(100)}).to_parquet("x.parquet", compression="gzip")
    found = profile("import pandas\nprint(sum(pandas.read_parquet('x.parquet').c7.max() for _ in range(20)))", AMPLE)
    edited = f"import pandas\nprint(sum({code(found, 'Naming the columns')}.c7.max() for _ in range(20)))"
    assert output(edited) == found["printed"] and 'columns=["c7"]' in edited

    Path("small").mkdir()
    for number, row in enumerate(values[:2000]):
        np.save(f"small/{number}.npy", row.reshape(8, 8))
    found = profile(
        "import numpy\nprint(sum(n * numpy.load(f'small/{n % 2000}.npy')[1, 2] for n in range(9000)))", AMPLE
    )
    convert(found, "Joining the files")
    edited = "import numpy\n" + code(found, "Joining") + "print(sum(n * array[n % 2000][1, 2] for n in range(9000)))"
    assert output(edited) == found["printed"]


def writes():
    """The program writes to the file that it reads, and by the name that the library gives it."""
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=RANDOM.integers(0, 9, (200, 20_000)), chunks=(200, 1000), compression=1)
    program = """
        import h5py
        with h5py.File("x.h5") as file:
            name = file.filename
            print(sum(file["x"][row].sum() for row in range(30)))
        with h5py.File(name, "r+") as file:
            file.attrs["runs"] = file.attrs.get("runs", 0) + 1
    """
    found = profile(program, [*AMPLE, "--prove"])
    assert cure(found, "New chunks")["proved_wall_seconds"] is None
    assert cure(found, "A larger chunk cache")["line"] == "program.py:2"
    assert h5py.File("x.h5").attrs["runs"] == len(found["printed"].splitlines())


def conversions():
    import netCDF4
    import pyarrow as pa

    with netCDF4.Dataset("x.nc", "w", format="NETCDF3_CLASSIC") as file:
        for name in "ab":
            file.createDimension(name, 2000)
        file.createVariable("x", "i4", ("a", "b"))[:] = RANDOM.integers(0, 9, (2000, 2000))
    program = "import netCDF4\nx = netCDF4.Dataset('x.nc')['x']\nprint([int(({}).sum()) for n in range(9)])"
    found = profile(program.format("x[n::2]"), AMPLE)
    assert output(program.format(code(found, "Taking the steps"))) == found["printed"]

    datasets = hugging_face_library()
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(RANDOM.random(2_000_000, "f4"), 250_000)})
    datasets.Dataset(table, fingerprint="x").save_to_disk("saved")
    program = "import datasets\ndata = {}\nprint([float(data[n % 8]['x'][n]) for n in range(400)])"
    found = profile(program.format("datasets.load_from_disk('saved')"), AMPLE)
    assert output(program.format(code(found, "Rows as numpy"))) == found["printed"]


def tasks():
    import xarray as xr

    Path("maps").mkdir()
    for part in range(2):
        maps = xr.Dataset({"t": (("time", "y", "x"), RANDOM.normal(size=(300, 6, 7)))})
        maps = maps.assign_coords(time=np.arange(300) + 300 * part)
        maps.to_netcdf(f"maps/{part}.nc", encoding={"t": {"chunksizes": (1, 6, 7), "zlib": True}})
    opening = 'xarray.open_mfdataset("maps/*.nc")'
    program = f"import xarray\ndata = {opening}\nprint([data.t.isel(y=y, x=2).values.max() for y in range(6)])"
    found = profile(program, [*AMPLE, "--prove"])
    once = found["printed"].splitlines(keepends=True)[0]
    assert (
        "each series along time takes 600 chunks, 42.0 times the bytes it needs, in 600 dask tasks" in found["verdict"]
    )
    assert "the same values" in next(one["proof"] for one in found["cures"] if one["proof"]), found["said"]
    assert output(program.replace(opening, code(found, "Larger chunks").strip())) == once
    joined = convert(found, "New chunks")
    assert output(program.replace("maps/*.nc", joined)) == once

    chunked = f"xarray.open_dataset({joined!r}).chunk(time=1)"
    found = profile(program.replace(opening, chunked), AMPLE)
    assert "Remove the call of .chunk at program.py:2" in cure(found, "Reading without dask")["change"]
    assert output(program.replace(opening, code(found, "Reading without dask").strip())) == once


def samples():
    """A budget of 90 s allows a copy of 900 MB. The array is larger, but mostly unwritten."""
    array = zarr.create_array("large.zarr", shape=(1_000_000, 1000), dtype="u1", chunks=(10_000, 1000))
    array[:70_000] = RANDOM.integers(0, 4, (70_000, 1000), "u1")
    program = (
        "import zarr\nx = zarr.open('large.zarr')\nprint(sum(int(x[n * 400 : n * 400 + 2].sum()) for n in range(150)))"
    )
    found = profile(program, ["--budget", "90s", "--prove"])
    assert "tried on a sample: its first" in " ".join(found["notes"]), found["said"]
    rechunked = cure(found, "New chunks")
    assert rechunked["proved_wall_seconds"] is None and "150 reads still went to the original" in rechunked["proof"]


if __name__ == "__main__":
    globals()[sys.argv[2]]()
