//! Tables and pages, from records that are made up.

use insta::assert_snapshot;

use super::{claim, text, write};
use crate::backend::{Code, Tuning};
use crate::base::error::Error;
use crate::data::Codec;
use crate::model::record::Record;
use crate::model::testing::record;
use crate::workload::Workload;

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
    records[1].case.params.library.batch = 50;
    records[1].section = Some("Large batches".to_owned());
    assert_snapshot!(text(&records));
}

/// A record of six trials from `first` milliseconds on.
fn timed(backend: &str, tuning: Tuning, code: Code, first: u64) -> Record {
    let mut record = record(backend, &(first..first + 6).map(|time| time * 1_000_000).collect::<Vec<_>>());
    (record.case.params.library.tuning, record.code) = (tuning, Some(code));
    record
}

#[test]
fn the_answer_rests_on_the_libraries_and_never_on_direct_code() {
    let mut records = vec![
        timed("zarr", Tuning::Direct, Code::Own, 10),
        timed("zarr", Tuning::Stock, Code::Library, 98),
        timed("zarr", Tuning::Tuned, Code::Library, 100),
        timed("hdf5", Tuning::Tuned, Code::Library, 48),
        Record { format: Some("hdf5".to_owned()), ..timed("h5py", Tuning::Tuned, Code::Library, 149) },
    ];
    let first_line = |records: &[Record]| text(records).lines().next().unwrap().to_owned();
    let before = first_line(&records);
    records.push(timed("npy", Tuning::Tuned, Code::Own, 23));
    assert_snapshot!(format!("{before}\n{}", first_line(&records)));
}

#[test]
fn peers_that_tie_through_a_wide_interval_are_not_promised_the_fastest_ones_time() {
    let peer = |backend, format: &str, times: [u64; 6]| Record {
        format: Some(format.to_owned()),
        code: Some(Code::Library),
        ..record(backend, &times.map(|time| time * 1_000_000))
    };
    let text = text(&[
        Record { code: Some(Code::Library), ..record("hdf5", &[10_000_000; 6]) },
        peer("numpy", "npy", [20; 6]),
        peer("tensorstore", "zarr", [19, 50, 50, 50, 50, 50]),
    ]);
    assert!(text.contains("or zarr through tensorstore, and expect 2.00 to 5.00 times as long."), "{text}");
}

#[test]
fn among_layouts_the_answer_is_the_first_that_ties_with_the_fastest() {
    let layout = |(chunk, first): (u64, u64)| {
        [("zarr", first), ("hdf5", first * 2)].map(|(backend, first)| {
            let mut record = Record { logical_rows: Some(1000), ..timed(backend, Tuning::Tuned, Code::Library, first) };
            record.case.params.layout.chunk = vec![chunk];
            record
        })
    };
    let text = text([(1, 137), (10, 21), (100, 20)].map(layout).as_flattened());
    assert!(text.lines().next().unwrap().ends_with("[write 10x10: chunk 10]"), "{text}");
}

#[test]
fn a_page_starts_with_the_local_answer_ends_with_the_settings_and_leaves_out_empty_plots() {
    let mut hdf5 = timed("hdf5", Tuning::Tuned, Code::Library, 20);
    hdf5.backend_version = Some("HDF5 2".to_owned());
    hdf5.settings.library.insert("chunk_cache".to_owned(), "77".to_owned());
    let mut records =
        vec![timed("hub", Tuning::Tuned, Code::Own, 1), hdf5, timed("zarr", Tuning::Tuned, Code::Library, 40)];
    records[0].case.params.running.dir = Some("s3".to_owned());
    for record in &mut records {
        (record.stored_bytes, record.logical_bytes, record.files) = (Some(1001), Some(1000), Some(1));
    }
    let folder = tempfile::tempdir().unwrap();
    let page = std::fs::read_to_string(write(&records, folder.path()).unwrap()).unwrap();
    let places = ["Use hdf5.", "id=\"answer-write", "<td>zarr", "<td>hub", "id=\"storage-1", "chunk_cache=77"];
    assert!(places.map(|text| page.find(text).unwrap()).is_sorted());
    assert!(!page.contains("<pre>"), "no test runs code that is made from a record's settings");
    assert!(!page.contains("write-size") && !page.contains("02-write-time"));
}

#[test]
fn a_trade_off_is_plotted_only_where_a_larger_store_is_faster() {
    let plot = |compressed: u64| {
        let layouts = [(10, Codec::None, 9000, 20), (50, Codec::None, 9500, 90), (10, Codec::Lz4, 2000, compressed)];
        let records = layouts.map(|(chunk, codec, size, first)| {
            let mut record = timed("hdf5", Tuning::Tuned, Code::Library, first);
            (record.case.workload, record.logical_rows, record.stored_bytes) = (Workload::Scan, Some(100), Some(size));
            (record.case.params.layout.chunk[0], record.case.params.layout.codec) = (chunk, codec);
            record
        });
        let folder = tempfile::tempdir().unwrap();
        write(&records, folder.path()).unwrap();
        std::fs::read_to_string(folder.path().join("plots/trade-off-1.svg")).ok()
    };
    let svg = plot(40).unwrap();
    assert!(svg.contains("1  hdf5, chunk 10, codec lz4") && svg.contains("2  hdf5, chunk 10, codec none"), "{svg}");
    assert!(!svg.contains("chunk 50"), "{svg}");
    assert_eq!(plot(10), None);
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
