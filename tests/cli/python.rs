//! The formats' own Python libraries read our stores, and get the exact data.

use std::collections::BTreeSet;

use crate::support::{Place, source};

/// The backend and codec of each store that Python read, which must be all that were written.
fn read_by_python(arguments: &str) -> BTreeSet<String> {
    let place = Place::new();
    let records = place.measure(&format!("--keep {arguments}"));
    let read = place.python("tests/python/read_stores.py", "out/results.jsonl").exits(0).stdout;
    assert_eq!(
        read.lines().count(),
        records.iter().filter(|record| record["status"] == "ok" && record["backend"] != "raw").count()
    );
    read.lines().map(str::to_owned).collect()
}

fn backends(pairs: &BTreeSet<String>) -> Vec<&str> {
    pairs.iter().filter_map(|pair| pair.split(' ').next()).collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn every_dtype() {
    let pairs =
        read_by_python("--rows 23 --shape 3x5 --batch 10 --chunk 4 --dtype u8,u16,u32,u64,i8,i16,i32,i64,f16,f32,f64");
    assert_eq!(
        backends(&pairs),
        ["arrow", "hdf5", "hub", "npy", "parquet", "tfrecord", "tiledb", "webdataset", "zarr"]
    );
}

#[test]
fn every_supported_codec() {
    // Digits shrink and random bytes do not, and HDF5's filters store those two differently.
    let codecs = "none,zstd:3,lz4,gzip:6,blosc-zstd:3,blosc-lz4,snappy";
    let pairs = read_by_python(&format!(
        "--data digits,random --rows 23 --dtype u16 --batch 10 --chunk 4 --codec {codecs} --option zarr.format=2,3"
    ));
    assert_eq!(pairs.len(), 5 + 4 + 6 + 1 + 3 + 2 + 2 + 5 + 3, "{pairs:?}");
}

#[test]
fn shards_and_chunks_that_split_rows() {
    let pairs = read_by_python(
        "--rows 23 --shape 6x6 --batch 10 --chunk 2,1x3x4 --shard none,8x6x6 --codec zstd:3 --backend raw,tiledb,hdf5,hub",
    );
    assert_eq!(backends(&pairs), ["hdf5", "hub", "tiledb"]);
    let pairs = read_by_python("--rows 23 --shape 6x6 --batch 10 --chunk 2,2x3x2 --shard 8 --codec none,gzip:1");
    assert_eq!(backends(&pairs), ["arrow", "parquet", "tfrecord", "webdataset", "zarr"]);
}

#[test]
fn a_store_of_one_chunk_in_every_tuning() {
    let peers = "numpy,h5py,zarr-python,tensorstore,tiledb-py,webdataset-py,tfrecord-py,pyarrow-parquet,pyarrow-ipc";
    let python = source("scripts/python");
    let layout = "--rows 23 --batch 10 --chunk 23 --tuning stock,tuned,direct";
    read_by_python(&format!("{layout} --backend raw,zarr,hdf5,tiledb,{peers} --python {}", python.display()));
}

#[test]
fn bytes_fields() {
    let pairs = read_by_python(
        "--data blobs --rows 23 --shape 300 --batch 10 --chunk 4 --codec none,gzip:1 --option zarr.format=2,3",
    );
    assert_eq!(backends(&pairs), ["arrow", "hdf5", "parquet", "tfrecord", "tiledb", "webdataset", "zarr"]);
}

#[test]
fn stock_settings_and_consolidation() {
    let pairs = read_by_python(
        "--rows 23 --batch 10 --tuning tuned,stock --backend raw,zarr,tiledb,hdf5 --option tiledb.consolidate=true",
    );
    assert_eq!(backends(&pairs), ["hdf5", "tiledb", "zarr"]);
}
