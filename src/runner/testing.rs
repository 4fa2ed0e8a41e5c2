//! A host whose workers do no work. They only move the fake clock on, by the time that a test gives each trial.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::launch::{Build, Host, Started, Worker};
use super::protocol::{Job, Order, Reply};
use crate::backend::Settings;
use crate::base::error::Result;
use crate::data::Codec;
use crate::measure::Outcome;
use crate::model::Case;
use crate::model::record::{Revision, Trial};
use crate::storage::s3::Access;
use crate::sys::clock::{Deadline, fake};
use crate::sys::machine::RunInfo;

/// A trial that a fake worker is asked for.
#[derive(Clone)]
pub(crate) struct FakeTrial {
    /// The file name of the build, which is empty for the running one.
    pub build: String,
    pub case: Case,
    /// Its place among its worker's trials. The warm-up is 0.
    pub number: u64,
    /// Its place among the trials of its build and case, whichever worker took them.
    turn: u64,
    /// The other workers that were at work while it was timed.
    pub others_at_work: usize,
}

impl FakeTrial {
    /// A time in milliseconds that differs by backend, chunk and codec, and a little from trial to trial.
    pub(crate) fn usual_time(&self) -> u64 {
        let layout = &self.case.params.layout;
        let (fixed, chunk_cost) = match self.case.backend.as_str() {
            "raw" => (100, 0),
            "npy" => (130, 0),
            "hdf5" => (150, 1),
            _ => (200, 2),
        };
        let decoding = if layout.codec == Codec::None { 1 } else { 3 };
        fixed * decoding + chunk_cost * layout.chunk[0].abs_diff(10) + self.turn % 5
    }
}

/// Gives a trial's time in milliseconds, or makes it fail.
type Timing = dyn Fn(&FakeTrial) -> Result<u64>;

#[derive(Clone)]
pub(crate) struct FakeHost {
    timing: Rc<Timing>,
    build: String,
    /// Every trial so far, in order.
    pub trials: Rc<RefCell<Vec<FakeTrial>>>,
    turns: Rc<RefCell<HashMap<[String; 2], u64>>>,
    /// The orders that have no reply yet, and how many orders were given beside such a one.
    at_work: Rc<Cell<usize>>,
    pub overlaps: Rc<Cell<usize>>,
}

impl FakeHost {
    /// It stops this thread's clock.
    pub(crate) fn new(timing: impl Fn(&FakeTrial) -> Result<u64> + 'static) -> Self {
        fake::advance(Duration::ZERO);
        let (build, trials, turns, at_work, overlaps) = Default::default();
        Self { timing: Rc::new(timing), build, trials, turns, at_work, overlaps }
    }

    pub(crate) fn usual() -> Self {
        Self::new(|trial| Ok(trial.usual_time()))
    }
}

impl Host for FakeHost {
    fn build(&self, path: Option<&Path>) -> Rc<dyn Build> {
        let build = path.and_then(Path::file_name).unwrap_or_default().display().to_string();
        Rc::new(Self { build, ..self.clone() })
    }

    fn describe(&self, order: &str) -> RunInfo {
        RunInfo { order: Some(order.to_owned()), memory_bytes: Some(16_000_000_000), ..RunInfo::default() }
    }
}

impl Build for FakeHost {
    fn start(&self, _: Option<&Access>, _: bool, _: Deadline) -> Result<Started> {
        Ok((Box::new(FakeWorker { host: self.clone(), job: None, orders: 0, wall_ns: 0 }), Vec::new()))
    }
}

struct FakeWorker {
    host: FakeHost,
    job: Option<Job>,
    /// Those since its job. A trial takes three.
    orders: u64,
    wall_ns: u64,
}

fn outcome(case: &Case, wall_ns: u64) -> Outcome {
    let size = case.params.data.rows * 785 / if case.params.layout.codec == Codec::None { 1 } else { 4 };
    let calls = case.params.reading.batches.filter(|_| case.params.training().is_some()).unwrap_or(1);
    let call_ns = vec![wall_ns / calls; calls as usize];
    let trial = Trial { wall_ns, read_bytes: Some(size), open_ns: Some(20_000), call_ns, ..Trial::default() };
    Outcome { trial, stored_bytes: Some(size), files: Some(2), ..Outcome::default() }
}

impl Worker for FakeWorker {
    fn send(&mut self, order: &Order) -> Result<()> {
        self.host.overlaps.update(|count| count + self.host.at_work.get().min(1));
        self.host.at_work.update(|count| count + 1);
        match order {
            Order::Prepare(job) => self.job = Some((**job).clone()),
            Order::Trial {} | Order::Go {} | Order::Load(_) => self.orders += 1,
        }
        Ok(())
    }

    fn receive(&mut self, deadline: Deadline) -> Result<Reply> {
        let case = &self.job.as_ref().unwrap().case;
        self.host.at_work.update(|count| count - 1);
        let is_flat = ["raw", "npy"].contains(&&*case.backend);
        Ok(match self.orders % 3 {
            0 if self.orders == 0 => Reply::Ready {
                version: "1.0".to_owned(),
                settings: Settings { has_no_chunks: is_flat, is_own_code: is_flat, ..Settings::default() },
                preparation: case.workload.reads().then(|| outcome(case, 50_000_000)),
                revision: Revision::default(),
                takes_alternative: false,
            },
            1 => Reply::Waiting {},
            2 => {
                let (build, mut turns) = (self.host.build.clone(), self.host.turns.borrow_mut());
                let turn = *turns.entry([build.clone(), case.id.clone()]).and_modify(|turn| *turn += 1).or_default();
                let (number, others_at_work) = (self.orders / 3, self.host.at_work.get());
                let trial = FakeTrial { build, case: case.clone(), number, turn, others_at_work };
                let time = Duration::from_millis((self.host.timing)(self.host.trials.borrow_mut().push_mut(trial))?);
                fake::advance(time.min(deadline.left()));
                deadline.check()?;
                self.wall_ns = time.as_nanos() as u64;
                Reply::Waiting {}
            }
            _ => Reply::Done(outcome(case, self.wall_ns)),
        })
    }
}
