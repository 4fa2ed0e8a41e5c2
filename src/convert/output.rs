//! Putting a finished store in its place, without losing anything of the user's.

use std::io::ErrorKind::AlreadyExists;
use std::path::PathBuf;

use super::staging::{self, Staging, taken};
use super::{bucket, local};
use crate::base::error::{Context, Error, ErrorKind, Result};
use crate::storage::{Location, mirror, stand_in_folder};

pub(crate) struct Output {
    folder: Location,
    name: String,
    /// Whether a store that is there may be replaced.
    pub(super) force: bool,
    /// Whether it is one of jobs, and so was not refused for being there.
    pub(super) is_shared: bool,
    /// Whether a later run could find the same inputs, and go on from what this one leaves.
    pub(super) may_resume: bool,
}

impl Output {
    /// Refuses an output that overlaps `inputs`. Also refuses an output that exists already, unless `force` is set or
    /// the output is `shared` among jobs.
    pub(crate) fn new(given: &Location, force: bool, shared: bool, inputs: &[PathBuf]) -> Result<Self> {
        let (folder, name) = match given {
            Location::Local(path) => {
                local::resolve(path, shared, inputs).map(|(folder, name)| (Location::Local(folder), name))?
            }
            Location::S3(object) => {
                let mut sources = inputs.iter().filter_map(|input| mirror::object(input));
                if let Some(source) = sources.find(|source| source.overlaps(object)) {
                    return Err(Error::invalid(format!(
                        "--out {given} overlaps the input {source}; name another place"
                    )));
                }
                let split = object.split_name().map(|(folder, name)| (Location::S3(folder), name.to_owned()));
                split.ok_or_else(|| {
                    Error::invalid(format!("--out {given} is a whole bucket; name the store to make in it"))
                })?
            }
        };
        let may_resume = inputs.iter().all(|input| stand_in_folder(input).is_none());
        if shared && !may_resume {
            return Err(Error::invalid("jobs cannot share data that is open in Python; give them its path"));
        }
        let output = Self { folder, name, force, is_shared: shared, may_resume };
        if !shared && !force && output.location().exists().at(given)? {
            return Err(taken(given));
        }
        Ok(output)
    }

    pub(crate) fn location(&self) -> Location {
        self.folder.join(&self.name)
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn folder(&self) -> &Location {
        &self.folder
    }

    /// The JSON file beside the store that lists the class names.
    pub(crate) fn classes(&self) -> Location {
        self.folder.join(format!("{}.classes.json", self.name))
    }

    /// Removes the partial stores that killed conversions have left in the output's folder.
    pub(super) fn sweep(&self) {
        staging::sweep(&self.folder);
    }

    /// As [`Output::sweep`], for the output that is `given`.
    pub(crate) fn sweep_beside(given: &Location) {
        Self::new(given, true, true, &[]).iter().for_each(Self::sweep);
    }

    pub(super) fn stage(&self) -> Result<Staging> {
        Staging::new(&self.folder).context(|| format!("cannot write in {}", self.folder))
    }
}

/// Moves a staged store or file into place. Without `replace`, it is an error if something is there.
pub(super) fn place(from: &Location, to: &Location, staging: &Staging, replace: bool) -> Result<()> {
    match (from, to) {
        (Location::S3(from), Location::S3(to)) => bucket::place(from, to, staging, replace),
        _ => local::place(&from.address(), &to.address(), staging, replace),
    }
}

/// Writes a small file unless one is there, and returns whether the file then has these `bytes`. Of several processes
/// that try this at once, just one writes.
pub(super) fn claim(to: &Location, bytes: &[u8], staging: &Staging) -> Result<bool> {
    if let Location::S3(object) = to {
        match object.put_new(bytes.to_vec().into()) {
            Err(error) if error.kind() == AlreadyExists => {}
            written => written.at(to)?,
        }
    } else {
        match place(&staging.small_file(bytes)?, to, staging, false) {
            Err(error) if error.kind() == ErrorKind::Invalid => {}
            placed => placed?,
        }
    }
    Ok(to.read().at(to)? == bytes)
}
