//! The workers that one machine runs for one case.

use super::launch::{Build, Worker};
use super::protocol::{Job, Order, Reply};
use crate::base::error::Result;
use crate::storage::s3::Access;
use crate::sys::clock::Deadline;

#[derive(Default)]
pub(super) struct WorkerGroup(Vec<Box<dyn Worker>>);

impl WorkerGroup {
    /// Starts a worker for each job, and returns their `Ready` replies. A worker starts only once the previous worker
    /// is ready, since the first may have to write the store that the others read.
    pub(super) fn start(
        &mut self,
        build: &dyn Build,
        jobs: Vec<Job>,
        access: Option<&Access>,
        deadline: Deadline,
    ) -> Result<Vec<Reply>> {
        let mut was_faster = false;
        let start = |mut job: Job| {
            job.takes_alternative |= was_faster;
            let worker = self.0.push_mut(build.start(access, job.as_program, deadline)?.0);
            let ready = worker.send(&Order::Prepare(Box::new(job))).and_then(|()| worker.receive(deadline))?;
            was_faster = matches!(ready, Reply::Ready { takes_alternative: true, .. });
            Ok(ready)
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
