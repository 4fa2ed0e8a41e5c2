//! Putting a finished store in its place, without losing anything of the user's.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use tempfile::TempDir;

use crate::error::{Context, Error, Result};

pub(crate) struct Output {
    /// Absolute, with its folder's links resolved.
    path: PathBuf,
    force: bool,
}

/// A hidden folder beside the output, which goes away with whatever is left in it.
pub(super) struct Staging(TempDir);

impl Staging {
    pub(super) fn store(&self) -> PathBuf {
        self.0.path().join("store")
    }
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn taken(path: &Path) -> Error {
    Error::invalid(format!("{} is there already; pass --force to replace it", path.display()))
}

impl Output {
    /// Refuses a place where writing would touch `inputs`, or, unless `shared` among jobs, replace anything unasked.
    pub(crate) fn new(given: &Path, force: bool, shared: bool, inputs: &[PathBuf]) -> Result<Self> {
        let absolute = std::path::absolute(given).in_input(given)?;
        let (Some(folder), Some(name)) = (absolute.parent(), absolute.file_name()) else {
            return Err(Error::invalid(format!("--out {} must name the store to make", given.display())));
        };
        let (known, resolved) = folder
            .ancestors()
            .find_map(|known| Some((known, known.canonicalize().ok()?)))
            .unwrap_or((folder, folder.to_owned()));
        let rest = folder.strip_prefix(known).unwrap_or(Path::new(""));
        if rest.iter().any(|part| part == "..") {
            return Err(Error::invalid(format!("--out {} goes through a folder that is not there", given.display())));
        }
        let path = resolved.join(rest).join(name);
        let places = [path.clone(), path.canonicalize().unwrap_or_else(|_| path.clone())];
        for input in inputs {
            let forms = [input.canonicalize().in_input(input)?, std::path::absolute(input).in_input(input)?];
            if places
                .iter()
                .cartesian_product(&forms)
                .any(|(place, input)| input.starts_with(place) || place.starts_with(input))
            {
                return Err(Error::invalid(format!(
                    "--out {} overlaps the input {}; write somewhere else",
                    given.display(),
                    input.display()
                )));
            }
        }
        if !shared && exists(&path) {
            if std::env::current_dir().is_ok_and(|current| current.starts_with(&path)) {
                return Err(Error::invalid(format!(
                    "--out {} holds the current folder; name the store to make",
                    given.display()
                )));
            } else if !force {
                return Err(taken(given));
            }
        }
        Ok(Self { path, force })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Where the names of the classes go.
    pub(crate) fn classes_path(&self) -> PathBuf {
        self.path.with_added_extension("classes.json")
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    pub(super) fn stage(&self) -> Result<Staging> {
        let made = fs::create_dir_all(self.folder())
            .and_then(|()| tempfile::Builder::new().prefix(".arraybench-partial-").tempdir_in(self.folder()));
        made.map(Staging).context(|| format!("cannot write in {}", self.folder().display()))
    }

    /// Renames, and with `--force` first moves what is there into `staging`, to go with it.
    fn place(&self, from: &Path, to: &Path, staging: &Staging) -> Result<()> {
        let aside = staging.0.path().join("replaced");
        if self.force && from.is_file() && to.is_file() {
            return fs::rename(from, to).at(to);
        } else if self.force && exists(to) {
            fs::rename(to, &aside).at(to)?;
            return fs::rename(from, to).or_else(|error| fs::rename(&aside, to).and(Err(error))).at(to);
        }
        match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            Err(Errno::EXIST) => Err(taken(to)),
            // NFS and some others have no such flag.
            Err(Errno::INVAL | Errno::NOSYS) if exists(to) => Err(taken(to)),
            Err(Errno::INVAL | Errno::NOSYS) => fs::rename(from, to).at(to),
            renamed => renamed.at(to),
        }
    }

    /// As [`Output::place`], for a file that every job writes alike.
    fn place_shared(&self, from: &Path, to: &Path, staging: &Staging) -> Result<()> {
        let same = || fs::read(to).is_ok_and(|there| fs::read(from).is_ok_and(|ours| ours == there));
        if same() {
            Ok(())
        } else {
            self.place(from, to, staging).or_else(|error| if same() { Ok(()) } else { Err(error) })
        }
    }

    fn publish_classes(&self, staging: &Staging, classes: &[String]) -> Result<()> {
        if classes.is_empty() {
            return Ok(());
        }
        let file = staging.0.path().join("classes.json");
        fs::write(&file, format!("{:#}\n", serde_json::json!(classes)))
            .and_then(|()| File::open(&file)?.sync_all())
            .at(&file)?;
        self.place_shared(&file, &self.classes_path(), staging)
    }

    pub(super) fn publish(&self, staging: &Staging, classes: &[String]) -> Result<()> {
        self.publish_classes(staging, classes)?;
        self.place(&staging.store(), &self.path, staging)?;
        File::open(self.folder()).and_then(|folder| folder.sync_all()).at(self.folder())
    }

    /// Moves one shard's files into `folder`, the shard itself last. Those are the numbered ones.
    pub(super) fn publish_shard(&self, staging: &Staging, folder: &Path, classes: &[String]) -> Result<()> {
        let names: Vec<_> = fs::read_dir(staging.store())?.map_ok(|entry| entry.file_name()).try_collect()?;
        let (own, shared): (Vec<_>, Vec<_>) =
            names.iter().sorted().partition(|name| name.as_encoded_bytes()[0].is_ascii_digit());
        if let Some(name) = own.iter().rev().find(|name| !self.force && exists(&folder.join(name))) {
            return Err(taken(&folder.join(name)));
        }
        self.publish_classes(staging, classes)?;
        fs::create_dir_all(folder).at(folder)?;
        shared
            .iter()
            .try_for_each(|name| self.place_shared(&staging.store().join(name), &folder.join(name), staging))?;
        own.iter().try_for_each(|name| self.place(&staging.store().join(name), &folder.join(name), staging))?;
        File::open(folder).and_then(|folder| folder.sync_all()).at(folder)
    }
}
