//! The workers that one machine runs for one case.

use super::Program;
use super::process::{Deadline, Process};
use super::protocol::{Job, Order, Reply};
use crate::base::error::Result;
use crate::storage::s3::Access;

#[derive(Default)]
pub(super) struct WorkerGroup(Vec<Process>);

impl WorkerGroup {
    /// Starts a worker for each job, and returns what they say once ready. Each waits for the
    /// last, since the first writes the store.
    pub(super) fn start(
        &mut self,
        program: &Program,
        jobs: Vec<Job>,
        access: Option<&Access>,
        deadline: Deadline,
    ) -> Result<Vec<Reply>> {
        let start = |job| {
            let worker = self.0.push_mut(Process::start(program, access, deadline)?.0);
            worker.send(&Order::Prepare(Box::new(job))).and_then(|()| worker.receive(deadline))
        };
        jobs.into_iter().map(start).collect()
    }

    pub(super) fn send(&mut self, order: &Order) -> Result<()> {
        self.0.iter_mut().try_for_each(|worker| worker.send(order))
    }

    pub(super) fn receive(&mut self, deadline: Deadline) -> Result<Vec<Reply>> {
        self.0.iter_mut().map(|worker| worker.receive(deadline)).collect()
    }
}
