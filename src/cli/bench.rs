//! `cargo bench`: a suite's cases as Criterion benchmarks.
//!
//! Criterion cannot interleave. So the backends of one configuration run back to back, between two
//! measurements of the limit, which show whether the machine drifted meanwhile.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

use criterion::measurement::WallTime;
use criterion::{Bencher, BenchmarkGroup, Criterion, SamplingMode, Throughput};

use super::bench_ids::{Group, groups};
use crate::analysis::Entry;
use crate::backend::RAW;
use crate::base::console::{self, say};
use crate::base::error::Result;
use crate::cli::run::Results;
use crate::cli::{self, Exit};
use crate::formats::Registry;
use crate::model::record::{Record, Status};
use crate::plan;
use crate::report;
use crate::runner::{CaseRun, Runner, Task, ThisMachine};
use crate::sys::interrupt;

/// How far the limit may move during one configuration before its ranking is in doubt.
const DRIFT: f64 = 0.2;

/// Unwinds out of Criterion, which has no other way to give up on one benchmark.
struct Abandoned;

/// The most wall time that one of Criterion's iterations stands for.
///
/// Criterion warns unless a sample has two iterations or more, which for a slow case would double the
/// trials. So a sample runs as many trials as fit in the time of its iterations, and at least one.
/// It reports their mean for each iteration.
const PACE: Duration = Duration::from_millis(40);

/// A case that takes this long to start is planned for as if its trials took [`PACE`] or more.
const SLOW_START: Duration = Duration::from_millis(400);

/// Whether Criterion was given this flag.
fn is_given(flag: &str) -> bool {
    std::env::args_os().any(|argument| argument.to_string_lossy().split('=').next() == Some(flag))
}

/// Takes Criterion's samples of one case.
struct Sampler<'a> {
    runner: &'a Runner<'a>,
    task: &'a Task,
    /// It starts only if Criterion runs the case.
    run: Option<CaseRun<'a>>,
    /// The iterations of the next call, if Criterion is still warming up. It starts with one, and doubles.
    warm_up_count: u64,
}

impl Sampler<'_> {
    /// A trial's own time, and the wall time that it cost with its preparation and its verification.
    fn trial(&mut self) -> (Duration, Duration) {
        let run = match &mut self.run {
            Some(run) => Some(run),
            none => self.runner.start(self.task).ok().map(|started| none.insert(started)),
        };
        let start = Instant::now();
        match run.map(CaseRun::trial) {
            Some(Ok(Some(trial))) => (Duration::from_nanos(trial.wall_ns), start.elapsed()),
            _ => resume_unwind(Box::new(Abandoned)),
        }
    }

    fn sample(&mut self, bencher: &mut Bencher) {
        // Starting a case warms it up. If that was slow, Criterion's own warm-up, whose times it discards, needs no trial.
        if self.run.is_none()
            && is_given("--bench")
            && !["--test", "--quick", "--warm-up-time"].into_iter().any(is_given)
        {
            let start = Instant::now();
            self.run = self.runner.start(self.task).ok();
            if start.elapsed() > SLOW_START && self.run.as_ref().is_some_and(CaseRun::is_alive) {
                self.warm_up_count = 0;
                return bencher.iter_custom(|_| {
                    std::thread::sleep(PACE);
                    PACE
                });
            }
        }
        // Criterion plans by the wall time inside `iter_custom`, which must not exceed the pace.
        let (mut total, cost) = self.trial();
        bencher.iter_custom(|count| {
            let (start, allowed) = (Instant::now(), cost.min(PACE).mul_f64(count as f64));
            let trials = (allowed.div_duration_f64(cost).round() as u64).clamp(1, count);
            total += (1..trials).map(|_| self.trial().0).sum::<Duration>();
            let is_warm_up = count == self.warm_up_count;
            self.warm_up_count = if is_warm_up { count * 2 } else { 0 };
            if is_warm_up {
                std::thread::sleep(allowed.saturating_sub(start.elapsed()));
            }
            total.mul_f64(count as f64 / trials as f64)
        });
    }
}

/// Offers one case to Criterion.
fn measure<'a>(
    group: &mut BenchmarkGroup<WallTime>,
    name: &str,
    runner: &'a Runner<'a>,
    task: &'a Task,
) -> Result<Option<Record>> {
    let mut sampler = Sampler { runner, task, run: None, warm_up_count: 1 };
    let ran = catch_unwind(AssertUnwindSafe(|| {
        group.bench_function(name, |bencher| sampler.sample(bencher));
    }));
    match ran {
        Err(panic) if !panic.is::<Abandoned>() => resume_unwind(panic),
        _ => interrupt::check()?,
    }
    let record = sampler.run.map(CaseRun::finish);
    if let Some(Record { status, reason: Some(reason), .. }) = &record {
        say!("\n{} is {status}: {reason}\n", task.case.id);
    }
    Ok(record)
}

/// Merges the limit's second measurement into its first, and returns a warning if they disagree.
fn merge(before: &mut Record, after: Record) -> Option<String> {
    let medians = [&*before, &after].map(|record| Entry::new(record).time.map(|time| time.median));
    if after.status == Status::Ok {
        before.trials.extend(after.trials);
    } else {
        *before = after;
    }
    let change = medians[1]? / medians[0]? - 1.0;
    (change.abs() > DRIFT).then(|| {
        format!(
            "moved by {:+.0}% while these backends ran, so their order is in doubt; `arraybench run` interleaves them",
            change * 100.0
        )
    })
}

fn compare<'a>(
    criterion: &mut Criterion,
    runner: &'a Runner<'a>,
    Group { name, tasks }: &Group<'a>,
    records: &mut Vec<(&'a Task, Record)>,
) -> Result<()> {
    let last = tasks[tasks.len() - 1];
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    if let Some(size) = last.logical_bytes() {
        group.throughput(Throughput::BytesDecimal(size));
    }
    for &task in tasks {
        records.extend(measure(&mut group, &task.case.series(), runner, task)?.map(|record| (task, record)));
    }
    if let Some(&limit) = tasks.iter().find(|task| task.case.backend == RAW)
        && let Some(after) = measure(&mut group, &format!("{RAW}-again"), runner, limit)?
    {
        match records.iter_mut().find(|(_, record)| record.case == after.case) {
            Some((_, before)) if before.status != Status::Ok => {}
            Some((_, before)) => {
                let drift = merge(before, after);
                console::warn(drift.as_ref().map(|drift| format!("{RAW} {drift}")).as_slice());
                before.warnings.extend(drift);
            }
            None => records.push((limit, after)),
        }
    }
    Ok(())
}

pub(crate) fn main(registry: &Registry, suite: &str) -> Result<Exit> {
    report::register_fonts()?;
    cli::start_logging(0);
    let mut sections = plan::sections_of(suite)?;
    let registry = cli::with_files(registry, &mut sections, None)?;
    let plan = plan::plan(&sections, &registry)?;
    console::warn(&plan.warnings);
    let tasks = plan.tasks;
    let options = &sections[0].options;
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(PACE / 2)
        .measurement_time(Duration::from_millis(600))
        // Criterion's plots of the resamples would otherwise take a minute.
        .nresamples(2000)
        .configure_from_args();
    // Without `--bench`, which cargo passes, Criterion only tries each benchmark once.
    let measuring = is_given("--bench") && !is_given("--test");

    interrupt::catch()?;
    let runner = Runner::new(&ThisMachine, "sequential");
    let folder = options.running.out.as_deref().unwrap_or(Path::new("results/latest"));
    let (mut results, mut exit) = (None, Exit::Fine);
    let ran = groups(&tasks).iter().try_for_each(|group| {
        let mut records = Vec::new();
        let compared = compare(&mut criterion, &runner, group, &mut records);
        for (task, record) in records {
            if measuring {
                if let Some(results) = &mut results { results } else { results.insert(Results::start(folder)?) }
                    .add(task, record)?;
            } else if task.fails_with(record.status) {
                exit = Exit::Failed;
            }
        }
        compared
    });
    drop(runner);
    if ran.is_ok() {
        criterion.final_summary();
    }
    // Tools that parse the bencher format want standard output to themselves.
    let show = |table: String| {
        if is_given("--output-format") {
            say!("\n{table}");
            Ok(())
        } else {
            console::print(format!("\n{table}"))
        }
    };
    let concluded = results.map_or(Ok(exit), |results: Results| results.conclude(show));
    ran.and(concluded)
}
