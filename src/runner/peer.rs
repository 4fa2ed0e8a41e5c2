//! A peer's Python process, which a worker starts and has do the timed work.

use std::cell::RefCell;
use std::time::Duration;

use super::process::{Deadline, Process, out_of_turn};
use super::protocol::{Job, Order, Reply};
use crate::base::error::{Error, Result};
use crate::formats::peers::Peer;
use crate::measure::{Foreign, Outcome, TimerHooks, Work, store};

/// The parent holds the whole worker to the case's time limit.
const NO_LIMIT: Duration = Duration::from_hours(24 * 365);

pub(super) struct Python {
    process: RefCell<Process>,
    store: std::path::PathBuf,
}

impl Python {
    /// A process that is ready for the job, and its library's version.
    pub(super) fn start(peer: &Peer, job: Job) -> Result<(Self, String)> {
        let store = job.store.clone();
        let (mut process, _) = Process::start_helper(peer.command(job.python.as_deref())?, Deadline::after(NO_LIMIT))
            .map_err(|error| Error::unavailable(error.about("Python did not start")))?;
        process.send(&Order::Prepare(Box::new(job)))?;
        match process.receive(Deadline::after(NO_LIMIT))? {
            Reply::Ready { version, .. } => Ok((Self { process: process.into(), store }, version)),
            _ => Err(out_of_turn()),
        }
    }
}

impl Foreign for Python {
    fn run(&self, work: Work, hooks: &mut dyn TimerHooks) -> Result<Outcome> {
        let mut process = self.process.borrow_mut();
        let (mut order, mut timing, mut sync_cpu_ns) = (Order::Work(work), false, 0);
        loop {
            process.send(&std::mem::replace(&mut order, Order::Go {}))?;
            match process.receive(Deadline::after(NO_LIMIT))? {
                Reply::Waiting {} if std::mem::take(&mut timing) => hooks.after()?,
                Reply::Waiting {} => {
                    hooks.before()?;
                    timing = true;
                }
                Reply::Sync {} => sync_cpu_ns = store::sync_costing(&self.store)?,
                Reply::Done(mut outcome) => {
                    outcome.trial.cpu_ns = outcome.trial.cpu_ns.map(|own| own + sync_cpu_ns);
                    return Ok(outcome);
                }
                _ => return Err(out_of_turn()),
            }
        }
    }
}
