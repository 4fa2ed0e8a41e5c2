//! The search, the final round and the budget, with fake workers.

use std::time::Duration;

use super::{Adviser, Question, Wishes};
use crate::base::error::{Error, Result};
use crate::data::Codec;
use crate::formats::Registry;
use crate::model::advice::{Advice, Entry, Standing};
use crate::model::record::Record;
use crate::plan::sections_of;
use crate::runner::Runner;
use crate::runner::testing::{FakeHost, FakeTrial};
use crate::sys::clock;
use crate::workload::Workload;

struct Asked {
    advice: Advice,
    finalists: Vec<Record>,
    searched: Vec<Record>,
    /// The share of the budget that it took.
    spent: f64,
}

const USUAL: Wishes = Wishes { reader: None, max_size: None, max_files: None, write_weight: 0.0, bounds: &[] };
const SMALL: &str = "backend = ['hdf5', 'zarr']\nrows = 1000\nshape = 4\nbatch = 1000";

fn ask(host: &FakeHost, seconds: u64, suite: &str, wishes: Wishes) -> Asked {
    let (folder, registry) = (tempfile::tempdir().unwrap(), Registry::built_in());
    let mut options = sections_of(suite).unwrap().remove(0).options;
    options.running.dir = Some(folder.path().to_owned());
    let (runner, start, budget) = (Runner::new(host, "interleaved"), clock::now(), Duration::from_secs(seconds));
    let question = Question::new(&registry, &options, wishes, start, budget).unwrap();
    let mut adviser = Adviser::new(&registry, &runner, question, (start, budget));
    let plan = adviser.plan().unwrap();
    let verdict = adviser.run(plan, folder.path(), &mut |_| Ok(()), &mut |_| Ok(())).unwrap();
    let [finalists, searched] = verdict.records;
    Asked { advice: verdict.advice, finalists, searched, spent: clock::since(start).div_duration_f64(budget) }
}

fn layout(entry: Option<&Entry>) -> String {
    entry.map(|entry| format!("{}, {}", entry.backend, entry.details.as_ref().unwrap().layout)).unwrap()
}

#[test]
fn the_search_walks_to_the_best_layout_and_the_finalists_are_measured_afresh() {
    let Asked { advice, finalists, searched, .. } = ask(
        &FakeHost::new(|trial| Ok(trial.usual_time() + 1000 / trial.case.params.layout.chunk[0] * 3)),
        120,
        SMALL,
        USUAL,
    );
    assert_eq!(
        (layout(advice.winner.as_ref()), searched[0].case.params.layout.chunk[0]),
        ("hdf5, chunk 100, uncompressed".to_owned(), 10)
    );
    assert!(
        advice.winner.unwrap().details.unwrap().trials > 12 && searched.iter().all(|record| record.trials.len() <= 3)
    );
    assert!(finalists.iter().all(|record| record.run.allocator.is_empty()) && advice.limit_rows_per_second.is_some());
    assert_eq!(advice.formats.iter().map(|entry| &entry.backend).collect::<Vec<_>>(), ["hdf5", "zarr"]);
}

#[test]
fn the_budget_is_used_and_kept() {
    for seconds in [20, 120, 600] {
        let spent = ask(&FakeHost::usual(), seconds, SMALL, USUAL).spent;
        assert!((0.85..=1.0).contains(&spent), "{spent} of {seconds} s");
    }
}

#[test]
fn the_budget_is_kept_though_the_finalists_start_far_more_slowly_than_the_search_showed() {
    let time = |trial: &FakeTrial| {
        Ok(if trial.number == 0 && trial.case.params.reading.batches == Some(16) { 30_000 } else { 1 })
    };
    let Asked { advice, spent, .. } = ask(&FakeHost::new(time), 120, SMALL, USUAL);
    assert!(spent <= 1.1 && advice.formats.iter().all(|entry| entry.status == Standing::Ok), "{spent}");
}

#[test]
fn a_limit_on_size_makes_a_slower_layout_win_or_none() {
    let within = |most| ask(&FakeHost::usual(), 120, SMALL, Wishes { max_size: Some(most), ..USUAL }).advice;
    assert!(!layout(within(300_000).winner.as_ref()).contains("uncompressed"));
    let none = within(1000);
    assert!(
        none.winner.is_none()
            && none.formats.iter().all(|entry| entry.status == Standing::OverLimit && entry.reason.is_some())
    );
}

#[test]
fn the_weight_of_writes_changes_the_winner() {
    let time = |trial: &FakeTrial| {
        Ok(if trial.case.workload == Workload::Write && trial.case.backend == "hdf5" {
            900
        } else {
            trial.usual_time()
        })
    };
    let winner = |write_weight| {
        ask(&FakeHost::new(time), 120, SMALL, Wishes { write_weight, ..USUAL }).advice.winner.unwrap().backend
    };
    assert_eq!([winner(0.0), winner(1.0)], ["hdf5", "zarr"]);
}

#[test]
fn a_format_that_hangs_fails_or_is_missing_is_listed_and_is_not_ruled_out() {
    let outcomes: [(Result<u64>, _, _); 3] = [
        (Ok(3_600_000), Standing::OutOfTime, "Too little was measured to rule out hdf5."),
        (Err(Error::failed("broken")), Standing::Failed, "Too little was measured to rule out hdf5."),
        (Err(Error::unavailable("no libhdf5")), Standing::Unavailable, "A missing library leaves out hdf5."),
    ];
    for (outcome, status, said) in outcomes {
        let time = move |trial: &FakeTrial| {
            if trial.case.backend == "hdf5" { outcome.clone() } else { Ok(trial.usual_time()) }
        };
        let Asked { advice, spent, .. } = ask(&FakeHost::new(time), 120, SMALL, USUAL);
        assert_eq!((&*advice.formats[0].backend, advice.formats[1].status), ("zarr", status));
        assert!(advice.ties.unwrap().ends_with(said) && spent <= 1.0, "{spent}");
    }
}

#[test]
fn a_python_library_that_hangs_gets_only_the_rest_of_a_short_budget() {
    let time = |trial: &FakeTrial| Ok(if trial.case.backend == "numpy" { 3_600_000 } else { trial.usual_time() });
    let Asked { advice, spent, .. } = ask(&FakeHost::new(time), 5, &SMALL.replace("zarr", "numpy"), USUAL);
    assert!(advice.formats[1].status == Standing::OutOfTime && spent <= 1.1, "{spent}");
}

#[test]
fn two_terabytes_are_measured_cold_and_get_shards_that_can_be_moved() {
    let suite = "backend = ['zarr', 'webdataset', 'tfrecord']\nrows = 2000000000\nshape = 1000\nmemory = '20MB'\ncodec = 'none'";
    let advice = ask(&FakeHost::new(|_| Ok(100)), 120, suite, USUAL).advice;
    // Where the temporary folder is memory, it cannot be cold, and the advice says that instead.
    assert!(advice.unseen.iter().any(|line| line.contains("The data is larger than memory")), "{:?}", advice.unseen);
    for entry in &advice.formats {
        let (shard, details) = (
            entry.params["shard"][0].as_u64().unwrap_or(7000),
            entry.details.as_ref().unwrap_or_else(|| panic!("{entry:?}")),
        );
        assert!(shard * 1001 < 300_000_000 && details.extrapolated > 1e5, "{entry:?}");
        assert!(entry.files.unwrap().abs_diff(2 * 2_000_000_000_u64.div_ceil(shard)) < 5, "{entry:?}");
        assert_eq!(entry.convert.as_ref().unwrap().contains(&"--shuffle".to_owned()), entry.backend != "zarr");
    }
}

#[test]
fn training_takes_the_fewest_loaders_that_keep_up_and_then_the_smallest_store() {
    // A batch takes 30 ms to load, or 45 ms if it is compressed.
    let time = |trial: &FakeTrial| {
        let params = &trial.case.params;
        let (step, load) = (
            params.training().unwrap().step.0.as_millis() as u64,
            if params.layout.codec == Codec::None { 30_u64 } else { 45 },
        );
        let each = load.checked_div(params.reading.workers as u64).map_or(step + load, |load: u64| load.max(step));
        Ok(each * params.reading.batches.unwrap())
    };
    let advice = |step: &str| {
        let suite = format!(
            "backend = 'hdf5'\nrows = 2000\nshape = 4\nchunk = 10\nworkers = [0, 1]\ncodec = ['none', 'zstd']\nstep = '{step}'"
        );
        ask(&FakeHost::new(time), 600, &suite, USUAL).advice
    };
    for (step, wanted) in [
        ("500ms", "zstd:3, no DataLoader workers"),
        ("300ms", "uncompressed, no DataLoader workers"),
        ("50ms", "zstd:3, 1 DataLoader worker"),
        ("32ms", "uncompressed, 1 DataLoader worker"),
    ] {
        assert_eq!(advice(step).verdict, format!("Use hdf5 (chunk 10, {wanted})."));
    }
    assert!(advice("3ms").why.unwrap().contains("busy 10% of the time. No layout reaches 90%, and the limit is"));
}

#[test]
fn the_search_moves_each_axis_of_a_chunk_on_its_own() {
    // A region costs 200 µs, 20 µs more for each chunk, and a microsecond for each 100 elements that it unpacks.
    let micros = |chunk: &[u64], sides: [u64; 3]| {
        let chunks: f64 = chunk.iter().zip(sides).map(|(&own, side)| 1.0 + (side - 1) as f64 / own as f64).product();
        200.0 + chunks * (20.0 + chunk.iter().product::<u64>() as f64 / 100.0)
    };
    for crop in [[100, 2, 8], [1, 60, 30], [16, 16, 16]] {
        let time = move |trial: &FakeTrial| {
            let params = &trial.case.params;
            Ok((micros(&params.layout.chunk, crop) * params.reading.batches.unwrap_or(1) as f64 / 100.0) as u64)
        };
        let suite = format!(
            "backend = 'hdf5'\ndata = 'random'\nrows = 128\nshape = '128x128'\ncodec = 'zstd'\ncrop = '{}'",
            crate::base::text::shape(&crop)
        );
        let Asked { advice, searched, .. } = ask(&FakeHost::new(time), 120, &suite, USUAL);
        let found: Vec<u64> = serde_json::from_value(advice.winner.unwrap().params["chunk"].clone()).unwrap();
        let grid = itertools::iproduct!(0..8, 0..8, 0..8).map(|(a, b, c)| micros(&[1 << a, 1 << b, 1 << c], crop));
        assert!(micros(&found, crop) <= 1.05 * grid.fold(f64::MAX, f64::min), "{found:?} for {crop:?}");
        assert!(searched.len() < 150, "{} of 512 shapes were tried", searched.len());
    }
}

#[test]
fn one_layout_out_of_many_is_no_advice_and_few_trials_give_no_interval() {
    let advice = ask(&FakeHost::new(|_| Ok(400)), 2, SMALL, USUAL).advice;
    assert!(advice.verdict.starts_with("Too little was measured to give advice"), "{}", advice.verdict);
    assert!(advice.winner.unwrap().details.unwrap().interval.is_none());
}

#[test]
fn a_move_is_advised_only_where_it_gains_enough() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("x.h5");
    let rows = ndarray::Array2::<u8>::zeros((1000, 4));
    hdf5_metno::File::create(&file).unwrap().new_dataset_builder().chunk((50, 4)).with_data(&rows).create("x").unwrap();
    let advice = |others: u64, backends: &str| {
        let time = move |trial: &FakeTrial| {
            let params = &trial.case.params;
            let is_present = trial.case.backend == "hdf5" && params.layout.chunk[0] == 50;
            Ok(params.reading.batches.unwrap_or(1) * if is_present { 100 } else { others })
        };
        ask(&FakeHost::new(time), 600, &format!("data = '{}'\nbackend = {backends}", file.display()), USUAL).advice
    };
    let [small, large, loss] = [advice(85, "['hdf5', 'npy']"), advice(20, "['hdf5', 'npy']"), advice(880, "'npy'")];
    assert!(small.keep && small.verdict.starts_with("Keep what you have"), "{}", small.verdict);
    assert!(
        !large.keep
            && large.verdict.starts_with("Copy x.h5")
            && ["4.9", "5.0"].iter().any(|gain| large.verdict.contains(&format!("{gain} times as fast"))),
        "{}",
        large.verdict
    );
    assert!(loss.verdict.starts_with("What you have is 8.8 times as fast"), "{}", loss.verdict);
}
