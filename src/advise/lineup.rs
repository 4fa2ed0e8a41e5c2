//! Who takes part: the reader, the backends that may win, and those that are left out before any trial.

use itertools::Itertools;

use crate::backend::RAW;
use crate::base::error::{Error, Result};
use crate::data::{Field, default_field};
use crate::formats::python::XARRAY;
use crate::formats::{BUILT_IN, Backend, Registry};
use crate::model::advice::{Entry, Language, Standing};
use crate::plan::Options;
use crate::source::RowStream;
use crate::workload::Workload;
use crate::workload::train::Loader;

pub(super) struct Lineup {
    pub reader: Language,
    pub backends: Vec<String>,
    /// Whether the user chose the backends.
    pub is_named: bool,
    /// The backend that is the user's present `Dataset`.
    pub own_dataset: Option<String>,
    pub left_out: Vec<Entry>,
}

/// The names of the first field's dimensions, unless its source has none.
pub(super) fn dimensions(source: &RowStream) -> Vec<String> {
    let variable = source.meaning().fields.remove(default_field(source.fields()).name()).unwrap_or_default();
    // Packed data gets made-up names.
    if variable.dimensions.first().is_some_and(|first| first == "axis0") { Vec::new() } else { variable.dimensions }
}

/// Whether the Python that `backend` runs in has one of each list of packages.
pub(super) fn has_packages(registry: &Registry, given: &Options, backend: &str, wanted: &[&[&str]]) -> bool {
    let backend = registry.get(backend).map(|backend| backend.in_interpreter(given.running.python.as_deref()));
    let packages = backend.ok().and_then(|backend| backend.as_python()?.packages().ok()).unwrap_or_default();
    wanted.iter().all(|any| any.iter().any(|name| packages.contains_key(*name)))
}

/// Why xarray cannot be timed on this data in this way.
fn against_xarray(given: &Options, source: &RowStream) -> Option<&'static str> {
    let is_plain_read = |workload: &Workload| workload.reads() && *workload != Workload::Train;
    let obstacles = [
        (dimensions(source).is_empty(), "the data has no named dimensions"),
        (source.present().is_some_and(|present| present.is_ome), "xarray cannot open an OME-Zarr image"),
        (source.fields().iter().map(Field::dtype).any(|dtype| dtype.is_none()), "not all fields are arrays of numbers"),
        (!given.workload.iter().all(is_plain_read), "it is not timed for writing or training"),
    ];
    obstacles.into_iter().find(|(applies, _)| *applies).map(|(_, obstacle)| obstacle)
}

/// The reader that the user most likely has, where no flag says.
fn usual_reader(registry: &Registry, given: &Options, source: &RowStream) -> Language {
    let train = &given.reading.workloads.train;
    let needs_python = train.loader == [Loader::Torch] || train.transform.iter().any(|own| own.function.is_some());
    let engines: &[&[&str]] = &[&["xarray"], &["netcdf4", "h5netcdf", "zarr"]];
    if against_xarray(given, source).is_none() && has_packages(registry, given, XARRAY[0].0, engines) {
        Language::Xarray
    } else if needs_python || has_packages(registry, given, "numpy", &[&["numpy"]]) {
        Language::Python
    } else {
        Language::Rust
    }
}

/// The backends of a reader, whether or not they run unasked.
pub(super) fn of_reader(registry: &Registry, reader: Language) -> Vec<&Backend> {
    if reader == Language::Xarray {
        return XARRAY.iter().filter_map(|(name, _)| registry.get(name).ok()).collect();
    }
    let is_its = |backend: &&Backend| backend.as_python().is_some() == (reader == Language::Python);
    registry.iter().filter(is_its).filter(|backend| backend.name() != RAW).collect()
}

fn format_of(backend: &Backend) -> &str {
    backend.format().map_or(backend.name(), |format| format.name())
}

/// The reader's backends that stand for those that are `named`.
fn standing_for(registry: &Registry, reader: Language, named: &[Backend]) -> Result<Vec<String>> {
    if reader == Language::Rust {
        return Ok(named.iter().map(|backend| backend.name().to_owned()).collect());
    }
    let stands_for = |own: &Backend, named: &Backend| {
        own.name() == named.name()
            || (named.as_python().is_none() || own.is_xarray()) && format_of(own) == format_of(named)
    };
    let all = of_reader(registry, reader);
    match named.iter().find(|named| !all.iter().any(|own| stands_for(own, named))).map(|named| named.name()) {
        Some(name) if reader == Language::Xarray => {
            Err(Error::invalid(format!("--reader xarray reads zarr and hdf5, and cannot rank {name}")))
        }
        Some(name) => Err(Error::invalid(format!("{name} has no Python peer, so --reader python cannot rank it"))),
        None => {
            let wanted = all.into_iter().filter(|own| named.iter().any(|named| stands_for(own, named)));
            Ok(wanted.map(|own| own.name().to_owned()).collect())
        }
    }
}

/// Why a backend that nobody named is not tried.
fn reason_against(backend: &Backend, source: &RowStream) -> Option<String> {
    let present = source.present();
    let is_own_format = present.is_some_and(|present| present.layout.format == format_of(backend));
    let lost = match source.meaning().in_words() {
        _ if !backend.runs_unasked() => {
            return Some("a file for each row is slow by nature, so it is tried only if it is named".to_owned());
        }
        _ if is_own_format => return None,
        _ if present.is_some_and(|present| present.is_ome) => "what makes the data an OME-Zarr image".to_owned(),
        words => words.filter(|_| !backend.keeps_packing())?,
    };
    Some(format!("it would lose {lost}. Name it in --backend to measure it all the same"))
}

impl Lineup {
    pub(super) fn new(
        registry: &Registry,
        given: &Options,
        reader: Option<Language>,
        source: &RowStream,
    ) -> Result<Self> {
        let in_python = |name: &String| Ok(registry.get(name)?.in_interpreter(given.running.python.as_deref()));
        let mut named: Vec<Backend> = given.backend.iter().map(in_python).collect::<Result<_>>()?;
        let only_reads = |backend: &mut Backend| {
            let file = backend.as_python().filter(|backend| backend.file().is_some());
            file.is_some_and(|file| file.describe().is_ok_and(|file| file.only_reads))
        };
        let own_dataset = named.extract_if(.., only_reads).map(|backend| backend.name().to_owned()).at_most_one();
        let own_dataset = own_dataset.map_err(|_| {
            Error::invalid("two files in --backend have no write; only one can be the Dataset that you have now")
        })?;
        let reader = match reader {
            Some(reader) => reader,
            None if own_dataset.is_some() => Language::Python,
            None if named.is_empty() => usual_reader(registry, given, source),
            None if named.iter().any(Backend::is_xarray) => Language::Xarray,
            None if named.iter().all(|backend| backend.as_python().is_some()) => Language::Python,
            None => Language::Rust,
        };
        if let Some(obstacle) = against_xarray(given, source).filter(|_| reader == Language::Xarray) {
            return Err(Error::invalid(format!("--reader xarray: {obstacle}; pass --reader python")));
        }
        if own_dataset.is_some() && reader != Language::Python {
            return Err(Error::invalid("your own Dataset is compared with others in Python; leave --reader out"));
        }
        let mut lineup =
            Self { reader, backends: Vec::new(), is_named: !named.is_empty(), own_dataset, left_out: Vec::new() };
        if lineup.is_named {
            return Ok(Self { backends: standing_for(registry, reader, &named)?, ..lineup });
        }
        let all = of_reader(registry, reader);
        let mut leave_out = |name: &str, format: &str, reason: &str| {
            lineup.left_out.push(Entry::left_out(name, format, Standing::Unsupported, reason));
        };
        for backend in all.iter().filter(|backend| backend.python_file().is_none()) {
            match reason_against(backend, source) {
                Some(reason) => leave_out(backend.name(), format_of(backend), &reason),
                None => lineup.backends.push(backend.name().to_owned()),
            }
        }
        let lacks_peer = |name: &&str| *name != RAW && all.iter().all(|backend| format_of(backend) != *name);
        for name in
            BUILT_IN.iter().map(|format| format.name()).filter(|_| reader == Language::Python).filter(lacks_peer)
        {
            leave_out(name, name, "it has no Python library that is still kept");
        }
        Ok(lineup)
    }
}
