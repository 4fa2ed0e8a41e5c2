//! What a gate compares: on each side a build, a Python, and a version of the user's file.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;

use crate::base::console::say;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::formats::python::{self, PythonBackend};
use crate::formats::{Backend, Registry};
use crate::runner::{Build, Host, Task};

const DEFAULT_BACKENDS: [&str; 3] = ["zarr", "tiledb", "hdf5"];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("older").required(true).multiple(true))]
pub(super) struct Arguments {
    /// The build to compare against, or a script that runs it with its arguments [default: this one]
    #[arg(long, value_name = "EXE", group = "older")]
    baseline: Option<PathBuf>,
    /// The build under test [default: this one]
    #[arg(long, value_name = "EXE")]
    candidate: Option<PathBuf>,
    /// The Python to compare against, such as old/bin/python [default: as for --python]
    #[arg(long, value_name = "EXE", group = "older")]
    baseline_python: Option<PathBuf>,
    /// The Python under test [default: as for --python]
    #[arg(long, value_name = "EXE")]
    candidate_python: Option<PathBuf>,
    /// The earlier version of your own file, which --backend names
    #[arg(long, value_name = "FILE", group = "older")]
    baseline_backend: Option<PathBuf>,
}

/// A bare name that is a file here means that file, and not one on the PATH.
fn program(path: &Path) -> PathBuf {
    if path.is_file() && path.components().count() == 1 { Path::new(".").join(path) } else { path.to_owned() }
}

fn unusable(flag: &str, path: &Path, error: &Error) -> Error {
    Error::invalid(format!("--{flag} {} cannot be used: {error}", path.display()))
}

/// The build that `--flag` names. Any backend that only it has is added to `registry`.
fn build(host: &dyn Host, flag: &str, path: Option<&Path>, registry: &mut Registry) -> Result<Rc<dyn Build>> {
    let Some(path) = path else { return Ok(host.build(None)) };
    let build = host.build(Some(&program(path)));
    for name in build.backends().map_err(|error| unusable(flag, path, &error))? {
        if registry.get(&name).is_err() {
            registry.add(Backend::in_other_build(name));
        }
    }
    Ok(build)
}

fn interpreter(flag: &str, path: Option<&Path>) -> Result<Option<PathBuf>> {
    let checked = |path: &Path| {
        python::check_program(&program(path)).map(|()| program(path)).map_err(|error| unusable(flag, path, &error))
    };
    path.map(checked).transpose()
}

/// Wherever there are two of a thing, the baseline's comes first.
pub(super) struct Sides {
    pub builds: [Rc<dyn Build>; 2],
    /// Those that the command line gives to one side alone.
    pythons: [Option<PathBuf>; 2],
    earlier_file: Option<PathBuf>,
    has_two_builds: bool,
}

impl Sides {
    pub(super) fn new(host: &dyn Host, given: &Arguments, registry: &mut Registry) -> Result<Self> {
        Ok(Self {
            builds: [
                build(host, "baseline", given.baseline.as_deref(), registry)?,
                build(host, "candidate", given.candidate.as_deref(), registry)?,
            ],
            pythons: [
                interpreter("baseline-python", given.baseline_python.as_deref())?,
                interpreter("candidate-python", given.candidate_python.as_deref())?,
            ],
            earlier_file: given.baseline_backend.clone(),
            has_two_builds: given.baseline.is_some() || given.candidate.is_some(),
        })
    }

    fn has_two_pythons(&self) -> bool {
        self.pythons.iter().any(Option::is_some)
    }

    /// Each side's Python, where `shared` is `--python`.
    fn pythons(&self, shared: Option<&PathBuf>) -> [Option<PathBuf>; 2] {
        self.pythons.each_ref().map(|own| own.as_ref().or(shared).cloned())
    }

    /// The backends to gate when none is named. Between two Pythons, they are the peers that either can import.
    pub(super) fn default_backends(&self, registry: &Registry, shared: Option<&PathBuf>) -> Result<Vec<String>> {
        if !self.has_two_pythons() {
            return Ok(DEFAULT_BACKENDS.map(str::to_owned).to_vec());
        }
        let pythons = self.pythons(shared);
        let peers = registry.iter().filter(|peer| peer.as_python().is_some() && peer.python_file().is_none());
        let present = peers.filter(|peer| {
            peer.runs_unasked() && pythons.iter().any(|python| peer.in_interpreter(python.as_deref()).version().is_ok())
        });
        let names = present.map(|peer| peer.name().to_owned()).collect_vec();
        if names.is_empty() {
            return Err(Error::invalid(
                "neither Python can import the library of any peer; name a peer or your own file with --backend",
            ));
        }
        Ok(names)
    }

    /// Each side's version of the planned tasks.
    pub(super) fn tasks(&self, tasks: &[Task]) -> Result<[Vec<Task>; 2]> {
        let earlier = self.earlier_file.as_deref().map(|file| earlier_backend(file, tasks)).transpose()?;
        let is_alike = |task: &&Task| {
            let has_two_files = earlier.is_some() && task.backend.python_file().is_some();
            !(self.has_two_builds || has_two_files || self.has_two_pythons() && task.backend.as_python().is_some())
        };
        let alike = tasks.iter().filter(is_alike).collect_vec();
        let names = alike.iter().map(|task| task.backend.name()).unique().collect_vec();
        let same = format!("both sides run the same code for {}", text::list(&names, "and"));
        if alike.len() == tasks.len() {
            return Err(Error::invalid(format!(
                "{same}; name a backend in Python, such as h5py or zarr-python, or another build with --baseline"
            )));
        } else if !alike.is_empty() {
            say!("warning: {same}");
        }
        let on_side = |side: usize, task: &Task| {
            let earlier = earlier.as_ref().filter(|_| side == 0 && task.backend.python_file().is_some());
            let python = self.pythons[side].as_deref().or(task.backend.interpreter());
            Task { backend: earlier.unwrap_or(&task.backend).in_interpreter(python), ..task.clone() }
        };
        Ok([0, 1].map(|side| tasks.iter().map(|task| on_side(side, task)).collect()))
    }
}

fn earlier_backend(file: &Path, tasks: &[Task]) -> Result<Backend> {
    let own = tasks.iter().filter(|task| task.backend.python_file().is_some()).unique_by(|task| task.backend.name());
    let Ok(task) = own.exactly_one() else {
        return Err(Error::invalid(
            "--baseline-backend is the earlier version of one file; name it as --backend FILE.py",
        ));
    };
    let backend = PythonBackend::from_file(file, task.timeout).map_err(|error| error.about("--baseline-backend"))?;
    Ok(Backend::Python(backend))
}

/// The packages whose versions differ between the Pythons of two sides' tasks, as lines of the summary.
pub(super) fn package_differences(baseline: &[Task], candidate: &[Task]) -> Vec<String> {
    let mut in_python = baseline.iter().zip(candidate).filter(|(_, task)| task.backend.as_python().is_some());
    let Some((old, new)) = in_python.find(|(old, new)| old.backend.interpreter() != new.backend.interpreter()) else {
        return Vec::new();
    };
    let packages = |task: &Task| task.backend.as_python()?.packages().ok();
    // A Python that does not start has said so in its cases.
    let Some((old, new)) = packages(old).zip(packages(new)) else { return Vec::new() };
    let names = old.keys().merge(new.keys()).dedup();
    let changes = names.filter_map(|name| match (old.get(name), new.get(name)) {
        (Some(before), Some(after)) => (before != after).then(|| format!("{name} {before} to {after}")),
        (before, None) => Some(format!("{name} {} removed", before?)),
        (None, Some(after)) => Some(format!("{name} {after} added")),
    });
    match changes.collect_vec() {
        changes if changes.is_empty() => vec!["both Pythons have the same packages".to_owned()],
        changes => vec![format!("packages that differ: {}", changes.join(", "))],
    }
}
