//! One case from its first worker to its record.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::group::WorkerGroup;
use super::protocol::{Job, Order, Reply, out_of_turn};
use super::ranks::Remote;
use super::renewal::Processes;
use super::scratch::Scratch;
use super::{Build, Task};
use crate::base::error::{ErrorKind, Result};
use crate::base::text;
use crate::measure::{Outcome, stretches_of};
use crate::model::CacheState;
use crate::model::record::{Record, Status, Trial};
use crate::source::Dataset;
use crate::storage::Location;
use crate::storage::embedded::Arrival;
use crate::storage::s3::Traffic;
use crate::sys::clock::{self, Deadline};
use crate::sys::cluster::World;

/// A store's place on the disk and in memory has its own luck too. So if it is written this quickly, each process gets a new one.
const QUICK_WRITE: Duration = Duration::from_millis(500);

/// A trial that the workers have begun.
struct Begun {
    /// Their latest replies, of which there are none before the first order.
    replies: Vec<Reply>,
    /// What the embedded server has seen of it.
    traffic: Option<Traffic>,
    arrivals: Vec<Arrival>,
}

impl Begun {
    fn is_waiting(&self) -> bool {
        self.replies.iter().all(|reply| matches!(reply, Reply::Waiting {}))
    }
}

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
    processes: Processes,
    /// The number of its first process, if its trials say which process they came from.
    first_process: Option<usize>,
    /// What its first worker chose, as [`crate::backend::Spec::takes_alternative`].
    takes_alternative: bool,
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
            processes: Processes::default(),
            first_process: None,
            takes_alternative: false,
            dataset: None,
            scratch: None,
        }
    }

    /// Starts the workers, which have yet to warm up.
    pub(super) fn launch(
        &mut self,
        task: &Task,
        build: &dyn Build,
        scratch: Rc<Scratch>,
        world: Option<&'a World>,
    ) -> Result<()> {
        let writers = if task.requests.is_some() { 1 } else { task.case.params.processes() };
        self.stores = scratch.stores(&task.case.backend, writers);
        self.scratch = Some(scratch);
        let dataset = self.dataset.insert(task.input.load()?).clone();

        let table = dataset.table.only(&task.case.params.reading.read_fields);
        let selections = task.requests.as_ref().map(|requests| requests.selections());
        let (bytes, rows) = selections.map_or((table.size(), table.rows()), |selections| {
            (table.size_of(&selections), selections.iter().map(|selection| selection.len() as u64).sum())
        });
        (self.record.logical_bytes, self.record.logical_rows) =
            (Some(bytes * writers as u64), Some(rows * writers as u64));
        self.on_the_clock(|run, deadline| run.start_workers(task, build, world, deadline))
    }

    /// Replaces the workers. The time that this takes is ours, and so does not count against the case's limit.
    pub(super) fn renew(&mut self, task: &Task, build: &dyn Build, world: Option<&'a World>) -> Result<()> {
        self.stop_workers(false);
        let deadline = Deadline::after(self.limit);
        self.start_workers(task, build, world, deadline)?;
        self.first_trial(deadline)
    }

    /// Runs the trial that is not kept, unless the case has ended.
    pub(super) fn warm_up(&mut self) -> Result<()> {
        let warmed = if self.is_alive() { self.on_the_clock(Self::first_trial) } else { Ok(()) };
        self.absorb(warmed).map(drop)
    }

    fn first_trial(&mut self, deadline: Deadline) -> Result<()> {
        let began = clock::now();
        self.exchange(deadline)?;
        self.processes.start += clock::since(began);
        Ok(())
    }

    fn start_workers(
        &mut self,
        task: &Task,
        build: &dyn Build,
        world: Option<&'a World>,
        deadline: Deadline,
    ) -> Result<()> {
        let (began, params, is_first) = (clock::now(), &task.case.params, self.processes.count == 0);
        let (scratch, dataset) = self.scratch.clone().zip(self.dataset.clone()).ok_or_else(out_of_turn)?;
        // Advice has a budget, which writing the store and warming up need not spend on a model.
        scratch.set_modelled(!task.as_program);
        let (access, table) = (scratch.storage.root.object().map(|root| root.access().clone()), &dataset.table);
        let write = self.record.preparation.as_ref().map(|write| Duration::from_nanos(write.wall_ns));
        // A worker gives a warm store a new place in memory by itself. The second process only reads in any case, since
        // one that has written cannot show a read's peak memory.
        let is_renewed = params.reading.cache == Some(CacheState::Warm) && !task.as_program;
        let rewrites = |write| write <= QUICK_WRITE && !is_renewed && self.processes.count != 1;
        let writes_store = task.in_place.is_none() && write.is_none_or(rewrites);

        let share = |number| task.requests.as_ref().map(|requests| requests.share(number, params.processes()));
        let read = table.only(&params.reading.read_fields);
        let stretches = (0..params.processes()).filter_map(share).map(|share| stretches_of(&read, &share).len()).max();
        let stores = self.stores.clone();
        let job = |number: usize, takes_alternative| Job {
            case: task.case.clone(),
            input: table.share(),
            requests: share(number),
            store: stores[number % stores.len()].address(),
            leads: number == 0 && writes_store,
            sets_cache: number.is_multiple_of(params.workers_per_rank()),
            keep: task.keep,
            stretches: stretches.filter(|_| params.processes() > 1),
            python: task.backend.interpreter().map(Path::to_owned),
            backend_file: task.backend.python_file().map(Path::to_owned),
            takes_alternative,
            has_chosen: !is_first,
            as_program: task.as_program,
            in_place: task.in_place.clone(),
            meaning: task.meaning.clone(),
            slots: None,
            local_folder: scratch.local_folder(),
        };
        let jobs = |rank: usize, takes_alternative| {
            let numbers = rank * params.workers_per_rank()..(rank + 1) * params.workers_per_rank();
            numbers.map(|number| job(number, takes_alternative)).collect()
        };
        let ready = self.group.start(build, jobs(0, self.takes_alternative), access.as_ref(), deadline)?;
        if is_first {
            self.note_ready(ready.into_iter().next())?;
        }
        if let Some(world) = world {
            let access = access.filter(|_| task.storage.is_embedded());
            for rank in 1..world.ranks.count {
                let jobs = jobs(rank, self.takes_alternative);
                self.remotes.push(Remote::start(world, rank, jobs, access.clone(), deadline)?);
            }
            self.remotes.iter().try_for_each(|remote| remote.receive(deadline).map(drop))?;
        }
        self.processes =
            Processes { count: self.processes.count + 1, start: clock::since(began), ..Processes::default() };
        Ok(())
    }

    /// Puts what the first worker says of the case in the record.
    fn note_ready(&mut self, ready: Option<Reply>) -> Result<()> {
        let Some(Reply::Ready { version, settings, preparation, revision, takes_alternative }) = ready else {
            return Err(out_of_turn());
        };
        self.record.code = Some(settings.code());
        self.record.settings = settings.for_record();
        self.record.backend_version = Some(version);
        self.record.revision = revision;
        self.takes_alternative = takes_alternative;
        self.record.preparation = preparation.map(|outcome| self.note(outcome));
        Ok(())
    }

    pub(super) fn numbering_processes_from(mut self, first: usize) -> Self {
        self.first_process = Some(first);
        self
    }

    pub(super) fn processes(&self) -> Processes {
        Processes { has_peak: self.record.peak_rss_bytes.is_some(), ..self.processes }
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

    /// Gives an order to every worker on every rank.
    fn order(&mut self, order: &Order, deadline: Deadline) -> Result<()> {
        self.remotes.iter().try_for_each(|remote| remote.send(order, deadline))?;
        self.group.send(order)
    }

    /// Returns when every worker has replied, and so acts as a barrier.
    fn hear(&mut self, trial: &mut Begun, deadline: Deadline) -> Result<()> {
        trial.replies = self.group.receive(deadline)?;
        self.remotes.iter().try_for_each(|remote| remote.receive(deadline).map(|more| trial.replies.extend(more)))
    }

    /// Readies the storage for a trial. Once that is ordered, the workers reply `Waiting` before and after each timed
    /// section, and get `Go` when all of them are waiting, until they reply `Done`.
    fn begin(&self) -> Result<Begun> {
        let scratch = self.scratch.clone().ok_or_else(out_of_turn)?;
        scratch.settle(&self.stores)?;
        let traffic = scratch.storage.server.as_ref().map(|_| Traffic::default());
        Ok(Begun { replies: Vec::new(), traffic, arrivals: Vec::new() })
    }

    /// Lets the workers go on to their next barrier, or to the trial's end.
    fn step(&mut self, trial: &mut Begun, deadline: Deadline) -> Result<()> {
        let scratch = self.scratch.clone().ok_or_else(out_of_turn)?;
        // Asking the server for its count also resets it.
        let seen = || Some(scratch.storage.server.as_ref()?.traffic());
        seen();
        self.order(&Order::Go {}, deadline)?;
        self.hear(trial, deadline)?;
        // Requests after the last barrier only verify the trial, and so are left out.
        if let Some((since, arrivals)) = seen().filter(|_| trial.is_waiting()) {
            trial.traffic = trial.traffic.map(|before| before + since);
            trial.arrivals.extend(arrivals);
        }
        Ok(())
    }

    fn exchange(&mut self, deadline: Deadline) -> Result<Trial> {
        let mut begun = self.begin()?;
        self.order(&Order::Trial {}, deadline)?;
        self.hear(&mut begun, deadline)?;
        while begun.is_waiting() {
            self.step(&mut begun, deadline)?;
        }
        self.conclude(begun)
    }

    /// Makes one trial of the workers' outcomes.
    fn conclude(&mut self, Begun { replies, traffic, arrivals }: Begun) -> Result<Trial> {
        let outcome = |reply| if let Reply::Done(outcome) = reply { Ok(outcome) } else { Err(out_of_turn()) };
        let outcomes = replies.into_iter().map(outcome).collect::<Result<_>>()?;
        let mut outcome = Outcome::together(outcomes);
        if traffic.is_some() && self.record.case.workload.reads() && self.record.case.params.training().is_none() {
            outcome.count_calls(&arrivals);
        }
        let mut trial = self.note(outcome);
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

    /// Does `work` within the case's time limit, unless the case has ended.
    fn attempt<T>(&mut self, work: impl FnOnce(&mut Self, Deadline) -> Result<T>) -> Result<Option<T>> {
        if self.scratch.is_none() {
            return Ok(None);
        }
        let began = clock::now();
        let result = self.on_the_clock(work);
        self.processes.trials += clock::since(began);
        self.absorb(result)
    }

    fn keep_trial(&mut self, trial: Trial) -> &Trial {
        let (id, number) = (&self.record.case.id, self.record.trials.len() + 1);
        log::debug!("{id}: trial {number} took {}", text::duration(trial.wall_ns as f64));
        let process = self.first_process.map(|first| (first + self.processes.count - 1) as u32);
        self.record.trials.push_mut(Trial { process, ..trial })
    }

    /// Runs and records one trial, unless the case has ended.
    pub(crate) fn trial(&mut self) -> Result<Option<&Trial>> {
        self.scratch.iter().for_each(|scratch| scratch.set_modelled(true));
        Ok(self.attempt(Self::exchange)?.map(|trial| self.keep_trial(trial)))
    }

    /// Runs and records a trial of each, and returns their nanoseconds.
    pub(super) fn pair([first, second]: [&mut Self; 2]) -> Result<Option<[u64; 2]>> {
        let [one, other] = Self::side_by_side([first, second])?;
        let times = [(first, one), (second, other)].map(|(run, trial)| Some(run.keep_trial(trial?).wall_ns));
        Ok(times[0].zip(times[1]).map(Into::into))
    }

    /// Runs a trial of each that has not ended. Both prepare at once and verify at once, which saves time and leaves
    /// the machine in one state for both. In between, each is timed while the other waits.
    pub(super) fn side_by_side(runs: [&mut Self; 2]) -> Result<[Option<Trial>; 2]> {
        let mut sides = runs.map(|run| (run, None));
        for (run, trial) in &mut sides {
            *trial = run.attempt(|run, _| run.begin())?;
        }
        let mut untimed = Order::Trial {};
        while Self::each_waiting(&mut sides, |run, _, deadline| run.order(&untimed, deadline))? {
            Self::each_waiting(&mut sides, Self::hear)?;
            Self::each_waiting(&mut sides, Self::step)?;
            untimed = Order::Go {};
        }
        let [first, second] =
            sides.map(|(run, trial)| trial.map_or(Ok(None), |trial| run.attempt(|run, _| run.conclude(trial))));
        Ok([first?, second?])
    }

    /// Does `work` on each side whose workers are waiting, and says whether it was done on any.
    fn each_waiting(
        sides: &mut [(&mut Self, Option<Begun>); 2],
        work: impl Fn(&mut Self, &mut Begun, Deadline) -> Result<()>,
    ) -> Result<bool> {
        let mut any = false;
        for (run, trial) in sides {
            if let Some(trial) = trial.as_mut().filter(|trial| trial.is_waiting()) {
                any |= run.attempt(|run, deadline| work(run, trial, deadline))?.is_some();
            }
        }
        Ok(any)
    }

    fn stop_workers(&mut self, keep: bool) {
        self.group = WorkerGroup::default();
        self.remotes.drain(..).for_each(|remote| remote.stop(keep));
    }

    fn stop(&mut self, keep: bool) {
        self.stop_workers(keep);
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
