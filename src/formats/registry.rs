//! The backends that one program offers, by name.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::python::{self, PythonBackend};
use super::{BUILT_IN, Format};
use crate::backend::{ArrayBackend, Code, Settings, Spec, Tuning};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::data::{Meaning, Requests};

/// One entry of the registry.
#[derive(Clone)]
pub(crate) enum Backend {
    BuiltIn(&'static dyn Format),
    /// Added by a program of the user's own.
    Added(Arc<dyn ArrayBackend>),
    Python(Arc<PythonBackend>),
    /// Only another build has it, as `gate` found. That build decides what it can do.
    InOtherBuild(String),
}

/// What does a backend's work.
pub(crate) enum Implementation<'a> {
    Rust(&'a dyn ArrayBackend),
    Python(&'a PythonBackend),
}

impl Backend {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::BuiltIn(format) => format.name(),
            Self::Added(backend) => backend.name(),
            Self::Python(backend) => backend.name(),
            Self::InOtherBuild(name) => name,
        }
    }

    pub(crate) fn implementation(&self) -> Result<Implementation<'_>> {
        match self {
            Self::BuiltIn(format) => Ok(Implementation::Rust(*format)),
            Self::Added(backend) => Ok(Implementation::Rust(&**backend)),
            Self::Python(backend) => Ok(Implementation::Python(backend)),
            Self::InOtherBuild(_) => Err(Error::unavailable("only another build has it")),
        }
    }

    pub(crate) fn python(&self) -> Option<&PythonBackend> {
        if let Self::Python(backend) = self { Some(backend) } else { None }
    }

    /// The user's own Python file, if it is one.
    pub(crate) fn python_file(&self) -> Option<&Path> {
        self.python()?.file()
    }

    /// The built-in format whose stores it writes, if it is that format's backend or one of its peers.
    pub(crate) fn format(&self) -> Option<&'static dyn Format> {
        match self {
            Self::BuiltIn(format) => Some(*format),
            Self::Python(backend) => backend.built_in_format(),
            Self::Added(_) | Self::InOtherBuild(_) => None,
        }
    }

    /// As [`Format::runs_unasked`].
    pub(crate) fn runs_unasked(&self) -> bool {
        self.format().is_none_or(Format::runs_unasked)
    }

    /// As [`ArrayBackend::setup`]. Nothing is fetched for Python unless the user runs `setup --peers`.
    pub(crate) fn setup(&self) -> Result<()> {
        if let Ok(Implementation::Rust(backend)) = self.implementation() { backend.setup() } else { Ok(()) }
    }

    /// As [`ArrayBackend::version`]. Here and below, `python` is the user's `--python`.
    pub(crate) fn version(&self, python: Option<&Path>) -> Result<String> {
        match self.implementation()? {
            Implementation::Rust(backend) => backend.version(),
            Implementation::Python(backend) => backend.version(python),
        }
    }

    /// As [`ArrayBackend::check`].
    pub(crate) fn check(&self, spec: &Spec, python: Option<&Path>) -> Result<Settings> {
        match self.implementation() {
            Ok(Implementation::Rust(backend)) => {
                spec.check_features(|feature| backend.accepts(feature))?;
                backend.check(spec).map(Settings::from)
            }
            Ok(Implementation::Python(backend)) => backend.check(spec, python),
            Err(_) => Ok(Settings::default()),
        }
    }

    /// Whether it is a file in Python whose rows come only in the order in which they are stored.
    pub(crate) fn only_streams(&self, python: Option<&Path>) -> bool {
        self.python().is_some_and(|file| file.describe(python).is_ok_and(|file| file.only_streams()))
    }

    /// As [`Format::code`]. A backend that is not built in may say otherwise in its settings.
    pub(crate) fn code(&self, spec: &Spec) -> Code {
        if let Self::BuiltIn(format) = self { format.code(spec) } else { Code::Library }
    }

    /// As [`Format::has_alternative`].
    pub(crate) fn has_alternative(&self, spec: &Spec) -> bool {
        matches!(self, Self::BuiltIn(format) if format.has_alternative(spec))
    }

    /// As [`Format::check_requests`], where `processes` share them.
    pub(crate) fn check_requests(
        &self,
        spec: &Spec,
        requests: &Requests,
        processes: usize,
        python: Option<&Path>,
    ) -> Result<()> {
        match self {
            Self::BuiltIn(format) => format.check_requests(spec, requests),
            Self::Python(backend) => backend.describe(python)?.check_requests(requests, processes),
            Self::Added(_) | Self::InOtherBuild(_) => Ok(()),
        }
    }

    /// The backend with which `convert` writes a store that this one reads, and what that backend is told. A peer's
    /// store is written by its format's Rust backend, which needs no Python. `None` if it is not a built-in format.
    pub(crate) fn converter(&self, spec: &Spec) -> Option<(&'static dyn Format, Spec)> {
        let format = self.format()?;
        let tuning = if spec.tuning == Tuning::Tuned { Tuning::Direct } else { spec.tuning };
        let plain = Spec { batch: None, access: None, takes_alternative: false, tuning, ..spec.clone() };
        // Of a peer's options, those that its format's backend lacks do not change the store.
        let is_known = |(key, value): &(String, String)| {
            format.check(&Spec { options: [(key.clone(), value.clone())].into(), ..plain.clone() }).is_ok()
        };
        let of_peer = format.options_of_peers().iter().filter(|_| self.python().is_some() && spec.tuned());
        let of_peer = of_peer.map(|&(key, value)| (key.to_owned(), value.to_owned()));
        let options = of_peer.chain(spec.options.clone().into_iter().filter(is_known)).collect();
        Some((format, Spec { options, ..plain }))
    }

    /// As [`Format::meaning_files`].
    pub(crate) fn meaning_files(&self, spec: &Spec, meaning: &Meaning) -> Option<u64> {
        self.converter(spec).and_then(|(format, spec)| format.meaning_files(&spec, meaning))
    }

    /// Whether the readers of its stores apply a scale, an offset and a fill value, as xarray does for Zarr and HDF5.
    pub(crate) fn keeps_packing(&self) -> bool {
        self.format().is_some_and(|format| ["zarr", "hdf5"].contains(&format.name()))
    }

    /// As [`Format::estimate_size`].
    pub(crate) fn estimate_size(&self, spec: &Spec, batch: u64, row_size: u64) -> u64 {
        self.format().map_or(spec.rows.saturating_mul(row_size), |format| format.estimate_size(spec, batch, row_size))
    }

    /// As [`Format::revisions`].
    pub(crate) fn revisions(&self, spec: &Spec, settings: &Settings, requests: Option<&Requests>) -> u32 {
        match self {
            Self::BuiltIn(format) => format.revisions(spec, settings, requests),
            Self::Python(backend) => backend.revisions(spec, settings),
            Self::Added(_) | Self::InOtherBuild(_) => 0,
        }
    }

    /// As [`ArrayBackend::python`].
    pub(crate) fn python_lines(&self, spec: &Spec, python: Option<&Path>) -> Option<String> {
        match self.implementation().ok()? {
            Implementation::Rust(backend) => backend.python(spec),
            Implementation::Python(backend) => backend.lines(spec, python),
        }
    }
}

/// The Rust backends come first, and otherwise they are in the order in which they were added.
#[derive(Clone)]
pub(crate) struct Registry(Vec<Backend>);

impl Registry {
    pub(crate) fn built_in() -> Self {
        let peers = python::peers().map(|peer| Backend::Python(Arc::new(peer)));
        Self(BUILT_IN.iter().copied().map(Backend::BuiltIn).chain(peers).collect())
    }

    /// Adds a backend, in place of any with the same name.
    pub(crate) fn add(&mut self, backend: Backend) {
        match self.0.iter_mut().find(|known| known.name() == backend.name()) {
            Some(known) => *known = backend,
            None => self.0.push(backend),
        }
        self.0.sort_by_key(|backend| backend.python().is_some());
    }

    /// Adds each value of `--backend` that is a Python file, and puts its backend's name in its place.
    /// `limit` is how long a file may take to load.
    pub(crate) fn add_files(&mut self, given: &mut [String], limit: Duration) -> Result<()> {
        for word in given.iter_mut().filter(|word| Path::new(word).extension().is_some_and(|ending| ending == "py")) {
            let backend = PythonBackend::from_file(Path::new(word), limit)?;
            let name = backend.name().to_owned();
            match self.get(&name) {
                Ok(known) if known.python_file() == backend.file() => {}
                Ok(_) => {
                    return Err(Error::invalid(format!(
                        "{word} would be the backend '{name}', and that name is taken; rename the file"
                    )));
                }
                Err(_) => self.add(Backend::Python(Arc::new(backend))),
            }
            *word = name;
        }
        Ok(())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Backend> {
        self.0.iter()
    }

    /// The names of the backends that run when none is named.
    pub(crate) fn usual_names(&self) -> Vec<&str> {
        self.iter().filter(|backend| backend.python().is_none() && backend.runs_unasked()).map(Backend::name).collect()
    }

    pub(crate) fn rust_names(&self) -> Vec<&str> {
        self.iter().filter(|backend| backend.python().is_none()).map(Backend::name).collect()
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Backend> {
        let found = self.iter().find(|backend| backend.name() == name);
        found.ok_or_else(|| text::unknown("backend", name, &self.iter().map(Backend::name).collect::<Vec<_>>()))
    }
}
