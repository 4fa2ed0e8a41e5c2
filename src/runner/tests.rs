//! The order of trials, time limits and the gate, with fake workers.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use indicatif::ProgressBar;
use itertools::Itertools;
use tempfile::TempDir;

use super::testing::{FakeHost, FakeTrial};
use super::{Host, Preview, Runner, Task, gate, interleave, peak_space};
use crate::analysis::{GateRule, Verdict};
use crate::base::error::{Error, ErrorKind, Result};
use crate::data::{Dtype, Requests};
use crate::formats::Backend;
use crate::model::record::{Record, Status};
use crate::model::{Case, testing};
use crate::source::{GeneratedData, Generator, Input, Labels};
use crate::storage::Storage;
use crate::sys::clock;
use crate::workload::Workload;

/// A write of 100 rows of 3 bytes by each backend, in 4 trials and 10 seconds, and the folder for their stores.
fn tasks(backends: &[&str]) -> (Vec<Task>, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let (generator, labels) = (Generator::Random, Labels::Classes);
    let data =
        GeneratedData { generator, rows: 100, shape: vec![2], dtype: Dtype::U8, seed: 0, labels, memory: 1 << 20 };
    let input = Arc::new(Input::generated(data, 10));
    let task = |&name: &&str| {
        let mut case = testing::record(name, &[]).case;
        case.params.reading.workers = 1;
        Task {
            case,
            backend: Backend::InOtherBuild(name.to_owned()),
            section: None,
            named: true,
            storage: Storage::new(folder.path(), folder.path().to_owned(), None, None).unwrap(),
            input: input.clone(),
            requests: None,
            trials: 4,
            timeout: Duration::from_secs(10),
            start_by: None,
            as_program: false,
            keep: false,
            python: None,
        }
    };
    (backends.iter().map(task).collect(), folder)
}

fn run(host: &FakeHost, tasks: &[Task], limit: Option<Duration>) -> (Result<()>, Vec<Record>) {
    let (mut records, until) = (Vec::new(), limit.map(|limit| clock::now() + limit));
    let result = interleave(&Runner::new(host, "interleaved"), tasks, until, |_, record| {
        records.push(record);
        Ok(())
    });
    (result, records.into_iter().sorted_by_key(|record| record.case.backend.clone()).collect())
}

#[test]
fn every_round_has_each_case_once_and_the_warm_up_is_not_kept() {
    let (host, (tasks, folder)) = (FakeHost::new(|trial| Ok(100 + trial.number)), tasks(&["a", "b", "c"]));
    let (_, records) = run(&host, &tasks, None);
    for (number, round) in (0..).zip(host.trials.borrow().chunks(3)) {
        assert!(
            round.iter().all(|trial| trial.number == number) && round.iter().map(|trial| &trial.case.id).all_unique()
        );
    }
    let times = |record: &Record| record.trials.iter().map(|trial| trial.wall_ns / 1_000_000).collect_vec();
    assert_eq!(records.iter().map(times).collect_vec(), [[101, 102, 103, 104]; 3]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_case_is_charged_only_for_its_own_time() {
    let time = |trial: &FakeTrial| Ok(if trial.case.backend == "slow" { 2100 } else { 1900 });
    let (_, records) = run(&FakeHost::new(time), &tasks(&["quick", "slow"]).0, None);
    assert_eq!((records[0].status, records[0].trials.len()), (Status::Ok, 4));
    assert!(records[1].trials.is_empty() && records[1].reason.as_ref().unwrap().contains("timed out after 10 s"));
}

#[test]
fn an_error_ends_its_own_case_with_its_own_kind() {
    let time = |trial: &FakeTrial| match (trial.case.backend.as_str(), trial.number) {
        ("a", 0) => Err(Error::unsupported("no")),
        ("b", 3) => Err(Error::failed("broken")),
        _ => Ok(1),
    };
    let (result, records) = run(&FakeHost::new(time), &tasks(&["a", "b", "c"]).0, None);
    let ends = records.iter().map(|record| (record.status, record.trials.len())).collect_vec();
    assert!(result.is_ok() && ends == [(Status::Unsupported, 0), (Status::Failed, 0), (Status::Ok, 4)], "{ends:?}");
}

#[test]
fn an_interruption_keeps_the_trials_so_far_and_says_so() {
    let time =
        |trial: &FakeTrial| if trial.number == 3 { Err(Error::new(ErrorKind::Interrupted, "stop")) } else { Ok(1) };
    let (result, records) = run(&FakeHost::new(time), &tasks(&["a", "b"]).0, None);
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Interrupted);
    assert_eq!(
        records.iter().flat_map(|record| &record.warnings).collect_vec(),
        ["interrupted after 2 of 4 trials"; 2]
    );
}

#[test]
fn no_round_starts_that_would_end_too_late() {
    let (_, records) = run(&FakeHost::new(|_| Ok(1000)), &tasks(&["a", "b"]).0, Some(Duration::from_secs(7)));
    assert_eq!(records.iter().map(|record| record.trials.len()).collect_vec(), [2, 2]);
}

#[test]
fn the_gate_takes_fresh_workers_for_every_five_pairs_and_confirms_an_alarm() {
    for (percent, verdict, pairs) in
        [(100, Verdict::Unchanged, 30), (120, Verdict::Regressed, 60), (80, Verdict::Improved, 30)]
    {
        let host = FakeHost::new(move |trial| Ok(if trial.build == "old" { 100 } else { percent } + trial.number));
        let ((tasks, _folder), rule) = (tasks(&["a"]), GateRule { threshold: 0.05, cases: 1, most: 120 });
        let builds = [host.build(Some(Path::new("old"))), host.build(None)];
        let gated =
            gate(&Runner::new(&host, "paired"), &tasks[0], [&*builds[0], &*builds[1]], &rule, &ProgressBar::hidden());
        let finding = gated.unwrap().0;
        assert_eq!((finding.verdict, finding.change.unwrap().pairs), (verdict, pairs));
        assert_eq!(host.trials.borrow().iter().filter(|trial| trial.number == 0).count(), 2 * pairs / 5);
    }
}

#[test]
fn the_stores_of_reads_are_there_together_and_those_of_writes_in_turn() {
    let (mut tasks, _folder) = tasks(&["a", "b", "c", "d"]);
    let peak = |tasks: &[Task]| peak_space(tasks, &tasks.iter().map(Preview::of).collect_vec());
    assert_eq!(peak(&tasks), 300);
    for task in &mut tasks[..2] {
        task.case = Case::new(Workload::Shuffle, &task.case.backend, task.case.params.clone(), true);
        task.requests = Some(Arc::new(Requests::Rows(vec![vec![0]])));
    }
    assert_eq!(peak(&tasks), 900);
    tasks[3].keep = true;
    assert_eq!(peak(&tasks), 1200);
}
