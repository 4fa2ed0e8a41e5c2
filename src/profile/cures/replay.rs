//! Timing a line's reads again, in the program's own Python. `python/arraybench/replay` is the other end.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::base::error::{Error, Result};
use crate::profile::hook::{Hook, PACKAGE};
use crate::profile::trace::{CacheSize, Call, Client, Environment, Request};
use crate::sys::child::Child;
use crate::sys::clock::Deadline;
use crate::sys::os;

/// A replay makes no further request after this many seconds.
const SECONDS: f64 = 2.0;
/// One that is over sooner than this is made three times, since a short time is easily disturbed.
const BRIEF: f64 = 0.3;

/// How the reads are made.
#[derive(Clone, Default, Serialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is one independent choice")]
pub(super) struct Way {
    /// Under the hook, to learn what the trace does not see of them.
    pub is_traced: bool,
    pub keeps_open: bool,
    /// Whether each array is read into memory first.
    pub loads: bool,
    /// Whether each request is summed, in place of the program's own work on it.
    pub reduces: bool,
    pub cache: Option<CacheSize>,
    pub columns: Option<Vec<String>>,
    /// For the call that opens the file.
    pub keywords: Map<String, Value>,
    /// For data on S3.
    pub client: Option<Client>,
    pub is_zarr: bool,
}

#[derive(Clone)]
pub(super) struct Order {
    pub requests: Vec<Request>,
    /// How many of the program's calls each request stands for. It is empty if that is one.
    pub calls: Vec<u64>,
    pub opener: Call,
    pub way: Way,
    /// Whether the arrays are smaller than those that the requests were made of.
    pub is_sample: bool,
}

/// The seconds of each request that was made, of each opening, and of each loading of a whole array.
#[derive(Deserialize)]
pub(super) struct Timing {
    pub reading: Vec<f64>,
    pub opening: Vec<f64>,
    pub loading: Vec<f64>,
    /// What the hook saw of all that, and of the requests alone.
    pub traced: f64,
    pub traced_reading: f64,
}

impl Timing {
    pub(super) fn total(&self) -> f64 {
        self.reading.iter().chain(&self.opening).chain(&self.loading).sum()
    }

    /// The seconds for `calls` in all. Those that were not replayed take as long as the later half of those that were.
    pub(super) fn reading_all(&self, order: &Order, calls: u64) -> f64 {
        let covered =
            |from: usize| (from..self.reading.len()).map(|at| *order.calls.get(at).unwrap_or(&1)).sum::<u64>();
        let half = self.reading.len() / 2;
        let each = self.reading[half..].iter().sum::<f64>() / covered(half).max(1) as f64;
        self.reading.iter().sum::<f64>() + each * calls.saturating_sub(covered(0)) as f64
    }
}

pub(super) struct Replayer<'a> {
    hook: &'a Hook,
    environment: &'a Environment,
    pub deadline: Deadline<'a>,
    child: Option<Child>,
}

impl<'a> Replayer<'a> {
    pub(super) fn new(hook: &'a Hook, environment: &'a Environment, budget: Duration) -> Self {
        Self { hook, environment, deadline: Deadline::after(budget), child: None }
    }

    fn start(&self) -> Result<Child> {
        let mut command = Command::new(&self.environment.python);
        command.arg("-m").arg(format!("{PACKAGE}.replay")).process_group(0);
        let path = [self.hook.code().into_os_string()].into_iter().chain(self.environment.path.iter().map(Into::into));
        command.env("PYTHONPATH", std::env::join_paths(path).map_err(Error::failed)?).env_remove("ARRAYBENCH_TRACE");
        command.current_dir(self.hook.code());
        os::end_with_us(&mut command);
        Child::spawn(command, self.deadline.limit)
    }

    fn once(&mut self, message: &Value) -> Result<Timing> {
        self.deadline.check()?;
        // After an error it is dropped, since it may be in the middle of a replay.
        let mut child = self.child.take().map_or_else(|| self.start(), Ok)?;
        child.send(message)?;
        let timing = child.receive(self.deadline)?;
        self.child = Some(child);
        Ok(timing)
    }

    pub(super) fn time(&mut self, order: &Order) -> Result<Timing> {
        let mut arrays: IndexMap<_, Rc<_>> = IndexMap::new();
        let numbered = |request: &Request| {
            let entry = arrays.entry((request.array.path.clone(), request.array.name.clone()));
            let number = entry.index();
            entry.or_insert_with(|| request.array.clone());
            json!([number, request.fresh, request.selection])
        };
        let requests = order.requests.iter().map(numbered).collect_vec();
        let message = json!({
            "arrays": arrays.values().map(|array| &**array).collect_vec(), "requests": requests, "opener": order.opener,
            "way": order.way, "is_sample": order.is_sample, "seconds": SECONDS,
        });
        let mut timings = vec![self.once(&message)?];
        while timings[0].total() < BRIEF && timings.len() < 3 {
            timings.push(self.once(&message)?);
        }
        timings.sort_by(|a, b| a.total().total_cmp(&b.total()));
        Ok(timings.swap_remove(timings.len() / 2))
    }
}
