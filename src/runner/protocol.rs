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
//! In training, the worker is itself the parent of its loaders. It prepares each with a job that has `slots`, and then
//! says `load`, to which the loader answers `loaded`.
//!
//! A worker may answer anything with `error`, and exits when the socket closes. `gate` speaks this
//! to other builds, so raise [`VERSION`] with any change to a message or to what a case can ask for.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::backend::Settings;
use crate::base::error::Error;
use crate::data::{Requests, SharedTable};
use crate::measure::Outcome;
use crate::measure::train::{LoadOrder, Loaded};
use crate::model::Case;
use crate::model::record::Revision;

pub(super) const VERSION: u32 = 2;

/// The argument that makes a program a worker.
pub(crate) const WORKER_FLAG: &str = "--arraybench-worker";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is one independent fact")]
pub(crate) struct Job {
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
    pub stretches: Option<usize>,
    /// The user's own Python, for a backend in Python.
    pub python: Option<PathBuf>,
    /// The user's file, if the backend is one.
    pub backend_file: Option<PathBuf>,
    /// What the worker that leads has found, for those that follow.
    pub takes_alternative: bool,
    /// Whether an earlier process of the case found that, so that it stands.
    pub has_chosen: bool,
    /// As [`super::Task::as_program`].
    pub as_program: bool,
    /// As [`super::Task::in_place`] and [`super::Task::meaning`].
    pub in_place: Option<super::InPlace>,
    pub meaning: Option<serde_json::Value>,
    /// For a loader, its consumer's shared memory.
    pub slots: Option<PathBuf>,
    /// For a store in a bucket, a scratch folder on the disk.
    pub local_folder: Option<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    Prepare(Box<Job>),
    Trial {},
    Go {},
    Load(LoadOrder),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    Hello {
        protocol: u32,
        /// A build of any other version must still be understood this far, so that it can be told from a broken one.
        #[serde(default)]
        backends: Vec<String>,
    },
    Ready {
        version: String,
        settings: Settings,
        preparation: Option<Outcome>,
        revision: Revision,
        takes_alternative: bool,
    },
    Waiting {},
    Done(Outcome),
    Loaded(Loaded),
}

pub(super) fn out_of_turn() -> Error {
    Error::failed("the worker replied out of turn")
}
