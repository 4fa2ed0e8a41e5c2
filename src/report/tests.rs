//! Tables and pages, from records that are made up.

use insta::assert_snapshot;

use super::{claim, text, write};
use crate::base::error::Error;
use crate::model::record::Record;
use crate::model::testing::record;

/// A tie, a slow backend with caveats, and two that have no figures.
fn mixed() -> Vec<Record> {
    let times = |first: u64| (first..first + 6).map(|milliseconds| milliseconds * 1_000_000).collect::<Vec<_>>();
    let mut records =
        [("raw", 10), ("zarr", 20), ("hdf5", 22), ("hub", 90), ("npy", 1), ("mine", 1)].map(|(backend, first)| {
            Record { logical_bytes: Some(5_000_000), files: Some(2), ..record(backend, &times(first)) }
        });
    records[3].settings.note = Some("only a layout".to_owned());
    records[3].warnings.push("the machine drifted".to_owned());
    records[4].end_with(&Error::unsupported("no zstd"));
    records[5].format = Some("hdf5".to_owned());
    records[5].end_with(&Error::failed("KeyError: 'x'\nTraceback (most recent call last):\n  File \"mine.py\""));
    records.to_vec()
}

#[test]
fn a_table_has_places_ties_and_remarks() {
    assert_snapshot!(text(&mixed()));
}

#[test]
fn what_all_cases_share_is_said_once() {
    let mut records = vec![record("zarr", &[5]), record("zarr", &[7])];
    records[1].case.params.layout.batch = 50;
    records[1].section = Some("Large batches".to_owned());
    assert_snapshot!(text(&records));
}

#[test]
fn a_page_replaces_only_its_own_plots() {
    let folder = tempfile::tempdir().unwrap();
    let plots = || folder.path().join("plots").read_dir().unwrap().count();
    let page = std::fs::read_to_string(write(&mixed(), folder.path()).unwrap()).unwrap();
    assert_eq!(page.matches("<figure ").count() * 2, plots());
    std::fs::write(folder.path().join("plots/mine.svg"), "").unwrap();
    write(&mixed()[4..], folder.path()).unwrap();
    assert_eq!(plots(), 1);
}

#[test]
fn a_folder_with_results_or_another_page_is_not_claimed() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = || claim(folder.path()).err().unwrap().to_string();
    std::fs::write(folder.path().join("index.html"), "mine").unwrap();
    assert!(refusal().contains("is not an arraybench report"));
    std::fs::write(folder.path().join("results.jsonl"), "").unwrap();
    assert!(refusal().contains("already holds results"));
}
