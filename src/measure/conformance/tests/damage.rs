//! The parsers that we wrote, on damaged stores: an error that names the file, and never a panic,
//! a huge allocation, or wrong data where the format can tell.

use std::fs;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::sample::Index;
use tempfile::TempDir;

use super::backend_named;
use crate::backend::Tuning;
use crate::data::{Codec, Dtype, Table};
use crate::measure;
use crate::measure::conformance::Scenario;
use crate::storage::Location::Local;

const STORES: &[(&str, Codec)] = &[
    ("tfrecord", Codec::None),
    ("tfrecord", Codec::Gzip(1)),
    ("webdataset", Codec::None),
    ("webdataset", Codec::Gzip(1)),
    ("hub", Codec::None),
    ("hub", Codec::Lz4),
    ("hub", Codec::Zstd(1)),
    ("npy", Codec::None),
];

struct Store {
    backend: &'static str,
    scenario: Scenario,
    table: Table,
    _folder: TempDir,
}

impl Store {
    fn new((backend, codec): (&'static str, Codec), indexed: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut scenario = Scenario::basic(&Local(folder.path().join("store")), Dtype::U8);
        scenario.spec.layout.codec = codec;
        let table = scenario.table().unwrap();
        scenario.write(backend_named(backend), &table).unwrap();
        if !indexed {
            let _ = fs::remove_file(scenario.spec.path().unwrap().join("0000.idx"));
        }
        Self { backend, scenario, table, _folder: folder }
    }

    /// The files that a reader needs.
    fn files(&self) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.scenario.spec.path().unwrap())
            .sort_by_file_name()
            .into_iter()
            .map(Result::unwrap);
        entries
            .filter(|entry| entry.file_type().is_file() && entry.file_name() != "fields.json")
            .map(walkdir::DirEntry::into_path)
            .collect()
    }

    fn error(&self) -> Option<String> {
        let read = measure::read_back(backend_named(self.backend), &self.scenario.spec, &self.table);
        read.err().map(|error| error.to_string())
    }

    fn error_after(&self, file: &str, change: impl FnOnce(&mut Vec<u8>)) -> String {
        let path = self.scenario.spec.path().unwrap().join(file);
        let mut bytes = fs::read(&path).unwrap();
        change(&mut bytes);
        fs::write(&path, bytes).unwrap();
        self.error().unwrap()
    }
}

proptest! {
    #![proptest_config(crate::base::testing::seeded(400))]

    #[test]
    fn a_cut_or_missing_file_is_named(kind in prop::sample::select(STORES), indexed: bool, file: Index, keep: Option<Index>) {
        let store = Store::new(kind, indexed);
        let path = file.get(&store.files()).clone();
        let bytes = fs::read(&path).unwrap();
        match keep {
            // A tar's last block is padding, and an index is optional.
            Some(keep) => fs::write(&path, &bytes[..keep.index(bytes.len() - if path.ends_with("0000.tar") { 512 } else { 0 })]),
            None if path.ends_with("0000.idx") => return Ok(()),
            None => fs::remove_file(&path),
        }.unwrap();
        let error = store.error().unwrap_or_default();
        prop_assert!(error.contains(path.to_str().unwrap()), "{path:?}: {error}");
    }

    #[test]
    fn changed_bytes_never_pass_a_checksum(kind in prop::sample::select(STORES), indexed: bool, file: Index, changes: [(Index, u8); 2]) {
        let store = Store::new(kind, indexed);
        let path = file.get(&store.files()).clone();
        let mut bytes = fs::read(&path).unwrap();
        for (at, value) in changes {
            *at.get_mut(&mut bytes) = value;
        }
        fs::write(&path, bytes).unwrap();
        // Only these have sums over their data. In the rest, verification is what finds a changed pixel.
        let summed = store.backend == "tfrecord" || matches!(kind.1, Codec::Gzip(_)) || path.ends_with("0000.idx");
        if let Some(error) = store.error() {
            let names_file = error.contains(store.scenario.spec.path().unwrap().to_str().unwrap());
            prop_assert!(names_file || (!summed && error.contains("wrong data")), "{path:?}: {error}");
        }
    }
}

#[test]
fn a_wrong_checksum_is_named_with_its_offset() {
    let error = Store::new(STORES[0], true).error_after("0000.tfrecord", |bytes| bytes[130] ^= 1);
    assert!(error.ends_with("0000.tfrecord: offset 80: the record's data has a wrong checksum"), "{error}");
    let error = Store::new(STORES[2], true).error_after("0000.tar", |bytes| bytes[2048 + 3] ^= 1);
    assert!(error.contains("0000.tar: offset 2048: ") && error.contains("wrong checksum"), "{error}");
}

#[test]
fn a_length_past_the_end_of_the_file_allocates_nothing() {
    for indexed in [false, true] {
        let error = Store::new(STORES[0], indexed).error_after("0000.tfrecord", |bytes| {
            bytes[..8].copy_from_slice(&(u64::MAX - 3).to_le_bytes());
            let sum = crc_fast::crc32_iscsi(&bytes[..8]).rotate_right(15).wrapping_add(0xa282_ead8);
            bytes[8..12].copy_from_slice(&sum.to_le_bytes());
        });
        assert!(error.contains("0000.tfrecord: offset 0: "), "{error}");
        let error = Store::new(STORES[2], indexed).error_after("0000.tar", |bytes| {
            let mut header = tar::Header::from_byte_slice(&bytes[..512]).clone();
            header.set_size((1 << 33) - 1);
            header.set_cksum();
            bytes[..512].copy_from_slice(header.as_bytes());
        });
        assert!(error.contains("0000.tar: offset 0: "), "{error}");
    }
    let error = Store::new(STORES[5], true).error_after("image/1.0.0", |bytes| bytes[..4].fill(0xff));
    assert!(error.contains("1.0.0: the length at offset 0"), "{error}");
    let error = Store::new(STORES[5], true).error_after("meta.json", |bytes| {
        *bytes = String::from_utf8_lossy(bytes).replace("[4,6,5]", "[4000000000000,6,5]").into_bytes();
    });
    assert!(error.contains("meta.json: image: chunks of"), "{error}");
}

#[test]
fn direct_reads_of_zarr_name_a_damaged_chunk_or_shard() {
    let error = |shard: Option<u64>, mmap: bool, file: &str, change: fn(&mut Vec<u8>)| {
        let mut store = Store::new(("zarr", Codec::None), true);
        let spec = &mut store.scenario.spec;
        (spec.tuning, spec.takes_alternative, spec.layout.shard) =
            (Tuning::Direct, mmap, shard.map(|rows| vec![rows, 6, 5]));
        spec.location.remove().unwrap();
        store.scenario.write(backend_named("zarr"), &store.table).unwrap();
        let error = store.error_after(file, change);
        assert!(error.contains(file), "{error}");
        error
    };
    for mmap in [false, true] {
        assert!(error(None, mmap, "image/c.1.0.0", |bytes| bytes.truncate(7)).contains("7 bytes where 120 belong"));
        assert!(error(Some(8), mmap, "image/c.1.0.0", |bytes| bytes.truncate(7)).contains("shorter than its index"));
        assert!(error(Some(8), mmap, "image/c.1.0.0", |bytes| bytes[245] ^= 1).contains("wrong checksum"));
        assert!(error(Some(8), mmap, "image/c.1.0.0", |bytes| drop(bytes.drain(..240))).contains("past the end"));
    }
}
