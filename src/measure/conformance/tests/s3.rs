//! The backends in a bucket.

use std::time::Duration;

use super::backend_named;
use crate::base::error::ErrorKind;
use crate::data::{Codec, Dtype, Field};
use crate::formats;
use crate::measure;
use crate::measure::conformance::{Scenario, check_conformance, check_in};
use crate::storage::Location;
use crate::storage::embedded::EmbeddedServer;

/// With a prefix that makes TileDB's keys longer than s3s-fs takes by itself.
fn in_bucket(work: impl FnOnce(&Location)) {
    let server = EmbeddedServer::start(&std::env::temp_dir(), "bucket", None, Duration::ZERO).unwrap();
    let root = Location::parse("s3://bucket/a rather long/prefix+with=signs/é".as_ref(), server.access()).unwrap();
    work(&root);
}

macro_rules! conforms {
    ($($name:ident)+) => {
        const TESTED: &[&str] = &[$(stringify!($name)),+];
        $(#[test]
        fn $name() {
            in_bucket(|root| {
                check_in(backend_named(stringify!($name)), root).unwrap();
                assert!(!root.exists().unwrap());
            });
        })+
    };
}

conforms!(raw zarr tiledb hub webdataset tfrecord parquet arrow files);

#[test]
fn the_other_backends_refuse() {
    in_bucket(|root| {
        for backend in formats::BUILT_IN.iter().copied().filter(|backend| !TESTED.contains(&backend.name())) {
            assert_eq!(check_in(backend, root).unwrap_err().kind(), ErrorKind::Unsupported);
        }
    });
}

#[test]
fn stores_that_go_up_in_parts_read_back_exactly() {
    in_bucket(|root| {
        let mut scenario = Scenario { batches: vec![7], ..Scenario::basic(&root.join("store"), Dtype::U8) };
        scenario.spec.fields[0] = Field::array("image", Dtype::U8, &[1000, 900]);
        (scenario.spec.rows, scenario.spec.layout.chunk) = (10, vec![10, 1000, 900]);
        let table = scenario.table().unwrap();
        for backend in TESTED.iter().map(|name| backend_named(name)) {
            scenario.write(backend, &table).unwrap();
            measure::read_back(backend, &scenario.spec, &table).unwrap();
            scenario.spec.location.remove().unwrap();
        }
    });
}

#[test]
fn a_cut_or_missing_object_is_named() {
    let objects = [
        ("raw", Codec::None, "image"),
        ("hub", Codec::None, "image/1.0.0"),
        ("hub", Codec::Lz4, "image/1.0.0"),
        ("webdataset", Codec::None, "0000.tar"),
        ("tfrecord", Codec::Gzip(1), "0000.tfrecord.gz"),
    ];
    in_bucket(|root| {
        for (name, codec, file) in objects {
            let mut scenario = Scenario::basic(&root.join("store"), Dtype::U8);
            scenario.spec.layout.codec = codec;
            let (table, backend, file) =
                (scenario.table().unwrap(), backend_named(name), root.join("store").join(file));
            scenario.write(backend, &table).unwrap();
            let error = || measure::read_back(backend, &scenario.spec, &table).unwrap_err().to_string();
            file.write(&file.read().unwrap()[..9]).unwrap();
            assert!(error().contains(&file.to_string()), "{}", error());
            file.remove().unwrap();
            assert!(error().contains(&format!("{file}: the server answered 404")), "{}", error());
            scenario.spec.location.remove().unwrap();
        }
    });
}

/// scripts/check-s3 runs this against SeaweedFS.
#[test]
#[ignore = "run by scripts/check-s3"]
fn all_conform_on_another_server() {
    let dir = crate::sys::cache::variable("ARRAYBENCH_DIR").unwrap();
    for name in TESTED {
        check_conformance(backend_named(name), &dir).unwrap();
        println!("{name} conforms");
    }
}
