//! An output on a file system: where it really is, and moving a store there in one step.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::staging::{Staging, taken};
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

fn is_unsupported(error: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::OPNOTSUPP].contains(&error)
}

/// Renames `from` to `to`, unless something is there.
fn add(from: &Path, to: &Path) -> Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        Err(Errno::EXIST) => Err(taken(to.display())),
        // NFS and some other file systems lack that flag. A link is never made over a file either.
        Err(error) if is_unsupported(error) => match fs::hard_link(from, to) {
            Ok(()) => fs::remove_file(from).at(from),
            Err(_) if exists(to) => Err(taken(to.display())),
            Err(_) => fs::rename(from, to).at(to),
        },
        renamed => renamed.at(to),
    }
}

/// Puts `from` in the place of `to`, so that a reader finds one of the two at every moment. The old one is left in
/// `staging`, if anywhere.
fn swap(from: &Path, to: &Path, staging: &Staging) -> Result<()> {
    if from.is_file() && to.is_file() {
        return fs::rename(from, to).at(to);
    }
    match renameat_with(CWD, from, CWD, to, RenameFlags::EXCHANGE) {
        // Where the file system cannot exchange two names, it takes two steps.
        Err(error) if is_unsupported(error) => {
            let aside = staging.aside().address();
            staging.keep()?;
            let moved = fs::rename(to, &aside)
                .and_then(|()| fs::rename(from, to).inspect_err(|_| drop(fs::rename(&aside, to))));
            if exists(to) {
                staging.release()?;
            }
            moved.at(to)
        }
        swapped => swapped.at(to),
    }
}

/// Moves `from` to `to`, and syncs the folder so that the move is durable. An existing `to` is an error without
/// `replace`.
pub(super) fn place(from: &Path, to: &Path, staging: &Staging, replace: bool) -> Result<()> {
    let folder = to.parent().unwrap_or(Path::new("/"));
    fs::create_dir_all(folder).at(folder)?;
    if replace && exists(to) { swap(from, to, staging) } else { add(from, to) }?;
    File::open(folder).and_then(|folder| folder.sync_all()).at(folder)
}
