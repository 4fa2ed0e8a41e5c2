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

fn first_line(records: &[Record]) -> String {
    text(records).lines().next().unwrap().to_owned()
}

#[test]
fn each_format_is_ranked_in_its_own_fastest_layout() {
    let read = |(backend, chunk, first): (&str, u64, u64)| {
        let mut record = Record { logical_rows: Some(1000), ..timed(backend, Tuning::Tuned, Code::Library, first) };
        (record.case.workload, record.case.params.layout.chunk[0]) = (Workload::Shuffle, chunk);
        record
    };
    let cases = [("raw", 50, 8), ("zarr", 50, 98), ("zarr", 1, 900), ("tiledb", 50, 500), ("tiledb", 1, 48)];
    let records = cases.map(read);
    assert_eq!(
        first_line(&records),
        "Shuffling: use tiledb. It is 1.99 times as fast as zarr. Fastest layout: tiledb with chunk 1. [shuffle: batch 10]"
    );
    let folder = tempfile::tempdir().unwrap();
    write(&records, folder.path()).unwrap();
    let plot = std::fs::read_to_string(folder.path().join("plots/answer-shuffle.svg")).unwrap();
    let places = ["\ntiledb\n", "chunk 1\n", "4.81x", "\nzarr\n", "chunk 50\n", "9.57x"];
    assert!(places.map(|text| plot.find(text).unwrap()).is_sorted(), "{plot}");
}

#[test]
fn an_answer_is_no_firmer_than_its_table() {
    let rival = |first| timed("zarr", Tuning::Tuned, Code::Library, first);
    let answer = |change: fn(&mut Record), rival: Record| {
        let mut records = [timed("hdf5", Tuning::Tuned, Code::Library, 100), rival];
        change(&mut records[0]);
        first_line(&records)
    };
    assert!(answer(|_| {}, rival(200)).starts_with("Writing: use hdf5. It is 1.98 times"));
    assert!(answer(|_| {}, rival(108)).starts_with("Writing: use hdf5 or zarr. They tie."));
    let changes: [(fn(&mut Record), _); 3] = [
        (|record| record.trials.truncate(5), "hdf5 has too few independent trials"),
        (|record| record.run.order = Some("sequential".to_owned()), "one after another"),
        (|record| record.warnings.push("not proven cold".to_owned()), "hdf5: not proven cold"),
    ];
    for (change, doubt) in changes {
        let line = answer(change, rival(200));
        assert!(line.starts_with("Writing: probably hdf5.") && line.contains(doubt), "{line}");
    }
    let with_caveat = answer(|record| record.settings.note = Some("only a layout".to_owned()), rival(101));
    assert!(with_caveat.contains("use zarr. It is not clearly ahead. hdf5 ties, with a caveat: only a layout."));
}

#[test]
fn a_format_that_is_behind_at_another_batch_size_loses_a_tie() {
    let write = |(backend, batch, first): (&str, u64, u64)| {
        let mut record = timed(backend, Tuning::Tuned, Code::Library, first);
        (record.case.params.library.batch, record.case.params.layout.chunk[0]) = (batch, batch);
        record
    };
    let large = [("zarr", 50, 20), ("hdf5", 50, 21), ("arrow", 50, 22), ("tiledb", 50, 200)];
    let small = [("zarr", 10, 90), ("hdf5", 10, 30), ("arrow", 10, 31)];
    let answer = |small: &[_]| first_line(&large.iter().chain(small).copied().map(write).collect::<Vec<_>>());
    let line = answer(&small);
    assert!(line.starts_with("Writing: use arrow or hdf5. They tie"), "{line}");
    assert!(line.contains("Tied at batches of 50, but behind at another size: zarr."), "{line}");
    assert!(answer(&small[..2]).starts_with("Writing: use arrow, hdf5 or zarr."));
}

#[test]
fn a_page_opens_with_three_formats_over_the_batch_sizes() {
    let at_batch = |(batch, zarr): (u64, u64)| {
        [("raw", 10), ("arrow", 11), ("hdf5", 20), ("tiledb", 90), ("zarr", zarr)].map(|(backend, first)| {
            let mut record = Record { logical_bytes: Some(200), ..timed(backend, Tuning::Tuned, Code::Library, first) };
            (record.case.params.library.batch, record.case.params.layout.chunk[0]) = (batch, batch);
            record
        })
    };
    let folder = tempfile::tempdir().unwrap();
    let page = write([(10, 70), (50, 21)].map(at_batch).as_flattened(), folder.path()).unwrap();
    let page = std::fs::read_to_string(page).unwrap();
    let opening = page.split("<figure ").nth(1).unwrap().split("</figure>").next().unwrap();
    assert!(opening.contains("hdf5 writes fastest, or ties, at every batch size"), "{opening}");
    assert!(page.contains("<b>Use arrow.</b>"));
    assert!(["zarr", "tiledb", "raw"].iter().all(|name| opening.contains(name)) && !opening.contains("arrow"));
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
