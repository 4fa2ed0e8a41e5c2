//! What `advise` found. It is written as `advice.json`, and the page and the text are drawn from it.

use serde::Serialize;
use serde_json::Value;

use super::CacheState;
use super::record::Status;
use crate::base::text::named_enum;
use crate::data::{Errors, Method};
use crate::storage::s3::{Dollars, Prices};
use crate::workload::Workload;

pub(crate) const FILE_NAME: &str = "advice.json";
pub(crate) const SCHEMA: u64 = 1;

named_enum! {
    /// What will read the data.
    pub(crate) enum Language as "reader" {
        Rust = "rust",
        Python = "python",
        Xarray = "xarray",
    }
}

named_enum! {
    pub(crate) enum Standing as "status" {
        Ok = "ok",
        OverLimit = "over-limit",
        Failed = "failed",
        Unsupported = "unsupported",
        Unavailable = "unavailable",
        OutOfTime = "out-of-time",
        NotNeeded = "not-needed",
    }
}

impl From<Status> for Standing {
    fn from(status: Status) -> Self {
        match status {
            Status::Ok => Self::Ok,
            Status::Unsupported => Self::Unsupported,
            Status::Unavailable => Self::Unavailable,
            Status::Failed => Self::Failed,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Advice {
    pub schema: u64,
    pub data: Described,
    pub goal: Goal,
    /// What `rows_per_second` counts.
    pub unit: &'static str,
    #[serde(skip)]
    pub uses_torch: bool,
    /// For slices, series and crops, each kind of region.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patterns: Vec<Share>,
    /// The answer, its cause, what it gains and costs, and what ties with it.
    pub verdict: String,
    pub why: Option<String>,
    pub gain: Option<String>,
    pub ties: Option<String>,
    /// On S3, what the winner costs, and the prices behind that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prices: Option<Prices>,
    /// Under `--max-error`, what the winner loses, and the best layout that loses nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lossless: Option<Entry>,
    /// Whether the winner is the layout that the data has now.
    pub keep: bool,
    /// In training with a transform, the share of the present layout's loading time that is reading.
    pub reading_share: Option<f64>,
    pub winner: Option<Entry>,
    /// Each backend's best layout, best first, and then the backends that were left out.
    pub formats: Vec<Entry>,
    pub present: Option<Entry>,
    /// The speed of plain files from Rust, which is the storage's limit.
    pub limit_rows_per_second: Option<f64>,
    /// What the trials could not show.
    pub unseen: Vec<String>,
    /// Every layout that the search measured.
    pub tried: Vec<Tried>,
}

/// An access pattern in words, and its share of the regions.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Share {
    pub name: String,
    pub share: f64,
}

/// The whole dataset.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Described {
    pub name: String,
    pub rows: u64,
    pub fields: Vec<String>,
    pub bytes: u64,
    /// Whether `--rows` made the first rows of the user's files the dataset.
    pub first_rows_only: bool,
    /// Whether it is something that is open in Python, and has no path.
    pub is_object: bool,
}

/// What the user said matters.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Goal {
    pub workload: Workload,
    pub reader: Language,
    pub cache: Option<CacheState>,
    pub max_size: Option<u64>,
    pub max_files: Option<u64>,
    /// How many times the data is written for each time that it is read through.
    pub write_weight: f64,
}

/// One backend in one layout. Its figures are for the whole dataset, and `None` if it was not measured.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Entry {
    pub backend: String,
    pub format: String,
    pub status: Standing,
    pub reason: Option<String>,
    pub params: Value,
    pub rows_per_second: Option<f64>,
    pub stored_bytes: Option<u64>,
    pub files: Option<u64>,
    pub convert: Option<Vec<String>>,
    /// The file that was timed, relative to the results folder.
    pub dataset: Option<String>,
    #[serde(flatten)]
    pub details: Option<Details>,
}

#[derive(Clone, Debug, Serialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is a key of the JSON")]
pub(crate) struct Details {
    /// The layout in words.
    pub layout: String,
    /// Whether our own code did the work, and not the format's library.
    pub own: bool,
    pub note: Option<String>,
    /// The 95% interval of `rows_per_second`, where one can be given.
    pub interval: Option<[f64; 2]>,
    pub trials: usize,
    /// One pass over the data, with its share of a write.
    pub pass_seconds: f64,
    pub write_seconds: Option<f64>,
    /// A rough guess, which includes reading the source and verifying.
    pub convert_seconds: Option<f64>,
    pub utilisation: Option<f64>,
    pub workers: usize,
    pub ties_with_winner: bool,
    pub is_present: bool,
    /// Whether it was timed on the user's own files.
    pub is_in_place: bool,
    /// Whether its command makes a copy that differs from the source only in its layout.
    pub is_drop_in: bool,
    /// What its store lacks of the dataset.
    pub drops: Option<String>,
    /// The rows of the store that was timed, and the dataset's as a multiple of those.
    pub measured_rows: u64,
    pub extrapolated: f64,
    /// The factor by which times were raised, since the rows of a request share fewer chunks in the whole dataset.
    pub sharing: f64,
    /// The time of one region of each of [`Advice::patterns`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub region_seconds: Vec<f64>,
    /// Lines of Python that open the store.
    pub python: Option<String>,
    pub dask: Option<UnderDask>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cloud: Option<Cloud>,
    /// What it loses of each field that has a bound, in the samples.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<Errors>,
}

/// What an entry costs on S3.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Cloud {
    /// For one region of each of [`Advice::patterns`], or else for one batch. They are empty if nothing counted them.
    pub requests: Vec<f64>,
    pub bytes: Vec<f64>,
    pub dollars_per_thousand_reads: Option<Dollars>,
    pub dollars_per_month: f64,
}

/// The figures of an entry of xarray under `chunks={}`.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct UnderDask {
    pub rows_per_second: f64,
    pub interval: Option<[f64; 2]>,
    pub trials: usize,
    pub pass_seconds: f64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub region_seconds: Vec<f64>,
    pub python: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Tried {
    pub backend: String,
    pub layout: String,
    /// In training, of loading alone in one process.
    pub rows_per_second: f64,
    pub stored_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<Method>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub region_seconds: Vec<f64>,
}

impl Entry {
    pub(crate) fn left_out(backend: &str, format: &str, status: Standing, reason: &str) -> Self {
        Self {
            backend: backend.to_owned(),
            format: format.to_owned(),
            status,
            reason: Some(reason.to_owned()),
            params: Value::Object(serde_json::Map::new()),
            rows_per_second: None,
            stored_bytes: None,
            files: None,
            convert: None,
            dataset: None,
            details: None,
        }
    }
}
