//! The worker's side: one process, which runs one case.

use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Signal, getpid, kill_process, set_parent_process_death_signal};
use serde::Serialize;

pub(crate) use super::protocol::WORKER_FLAG;
use super::protocol::{Job, Order, Reply, VERSION};
use super::python::PythonDriver;
use crate::backend::{Settings, Spec};
use crate::base::error::{Context, Error, Result};
use crate::formats::python::PythonBackend;
use crate::formats::{Backend, Implementation, Registry};
use crate::measure::{Driver, PreparedCase};
use crate::model::record::Revision;
use crate::storage::Location;
use crate::storage::s3::Access;
use crate::sys::child::{Answer, send};
use crate::sys::clock::Deadline;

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
        Ok(Order::Prepare(job)) => run(backends, *job, &mut parent),
        other => other.and(Err(Error::failed("the worker was given no job"))),
    };
    served.or_else(|error| parent.send(&Answer::<Reply>::Error { kind: error.kind(), message: error.to_string() }))
}

fn run(backends: &Registry, job: Job, parent: &mut Parent) -> Result<()> {
    let location = Location::parse(&job.store, &Access::from_environment())?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(job.case.params.layout.threads);
    // On files this thread counts as one of the case's, and so the limit is exact. On S3 it mostly
    // waits for overlapping requests, and would hold up the work that they hand to the pool.
    let pool = if location.local().is_some() { pool.use_current_thread() } else { pool };
    pool.build_global().context(|| "cannot start the threads")?;

    let table = job.input.clone().open()?;
    let spec = job.case.params.spec(&location, table.fields()).for_requests(job.requests.as_ref());
    let spec = Spec { takes_alternative: job.takes_alternative, ..spec };
    let backend = match &job.backend_file {
        Some(file) => Backend::Python(Arc::new(PythonBackend::from_file(file, Deadline::never().limit)?)),
        None => backends.get(&job.case.backend)?.clone(),
    };
    let processes = job.case.params.processes();
    let (driver, version, mut settings) = match backend.implementation()? {
        Implementation::Rust(rust) => (Driver::Own(rust), rust.version()?, Settings::from(rust.check(&spec)?)),
        Implementation::Python(python) => {
            let mut process = python.start(job.python.as_deref())?;
            let settings = python.check_in(&mut process, &spec, Deadline::never())?;
            job.requests.iter().try_for_each(|requests| process.description.check_requests(requests, processes))?;
            let version = process.description.version.clone();
            (Driver::Remote(Box::new(PythonDriver::prepare(process, &job)?)), version, settings)
        }
    };
    // Several workers' trial lasts from the first start to the last end, which release 1's did not.
    let revision = Revision(1 + u32::from(processes > 1) + backend.revisions(&spec, &settings, job.requests.as_ref()));
    let Job { case, requests, leads, sets_cache, keep, stretches: shared_stretches, .. } = job;
    let (params, stored) = (case.params, 0.into());
    let mut prepared =
        PreparedCase { driver, spec, params, table, requests, leads, sets_cache, shared_stretches, keep, stored };
    let preparation = prepared.prepare()?;
    if leads && backend.has_alternative(&prepared.spec) {
        prepared.try_alternative()?;
        settings = backend.check(&prepared.spec, None)?;
    }
    settings.code.get_or_insert_with(|| backend.code(&prepared.spec));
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
        parent.send(&Reply::Done(outcome))?;
    }
}
