//! Reading stores that the formats' own libraries wrote.

use std::process::Command;

use super::backend_named;
use crate::data::{Codec, Dtype, Requests};
use crate::measure;
use crate::measure::conformance::Scenario;
use crate::storage::Location::Local;

#[test]
fn we_read_what_numpy_webdataset_and_tfrecord_wrote() {
    let folder = tempfile::tempdir().unwrap();
    let scenario = Scenario::basic(&Local(folder.path().join("ours")), Dtype::I16);
    let table = scenario.table().unwrap();
    scenario.write(backend_named("npy"), &table).unwrap();
    let mut python = Command::new("scripts/python");
    assert!(
        python
            .arg("tests/python/write_stores.py")
            .arg(scenario.spec.path().unwrap())
            .arg(folder.path())
            .arg("10")
            .status()
            .unwrap()
            .success()
    );

    for name in ["npy", "webdataset", "webdataset-gzip", "tfrecord", "tfrecord-gzip"] {
        let (backend, codec) =
            name.strip_suffix("-gzip").map_or((name, Codec::None), |backend| (backend, Codec::Gzip(6)));
        let spec = crate::backend::Spec {
            location: Local(folder.path().join(name)),
            layout: crate::backend::Layout { shard: Some(vec![10, 6, 5]), codec, ..scenario.spec.layout.clone() },
            ..scenario.spec.clone()
        };
        for requests in scenario
            .requests()
            .iter()
            .filter(|requests| codec == Codec::None || matches!(requests, Requests::Ranges(_)))
        {
            measure::read(backend_named(backend), &spec, &table, requests, &mut ())
                .unwrap_or_else(|error| panic!("{name}: {error}"));
        }
    }
}

/// scripts/check-hub runs this around the real Hub 1.2.0, which needs an old Python.
#[test]
#[ignore = "run by scripts/check-hub"]
fn hub_reads_ours_and_we_read_hubs() {
    let folder = tempfile::tempdir().unwrap();
    let (hub, python) = (backend_named("hub"), std::env::var_os("HUB_PYTHON").unwrap());
    for dtype in [Dtype::U8, Dtype::I64, Dtype::F32] {
        let folder = folder.path().join(dtype.name());
        std::fs::create_dir(&folder).unwrap();
        let mut scenario = Scenario::basic(&Local(folder.join("npy")), dtype);
        let table = scenario.table().unwrap();
        scenario.write(backend_named("npy"), &table).unwrap();
        for (codec, chunk) in
            [(Codec::None, [4, 6, 5]), (Codec::Lz4, [4, 6, 5]), (Codec::Zstd(3), [23, 6, 5]), (Codec::Lz4, [1, 4, 2])]
        {
            scenario.spec.location = Local(folder.join(format!("ours-{}-{}", codec.family(), chunk[0])));
            (scenario.spec.layout.codec, scenario.spec.layout.chunk) = (codec, chunk.to_vec());
            scenario.write(hub, &table).unwrap();
        }
        let mut offline = Command::new("unshare");
        assert!(
            offline.arg("-Urn").arg(&python).arg("tests/python/real_hub.py").arg(&folder).status().unwrap().success()
        );
        for name in ["theirs-default", "theirs-zstd"] {
            scenario.spec.location = Local(folder.join(name));
            scenario
                .requests()
                .iter()
                .try_for_each(|requests| measure::read(hub, &scenario.spec, &table, requests, &mut ()).map(drop))
                .unwrap();
        }
    }
}
