//! The options that say where and for how long cases run.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use crate::base::error::{Error, Result};
use crate::base::values::{duration, up_to};
use crate::storage::s3::{Access, Prices, parse_endpoint};
use crate::storage::{EMBEDDED, Storage, scheme};
use crate::sys::cache;

/// The storage under test, the trials, and what becomes of their results.
#[derive(Args, Clone, Debug, Default)]
#[group(skip)]
#[command(next_help_heading = "Running", about = None, long_about = None)]
pub(crate) struct RunOptions {
    /// The storage under test: a folder, or `s3://bucket/prefix` [default: `$ARRAYBENCH_DIR`, or the current folder]
    #[arg(long, help_heading = "Storage")]
    pub dir: Option<PathBuf>,
    /// An S3-compatible server, or `embedded` to start one [default: `$AWS_ENDPOINT_URL`, or AWS]
    // It is parsed later, since clap would quote a URL that is refused for holding a password.
    #[arg(long, help_heading = "Storage", value_name = "URL|embedded")]
    pub s3_endpoint: Option<String>,
    /// The embedded server's median wait for a first byte, or 0 to turn its model of S3 off [default: 27ms]
    #[arg(long, help_heading = "Storage", value_name = "TIME", value_parser = latency)]
    pub s3_latency: Option<Duration>,
    /// A TOML file of what your bucket's requests and bytes cost [default: S3 Standard in us-east-1]
    #[arg(long, help_heading = "Storage", value_name = "FILE")]
    pub prices: Option<PathBuf>,
    /// Whether any of the user's data is in a bucket, to which `--s3-endpoint` may then lead.
    #[arg(skip)]
    pub reads_bucket: bool,
    /// Whether stores go to the embedded server, since the data is in a bucket and the user named no `--dir`.
    #[arg(skip)]
    pub models_bucket: bool,

    /// Trials per case, after one warm-up [default: 12]
    #[arg(long, value_name = "N", value_parser = up_to::<10_000>)]
    pub trials: Option<u64>,
    /// Time limit per case [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Where the results go [default: a new folder in results/]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Keep each case's last store
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    pub keep: Option<bool>,
    /// The Python for backends in Python [default: that of the environment that arraybench is installed in, or else python3, for the peers with what `setup --peers` installs]
    #[arg(long, value_name = "EXE")]
    pub python: Option<PathBuf>,
    /// A TOML file of these options, or `cliffs` or `cloud` for a built-in one; the command line wins
    #[arg(long, value_name = "FILE")]
    pub suite: Option<PathBuf>,
}

impl RunOptions {
    /// The time limit of one case.
    pub(crate) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_mins(10))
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
        if self.models_bucket {
            return Storage::embedded(self.local_dir(), self.s3_latency);
        }
        self.storage_at(&self.dir())
    }

    pub(crate) fn storage_at(&self, place: &Path) -> Result<Storage> {
        let is_for_data = |endpoint: &&str| self.reads_bucket && scheme(place).is_none() && *endpoint != EMBEDDED;
        let endpoint = self.s3_endpoint.as_deref().filter(|endpoint| !is_for_data(endpoint));
        Storage::new(place, self.local_dir(), endpoint, self.s3_latency)
    }

    /// How data in a bucket is reached. The embedded server has none of the user's.
    pub(crate) fn data_access(&self) -> Result<Access> {
        let access = Access::with_profile()?.or_unsigned();
        let endpoint = self.s3_endpoint.as_deref().filter(|&endpoint| endpoint != EMBEDDED).map(parse_endpoint);
        Ok(endpoint.transpose()?.iter().fold(access, |access, url| access.at(url)))
    }

    pub(crate) fn prices(&self) -> Result<Prices> {
        Prices::load(self.prices.as_deref())
    }
}

pub(crate) fn latency(word: &str) -> Result<Duration> {
    if ["0", "0ms", "0s"].contains(&word) {
        return Ok(Duration::ZERO);
    }
    // A bare 30 would be taken for seconds.
    let time = duration(word).ok().filter(|time| word.ends_with('s') && *time <= Duration::from_secs(10));
    time.ok_or_else(|| Error::invalid("it must be a time with its unit, from 1ms to 10s, such as 30ms"))
}
