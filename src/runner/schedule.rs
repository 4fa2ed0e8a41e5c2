//! The order of trials: shuffled rounds, so that the machine's drift falls on all cases alike.

use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::{CaseRun, Input, Runner, Task};
use crate::backend::RAW;
use crate::base::error::Result;
use crate::base::seed::SeededRng;
use crate::base::text;
use crate::model::record::Record;
use crate::sys::clock;

/// The most cases whose workers and stores are there at once, unless one comparison has more.
const WAVE: usize = 48;

/// A bar on standard error, which shows only on a terminal.
pub(crate) fn progress_bar(steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {elapsed:>3}  {wide_msg}");
    ProgressBar::new(steps).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

fn inputs<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> Vec<&'a Arc<Input>> {
    let mut inputs: Vec<&Arc<Input>> = Vec::new();
    for task in tasks {
        if !inputs.iter().any(|input| Arc::ptr_eq(input, &task.input)) {
            inputs.push(&task.input);
        }
    }
    inputs
}

/// Lets go of the data that none of the `current` tasks needs.
pub(crate) fn release_others(all: &[Task], current: &[&Task]) {
    for input in inputs(all).into_iter().filter(|input| !current.iter().any(|task| Arc::ptr_eq(&task.input, input))) {
        input.release();
    }
}

/// Groups the tasks into waves that fit in memory. Cases measured against one limit stay together.
pub(super) fn waves(tasks: &[Task]) -> Vec<Vec<&Task>> {
    let mut comparisons: Vec<Vec<&Task>> = Vec::new();
    let limit = |task: &Task| (task.case.workload, task.case.params.of_raw());
    for task in tasks {
        match comparisons.iter_mut().find(|others| limit(others[0]) == limit(task)) {
            Some(others) => others.push(task),
            None => comparisons.push(vec![task]),
        }
    }
    // Layouts that have no limit of their own are measured against that of another layout.
    let has_limit = |tasks: &[&Task]| tasks.iter().any(|task| task.case.backend == RAW);
    let work = |tasks: &[&Task]| (tasks[0].case.workload, tasks[0].case.params.work_of_limit(tasks[0].case.workload));
    for index in (0..comparisons.len()).rev() {
        let lends = |others: &Vec<&Task>| has_limit(others) && work(others) == work(&comparisons[index]);
        if let Some(lender) = comparisons.iter().position(lends).filter(|_| !has_limit(&comparisons[index])) {
            let borrowers = std::mem::take(&mut comparisons[index]);
            comparisons[lender].extend(borrowers);
        }
    }
    comparisons.retain(|comparison| !comparison.is_empty());
    let mut waves: Vec<Vec<&Task>> = Vec::new();
    for comparison in comparisons {
        let fits = |wave: &[&Task]| {
            let inputs = inputs(wave.iter().chain(&comparison).copied());
            wave.len() + comparison.len() <= WAVE
                && (inputs.len() == 1 || inputs.iter().map(|input| input.weight()).sum::<f64>() <= 1.0)
        };
        match waves.last_mut() {
            Some(wave) if fits(wave) => wave.extend(comparison),
            _ => waves.push(comparison),
        }
    }
    waves
}

/// Runs every task, and gives `done` each record as its case ends. If the run is interrupted, the
/// cases that have any trials are given as they stand. No round starts that would end after `until`.
pub(crate) fn interleave(
    runner: &Runner,
    tasks: &[Task],
    until: Option<Instant>,
    mut done: impl FnMut(&Task, Record) -> Result<()>,
) -> Result<()> {
    for task in tasks {
        // An error shows in each of the backend's rows.
        let _ = runner.set_up(&task.backend);
    }
    let bar = progress_bar(tasks.iter().map(|task| task.trials as u64 + 1).sum());
    let result = waves(tasks).into_iter().try_for_each(|wave| {
        log::info!("starting {} of the {} cases together", wave.len(), tasks.len());
        release_others(tasks, &wave);
        let mut live = Vec::new();
        let result = rounds(runner, &wave, until, &mut live, &bar, &mut done);
        for (task, run) in live.into_iter().filter(|(_, run)| !run.record().trials.is_empty()) {
            let mut record = run.finish();
            record.warnings.push(format!("interrupted after {} of {} trials", record.trials.len(), task.trials));
            done(task, record)?;
        }
        result
    });
    bar.finish_and_clear();
    result
}

fn rounds<'a>(
    runner: &'a Runner,
    wave: &[&'a Task],
    until: Option<Instant>,
    live: &mut Vec<(&'a Task, CaseRun<'a>)>,
    bar: &ProgressBar,
    done: &mut impl FnMut(&Task, Record) -> Result<()>,
) -> Result<()> {
    let mut retire = |live: &mut Vec<(&Task, CaseRun)>, all: bool| {
        let ended =
            live.extract_if(.., |(task, run)| all || !run.is_alive() || run.record().trials.len() == task.trials);
        ended.collect::<Vec<_>>().into_iter().try_for_each(|(task, run)| {
            bar.inc((task.trials - run.record().trials.len()) as u64);
            done(task, run.finish())
        })
    };
    let announce = |task: &Task| bar.set_message(text::printable(&task.case.id));
    for &task in wave {
        if !live.is_empty() && task.start_by.is_some_and(|last| clock::now() > last) {
            bar.inc(task.trials as u64 + 1);
            continue;
        }
        announce(task);
        live.push((task, runner.start(task)?.numbering_processes_from(0)));
        bar.inc(1);
        retire(live, false)?;
    }
    let mut random = SeededRng::for_schedule();
    let mut last_round = Duration::ZERO;
    while !live.is_empty() {
        for (task, run) in live.iter_mut() {
            let so_far = run.processes();
            let has_time = until.is_none_or(|until| clock::now() + 2 * so_far.start + last_round <= until);
            if has_time && task.renewal.is_due(so_far, run.record().trials.len(), task.trials) {
                announce(task);
                runner.renew(task, run)?;
            }
        }
        let began = clock::now();
        let mut order: Vec<usize> = (0..live.len()).collect();
        random.shuffle(&mut order);
        for index in order {
            let (task, run) = &mut live[index];
            announce(task);
            bar.inc(run.trial()?.is_some().into());
        }
        last_round = clock::since(began);
        retire(live, until.is_some_and(|until| clock::now() + last_round > until))?;
    }
    Ok(())
}
