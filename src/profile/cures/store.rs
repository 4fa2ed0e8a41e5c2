//! The files behind a line's reads, and copies of them in other layouts, which `convert` makes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use itertools::Itertools;

use super::replay::Order;
use super::subject::Subject;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::profile::trace::{Array, Group, Library, MOST_PATHS, shown};
use crate::storage::size_on_disk;
use crate::sys::clock::Deadline;
use crate::sys::os;

/// `convert` is taken to copy this many bytes a second, and a copy may take an eighth of the budget.
const BYTES_A_SECOND: f64 = 80e6 / 8.0;
/// Of files that are converted one by one, so many are a sample.
const SAMPLE_FILES: usize = 8;
/// Of one large file, about so many bytes are.
const SAMPLE_BYTES: u64 = 128 << 20;

/// What changes. What is not given stays.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Layout {
    pub chunk: Option<Vec<u64>>,
    pub codec: Option<&'static str>,
}

/// One run of `convert`, without its `--out`.
#[derive(Clone)]
pub(in crate::profile) struct Conversion {
    /// The files that the copy stands in for.
    pub sources: Vec<PathBuf>,
    pub words: Vec<String>,
    pub ending: String,
}

impl Conversion {
    pub(in crate::profile) fn run(&self, out: &Path, deadline: Deadline) -> Result<()> {
        let said = tempfile::NamedTempFile::new()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("convert").args(&self.words).arg("--out").arg(out).arg("--dir").arg(out.parent().unwrap_or(out));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(said.reopen()?);
        // Under mpirun or srun it would take itself for one of several jobs.
        command
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| ["PATH", "HOME", "TMPDIR"].iter().any(|kept| name == kept)));
        os::end_with_us(&mut command);
        let mut child = command.spawn()?;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if let Err(error) = deadline.check() {
                child.kill()?;
                child.wait()?;
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(10));
        };
        let said = std::fs::read_to_string(said.path()).unwrap_or_default();
        let cause = said.rsplit_once("error: ").map_or("it crashed", |(_, cause)| cause.trim());
        if status.success() { Ok(()) } else { Err(Error::failed(format!("convert failed: {cause}"))) }
    }
}

/// The part of the data that layouts are tried on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    All,
    Files(usize),
    Rows(u64),
}

pub(super) struct Store<'a> {
    pub group: &'a Group,
    /// Whether its files are one dataset, whose copy is one file.
    pub is_joined: bool,
    pub part: Part,
}

/// Copies that are there for as long as this value is.
pub(in crate::profile) struct Copies {
    of: BTreeMap<PathBuf, PathBuf>,
    pub bytes: u64,
    _folder: tempfile::TempDir,
}

/// A pattern for `files`, if it takes no others, and else their names.
pub(super) fn naming(group: &Group, files: &[PathBuf]) -> Vec<String> {
    let first = &files[0];
    let beside = first.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let alike = beside.filter(|entry| entry.path().extension() == first.extension()).count();
    let is_all = files.len() > 1 && alike == files.len() && files.iter().all(|file| file.parent() == first.parent());
    if is_all { vec![group.path()] } else { files.iter().map(|file| shown(file)).collect() }
}

impl<'a> Store<'a> {
    /// It fails if no part of the data is small enough to be copied within the budget.
    pub(super) fn new(subject: &Subject<'a>, budget: Duration) -> Result<Self> {
        let group = subject.group;
        let array = &group.array;
        let most = (budget.as_secs_f64() * BYTES_A_SECOND) as u64;
        let is_joined = array.files.len() > 1;
        let files = if is_joined { array.files.len() } else { group.files as usize };
        let each = size_on_disk(&array.path).max(array.bytes() / if is_joined { files as u64 } else { 1 }).max(1);
        let fitting = ((most / each) as usize).min(if is_joined { usize::MAX } else { SAMPLE_FILES });
        let part = if fitting >= files {
            Part::All
        } else if fitting > 0 {
            Part::Files(fitting)
        } else {
            // A sample needs several whole chunks, or its requests would always find the same ones.
            let depth = array.grid().map_or(1, |chunk| chunk[0]);
            let row = array.shape.get(1..).map_or(u64::MAX, |row| array.bytes_in(row).max(1));
            let rows = (SAMPLE_BYTES.min(most / 4) / row / depth).max(2) * depth;
            if is_joined || rows.saturating_mul(row) > most {
                return Err(Error::failed(format!(
                    "a sample would not fit in the budget, which allows {}",
                    text::bytes(most)
                )));
            }
            Part::Rows(rows.min(array.shape[0]))
        };
        Ok(Self { group, is_joined, part })
    }

    fn files(&self) -> Vec<PathBuf> {
        if self.is_joined { self.group.array.files.clone() } else { self.group.paths.iter().cloned().collect() }
    }

    /// Whether every one of its files is known.
    pub(super) fn is_listed(&self) -> bool {
        self.is_joined || self.group.files <= MOST_PATHS as u64
    }

    fn is_zarr(&self) -> bool {
        self.group.array.path.is_dir() && self.group.array.library != Library::Parquet
    }

    /// A codec that is quick to unpack, and that the library needs nothing more for.
    pub(super) fn quick_codec(&self) -> &'static str {
        match self.group.array.library {
            Library::Parquet => "snappy",
            _ if self.is_zarr() => "blosc-lz4",
            _ => "none",
        }
    }

    pub(super) fn chunk_word(&self, chunk: &[u64]) -> String {
        let names = &self.group.array.dimensions;
        let is_named = names.len() == chunk.len()
            && names.iter().all_unique()
            && names.iter().all(|name| !name.contains([',', '=']));
        if is_named {
            names.iter().zip(chunk).map(|(name, side)| format!("{name}={side}")).join(",")
        } else {
            text::shape(chunk)
        }
    }

    fn conversion(&self, sources: &[PathBuf], layout: &Layout) -> Conversion {
        let chunk = layout.chunk.iter().flat_map(|chunk| ["--chunk".to_owned(), self.chunk_word(chunk)]);
        let codec = layout.codec.iter().flat_map(|&codec| ["--codec".to_owned(), codec.to_owned()]);
        let backend =
            self.is_joined.then(|| ["--backend", if self.is_zarr() { "zarr" } else { "hdf5" }].map(str::to_owned));
        let data = ["--data".to_owned()].into_iter().chain(naming(self.group, sources));
        let ending = sources[0].extension().map(|ending| format!(".{}", ending.display())).unwrap_or_default();
        Conversion {
            sources: sources.to_vec(),
            words: data.chain(backend.into_iter().flatten()).chain(chunk).chain(codec).collect(),
            ending,
        }
    }

    fn conversions_of(&self, files: &[PathBuf], layout: &Layout) -> Vec<Conversion> {
        files
            .chunks(if self.is_joined { files.len() } else { 1 })
            .map(|sources| self.conversion(sources, layout))
            .collect()
    }

    /// What makes drop-in copies of all of it.
    pub(super) fn conversions(&self, layout: &Layout) -> Vec<Conversion> {
        self.conversions_of(&self.files(), layout)
    }

    /// The first rows of its array alone, whose chunk and codec must then be spelled out.
    fn first_rows(&self, rows: u64, layout: &Layout) -> Conversion {
        let array = &self.group.array;
        let present =
            [("gzip", "gzip:4"), ("zstd", "zstd"), ("", "none")].into_iter().find(|(name, _)| *name == array.codec);
        let codec = layout.codec.unwrap_or_else(|| present.map_or("blosc-lz4", |(_, codec)| codec));
        let chunk = layout.chunk.as_deref().or(array.grid()).map_or_else(
            || "contiguous".to_owned(),
            |chunk| text::shape(&[&[chunk[0].min(rows)], &chunk[1..]].concat()),
        );
        let (backend, ending) = if self.is_zarr() { ("zarr", ".zarr") } else { ("hdf5", ".nc") };
        let field = format!("{SAMPLE_NAME}={}", address(array));
        let words =
            ["--field", &field, "--rows", &rows.to_string(), "--backend", backend, "--chunk", &chunk, "--codec", codec];
        Conversion {
            sources: vec![array.path.clone()],
            words: words.map(str::to_owned).to_vec(),
            ending: ending.to_owned(),
        }
    }

    fn tried_files(&self) -> Vec<PathBuf> {
        let count = match self.part {
            Part::All => usize::MAX,
            Part::Files(count) => count,
            Part::Rows(_) => 1,
        };
        self.files().into_iter().take(count).collect()
    }

    /// Copies the part that is tried. Where that is whole files, the present layout needs no copy.
    pub(super) fn copy(&self, layout: &Layout, scratch: &Path, deadline: Deadline) -> Result<Copies> {
        let conversions = match self.part {
            Part::Rows(rows) => vec![self.first_rows(rows, layout)],
            _ if *layout == Layout::default() => Vec::new(),
            _ => self.conversions_of(&self.tried_files(), layout),
        };
        Copies::new(&conversions, scratch, deadline)
    }

    /// The same reads of the part that is tried, in `copies`.
    pub(super) fn order(&self, present: &Order, copies: &Copies) -> Order {
        let files = self.tried_files();
        let moved = |array: &Array| {
            let copy = |path: &PathBuf| copies.of.get(path).unwrap_or(path).clone();
            let name = if matches!(self.part, Part::Rows(_)) { SAMPLE_NAME.to_owned() } else { array.name.clone() };
            let files = array.files.iter().filter(|file| files.contains(file)).map(copy).dedup().collect();
            Rc::new(Array { path: copy(&array.path), files, name, ..array.clone() })
        };
        let mut order = Order { is_sample: self.part != Part::All, ..present.clone() };
        order.requests.retain(|request| files.contains(&request.array.path));
        for request in &mut order.requests {
            request.array = moved(&request.array);
        }
        order
    }
}

/// The name of the one array in a sample of rows, or in another format.
pub(super) const SAMPLE_NAME: &str = "data";

/// An array as `--field` names it.
pub(super) fn address(array: &Array) -> String {
    if array.name.is_empty() { shown(&array.path) } else { format!("{}:{}", shown(&array.path), array.name) }
}

impl Copies {
    pub(in crate::profile) fn new(conversions: &[Conversion], scratch: &Path, deadline: Deadline) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix(".copies-").tempdir_in(std::path::absolute(scratch)?)?;
        let mut of = BTreeMap::new();
        for (number, conversion) in conversions.iter().enumerate() {
            let out = folder.path().join(format!("{number}{}", conversion.ending));
            conversion.run(&out, deadline)?;
            of.extend(conversion.sources.iter().map(|source| (source.clone(), out.clone())));
        }
        Ok(Self { of, bytes: size_on_disk(folder.path()), _folder: folder })
    }

    /// The copy of each file.
    pub(in crate::profile) fn paths(&self) -> &BTreeMap<PathBuf, PathBuf> {
        &self.of
    }
}
