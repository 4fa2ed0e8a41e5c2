"""A program runs under `profile` as it does without it, and gets a true answer or none.

Usage: profile_programs.py ARRAYBENCH FUNCTION
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
from profiled import ROOT, block, counts, finish, profile, start, write

READ = "import h5py\nh5py.File('train.h5')['images'][0]\n"


def write_images(name="train.h5", chunks=(100, 8, 8)):
    with h5py.File(name, "w") as file:
        file.create_dataset("images", data=np.ones((100, 16, 16), "u1"), chunks=chunks, compression="gzip")


def endings():
    write_images()
    for ending, status, said in [
        ("raise SystemExit(7)", 7, "status 7"),
        ("h5py.File('train.h5')['images'][100]", 1, "IndexError"),
        ("import os; os.abort()", 128 + signal.SIGABRT, "the part that ran"),
    ]:
        found = profile(READ + ending)
        assert (found["exit_code"], counts(found, "calls")) == (status, [1]) and said in found["said"], found["said"]

    waits = READ + "import time\ntry: print('ready', flush=True); time.sleep(600)\nfinally: print('cleaned up')"
    for interrupt in lambda child: os.killpg(child.pid, signal.SIGINT), lambda child: child.terminate():
        child, out = start(write(waits), start_new_session=True)
        assert child.stdout.readline() == "ready\n"
        interrupt(child)
        found = finish(child, out)
        assert found["was_interrupted"] and found["printed"] == "cleaned up\n" and counts(found, "calls") == [1]
    found = profile(["sh", "-c", "sleep 600; true"], ["--stop-after", "200ms"])
    assert found["was_interrupted"] and found["exit_code"] == 128 + signal.SIGINT

    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("MINE = True")
    environment = os.environ | {"PYTHONPATH": os.environ["PYTHONPATH"] + ":site"}
    sees = """
        import io, os, pickle, resource, sitecustomize, sys, h5py, numpy, zarr
        class Holder: opener = open
        assert pickle.loads(pickle.dumps([open, numpy.load, zarr.open])) == [io.open, numpy.load, zarr.open]
        print(sitecustomize.MINE, sys.stdin.read(), sys.argv[1:], sys.path, type(Holder().opener("train.h5", "rb")))
        print(sorted(set(os.environ) - {"ARRAYBENCH_TRACE"}), resource.getrlimit(resource.RLIMIT_NOFILE))
    """
    command = [*write(sees), "--out", "a b"]
    plain = subprocess.run(command, input="typed", env=environment, capture_output=True, text=True, check=True)
    assert profile(command, given="typed", env=environment)["printed"] == plain.stdout

    for words, cause in [
        (["--", "./missing"], "cannot start ./missing"),
        (["--out", found["out"], "--", "touch", "ran"], "is there already"),
        (["--prove", "--stop-after", "1s", "--", "touch", "ran"], "cannot be used with"),
    ]:
        refused = subprocess.run([sys.argv[1], "profile", *words], capture_output=True, text=True)
        assert refused.returncode == 2 and cause in refused.stderr and not Path("ran").exists(), refused.stderr

    found = profile(write(READ + "# <script>", "<i>.py"))
    assert "<i>" not in Path(found["out"], "index.html").read_text() and found["reads"][0]["line"] == "<i>.py:2"


def habits():
    """What a wrapper could disturb."""
    import netCDF4

    Path("a.csv").write_text("a::b\n1::2\n")
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("a", 600)
        for number in range(20):
            file.createVariable(f"x{number}", "f4", ("a",), zlib=True)[:] = 1
    found = profile("""
        import concurrent.futures, h5py, netCDF4, pandas, pickle, warnings
        from pandas.io.parsers import read_csv
        assert pickle.loads(pickle.dumps(read_csv)) is pandas.read_csv
        assert open("a.csv", "rb", buffering=0).read() == open("a.csv", "rb").detach().read()
        with warnings.catch_warnings(record=True) as caught:
            read_csv(filepath_or_buffer="a.csv", sep="::")
        assert [one.filename for one in caught] == [__file__], caught[0]
        list(read_csv("a.csv", chunksize=1))
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            assert sum(pool.map(lambda x: x[:].sum(), netCDF4.Dataset("a.nc").variables.values())) == 12_000
        grows = h5py.File("grows.h5", "w").create_dataset("x", (4,), "u1", maxshape=(None,), chunks=(4,), compression=1)
        grows[:], grows.resize((40,))
        grows[8:]
        raise KeyError("its own")
    """)
    assert "KeyError: 'its own'" in found["said"] and not found["unseen"], found["said"]
    assert counts(found, "calls", path="a.csv", library="pandas.read_csv") == [2]
    assert counts(found, "wanted_bytes", "unpacked_bytes", line="program.py:13") == [32, 32]


def blind_spots():
    import zarr

    zarr.create_array("noise.zarr", data=np.random.default_rng(0).integers(0, 256, 40_000_000, "u1"), compressors=None)
    Path("plain.bin").write_bytes(bytes(40_000_000))
    spec = {"driver": "zarr3", "kvstore": "file://" + os.path.abspath("noise.zarr")}
    for program, said in [
        (["cp", "--sparse=always", "--reflink=never", "plain.bin", "copy.bin"], "counted 40.0 MB"),
        ([sys.executable, "-I", "-c", "open('plain.bin', 'rb').read()"], "python -I"),
        ("import os; os.read(os.open('plain.bin', os.O_RDONLY), 1 << 26)", "not in the trace"),
        (f"import tensorstore; tensorstore.open({spec}).result().read().result()", "through tensorstore"),
    ]:
        found = profile(program)
        assert said in " ".join(found["unseen"]) and "were not seen" in found["verdict"], found["said"]
        assert found["exit_code"] == 0 and found["bound_by"] == "other" and "computing" not in found["said"]
    import pyarrow.parquet

    for part in "ab":
        Path(f"tables/part={part}").mkdir(parents=True)
        pyarrow.parquet.write_table(pyarrow.table({"x": [1, 2]}), f"tables/part={part}/0.parquet")
    found = profile("""
        import os, pyarrow.dataset, pyarrow.parquet
        pyarrow.parquet.read_table("tables"), pyarrow.dataset.dataset("tables").to_table()
        os.read(os.open("plain.bin", os.O_RDONLY), 1 << 26)
    """)
    assert "not in the trace" in " ".join(found["unseen"]), found["said"]
    assert {Path(one["path"]).name for one in found["reads"]} == {"tables"}, found["reads"]
    mapped = profile("import numpy; numpy.memmap('plain.bin', mode='r')[:].sum()")
    assert "40.0 MB in memory maps" in mapped["unseen"][0] and "Storage is not the problem:" not in mapped["said"]
    with h5py.File("plain.h5", "w") as file:
        file["x"] = np.zeros((100_000, 40), "f4")
    columns = (
        "import dask.array, h5py\nh5py.File('plain.h5')['x'][:, 0], dask.array.from_zarr('noise.zarr')[:9].compute()"
    )
    seen = profile(columns)
    assert not seen["unseen"] and not [one for one in seen["reads"] if "/c/" in one["path"]], seen["said"]
    idle = profile("import pandas, time, xarray; time.sleep(1)", [])
    assert idle["verdict"].startswith("Storage is not the problem: ") and not idle["unseen"] + idle["cures"]


def faults():
    write_images()
    found = profile(f"""
        import h5py, os, shutil, sys
        images = h5py.File('train.h5')['images']
        images[0]
        selections = sys.modules["_arraybench.tracing.selections"]
        encode, selections.encode = selections.encode, None
        print(images[1].sum(), flush=True)
        selections.encode = encode
        images[2]
        if os.fork() == 0:
            sys.modules["_arraybench.tracing.log"].start({os.path.abspath("missing")!r})
            print(images[3].sum())
        else:
            os.wait()
    """)
    assert (found["exit_code"], found["printed"], counts(found, "calls")) == (0, "256\n256\n", [2])
    assert found["unseen"] == ["Some records were lost, of Dataset.__getitem__ (TypeError)."]


def from_python():
    sys.path.insert(0, str(ROOT / "python"))
    os.environ["PATH"] = f"{Path(sys.argv[1]).parent}:{os.environ['PATH']}"
    import arraybench

    write_images()
    write(READ, "train.py")
    before = (dict(os.environ), open, h5py.Dataset.__getitem__, list(sys.meta_path))
    names = {}
    manual = block("python.md", "python", 1).replace('"python"', repr(sys.executable))
    Path("cell.py").write_text(manual)
    exec(compile(manual, "cell.py", "exec"), names)
    assert (names["found"].reads[0]["line"], names["cell"].reads[0]["calls"]) == ("train.py:2", 100)
    assert names["cell"].program == "The cell" and "<iframe" in names["cell"]._repr_html_()

    try:
        with arraybench.profile(budget="1ms") as failed:
            subprocess.run([sys.executable, "train.py"], check=True)
            raise KeyError
    except KeyError:
        assert (failed.exit_code, failed.reads[0]["line"]) == (1, "train.py:2")
    assert before == (dict(os.environ), open, h5py.Dataset.__getitem__, sys.meta_path)
    assert arraybench.profile("sh -c 'echo error: its own >&2; exit 3'").exit_code == 3
    for call in lambda: arraybench.profile(["./missing"]), lambda: arraybench.profile(budget="soon").__enter__():
        try:
            call()
        except arraybench.Error as error:
            assert "./missing" in str(error) or "soon" in str(error)
        else:
            raise AssertionError("it was accepted")


def pull_request():
    rows = "import h5py\nimages = h5py.File('sample.h5', rdcc_nbytes=0)['images']\n[images[{}] for at in range({})]"
    environment = os.environ | {"RUNNER_TEMP": os.path.abspath("runner"), "GITHUB_STEP_SUMMARY": "summary.md"}
    steps = block("ci.md", "yaml", 1).split("run: |\n")[1]
    for name, program in {"tool/bin/arraybench": sys.argv[1], "old/bin/python": None, "new/bin/python": None}.items():
        Path("runner", name).parent.mkdir(parents=True)
        Path("runner", name).symlink_to(program or sys.executable)
    os.makedirs("runner/base")
    write_images("sample.h5", (1, 16, 16))
    write(rows.format("at", 50), "runner/base/train.py")
    for change, status, says in [
        (rows.format("at", 100), 0, "3 unchanged"),
        (rows.format(":, at % 16", 50), 1, "| sample.h5:images | unpacked bytes | regressed | 12.8 kB | 1.28 MB |"),
        ("raise SystemExit(4)", 1, "failed, with status 4"),
        ("pass", 3, "may be missed"),
    ]:
        write(change, "train.py")
        subprocess.run(["rm", "-rf", "runner/old-profile", "runner/new-profile", "summary.md"], check=True)
        done = subprocess.run(["bash", "-e", "-c", steps], env=environment, capture_output=True, text=True)
        assert done.returncode == status and says in Path("summary.md").read_text(), (change, done.stderr)

    newer = json.loads(Path("runner/old-profile/profile.json").read_text()) | {"schema": 2}
    Path("newer.json").write_text(json.dumps(newer))
    for other, cause in ("newer.json", "a later release"), (ROOT / "results/reference", "has no profile"):
        done = subprocess.run([sys.argv[1], "compare", "runner/old-profile", other], capture_output=True, text=True)
        assert done.returncode == 2 and cause in done.stderr, done.stderr


globals()[sys.argv[2]]()
