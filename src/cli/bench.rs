//! `cargo bench`: a suite's cases as Criterion benchmarks.
//!
//! Criterion cannot interleave. So the backends of one configuration run back to back, between two
//! measurements of the limit, which show whether the machine drifted meanwhile.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput};
use itertools::Itertools;

use crate::analysis::Entry;
use crate::backend::RAW;
use crate::base::console::{self, say};
use crate::base::error::Result;
use crate::cli::run::Results;
use crate::cli::{self, Exit};
use crate::data::Codec;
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

fn group_name(task: &Task) -> String {
    let params = &task.case.params;
    let name =
        format!("{}/{}x{}", task.case.workload, params.layout.batch, params.data.rows.div_ceil(params.layout.batch));
    let extras = [
        (params.layout.chunk[0] != params.layout.batch).then(|| format!("chunk{}", params.layout.chunk[0])),
        params.layout.shard.as_ref().map(|shard| format!("shard{}", shard[0])),
        params.running.dir.clone(),
        (params.reading.workers > 1).then(|| format!("workers{}", params.reading.workers)),
        (params.layout.codec != Codec::None).then(|| params.layout.codec.to_string().replace(':', "")),
    ];
    std::iter::once(name).chain(extras.into_iter().flatten()).join("-")
}

/// Offers one case to Criterion. Its worker starts only if Criterion runs it.
fn measure(group: &mut BenchmarkGroup<WallTime>, name: &str, runner: &Runner, task: &Task) -> Result<Option<Record>> {
    let mut run: Option<CaseRun> = None;
    let mut trial = || {
        let run = match &mut run {
            Some(run) => Some(run),
            none => runner.start(task).ok().map(|started| none.insert(started)),
        };
        match run.map(CaseRun::trial) {
            Some(Ok(Some(trial))) => Duration::from_nanos(trial.wall_ns),
            _ => resume_unwind(Box::new(Abandoned)),
        }
    };
    let ran = catch_unwind(AssertUnwindSafe(|| {
        group.bench_function(name, |bencher| bencher.iter_custom(|count| (0..count).map(|_| trial()).sum()));
    }));
    match ran {
        Err(panic) if !panic.is::<Abandoned>() => resume_unwind(panic),
        _ => interrupt::check()?,
    }
    let record = run.map(CaseRun::finish);
    if let Some(Record { status, reason: Some(reason), .. }) = &record {
        say!("\n{}/{name} is {status}: {reason}\n", group_name(task));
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
    runner: &Runner,
    tasks: &[&'a Task],
    records: &mut Vec<(&'a Task, Record)>,
) -> Result<()> {
    let last = tasks[tasks.len() - 1];
    let mut group = criterion.benchmark_group(group_name(last));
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
    let registry = cli::with_files(registry, &mut sections)?;
    let plan = plan::plan(&sections, &registry)?;
    console::warn(&plan.warnings);
    let tasks = plan.tasks;
    let options = &sections[0].options;
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .nresamples(10_000)
        .configure_from_args();
    // Without `--bench`, which cargo passes, Criterion only tries each benchmark once.
    let given =
        |flag: &str| std::env::args_os().any(|argument| argument.to_string_lossy().split('=').next() == Some(flag));
    let measuring = given("--bench") && !given("--test");

    interrupt::catch()?;
    let runner = Runner::new(&ThisMachine, "sequential");
    let folder = options.running.out.as_deref().unwrap_or(Path::new("results/latest"));
    let (mut results, mut exit) = (None, Exit::Fine);
    let key = |task: &&Task| (task.case.workload, task.case.params.of_raw());
    let ran = tasks.iter().chunk_by(key).into_iter().try_for_each(|(_, tasks)| {
        let mut records = Vec::new();
        let compared = compare(&mut criterion, &runner, &tasks.collect_vec(), &mut records);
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
        if given("--output-format") {
            say!("\n{table}");
            Ok(())
        } else {
            console::print(format!("\n{table}"))
        }
    };
    let concluded = results.map_or(Ok(exit), |results: Results| results.conclude(show));
    ran.and(concluded)
}
