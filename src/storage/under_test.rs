//! The storage under test: a folder, a bucket, or a bucket on the embedded server.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::storage::embedded::model::USUAL_LATENCY;
use crate::storage::embedded::{self, EmbeddedServer};
use crate::storage::s3::{Access, parse_endpoint};
use crate::storage::{Location, scheme};
use crate::sys::machine::{self, RunInfo};

/// The value of `--s3-endpoint` that starts the embedded server.
pub(crate) const EMBEDDED: &str = "embedded";

#[derive(Clone, Debug, PartialEq)]
enum Endpoint {
    Embedded,
    Url(String),
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        if word == EMBEDDED {
            return Ok(Self::Embedded);
        }
        parse_endpoint(word)
            .map(Self::Url)
            .map_err(|error| Error::invalid(format!("--s3-endpoint: {error}; or write embedded")))
    }
}

/// The storage as the options name it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Storage {
    dir: PathBuf,
    /// A local folder for the embedded server's files.
    local: PathBuf,
    endpoint: Option<Endpoint>,
    latency: Duration,
}

/// The storage, ready for use.
pub(crate) struct OpenStorage {
    pub root: Location,
    pub server: Option<EmbeddedServer>,
}

impl Storage {
    pub(crate) fn new(dir: &Path, local: PathBuf, endpoint: Option<&str>, latency: Option<Duration>) -> Result<Self> {
        let endpoint = endpoint.map(str::parse).transpose()?;
        let usual = if endpoint == Some(Endpoint::Embedded) { USUAL_LATENCY } else { Duration::ZERO };
        let storage = Self { dir: dir.to_owned(), local, endpoint, latency: latency.unwrap_or(usual) };
        match (storage.address()?, &storage.endpoint) {
            (Location::S3(root), Some(Endpoint::Embedded)) => embedded::check_bucket(root.bucket())?,
            _ if latency.is_some() && !storage.is_embedded() => {
                return Err(Error::invalid("--s3-latency has no effect without --s3-endpoint embedded"));
            }
            (Location::S3(root), _) => drop(root.access().endpoint()?),
            (Location::Local(_), None) => {}
            (Location::Local(_), Some(_)) => {
                return Err(Error::invalid("--s3-endpoint has no effect without --dir s3://bucket/prefix"));
            }
        }
        Ok(storage)
    }

    /// A bucket on the embedded server, where the user has named none.
    pub(crate) fn embedded(local: PathBuf, latency: Option<Duration>) -> Result<Self> {
        Self::new("s3://arraybench".as_ref(), local, Some(EMBEDDED), latency)
    }

    pub(crate) fn is_s3(&self) -> bool {
        scheme(&self.dir).is_some()
    }

    pub(crate) fn is_embedded(&self) -> bool {
        self.endpoint == Some(Endpoint::Embedded)
    }

    pub(crate) fn is_real_bucket(&self) -> bool {
        self.is_s3() && !self.is_embedded()
    }

    /// A local folder for what cannot be written in a bucket.
    pub(crate) fn local_folder(&self) -> &Path {
        &self.local
    }

    /// The storage's root, for checks that do no I/O. Unlike `open`, this does not start the embedded server.
    pub(crate) fn address(&self) -> Result<Location> {
        let access = match &self.endpoint {
            _ if !self.is_real_bucket() => Access::from_environment(),
            Some(Endpoint::Url(url)) => Access::with_profile()?.at(url),
            _ => Access::with_profile()?,
        };
        Location::parse(&self.dir, &access)
    }

    pub(crate) fn open(&self) -> Result<OpenStorage> {
        match self.address()? {
            Location::S3(root) if self.is_embedded() => {
                let server = EmbeddedServer::start(&self.local, root.bucket(), None, self.latency)?;
                Ok(OpenStorage { root: Location::parse(&self.dir, server.access())?, server: Some(server) })
            }
            root => Ok(OpenStorage { root, server: None }),
        }
    }

    /// The embedded server's median wait for a first byte.
    pub(crate) fn latency(&self) -> Duration {
        self.latency
    }

    /// The folder on a file system in which stores would be, and the bytes that are free there.
    pub(crate) fn free_space(&self) -> Option<(&Path, u64)> {
        let folder = if self.is_s3() { self.is_embedded().then_some(&self.local)? } else { &self.dir };
        let disk = std::path::absolute(folder).ok()?.ancestors().find_map(|known| rustix::fs::statvfs(known).ok())?;
        Some((folder, disk.f_bavail.saturating_mul(disk.f_frsize)))
    }

    /// Puts the file system in a run's description.
    pub(crate) fn describe(&self, run: RunInfo) -> RunInfo {
        let (file_system, mount_options) = match (self.is_s3(), self.is_embedded()) {
            (false, _) => machine::file_system(&self.dir).unzip(),
            (true, false) => (Some("s3".to_owned()), None),
            (true, true) => (Some("s3, emulated".to_owned()), None),
        };
        RunInfo { file_system, mount_options, ..run }
    }
}

impl OpenStorage {
    /// The error, with any S3 credentials removed from its message.
    pub(crate) fn redact(&self, error: Error) -> Error {
        match self.root.object() {
            Some(root) => root.access().redact(&error),
            None => error,
        }
    }

    /// Keeps the embedded server, if there is one, from deleting its bucket. Returns the path or URL at which `store`
    /// can be found after this process ends.
    pub(crate) fn keep(&self, store: &Location) -> PathBuf {
        self.server.as_ref().zip(store.object()).map_or_else(|| store.address(), |(server, store)| server.keep(store))
    }
}
