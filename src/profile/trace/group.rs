//! All that one line read from one array, or from the like arrays of many files: exact counts, and its first requests.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexSet;
use itertools::Itertools;
use serde::Serialize;

use super::events::{Array, Call, Client, Library, Site, shown};
use super::selection::Selection;
use super::timeline::Time;

/// More paths than this are only counted.
pub(crate) const MOST_PATHS: usize = 1000;

/// What was opened anew for a request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fresh {
    Nothing,
    Array,
    File,
    Process,
}

#[derive(Clone)]
pub(crate) struct Request {
    pub array: Rc<Array>,
    pub process: u32,
    pub fresh: Fresh,
    pub selection: Selection,
    pub seconds: f64,
}

#[derive(Clone, Default)]
pub(crate) struct Opening {
    pub count: u64,
    pub time: Time,
    /// The part of both that is for files which the process had opened before.
    pub repeats: u64,
    pub repeated_time: Time,
    pub call: Option<Rc<Call>>,
    pub site: Option<Rc<Site>>,
}

impl Opening {
    /// Moves the counts of `other` here, and takes its call and site if there are none yet.
    pub(super) fn take_from(&mut self, other: &mut Self) {
        self.count += std::mem::take(&mut other.count);
        self.repeats += std::mem::take(&mut other.repeats);
        self.time += std::mem::take(&mut other.time);
        self.repeated_time += std::mem::take(&mut other.repeated_time);
        if self.call.is_none() {
            self.call.clone_from(&other.call);
            self.site.clone_from(&other.site);
        }
    }
}

pub(crate) struct Group {
    pub site: Option<Rc<Site>>,
    /// The first that was read.
    pub array: Rc<Array>,
    /// The arrays' name, with a star where they differ.
    pub name: String,
    pub paths: IndexSet<PathBuf>,
    pub files: u64,
    /// The folder that holds all of them.
    folder: PathBuf,
    /// The arrays that were read, counted again in each process, and all their bytes.
    pub arrays: u64,
    pub array_bytes: u64,
    pub calls: u64,
    pub wanted: u64,
    pub unpacked: u64,
    pub chunks: u64,
    /// How often an array was opened again, and so lost its cache.
    pub lookups: u64,
    /// The size of the `DataLoader`'s batches, or 0 outside of one.
    pub batch: u64,
    /// Under dask, whether the reads are only the start of a computation.
    pub computes: bool,
    /// On S3, the latest client, and the requests and their bytes if the hook sees that client's.
    pub client: Option<Client>,
    pub fetched: [u64; 2],
    pub reading: Time,
    pub decoding: Time,
    pub opening: Opening,
    pub sample: Vec<Request>,
    pub(super) sample_bytes: usize,
}

impl Group {
    pub(super) fn new(site: Option<Rc<Site>>, array: Rc<Array>) -> Self {
        Self {
            site,
            name: array.name.clone(),
            paths: IndexSet::new(),
            files: 0,
            folder: array.path.parent().unwrap_or(Path::new("")).to_owned(),
            array,
            arrays: 0,
            array_bytes: 0,
            calls: 0,
            wanted: 0,
            unpacked: 0,
            chunks: 0,
            lookups: 0,
            batch: 0,
            computes: false,
            client: None,
            fetched: [0; 2],
            reading: Time::default(),
            decoding: Time::default(),
            opening: Opening::default(),
            sample: Vec::new(),
            sample_bytes: 0,
        }
    }

    pub(super) fn add_file(&mut self, path: &Path) {
        self.files += 1;
        if self.paths.len() < MOST_PATHS {
            self.paths.insert(path.to_owned());
        }
        while !path.starts_with(&self.folder) && self.folder.pop() {}
    }

    pub(crate) fn time(&self) -> Time {
        self.reading + self.decoding + self.opening.time
    }

    /// The part of its time that a cure could save.
    pub(crate) fn storage_time(&self) -> Time {
        self.reading + self.opening.time
    }

    /// Its file, or a pattern for its files.
    pub(crate) fn path(&self) -> String {
        let path = &self.array.path;
        if path.as_os_str().is_empty() {
            return "(no local file)".to_owned();
        }
        if self.files <= 1 {
            return shown(path);
        }
        let is_nested = self.paths.iter().any(|path| path.parent() != Some(&self.folder));
        let ending = path.extension().map(|ending| format!(".{}", ending.display())).unwrap_or_default();
        shown(&self.folder.join(format!("{}*{ending}", if is_nested { "**/" } else { "" })))
    }

    /// How its file was opened, for a replay.
    pub(crate) fn opener(&self) -> Call {
        let plain =
            Call { library: self.array.library, function: String::new(), keywords: Some(serde_json::Map::new()) };
        let by_xarray = self.opening.call.as_deref().filter(|call| call.library == Library::Xarray);
        self.array.call.as_ref().or(by_xarray).cloned().unwrap_or(plain)
    }

    /// Whether it reads Zarr, by itself or below xarray or dask.
    pub(crate) fn is_zarr(&self) -> bool {
        let opener = self.opener();
        let names_engine =
            opener.keywords.is_some_and(|keywords| keywords.get("engine").is_some_and(|name| name == "zarr"));
        [self.array.library, opener.library].contains(&Library::Zarr)
            || opener.function == "open_zarr"
            || names_engine
            || self.array.path.extension().is_some_and(|ending| ending == "zarr")
    }

    /// The requests that were kept, one process after the other.
    pub(crate) fn requests(&self) -> Vec<Request> {
        let mut requests = self.sample.iter().cloned().sorted_by_key(|request| request.process).collect_vec();
        for same in requests.chunk_by_mut(|a, b| a.process == b.process) {
            same[0].fresh = Fresh::Process;
        }
        requests
    }
}
