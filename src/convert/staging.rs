//! The hidden folder beside the output in which a store is written, and the removal of those that killed conversions
//! left.

use std::cell::Cell;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

use crate::base::console::say;
use crate::base::error::{Context, Error, Result};
use crate::measure::store;
use crate::storage::{Entry, Location};
use crate::sys::machine;

const PREFIX: &str = ".arraybench-partial-";
/// The file that shows a folder to be ours, and says whose it is.
const OWNER: &str = "owner.json";
/// The file that is there while the folder holds the only whole store.
const KEEP: &str = "keep";
/// A conversion whose process cannot be seen from here has ended if it has written nothing for this long.
const LONGEST_PAUSE: Duration = Duration::from_hours(7 * 24);

/// The process that writes in a folder.
#[derive(Serialize, Deserialize)]
struct Owner {
    host: String,
    boot: String,
    /// The namespace in which `pid` means this process. Each container has its own.
    namespace: String,
    pid: u32,
    /// Whether the process holds a lock on the file, which the kernel releases when the process ends.
    has_lock: bool,
}

/// The error for a place that a staged store cannot take.
pub(super) fn taken(place: impl std::fmt::Display) -> Error {
    Error::invalid(format!("{place} is there already; pass --force to replace it"))
}

impl Owner {
    fn this_process(has_lock: bool) -> Self {
        Self {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            boot: machine::boot_id(),
            namespace: fs::read_link("/proc/self/ns/pid").unwrap_or_default().to_string_lossy().into_owned(),
            pid: std::process::id(),
            has_lock,
        }
    }

    /// Whether the process that wrote `folder` has ended for certain. A lock that is free shows that only on the same
    /// machine, since some network file systems do not share their locks.
    fn has_ended(&self, folder: &Location) -> io::Result<bool> {
        let here = Self::this_process(false);
        let is_same_boot = !here.boot.is_empty() && self.boot == here.boot;
        if self.has_lock {
            match File::options().write(true).open(folder.join(OWNER).address())?.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(false),
                Ok(()) if is_same_boot || self.host == here.host => return Ok(true),
                _ => {}
            }
        }
        if is_same_boot && self.namespace == here.namespace {
            let pid = Pid::from_raw(self.pid.cast_signed());
            return Ok(pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH)));
        }
        let is_old = |entry: &Entry| entry.modified.elapsed().is_ok_and(|pause| pause > LONGEST_PAUSE);
        Ok(folder.entries()?.iter().all(is_old))
    }
}

/// A hidden folder beside the output, which goes away with whatever is left in it.
pub(super) struct Staging {
    folder: Location,
    is_kept: Cell<bool>,
    /// The open file that holds the owner's lock.
    lock: Option<File>,
}

impl Staging {
    pub(super) fn new(parent: &Location) -> io::Result<Self> {
        let mut staging = Self { folder: parent.new_folder(PREFIX)?, is_kept: false.into(), lock: None };
        let file = staging.folder.join(OWNER);
        // The lock comes first, so whoever can read the file finds it locked.
        staging.lock = file.local().map(File::create_new).transpose()?.filter(|file| file.try_lock().is_ok());
        let owner = serde_json::to_vec(&Owner::this_process(staging.lock.is_some()))?;
        match &mut staging.lock {
            Some(lock) => lock.write_all(&owner),
            None => file.write(&owner),
        }?;
        Ok(staging)
    }

    pub(super) fn store(&self) -> Location {
        self.folder.join("store")
    }

    /// Where the store that is being replaced may be put.
    pub(super) fn aside(&self) -> Location {
        self.folder.join("replaced")
    }

    /// A synced file with these bytes, to be moved into place.
    pub(super) fn small_file(&self, bytes: &[u8]) -> Result<Location> {
        let file = self.folder.join("file");
        file.write(bytes).at(&file)?;
        file.local().map(store::sync).transpose().map(|_| file)
    }

    /// From now on nothing removes the folder, since the old store is about to go.
    pub(super) fn keep(&self) -> Result<()> {
        self.folder.join(KEEP).write(b"The store in this folder is whole.\n").at(&self.folder)?;
        self.is_kept.set(true);
        Ok(())
    }

    /// Undoes [`Staging::keep`], once a whole store is in place.
    pub(super) fn release(&self) -> Result<()> {
        if self.is_kept.replace(false) { self.folder.join(KEEP).remove().at(&self.folder) } else { Ok(()) }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if self.is_kept.get() {
            say!("warning: the new store is whole, and is left at {}", self.store());
        } else {
            remove(&self.folder, self.lock.take());
        }
    }
}

/// Removes the owner's file last, so that a removal that is cut short can be finished by the next conversion.
fn remove(folder: &Location, lock: Option<File>) {
    if let Err(error) = ["store", "replaced"].iter().try_for_each(|name| folder.join(name).remove()) {
        return say!("warning: scratch data may be left at {folder}: {error}");
    }
    // On NFS, a file that is open keeps its folder from being removed.
    drop(lock);
    folder.clean_up();
}

fn is_abandoned(folder: &Location) -> io::Result<bool> {
    let owner: Owner = serde_json::from_slice(&folder.join(OWNER).read()?)?;
    Ok(owner.has_ended(folder)? && !folder.join(KEEP).exists()?)
}

/// Removes the folders in `parent` that conversions have left behind. Whatever is in doubt stays.
pub(super) fn sweep(parent: &Location) {
    for folder in parent.folders_named(PREFIX).unwrap_or_default() {
        if is_abandoned(&folder).unwrap_or(false) {
            log::info!("removing {folder}, whose conversion has ended");
            remove(&folder, None);
        }
    }
}
