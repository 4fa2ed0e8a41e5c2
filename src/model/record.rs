//! What came out of a case, and the file that holds it.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::backend::{Code, RAW, Settings};
use crate::base::console::say;
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::text::named_enum;
use crate::base::textfile;
use crate::model::Case;
use crate::storage::s3::Traffic;
use crate::sys::machine::RunInfo;

const SCHEMA: u64 = 1;
pub(crate) const FILE_NAME: &str = "results.jsonl";

named_enum! {
    pub(crate) enum Status as "status" {
        Ok = "ok",
        Unsupported = "unsupported",
        Unavailable = "unavailable",
        Failed = "failed",
    }
}

impl Status {
    /// What becomes of a case that meets `error`.
    pub(crate) fn of(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Unsupported => Self::Unsupported,
            ErrorKind::Unavailable => Self::Unavailable,
            _ => Self::Failed,
        }
    }
}

/// A message without the traceback that follows an exception in Python.
pub(crate) fn without_traceback(reason: &str) -> &str {
    reason.split_once("\nTraceback").map_or(reason, |(exception, _)| exception)
}

/// How the harness measured a case. Figures of different revisions cannot be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Revision(pub u32);

impl Revision {
    /// Raise it by 2 in a release that times any case in another way, or gives it other work, under the same id.
    pub(crate) const OF_RUNS: Self = Self(6);
    /// `advise` times a case as a user's program runs.
    pub(crate) const OF_ADVICE: Self = Self(Self::OF_RUNS.0 + 1);
}

impl Default for Revision {
    /// The records of version 0.1 name none.
    fn default() -> Self {
        Self(1)
    }
}

/// One line of a results file. What could not be measured is absent.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub schema: u64,
    #[serde(flatten)]
    pub case: Case,
    #[serde(default)]
    pub revision: Revision,
    /// Version 0.1 did not record it, and a refused case has none. [`Record::is_own`] holds for those records too.
    pub code: Option<Code>,
    pub backend_version: Option<String>,
    /// For a backend in Python, the format that it is grouped with.
    pub format: Option<String>,
    /// The name of the suite's section that asked for the case.
    pub section: Option<String>,
    #[serde(default, skip_serializing_if = "Settings::is_empty")]
    pub settings: Settings,
    pub status: Status,
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub logical_bytes: Option<u64>,
    /// The rows or regions that one trial writes or asks for.
    pub logical_rows: Option<u64>,
    pub stored_bytes: Option<u64>,
    pub files: Option<u64>,
    pub peak_rss_bytes: Option<u64>,
    /// The method that the backend lacks, and that the harness did through `read`.
    pub emulated: Option<String>,
    pub store: Option<PathBuf>,
    /// For a read, the one write that made its store.
    pub preparation: Option<Trial>,
    #[serde(default)]
    pub trials: Vec<Trial>,
    #[serde(default)]
    pub run: RunInfo,
}

/// One timed and verified pass.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub wall_ns: u64,
    /// Trials of a record with the same number here came from one process, or one set of workers, and share its luck.
    pub process: Option<u32>,
    pub cpu_ns: Option<u64>,
    pub read_bytes: Option<u64>,
    pub written_bytes: Option<u64>,
    pub read_calls: Option<u64>,
    pub write_calls: Option<u64>,
    /// On S3, where the bytes are those of the requests' and the answers' bodies.
    pub requests: Option<u64>,
    /// The requests among those that failed and were made again.
    pub retries: Option<u64>,
    /// Creating or opening the store.
    pub open_ns: Option<u64>,
    pub finish_ns: Option<u64>,
    pub sync_ns: Option<u64>,
    /// The share of the store's pages that were in the page cache at the start of a read.
    pub cached: Option<f64>,
    /// The same at the end of a cold read. It is large if later requests found what was read ahead for earlier ones.
    pub cached_after: Option<f64>,
    /// In training, the share of the time after the first step that went to steps.
    pub utilisation: Option<f64>,
    /// The time that our own loaders spent on reading, and on transforming, added up over the batches after the first.
    pub load_ns: Option<u64>,
    pub transform_ns: Option<u64>,
    /// The time of each append or request, or of every `call_stride`-th where there are many.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub call_ns: Vec<u64>,
    pub call_stride: Option<u64>,
    /// On the embedded server, the requests that each of a lone reader's calls made, and the bytes in their answers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub call_requests: Vec<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub call_bytes: Vec<u64>,
    /// Where several workers shared the requests, the time from the first one's start to each one's end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worker_ns: Vec<u64>,
    /// Under MPI, the same for each rank's last worker.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rank_ns: Vec<u64>,
}

impl Trial {
    /// Counts S3 traffic in place of system calls. With no request seen, the library has a client of its own.
    pub(crate) fn count(&mut self, traffic: Traffic) {
        let seen = |count| (traffic.requests > 0).then_some(count);
        (self.requests, self.retries) = (seen(traffic.requests), seen(traffic.retries));
        (self.read_bytes, self.written_bytes) = (seen(traffic.down), seen(traffic.up));
        (self.read_calls, self.write_calls) = (None, None);
    }
}

impl Record {
    pub(crate) fn new(case: Case, run: RunInfo) -> Self {
        Self {
            schema: SCHEMA,
            case,
            revision: Revision::default(),
            code: None,
            backend_version: None,
            format: None,
            section: None,
            settings: Settings::default(),
            status: Status::Ok,
            reason: None,
            warnings: Vec::new(),
            logical_bytes: None,
            logical_rows: None,
            stored_bytes: None,
            files: None,
            peak_rss_bytes: None,
            emulated: None,
            store: None,
            preparation: None,
            trials: Vec::new(),
            run,
        }
    }

    pub(crate) fn format(&self) -> &str {
        self.format.as_deref().unwrap_or(&self.case.backend)
    }

    /// Whether our own code did the work, and not the format's library.
    pub(crate) fn is_own(&self) -> bool {
        let by_name_and_settings = || {
            [RAW, "npy", "hub", "webdataset", "tfrecord", "files"].contains(&self.case.backend.as_str())
                || ["direct_chunks", "plain_bytes"].iter().any(|key| self.settings.is_on(key))
                || self.settings.get("file_sync") == Some("false")
        };
        self.code.map_or_else(by_name_and_settings, |code| code == Code::Own)
    }

    /// Why it is not `ok`, in a form that fits a table.
    pub(crate) fn short_reason(&self) -> Option<&str> {
        self.reason.as_deref().map(without_traceback)
    }

    /// Ends the case on an error. Its figures go, since nothing vouches for them.
    pub(crate) fn end_with(&mut self, error: &Error) {
        *self = Self {
            status: Status::of(error),
            reason: Some(error.to_string()),
            code: self.code,
            backend_version: self.backend_version.take(),
            format: self.format.take(),
            section: self.section.take(),
            ..Self::new(self.case.clone(), self.run.clone())
        };
    }
}

/// A results file that is being written.
pub(crate) struct ResultsFile {
    path: PathBuf,
    file: File,
    /// The locked folder.
    _lock: File,
}

impl ResultsFile {
    /// Starts the results file in `folder`. It never replaces one.
    pub(crate) fn create(folder: &Path, lock: File) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let file = File::create_new(&path).in_input(&path)?;
        Ok(Self { path, file, _lock: lock })
    }

    /// Removes a file that nothing was written to, so that its folder can be used again.
    pub(crate) fn discard(self) {
        let _ = std::fs::remove_file(&self.path);
    }

    pub(crate) fn append(&mut self, record: &Record) -> Result<()> {
        let mut line = serde_json::to_vec(record).at(&self.path)?;
        line.push(b'\n');
        self.file.write_all(&line).at(&self.path)
    }
}

/// Reads a results file, or the one in a folder. A cut-off last line costs only a warning.
pub(crate) fn read(path: &Path) -> Result<Vec<Record>> {
    let path = if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() };
    let mut bytes = Vec::new();
    File::open(&path).and_then(|file| textfile::decoded(file, None).read_to_end(&mut bytes)).in_input(&path)?;
    let mut lines = bytes.trim_ascii_end().split(|&byte| byte == b'\n').zip(1..).peekable();
    let mut records = Vec::new();
    while let Some((line, number)) = lines.next() {
        let place = || format!("{}, line {number}", path.display());
        match serde_json::from_slice(line.trim_ascii()) {
            Ok(value) => records.push(parse(value).map_err(|error| error.about(place()))?),
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(error) if error.is_eof() && lines.peek().is_none() => {
                say!("warning: {} is cut off, and is left out", place());
            }
            Err(error) => return Err(Error::invalid(format!("{}: not JSON ({error})", place()))),
        }
    }
    if records.is_empty() {
        return Err(Error::invalid(format!("{} holds no results", path.display())));
    }
    Ok(records)
}

fn parse(value: serde_json::Value) -> Result<Record> {
    match value.get("schema").and_then(serde_json::Value::as_u64) {
        Some(SCHEMA) => {}
        Some(other) => return Err(Error::invalid(format!("schema {other} is not {SCHEMA}; use a newer arraybench"))),
        None => return Err(Error::invalid("this is not an arraybench result: it has no \"schema\" number")),
    }
    let record: Record = serde_path_to_error::deserialize(value).map_err(Error::invalid)?;
    if record.status == Status::Ok && (record.trials.is_empty() || record.trials.iter().any(|trial| trial.wall_ns == 0))
    {
        return Err(Error::invalid("an \"ok\" result needs trials, each with a \"wall_ns\" above 0"));
    }
    Ok(record)
}
