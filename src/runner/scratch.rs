//! The new folder or prefix, on the storage under test, that holds a run's stores.

use std::cell::Cell;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::base::error::{Context, Result};
use crate::storage::{Location, OpenStorage, Storage};

pub(super) struct Scratch {
    pub storage: OpenStorage,
    folder: Location,
    stores: Cell<usize>,
    /// For a bucket, the folder in which a store is written whose library cannot write there.
    local: Option<TempDir>,
}

impl Scratch {
    pub(super) fn new(storage: &Storage) -> Result<Self> {
        let local =
            storage.is_s3().then(|| TempDir::with_prefix_in(".arraybench-upload-", storage.local_folder()).ok());
        let storage = storage.open()?;
        let folder = storage.root.new_folder("arraybench-").context(|| format!("cannot write in {}", storage.root))?;
        Ok(Self { storage, folder, stores: Cell::new(0), local: local.flatten() })
    }

    pub(super) fn local_folder(&self) -> Option<PathBuf> {
        self.local.as_ref().map(|folder| folder.path().to_owned())
    }

    /// As [`crate::storage::embedded::EmbeddedServer::set_modelled`], if that is in use.
    pub(super) fn set_modelled(&self, is_modelled: bool) {
        self.storage.server.iter().for_each(|server| server.set_modelled(is_modelled));
    }

    /// `count` new locations for a case's stores: one for each rank that writes.
    pub(super) fn stores(&self, backend: &str, count: usize) -> Vec<Location> {
        self.stores.set(self.stores.get() + 1);
        let suffix = |rank| if count > 1 { format!("-rank{rank}") } else { String::new() };
        (0..count).map(|rank| self.folder.join(format!("{:03}-{backend}{}", self.stores.get(), suffix(rank)))).collect()
    }

    /// Has the embedded server, if it is in use, clear what earlier trials left that would slow the next trial.
    pub(super) fn settle(&self, stores: &[Location]) -> Result<()> {
        let Some(server) = &self.storage.server else { return Ok(()) };
        stores.iter().filter_map(Location::object).try_for_each(|store| server.settle(store))
    }
}

impl Drop for Scratch {
    /// Each case run removes its own stores, so the folder is empty and can be removed, unless stores were kept.
    fn drop(&mut self) {
        let _ = self.folder.local().map(std::fs::remove_dir);
    }
}
