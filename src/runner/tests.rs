//! The order of trials, time limits and the gate, with fake workers.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use indicatif::ProgressBar;
use itertools::Itertools;
use tempfile::TempDir;

use super::testing::{FakeHost, FakeTrial};
use super::{GatedCase, Host, Preview, Renewal, Runner, Task, gate, interleave, peak_space};
use crate::analysis::{Finding, GateRule, Verdict};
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
            backend: Backend::in_other_build(name.to_owned()),
            section: None,
            named: true,
            storage: Storage::new(folder.path(), folder.path().to_owned(), None, None).unwrap(),
            input: input.clone(),
            requests: None,
            trials: 4,
            renewal: Renewal::Evenly,
            timeout: Duration::from_secs(10),
            start_by: None,
            as_program: false,
            in_place: None,
            meaning: None,
            keep: false,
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

/// The processes of a case's trials, where each warm-up takes `start` milliseconds and each trial 10.
fn processes(renewal: Renewal, trials: usize, start: u64, limit: Option<Duration>) -> Vec<u32> {
    let (host, (tasks, _folder)) =
        (FakeHost::new(move |trial| Ok(if trial.number == 0 { start } else { 10 })), tasks(&["a"]));
    let (_, records) = run(&host, &[Task { trials, renewal, ..tasks[0].clone() }], limit);
    let processes = records[0].trials.iter().map(|trial| trial.process.unwrap()).collect_vec();
    let warm_ups = host.trials.borrow().iter().filter(|trial| trial.number == 0).count();
    assert_eq!(processes.iter().unique().count(), warm_ups);
    processes
}

#[test]
fn a_run_spreads_its_trials_over_processes_whose_starts_do_not_use_up_the_time_limit() {
    assert_eq!(processes(Renewal::Evenly, 8, 100, None), [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(processes(Renewal::Evenly, 12, 9000, None), [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]);
    assert_eq!(processes(Renewal::Evenly, 100, 100, None)[93..97], [18, 18, 19, 19]);
    assert_eq!(processes(Renewal::Evenly, 5, 100, None), [0; 5]);
    assert_eq!(processes(Renewal::Sparingly, 10, 100, None), [0, 0, 1, 1, 2, 3, 3, 4, 4, 5]);
    assert_eq!(processes(Renewal::Sparingly, 10, 4000, None), [0; 10]);
}

#[test]
fn trials_against_the_clock_soon_have_six_processes_and_start_none_too_late() {
    let found = processes(Renewal::ByTime, 1000, 400, Some(Duration::from_secs(4)));
    assert_eq!((found.last(), found.iter().filter(|&&process| process == 0).count()), (Some(&5), 6));
}

/// Gates each backend within `seconds` in all. The fake builds are called `old` and `new`.
fn gated(host: &FakeHost, backends: &[&str], most_pairs: usize, seconds: Option<u64>) -> Vec<Finding> {
    let ((tasks, _folder), rule) = (tasks(backends), GateRule { threshold: 0.05, cases: backends.len() });
    let [old, new] = ["old", "new"].map(|name| host.build(Some(Path::new(name))));
    let mut cases = tasks.iter().map(|task| GatedCase::new([(&*old, task), (&*new, task)], most_pairs)).collect_vec();
    let until = seconds.map(|seconds| clock::now() + Duration::from_secs(seconds));
    gate(&Runner::new(host, "paired"), &mut cases, &rule, until, &ProgressBar::hidden()).unwrap();
    cases.into_iter().map(|case| case.conclude(&rule).unwrap().0).collect()
}

#[test]
fn the_gate_stops_when_a_case_is_clear_and_each_side_goes_first_equally_often() {
    for (percent, verdict, groups) in
        [(100, Verdict::Unchanged, 12), (120, Verdict::Regressed, 18), (80, Verdict::Improved, 18)]
    {
        let host = FakeHost::new(move |trial| Ok(if trial.build == "old" { 100 } else { percent } + trial.number));
        let finding = gated(&host, &["a"], usize::MAX, None).remove(0);
        assert_eq!((finding.verdict, finding.change.unwrap().processes), (verdict, groups));
        let timed = host.trials.borrow().iter().filter(|trial| trial.number > 0).cloned().collect_vec();
        assert_eq!((timed.len(), host.trials.borrow().len()), (4 * groups, 6 * groups));
        assert!(timed.chunks(4).all(|group| group[0].build == group[3].build && group[0].build != group[1].build));
    }
}

#[test]
fn the_sides_of_a_gate_prepare_and_verify_at_once_but_are_timed_alone() {
    let host = FakeHost::new(|_| Ok(100));
    gated(&host, &["a"], usize::MAX, None);
    let trials = host.trials.borrow();
    assert!(!trials.is_empty() && trials.iter().all(|trial| trial.others_at_work == 0));
    // The two trials of a pair overlap twice.
    assert_eq!(host.overlaps.get(), trials.len());
}

/// A host on which the candidate of the backend `doubtful` varies widely round the threshold.
fn with_a_doubtful_case(warm_up: u64) -> FakeHost {
    let processes = std::cell::Cell::new(0);
    FakeHost::new(move |trial| {
        let is_doubtful = trial.case.backend == "doubtful" && trial.build == "new";
        processes.set(processes.get() + u64::from(is_doubtful && trial.number == 0));
        let time = if is_doubtful { 85 + processes.get() * 17 % 41 } else { 100 };
        Ok(if trial.number == 0 { warm_up } else { time })
    })
}

#[test]
fn the_time_that_clear_cases_leave_goes_to_the_one_in_doubt() {
    for backends in [["doubtful", "a", "b"], ["a", "b", "doubtful"]] {
        let (host, start) = (with_a_doubtful_case(100), clock::now());
        let findings = gated(&host, &backends, usize::MAX, Some(90));
        assert!((89..=90).contains(&clock::since(start).as_secs()), "{:?}", clock::since(start));
        for (backend, finding) in backends.into_iter().zip(findings) {
            let (verdict, groups) =
                if backend == "doubtful" { (Verdict::Inconclusive, 78..88) } else { (Verdict::Unchanged, 12..13) };
            assert!(finding.verdict == verdict && groups.contains(&finding.change.unwrap().processes), "{finding:?}");
        }
    }
}

#[test]
fn slow_starts_get_more_pairs_but_never_so_many_that_too_few_groups_fit() {
    let counts = |most_pairs, seconds| {
        let change = gated(&with_a_doubtful_case(700), &["doubtful"], most_pairs, seconds)[0].change.unwrap();
        (change.processes, change.pairs)
    };
    assert_eq!(counts(22, None), (11, 22));
    let (groups, pairs) = counts(usize::MAX, Some(1));
    assert!(groups == 11 && pairs > 4 * groups, "{pairs} pairs in {groups} groups");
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
