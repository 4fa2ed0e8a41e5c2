//! The local folder that stands in for data in a bucket. It has only the metadata, so that the code which recognises
//! users' files needs to know nothing of S3. Whatever reads values asks [`source`] where they are.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempDir;

use super::Location;
use super::s3::Object;
use crate::base::error::{Context, Result};

struct Mirror {
    /// It has a folder for each bucket.
    folder: TempDir,
    /// What the user named, with any `*` still in it.
    named: Vec<Object>,
}

static MIRROR: Mutex<Option<Mirror>> = Mutex::new(None);

fn mirror() -> MutexGuard<'static, Option<Mirror>> {
    MIRROR.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The path that stands for `object`, and whether it has yet to be filled.
pub(crate) fn claim(object: &Object) -> Result<(PathBuf, bool)> {
    let mut mirror = mirror();
    let Mirror { folder, named } = match &mut *mirror {
        Some(mirror) => mirror,
        empty => {
            let folder = TempDir::with_prefix("arraybench-metadata-").context(|| "a temporary folder")?;
            empty.insert(Mirror { folder, named: Vec::new() })
        }
    };
    let is_new = named.iter().all(|known| known.to_string() != object.to_string());
    named.extend(is_new.then(|| object.clone()));
    Ok((folder.path().join(object.bucket()).join(object.key()), is_new))
}

/// The object or the prefix that `path` stands for, if it is in the mirror.
pub(crate) fn object(path: &Path) -> Option<Object> {
    let mirror = mirror();
    let Mirror { folder, named } = mirror.as_ref()?;
    let mut parts = path.strip_prefix(folder.path()).ok()?.components();
    let bucket = parts.next()?.as_os_str();
    let known = named.iter().find(|known| bucket == known.bucket())?;
    Some(known.root().join(parts.as_path().to_str()?))
}

/// Where the values of the user's file or folder are.
pub(crate) fn source(path: &Path) -> Location {
    object(path).map_or_else(|| Location::Local(path.to_owned()), Location::S3)
}

/// A message with URLs in place of the mirror's paths.
pub(crate) fn reword(message: &str) -> String {
    let folder = mirror().as_ref().map(|mirror| format!("{}/", mirror.folder.path().display()));
    folder.map_or_else(|| message.to_owned(), |folder| message.replace(&folder, "s3://"))
}

pub(crate) fn remove() {
    mirror().take();
}
