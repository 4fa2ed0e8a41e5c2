"""The readers that `advise` hands over, as a user gets and uses them. with_torch.py goes on from here.

Usage: handed.py ARRAYBENCH PYTHON
"""

import asyncio
import importlib
import json
import multiprocessing
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 210
# Their libraries cannot read in the child of a fork once the parent has used them.
UNFORKABLE = {"tensorstore", "zarrs-python", "lance"}
SHORT = {"numpy", "h5py", "zarr-python", "pyarrow-parquet"}


def arraybench(*words):
    done = subprocess.run([sys.argv[1], *words], capture_output=True, text=True)
    assert done.returncode == 0, done
    return done.stdout


def peers():
    names = [line.split("|")[1].strip() for line in arraybench("backends", "--markdown").splitlines() if "|" in line]
    return names[names.index("numpy") :]


def follow(peer, flags, out=None, place=""):
    """Asks for advice and runs its command. Returns the reader's file and the store, whose name starts with `place`."""
    out = out or peer
    asked = f"advise --reader python --backend {peer} --python {sys.argv[2]} --budget 10m --trials 1"
    arraybench(*f"{asked} --out advice-{out} {flags}".split())
    formats = json.loads(Path(f"advice-{out}/advice.json").read_text())["formats"]
    entry = next(entry for entry in formats if entry["backend"] == peer and entry["status"] == "ok")
    arraybench(*entry["convert"][1:-1], f"{place}store-{out}")
    file = Path(f"reader_{out.replace('-', '_')}.py")
    file.write_text(Path(f"advice-{out}", entry["dataset"]).read_text())
    return file, f"{place}store-{out}"


def numbered_readers(names=None, bucket=""):
    """For each peer, a reader and a store in which a row's label and all its pixels are the same number."""
    names = names or peers()
    np.savez("rows.npz", image=np.arange(ROWS, dtype="u1").repeat(30).reshape(-1, 6, 5), label=np.arange(ROWS))

    def one(peer):
        workload = "approx-shuffle --shard 50" if peer == "webdataset-py" else "shuffle"
        fields = "--field image=rows.npz:image --field label=rows.npz:label"
        return follow(
            peer,
            f"{fields} --workload {workload} --chunk 16 --codec none {bucket and f'--dir {bucket} --batches 2'}",
            place=bucket,
        )

    with ThreadPoolExecutor(2) as pool:
        return dict(zip(names, pool.map(one, names), strict=True))


def load(file):
    sys.path.insert(0, ".")
    return importlib.import_module(file.stem)


def labels(batch):
    assert (batch["label"] == batch["image"].T).all()
    return batch["label"].tolist()


def refuses(call, *kinds):
    try:
        call()
    except kinds:
        return True
    return False


def in_child(method, data, wanted):
    child = multiprocessing.get_context(method).Process(target=reads, args=(data, wanted), daemon=True)
    child.start()
    child.join(120)
    return child.exitcode


def reads(data, wanted):
    assert labels(data.read(3, 60)) == wanted[3:60]


def double(sample):
    return {"twice": sample["label"] * 2}


def check_rows(reader, store, wanted):
    data = reader.Dataset(store)
    assert len(data) == ROWS and data[7]["image"].shape == (6, 5) and data[np.int64(-1)]["label"] == wanted[-1]
    assert labels(data[[7, -2, 7, 0]]) == [wanted[row] for row in (7, -2, 7, 0)]
    assert [sample["label"] for sample in data.__getitems__([5, 2])] == [wanted[5], wanted[2]]
    assert refuses(lambda: data[ROWS], IndexError) and refuses(lambda: data[[0, ROWS]], Exception)
    assert labels(data.read(200, 999)) == wanted[200:] and labels(data[np.array([2, 1])]) == wanted[2:0:-1]
    assert data.read(ROWS, 999)["image"].shape == data[[]]["image"].shape == (0, 6, 5)
    assert reader.Dataset(store, transform=double)[[4, 1]]["twice"].tolist() == [wanted[4] * 2, wanted[1] * 2]
    assert list(reader.Dataset(store, ["label"])[[3]]) == ["label"]
    assert refuses(lambda: reader.Dataset(store, ["typo"]), KeyError)
    asked = np.random.default_rng(0).integers(0, ROWS, (60, 9)).tolist()
    with ThreadPoolExecutor(4) as pool:
        assert list(map(labels, pool.map(data.__getitem__, asked))) == np.take(wanted, asked).tolist()


def check(peer, file, store):
    reader, text = load(file), file.read_text()
    assert "def write" not in text and "def check" not in text and "arraybench import" not in text
    assert peer not in SHORT or len(text.splitlines()) < 150, len(text.splitlines())
    assert refuses(lambda: reader.Dataset("typo"), Exception)
    data = reader.Dataset(store)
    wanted = labels(data.read(0, ROWS))
    assert sorted(wanted) == list(range(ROWS))
    assert in_child("spawn", data, wanted) == 0
    assert peer in UNFORKABLE or in_child("fork", data, wanted) == 0
    if "STARTED_IN" in text:
        # A second copy of the file must know that the library has started, or its child would hang.
        assert in_child("fork", runpy.run_path(str(file))["Dataset"](store), wanted) == 1

    async def cell():
        reads(reader.Dataset(store), wanted)

    asyncio.run(cell())
    if peer == "webdataset-py":
        assert [sample["twice"] for sample in reader.Dataset(store, ["label"], double)] == [2 * n for n in wanted]
    else:
        check_rows(reader, store, wanted)


def check_rewritten_tables(readers):
    """Another tool has cut our table into uneven files and parts, and has copied our metadata along."""
    for peer, extension in ("pyarrow-parquet", "parquet"), ("pyarrow-ipc", "arrow"):
        file, store = readers[peer]
        table = pq.read_table(store) if extension == "parquet" else pa.ipc.open_file(store).read_all()
        Path(extension).mkdir()
        for number, (start, stop) in enumerate([(0, 20), (20, 150), (150, ROWS)]):
            name = f"{extension}/{number}.{extension}"
            with (pq.ParquetWriter if extension == "parquet" else pa.ipc.new_file)(name, table.schema) as writer:
                for first, end in (start, start + 3), (start + 3, stop - 1), (stop - 1, stop):
                    writer.write_table(table[first:end].combine_chunks())
        check_rows(load(file), extension, list(range(ROWS)))


def check_uneven_compressed_batches():
    """The total is just what even record batches, all as long as the first, would give."""
    fields = "--field image=rows.npz:image --field label=rows.npz:label"
    file, store = follow("pyarrow-ipc", f"{fields} --chunk 16 --shard none --codec zstd", "compressed")
    table = pa.ipc.open_file(store).read_all()
    with pa.ipc.new_file("uneven.arrow", table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        for start, stop in pairwise([0, 40, 70, 110, 160, 200, ROWS]):
            writer.write_table(table[start:stop].combine_chunks())
    for name in store, "uneven.arrow":
        check_rows(load(file), name, list(range(ROWS)))


def check_shortened_folder(readers):
    file, store = readers["files-py"]
    for last in Path(store).glob(f"*/*/{ROWS - 1:09}.*"):
        last.unlink()
    assert len(load(file).Dataset(store)) == ROWS - 1


if __name__ == "__main__":
    readers = numbered_readers()
    for peer, (file, store) in readers.items():
        print(peer, flush=True)
        check(peer, file, store)
    check_rewritten_tables(readers)
    check_uneven_compressed_batches()
    check_shortened_folder(readers)
    subprocess.run([sys.argv[2], "-m", "ruff", "check", "--isolated", "--select", "F", "."], check=True)
