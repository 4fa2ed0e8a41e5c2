//! The worker's side: one process, which runs one case.

use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Signal, getpid, kill_process, set_parent_process_death_signal};

use super::peer::Python;
pub(crate) use super::protocol::WORKER_FLAG;
use super::protocol::{Job, Order, Reply, VERSION, send};
use super::revision;
use crate::base::error::{Context, Error, Result};
use crate::formats::Registry;
use crate::measure::{Driver, PreparedCase};
use crate::storage::Location;
use crate::storage::s3::Access;

struct Parent(BufReader<UnixStream>);

impl Parent {
    fn send(&self, reply: &Reply) -> Result<()> {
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
        backends: backends.names().into_iter().map(str::to_owned).collect(),
    })?;
    die_with(socket)?;
    let served = match parent.receive() {
        Ok(Order::Prepare(job)) => run(backends, *job, &mut parent),
        other => other.and(Err(Error::failed("the worker was given no job"))),
    };
    served.or_else(|error| parent.send(&Reply::Error { kind: error.kind(), message: error.to_string() }))
}

fn run(backends: &Registry, job: Job, parent: &mut Parent) -> Result<()> {
    let location = Location::parse(&job.store, &Access::from_environment())?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(job.case.params.threads);
    // On files this thread counts as one of the case's, and so the limit is exact. On S3 it mostly
    // waits for overlapping requests, and would hold up the work that they hand to the pool.
    let pool = if location.local().is_some() { pool.use_current_thread() } else { pool };
    pool.build_global().context(|| "cannot start the threads")?;

    let table = job.input.clone().open()?;
    let spec = job.case.params.spec(&location, table.fields());
    let (library, version, settings) = if let Some(peer) = backends.peer(&job.case.backend) {
        let settings = peer.check(&spec)?;
        peer.check_requests(job.requests.as_ref())?;
        let (python, version) = Python::start(peer, Job { requests: None, settings: settings.clone(), ..job.clone() })?;
        (Driver::Foreign(Box::new(python)), version, settings)
    } else {
        let backend = backends.get(&job.case.backend)?;
        (Driver::Own(backend), backend.version()?, backend.check(&spec)?)
    };
    let revision = revision::of(&job.case, &settings);
    let Job { case, requests, leads, sets_cache, keep, stretches: shared_stretches, .. } = job;
    let params = case.params;
    let subject = PreparedCase {
        library,
        spec,
        params,
        table,
        requests,
        leads,
        sets_cache,
        shared_stretches,
        keep,
        stored: 0.into(),
    };
    parent.send(&Reply::Ready { version, settings, revision, preparation: subject.prepare()? })?;

    let mut first = true;
    loop {
        parent.receive()?;
        let outcome = subject.trial(std::mem::take(&mut first), &mut || {
            parent.send(&Reply::Waiting {}).and_then(|()| parent.receive()).map(drop)
        })?;
        parent.send(&Reply::Done(outcome))?;
    }
}
