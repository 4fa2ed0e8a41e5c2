//! Backends that are one Python file: the peers, which ship in the binary, and the user's own.
//!
//! Both kinds have the interface of docs/adding-a-backend.md, and the worker in `python/` runs them alike.

mod copy;
mod launch;
mod process;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};

pub(crate) use self::launch::{check_program, install};
pub(crate) use self::process::{Description, Process, Reply};
use super::{BUILT_IN, Format};
use crate::backend::{Settings, Spec, Tuning, refuse};
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::base::text;
use crate::data::{Codec, default_field};
use crate::sys::clock::Deadline;
use crate::sys::environment;

macro_rules! peers {
    ($($name:literal in $file:literal,)+) => {
        &[$(($name, $file, include_str!(concat!("../../../python/backends/", $file)))),+]
    };
}

/// Each peer's name, and the name and the text of its file.
const PEERS: &[(&str, &str, &str)] = peers![
    "numpy" in "numpy_dataset.py",
    "zarr-python" in "zarr_dataset.py",
    "tensorstore" in "tensorstore_dataset.py",
    "h5py" in "h5py_dataset.py",
    "tiledb-py" in "tiledb_dataset.py",
    "webdataset-py" in "webdataset_dataset.py",
    "tfrecord-py" in "tfrecord_dataset.py",
    "pyarrow-parquet" in "parquet_dataset.py",
    "pyarrow-ipc" in "arrow_dataset.py",
    "lmdb" in "lmdb_dataset.py",
    "lance" in "lance_dataset.py",
    "files-py" in "files_dataset.py",
];

pub(super) fn peers() -> impl Iterator<Item = PythonBackend> {
    let peer = |&(name, file, text): &(&str, _, _)| {
        PythonBackend::new(name.to_owned(), Source::Peer { file, text }, Duration::from_mins(10))
    };
    PEERS.iter().map(peer)
}

enum Source {
    Peer {
        file: &'static str,
        text: &'static str,
    },
    /// The user's, by its absolute path.
    File(PathBuf),
}

/// What is imported as a file is loaded.
#[derive(Clone, Copy, PartialEq)]
enum Imports {
    Own,
    /// A peer is loaded without its libraries. Its `check` needs none, so planning is quick, and finds bad options even
    /// where the peer is not installed.
    ToPlan,
    /// A library that came before PyTorch could load a C++ runtime that is too old for it, as Lance does under conda.
    TorchFirst,
}

pub(crate) struct PythonBackend {
    name: String,
    source: Source,
    /// How long it may take to load, or to check a layout.
    limit: Duration,
    /// For each `--python`, the process that answers questions during planning, or why there is none.
    planners: Mutex<Vec<(Option<PathBuf>, Result<Process>)>>,
}

impl PythonBackend {
    fn new(name: String, source: Source, limit: Duration) -> Self {
        Self { name, source, limit, planners: Mutex::default() }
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

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The user's file, unless it is a peer.
    pub(crate) fn file(&self) -> Option<&Path> {
        if let Source::File(path) = &self.source { Some(path) } else { None }
    }

    /// For a peer, the backend whose stores it writes. Its `FORMAT` line says so without any Python.
    pub(crate) fn built_in_format(&self) -> Option<&'static dyn Format> {
        let Source::Peer { text, .. } = self.source else { return None };
        BUILT_IN.iter().copied().find(|format| text.contains(&format!("\nFORMAT = \"{}\"\n", format.name())))
    }

    /// The format that reports group it with. A file that names none is a format of its own.
    pub(crate) fn format(&self, python: Option<&Path>) -> String {
        let named = self.built_in_format().map(|format| format.name().to_owned());
        named.or_else(|| self.describe(python).ok()?.format).unwrap_or_else(|| self.name.clone())
    }

    fn load(&self, python: Option<&Path>, imports: Imports, deadline: Deadline) -> Result<Process> {
        let to_plan = imports == Imports::ToPlan;
        let (mut order, pinned) = match &self.source {
            Source::Peer { file, text } => {
                (json!({"file": file, "text": text, "without_libraries": to_plan}), !to_plan)
            }
            Source::File(path) => (json!({"file": path}), false),
        };
        order["torch_first"] = (imports == Imports::TorchFirst).into();
        log::debug!("loading the backend {}", self.name);
        let started = Process::start(launch::command(python, pinned)?, &json!({"load": order}), deadline);
        let has_extra = pinned && python.is_none() && environment::python().is_some();
        started.map_err(|error| match error.kind() {
            ErrorKind::Unavailable if has_extra => {
                let reason = error.to_string();
                let cause = reason.lines().next().unwrap_or_default();
                Error::unavailable(format!("{cause}; run `pip install 'arraybench[{}]'`", self.name))
            }
            _ => error,
        })
    }

    /// A process that can do its work.
    pub(crate) fn start(&self, python: Option<&Path>) -> Result<Process> {
        self.load(python, Imports::Own, Deadline::after(self.limit))
    }

    /// As [`PythonBackend::start`], for work under PyTorch.
    pub(crate) fn start_with_torch(&self, python: Option<&Path>) -> Result<Process> {
        self.load(python, Imports::TorchFirst, Deadline::after(self.limit))
    }

    fn with_planner<T>(
        &self,
        python: Option<&Path>,
        work: impl FnOnce(&mut Process, Deadline) -> Result<T>,
    ) -> Result<T> {
        let mut planners = self.planners.lock().unwrap_or_else(PoisonError::into_inner);
        let index = planners.iter().position(|(known, _)| known.as_deref() == python).unwrap_or_else(|| {
            planners
                .push((python.map(Path::to_owned), self.load(python, Imports::ToPlan, Deadline::after(self.limit))));
            planners.len() - 1
        });
        let (planner, deadline) = (&mut planners[index].1, Deadline::after(self.limit));
        let result = work(planner.as_mut().map_err(|error| error.clone())?, deadline);
        if let Err(error) = deadline.check() {
            // Its late answer would be taken for the next question's.
            *planner = Err(error);
        }
        result
    }

    pub(crate) fn describe(&self, python: Option<&Path>) -> Result<Description> {
        self.with_planner(python, |process, _| Ok(process.description.clone()))
    }

    pub(crate) fn version(&self, python: Option<&Path>) -> Result<String> {
        let description = if self.file().is_some() { self.describe(python)? } else { self.start(python)?.description };
        Ok(description.version)
    }

    /// The version of each package in the Python that it would run in.
    pub(crate) fn packages(&self, python: Option<&Path>) -> Result<BTreeMap<String, String>> {
        process::packages(launch::command(python, self.file().is_none())?, Deadline::after(self.limit))
    }

    /// As [`crate::ArrayBackend::check`].
    pub(crate) fn check(&self, spec: &Spec, python: Option<&Path>) -> Result<Settings> {
        self.with_planner(python, |process, deadline| self.check_in(process, spec, deadline))
    }

    /// As [`PythonBackend::check`], in a process that is then ready to work on that layout.
    pub(crate) fn check_in(&self, process: &mut Process, spec: &Spec, deadline: Deadline) -> Result<Settings> {
        let format = self.built_in_format();
        // Keys with a dot belong to a C library that the peer shares with its format's backend, which knows them.
        let (shared, own) = spec.options.clone().into_iter().partition(|(key, _)| key.contains('.'));
        let [of_format, own] = [shared, own].map(|options| Spec { options, ..spec.clone() });
        let known = &process.description.options;
        if let Some(key) = own.options.keys().find(|key| self.file().is_none() && !known.contains(key)) {
            return Err(text::unknown(&format!("{} option", self.name), key, known));
        }
        let about_options = |error: Error| {
            if error.kind() == ErrorKind::Invalid { error.about(format!("--option {}", self.name)) } else { error }
        };
        spec.check_features(|feature| process.description.features.iter().any(|name| name == feature.name()))?;
        let settings = process.check(spec, deadline).map_err(about_options)?;
        refuse(spec.url().is_some(), || {
            "Python backends, such as the peers, are measured only on a file system".into()
        })?;
        format.map(|format| format.check(&of_format)).transpose()?;
        Ok(settings)
    }

    /// As [`Format::revisions`].
    pub(crate) fn revisions(&self, spec: &Spec, settings: &Settings) -> u32 {
        let is_stock = spec.tuning == Tuning::Stock;
        let per_file = spec.shard.as_ref().unwrap_or(&spec.chunk)[0];
        let fills_files_in_parts = spec.batch.is_some_and(|batch| batch < spec.rows && !batch.is_multiple_of(per_file));
        let writes_differently = match self.name() {
            "h5py" => {
                if settings.is_on("direct_chunks") {
                    spec.codec == Codec::None
                } else {
                    !is_stock
                }
            }
            "zarr-python" => is_stock,
            "tensorstore" => is_stock || fills_files_in_parts,
            "webdataset-py" => is_stock || !settings.is_on("plain_bytes"),
            _ => false,
        };
        // Release 1's peers filled buffers of the harness. They now return arrays of their own.
        let is_old =
            ["zarr-python", "tensorstore", "h5py", "tiledb-py", "webdataset-py", "tfrecord-py"].contains(&self.name());
        let appends_safely = spec.grows && !is_stock && ["tensorstore", "lmdb"].contains(&self.name());
        u32::from(is_old && (spec.access.is_some() || writes_differently)) + u32::from(appends_safely)
    }

    /// As [`crate::ArrayBackend::python`], for the user's own file.
    pub(crate) fn lines(&self, spec: &Spec, python: Option<&Path>) -> Option<String> {
        let field = default_field(&spec.fields).name();
        let file = self.file()?;
        let ask = |process: &mut Process, deadline: Deadline| {
            process.check(spec, deadline)?;
            process.ask::<String>(&json!({"lines": {"store": spec.location.to_string(), "field": field}}), deadline)
        };
        let Ok(Reply::Done(lines)) = self.with_planner(python, ask) else { return None };
        Some(format!("import runpy\nDataset = runpy.run_path({})[\"Dataset\"]\n{lines}", Value::from(file.to_str()?)))
    }
}
