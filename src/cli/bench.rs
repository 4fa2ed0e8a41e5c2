//! `cargo bench`: a suite's cases as Criterion benchmarks.
//!
//! Criterion takes one benchmark's samples after another, so the machine's drift would decide close rankings. The
//! trials are therefore interleaved first, as in `run`. Criterion then gets each trial as one sample, for its
//! statistics, its plots and its baselines.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{Bencher, BenchmarkGroup, Criterion, SamplingMode, Throughput};
use itertools::Itertools;

use super::bench_ids::{Group, groups};
use crate::analysis::Entry;
use crate::base::console::{self, say};
use crate::base::error::Result;
use crate::base::text;
use crate::cli::run::Results;
use crate::cli::{self, Exit};
use crate::formats::Registry;
use crate::model::record::Record;
use crate::plan;
use crate::report;
use crate::runner::{self, CaseRun, Renewal, Runner, Task, ThisMachine};
use crate::sys::interrupt;

/// The fewest samples that Criterion takes.
const FEWEST_SAMPLES: usize = 10;
const QUICK_TRIALS: usize = 3;

/// Unwinds out of Criterion, which has no other way to leave one benchmark.
struct Left;

/// Whether Criterion was given this flag.
fn is_given(flag: &str) -> bool {
    std::env::args_os().any(|argument| argument.to_string_lossy().split('=').next() == Some(flag))
}

/// The value of Criterion's `--sample-size`.
fn sample_size() -> Option<usize> {
    let arguments: Vec<_> = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    let mut words = arguments.iter().flat_map(|argument| argument.splitn(2, '='));
    words.find(|&word| word == "--sample-size").and(words.next())?.parse().ok()
}

/// Offers a case to Criterion, which calls `routine` unless its arguments leave the case out.
fn offer(group: &mut BenchmarkGroup<WallTime>, task: &Task, routine: impl FnMut(&mut Bencher)) -> Result<()> {
    let offered = catch_unwind(AssertUnwindSafe(|| {
        group.bench_function(task.case.series(), routine);
    }));
    match offered {
        Err(panic) if !panic.is::<Left>() => resume_unwind(panic),
        _ => interrupt::check(),
    }
}

/// The cases that Criterion's filter selects. It tells that only by starting each.
fn selected(groups: &[Group]) -> Result<Vec<Task>> {
    let mut criterion = Criterion::default().configure_from_args().without_plots();
    let mut tasks = Vec::new();
    for Group { name, tasks: all } in groups {
        let mut group = criterion.benchmark_group(name);
        for &task in all {
            offer(&mut group, task, |_| {
                tasks.push(task.clone());
                resume_unwind(Box::new(Left))
            })?;
        }
    }
    Ok(tasks)
}

/// Runs a trial for each of Criterion's iterations, and keeps no results. This is how it tests and profiles.
fn run_live(criterion: &mut Criterion, runner: &Runner, groups: &[Group]) -> Result<Exit> {
    let mut exit = Exit::Fine;
    for Group { name, tasks } in groups {
        let mut group = criterion.benchmark_group(name);
        for &task in tasks {
            let mut run = None;
            offer(&mut group, task, |bencher| {
                run = run.take().or_else(|| runner.start(task).ok());
                let mut trial = || match run.as_mut().map(CaseRun::trial) {
                    Some(Ok(Some(trial))) => Duration::from_nanos(trial.wall_ns),
                    _ => resume_unwind(Box::new(Left)),
                };
                bencher.iter_custom(|count| (0..count).map(|_| trial()).sum());
            })?;
            if let Some(Record { status, reason: Some(reason), .. }) = run.map(CaseRun::finish) {
                say!("\n{} is {status}: {reason}\n", task.case.id);
                exit = if task.fails_with(status) { Exit::Failed } else { exit };
            }
        }
    }
    Ok(exit)
}

/// Gives Criterion each trial of a case as a sample, or with `--quick` their median as its only one.
fn replay(group: &mut BenchmarkGroup<WallTime>, task: &Task, record: &Record) -> Result<()> {
    /// The time that handing over a sample takes. Criterion plans its iterations by that, and warns unless a sample has several.
    const PACE: Duration = Duration::from_millis(1);
    let Some(time) = Entry::new(record).time else { return Ok(()) };
    let mut samples: Vec<_> = record.trials.iter().map(|trial| Duration::from_nanos(trial.wall_ns)).collect();
    group.sample_size(samples.len().max(FEWEST_SAMPLES)).warm_up_time(PACE / 2);
    if is_given("--quick") {
        samples = vec![Duration::from_nanos(time.median as u64)];
        group.measurement_time(PACE / 2);
    } else {
        group.measurement_time(PACE * 50 * samples.len() as u32);
    }
    // Its warm-up takes one sample, which comes round again as the last.
    let mut samples = samples.into_iter().cycle();
    offer(group, task, |bencher| {
        bencher.iter_custom(|count| {
            std::thread::sleep(PACE);
            samples.next().unwrap_or_default() * count as u32
        });
    })
}

fn replay_all(criterion: &mut Criterion, groups: &[Group], records: &[Record]) -> Result<()> {
    for Group { name, tasks } in groups {
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat);
        if let Some(size) = tasks[tasks.len() - 1].logical_bytes() {
            group.throughput(Throughput::BytesDecimal(size));
        }
        for task in tasks {
            let record = records.iter().find(|record| record.case == task.case);
            record.map_or(Ok(()), |record| replay(&mut group, task, record))?;
        }
    }
    criterion.final_summary();
    Ok(())
}

pub(crate) fn main(registry: &Registry, suite: &str) -> Result<Exit> {
    report::register_fonts()?;
    cli::start_logging(0);
    let mut sections = plan::sections_of(suite)?;
    let registry = cli::with_files(registry, &mut sections, None)?;
    let plan = plan::plan(&sections, &registry)?;
    console::warn(&plan.warnings);
    let groups = groups(&plan.tasks);
    // Criterion's plots of the resamples would otherwise take a minute.
    let mut criterion = Criterion::default().nresamples(2000).configure_from_args();

    interrupt::catch()?;
    let runner = Runner::new(&ThisMachine, "interleaved");
    // Without `--bench`, which cargo passes, Criterion only tries each benchmark once.
    if !is_given("--bench") || ["--test", "--list", "--profile-time", "--load-baseline"].into_iter().any(is_given) {
        return run_live(&mut criterion, &runner, &groups);
    }
    let has_arguments = std::env::args_os().len() > 2;
    let mut tasks = if has_arguments {
        selected(&groups)?
    } else {
        groups.iter().flat_map(|group| &group.tasks).copied().cloned().collect()
    };
    if tasks.is_empty() {
        return Ok(Exit::Fine);
    }
    for task in &mut tasks {
        let samples = sample_size().unwrap_or(task.trials).max(FEWEST_SAMPLES);
        task.trials = if is_given("--quick") { QUICK_TRIALS } else { samples };
        // A write, or a read from S3, mostly waits for the storage, and so owes little to its process's luck.
        let is_in_memory = task.requests.is_some() && task.case.params.running.dir.is_none();
        task.renewal = if is_in_memory { Renewal::Sparingly } else { Renewal::ForMemory };
    }
    say!("Measuring {} in interleaved trials.", text::counted(tasks.len() as u64, "case"));
    let mut results =
        Results::start(sections[0].options.running.out.as_deref().unwrap_or(Path::new("results/latest")))?;
    let ran = runner::interleave(&runner, &tasks, None, |task, mut record| {
        if record.trials.iter().map(|trial| trial.process).all_equal() {
            record.trials.iter_mut().for_each(|trial| trial.process = None);
        }
        results.add(task, record)
    });
    drop(runner);
    let ran = ran.and_then(|()| replay_all(&mut criterion, &groups, &results.records));
    // Tools that parse the bencher format want standard output to themselves.
    let concluded = results.conclude(|table| {
        if is_given("--output-format") {
            say!("\n{table}");
            Ok(())
        } else {
            console::print(format!("\n{table}"))
        }
    });
    ran.and(concluded)
}
