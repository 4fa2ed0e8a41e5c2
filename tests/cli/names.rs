//! A column's name works in every backend, or the backend refuses it by name.

use crate::support::{Place, source};

const BACKENDS: &str = "zarr,tiledb,hdf5,npy,hub,webdataset,tfrecord,parquet,arrow,files,numpy,zarr-python,tensorstore,\
    h5py,tiledb-py,webdataset-py,tfrecord-py,pyarrow-parquet,pyarrow-ipc,lmdb,lance,files-py";

/// Writes and reads back a table with these columns, and returns each backend that did not, with its reason.
fn refusals(names: &str, arguments: &str) -> Vec<(String, String)> {
    let place = Place::new();
    place.run_python(&format!(
        "import numpy as np, pyarrow as pa, pyarrow.parquet as pq\n\
         columns = {{name: (np.arange(14.).reshape(7, 2) + n).tolist() for n, name in enumerate('{names}'.split())}}\n\
         pq.write_table(pa.table(columns), 't.parquet')"
    ));
    let python = source("scripts/python");
    let records = place.measure(&format!("--data t.parquet --batch 3 --python {} {arguments}", python.display()));
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let refused = records.iter().filter(|record| record["status"] != "ok");
    refused.map(|record| (text(&record["backend"]), text(&record["reason"]))).collect()
}

#[test]
fn names_that_a_format_uses_itself_are_stored() {
    let names = "row row_ axis1 X c fields meta cls npy key 0 index";
    assert_eq!(refusals(names, &format!("--backend {BACKENDS}")), []);
    assert_eq!(refusals(&format!("{names} _id"), "--backend tiledb,tiledb-py --tuning stock"), []);
}

#[test]
fn names_that_a_library_cannot_keep_are_refused_by_name() {
    for (names, named, backends) in
        [("A a", "'A' and 'a'", &["webdataset", "webdataset-py"][..]), ("x _id", "'_id'", &["webdataset-py"])]
    {
        let refused = refusals(names, &format!("--backend {BACKENDS}"));
        assert!(refused.iter().map(|(backend, _)| backend).eq(backends), "{refused:?}");
        assert!(refused.iter().all(|(_, reason)| reason.contains(named)), "{refused:?}");
    }
}
