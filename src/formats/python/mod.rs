//! Backends in Python: the peers, which ship in the binary, and the user's own files.
//!
//! Both are an [`ArrayBackend`] like any other. Only timed work takes another way, since Python must time itself: the
//! runner [starts](PythonBackend::start) a process, and gives it whole trials.

mod launch;
mod process;
mod store;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};

pub(crate) use self::launch::{SOURCES, check_program, install};
pub(crate) use self::process::{Description, Process, Reply};
use super::{BUILT_IN, Format};
use crate::backend::{ArrayBackend, Capabilities, Reader, Spec, Writer};
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::text;
use crate::data::default_field;
use crate::storage::Location;
use crate::storage::s3::Object;
use crate::sys::clock::Deadline;
use crate::sys::os;

/// Each peer's name, its folder in `python/arraybench/backends`, and its format.
const PEERS: &[(&str, &str, &str)] = &[
    ("numpy", "numpy", "npy"),
    ("zarr-python", "zarr", "zarr"),
    ("zarrs-python", "zarrs", "zarr"),
    ("tensorstore", "tensorstore", "zarr"),
    ("h5py", "h5py", "hdf5"),
    ("tiledb-py", "tiledb", "tiledb"),
    ("webdataset-py", "webdataset", "webdataset"),
    ("tfrecord-py", "tfrecord", "tfrecord"),
    ("pyarrow-parquet", "parquet", "parquet"),
    ("pyarrow-ipc", "arrow", "arrow"),
    ("lmdb", "lmdb", "lmdb"),
    ("lance", "lance", "lance"),
    ("blosc2", "blosc2", "blosc2"),
    ("files-py", "files", "files"),
];

/// The backends that read a format through xarray. Only `advise` measures them.
pub(crate) const XARRAY: [(&str, &str); 2] = [("xarray-netcdf", "hdf5"), ("xarray-zarr", "zarr")];

pub(super) fn peers() -> impl Iterator<Item = PythonBackend> {
    let peers = PEERS.iter().map(|&(name, folder, format)| (name, Source::Peer { folder, format }));
    let all = peers.chain(XARRAY.map(|(name, format)| (name, Source::Xarray { format })));
    all.map(|(name, source)| PythonBackend::new(name.to_owned(), source, Duration::from_mins(10)))
}

#[derive(Clone)]
enum Source {
    Peer {
        folder: &'static str,
        format: &'static str,
    },
    Xarray {
        format: &'static str,
    },
    /// The user's, by its absolute path.
    File(PathBuf),
}

/// What is imported as a backend is loaded.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Imports {
    /// Of a peer, only `plan.py`. So planning is quick, and finds bad options even where the peer is not installed.
    ToPlan,
    ToWork,
    /// A library that came before PyTorch could load a C++ runtime that is too old for it, as Lance does under conda.
    TorchFirst,
}

/// For each `--python`, the process that answers questions during planning, or why there is none.
type Planners = Vec<(Option<PathBuf>, Result<Process>)>;

#[derive(Clone)]
pub(crate) struct PythonBackend {
    name: String,
    source: Source,
    /// The user's `--python`.
    pub interpreter: Option<PathBuf>,
    /// How long it may take to load, or to check a layout.
    limit: Duration,
    planners: Arc<Mutex<Planners>>,
}

impl PythonBackend {
    fn new(name: String, source: Source, limit: Duration) -> Self {
        Self { name, source, interpreter: None, limit, planners: Arc::default() }
    }

    /// The backend in the user's file. Its name is the file's, in the letters that an id may have.
    pub(crate) fn from_file(path: &Path, limit: Duration) -> Result<Self> {
        if !path.metadata().in_input(path)?.is_file() {
            return Err("it is not a file").in_input(path);
        }
        let file = std::path::absolute(path).in_input(path)?;
        file.to_str().ok_or("its path is not UTF-8").in_input(&file)?;
        let plain = |letter: char| {
            if letter.is_ascii_alphanumeric() || letter == '-' { letter.to_ascii_lowercase() } else { '_' }
        };
        let name = path.file_stem().unwrap_or_default().to_string_lossy().chars().map(plain).collect();
        Ok(Self::new(name, Source::File(file), limit))
    }

    pub(super) fn in_interpreter(&self, interpreter: Option<&Path>) -> Self {
        Self { interpreter: interpreter.map(Path::to_owned), ..self.clone() }
    }

    /// The user's file, unless it is a peer.
    pub(crate) fn file(&self) -> Option<&Path> {
        if let Source::File(path) = &self.source { Some(path) } else { None }
    }

    pub(crate) fn is_xarray(&self) -> bool {
        matches!(self.source, Source::Xarray { .. })
    }

    fn is_peer(&self) -> bool {
        matches!(self.source, Source::Peer { .. })
    }

    /// Unless it is the user's file, the Rust backend whose stores it writes, if there is one.
    pub(super) fn built_in_format(&self) -> Option<&'static dyn Format> {
        let (Source::Peer { format, .. } | Source::Xarray { format }) = self.source else { return None };
        BUILT_IN.iter().copied().find(|built_in| built_in.name() == format)
    }

    /// The format that reports group it with. A file that names none is a format of its own.
    pub(crate) fn format(&self) -> String {
        match self.source {
            Source::Peer { format, .. } | Source::Xarray { format } => format.to_owned(),
            Source::File(_) => self.describe().ok().and_then(|file| file.format).unwrap_or_else(|| self.name.clone()),
        }
    }

    /// A process with the backend loaded. If its store is an `object`, it gets the way to that.
    pub(crate) fn start(&self, imports: Imports, object: Option<&Object>) -> Result<Process> {
        let mut load = match &self.source {
            Source::Peer { folder, .. } => json!({"peer": folder}),
            Source::Xarray { format } => json!({"xarray": format}),
            Source::File(file) => json!({"file": file}),
        };
        load["only_plans"] = (imports == Imports::ToPlan).into();
        load["torch_first"] = (imports == Imports::TorchFirst).into();
        let order = json!({"load": load});
        log::debug!("loading the backend {}", self.name);
        let needs_peers = self.is_peer() && imports != Imports::ToPlan;
        let mut command = launch::command(self.interpreter.as_deref(), needs_peers)?;
        object.inspect(|object| object.access().hand_to(&mut command));
        let has_extra = needs_peers && self.interpreter.is_none() && os::installed_python().is_some();
        Process::start(command, &order, Deadline::after(self.limit)).map_err(|error| match error.kind() {
            ErrorKind::Unavailable if has_extra => {
                let reason = error.to_string();
                let cause = reason.lines().next().unwrap_or_default();
                Error::unavailable(format!("{cause}; run `pip install 'arraybench[{}]'`", self.name))
            }
            _ => error,
        })
    }

    fn with_planner<T>(&self, work: impl FnOnce(&mut Process, Deadline) -> Result<T>) -> Result<T> {
        let mut planners = self.planners.lock().unwrap_or_else(PoisonError::into_inner);
        let index = planners.iter().position(|(known, _)| *known == self.interpreter).unwrap_or_else(|| {
            planners.push((self.interpreter.clone(), self.start(Imports::ToPlan, None)));
            planners.len() - 1
        });
        let planner = &mut planners[index].1;
        let deadline = Deadline::after(self.limit);
        let result = work(planner.as_mut().map_err(|error| error.clone())?, deadline);
        if let Err(error) = deadline.check() {
            // Its late answer would be taken for the next question's.
            *planner = Err(error);
        }
        result
    }

    pub(crate) fn describe(&self) -> Result<Description> {
        self.with_planner(|process, _| Ok(process.description.clone()))
    }

    /// The version of each package in the Python that it would run in.
    pub(crate) fn packages(&self) -> Result<BTreeMap<String, String>> {
        let command = launch::command(self.interpreter.as_deref(), self.is_peer())?;
        process::packages(command, Deadline::after(self.limit))
    }

    /// As [`ArrayBackend::check`], in a process that is then ready to work on that layout.
    pub(crate) fn check_in(
        &self,
        process: &mut Process,
        spec: &Spec,
        deadline: Deadline,
    ) -> Result<BTreeMap<String, String>> {
        // Keys with a dot belong to a C library that the peer shares with its format's backend, which knows them.
        let (shared, own): (BTreeMap<_, _>, BTreeMap<_, _>) =
            spec.options.clone().into_iter().partition(|(key, _)| key.contains('.'));
        let known = &process.description.options;
        if let Some(key) = own.keys().find(|key| self.file().is_none() && !known.contains(key)) {
            return Err(text::unknown(&format!("{} option", self.name), key, known));
        }
        process.description.capabilities.admit(spec)?;
        let settings = process.check(spec, deadline).map_err(|error| match error.kind() {
            ErrorKind::Unavailable if spec.url().is_some() => {
                let reason = error.to_string();
                Error::unavailable(format!(
                    "{}; run `pip install 'arraybench[s3]'`",
                    reason.lines().next().unwrap_or_default()
                ))
            }
            ErrorKind::Invalid => error.about(format!("--option {}", self.name)),
            _ => error,
        })?;
        if let Some(format) = self.built_in_format() {
            // The peer may reach a bucket where its format's backend cannot.
            let location = Location::Local(PathBuf::new());
            (format as &dyn ArrayBackend).settings(&Spec { options: shared, location, ..spec.clone() })?;
        }
        Ok(settings)
    }

    /// The name of the module that [`PythonBackend::reader_file`] gives.
    pub(crate) fn module_name(&self) -> String {
        let stem = if let Source::Peer { folder, .. } = self.source { folder } else { &self.name };
        format!("{stem}_dataset")
    }

    /// Asks a question about a store of `spec`.
    fn answer(&self, spec: &Spec, order: &Value) -> Result<String> {
        self.with_planner(|process, deadline| {
            process.check(spec, deadline)?;
            process.answer(order, deadline)
        })
    }

    /// For xarray and for the user's own file, the lines that open the store in `paths`.
    pub(crate) fn lines(&self, spec: &Spec, paths: &[PathBuf]) -> Result<String> {
        self.answer(spec, &json!({"lines": {"paths": paths, "field": default_field(&spec.fields).name()}}))
    }

    /// The file that reads a store of `spec`. With `foreign`, it is for data that another program wrote, or for a copy of
    /// that, whose files have those names if it is a table in a folder.
    pub(crate) fn reader_file(&self, spec: &Spec, foreign: Option<&[String]>) -> Result<Vec<u8>> {
        let order = json!({"reader_file": {"foreign": foreign.is_some(), "files": foreign.unwrap_or_default()}});
        let encoded = self.answer(spec, &order)?;
        hex::decode(encoded).map_err(Error::failed)
    }
}

impl ArrayBackend for PythonBackend {
    fn name(&self) -> &str {
        &self.name
    }

    fn version(&self) -> Result<String> {
        let description =
            if self.file().is_some() { self.describe()? } else { self.start(Imports::ToWork, None)?.description };
        Ok(description.version)
    }

    /// A backend that cannot be loaded says why in `check`, so it must not be refused before.
    fn capabilities(&self) -> Capabilities {
        self.describe().map_or_else(|_| Capabilities::unknown(), |description| description.capabilities)
    }

    fn check(&self, spec: &Spec) -> Result<BTreeMap<String, String>> {
        self.with_planner(|process, deadline| self.check_in(process, spec, deadline))
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        store::create(self, spec)
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        store::open(self, spec)
    }
}
