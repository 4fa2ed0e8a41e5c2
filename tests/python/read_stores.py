"""Reads each kept store of a results file with its format's own library, and compares it with raw's.

It also checks that the chunks and the codec are the ones recorded. It prints the backend and codec
of each store that passed.
"""

import io
import json
import subprocess
import sys
from pathlib import Path

import blosc2
import h5py
import hdf5plugin  # noqa: F401  (registers the zstd, LZ4 and Blosc filters)
import lance
import lmdb
import numcodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tfrecord
import tiledb
import webdataset
import zarr


def plain(params, store):
    """The fields as raw holds them: arrays, or lists of bytes."""
    fields = {}
    for path in Path(store).iterdir():
        if path.suffix:
            continue
        data, ends = path.read_bytes(), path.with_suffix(".ends")
        if ends.exists():
            offsets = [0, *np.fromfile(ends, "<u8").tolist()]
            fields[path.name] = [data[offsets[i] : offsets[i + 1]] for i in range(params["rows"])]
        elif path.name == "image":
            dtype = params["dtype"][0] + str(int(params["dtype"][1:]) // 8)
            fields[path.name] = np.frombuffer(data, dtype).reshape(params["rows"], *params["shape"])
        else:
            fields[path.name] = np.frombuffer(data, "u1")
    return fields


def read_zarr(store, params, like):
    group = zarr.open_group(store, mode="r")
    image = group["image"]
    assert list(image.chunks) == params["chunk"]
    assert (list(image.shards) if image.shards else None) == params.get("shard")
    assert image.metadata.zarr_format == int(params.get("option", {}).get("format", 3))
    assert len(image.compressors) == (params["codec"] != "none")
    for compressor in image.compressors:
        assert all(word in repr(compressor).lower() for word in params["codec"].split(":")[0].split("-"))
    return {name: array[...] for name, array in group.arrays()}


def read_hdf5(store, params, like):
    filters = {"none": [], "zstd": [32015], "lz4": [32004], "gzip": [1], "blosc-zstd": [32001], "blosc-lz4": [32001]}
    with h5py.File(store, "r") as file:
        assert list(file["image"].chunks) == params["chunk"]
        plist = file["image"].id.get_create_plist()
        assert [plist.get_filter(i)[0] for i in range(plist.get_nfilters())] == filters[params["codec"].split(":")[0]]
        return {name: dataset[...] for name, dataset in file.items()}


def read_tiledb(store, params, like):
    grouped = tiledb.object_type(store) == "group"
    fields = {}
    for uri in [member.uri for member in tiledb.Group(store)] if grouped else [store]:
        with tiledb.open(uri) as array:
            assert array.schema.domain.dim(0).tile == params["chunk"][0]
            cells = array.multi_index[:]
            for field in json.loads(array.meta["fields"]):
                name = field["name"]
                filters = [type(f).__name__.lower().removesuffix("filter") for f in array.attr(name).filters]
                assert (filters or ["none"]) == [params["codec"].split(":")[0]]
                if "dtype" in field:
                    stored = array.attr(name).dtype
                    element = stored[0] if stored.names else np.empty(0, stored).real.dtype
                    assert element == (np.uint16 if field["dtype"] == "f16" else like[name].dtype)
                    fields[name] = cells[name].view(like[name].dtype).reshape(-1, *field["shape"])
                else:
                    fields[name] = cells[name]
    return fields


def read_npy(store, params, like):
    return {path.stem: np.load(path, mmap_mode="r") for path in Path(store).glob("*.npy")}


def read_hub(store, params, like):
    """Through zarr-python, as Hub does. scripts/check-hub uses Hub itself, which needs Python 3.8."""
    fields = {}
    for key, metadata in json.loads(Path(store, "meta.json").read_text())[".zarray"].items():
        compressor = metadata["compressor"] and numcodecs.get_codec(metadata["compressor"])
        assert (compressor.codec_id if compressor else "none") == params["codec"].split(":")[0]
        files = {path.name: path.read_bytes() for path in Path(store + key).iterdir()}
        files[".zarray"] = json.dumps(metadata).encode()
        buffer = zarr.core.buffer.cpu.Buffer
        memory = zarr.storage.MemoryStore({name: buffer.from_bytes(data) for name, data in files.items()})
        fields[key[1:]] = zarr.open_array(memory, mode="r", zarr_format=2)[...]
    return fields


def read_webdataset(store, params, like):
    shards = sorted(map(str, Path(store).glob("*.tar*")))
    samples = list(webdataset.WebDataset(shards, shardshuffle=False))
    listed = [subprocess.run(["tar", "-tf", shard], capture_output=True, check=True, text=True) for shard in shards]
    assert not any(listing.stderr for listing in listed)
    assert sum(len(listing.stdout.split()) for listing in listed) == len(samples) * len(like)
    fields = {}
    for name, wanted in like.items():
        if name == "label":
            fields[name] = np.array([webdataset.autodecode.basichandlers("cls", s["cls"]) for s in samples], "u1")
        elif isinstance(wanted, list):
            fields[name] = [sample["json" if name == "meta" else "bin"] for sample in samples]
        else:
            fields[name] = np.stack([np.load(io.BytesIO(sample[f"{name}.npy"])) for sample in samples])
    return fields


def read_tfrecord(store, params, like):
    examples = []
    for shard in sorted(Path(store).glob("*.tfrecord*")):
        gzip = shard.suffix == ".gz"
        found = list(tfrecord.tfrecord_loader(str(shard), None, compression_type="gzip" if gzip else None))
        examples += found
        if not gzip:
            data, index = shard.read_bytes(), np.loadtxt(shard.with_suffix(".idx"), dtype=int, ndmin=2)
            assert len(index) == len(found)
            # The package writes the checksums, but does not check them when it reads.
            for record in (data[offset : offset + length] for offset, length in index):
                assert record[8:12] == tfrecord.TFRecordWriter.masked_crc(record[:8])
                assert record[-4:] == tfrecord.TFRecordWriter.masked_crc(record[12:-4])
    fields = {}
    for field in json.loads(Path(store, "fields.json").read_text())["fields"]:
        values = [example[field["name"]] for example in examples]
        if field["feature"] == "int64":
            values = np.concatenate(values).astype(field["dtype"])
        elif field["dtype"]:
            values = np.stack([np.frombuffer(value, field["dtype"]).reshape(field["shape"]) for value in values])
        fields[field["name"]] = values
    return fields


def from_arrow(table, like):
    def column(name, wanted):
        values = table[name].to_pylist()
        if isinstance(wanted, list):
            return values
        if pa.types.is_fixed_size_binary(table[name].type):
            return np.frombuffer(b"".join(values), wanted.dtype).reshape(wanted.shape)
        array = table[name].combine_chunks()
        return (array.flatten() if wanted.ndim > 1 else array).to_numpy().reshape(wanted.shape)

    return {name: column(name, like[name]) for name in table.column_names}


def files_of(store, params):
    files = sorted(Path(store).iterdir()) if "shard" in params else [store]
    assert len(files) == -(-params["rows"] // params.get("shard", [params["rows"]])[0])
    return files


def read_parquet(store, params, like):
    group = pq.read_metadata(files_of(store, params)[0]).row_group(0)
    assert group.num_rows == params["chunk"][0]
    assert group.column(0).compression.lower().startswith(params["codec"].split(":")[0].replace("none", "uncompressed"))
    return from_arrow(pq.read_table(store), like)


def read_arrow(store, params, like):
    readers = [pa.ipc.open_file(file) for file in files_of(store, params)]
    assert len(readers[0].get_batch(0)) == params["chunk"][0]
    return from_arrow(pa.concat_tables(reader.read_all() for reader in readers), like)


def read_lance(store, params, like):
    return from_arrow(lance.dataset(store).to_table(), like)


def read_lmdb(store, params, like):
    """As docs/backends.md describes a record."""
    with lmdb.open(store, readonly=True) as environment, environment.begin() as transaction:
        fields = json.loads(transaction.get(b"fields"))
        records = [io.BytesIO(transaction.get(row.to_bytes(8, "big"))) for row in range(params["rows"])]
    found = {}
    for wanted, name in ((like[field["name"]], field["name"]) for field in fields if "dtype" in field):
        found[name] = np.stack([np.frombuffer(record.read(wanted[0].nbytes), wanted.dtype) for record in records])
        found[name] = found[name].reshape(wanted.shape)
    sizes = {f["name"]: [int.from_bytes(r.read(8), "little") for r in records] for f in fields if "dtype" not in f}
    return found | {name: list(map(io.BytesIO.read, records, own)) for name, own in sizes.items()}


def read_blosc2(store, params, like):
    arrays = {name: blosc2.open(f"{store}/{name}.b2nd", mode="r") for name in like}
    assert list(arrays["image"].blocks) == params["chunk"]
    return {name: array[:] for name, array in arrays.items()}


def read_files(store, params, like):
    paths = {name: sorted(Path(store, name).glob("*/*")) for name in like}
    return {
        name: list(map(Path.read_bytes, own)) if isinstance(like[name], list) else np.stack(list(map(np.load, own)))
        for name, own in paths.items()
    }


def main(results):
    records = [record for line in Path(results).read_text().splitlines() if "store" in (record := json.loads(line))]

    def data(record):
        return [record["params"].get(key) for key in ("data", "rows", "shape", "dtype", "seed")]

    for record in (record for record in records if record["backend"] != "raw"):
        raw = next(other for other in records if other["backend"] == "raw" and data(other) == data(record))
        wanted = plain(raw["params"], raw["store"])
        print(record["id"], file=sys.stderr)
        found = globals()["read_" + record.get("format", record["backend"])](record["store"], record["params"], wanted)
        assert found.keys() == wanted.keys()
        for name, values in wanted.items():
            if isinstance(values, list):
                assert [bytes(value) for value in found[name]] == values, name
            else:
                assert (found[name].dtype, found[name].shape) == (values.dtype, values.shape), name
                assert found[name].tobytes() == values.tobytes(), name
        print(record["backend"], record["params"]["codec"])


if __name__ == "__main__":
    main(sys.argv[1])
