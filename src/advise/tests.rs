//! The search and its budget, with fake workers.

use std::time::Duration;

use super::Adviser;
use crate::analysis::advice::{Goal, rank};
use crate::data::Codec;
use crate::formats::Registry;
use crate::model::record::{Record, Status};
use crate::plan::{Planner, sections_of};
use crate::runner::Runner;
use crate::runner::testing::{FakeHost, FakeTrial};
use crate::sys::clock;
use crate::workload::Workload;

struct Advice {
    winner: Record,
    searched: Vec<Record>,
    finalists: Vec<Record>,
    /// The share of the budget that it took.
    spent: f64,
}

/// Advice on shuffling 1000 rows from HDF5 or Zarr, in `seconds`.
fn advise(host: &FakeHost, seconds: u64, max_size: Option<u64>) -> Advice {
    let (folder, registry) = (tempfile::tempdir().unwrap(), Registry::built_in());
    let suite = "workload = 'shuffle'\nbackend = ['hdf5', 'zarr']\nrows = 1000\nshape = 4\nbatch = 1000";
    let mut options = sections_of(suite).unwrap().remove(0).options;
    options.running.dir = Some(folder.path().to_owned());
    let goal = Goal { workload: Workload::Shuffle, max_size, max_files: None, write_weight: 0.0, rows: 1000 };
    let (runner, start, budget) = (Runner::new(host, "interleaved"), clock::now(), Duration::from_secs(seconds));
    let mut adviser =
        Adviser { planner: Planner::new(&registry), runner: &runner, options, goal: goal.clone(), start, budget };
    let (mut searched, mut finalists) = (Vec::new(), Vec::new());
    let mut keep_searched = |record: &Record| {
        searched.push(record.clone());
        Ok(())
    };
    let mut keep_finalist = |record| {
        finalists.push(record);
        Ok(())
    };
    adviser.run(&mut keep_searched, &mut keep_finalist).unwrap();
    let winner = rank(&finalists, &goal)[0].entry.record.clone();
    Advice { winner, searched, finalists, spent: clock::since(start).div_duration_f64(budget) }
}

fn layout(record: &Record) -> (&str, u64, Codec) {
    (&record.case.backend, record.case.params.layout.chunk[0], record.case.params.layout.codec)
}

#[test]
fn the_search_walks_to_the_best_layout_and_the_finalists_are_measured_afresh() {
    let advice = advise(&FakeHost::usual(), 120, None);
    assert_eq!(layout(&advice.winner), ("hdf5", 10, Codec::None));
    assert_eq!(layout(&advice.searched[0]), ("hdf5", 100, Codec::None));
    assert!(advice.winner.trials.len() > 12 && advice.searched.iter().all(|record| record.trials.len() <= 3));
    for backend in ["raw", "zarr"] {
        assert!(advice.finalists.iter().any(|record| record.case.backend == backend), "{backend}");
    }
}

#[test]
fn the_budget_is_used_and_kept() {
    for seconds in [20, 120, 600] {
        let spent = advise(&FakeHost::usual(), seconds, None).spent;
        assert!((0.7..=1.0).contains(&spent), "{spent} of {seconds} s");
    }
}

#[test]
fn a_limit_on_size_makes_a_slower_layout_win() {
    assert_ne!(layout(&advise(&FakeHost::usual(), 120, Some(300_000)).winner).2, Codec::None);
}

#[test]
fn a_layout_that_hangs_costs_only_its_share_of_the_budget() {
    let time = |trial: &FakeTrial| Ok(if trial.case.backend == "hdf5" { 3_600_000 } else { trial.usual_time() });
    let advice = advise(&FakeHost::new(time), 120, None);
    assert_eq!((advice.searched[0].status, layout(&advice.winner).0), (Status::Failed, "zarr"));
    assert!(advice.spent <= 1.0, "{}", advice.spent);
}
