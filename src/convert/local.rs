//! An output on a file system: where it really is, and moving a store there in one step.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::output::taken;
use crate::base::error::{Context, Error, Result};

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Returns the output's parent folder, absolute and with its links resolved, and the output's name. Refuses an output
/// that overlaps `inputs`. Unless the output is `shared` among jobs, also refuses one that holds the current folder.
pub(super) fn resolve(given: &Path, shared: bool, inputs: &[PathBuf]) -> Result<(PathBuf, String)> {
    let refuse = |cause: &str| Err(Error::invalid(format!("--out {} {cause}", given.display())));
    let absolute = std::path::absolute(given).in_input(given)?;
    let (Some(folder), Some(name)) = (absolute.parent(), absolute.file_name().and_then(|name| name.to_str())) else {
        return refuse("must name the store to make, in UTF-8");
    };
    let (known, resolved) = folder
        .ancestors()
        .find_map(|known| Some((known, known.canonicalize().ok()?)))
        .unwrap_or((folder, folder.to_owned()));
    let rest = folder.strip_prefix(known).unwrap_or(Path::new(""));
    if rest.iter().any(|part| part == "..") {
        return refuse("goes through a folder that is not there");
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
            return refuse(&format!("overlaps the input {}; write somewhere else", input.display()));
        }
    }
    if !shared && std::env::current_dir().is_ok_and(|current| current.starts_with(&path)) {
        return refuse("holds the current folder; name the store to make");
    }
    Ok((resolved.join(rest), name.to_owned()))
}

/// Renames `from` to `to`, and syncs the folder so that the rename is durable. Without `aside`, an existing `to` is an
/// error. With `aside`, it is replaced: in one rename if both are files, and otherwise after moving it to `aside`.
pub(super) fn place(from: &Path, to: &Path, aside: Option<&Path>) -> Result<()> {
    let folder = to.parent().unwrap_or(Path::new("/"));
    fs::create_dir_all(folder).at(folder)?;
    match aside.filter(|_| exists(to)) {
        Some(_) if from.is_file() && to.is_file() => fs::rename(from, to).at(to)?,
        Some(aside) => {
            fs::rename(to, aside).at(to)?;
            fs::rename(from, to).or_else(|error| fs::rename(aside, to).and(Err(error))).at(to)?;
        }
        None => match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            Err(Errno::EXIST) => return Err(taken(to.display())),
            // NFS and some other file systems do not support `RENAME_NOREPLACE`.
            Err(Errno::INVAL | Errno::NOSYS) if exists(to) => return Err(taken(to.display())),
            Err(Errno::INVAL | Errno::NOSYS) => fs::rename(from, to).at(to)?,
            renamed => renamed.at(to)?,
        },
    }
    File::open(folder).and_then(|folder| folder.sync_all()).at(folder)
}
