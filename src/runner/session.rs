//! One case from its first worker to its record.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::process::{Deadline, Process, out_of_turn};
use super::protocol::{Job, Order, Reply};
use super::scratch::Scratch;
use super::{Program, Task};
use crate::error::{ErrorKind, Result};
use crate::interrupt;
use crate::machine::RunInfo;
use crate::measure::{Outcome, store};
use crate::record::{Record, Status, Trial};
use crate::registry::Registry;
use crate::source::Dataset;

/// What the cases of one run share.
pub(crate) struct Runner<'a> {
    backends: &'a Registry,
    dir: PathBuf,
    scratch: OnceCell<Result<Scratch>>,
    set_up: RefCell<HashMap<String, Result<()>>>,
    /// Whether workers may be other builds, which this one cannot answer for.
    other_builds: bool,
    info: RunInfo,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(backends: &'a Registry, dir: &Path, order: &str) -> Self {
        Self {
            backends,
            dir: dir.to_owned(),
            scratch: OnceCell::new(),
            set_up: RefCell::default(),
            other_builds: false,
            info: RunInfo::detect(dir, order),
        }
    }

    pub(crate) fn for_other_builds(self) -> Self {
        Self { other_builds: true, ..self }
    }

    /// Has a backend fetch what it needs, once in the run.
    pub(crate) fn set_up(&self, name: &str) -> Result<()> {
        let mut done = self.set_up.borrow_mut();
        let set_up = || self.backends.peer(name).map_or_else(|| self.backends.get(name)?.setup(), |_| Ok(()));
        let result = done.entry(name.to_owned()).or_insert_with(set_up);
        interrupt::check().and(result.clone())
    }

    /// Starts a case's workers and runs their warm-up trial. It fails only when interrupted: any
    /// other error ends the session and becomes its record.
    pub(crate) fn start(&self, task: &Task, program: &Program) -> Result<Session<'_>> {
        let mut record = Record::new(task.case.clone(), self.info.clone());
        record.section.clone_from(&task.section);
        record.format = self.backends.peer(&task.case.backend).map(|peer| peer.format.name().to_owned());
        let mut session = Session {
            record,
            workers: Vec::new(),
            store: None,
            keep: task.keep,
            limit: task.timeout,
            spent: Duration::ZERO,
            dataset: None,
            _runner: self,
        };
        let started = self.launch(task, program, &mut session);
        session.absorb(started)?;
        Ok(session)
    }

    fn launch(&self, task: &Task, program: &Program, session: &mut Session) -> Result<()> {
        let case = &task.case;
        let set_up = self.set_up(&case.backend);
        if !self.other_builds {
            self.backends.check(&case.backend, &case.params.spec(&self.dir, &task.input.fields())).and(set_up)?;
        }
        let scratch = self.scratch.get_or_init(|| Scratch::new(&self.dir)).as_ref().map_err(Clone::clone)?;
        let store = session.store.insert(scratch.store(&case.backend)).clone();
        let dataset = session.dataset.insert(task.input.load()?).clone();

        let table = &dataset.table;
        let selections = task.requests.as_ref().map(|requests| requests.selections());
        let (bytes, rows) = selections.map_or((table.size(), table.rows()), |selections| {
            let bytes: usize = selections.iter().flat_map(|selection| table.sizes(selection)).sum();
            (bytes as u64, selections.iter().map(|selection| selection.len() as u64).sum())
        });
        (session.record.logical_bytes, session.record.logical_rows) = (Some(bytes), Some(rows));

        session.on_the_clock(|session, deadline| {
            // The first one writes the store, before the others start.
            for number in 0..case.params.workers {
                let job = Job {
                    case: case.clone(),
                    input: table.share(),
                    requests: task.requests.as_ref().map(|requests| requests.share(number, case.params.workers)),
                    store: store.clone(),
                    leads: number == 0,
                    keep: task.keep,
                    python: task.python.clone(),
                    settings: BTreeMap::new(),
                };
                let (mut worker, _) = Process::start(program, deadline)?;
                worker.say(&Order::Prepare(Box::new(job)))?;
                let Reply::Ready { version, settings, preparation } = worker.hear(deadline)? else {
                    return Err(out_of_turn());
                };
                (session.record.backend_version, session.record.settings) = (Some(version), settings);
                if let Some(outcome) = preparation {
                    session.record.preparation = Some(session.note(outcome));
                }
                session.workers.push(worker);
            }
            session.exchange(deadline).map(drop)
        })
    }
}

pub(crate) struct Session<'a> {
    record: Record,
    workers: Vec<Process>,
    store: Option<PathBuf>,
    keep: bool,
    limit: Duration,
    spent: Duration,
    /// Workers map it through our descriptors.
    dataset: Option<Arc<Dataset>>,
    /// Its scratch folder can go only after our store.
    _runner: &'a Runner<'a>,
}

impl Session<'_> {
    pub(crate) fn record(&self) -> &Record {
        &self.record
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.record.status == Status::Ok
    }

    /// Runs `work` against what is left of the time limit. Waiting for other cases costs nothing.
    fn on_the_clock<T>(&mut self, work: impl FnOnce(&mut Self, Deadline) -> Result<T>) -> Result<T> {
        let start = Instant::now();
        let result = work(self, Deadline { at: start + self.limit.saturating_sub(self.spent), limit: self.limit });
        self.spent += start.elapsed();
        result
    }

    /// Puts what an outcome says of the whole case in the record, and returns its trial.
    fn note(&mut self, outcome: Outcome) -> Trial {
        let record = &mut self.record;
        record.stored_bytes = outcome.stored_bytes.or(record.stored_bytes);
        record.files = outcome.files.or(record.files);
        record.peak_rss_bytes = outcome.peak_rss_bytes.or(record.peak_rss_bytes);
        record.emulated = outcome.emulated;
        outcome.trial
    }

    /// Runs one trial. No worker goes on until all are waiting.
    fn exchange(&mut self, deadline: Deadline) -> Result<Trial> {
        let mut order = Order::Trial {};
        loop {
            self.workers.iter_mut().try_for_each(|worker| worker.say(&order))?;
            let mut outcomes = Vec::new();
            for worker in &mut self.workers {
                match worker.hear(deadline)? {
                    Reply::Waiting {} => {}
                    Reply::Done(outcome) => outcomes.push(outcome),
                    _ => return Err(out_of_turn()),
                }
            }
            match outcomes.len() {
                0 => order = Order::Go {},
                all if all == self.workers.len() => return Ok(self.note(Outcome::together(outcomes))),
                _ => return Err(out_of_turn()),
            }
        }
    }

    /// Ends the session on an error. Only an interruption is passed on.
    fn absorb<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) => {
                self.stop();
                if error.kind() == ErrorKind::Interrupted {
                    return Err(error);
                }
                self.record.end_with(&error);
                Ok(None)
            }
        }
    }

    /// Runs and records one trial, unless the case has ended.
    pub(crate) fn trial(&mut self) -> Result<Option<&Trial>> {
        if self.workers.is_empty() {
            return Ok(None);
        }
        let trial = self.on_the_clock(Self::exchange);
        let Some(trial) = self.absorb(trial)? else { return Ok(None) };
        self.record.trials.push(trial);
        Ok(self.record.trials.last())
    }

    fn stop(&mut self) {
        self.workers.clear();
        if let Some(store) = self.store.take()
            && let Err(error) = store::remove(&store)
        {
            eprintln!("warning: scratch data is left behind: {error}");
        }
    }

    pub(crate) fn finish(mut self) -> Record {
        if self.keep && self.is_alive() {
            self.record.store = self.store.take();
        }
        self.record.clone()
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
