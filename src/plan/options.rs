//! The options that describe cases, on the command line and in suites.
//!
//! None has a default here, so that a suite's values show through wherever the command line is silent.

use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::Args;

use crate::backend::Tuning;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::data::{Codec, Dtype};
use crate::model::{CacheState, SyncMode};
use crate::storage::{Storage, scheme};
use crate::sys::cluster::Ranks;
use crate::sys::{cache, cgroup};
use crate::workload::Workload;

const DATA: &str = "Data";
const FILES: &str = "Your own data";
const LAYOUT: &str = "Layout";
const READS: &str = "Reads";
const SAMPLERS: &str = "Samplers";
const STORAGE: &str = "Storage";
const RUNNING: &str = "Running";

#[derive(Args, Clone, Debug, Default)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Options {
    /// write, scan, shuffle, approx-shuffle, pk, patches or replay [default: write]
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    pub workload: Vec<Workload>,
    /// Backends and Python peers to measure; see `arraybench backends` [default: every Rust backend]
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    pub backend: Vec<String>,

    /// random, digits, radar, blobs, or a path; repeat it to join files [default: random; radar for patches]
    #[arg(long, help_heading = DATA, value_name = "NAME|PATH")]
    pub data: Vec<String>,
    /// Number of rows [default: 70000, or all of a file's]
    #[arg(long, help_heading = DATA, value_delimiter = ',', value_name = "N", value_parser = up_to::<1_000_000_000_000>)]
    pub rows: Vec<u64>,
    /// Shape of a row, to generate or to reshape to [default: 28x28]
    #[arg(long, help_heading = DATA, value_delimiter = ',')]
    pub shape: Vec<Shape>,
    /// u8 to u64, i8 to i64, f16, f32 or f64, for generated rows and text [default: u8]
    #[arg(long, help_heading = DATA, value_delimiter = ',')]
    pub dtype: Vec<Dtype>,
    /// Seed of the generated data and of the requests [default: 0]
    #[arg(long, help_heading = DATA, value_delimiter = ',', value_name = "N")]
    pub seed: Vec<u64>,
    /// Generated data above this size is reused from a pool [default: 1GiB]
    #[arg(long, help_heading = DATA, value_name = "SIZE", value_parser = text::parse_bytes)]
    pub memory: Option<u64>,

    /// The labels that go with --data, or the table or COCO JSON that goes with a folder of images
    #[arg(long, help_heading = FILES, value_name = "PATH")]
    pub labels: Vec<PathBuf>,
    /// first, last, none or a column's name [default: the column named label]
    #[arg(long, help_heading = FILES, value_name = "COLUMN")]
    pub label_column: Option<String>,
    /// Whether a table's first row names its columns [default: by what it holds]
    #[arg(long, help_heading = FILES, value_name = "BOOL")]
    pub header: Option<bool>,
    /// pk: a file with each row's condition, one per line
    #[arg(long, help_heading = FILES, value_name = "FILE")]
    pub conditions: Option<PathBuf>,
    /// pk: the table's column of conditions [default: the column named condition]
    #[arg(long, help_heading = FILES, value_name = "COLUMN")]
    pub condition_column: Option<String>,
    /// The folder of the images that a table or JSON names [default: that file's folder]
    #[arg(long, help_heading = FILES, value_name = "DIR")]
    pub image_dir: Option<PathBuf>,
    /// COCO: a folder with a .npy file for each image
    #[arg(long, help_heading = FILES, value_name = "DIR")]
    pub embeddings: Option<PathBuf>,
    /// Decode images to arrays; without it they stay PNG or JPEG
    #[arg(long, help_heading = FILES, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    pub decode: Option<bool>,
    /// Scale u8 or u16 values to f32 from 0 to 1
    #[arg(long, help_heading = FILES, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    pub scale: Option<bool>,
    /// COCO: leave out images that lack any of these keys
    #[arg(long, help_heading = FILES, value_delimiter = ',', value_name = "KEYS")]
    pub require: Vec<String>,
    /// Keep only the rows with one of these labels
    #[arg(long, help_heading = FILES, value_delimiter = ',', value_name = "LABELS")]
    pub keep_labels: Vec<String>,

    /// Rows per write call [default: 7000,70000]
    #[arg(long, help_heading = LAYOUT, value_delimiter = ',', value_name = "ROWS", value_parser = up_to::<{ u64::MAX }>)]
    pub batch: Vec<u64>,
    /// Rows per chunk, or a full shape such as 1x64x64 [default: the batch]
    #[arg(long, help_heading = LAYOUT, value_delimiter = ',', value_name = "SHAPE")]
    pub chunk: Vec<Shape>,
    /// Rows per shard, a full shape, or none [default: none; 10000 in record formats]
    #[arg(long, help_heading = LAYOUT, value_delimiter = ',', value_name = "SHAPE")]
    pub shard: Vec<Shard>,
    /// none, zstd:3, lz4, gzip:6, blosc-zstd:3 or blosc-lz4:5, with a level after the colon [default: none]
    #[arg(long, help_heading = LAYOUT, value_delimiter = ',')]
    pub codec: Vec<Codec>,
    /// durable times an fsync of the whole store; buffered leaves it out [default: durable]
    #[arg(long, help_heading = LAYOUT, value_delimiter = ',', value_name = "MODE")]
    pub sync: Vec<SyncMode>,
    /// tuned, or stock for each library's default settings [default: tuned]
    #[arg(long, help_heading = LAYOUT, value_delimiter = ',')]
    pub tuning: Vec<Tuning>,
    /// Threads inside the library [default: all cores, shared among the workers]
    #[arg(long, help_heading = LAYOUT, value_delimiter = ',', value_name = "N", value_parser = up_to::<1024>)]
    pub threads: Vec<u64>,
    /// One library setting; repeat it for more
    #[arg(long, help_heading = LAYOUT, value_name = "BACKEND.KEY=VALUE")]
    pub option: Vec<LibraryOption>,

    /// Rows or windows per read request [default: 64; for scan, the batch or a larger chunk]
    #[arg(long, help_heading = READS, value_delimiter = ',', value_name = "ROWS", value_parser = up_to::<{ u64::MAX }>)]
    pub read_batch: Vec<u64>,
    /// Requests per trial [default: 100, or on S3 10; for scan, approx-shuffle and replay, all]
    #[arg(long, help_heading = READS, value_delimiter = ',', value_name = "N", value_parser = up_to::<{ u64::MAX }>)]
    pub batches: Vec<u64>,
    /// warm or cold: whether the store is in the page cache [default: warm]
    #[arg(long, help_heading = READS, value_delimiter = ',', value_name = "STATE")]
    pub cache: Vec<CacheState>,
    /// Reader processes, which start together and share the requests [default: 1]
    #[arg(long, help_heading = READS, value_delimiter = ',', value_name = "N", value_parser = up_to::<256>)]
    pub workers: Vec<u64>,

    /// replay: a file with one JSON array of rows or regions per line
    #[arg(long, help_heading = SAMPLERS, value_name = "FILE")]
    pub requests: Option<PathBuf>,
    /// approx-shuffle: rows in the shuffle buffer [default: 1000]
    #[arg(long, help_heading = SAMPLERS, value_delimiter = ',', value_name = "ROWS", value_parser = up_to::<10_000_000>)]
    pub shuffle_buffer: Vec<u64>,
    /// pk: identities per batch [default: 8]
    #[arg(long, help_heading = SAMPLERS, value_delimiter = ',', value_name = "P", value_parser = up_to::<1_000_000>)]
    pub identities: Vec<u64>,
    /// pk: rows per identity [default: 2]
    #[arg(long, help_heading = SAMPLERS, value_delimiter = ',', value_name = "K", value_parser = up_to::<1_000_000>)]
    pub per_identity: Vec<u64>,
    /// patches: the side of a patch [default: 32]
    #[arg(long, help_heading = SAMPLERS, value_delimiter = ',', value_name = "PIXELS", value_parser = up_to::<1_000_000>)]
    pub patch: Vec<u64>,
    /// patches: time steps, then patches down and across [default: 4x2x2]
    #[arg(long, help_heading = SAMPLERS, value_delimiter = ',', value_name = "TxHxW")]
    pub window: Vec<Shape>,
    /// patches: the bins' edges, rising [default: 1,5,20]
    #[arg(long, help_heading = SAMPLERS, value_delimiter = ',', value_name = "EDGES", allow_hyphen_values = true)]
    pub bins: Vec<f64>,
    /// patches: the window's time steps that make it a candidate, from 0 and half-open [default: all]
    #[arg(long, help_heading = SAMPLERS, value_name = "START:END", value_parser = steps)]
    pub sample_range: Option<Range<u64>>,
    /// patches: a file of numbers, the first for the stored value 0, the next for 1, and so on
    #[arg(long, help_heading = SAMPLERS, value_name = "FILE")]
    pub scale_table: Option<PathBuf>,

    /// The storage under test: a folder, or `s3://bucket/prefix` [default: `$ARRAYBENCH_DIR`, or the current folder]
    #[arg(long, help_heading = STORAGE)]
    pub dir: Option<PathBuf>,
    /// An S3-compatible server, or `embedded` to start one [default: `$AWS_ENDPOINT_URL`, or AWS]
    // It is parsed later, since clap would quote a URL that is refused for holding a password.
    #[arg(long, help_heading = STORAGE, value_name = "URL|embedded")]
    pub s3_endpoint: Option<String>,
    /// A delay that the embedded server adds to each request, such as 30ms
    #[arg(long, help_heading = STORAGE, value_name = "TIME", value_parser = latency)]
    pub s3_latency: Option<Duration>,

    /// Trials per case, after one warm-up [default: 12]
    #[arg(long, help_heading = RUNNING, value_name = "N", value_parser = up_to::<10_000>)]
    pub trials: Option<u64>,
    /// Time limit per case [default: 600]
    #[arg(long, help_heading = RUNNING, value_name = "SECONDS", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Where the results go [default: a new folder in results/]
    #[arg(long, help_heading = RUNNING, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Keep each case's last store
    #[arg(long, help_heading = RUNNING, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    pub keep: Option<bool>,
    /// Your own Python, for the peers [default: the libraries that `setup --peers` installs]
    #[arg(long, help_heading = RUNNING, value_name = "EXE")]
    pub python: Option<PathBuf>,
    /// A TOML file of these options, or `cliffs` for the built-in one; the command line wins
    #[arg(long, help_heading = RUNNING, value_name = "FILE")]
    pub suite: Option<PathBuf>,

    /// Under MPI.
    #[arg(skip)]
    pub ranks: Option<Ranks>,
}

impl Options {
    /// The memory budget. Under a cgroup's limit it is at most half of that, since the libraries
    /// and the verification need memory too.
    pub(crate) fn memory(&self) -> u64 {
        self.memory.unwrap_or(1 << 30).min(cgroup::memory_limit().map_or(u64::MAX, |limit| limit / 2))
    }

    /// Each option that can make a grid, with the number of its values.
    pub(super) fn lists(&self) -> Vec<(&str, usize)> {
        let generators = self.generators().len();
        let lists = [
            ("workload", self.workload.len()),
            ("backend", self.backend.len()),
            ("data", generators + usize::from(!self.paths().is_empty())),
            ("rows", self.rows.len()),
            ("shape", self.shape.len()),
            ("dtype", self.dtype.len()),
            ("seed", self.seed.len()),
            ("batch", self.batch.len()),
            ("chunk", self.chunk.len()),
            ("shard", self.shard.len()),
            ("codec", self.codec.len()),
            ("sync", self.sync.len()),
            ("tuning", self.tuning.len()),
            ("threads", self.threads.len()),
            ("read-batch", self.read_batch.len()),
            ("batches", self.batches.len()),
            ("cache", self.cache.len()),
            ("workers", self.workers.len()),
            ("shuffle-buffer", self.shuffle_buffer.len()),
            ("identities", self.identities.len()),
            ("per-identity", self.per_identity.len()),
            ("patch", self.patch.len()),
            ("window", self.window.len()),
        ];
        lists.into_iter().chain(self.option.iter().map(|option| ("option", option.values.len()))).collect()
    }

    pub(crate) fn dir(&self) -> PathBuf {
        self.dir.clone().or_else(|| cache::variable("ARRAYBENCH_DIR")).unwrap_or_else(|| ".".into())
    }

    /// A folder for what cannot be in a bucket.
    pub(crate) fn local_dir(&self) -> PathBuf {
        let mut given = [self.dir.clone(), cache::variable("ARRAYBENCH_DIR")].into_iter().flatten();
        given.find(|dir| scheme(dir).is_none()).unwrap_or_else(|| ".".into())
    }

    pub(crate) fn storage(&self) -> Result<Storage> {
        // Workers are told these paths in JSON, and results record them.
        let dir = std::path::absolute(self.dir()).ok().filter(|_| scheme(&self.dir()).is_none());
        let resolved = dir.as_ref().and_then(|dir| dir.ancestors().find_map(|known| known.canonicalize().ok()));
        for (flag, path) in [("dir", &self.dir), ("dir", &resolved), ("python", &self.python)] {
            if let Some(path) = path.as_ref().filter(|path| path.to_str().is_none()) {
                return Err(Error::invalid(format!("the name {} is not UTF-8; pass another --{flag}", path.display())));
            }
        }
        Storage::new(&self.dir(), self.local_dir(), self.s3_endpoint.as_deref(), self.s3_latency)
    }
}

/// A grid's values for one option: those given, or else the default.
pub(super) fn or<T: Clone>(given: &[T], default: T) -> Vec<T> {
    if given.is_empty() { vec![default] } else { given.to_vec() }
}

/// As [`or`], where the default depends on other options.
pub(super) fn optional<T: Clone>(given: &[T]) -> Vec<Option<T>> {
    or(&given.iter().cloned().map(Some).collect::<Vec<_>>(), None)
}

pub(crate) fn up_to<const MOST: u64>(word: &str) -> Result<u64> {
    match word.trim().parse() {
        Ok(number) if (1..=MOST).contains(&number) => Ok(number),
        _ if MOST == u64::MAX => Err(Error::invalid("it must be a whole number, 1 or more")),
        _ => Err(Error::invalid(format!("it must be a whole number from 1 to {}", text::count(MOST)))),
    }
}

/// Seconds, or a number with `ms`, `s`, `m` or `h`.
pub(crate) fn duration(word: &str) -> Result<Duration> {
    let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let seconds =
        units.iter().find_map(|(unit, scale)| Some(word.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale));
    let seconds = seconds.filter(|seconds| (1e-3..=1e8).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| Error::invalid("it must be a time of 1ms or more, such as 90, 30ms or 2m"))
}

fn latency(word: &str) -> Result<Duration> {
    if ["0", "0ms", "0s"].contains(&word) {
        return Ok(Duration::ZERO);
    }
    // A bare 30 would be taken for seconds.
    let time = duration(word).ok().filter(|time| word.ends_with('s') && *time <= Duration::from_secs(10));
    time.ok_or_else(|| Error::invalid("it must be a time with its unit, from 1ms to 10s, such as 30ms"))
}

fn steps(word: &str) -> Result<Range<u64>> {
    let ends = word.split_once("..").or_else(|| word.split_once([':', ',']));
    let range = ends.and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range
        .filter(|range: &Range<u64>| !range.is_empty())
        .ok_or_else(|| Error::invalid("it must be a range of time steps, such as 0:2"))
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Shape(pub Vec<u64>);

impl FromStr for Shape {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        match word.split(['x', 'X', '×']).map(up_to::<{ u64::MAX }>).collect::<Result<Vec<_>>>() {
            Ok(extents) if extents.len() <= 16 => Ok(Self(extents)),
            _ => Err(Error::invalid("it must be up to 16 whole numbers of 1 or more, joined as in 28x28")),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Shard(pub Option<Shape>);

impl FromStr for Shard {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        (word != "none").then(|| word.parse()).transpose().map(Self)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct LibraryOption {
    pub backend: String,
    pub key: String,
    /// More than one make a grid.
    pub values: Vec<String>,
}

impl FromStr for LibraryOption {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let parts = word.split_once('=').and_then(|(name, values)| Some((name.split_once('.')?, values)));
        let ((backend, key), values) = parts.ok_or_else(|| Error::invalid("write it like hdf5.chunk_cache=64MiB"))?;
        Ok(Self {
            backend: backend.to_owned(),
            key: key.to_owned(),
            values: values.split(',').map(str::to_owned).collect(),
        })
    }
}
