//! Workers on other ranks. Rank 0 runs the cases, and each other rank runs a worker group per case on its orders.
//!
//! Every rank makes the same plan and reads the data itself, so only orders and replies travel.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::group::WorkerGroup;
use super::protocol::{Job, Order, Reply, out_of_turn};
use super::{Runner, Task, release_others};
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::source::Dataset;
use crate::storage::Location;
use crate::storage::s3::Access;
use crate::sys::child::TICK;
use crate::sys::clock::Deadline;
use crate::sys::cluster::{STOPPING, World};
use crate::sys::interrupt;

/// How long past a case's time limit rank 0 keeps waiting, so that the other rank can report the timeout itself.
const GRACE: Duration = Duration::from_secs(10);

/// An order from rank 0 for the worker group numbered `group`, with the case's time limit and how much of it is left.
#[derive(Serialize, Deserialize)]
struct RankOrder {
    group: u64,
    left: Duration,
    limit: Duration,
    step: Step,
}

#[derive(Serialize, Deserialize)]
enum Step {
    /// Starts the workers. `access` is sent only for the embedded server. For any other S3 server, each rank
    /// uses its own credentials.
    Start {
        jobs: Vec<Job>,
        access: Option<Access>,
    },
    Say(serde_json::Value),
    Stop {
        keep: bool,
    },
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Replies(Vec<Reply>),
    Error(ErrorKind, String),
    Stopped,
}

/// Rank 0's handle to a worker group on another rank.
pub(super) struct Remote<'a> {
    world: &'a World,
    rank: usize,
    group: u64,
}

impl<'a> Remote<'a> {
    /// Orders `rank` to start a worker for each job, without waiting. The next `receive` returns their `Ready` replies.
    pub(super) fn start(
        world: &'a World,
        rank: usize,
        jobs: Vec<Job>,
        access: Option<Access>,
        deadline: Deadline,
    ) -> Result<Self> {
        thread_local!(static GROUPS: Cell<u64> = const { Cell::new(0) });
        let remote = Self { world, rank, group: GROUPS.replace(GROUPS.get() + 1) };
        remote.ask(Step::Start { jobs, access }, deadline).map(|()| remote)
    }

    fn ask(&self, step: Step, deadline: Deadline) -> Result<()> {
        self.world.send(self.rank, &RankOrder { group: self.group, left: deadline.left(), limit: deadline.limit, step })
    }

    pub(super) fn send(&self, order: &Order, deadline: Deadline) -> Result<()> {
        self.ask(Step::Say(serde_json::to_value(order).context(|| "an order")?), deadline)
    }

    pub(super) fn receive(&self, deadline: Deadline) -> Result<Vec<Reply>> {
        let about = |error: Error| error.about(format!("rank {}", self.rank));
        loop {
            match self.world.receive::<(u64, Answer)>(self.rank, TICK)? {
                Some((group, _)) if group != self.group => {}
                Some((_, Answer::Replies(replies))) => return Ok(replies),
                Some((_, Answer::Error(kind, message))) => return Err(about(Error::new(kind, message))),
                Some((_, Answer::Stopped)) => return Err(out_of_turn()),
                None => Deadline { at: deadline.at + GRACE, ..deadline }.check().map_err(about)?,
            }
        }
    }

    /// Stops the group, and waits until its workers are dead and, unless `keep`, the store that they wrote is gone. A
    /// rank that does not answer in time is abandoned, which ends the job.
    pub(super) fn stop(self, keep: bool) {
        let deadline = Deadline::after(STOPPING);
        let _ = self.ask(Step::Stop { keep }, deadline);
        loop {
            match self.world.receive::<(u64, Answer)>(self.rank, deadline.left()) {
                Ok(Some((group, Answer::Stopped))) if group == self.group => return,
                Ok(Some(_)) => {}
                Ok(None) => return self.world.abandon(self.rank),
                Err(_) => return,
            }
        }
    }
}

/// A worker group that this rank runs for rank 0, with the data and the store that the group uses.
struct HostedGroup<'a> {
    group: WorkerGroup,
    task: &'a Task,
    /// Held so that the data's file descriptors stay open, since workers map the data through them.
    _dataset: Arc<Dataset>,
    /// For a write, this rank's store.
    store: Option<Location>,
}

impl Drop for HostedGroup<'_> {
    fn drop(&mut self) {
        self.group = WorkerGroup::default();
        self.store.iter().for_each(Location::clean_up);
    }
}

/// The state of a rank other than 0, which carries out rank 0's orders.
struct RankServer<'a> {
    runner: &'a Runner<'a>,
    tasks: &'a [Task],
    groups: HashMap<u64, HostedGroup<'a>>,
    /// The scratch folders that this rank had to create, because it does not share rank 0's file system.
    made: Vec<PathBuf>,
}

impl RankServer<'_> {
    fn start(
        &mut self,
        number: u64,
        mut jobs: Vec<Job>,
        given: Option<Access>,
        deadline: Deadline,
    ) -> Result<Vec<Reply>> {
        let job = jobs.first().ok_or_else(out_of_turn)?;
        let task = self.tasks.iter().find(|task| task.case.id == job.case.id);
        let task = task.ok_or_else(|| Error::failed("it has other options or other data than rank 0"))?;
        self.runner.set_up(&task.backend)?;
        let current: Vec<_> = self.groups.values().map(|hosted| hosted.task).chain([task]).collect();
        release_others(self.tasks, &current);
        let dataset = task.input.load()?;

        let access = given.or(task.storage.address()?.object().map(|root| root.access().clone()));
        let store = Location::parse(&job.store, access.as_ref().unwrap_or(&Access::from_environment()))?;
        let writes = job.requests.is_none();
        match store.local().and_then(|path| Some((path, path.parent()?))) {
            Some((_, folder)) if writes && !folder.exists() => {
                std::fs::create_dir_all(folder).at(folder)?;
                self.made.push(folder.to_owned());
            }
            Some((path, _)) if !writes && !path.exists() => {
                return Err(Error::failed(
                    "it cannot see the store that rank 0 wrote; pass a --dir that all ranks share",
                ));
            }
            _ => {}
        }
        for job in &mut jobs {
            job.input = dataset.table.share();
        }
        let hosted =
            HostedGroup { group: WorkerGroup::default(), task, _dataset: dataset, store: writes.then_some(store) };
        let hosted = self.groups.entry(number).insert_entry(hosted).into_mut();
        let ready = hosted.group.start(&*self.runner.own_build, jobs, access.as_ref(), deadline);
        ready.map_err(|error| access.iter().fold(error, |error, access| access.redact(&error)))
    }

    fn run(&mut self, group: u64, step: Step, deadline: Deadline) -> Result<Answer> {
        match step {
            Step::Start { jobs, access } => self.start(group, jobs, access, deadline).map(Answer::Replies),
            Step::Say(order) => {
                let hosted = self.groups.get_mut(&group).ok_or_else(out_of_turn)?;
                hosted.group.send(&serde_json::from_value(order).context(|| "an order")?)?;
                let replies = hosted.group.receive(deadline).map(Answer::Replies);
                replies.map_err(|error| Access::from_environment().redact(&error))
            }
            Step::Stop { keep } => {
                if let Some(mut hosted) = self.groups.remove(&group) {
                    hosted.store.take_if(|_| keep);
                }
                Ok(Answer::Stopped)
            }
        }
    }
}

impl Drop for RankServer<'_> {
    fn drop(&mut self) {
        self.groups.clear();
        // `remove_dir` fails on a folder that holds kept stores, and so that folder stays.
        self.made.iter().for_each(|folder| drop(std::fs::remove_dir(folder)));
    }
}

/// Carries out rank 0's orders until rank 0 leaves.
pub(crate) fn serve(world: &World, runner: &Runner, tasks: &[Task]) -> Result<()> {
    let mut agent = RankServer { runner, tasks, groups: HashMap::new(), made: Vec::new() };
    // An order that arrives while the workers are busy can only be to stop them. `give_way` then ends the wait for the
    // workers, and saves the order in `early` for the next turn of the loop.
    let early = RefCell::new(None);
    let give_way = || match world.receive::<RankOrder>(0, Duration::ZERO)? {
        Some(order) => {
            early.replace(Some(order));
            Err(Error::failed("rank 0 gave the case up"))
        }
        None => Ok(()),
    };
    loop {
        interrupt::check()?;
        let order = match early.take().map_or_else(|| world.receive(0, TICK), |order| Ok(Some(order))) {
            Ok(Some(order)) => order,
            Ok(None) => continue,
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            Err(error) => return Err(error),
        };
        let RankOrder { group, left, limit, step } = order;
        let deadline = Deadline { limit, give_way: Some(&give_way), ..Deadline::after(left) };
        let answer =
            agent.run(group, step, deadline).unwrap_or_else(|error| Answer::Error(error.kind(), error.to_string()));
        world.send(0, &(group, answer))?;
    }
}
