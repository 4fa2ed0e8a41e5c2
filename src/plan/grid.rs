//! Expanding grids of options into tasks.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Duration;

use itertools::{Itertools, iproduct};

use super::data::{Data, Inputs};
use super::options::{Shape, Shard, optional, or};
use super::sampling::{self, Drawer};
use super::{Options, Section};
use crate::backend::{Registry, Tuning};
use crate::case::{CacheState, Case, LIMIT, Params, SyncMode, Workload};
use crate::codec::Codec;
use crate::data::Field;
use crate::error::{Error, ErrorKind, Result};
use crate::runner::Task;
use crate::{machine, text};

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
    let mut plan = Plan { tasks: Vec::new(), warnings: Vec::new() };
    let mut inputs = Inputs::default();
    for section in sections {
        expand(section, backends, &mut inputs, &mut plan).map_err(|error| match &section.name {
            Some(name) => error.about(name),
            None => error,
        })?;
    }
    let mut seen = HashSet::new();
    plan.tasks.retain(|task| seen.insert(task.case.id.clone()));
    plan.warnings = plan.warnings.into_iter().unique().collect();
    Ok(plan)
}

/// The product of the lists' lengths, which is known before anything is made.
fn most_cases(o: &Options, backends: &Registry) -> usize {
    let lists = [
        o.workload.len(),
        o.data.iter().map(|word| word.split(',').count()).max().unwrap_or(0),
        o.rows.len(),
        o.shape.len(),
        o.dtype.len(),
        o.seed.len(),
        o.chunk.len(),
        o.shard.len(),
        o.codec.len(),
        o.sync.len(),
        o.tuning.len(),
        o.threads.len(),
        o.read_batch.len(),
        o.batches.len(),
        o.cache.len(),
        o.shuffle_buffer.len(),
        o.identities.len(),
        o.per_identity.len(),
        o.patch.len(),
        o.window.len(),
        batches(o).len(),
        names(o, backends).len(),
    ];
    lists
        .into_iter()
        .chain(o.option.iter().map(|option| option.values.len()))
        .fold(1, |size, length| size.saturating_mul(length.max(1)))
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
pub(super) fn fit(flag: &str, Shape(given): &Shape, field: &Field, rows: u64) -> Result<Vec<u64>> {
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
fn layouts(options: &Options, workload: Workload, data: &Data) -> Result<Vec<Params>> {
    let (field, rows) = (&data.input.fields()[0], data.params.rows);
    // A read's store is always written durably.
    let conditions: Vec<_> = match workload {
        Workload::Write => or(&options.sync, SyncMode::Durable).into_iter().map(|sync| (sync, None)).collect(),
        _ => or(&options.cache, CacheState::Warm).into_iter().map(|cache| (SyncMode::Durable, Some(cache))).collect(),
    };
    let threads = or(&options.threads, machine::cores() as u64);
    let grid = iproduct!(
        batches(options),
        optional(&options.chunk),
        or(&options.shard, Shard(None)),
        or(&options.codec, Codec::None),
        conditions,
        threads
    );
    grid.map(|(batch, chunk, Shard(shard), codec, (sync, cache), threads)| {
        let batch = Shape(vec![batch]);
        Ok(Params {
            batch: fit("batch", &batch, field, rows)?[0],
            chunk: fit("chunk", chunk.as_ref().unwrap_or(&batch), field, rows)?,
            shard: shard.map(|shard| fit("shard", &shard, field, rows)).transpose()?,
            codec,
            sync,
            cache,
            threads: threads as usize,
            workers: 1,
            ..data.params.clone()
        })
    })
    .collect()
}

/// Each backend's cases on one piece of work.
fn cases(
    options: &Options,
    backends: &Registry,
    workload: Workload,
    work: &Params,
    fields: &[Field],
) -> Result<Vec<Case>> {
    let names = names(options, backends);
    let case = |name: &str, params| Case::new(workload, name, params, options.threads.is_empty());
    let mut cases = Vec::new();
    for &name in &names {
        let backend = backends.get(name)?;
        // Plain files stand beside a layout that they cannot have, doing the same work plainly.
        if name == LIMIT && names.len() > 1 {
            cases.push(case(name, work.of_limit()));
            if options.backend.is_empty() && library_options(options, name)[0].is_empty() {
                continue;
            }
        }
        for (tuning, option) in iproduct!(or(&options.tuning, Tuning::Tuned), library_options(options, name)) {
            let params = Params { tuning: if name == LIMIT { Tuning::Tuned } else { tuning }, option, ..work.clone() };
            match backend.check(&params.spec(Path::new("."), fields)) {
                Err(error) if error.kind() == ErrorKind::Invalid => return Err(error),
                _ => cases.push(case(name, params)),
            }
        }
    }
    Ok(cases)
}

fn expand(
    Section { name, options }: &Section,
    backends: &Registry,
    inputs: &mut Inputs,
    plan: &mut Plan,
) -> Result<()> {
    let workloads = or(&options.workload, Workload::Write);
    sampling::refuse_unused(options, &workloads)?;
    names(options, backends).iter().try_for_each(|name| backends.get(name).map(drop))?;
    for option in &options.option {
        backends.get(&option.backend)?;
        if !names(options, backends).contains(&option.backend.as_str()) {
            return Err(Error::invalid(format!(
                "--option {0}.{1} has no effect without --backend {0}",
                option.backend, option.key
            )));
        }
    }
    for workload in workloads {
        for data in inputs.resolve(options, workload, batches(options).into_iter().max().unwrap_or(1))? {
            inputs.keep_only(&data.input);
            let mut drawer = Drawer { options, input: &data.input, drawn: Vec::new(), warnings: &mut plan.warnings };
            for (choice, mut work) in
                iproduct!(sampling::choices(options, workload), layouts(options, workload, &data)?)
            {
                let requests = choice.map(|choice| drawer.requests(&choice, &mut work)).transpose()?;
                plan.tasks.extend(cases(options, backends, workload, &work, &data.input.fields())?.into_iter().map(
                    |case| Task {
                        case,
                        section: name.clone(),
                        named: !options.backend.is_empty(),
                        input: data.input.clone(),
                        requests: requests.clone(),
                        trials: options.trials.unwrap_or(12) as usize,
                        timeout: options.timeout.unwrap_or(Duration::from_mins(10)),
                        keep: options.keep.unwrap_or(false),
                    },
                ));
            }
        }
    }
    Ok(())
}
