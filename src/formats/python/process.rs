//! One Python process with a backend's file loaded. `python/arraybench_worker/protocol.py` is its other end.

use std::collections::BTreeMap;
use std::process::Command;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::backend::{Settings, Spec, refuse};
use crate::base::error::{Error, Result};
use crate::data::Requests;
use crate::sys::child::Child;
use crate::sys::clock::Deadline;

/// What Python says after an order.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply<T> {
    /// It is at the start or the end of a timed stretch.
    Waiting {},
    /// The store is complete, and is to be synced.
    Sync {},
    /// A conversion wants its next batch.
    Next {},
    Done(T),
}

/// What a file turned out to define.
#[derive(Clone, Deserialize)]
pub(crate) struct Description {
    pub format: Option<String>,
    pub version: String,
    /// Whether its `Dataset` has `__getitem__`, and whether it has `read`. With neither, it only streams.
    reads_rows: bool,
    reads_ranges: bool,
    has_loader: bool,
    /// The names of the features that it accepts.
    pub(super) features: Vec<String>,
    /// For a peer, the keys that `--option` may set.
    pub(super) options: Vec<String>,
}

impl Description {
    /// Whether its `Dataset` gives rows only in the order in which they are stored.
    pub(crate) fn only_streams(&self) -> bool {
        !self.reads_rows
    }

    /// Refuses to train through `workers` loaders, which are PyTorch's if `torch`, where its `Dataset` cannot.
    pub(crate) fn check_loaders(&self, torch: bool, workers: usize) -> Result<()> {
        refuse(torch && !self.reads_rows && !self.has_loader, || {
            "its Dataset has no __getitem__, so --loader torch needs the file's own loader()".into()
        })?;
        if torch { Ok(()) } else { self.check_requests(&Requests::Ranges(Vec::new()), workers) }
    }

    /// Refuses requests that its `Dataset` has no way to serve, when `processes` share them.
    pub(crate) fn check_requests(&self, requests: &Requests, processes: usize) -> Result<()> {
        let in_order = matches!(requests, Requests::Ranges(_) | Requests::Buffered { .. });
        refuse(!self.reads_rows && !in_order, || {
            "its Dataset has no __getitem__, and so reads only in order; try approx-shuffle".into()
        })?;
        refuse(!self.reads_rows && !self.reads_ranges && processes > 1, || {
            "its Dataset only streams, so several workers cannot share its rows".into()
        })
    }
}

pub(crate) struct Process {
    child: Child,
    pub description: Description,
}

fn expect_done<T>(reply: Reply<T>) -> Result<T> {
    if let Reply::Done(answer) = reply { Ok(answer) } else { Err(Error::failed("Python replied out of turn")) }
}

/// A worker that is ready for orders.
fn greeted(command: Command, deadline: Deadline) -> Result<Child> {
    let greet = || {
        let mut child = Child::spawn(command, deadline.limit)?;
        child.receive::<Reply<Value>>(deadline)?;
        // By now `python/arraybench_worker/supervisor.py` watches the socket.
        child.cleans_up = true;
        Ok(child)
    };
    greet().map_err(|error: Error| {
        deadline.check().err().unwrap_or_else(|| Error::unavailable(error.about("Python did not start")))
    })
}

/// The version of each package that a worker could import, by name.
pub(super) fn packages(command: Command, deadline: Deadline) -> Result<BTreeMap<String, String>> {
    let mut child = greeted(command, deadline)?;
    child.send(&json!({"packages": {}}))?;
    expect_done(child.receive(deadline)?)
}

impl Process {
    /// Starts the worker, and gives it the order that loads a file.
    pub(super) fn start(command: Command, load: &Value, deadline: Deadline) -> Result<Self> {
        let mut child = greeted(command, deadline)?;
        child.send(load)?;
        Ok(Self { description: expect_done(child.receive(deadline)?)?, child })
    }

    pub(crate) fn ask<T: DeserializeOwned>(&mut self, order: &impl Serialize, deadline: Deadline) -> Result<Reply<T>> {
        self.ask_with(order, &[], deadline)
    }

    /// As [`Process::ask`], for an order that `payload` follows.
    pub(crate) fn ask_with<T: DeserializeOwned>(
        &mut self,
        order: &impl Serialize,
        payload: &[&[u8]],
        deadline: Deadline,
    ) -> Result<Reply<T>> {
        self.child.send(order)?;
        payload.iter().try_for_each(|bytes| self.child.send_bytes(bytes))?;
        self.child.receive(deadline)
    }

    /// Has the file accept or refuse a layout. Later orders are for the last one that it accepted.
    pub(super) fn check(&mut self, spec: &Spec, deadline: Deadline) -> Result<Settings> {
        let Spec { fields, rows, chunk, shard, codec, threads, tuning, options, access, train, .. } = spec;
        let cache = access.as_ref().map(|_| if spec.is_cold { "cold" } else { "warm" });
        let describe = |field| {
            let mut described = json!(field);
            (described["chunk"], described["shard"]) = (json!(spec.chunk(field)), json!(spec.shard(field)));
            described["filter"] = json!(spec.filter(field));
            described
        };
        let order = json!({"check": {
            "filter": spec.filter, "contiguous": spec.contiguous, "max_rows": spec.grows.then_some(rows),
            "fields": fields.iter().map(describe).collect::<Vec<_>>(), "rows": rows, "chunk": chunk, "shard": shard,
            "codec": codec, "threads": threads, "tuning": tuning, "options": options, "access": access,
            "cache": cache, "train": train,
        }});
        expect_done(self.ask(&order, deadline)?)
    }
}
