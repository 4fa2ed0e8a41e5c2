//! One Python process with a backend loaded. `python/arraybench/worker/protocol.py` is its other end.

use std::collections::BTreeMap;
use std::process::Command;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::backend::{Capabilities, Layout, Spec, refuse};
use crate::base::error::{Error, Result};
use crate::data::Field;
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
#[expect(clippy::struct_excessive_bools, reason = "each is one independent fact")]
pub(crate) struct Description {
    pub format: Option<String>,
    pub version: String,
    /// Whether its `Dataset` has `__getitem__`, and whether it has `read`. With neither, it only streams.
    reads_rows: bool,
    reads_ranges: bool,
    has_loader: bool,
    /// Whether it is a file with no `write`: the `Dataset` that the user has now.
    pub only_reads: bool,
    pub(super) capabilities: Capabilities,
    /// For a peer, the keys that `--option` may set.
    pub(super) options: Vec<String>,
}

impl Description {
    /// Whether it gives its rows back in the order in which they were written.
    pub(crate) fn keeps_order(&self) -> bool {
        self.reads_rows || self.reads_ranges
    }

    /// Refuses to be read by `processes` at once, or under PyTorch's loader, where its `Dataset` cannot.
    pub(crate) fn check_readers(&self, torch: bool, processes: usize) -> Result<()> {
        refuse(torch && !self.reads_rows && !self.has_loader, || {
            "its Dataset has no __getitem__, so --loader torch needs the file's own loader()".into()
        })?;
        refuse(!torch && !self.keeps_order() && processes > 1, || {
            "its Dataset only streams, so several workers cannot share its rows".into()
        })
    }
}

pub(crate) struct Process {
    child: Child,
    pub description: Description,
}

pub(super) fn out_of_turn() -> Error {
    Error::failed("Python replied out of turn")
}

fn expect_done<T>(reply: Reply<T>) -> Result<T> {
    if let Reply::Done(answer) = reply { Ok(answer) } else { Err(out_of_turn()) }
}

/// A worker that is ready for orders.
fn greeted(command: Command, deadline: Deadline) -> Result<Child> {
    let greet = || {
        let mut child = Child::spawn(command, deadline.limit)?;
        child.receive::<Reply<Value>>(deadline)?;
        // By now `python/arraybench/worker/supervisor.py` watches the socket.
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

    /// As [`Process::ask`], for an order that is carried out with no further talk.
    pub(super) fn answer<T: DeserializeOwned>(&mut self, order: &Value, deadline: Deadline) -> Result<T> {
        expect_done(self.ask(order, deadline)?)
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
    pub(super) fn check(&mut self, spec: &Spec, deadline: Deadline) -> Result<BTreeMap<String, String>> {
        let Layout { chunk, shard, contiguous, codec, filter } = &spec.layout;
        let Spec { fields, rows, threads, tuning, options, access, train, .. } = spec;
        let cache = access.as_ref().map(|_| if spec.is_cold { "cold" } else { "warm" });
        let describe = |field| {
            let mut described = json!(field);
            (described["chunk"], described["shard"]) = (json!(spec.chunk(field)), json!(spec.shard(field)));
            described["filter"] = json!(spec.filter(field));
            described
        };
        let order = json!({"check": {
            "filter": filter, "contiguous": contiguous, "max_rows": spec.grows.then_some(rows),
            "fields": fields.iter().map(describe).collect::<Vec<_>>(), "rows": rows, "chunk": chunk, "shard": shard,
            "codec": codec, "threads": threads, "tuning": tuning, "options": options, "access": access,
            "s3": spec.url().is_some(), "cache": cache, "train": train, "read_fields": spec.read_fields().iter().map(Field::name).collect::<Vec<_>>(),
        }});
        self.answer(&order, deadline)
    }
}
