//! The workers that one machine runs for one case.

use super::Program;
use super::process::{Deadline, Process};
use super::protocol::{Job, Order, Reply};
use crate::error::Result;
use crate::location::s3::Access;

#[derive(Default)]
pub(super) struct Crew(Vec<Process>);

impl Crew {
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
            worker.say(&Order::Prepare(Box::new(job))).and_then(|()| worker.hear(deadline))
        };
        jobs.into_iter().map(start).collect()
    }

    pub(super) fn say(&mut self, order: &Order) -> Result<()> {
        self.0.iter_mut().try_for_each(|worker| worker.say(order))
    }

    pub(super) fn hear(&mut self, deadline: Deadline) -> Result<Vec<Reply>> {
        self.0.iter_mut().map(|worker| worker.hear(deadline)).collect()
    }
}
