//! One case from its first worker to its record.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::group::WorkerGroup;
use super::protocol::{Job, Order, Reply, out_of_turn};
use super::ranks::Remote;
use super::scratch::Scratch;
use super::{Build, Task};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text;
use crate::measure::{Outcome, stretches_of};
use crate::model::record::{Record, Status, Trial};
use crate::source::Dataset;
use crate::storage::Location;
use crate::storage::s3::Traffic;
use crate::sys::clock::{self, Deadline};
use crate::sys::cluster::World;

pub(crate) struct CaseRun<'a> {
    record: Record,
    group: WorkerGroup,
    /// The worker groups on the other ranks, in order of rank.
    remotes: Vec<Remote<'a>>,
    /// The case's stores: one for a read, and for a write one for each rank.
    stores: Vec<Location>,
    keep: bool,
    limit: Duration,
    spent: Duration,
    /// Held so that the data's file descriptors stay open, since workers map the data through them.
    dataset: Option<Arc<Dataset>>,
    /// `Some` from the start of the workers until they stop. Holding the scratch folder keeps it, and any embedded
    /// server, alive until this case's stores are removed.
    scratch: Option<Rc<Scratch>>,
}

impl<'a> CaseRun<'a> {
    pub(super) fn new(task: &Task, record: Record) -> Self {
        Self {
            record,
            group: WorkerGroup::default(),
            remotes: Vec::new(),
            stores: Vec::new(),
            keep: task.keep,
            limit: task.timeout,
            spent: Duration::ZERO,
            dataset: None,
            scratch: None,
        }
    }

    /// Starts the workers and runs their warm-up trial.
    pub(super) fn launch(
        &mut self,
        task: &Task,
        build: &dyn Build,
        scratch: Rc<Scratch>,
        world: Option<&'a World>,
    ) -> Result<()> {
        let (case, params) = (&task.case, &task.case.params);
        let writers = if task.requests.is_some() { 1 } else { params.processes() };
        self.stores = scratch.stores(&case.backend, writers);
        let access = scratch.storage.root.object().map(|root| root.access().clone());
        self.scratch = Some(scratch);
        let dataset = self.dataset.insert(task.input.load()?).clone();

        let table = &dataset.table;
        let selections = task.requests.as_ref().map(|requests| requests.selections());
        let (bytes, rows) = selections.map_or((table.size(), table.rows()), |selections| {
            let bytes: usize = selections.iter().flat_map(|selection| table.sizes(selection)).sum();
            (bytes as u64, selections.iter().map(|selection| selection.len() as u64).sum())
        });
        (self.record.logical_bytes, self.record.logical_rows) =
            (Some(bytes * writers as u64), Some(rows * writers as u64));

        let share = |number| task.requests.as_ref().map(|requests| requests.share(number, params.processes()));
        let stretches = (0..params.processes()).filter_map(share).map(|share| stretches_of(table, &share).len()).max();
        let stores = self.stores.clone();
        let job = |number: usize, takes_alternative| Job {
            case: case.clone(),
            input: table.share(),
            requests: share(number),
            store: stores[number % writers].address(),
            leads: number == 0,
            sets_cache: number.is_multiple_of(params.workers_per_rank()),
            keep: task.keep,
            stretches: stretches.filter(|_| params.processes() > 1),
            python: task.python.clone(),
            backend_file: task.backend.python_file().map(Path::to_owned),
            takes_alternative,
            as_program: task.as_program,
            slots: None,
        };
        let jobs = |rank: usize, takes_alternative| {
            let numbers = rank * params.workers_per_rank()..(rank + 1) * params.workers_per_rank();
            numbers.map(|number| job(number, takes_alternative)).collect()
        };
        self.on_the_clock(|run, deadline| {
            let ready = run.group.start(build, jobs(0, false), access.as_ref(), deadline)?;
            let Some(Reply::Ready { version, mut settings, preparation, revision, takes_alternative, features }) =
                ready.into_iter().next()
            else {
                return Err(out_of_turn());
            };
            if let Some(unseen) = task.spec()?.features().find(|feature| !features.contains(feature)) {
                return Err(Error::unsupported(format!("that build is from before the feature '{unseen}'")));
            }
            run.record.code = settings.code.take();
            (run.record.backend_version, run.record.settings) = (Some(version), settings);
            run.record.revision = revision;
            run.record.preparation = preparation.map(|outcome| run.note(outcome));
            if let Some(world) = world {
                let access = access.filter(|_| task.storage.is_embedded());
                for rank in 1..world.ranks.count {
                    run.remotes.push(Remote::start(
                        world,
                        rank,
                        jobs(rank, takes_alternative),
                        access.clone(),
                        deadline,
                    )?);
                }
                run.remotes.iter().try_for_each(|remote| remote.receive(deadline).map(drop))?;
            }
            run.exchange(deadline).map(drop)
        })
    }

    pub(crate) fn record(&self) -> &Record {
        &self.record
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.record.status == Status::Ok
    }

    /// Runs `work` with what is left of the case's time limit. Only time spent in such calls counts against the limit,
    /// so waiting while other cases run does not.
    fn on_the_clock<T>(&mut self, work: impl FnOnce(&mut Self, Deadline) -> Result<T>) -> Result<T> {
        let start = clock::now();
        let result =
            work(self, Deadline { limit: self.limit, ..Deadline::after(self.limit.saturating_sub(self.spent)) });
        self.spent += clock::since(start);
        result
    }

    /// Puts what an outcome says of the whole case in the record, and returns its trial.
    fn note(&mut self, outcome: Outcome) -> Trial {
        let record = &mut self.record;
        record.stored_bytes = outcome.stored_bytes.or(record.stored_bytes);
        record.files = outcome.files.or(record.files);
        record.peak_rss_bytes = outcome.peak_rss_bytes.or(record.peak_rss_bytes);
        record.emulated = outcome.emulated;
        record.warnings.extend(outcome.warning.filter(|warning| !record.warnings.contains(warning)));
        outcome.trial
    }

    /// Gives an order to every worker on every rank, and returns when all have replied, so a round acts as a barrier.
    fn round(&mut self, order: &Order, deadline: Deadline) -> Result<Vec<Reply>> {
        self.remotes.iter().try_for_each(|remote| remote.send(order, deadline))?;
        self.group.send(order)?;
        let mut replies = self.group.receive(deadline)?;
        self.remotes.iter().try_for_each(|remote| remote.receive(deadline).map(|more| replies.extend(more)))?;
        Ok(replies)
    }

    /// Runs one trial. The workers reply `Waiting` before and after each timed section, and get `Go` once all of them
    /// are waiting, until they reply `Done`.
    fn exchange(&mut self, deadline: Deadline) -> Result<Trial> {
        let scratch = self.scratch.clone().ok_or_else(out_of_turn)?;
        scratch.settle(&self.stores)?;
        let mut replies = self.round(&Order::Trial {}, deadline)?;
        let server = scratch.storage.server.as_ref();
        let mut traffic = server.map(|server| {
            server.traffic();
            Traffic::default()
        });
        while replies.iter().all(|reply| matches!(reply, Reply::Waiting {})) {
            // Traffic is added up only at barriers. Requests after the last barrier only verify the
            // trial, and so are left out.
            traffic = traffic.zip(server).map(|(before, server)| before + server.traffic());
            replies = self.round(&Order::Go {}, deadline)?;
        }
        let outcome = |reply| if let Reply::Done(outcome) = reply { Ok(outcome) } else { Err(out_of_turn()) };
        let outcomes = replies.into_iter().map(outcome).collect::<Result<_>>()?;
        let mut trial = self.note(Outcome::together(outcomes));
        if let Some(traffic) = traffic {
            // The server cannot tell how much of a response the client read, so the workers' own count of bytes read is
            // used where they have one.
            trial.count(Traffic { down: trial.read_bytes.unwrap_or(traffic.down), ..traffic });
        }
        if !self.remotes.is_empty() {
            let ranks = trial.worker_ns.chunks(self.record.case.params.workers_per_rank());
            trial.rank_ns = ranks.filter_map(|workers| workers.iter().copied().max()).collect();
        }
        Ok(trial)
    }

    /// On an error, stops the case run, notes the error in the record and returns `None`. Only an
    /// interruption is returned as an error.
    pub(super) fn absorb<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) => {
                let error = self.scratch.iter().fold(error, |error, scratch| scratch.storage.redact(error));
                self.stop(false);
                if error.kind() == ErrorKind::Interrupted {
                    return Err(error);
                }
                log::info!("{}: {}", self.record.case.id, text::printable(&error.to_string()));
                self.record.end_with(&error);
                Ok(None)
            }
        }
    }

    /// Runs and records one trial, unless the case has ended.
    pub(crate) fn trial(&mut self) -> Result<Option<&Trial>> {
        if self.scratch.is_none() {
            return Ok(None);
        }
        let trial = self.on_the_clock(Self::exchange);
        let Some(trial) = self.absorb(trial)? else { return Ok(None) };
        log::debug!(
            "{}: trial {} took {}",
            self.record.case.id,
            self.record.trials.len() + 1,
            text::duration(trial.wall_ns as f64)
        );
        self.record.trials.push(trial);
        Ok(self.record.trials.last())
    }

    fn stop(&mut self, keep: bool) {
        self.group = WorkerGroup::default();
        self.remotes.drain(..).for_each(|remote| remote.stop(keep));
        self.stores.drain(..).filter(|_| !keep).for_each(|store| store.clean_up());
        self.scratch = None;
    }

    pub(crate) fn finish(mut self) -> Record {
        if let Some(scratch) = self.scratch.as_ref().filter(|_| self.keep) {
            self.record.store = Some(scratch.storage.keep(&self.stores[0]));
            self.stop(true);
        }
        self.record.clone()
    }
}

impl Drop for CaseRun<'_> {
    fn drop(&mut self) {
        self.stop(false);
    }
}
