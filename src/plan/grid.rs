//! Expanding grids of options into tasks.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::{Itertools, iproduct};

use super::data::Inputs;
use super::options::{Shape, Shard, optional, or};
use super::sampling::{self, Drawer, Drawn};
use super::{Options, Section};
use crate::backend::{RAW, Tuning};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text;
use crate::data::{Codec, Field, Requests};
use crate::formats::Registry;
use crate::model::{CacheState, Case, Params, SyncMode};
use crate::runner::{self, Task};
use crate::source::RowStream;
use crate::storage::{Location, Storage};
use crate::sys::machine;
use crate::workload::Workload;

const MOST_CASES: usize = 2000;
/// The most write calls in a trial, and the most chunks in a field.
const MOST_PIECES: u64 = 100_000_000;

pub(crate) struct Plan {
    pub tasks: Vec<Task>,
    pub warnings: Vec<String>,
}

/// The tasks of all sections, each case once.
pub(crate) fn plan(sections: &[Section], backends: &Registry) -> Result<Plan> {
    let size = sections.iter().map(|section| most_cases(&section.options, backends)).fold(0, usize::saturating_add);
    if size > MOST_CASES {
        return Err(Error::invalid(format!(
            "the grid has {} cases, over the limit of {MOST_CASES}; shorten its lists",
            text::count(size as u64)
        )));
    }
    let (mut planner, mut tasks) = (Planner::new(backends), Vec::new());
    for Section { name, options } in sections {
        let own = planner.tasks(options).map_err(|error| name.iter().fold(error, Error::about))?;
        tasks.extend(own.into_iter().map(|task| Task { section: name.clone(), ..task }));
    }
    let clash = |pair: &[&Task]| pair[0].case.id == pair[1].case.id && pair[0].storage != pair[1].storage;
    if tasks.iter().sorted_by_key(|task| &task.case.id).collect_vec().windows(2).any(clash) {
        return Err(Error::invalid(
            "results cannot tell two folders or two buckets apart; measure each in a run of its own",
        ));
    }
    Ok(Plan { tasks: tasks.into_iter().unique_by(|task| task.case.id.clone()).collect(), warnings: planner.warnings() })
}

/// The product of the lists' lengths, which is known before anything is made.
fn most_cases(options: &Options, backends: &Registry) -> usize {
    let defaults =
        [(options.batch.is_empty(), batches(options).len()), (options.backend.is_empty(), backends.names().len())];
    let lengths = options
        .lists()
        .into_iter()
        .map(|(_, length)| length)
        .chain(defaults.into_iter().filter(|(used, _)| *used).map(|(_, length)| length));
    lengths.fold(1, |size, length| size.saturating_mul(length.max(1)))
}

/// Refuses lists, for a verb that works on one case.
pub(crate) fn refuse_grid(verb: &str, options: &Options) -> Result<()> {
    match options.lists().into_iter().find(|(_, length)| *length > 1) {
        Some((flag, _)) => Err(Error::invalid(format!("{verb} takes one value of --{flag}"))),
        None => Ok(()),
    }
}

/// The layout that options without lists give `rows` rows. Without `--batch`, a batch is 7000 rows,
/// or for large rows the power of ten that keeps it under 48 MiB.
pub(crate) fn single_layout(options: &Options, field: &Field, rows: u64, row_size: u64) -> Result<Params> {
    let default = [7000, 1000, 100, 10].into_iter().find(|batch| batch * row_size <= 48 << 20).unwrap_or(1);
    let options = Options { batch: or(&options.batch, default), ..options.clone() };
    let params = layouts(&options, Workload::Write, field, &Params { rows, ..Params::default() })?.remove(0);
    let backend = options.backend.first().map_or("", String::as_str);
    Ok(Params {
        tuning: or(&options.tuning, Tuning::Tuned)[0],
        option: library_options(&options, backend).remove(0),
        ..params
    })
}

fn batches(options: &Options) -> Vec<u64> {
    if options.batch.is_empty() { vec![7000, 70_000] } else { options.batch.clone() }
}

fn names<'a>(options: &'a Options, backends: &'a Registry) -> Vec<&'a str> {
    if options.backend.is_empty() { backends.names() } else { options.backend.iter().map(String::as_str).collect() }
}

/// Every combination of the options given for one backend.
fn library_options(options: &Options, backend: &str) -> Vec<BTreeMap<String, String>> {
    let given = options.option.iter().filter(|option| option.backend == backend);
    let pairs = given.map(|option| option.values.iter().map(|value| (option.key.clone(), value.clone())));
    pairs.multi_cartesian_product().map(BTreeMap::from_iter).collect()
}

/// A chunk or a shard as a full shape, capped at the data's.
fn fit(flag: &str, Shape(given): &Shape, field: &Field, rows: u64) -> Result<Vec<u64>> {
    let whole = field.shape_of(rows);
    let shape = if given.len() == 1 { field.shape_of(given[0]) } else { given.clone() };
    if shape.len() != whole.len() {
        return Err(Error::invalid(format!(
            "--{flag} {} must be a number of rows, or a shape like the data's {}",
            text::shape(given),
            text::shape(&whole)
        )));
    }
    let shape: Vec<u64> = shape.iter().zip(&whole).map(|(given, whole)| *given.min(whole)).collect();
    let pieces =
        whole.iter().zip(&shape).fold(1_u64, |pieces, (whole, part)| pieces.saturating_mul(whole.div_ceil(*part)));
    if pieces > MOST_PIECES {
        return Err(Error::invalid(format!(
            "--{flag} {} cuts the data into {} pieces, over the limit of {}",
            text::shape(given),
            text::count(pieces),
            text::count(MOST_PIECES)
        )));
    }
    Ok(shape)
}

/// The grid of everything but the data, the requests and the backend.
fn layouts(options: &Options, workload: Workload, field: &Field, data: &Params) -> Result<Vec<Params>> {
    let rows = data.rows;
    // A read's store is always written durably.
    let conditions: Vec<_> = if workload == Workload::Write {
        or(&options.sync, SyncMode::Durable).into_iter().map(|sync| (sync, None)).collect()
    } else {
        // Nothing proves a server's cache warm. Cold stays, to become an `unsupported` row.
        let known = |cache: &CacheState| data.dir.is_none() || *cache == CacheState::Cold;
        let states = or(&options.cache, CacheState::Warm).into_iter();
        states.map(|cache| (SyncMode::Durable, Some(cache).filter(known))).collect()
    };
    let workers = if workload == Workload::Write { vec![1] } else { or(&options.workers, 1) };
    let cores = options.ranks.map_or_else(machine::cores, |ranks| ranks.cores);
    let grid = iproduct!(
        batches(options),
        optional(&options.chunk),
        or(&options.shard, Shard(None)),
        or(&options.codec, Codec::None),
        conditions,
        optional(&options.threads),
        workers
    );
    grid.map(|(batch, chunk, Shard(shard), codec, (sync, cache), threads, workers)| {
        let batch = Shape(vec![batch]);
        Ok(Params {
            batch: fit("batch", &batch, field, rows)?[0],
            chunk: fit("chunk", chunk.as_ref().unwrap_or(&batch), field, rows)?,
            shard: shard.map(|shard| fit("shard", &shard, field, rows)).transpose()?,
            codec,
            sync,
            cache,
            threads: threads.unwrap_or((cores as u64 / workers).max(1)) as usize,
            workers: workers as usize,
            ranks: options.ranks.map(|ranks| ranks.count),
            ..data.clone()
        })
    })
    .collect()
}

/// Puts the kind of storage in a case's parameters. They name no folder, bucket or host.
fn on_storage(params: Params, storage: &Storage) -> Params {
    let latency = storage.latency();
    Params {
        dir: storage.is_s3().then(|| "s3".to_owned()),
        s3_endpoint: storage.is_embedded().then(|| "embedded".to_owned()),
        s3_latency: (!latency.is_zero()).then(|| format!("{}ms", latency.as_micros() as f64 / 1e3)),
        ..params
    }
}

fn refuse_idle(requests: &Requests, workers: usize) -> Result<()> {
    if workers == 1 || (0..workers).all(|worker| !requests.share(worker, workers).selections().is_empty()) {
        return Ok(());
    }
    let more = if matches!(requests, Requests::Buffered { .. }) { "shards, with --shard" } else { "requests" };
    Err(Error::invalid(format!(
        "sharing among {workers} leaves a worker with nothing to read; use fewer --workers, or more {more}"
    )))
}

/// Each backend's cases on one piece of work.
fn cases(
    options: &Options,
    backends: &Registry,
    workload: Workload,
    work: &Params,
    place: &Location,
    fields: &[Field],
) -> Result<Vec<Case>> {
    let names = names(options, backends);
    let case = |name: &str, params| Case::new(workload, name, params, options.threads.is_empty());
    let mut cases = Vec::new();
    for &name in &names {
        // Plain files stand beside a layout that they cannot have, doing the same work plainly.
        if name == RAW && names.len() > 1 {
            cases.push(case(name, work.of_limit()));
            if options.backend.is_empty() && library_options(options, name)[0].is_empty() {
                continue;
            }
        }
        for (tuning, option) in iproduct!(or(&options.tuning, Tuning::Tuned), library_options(options, name)) {
            let params = Params { tuning: if name == RAW { Tuning::Tuned } else { tuning }, option, ..work.clone() };
            match backends.check(name, &params.spec(place, fields)) {
                Err(error) if error.kind() == ErrorKind::Invalid => return Err(error),
                _ => cases.push(case(name, params)),
            }
        }
    }
    Ok(cases)
}

/// Warnings about what the user has set, and will not get.
fn overruled(options: &Options, backends: &Registry) -> impl Iterator<Item = String> {
    let variables = runner::withheld_variables().map(|name| name.display().to_string()).sorted().join(", ");
    let has_tiledb = names(options, backends).iter().any(|name| name.starts_with("tiledb"));
    let variables = (has_tiledb && !variables.is_empty()).then(|| {
        format!("TileDB does not get {variables}, which no record would show; pass its settings with --option")
    });
    let memory = options.memory.filter(|&given| given > options.memory()).map(|_| {
        format!("--memory is lowered to {}, half of the limit of this process's cgroup", text::bytes(options.memory()))
    });
    variables.into_iter().chain(memory)
}

/// Makes tasks, and remembers the data and the requests that later ones can share.
pub(crate) struct Planner<'a> {
    backends: &'a Registry,
    inputs: Inputs,
    drawn: Vec<Drawn>,
    warnings: Vec<String>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(backends: &'a Registry) -> Self {
        Self { backends, inputs: Inputs::default(), drawn: Vec::new(), warnings: Vec::new() }
    }

    pub(crate) fn registry(&self) -> &'a Registry {
        self.backends
    }

    pub(crate) fn backends(&self, options: &Options) -> Vec<String> {
        names(options, self.backends).into_iter().map(str::to_owned).collect()
    }

    /// What the user should know about the tasks made so far.
    pub(crate) fn warnings(&self) -> Vec<String> {
        self.drawn.iter().flat_map(|drawn| &drawn.warnings).chain(&self.warnings).unique().cloned().collect()
    }

    /// Uses data that is already open for these options, so that it is not opened again.
    pub(crate) fn adopt(&mut self, feed: RowStream, options: &Options) -> Result<()> {
        if let (RowStream::Files(mut collection), Some(request)) = (feed, options.request()?) {
            self.inputs.stage(&mut collection, request, options)?;
        }
        Ok(())
    }

    /// The tasks of one grid.
    pub(crate) fn tasks(&mut self, options: &Options) -> Result<Vec<Task>> {
        let (backends, workloads) = (self.backends, or(&options.workload, Workload::Write));
        sampling::refuse_unused(options, &workloads)?;
        names(options, backends).iter().try_for_each(|name| backends.know(name))?;
        for option in &options.option {
            backends.know(&option.backend)?;
            if !names(options, backends).contains(&option.backend.as_str()) {
                return Err(Error::invalid(format!(
                    "--option {0}.{1} has no effect without --backend {0}",
                    option.backend, option.key
                )));
            }
        }
        self.warnings.extend(overruled(options, backends));
        let storage = options.storage()?;
        if storage.is_embedded() && options.ranks.is_some_and(|ranks| ranks.nodes > 1) {
            return Err(Error::invalid("the embedded server is on loopback, where other machines cannot reach it"));
        }
        let (place, mut tasks) = (storage.address()?, Vec::new());
        for workload in workloads {
            for data in self.inputs.resolve(options, workload, batches(options).into_iter().max().unwrap_or(1))? {
                self.inputs.keep_only(&data.input);
                let (fields, mut drawer) =
                    (data.input.fields(), Drawer { options, workload, input: &data.input, drawn: &mut self.drawn });
                for (choice, mut work) in iproduct!(
                    sampling::choices(options, workload),
                    layouts(options, workload, &fields[0], &on_storage(data.params.clone(), &storage))?
                ) {
                    let requests = choice.map(|choice| drawer.requests(&choice, &mut work)).transpose()?;
                    requests.iter().try_for_each(|requests| refuse_idle(requests, work.processes()))?;
                    tasks.extend(cases(options, backends, workload, &work, &place, &fields)?.into_iter().map(|case| {
                        Task {
                            case,
                            section: None,
                            named: !options.backend.is_empty(),
                            storage: storage.clone(),
                            input: data.input.clone(),
                            requests: requests.clone(),
                            trials: options.trials.unwrap_or(12) as usize,
                            timeout: options.timeout.unwrap_or(Duration::from_mins(10)),
                            keep: options.keep.unwrap_or(false),
                            python: options.python.clone(),
                        }
                    }));
                }
            }
        }
        Ok(tasks)
    }
}
