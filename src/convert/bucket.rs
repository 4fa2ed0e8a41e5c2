//! An output in a bucket. S3 cannot rename, so a store is copied into place inside the server.

use super::output::taken;
use crate::base::error::{Context, Error, Result};
use crate::storage::overlap;
use crate::storage::s3::Object;
use crate::sys::interrupt;

/// Whether a reader needs this file to open the store at all.
fn is_metadata(name: &str) -> bool {
    let marks = |part: &str| part.starts_with(".z") || ["__schema", "__group"].iter().any(|mark| part.contains(mark));
    name.rsplit('.').next() == Some("json") || name.split('/').any(marks)
}

/// Copies a store from `from` to `to`, the metadata last, so that the store opens only once it is whole. With `force`,
/// whatever is at `to` is first deleted, and `replacing` is called just before the deletion.
pub(super) fn place(from: &Object, to: &Object, force: bool, replacing: impl FnOnce()) -> Result<()> {
    let (files, old) = (from.list().context(|| from)?, to.list().context(|| to)?);
    if !old.is_empty() {
        if !force {
            return Err(taken(to));
        }
        interrupt::check()?;
        replacing();
        let (metadata, data): (Vec<_>, Vec<_>) =
            old.into_iter().map(|(name, _)| name).partition(|name| is_metadata(name));
        to.delete(metadata).and_then(|()| to.delete(data)).context(|| to)?;
    }
    let copy = |(name, size): &(String, u64)| {
        interrupt::check()?;
        from.join(name).copy(*size, &to.join(name)).context(|| to.join(name))
    };
    let (metadata, data): (Vec<_>, Vec<_>) = files.iter().partition(|(name, _)| is_metadata(name));
    let copied = overlap(data, copy).and_then(|_| overlap(metadata, copy));
    copied.map(drop).map_err(|error: Error| match to.delete(files.iter().map(|(name, _)| name.clone())) {
        Ok(()) => error,
        Err(_) => Error::failed(format!("{error}; a part of the store may be left at {to}")),
    })
}
