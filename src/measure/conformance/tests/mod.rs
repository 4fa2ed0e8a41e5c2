//! Tests of the backends that need a `Spec` of their own making.

mod damage;
mod foreign;
mod s3;

use std::collections::BTreeMap;

use proptest::prelude::*;

use crate::data::{Codec, Dtype, Field};
use crate::formats::Registry;
use crate::measure::conformance::{Scenario, check_conformance};
use crate::storage::Location::Local;

macro_rules! conforms {
    ($($name:ident)+) => {
        const TESTED: &[&str] = &[$(stringify!($name)),+];
        $(#[test]
        fn $name() {
            check_conformance(Registry::built_in().get(stringify!($name)).unwrap(), &std::env::temp_dir()).unwrap();
        })+
    };
}

conforms!(raw zarr tiledb hdf5 npy hub webdataset tfrecord);

#[test]
fn every_backend_has_its_conformance_test() {
    assert_eq!(Registry::built_in().names(), TESTED);
}

fn options(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
}

#[test]
fn every_option_reads_back_exactly() {
    let folder = tempfile::tempdir().unwrap();
    for (backend, key, value) in [
        ("zarr", "format", "2"),
        ("zarr", "chunk_cache", "1MiB"),
        ("hdf5", "chunk_cache", "1MiB"),
        ("hdf5", "direct_chunks", "false"),
        ("tiledb", "consolidate", "true"),
        ("tiledb", "order", "row-major"),
        ("tiledb", "cell", "element"),
    ] {
        for mut scenario in crate::measure::conformance::scenarios(&Local(folder.path().join("store"))) {
            scenario.spec.options = options(&[(key, value)]);
            if matches!(scenario.spec.codec, Codec::None | Codec::Zstd(_)) && scenario.may_refuse {
                scenario.check(Registry::built_in().get(backend).unwrap()).unwrap();
            }
        }
    }
}

/// Large enough for the paths that cut reads up and share them among threads.
#[test]
fn large_requests_read_back_exactly() {
    let folder = tempfile::tempdir().unwrap();
    let mut scenario =
        Scenario { batches: vec![700], ..Scenario::basic(&Local(folder.path().join("store")), Dtype::U8) };
    scenario.spec.fields[0] = Field::array("image", Dtype::U8, &[40, 25]);
    (scenario.spec.rows, scenario.spec.chunk) = (1500, vec![600, 40, 25]);
    Registry::built_in().iter().try_for_each(|backend| scenario.check(backend)).unwrap();
}

proptest! {
    #![proptest_config(crate::base::testing::seeded(40))]

    /// `Scenario::check` holds ranges, unsorted rows with repeats, and regions to the rows in memory.
    #[test]
    fn any_layout_reads_as_the_array_in_memory(
        dimensions in prop::collection::vec((1..12_u64, 1..12_u64, 1..4_u64), 1..4),
        (split, sharded) in any::<(bool, bool)>(),
        batches in prop::collection::vec(1..9_u64, 1..4),
        dtype in prop::sample::select(Dtype::ALL),
        codec in prop::sample::select(&[Codec::None, Codec::None, Codec::Zstd(1), Codec::Lz4][..]),
        threads in 1..3_usize,
        seed: u64,
    ) {
        let folder = tempfile::tempdir().unwrap();
        let shape: Vec<u64> = dimensions.iter().map(|d| d.0).collect();
        let chunk: Vec<u64> = dimensions.iter().enumerate().map(|(axis, d)| if split || axis == 0 { d.1.min(d.0) } else { d.0 }).collect();
        let mut scenario = Scenario { batches, seed, may_refuse: true, ..Scenario::basic(&Local(folder.path().join("store")), dtype) };
        let spec = &mut scenario.spec;
        spec.shard = sharded.then(|| chunk.iter().zip(&dimensions).map(|(chunk, d)| (chunk * d.2).min(d.0)).collect());
        (spec.fields[0], spec.rows, spec.chunk) = (Field::array("image", dtype, &shape[1..]), shape[0], chunk);
        (spec.codec, spec.threads) = (codec, threads);
        let checked = crate::base::testing::on_threads(threads, || Registry::built_in().iter().try_for_each(|backend| scenario.check(backend)));
        prop_assert!(checked.is_ok(), "{checked:?}");
    }
}
