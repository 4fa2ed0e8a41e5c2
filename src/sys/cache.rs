//! The user's cache of things that arraybench fetches, and the rules for filling it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::base::console::say;
use crate::base::error::{Context, Error, Result};

/// An environment variable, where an empty one counts as unset.
pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn home() -> Result<PathBuf> {
    let home = variable("ARRAYBENCH_HOME")
        .or_else(|| variable("XDG_CACHE_HOME").map(|cache| cache.join("arraybench")))
        .or_else(|| variable("HOME").map(|home| home.join(".cache/arraybench")))
        .ok_or_else(|| Error::failed("there is no cache folder; set ARRAYBENCH_HOME"))?;
    std::path::absolute(&home).at(&home)
}

/// The cache's folder `name`, if it has been made.
pub(crate) fn find(name: &str) -> Result<Option<PathBuf>> {
    Ok(Some(home()?.join(name)).filter(|folder| folder.is_dir()))
}

/// The cache's folder `name`, which `fill` makes on first need.
///
/// `fill` works in a staging folder that is renamed when it is done, under a lock, so an
/// interrupted fetch leaves nothing that looks complete and two runs at once fetch only once.
pub(crate) fn entry(name: &str, what: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let home = home()?;
    let folder = home.join(name);
    if folder.is_dir() {
        return Ok(folder);
    }
    if variable("ARRAYBENCH_OFFLINE").is_some_and(|value| value.as_os_str() != "0") {
        return Err(Error::failed(format!(
            "it is not in {}, and ARRAYBENCH_OFFLINE forbids fetching it",
            home.display()
        )));
    }
    fs::create_dir_all(&home).at(&home)?;
    let lock_path = home.join(format!("{name}.lock"));
    let lock = File::create(&lock_path).at(&lock_path)?;
    lock.lock().at(&lock_path)?;
    if folder.is_dir() {
        return Ok(folder);
    }

    say!("Fetching {what} into {}", folder.display());
    let staging = home.join(format!("{name}.partial"));
    if staging.exists() {
        fs::remove_dir_all(&staging).at(&staging)?;
    }
    fs::create_dir(&staging).at(&staging)?;
    let filled = fill(&staging).and_then(|()| {
        rustix::fs::syncfs(&lock).at(&staging)?;
        fs::rename(&staging, &folder).at(&folder)
    });
    if filled.is_err() {
        // If the removal fails, the next fetch clears the staging folder.
        let _ = fs::remove_dir_all(&staging);
    }
    filled.map(|()| folder)
}

/// Runs a helper program and returns its standard output, or fails with the last line of its standard error.
pub(crate) fn run(what: &str, command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().context(|| format!("cannot start {program}"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let last = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("no message");
    Err(Error::failed(format!("{what} failed ({}): {}", output.status, last.trim())))
}
