//! What `profile` found. It is written as `profile.json`, and the page and the text are drawn from it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Error, Result};
use crate::base::text::named_enum;

pub(crate) const FILE_NAME: &str = "profile.json";
pub(crate) const SCHEMA: u64 = 1;

named_enum! {
    pub(crate) enum Bound as "bound" {
        Storage = "storage",
        Decoding = "decoding",
        Other = "other",
    }
}

named_enum! {
    /// The cheapest comes first.
    pub(crate) enum CureKind as "kind of cure" {
        Code = "code",
        Layout = "layout",
        Format = "format",
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Profile {
    pub schema: u64,
    pub program: String,
    /// 128 and its number for a signal.
    pub exit_code: i32,
    pub was_interrupted: bool,
    pub wall_seconds: f64,
    pub waiting_seconds: f64,
    pub waiting: Waiting,
    pub bound_by: Bound,
    pub verdict: String,
    pub unseen: Vec<String>,
    pub notes: Vec<String>,
    pub reads: Vec<Reads>,
    pub cures: Vec<Cure>,
    pub request: Option<RequestOnGrid>,
    pub timeline: Vec<Lane>,
}

/// The seconds of the wall time that wait for data, by their cause.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub opening: f64,
    pub reading: f64,
    pub decoding: f64,
    pub dask: f64,
    /// What else the training loop waits for in a `DataLoader`.
    pub loader: f64,
}

impl Waiting {
    pub(crate) fn storage(&self) -> f64 {
        self.opening + self.reading + self.dask
    }

    pub(crate) fn total(&self) -> f64 {
        self.storage() + self.decoding + self.loader
    }
}

/// What one line read from one array, or from the like arrays of many files.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reads {
    pub path: String,
    pub files: u64,
    pub array: String,
    pub library: String,
    pub line: Option<String>,
    pub calls: u64,
    pub opens: u64,
    /// Summed over all threads and processes.
    pub seconds: f64,
    /// Its part of the wall time.
    pub waiting_seconds: f64,
    pub wanted_bytes: u64,
    pub unpacked_bytes: u64,
    /// On S3, with those that opened it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requests: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fetched_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Cure {
    pub kind: CureKind,
    /// A few words, such as `New chunks`.
    pub title: String,
    pub cause: String,
    /// Sentences, and lines of code that are indented by four spaces.
    pub change: String,
    pub line: Option<String>,
    /// The text of that line.
    pub code: Option<String>,
    pub convert: Option<Vec<String>>,
    pub wall_seconds: f64,
    pub proved_wall_seconds: Option<f64>,
    /// How the second run went, if there was one.
    pub proof: Option<String>,
}

/// A typical request of the slowest reads, in the two axes that say most about it.
#[derive(Serialize, Deserialize)]
pub(crate) struct RequestOnGrid {
    pub array: String,
    pub axes: [String; 2],
    pub shape: [u64; 2],
    pub start: [u64; 2],
    pub end: [u64; 2],
    pub chunk: [u64; 2],
    pub new_chunk: Option<[u64; 2]>,
}

/// A thread or a process over the whole run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Lane {
    pub name: String,
    /// For each equal step of the wall time, the percentages of opening, reading, decoding and waiting for workers.
    pub steps: Vec<[u8; 4]>,
}

/// The profile that `path` is or holds, if there is one.
pub(crate) fn find(path: &Path) -> Option<PathBuf> {
    let file = if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() };
    // Results may be in a file of any name, and never have this key.
    let is_profile = |json: serde_json::Value| json.get("bound_by").is_some();
    let is_named = file.ends_with(FILE_NAME) && file.is_file();
    (is_named
        || file.is_file()
            && std::fs::read(&file).is_ok_and(|bytes| serde_json::from_slice(&bytes).is_ok_and(is_profile)))
    .then_some(file)
}

pub(crate) fn read(file: &Path) -> Result<Profile> {
    let json: serde_json::Value = serde_json::from_slice(&std::fs::read(file).in_input(file)?).in_input(file)?;
    if json["schema"].as_u64().is_some_and(|schema| schema > SCHEMA) {
        return Err(Error::invalid("a later release of arraybench wrote it")).in_input(file);
    }
    serde_json::from_value(json).context(|| "it is no profile").in_input(file)
}
