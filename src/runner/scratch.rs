//! The new folder, on the disk under test, that holds a run's stores.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Context, Result};

pub(super) struct Scratch {
    folder: PathBuf,
    stores: Cell<usize>,
}

impl Scratch {
    pub(super) fn new(dir: &Path) -> Result<Self> {
        let made = fs::create_dir_all(dir)
            .and_then(|()| dir.canonicalize())
            .and_then(|dir| tempfile::Builder::new().prefix("arraybench-").tempdir_in(dir))
            .context(|| format!("cannot write in {}", dir.display()))?;
        Ok(Self { folder: made.keep(), stores: Cell::new(0) })
    }

    /// A path that no store has had.
    pub(super) fn store(&self, backend: &str) -> PathBuf {
        self.stores.set(self.stores.get() + 1);
        self.folder.join(format!("{:03}-{backend}", self.stores.get()))
    }
}

impl Drop for Scratch {
    /// Each session removes its own store, so this succeeds unless stores were kept.
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.folder);
    }
}
