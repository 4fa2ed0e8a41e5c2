//! An output in a bucket. S3 cannot rename, so a store is copied into place inside the server.

use super::staging::{Staging, taken};
use crate::base::error::{Context, Error, Result};
use crate::storage::s3::Object;
use crate::storage::{Entry, overlap};
use crate::sys::interrupt;

/// Whether a reader needs this file to open the store at all.
fn is_metadata(name: &str) -> bool {
    let marks = |part: &str| {
        part.starts_with(".z") || ["__schema", "__group", "_versions"].iter().any(|mark| part.contains(mark))
    };
    name.rsplit('.').next() == Some("json") || name.split('/').any(marks)
}

/// Copies a store from `from` to `to`, the metadata last, so that the store opens only once it is whole. With
/// `replace`, whatever is at `to` is first deleted, unless one object takes the place of another.
pub(super) fn place(from: &Object, to: &Object, staging: &Staging, replace: bool) -> Result<()> {
    let files = from.list().context(|| from)?;
    let old = to.list().context(|| to)?;
    if !old.is_empty() && !replace {
        return Err(taken(to));
    }
    let copy = |Entry { name, size, .. }: &Entry| {
        interrupt::check()?;
        from.join(name).copy(*size, &to.join(name)).context(|| to.join(name))
    };
    if files.iter().chain(&old).all(|entry| entry.name.is_empty()) {
        return files.iter().try_for_each(copy);
    }
    if !old.is_empty() {
        interrupt::check()?;
        staging.keep()?;
        let (metadata, data): (Vec<_>, Vec<_>) =
            old.into_iter().map(|entry| entry.name).partition(|name| is_metadata(name));
        to.delete(metadata).and_then(|()| to.delete(data)).context(|| to)?;
    }
    let (metadata, data): (Vec<_>, Vec<_>) = files.iter().partition(|entry| is_metadata(&entry.name));
    match overlap(data, copy).and_then(|_| overlap(metadata, copy)) {
        Ok(_) => staging.release(),
        Err(error) if to.delete(files.iter().map(|entry| entry.name.clone())).is_ok() => Err(error),
        Err(error) => Err(Error::failed(format!("{error}; a part of the store may be left at {to}"))),
    }
}
