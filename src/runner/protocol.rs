//! What a parent and a worker say to each other: one JSON object per line, over a socket that is
//! the worker's standard input. Standard output is left to the C libraries that print there.
//!
//! ```text
//! worker  hello        parent  prepare     worker  ready
//! parent  trial        worker  waiting     parent  go        (the timed section runs)
//!                      worker  waiting     parent  go        worker  done
//! ```
//!
//! A long read is timed in several stretches, with pauses to verify. If its job has `stretches`, the
//! worker says `waiting` before and after each, so that all workers of a case pause together.
//!
//! A peer's worker starts Python, and is its parent in the same way. There each `trial` is `work`,
//! and a durable write says `sync` when the store is complete, with its timer running.
//!
//! A worker may answer anything with `error`, and exits when the socket closes. `gate` speaks this
//! to older builds, so add only what they can ignore, or raise [`VERSION`].

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::error::ErrorKind;
use crate::data::{Requests, SharedTable};
use crate::measure::{Outcome, Work};
use crate::model::Case;
use crate::model::record::Revision;

pub(super) const VERSION: u32 = 1;

/// The argument that makes a program a worker.
pub(crate) const WORKER_FLAG: &str = "--arraybench-worker";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Job {
    pub case: Case,
    pub input: SharedTable,
    pub requests: Option<Requests>,
    /// A path, or an `s3://` URL whose server and keys are in the worker's environment.
    pub store: PathBuf,
    /// Whether to write the store that a read needs.
    pub leads: bool,
    /// Whether to make the store warm or cold on this machine.
    pub sets_cache: bool,
    pub keep: bool,
    /// With several workers, the most timed stretches that any of them has.
    #[serde(default)]
    pub stretches: Option<usize>,
    /// The user's own Python, for a peer.
    #[serde(default)]
    pub python: Option<PathBuf>,
    /// For Python, the peer's settings as resolved.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Order {
    Prepare(Box<Job>),
    Trial {},
    Work(Work),
    Go {},
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reply {
    Hello {
        protocol: u32,
        #[serde(default)]
        backends: Vec<String>,
    },
    Ready {
        version: String,
        settings: BTreeMap<String, String>,
        preparation: Option<Outcome>,
        #[serde(default)]
        revision: Revision,
    },
    Waiting {},
    Sync {},
    Done(Outcome),
    Error {
        kind: ErrorKind,
        message: String,
    },
}

pub(super) fn send(mut socket: impl Write, message: &impl Serialize) -> std::io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}
