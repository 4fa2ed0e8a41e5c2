//! Expanding grids of options into tasks.

use std::sync::Arc;

use itertools::{Itertools, iproduct};

use super::data::Inputs;
use super::layout::{layouts, run_params};
use super::{Options, Section};
use crate::backend::{DEFAULT_SHARD, Layout, RAW, Tuning};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text;
use crate::base::values::{optional, or};
use crate::data::{DEFAULT_FIELD, Field, Requests, default_field};
use crate::formats::{Backend, Registry};
use crate::model::{Case, LibraryParams, Params};
use crate::runner::{self, Renewal, Task};
use crate::source::{DataRequest, Dataset, Input};
use crate::storage::Location;
use crate::workload::{DrawCache, Sampling, Workload};

const MOST_CASES: usize = 2000;
/// The requests in a trial, by default. On S3 each takes a thousand times as long.
const BATCHES: u64 = 100;
const BATCHES_ON_S3: u64 = 10;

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
        let own = planner.tasks(options, None).map_err(|error| name.iter().fold(error, Error::about))?;
        tasks.extend(own.into_iter().map(|task| Task { section: name.clone(), ..task }));
    }
    log::info!("the options ask for {} cases", tasks.len());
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
    let defaults = [
        (options.layout.batch.is_empty(), options.layout.batches().len()),
        (options.backend.is_empty(), backends.usual_names().len()),
    ];
    let lengths = options
        .lists()
        .map(|(_, length)| length)
        .chain(defaults.into_iter().filter(|(used, _)| *used).map(|(_, length)| length));
    lengths.fold(1, |size, length| size.saturating_mul(length.max(1)))
}

fn names<'a>(options: &'a Options, backends: &'a Registry) -> Vec<&'a str> {
    if options.backend.is_empty() {
        backends.usual_names()
    } else {
        options.backend.iter().map(String::as_str).collect()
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
    let case = |name: &str, params| Case::new(workload, name, params, options.layout.threads.is_empty());
    let mut cases = Vec::new();
    for &name in &names {
        // Plain files stand beside a layout that they cannot have, doing the same work plainly.
        if name == RAW && names.len() > 1 {
            cases.push(case(name, work.of_raw()));
            if options.backend.is_empty() && options.layout.library_options(name)[0].is_empty() {
                continue;
            }
        }
        for (tuning, option) in
            iproduct!(or(&options.layout.tuning, Tuning::Tuned), options.layout.library_options(name))
        {
            let tuning = if name == RAW { Tuning::Tuned } else { tuning };
            let params = Params { library: LibraryParams { tuning, option, ..work.library }, ..work.clone() };
            match backends
                .get(name)?
                .in_interpreter(options.running.python.as_deref())
                .settings(&params.spec(place, fields))
            {
                Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Interrupted) => return Err(error),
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
    let memory = options.data.memory.filter(|&given| given > options.data.memory()).map(|_| {
        format!(
            "--memory is lowered to {}, half of the limit of this process's cgroup",
            text::bytes(options.data.memory())
        )
    });
    variables.into_iter().chain(memory)
}

/// Makes tasks, and remembers the data and the requests that later ones can share.
pub(crate) struct Planner<'a> {
    backends: &'a Registry,
    inputs: Inputs,
    drawn: DrawCache,
    warnings: Vec<String>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(backends: &'a Registry) -> Self {
        Self { backends, inputs: Inputs::default(), drawn: DrawCache::default(), warnings: Vec::new() }
    }

    pub(crate) fn backends(&self, options: &Options) -> Vec<String> {
        names(options, self.backends).into_iter().map(str::to_owned).collect()
    }

    /// Whether any of those backends [keeps packed data packed](crate::formats::Backend::keeps_packing).
    pub(crate) fn keeps_packing(&self, options: &Options) -> bool {
        names(options, self.backends).iter().any(|name| self.backends.get(name).is_ok_and(Backend::keeps_packing))
    }

    /// What the user should know about the tasks made so far.
    pub(crate) fn warnings(&self) -> Vec<String> {
        self.drawn.warnings.iter().chain(&self.warnings).unique().cloned().collect()
    }

    /// Takes this named dataset for the user's data, wherever options ask for as many rows as it has.
    pub(crate) fn adopt(&mut self, options: &Options, staged: (Dataset, String)) -> Result<()> {
        if let Some(request) = options.request()? {
            self.inputs.add(DataRequest { rows: Some(staged.0.table.rows()), ..request }, staged);
        }
        Ok(())
    }

    /// The task that tries one backend and one layout. `options` give the rest, and the first value of each list.
    pub(crate) fn task(&mut self, options: &Options, backend: &str, layout: &Layout) -> Result<Task> {
        let mut options = Options { backend: vec![backend.to_owned()], ..options.without_layout() };
        options.layout.option.retain(|option| option.backend == backend);
        Ok(self.tasks(&options, Some(layout))?.remove(0))
    }

    /// The tasks of one grid. A `chosen` layout stands in place of those that `options` ask for.
    fn tasks(&mut self, options: &Options, chosen: Option<&Layout>) -> Result<Vec<Task>> {
        let (backends, workloads) = (self.backends, options.workloads());
        options.refuse_unused(&or(&options.workload, Workload::Write))?;
        names(options, backends).iter().try_for_each(|name| backends.get(name).map(drop))?;
        for option in &options.layout.option {
            backends.get(&option.backend)?;
            if !names(options, backends).contains(&option.backend.as_str()) {
                return Err(Error::invalid(format!(
                    "--option {0}.{1} has no effect without --backend {0}",
                    option.backend, option.key
                )));
            }
        }
        self.warnings.extend(overruled(options, backends));
        let storage = options.running.storage()?;
        if storage.is_embedded() && options.ranks.is_some_and(|ranks| ranks.nodes > 1) {
            return Err(Error::invalid("the embedded server is on loopback, where other machines cannot reach it"));
        }
        let (place, mut tasks) = (storage.address()?, Vec::new());
        for workload in workloads {
            for data in
                self.inputs.resolve(options, workload, options.layout.batches().into_iter().max().unwrap_or(1))?
            {
                self.inputs.keep_only(&data.input);
                let base = Params { data: data.params, running: run_params(options, &storage), ..Params::default() };
                let fields = data.input.fields();
                for mut layout in layouts(options, workload, &fields, &base)? {
                    if let Some(chosen) = chosen {
                        layout.layout = chosen.capped(&default_field(&fields).shape_of(base.data.rows));
                    }
                    for (work, requests) in self.draw(options, workload, &data.input, &layout)? {
                        for case in cases(options, backends, workload, &work, &place, &fields)? {
                            tasks.push(Task {
                                backend: backends.get(&case.backend)?.in_interpreter(options.running.python.as_deref()),
                                case,
                                section: None,
                                named: !options.backend.is_empty(),
                                storage: storage.clone(),
                                input: data.input.clone(),
                                requests: requests.clone(),
                                trials: options.running.trials.unwrap_or(12) as usize,
                                renewal: Renewal::Evenly,
                                timeout: options.running.timeout(),
                                start_by: None,
                                as_program: false,
                                keep: options.running.keep.unwrap_or(false),
                            });
                        }
                    }
                }
            }
        }
        Ok(tasks)
    }

    /// The requests of each point of the grid of read options, with `params` completed for it.
    fn draw(
        &mut self,
        options: &Options,
        workload: Workload,
        input: &Arc<Input>,
        params: &Params,
    ) -> Result<Vec<(Params, Option<Arc<Requests>>)>> {
        let (reading, layout, mut all) = (&options.reading, &params.layout, Vec::new());
        let shape = default_field(&input.fields()).shape_of(params.data.rows);
        let patterns = if workload == Workload::Mix { options.patterns(&shape)? } else { Vec::new() };
        for (read_batch, batches) in iproduct!(optional(&reading.read_batch), optional(&reading.batches)) {
            let mut sampling = Sampling {
                workload,
                input,
                rows: params.data.rows,
                seed: params.data.seed,
                field: DEFAULT_FIELD,
                read_batch,
                batches,
                axes: &reading.axis,
                patterns: &patterns,
                shuffle_buffers: &reading.shuffle_buffer,
                usual_batches: if params.running.dir.is_some() {
                    BATCHES_ON_S3
                } else {
                    options.short_trials.map_or(BATCHES, |short| short.requests)
                },
                stored_together: params.library.batch.max(if layout.contiguous { 1 } else { layout.chunk[0] }),
                shard_rows: layout.shard.as_ref().map_or(DEFAULT_SHARD, |shard| shard[0]).min(params.data.rows),
                memory: options.data.memory(),
                cache: &mut self.drawn,
            };
            for draw in reading.workloads.draw(&mut sampling)? {
                draw.requests.iter().try_for_each(|requests| refuse_idle(requests, params.processes()))?;
                let mut params = Params { workload: draw.parameters, ..params.clone() };
                (params.reading.read_batch, params.reading.batches) = (draw.read_batch, draw.batches);
                all.push((params, draw.requests));
            }
        }
        // A write is the same at every point of that grid.
        all.dedup_by(|a, b| a.0 == b.0);
        Ok(all)
    }
}
