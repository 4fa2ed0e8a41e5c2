//! The worker's side: one process, which runs one case.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Signal, getpid, kill_process, set_parent_process_death_signal};
use serde::Serialize;

pub(crate) use super::protocol::WORKER_FLAG;
use super::protocol::{Job, Order, Reply, VERSION, out_of_turn};
use super::python::PythonDriver;
use super::{check_reading, training};
use crate::backend::{Settings, Spec};
use crate::base::error::{Context, Error, Result};
use crate::data::Meaning;
use crate::formats::python::{Imports, PythonBackend};
use crate::formats::{Backend, Registry};
use crate::measure::train::{Loaded, Producer};
use crate::measure::{Driver, Outcome, PreparedCase};
use crate::model::record::Revision;
use crate::storage::Location;
use crate::storage::s3::Access;
use crate::sys::child::{Answer, send};
use crate::sys::clock::Deadline;
use crate::workload::train::Loader;

struct Parent(BufReader<UnixStream>);

impl Parent {
    fn send(&self, reply: &impl Serialize) -> Result<()> {
        send(self.0.get_ref(), reply).context(|| format!("{WORKER_FLAG} is for arraybench's own use"))
    }

    fn receive(&mut self) -> Result<Order> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        serde_json::from_str(&line).context(|| "the worker cannot understand its parent")
    }
}

/// Makes sure that this process ends with its parent, even in the middle of a call that hangs.
fn die_with(socket: UnixStream) -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL)).context(|| "cannot watch the parent")?;
    // The signal covers only a direct parent. This covers a wrapper script in between.
    std::thread::spawn(move || {
        while poll(&mut [PollFd::new(&socket, PollFlags::RDHUP)], None) == Err(rustix::io::Errno::INTR) {}
        let _ = kill_process(getpid(), Signal::KILL);
    });
    Ok(())
}

/// Serves the parent on standard input until it hangs up.
pub(crate) fn serve(backends: &Registry) -> Result<()> {
    let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let mut parent = Parent(BufReader::new(socket.try_clone()?));
    parent.send(&Reply::Hello {
        protocol: VERSION,
        backends: backends.rust_names().into_iter().map(str::to_owned).collect(),
    })?;
    die_with(socket)?;
    let served = match parent.receive() {
        Ok(Order::Prepare(job)) => run(backends, &job, &mut parent),
        other => other.and(Err(Error::failed("the worker was given no job"))),
    };
    served.or_else(|error| parent.send(&Answer::<Reply>::Error { kind: error.kind(), message: error.to_string() }))
}

/// A backend that has accepted a job.
struct Accepted<'a> {
    driver: Driver<'a>,
    version: String,
    settings: Settings,
}

fn start<'a>(backend: &'a Backend, spec: &Spec, job: &Job) -> Result<Accepted<'a>> {
    let params = &job.case.params;
    let Some(python) = backend.as_python() else {
        let settings = backend.settings(spec)?;
        check_reading(params, job.requests.as_ref(), &settings, None)?;
        return Ok(Accepted { driver: Driver::Own(&**backend), version: backend.version()?, settings });
    };
    let has_torch = params.training().is_some_and(|training| training.loader == Loader::Torch);
    let mut process =
        python.start(if has_torch { Imports::TorchFirst } else { Imports::ToWork }, spec.location.object())?;
    let settings = python.check_in(&mut process, spec, Deadline::never())?.into();
    check_reading(params, job.requests.as_ref(), &settings, Some(&process.description))?;
    let version = process.description.version.clone();
    Ok(Accepted { driver: Driver::Remote(Box::new(PythonDriver::prepare(process, job)?)), version, settings })
}

/// Serves a consumer as one of its loaders.
fn load(mut producer: Producer, slots: &Path, consumer: &mut Parent) -> Result<()> {
    let slots = File::options().write(true).open(slots).at(slots)?;
    let mut loaded = Loaded::default();
    loop {
        consumer.send(&Reply::Loaded(loaded))?;
        let Order::Load(order) = consumer.receive()? else { return Err(out_of_turn()) };
        loaded = producer.obey(order, &slots)?;
    }
}

/// Writes the store that a read needs. For advice, that is the store which `convert` would write.
fn prepare(prepared: &mut PreparedCase, backend: &Backend, job: &Job) -> Result<Option<Outcome>> {
    let Some((format, mut spec)) = backend.converter(&prepared.spec).filter(|_| job.as_program) else {
        return prepared.prepare(None);
    };
    let upload = spec.location.object().filter(|_| !format.capabilities().s3).cloned();
    if let Some((object, folder)) = upload.as_ref().zip(job.local_folder.as_ref()) {
        spec.location = Location::Local(folder.join(object.split_name().map_or("store", |(_, name)| name)));
    }
    let Some(written) = prepared.prepare(Some((format, spec.clone())))? else { return Ok(None) };
    if let Some(meaning) = &job.meaning {
        format.add_meaning(&spec, &Meaning::from_json(meaning, &spec.fields).unwrap_or_default())?;
    }
    if let Some(object) = upload {
        object.upload(spec.location.stream()?).and_then(|()| spec.location.remove()).context(|| &object)?;
    }
    Ok(Some(written))
}

fn run(backends: &Registry, job: &Job, parent: &mut Parent) -> Result<()> {
    let location = Location::parse(&job.store, &Access::from_environment())?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(job.case.params.library.threads);
    // On files this thread counts as one of the case's, and so the limit is exact. On S3 it mostly
    // waits for overlapping requests, and would hold up the work that they hand to the pool.
    let pool = if location.local().is_some() { pool.use_current_thread() } else { pool };
    pool.build_global().context(|| "cannot start the threads")?;

    let table = job.input.clone().open()?;
    let spec = job.case.spec(&location, table.fields(), job.requests.as_ref());
    let spec = Spec { takes_alternative: job.takes_alternative, ..spec };
    let backend = match &job.backend_file {
        Some(file) => Backend::Python(PythonBackend::from_file(file, Deadline::never().limit)?),
        None => backends.get(&job.case.backend)?.clone(),
    };
    let backend = backend.in_interpreter(job.python.as_deref());
    if let Some((slots, requests)) = job.slots.as_ref().zip(job.requests.as_ref()) {
        let table = table.only(&spec.read_fields);
        return load(Producer::new(&*backend, &spec, &table, requests, &job.case.params), slots, parent);
    }
    let training = job.case.params.training();
    let Accepted { driver, version, mut settings } = start(&backend, &spec, job)?;
    let revision = if job.as_program { Revision::OF_ADVICE } else { Revision::OF_RUNS };
    let Job { case, requests, leads, sets_cache, keep, as_program, stretches: shared_stretches, .. } = job.clone();
    let (params, stored, consumer) = (case.params, 0.into(), None);
    let mut prepared = PreparedCase {
        driver,
        spec,
        params,
        table,
        requests,
        consumer,
        leads,
        sets_cache,
        shared_stretches,
        keep,
        as_program,
        own_files: job.in_place.as_ref().map(|place| place.files.clone()),
        stored,
    };
    let has_written = !(as_program && backend.format().is_some() || job.in_place.is_some());
    let preparation = prepare(&mut prepared, &backend, job)?;
    prepared.renew_cache()?;
    let chooses = leads && !job.has_chosen && settings.has_alternative;
    // A heap and buffers that earlier work has grown would hide what the trial needs.
    let is_unused = preparation.is_none() && !chooses;
    if chooses {
        prepared.try_alternative()?;
        settings = backend.settings(&prepared.spec)?;
    }
    if let Some((training, requests)) = training.zip(job.requests.as_ref()) {
        let in_python = backend.as_python().is_some();
        if in_python && has_written {
            // Some libraries cannot be used in the child of a process that has written with them.
            prepared.driver = start(&backend, &prepared.spec, job)?.driver;
        }
        let schedule = training::schedule(job, requests, &training, &mut settings);
        let job = Job { takes_alternative: prepared.spec.takes_alternative, ..job.clone() };
        prepared.consumer = Some(training::consumer(&job, training, schedule, in_python)?.into());
    }
    parent.send(&Reply::Ready {
        version,
        settings,
        revision,
        preparation,
        takes_alternative: prepared.spec.takes_alternative,
    })?;

    let mut first = true;
    loop {
        parent.receive()?;
        let outcome = prepared.trial(std::mem::take(&mut first), &mut || {
            parent.send(&Reply::Waiting {}).and_then(|()| parent.receive()).map(drop)
        })?;
        let peak_rss_bytes = outcome.peak_rss_bytes.filter(|_| is_unused);
        parent.send(&Reply::Done(Outcome { peak_rss_bytes, ..outcome }))?;
    }
}
